"""Importance for estimators that come fitted, and for learners that are refitted."""

import zipfile
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import shapleyvic as sv
from shapleyvic.ensembles.model_set import as_model_set
from shapleyvic.models.adapting import as_predictor

NUMBERS = ["a", "b", "echo"]


def cohort(n, seed):
    """`echo` follows `a` closely, and has no effect of its own."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n))
    ward = rng.choice(["x", "y", "z"], n)
    linear = 1.5 * a + b + (ward == "y")
    table = pd.DataFrame({"a": a, "b": b, "echo": a + 0.5 * noise, "ward": ward})
    return table.assign(y=(rng.random(n) < expit(linear)).astype(int), size=linear + a * b)


TRAIN, TEST = cohort(400, 0), cohort(300, 1)


def enumerated(model, rows):
    x, y, n = rows[NUMBERS].to_numpy(), rows["y"].to_numpy(), len(rows)

    def loss(known):
        mixed = np.where(np.isin(range(3), known), x[:, None], x).reshape(-1, 3)
        risks = model.predict_proba(pd.DataFrame(mixed, columns=NUMBERS))[:, 1]
        return log_loss(y, risks.reshape(n, n).mean(axis=1).clip(1e-7, 1 - 1e-7))

    values = np.zeros(3)
    for order in permutations(range(3)):
        values[list(order)] -= np.diff([loss(order[:size]) for size in range(4)]) / 6
    return values


@pytest.mark.parametrize(
    "model", [LogisticRegression(), DecisionTreeClassifier(min_samples_leaf=30, random_state=0)]
)
def test_values_are_those_of_brute_force(model):
    rows = TEST[:100]
    result = sv.explain(model.fit(TRAIN[NUMBERS], TRAIN["y"]), rows, outcome="y")
    truth, found = enumerated(model, rows), result.values.to_numpy()[0]
    assert (result.error == 0) == isinstance(model, LogisticRegression)
    assert found == pytest.approx(truth, abs=1e-4 + 3 * result.error * np.ptp(truth))
    assert found.sum() == pytest.approx(truth.sum(), abs=1e-4)


def test_a_pipeline_takes_text_and_missing_values():
    train, test = (x.assign(b=x["b"].mask(x.index % 7 == 0)) for x in (TRAIN, TEST))
    steps = make_column_transformer((OneHotEncoder(), ["ward"]), (SimpleImputer(), NUMBERS))
    model = make_pipeline(steps, LogisticRegression()).fit(train[[*NUMBERS, "ward"]], train["y"])
    result = sv.explain(model, test, outcome="y", groups={"both": ["a", "echo"]})
    assert result.significant[:2] == ["both", "b"]
    assert result.summary().loc["b", "missing"] == pytest.approx(1 / 7, abs=0.01)
    assert not result.notes
    assert [x.kind for x in sv.explain(model, train, outcome="y").notes] == ["training rows"]


def test_of_several_models_the_worse_are_named():
    x, y = TRAIN[NUMBERS], TRAIN["size"]
    models = {"line": LinearRegression(), "stump": DecisionTreeRegressor(max_depth=1)}
    result = sv.explain({k: v.fit(x, y) for k, v in models.items()}, TEST, outcome="size")
    assert list(result.values.index) == ["line"]
    assert "stump" in result.notes[0]


def test_a_mere_correlate_is_seldom_significant():
    """This model has only the correlate to go by, and it does help it."""
    model = LogisticRegression().fit(TRAIN[NUMBERS], TRAIN["y"])
    model.coef_ = np.array([[0.0, 1.0, 1.0]])
    tables = [sv.explain(model, cohort(300, s), outcome="y").summary() for s in range(2, 42)]
    assert all(table.loc["echo", "importance"] > 0 for table in tables)
    assert sum(table.loc["echo", "significant"] for table in tables) <= 4
    assert sum(table.loc["b", "significant"] for table in tables) >= 38


@pytest.fixture(scope="module")
def net():
    return sv.analyze(TRAIN, "y", exclude="size", model="elastic-net")


def test_a_learner_gives_the_ordinary_result(net, tmp_path):
    table = net.summary()
    assert net.significant[:2] == ["a", "b"]
    assert "echo" not in net.significant
    assert (table["ci_lower"] <= table["importance"]).all()
    loaded = sv.load(net.save(tmp_path / "net.svic"))
    pd.testing.assert_frame_equal(loaded.summary(), table)
    assert repr(loaded) == repr(net)
    assert not any("pk" in name for name in zipfile.ZipFile(tmp_path / "net.svic").namelist())
    with pytest.raises(sv.DataError, match="Run the analysis again"):
        loaded.predict(TEST)
    assert "conditional permutation" in sv.report.render_report(net)


def test_studies_can_refit_a_learner(net):
    model = as_predictor(net)
    refitted = model.refit(model.training_rows, net.learner.sample, 0)
    assert refitted.scores(TEST) == pytest.approx(net.predict(TEST).to_numpy())


def test_what_a_learner_memorises_is_no_importance():
    """Each patient has four equal rows, and the outcome is noise."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60), "who": range(60)})
    rows = people.loc[people.index.repeat(4)]
    result = sv.analyze(
        rows, "y", model=DecisionTreeRegressor(), cluster="who", n_models=5, tolerance=0.1
    )
    assert result.summary().loc["x", "importance"] < 0
    assert result.significant == []


