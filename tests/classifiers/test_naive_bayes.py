import warnings

import numpy as np
import oracle
import pandas as pd
import pytest
from classifier_folds import same_folds
from scipy.stats.contingency import association
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import CategoricalNB

from shapleyvic import DataError, DataNote
from shapleyvic.classifiers import ClinicalNaiveBayes, validate
from shapleyvic.classifiers.evidence import LEAST_GAIN
from shapleyvic.data.examples import nhefs
from shapleyvic.metrics import calibration_slope


def unselected(cuts=None, **settings):
    return ClinicalNaiveBayes(cuts, bands=2, calibrate=False, folds=None, **settings)


@pytest.fixture(scope="module")
def smokers():
    table = nhefs()
    return table.drop(columns="death"), table["death"]


@pytest.mark.parametrize(("case", "smoothing"), [("laplace_1", 1.0), ("laplace_0", 1e-12)])
def test_posteriors_and_ratios_match_e1071(case, smoothing):
    reference = oracle.load("naive_bayes")
    data, expected = pd.DataFrame(reference["data"]), reference["cases"][case]
    model = unselected(smoothing=smoothing).fit(data[["a", "b", "c"]], data["y"])
    posterior = np.array(expected["posterior_no_floor"]["yes"], dtype=float)
    risks, defined = model.predict_risk(pd.DataFrame(reference["newdata"])), ~np.isnan(posterior)
    np.testing.assert_allclose(risks[defined], posterior[defined], atol=1e-9)
    for (name, level), ratio in model.likelihood_ratios()["likelihood_ratio"].items():
        table = expected["tables"][name]
        if table["no"][level]:
            assert ratio == pytest.approx(table["yes"][level] / table["no"][level], abs=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("score", ["score_a", "score_b"])
def test_numbers_are_cut_where_proc_cuts_them(score, sign):
    reference = oracle.load("roc")
    data = pd.DataFrame(reference["data"])
    best = reference["results"][score]["closest_topleft"][0]
    model = unselected(smoothing=1e-12).fit(sign * data[[score]], data["y"])
    assert model.variables_.loc[score, "cuts"] == pytest.approx([sign * best["threshold"]])
    positive = model.likelihood_ratios().iloc[::sign].iloc[1]
    assert (positive["events"], positive["non_events"]) == (best["tp"], best["fp"])
    # Simel, Samsa and Matchar's interval of a positive likelihood ratio.
    error = np.sqrt(
        (1 - best["sensitivity"]) / best["tp"] + best["specificity"] / best["fp"]
    )  # fmt: skip
    ratio = best["sensitivity"] / (1 - best["specificity"])
    assert positive["upper"] == pytest.approx(ratio * np.exp(1.959964 * error))


def test_a_value_on_a_clinical_cut_belongs_above_it():
    x = pd.DataFrame({"age": [40, 64, 65, 70, 80, 90]})
    ratios = unselected({"age": [80, 65]}).fit(x, [0, 0, 0, 1, 1, 1]).likelihood_ratios().loc["age"]
    assert list(ratios.index) == ["< 65", "65 to < 80", "≥ 80"]
    assert ratios[["non_events", "events"]].to_numpy().tolist() == [[2, 0], [1, 1], [0, 2]]


def test_the_filter_is_cramers_v(smokers):
    x, y = smokers
    variables = ClinicalNaiveBayes(min_association=0.1).fit(x, y).variables_
    for name in ("education", "alcoholfreq", "hbp", "race"):
        expected = association(pd.crosstab(x[name], y).to_numpy())
        assert variables.loc[name, "cramers_v"] == pytest.approx(expected)
    assert ((variables["cramers_v"] < 0.1) == (variables["status"] == "weak association")).all()


@pytest.mark.parametrize("seed", range(3))
def test_forward_selection_chooses_as_scikit_learn_does(seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.integers(3, size=(400, 7)), columns=list("abcdefg"))
    y = (x @ [1, 0.7, 0.4, 0.2, 0, 0, 0] + rng.logistic(size=400) > 2.5).to_numpy()
    model = ClinicalNaiveBayes(categorical=list(x), calibrate=False, folds=4).fit(x, y)
    folds = same_folds(y, 4)
    peer = SequentialFeatureSelector(CategoricalNB(), tol=LEAST_GAIN, scoring="roc_auc", cv=folds)
    assert sorted(model.kept_) == list(peer.fit(x, y).get_feature_names_out())
    expected = CategoricalNB().fit(x[model.kept_], y).predict_proba(x[model.kept_])
    np.testing.assert_allclose(model.predict_proba(x), expected)


def test_missing_values_and_new_levels_add_no_evidence(smokers):
    x, y = smokers
    model = unselected().fit(x[["age", "education", "income"]], y)
    expected = unselected().fit(x[["age"]], y).predict_risk(x[:3])
    patients = x[:3].assign(income=np.nan, education=[None, "doctorate", "high school"])
    with pytest.warns(DataNote, match="doctorate"):
        np.testing.assert_allclose(model.predict_risk(patients)[:2], expected[:2])
    assert model.predict_risk(dict.fromkeys(model.kept_)) == pytest.approx(y.mean())


def test_a_variable_measured_in_one_class_only_says_nothing():
    x = pd.DataFrame({"biopsy": ["a", "a", "a", "b", None, None, None, None]})
    assert unselected().fit(x, [1] * 4 + [0] * 4).predict_risk(x) == pytest.approx(0.5)


def test_a_path_runs_from_the_prior_to_the_prediction(smokers):
    x, y = smokers
    model = ClinicalNaiveBayes().fit(x, y)
    path = model.path(x.iloc[3])
    odds = path["risk"] / (1 - path["risk"])
    assert path["risk"].iloc[[0, -1]].tolist() == pytest.approx(
        [y.mean(), model.predict_risk(x)[3]]
    )
    np.testing.assert_allclose((odds / odds.shift())[1:], path["likelihood_ratio"][1:])
    with pytest.raises(DataError, match="one patient"):
        model.path(x[:2])


def test_without_an_associated_variable_every_row_gets_the_prior(smokers):
    x, y = smokers
    with pytest.warns(DataNote, match="Lower min_association"):
        model = ClinicalNaiveBayes(min_association=0.1).fit(x[["race", "asthma"]], y)
    assert model.predict_risk(x) == pytest.approx(y.mean())


def test_validation_gives_the_heart_failure_study_its_figures():
    x = pd.DataFrame({"test": [0, 1] * 30 + [0] * 41 + [1] * 4 + [0] + [1] * 9})
    y = np.array([0, 1] * 30 + [0] * 45 + [1] * 10)
    found = validate(ClinicalNaiveBayes(), x[:60], y[:60], (x[60:], y[60:]))
    scores = found.scores.xs(("validation", "model"), level=("rows", "model"))
    reference = oracle.load("binomial_ci")
    kappa = reference["kappa"]
    np.testing.assert_allclose(scores.loc["kappa"], [kappa["kappa"], *kappa["ci"]])
    rates = ("sensitivity", "specificity", "accuracy")
    for rate, exact in zip(rates, reference["exact"], strict=True):
        np.testing.assert_allclose(scores.loc[rate], [exact["estimate"], *exact["ci"]])
    assert round(found.summary().loc[("validation", "model"), "kappa"], 2) == 0.73
    assert "0.73 (0.50 to 0.95)" in repr(found)
    assert len(found.summary(per_fold=True)) == 2 * 12


def test_each_fold_equals_a_model_fitted_outside_it(smokers):
    x, y = smokers
    found = validate(ClinicalNaiveBayes(), x, y, marker="age", folds=3)
    folds = same_folds(y, 3)
    areas = found.scores["estimate"].xs("auc", level="metric").unstack()
    for name, columns in (("model", list(x)), ("single marker", ["age"])):
        expected = cross_val_score(ClinicalNaiveBayes(), x[columns], y, cv=folds, scoring="roc_auc")
        np.testing.assert_allclose(areas[name], [expected.mean(), *expected])
    gain = areas["model"] - areas["single marker"]
    np.testing.assert_allclose(found.auc_gain["estimate"][gain.index], gain)


def test_noise_scores_as_noise_although_it_fits_the_training_rows():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 40)), rng.integers(2, size=200)
    model = ClinicalNaiveBayes(folds=3)
    assert model.fit(x, y).score(x, y) > 0.62
    area = validate(model, x, y, folds=5).scores.T["cross-validation", "model", "auc"]
    assert area["lower"] < 0.5 < area["upper"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cuts": {"agee": 65}}, "Did you mean 'age'"),
        ({"cuts": {"sex": 1}}, "'sex' holds labels"),
        ({"cuts": {"age": ["old"]}}, "cuts of 'age'"),
        ({"cuts": [65]}, "cuts must name its columns"),
        ({"smoothing": 0}, "smoothing must be"),
        ({"folds": 1}, "folds must be a whole number"),
        ({"max_variables": 2.5}, "max_variables must be"),
        ({"categorical": "incom"}, "Did you mean 'income'"),
    ],
)
def test_bad_settings_are_named(smokers, settings, message):
    with pytest.raises(DataError, match=message):
        ClinicalNaiveBayes(**settings).fit(*smokers)


