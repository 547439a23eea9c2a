"""A validation states no impossible limit, and counts the events that it judges."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import shapleyvic as sv
from shapleyvic.validation.limits import margins


@pytest.mark.parametrize("n_centres", [3, 4])
def test_centres_that_differ_widely_get_possible_limits(n_centres):
    rng = np.random.default_rng(0)
    site, x = np.arange(800) % n_centres, rng.normal(size=800)
    level = np.array([-2.8, 0.5, -2.5, 1.0])[site]
    data = pd.DataFrame({"site": site, "x": x, "y": (rng.logistic(size=800) < x + level) * 1})
    model = sv.fit_regression(data, "y", ["x"])
    check = sv.validate(model, by="site", train=data, repeats=10, quiet=True)
    found = check.summary()
    assert found.loc[["brier", "scaled_brier"]].max(axis=None) <= 1
    assert found.new_upper.isna().all() == (n_centres == 3)
    assert any("centres say little" in note for note in check.notes) == (n_centres == 3)


def test_the_heading_counts_events_by_the_horizon():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "t": rng.exponential(size=200)})
    data["died"] = rng.binomial(1, 0.7, 200)
    model = sv.fit_regression(data[:100], "died", ["x"], time="t", quiet=True)
    check = sv.validate(model, data[100:], horizon=0.5, repeats=10, quiet=True)
    assert f"({data[100:].query('t <= 0.5').died.sum()} events by then)" in check.describe()


def test_rows_that_enter_late_are_not_told_to_set_a_horizon():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=100), "t": rng.exponential(size=100)})
    data = data.assign(died=rng.binomial(1, 0.7, 100), start=data.t * rng.random(100))
    for entry in (None, "start"):
        model = sv.fit_regression(data, "died", ["x"], time="t", entry=entry, quiet=True)
        notes = sv.validate(model, repeats=10, quiet=True).notes
        assert any("Set horizon" in note for note in notes) == (entry is None)


def visits(extreme):
    """A count that rises with x, and one patient far out along x who has few visits."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200)})
    data["y"] = rng.poisson(np.exp(0.5 + 0.7 * data.x))
    return pd.concat([data, pd.DataFrame({"x": [extreme], "y": [3]})], ignore_index=True)


@pytest.mark.parametrize("family", ["count", "continuous"])
def test_one_extreme_prediction_gives_no_perfect_upper_limit(family):
    data = visits(12 if family == "count" else 40)
    model = sv.fit_regression(data[:100], "y", family=family, quiet=True)
    metric = model.family.metric
    ordinary = sv.validate(model, data[100:-1], quiet=True).summary().loc[metric]
    found = sv.validate(model, data[100:], quiet=True).summary().loc[metric]
    assert found.lower < found.estimate < -1
    assert ordinary.estimate < found.upper < 0.99


@pytest.mark.parametrize("method", ["bootstrap", "cross-validation"])
def test_a_rate_that_overflows_in_a_resample_counts_against_the_model(method):
    model = sv.fit_regression(visits(5000), "y", family="count", quiet=True)
    check = sv.validate(model, method=method, repeats=20, quiet=True)
    assert check.summary().estimate["deviance_explained"] < -1
    assert "not fitted" not in {note.kind for note in check.notes}


def test_a_measurement_in_tiny_units_is_calibrated_as_in_any():
    found = []
    for unit in (1, 1e-12):
        data = visits(0).assign(y=lambda rows, unit=unit: rows.y * unit)
        model = sv.fit_regression(data[:100], "y", family="continuous", quiet=True)
        check = sv.validate(model, data[100:], repeats=10, quiet=True)
        found.append([check.calibration / unit, check.recalibrate().predict(data) / unit])
    for ordinary, tiny in zip(*found, strict=True):
        np.testing.assert_allclose(tiny, ordinary, atol=1e-3)  # Rounding moves a bin of the curve.


def test_the_error_of_a_skewed_measurement_is_covered():
    """Resampling alone covers in under three samples of four."""
    rng = np.random.default_rng(0)

    def cohort(n_rows):
        x = rng.normal(size=n_rows)
        return pd.DataFrame({"x": x, "y": x + rng.lognormal(0, 1.3, n_rows)})

    model = sv.fit_regression(cohort(5000), "y", shapes="linear", quiet=True)
    truth = stats.lognorm(1.3).std()
    checks = (sv.validate(model, cohort(150), repeats=20, quiet=True) for _ in range(40))
    found = pd.DataFrame([check.summary().loc["rmse"] for check in checks])
    assert ((found.lower <= truth) & (truth <= found.upper)).mean() >= 0.85


def test_a_rate_that_outruns_the_counts_beyond_the_sample_is_covered():
    """Resampling alone covers in one sample of five."""
    rng = np.random.default_rng(0)

    def cohort(n_rows):
        x = rng.lognormal(size=n_rows)
        return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(0.15 * x.clip(max=15)))})

    everyone = cohort(20_000)
    usual = everyone[everyone.x < 15]
    model = sv.fit_regression(usual, "y", family="count", shapes="linear", quiet=True)
    truth = sv.metrics.deviance_explained(everyone.y, model.predict(everyone)).value
    checks = (sv.validate(model, cohort(300), repeats=20, quiet=True) for _ in range(25))
    lower = np.array([check.summary().lower["deviance_explained"] for check in checks])
    assert (lower <= truth).mean() >= 0.85


