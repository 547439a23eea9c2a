"""Learners of times to an event, and of ordered grades."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import shapleyvic as sv
from shapleyvic.data.sample import Sample
from shapleyvic.models.learner_hazards import RiskSets

NAMES = ["a", "b", "noise"]
TIMED = {"outcome": "status", "time": "time", "event": 1}
DESIGN = TIMED | {"entry": "entry", "strata": "centre", "competing": 2}
GRADED = {"outcome": "grade", "order": ["mild", "moderate", "severe"]}
QUICK = {"predictors": NAMES, "n_models": 5, "tolerance": 0.1, "quiet": True}


def cohort(n, seed=0):
    """The event's hazard is exp(a + b / 2) in centre 0, and the competing one's exp(-a) / 2."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n, 3)), columns=NAMES).assign(centre=np.arange(n) % 2)
    rows["noise"] += rows.centre
    linear, entry = rows.a + rows.b / 2, rng.uniform(0, 0.3, n) * (rng.random(n) < 0.5)
    waits = rng.exponential([np.full(n, 4), np.exp(-linear - rows.centre), 2 * np.exp(rows.a)])
    grade = np.array(GRADED["order"])[np.digitize(1.5 * linear + rng.logistic(size=n), [-1, 1])]
    return rows.assign(status=waits.argmin(0), time=entry + waits.min(0), entry=entry, grade=grade)


def sharp(rows):
    return (rows.a + rows.b * (rows.a > 0) + 0.2 * rows.noise).to_numpy()


def brute_force(rows, likelihoods):
    """`likelihoods` takes the (rows, backgrounds) scores by `sharp`."""

    def loss(known):
        mixed = rows[NAMES].iloc[np.tile(np.arange(len(rows)), len(rows))].copy()
        mixed[list(known)] = rows[list(known)].to_numpy().repeat(len(rows), axis=0)
        return -np.log(likelihoods(sharp(mixed).reshape(len(rows), -1)).mean(axis=1)).mean()

    exact = pd.Series(0.0, NAMES)
    for order in permutations(NAMES):
        for at, name in enumerate(order):
            exact[name] += (loss(order[:at]) - loss(order[: at + 1])) / 6
    return exact


def test_a_risk_score_has_the_values_of_brute_force():
    rows = cohort(30, 1)
    roles = TIMED | {"entry": "entry"}
    line = sv.fit_regression(rows.assign(score=sharp(rows)), predictors=["score"], **roles)
    slope, died = line.coefficients["score"], (rows.status == 1).to_numpy()
    deaths = rows.time.to_numpy()[died, None]
    at_risk = (rows.entry.to_numpy() < deaths) & (deaths <= rows.time.to_numpy())
    baseline = (1 / (at_risk @ np.exp(slope * sharp(rows))) @ at_risk)[:, None]
    exact = brute_force(
        rows, lambda s: np.exp(died[:, None] * slope * s - baseline * np.exp(slope * s))
    )
    # A hazard ratio, or its logarithm in any units.
    for score in (lambda x: np.exp(sharp(x)), lambda x: 7 * sharp(x) - 3):
        result = sv.explain(score, rows, predictors=NAMES, tolerance=0.003, quiet=True, **roles)
        np.testing.assert_allclose(result.values.iloc[0], exact, atol=0.01 * np.ptp(exact))
        assert result.values.iloc[0].sum() == pytest.approx(exact.sum(), abs=1e-4)


def test_a_score_of_grades_has_the_values_of_brute_force():
    rows = cohort(30, 1)
    line = sv.fit_regression(rows.assign(score=sharp(rows)), predictors=["score"], **GRADED)
    *cuts, slope = line.coefficients
    cuts, at = np.array([-np.inf, *cuts, np.inf]), rows.grade.map(GRADED["order"].index).to_numpy()
    exact = brute_force(
        rows, lambda s: expit(cuts[at + 1, None] - slope * s) - expit(cuts[at, None] - slope * s)
    )
    result = sv.explain(sharp, rows, predictors=NAMES, tolerance=0.003, quiet=True, **GRADED)
    np.testing.assert_allclose(result.values.iloc[0], exact, atol=0.01 * np.ptp(exact))


def test_the_rows_losses_add_up_to_the_partial_likelihood():
    rng = np.random.default_rng(0)
    time, entry = rng.integers(3, 9, 40) * 1.0, rng.integers(3, size=40) * 2.0 - 1.5
    y, strata, weights = rng.integers(2, size=40) * 1.0, rng.integers(3, size=40), rng.random(40)
    sample = Sample(np.arange(40), y, time, np.ones(40), weights, entry=entry, baselines=strata)
    hazards = np.exp(rng.normal(size=(40, 2)))
    at_risk = (entry < time[:, None]) & (time[:, None] <= time) & (strata == strata[:, None])
    partial = (weights * y) @ np.log((at_risk * weights) @ hazards / hazards)
    assert np.diff(weights @ RiskSets(sample).losses(hazards)) == pytest.approx(np.diff(partial))


