"""`sv.validate`: which rows judge a model, and by which method."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_frame
from shapleyvic.data.design import Design
from shapleyvic.data.disclosure import used_columns, without_rare_labels
from shapleyvic.data.sample import Sample
from shapleyvic.ensembles.ensemble import Draw
from shapleyvic.errors import (
    DataError,
    DataNote,
    check_choice,
    check_number,
    check_seed,
    listing,
    warn,
)
from shapleyvic.importance.explaining import Explain
from shapleyvic.metrics.horizon import known_by
from shapleyvic.models import evaluation, overlap
from shapleyvic.models.adapting import as_predictor, shared_outcome
from shapleyvic.models.predictor import Event, Model, Predictor, RegressionPredictor
from shapleyvic.models.recipe import Step
from shapleyvic.notes import Note
from shapleyvic.parallel import serial_blas
from shapleyvic.selection.card import ScoreCard
from shapleyvic.selection.selected import Selection
from shapleyvic.validation import resampling
from shapleyvic.validation.centres import Centres
from shapleyvic.validation.limits import Estimates
from shapleyvic.validation.measuring import Predictions
from shapleyvic.validation.methods import Found, external, internal, leave_each_out
from shapleyvic.validation.resampling import Cohort
from shapleyvic.validation.result import Validation
from shapleyvic.validation.sample_size import sample_size, verdict

METHODS = ("auto", "bootstrap", "cross-validation")
# A resample moves importance far more than this precision does. In 24 resamples of three tables, it
# selected the same variables as 1,000 models and a tolerance of 0.005.
_MODELS_IN_RESAMPLE = 200
_TOLERANCE_IN_RESAMPLE = 0.02
_FEWEST_REPEATS, _MOST_REPEATS = 10, 5_000


def validate(
    model: Model,
    test: TableLike | None = None,
    *,
    by: str | None = None,
    horizon: float | None = None,
    repeats: int | None = None,
    method: str = "auto",
    train: TableLike | None = None,
    outcome: str | None = None,
    event: Event = None,
    predictors: ColumnNames | None = None,
    weights: str | None = None,
    seed: int = 0,
    quiet: bool = False,
) -> Validation:
    """Estimate how well a model will predict for new patients.

    Without `test`, all that made the model is repeated on resamples of its training rows: filling,
    shapes, importance, selection and the score card.

    Args:
        model: A regression, selection or score card; a result, which stands for its best model; or
            a fitted scikit-learn estimator or pipeline.
        test: Other rows to validate on, with their outcome. Nothing is then refitted.
        by: A column of centres. Each is left out in turn or, with `test`, scored on its own.
        horizon: The time by which risks are judged, for a time-to-event model.
        repeats: How many resamples or fits: by default 200, or 50 for a flexible learner.
        method: ``"bootstrap"`` or ``"cross-validation"``. With ``"auto"``, flexible learners and
            heavily overfitted regressions are cross-validated, since the bootstrap flatters them.
        train: The training rows of a scikit-learn model, or of one that was saved without them.
        outcome, event, predictors, weights: As for `sv.compare`.
        seed: The same seed gives the same numbers on any number of workers.
        quiet: Do not print the notes. They stay in ``.notes``.

    Returns:
        A `Validation`, with `summary()`, plots, `shrink()` and `recalibrate()`.

    Example:
        >>> data, columns = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> check = sv.validate(sv.backward(data, "death", columns), repeats=20)
        >>> list(check.summary())
        ['apparent', 'estimate', 'lower', 'upper']
    """
    check_choice("method", method, METHODS)
    check_seed(seed)
    if repeats is not None:
        check_number("repeats", repeats, _FEWEST_REPEATS, _MOST_REPEATS)
    if method != "auto" and not (test is None and by is None):
        raise DataError("With test or by, the model is not resampled. Leave method out.")
    training, other = (None if table is None else as_frame(table) for table in (train, test))
    held = _training_rows(model) if training is None else training
    frame = held if other is None else other
    if frame is None:
        raise DataError(
            "This model does not hold its training rows. Give them as train, or other rows as test."
        )
    if by is not None and train is None and test is None and str(by) not in frame.columns:
        raise DataError(
            f"There is no column {str(by)!r} in the rows that the model holds. Check the name, or "
            "give the whole training table as train."
        )
    known = frame if held is None else held
    predictor = _predictor(model, known, training, outcome, event, predictors, horizon)
    training = held
    notes: list[Note] = []
    rows = _rows(predictor, frame, weights, other is None, notes)
    centres = None if by is None else Centres.of(frame, rows, predictor.outcome, str(by), notes)
    with serial_blas(), warnings.catch_warnings(action="ignore", category=DataNote):
        own = None if training is None else _rows(predictor, training, weights, True, [])
        candidates = None
        if other is None:
            cohort, candidates = _cohort(predictor, frame, rows, seed)
            if centres is None:
                found = internal(cohort, method, repeats, notes)
            else:
                found = leave_each_out(cohort, centres, repeats or resampling.RESAMPLES, notes)
        else:
            cohort = Cohort(predictor, frame.iloc[rows.positions], rows.renumbered(), seed)
            found = external(cohort, centres, repeats or resampling.RESAMPLES, notes)
            if overlap.has_training_rows(predictor, frame, training):
                notes.append(overlap.APPARENT)
        measures, apparent = found.measures, np.full(sum(found.measures.sizes), np.nan)
        fitted = None
        if training is not None and own is not None:
            fitted = Predictions.of(predictor, training.iloc[own.positions])
            apparent = measures(own.renumbered(), fitted)
        size = None if candidates is None else sample_size(candidates, horizon)
    if size is not None:
        notes.append(verdict(size, rows.is_simple))
    enter_late = rows.entry is not None and rows.entry.any()  # A horizon would be refused.
    if predictor.outcome.time is not None and horizon is None and not enter_late:
        notes.append(Note("no horizon", "Set `horizon` to judge risks, and for net benefit."))
    index = frame.index[rows.positions]
    summary, curve, benefit = _tables(found, apparent, rows)
    if fitted is not None and not np.ptp(fitted.values):  # Only the folds' intercepts differ.
        summary.loc[summary.index.str.endswith("slope")] = np.nan
    instability = None
    if found.resampled is not None and fitted is not None and curve is not None:
        values = pd.Series(fitted.values, index).iloc[cohort.followed]
        instability = _instability(values, found.resampled)
    regression = predictor.regression if isinstance(predictor, RegressionPredictor) else None
    shrinkage = None
    if regression is not None and other is None and centres is None:
        slope = summary["estimate"][measures.slope_name]
        shrinkage = None if np.isnan(slope) else float(np.clip(slope, 0, 1))
    shown = without_rare_labels(dict.fromkeys(notes), frame, predictor.outcome.name, weights)
    warn(() if quiet else shown)
    return Validation(
        subject=_subject(model, predictor),
        outcome=predictor.outcome,
        horizon=horizon,
        method=found.method,
        repeats=found.repeats,
        by=None if by is None else str(by),
        rows=rows,
        predictions=_labelled(found.predictions, index, predictor.outcome.levels),
        calibration=curve,
        net_benefit=benefit,
        instability=instability,
        centres=found.centres,
        sample_size=size,
        shrinkage=shrinkage,
        notes=shown,
        _summary=summary,
        _model=replace(model, regression=regression)
        if isinstance(model, ScoreCard) and regression is not None
        else regression,
        _frame=frame,
    )


def _subject(model: Model, predictor: Predictor) -> str:
    name = "regression" if isinstance(predictor, RegressionPredictor) else f"{predictor.name} model"
    kind = {ScoreCard: "score card", Selection: "selected model"}.get(type(model), name)
    return f"{kind} of {predictor.n_variables} variable{'s' * (predictor.n_variables != 1)}"


def _training_rows(model: Model) -> pd.DataFrame | None:
    """The table that one of our models holds. No scikit-learn estimator does."""
    return None if hasattr(model, "get_params") else as_predictor(model).training_rows


def _predictor(
    model: Model,
    frame: pd.DataFrame,
    training: pd.DataFrame | None,
    outcome: str | None,
    event: Event,
    predictors: ColumnNames | None,
    horizon: float | None,
) -> Predictor:
    """The model, with its training rows if it is a regression and they are given."""
    target = shared_outcome([model], frame, outcome, event)
    target.require_event("Validation")
    predictor = as_predictor(model, event, predictors, target, horizon=horizon)
    if isinstance(predictor, RegressionPredictor) and training is not None:
        regression = evaluation.with_training_rows(predictor.regression, training)
        return replace(predictor, regression=regression)
    return predictor


def _rows(
    model: Predictor, frame: pd.DataFrame, weights: str | None, is_training: bool, notes: list[Note]
) -> Sample:
    """The rows that have an outcome, checked to be enough to measure anything."""
    outcome = model.outcome
    if not isinstance(model, RegressionPredictor):
        rows = evaluation.rows_to_score([model], frame, weights, notes)
    else:
        regression = model.regression
        if is_training:
            rows = regression.training()[1].sample
        else:
            encoder = replace(regression.encoder, weights=weights or regression.encoder.weights)
            rows = encoder.design(frame, notes).sample
        rows = replace(rows, y=1 - rows.y) if model.is_opposite else rows
    y = rows.y if model.horizon is None else known_by(rows, model.horizon)[0]
    if not (y.any() if outcome.time else np.ptp(y)):
        by_then = "" if model.horizon is None else f" by {model.horizon:g}"
        raise DataError(f"{outcome.name!r} is the same in every row{by_then}. Give more rows.")
    return rows


def _cohort(
    model: Predictor, frame: pd.DataFrame, rows: Sample, seed: int
) -> tuple[Cohort, Design | None]:
    """The rows and columns that refits read, and a regression's design before any selection."""
    frame, rows, candidates = frame.iloc[rows.positions], rows.renumbered(), None
    if isinstance(model, RegressionPredictor):
        recipe = model.regression.recipe
        if absent := [each.name for each in recipe.inputs if each.name not in frame.columns]:
            raise DataError(
                f"To repeat the selection, its candidates {listing(absent)} are needed too. Give "
                "the whole training table as train."
            )
        frame, candidates = used_columns(frame, recipe), recipe.prepare(frame, rows).design
        # Text would be sorted into its labels anew in every resample.
        factors = [each.name for each in recipe.inputs if each.levels is not None]
        frame = frame.astype(dict.fromkeys(factors, "category"))
        if recipe.steps:
            lighter = replace(recipe, steps=tuple(map(_lightened, recipe.steps)))
            model = replace(model, regression=replace(model.regression, origin=lighter))
    else:
        frame = frame.loc[:, frame.columns.isin([*model.columns, *model.outcome.columns])]
    return Cohort(model, frame, rows, seed), candidates


