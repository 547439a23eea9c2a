"""The command line."""

import html
import io
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from files_cohort import ANALYSES, cohort

import shapleyvic as sv
from shapleyvic.cli import main

BINARY = ["--outcome", "died", "--predictors", "age,bmi,ward,smoker"]


def run(*arguments, status=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.stderr
    return done


def table_in(done):
    return pd.read_csv(io.StringIO(done.stdout), index_col=0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort().to_csv("t.csv", index=False)
    return tmp_path


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("binary", ["--outcome", "DIED", "--exclude", "count,score", "--exclude", "grade, days"]),
        ("cox", [*BINARY, "--time", "days"]),
        ("ordinal", [*BINARY[2:], "--outcome", "grade", "--order", "low,mid,high"]),
        ("formula", ["--formula", ANALYSES["formula"]["formula"]]),
        ("weighted", [*BINARY, "--weights", "count", "--group", "body=age,bmi"]),
        ("published", [*BINARY, "--method", "published"]),
    ],
)
def test_the_command_gives_the_librarys_numbers(kind, arguments):
    cohort(150, 1).to_parquet("held.parquet")
    common = ["--explain-on", "held.parquet", "--n-models", 50, "--seed", 3, "--format", "csv"]
    table = table_in(run("analyze", "t.csv", *arguments, *common))
    expected = sv.analyze(
        cohort(), explain_on=cohort(150, 1), n_models=50, seed=3, quiet=True, **ANALYSES[kind]
    )
    pd.testing.assert_frame_equal(table, expected.summary())


def test_notes_are_printed_once_and_apart_from_the_result():
    done = run("analyze", "t.csv", *BINARY, "--n-models", 50, "--format", "json")
    printed = json.loads(done.stdout)
    assert printed["notes"] and printed["settings"]["n_models"] == 50
    assert done.stderr.splitlines() == [f"Note: {note}" for note in printed["notes"]]


def test_a_saved_run_is_shown_and_exported():
    first = run("analyze", "t.csv", *BINARY, "--n-models", 50, "--save", "run.svic")
    assert run("show", "run.svic").stdout == first.stdout
    Path("labels.csv").write_text("name,label\nage,Years\nbmi,Body mass\n")
    labels = ["--labels", "labels.csv", "--label", "age==Age"]
    shown = run("show", "run.svic", "--output", "out.xlsx", "--report", "out.html", *labels)
    assert "Body mass (missing)" in shown.stdout and "Body mass" in Path("out.html").read_text(
        "utf-8"
    )
    assert sv.read_table("out.xlsx")["variable"][0] == "=Age"


def test_demo(folder):
    assert table_in(run("demo", "--format", "csv")).index[0] == "age"
    plots = {path.name: path.read_bytes()[1:4] for path in (folder / "shapleyvic-demo").iterdir()}
    names = ["bars", "violins", "ranks", "losses", "effects", "cholesterol_curves"]
    assert plots == {f"{name}.png": b"PNG" for name in names}
    # What the demo says of the shapes.
    data, found = sv.examples.nhefs(), {"shapes": "auto", "quiet": True}
    death = sv.fit_regression(data, "death", **found).encoder
    cholesterol = sv.fit_regression(data, "cholesterol", ["age", "sex", "wt71"], **found).encoder
    assert not death.curves and not death.pairs and cholesterol.curves and cholesterol.pairs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["analyze", "t.csv", "--outcome", "deid"], "Did you mean 'died'"),
        (["analyze", "t.csv", *BINARY, "--epsilon", 5], "epsilon must be"),
        (["analyze", "t.csv", *BINARY, "--encoding", "klingon"], "no encoding 'klingon'"),
        (["analyze", "t.csv", *BINARY, "--output", "./t.csv"], "would be written over"),
        (["analyze", "stray.csv", *BINARY], "Column 'age' should hold numbers but has '<5'"),
        (["show", "t.csv"], "not a saved result"),
    ],
)
def test_an_error_is_one_line(arguments, message):
    data = cohort()
    data.assign(age=["<5", *data["age"][1:]]).to_csv("stray.csv", index=False)
    done = run(*arguments, status=1)
    assert done.stdout == "" and done.stderr.count("\n") == 1 and message in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [["--wrong"], ["analyse"], ["analyze"], ["analyze", "absent.csv"], ["demo", "--format", "x"]],
)
def test_a_usage_error_is_one_line_too(arguments):
    (line,) = run(*arguments, status=2).stderr.splitlines()
    assert line.startswith("Error: ") and "--help" in line


def test_a_fault_of_ours_is_one_line_too(monkeypatch):
    monkeypatch.setattr(sv, "load", lambda _: 1 / 0)
    assert run("show", "t.csv", status=1).stderr.startswith("Error: Unexpected ZeroDivisionError")


def test_a_bad_output_path_is_refused_before_the_work():
    assert "no folder" in run("analyze", "t.csv", *BINARY, "--save", "a/b.svic", status=2).stderr


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from shapleyvic.cli import main; main(['--help'], standalone_mode=False);"
        "print(*sys.modules)"
    )
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "analyze" in words
    assert not {"numpy", "pandas", "statsmodels", "numba", "dask", "matplotlib"} & set(words)


