"""A learner's fit as a recipe, and what it gives: a `Predictor` that can be fitted again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from shapleyvic.data.columns import pick
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import check_outcome_varies
from shapleyvic.data.sampling_plan import SamplingPlan
from shapleyvic.data.schema import Schema
from shapleyvic.errors import DataError, listing
from shapleyvic.families import family_of
from shapleyvic.models.absolute_risk import check_horizon, require_follow_up
from shapleyvic.models.evaluation import first_line
from shapleyvic.models.learner_losses import classifier_scores, per_exposure
from shapleyvic.models.learner_scores import (
    AbsoluteRisk,
    GradeModel,
    HazardModel,
    Inputs,
    Regressor,
)
from shapleyvic.models.learners import LEARNERS, ReadyMade
from shapleyvic.models.predictor import Estimator, Predictor, no_probabilities
from shapleyvic.models.recipe import Recipe, Step
from shapleyvic.monitoring import Cancelled
from shapleyvic.notes import Note
from shapleyvic.parallel import serial_openmp

N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class LearnerRecipe(Recipe):
    """A learner takes the columns as they are, so its first step gets no design.

    Each block is one column, and names the variable or group that it belongs to.
    """

    @property
    def columns(self) -> list[str]:
        return [source.name for source in self.inputs]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(block.variable for block in self.blocks))

    @property
    def owners(self) -> np.ndarray:
        """The number of each column's variable."""
        return pd.factorize(np.array([block.variable for block in self.blocks]))[0]

    def repeat(self, frame: pd.DataFrame, sample: Sample) -> Any:
        found: Any = LearnerRows(self, frame, sample)
        for step in self.steps:
            found = step(found)
        return found


@dataclass(frozen=True, eq=False)
class LearnerRows:
    """A sample of a table's rows, and the recipe that says what to read from them."""

    recipe: LearnerRecipe
    frame: pd.DataFrame
    sample: Sample


@dataclass(frozen=True)
class Learn(Step):
    """The step that fits a ready-made learner, by its name, or a copy of an estimator."""

    learner: str | Estimator
    seed: int

    @property
    def name(self) -> str:
        return self.learner if isinstance(self.learner, str) else type(self.learner).__name__

    def __call__(self, previous: LearnerRows) -> "FittedLearner":
        inputs = self.read(previous.recipe, previous.frame.iloc[previous.sample.positions])
        return self.fit(previous.recipe, inputs, previous.sample).with_risks(
            inputs, previous.sample
        )

    def read(self, recipe: LearnerRecipe, frame: pd.DataFrame) -> Inputs:
        """What the learner takes: coded columns if it is ready-made, else the user's own."""
        if isinstance(self.learner, str):
            return np.ascontiguousarray(Schema(recipe.inputs).values(frame, []).T)
        return pd.DataFrame({name: pick(frame, name) for name in recipe.columns})

    def fit(
        self,
        recipe: LearnerRecipe,
        inputs: Inputs,
        sample: Sample,
        like: "FittedLearner | None" = None,
    ) -> "FittedLearner":
        """Fit to the sample's `inputs`. A ready-made learner reuses the tuning of one `like` it."""
        outcome = recipe.outcome
        is_one_score = outcome.is_graded and not hasattr(self.learner, "predict_proba")
        if like is None or not is_one_score:  # With another's cut points, a grade may be absent.
            check_outcome_varies(outcome, sample)
        if outcome.time is None and not is_one_score:
            return self.fit_directly(recipe, outcome, inputs, sample, like)
        kind = GradeModel if is_one_score else HazardModel
        fitter = partial(self.fit_directly, recipe)
        earlier: Any = None if like is None else like.fitted
        fitted = kind.fit(fitter, outcome, inputs, sample, self.seed, earlier)
        return FittedLearner(replace(recipe, steps=(self,)), self, outcome, fitted)

    @serial_openmp()
    def fit_directly(
        self,
        recipe: LearnerRecipe,
        outcome: Outcome,
        inputs: Inputs,
        sample: Sample,
        like: Regressor | None,
    ) -> "FittedLearner":
        """Fit to an outcome that the learner takes as it is."""
        has_labels = not outcome.is_number
        if isinstance(self.learner, str):
            setting = like.fitted.setting if isinstance(like, FittedLearner) else None
            kind, x = LEARNERS[self.learner], np.asarray(inputs)
            fitted = kind.fit(recipe.inputs, x, sample, family_of(outcome), self.seed, setting)
        else:
            remedy = (
                "Put it in a Pipeline that prepares text and missing values, or set model to one "
                f"of {listing(LEARNERS)}."
            )
            with plain_failure(f"{self.name} cannot be fitted to these rows", remedy):
                fitted = self._fit_copy(pd.DataFrame(inputs), sample, has_labels)
            if has_labels and not hasattr(fitted, "predict_proba"):
                raise no_probabilities(self.name)
        return FittedLearner(replace(recipe, steps=(self,)), self, outcome, fitted)

    def _fit_copy(self, inputs: pd.DataFrame, sample: Sample, has_labels: bool) -> Any:
        """A copy that keeps any seed of its own. It learns labels' codes from 0, or a rate."""
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        copy = clone(self.learner)
        settings = copy.get_params()
        if any(type(part).__name__ == "FrozenEstimator" for part in (copy, *settings.values())):
            raise DataError(
                f"This {self.name} is frozen, so it cannot be refitted. Use sv.explain."
            )
        unseeded = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
        copy.set_params(**dict.fromkeys(unseeded, self.seed % 2**31))
        rows, keywords = sample.repeats(), {}
        weighting = "survey weights" if sample.exposure is None else "an exposure or a follow-up"
        sample = per_exposure(sample)
        if sample.sampling_weights is not None:
            last, prefix = copy, ""
            while hasattr(last, "steps"):
                last, prefix = last.steps[-1][1], f"{prefix}{last.steps[-1][0]}__"
            if not has_fit_parameter(last, "sample_weight"):
                raise DataError(
                    f"{type(last).__name__} takes no sample_weight, so it cannot use "
                    f"{weighting}. Set model to another, such as {listing(LEARNERS)}."
                )
            keywords[f"{prefix}sample_weight"] = sample.sampling_weights[rows]
        y = sample.y[rows].astype(int if has_labels else float)
        return copy.fit(inputs.iloc[rows].reset_index(drop=True), y, **keywords)