def _lightened(step: Step) -> Step:
    """The step with no more precision than a resample needs."""
    if isinstance(step, Draw) and step.settings and step.settings.method != "published":
        fewer = min(step.settings.n_models, _MODELS_IN_RESAMPLE)
        return replace(step, settings=replace(step.settings, n_models=fewer))
    if isinstance(step, Explain) and step.method != "published":
        return replace(step, tolerance=max(step.tolerance, _TOLERANCE_IN_RESAMPLE))
    return step


def _tables(
    found: Found, apparent: np.ndarray, rows: Sample
) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None]:
    """The metrics, the calibration curve and the decision curve."""
    measures, columns = found.measures, ["apparent", *Estimates._fields]
    scalars, points, benefits = measures.split(
        measures.clip(np.array([apparent, *found.estimates]))
    )
    summary = pd.DataFrame(scalars.T, pd.Index(measures.names, name="metric"), columns)
    if found.pooled is not None:
        summary = summary[["apparent"]].join(found.pooled)
    curve = benefit = None
    if measures.curve is not None:
        index = pd.Index(measures.curve.predicted, name="predicted")
        curve = pd.DataFrame(points.T, index, columns)
    if measures.thresholds is not None:
        benefit = pd.DataFrame(benefits.T, pd.Index(measures.thresholds, name="threshold"), columns)
        benefit["treat_all"] = measures.treat_all(rows)
    return summary, curve, benefit


def _labelled(values: np.ndarray, index: pd.Index, levels: tuple[str, ...]) -> pd.Series:
    """Each row's prediction; of several classes, the likeliest."""
    shown = values if values.ndim == 1 else np.array(levels)[values.argmax(axis=1)]
    return pd.Series(shown, index, name="predicted")


def _instability(predicted: pd.Series, resampled: np.ndarray) -> pd.DataFrame:
    """As in Riley and Collins (2023)."""
    lower, upper = np.quantile(resampled, [0.025, 0.975], axis=0)
    change = np.abs(resampled - predicted.to_numpy()).mean(axis=0)
    columns = {"predicted": predicted.to_numpy(), "lower": lower, "upper": upper, "change": change}
    return pd.DataFrame(columns, predicted.index)
