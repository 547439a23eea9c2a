"""Learners of counts and of unordered classes."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import shapleyvic as sv

NAMES = ["a", "b", "noise"]
COUNT, CLASSES = {"outcome": "n", "exposure": "years"}, {"outcome": "kind", "family": "nominal"}


def cohort(n, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n, 3)), columns=NAMES)
    odds = np.column_stack([0 * rows.a, 1.5 * rows.a, rows.b - rows.a]) + rng.gumbel(size=(n, 3))
    years = rng.uniform(0.3, 4, n)
    counts = rng.poisson(years * np.exp(0.7 * rows.a + 0.3 * rows.b))
    return rows.assign(kind=np.array(["z", "x", "y"])[odds.argmax(axis=1)], years=years, n=counts)


@pytest.mark.parametrize("roles", [COUNT, CLASSES])
def test_values_equal_brute_force_and_sum_to_the_gain(roles):
    train, rows = cohort(300), cohort(15, 1)
    if roles is COUNT:
        model = PoissonRegressor(alpha=0.01).fit(train[NAMES], train.n / train.years, train.years)
    else:
        model = LogisticRegression().fit(train[NAMES], train.kind)

    def loss(known):
        mixed = rows[NAMES].iloc[np.tile(np.arange(15), 15)].copy()
        mixed[list(known)] = rows[list(known)].to_numpy().repeat(15, axis=0)
        if roles is COUNT:
            rates = np.average(model.predict(mixed).reshape(15, 15), 1, rows.years)
            return np.mean(rates * rows.years - rows.n * np.log(rates))
        shares = model.predict_proba(mixed).reshape(15, 15, 3).mean(axis=1)
        return -np.log(shares[np.arange(15), model.classes_.searchsorted(rows.kind)]).mean()

    exact = pd.Series(0.0, NAMES)
    for order in permutations(NAMES):
        for at, name in enumerate(order):
            exact[name] += (loss(order[:at]) - loss(order[: at + 1])) / 6
    values = sv.explain(model, rows, tolerance=0.003, **roles).values.iloc[0]
    assert values.sum() == pytest.approx(loss([]) - loss(NAMES))
    np.testing.assert_allclose(values[NAMES], exact, atol=0.01 * np.ptp(exact))


@pytest.mark.parametrize("roles", [COUNT, CLASSES])
@pytest.mark.parametrize("model", ["boosting", "forest", "elastic-net"])
def test_ready_made_learners_find_the_effect(model, roles):
    rows = cohort(250)
    result = sv.analyze(rows, predictors=NAMES, model=model, n_models=5, tolerance=0.1, **roles)
    assert result.values.mean().idxmax() == "a"
    assert result.evidence.p_value["a"] < 0.01 < result.evidence.p_value["noise"]
    if roles is COUNT:
        assert result.predict(rows) @ rows.years == pytest.approx(rows.n.sum(), rel=0.1)
    else:
        assert (result.predict(rows) == rows.kind).mean() > 0.55


@pytest.mark.parametrize("roles", [COUNT, CLASSES])
def test_a_result_is_saved_reported_and_compared(roles, tmp_path):
    rows = cohort(250)
    model = PoissonRegressor(alpha=0.01) if roles is COUNT else LogisticRegression()
    result = sv.analyze(rows, predictors=NAMES, model=model, n_models=5, tolerance=0.1, **roles)
    result.save(tmp_path / "result.svic")
    pd.testing.assert_frame_equal(sv.load(tmp_path / "result.svic").summary(), result.summary())
    result.report(tmp_path / "report.html")
    assert result.learner.recipe.outcome.family in (tmp_path / "report.html").read_text()
    regression = sv.analyze(rows, predictors=NAMES, n_models=50, **roles)
    assert sv.compare_learner(regression, result).summary().loc["a", "significant_in"] == "both"


def test_the_unit_of_exposure_changes_nothing():
    rows = cohort(200)[[*NAMES, "n", "years"]]
    years, days = (
        sv.analyze(each, model="elastic-net", n_models=5, tolerance=0.1, **COUNT).values
        for each in (rows, rows.assign(years=rows.years * 365))
    )
    assert list(years) == NAMES
    np.testing.assert_allclose(years, days, atol=1e-6)


def test_models_that_do_not_suit_the_outcome_are_refused():
    rows = cohort(200)
    forest = RandomForestClassifier(3, random_state=0).fit(rows[NAMES], rows.kind.replace("z", "x"))
    with pytest.raises(sv.DataError, match="each of its classes"):
        sv.explain(forest, rows, **CLASSES)
    with pytest.raises(sv.DataError, match="needs a regressor"):
        sv.explain(forest, rows, **COUNT)
    with pytest.raises(sv.DataError, match="rates of 0 or less"):
        sv.analyze(rows, predictors=NAMES, model=LinearRegression(), n_models=5, **COUNT)
    with pytest.raises(sv.DataError, match="is the exposure"):
        sv.explain(PoissonRegressor().fit(rows[["a", "years"]], rows.n), rows, **COUNT)


def test_a_table_of_counts_gives_what_its_patients_give():
    rows = cohort(300)[["a", "b", "kind"]].assign(a=lambda x: x.a > 0, b=lambda x: x.b > 0)
    counts = rows.value_counts().reset_index()
    patients = counts.loc[counts.index.repeat(counts["count"])].drop(columns="count")
    keywords = {"model": "elastic-net", "n_models": 5, "tolerance": 0.1, "order": "x", **CLASSES}
    counted = sv.analyze(counts, weights="count", **keywords)
    pd.testing.assert_frame_equal(counted.summary(), sv.analyze(patients, **keywords).summary())
    assert counted.significant[0] == "a"
