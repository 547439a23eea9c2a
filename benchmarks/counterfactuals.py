"""Counterfactuals beside DiCE, NICEx and pymoo, and a study of a balanced BRFSS cohort.

Name parts to run only those: nice, dice, diseases, cohort, advice. Each tool reads the table
once for the 20 patients, within its time; "from scratch" reads it again for every patient.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import BernoulliNB
from sklearn.svm import LinearSVC

from benchmarks import advice, diseases
from benchmarks.peer_models import classifier
from benchmarks.timing import PUBLIC_DATA, measure, show
from shapleyvic import counterfactuals as cf
from shapleyvic.counterfactuals.candidates import with_preparation
from shapleyvic.counterfactuals.describing import describe

PATIENTS = 20
ROUNDS = {"logistic": 9, "forest": 3}
# Each table's file, outcome, unused columns, and the columns that are fixed beside DiCE.
TABLES = {
    "Pima": ("pima_diabetes.csv", "Outcome", [], ["Age", "Pregnancies"]),
    "Stroke": ("stroke.csv", "stroke", ["id"], ["gender", "ever_married"]),
    "COMPAS": ("compas.csv", "y", ["train_test"], []),
    "Heart failure": ("heart_failure.csv", "DEATH_EVENT", ["time"], []),
}


def gower(answers: pd.DataFrame, patients: pd.DataFrame, train: pd.DataFrame) -> pd.Series:
    numbers = train.select_dtypes("number")
    parts = (answers != patients).astype(float)
    moved = (answers[numbers.columns].astype(float) - patients[numbers.columns]).abs()
    parts[numbers.columns] = moved / (numbers.max() - numbers.min())
    return parts.mean(axis=1)


@contextlib.contextmanager
def nice(job: "Job", fitted_on: str, folder: Path) -> Iterator[Callable[[], list[float]]]:
    """A call that gives NICEx's CPU seconds, set up once and from scratch.

    NICEx needs numpy<2, so uv gives it its own environment.
    """
    packages = ["NICEx", "numpy<2", f"scikit-learn=={sklearn.__version__}"]
    command = ["uv", "run", "--quiet", "--no-project", "--isolated", "--python", "3.11"]
    command += [f"--with={package}" for package in packages]
    command += ["python", "-m", "benchmarks.nice_peer", str(folder), job.kind, fitted_on]
    job.train.assign(y=job.y).to_csv(folder / "train.csv", index=False)
    job.patients.to_csv(folder / "patients.csv", index=False)
    one_thread = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # as `measure` does
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, env=one_thread, text=True) as peer:

        def one_round() -> list[float]:
            print(file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        yield one_round


def dice(
    model: Any, train: pd.DataFrame, y: pd.Series, patients: pd.DataFrame, fixed: list[str]
) -> pd.DataFrame:
    """DiCE's random search, within our default bounds."""
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    variables = describe(train)
    numbers = [v.name for v in variables if v.levels is None]
    permitted = {
        v.name: [v.low, v.high] if v.levels is None else list(v.levels[v.choices.astype(int)])
        for v in variables
        if v.name not in fixed
    }
    data = dice_ml.Data(dataframe=train.assign(y=y), continuous_features=numbers, outcome_name="y")
    explainer = dice_ml.Dice(data, dice_ml.Model(model, backend="sklearn"), method="random")
    answers = []
    for _, patient in patients.groupby(level=0):
        unknown = [
            v.name
            for v in variables
            if v.encode(patient)[0] in v.missing_codes and v.name in permitted
        ]
        ranges = {name: ends for name, ends in permitted.items() if name not in unknown}
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            try:
                found = explainer.generate_counterfactuals(
                    patient, 1, 0, features_to_vary=[*ranges], permitted_range=ranges, random_seed=0
                ).cf_examples_list[0]
            except UserConfigValidationException:
                answers.append(patient)
                continue
        rows = (
            found.final_cfs_df if found.final_cfs_df_sparse is None else found.final_cfs_df_sparse
        )
        answers.append(rows[train.columns])
    return pd.concat(answers, ignore_index=True)


class Job(NamedTuple):
    """A model with its rows, and the patients at the highest risk."""

    title: str
    kind: str
    model: Any
    train: pd.DataFrame
    y: pd.Series
    patients: pd.DataFrame

    @property
    def free(self) -> dict[str, Any]:
        """NICEx can neither fix, bound nor direct a column, so it is met with the same freedom."""
        anywhere = {
            name: list(x.unique()) if x.dtype == object else (x.min(), x.max())
            for name, x in self.train.items()
        }
        return {"fixed": [], "bounds": anywhere, "either_way": True}

    def quality(self, answers: Any) -> dict:
        return _quality(answers, self.model, self.patients, self.train)


def jobs(title: str) -> Iterator[Job]:
    file, outcome, unused, _ = TABLES[title]
    table = pd.read_csv(PUBLIC_DATA / file).drop(columns=unused).dropna()
    factors = list(table.select_dtypes(exclude="number"))
    table, y = table.astype(dict.fromkeys(factors, object)).drop(columns=outcome), table[outcome]
    train, test, y, _ = train_test_split(table, y, test_size=0.25, stratify=y, random_state=0)
    for kind in ("logistic", "forest"):
        model = classifier(kind, factors).fit(train, y)
        patients = test.iloc[np.argsort(-model.predict_proba(test)[:, 1], kind="stable")[:PATIENTS]]
        yield Job(f"{title}, {kind}", kind, model, train, y, patients.reset_index(drop=True))


