"""SAGE values against brute force, and the Monte Carlo error against exact values."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from brute_force import cohort, contributions, row_losses, sage
from hypothesis import given, settings
from hypothesis import strategies as st

import shapleyvic as sv
from shapleyvic.importance import refining, shapley, smoothing, walks
from shapleyvic.importance.game import GridGames
from shapleyvic.importance.walks import Scheme, enumerate_all

ROLES = {
    "binary": ("binary", {}),
    "continuous": ("continuous", {}),
    "logit": ("ordinal", {"family": "ordinal"}),
    "probit": ("ordinal", {"family": "ordinal", "link": "probit"}),
    "cox": ("cox", {"time": "time"}),
}


def check_exact(ensemble, family, rows, training=None, groups=None, tolerance=0, error=1e-6):
    result = sv.explain(ensemble, rows, tolerance=tolerance)
    for number, model in ensemble.coefficients.iterrows():
        eta = contributions(model, rows).rename(columns=groups or {}).T.groupby(level=0).sum().T
        expected = sage(eta, row_losses(family, model, rows, training))[0]
        found = result.values.loc[number, expected.index]
        assert list(found) == pytest.approx(list(expected), abs=error, rel=error)


def scaled(family, factor, n=120, seed=0):
    """The training rows, and models whose slopes are `factor` times those of sampled ones."""
    kind, roles = ROLES[family]
    training = cohort(n, seed, kind)
    table = sv.sample_models(training, "y", n_models=3, **roles).coefficients
    slopes = ["a", "b", "flag", "group[q]", "group[r]"]
    leading = table.columns.difference(slopes)
    shift = (factor - 1) * table["b"] * 50 * (1 if kind == "ordinal" else -1)
    table[leading] = table[leading].add(shift, axis=0)
    table[slopes] *= factor
    return training, sv.Ensemble.from_coefficients(table, training, "y", **roles)


@pytest.mark.parametrize("family", ROLES)
@pytest.mark.parametrize("factor", [1, 3])
def test_each_family_equals_brute_force(family, factor):
    training, ensemble = scaled(family, factor)
    check_exact(ensemble, family, training, training)
    check_exact(ensemble, family, cohort(90, 1, ROLES[family][0]), training)


@pytest.mark.parametrize("family", ROLES)
def test_the_default_grid_is_far_inside_the_tolerance(family):
    training, ensemble = scaled(family, 1)
    check_exact(ensemble, family, training, training, tolerance=0.005, error=2e-5)


@pytest.mark.parametrize("family", ["binary", "logit", "probit"])
def test_linear_predictors_spanning_forty_either_way(family):
    training, ensemble = scaled(family, 25 if family == "probit" else 15)
    span = np.ptp(contributions(ensemble.coefficients.iloc[0], training).sum(axis=1))
    assert span > 70
    check_exact(ensemble, family, training)


@pytest.mark.parametrize("family", ["binary", "logit", "probit", "continuous"])
@pytest.mark.parametrize("sizes", [[1e3], [-1e3], [1e3, -1e3, 1e6], [45.0] * 40])
def test_outliers(family, sizes):
    _, ensemble = scaled(family, 1)
    rows = cohort(100, 2, ROLES[family][0])
    rows.loc[: len(sizes) - 1, "a"] = sizes
    check_exact(ensemble, family, rows)


@pytest.mark.parametrize("family", ["binary", "logit", "probit", "continuous"])
def test_an_outlier_in_the_training_rows(family):
    kind, roles = ROLES[family]
    training = cohort(150, 3, kind)
    training.loc[training.y.idxmax(), "a"] = 1e3
    check_exact(
        sv.sample_models(training, "y", n_models=3, shapes="linear", **roles), family, training
    )


def test_cox_with_a_far_row_and_times_outside_training():
    training, ensemble = scaled("cox", 1)
    training = training.assign(time=training.time + 1)
    ensemble = sv.Ensemble.from_coefficients(ensemble.coefficients, training, "y", time="time")
    rows = cohort(80, 4, "cox")
    rows["time"] *= 4
    rows.loc[0, "a"] = -1e3
    assert set(rows.y[rows.time < 1]) == {0, 1}
    assert rows.time.max() > training.time.max()
    check_exact(ensemble, "cox", rows, training)


def test_rare_events():
    training = cohort(900)
    training["y"] = (training.a.rank() % 150 == 0) * 1
    table = sv.sample_models(training, "y", n_models=2).coefficients
    table["Intercept"] -= [0, 25]
    check_exact(sv.Ensemble.from_coefficients(table, training, "y"), "binary", training)


def test_one_variable_and_groups():
    training = cohort()
    check_exact(sv.sample_models(training, "y", ["a"], n_models=3), "binary", training)
    grouped = sv.sample_models(training, "y", groups={"ab": ["a", "b"]}, n_models=3)
    check_exact(grouped, "binary", training, groups={"a": "ab", "b": "ab"})


def test_a_factor_with_many_levels():
    rows = cohort(200).assign(group=lambda d: d.group + d.flag.astype(str)).drop(columns="flag")
    check_exact(sv.sample_models(rows, "y", n_models=3), "binary", rows)


def test_repeated_rows():
    rows = cohort(200)[["flag", "group", "y"]]
    check_exact(sv.sample_models(rows, "y", n_models=3), "binary", rows)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.floats(0.01, 40), st.sampled_from(["binary", "logit"]))
def test_any_scale_equals_brute_force(seed, factor, family):
    training, ensemble = scaled(family, factor, 60, seed)
    check_exact(ensemble, family, training)


@pytest.mark.parametrize("family", ROLES)
def test_published_standard_errors_follow_the_rows_sd(family):
    training, ensemble = scaled(family, 1)
    rows = training.copy()
    rows.loc[0, "a"] = -80
    model = ensemble.coefficients.iloc[0]
    # The SD comes from a few random permutations for each model, so average over copies of one.
    copies = sv.Ensemble.from_coefficients(
        pd.DataFrame([model] * 800), training, "y", **ROLES[family][1]
    )
    result = sv.explain(copies, rows, method="published", tolerance=0, threshold=0.9)
    sd = sage(contributions(model, rows), row_losses(family, model, rows, training))[1]
    assert list(np.sqrt(512 * (result.se**2).mean())) == pytest.approx(list(sd), rel=0.01)


def test_values_far_outside_training_name_their_column():
    _, ensemble = scaled("binary", 1)
    with pytest.raises(sv.DataError, match=r"'b'.*units"):
        sv.explain(ensemble, cohort().assign(b=lambda rows: rows.b * 1e6))


@pytest.mark.parametrize("epsilon", [0.05, 0])
def test_the_default_error_is_within_its_promise(epsilon):
    rows = sv.examples.paper_cohort(700, seed=5)
    names = [f"x{j}" for j in (0, 1, 2, 3, 5, 6, 7, 8, 9, 11, 12)]
    ensemble = sv.sample_models(rows, "y", names, n_models=150, epsilon=epsilon)
    exact = sv.explain(ensemble, tolerance=0)
    ranges, widths = np.ptp(exact.values, axis=1), []
    for seed in range(6):
        result = sv.explain(ensemble, seed=seed)
        errors = np.sqrt(((result.values - exact.values).div(ranges, axis=0) ** 2).mean())
        assert 0 < errors.max() <= 0.005
        assert result.error == pytest.approx(errors.max(), rel=0.3)
        pd.testing.assert_series_equal(
            result.values.sum(axis=1), exact.values.sum(axis=1), atol=2e-5
        )
        widths.append(result.summary().eval("upper - lower"))
    assert (sum(widths) / 6 / exact.summary().eval("upper - lower")).max() <= 1.05


def near_twins(n=400):
    """Two nearly equal columns, whose large opposite effects make permutations very noisy."""
    rows = sv.examples.paper_cohort(n, seed=2).iloc[:, [*range(11), -1]]
    return rows.assign(twin=rows.x0 + 0.07 * np.sin(np.arange(n)))


def test_permutations_average_to_the_exact_values():
    ensemble = sv.sample_models(near_twins(100), "y", ["x0", "twin", "x1", "x2", "x6"], n_models=2)
    game = GridGames(ensemble.regression.design, ensemble.params, exact=True)(ensemble.params)
    found = walks.contributions(game, Scheme(0, 2), range(2), 2000)[0]
    exact = enumerate_all(game, range(2))
    assert (np.abs(found.mean(axis=1) - exact) <= 4 * found.std(axis=1) / 2000**0.5 + 1e-12).all()
    np.testing.assert_allclose(found.sum(axis=2).T, np.tile(exact.sum(axis=1), (2000, 1)))


@pytest.mark.parametrize("n_models", [1, 10, 120])
def test_the_tolerance_holds_for_nearly_equal_columns(n_models):
    ensemble = sv.sample_models(near_twins(), "y", n_models=n_models)
    exact = sv.explain(ensemble, tolerance=0).values
    for seed in range(3):
        misses = (sv.explain(ensemble, seed=seed).values - exact).div(np.ptp(exact, axis=1), axis=0)
        assert np.sqrt((misses**2).mean()).max() <= 0.005


def spy(monkeypatch, module, name):
    """The answers of one of the planner's steps."""
    step, answers = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *a: answers.append(step(*a)) or answers[-1])
    return answers


