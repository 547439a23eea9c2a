"""Answers that must not drift: each case's numbers and notes against tests/stored_answers.

These show that nothing changed, not that anything is right; the other tests do that. After a change
that is meant to move them, run `pytest tests/test_stored_answers.py --store-answers` and read the
diff. A table may gain columns without that.
"""

import json
import math
from functools import cache
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv

FOLDER = Path(__file__).with_name("stored_answers")
# Machines sum in different orders, which moves the last few digits. The floor is for numbers that
# are zero but for that rounding.
RELATIVE, FLOOR = 1e-8, 1e-11
# Gradient steps magnify those digits: processors differ in the seventh.
LOOSER = {"anfis": 1e-5}
DIGITS = 11  # enough for that tolerance, and few enough that storing again seldom changes a file

COLUMNS = ["age", "marker", "smoker", "stage", "sex", "noise"]
# Given outright, so that a new default moves only the case that is about defaults.
SETTINGS = {"epsilon": 0.05, "n_models": 40, "seed": 1}
OUTCOMES = {
    "binary": {"outcome": "died"},
    "continuous": {"outcome": "pressure"},
    "ordinal": {"outcome": "grade", "family": "ordinal"},
    "probit": {"outcome": "grade", "family": "ordinal", "link": "probit"},
    "cox": {"outcome": "relapsed", "time": "months"},
}


def cohort(n=300, seed=0):
    """Six predictors, two of them correlated, and an outcome of each family."""
    rng = np.random.RandomState(seed)  # NumPy promises that this generator's numbers never change
    age = rng.normal(60, 10, n).round(1)
    table = pd.DataFrame(
        {
            "age": age,
            "marker": np.exp(0.02 * age + rng.normal(0, 0.4, n)).round(3),
            "smoker": rng.randint(2, size=n),
            "stage": rng.choice(["I", "II", "III"], n),
            "sex": rng.choice(["female", "male"], n),
            "noise": rng.normal(size=n).round(3),
        }
    )
    signal = 0.07 * (age - 60) + 0.4 * (table.marker - 3.6) + 0.9 * table.smoker
    signal += 0.9 * (table.stage == "III") + 0.3 * (table.sex == "male") - 1.2
    relapse, censoring = rng.exponential(20 * np.exp(-signal)), rng.exponential(40, n)
    return table.assign(
        died=(signal + rng.logistic(size=n) > 0) * 1,
        pressure=(130 + 8 * signal + rng.normal(0, 10, n)).round(1),
        grade=np.digitize(signal + rng.logistic(size=n), [-1.5, 0, 1.2]),
        relapsed=(relapse < censoring) * 1,
        months=np.ceil(np.minimum(relapse, censoring)),
    )


def held_out(seed=1):
    return cohort(200, seed)


def with_missing(table):
    """`marker` lacks enough values for a flag, and `stage` too few."""
    place = np.arange(len(table))
    return table.assign(
        marker=table.marker.mask(place % 7 == 0), stage=table.stage.mask(place % 40 == 1)
    )


def analyze(data, family="binary", predictors=COLUMNS, **options):
    settings = SETTINGS | {"shapes": "linear"} | options
    return sv.analyze(data, predictors=predictors, **OUTCOMES[family], **settings)


@cache
def result_of(family):
    return analyze(cohort(), family)


CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def case_for(*families):
    def register(function):
        for family in families:
            CASES[f"{function.__name__}_{family}"] = lambda family=family: function(family)
        return function

    return register


def read(source, *names):
    """The named attributes, with methods called."""
    found = {name: getattr(source, name) for name in names}
    return {name: value() if callable(value) else value for name, value in found.items()}


def importance(result):
    models = result.ensemble
    return {
        **read(result, "summary", "significant", "error", "gvif", "notes"),
        "values": result.values.head(2),
        "optimum": models.optimum,
        "coefficients": models.coefficients.head(2),
        "loss_ratio": models.loss_ratio.head(4),
    }


@case_for(*OUTCOMES)
def analysis(family):
    return importance(result_of(family))


@case
def analysis_by_default():
    return importance(sv.analyze(cohort()[[*COLUMNS, "died"]], "died"))


@case_for(*OUTCOMES)
def missing_values(family):
    return importance(analyze(with_missing(cohort()), family))


