"""The classifiers in comparisons, fairness audits, counterfactuals and on the command line."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import recall_score, roc_auc_score

import shapleyvic as sv
from shapleyvic.classifiers import ANFISClassifier, ClinicalNaiveBayes, side_by_side
from shapleyvic.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")
COLUMNS = ["age", "sex", "education", "income", "smokeyrs"]
NAMES = ["regression", "naive Bayes", "ANFIS", "forest"]
QUICK = {"generations": 2, "population": 6, "epochs": 1}


@pytest.fixture(scope="module")
def rows():
    table = sv.examples.nhefs()[[*COLUMNS, "death"]]
    table["status"] = table["death"].map({0: "survived", 1: "died"})
    table["grade"] = table["death"] * (1 + (table["smokeyrs"] > 35))
    return table[:600], table[600:]


@pytest.fixture(
    scope="module",
    params=[
        (ClinicalNaiveBayes(), "death"),
        (ClinicalNaiveBayes(event="died"), "status"),
        (ANFISClassifier(event="died", **QUICK), "status"),
        (ANFISClassifier(**QUICK), "grade"),
    ],
    ids=lambda pair: f"{type(pair[0]).__name__}-{pair[1]}",
)
def fitted(request, rows):
    model, outcome = request.param
    return model.fit(rows[0][COLUMNS], rows[0][outcome]), outcome


def test_compare_scores_the_models_own_risk(fitted, rows):
    (model, outcome), (train, test) = fitted, rows
    summary = sv.compare({"ours": model}, test, train=train, outcome=outcome).summary()
    expected = roc_auc_score(test["death"], model.predict_risk(test))
    assert summary.loc["ours", "auc"] == pytest.approx(expected) and expected > 0.75


def test_the_audit_counts_the_models_own_calls(fitted, rows):
    (model, outcome), test = fitted, rows[1]
    groups = sv.fairness.audit(model, test, "sex", outcome=outcome, threshold=0.2).groups
    women = test[test["sex"] == "female"]
    expected = recall_score(women["death"], model.predict_risk(women) >= 0.2)
    assert groups.loc[("sex", "female"), "tpr"] == pytest.approx(expected)


def test_counterfactuals_reach_the_target(fitted, rows):
    model, (train, test) = fitted[0], rows
    patient = test[COLUMNS].iloc[model.predict_risk(test).argmax()]
    found = sv.counterfactuals.find(
        model, patient, train[COLUMNS], 0.3, fixed=["sex"], either_way=True
    )
    assert len(found.table) and (model.predict_risk(found.table) <= 0.3).all()
    assert (found.table["sex"] == patient["sex"]).all()


def test_side_by_side_learns_nothing_from_the_test_rows(rows):
    train, test = rows[0][:150], rows[1]
    settings = {"outcome": "death", "predictors": ["age", "sex"], "event": 0, "n_models": 50}
    first = side_by_side(train, test=test, **settings).comparison
    flipped = side_by_side(train, test=test.assign(death=1 - test["death"]), **settings).comparison
    assert list(first.predictions) == NAMES and first.predictions.equals(flipped.predictions)
    assert first.summary()["threshold"].equals(flipped.summary()["threshold"])
    assert (first.summary()["auc"] > 0.7).all()
    np.testing.assert_allclose(first.predictions.mean(), 1 - train["death"].mean(), atol=0.06)


def test_weights_that_three_models_would_ignore_are_refused(rows):
    with pytest.raises(sv.DataError, match="Repeat the rows"):
        side_by_side(rows[0].assign(count=2), "death", COLUMNS, weights="count")


def test_the_command_compares_four_models_on_a_third_of_the_file(rows, tmp_path):
    rows[0][[*COLUMNS, "grade"]].to_csv(tmp_path / "rows.csv", index=False)
    command = ["compare", str(tmp_path / "rows.csv"), "--outcome", "grade", "--n-models", "50"]
    refused = CliRunner().invoke(main, command)
    assert refused.exit_code == 1 and "event" in refused.stderr
    command += ["--event", "1,2", "--cut", "age=45,60", "--plot", str(tmp_path / "roc.png")]
    run = CliRunner().invoke(main, [*command, "--format", "json"])
    assert run.exit_code == 0, run.stderr
    found = json.loads(run.stdout)
    assert [row["model"] for row in found["rows"]] == NAMES and len(found["tests"]) == 6
    assert all(row["auc"] > 0.7 for row in found["rows"]) and "age" in found["kept"]["naive Bayes"]
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")
