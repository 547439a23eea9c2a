"""Confidence limits hold the population's value, though most samples lack its farthest patients."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import shapleyvic as sv
from shapleyvic.families import FAMILIES, likelihood_of
from shapleyvic.importance.confidence import factors_of
from shapleyvic.importance.score_path import ScorePath
from shapleyvic.importance.unseen import allow_for_unseen
from shapleyvic.models.fitting import fit

QUICK = {"n_models": 10, "epsilon": 0, "shapes": "linear", "quiet": True}


def limits_of_a(cohort, n_rows, repeats, **roles):
    rng = np.random.default_rng(0)
    results = (sv.analyze(cohort(n_rows, rng), "y", **QUICK, **roles) for _ in range(repeats))
    return pd.DataFrame([each.summary().loc["a"] for each in results])


def coverage(found, truth):
    return ((found.ci_lower <= truth) & (truth <= found.ci_upper)).mean()


def test_a_hazard_that_levels_off_beyond_the_sample_is_covered():
    """The rows' own spread alone covers in about one sample of five."""

    def cohort(n_rows, rng):
        a = rng.lognormal(size=n_rows)
        outcome = FAMILIES["cox"].simulate(0.4 * a.clip(max=8), 0.3, rng)
        return pd.DataFrame({"a": a, **outcome})

    best = sv.sample_models(cohort(40_000, np.random.default_rng(1)), "y", time="time", **QUICK)
    best.params[:] = best.regression.fit.params
    truth = sv.explain(best, confidence=False, quiet=True).values.iloc[0, 0]
    assert coverage(limits_of_a(cohort, 500, 30, time="time"), truth) >= 0.8


def test_a_skewed_measurement_of_a_skewed_predictor_is_covered():
    def cohort(n_rows, rng):
        a = rng.lognormal(0, 1.1, n_rows)
        return pd.DataFrame({"a": a, "y": a * rng.lognormal(-0.125, 0.5, n_rows)})

    # The slope is 1, so the value is the variance of a. The rows' spread alone covers in 79%.
    assert coverage(limits_of_a(cohort, 300, 80), stats.lognorm(1.1).var()) >= 0.9


def test_a_count_whose_effects_cancel_is_covered_in_a_large_table():
    """Refits alone cover in 60%, since the value follows the two farthest patients."""

    def cohort(n_rows, rng):
        a, gap = rng.normal(size=(2, n_rows))
        return pd.DataFrame({"a": a, "b": a + 0.05 * gap, "y": rng.poisson(np.exp(0.6 * gap))})

    # For normal predictors it is the mean count times half of cov(a's effect, the log rate): 0.
    found = limits_of_a(cohort, 2000, 25, family="count")
    assert coverage(found, 0) >= 0.9
    assert (found.ci_upper - found.ci_lower).median() < 2 * 3.92 * found.importance.std()


@pytest.mark.parametrize("family", ["binary", "continuous", "count"])
def test_normal_predictors_and_rare_flags_add_nothing(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=500), "rare": np.arange(500) < 12})
    data = data.assign(y=FAMILIES[family].simulate(data.a + data.rare, 0.3, rng)["y"])
    model = sv.fit_regression(data, "y", family=family, shapes="linear", quiet=True)
    distances = np.array([[-0.01, 0.02], [-0.01, 0.02]])
    found = allow_for_unseen(distances, model.training()[1], model.fit.params[1:], np.ones(2))
    np.testing.assert_array_equal(found, distances)


def test_a_far_row_counts_by_its_residual_from_the_fit_without_it():
    rng = np.random.default_rng(0)
    a = np.append(rng.normal(size=199), 12)
    data = pd.DataFrame({"a": a, "y": a.clip(max=2) + rng.normal(size=200)})
    model = sv.fit_regression(data, "y", shapes="linear", quiet=True)
    rows = model.training()[1]
    plain = fit(likelihood_of(rows))
    factors = factors_of(ScorePath(likelihood_of(rows), plain.params), plain, [], False)
    jackknife = sm.OLS(rows.y, sm.add_constant(rows.x)).fit(cov_type="HC3").bse[1]
    assert np.sqrt(factors.covariance[0, 0]) == pytest.approx(jackknife, rel=0.05)
