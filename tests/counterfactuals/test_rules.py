"""Nothing changes unasked, and no answer leads to a value that only means "not known"."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LogisticRegression

import shapleyvic as sv
from shapleyvic import counterfactuals as cf
from shapleyvic.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")
PATIENT = {"age": 60, "cigarettes": 20}


def smokers(share_of_zeros=0.55, n=1500):
    rng = np.random.default_rng(0)
    daily = np.where(rng.random(n) < share_of_zeros, 0, rng.integers(5, 41, n))
    data = pd.DataFrame({"age": rng.integers(40, 80, n), "cigarettes": daily})
    return data.assign(y=1 * (rng.logistic(size=n) < -2 + 0.03 * (data.age - 60) + 0.1 * daily))


DATA = smokers()
MODEL = sv.fit_regression(DATA, "y")


def jointly(model, predictors=None, **rules):
    diseases = {"y": cf.Disease(model, DATA, predictors=predictors)}
    return cf.find_jointly(
        diseases, PATIENT, population=20, generations=2, either_way=True, **rules
    ).table


ENTRY_POINTS = {
    "find": lambda model, **k: cf.find(model, PATIENT, DATA, 0.3, either_way=True, **k).table,
    "find_each": lambda model, **k: (
        cf.find_each(model, PATIENT, DATA, 0.3, either_way=True, **k)[0].table
    ),
    "study": lambda model, **k: cf.study(model, PATIENT, DATA, 0.3, "auto", **k).changed,
    "find_jointly": jointly,
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_every_entry_point_asks_what_can_change(name):
    call = ENTRY_POINTS[name]
    for rules in ({}, {"directions": {"cigarettes": "down"}}):
        with pytest.raises(sv.DataError, match=r"Set change.*'age', 'cigarettes'"):
            call(MODEL, **rules)
    found = call(MODEL, change="cigarettes")
    assert len(found) and (found.age == (False if name == "study" else 60)).all()
    pd.testing.assert_frame_equal(found, call(MODEL, fixed="age"))


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_every_entry_point_asks_for_an_arrays_columns(name):
    call, order = ENTRY_POINTS[name], ["cigarettes", "age"]
    unnamed = LogisticRegression().fit(DATA[order].to_numpy(), DATA.y)
    with pytest.raises(sv.DataError, match="as predictors"):
        call(unnamed, fixed="age")
    expected = call(LogisticRegression().fit(DATA[order], DATA.y), fixed="age")
    pd.testing.assert_frame_equal(call(unnamed, fixed="age", predictors=order), expected)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"change": "cigarete"}, "Did you mean 'cigarettes'"),
        ({"change": "age", "fixed": "age"}, "Choose one"),
        ({"change": "age", "bounds": {"cigarettes": (0, 5)}}, "'cigarettes'.*not free"),
    ],
)
def test_rules_that_contradict_each_other_are_refused(rules, message):
    with pytest.raises(sv.DataError, match=message):
        cf.find(MODEL, PATIENT, DATA, either_way=True, **rules)


def test_the_command_asks_what_can_change(tmp_path):
    DATA.to_csv(tmp_path / "a.csv", index=False)
    command = ["counterfactual", str(tmp_path / "a.csv"), "--outcome", "y", "--n-models", "40"]
    command += ["--set", "age=60", "--set", "cigarettes=20", "--target", "0.3"]
    refused = CliRunner().invoke(main, command)
    assert refused.exit_code and all(x in refused.stderr for x in ("--change", "--fixed", "'age'"))
    answered = CliRunner().invoke(main, [*command, "--change", "Cigarettes"]).stdout
    assert "cigarettes 20 →" in answered and "age 60" not in answered


@pytest.mark.parametrize("share_of_zeros", [0.04, 0.55, 0.9])
@pytest.mark.parametrize("name", ["cigarettes", "insulin_dose"])
def test_none_is_a_goal(name, share_of_zeros):
    data = smokers(share_of_zeros).rename(columns={"cigarettes": name})
    model = sv.fit_regression(data, "y")
    target = model.predict({"age": 60, name: 0.5}).item()
    found = cf.find(model, {"age": 60, name: 20}, data, target, change=name, either_way=True)
    assert found.table[name].tolist() == [0]


@pytest.mark.parametrize(("name", "share"), [("SkinThickness", 0.3), ("x", 0.03)])
def test_a_zero_for_not_measured_is_a_goal_only_on_request(name, share):
    data = smokers(share)
    data[name] = data.pop("cigarettes").map(lambda value: value and value + 60)
    model, patient = sv.fit_regression(data, "y"), {"age": 60, name: 80}
    target = model.predict({"age": 60, name: 30}).item()
    found = cf.find(model, patient, data, target, change=name, either_way=True)
    assert found.table.empty and "not measured" in found.notes[0]
    assert len(
        cf.find(
            model, patient, data, target, change=name, bounds={name: (0, None)}, either_way=True
        ).table
    )


def test_a_diseases_model_gives_non_smokers_their_own_risk():
    risk = cf.fit_disease(DATA, "y").model.predict(DATA)
    none = DATA.cigarettes == 0
    assert risk[none].mean() == pytest.approx(DATA.y[none].mean(), abs=0.03)


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize(
    ("label", "is_goal"),
    [
        *((x, False) for x in ("Not available", "NOT_STATED", "Don't know/Not sure", "Refused")),
        *((x, False) for x in ("Prefer not to say", "9. Unknown", "Unknown if ever smoked")),
        *((x, True) for x in ("None", "Not at all", "Declined a lot", "Never/Unknown")),
    ],
)
def test_a_non_answer_is_no_goal(label, is_goal, one_hot):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"smoker": rng.choice(["Current", "Former", label], 600)})
    y = rng.logistic(size=600) < data.smoker.map({"Current": 0.4, "Former": -0.4, label: -2.5})
    patient = data.smoker == "Current"
    data = pd.get_dummies(data) if one_hot else data
    model = (
        LogisticRegression().fit(data, y) if one_hot else sv.fit_regression(data.assign(y=y), "y")
    )
    found = cf.find(model, data[patient][:1], data, 0.25, change="smoker", either_way=True)
    assert found.changes.after.tolist() == [label] * is_goal
