"""Patients beyond a sample's extremes, whom no resample holds.

The error of a measurement or a count has no bound, so one such patient can outweigh all the rest.
Each is a copy of the farthest patient in a heavy tail, moved out to that tail's prediction limit.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapleyvic.data.columns import pick, read_column
from shapleyvic.data.design import is_two_valued
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.families import family_of
from shapleyvic.metrics.perfect import perfect_limit
from shapleyvic.metrics.tails import FARTHEST_LIMIT, Tails
from shapleyvic.models.predictor import Predictor
from shapleyvic.notes import Note
from shapleyvic.validation.limits import RANKING, Estimates, Scale
from shapleyvic.validation.measuring import Measures, Predictions

_MUCH_WIDER = 2.0  # times; limits that unseen patients widen so much need explaining
_FALL_WITH_A_RATE = ("calibration_intercept", "observed_over_expected", "deviance_explained")
_MOVED_AT_ONCE = 256  # rows, which may have thousands of columns


class Patient(NamedTuple):
    """One more row. Its `weight` is below 1 where the tail is only a little heavy."""

    y: float
    predicted: float
    weight: float
    exposure: float


class _Move(NamedTuple):
    """The row that is farthest in a tail, and the value that it is moved out to."""

    row: int
    value: float
    weight: float


def beyond_predictors(model: Predictor, frame: pd.DataFrame, rows: Sample) -> list[Patient]:
    """For each predictor's heavy tail, a patient whose prediction goes on but whose outcome stays.

    The predictions' own tail can hide these, since an effect may be small within the sample.
    """
    if not model.outcome.is_number:
        return []
    moves, factors = [], model.factors
    for name in (name for name in model.columns if name not in factors):
        if (column := _numbers(frame, name)) is not None:
            values = column[rows.positions]
            least = 0 if not (values < 0).any() else -np.inf  # An amount cannot be negative.
            for move in _moves(values, rows, is_measured=True):
                moves.append((name, column, move._replace(value=max(move.value, least))))
    predicted = _predicted(model, frame, rows, moves) if moves else []
    return [
        Patient(rows.y[move.row], value, move.weight, rows.exposures[move.row])
        for (_, _, move), value in zip(moves, predicted, strict=True)
        if np.isfinite(value)
    ]


def allow_for_unseen(
    found: Estimates,
    measures: Measures,
    rows: Sample,
    predictions: Predictions,
    beyond: Sequence[Patient],
    notes: list[Note],
) -> Estimates:
    """Each metric's limits, with the most that one unseen patient would change it each way.

    `found` may lack the curve. `beyond` are those of `beyond_predictors`, and the predictions and
    errors give the others.
    """
    if not measures.outcome.is_number:
        return _short_of_perfect(found, measures, rows)
    values = predictions.values[rows.positions]
    patients = [*beyond, *_beyond_predictions(measures.outcome, rows, values)]
    if not measures.outcome.is_count:
        patients = [*_bounded(patients, rows.y - values), *_beyond_errors(rows, values)]
    if not patients:
        return found
    scale = Scale.for_limits(measures)
    others = np.array([measures(*_with(patient, rows, values)) for patient in patients])
    centre, lower, upper = map(scale.forward, found)
    with np.errstate(invalid="ignore"):
        changes = scale.forward(others) - scale.forward(measures(rows, predictions))
        changes[:, len(measures.names) :] = 0  # The curve ends short of that patient.
        changes = changes[:, : len(centre)]
        changes[~np.isfinite(changes)] = 0
        below = np.hypot(centre - lower, changes.min(axis=0, initial=0))
        above = np.hypot(upper - centre, changes.max(axis=0, initial=0))
        is_much_wider = below + above > _MUCH_WIDER * (upper - lower)
    if measures.outcome.is_count and _outweighs(patients, rows, values):
        below[[measures.names.index(name) for name in _FALL_WITH_A_RATE]] += np.inf
        text = (
            "A new patient who is more extreme than any of these could be given a larger count "
            "than all of them together, so some measures have no lower limit. Take the logarithm "
            "of skewed predictors, or cap them."
        )
        notes.append(Note("heavy tail", text))
    elif is_much_wider[: len(measures.names)].any():
        text = (
            "A few patients have extreme values, and the limits allow for a new one who is more "
            "extreme still. Taking the logarithm of skewed variables may narrow them."
        )
        notes.append(Note("heavy tail", text))
    return scale.around(found.estimate, below, above)


def _short_of_perfect(found: Estimates, measures: Measures, rows: Sample) -> Estimates:
    """Where the unseen patient is one who would be ranked wrongly."""
    lower, upper = found.lower.copy(), found.upper.copy()
    for name in RANKING.intersection(measures.names):
        y, weights = measures.events(rows) if name == "auc" else (rows.y, rows.weights)
        is_timed = name != "auc" and rows.time is not None
        surest = perfect_limit(y, rows.frequencies * (weights > 0), is_timed)
        at = measures.names.index(name)
        lower[at], upper[at] = np.minimum(lower[at], surest), np.maximum(upper[at], 1 - surest)
    return Estimates(found.estimate, lower, upper)


def _outweighs(patients: list[Patient], rows: Sample, rates: np.ndarray) -> bool:
    """Whether one patient's expected count exceeds that of all the rows.

    The rate is exponential in a distance that is known only roughly, so any finite limit would
    then be arbitrary. Under a power law, the mean rate is indeed infinite.
    """
    most = max(each.weight * each.predicted * each.exposure for each in patients)
    return bool(most > rows.weights @ (rates * rows.exposures))


def _moves(column: np.ndarray, rows: Sample, is_measured: bool = False) -> Iterator[_Move]:
    """One for each heavy tail of the values that are not missing."""
    known = np.flatnonzero(~np.isnan(column))
    column, weights = column[known], rows.weights[known]
    if not len(known) or is_two_valued(column):
        return  # However rare a flag, nobody lies beyond it.
    tails = Tails(column, weights / weights.sum(), round(rows.frequencies[known].sum()))
    for sign, limit in tails.prediction_limits(is_measured).items():
        yield _Move(known[np.argmax(sign * column)], limit, tails.heaviness)


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray | None:
    """None for labels, or for what only the user's own estimator can read."""
    try:
        column = read_column(pick(frame, name))
    except DataError:
        return None
    return column.values if column.levels is None else None