@pytest.mark.skipif(sys.platform == "win32", reason="SIGINT cannot be sent there")
def test_ctrl_c_stops_a_long_run_cleanly(folder):
    sv.examples.paper_cohort(2000).to_csv("long.csv", index=False)
    # Exact values of 20 variables in 1,000 models would take hours. The line marks their start.
    code = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from shapleyvic import analysis, cli; explained = analysis._explained;"
        "analysis._explained = lambda *a: print('started', flush=True) or explained(*a); cli.main()"
    )
    arguments = ["analyze", "long.csv", "--outcome", "y", "--tolerance", "0", "--save", "run.svic"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, *arguments], **pipes) as process:
        try:
            assert process.stdout.readline() == "started\n"
            time.sleep(2)
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=30)
        finally:
            process.kill()
    errors = re.sub("Compiling for .*\n", "", errors)  # a task may be the first to need its code
    assert process.returncode == 130 and errors.endswith("Interrupted.\n")
    assert "Traceback" not in errors and not (folder / "run.svic").exists()


SUPPORT_LEAKS = (
    "death,d.time,slos,sfdm2,charges,totcst,totmcst,avtisst,dnr,dnrday,"
    "sps,aps,surv2m,surv6m,prg2m,prg6m"
)


@pytest.mark.parametrize(
    ("name", "arguments", "known_risk_factor"),
    [
        ("cleveland_heart.csv", ["num", "--event", "1,2,3,4"], "ca"),
        ("stroke.csv", ["stroke"], "age"),
        ("pima_diabetes.csv", ["Outcome"], "Glucose"),
        ("brfss_2020_heart.csv.gz", ["HeartDisease"], "AgeCategory"),
        ("support2.csv.gz", ["hospdead", "--exclude", SUPPORT_LEAKS], "scoma"),
        ("gusto.csv.gz", ["day30", "--exclude", "grpl,grps"], "age"),
        ("heart_failure.csv", ["DEATH_EVENT", "--exclude", "time"], "ejection_fraction"),
        ("compas.csv", ["y"], "prior"),
    ],
)
def test_each_public_table(public_file, name, arguments, known_risk_factor):
    quick = ["--n-models", 40, "--tolerance", 0.05, "--format", "csv"]
    table = table_in(run("analyze", public_file(name), "--outcome", *arguments, *quick))
    assert np.isfinite(table.drop(columns="verdict").astype(float)).all(axis=None)
    assert "id" not in table.index
    assert known_risk_factor in table.index[:3]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--outcome", "grade"], "Set --event to those that count as the event, or set --order"),
        ([*BINARY, "--n-models", 0], "Error: --n-models must"),
        ([*BINARY, "--family", "cox"], "Set --time to the follow-up column"),
        (["--outcome", "n_models"], "no column 'n_models'"),
    ],
)
def test_messages_name_options_but_leave_the_users_words(arguments, words):
    assert words in run("analyze", "t.csv", *arguments, status=1).stderr


def test_names_take_any_case_and_what_can_change_is_asked():
    patient = ["counterfactual", "t.csv", *BINARY, "--row", 1, "--set", "AGE=90", "--target", 0.3]
    assert "Set --change" in run(*patient, status=1).stderr
    assert "Risk now" in run(*patient, "--change", "Age", "--either-way", "AGE").stdout
    assert "--target takes" in run(*patient, "--target", 30, status=1).stderr


def test_a_function_runs_where_numba_has_no_folder_for_its_cache(capsys):
    from shapleyvic.compiled import jit

    assert jit(eval("lambda x: x + 1"))(1) == 2  # With no source file, there is no such folder.
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err


def test_the_audit_is_not_lost_when_the_search_cannot_be_drawn(tmp_path):
    sv.examples.nhefs()[:400].to_csv(file := tmp_path / "few.csv", index=False)
    options = ["--outcome", "death", "--predictors", "age,sex", "--sensitive", "sex"]
    plots = ["--plot", tmp_path / "search.png", "--plot-groups", tmp_path / "groups.png"]
    done = run("fairness", file, *options, *plots, status=1)
    assert "Sensitive variables" in done.stdout and "search.png was not drawn" in done.stderr
    assert [path.name for path in tmp_path.glob("*.png")] == ["groups.png"]


@pytest.mark.parametrize("more", [[], ["--cluster", "family", "--missing", "drop", "--seed", 3]])
def test_the_code_in_a_fairness_report_repeats_the_split(monkeypatch, more):
    monkeypatch.setattr("shapleyvic.report.page._image", lambda figure: ("", 1))
    table = sv.examples.nhefs()[["death", "age", "sex", "cholesterol", "wt71"]]
    table.assign(family=np.arange(len(table)) // 3).to_csv("n.csv", index=False)
    options = ["--outcome", "death", "--sensitive", "sex", "--exclude", "wt71,family", *more]
    shown = ["--n-models", 50, "--table", "coefficients", "--format", "csv", "--report", "r.html"]
    printed = table_in(run("fairness", "n.csv", *options, *shown))["optimum"]
    page = Path("r.html").read_text(encoding="utf-8")
    names = {"sv": sv, "data": sv.read_table("n.csv")}
    exec(html.unescape(re.search(r"train, validation, test = [^<]*", page)[0]), names)
    np.testing.assert_allclose(names["result"].ensemble.optimum, printed, rtol=1e-5)
    assert "a half for fitting" in page
    parts = [set(names[part]["family"]) for part in ("train", "validation", "test")]
    assert (sum(map(len, parts)) == len(set.union(*parts))) == bool(more)