@pytest.mark.parametrize("roles", [DESIGN, GRADED])
def test_a_regression_given_as_a_function_keeps_its_values(roles):
    rows = cohort(200).assign(n=np.arange(200) % 3 + 1)
    roles = roles | {"predictors": NAMES, "weights": "n"}
    line = sv.fit_regression(rows, quiet=True, **roles)
    ensemble = sv.Ensemble.from_coefficients(line.coefficients.to_frame().T, rows, **roles)
    given = sv.explain(
        lambda x: x @ line.coefficients[NAMES], rows, tolerance=0.001, quiet=True, **roles
    )
    np.testing.assert_allclose(given.values, sv.explain(ensemble, quiet=True).values, atol=5e-4)


@pytest.mark.parametrize("roles", [DESIGN, GRADED])
def test_with_a_linear_truth_a_learner_agrees_with_the_regression(roles, tmp_path):
    rows = cohort(1500)
    net = sv.analyze(rows, model="elastic-net", **QUICK, **roles)
    line = sv.analyze(rows, predictors=NAMES, shapes="linear", n_models=50, quiet=True, **roles)
    both = sv.compare_learner(line, net)
    np.testing.assert_allclose(both.table.learner, both.table.regression, rtol=0.1, atol=0.004)
    assert abs(both.gain[0]) < 0.005 and net.significant == ["a", "b"]
    assert np.corrcoef(net.predict(rows), line.predict(rows))[0, 1] > 0.99
    assert net.predict(rows).median() == pytest.approx(line.predict(rows).median(), rel=0.05)
    pd.testing.assert_frame_equal(sv.load(net.save(tmp_path / "x.svic")).summary(), net.summary())
    page = net.report(tmp_path / "report.html").read_text()
    assert ("cause-specific" if roles is DESIGN else "proportional-odds") in page


def test_a_risk_is_the_cumulative_incidence():
    rows, new = cohort(2500), cohort(300, 1)
    result = sv.analyze(rows, model="elastic-net", **QUICK, **DESIGN)
    own, rival = np.exp(new.a + new.b / 2 + new.centre), np.exp(-new.a) / 2
    truth = own / (own + rival) * -np.expm1(-2 * (own + rival))
    assert (result.predict(new.drop(columns="entry"), horizon=2) - truth).abs().mean() < 0.02
    with pytest.raises(sv.DataError, match="past the follow-up"):
        result.predict(new, horizon=1000)
    with pytest.raises(sv.DataError, match="set competing"):
        sv.analyze(new, model="elastic-net", **QUICK, **TIMED).predict(new, horizon=1)


@pytest.mark.parametrize(
    ("model", "roles"),
    [
        ("boosting", TIMED | {"strata": "centre"}),
        ("forest", GRADED),
        (LinearRegression(), GRADED),
        (LogisticRegression(), GRADED),
    ],
)
def test_other_learners_find_the_effect(model, roles):
    result = sv.analyze(cohort(200), model=model, confidence=False, **QUICK, **roles)
    assert result.significant[0] == "a" and "noise" not in result.significant
    assert result.summary()["ci_lower"].isna().all()


def test_risks_are_validated_and_audited():
    rows = cohort(200).drop(columns="entry")
    result = sv.analyze(
        rows,
        model=PoissonRegressor(solver="newton-cholesky", alpha=0.01),
        **QUICK,
        **TIMED,
        competing=2,
    )
    found = sv.validate(result, horizon=1, repeats=10, quiet=True).summary()["estimate"]
    assert found["observed_over_expected"] == pytest.approx(1, abs=0.1)
    assert found["hazard_slope"] == pytest.approx(1, abs=0.2) and found["auc"] > 0.75
    audit = sv.fairness.audit(result, cohort(600, 1), "centre", horizon=1)
    ratios = audit.groups["observed_over_expected"].to_numpy()
    assert ratios[1] < 1 < ratios[2]  # The model does not know that centre 1 has more events.
    patient = rows.loc[rows.a.idxmax()]
    found = sv.counterfactuals.find(
        result, patient, rows, 0.3, change=["a"], directions={"a": "down"}, horizon=1
    )
    assert len(found.summary())


