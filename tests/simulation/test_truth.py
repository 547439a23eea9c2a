"""The generated cohorts have the effects they claim, and the study counts correctly."""

import numpy as np
import pytest

import shapleyvic as sv
from shapleyvic.plots.style import offscreen
from shapleyvic.simulation import Scenario, known_truth
from shapleyvic.simulation.cohorts import EFFECTS
from shapleyvic.simulation.population import population_values


@pytest.mark.parametrize("family", ["binary", "continuous", "ordinal", "cox"])
def test_a_large_cohort_gives_the_true_effects_back(family):
    scenario = Scenario("large", 30_000, 0.5, family=family)
    keywords = {k: v for k, v in scenario.keywords.items() if k not in ("criterion", "epsilon")}
    regression = sv.fit_regression(scenario.generate(), **keywords)
    names = keywords["predictors"]
    errors = np.sqrt(np.diag(regression.covariance.loc[names, names]))
    truth = [EFFECTS.get(name, 0) for name in names]
    assert (np.abs(regression.coefficients[names] - truth) < 4 * errors).all()


def test_a_cohort_has_the_shape_asked():
    cohort = Scenario("", 20_000, 0.8, 0.05, factors="many levels", missing_by="outcome").generate()
    assert cohort["y"].mean() == pytest.approx(0.05, abs=0.005)
    assert cohort["moderate"].corr(cohort["weak"]) == pytest.approx(0.8, abs=0.01)
    assert cohort["strong"].isna().mean() == pytest.approx(0.3, abs=0.01)
    assert cohort["null 5"].nunique() == 20


def test_the_default_keeps_its_error_rates_where_the_published_rule_does_not():
    scenarios = [Scenario("continuous", 150, family="continuous"), Scenario("binary", 250, 0)]
    study = known_truth(scenarios, repeats=50, n_models=100)
    table = study.summary()
    default = table.xs("calibrated", level="rule")
    assert (default["false_positives"] <= 0.05 + 2 * default["false_positives_se"]).all()
    assert default["coverage"].between(0.93, 0.97).all() and (default["power"] > 0.3).all()
    assert default["ci_coverage"].between(0.91, 0.99).all()
    assert (default["ci_null_coverage"] >= 0.92).all()
    assert table.loc[("binary", "published"), "false_positives"] > 0.1
    rows = study.replicates.query("scenario == 'binary' and variable.str.startswith('null')")
    hits = (rows["p_value"] < 0.05).to_numpy().reshape(50, 5).mean(axis=1)
    assert table.loc[("binary", "wald"), "false_positives"] == pytest.approx(hits.mean())
    error = hits.std(ddof=1) / np.sqrt(50)
    assert table.loc[("binary", "wald"), "false_positives_se"] == pytest.approx(error)
    with offscreen():
        assert len(study.plot_rates()) == 4


def test_the_populations_values_are_those_of_the_algebra():
    """Under squared error, a variable's value is the covariance of its term with the outcome."""
    found = population_values(Scenario("", correlation=0, family="continuous", twist="U-shape"))
    variances = {"strong": 1, "moderate": 1, "weak": 1, "flag": 0.21}
    expected = {name: EFFECTS[name] ** 2 * variance for name, variance in variances.items()}
    # Three standard errors of the strongest, on 100,000 rows.
    assert found.to_dict() == pytest.approx(expected | {"curved": 2 * 0.6**2}, abs=0.035)


def test_bad_scenarios_are_refused():
    with pytest.raises(sv.DataError, match="correlation"):
        Scenario("", correlation=1)
    with pytest.raises(sv.DataError, match="different names"):
        known_truth([Scenario("a"), Scenario("a", 200)])
