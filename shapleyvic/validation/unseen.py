"""Patients beyond a sample's extremes, whom no resample holds.

The error of a measurement or a count has no bound, so one such patient can outweigh all the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.families import family_of
from shapleyvic.metrics.tails import FARTHEST, Tails
from shapleyvic.validation.measuring import Predictions


class _Patient(NamedTuple):
    y: float
    predicted: float
    weight: float
    exposure: float = 1.0


def with_unseen(
    outcome: Outcome, rows: Sample, predictions: Predictions
) -> Iterator[tuple[Sample, Predictions]]:
    """The rows and their predictions with one such patient more, for each heavy tail."""
    if not outcome.is_number:
        return
    values, shares = predictions.values[rows.positions], rows.weights / rows.weights.sum()
    if outcome.is_count:
        patients = _of_rates(outcome, rows, values, shares)
    else:
        patients = _of_means(rows, values, shares)
    for patient in patients:
        more = Sample(
            np.arange(len(rows) + 1),
            np.append(rows.y, patient.y),
            None,
            np.append(rows.weights, patient.weight),
            exposure=np.append(rows.exposures, patient.exposure),
        )
        yield more, Predictions(np.append(values, patient.predicted))


def _of_rates(
    outcome: Outcome, rows: Sample, rates: np.ndarray, shares: np.ndarray
) -> Iterator[_Patient]:
    """An extreme prediction, for a patient whose true rate is that of the most extreme one seen."""
    logs = Tails(np.log(rates.clip(np.finfo(float).tiny)), shares, rows.n_rows)
    exposure = shares @ rows.exposures
    for tail in logs.heavy():
        true, predicted = family_of(outcome).scores(
            logs.median + np.array([tail.last, tail.unseen])
        )
        yield _Patient(true * exposure, predicted, logs.heaviness, exposure)


def _of_means(rows: Sample, means: np.ndarray, shares: np.ndarray) -> Iterator[_Patient]:
    """The same for a measurement, and an extreme outcome for a patient with the mean prediction."""
    predicted, errors = (Tails(each, shares, rows.n_rows) for each in (means, rows.y - means))
    # A close fit out to the last patient must not be credited with an error of any size.
    most = FARTHEST * np.abs(errors.column).max()
    for tail in predicted.heavy():
        true = predicted.median + tail.last
        overshoot = np.clip(tail.unseen - tail.last, -most, most)
        yield _Patient(true, true + overshoot, predicted.heaviness)
    usual = shares @ means
    for tail in errors.heavy():
        yield _Patient(usual + errors.median + tail.unseen, usual, errors.heaviness)