def test_the_error_is_honest_with_a_blend_and_a_coarser_grid(monkeypatch):
    rows = sv.examples.paper_cohort(60, seed=1).iloc[:, [*range(11), -1]]
    rows["twin"] = rows.x0 + 0.05 * np.sin(np.arange(60))
    ensemble = sv.sample_models(rows, "y", n_models=120)
    exact = sv.explain(ensemble, tolerance=0, confidence=False).values
    blends, grids = (
        spy(monkeypatch, refining, "_blended"),
        spy(monkeypatch, shapley, "_coarsest_grid"),
    )
    result = sv.explain(ensemble, confidence=False)
    misses = (result.values - exact).div(np.ptp(exact, axis=1), axis=0)
    error = np.sqrt((misses**2).mean()).max()
    assert error <= 0.005
    assert result.error == pytest.approx(error, rel=0.3)
    np.testing.assert_allclose(result.values.sum(axis=1), exact.sum(axis=1), atol=1e-4)
    assert blends and grids[0][1].any()


def test_a_note_says_if_the_limit_on_work_left_a_range_too_wide(monkeypatch):
    rows = sv.examples.paper_cohort(60, seed=1).iloc[:, [*range(11), -1]]
    rows["twin"] = rows.x0 + 0.05 * np.sin(np.arange(60))
    rows = rows.drop(columns="x9").assign(count=300)
    ensemble = sv.sample_models(
        rows, "y", weights="count", n_models=200, epsilon=0, shapes="linear"
    )
    exact, usual = (sv.explain(ensemble, tolerance=x, confidence=False) for x in (0, 0.005))
    assert not any("Monte Carlo" in note for note in usual.notes)
    monkeypatch.setattr(refining, "_MOST_PER_VARIABLE", 8)
    monkeypatch.setattr(smoothing, "_LEAST_MODELS", 201)  # it would make that much work enough
    results = [sv.explain(ensemble, confidence=False, seed=seed) for seed in range(4)]
    said = [note.parts["share"] for each in results for note in each.notes if "widen" in note]
    wider = np.mean([(each.values.std() / exact.values.std()).max() - 1 for each in results])
    assert wider > 0.07 and np.mean(said) == pytest.approx(wider, rel=0.3)


