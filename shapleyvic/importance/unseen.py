"""What patients beyond the sample's extremes could do to a value.

A heavy tail has patients whom most samples lack, so the rows' own spread says nothing of them. They
flatten a straight line that fails so far out, and dominate a count's mean rate where effects
cancel. `benchmarks/real_truth.py` and `interval_truth.py` measure the coverage.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import expit

from shapleyvic.data.design import Design, is_two_valued
from shapleyvic.families import family_of
from shapleyvic.families.family import Loss
from shapleyvic.metrics.tails import Tails

_FLATTENINGS = np.linspace(0, 1, 101)  # the share of its effect that a variable keeps
_MOST_LOST = 0.5  # A curve would save the rest. To allow for more added width but no coverage.
_DOUBTED_LOG_ODDS = 5.0  # Beyond 150 to 1, so many patients before the tail agree that it is sure.
_MOST_LOG = 50.0  # keeps a rate finite
_REWEIGHTED_SCALE = 1.0  # of a log rate's tail; so much is shown by the log of a refit's weight


def shares_lost(rows: Design, slopes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of each value that would go, if its effect levelled off where its tail starts.

    One patient from far out in that tail would then flatten the effect as far as pays. The other
    rows lose with the square of the change.
    """
    loss, lost = family_of(rows.outcome).loss, np.zeros(len(values))
    if loss is Loss.SQUARED_ERROR:  # Its lower limits were found to hold without this.
        return lost
    shares = rows.weights / rows.weights.sum()
    for at, effect in enumerate(_effects(rows, _of_measurements(rows, slopes), shares)):
        tails = Tails(effect, shares, rows.n_rows)
        if values[at] <= 0 or not (heavy := tails.heavy()):
            continue
        losses = (1 - _FLATTENINGS) ** 2
        for start, _, unseen in heavy:
            overshoot = np.sign(start) * (_FLATTENINGS * abs(unseen) - abs(start)).clip(0)
            losses += (
                _excess_loss(loss, shares @ rows.y, start, overshoot) / rows.n_rows / values[at]
            )
        lost[at] = tails.heaviness * min(losses.min(), _MOST_LOST)
    return lost


def _of_measurements(rows: Design, slopes: np.ndarray) -> np.ndarray:
    """The slopes, with 0 for flags and factors: however rare a level, nobody lies beyond it."""
    is_measured = [not is_two_valued(column) for column in rows.x.T]
    return np.asarray(slopes * np.repeat(is_measured, rows.outcome.n_linear))


def _excess_loss(loss: Loss, mean: float, effect: float, error: np.ndarray) -> np.ndarray:
    """A patient's expected loss from an `error` in the linear predictor, beside the true effect."""
    if loss not in (Loss.POISSON, Loss.PROPORTIONAL_HAZARDS):
        # A tail's few patients cannot show that an outcome is rare there, so the odds are even.
        sure = effect - np.clip(effect, -_DOUBTED_LOG_ODDS, _DOUBTED_LOG_ODDS)
        return np.asarray(
            np.logaddexp(0, sure + error) - np.logaddexp(0, sure) - expit(sure) * error
        )
    events = mean * np.exp(min(effect, _MOST_LOG))
    if loss is Loss.PROPORTIONAL_HAZARDS:  # Follow-up ends at the first.
        events = min(events, 1)
    return np.asarray(events * (np.expm1(error.clip(max=_MOST_LOG)) - error))


def count_errors(rows: Design, slopes: np.ndarray) -> np.ndarray:
    """The SDs that a count's values get from their farthest patients, whom no reweighting moves.

    A value holds half the mean count times the difference of two logs of a mean rate: that of the
    variable's effect, and that of all the others'. Where these reach farther than their sum, each
    log follows one patient, and so has Gumbel's distribution, with the scale of its tail.
    """
    shares = rows.weights / rows.weights.sum()

    def scale_of(effect: np.ndarray) -> float:
        reaches_far = effect.max() - shares @ effect > _REWEIGHTED_SCALE
        return Tails(effect, shares, rows.n_rows).upper_scale if reaches_far else 0.0

    whole = rows.x @ slopes
    scales = [[scale_of(own), scale_of(whole - own)] for own in _effects(rows, slopes, shares)]
    excess = (np.array(scales) - max(scale_of(whole), _REWEIGHTED_SCALE)).clip(0)
    return np.asarray(shares @ rows.y / 2 * np.pi / np.sqrt(6) * np.linalg.norm(excess, axis=1))


def _effects(rows: Design, slopes: np.ndarray, shares: np.ndarray) -> Iterator[np.ndarray]:
    """Each variable's part of the linear predictor; of classes, between the two it best parts."""
    by_column = slopes.reshape(rows.x.shape[1], -1)
    for start, stop in pairwise(rows.starts):
        effects = np.dot(rows.x[:, start:stop], by_column[start:stop])
        if effects.shape[1] == 1:
            yield effects[:, 0]
            continue
        centred = np.pad(effects - shares @ effects, [(0, 0), (1, 0)])
        covariance = (centred.T * shares) @ centred
        apart = np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance
        first, second = np.unravel_index(apart.argmax(), apart.shape)
        yield centred[:, first] - centred[:, second]