def test_a_line_that_fits_out_to_the_last_patient_keeps_a_small_error():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 400)
    data = pd.DataFrame({"x": x, "y": x + rng.normal(0, 0.1, 400)})
    model = sv.fit_regression(data[:200], "y", shapes="linear", quiet=True)
    assert sv.validate(model, data[200:], repeats=20, quiet=True).summary().upper["rmse"] < 0.2


def test_counts_over_very_unequal_exposures_are_not_taken_for_a_heavy_tail():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=600), rng.lognormal(1, 2, 600)
    data = pd.DataFrame({"x": x, "years": years, "y": rng.poisson(years * np.exp(0.5 * x))})
    model = sv.fit_regression(data[:300], "y", exposure="years", shapes="linear", quiet=True)
    found = sv.validate(model, data[300:], repeats=50, quiet=True).summary()
    poisson_width = 2 * 1.96 / np.sqrt(data.y[300:].sum())
    assert (found.upper - found.lower)["observed_over_expected"] < 1.3 * poisson_width


def test_limits_that_a_heavy_tail_widens_much_are_explained():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=600)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(0.3 * x.clip(max=12)))})
    for table, is_noted in (data[data.x < 12], True), (data.assign(x=np.log(x)), False):
        model = sv.fit_regression(table, "y", family="count", shapes="linear", quiet=True)
        notes = sv.validate(model, repeats=20, quiet=True).notes
        assert any(note.kind == "heavy tail" for note in notes) == is_noted


def admissions(n_rows, rng):
    """Past stays raise the rate only so far, and age hides them in the predictions' tail."""
    age, stays = rng.uniform(-2, 2, n_rows), rng.pareto(2, n_rows).round()
    y = rng.poisson(np.exp(1.5 * age + 0.15 * stays.clip(max=6)))
    return pd.DataFrame({"age": age, "stays": stays, "y": y})


def test_a_heavy_tail_that_the_predictions_hide_is_covered():
    rng = np.random.default_rng(0)
    everyone = admissions(20_000, rng)
    model = sv.fit_regression(everyone[everyone.stays <= 6], "y", family="count", shapes="linear")
    truth = sv.metrics.deviance_explained(everyone.y, model.predict(everyone)).value
    checks = (sv.validate(model, admissions(200, rng), repeats=10, quiet=True) for _ in range(20))
    lower = np.array([check.summary().lower["deviance_explained"] for check in checks])
    assert truth < 0 and (lower <= truth).mean() >= 0.85


def test_a_rate_without_bound_is_said_to_have_no_limit_and_is_drawn_so():
    data = admissions(600, np.random.default_rng(0)).assign(site=np.arange(600) % 2)
    model = sv.fit_regression(data, "y", ["age", "stays"], family="count", shapes="linear")
    far = data.assign(stays=2 * data.stays.mask(data.index % 7 == 0))
    check = sv.validate(model, far, repeats=10, quiet=True)
    assert list(check.summary().lower.drop("calibration_slope")) == [-np.inf, 0, -np.inf]
    assert any("no lower limit" in note for note in check.notes)
    pooled = sv.validate(model, far, by="site", repeats=10, quiet=True)
    assert pooled.summary().lower["deviance_explained"] == -np.inf
    assert any(line.get_marker() == "<" for line in pooled.plot_centres().lines)


def test_a_value_that_the_model_refuses_is_no_patient():
    rng = np.random.default_rng(0)
    x, z = 6 + rng.laplace(size=200).clip(-5.9), rng.lognormal(size=200)
    data = pd.DataFrame({"x": x, "z": z, "y": np.log(x) + z + rng.normal(size=200)})
    model = make_pipeline(FunctionTransformer(np.log), LinearRegression())
    model.fit(data[["x", "z"]], data.y)
    found = sv.validate(model, data, outcome="y", repeats=10, quiet=True).summary()
    assert np.isfinite(found[["lower", "upper"]]).all(axis=None)


def test_margins_from_few_resamples_still_cover():
    """With z and each side's own SD, they would cover 89%."""
    rng = np.random.default_rng(0)
    below, above = margins(rng.normal(size=(10, 4000)))
    assert 0.95 <= np.mean(stats.norm.cdf(above) - stats.norm.cdf(-below)) <= 0.98


def test_the_limits_of_a_high_auc_reach_farther_down_than_up():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    model = sv.fit_regression(pd.DataFrame({"x": x, "y": rng.logistic(size=200) < 4 * x}), "y")
    auc = sv.validate(model, repeats=50, quiet=True).summary().loc["auc"]
    assert auc.estimate - auc.lower > auc.upper - auc.estimate
