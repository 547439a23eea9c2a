"""Deciding where the next coalitions go, until the error is small enough.

They go to the polynomials (`fits.py`) of the models that still need them. A polynomial spreads its
noise evenly over the variables, whereas a permutation's goes with a variable's effect. So the two
are blended, and a weak variable that would hold up the rest is sampled alone.
"""

from functools import partial

import numpy as np

from shapleyvic.importance.coalitions import LayOut
from shapleyvic.importance.fits import GROWTH, Fits
from shapleyvic.importance.permutations import Permutations, enough_to_count
from shapleyvic.importance.precision import (
    DEFAULT_TOLERANCE,
    Estimate,
    Values,
    excess,
    loads,
    relative_errors,
    shared_excess,
    value_ranges,
)
from shapleyvic.importance.smoothing import Smooth, unsmoothed

_QUIET = 0.5  # a model stops at this share of its allowance, which leaves the rest to noisy ones
# A bound on time, for a tolerance out of reach; the result then says so. It is for each variable
# and model at the default tolerance, and twice what the hardest usable tables took.
_MOST_PER_VARIABLE = 128
_MOST_TIGHTER = 5  # a tolerance that is tighter still earns no more work
_LEAST_MODELS_COUNTED = 100
_TINY = 1e-300  # a variable without effect has no noise in either estimate
_FACTORS_TRIED = 30  # powers of the least growth, the last of which is far past any need


def refined_values(
    lay_out: LayOut,
    params: np.ndarray,
    noise: np.ndarray,
    tolerance: float,
    seed: int,
    permutations: Permutations | None = None,
    smooth: Smooth = unsmoothed,
) -> Values:
    """Each model's values, within the tolerance. `noise` is each variable's, on any scale."""
    tighter = np.clip(DEFAULT_TOLERANCE / tolerance, 1, _MOST_TIGHTER)
    per_model = _MOST_PER_VARIABLE * len(noise) * tighter**2
    budget = per_model * max(len(params), _LEAST_MODELS_COUNTED)
    fits = Fits(lay_out, params, noise, seed)
    while True:
        found, share = fits.found(), np.ones(len(noise))
        if permutations:
            sampled = permutations.found()
            found, share = _blended(found, sampled)
        smoothed = smooth(found)
        over = excess(smoothed, tolerance)
        spent = fits.spent + (permutations.taken.sum() * len(params) if permutations else 0)
        if over.max() <= 1 or spent >= budget:
            return smoothed
        own = excess(smoothed.without_shared(), tolerance)
        shared = partial(shared_excess, smoothed, tolerance=tolerance)
        if fits.grow_mean_model(own, shared(share**2 * fits.real.found().shared)):
            continue
        if permutations and permutations.steady(own, shared((1 - share) ** 2 * sampled.shared)):
            continue
        growth = over.max() ** (1 / GROWTH.fall)
        if permutations:
            factor, samples = _cheapest(over, share, permutations.taken, fits)
            growth = min(growth, factor)
            if samples.any():
                affordable = min((budget - spent) / len(params) / samples.sum(), 1)
                permutations.add(np.ceil(samples * affordable).astype(int))
            if growth == 1:
                continue
        total = loads(found, found.variances, tolerance)
        quiet = _QUIET * total.mean(axis=0).max() / over.max()
        fits.keep((total * share).max(axis=1) > quiet)
        if fits.can_grow:
            fits.grow(growth, loads(found, share**2, tolerance), value_ranges(found.values))
        elif not permutations:
            return smoothed


def _cheapest(
    over: np.ndarray, share: np.ndarray, taken: np.ndarray, fits: Fits
) -> tuple[float, np.ndarray]:
    """By what factor to grow the polynomial, and each variable's further samples besides.

    A source's `share` of the blend is its share of what is known, which must grow by `over`.
    """
    factors = GROWTH.least ** np.arange(_FACTORS_TRIED if fits.can_grow else 1)
    missing = (over - 1 - share * (factors[:, None] ** GROWTH.fall - 1)).clip(0)
    needed = taken * missing / (1 - share).clip(np.finfo(float).eps)
    best = (factors * fits.costs.sum() + needed.sum(axis=1) + needed.max(axis=1)).argmin()
    # Spent work cannot be taken back, and the polynomial may do better than it seems to.
    samples = np.ceil(needed[best].clip(max=fits.real.count) / factors[best] ** 0.5).astype(int)
    return factors[best], enough_to_count(samples, taken)


def _blended(first: Estimate, second: Estimate) -> tuple[Estimate, np.ndarray]:
    """Two independent estimates as one, and each variable's share of the `first`."""
    noises = [
        relative_errors(first.values, each.variances) ** 2 + _TINY for each in (first, second)
    ]
    share = noises[1] / sum(noises)
    gains = first.values.sum(axis=1, keepdims=True)
    return (first.times(share) + second.times(1 - share)).summing_to(gains), share
