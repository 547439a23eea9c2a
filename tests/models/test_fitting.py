"""Fits against R and statsmodels."""

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from brute_force import cohort

import shapleyvic as sv


def r_names(series):
    return series.rename(lambda t: t.replace("[", "").replace("]", "")).rename(
        {"Intercept": "(Intercept)"}
    )


def errors(model):
    return pd.Series(np.sqrt(np.diag(model.covariance)), model.terms)


def test_logistic_fit_and_gvif_match_r():
    case = oracle.load("gvif")["cases"]["without_alcoholfreq_5"]
    data, predictors, factors = oracle.nhefs_model("without_alcoholfreq_5")
    model = sv.fit_regression(data, "death", predictors, categorical=factors)
    assert dict(r_names(model.coefficients)) == pytest.approx(case["model"]["coefficients"], 1e-6)
    assert dict(r_names(errors(model))) == pytest.approx(case["model"]["se"], rel=1e-5)
    assert dict(model.gvif()) == pytest.approx(case["gvif"], rel=1e-5)
    assert not model.fit.separated


def test_one_rare_level_gives_firth_and_leaves_the_rest_alone():
    case = oracle.load("gvif")["cases"]["all_rows"]
    data, predictors, factors = oracle.nhefs_model("all_rows")
    result = sv.analyze(data, "death", predictors, categorical=factors, n_models=200)
    assert any("'alcoholfreq'" in note and "Firth" in note for note in result.notes)
    # R's GVIF is that of the unpenalised fit, which says nothing of the separated variable.
    others = pd.Series(case["gvif"]).drop("alcoholfreq")
    assert dict(result.gvif[others.index]) == pytest.approx(dict(others), rel=0.02)
    assert result.ensemble.coefficients.abs().max(axis=None) < 20
    plain = sv.analyze(data[data.alcoholfreq < 5], "death", categorical=factors, n_models=200)
    assert (result.values.mean() - plain.values.mean()).abs().max() < 0.004


@pytest.mark.parametrize("name", ["factor_and_numeric", "factor_only"])
def test_firth_matches_r(name):
    reference = oracle.load("firth")
    case = reference["cases"][name]
    model = sv.fit_regression(pd.DataFrame(reference["data"]), formula=case["formula"])
    assert dict(r_names(model.coefficients)) == pytest.approx(case["coefficients"], abs=1e-5)
    assert dict(r_names(errors(model))) == pytest.approx(case["se_brglm2"], rel=1e-5)
    assert model.fit.separated == ("g",)


@pytest.mark.parametrize("n", [60, 300, 3000])
@pytest.mark.parametrize("culprit", ["a", "flag"])
def test_complete_separation(n, culprit):
    data = cohort(n).assign(y=lambda rows: (rows[culprit] > 0) * 1, noise=np.sin(np.arange(n)))
    result = sv.analyze(data, "y", ["a", "flag", "noise"], n_models=200)
    assert result.ensemble.regression.fit.separated == (culprit,)
    assert np.isfinite(result.values).all(axis=None)
    assert result.significant == [culprit]
    assert any(f"'{culprit}'" in note and "leakage" in note for note in result.notes)


@pytest.mark.parametrize(
    ("family", "roles"), [("ordinal", {"family": "ordinal"}), ("cox", {"time": "time"})]
)
def test_separation_in_other_families_stays_finite(family, roles):
    data = cohort(200, family=family)
    data.loc[data.index[data.y == 0][:3], "group"] = "rare"
    result = sv.analyze(data, "y", n_models=100, **roles)
    assert result.ensemble.regression.fit.separated == ("group",)
    assert result.ensemble.coefficients.abs().max(axis=None) < 20
    assert "a" in result.significant


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal_matches_r(link):
    reference = oracle.load("ordinal")
    case, data = reference["cases"][link], sm.datasets.fair.load_pandas().data
    predictors = reference["data"]["predictors"]
    model = sv.fit_regression(data, "rate_marriage", predictors, family="ordinal", link=link)
    expected = case["coefficients"] | case["cut_points"]
    assert dict(model.coefficients) == pytest.approx(expected, abs=1e-5)
    assert dict(errors(model) ** 2) == pytest.approx(case["vcov_diagonal"], rel=1e-4)
    assert model.fit.deviance == pytest.approx(-2 * case["loglik"])
    probabilities = model.probabilities(data[:5])
    np.testing.assert_allclose(probabilities, case["probabilities_first_5_rows"], atol=1e-5)
    np.testing.assert_allclose(model.predict(data[:5]), probabilities @ np.arange(1, 6))


