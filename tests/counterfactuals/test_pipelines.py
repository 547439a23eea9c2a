from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import shapleyvic as sv

find = partial(sv.counterfactuals.find, fixed=[], either_way=True)
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "bmi": RNG.normal(28, 4, 300).round(1),
        "smoking": RNG.choice(["never", "former", "current"], 300),
        "site": RNG.integers(1, 15, 300) * 10,
        "active": RNG.random(300) < 0.5,
        "insulin": np.where(RNG.random(300) < 0.2, np.nan, RNG.integers(0, 30, 300)),
    }
)
Y = (RNG.logistic(size=300) < 0.4 * (X.bmi - 28) + (X.smoking == "current")).astype(int)
PATIENT = X.dropna().nlargest(1, "bmi")
NUMBERS, FACTORS = ["bmi", "insulin"], ["smoking", "site", "active"]


def pipeline(last, numbers=(), encoder=None, columns=(NUMBERS, FACTORS), **options):
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), *numbers), columns[0]),
        (encoder or OneHotEncoder(handle_unknown="ignore"), columns[1]),
        **options,
    )
    return make_pipeline(prepare, last)


@pytest.mark.parametrize(
    "last", [LogisticRegression(max_iter=999), RandomForestClassifier(3, random_state=0)]
)
@pytest.mark.parametrize(
    "options",
    [
        {"numbers": [StandardScaler()], "encoder": OneHotEncoder(drop="if_binary")},
        {"columns": ([4, 0], [False, True, False, False, False])},
        {"columns": (["insulin"], ["smoking", "site"]), "remainder": "passthrough"},
        {"columns": (NUMBERS, make_column_selector(dtype_exclude="number"))},
        {"columns": (NUMBERS, [])},
    ],
)
def test_answers_carry_the_pipelines_own_probabilities(last, options):
    model = pipeline(last, **options).fit(X, Y)
    found = find(model, PATIENT, X, n=1)
    assert found.scores.risk[0] == pytest.approx(model.predict_proba(found.table)[0, 1])
    assert found.scores.risk[0] < 0.5 < found.risk


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("method", ["auto", "descent", "moc"])
def test_numbers_that_the_pipeline_encodes_stay_real_levels(method, tuned):
    # Every real site raises the risk, so one that the encoder ignores would look best.
    model = pipeline(LogisticRegression(), [StandardScaler()])
    model = GridSearchCV(model, {"logisticregression__C": [1]}, cv=2) if tuned else model
    last = getattr(model.fit(X, Y), "best_estimator_", model)[-1]
    last.coef_[0, 5:19] = np.linspace(1, 4, 14)
    patient, fixed = PATIENT.assign(site=140, bmi=22), [name for name in X if name != "site"]
    target = model.predict_proba(patient.assign(site=50))[0, 1] + 1e-4
    found = find(model, patient, X, target, method=method, fixed=fixed)
    assert len(found.table) and found.table["site"].isin([10, 20, 30, 40, 50]).all()
    within = find(model, patient, X, target, method=method, fixed=fixed, bounds={"site": (45, 90)})
    assert within.table["site"].tolist() == [50]


def test_a_range_of_labels_is_refused():
    model = pipeline(LogisticRegression(), [StandardScaler()]).fit(X, Y)
    with pytest.raises(sv.DataError, match="list of its levels"):
        find(model, PATIENT, X, bounds={"smoking": (None, "never")})


def test_a_table_is_read_again_after_an_edit():
    model, data = pipeline(LogisticRegression(), [StandardScaler()]).fit(X, Y), X.copy()
    before = find(model, PATIENT, data).scores
    data.loc[0, "bmi"] = 90
    after = find(model, PATIENT, data).scores
    pd.testing.assert_frame_equal(after, find(model, PATIENT, data.copy()).scores)
    assert after["distance"][0] < before["distance"][0]
