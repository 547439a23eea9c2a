"""A score that was fitted elsewhere, as a model of a time to an event or of ordered grades."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from shapleyvic.data.columns import pick
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.families import family_of
from shapleyvic.metrics.means import p_above_zero
from shapleyvic.models.learner_losses import sample_losses
from shapleyvic.models.learner_recipe import plain_failure, survival_objective
from shapleyvic.models.learner_scores import score_regression
from shapleyvic.models.predictor import Estimator, Predictor
from shapleyvic.models.sklearn_adapter import EstimatorPredictor
from shapleyvic.notes import Note

ScoreFunction = Callable[[pd.DataFrame], np.ndarray]
_LEVEL = 0.01  # strict, since a small table can favour the wrong form by a wide margin


@dataclass(frozen=True, eq=False)
class SuppliedScore(Predictor):
    """Its log hazard ratio, or log odds of a higher grade, is `slope` × (score − `centre`).

    If `least` is set, the score's logarithm takes its place, and no score counts as smaller.
    """

    label: str
    function: ScoreFunction
    names: tuple[str, ...]
    outcome: Outcome
    is_rescaled: bool = True
    least: float | None = None
    centre: float = 0.0
    slope: float = 1.0
    cuts: np.ndarray | None = None

    @classmethod
    def of(
        cls, label: str, model: Estimator | ScoreFunction, outcome: Outcome, predictors: list[str]
    ) -> Self:
        """A regressor's `predict`, or a function of a table of the `predictors`."""
        if hasattr(model, "classes_"):
            raise DataError(
                f"A time to an event needs a risk score, and {label} is a classifier. Give a "
                "function of the rows, such as lambda rows: model.predict_proba(rows)[:, 1]."
            )
        if not callable(model):
            read = EstimatorPredictor.of(model, Outcome(outcome.name, "continuous"), predictors)
            gives_ratios = outcome.time is not None and survival_objective(model) == "survival:cox"
            return cls(label, read.scores, read.names, outcome, not gives_ratios)
        if not predictors:
            raise DataError("Set predictors to the columns that the function reads.")
        return cls(label, model, tuple(predictors), outcome)

    def scaled(self, frame: pd.DataFrame, sample: Sample, notes: list[Note]) -> Self:
        """On the scale that fits these rows, unless it is known to give hazard ratios.

        Libraries give a hazard ratio, its logarithm or a mere ranking, and do not say which.
        """
        raw = self._raw(frame)
        if not self.is_rescaled:
            return replace(self, least=np.finfo(float).tiny, centre=np.log(raw).mean())
        family = family_of(self.outcome)
        ranking = family.estimate(sample, raw)
        if ranking.interval().upper < 0.5:
            worse = "an earlier event" if self.outcome.time else "a higher grade"
            raise DataError(
                f"A higher score must mean {worse}, but {self.label} ranks these rows the other "
                f"way (concordance {ranking.value:.2f}). Give a function that negates it."
            )
        choices = [self, replace(self, least=raw.min() / 2)] if raw.min() > 0 else [self]
        # The more symmetric form stands, unless the other fits better beyond chance.
        choices.sort(key=lambda each: abs(pd.Series(each._linear(raw)).skew()))
        fits = [each._fitted_to(raw, sample) for each in choices]
        losses = sample_losses(family, sample, np.stack([x._judged(raw) for x in fits], axis=1))
        best = fits[-1 if p_above_zero(losses[:, :1] - losses[:, -1:], sample)[0] < _LEVEL else 0]
        text = (
            "{model} gives a score in unknown units, so {what} was multiplied by {slope:.3g}, "
            "which fits these rows best. Nothing checks that the rows are new to it."
        )
        what = "it" if best.least is None else "its logarithm"
        notes.append(Note("rescaled", text, model=self.label, what=what, slope=best.slope))
        return best

    def _fitted_to(self, raw: np.ndarray, sample: Sample) -> Self:
        centred = replace(self, centre=float(self._linear(raw).mean()))
        cuts, slope = score_regression(self.outcome, sample, centred._linear(raw))
        return replace(centred, slope=slope, cuts=cuts if self.outcome.is_graded else None)

    def _raw(self, frame: pd.DataFrame) -> np.ndarray:
        if frame.columns.tolist() != self.columns:
            frame = pd.DataFrame({name: pick(frame, name) for name in self.names})
        remedy = "It must take a table of its predictors, and give one number for each row."
        with plain_failure(f"{self.label} cannot score these rows", remedy):
            raw = np.asarray(self.function(frame), float).reshape(len(frame))
        if not np.isfinite(raw).all():
            raise DataError(f"{self.label} gives some rows no finite score. {remedy}")
        return raw

    def _linear(self, raw: np.ndarray) -> np.ndarray:
        scores = raw if self.least is None else np.log(raw.clip(self.least))
        return self.slope * (scores - self.centre)

    def _judged(self, raw: np.ndarray) -> np.ndarray:
        if self.cuts is None:
            return self._linear(raw)
        return family_of(self.outcome).probabilities(self.cuts, self._linear(raw))

    def judged_scores(self, frame: pd.DataFrame) -> np.ndarray:
        return self._judged(self._raw(frame))

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        judged = self.judged_scores(frame)
        return judged if self.cuts is None else judged @ np.arange(judged.shape[1])

    def log_hazards(self, frame: pd.DataFrame) -> np.ndarray | None:
        return None if self.outcome.time is None else self.scores(frame)

    @property
    def name(self) -> str:
        return self.label

    @property
    def columns(self) -> list[str]:
        return list(self.names)

    @property
    def factors(self) -> dict[str, tuple[str, ...] | None]:
        return {}

    @property
    def n_variables(self) -> int:
        return len(self.names)

    @property
    def gives_risks(self) -> bool:
        return False

    @property
    def threshold(self) -> float | None:
        return None

    def training_scores(
        self, train: pd.DataFrame | None, weights: str | None, seed: int, notes: list[Note]
    ) -> tuple[Sample, np.ndarray]:
        raise self._not_refitted()

    def refit(self, frame: pd.DataFrame, sample: Sample, seed: int) -> Predictor:
        raise self._not_refitted()

    def _not_refitted(self) -> DataError:
        return DataError(f"{self.label} came fitted and cannot be refitted. Give new rows as test.")