@case_for("binary", "continuous", "ordinal", "cox")
def multiple_imputation(family):
    result = analyze(with_missing(cohort()), family, COLUMNS[:4], missing="multiple")
    return {**importance(result), "p_values": result.ensemble.regression.p_values()}


@case
def complete_cases():
    return importance(analyze(with_missing(cohort()), missing="drop"))


@case_for(*OUTCOMES)
def held_out_rows(family):
    return importance(analyze(cohort(), family, explain_on=with_missing(held_out())))


@case_for("binary", "continuous", "ordinal", "cox")
def weights(family):
    data = cohort().assign(count=np.arange(300) % 3 + 1)
    return importance(analyze(data, family, weights="count"))


@case_for("binary", "continuous", "ordinal", "cox")
def published(family):
    result = analyze(cohort(), family, method="published", explain_on=held_out())
    return {**importance(result), "se": result.se.head(2)}


@case_for("auc", "prauc")
def criterion(name):
    return importance(analyze(cohort(), criterion=name))


@case
def formula():
    terms = "died ~ cr(age, df=3) + log(marker) + smoker * sex + stage"
    return importance(sv.analyze(cohort(), formula=terms, **SETTINGS))


@case
def groups():
    return importance(analyze(cohort(), groups={"disease": ["marker", "stage"]}))


@case
def separation():
    data = cohort()
    data["rare"] = ((data.died == 1) & (data.index % 12 == 0)) * 1
    return importance(analyze(data, predictors=[*COLUMNS, "rare"]))


@case
def sampled_permutations():
    """Too many variables for exact values, and two so alike that their subsets are enumerated."""
    data = cohort()
    extra = {f"extra{j}": np.sin((j + 1) * np.arange(300) ** 2).round(3) for j in range(7)}
    extra["twin"] = data.age + 0.4 * np.cos(np.arange(300)).round(1)
    return importance(analyze(data.assign(**extra), predictors=[*COLUMNS, *extra], epsilon=0.2))


@case_for(*OUTCOMES)
def regression(family):
    fitted = sv.fit_regression(with_missing(cohort()), predictors=COLUMNS, **OUTCOMES[family])
    rows = with_missing(held_out()).head(4)
    return {
        **read(fitted, "coefficients", "p_values", "gvif", "notes"),
        "covariance": fitted.covariance.tail(2),
        "predict": fitted.predict(rows),
        "linear_predictor": fitted.linear_predictor(rows),
    }


def selection(found):
    answers = read(found, "kept", "steps", "summary", "notes")
    return {**answers, "predict": found.predict(held_out().head(4))}


@case_for("binary", "continuous", "ordinal", "cox")
def select(family):
    return selection(sv.select(result_of(family)))


@case_for("binary", "continuous", "ordinal", "cox")
def backward(family):
    return selection(sv.backward(cohort(), predictors=COLUMNS, **OUTCOMES[family]))


@case_for("binary", "ordinal", "cox")
def score_card(family):
    card, rows = sv.score_card(result_of(family), 3), held_out().head(4)
    answers = read(card, "table", "risk_table", "notes")
    return {**answers, "points": card.points(rows), "predict": card.predict(rows)}


@case_for("binary", "cox")
def parsimony(family):
    return read(sv.parsimony(result_of(family), folds=3, bands="quantiles"), "table", "suggested")


@case_for("binary", "continuous", "ordinal", "cox")
def compare(family):
    small = sv.fit_regression(cohort(), predictors=["age", "smoker"], **OUTCOMES[family])
    found = sv.compare({"all": result_of(family), "small": small}, held_out())
    return read(found, "summary", "tests", "notes")


@case
def compare_importance():
    return read(sv.compare_importance(result_of("binary")), "summary", "ranks", "notes")


@case_for("binary", "continuous", "ordinal", "cox")
def explain_patient(family):
    return read(sv.explain_patient(result_of(family), held_out().iloc[0]), "table", "prediction")


@case
def flips():
    found = sv.flips(result_of("binary"), threshold=0.3)
    return {**read(found, "share", "share_often"), "table": found.table.head(6)}


@case
def fairness_audit():
    found = sv.fairness.audit(result_of("binary"), cohort(400, 1), ["sex"], threshold=0.4)
    return read(found, "groups", "gaps", "notes")