@pytest.mark.parametrize("name", ["embedded", "heart"])
def test_cox_matches_r(name):
    case = oracle.load("cox")["cases"][name]
    data = (
        pd.DataFrame(case["data"]) if name == "embedded" else sm.datasets.heart.load_pandas().data
    )
    data = data.rename(columns={"survival": "time", "censors": "event"})
    model = sv.fit_regression(data, "event", time="time")
    assert dict(model.coefficients) == pytest.approx(case["efron"]["coefficients"], rel=1e-7)
    assert dict(errors(model)) == pytest.approx(case["efron"]["se"], rel=1e-5)
    assert model.fit.deviance == pytest.approx(-2 * case["efron"]["loglik"])


@pytest.mark.parametrize(("family", "peer"), [("binary", smf.logit), ("continuous", smf.ols)])
def test_predictions_and_wald_tests_match_statsmodels(family, peer):
    data = cohort(300, family=family)
    model, expected = sv.fit_regression(data, "y"), peer("y ~ a + b + flag + group", data).fit()
    np.testing.assert_allclose(model.predict(data), expected.predict(data), atol=1e-8)
    np.testing.assert_allclose(model.linear_predictor(data), expected.fittedvalues, atol=1e-8)
    tests = expected.wald_test_terms(scalar=True).table.pvalue.drop("Intercept")
    assert dict(model.p_values()) == pytest.approx(dict(tests.astype(float)), rel=1e-4)


def test_an_outcome_that_is_a_sum_of_predictors_is_refused():
    with pytest.raises(sv.DataError, match=r"exact function.* chiefly 'b'\."):
        sv.analyze(cohort().assign(y=lambda rows: rows.a + rows.b), "y")


def test_a_measurement_is_explained_on_rows_that_could_not_be_fitted():
    data = cohort(300, family="continuous")
    ensemble = sv.sample_models(data, "y", n_models=20, shapes="linear")
    for rows in (data[data.flag == data.flag.iloc[0]], data.head(5)):
        result = sv.explain(ensemble, rows, quiet=True)
        predictions = ensemble.predict(rows)
        errors = predictions.sub(rows.y, axis=0)
        gains = ((predictions.mean() - rows.y.mean()) ** 2 + rows.y.var(ddof=0)) - (
            errors**2
        ).mean()
        np.testing.assert_allclose(result.values.sum(axis=1), gains)
        assert np.isfinite(result.summary()[["ci_lower", "ci_upper"]]).all(axis=None)


def test_firth_ends_on_a_table_full_of_leaks(public_table):
    rows = public_table("support2.csv.gz")[:2500]
    model = sv.fit_regression(
        rows, "hospdead", ["age", "death", "slos", "d.time", "sfdm2", "dnrday"]
    )
    assert "d.time" in model.fit.separated  # follow-up ends with the stay only on death there
    assert np.abs(model.fit.params).max() < 1e5


def test_follow_up_in_other_units_is_called_leakage():
    data = cohort(200, family="cox").assign(months=lambda d: d.time * 12 + d.flag / 100)
    notes = sv.fit_regression(data, "y", time="time").notes
    assert [note.split()[0] for note in notes if "leakage" in note] == ["'months'"]
