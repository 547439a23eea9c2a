import runpy
from pathlib import Path

import moocore
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import shapleyvic as sv
from shapleyvic.counterfactuals import Disease, find_jointly, summarize_series, variables

PATIENT = {"weight": 12, "salt": 15, "smoker": "yes"}


def disease(columns, slopes, labels, seed, rename):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(0, 21, (600, len(columns))), columns=columns)
    data["smoker"] = rng.choice(labels, 600)
    odds = (data[columns] - 10) @ slopes + (data.smoker.str.lower() == "yes")
    prepare = make_column_transformer((OneHotEncoder(), ["smoker"]), remainder="passthrough")
    model = make_pipeline(prepare, LogisticRegression(max_iter=1000))
    return Disease(model.fit(data, rng.logistic(size=600) < odds), data, rename)


# Losing weight helps the heart and harms the bones.
DISEASES = {
    "heart": disease(["weight", "salt"], [0.3, 0.2], ["no", "yes"], 0, {}),
    "bones": disease(["Wt"], [-0.3], ["No", "Yes"], 1, {"Wt": "weight"}),
}


def risks_of(table):
    bones = pd.DataFrame({"Wt": table.weight, "smoker": table.smoker.str.title()})
    pairs = zip(DISEASES.values(), (table, bones), strict=True)
    return np.column_stack([d.model.predict_proba(rows)[:, 1] for d, rows in pairs])


def score(risks):
    return risks @ [0.75, 0.25] + 0.5 * risks.max(axis=1)


def searched(diseases):
    options = {"weights": {"heart": 3}, "population": 900, "generations": 20}
    return find_jointly(diseases, PATIENT, fixed=[], either_way=True, **options)


@pytest.fixture(scope="module")
def found():
    return searched(DISEASES)


def test_the_front_and_the_recommendation_match_brute_force(found):
    grid = pd.MultiIndex.from_product([range(21), range(21), ["no", "yes"]], names=PATIENT)
    rows = grid.to_frame(index=False)
    risks = risks_of(rows)
    distance = (abs(rows.weight - 12) / 20 + abs(rows.salt - 15) / 20 + (rows.smoker == "no")) / 3
    objectives = np.column_stack([risks, distance])
    ours = np.column_stack([found.risks, found.scores.distance])
    assert found.risks.to_numpy() == pytest.approx(risks_of(found.table))
    assert moocore.is_nondominated(np.delete(ours, [found.recommended, *found.smaller], 0)).all()
    assert moocore.hypervolume(ours, ref=1) > 0.999 * moocore.hypervolume(objectives, ref=1)

    now = risks_of(pd.DataFrame([PATIENT]))
    safe = (risks <= now + 1e-12).all(axis=1)
    best = np.where(safe, score(risks), np.inf).argmin()
    assert found.table.loc[found.greatest].tolist() == rows.iloc[best].tolist()

    enough = safe & (now - risks >= 0.75 * (now - risks[best])).all(axis=1)
    moves = np.column_stack([(rows.weight - 12) / 10, (rows.salt - 15) / 10, rows.smoker == "no"])
    burden = (moves**2 + 0.1 * (moves != 0)).sum(axis=1)
    assert found.recommendation.tolist() == rows[enough].iloc[burden[enough].argmin()].tolist()
    assert found.scores.distance[found.recommended] < found.scores.distance[found.greatest]


def test_one_diseases_best_harms_the_other_but_the_recommendation_does_not(found):
    table = found.comparison
    assert found.table.iloc[0].to_dict() == PATIENT
    assert table.bones["best for heart"] > table.bones["now"]
    assert (table.loc["recommended"] <= table.loc["now"]).all()
    assert len(found.plot_front().collections[0].get_offsets()) == len(found.table)


def test_the_order_of_the_diseases_does_not_matter(found):
    swapped = dict(reversed(DISEASES.items()))
    other = searched(swapped)
    assert str(other.recommendation.tolist()).lower() == str(found.recommendation.tolist())


