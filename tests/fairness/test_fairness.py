import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from fairlearn import metrics as fairlearn
from pytest import approx
from scipy.special import expit, ndtr
from sklearn import metrics as peer
from sklearn.linear_model import LogisticRegression

import shapleyvic as sv
from shapleyvic.cli import main
from shapleyvic.plots.style import offscreen, render

SENSITIVE = ["sex", "race"]
PREDICTORS = ["marker", "income", "sex", "race"]
RATES = {
    "tpr": fairlearn.true_positive_rate,
    "fpr": fairlearn.false_positive_rate,
    "ppv": peer.precision_score,
    "selection_rate": fairlearn.selection_rate,
}


def cohort(rows, seed, race_effect=0.6):
    """Race raises the risk and shifts income by 1.5 SDs; sex is unrelated to everything."""
    rng = np.random.default_rng(seed)
    minority = rng.random(rows) < 0.4
    marker, income = rng.normal(size=rows), rng.normal(size=rows) - 1.5 * minority
    return pd.DataFrame(
        {
            "marker": marker,
            "income": income,
            "age": rng.integers(20, 90, rows),
            "sex": rng.choice(["female", "male"], rows),
            "race": np.where(minority, "b", "a"),
            "y": (rng.random(rows) < expit(-1 + 1.2 * marker + race_effect * minority)).astype(int),
        }
    )


TRAIN, VALIDATION, TEST = (cohort(3000, seed) for seed in range(3))


@pytest.fixture(scope="module")
def result():
    return sv.analyze(TRAIN, "y", PREDICTORS, n_models=60, epsilon=0.05)


@pytest.fixture(scope="module")
def found(result):
    return sv.fairness.search(result, VALIDATION, TEST, SENSITIVE)


def frame_of(metrics, data, predicted, sensitive=SENSITIVE):
    return fairlearn.MetricFrame(
        metrics=metrics, y_true=data.y, y_pred=predicted, sensitive_features=data[sensitive]
    )


def faim_gaps(data, calls):
    tpr, fpr = frame_of({k: RATES[k] for k in ("tpr", "fpr")}, data, calls).difference()
    a, b, c = tpr, max(tpr, fpr), (tpr + fpr) / 2
    return [a, b, c, a * b + b * c + c * a]


@pytest.mark.parametrize("names", [["sex"], ["race"], SENSITIVE])
def test_audit_agrees_with_fairlearn(result, names):
    audit, attribute = sv.fairness.audit(result, TEST, SENSITIVE), " × ".join(names)
    risks = result.ensemble.regression.predict(TEST)
    ranked = {"auc": peer.roc_auc_score, "observed_over_expected": lambda y, p: y.sum() / p.sum()}
    for metrics, predicted in [(RATES, (risks >= audit.threshold).astype(int)), (ranked, risks)]:
        expected = frame_of(metrics, TEST, predicted, names)
        groups = audit.groups.loc[attribute]
        assert groups[list(metrics)].to_numpy() == approx(expected.by_group.to_numpy(float))
        assert audit.gaps.gap[attribute][list(metrics)].tolist() == approx(
            expected.difference().tolist()
        )
    assert groups["size"].tolist() == TEST.groupby(names).size().tolist()


def test_tiny_and_one_class_groups_are_shown_but_decide_no_gap(result):
    tiny = TEST.iloc[:6].assign(site="tiny", y=[1, 1, 1, 0, 0, 0], marker=[-9, -9, -9, 9, 9, 9])
    healthy = TEST.iloc[:50].assign(site="healthy", y=0, marker=9)
    usual = TEST.assign(site=TEST.race)
    both = pd.concat([usual, tiny, healthy])
    audit = sv.fairness.audit(result, both, "site")
    assert audit.groups.flag["site"].to_dict() == {
        "a": "", "b": "", "healthy": "one class", "tiny": "too small"
    }  # fmt: skip
    pd.testing.assert_frame_equal(audit.gaps, sv.fairness.audit(result, usual, "site").gaps)
    with pytest.warns(sv.DataNote, match="'healthy', 'tiny'"):
        gaps = sv.fairness.gaps(result, both, "site")
    pd.testing.assert_frame_equal(gaps, sv.fairness.gaps(result, usual, "site"))
    alone = sv.fairness.audit(result, pd.concat([tiny, TEST.assign(site="all")]), "site")
    assert alone.gaps.gap.isna().all()
    assert "undefined" in alone.notes[-1]


