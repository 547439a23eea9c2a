"""The ways to judge a model: by resampling, on other rows, or without each centre in turn."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shapleyvic.errors import DataError
from shapleyvic.models.predictor import Predictor, RegressionPredictor
from shapleyvic.notes import Note
from shapleyvic.validation import resampling
from shapleyvic.validation.centres import Centres
from shapleyvic.validation.limits import Estimates
from shapleyvic.validation.measuring import Measures, Predictions
from shapleyvic.validation.resampling import Cohort
from shapleyvic.validation.unseen import allow_for_unseen, beyond_predictors

_LEARNER_REPEATS = 50  # A learner's fit can take seconds.
# A resample shares 63% of its patients with the table, so the bootstrap misses part of any heavy
# overfitting: of pure noise it gives a slope near 0.5, not 0. Above this slope, it misses little.
_LEAST_BOOTSTRAP_SLOPE = 0.8
_FEWEST_TEST_EVENTS = 100  # Collins, Ogundimu and Altman (2016)


@dataclass(frozen=True, eq=False)
class Found:
    """What one method gives. `predictions` are those that its curves judge."""

    method: str
    repeats: int
    measures: Measures
    predictions: np.ndarray
    estimates: Estimates
    resampled: np.ndarray | None = None
    centres: pd.DataFrame | None = None
    pooled: pd.DataFrame | None = None


def internal(cohort: Cohort, method: str, repeats: int | None, notes: list[Note]) -> Found:
    model, rows = cohort.model, cohort.rows
    is_regression = isinstance(model, RegressionPredictor)
    repeats = repeats or (resampling.RESAMPLES if is_regression else _LEARNER_REPEATS)
    fitted = Predictions.of(model, cohort.frame)
    measures = Measures.suited_to(model, rows, fitted)
    beyond = beyond_predictors(model, cohort.frame, rows)
    corrects = method == "bootstrap" or (method == "auto" and is_regression)
    # Resamples show instability even where cross-validation gives the estimates.
    drawn = resampling.bootstrap(cohort, measures if corrects else None, repeats, notes)
    if corrects:
        estimates = resampling.corrected(measures, measures(rows, fitted), drawn)
        slope = dict(zip(measures.names, estimates.estimate, strict=False)).get(measures.slope_name)
        if method == "bootstrap" or (slope is not None and slope >= _LEAST_BOOTSTRAP_SLOPE):
            if not is_regression:
                text = "The bootstrap flatters a flexible learner. Leave `method` out."
                notes.append(Note("flattered", text))
            count = len(drawn.values)
            estimates = allow_for_unseen(estimates, measures, rows, fitted, beyond, notes)
            return Found("bootstrap", count, measures, fitted.values, estimates, drawn.values)
        text = (
            "The estimates are cross-validated: the signal is weak beside the overfitting, which "
            "the bootstrap would understate."
        )
        notes.append(Note("cross-validated", text))
    rounds = resampling.cross_validate(cohort, repeats, notes)
    if not is_regression:  # Its own rows' predictions are far more extreme than any others'.
        measures = Measures.suited_to(model, rounds[0].rows, rounds[0].predictions)
    estimates = resampling.across_rounds(measures, rounds, measures(rows, fitted), cohort.seed)
    estimates = allow_for_unseen(estimates, measures, *rounds[0][:2], beyond, notes)
    values = fitted.values if is_regression else _by_row(cohort, rounds[0], fitted.values)
    count = sum(len(each.folds) for each in rounds)
    return Found("cross-validation", count, measures, values, estimates, drawn.values)


def _by_row(cohort: Cohort, split: resampling.Round, fitted: np.ndarray) -> np.ndarray:
    """A round's prediction for each row of the table, if it has exactly one."""
    return split.predictions.values if len(split.rows) == len(cohort.rows) else fitted


def external(cohort: Cohort, centres: Centres | None, repeats: int, notes: list[Note]) -> Found:
    rows, predictions = cohort.rows, Predictions.of(cohort.model, cohort.frame)
    found = _score("external", cohort, predictions, centres, repeats, notes)
    if cohort.model.outcome.event:
        events = rows.frequencies @ found.measures.events(rows)[0]
        if events < _FEWEST_TEST_EVENTS:
            text = "{events:,.0f} events give rough estimates; {least} are the usual least."
            notes.append(Note("few events", text, events=events, least=_FEWEST_TEST_EVENTS))
    return found


def leave_each_out(cohort: Cohort, centres: Centres, repeats: int, notes: list[Note]) -> Found:
    model = cohort.model
    if centres.column in _read_by(model):
        raise DataError(
            f"The model uses {centres.column!r}, so it cannot predict for a new centre. Fit it "
            "without that column."
        )
    centres.check_clusters(cohort.rows)
    parts = []
    answers = resampling.held_out(cohort, centres.parts, "Centres left out")
    for label, answer in zip(centres.labels, answers, strict=True):
        if isinstance(answer, str):
            raise DataError(
                f"The model fails without {centres.column} {label!r} ({answer}). Merge centres, "
                "or leave by out."
            )
        parts.append(answer)
    predictions = Predictions.joined(parts, centres.parts)
    return _score("internal-external", cohort, predictions, centres, repeats, notes)


def _read_by(model: Predictor) -> set[str]:
    if isinstance(model, RegressionPredictor):
        return {*(each.name for each in model.regression.recipe.inputs), *model.outcome.columns}
    return {*model.columns, *model.outcome.columns}


def _score(
    method: str,
    cohort: Cohort,
    predictions: Predictions,
    centres: Centres | None,
    repeats: int,
    notes: list[Note],
) -> Found:
    """The measures of predictions that no model made of its own rows."""
    rows, seed = cohort.rows, cohort.seed
    measures = Measures.suited_to(cohort.model, rows, predictions)
    beyond = beyond_predictors(cohort.model, cohort.frame, rows)
    estimates = resampling.as_they_are(measures, rows, predictions, beyond, seed, repeats, notes)[0]
    found = Found(method, repeats, measures, predictions.values, estimates)
    if centres is None:
        return found
    each, pooled = centres.measure(measures, cohort, predictions, repeats, notes)
    for ends in ["lower", "upper"], ["new_lower", "new_upper"]:
        limits = Estimates(*pooled[["estimate", *ends]].to_numpy().T)
        limits = allow_for_unseen(limits, measures, rows, predictions, beyond, [])
        pooled[ends] = np.transpose(limits[1:])
    return replace(found, centres=each, pooled=pooled)
