"""A search's shortcut gives scikit-learn's own risks, and is dropped if it does not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

from shapleyvic import counterfactuals as cf
from shapleyvic.counterfactuals import answering
from shapleyvic.counterfactuals.risk_model import RiskModel
from shapleyvic.counterfactuals.shortcut import shortcut

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "bmi": RNG.normal(28, 4, 300).round(1),
        "ward": RNG.choice(list("abc"), 300),
        "stage": RNG.choice([1, 2, 4], 300),
        "frail": RNG.random(300) < 0.3,
        "diabetes": RNG.integers(2, size=300),
    }
).join(pd.get_dummies(RNG.choice(["never", "now"], 300), prefix="smokes", dtype=int))
Y = 1 * (RNG.logistic(size=300) < 0.3 * (X.bmi - 28) + (X.ward == "a") - X.smokes_never)


def encoded(last, **settings):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    branches = (numbers, [0]), (OneHotEncoder(**settings), ["ward", "stage", "diabetes"])
    return make_pipeline(make_column_transformer(*branches, remainder="passthrough"), last).fit(
        X, Y
    )


@pytest.mark.parametrize("event", [0, 1])
@pytest.mark.parametrize(
    "model",
    [
        encoded(LogisticRegression(), drop="first"),
        encoded(RandomForestClassifier(5, class_weight="balanced"), drop="if_binary"),
        encoded(GaussianNB()),
        ExtraTreesClassifier(5, max_depth=4).fit(X.drop(columns="ward"), Y),
    ],
)
def test_it_gives_the_models_risks(model, event):
    prepared = RiskModel.of(model, X, event)
    expected = model.predict_proba(X[list(model.feature_names_in_)])[:, event]
    found = shortcut(prepared.predictor, prepared.space)(prepared.rows)
    assert found == pytest.approx(expected, abs=1e-12)


def test_an_unknown_step_has_none():
    curved = make_pipeline(SplineTransformer(), LogisticRegression()).fit(X[["bmi"]], Y)
    for model in (curved, encoded(LogisticRegression(), max_categories=2)):
        prepared = RiskModel.of(model, X)
        assert shortcut(prepared.predictor, prepared.space) is None


def test_a_wrong_one_leaves_no_trace(monkeypatch):
    model, patient = encoded(LogisticRegression()), X.nlargest(1, "bmi")
    rules = {"change": "bmi", "directions": {"bmi": "down"}}
    expected = cf.find(model, patient, X, **rules)
    monkeypatch.setattr(answering, "shortcut", lambda *_: lambda points: points[:, 0] / 60)
    assert len(expected.table) and str(cf.find(model, patient, X, **rules)) == str(expected)