def test_gap_intervals_seldom_find_a_gap_that_is_not_there():
    model = sv.fit_regression(TRAIN, "y", ["marker"])
    audits = [
        sv.fairness.audit(model, cohort(1200, seed, 0), "age", cuts={"age": [35, 50, 65, 80]})
        for seed in range(40)
    ]
    assert np.mean([audit.gaps.lower > 0 for audit in audits]) <= 0.05
    assert all((audit.gaps.upper >= audit.gaps.gap).all() for audit in audits)


def test_a_real_gap_has_an_interval_above_zero(result):
    gaps = sv.fairness.audit(result, TEST, SENSITIVE).gaps
    assert gaps.lower["race", "fpr"] > 0
    assert gaps.highest["race", "fpr"] == "b"


def test_numbers_become_bands_and_holes_a_group(result):
    data = TEST.assign(age=TEST.age.mask(TEST.index < 100))
    sizes = sv.fairness.audit(result, data, "age", cuts={"age": 65}).groups["size"]["age"]
    assert sizes.to_dict() == {
        "under 65": (data.age < 65).sum(), "65 or more": (data.age >= 65).sum(), "(missing)": 100
    }  # fmt: skip
    thirds = sv.fairness.audit(result, TEST, "age").groups["size"]["age"]
    assert thirds.tolist() == approx([1000] * 3, abs=60)


def test_audit_takes_scikit_learn_and_weights():
    model = LogisticRegression().fit(TRAIN[["marker"]], TRAIN.y)
    counts = np.random.default_rng(0).integers(0, 3, len(TEST))
    common = {"outcome": "y", "threshold": 0.3}
    weighted = sv.fairness.audit(model, TEST.assign(n=counts), SENSITIVE, weights="n", **common)
    repeated = sv.fairness.audit(model, TEST.loc[TEST.index.repeat(counts)], SENSITIVE, **common)
    pd.testing.assert_frame_equal(weighted.groups, repeated.groups)


def test_ensemble_gaps_agree_with_fairlearn(result):
    gaps = sv.fairness.gaps(result, VALIDATION, SENSITIVE)
    trained, risks = result.ensemble.predict(TRAIN), result.ensemble.predict(VALIDATION)
    for model in (0, 17, 59):
        false, true, cuts = peer.roc_curve(TRAIN.y, trained[model], drop_intermediate=False)
        best = np.argmax(true - false)
        assert gaps.threshold[model] == approx(cuts[best : best + 2].mean())
        calls = (risks[model] >= gaps.threshold[model]).astype(int)
        assert gaps.iloc[model, 2:].tolist() == approx(faim_gaps(VALIDATION, calls))


def test_every_candidate_is_near_the_full_optimum(result, found):
    assert found.models.without.value_counts().to_dict() == dict.fromkeys(
        ["", "sex", "race", "sex, race"], 61
    )
    assert found.models.loss_ratio.between(1, 1.05).all()
    assert (found.models.groupby("without").loss_ratio.max() > 1.04).all()
    losses = [
        peer.log_loss(TRAIN.y, model.predict(TRAIN))
        for model in (found.fairest, result.ensemble.regression)
    ]
    assert found.fairest.loss_ratio == approx(losses[0] / losses[1])


def test_the_fairest_is_chosen_on_validation_and_reported_on_test(result, found):
    model = found.fairest
    calls = [
        (model.predict(rows.drop(columns=list(model.without))) >= model.threshold).astype(int)
        for rows in (VALIDATION, TEST)
    ]
    assert faim_gaps(VALIDATION, calls[0])[3] == approx(
        found.models.query("eligible").unfairness.min()
    )
    summary = found.summary()
    assert summary.fairest.iloc[3:].tolist() == approx(faim_gaps(TEST, calls[1]))
    assert summary.change_upper["equalized_odds"] < 0
    compared = sv.compare([result, model], TEST).summary()[["auc", "sensitivity", "specificity"]]
    assert compared.T.to_numpy() == approx(summary.iloc[:3, :2].to_numpy())
    other = sv.fairness.search(result, VALIDATION, cohort(2000, 9), SENSITIVE)
    pd.testing.assert_series_equal(other.fairest.coefficients, model.coefficients)


def test_a_variable_that_the_model_needs_is_not_dropped():
    train, validation, test = (cohort(2000, seed, race_effect=3) for seed in range(3))
    ensemble = sv.sample_models(train, "y", PREDICTORS, n_models=10)
    found = sv.fairness.search(ensemble, validation, test, SENSITIVE)
    assert set(found.models.without) == {"", "sex"}
    assert any("lacks 'race'" in note for note in found.notes)
    assert sv.fairness.check(ensemble, SENSITIVE).near_optimal.tolist() == [True, False]


