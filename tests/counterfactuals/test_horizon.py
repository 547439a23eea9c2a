"""Counterfactuals of a Cox model's risk by a time."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import shapleyvic as sv
from shapleyvic.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")
cf = sv.counterfactuals
PATIENT = {"bmi": 33, "sbp": 160, "frailty": 50, "centre": "A"}


@pytest.fixture(scope="module")
def data():
    """Frailty only hastens death. Centre B has fewer relapses, and C's follow-up is short."""
    rng, n = np.random.default_rng(0), 1500
    bmi, sbp, frailty = rng.normal([27, 135, 50], [4, 15, 10], (n, 3)).round().T
    centre = rng.choice(["A", "B", "C"], n)
    relapse = rng.exponential(10 * np.exp((27 - bmi) / 8 + (135 - sbp) / 40 + (centre == "B")))
    death = rng.exponential(12 * np.exp((50 - frailty) / 10))
    times = np.array([np.where(centre == "C", 2, 8), relapse, death])
    columns = {"bmi": bmi, "sbp": sbp, "frailty": frailty, "centre": centre}
    return pd.DataFrame(
        columns | {"years": times.min(axis=0).round(1), "end": times.argmin(axis=0)}
    )


def models(data, competing):
    keywords = {"time": "years", "event": 1, "strata": "centre", "n_models": 100}
    return sv.sample_models(data, "end", competing=competing, **keywords)


def test_the_exact_answer_is_the_nearest_of_all(data):
    model = models(data, "none").regression
    bounds = {"bmi": (20, 33), "sbp": (110, 160)}
    found = cf.find(
        model, PATIENT, data, 0.5, horizon=5, change=list(bounds), bounds=bounds, either_way=True
    )
    assert found.method == "exact" and "by years 5" in str(found)
    assert_allclose(found.scores["risk"], model.predict(found.table, 5))
    grid = pd.DataFrame(
        [PATIENT | {"bmi": a, "sbp": b} for a in range(20, 34) for b in range(110, 161)]
    )
    spans = data.query("centre != 'C'")[list(bounds)].agg(np.ptp)
    efforts = [
        ((rows[list(bounds)] - [33, 160]).abs() / spans).sum(axis=1) for rows in (grid, found.table)
    ]
    assert efforts[1].min() == pytest.approx(efforts[0][model.predict(grid, 5) < 0.5].min())


@pytest.mark.parametrize("method", ["auto", "descent", "nice"])
def test_no_answer_hastens_death_or_changes_the_stratum(data, method):
    ensemble = models(data, 2)
    frail = ensemble.regression.predict(pd.DataFrame([PATIENT | {"frailty": 75}]), 5)
    assert frail[0] < 0.45  # so frailty alone would do it
    found = cf.find(
        ensemble, PATIENT, data, 0.45, method=method, horizon=5, fixed=[], either_way=True
    )
    assert len(found.table) and set(found.changes["variable"]) <= {"bmi", "sbp"}
    assert_allclose(found.scores["risk"], ensemble.regression.predict(found.table, 5))


def test_a_move_that_trades_relapse_for_death_is_left_alone(data):
    trading = data.assign(bmi=data["bmi"] - data["frailty"]).drop(columns="frailty")
    trading["bmi"] += 50 + 6 * (data["end"] == 1)
    model, patient = models(trading, 2).regression, PATIENT | {"bmi": 15, "sbp": 110}
    assert model.summary()["lower"]["bmi"] > 1
    risk = model.predict(pd.DataFrame([patient]), 5)[0]
    assert cf.find(
        model, patient, trading, 0.8 * risk, horizon=5, change="bmi", either_way=True
    ).table.empty
    told = {"change": "bmi", "directions": {"bmi": "down"}}
    assert len(
        cf.find(model, patient, trading, 0.8 * risk, horizon=5, either_way=True, **told).table
    )


def test_the_other_searches_take_a_horizon(data):
    model = models(data, 2).regression
    unknown = cf.find(
        model, PATIENT | {"frailty": None}, data, 0.45, horizon=5, fixed=[], either_way=True
    )
    assert (unknown.scores["risk"] < 0.45).all() and len(unknown.table)
    cohort = cf.study(
        model, data.query("centre == 'A'")[:4], data, 0.3, "auto", horizon=5, fixed=[]
    )
    assert cohort.rows["valid"].any()
    joint = cf.find_jointly(
        {"relapse": cf.Disease(model, data, horizon=5)}, PATIENT, fixed=[], either_way=True
    )
    assert set(joint.changes["variable"]) <= {"bmi", "sbp"}


def test_the_command_needs_and_takes_a_horizon(data, tmp_path):
    data.to_csv(tmp_path / "rows.csv", index=False)
    options = "--outcome end --event 1 --time years --competing 2 --strata centre --n-models 60"
    options += " --set bmi=33 --set sbp=160 --set frailty=50 --set centre=A --change bmi --down bmi"
    command = ["counterfactual", str(tmp_path / "rows.csv"), *options.split()]
    assert "Set --horizon" in CliRunner().invoke(main, command).output
    risk = models(data, 2).regression.predict(pd.DataFrame([PATIENT]), 5)[0]
    assert f"Risk now {risk:.3f}" in CliRunner().invoke(main, [*command, "--horizon", "5"]).output


def test_one_patient_with_an_unknown_value_is_explained_at_a_horizon(data):
    ensemble = models(data, 2)
    whole, holed = (sv.explain_patient(ensemble, PATIENT | x, 5) for x in ({}, {"sbp": None}))
    assert whole.optimum == pytest.approx(
        ensemble.regression.predict(pd.DataFrame([PATIENT]), 5)[0]
    )
    assert 0 < holed.optimum < whole.optimum
