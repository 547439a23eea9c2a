"""The series model in validation, counterfactuals, analyses and on the command line."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

import shapleyvic as sv
from shapleyvic.classifiers import SeriesClassifier, join_series
from shapleyvic.cli import main

COLUMNS = ["age", "sex", "weight", "pulse"]


@pytest.fixture(scope="module")
def tables():
    return sv.examples.wearers(500, seed=2)


@pytest.fixture(scope="module")
def rows(tables):
    data = join_series(*tables, "person", "time")
    return data[:150], data[150:]


@pytest.fixture(scope="module")
def model(rows):
    return SeriesClassifier().fit(rows[0][COLUMNS], rows[0]["ill"])


def test_validation_foretells_the_auc_of_new_people(model, rows):
    train, test = rows
    truth = roc_auc_score(test["ill"], model.predict_risk(test))
    internal = sv.validate(model, train=train, outcome="ill", repeats=10).summary().loc["auc"]
    assert internal["lower"] < truth < internal["upper"]
    assert internal["estimate"] < internal["apparent"]
    external = sv.validate(model, test, outcome="ill", repeats=10).summary().loc["auc"]
    assert external["estimate"] == pytest.approx(truth)


@pytest.mark.parametrize("method", ["auto", "nice", "moc"])
def test_counterfactuals_hold_a_new_patients_series_still(model, rows, method):
    train, test = rows
    patient = test[COLUMNS].iloc[np.abs(model.predict_risk(test) - 0.55).argmin()]
    found = sv.counterfactuals.find(
        model, patient.to_dict(), train, 0.45, fixed="sex", method=method, either_way=True
    )
    assert found.risk == pytest.approx(model.predict_risk(patient)[0])
    assert len(found.table) and all(cell is patient["pulse"] for cell in found.table["pulse"])
    assert (model.predict_risk(found.table) <= 0.45).all() and "pulse" not in str(found)


def test_a_series_cannot_be_freed_and_stays_when_other_values_are_unknown(model, rows):
    train, test = rows
    with pytest.raises(sv.DataError, match="held still"):
        sv.counterfactuals.find(model, test.iloc[0], train, 0.3, change="pulse", either_way=True)
    patients = test[:3].assign(sex=None)
    found = sv.counterfactuals.find_each(
        model, patients, train, 0.3, change="weight", either_way=True
    )
    np.testing.assert_allclose(
        [each.risk for each in found], model.predict_risk(patients), atol=0.03
    )


def test_commands_take_the_long_table_as_a_second_file(tables, model, rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people, readings = tables
    people[:150].to_csv("people.csv", index=False)
    people[150:220].to_csv("new.csv", index=False)
    readings[readings["person"] <= 220].to_csv("readings.csv", index=False)
    given = "people.csv --outcome ill --series readings.csv --person person --series-time time"
    expected = roc_auc_score(rows[1]["ill"][:70], model.predict_risk(rows[1][:70]))

    def last_row(command, **wanted):
        run = CliRunner().invoke(main, f"{command} {given} --test new.csv --format json")
        assert run.exit_code == 0, run.stderr
        return [row for row in json.loads(run.stdout)["rows"] if wanted.items() <= row.items()][-1]

    assert last_row("compare --n-models 50", model="series")["auc"] == pytest.approx(expected)
    assert last_row("validate --repeats 10", metric="auc")["estimate"] == pytest.approx(expected)
    run = CliRunner().invoke(main, f"analyze {given} --n-models 5 --plots plots --format json")
    assert run.exit_code == 0, run.stderr
    assert sorted(row["variable"] for row in json.loads(run.stdout)["rows"]) == sorted(COLUMNS)
    leaky = CliRunner().invoke(main, f"compare {given} --test people.csv")
    assert leaky.exit_code == 1 and "one row" in leaky.stderr


def test_several_diseases_read_the_patients_own_series(model, rows):
    train, patient = rows[0], rows[1][COLUMNS].iloc[0]
    first = sv.counterfactuals.Disease(model, train)
    settings = {"change": "weight", "population": 20, "generations": 2}
    with pytest.raises(sv.DataError, match="rename"):
        sv.counterfactuals.find_jointly(
            {"a": first, "b": first}, patient, either_way=True, **settings
        )
    second = sv.counterfactuals.Disease(model, train[::-1], rename={"pulse": "watch"})
    wearer = {**patient, "watch": patient["pulse"]}
    found = sv.counterfactuals.find_jointly(
        {"a": first, "b": second}, wearer, either_way=True, **settings
    )
    np.testing.assert_allclose(found.comparison.loc["now"], model.predict_risk(patient)[0])


def test_an_analysis_takes_the_series_as_one_variable(rows, tmp_path):
    data = rows[1]
    rng = np.random.default_rng(0)
    data = data.assign(other=rng.permutation(data["pulse"].to_numpy()))
    result = sv.analyze(data, "ill", model=SeriesClassifier(), n_models=5)
    verdicts = result.summary()["verdict"]
    assert (
        verdicts["pulse"] == "important" and "important" not in verdicts[["other", "sex"]].tolist()
    )
    assert sv.load(result.save(tmp_path / "run.svic")).summary()["verdict"].equals(verdicts)
