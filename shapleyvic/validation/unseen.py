"""Patients beyond a sample's extremes, whom no resample holds.

The error of a measurement or a count has no bound, so one such patient can outweigh all the rest.
"""

from collections.abc import Iterator

import numpy as np

from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.families import family_of
from shapleyvic.metrics.tails import Tails
from shapleyvic.validation.measuring import Predictions


def with_unseen(
    outcome: Outcome, rows: Sample, predictions: Predictions
) -> Iterator[tuple[Sample, Predictions]]:
    """The rows and their predictions with one such patient more, for each heavy tail."""
    if not outcome.is_number:
        return
    values = predictions.values[rows.positions]
    exposure = np.average(rows.exposures, weights=rows.weights)
    for y, predicted in _unseen_patients(outcome, rows, values, exposure):
        more = Sample(
            np.arange(len(rows) + 1),
            np.append(rows.y, y),
            None,
            np.append(rows.weights, 1),
            exposure=np.append(rows.exposures, exposure),
        )
        yield more, Predictions(np.append(values, predicted))


def _unseen_patients(
    outcome: Outcome, rows: Sample, values: np.ndarray, exposure: float
) -> Iterator[tuple[float, float]]:
    """Each one's outcome and prediction."""
    shares = rows.weights / rows.weights.sum()
    # An extreme prediction, for a patient who fares only as those at the tail's start do.
    logs = np.log(values.clip(np.finfo(float).tiny)) if outcome.is_count else values
    linear = Tails(logs, shares, rows.n_rows)
    for both in linear.unseen():
        ends = linear.median + np.array(both)
        fair, predicted = family_of(outcome).scores(ends) if outcome.is_count else ends
        yield fair * exposure, predicted
    # An extreme outcome, for a patient with the mean prediction.
    errors, usual = Tails(rows.y - values * rows.exposures, shares, rows.n_rows), shares @ values
    for _, error in errors.unseen():
        y = usual * exposure + errors.median + error
        yield max(y, 0) if outcome.is_count else y, usual