@pytest.mark.parametrize("model", ["boosting", "forest"])
def test_trees_take_the_table_as_it_is(model):
    rows = TRAIN[:200].assign(b=TRAIN["b"].mask(TRAIN.index % 9 == 0))
    result = sv.analyze(rows, "size", ["a", "b", "ward"], model=model, n_models=5, tolerance=0.1)
    assert result.significant[:2] == ["a", "b"]


def test_more_markers_than_patients():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(100, 520))).add_prefix("m")
    rows["y"] = 2 * rows["m7"] + rng.normal(size=100)
    with pytest.raises(sv.DataError, match="elastic-net"):
        sv.analyze(rows, "y")
    result = sv.analyze(rows, "y", model="elastic-net", n_models=5)
    assert list(result.summary().query("q_value < 0.05").index) == ["m7"]
    assert "q: read this first" in repr(result)


def test_models_that_cannot_be_explained_say_why():
    x, y = TRAIN[NUMBERS], TRAIN["y"]
    with pytest.raises(sv.DataError, match="LinearSVC gives no probabilities"):
        sv.explain(LinearSVC().fit(x, y), TEST, outcome="y")
    with pytest.raises(sv.DataError, match="not a fitted model"):
        sv.explain(LogisticRegression(), TEST, outcome="y")
    with pytest.raises(sv.DataError, match="cannot score these rows"):
        sv.explain(LogisticRegression().fit(x, y), TEST.assign(a=np.nan), outcome="y")
    with pytest.raises(sv.DataError, match=r"cannot be fitted.*Pipeline"):
        sv.analyze(TRAIN, "y", model=LogisticRegression())
    with pytest.raises(sv.DataError, match="needs a classifier"):
        sv.analyze(TRAIN, "y", NUMBERS, model=LinearRegression())
    with pytest.raises(sv.DataError, match="monotone applies to regressions"):
        sv.analyze(TRAIN, "y", model="forest", monotone={"size": "up"})


def test_a_learner_is_set_beside_a_regression():
    """Only the tree can see a band, to which a line is blind."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(-1, 1, (600, 2)), columns=["line", "band"])
    rows["y"] = rows["line"] + 2 * (rows["band"].abs() < 0.5) + rng.normal(0, 0.3, 600)
    tree = sv.analyze(rows, "y", model=DecisionTreeRegressor(max_depth=4), n_models=5)
    compared = sv.compare_learner(sv.analyze(rows, "y", shapes="linear", n_models=100), tree)
    assert compared.summary()["significant_in"].to_dict() == {"band": "learner", "line": "both"}
    assert compared.describe()[0].startswith("The learner predicts better")
    assert compared.performance.loc["regression", "loss"] == pytest.approx(1.09, abs=0.1)


def test_the_known_truth_study_takes_learners():
    scenario = sv.simulation.Scenario("net", 200, n_null=3, model="elastic-net")
    study = sv.simulation.known_truth([scenario], repeats=1)
    assert study.replicates.set_index("variable").loc["strong", "calibrated"] == 1
    assert np.isnan(study.summary().loc[("net", "calibrated"), "ci_coverage"])


def test_xgboost_is_known_by_its_training_rows():
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=30, max_depth=2, n_jobs=1)
    model.fit(TRAIN[NUMBERS], TRAIN["y"])
    kinds = [
        [note.kind for note in sv.explain(model, rows, outcome="y", tolerance=0.2).notes]
        for rows in (TRAIN, TEST)
    ]
    assert kinds == [["training rows"], []]


def test_a_correlate_among_many_markers_is_seldom_significant():
    """With more terms than rows, the one that confounds must still be found."""
    found = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.normal(size=(120, 60))).add_prefix("m")
        rows["m1"] += 0.5 * rows["m0"]
        model = LinearRegression().fit(rows, rows["m1"])
        result = sv.explain(model, rows.assign(y=rows["m0"] + rng.normal(0, 0.5, 120)), outcome="y")
        found.append(result.summary().loc["m1", "p_value"] < 0.05)
    assert sum(found) <= 2


def test_a_learners_refits_are_a_model_set(net):
    models = as_model_set(net)
    assert models.predict(TEST).shape == (len(TEST), len(net.values))
    assert models.with_optimum().predict(TEST)[:, 0] == pytest.approx(net.predict(TEST).to_numpy())


def test_a_forest_finds_the_same_in_tiny_units():
    def importance(unit):
        table = TRAIN[[*NUMBERS, "size"]] * unit
        result = sv.analyze(table, "size", model="forest", n_models=5, quiet=True)
        return result.summary()["importance"] / unit**2

    pd.testing.assert_series_equal(importance(2.0**-30), importance(1), rtol=1e-3)