def test_xgboost_cox_is_taken_as_it_is():
    xgboost = pytest.importorskip("xgboost")
    rows, new = cohort(300), cohort(200, 1)
    model = xgboost.XGBRegressor(objective="survival:cox", n_estimators=20, max_depth=3, n_jobs=1)
    model.fit(rows[NAMES], np.where(rows.status == 1, rows.time, -rows.time))
    roles = TIMED | {"tolerance": 0.1, "quiet": True}
    result = sv.explain(model, new, **roles)
    assert result.significant[0] == "a"
    assert np.ptp(np.log(result.predict(new) / model.predict(new[NAMES]))) < 1e-5
    assert not any(note.kind in ("rescaled", "training rows") for note in result.notes)
    assert any(note.kind == "training rows" for note in sv.explain(model, rows, **roles).notes)
    with pytest.raises(sv.DataError, match="without a baseline hazard"):
        sv.explain(model, new, **roles, competing=2).predict(new, horizon=1)
    with pytest.raises(sv.DataError, match="Set time"):
        sv.explain(model, new, outcome="status")
    with pytest.raises(sv.DataError, match="is a survival model"):
        sv.validate(model, new, outcome="status")
    with pytest.raises(sv.DataError, match="count:poisson"):
        sv.analyze(rows, predictors=NAMES, model=model, **TIMED)


def test_what_cannot_model_a_time_is_refused():
    rows = cohort(200)
    with pytest.raises(sv.DataError, match="the other way"):
        sv.explain(lambda x: -sharp(x), rows, predictors=NAMES, **TIMED)
    with pytest.raises(sv.DataError, match="Set predictors"):
        sv.explain(sharp, rows, **TIMED)
    with pytest.raises(sv.DataError, match="is a classifier"):
        sv.explain(LogisticRegression().fit(rows[NAMES], rows.status == 1), rows, **TIMED)
    with pytest.raises(sv.DataError, match="Give it Poisson loss"):
        sv.analyze(rows, model=LinearRegression(), **QUICK, **TIMED)
    with pytest.raises(sv.DataError, match="'time' gives the follow-up"):
        sv.analyze(rows, predictors=["a", "time"], model="forest", **TIMED)
    with pytest.raises(sv.DataError, match="10 events"):
        sv.analyze(rows[:15], model="forest", **QUICK, **TIMED)


def test_an_interval_is_as_wide_as_a_regressions_when_nobody_is_censored():
    rows = cohort(600)
    waits = np.random.default_rng(1).exponential(np.exp(-1.5 * rows.a - rows.b))
    rows = rows.assign(time=waits, status=waits < waits.max())
    roles = {"outcome": "status", "time": "time"} | QUICK
    line, net = (
        sv.analyze(rows, **roles, **how).summary().eval("ci_upper - ci_lower")[["a", "b"]]
        for how in ({"shapes": "linear"}, {"model": "elastic-net"})
    )
    assert (net / line).between(0.75, 1.3).all()


def test_the_interval_of_a_mere_correlate_holds_zero():
    held = []
    for seed in range(8):
        rows = cohort(400, seed).eval("noise = noise + a + b")
        table = sv.analyze(
            rows, model="elastic-net", **GRADED, **QUICK | {"n_models": 20}
        ).summary()
        held.append(table.ci_lower["noise"] <= 0 <= table.ci_upper["noise"])
    assert sum(held) >= 7


def test_a_regressions_interval_in_matched_pairs_has_the_width_that_fresh_studies_show():
    def pairs(seed):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"a": rng.normal(size=600), "pair": np.arange(600) // 2, "time": 1})
        waits = rng.exponential(size=600) * np.exp(-rows.a)
        rows["case"] = waits == waits.groupby(rows.pair).transform("min")
        roles = {"time": "time", "strata": "pair", "shapes": "linear"}
        return sv.sample_models(rows, "case", n_models=1, quiet=True, **roles)

    best = []
    for models in map(pairs, range(60)):
        models.params[:] = models.regression.fit.params
        best.append(sv.explain(models, confidence=False).values.iloc[0, 0])
    widths = [sv.explain(pairs(x)).summary().eval("ci_upper - ci_lower").a for x in range(5)]
    assert 0.8 < np.mean(widths) / (2 * 1.96 * np.std(best)) < 1.25


def test_a_learner_refuses_matched_sets():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.normal(size=200), "pair": np.arange(200) // 2, "t": 1.0})
    rows["y"] = np.arange(200) % 2
    with pytest.raises(sv.DataError, match=r"'pair'.*matched sets.*regression"):
        sv.analyze(rows, "y", time="t", strata="pair", model="elastic-net")
