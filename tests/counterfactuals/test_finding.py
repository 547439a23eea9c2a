import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

import shapleyvic as sv
from shapleyvic.counterfactuals import study
from shapleyvic.counterfactuals.knapsack import cheapest
from shapleyvic.data.examples import paper_cohort

# Unless a test fixes some, every column may change.
find = partial(sv.counterfactuals.find, fixed=[], either_way=True)
find_each = partial(sv.counterfactuals.find_each, fixed=[], either_way=True)
METHODS = ["auto", "descent", "whatif", "nice", "moc"]
NUMBERS = ["age", "bmi", "drinks", "diabetic"]


def make_table(n=500, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "age": rng.integers(30, 80, n),
            "bmi": rng.normal(28, 4, n).round(1),
            "drinks": rng.poisson(5, n),
            "diabetic": rng.integers(0, 2, n),
            "smoking": rng.choice(["never", "former", "current"], n),
            "active": rng.random(n) < 0.5,
        }
    )
    odds = 0.04 * (x.age - 55) + 0.2 * (x.bmi - 28) + 0.25 * (x.drinks - 5) + 0.9 * x.diabetic
    odds += 1.5 * (x.smoking == "current") - 0.8 * x.active - 0.6
    return x, (rng.random(n) < 1 / (1 + np.exp(-odds))).astype(int)


X, Y = make_table()


def fit(classifier, *steps):
    numbers = make_pipeline(SimpleImputer(), *steps, StandardScaler())
    prepare = make_column_transformer((numbers, NUMBERS), (OneHotEncoder(), ["smoking", "active"]))
    return make_pipeline(prepare, classifier).fit(X, Y)


LOGISTIC = fit(LogisticRegression())
SPLINES = fit(LogisticRegression(C=100, max_iter=2000), SplineTransformer(n_knots=6))
FOREST = fit(RandomForestClassifier(8, min_samples_leaf=5, random_state=0))
RISKY = X.iloc[np.argsort(-LOGISTIC.predict_proba(X)[:, 1])]


def risk(model, table):
    return model.predict_proba(table)[:, 1]


def gower(table, patient):
    parts = [(table[c] - patient[c]).abs() / np.ptp(X[c]) for c in NUMBERS]
    return (sum(parts) + (table.smoking != patient.smoking) + (table.active != patient.active)) / 6


def every_row(patient):
    values = {
        "age": [patient.age],
        "bmi": np.arange(200, 361) / 10,
        "drinks": range(1, 11),
        "diabetic": [0, 1],
        "smoking": X.smoking.unique(),
        "active": [False, True],
    }
    values["bmi"] = [x for x in values["bmi"] if abs(x - patient.bmi) > 0.25]  # No trifles.
    grid = itertools.product(*({*options, patient[name]} for name, options in values.items()))
    return pd.DataFrame(grid, columns=X.columns)


GRID_RULES = {"fixed": ["age"], "bounds": {"bmi": (20, 36), "drinks": (1, 10)}}


@pytest.mark.parametrize("model", [LOGISTIC, SPLINES], ids=["straight", "splines"])
@pytest.mark.parametrize("place, target", [(0, (0, 0.3)), (40, (0, 0.1)), (-5, (0.7, 1))])
def test_exact_answers_match_brute_force(model, place, target):
    patient = RISKY.iloc[place]
    rows = every_row(patient)
    rows = rows[pd.Series(risk(model, rows)).between(*target)]
    distance, changes = gower(rows, patient), (rows != patient).sum(axis=1)

    nearest = find(model, patient, X, target, n=1, **GRID_RULES)
    assert nearest.method == "exact"
    assert gower(nearest.table, patient)[0] == pytest.approx(distance.min(), abs=1e-12)
    assert nearest.scores.distance[0] == pytest.approx(distance.min(), abs=1e-12)
    sparsest = find(model, patient, X, target, n=1, objective="sparsity", **GRID_RULES).scores
    assert sparsest.changes[0] == changes.min()
    assert sparsest.distance[0] == pytest.approx(distance[changes == changes.min()].min())


