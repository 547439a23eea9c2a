"""A patient's blanks, impossible values and mistakes of units, in searches and in explanations."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import shapleyvic as sv
from shapleyvic import counterfactuals as cf

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")


def true_risk(age, glucose, smoker):
    return expit(-1.5 + 0.05 * (age - 60) + 0.025 * (glucose - 120) + 1.2 * smoker)


def cohort(n=4000):
    """BMI does nothing, but goes unrecorded more often in those with the event."""
    rng = np.random.default_rng(0)
    glucose = rng.normal(120, 20, n).round()
    age = (60 + 0.3 * (glucose - 120) + rng.normal(0, 8, n)).round()
    data = pd.DataFrame({"age": age, "glucose": glucose, "smoker": rng.integers(2, size=n)})
    data["y"] = 1 * (rng.random(n) < true_risk(**data))
    unrecorded = rng.random(n) < 0.01 + 0.08 * data.y
    return data.assign(bmi=np.where(unrecorded, np.nan, rng.normal(28, 3, n).round(1)))


DATA = cohort()
MODELS = sv.sample_models(DATA, "y", n_models=200)
MODEL = MODELS.regression
PATIENT = {"age": 62, "glucose": 140, "smoker": 0, "bmi": 28}


def find(patient, target=0.2, model=MODEL, **keywords):
    return cf.find(model, patient, DATA, target, change="glucose", either_way=True, **keywords)


def jointly(patient):
    diseases = {"y": cf.Disease(MODEL, DATA)}
    return cf.find_jointly(
        diseases, patient, change="glucose", population=20, generations=2, either_way=True
    )


@pytest.fixture(scope="module")
def rowless(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "result.svic"
    sv.explain(MODELS).save(path)
    loaded = sv.load(path)
    assert loaded.ensemble.regression.data is None
    return loaded


def test_a_blank_is_not_read_as_unrecorded_in_the_study(rowless):
    blank, known = {**PATIENT, "bmi": None}, MODEL.predict(PATIENT).item()
    assert MODEL.predict(blank).item() > known + 0.3
    risks = [find(blank).risk, jointly(blank).risks.y[0]]
    risks += [sv.explain_patient(models, blank).optimum for models in (MODELS, rowless)]
    assert risks == pytest.approx([known] * 4, abs=0.01)

    columns = list(PATIENT)
    boosting = HistGradientBoostingClassifier(max_iter=20, max_depth=2).fit(DATA[columns], DATA.y)
    given = find(PATIENT, model=boosting).risk
    assert find(blank, model=boosting).risk == pytest.approx(given, abs=0.03)


def test_the_risk_and_its_range_match_the_true_distribution_of_the_unknown(rowless):
    ages = 66 + 8 * np.random.default_rng(0).standard_normal(20_000)
    truth = MODEL.predict(pd.DataFrame({**PATIENT, "age": ages}))
    expected = [truth.mean(), *truth.quantile([0.025, 0.975])]
    blank = {**PATIENT, "age": None}
    found, front = find(blank), jointly(blank)
    assert [found.risk, *found.risk_range] == pytest.approx(expected, abs=0.04)
    assert [front.risks.y[0], *front.risk_range.loc["y"]] == pytest.approx(expected, abs=0.04)
    assert "not known" in str(found).splitlines()[0] and "Risk of y now" in str(front)
    for models in (MODELS, rowless):
        told = sv.explain_patient(models, blank)
        assert [told.optimum, *told.plausible] == pytest.approx(expected, abs=0.04)
        assert "not known" in told.describe()


@pytest.mark.parametrize("method", ["exact", "descent", "robust"])
def test_an_unknown_value_stays_still_while_others_change(method):
    # Filled in anew, the age would fall with the glucose, and half of the gain would be false.
    found = find({**PATIENT, "age": None}, model=MODELS, method=method)
    assert found.method == method and found.table.age.isna().all()
    ages = 66 + 8 * np.random.default_rng(0).standard_normal(20_000)
    after = MODEL.predict(pd.DataFrame({**PATIENT, "age": ages, "glucose": found.table.glucose[0]}))
    assert found.scores.risk[0] == pytest.approx(after.mean(), abs=0.015)
    assert found.scores.risk_low[0] < found.scores.risk[0] < found.scores.risk_high[0]
    if method == "exact":
        next_step = found.table.glucose[0] + 1
        assert find({**PATIENT, "age": None}, bounds={"glucose": (next_step, None)}).table.empty


def test_patients_with_and_without_blanks_get_the_answers_they_get_alone():
    patients = pd.DataFrame([{**PATIENT, "age": None}, PATIENT, {**PATIENT, "bmi": None}])
    together = cf.find_each(MODEL, patients, DATA, 0.2, change="glucose", either_way=True)
    assert list(map(str, together)) == [str(find(patients[i : i + 1])) for i in range(3)]


def test_no_risk_is_given_when_most_of_what_matters_is_unknown(rowless):
    blank = {**PATIENT, "age": None, "glucose": None}
    found = find(blank)
    assert np.isnan(found.risk) and found.table.empty and found.reason.columns == ("age", "glucose")
    with pytest.raises(sv.DataError, match="Too little is known"):
        jointly(blank)
    for models in (MODELS, rowless):
        told = sv.explain_patient(models, blank)
        assert told.prediction.isna().all() and str(told).startswith("Too little is known")
    study = cf.study(MODEL, pd.DataFrame([blank, PATIENT]), DATA, 0.2, "auto", change="glucose")
    assert study.rows.sort_values("patient").valid.tolist() == [False, True]


ENTRY_POINTS = [find, jointly, lambda patient: sv.explain_patient(MODELS, patient)]


@pytest.mark.parametrize("call", ENTRY_POINTS)
@pytest.mark.parametrize("wrong", [{"bmi": -5}, {"bmi": 0}, {"smoker": 0.5}, {"age": -1}])
def test_impossible_values_are_errors(call, wrong):
    with pytest.raises(sv.DataError, match=f"'{next(iter(wrong))}'.*empty"):
        call(PATIENT | wrong)


@pytest.mark.parametrize("call", ENTRY_POINTS)
def test_other_units_are_flagged_beside_the_risk(call):
    lines = str(call({**PATIENT, "glucose": 7.8})).splitlines()
    assert any("glucose is 7.8" in line and "units" in line for line in lines[:6])
    assert "units" not in str(call({**PATIENT, "glucose": DATA.glucose.max() + 3}))


@pytest.mark.parametrize("dtype", ["float32", "Float64", "float64[pyarrow]", object])
def test_the_way_numbers_are_stored_changes_no_answer(dtype):
    patient, stored = pd.DataFrame([PATIENT | {"bmi": 27.3}]), DATA.astype({"bmi": dtype})
    rules = {"change": "glucose", "either_way": True}
    plain = cf.find(MODEL, patient, DATA, 0.2, **rules)
    found = cf.find(MODEL, patient.astype({"bmi": dtype}), stored, 0.2, **rules)
    assert found.table["bmi"].tolist() == [27.3]
    pd.testing.assert_frame_equal(found.table, plain.table)
    pd.testing.assert_frame_equal(found.scores, plain.scores)


def test_a_faulty_column_of_the_data_is_named():
    rules = {"change": "glucose", "either_way": True}
    with pytest.raises(sv.DataError, match="'age' holds infinite"):
        cf.find(MODEL, PATIENT, DATA.assign(age=np.inf), **rules)
    with pytest.raises(sv.DataError, match="2 columns are named 'age'"):
        cf.find(MODEL, PATIENT, pd.concat([DATA, DATA["age"]], axis=1), **rules)
