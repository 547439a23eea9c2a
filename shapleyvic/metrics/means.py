"""Tests and intervals for weighted means over a sample's rows, whatever its design."""

import numpy as np
from scipy.special import stdtr, stdtrit

from shapleyvic.data.sample import Sample

_COLUMNS_AT_ONCE = 64  # Only the diagonal of their covariance is wanted.
_LEAST_LEFT = 0.01  # A fold may hold one cluster alone, which leaves nothing.


def standard_errors(values: np.ndarray, sample: Sample) -> np.ndarray:
    """Of the mean of each column of (rows, k) values; under a design, by the jackknife."""
    influence = (values - np.average(values, 0, sample.weights)) / sample.weights.sum()
    parts = np.split(influence, range(_COLUMNS_AT_ONCE, values.shape[1], _COLUMNS_AT_ONCE), axis=1)
    return np.sqrt(np.concatenate([_variances(part, sample) for part in parts]))


def p_above_zero(values: np.ndarray, sample: Sample, inflation: float = 1.0) -> np.ndarray:
    """One-sided t-tests that each column's mean is above zero; 1 for a column of zeros.

    The means' variances are multiplied by the `inflation`.
    """
    means = np.average(values, 0, sample.weights)
    errors = np.sqrt(inflation) * standard_errors(values, sample)
    t = np.divide(means, errors, out=np.where(means > 0, np.inf, -np.inf), where=errors > 0)
    return stdtr(_freedom(sample), -t)


def margins(errors: np.ndarray, sample: Sample) -> np.ndarray:
    """Half the width of 95% confidence intervals."""
    return stdtrit(_freedom(sample), 0.975) * errors


def _variances(influence: np.ndarray, sample: Sample) -> np.ndarray:
    """A large unit draws the mean towards itself, so its plain deviation is too small."""
    if sample.is_simple:
        return np.asarray(sample.weights @ influence**2)
    units = sample.units
    inflation = units.inflation[units.strata]
    excess = units.deviations(np.ones((len(sample), 1)))[:, 0] / sample.weights.sum()
    # The weight that is left once the rest of a unit's stratum stands in for it.
    left = np.maximum(1 - inflation * excess, _LEAST_LEFT)
    return np.asarray((units.copies * inflation / left**2) @ units.deviations(influence) ** 2)


def _freedom(sample: Sample) -> float:
    """Uneven units count as fewer (Carter, Schnepel and Steigerwald 2017), as in a regression."""
    most = min(sample.freedom, max(sample.n_rows - 1, 1))
    if sample.is_simple:
        return most
    units, weights = sample.units, sample.weights / sample.frequencies
    parts = units.totals(weights[:, None])[:, 0]  # of the variance
    effective = (units.copies @ parts) ** 2 / (units.copies @ parts**2)
    return max(float(most * effective / sample.n_units), 1.0)
