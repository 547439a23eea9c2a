"""Every public feature in Python and on the command line, on a small and a large table."""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import shapleyvic as sv
from benchmarks.timing import measure, show

# A child's peak memory starts at its parent's size, so a small process must launch it.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak, file=sys.stderr)
"""
SIZES = (2_000, 40_000)
WARM_SECONDS = 5  # Beside a longer call, imports hardly count.
SLOW = {"boosting"}  # Timed on the large table only when asked for by name.
DOWN = ["creatinine", "lactate", "bmi"]
RULES = {"change": DOWN, "directions": dict.fromkeys(DOWN, "down")}
SERIES = "people.csv --outcome ill --series readings.csv --person person --series-time time"
EXPORTS = "--sql risk.sql --calculator risk.html --nomogram risk.png"


def analysis(table, outcome="died", **keywords):
    """The call and the command that analyse one of the tables."""
    options = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in keywords.items())
    return (
        lambda s: sv.analyze(s.tables[table], outcome, **keywords).summary(),
        f"analyze {table}.csv --outcome {outcome} {options}",
    )


def on_ward(command, options=""):
    return f"{command} ward.csv --outcome died {options}"


def export(s):
    s.model.to_calculator(s.folder / "risk.html")
    s.model.plot_nomogram().figure.savefig(s.folder / "risk.png")
    return s.model.equation(), s.model.to_sql()


def jointly(s):
    diabetes = sv.counterfactuals.fit_disease(s.data, "diabetes", ["age", "creatinine", "bmi"])
    diseases = {"death": sv.counterfactuals.Disease(s.model, s.data), "diabetes": diabetes}
    return sv.counterfactuals.find_jointly(diseases, s.data.iloc[0], **RULES)


def series(s):
    data = sv.classifiers.join_series(s.tables["people"], s.tables["readings"], "person", "time")
    model = sv.classifiers.SeriesClassifier().fit(data[["age", "weight", "pulse"]], data["ill"])
    return sv.validate(model, train=data, outcome="ill", repeats=10)


# Each feature's Python call and its command, if it has one. Those marked † start from a result.
FEATURES = {
    "`read_table`": (lambda s: sv.read_table(s.folder / "ward.csv"), None),
    "`analyze`": analysis("ward"),
    "with multiple imputation": analysis("ward", missing="multiple"),
    "with clusters and survey weights": analysis("survey", cluster="site", survey_weights="weight"),
    "continuous": analysis("ward", "albumin"),
    "ordinal": analysis("grades", "grade", family="ordinal"),
    "unordered classes": analysis("grades", "grade", family="nominal"),
    "count": analysis("ward", "admissions", family="count"),
    "Cox, strata and a competing event": analysis(
        "follow_up", "end", time="years", event=1, competing=2, strata="unit"
    ),
    "elastic net": analysis("ward", model="elastic-net"),
    "boosting": analysis("ward", model="boosting"),
    "`save` and `load` †": (lambda s: sv.load(s.result.save(s.folder / "again.svic")), None),
    "`report` †": (lambda s: s.result.report(s.folder / "r.html"), "show run.svic --report r.html"),
    "equation, SQL, calculator, nomogram †": (export, f"export run.svic {EXPORTS}"),
    "`explain_patient` †": (lambda s: sv.explain_patient(s.result, s.data.iloc[0]), None),
    "`flips` †": (lambda s: sv.flips(s.result), None),
    "`backward`": (lambda s: sv.backward(s.data, "died"), on_ward("select", "--plain")),
    "`select`": (
        lambda s: sv.select(s.data, "died", sensitive="ethnicity"),
        on_ward("select", "--sensitive ethnicity"),
    ),
    "`score_card`, with `parsimony` †": (
        lambda s: sv.score_card(s.result),
        on_ward("select", "--score"),
    ),
    "`validate`, 200 resamples †": (lambda s: sv.validate(s.model), on_ward("validate")),
    "of `select`, 10 resamples †": (
        lambda s: sv.validate(sv.select(s.result), repeats=10),
        on_ward("validate", "--select shapleyvic --repeats 10"),
    ),
    "on other rows †": (
        lambda s: sv.validate(s.model, s.test),
        "validate test.csv --model run.svic",
    ),
    "`compare_importance` †": (lambda s: sv.compare_importance(s.result), None),
    "`compare` †": (lambda s: sv.compare({"model": s.result}, s.test), None),
    "`fairness.audit` †": (
        lambda s: sv.fairness.audit(s.result, s.test, ["sex", "ethnicity"]),
        None,
    ),
    "`fairness.search` †": (
        lambda s: sv.fairness.search(s.result, s.test[::2], s.test[1::2], "sex"),
        on_ward("fairness", "--sensitive sex"),
    ),
    "`bootstrap`, 4 replicates †": (
        lambda s: sv.simulation.bootstrap(s.result, repeats=4),
        on_ward("stability", "--repeats 4"),
    ),
    "`counterfactuals.find` †": (
        lambda s: sv.counterfactuals.find(s.model, s.data.iloc[0], s.data, 0.3, **RULES),
        on_ward("counterfactual", "--row 1 --target 0.3 --change {0} --down {0}").format(
            ",".join(DOWN)
        ),
    ),
    "`fit_disease` and `find_jointly`": (jointly, None),
    "`ClinicalNaiveBayes`": (
        lambda s: sv.classifiers.ClinicalNaiveBayes().fit(s.x, s.data.died),
        None,
    ),
    "`ANFISClassifier`": (lambda s: sv.classifiers.ANFISClassifier().fit(s.x, s.data.died), None),
    "`side_by_side`": (lambda s: sv.classifiers.side_by_side(s.data, "died"), on_ward("compare")),
    "`SeriesClassifier`, 10 resamples": (series, f"validate {SERIES} --repeats 10"),
}


def ward(n_rows, seed=0):
    """A generated table that no test uses: skewed numbers, factors and holes."""
    rng = np.random.default_rng(seed)
    frailty = rng.normal(size=n_rows)
    table = pd.DataFrame(
        {
            "age": (66 + 7 * frailty + rng.normal(0, 10, n_rows)).round(),
            "sex": rng.choice(["female", "male"], n_rows),
            "ethnicity": rng.choice(list("ABCD"), n_rows, p=[0.6, 0.2, 0.13, 0.07]),
            "creatinine": np.exp(4.4 + 0.2 * frailty + rng.normal(0, 0.35, n_rows)).round(),
            "albumin": (38 - 2 * frailty + rng.normal(0, 4, n_rows)).round(1),
            "lactate": rng.gamma(2, 0.9, n_rows).round(1),
            "pressure": rng.normal(128, 21, n_rows).round(),
            "bmi": rng.lognormal(3.3, 0.18, n_rows).round(1),
            "admissions": rng.poisson(np.exp(0.4 * frailty)),
            "diabetes": (frailty + rng.normal(0, 2, n_rows) > 1.7) * 1,
            "smoking": rng.choice(["never", "former", "current"], n_rows, p=[0.5, 0.3, 0.2]),
            "unit": rng.choice([f"unit {number}" for number in range(6)], n_rows),
        }
    )
    risk = table.eval("0.04 * age + 0.006 * creatinine - 0.07 * albumin + 0.3 * lactate - 3.2")
    died = risk + 0.5 * (table.smoking == "current") + rng.logistic(size=n_rows) > 0
    table["albumin"] = table.albumin.mask(rng.random(n_rows) < 0.15)
    table.loc[0, ["lactate", "creatinine", "albumin"]] = 5.0, 160, 33  # a patient at high risk
    return table.assign(died=died * 1)


def prepared(n_rows, folder):
    """The tables, written to the folder too, and a finished analysis."""
    data, rng = ward(n_rows), np.random.default_rng(2)
    x = data.drop(columns="died")
    hazard = np.exp(0.04 * (x.age - 66) + 0.3 * (x.lactate - 2))
    ends = rng.exponential([[9], [8], [20]], (3, n_rows)) / [np.ones(n_rows), hazard, hazard**0.5]
    # A person's series counts for a hundred rows.
    people, readings = sv.examples.wearers(max(n_rows // 100, 100), seed=3)
    tables = {
        "ward": data,
        "test": ward(n_rows, 1),
        "survey": data.assign(site=rng.integers(50, size=n_rows), weight=rng.gamma(4, 9, n_rows)),
        "grades": x.assign(grade=np.digitize(np.log(hazard) + rng.logistic(size=n_rows), [-1, 1])),
        "follow_up": x.assign(end=ends.argmin(axis=0), years=ends.min(axis=0).round(2) + 0.01),
        "people": people,
        "readings": readings,
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    result = sv.analyze(data, "died")
    result.save(folder / "run.svic", include_rows=True)
    found = {"result": result, "model": result.ensemble.regression, "test": tables["test"]}
    return SimpleNamespace(folder=folder, tables=tables, data=data, x=x, **found)


def whole_process(command, folder):
    """Wall seconds and peak MB of a command, with warm caches."""
    root = str(Path(__file__).parents[1])
    environment = {**os.environ, "PYTHONPATH": root, "PYTHONDONTWRITEBYTECODE": ""}
    line = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "shapleyvic", *command.split()]
    run = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    if run.returncode:
        raise RuntimeError(f"{command}\n{run.stderr}")
    seconds, peak = run.stderr.split()[-2:]
    return round(float(seconds), 1), int(peak) // 1024


def main(words, sizes, interfaces):
    warnings.simplefilter("ignore")
    names = [name for name in FEATURES if not words or any(word in name for word in words)]
    rows = {name: {"Feature": name} for name in names}
    with tempfile.TemporaryDirectory() as top:
        states = [prepared(n, Path(tempfile.mkdtemp(dir=top))) for n in sizes]
        jobs = [
            (x, s) for x, s in product(names, states) if words or s is states[0] or x not in SLOW
        ]
        for name, state in jobs if "python" in interfaces else ():
            call, size = partial(FEATURES[name][0], state), f"{len(state.data):,}"
            seconds = measure(call, 1, warm_up=False).wall
            if state is states[0] and seconds < WARM_SECONDS:  # Imports come with the first call.
                seconds = measure(call, 1, warm_up=False).wall
            rows[name][f"Python, {size} rows"] = float(f"{seconds:.2g}")
            print(name, size, f"{seconds:.2f} s", file=sys.stderr, flush=True)
        for name, state in jobs if "command" in interfaces else ():
            if command := FEATURES[name][1]:
                seconds, peak = whole_process(command, state.folder)
                rows[name][f"Command, {len(state.data):,} rows"] = seconds
                if state is states[-1]:
                    rows[name]["Its peak MB"] = peak
        show("Wall seconds on a generated table of 12 predictors", list(rows.values()))
        if not words and "command" in interfaces:
            runs = {name: whole_process(name, top) for name in ("--help", "demo")}
            show("Start-up", [{"Command": k, "s": v[0], "Peak MB": v[1]} for k, v in runs.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="Time only features with one of these words.")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--only", choices=["python", "command"])
    given = parser.parse_args()
    main(given.words, given.rows, [given.only] if given.only else ["python", "command"])