@case
def fairness_search():
    found = sv.fairness.search(result_of("binary"), held_out(), held_out(2), ["sex"])
    fairest = read(found.fairest, "coefficients", "threshold")
    return {**read(found, "summary", "chosen", "notes"), **fairest}


@case
def bootstrap():
    return read(sv.simulation.bootstrap(result_of("binary"), repeats=4), "summary", "notes")


@case
def subsample():
    found = sv.simulation.subsample(result_of("binary"), sizes=[200], repeats=3)
    return read(found, "summary", "by_size", "notes")


@case
def epsilon_path():
    found = sv.simulation.epsilon_path(result_of("binary"), epsilons=[0, 0.05, 0.2])
    return read(found, "summary", "notes")


@case_for("regression", "ensemble")
def counterfactuals(kind):
    models = result_of("binary").ensemble
    patient = {"age": 62, "marker": 8, "smoker": 1, "stage": "II", "sex": "male", "noise": 0}
    model = models if kind == "ensemble" else models.regression
    found = sv.counterfactuals.find(
        model,
        patient,
        cohort(),
        target=(0, 0.65),
        n=2,
        change=["marker", "smoker"],
        either_way=True,
    )
    assert len(found.table), found.reason
    return read(found, "table", "risk", "scores", "notes")


@case
def naive_bayes():
    data, rows = with_missing(cohort()), with_missing(held_out())[COLUMNS]
    model = sv.classifiers.ClinicalNaiveBayes(
        folds=3, bands=2, calibrate=False, min_association=0.1
    ).fit(data[COLUMNS], data.died)
    checked = sv.classifiers.validate(model, data[COLUMNS], data.died, folds=3)
    return {
        **read(model, "variables_", "likelihood_ratios"),
        "risks": model.predict_proba(rows.head(4))[:, 1],
        "validation": checked.scores,
    }


@case
def anfis():
    data, columns = cohort(), ["age", "marker", "smoker"]
    model = sv.classifiers.ANFISClassifier(rule_base="grid", epochs=2, generations=3, population=10)
    model.fit(data[columns], data.died)
    return {
        "rules": model.rules(3)[["if", "strength", "risk"]],
        "risks": model.predict_proba(held_out()[columns].head(4))[:, 1],
    }


def plain(value):
    """Lists and dicts of what JSON can hold. A table is its index and its columns."""
    if isinstance(value, pd.Series):
        value = value.to_frame("values")
    if isinstance(value, pd.DataFrame):
        value = {"(index)": value.index, **{name: list(value[name]) for name in value}}
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Index):
        return [plain(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    if pd.isna(value):
        return None
    if isinstance(value, float) and math.isfinite(value):
        return float(f"{value:.{DIGITS}g}")
    return value if isinstance(value, int) else str(value)


def lines(answers):
    """One entry for each column of a table and for each note, so that a diff is easy to read."""
    found = {}
    for name, value in plain(answers).items():
        if isinstance(value, dict):
            found |= {f"{name}: {column}": cells for column, cells in value.items()}
        elif name == "notes":
            found["notes"] = len(value)
            found |= {f"note {number}": text for number, text in enumerate(value, 1)}
        else:
            found[name] = value
    return found


def same(found, stored, relative):
    if isinstance(found, list) and isinstance(stored, list):
        return len(found) == len(stored) and all(map(same, found, stored, repeat(relative)))
    if isinstance(found, int | float) and isinstance(stored, int | float):
        return math.isclose(found, stored, rel_tol=relative, abs_tol=FLOOR)
    return found == stored


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_the_stored_one(name, request):
    found, path = lines(CASES[name]()), FOLDER / f"{name}.json"
    if request.config.getoption("--store-answers"):
        entries = (json.dumps({key: found[key]}, ensure_ascii=False)[1:-1] for key in found)
        path.write_text("{\n" + ",\n".join(entries) + "\n}\n", "utf-8")
    drifted = [
        f"{key}\n  stored: {stored}\n  found:  {found.get(key, 'nothing')}"
        for key, stored in json.loads(path.read_text("utf-8")).items()
        if key not in found or not same(found[key], stored, LOOSER.get(name, RELATIVE))
    ]
    assert not drifted, "\n".join(drifted)


def test_every_stored_answer_has_its_case():
    assert {path.stem for path in FOLDER.glob("*.json")} == set(CASES)
