"""What patients beyond the sample's extremes could do to a value.

A heavy tail has patients whom most samples lack, so the rows' own spread says nothing of them. They
flatten a straight line that fails so far out. They also dominate a measurement's squared error, and
a count's mean rate where effects cancel. `benchmarks/real_truth.py` measures the coverage.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from shapleyvic.data.design import Design
from shapleyvic.families import family_of
from shapleyvic.families.family import Loss
from shapleyvic.metrics import Z_95
from shapleyvic.metrics.tails import Tails

_UNSEEN = 3.0  # so many patients of a kind may be expected, where none was seen: the rule of three
_MOST_ROWS = 100_000  # beyond these, a few more patients change little
_MOST_LOG = 50.0  # keeps a rate finite
_REWEIGHTED_SCALE = 1.0  # of a log rate's tail; so much is shown by the log of a refit's weight
_FLATTENINGS = np.linspace(0, 1, 101)  # the share of its effect that a variable keeps


def allow_for_unseen(
    distances: np.ndarray, rows: Design, slopes: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """The (variables, 2) `distances` from `values` to their limits, with such patients' part."""
    shares = rows.weights / rows.weights.sum()
    below, above = -distances[:, 0], distances[:, 1]
    if rows.outcome.is_count:
        margins = Z_95 * _rate_errors(rows, slopes, shares)
        below, above = np.hypot(below, margins), np.hypot(above, margins)
    if rows.n_rows <= _MOST_ROWS:
        falls, rises = _falls_and_rises(rows, slopes, shares, values)
        # Flattening can take a value down to 0, but no further.
        below = np.maximum(below, np.minimum(np.hypot(below, falls), values))
        above = np.hypot(above, rises)
    return np.column_stack([-below, above])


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


def _falls_and_rises(
    rows: Design, slopes: np.ndarray, shares: np.ndarray, values: np.ndarray
) -> np.ndarray:
    is_measurement = family_of(rows.outcome).loss is Loss.SQUARED_ERROR
    has_heavy_outcome = is_measurement and Tails(rows.y, shares, rows.n_rows).are_heavy
    falls, rises = both = np.zeros((2, len(values)))
    for at, effect in enumerate(_effects(rows, slopes, shares)):
        tails = Tails(effect, shares, rows.n_rows).unseen()
        if tails and values[at] > 0:
            falls[at] = _fall(rows, tails, values[at])
        if has_heavy_outcome or (is_measurement and tails):
            rises[at] = _rise(rows, effect, shares)
    return both


def _fall(rows: Design, tails: list[tuple[float, float]], value: float) -> float:
    """What the value loses, if each unseen patient fares only as those at the tail's start do.

    The effect is flattened as far as pays: the other rows then lose with the square of the change.
    """
    losses = value * (1 - _FLATTENINGS) ** 2
    for start, unseen in tails:
        overshoot = np.sign(start) * (_FLATTENINGS * abs(unseen) - abs(start)).clip(0)
        losses += _excess_loss(rows, start, overshoot) / rows.n_rows
    return float(losses.min())


def _excess_loss(rows: Design, effect: float, error: np.ndarray) -> np.ndarray:
    """A patient's expected loss from an `error` in the linear predictor, beside the true effect."""
    loss = family_of(rows.outcome).loss
    if loss is Loss.SQUARED_ERROR:
        return error**2
    if loss not in (Loss.POISSON, Loss.PROPORTIONAL_HAZARDS):  # at even odds
        return np.asarray(np.logaddexp(error / 2, -error / 2) - np.log(2))
    events = np.average(rows.y, weights=rows.weights) * np.exp(min(effect, _MOST_LOG))
    if loss is Loss.PROPORTIONAL_HAZARDS:  # Follow-up ends at the first.
        events = min(events, 1)
    return np.asarray(events * (np.expm1(error.clip(max=_MOST_LOG)) - error))


def _rise(rows: Design, effect: np.ndarray, shares: np.ndarray) -> float:
    """What a few patients add who join the extremes of effect and outcome, beyond normal tails."""
    effect, y = effect - shares @ effect, rows.y - shares @ rows.y
    extreme = max(effect.max() * y.max(), effect.min() * y.min())
    normal = ndtri(1 / rows.n_rows) ** 2 * np.sqrt((shares @ effect**2) * (shares @ y**2))
    return float(2 * _UNSEEN * max(extreme - normal, 0) / rows.n_rows)


def _rate_errors(rows: Design, slopes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The SDs that a count's values get from their farthest patients, whom no reweighting moves.

    A value holds half the mean count times the difference of two logs of a mean rate: that of the
    variable's effect, and that of all the others'. Where these reach farther than their sum, each
    log follows one patient, and so has Gumbel's distribution, with the scale of its tail.
    """

    def scale_of(effect: np.ndarray) -> float:
        reaches_far = effect.max() - shares @ effect > _REWEIGHTED_SCALE
        return Tails(effect, shares, rows.n_rows).upper_scale if reaches_far else 0.0

    whole = rows.x @ slopes
    scales = [[scale_of(own), scale_of(whole - own)] for own in _effects(rows, slopes, shares)]
    excess = (np.array(scales) - max(scale_of(whole), _REWEIGHTED_SCALE)).clip(0)
    return np.asarray(shares @ rows.y / 2 * np.pi / np.sqrt(6) * np.linalg.norm(excess, axis=1))