def test_with_everything_fixed_the_front_is_the_patient():
    found = find_jointly(
        DISEASES, PATIENT, fixed=PATIENT, population=10, generations=2, either_way=True
    )
    assert len(found.table) == 1 and "no change" in str(found)


def test_the_variables_are_the_union_under_the_patients_names():
    table = variables(DISEASES, {"weight": "12", "smoker": "YES"})
    assert table.value.tolist() == [12, None, "yes"]
    assert table.index.tolist() == list(PATIENT)
    assert table.loc["weight", ["low", "maximum", "step"]].tolist() == [0, 20, 1]
    assert table.choices.tolist() == [None, None, ["no", "yes"]]


def test_shared_columns_in_different_units_are_refused():
    bones = DISEASES["bones"]
    grams = Disease(bones.model, bones.data.assign(Wt=1000 + bones.data.Wt), bones.rename)
    with pytest.raises(sv.DataError, match="'weight' in common"):
        find_jointly({**DISEASES, "bones": grams}, PATIENT, fixed=[], either_way=True)


def test_the_stroke_and_diabetes_example(public_table, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.syspath_prepend(root)
    example = runpy.run_path(str(root / "benchmarks" / "diseases.py"))
    diseases = example["fit_diseases"](
        public_table("stroke.csv"), public_table("pima_diabetes.csv")
    )
    for fitted in diseases.values():
        assert fitted.chosen == "logistic regression" and 0.8 < fitted.candidates.iloc[0] < 0.87
    patient, rules = example["PATIENT"], example["RULES"]
    found = find_jointly(diseases, patient, population=100, generations=10, **rules)
    now, greatest = found.risks.loc[0], found.risks.loc[found.greatest]
    assert (now - found.comparison.loc["recommended"] >= 0.74 * (now - greatest)).all()
    advice = found.recommendation
    assert advice.hypertension == 0 and 90 < advice.glucose < 140 and 24 < advice.bmi < 33
    assert (found.table.BloodPressure == 88).all() and (found.table.Insulin == 180).all()
    assert (found.table[rules["fixed"]] == pd.Series(patient)[rules["fixed"]]).all(axis=None)
    assert found.table.glucose.between(67, 197).all() and found.table.bmi.between(18.5, 53).all()


def test_gaps_in_a_wearables_series_are_filled_forward():
    times = pd.Timestamp("2025-03-01") + pd.to_timedelta([0, 1, 2, 3, 6, 7, 8], "min")
    series = pd.DataFrame({"at": times.astype(str), "pulse": [None, 60, None, 80, 100, 100, 60]})
    filled = pd.Series([60, 60, 80, 80, 80, 100, 100, 60])
    entropy = -2 * 3 / 8 * np.log2(3 / 8) - 2 / 8 * np.log2(2 / 8)
    expected = {"pulse_mean": filled.mean(), "pulse_sd": filled.std(), "pulse_entropy": entropy}
    assert summarize_series(series[::-1], time="at").to_dict() == pytest.approx(expected)
    assert summarize_series(filled.rename("pulse")).to_dict() == pytest.approx(expected)


def test_smaller_changes_raise_no_risk_and_give_their_share_of_the_benefit(found):
    risks = risks_of(found.table)
    fall = score(risks)[0] - score(risks)
    assert found.scores.benefit.to_numpy() == pytest.approx(fall / fall[found.greatest])
    assert (risks[found.smaller] <= risks[0] + 1e-12).all()
    benefits = found.scores.benefit[found.smaller]
    assert benefits.between(0.25, found.scores.benefit[found.recommended]).all()
    assert f"\n{found.smaller[0]}. " in str(found)

    stuck = find_jointly(
        DISEASES, PATIENT, fixed=list(PATIENT), population=10, generations=1, either_way=True
    )
    assert stuck.smaller == [] and stuck.scores.benefit.tolist() == [0]