@pytest.mark.parametrize("seed", range(40))
def test_the_knapsack_matches_an_integer_program(seed):
    rng = np.random.default_rng(seed)
    starts = np.cumsum([0, *rng.integers(1, 9, rng.integers(1, 9))])
    cost, gain = rng.integers(1, 9, starts[-1]) / 8, rng.normal(0.5, 1, starts[-1])
    need, sparse = rng.uniform(0.1, 6), bool(seed % 2)
    groups = np.repeat(np.eye(len(starts) - 1), np.diff(starts), axis=1)
    rules = [LinearConstraint(groups, 0, 1), LinearConstraint(gain, need)]
    price = cost + 100 * sparse
    best = milp(
        price, constraints=rules, integrality=1, bounds=Bounds(0, 1), options={"mip_rel_gap": 0}
    )
    choice, proved = cheapest(cost, gain, starts, need, sparse)
    assert proved and (choice is not None) == best.success
    if best.success:
        assert gain[choice[choice >= 0]].sum() >= need
        assert price[choice[choice >= 0]].sum() == pytest.approx(best.fun)


def test_descent_comes_close_to_brute_force_on_a_forest():
    patients = RISKY.iloc[:40:5]
    found = find_each(FOREST, patients, X, 0.3, n=1, **GRID_RULES)
    least = []
    for _, patient in patients.iterrows():
        rows = every_row(patient)
        least.append(gower(rows[risk(FOREST, rows) < 0.3], patient).min())
    assert {f.method for f in found} == {"descent"}
    assert sum(least) - 1e-9 <= sum(f.scores.distance[0] for f in found) <= 1.03 * sum(least)


@settings(max_examples=40)
@given(
    model=st.sampled_from([LOGISTIC, FOREST]),
    method=st.sampled_from(["auto", "whatif", "nice"] * 3 + ["descent", "moc"]),
    row=st.integers(0, len(X) - 1),
    target=st.sampled_from([(0, 0.2), (0, 0.5), (0.4, 0.45), (0.75, 1)]),
    fixed=st.lists(st.sampled_from(list(X.columns)), max_size=4),
    way=st.sampled_from(["up", "down"]),
)
def test_every_row_meets_every_constraint(model, method, row, target, fixed, way):
    patient = X.iloc[row]
    bounds = {"bmi": "15%", "age": (40.5, None), "smoking": ["former"]}
    found = find(
        model, patient, X, target, 2, method, fixed=fixed, bounds=bounds, directions={"drinks": way}
    )
    table = found.table
    assert list(table.columns) == list(X.columns) and len(table) <= 2
    if table.empty:
        assert found.reason and found.scores.empty and found.changes.empty
        return
    assert (table.dtypes == X.dtypes).all() and not table.duplicated().any()
    assert found.scores.risk.to_numpy() == pytest.approx(risk(model, table))
    assert found.scores.risk.between(*target).all()
    assert found.scores.distance.to_numpy() == pytest.approx(gower(table, patient))
    kept = table == patient
    assert kept[fixed].all(axis=None)
    assert ((table.bmi - patient.bmi).abs() <= 0.15 * patient.bmi + 1e-9).all()
    assert (kept.age | table.age.between(41, X.age.quantile(0.99))).all()
    assert (kept.drinks | table.drinks.between(*X.drinks.quantile([0.01, 0.99]))).all()
    assert (kept.smoking | (table.smoking == "former")).all()
    assert ((table.drinks - patient.drinks) * (1 if way == "up" else -1) >= 0).all()


def test_what_if_gives_the_nearest_real_rows():
    patient = RISKY.iloc[30]
    anywhere = {name: (X[name].min(), X[name].max()) for name in NUMBERS}
    found = find(FOREST, patient, X, 0.3, 4, "whatif", fixed="active", bounds=anywhere)
    rows = X[(risk(FOREST, X) < 0.3) & (X.active == patient.active)]
    nearest = rows.loc[gower(rows, patient).nsmallest(4).index].reset_index(drop=True)
    pd.testing.assert_frame_equal(found.table, nearest)
    assert not found.scores.plausibility.any()