def test_a_variable_without_effect_has_no_importance():
    rows = sv.examples.paper_cohort(1000)
    table = sv.sample_models(rows, "y", n_models=60).coefficients
    table.loc[0, "x6"] = 0
    values = sv.explain(sv.Ensemble.from_coefficients(table, rows, "y")).values
    assert values.loc[0, "x6"] == pytest.approx(0, abs=1e-9)


def test_exact_values_are_refused_at_once_for_many_variables():
    rows = sv.examples.paper_cohort(500).assign(extra=np.sin(np.arange(500)))
    with pytest.raises(sv.DataError, match="limit of 20"):
        sv.analyze(rows, "y", tolerance=0)


@pytest.mark.parametrize("family", ["cox", "probit"])
@pytest.mark.parametrize("factor", [2, 4, 6])
def test_steep_tails_stay_far_inside_the_default_tolerance(family, factor):
    training, ensemble = scaled(family, factor, 200)
    exact = sv.explain(ensemble, tolerance=0).values
    misses = (sv.explain(ensemble, training).values - exact).div(np.ptp(exact, axis=1), axis=0)
    assert misses.abs().max(axis=None) < 0.001


SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.exponential(size=size),
    "flags": lambda rng, size: 3.0 * (rng.random(size) < [0.3, 0.02, 0.1, 0.5]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("cuts", [[0], [6], [-1, 0, 2]])
@pytest.mark.parametrize("strength", [0, 1, 2])
def test_moments_give_the_values_of_the_finest_grid(shape, cuts, strength):
    rng = np.random.default_rng(0)
    x = SHAPES[shape](rng, (6000, 4))
    eta = strength * (x - x.mean(axis=0)) @ [1, -0.7, 0.5, 0.05]
    rows = pd.DataFrame(x, columns=list("abcd"))
    rows["y"] = np.digitize(eta + rng.logistic(size=len(x)), cuts)
    family = "binary" if len(cuts) == 1 else "ordinal"
    ensemble = sv.sample_models(rows, "y", n_models=3, shapes="linear", family=family)
    design, params = ensemble.regression.design, ensemble.params
    quick, finest = (GridGames(design, params, exact)(params) for exact in (False, True))
    exact = enumerate_all(finest, range(3))
    for game in (quick, replace(quick, moments=False)):
        misses = np.abs(enumerate_all(game, range(3)) - exact)
        assert (misses.max(axis=1) < 5e-4 * np.ptp(exact, axis=1)).all()
    halves = np.tile([[True, False, True, False]], (3, 1, 1))
    narrow = replace(quick, slopes=quick.slopes / 4)
    by_moments, by_grid = (
        replace(narrow, moments=each).walk(slice(3), halves)[0] for each in (True, False)
    )
    assert (by_moments != by_grid).all()


def test_over_a_thousand_variables_that_are_alike_share_the_gain_alike():
    """Binomial coefficients overflow here, and no polynomial could be fitted."""
    ensemble, copies = sv.sample_models(cohort(40), "y", ["a"], n_models=1, shapes="linear"), 1100
    one, (intercept, slope) = ensemble.regression.design, ensemble.params[0]
    names, params = tuple(map(str, range(copies))), np.append(intercept, [slope / copies] * copies)
    rows = replace(one, x=one.x.repeat(copies, 1), variables=names, starts=np.arange(copies + 1))
    found = shapley.shapley_values(GridGames(rows, params[None], False), params[None], 1e6, 0)
    gain = sv.explain(ensemble, tolerance=0).values.iloc[0, 0]
    assert found.values.sum() == pytest.approx(gain, rel=1e-4)
    assert found.values[0] == pytest.approx(gain / copies, rel=0.25)


def test_one_model_may_go_on_from_permutations_to_the_polynomial(monkeypatch):
    """As it does with hundreds of noisy variables."""
    ensemble = sv.sample_models(near_twins(), "y", n_models=1)
    exact = sv.explain(ensemble, tolerance=0, confidence=False).values
    monkeypatch.setattr(shapley, "_WIDE", 1)
    monkeypatch.setattr(shapley, "_MOST_IF_WIDE", 0)
    blends = spy(monkeypatch, refining, "_blended")
    misses = sv.explain(ensemble, tolerance=0.002, confidence=False).values - exact
    assert blends and misses.abs().max(axis=None) <= 0.002 * np.ptp(exact)


@pytest.mark.parametrize("roles", [{}, {"time": "time"}])
def test_the_tails_of_very_rare_events_stay_far_inside_the_tolerance(roles):
    """Most patients' risks are then so low that the grid could take them for none."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc")).assign(time=1.0)
    rows["y"] = rows.eval("2 * a + b + c") + rng.logistic(size=400) > 2
    rows["count"] = np.where(rows.y, 1, 200_000)
    names = list("abc")
    ensemble = sv.sample_models(rows, "y", names, weights="count", n_models=3, **roles)
    exact, found = (sv.explain(ensemble, tolerance=each).values for each in (0, 0.005))
    assert (found - exact).abs().max(axis=None) < 0.0005 * np.ptp(exact)


@pytest.mark.parametrize("slope", [1.4, 2.7, 4])
def test_rare_flags_alone_stay_far_inside_the_tolerance(slope):
    """Their values are tiny, though their effects are not."""
    flags = np.vstack([np.zeros(3), np.eye(3)]).repeat(2, axis=0)
    rows = pd.DataFrame(flags, columns=list("abc")).assign(y=[0, 1] * 4)
    risks = 1 / (1 + np.exp(1 - flags @ [slope, slope, -slope / 5]))
    shares = np.where(rows.y, risks, 1 - risks) * np.where(flags.any(axis=1), 1e-4, 1)
    rows["count"] = np.rint(400_000 * shares)
    result = sv.analyze(rows, "y", weights="count", n_models=3, confidence=False, quiet=True)
    weights = rows["count"].to_numpy() / rows["count"].sum()
    for number, model in result.ensemble.coefficients.iterrows():
        effects = flags * model[list("abc")].to_numpy()

        def loss(known, effects=effects, intercept=model["Intercept"]):
            eta = intercept + (effects @ known)[:, None] + effects @ (1 - known)
            risk = 1 / (1 + np.exp(-eta)) @ weights
            return -weights @ np.log(np.where(rows.y, risk, 1 - risk))

        expected = np.zeros(3)
        for order in map(list, permutations(range(3))):
            steps = np.argsort(order) < np.arange(4)[:, None]
            expected[order] -= np.diff([loss(1.0 * known) for known in steps]) / 6
        assert np.abs(result.values.loc[number] - expected).max() < 0.001 * np.ptp(expected)


def test_huge_terms_that_cancel_within_a_variable():
    rows = cohort(200)[["a", "b", "y"]].assign(twin=lambda d: d.a + 1e-6 * np.sin(np.arange(200)))
    design = sv.sample_models(rows, "y", ["a", "b"], n_models=1).regression.design
    x = np.column_stack([rows.a, rows.twin, (rows.b - 50) / 10])
    design = replace(design, x=x, variables=("both", "b"), starts=np.array([0, 2, 3]))
    params = np.array([[0.1, 1e6, -1e6 + 1, 0.5]])
    quick, finest = (
        enumerate_all(GridGames(design, params, exact)(params), range(1)) for exact in (False, True)
    )
    np.testing.assert_allclose(quick, finest, atol=1e-5)


def test_a_tolerance_beyond_all_reach_gives_the_exact_values_of_a_few_variables():
    ensemble = sv.sample_models(near_twins(60), "y", n_models=48)
    exact, found = (sv.explain(ensemble, tolerance=each).values for each in (0, 1e-200))
    np.testing.assert_allclose(found, exact, atol=1e-6)
