"""One fitted model as the studies see it: it reads a table by column name, and scores the rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from shapleyvic.data.columns import as_names
from shapleyvic.data.outcome import Label, Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import usable_rows
from shapleyvic.data.sampling_plan import SIMPLE, SamplingPlan
from shapleyvic.data.spellings import label_key
from shapleyvic.errors import DataError, listing
from shapleyvic.families import family_of
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Note

Event = Label | Sequence[Label] | None
_RISK_DIGITS = 14  # beyond these, BLAS can make identical rows differ, and so break their tie


class Predictor(ABC):
    """A model, ours or scikit-learn's. `as_predictor` makes one from whatever a user passes.

    What is predicted, such as which label is the event, is settled in `outcome` when it is made.
    """

    outcome: Outcome
    horizon: float | None = None  # the time by which a time-to-event model gives risks

    @property
    @abstractmethod
    def name(self) -> str:
        """What messages call the model."""

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The table columns that it reads, in order."""

    @property
    @abstractmethod
    def factors(self) -> dict[str, tuple[str, ...] | None]:
        """The columns that it takes as levels, even if they hold numbers; their levels if known."""

    @property
    @abstractmethod
    def n_variables(self) -> int:
        """How many variables reach the model."""

    @property
    @abstractmethod
    def gives_risks(self) -> bool:
        """Whether its scores for a binary outcome are probabilities."""

    @property
    @abstractmethod
    def threshold(self) -> float | None:
        """The risk from which it calls a row positive, if it was made with one."""

    @property
    def training_rows(self) -> pd.DataFrame | None:
        """The table that it was fitted on, if it holds it."""
        return None

    @property
    def weights(self) -> str | None:
        """The column of frequencies that it was fitted with."""
        return None

    @property
    def plan(self) -> SamplingPlan:
        """The columns that said how its training rows were sampled."""
        return SIMPLE

    @abstractmethod
    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        """What the family's metric judges: risks if it gives them, else values that rank rows."""

    def judged_scores(self, frame: pd.DataFrame) -> np.ndarray:
        """What the family's loss judges: its scores, but for grades each one's probability."""
        return self.scores(frame)

    def log_hazards(self, frame: pd.DataFrame) -> np.ndarray | None:
        """A time-to-event learner's log hazard ratios, whatever its horizon."""
        return None

    def risks(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's probability of the event."""
        self.require_risks("A risk")
        return self.scores(frame)

    def require_risks(self, purpose: str) -> None:
        """Refuse a model that gives no probability of a known event."""
        if not self.gives_risks:
            raise no_probabilities(self.name)
        require_event_by(self.outcome, self.horizon, purpose)

    @abstractmethod
    def training_scores(
        self, train: pd.DataFrame | None, weights: str | None, seed: int, notes: list[Note]
    ) -> tuple[Sample, np.ndarray]:
        """The training rows, with scores that are fit to choose a threshold from."""

    @abstractmethod
    def refit(self, frame: pd.DataFrame, sample: Sample, seed: int) -> "Predictor":
        """The model that the same procedure gives on a sample of a table's rows."""

    def _rows_of(self, train: pd.DataFrame | None, weights: str | None) -> Sample:
        if train is None:
            raise DataError(
                f"The threshold of this {self.name} must come from its training rows, which it "
                "does not hold. Give them as train, or set threshold to a number."
            )
        counted = next((name for name in (weights, self.weights) if name in train), None)
        return usable_rows(train, self.outcome, counted, [], self.plan)


class Estimator(Protocol):
    """A scikit-learn estimator or pipeline."""

    def fit(self, *args: Any, **kwargs: Any) -> Any: ...


class HoldsRegression(Protocol):
    """An ensemble, a selection, a score card or a fair model."""

    @property
    def regression(self) -> Regression: ...


class HoldsEnsemble(Protocol):
    """What `sv.analyze` returns."""

    @property
    def ensemble(self) -> HoldsRegression: ...


Model = Regression | HoldsRegression | HoldsEnsemble | Estimator | Predictor


def learner_of(model: object) -> Predictor | None:
    """The best estimator of a result that explains some; None for any other model."""
    models = getattr(getattr(model, "learner", None), "models", None)
    return getattr(models, "optimum", None)


def regression_of(model: object) -> Regression | None:
    """The regression inside one of our models; None for any other."""
    if learner_of(model) is not None:
        return None
    model = getattr(model, "ensemble", model)
    model = getattr(model, "regression", model)
    return model if isinstance(model, Regression) else None


@dataclass(frozen=True, eq=False)
class RegressionPredictor(Predictor):
    """One of our regressions. `cut` is a threshold on the risk of the event it was fitted to."""

    regression: Regression
    outcome: Outcome
    cut: float | None = None
    horizon: float | None = None

    def __post_init__(self) -> None:
        if self.horizon is not None:
            self.regression.checked_horizon(self.horizon)

    @property
    def name(self) -> str:
        return "regression"

    @property
    def columns(self) -> list[str]:
        return [*(source.name for source in self.regression.encoder.inputs), *self._strata]

    @property
    def factors(self) -> dict[str, tuple[str, ...] | None]:
        inputs = self.regression.encoder.inputs
        levels = {source.name: source.levels for source in inputs if source.levels is not None}
        return {**levels, **dict.fromkeys(self._strata)}

    @property
    def _strata(self) -> tuple[str, ...]:
        """Only a risk needs the baseline hazard, and so the columns that choose it."""
        return () if self.horizon is None else self.regression.outcome.strata

    @property
    def n_variables(self) -> int:
        return len(self.regression.encoder.variables)

    @property
    def gives_risks(self) -> bool:
        return True

    @property
    def is_opposite(self) -> bool:
        """Whether the event asked for is the absence of the one that it was fitted to."""
        return label_keys(self.outcome.event) != label_keys(self.regression.outcome.event)

    @property
    def threshold(self) -> float | None:
        return 1 - self.cut if self.cut is not None and self.is_opposite else self.cut

    @property
    def training_rows(self) -> pd.DataFrame | None:
        return self.regression.data

    @property
    def weights(self) -> str | None:
        return self.regression.encoder.weights

    @property
    def plan(self) -> SamplingPlan:
        return self.regression.encoder.plan

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        if self.horizon is not None:
            return self.regression.predict(frame, self.horizon).to_numpy().round(_RISK_DIGITS)
        if self.outcome.is_unordered:
            return self.regression.probabilities(frame).to_numpy()
        return self._scored(np.asarray(self.regression.linear_predictor(frame)))

    def judged_scores(self, frame: pd.DataFrame) -> np.ndarray:
        if self.outcome.is_graded:
            return self.regression.probabilities(frame).to_numpy()
        if self.outcome.time is None or self.horizon is not None:
            return self.scores(frame)
        return np.log(self.regression.predict(frame).to_numpy())  # centred, so that refits agree

    def training_scores(
        self, train: pd.DataFrame | None, weights: str | None, seed: int, notes: list[Note]
    ) -> tuple[Sample, np.ndarray]:
        """Its own fitted values, since a regression hardly memorises its rows."""
        model = self.regression
        if model.data is None:
            rows = self._rows_of(train, weights)
            assert train is not None
            return rows, self.scores(train.iloc[rows.positions])
        design = model.training()[1]
        if self.horizon is not None:
            risks = model.risks(design.x, design.sample.baselines, self.horizon)
            return design.sample, risks.round(_RISK_DIGITS)
        rows = replace(design.sample, y=1 - design.y) if self.is_opposite else design.sample
        return rows, self._scored(model.family.linear(design, model.fit.params))

    def refit(self, frame: pd.DataFrame, sample: Sample, seed: int) -> "RegressionPredictor":
        """Repeats the whole recipe, selection included."""
        sample = replace(sample, y=1 - sample.y) if self.is_opposite else sample
        regression = regression_of(self.regression.recipe.adjusted(seed=seed).repeat(frame, sample))
        assert regression is not None
        return RegressionPredictor(regression, self.outcome, horizon=self.horizon)

    def _scored(self, linear: np.ndarray) -> np.ndarray:
        return self.regression.family.scores(-linear if self.is_opposite else linear)


def no_probabilities(name: str) -> DataError:
    """The error for a model that only ranks or labels rows."""
    return DataError(
        f"{name} gives no probabilities. Use a classifier with predict_proba, or wrap it in "
        "scikit-learn's CalibratedClassifierCV."
    )


def require_event_by(outcome: Outcome, horizon: float | None, purpose: str) -> None:
    """Refuse an outcome that is not a yes or a no, either in itself or by the horizon."""
    if outcome.time is None:
        require_binary(outcome, purpose)
    elif horizon is None:
        raise DataError(
            f"{purpose} needs a binary outcome, or a time by which the event is to happen. Set "
            f"horizon, in the units of {outcome.time!r}."
        )


def require_binary(outcome: Outcome, purpose: str) -> None:
    """Refuse an outcome that is not a yes or a no with a known event."""
    if not family_of(outcome).gives_risk:
        raise DataError(
            f"{purpose} needs a binary outcome, not {outcome.describe()}. Fit the model to an "
            "outcome of two classes, such as death within a year."
        )
    outcome.require_event(purpose)


def with_event(outcome: Outcome, event: Event) -> Outcome:
    """A regression's outcome with the event that the caller names: its own, or the opposite."""
    if event is None:
        return outcome
    wanted, own = label_keys(as_names(event)), label_keys(outcome.event)
    if wanted == own:
        return replace(outcome, event_known=True)
    others = tuple(level for level in outcome.levels if label_key(level) not in own)
    if family_of(outcome).gives_risk and wanted == label_keys(others):
        return replace(outcome, event=others, event_known=True)
    raise DataError(
        f"The model predicts {outcome.describe()}, not the event {listing(as_names(event))}. "
        "Leave event out, or fit the model with it."
    )


def label_keys(labels: Iterable[Label]) -> set[str]:
    """Labels in the form in which their spellings compare equal."""
    return {label_key(label) for label in labels}