def test_a_reversed_sensitive_effect_wins_only_if_allowed():
    def skewed(seed):
        rows = cohort(3000, seed)
        rows["marker"] += 0.6 * (rows.race == "b")
        risks = expit(rows.marker - 1 + 0.2 * (rows.race == "b"))
        return rows.assign(y=(np.random.default_rng(9 + seed).random(3000) < risks).astype(int))

    ensemble = sv.sample_models(skewed(0), "y", ["marker", "race"], n_models=100)
    found = sv.fairness.search(ensemble, skewed(1), skewed(2), "race", allow_reversal=True)
    assert found.fairest.coefficients["race[b]"] < 0 < ensemble.optimum["race[b]"]
    assert found.chosen == found.models.unfairness.idxmin()
    assert "reverses the usual effect of race" in found.notes[-1]
    found = sv.fairness.search(ensemble, skewed(1), skewed(2), "race")
    assert found.fairest.coefficients.get("race[b]", 0) >= 0
    assert found.models.eligible[1:101].tolist() == (ensemble.coefficients["race[b]"] > 0).tolist()
    assert any("Passed over" in note for note in found.notes)


def test_reversal_sets_each_group_against_the_average_row():
    def banded(rows):
        return rows.assign(band=pd.cut(rows.age, [0, 30, 60, 99], labels=list("abc")).astype(str))

    train = banded(TRAIN)
    ensemble = sv.sample_models(train, "y", ["marker", "band"], n_models=60)
    found = sv.fairness.search(ensemble, banded(VALIDATION), banded(TEST), "band")
    effects = pd.concat([ensemble.optimum.to_frame().T, ensemble.coefficients])
    effects = np.column_stack([np.zeros(61), effects[["band[b]", "band[c]"]]])
    signs = np.sign(effects.T - effects @ train.groupby("band").size() / len(train)).T
    assert found.models.eligible[:61].tolist() == (signs == signs[0]).all(axis=1).tolist()
    assert 1 < found.models.eligible[:61].sum() < 61


@pytest.mark.parametrize("criterion", ["loss", "auc"])
def test_a_small_table_does_not_widen_the_bound(criterion):
    train = TRAIN.iloc[:120]
    ensemble = sv.sample_models(train, "y", PREDICTORS, n_models=30, criterion=criterion)
    assert ensemble.loss_ratio.max() > 1.06
    found = sv.fairness.search(ensemble, VALIDATION, TEST, SENSITIVE)
    assert (found.models.without == "").sum() == 31
    assert 1.04 < found.models.loss_ratio.max() <= 1.05
    best, chosen = (
        peer.log_loss(train.y, m.predict(train)) for m in (ensemble.regression, found.fairest)
    )
    assert found.fairest.loss_ratio == approx(chosen / best)
    supplied = sv.Ensemble.from_coefficients(ensemble.coefficients, train, "y", PREDICTORS)
    models = sv.fairness.search(supplied, VALIDATION, TEST, "age").models
    assert models.loss_ratio[1:].tolist() == approx([r for r in ensemble.loss_ratio if r <= 1.05])


def test_check_takes_a_selection(result):
    selection = sv.select(result, sensitive="sex", quiet=True)
    pd.testing.assert_frame_equal(
        sv.fairness.check(selection, "race"), sv.fairness.check(result, "race", selection.kept)
    )


def test_cuts_must_name_their_column(result):
    with pytest.raises(sv.DataError, match="name its columns"):
        sv.fairness.audit(result, TEST, "age", cuts=[40, 65])
    with pytest.raises(sv.DataError, match="name its columns"):
        sv.score_card(result, cuts=np.array([40, 65]))


def test_the_cost_in_auc_is_pointed_out(public_table):
    data = public_table("compas.csv").drop(columns="train_test")
    ensemble = sv.sample_models(data.iloc[::2], "y", n_models=200)
    found = sv.fairness.search(
        ensemble, data.iloc[1::4], data.iloc[3::4], ["race", "gender"], allow_reversal=True
    )
    summary = found.summary()
    assert summary.change_upper["equalized_odds"] < -0.2
    assert any(f"AUC is {-summary.change['auc']:.3f} below" in note for note in found.notes)