@dataclass(frozen=True, eq=False)
class FittedLearner(Predictor):
    """What `Learn` gives. `rows` are its training rows, if it holds them.

    Only a model with `absolute` risks takes a `horizon`.
    """

    recipe: LearnerRecipe
    step: Learn
    outcome: Outcome
    fitted: Any
    rows: pd.DataFrame | None = None
    absolute: AbsoluteRisk | None = None
    horizon: float | None = None

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def columns(self) -> list[str]:
        return [*self.recipe.columns, *self._strata]

    @property
    def _strata(self) -> tuple[str, ...]:
        """Only a risk needs the baseline hazard, and so the columns that choose it."""
        return () if self.horizon is None else self.outcome.strata

    @property
    def factors(self) -> dict[str, tuple[str, ...] | None]:
        levels = {source.name: source.levels for source in self.recipe.inputs if source.levels}
        return {**levels, **dict.fromkeys(self._strata)}

    @property
    def n_variables(self) -> int:
        return len(self.recipe.variables)

    @property
    def gives_risks(self) -> bool:
        return True

    @property
    def threshold(self) -> float | None:
        return None

    @property
    def training_rows(self) -> pd.DataFrame | None:
        return self.rows

    @property
    def weights(self) -> str | None:
        return self.recipe.weights

    @property
    def plan(self) -> SamplingPlan:
        return self.recipe.plan

    @property
    def cuts(self) -> np.ndarray | None:
        """Between the grades, if it puts the rows on one scale."""
        return self.fitted.cuts if isinstance(self.fitted, GradeModel) else None

    def with_risks(self, inputs: Inputs, sample: Sample) -> Self:
        """A time-to-event model that can give risks by a horizon, from its own training rows."""
        if not isinstance(self.fitted, HazardModel):
            return self
        fitter, seed = partial(self.step.fit_directly, self.recipe), self.step.seed
        absolute = AbsoluteRisk.fit(self.fitted, fitter, self.outcome, inputs, sample, seed)
        return replace(self, absolute=absolute)

    def at(self, horizon: float) -> Self:
        """The model whose scores are risks by a time."""
        self._checked(horizon)
        return replace(self, horizon=horizon)

    def _checked(self, horizon: float, strata: np.ndarray | None = None) -> AbsoluteRisk:
        require_follow_up(self.outcome)
        if self.absolute is None:
            raise DataError("Only the model of all the rows gives risks. Use the result itself.")
        check_horizon(self.outcome, self.absolute.baseline, horizon, strata)
        return self.absolute

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        judged = self.judged_scores(frame)
        return judged @ np.arange(judged.shape[1]) if self.outcome.is_graded else judged

    def judged_scores(self, frame: pd.DataFrame) -> np.ndarray:
        inputs = self.step.read(self.recipe, frame)
        if self.horizon is None:
            return self.predict(inputs)
        strata = self.outcome.stratum_codes(frame)
        return self._checked(self.horizon, strata).by(self.horizon, inputs, strata)

    def log_hazards(self, frame: pd.DataFrame) -> np.ndarray | None:
        return self.predict(self.step.read(self.recipe, frame)) if self.outcome.time else None

    def additive_parts(self, inputs: Inputs) -> np.ndarray | None:
        """(rows, columns) that add up to its linear predictor, if it is known to be additive."""
        if isinstance(self.fitted, ReadyMade):
            return self.fitted.additive_parts(np.asarray(inputs))
        is_ours = isinstance(self.fitted, GradeModel | HazardModel)
        return self.fitted.additive_parts(inputs) if is_ours else None

    @serial_openmp()
    def predict(self, inputs: Inputs) -> np.ndarray:
        """Risks, means, rates, log hazard ratios or classes' shares, from what its step reads."""
        if isinstance(self.fitted, ReadyMade):
            return self.fitted.predict(np.asarray(inputs))
        if isinstance(self.fitted, GradeModel | HazardModel):
            return self.fitted.predict(inputs)
        if not self.outcome.is_number:
            shares = np.asarray(self.fitted.predict_proba(inputs), float)
            classes = getattr(self.fitted, "classes_", np.arange(shares.shape[1]))
            return classifier_scores(family_of(self.outcome), classes, shares)
        return np.asarray(self.fitted.predict(inputs), float).reshape(len(inputs))

    def training_scores(
        self, train: pd.DataFrame | None, weights: str | None, seed: int, notes: list[Note]
    ) -> tuple[Sample, np.ndarray]:
        """Scores from refits that have not seen the row."""
        train = self.rows if train is None else train
        rows = self._rows_of(train, weights)
        assert train is not None
        return rows, held_out_scores(self, train, rows, rows.folds(N_FOLDS, seed), seed)

    def refit(self, frame: pd.DataFrame, sample: Sample, seed: int) -> "FittedLearner":
        refitted: FittedLearner = self.recipe.adjusted(seed=seed).repeat(frame, sample)
        return replace(refitted, horizon=self.horizon)


def held_out_scores(
    model: Predictor, frame: pd.DataFrame, sample: Sample, folds: list[np.ndarray], seed: int
) -> np.ndarray:
    """Each row's `judged_scores` from the model refitted without its fold."""
    classes = (len(model.outcome.levels),) if model.outcome.has_classes else ()
    scores = np.empty((len(sample), *classes))
    for fold in folds:
        refitted = model.refit(frame, sample.take(np.delete(np.arange(len(sample)), fold)), seed)
        scores[fold] = refitted.judged_scores(frame.iloc[sample.positions[fold]])
    return scores


def survival_objective(estimator: object) -> str | None:
    """XGBoost's name for its loss, such as "survival:cox", if that is one of times to an event."""
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    names = (str(x) for key, x in settings.items() if key.endswith("objective"))
    return next((name for name in names if name.startswith("survival:")), None)


@contextmanager
def plain_failure(problem: str, remedy: str) -> Iterator[None]:
    """Say which estimator failed, and at what. Other people's code may raise anything."""
    try:
        yield
    except (DataError, Cancelled, MemoryError):
        raise
    except Exception as error:
        cause = first_line(error) or type(error).__name__
        raise DataError(f"{problem} ({cause}). {remedy}") from error