def _predicted(
    model: Predictor, frame: pd.DataFrame, rows: Sample, moves: list[tuple[str, np.ndarray, _Move]]
) -> list[float]:
    """The prediction after each move in a named column; NaN where the model refuses the value."""
    if len(moves) <= _MOVED_AT_ONCE:
        places = rows.positions[[move.row for _, _, move in moves]]
        columns = {name: column[places] for name, column, _ in moves}
        for at, (name, _, move) in enumerate(moves):
            columns[name][at] = move.value
        moved = frame.iloc[places].reset_index(drop=True)
        for name, values in columns.items():
            moved[name] = values
        try:
            with np.errstate(all="ignore"):
                return list(Predictions.of(model, moved).values)
        except ValueError:  # such as the logarithm of 0
            if len(moves) == 1:
                return [np.nan]
    halves = moves[: len(moves) // 2], moves[len(moves) // 2 :]
    return [value for half in halves for value in _predicted(model, frame, rows, half)]


def _beyond_predictions(outcome: Outcome, rows: Sample, values: np.ndarray) -> Iterator[Patient]:
    """Several predictors may be extreme together. A rate's tail is followed on the log scale."""
    linear = np.log(values.clip(np.finfo(float).tiny)) if outcome.is_count else values
    for row, value, weight in _moves(linear, rows):
        predicted = family_of(outcome).scores(np.array([value]))[0] if outcome.is_count else value
        yield Patient(rows.y[row], predicted, weight, rows.exposures[row])


def _bounded(patients: list[Patient], errors: np.ndarray) -> Iterator[Patient]:
    """A close fit out to the last patient must not be credited with an error of any size."""
    most = FARTHEST_LIMIT * np.abs(errors).max()
    for each in patients:
        yield each._replace(predicted=np.clip(each.predicted, each.y - most, each.y + most))


def _beyond_errors(rows: Sample, means: np.ndarray) -> Iterator[Patient]:
    """A measurement that is extreme, for the same prediction."""
    for row, error, weight in _moves(rows.y - means, rows):
        yield Patient(means[row] + error, means[row], weight, 1.0)


def _with(patient: Patient, rows: Sample, values: np.ndarray) -> tuple[Sample, Predictions]:
    more = Sample(
        np.arange(len(rows) + 1),
        np.append(rows.y, patient.y),
        None,
        np.append(rows.weights, patient.weight),
        exposure=np.append(rows.exposures, patient.exposure),
    )
    return more, Predictions(np.append(values, patient.predicted))