def test_too_few_events_for_the_folds_are_refused(smokers):
    x, y = smokers
    with warnings.catch_warnings(action="ignore"), pytest.raises(DataError, match="fewer folds"):
        validate(ClinicalNaiveBayes(), x[:40], y[:40])


def test_a_variable_given_three_times_is_counted_once():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(12_000, 1)) + 0.2 * rng.normal(size=(12_000, 3)))
    y = (x.mean(axis=1) + rng.logistic(size=12_000) > 2).to_numpy()
    slopes = []
    for calibrate in (True, False):
        model = ClinicalNaiveBayes(folds=None, calibrate=calibrate).fit(x[:4000], y[:4000])
        slopes.append(calibration_slope(y[4000:], model.predict_risk(x[4000:])).estimate)
        assert (model.predict_risk(x[:4000]).mean() == pytest.approx(y[:4000].mean())) == calibrate
    assert slopes[0] == pytest.approx(1, abs=0.12) and slopes[1] < 0.5


def test_a_rare_outcome_keeps_its_predictors_and_a_filter_names_what_it_drops():
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["age", "pulse"])
    y = 1.4 * x["age"] + 0.5 * x["pulse"] + rng.logistic(size=20_000) > 4.6
    model = ClinicalNaiveBayes().fit(x, y)
    assert model.kept_ == ["age", "pulse"] and model.selection_["auc"].is_monotonic_increasing
    assert roc_auc_score(y, model.predict_risk(x)) > roc_auc_score(y, x @ [1.4, 0.5]) - 0.015
    assert len(model.plot_selection().get_yticklabels()) == 2
    with pytest.warns(DataNote, match="Left out 'pulse'"):
        ClinicalNaiveBayes(min_association=0.1).fit(x, y)
