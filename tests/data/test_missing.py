"""The imputer against EM written out row by row."""

import numpy as np
import pytest

from shapleyvic.data.missing import learn_imputer


def conditional(row, mean, covariance):
    """A row with its expectations filled in, and their covariance."""
    gone = np.isnan(row)
    slopes = np.linalg.solve(covariance[np.ix_(~gone, ~gone)], covariance[~gone])
    filled = np.where(gone, mean + (row - mean)[~gone] @ slopes, row)
    return filled, covariance - covariance[:, ~gone] @ slopes


@pytest.mark.parametrize("seed", range(3))
def test_common_and_rare_patterns_give_the_estimates_of_plain_em(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 5)) + rng.normal(size=(150, 1)) + np.arange(5)
    x[:40, :2] = x[40:60, 4] = x[rng.random(x.shape) < 0.06] = np.nan
    weights = rng.exponential(size=150)
    imputer, share = learn_imputer(x, weights), weights / weights.sum()
    start = np.ma.average(np.ma.masked_invalid(x), 0, weights).data
    z, mean, covariance, change = (x - start) / imputer.scale, np.zeros(5), np.eye(5), 1
    while change >= 3e-4:
        rows = [conditional(row, mean, covariance) for row in z]
        filled, spreads = map(np.array, zip(*rows, strict=True))
        mean, before = share @ filled, covariance
        covariance = np.cov(filled.T, aweights=share, ddof=0) + np.tensordot(share, spreads, 1)
        covariance += np.eye(5) * 0.5 / weights.sum()
        change = np.abs(covariance - before).max()
    np.testing.assert_allclose(imputer.covariance, covariance, atol=1e-10)
    np.testing.assert_allclose(imputer.mean, start + mean * imputer.scale, atol=1e-10)
    expected = [conditional(row, mean, covariance)[0] * imputer.scale + start for row in z]
    imputer.fill(x)
    np.testing.assert_allclose(x, expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_a_mostly_missing_column_reaches_the_maximum_that_plain_em_stops_short_of(seed):
    """With one incomplete column, that is its regression in the complete rows (Anderson 1957)."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(20_000, 3)) + rng.normal(size=(20_000, 1))
    seen = x[:, 0] > np.quantile(x[:, 0], 0.8)
    known = np.column_stack([np.ones(len(x)), x[:, :2]])
    expected = known @ np.linalg.lstsq(known[seen], x[seen, 2])[0]
    x[~seen, 2] = np.nan
    learn_imputer(x, np.ones(len(x))).fill(x)
    np.testing.assert_allclose(x[~seen, 2], expected[~seen], atol=0.02)