def beside_nice() -> None:
    """Both tools get the same model and tables, and give a table back."""
    rows = []
    for job in (job for title in TABLES for job in jobs(title)):
        rows.append(_beside_nice(job, "table"))
        # scikit-learn checks an array faster than a table, which favours the tool that calls most.
        if job.train.select_dtypes(object).empty:
            rows.append(_beside_nice(job, "array"))
    show(f"CPU ms a patient, for the {PATIENTS} highest risks to below 0.5; ours and NICEx's", rows)


def _beside_nice(job: Job, fitted_on: str) -> dict[str, Any]:
    model, options = job.model, job.free | {"n": 1}
    if fitted_on == "array":
        model = classifier(job.kind, []).fit(job.train.to_numpy(float), job.y)
        options["predictors"] = list(job.train)
    singles = [job.patients[i : i + 1] for i in range(PATIENTS)]
    calls = [
        partial(cf.find_each, model, job.patients, job.train, **options),
        lambda: [cf.find(model, patient, job.train, **options) for patient in singles],
    ]
    ours = job.quality(calls[1]())
    with tempfile.TemporaryDirectory() as folder, nice(job, fitted_on, Path(folder)) as peer:
        rounds = [
            [*peer(), *(measure(call, 1, warm_up=False).cpu for call in calls)]
            for _ in range(ROUNDS[job.kind])
        ]
        theirs = job.quality(pd.read_csv(Path(folder, "answers.csv")))
    tools = ["NICEx", "NICEx, from scratch", "`find_each`", "`find`"]
    times = 1000 * pd.DataFrame(rounds, columns=tools) / PATIENTS
    ratios = times["NICEx, from scratch"] / times["`find`"]
    return {
        "": job.title,
        "Fitted on": fitted_on,
        "Rows": len(job.train),
        **times.median().round(1)[::-1],
        "`find`, times as fast": round(ratios.median(), 1),
        "Valid": f"{ours['valid']} and {theirs['valid']}",
        "Distance": f"{ours['Gower']:.3f} and {theirs['Gower']:.3f}",
    }


def beside_dice() -> None:
    rows = []
    for title in ("Pima", "Stroke"):
        for job in jobs(title):
            rules = {"fixed": TABLES[title][-1]}
            each = partial(cf.find_each, job.model, job.patients, job.train, n=1, either_way=True)
            peer = partial(dice, job.model, job.train, job.y, **rules)
            peer(job.patients[:1])
            runs = {
                "`find_each`": measure(partial(each, **rules)),
                "DiCE, random": measure(partial(peer, job.patients), 1, warm_up=False),
            }
            rows += [
                {"": job.title, "tool": tool, **job.quality(timing.value)}
                | {"CPU ms a patient": 1000 * timing.cpu / PATIENTS}
                for tool, timing in runs.items()
            ]
    show(f"With constraints: the {PATIENTS} highest risks to below 0.5", rows)


def _quality(answers: Any, model: Any, patients: pd.DataFrame, train: pd.DataFrame) -> dict:
    if isinstance(answers, list):
        tables = [f.table if len(f.table) else patients[i : i + 1] for i, f in enumerate(answers)]
        answers = pd.concat(tables, ignore_index=True)
    risks = model.predict_proba(answers)[:, 1]
    # A forest's tie at 0.5 is below the line for the peers, though not for us.
    valid = risks <= 0.5
    return {"valid": valid.sum(), "Gower": gower(answers, patients, train)[valid].mean()}


def cohort() -> None:
    table = pd.read_csv(PUBLIC_DATA / "brfss_2020_heart.csv.gz")
    table = table.groupby("HeartDisease").sample(1530, random_state=0)
    y = table.pop("HeartDisease")
    train, patients, y, _ = train_test_split(table, y, test_size=60, stratify=y, random_state=0)
    classifiers = {
        "naive Bayes": BernoulliNB(),
        "random forest": RandomForestClassifier(50, min_samples_leaf=5, random_state=0),
        "SVM": CalibratedClassifierCV(LinearSVC(), ensemble=False),
    }
    models = {name: with_preparation(train, c).fit(train, y) for name, c in classifiers.items()}
    found = cf.study(models, patients, train, fixed=["AgeCategory", "Sex", "Race"])
    for by in ("method", "model", "direction"):
        show(f"BRFSS, 60 patients, by {by}", found.summary(by).reset_index().to_dict("records"))
        show("Tests of the distance", found.tests(by).to_dict("records"))
    frequency = found.change_frequency().head(6).rename_axis("variable").reset_index()
    show("Share of answers that change a variable", frequency.to_dict("records"))


def main(parts: list[str] | None = None) -> None:
    warnings.filterwarnings("ignore", module="dice_ml")
    known = {
        "nice": beside_nice,
        "dice": beside_dice,
        "diseases": diseases.main,
        "cohort": cohort,
        "advice": advice.main,
    }
    for part in parts or known:
        known[part]()


if __name__ == "__main__":
    main(sys.argv[1:])