def test_check_finds_the_cost_and_the_proxy(result):
    table = sv.fairness.check(result, [*SENSITIVE, "age"])
    full, reduced = (
        smf.logit(f"y ~ marker + income + sex{more}", TRAIN).fit(disp=False).llf
        for more in (" + race", "")
    )
    race = table.loc["race"]
    assert race.loss_ratio == approx(reduced / full)
    assert race.lower == result.summary().lower["race"]
    assert race.proxy_score == approx(ndtr(1.5 / np.sqrt(2)), abs=0.02)
    assert race.proxies == "income"
    assert table.proxy_score["sex"] == approx(0.5, abs=0.03)
    assert table.proxy_score["age"] == approx(0, abs=0.02)
    assert table.in_model.tolist() == [True, True, False]
    without = sv.fairness.check(result, "race", kept=["marker"])
    assert without.proxy_score["race"] == approx(0.5, abs=0.03)


def test_interactions_go_with_their_sensitive_variable():
    ensemble = sv.sample_models(TRAIN, formula="y ~ marker * race", n_models=5)
    full, reduced = (smf.logit(f, TRAIN).fit(disp=False).llf for f in ("y~marker*race", "y~marker"))
    assert sv.fairness.check(ensemble, "race").loss_ratio.iloc[0] == approx(reduced / full)
    assert sv.fairness.check(ensemble, "marker").loss_ratio.iloc[0] > 1.1


def test_a_result_without_its_rows_takes_train(result):
    ensemble = result.ensemble
    bare = replace(ensemble, regression=replace(ensemble.regression, data=None, design=None))
    for train in (None, TEST):
        with pytest.raises(sv.DataError, match="train"):
            sv.fairness.gaps(bare, VALIDATION, "race", train=train)
    pd.testing.assert_frame_equal(
        sv.fairness.gaps(bare, VALIDATION, "race", train=TRAIN),
        sv.fairness.gaps(result, VALIDATION, "race"),
    )


def test_bad_requests_name_the_remedy(result):
    continuous = sv.sample_models(TRAIN, "income", ["marker", "race"], n_models=5)
    for call, arguments, message in [
        (sv.fairness.audit, (continuous, TEST, "race"), "binary"),
        (sv.fairness.search, (continuous, VALIDATION, TEST, "race"), "binary"),
        (sv.fairness.audit, (result, TEST, "Race"), "Did you mean 'race'"),
        (sv.fairness.audit, (result, TEST, []), "at least one"),
        (sv.fairness.audit, (result, TEST, "y"), "outcome"),
        (sv.fairness.search, (result, TEST, TEST.copy(), "race"), "three parts"),
        (sv.fairness.search, (result, TEST.iloc[:2000], TEST.iloc[1000:], "race"), "three parts"),
        (sv.fairness.search, (result, VALIDATION, TRAIN, "race"), "three parts"),
        (sv.fairness.search, (result, VALIDATION.iloc[:40], TEST, "race"), "more rows"),
    ]:
        with pytest.raises(sv.DataError, match=message):
            call(*arguments)


def test_plots_show_labels_as_text(result, found):
    audit = sv.fairness.audit(result, TEST.assign(pay=np.where(TEST.age > 50, "$1-$5", "0")), "pay")
    with offscreen():
        assert b"Pay: $1-$5" in render(audit.plot("auc", labels={"pay": "Pay"}), "svg")
        points = found.plot().collections
    assert sum(len(each.get_offsets()) for each in points) == len(found.models)


def test_command(tmp_path):
    TRAIN.to_csv(tmp_path / "cohort.csv", index=False)
    base = ["fairness", str(tmp_path / "cohort.csv"), "--outcome", "y", "--n-models", "30"]
    base += ["--sensitive", "race,age", "--cut", "age=60", "--exclude", "age"]
    run = CliRunner().invoke(main, [*base, "--format", "json", "--plot", str(tmp_path / "a.png")])
    assert run.exit_code == 0, run.output
    printed = json.loads(run.stdout)
    assert printed["rows"][0]["size"] == 1500
    assert [row["in_model"] for row in printed["check"]] == [True, False]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    small = CliRunner().invoke(main, [*base, "--min-count", "200"])
    assert small.exit_code == 0
    assert "60 or more" in small.stdout
    assert "No search" in small.stderr


def test_the_command_keeps_a_surveys_clusters_whole(tmp_path):
    rows = np.arange(1200)
    survey = TRAIN[:1200].assign(area=rows // 50 % 2, region=rows // 100, w=1 + rows % 3 / 2)
    survey.to_csv(tmp_path / "survey.csv", index=False)
    design = ["--cluster", "area", "--survey-strata", "region", "--survey-weights", "w"]
    base = ["fairness", str(tmp_path / "survey.csv"), "--outcome", "y", "--n-models", "30"]
    run = CliRunner().invoke(main, [*base, *design, "--sensitive", "race", "--format", "json"])
    assert run.exit_code == 0, run.output
    assert "With only 12 clusters" in run.stderr
