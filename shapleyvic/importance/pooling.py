"""Pooling (models, variables) values into a mean, a 95% prediction interval and ranks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from shapleyvic.data.design import Design
from shapleyvic.errors import DataError
from shapleyvic.importance.precision import value_ranges

_TAIL = 0.025
_BATCH = 512  # the reference checks for convergence after this many samples
_RESAMPLES = 200
_RANK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Pooled:
    """`lower_error` is how far another ensemble could move `lower`: a 95% Monte Carlo margin."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    lower_error: np.ndarray
    ranks: np.ndarray


def pool_quantiles(values: np.ndarray) -> Pooled:
    """Equal weights, quantiles, and ranks by value."""
    margin = ndtri(1 - _TAIL) * np.sqrt(_TAIL * (1 - _TAIL) / len(values))
    shares = np.clip([_TAIL, 1 - _TAIL, _TAIL - margin, _TAIL + margin], 0, 1)
    # With Weibull's positions, a further model falls inside 95% of the time for any number drawn.
    lower, upper, least, most = np.quantile(values, shares, axis=0, method="weibull")
    # The margin is lopsided; the side that faces zero decides whether the verdict could change.
    error = np.where(lower > 0, lower - least, most - lower)
    ranks = 1 + (-values).argsort(axis=1, kind="stable").argsort(axis=1)
    return Pooled(values.mean(axis=0), lower, upper, error, ranks)


def pool_random_effects(values: np.ndarray, se: np.ndarray, noisy: bool) -> Pooled:
    """DerSimonian-Laird. Unless the values are `noisy`, `se` only sets their weights."""
    if len(values) < 3:
        raise DataError(f"The published method needs at least 3 models, not {len(values)}.")
    se = above_zero(se)
    rng = np.random.default_rng(0)
    counts = rng.multinomial(len(values), np.full(len(values), 1 / len(values)), _RESAMPLES)
    counts = np.vstack([np.ones(len(values)), counts])  # the models themselves, then resamples
    mean, half = np.transpose(
        [_random_effects(*column, counts, noisy) for column in zip(values.T, se.T, strict=True)],
        (1, 2, 0),
    )
    lower = mean - half
    error = ndtri(1 - _TAIL) * lower[1:].std(axis=0)
    return Pooled(mean[0], lower[0], mean[0] + half[0], error, _ranks_by_wins(values, se))


def above_zero(se: np.ndarray) -> np.ndarray:
    """A coefficient of exactly 0 has no error at all, and would take an infinite weight."""
    return np.maximum(se, 1e-6 * np.maximum(se.max(axis=0), 1e-100))


def _random_effects(
    values: np.ndarray, se: np.ndarray, counts: np.ndarray, noisy: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One variable's pooled mean and half-width, for each row of `counts`."""
    unit = se.max()
    values, variances = values / unit, (se / unit) ** 2
    fixed = 1 / variances
    centred = values - fixed @ values / fixed.sum()
    total = counts @ fixed
    q = counts @ (fixed * centred**2) - (counts @ (fixed * centred)) ** 2 / total
    c = np.maximum(total - counts @ fixed**2 / total, 1e-12)
    tau_squared = np.maximum(q - noisy * (len(values) - 1), 0) / c
    weights = counts / (variances + tau_squared[:, None])
    total = weights.sum(axis=1)
    half = stdtrit(len(values) - 2, 1 - _TAIL) * np.sqrt(tau_squared + 1 / total)
    return unit * weights @ values / total, unit * half


def _ranks_by_wins(values: np.ndarray, se: np.ndarray) -> np.ndarray:
    """Rank by wins in one-sided z-tests against the other variables; ties share the best rank."""
    ranks, step = [], max(1, _RANK_CELLS // values.shape[1] ** 2)
    for start in range(0, len(values), step):
        value, variance = (
            values[start : start + step, :, None],
            se[start : start + step, :, None] ** 2,
        )
        wins = (value - value.mT > ndtri(0.95) * np.sqrt(variance + variance.mT)).sum(axis=2)
        ranks.append(1 + (wins[:, None, :] > wins[:, :, None]).sum(axis=2))
    return np.concatenate(ranks)


def reference_errors(values: np.ndarray, row_sd: np.ndarray, threshold: float) -> np.ndarray:
    """The standard errors that the reference's sampling would stop at."""
    samples = (row_sd.max(axis=1) / (threshold * value_ranges(values))) ** 2
    return row_sd / np.sqrt(_BATCH * (np.floor(samples / _BATCH) + 1))[:, None]


def reference_gvif(training: Design) -> pd.Series | None:
    """The GVIF that the reference uses, where it is not the regression's own.

    For an ordinal outcome it takes a linear regression's, which depends on the predictors alone.
    """
    if not training.outcome.is_graded:
        return None
    covariance = np.atleast_2d(np.cov(training.x.T, aweights=training.weights))
    precision = np.linalg.inv(covariance)
    spans = [slice(*ends) for ends in pairwise(training.starts)]
    factors = [np.linalg.det(covariance[span, span] @ precision[span, span]) for span in spans]
    return pd.Series(factors, list(training.variables))
