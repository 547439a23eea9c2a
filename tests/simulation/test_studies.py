"""The stability studies, checked against plain analyses of the same rows."""

import json
import threading

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import spearmanr

import shapleyvic as sv
from shapleyvic.cli import main
from shapleyvic.importance.evidence import with_evidence
from shapleyvic.plots.style import offscreen, render
from shapleyvic.simulation import Scenario, bootstrap, epsilon_path, subsample
from shapleyvic.simulation.job import start

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.errors.DataNote")
QUICK = {"n_models": 50, "tolerance": 0.05}
SMALL = ["strong", "moderate", "flag", "null 1"]


@pytest.fixture(scope="module")
def table():
    return Scenario("plain", 600).generate(1)


@pytest.fixture(scope="module")
def result(table):
    return sv.analyze(table, "y", SMALL, **QUICK)


@pytest.fixture(scope="module")
def subsamples(result):
    return subsample(result, sizes=[100, 300], repeats=6)


FORMS = {
    "binary": (Scenario(""), {}),
    "continuous": (Scenario("", family="continuous"), {}),
    "ordinal": (Scenario("", family="ordinal"), {}),
    "cox": (Scenario("", family="cox"), {}),
    "fill": (Scenario("", missing_by="predictors"), {}),
    "drop": (Scenario("", missing_by="predictors", missing="drop"), {}),
    "factors": (Scenario("", factors="rare levels"), {}),
    "auc": (Scenario("", criterion="auc"), {}),
    "published": (Scenario(""), {"method": "published"}),
    "groups": (Scenario(""), {"groups": {"pair": ["strong", "weak"]}}),
    "formula": (Scenario(""), {"predictors": None, "formula": "y ~ strong * flag + exp(weak)"}),
    "held out": (Scenario(""), {"explain_on": Scenario("", 200).generate(9)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_replicate_is_the_analysis_of_its_rows(form):
    scenario, extra = FORMS[form]
    cohort, keywords = scenario.generate(2), scenario.keywords | QUICK | extra
    full, job = start(sv.analyze(cohort, **keywords), None, None, {})
    counts = np.random.default_rng(0).poisson(1, len(job.sample))
    rows = cohort.iloc[np.repeat(full.ensemble.regression.design.positions, counts)]
    expected = sv.analyze(rows, **keywords, confidence=False)
    found = with_evidence(job.analyze(job.sample.counted(counts)), None, confidence=False)
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), rtol=1e-3, atol=1e-5)
    assert set(sv.select(found).kept) == set(sv.select(expected).kept)


@pytest.mark.parametrize("form", ["continuous", "ordinal", "cox", "formula", "held out"])
def test_every_study_finds_the_strong_effect_in_every_form(form):
    scenario, extra = FORMS[form]
    keywords = scenario.keywords | {"predictors": SMALL} | QUICK | extra
    full = sv.analyze(scenario.generate(3), **keywords)
    resampled = bootstrap(full, repeats=3).summary().loc["strong"]
    assert resampled["significant"] == resampled["selected"] == resampled["median_rank"] == 1
    assert subsample(full, sizes=400, repeats=2).summary().loc[(400, "strong"), "significant"] == 1
    assert epsilon_path(full, epsilons=[0, 0.02]).summary().loc["strong", "epsilon_limit"] == np.inf


def test_multiple_imputation_is_repeated_in_each_replicate():
    cohort = Scenario("", 300, missing_by="predictors").generate(0)
    study = bootstrap(cohort, "y", SMALL[:2], missing="multiple", repeats=2, **QUICK)
    assert study.summary().loc["strong", "significant"] == 1


def test_summaries_equal_a_count_by_hand(subsamples, result):
    full = result.summary()
    for size in (300, 100):
        rows = subsamples.replicates[subsamples.replicates["size"] == size]
        wide = rows.pivot(index="repeat", columns="variable")
        summary, means = subsamples.summary().loc[size], subsamples.by_size().loc[size]
        assert list(summary.index) == list(full.index)
        assert summary["wald"].to_dict() == (wide["p_value"] < 0.05).mean().to_dict()
        same = wide["significant"][full.index] == full["significant"]
        assert summary["agreement"].to_dict() == same.mean().to_dict()
        rhos = [spearmanr(x, full["importance"])[0] for x in wide["importance"][full.index].values]
        assert means["rank_correlation"] == pytest.approx(np.mean(rhos))
        assert (means["fitted"], means["failed"]) == (6, 0)


def test_a_subsample_of_every_row_is_the_full_fit_even_with_weights(table):
    weighted = table.assign(count=np.arange(len(table)) % 3)
    study = subsample(weighted, "y", SMALL, weights="count", sizes=600, repeats=1, **QUICK)
    found = study.replicates.set_index("variable")["p_value"]
    assert found.to_dict() == pytest.approx(study.full.summary()["p_value"].to_dict())


def test_bootstrap_spread_matches_the_standard_error():
    # With one standardised predictor, importance is b², whose standard error is 2·b·se(b).
    rng = np.random.default_rng(0)
    x = rng.standard_normal(2000)
    cohort = pd.DataFrame({"x": x, "y": 0.3 * x + rng.standard_normal(2000)})
    spread = bootstrap(cohort, "y", repeats=80, epsilon=0, **QUICK).replicates["importance"].std()
    assert spread == pytest.approx(2 * 0.3 / np.sqrt(2000), rel=0.25)


def test_failures_and_absent_variables_are_counted_and_shown(table):
    rare = table.assign(y=(np.arange(600) % 40 == 0) * 1, once=(np.arange(600) < 5) * 1.0)
    with pytest.warns(sv.DataNote, match="could not be fitted"):
        study = subsample(rare, "y", ["strong", "once"], sizes=[40, 2], repeats=12, **QUICK)
    counts = study.by_size()
    assert counts.loc[2, "failed"] == 12 and 0 < counts.loc[40, "failed"] < 12
    assert counts["failed"].sum() == len(study.failures)
    assert study.summary().loc[(40, "once"), "absent"] > 0
    assert "could not be fitted" in repr(study)
    with offscreen():
        assert "2\n12 failed" in [t.get_text() for t in study.plot_heatmap().get_xticklabels()]
        assert "not fitted" in study.plot_panels()[-1].get_title()


def test_either_label_may_be_the_event(table):
    named = table.assign(y=table["y"].map({0: "ward", 1: "home"}))
    assert bootstrap(named, "y", SMALL, repeats=2, **QUICK).summary().loc["strong", "selected"] == 1


def test_the_path_passes_through_the_analysis_and_its_limits_are_real(table):
    keywords = {"n_models": 400, "tolerance": 0}
    study = epsilon_path(table, "y", SMALL, **keywords)
    at_default = study.path[study.path["epsilon"] == study.analysed].set_index("variable")["lower"]
    assert at_default.to_dict() == pytest.approx(study.full.summary()["lower"].to_dict())
    limits = study.summary()["epsilon_limit"]
    assert np.isnan(limits["null 1"]) and np.isfinite(limits).any()
    for name, limit in limits[np.isfinite(limits)].items():
        assert name in sv.analyze(table, "y", SMALL, epsilon=0.8 * limit, **keywords).significant
        assert (
            name not in sv.analyze(table, "y", SMALL, epsilon=1.25 * limit, **keywords).significant
        )


def test_the_published_path_starts_above_zero(table):
    study = epsilon_path(table, "y", SMALL, method="published", **QUICK)
    assert study.floor == 0 and study.path["epsilon"].min() > 0


@pytest.mark.parametrize(
    ("study", "keywords", "message"),
    [
        (subsample, {"sizes": [601]}, "600 usable rows"),
        (subsample, {"sizes": [0.5]}, "whole numbers"),
        (subsample, {"sizes": [3], "repeats": 2}, "No replicate"),
        (bootstrap, {"repeats": 0}, "repeats"),
        (bootstrap, {"repeats": 10**7}, "limit"),
        (bootstrap, {"method": "published"}, "its own columns and settings"),
        (epsilon_path, {"epsilons": [5]}, "from 0 to 1"),
        (epsilon_path, {"epsilons": []}, "empty"),
    ],
)
def test_bad_settings_are_refused(result, study, keywords, message):
    with pytest.raises(sv.DataError, match=message):
        study(result, **keywords)


def test_a_cancelled_study_resumes_to_the_same_result(result, subsamples, tmp_path):
    path, keywords = tmp_path / "study.jsonl", {"sizes": [100, 300], "repeats": 6}

    def cancel_from_another_thread(label, done, total):
        if done == 4:
            (thread := threading.Thread(target=watch.cancel)).start()
            thread.join()

    with sv.monitor(cancel_from_another_thread) as watch, pytest.raises(sv.Cancelled):
        subsample(result, checkpoint=path, **keywords)
    assert watch.progress == ("Subsamples", 4, 12)
    path.write_bytes(path.read_bytes()[:-30])  # as a kill in the middle of a write leaves it
    with sv.monitor() as watch:
        resumed = subsample(result, checkpoint=path, **keywords)
    assert watch.progress == ("Subsamples", 9, 9)
    pd.testing.assert_frame_equal(resumed.replicates, subsamples.replicates, check_exact=True)
    with sv.monitor() as watch:
        subsample(result, checkpoint=path, sizes=[100, 300], repeats=7)
    assert watch.progress == ("Subsamples", 2, 2)


def test_a_checkpoint_of_anything_else_is_refused_and_kept(table, tmp_path):
    path, keywords = tmp_path / "study.jsonl", {"predictors": SMALL, "repeats": 1, **QUICK}
    bootstrap(table, "y", checkpoint=path, **keywords)
    before, edited = path.read_bytes(), table.copy()
    edited.loc[7, "strong"] += 1e-9
    others = [
        (bootstrap, edited, {}),
        (bootstrap, table, {"seed": 1}),
        (bootstrap, table, {"epsilon": 0.1}),
        (bootstrap, table, {"predictors": SMALL[:3]}),
        (bootstrap, table, {"explain_on": table[:300]}),
        (subsample, table, {}),
    ]
    for study, rows, changes in others:
        with pytest.raises(sv.DataError, match="other data, settings"):
            study(rows, "y", checkpoint=path, **keywords | changes)
    assert path.read_bytes() == before
    (other := tmp_path / "cohort.csv").write_text("a,b\n1,2")
    with pytest.raises(sv.DataError, match="no checkpoint"):
        bootstrap(table, "y", checkpoint=other, **keywords)
    assert other.read_text() == "a,b\n1,2"


def test_a_checkpoint_at_home_resumes_with_numpys_numbers(result, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    first = bootstrap(result, repeats=2, seed=1, checkpoint="~/run.jsonl")
    again = bootstrap(result, repeats=2, seed=np.int64(1), checkpoint=tmp_path / "run.jsonl")
    pd.testing.assert_frame_equal(again.replicates, first.replicates)
    assert len((tmp_path / "run.jsonl").read_text().splitlines()) == 3


def test_only_the_models_columns_are_shipped(table):
    import pickle

    named = table.assign(patient="Confidential")
    _, job = start(named, "y", SMALL, {"explain_on": named, **QUICK})
    assert b"Confidential" not in pickle.dumps(job)


def test_plots_and_pages_show_labels_as_text(result, subsamples):
    labels = {"strong": "$5 <b> $6"}
    resampled, path = bootstrap(result, repeats=3), epsilon_path(result, epsilons=[0, 0.1])
    plots = [subsamples.plot_heatmap, subsamples.plot_panels, resampled.plot_shares]
    for plot in [*plots, resampled.plot_ranks, path.plot_limits, path.plot_intervals]:
        with offscreen():
            assert b"$5 &lt;b&gt; $6" in render(plot(labels=labels), "svg")
    for study in (subsamples, resampled, path):
        assert "$5 <b> $6" in study.as_text(labels) and "<table" in study._repr_html_()


def test_the_command_prints_the_librarys_numbers(table, subsamples, tmp_path):
    table.to_parquet(file := tmp_path / "cohort.parquet")
    common = ["stability", str(file), "--outcome", "y", "--predictors", ",".join(SMALL)]
    common += ["--n-models", "50", "--tolerance", "0.05"]

    def run(*arguments):
        return CliRunner().invoke(main, [*common, *map(str, arguments)])

    ran = run("--sizes", "100,300", "--repeats", 6, "--format", "json", "--plots", tmp_path)
    rows = pd.DataFrame(json.loads(ran.stdout)["rows"]).set_index(["size", "variable"])
    pd.testing.assert_frame_equal(rows, subsamples.summary())
    assert (tmp_path / "subsample_heatmap.png").exists()
    assert "2 bootstrap samples" in run("--repeats", 2).stdout
    assert "epsilon_limit" in run("--epsilons", "0,0.1", "--format", "csv").stdout
    assert "does not apply" in run("--study", "bootstrap", "--sizes", 100).stderr
    assert "written over" in run("--checkpoint", file).stderr
