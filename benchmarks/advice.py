"""Advice for the 20 highest risks of three tables, with only what a patient can alter set free.

It counts the patients who can cut their odds by a third, under the optimal model and robustly.
With the argument `print`, it also prints every answer, to be read.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import pandas as pd

import shapleyvic as sv
from benchmarks.timing import PUBLIC_DATA, show

PATIENTS = 20
KEPT_ODDS = 2 / 3
Question = tuple[str, pd.DataFrame, str, dict[str, Any], dict[str, Any]]


def questions() -> Iterator[Question]:
    """Each table with its outcome, what is free, and the rules that a clinician would add."""
    free = ["smokeintensity", "exercise", "active", "alcoholfreq", "wt71", "cholesterol", "hbp"]
    known: dict[str, Any] = {
        "smokeintensity": "down",
        "cholesterol": "down",
        "hbp": "down",
        "exercise": {"little or none": ["moderate", "much"], "moderate": "much"},
        "active": {"inactive": "moderately active"},
        "alcoholfreq": {"almost daily": "2-3 times a week"},
    }
    yield (
        "NHEFS",
        sv.examples.nhefs(),
        "death",
        {"change": free},
        {"directions": known, "bounds": {"cholesterol": (150, None)}},
    )

    stroke = pd.read_csv(PUBLIC_DATA / "stroke.csv").drop(columns="id")
    free = ["hypertension", "avg_glucose_level", "bmi", "smoking_status"]
    known = dict.fromkeys(free[:2], "down") | {"smoking_status": {"smokes": "formerly smoked"}}
    yield (
        "Stroke",
        stroke,
        "stroke",
        {"change": free},
        {"directions": known, "bounds": {"avg_glucose_level": (85, None)}},
    )

    brfss = pd.read_csv(PUBLIC_DATA / "brfss_2020_heart.csv.gz")
    free = ["BMI", "Smoking", "AlcoholDrinking", "PhysicalActivity", "SleepTime"]
    known = {"BMI": "down", "Smoking": "down", "AlcoholDrinking": "down", "PhysicalActivity": "up"}
    yield (
        "BRFSS",
        brfss,
        "HeartDisease",
        {"change": free},
        {"directions": known, "bounds": {"BMI": (22, None)}},
    )


def main(printing: bool = False) -> None:
    warnings.simplefilter("ignore", sv.DataNote)
    rows = []
    for title, data, outcome, rules, known in questions():
        models = sv.sample_models(data, outcome)
        patients = data.loc[models.regression.predict(data).nlargest(PATIENTS).index]
        for given, more in (("none", {}), ("a clinician's", known)):
            asked = {"either_way": True} | rules | more
            counts = {"optimal model": 0, "robust": 0}
            starts = sv.counterfactuals.find_each(models.regression, patients, data, 1, **asked)
            for now, (label, patient) in zip(starts, patients.iterrows(), strict=True):
                odds = KEPT_ODDS * now.risk / (1 - now.risk)
                target = round(odds / (1 + odds), 3)
                for name, model in zip(counts, (models.regression, models), strict=True):
                    found = sv.counterfactuals.find(model, patient, data, target, **asked)
                    counts[name] += not found.table.empty
                    if printing:
                        print(f"\n{title}, row {label}, rules: {given}\n{found}")
            rows.append({"table": title, "more rules": given, **counts})
    show(f"Of the {PATIENTS} highest risks, those who can cut their odds by a third", rows)


if __name__ == "__main__":
    main("print" in sys.argv)
