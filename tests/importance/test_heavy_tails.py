"""Confidence limits hold the population's value, though most samples lack its farthest patients."""

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv
from shapleyvic.families import FAMILIES
from shapleyvic.importance.unseen import shares_lost

QUICK = {"n_models": 10, "epsilon": 0, "shapes": "linear", "quiet": True}
ROLES = {
    "binary": {},
    "ordinal": {"family": "ordinal"},
    "nominal": {"family": "nominal"},
    "cox": {"time": "time"},
    "count": {"exposure": "exposure"},
}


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


def test_a_count_whose_effects_cancel_is_covered_in_a_large_table():
    """Refits alone cover in 60%, since the value follows the two farthest patients."""

    def cohort(n_rows, rng):
        a, gap = rng.normal(size=(2, n_rows))
        return pd.DataFrame({"a": a, "b": a + 0.05 * gap, "y": rng.poisson(np.exp(0.6 * gap))})

    # For normal predictors it is the mean count times half of cov(a's effect, the log rate): 0.
    found = limits_of_a(cohort, 2000, 25, family="count")
    assert coverage(found, 0) >= 0.9
    assert (found.ci_upper - found.ci_lower).median() < 2 * 3.92 * found.importance.std()


def lost(data, **roles):
    """The share that each variable's lower limit would lose, had its value been 0.1."""
    model = sv.fit_regression(data, "y", shapes="linear", quiet=True, **roles)
    rows, slopes = model.training()[1], model.fit.params[model.n_leading :]
    shares = shares_lost(rows, slopes, np.full(len(rows.variables), 0.1))
    return pd.Series(shares, rows.variables).sort_index()


def skewed(family, n_rows=400):
    rng = np.random.default_rng(0)
    a, b = rng.lognormal(size=n_rows), rng.normal(size=n_rows)
    return pd.DataFrame({"a": a, "b": b, **FAMILIES[family].simulate(0.3 * a + b, 0.3, rng)})


@pytest.mark.parametrize("family", ROLES)
def test_normal_predictors_and_rare_levels_add_nothing(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=500), "rare": np.arange(500) < 12})
    data["site"] = rng.permutation((np.arange(500) // 3).clip(max=15)).astype(str)
    data = data.assign(**FAMILIES[family].simulate(data.a + data.rare, 0.3, rng))
    assert not lost(data, **ROLES[family]).any()


@pytest.mark.parametrize("family", ROLES)
def test_units_order_and_frequencies_have_no_say(family):
    data = skewed(family).assign(n=np.arange(400) % 3 + 1)
    repeated = data.loc[data.index.repeat(data.n)].drop(columns="n")
    expected = lost(repeated, **ROLES[family])
    assert expected.a > 0
    turned = data.assign(a=7 - 1000 * data.a).iloc[::-1, ::-1]
    np.testing.assert_allclose(lost(turned, weights="n", **ROLES[family]), expected, rtol=1e-4)


def test_the_reference_class_has_no_say():
    data = skewed("nominal")
    codes = pd.factorize(data.y)[0]
    first, second = (data.assign(y=(codes + shift) % (codes.max() + 1)) for shift in (0, 1))
    np.testing.assert_allclose(*(lost(each, family="nominal") for each in (first, second)), 1e-4)


@pytest.mark.parametrize(("slope", "least"), [(1, 0.3), (10, 0.7)])
def test_a_strong_effect_with_a_long_tail_keeps_a_lower_limit_well_above_zero(slope, least):
    rng = np.random.default_rng(0)
    a = rng.lognormal(0, 1.5, 500)
    data = pd.DataFrame({"a": a, "y": rng.logistic(size=500) < slope * (a - 1)})
    found = sv.analyze(data, "y", **QUICK).summary().loc["a"]
    assert found.ci_lower > least * found.importance
