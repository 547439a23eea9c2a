import io
import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import shapleyvic as sv
from shapleyvic.cli import main

PREDICTORS = ["age", "sex", "smokeintensity", "cholesterol", "exercise", "wt71"]
FIXED = ["age", "sex"]
# The data alone support neither direction.
DOWN = {"smokeintensity": "down", "cholesterol": "down"}
find = partial(sv.counterfactuals.find, directions=DOWN, either_way=True)
find_each = partial(sv.counterfactuals.find_each, directions=DOWN, either_way=True)
pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")


@pytest.fixture(scope="module")
def data():
    return sv.examples.nhefs()


@pytest.fixture(scope="module")
def ensemble(data):
    return sv.sample_models(data, "death", PREDICTORS, epsilon=0, n_models=400)


@pytest.fixture(scope="module")
def patients(data, ensemble):
    risky = ensemble.regression.predict(data).between(0.31, 0.36)
    return data[risky & (data.smokeintensity >= 30)].dropna(subset=PREDICTORS)[:4]


def test_an_exact_answer_sits_on_the_edge_so_about_half_the_models_agree(data, ensemble, patients):
    found = find(ensemble, patients[:1], data, 0.3, 1, "exact", fixed=[*FIXED, "exercise"])
    assert ensemble.regression.predict(found.table)[0] == pytest.approx(0.299, abs=0.001)
    assert found.scores.share[0] == (ensemble.predict(found.table) < 0.3).mean(axis=None)
    assert 0.35 < found.scores.share[0] < 0.65


def test_robust_answers_hold_in_models_drawn_afresh(data, ensemble, patients):
    ways = DOWN | {"wt71": "down", "exercise": {"little or none": ["moderate", "much"]}}
    found = find_each(ensemble, patients, data, 0.4, 1, fixed=FIXED, directions=ways)
    table = pd.concat([f.table for f in found])
    fresh = sv.sample_models(data, "death", PREDICTORS, epsilon=0, n_models=2000, seed=1)
    assert {f.method for f in found} == {"robust"} and len(table) == 4
    assert ((fresh.predict(table) < 0.4).mean(axis=1) >= 0.95).all()
    held_out = (ensemble.predict(table).iloc[:, 1::2] < 0.4).mean(axis=1)
    assert [f.scores.share[0] for f in found] == held_out.tolist()
    assert any(len(f.changes) for f in found)


def test_the_opposite_event_mirrors_the_answer(data, ensemble, patients):
    dying = find(ensemble, patients[:1], data, (0, 0.3), 1, "exact", fixed=FIXED)
    living = find(ensemble, patients[:1], data, (0.7, 1), 1, "exact", fixed=FIXED, event=0)
    pd.testing.assert_frame_equal(dying.table, living.table)
    assert dying.scores.share[0] == living.scores.share[0]


@pytest.mark.parametrize(
    "formula, way, method",
    [
        ("death ~ age + bs(wt71, df=4) + age:smokeintensity + smokeintensity", "up", "exact"),
        ("death ~ age + wt71 * smokeintensity", "down", "descent"),
    ],
)
def test_auto_picks_a_valid_method_for_a_formula(data, patients, formula, way, method):
    model = sv.sample_models(data, formula=formula, n_models=40).regression
    patient = patients.iloc[0]
    bounds = {"wt71": (50, 100), "smokeintensity": (1, 60)}
    rows = pd.MultiIndex.from_product(
        [
            [patient.age],
            [patient.wt71, *np.arange(200, 401) / 4],
            range(1, int(patient.smokeintensity) + 1),
        ],
        names=["age", *bounds],
    ).to_frame(index=False)
    target = model.predict(patients[:1]).iloc[0] - 0.04
    gain = (rows.wt71 - patient.wt71) * (1 if way == "up" else -1)
    rows = rows[(model.predict(rows) < target) & ((gain == 0) | (gain > 1.4))]
    least = (sum(abs(rows[c] - patient[c]) / np.ptp(data[c]) for c in bounds) / 3).min()
    found = find(
        model,
        patient,
        data,
        target,
        1,
        fixed="age",
        bounds=bounds,
        directions=DOWN | {"wt71": way},
    )
    assert found.method == method and model.predict(found.table)[0] < target
    assert found.scores.distance[0] == pytest.approx(least, rel=0.02)


