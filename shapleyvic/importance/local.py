"""What near-optimal models say about single patients, and where they disagree."""

from dataclasses import dataclass, replace
from numbers import Real
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapleyvic.data.columns import Patient, TableLike, as_frame, pick
from shapleyvic.data.disclosure import without_rare_labels
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import frequencies
from shapleyvic.data.sampling_plan import SamplingPlan
from shapleyvic.data.spellings import label_of
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.ensembles.estimator_set import needs_regressions
from shapleyvic.ensembles.model_set import ModelSet, as_model_set
from shapleyvic.errors import DataError, warn
from shapleyvic.importance.one_patient import read_patient
from shapleyvic.importance.pooling import pool_quantiles
from shapleyvic.importance.result import Labels, Result
from shapleyvic.models.predictor import regression_of
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OFTEN = 0.05
_TITLE_WIDTH = 80  # characters


@dataclass(frozen=True, eq=False, repr=False)
class PatientExplanation:
    """One patient across the ensemble.

    `table` has each variable's `value`, and its `contribution` on the linear predictor's `scale`
    with a 95% interval. A contribution is the Shapley value against the average training patient.
    `contributions` and `predictions` hold every model's; `optimum` is the best model's prediction.
    With unknown values each figure is a mean over plausible ones, and `plausible` bounds 95% of the
    optimum's predictions over them. The predictions are NaN if too little is known.
    """

    table: pd.DataFrame
    contributions: pd.DataFrame
    predictions: pd.Series
    optimum: float
    scale: str
    subject: str
    notes: tuple[Note, ...]
    plausible: tuple[float, ...] | None = None

    def summary(self) -> pd.DataFrame:
        """Each variable's contribution, with its 95% interval."""
        return self.table.drop(columns="value")

    @property
    def prediction(self) -> pd.Series:
        """The optimum's prediction, the 95% interval over the models, and their full range."""
        pooled = pool_quantiles(self.predictions.to_numpy()[:, None])
        figures = {
            "optimum": self.optimum,
            "lower": pooled.lower[0],
            "upper": pooled.upper[0],
            "min": self.predictions.min(),
            "max": self.predictions.max(),
        }
        return pd.Series(figures, name=self.predictions.name)

    def describe(self) -> str:
        """The prediction and its interval, in words."""
        optimum, lower, upper = self.prediction.iloc[:3]
        doubts = [note for note in self.notes if note.kind in ("far outside", "mostly unknown")]
        if np.isnan(optimum):
            return "\n".join(doubts)
        lines = [
            f"Predicted {self.predictions.name} of {self.subject}: {optimum:.3g} "
            f"({lower:.3g} to {upper:.3g} in 95% of the models)"
        ]
        if self.plausible:
            lines.append("{:.3g} to {:.3g}, depending on what is not known".format(*self.plausible))
        return "\n".join([*lines, *doubts])

    def plot(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """The contributions with their intervals."""
        from shapleyvic.plots.importance import contributions

        title = "\n".join(fill(line, _TITLE_WIDTH) for line in self.describe().splitlines())
        return contributions(self.table, title, self.scale, ax, labels)

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:z.3f}".format)
        return f"{self.describe()}\nContributions to the {self.scale}:\n{table}"


@dataclass(frozen=True, eq=False, repr=False)
class Flips:
    """`table` has each patient's range of risk, and the share of models that flag them."""

    table: pd.DataFrame
    threshold: float
    subject: str
    weights: np.ndarray
    notes: tuple[Note, ...]

    def summary(self) -> pd.DataFrame:
        """A copy of the table."""
        return self.table.copy()

    @property
    def share(self) -> float:
        """The share of patients whom some models flag and others do not."""
        return float(np.average(self.table["flips"], weights=self.weights))

    @property
    def share_often(self) -> float:
        """The share on whom at least 5% of the models disagree, which more models do not raise."""
        often = self.table["share_flagged"].between(_OFTEN, 1 - _OFTEN)
        return float(np.average(often, weights=self.weights))

    def __repr__(self) -> str:
        return (
            f"At a threshold of {self.threshold:.3g} on the risk of {self.subject}, the "
            f"classification of {self.share:.1%} of {self.weights.sum():,.0f} patients flips "
            f"between near-optimal models; for {self.share_often:.1%}, at least 5% of the models "
            "disagree with the rest."
        )


def _model_set(models: Result | Ensemble, horizon: float | None) -> tuple[ModelSet, Regression]:
    """The models, and the regression that says how a table is read."""
    if getattr(models, "learner", None) is not None:
        raise needs_regressions()
    found, regression = as_model_set(models, horizon=horizon), regression_of(models)
    if found is None or regression is None:
        raise DataError(
            f"Give the result of sv.analyze or sv.sample_models, not a {type(models).__name__}."
        )
    regression.outcome.require_one_scale("A patient's prediction")
    return found, regression


def _subject(regression: Regression, horizon: float | None) -> str:
    return regression.outcome.describe() + ("" if horizon is None else f" by time {horizon:g}")