@pytest.mark.parametrize("objective", ["proximity", "sparsity", "plausibility"])
def test_nice_copies_from_its_neighbour_when_many_columns_differ(objective):
    data = paper_cohort(600)
    y = data.pop("y")
    model = LogisticRegression().fit(data, y)
    patient = data.iloc[risk(model, data).argmax()]
    free = dict.fromkeys(data.columns[:6], (-9, 9))
    neighbour = find(model, patient, data, 0.03, 1, "whatif", bounds=free).table.iloc[0]
    found = find(model, patient, data, 0.03, 1, "nice", bounds=free, objective=objective)
    row = found.table.iloc[0]
    assert (neighbour != patient).sum() > max(8, (row != patient).sum())
    assert ((row == patient) | np.isclose(row, neighbour, atol=1e-3)).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_gives_the_same_rows_alone_or_among_others(method):
    before = X.copy()
    together = find_each(FOREST, RISKY[:2], X, 0.4, 1, method, seed=3)
    alone = find(FOREST, RISKY.iloc[1].to_dict(), X, 0.4, 1, method, seed=3)
    assert len(alone.table) == 1
    pd.testing.assert_frame_equal(together[1].table, alone.table)
    pd.testing.assert_frame_equal(X, before)


def test_further_answers_change_other_variables():
    found = find(LOGISTIC, RISKY.iloc[60], X)
    assert len({frozenset(part) for _, part in found.changes.groupby("answer").variable}) == 3
    assert found.scores.distance.is_monotonic_increasing
    assert "not medical advice" in str(found)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


def test_a_patient_on_target_needs_no_change():
    found = find(LOGISTIC, RISKY.iloc[-1], X)
    assert "already on target" in found.reason and found.changes.empty
    assert found.table.iloc[0].to_dict() == RISKY.iloc[-1].to_dict()


@pytest.mark.parametrize("method", METHODS)
def test_missing_values_stay_missing_and_other_columns_are_kept(method):
    patient = {"id": "A7", **RISKY.iloc[0], "bmi": None}
    found = find(LOGISTIC, patient, X, n=1, method=method)
    assert found.table.bmi.isna().all() and found.table.id.tolist() == ["A7"]
    assert risk(LOGISTIC, found.table.assign(bmi=X.bmi.median())) == pytest.approx(
        found.scores.risk[0], abs=0.06
    )
    assert "'bmi'" in str(found)


def test_a_target_between_two_steps_has_no_answer():
    found = find(
        LOGISTIC,
        RISKY[RISKY.drinks == 9].iloc[-6],
        X,
        (0.4, 0.400001),
        fixed=X.columns.drop("drinks"),
    )
    assert found.table.empty and "no change" in found.reason


def test_flags_codes_and_one_hot_columns_stay_meaningful():
    rng = np.random.default_rng(1)
    data = pd.get_dummies(X).assign(bmi_missing=Y * (rng.random(len(X)) < 0.5))
    data["thal"] = np.where(Y, rng.choice([3, 7, 7], len(X)), rng.choice([3, 3, 6], len(X)))
    model = LogisticRegression(max_iter=2000).fit(data, Y)
    patients = data[(data.bmi_missing == 1) & data.smoking_current][:6]
    found = find_each(model, patients, data, 0.6, fixed=["age", "bmi"])
    table = pd.concat([f.table for f in found])
    assert (table.filter(like="smoking").sum(axis=1) == 1).all()
    assert not table.smoking_current.all() and (table.bmi_missing == 1).all()
    assert set(table.thal) <= {3, 6, 7} and (risk(model, table) < 0.6).all()


def test_zero_codes_in_pima_are_neither_reached_nor_left(public_table):
    data = public_table("pima_diabetes.csv")
    model = LogisticRegression(max_iter=2000).fit(data.drop(columns="Outcome"), data.Outcome)
    coded = ["Glucose", "BloodPressure", "SkinThickness", "Insulin", "BMI"]
    patients = data[data.Outcome == 1][:40]
    for (_, patient), found in zip(
        patients.iterrows(), find_each(model, patients, data, 0.05), strict=True
    ):
        assert ((found.table[coded] == 0) == (patient[coded] == 0)).all(axis=None)
        assert (found.changes.query("variable == 'Glucose'").after >= 67).all()
    assert find(model, data.iloc[2], data, 0.75, fixed=data.columns[1:]).table.Pregnancies[0] < 8