def test_untidy_spellings_give_the_clean_tables_answer(data, ensemble, patients):
    untidy = data.astype({"exercise": str, "cholesterol": object}).fillna({"cholesterol": "n/a"})
    untidy.loc[1000::2, "exercise"] = untidy.exercise.str.upper()
    patient = {**patients.iloc[0], "sex": f" {patients.sex.iloc[0].title()}"}
    clean = find(ensemble.regression, patients[:1], data, 0.28, fixed=FIXED)
    found = find(ensemble.regression, patient, untidy, 0.28, fixed=FIXED)
    assert len(clean.changes) and found.changes.equals(clean.changes)


def test_other_families_are_refused(data):
    ensemble = sv.sample_models(data, "wt71", ["age", "sex"], n_models=40)
    with pytest.raises(sv.DataError, match="binary outcome"):
        find(ensemble, data.iloc[0], data)


@pytest.fixture
def command(data, tmp_path):
    data.to_csv(tmp_path / "nhefs.csv", index=False)
    start = ["counterfactual", str(tmp_path / "nhefs.csv"), "--outcome", "death"]
    start += ["--predictors", ",".join(PREDICTORS), "--fixed", "age,sex", "--n-models", "100"]
    start += ["--down", ",".join(DOWN), "--either-way", ",".join(PREDICTORS)]
    return lambda *more: CliRunner().invoke(main, [*start, *map(str, more)])


def test_the_command_gives_the_librarys_answer(command, data, ensemble, patients, tmp_path):
    rules = ["--bound", "wt71=10%", "--bound", "exercise=much,moderate"]
    rules += ["--row", patients.index[0] + 1, "--target", ":0.27"]
    ran = command(*rules, "--format", "csv", "--plot", tmp_path / "changes.png")
    expected = find(
        ensemble.regression,
        patients[:1],
        data,
        0.27,
        fixed=FIXED,
        bounds={"wt71": "10%", "exercise": ["much", "moderate"]},
    )
    table = pd.read_csv(io.StringIO(ran.stdout))
    assert len(table) and table.risk.to_numpy() == pytest.approx(expected.scores.risk)
    assert "not medical advice" in ran.stderr and (tmp_path / "changes.png").stat().st_size


def test_the_command_takes_a_typed_patient(command):
    values = ["age=60", "sex=Male", "smokeintensity=40", "cholesterol=", "exercise=much", "wt71=90"]
    ran = command(*(f"--set={value}" for value in values), "--target", "0.56", "--format", "json")
    found = json.loads(ran.stdout)
    assert found["risk"] > 0.56 and found["rows"]
    assert all(row["risk"] < 0.56 and row["cholesterol"] is None for row in found["rows"])


@pytest.mark.parametrize(
    "more, message",
    [
        ([], "Name the patient"),
        (["--row", 9999], "no row 9,999"),
        (["--row", 1, "--target", "30%"], "between 0 and 1"),
        (["--row", 1, "--bound", "wt71=50-90"], "bounds of 'wt71'"),
        (["--set", "agee=3"], "Did you mean 'age'"),
    ],
)
def test_the_command_names_bad_input(command, more, message):
    ran = command(*more)
    assert ran.exit_code != 0 and message in ran.stderr


def test_selected_models_and_score_cards_reach_the_target_by_their_own_prediction(data):
    selection = sv.backward(data, "death", PREDICTORS, quiet=True)
    for model in (selection, sv.score_card(selection, quiet=True)):
        patient = data.loc[[model.predict(data).idxmax()]]
        found = find(model, patient, data, 0.3, fixed="sex")
        assert len(found.table) and (model.predict(found.table) < 0.3).all()
        assert found.scores.risk.to_numpy() == pytest.approx(model.predict(found.table))


def test_the_command_searches_where_it_cannot_solve(command, patients, monkeypatch):
    monkeypatch.setattr("shapleyvic.counterfactuals.exact._adds_up", lambda *_: False)
    found = json.loads(
        command("--row", patients.index[0] + 1, "--target", 0.27, "--format", "json").stdout
    )
    assert found["method"] == "descent" and found["rows"]
