"""A measurement's tests and limits, where its scatter is uneven."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import shapleyvic as sv


def stays(n=300, seed=0, rare_sd=5.0):
    """Only age has an effect. The few patients in intensive care scatter more."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.normal(size=n), "icu": (np.arange(n) % 10 == 0) * 1})
    return data.assign(y=data.age + rng.normal(size=n) * np.where(data.icu, rare_sd, 1))


def kinds(model):
    return {note.kind for note in model.notes}


def test_errors_are_the_jackknifes_under_uneven_scatter_and_else_those_of_least_squares():
    for rare_sd, kind, factor in [(5, "HC3", np.sqrt(299 / 300)), (1, "nonrobust", 1)]:
        data = stays(rare_sd=rare_sd)
        model = sv.fit_regression(data, "y", quiet=True)
        expected = smf.ols("y ~ age + icu", data).fit(cov_type=kind).bse[["age", "icu"]]
        assert list(model.summary()["se"]) == pytest.approx(list(factor * expected), rel=1e-3)
        assert ("uneven scatter" in kinds(model)) == (kind == "HC3")


def test_a_group_that_only_scatters_more_is_seldom_significant():
    models = (sv.fit_regression(stays(seed=seed), "y", quiet=True) for seed in range(100))
    # Least squares' own test rejects in about 45% of such cohorts.
    assert sum(model.p_values()["icu"] < 0.05 for model in models) <= 9


def test_the_only_patient_of_a_level_is_no_sign_of_uneven_scatter():
    data = stays(rare_sd=1).assign(rare=np.arange(300) == 7)
    model = sv.fit_regression(data, "y", ["age", "icu", "rare"], quiet=True)
    assert not model.has_uneven_scatter


def test_frequency_weights_count_as_repeats():
    data = stays(100).assign(n=np.arange(100) % 3 + 1)
    weighted = sv.fit_regression(data, "y", weights="n", quiet=True)
    repeated = sv.fit_regression(data.loc[data.index.repeat(data.n)], "y", exclude="n", quiet=True)
    assert weighted.has_uneven_scatter
    pd.testing.assert_frame_equal(weighted.summary(), repeated.summary(), rtol=1e-6)


def test_near_optimal_models_and_aic_go_by_squared_error_alone(monkeypatch):
    def studies():
        result = sv.analyze(stays(), "y", n_models=50, quiet=True)
        return result, sv.backward(stays(), "y", quiet=True).steps

    result, steps = studies()
    monkeypatch.setattr("shapleyvic.models.scatter._is_understated", lambda *_: False)
    plain, plain_steps = studies()
    pd.testing.assert_frame_equal(result.values, plain.values)
    pd.testing.assert_frame_equal(steps, plain_steps)
    assert result.describe() == plain.describe()
    assert result.summary().loc["icu", "p_value"] > plain.summary().loc["icu", "p_value"]


@pytest.mark.parametrize("missing", ["fill", "multiple"])
def test_a_saved_result_keeps_its_tests_and_the_report_names_them(tmp_path, missing):
    data = stays()
    data.loc[::7, "age"] = np.nan
    result = sv.analyze(data, "y", n_models=40, missing=missing, quiet=True)
    loaded = sv.load(result.save(tmp_path / "result.svic"))
    assert loaded.ensemble.regression.has_uneven_scatter
    pd.testing.assert_frame_equal(loaded.summary(), result.summary())
    assert "residuals had unequal variances" in result.report(tmp_path / "a.html").read_text()