def test_text_classes_and_a_model_fitted_on_an_array():
    data = X[NUMBERS]
    model = LogisticRegression(max_iter=1000).fit(data.to_numpy(), np.where(Y, "dead", "living"))
    with pytest.raises(sv.DataError, match="event"):
        find(model, RISKY.iloc[0], data, predictors=NUMBERS)
    found = find(model, RISKY.iloc[0], X[X.columns[::-1]], predictors=NUMBERS, event="dead")
    assert set(model.predict(found.table[NUMBERS].to_numpy())) == {"living"}
    blank = find(model, {**RISKY.iloc[0], "bmi": np.nan}, data, predictors=NUMBERS, event="dead")
    assert blank.risk_range[0] < blank.risk < blank.risk_range[1]


@pytest.mark.parametrize(
    "wrong, message",
    [
        ({"fixed": ["agee"]}, "Did you mean 'age'"),
        ({"target": (0, 30)}, "between 0 and 1"),
        ({"bounds": {"bmi": (30, 20)}}, "reversed"),
        ({"bounds": {"bmi": 20}}, "must be a pair"),
        ({"bounds": {"smoking": ["nevr"]}}, "Did you mean 'never'"),
        ({"directions": {"smoking": "down"}}, "no order"),
        ({"directions": {"bmi": "lower"}}, "'up', 'down'"),
        ({"method": "exact"}, "method='descent'"),
        ({"method": "robust"}, "near-optimal"),
        ({"n": 0}, "whole number"),
        ({"patient": X[:2]}, "one row"),
        ({"patient": {"age": 50}}, "lacks 'bmi'"),
        ({"patient": {**X.iloc[0], "bmi": "high"}}, "'bmi' should hold numbers"),
        ({"model": LogisticRegression()}, "fitted"),
    ],
)
def test_bad_input_is_named(wrong, message):
    with pytest.raises(sv.DataError, match=message):
        find(**{"model": FOREST, "patient": RISKY.iloc[0], "data": X, **wrong})


def test_a_cohort_study_agrees_with_single_answers_and_with_scipy():
    from scipy import stats

    models = {"logistic": LOGISTIC, "forest": FOREST}
    cohort = study(models, X[:12], X, methods=["auto", "whatif"], fixed=["age"])
    rows = cohort.rows.set_index(["model", "method", "patient"]).sort_index()
    high = risk(LOGISTIC, X[:12]) >= 0.5
    assert (rows.loc["logistic", "auto"].direction == "down").tolist() == high.tolist()
    alone = find(LOGISTIC, X.iloc[0], X, (0, 0.5) if high[0] else (0.5, 1), 1, fixed=["age"])
    assert rows.distance["logistic", "auto", 0] == alone.scores.distance[0]
    assert cohort.summary().valid.tolist() == [1, 1]
    frequency = cohort.change_frequency()
    assert not frequency.loc["age"].any()
    assert frequency.sum().to_numpy() == pytest.approx(cohort.summary().changes)
    a, b = rows.distance.groupby(["method", "patient"]).mean().unstack().to_numpy()
    expected = [stats.ttest_ind(a, b).pvalue, stats.mannwhitneyu(a, b).pvalue]
    assert cohort.tests().p_value.tolist() == pytest.approx(expected)
    assert len(cohort.plot_frequency().lines) == 2


def test_plots_show_each_change_and_each_generation():
    found = find(LOGISTIC, RISKY.iloc[0], X, method="moc")
    assert len(found.plot_changes().patches) == len(found.changes)
    assert found.plot_convergence().lines[0].get_ydata().tolist() == list(found.history)
    assert found.history[-1] > found.history[0]
    assert "already" in find(LOGISTIC, RISKY.iloc[-1], X).plot_changes().texts[0].get_text()


class Corner:
    """A tree-like model that is low only where two variables are both near their ends."""

    feature_names_in_, classes_ = ("age", "bmi"), (0, 1)

    def predict_proba(self, table):
        risk = np.where((table.age < 33) & (table.bmi < 20), 0.1, 0.9)
        return np.column_stack([1 - risk, risk])


@pytest.mark.parametrize("seed", range(10))
def test_a_flat_model_is_not_mistaken_for_an_additive_one(seed):
    found = find(Corner(), {"age": 60, "bmi": 30}, X, n=1, seed=seed)
    assert found.method == "descent"
    assert found.table.iloc[0].tolist() == [32, pytest.approx(19.9, abs=0.11)]