def explain_patient(
    models: Result | Ensemble, patient: Patient, horizon: float | None = None
) -> PatientExplanation:
    """Explain one patient's prediction across the near-optimal models.

    Args:
        models: From `sv.analyze` or `sv.sample_models`.
        patient: One row, as a Series, a dict or a table. A blank is a value not known: it takes
            the values of similar patients, whatever a blank said of the outcome in the study.
        horizon: For a Cox model, predict the risk by this time in place of the hazard ratio.

    Returns:
        The prediction and each variable's contribution, with their spread over the models.

    Example:
        >>> data = sv.examples.nhefs()
        >>> models = sv.sample_models(data, "death", ["age", "sex"], n_models=100)
        >>> table = sv.explain_patient(models, data.iloc[0]).summary()
    """
    if getattr(models, "learner", None) is not None:
        raise DataError(
            "Splitting a prediction needs a regression's result, not a learner's. Get one from "
            "sv.analyze, without model, and check it with sv.compare_learner. For the learner "
            "itself, result.predict gives this patient's prediction, and sv.counterfactuals.find "
            "the changes that would lower a risk."
        )
    (members, regression), frame = _model_set(models, horizon), as_frame(patient)
    if len(frame) != 1:
        raise DataError(f"Give one patient, such as data.iloc[0], not {len(frame):,} rows.")
    encoder, notes = regression.encoder, list[Note]()
    case = read_patient(members, regression, frame, notes)
    members = case.models
    variables = pd.Index(members.variables, name="variable")
    contributions = members.contributions(case.rows, []).mean(axis=0)
    pooled = pool_quantiles(contributions)
    cells = {v: [pick(frame, name).iloc[0] for name in encoder.sources(v)] for v in variables}
    for flag in encoder.flags:
        cells[flag] = ["taken as no" if set(encoder.sources(flag)) & set(case.unknown) else "no"]
    table = pd.DataFrame(
        {
            "value": [", ".join(map(_cell_text, row)) for row in cells.values()],
            "contribution": pooled.mean,
            "lower": pooled.lower,
            "upper": pooled.upper,
        },
        variables,
    )
    each = members.with_optimum().predict(case.rows, [])
    predictions = each.mean(axis=0) if case.is_enough else np.full(each.shape[1], np.nan)
    has_range = case.unknown and case.is_enough
    index = pd.RangeIndex(len(members), name="model")
    warn(note for note in notes if note.kind != "unknown")
    return PatientExplanation(
        table.sort_values("contribution", key=np.abs, ascending=False),
        pd.DataFrame(contributions, index, variables),
        pd.Series(
            predictions[1:], index, name=regression.family.prediction if horizon is None else "risk"
        ),
        float(predictions[0]),
        regression.family.scale,
        _subject(regression, horizon),
        tuple(notes),
        tuple(np.quantile(each[:, 0], [0.025, 0.975]).tolist()) if has_range else None,
    )


def _cell_text(cell: Any) -> str:
    if pd.isna(cell):
        return "missing"
    return f"{cell:g}" if isinstance(cell, float | np.floating) else label_of(cell)


def flips(
    models: Result | Ensemble,
    data: TableLike | None = None,
    threshold: float | None = None,
    horizon: float | None = None,
) -> Flips:
    """Whose classification depends on which near-optimal model is used.

    Args:
        models: From `sv.analyze` or `sv.sample_models`.
        data: The patients. By default, the training rows.
        threshold: The risk from which a patient is flagged. By default, the training event rate,
            or at a horizon the training rows' mean risk.
        horizon: For a Cox model, the time by which risks are taken.

    Returns:
        Each patient's range of risk, and the share of patients on whom the models disagree.

    Example:
        >>> models = sv.sample_models(sv.examples.nhefs(), "death", ["age", "sex"], n_models=100)
        >>> share = sv.flips(models, threshold=0.2).share
    """
    members, regression = _model_set(models, horizon)
    plan = regression.encoder.plan
    if regression.n_events is None:
        raise DataError(
            "Only a risk can flip across a threshold. That needs a binary outcome, or a time to "
            "event with a horizon."
        )
    if regression.outcome.time is not None:
        members.optimum.require_risks("A classification")
    if threshold is None and horizon is not None:
        if regression.data is None:
            raise DataError("This was saved without patient rows. Set threshold to a risk.")
        sample, fitted = members.optimum.training_scores(None, None, 0, [])
        threshold = float(np.average(fitted, weights=sample.weights))
    elif threshold is None and plan.weights:
        sample = regression.training()[1].sample
        threshold = float(np.average(sample.y, weights=sample.weights))
    elif threshold is None:
        threshold = regression.n_events / regression.n_rows
    else:
        regression.outcome.require_event("A risk threshold")
    if not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise DataError(f"threshold must be a risk between 0 and 1, not {threshold!r}.")
    frame = as_frame(regression.training()[0] if data is None else data)
    counted = regression.encoder.weights
    weights = frequencies(pick(frame, counted)) if counted in frame else np.ones(len(frame))
    if not weights.any():
        raise DataError("There are no patients to classify. Give a table with rows.")
    figures, notes = np.empty((3, len(frame))), list[Note]()
    if plan.weights in frame:
        everyone = replace(Sample.of(weights), frequencies=weights)
        sample = SamplingPlan(weights=plan.weights).applied(frame, everyone, [])
        weights = np.bincount(sample.positions, sample.weights, len(frame))
    for rows, risks in members.blocks(frame, notes):
        figures[:, rows] = risks.min(axis=1), risks.max(axis=1), (risks >= threshold).mean(axis=1)
    warn(notes)
    table = pd.DataFrame(figures.T, frame.index, ["min", "max", "share_flagged"])
    table["flips"] = (figures[2] > 0) & (figures[2] < 1)
    masked = without_rare_labels(notes, frame, regression.outcome.name, counted)
    return Flips(table, float(threshold), _subject(regression, horizon), weights, masked)
