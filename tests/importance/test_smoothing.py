"""Values that borrow from other models, against a known truth and against all coalitions."""

import numpy as np
import pytest

import shapleyvic as sv
from shapleyvic.importance import rounds, smoothing
from shapleyvic.importance.game import GridGames
from shapleyvic.importance.permutations import Permutations
from shapleyvic.importance.precision import Estimate, relative_errors
from shapleyvic.importance.products import likely_products
from shapleyvic.importance.shapley import shapley_values
from shapleyvic.importance.smoothing import Smoother
from shapleyvic.importance.walks import enumerate_all

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")


def smoothed(unpredictable, overrated=1.0, n_predictors=10, exact=slice(0)):
    """Values that are linear in some predictors but for a part, with a noise of variance 1."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, n_predictors))
    truth = x[:, :10] @ rng.normal(size=(10, 30)) + unpredictable * rng.normal(size=(1000, 30))
    variances = np.ones(truth.shape)
    variances[exact] = 0
    values = truth + variances * rng.normal(size=truth.shape)
    noisy = Estimate(values, overrated * variances, shared=0 * values, scatter=0 * values)
    smoother = Smoother(truth.sum(axis=1, keepdims=True), x, [rng.normal(size=truth.shape)])
    return smoother(noisy), truth


@pytest.mark.parametrize("overrated", [1, 2])
@pytest.mark.parametrize(("unpredictable", "best"), [(0, 0.25), (1, 0.5), (3, 0.9), (30, 1)])
def test_the_error_is_near_the_least_and_is_not_underrated(unpredictable, best, overrated):
    found, truth = smoothed(unpredictable, overrated)
    error = ((found.values - truth) ** 2).mean()
    assert error <= found.variances.mean() <= 1.5 * overrated * error
    assert error <= 1.15 * best
    np.testing.assert_allclose(found.values.sum(axis=1), truth.sum(axis=1), atol=1e-9)


def test_more_predictors_than_models_do_no_harm():
    found, truth = smoothed(1, n_predictors=1200)
    assert ((found.values - truth) ** 2).mean() <= min(found.variances.mean(), 1)


def test_exact_values_stay_as_they_are():
    found, truth = smoothed(1, exact=slice(100))
    np.testing.assert_allclose(found.values[:100], truth[:100], atol=1e-12)
    assert not found.variances[:100].any()


@pytest.fixture(scope="module")
def twins():
    """A game whose near repeats make it noisy, with one model that is far from the others."""
    rng = np.random.default_rng(0)
    rows = sv.examples.paper_cohort(3000, seed=3).iloc[:, [*range(7), -1]]
    for at in range(3):
        rows[f"twin{at}"] = rows[f"x{at}"] + 0.1 * rng.normal(size=len(rows))
    ensemble = sv.sample_models(rows, "y", n_models=400, shapes="linear", quiet=True)
    params = ensemble.params.copy()
    params[:50, 5] = 0
    params[-1, 1:] *= -1
    lay_out = GridGames(ensemble.regression.design, params, False)
    return lay_out, params, enumerate_all(lay_out(params), range(len(params)))


@pytest.mark.parametrize("seed", range(3))
def test_smoothed_values_keep_the_tolerance_and_the_spread(twins, seed, monkeypatch):
    lay_out, params, exact = twins
    cuts, smooth = [], Smoother.__call__

    def watched(self, found):
        result = smooth(self, found)
        cuts.append((found.variances.sum(axis=0) / result.variances.sum(axis=0)).max())
        return result

    monkeypatch.setattr(smoothing, "_LEAST_WORK", 0)
    monkeypatch.setattr(Smoother, "__call__", watched)
    found = shapley_values(lay_out, params, 0.005, seed)
    error = relative_errors(exact, (found.values - exact) ** 2).max()
    assert cuts[-1] > 1.5
    assert error <= min(0.005, 1.5 * relative_errors(found.values, found.variances).max())
    np.testing.assert_allclose(found.values.std(axis=0), exact.std(axis=0), rtol=0.05)
    np.testing.assert_allclose(found.values[:50, 4], 0, atol=1e-7)  # single precision
    np.testing.assert_allclose(found.values[-1], exact[-1], atol=0.05 * np.ptp(exact[-1]))
    np.testing.assert_allclose(found.values.sum(axis=1), exact.sum(axis=1), atol=2e-5)


@pytest.mark.parametrize("growth", [20, 2000])
def test_work_on_the_mean_model_cuts_the_error_that_all_share(twins, growth):
    lay_out, params, exact = twins
    shifts = []
    for seed in range(8):
        permutations = Permutations(lay_out, params, seed)
        permutations.start(1)
        before = permutations.found()
        assert permutations.steady(np.full(10, 0.01), np.full(10, growth))
        after = permutations.found()
        assert (permutations.taken == 1).all() and after.shared.sum() < before.shared.sum() / 2
        shifts.append([(each.values - exact).mean(axis=0) for each in (before, after)])
    before, after = np.square(shifts).sum(axis=(0, 2))
    assert after < before


def test_a_mean_model_that_outgrows_one_fit_takes_several(twins, monkeypatch):
    lay_out, params, exact = twins
    monkeypatch.setattr(rounds, "_MOST_IN_A_FIT", 60)
    noise, shifts, variances = lay_out(params).strengths, [], []
    for seed in range(6):
        fits = rounds.Rounds(lay_out, params, noise, likely_products(noise), seed, range(16), 16)
        fits.grow(60)
        found = [fits.found()]
        while fits.mean_count:
            fits.grow_mean_model()
        found.append(fits.found())
        shifts.append([(each.values - exact).mean(axis=0) for each in found])
        variances.append([each.shared.mean(axis=0) for each in found])
    (before, after), reported = np.square(shifts).sum(axis=(0, 2)), np.sum(variances, axis=(0, 2))
    assert after < before / 3 and after < 3 * reported[1] < reported[0]


def test_models_with_small_values_do_not_pay_for_those_with_large_ones():
    rng = np.random.default_rng(0)
    x, sizes = rng.normal(size=(1000, 10)), np.exp(3 * rng.normal(size=(1000, 1)))
    truth = sizes * (5 + x @ rng.normal(size=(10, 30)))
    variances = (0.05 * truth) ** 2
    values = truth + np.sqrt(variances) * rng.normal(size=truth.shape)
    noisy = Estimate(values, variances, shared=0 * values, scatter=0 * values)
    found = Smoother(truth.sum(axis=1, keepdims=True), x, [sizes * np.ones(30)])(noisy)
    before, after = (relative_errors(truth, (each - truth) ** 2) for each in (values, found.values))
    assert after.max() < 1.05 * before.max()
