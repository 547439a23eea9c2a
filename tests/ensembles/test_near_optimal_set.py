"""The default set of models, what is said about it, and the selection that follows it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from pytest import approx
from scipy.stats import chi2
from statsmodels.miscmodels.ordinal_model import OrderedModel

import shapleyvic as sv
from shapleyvic.cli import main
from shapleyvic.fairness.exclusion import loss_bound
from shapleyvic.report.importance import finding

NAMES = ["a", "b", "c"]
NO_BETTER = "no better than one without predictors"


def cohort(rows, effects, family="binary", seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=NAMES)
    score = table.to_numpy() @ effects
    if family == "cox":
        table["days"] = rng.exponential(np.exp(-score))
        return table.assign(y=(rng.random(rows) < 0.7) * 1)
    latent = score + rng.logistic(size=rows)
    if family == "ordinal":
        return table.assign(y=np.searchsorted([-1, 1], latent))
    return table.assign(y=latent if family == "continuous" else (latent > 0) * 1)


def analysed(table, family="binary", **keywords):
    time = "days" if family == "cox" else None
    return sv.analyze(table, "y", NAMES, family=family, time=time, n_models=100, **keywords)


def excess_deviance(table, ensemble):
    """Each model's deviance above the optimum's, then the optimum's D and G, by statsmodels."""
    peer = sm.Logit(table.y, sm.add_constant(table[NAMES])).fit(disp=False)
    logs = np.array([peer.model.loglike(row) for row in ensemble.coefficients.to_numpy()])
    return 2 * (peer.llf - logs), -2 * peer.llf, peer.llr


@pytest.mark.parametrize(
    ("rows", "effect", "words"),
    [
        (20_000, 0.3, "keep at least 95% of what the best one gains"),
        (3000, 6.0, "at most 5% more loss than the best one"),
        (300, 1.0, "within sampling error of the best one"),
    ],
)
def test_auto_fills_its_radius_and_says_which_rule_set_it(rows, effect, words):
    table = cohort(rows, [effect, 0, 0])
    result = analysed(table)
    excess, loss, gain = excess_deviance(table, result.ensemble)
    radius = max(chi2.ppf(0.95, 4), 0.05 * min(loss, gain))
    assert 0.85 * radius < excess.max() <= radius
    assert loss_bound(result.ensemble) == approx(1 + min(radius / loss, 0.05))
    assert words in repr(result) and words in finding(result, None)[-1]
    assert result.significant[0] == "a" and NO_BETTER not in repr(result)


def test_a_number_is_still_a_share_of_the_loss_and_its_cost_is_stated():
    table = cohort(5000, [0.3, 0, 0])
    result = analysed(table, epsilon=0.05)
    excess, loss, gain = excess_deviance(table, result.ensemble)
    assert gain < excess.max() <= 0.05 * loss
    assert "some may be worse than no predictors" in repr(result)
    kept = int(100 * (1 - 0.005 * loss / gain))
    assert f"keep at least {kept}% of its gain" in repr(analysed(table, epsilon=0.005))


def test_the_published_method_and_old_files_keep_five_percent(tmp_path):
    table = cohort(300, [1, 0, 0])
    assert analysed(table, method="published").ensemble.settings.epsilon == 0.05
    old = sv.load(Path(__file__).parents[1] / "saved" / "version1.svic")
    assert old.ensemble.settings.epsilon == 0.05 and "epsilon 0.05" in repr(old)
    new = analysed(table)
    assert sv.load(new.save(tmp_path / "new.svic")).describe() == new.describe()


@pytest.mark.parametrize("family", ["binary", "continuous", "ordinal", "cox"])
def test_a_model_that_predicts_nothing_is_said_to_first(family):
    table = cohort(300, [0, 0, 0], family)
    x = table[NAMES]
    if family == "continuous":
        expected = sm.OLS(table.y, sm.add_constant(x)).fit().f_pvalue
    elif family == "cox":
        peer = sm.PHReg(table.days, x, table.y)
        expected = chi2.sf(2 * (peer.fit().llf - peer.loglike(np.zeros(3))), 3)
    else:
        peer = OrderedModel(table.y, x, distr="logit").fit(method="newton", disp=False)
        expected = peer.llr_pvalue
    result = analysed(table, family)
    assert result.ensemble.regression.overall_p_value() == approx(expected, rel=1e-4)
    assert NO_BETTER in repr(result).splitlines()[0] and NO_BETTER in finding(result, None)[0]


def test_models_that_fail_on_held_out_rows_are_said_to_first():
    table = cohort(400, [1, 0, 0])
    unrelated = analysed(table, explain_on=cohort(400, [0, 0, 0], seed=1))
    assert unrelated.describe()[0].startswith("On the held-out rows")
    alike = analysed(table, explain_on=cohort(400, [1, 0, 0], seed=1))
    assert alike.describe()[0].startswith("Outcome")


def test_the_command_takes_auto_or_a_number(tmp_path):
    cohort(200, [1, 0, 0]).to_csv(path := tmp_path / "t.csv", index=False)

    def run(epsilon):
        words = f"--outcome y --n-models 40 --format json --epsilon {epsilon}".split()
        return CliRunner().invoke(main, ["analyze", str(path), *words])

    for epsilon in ("auto", "0.1"):
        assert f"epsilon {epsilon}," in json.loads(run(epsilon).stdout)["description"][2]
    assert "'auto' or from 0 to 1" in run("5%").stderr


@pytest.mark.parametrize("family", ["binary", "continuous"])
def test_selection_keeps_a_strong_predictor_that_is_a_small_share_of_the_loss(family):
    # The wide set finds nothing significant, so everything rests on adding back.
    result = analysed(cohort(30_000, [0.12, 0.08, 0], family), family, epsilon=0.05)
    assert not result.significant
    assert sv.select(result).kept == ["a", "b"]


def test_the_bootstrap_never_selects_a_sensitive_variable_that_is_not_significant():
    table = cohort(500, [1, 0, 0])
    rng = np.random.default_rng(1)
    table["male"] = (rng.random(500) < 0.45 + 0.08 * table.y) * 1
    table["sex"] = table["male"].map({0: "F", 1: "M"})
    result = sv.analyze(table, "y", ["a", "male"], n_models=60)

    def kept_though_not_significant(**keywords):
        rows = sv.simulation.bootstrap(result, repeats=12, **keywords).replicates
        return len(rows.query("variable == 'male' and selected and not significant"))

    assert kept_though_not_significant() > 0
    assert kept_though_not_significant(sensitive="sex") == 0
    with pytest.raises(sv.DataError, match="sex"):
        sv.simulation.bootstrap(result, sensitive="sx")


def test_one_clear_effect_is_not_disowned_by_the_diluted_whole_test():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"dose": rng.normal(size=400), "ward": np.resize(list("abcdefghijklmnopqrst"), 400)}
    )
    # Every ward has the same mean, so that its 19 coefficients add nothing.
    noise = pd.Series(rng.normal(size=400))
    table["y"] = 0.16 * table.dose + noise - noise.groupby(table.ward).transform("mean")
    result = sv.analyze(table, "y", n_models=100, quiet=True)
    assert result.ensemble.regression.overall_p_value() > 0.05
    assert result.significant == ["dose"] and NO_BETTER not in repr(result)
    assert "there is evidence for dose" in repr(result).splitlines()[0]
    assert "there is evidence for Dose" in finding(result, {"dose": "Dose"})[0]
