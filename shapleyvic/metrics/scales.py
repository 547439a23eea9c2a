"""Metrics for outcomes that are not binary: numbers, counts, classes and times to an event."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import kl_div

from shapleyvic.compiled import jit
from shapleyvic.metrics.estimates import Estimate, checked, checked_binary
from shapleyvic.parallel import serial_blas


def r_squared(y: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """One minus the squared error over that of these rows' mean; negative if the mean is better."""
    outcomes, values, counts = checked(y, predicted, weights)
    errors = (outcomes - values) ** 2
    spread = (outcomes - np.average(outcomes, weights=counts)) ** 2
    return _explained(errors, spread, counts, np.ptp(outcomes[counts > 0]) > 0)


@serial_blas()
def deviance_explained(
    y: ArrayLike,
    rates: ArrayLike,
    weights: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
) -> Estimate:
    """One minus the Poisson deviance of predicted rates over that of these rows' overall rate."""
    outcomes, values, counts = checked(y, rates, weights)
    exposed = np.ones(len(outcomes)) if exposure is None else checked(y, exposure, weights)[1]
    errors = kl_div(outcomes, values * exposed)
    spread = kl_div(outcomes, exposed * (counts @ outcomes) / (counts @ exposed))
    return _explained(errors, spread, counts, np.ptp((outcomes / exposed)[counts > 0]) > 0)


def mcfadden(y: ArrayLike, probabilities: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """The share of the deviance that (rows, classes) probabilities explain; `y` counts from 0."""
    outcomes, by_class, counts = checked(y, np.transpose(probabilities), weights)
    classes = outcomes.astype(int)
    shares = np.bincount(classes, counts) / counts.sum()
    own = np.array([by_class[classes, np.arange(len(classes))], shares[classes]])
    errors, spread = -np.log(own.clip(np.finfo(float).tiny))
    return _explained(errors, spread, counts, shares.max() < 1)


@serial_blas()
def _explained(
    errors: np.ndarray, spread: np.ndarray, counts: np.ndarray, varies: bool | np.bool_
) -> Estimate:
    """The share of the loss without predictors, `spread`, that is not left in `errors`."""
    total = counts @ spread if varies else np.nan
    unexplained = float(counts @ errors / total)
    influence = (unexplained * spread - errors) / total
    return Estimate(1 - unexplained, influence, counts, (-np.inf, 1.0))


@serial_blas()
def concordance(
    y: ArrayLike,
    scores: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    time: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    strata: ArrayLike | None = None,
) -> Estimate:
    """Harrell's C, with the infinitesimal jackknife's variance, in O(n log n).

    Without `time`, it is the share of pairs with different `y` that the scores put in order. With
    it, `y` flags the events and a higher score should fail sooner; a row censored at an event's
    time outlives that event. Equal scores count a half. A row is compared only with events after
    its `entry`, and within its stratum of `strata`.
    """
    if time is None:
        outcomes, values, counts = checked(y, scores, weights)
        events, times = np.ones(len(outcomes), bool), -outcomes
    else:
        events, values, counts = checked_binary(y, scores, weights)
        times = checked(time, scores, weights)[0]
    if entry is None and strata is None:
        ordered, comparable = _pairs(times, events, values, counts)
    else:
        # A copy of each row with the opposite weight, censored at its entry, cancels its pairs
        # until then. With the strata laid end to end on one clock, that also keeps them apart.
        starts = (
            np.full(len(times), -np.inf) if entry is None else checked(entry, values, counts)[0]
        )
        clock = np.unique(np.append(times, starts), return_inverse=True)[1]
        if strata is not None:
            clock += len(clock) * np.tile(np.unique(strata, return_inverse=True)[1], 2)
        flags = np.append(events, np.zeros_like(events))
        both = _pairs(clock, flags, np.tile(values, 2), np.append(counts, -counts))
        ordered, comparable = both[:, : len(times)] - both[:, len(times) :]
    pairs = counts @ comparable or np.nan
    value = float(counts @ ordered / pairs)
    return Estimate(value, 2 * (ordered - value * comparable) / pairs, counts)


def _pairs(
    times: np.ndarray, events: np.ndarray, scores: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """For each row, the weight of the others that it is in order with, and can be compared with."""
    stage = 2 * np.unique(times, return_inverse=True)[1] + ~events
    rank = np.unique(scores, return_inverse=True)[1]
    order = np.argsort(stage)
    # Each pair is met twice: from the row that fails first, and from the row that outlives it.
    as_first = _pairs_with_passed(order[::-1].copy(), stage, rank, counts) * events
    return as_first + _pairs_with_passed(order, stage, len(rank) - 1 - rank, counts * events)


@jit
def _pairs_with_passed(
    order: np.ndarray, stage: np.ndarray, rank: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """For each row, the weight passed in earlier stages: of lower rank (ties half), and in all."""
    n = len(order)
    pairs = np.zeros((2, n))
    tree = np.zeros(n + 1)  # Fenwick tree over ranks
    at_rank = np.zeros(n)
    passed, total = 0, 0.0
    for row in order:
        while stage[order[passed]] != stage[row]:
            other = order[passed]
            node = rank[other] + 1
            while node <= n:
                tree[node] += counts[other]
                node += node & -node
            at_rank[rank[other]] += counts[other]
            total += counts[other]
            passed += 1
        node = rank[row]
        lower = 0.5 * at_rank[node]
        while node > 0:
            lower += tree[node]
            node -= node & -node
        pairs[0, row] = lower
        pairs[1, row] = total
    return pairs
