"""Stroke and diabetes at once, on the public tables, and our NSGA-II beside pymoo's."""

from typing import Any

import moocore
import numpy as np
import pandas as pd

from benchmarks.timing import PUBLIC_DATA, measure, show
from shapleyvic import counterfactuals as cf
from shapleyvic.counterfactuals.constraints import regions
from shapleyvic.counterfactuals.diseases import JointModel

PATIENT = {
    "gender": "Female", "age": 61, "hypertension": 1, "heart_disease": 0, "ever_married": "Yes",
    "work_type": "Private", "Residence_type": "Urban", "glucose": 182, "bmi": 36.4,
    "smoking_status": "smokes", "Pregnancies": 3, "BloodPressure": 88, "SkinThickness": 35,
    "Insulin": 180, "DiabetesPedigreeFunction": 0.6,
}  # fmt: skip
RULES: dict[str, Any] = {
    "fixed": [
        "gender", "age", "heart_disease", "ever_married", "work_type", "Residence_type",
        "Pregnancies", "DiabetesPedigreeFunction",
    ],
    "bounds": {"bmi": (18.5, None)},
    "either_way": True,
    "directions": {"hypertension": "down", "smoking_status": {"smokes": "formerly smoked"}},
}  # fmt: skip


def fit_diseases(stroke: pd.DataFrame, pima: pd.DataFrame) -> dict[str, cf.Disease]:
    shared = {"Age": "age", "Glucose": "glucose", "BMI": "bmi"}
    return {
        "stroke": cf.fit_disease(
            stroke.drop(columns="id"), "stroke", rename={"avg_glucose_level": "glucose"}
        ),
        "diabetes": cf.fit_disease(pima, "Outcome", rename=shared),
    }


def pymoo_front(diseases: dict[str, cf.Disease], population: int, generations: int) -> np.ndarray:
    """The default NSGA-II on the same objectives, constraints and vectorised predictions."""
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    joint_model = JointModel(diseases, list(PATIENT), RULES)
    patient = joint_model.space.encode(pd.DataFrame([PATIENT]))
    joint_model = joint_model.for_patient(patient[0])
    region, _ = joint_model.supported(regions(joint_model.space, patient, RULES)[0])
    lower, upper = np.fmin(region.lower, region.own), np.fmax(region.upper, region.own)

    class Risks(Problem):
        def _evaluate(self, x: np.ndarray, out: dict[str, Any], **_: Any) -> None:
            points = np.repeat(patient, len(x), axis=0)
            points[:, region.free] = x
            points = region.snap(points)
            out["F"] = np.column_stack([joint_model.risks(points), region.distance(points)])

    problem = Risks(n_var=region.free.sum(), n_obj=3, xl=lower[region.free], xu=upper[region.free])
    return minimize(problem, NSGA2(pop_size=population), ("n_gen", generations), seed=0).F


def main() -> None:
    tables = (pd.read_csv(PUBLIC_DATA / name) for name in ("stroke.csv", "pima_diabetes.csv"))
    diseases = fit_diseases(*tables)
    show("Cross-validated AUC", [{"disease": n, **d.candidates} for n, d in diseases.items()])
    print(f"\n{cf.find_jointly(diseases, PATIENT, **RULES)}")

    def our_front() -> np.ndarray:
        found = cf.find_jointly(diseases, PATIENT, population=2000, generations=40, **RULES)
        return np.column_stack([found.risks, found.scores["distance"]])

    pymoo_front(diseases, 20, 2)
    timings = {
        "shapleyvic": measure(our_front, 1, warm_up=False),
        "pymoo": measure(lambda: pymoo_front(diseases, 2000, 40), 1, warm_up=False),
    }
    # Scaled to the span of the two fronts: a distant reference point would hide any difference.
    points = np.vstack([timing.value for timing in timings.values()])
    least, span = points.min(axis=0), np.ptp(points, axis=0)
    rows = [
        {
            "NSGA-II": name,
            "CPU s": timing.cpu,
            "points": len(timing.value),
            "hypervolume": moocore.hypervolume((timing.value - least) / span, ref=1.1),
        }
        for name, timing in timings.items()
    ]
    show("2,000 individuals × 40 generations", rows)


if __name__ == "__main__":
    main()
