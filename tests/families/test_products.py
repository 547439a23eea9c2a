"""Cross-products and risk-set sums, each against its definition."""

import weakref
from dataclasses import replace

import numpy as np
import pytest

from shapleyvic.data.risk_sets import Steps
from shapleyvic.data.sample import Sample
from shapleyvic.data.tiles import multiply_in_place, weighted_gram
from shapleyvic.families.at_risk import AtRisk, RiskSets
from shapleyvic.families.products import Products


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def standardised(n_rows, n_numbers, n_levels, rng):
    """Numbers, and the dummies of a factor whose levels are ever rarer."""
    levels = np.append(np.arange(n_levels), rng.geometric(0.1, n_rows - n_levels) % n_levels)
    dummies = rng.permutation(levels)[:, None] == np.arange(1, n_levels)
    x = np.column_stack([dummies, rng.normal(size=(n_rows, n_numbers))])
    return np.asfortranarray((x - x.mean(axis=0)) / x.std(axis=0))


@pytest.mark.parametrize("order", "FC")
@pytest.mark.parametrize("shape", [(1, 3), (5000, 0), (5000, 4), (10_001, 3), (10_296, 9)])
def test_the_gram_of_any_shape(shape, order):
    rng = np.random.default_rng(shape)
    x, weights = np.asarray(rng.normal(size=shape), order=order), rng.poisson(1.0, shape[0])
    for centre in (None, rng.normal(size=shape[1])):
        whole = with_ones(x if centre is None else x - centre)
        expected = (whole.T * weights) @ whole
        np.testing.assert_allclose(weighted_gram(x, weights, centre), expected, atol=1e-8)


def test_multiplying_in_place():
    rng = np.random.default_rng(0)
    x, square = rng.normal(size=(5000, 4)), rng.normal(size=(4, 4))
    np.testing.assert_allclose(multiply_in_place(x.copy(), square), x @ square, atol=1e-12)


@pytest.mark.parametrize(("n_numbers", "n_levels"), [(6, 3), (3, 90), (0, 70), (30, 50), (140, 40)])
def test_products_are_the_same_whether_or_not_dummies_are_made_sparse(n_numbers, n_levels):
    rng = np.random.default_rng(n_levels)
    x = standardised(2500, n_numbers, n_levels, rng)
    x = x.T[rng.permutation(x.shape[1])].T
    whole, products, weights = with_ones(x), Products(x), rng.exponential(size=(len(x), 3))
    grams = np.array([(whole.T * each) @ whole for each in weights.T])
    np.testing.assert_allclose(products.gram(weights[:, 0].copy()), grams[0], atol=1e-8)
    np.testing.assert_allclose(products.totals(weights[:, 0]), weights[:, 0] @ whole, atol=1e-8)
    np.testing.assert_allclose(products.totals(weights.T), weights.T @ whole, atol=1e-8)
    for slopes in (x[0], x[:3]):
        np.testing.assert_allclose(products.sums(slopes), slopes @ x.T, atol=1e-8)
    assert bool(products.sparse) == (n_levels > n_numbers)
    if products.sparse:
        tiles = products.sparse.sums_in([slice(0, 900), slice(900, 2500)], x[:20])
        np.testing.assert_allclose(np.hstack([*tiles]), x[:20] @ x.T, atol=1e-8)
    covariance = np.linalg.inv(grams[0])
    variances = np.einsum("ij,ij->i", whole @ covariance, whole)
    np.testing.assert_allclose(products.variances(covariance), variances, rtol=1e-8)
    np.testing.assert_allclose(products.log_determinants(weights), np.linalg.slogdet(grams)[1])


def test_a_level_without_weight_has_no_determinant():
    x = standardised(300, 2, 4, np.random.default_rng(0))
    weights = np.column_stack([np.ones(300), x[:, 0] < 0])
    with_level, without = Products(x).log_determinants(weights)
    assert np.isfinite(with_level)
    assert without == -np.inf


@pytest.mark.parametrize("seed", range(5))
def test_sums_at_risk_with_ties_strata_and_late_entry(seed):
    rng = np.random.default_rng(seed)
    time, strata = rng.integers(1, 12, 80).astype(float), rng.integers(4, size=80)
    entry = np.floor(time * rng.random(80)) * (rng.random(80) < 0.5)
    died = (rng.random(80) < 0.4) * (strata != 2) * 1.0
    sample = Sample(np.arange(80), died, time, np.ones(80), entry=entry, baselines=strata)
    steps = Steps.of(sample)
    start, stop = steps.spans(sample)
    at_risk = AtRisk(steps, steps.before(start) * (stop > start), stop * (stop > start))
    times = steps.times[:, None]
    is_at_risk = (steps.strata[:, None] == strata) & (entry < times) & (times <= time)
    values, factors = rng.normal(size=(3, 80)), rng.random(80)
    expected = (values * factors) @ is_at_risk.T
    np.testing.assert_allclose(at_risk.sums(values, factors), expected, atol=1e-12)
    np.testing.assert_allclose(at_risk.sums(values[0]), is_at_risk @ values[0], atol=1e-12)


def test_risk_sets_are_kept_no_longer_than_their_rows():
    sample = replace(Sample.of(np.array([1.0, 0.0, 1.0])), time=np.array([1.0, 2.0, 3.0]))
    sets = weakref.ref(RiskSets.of(sample))
    assert RiskSets.of(sample) is sets()
    del sample
    assert sets() is None
