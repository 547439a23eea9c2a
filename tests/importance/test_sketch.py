"""A game's sketch against sums over rows, and values that use one against exact values."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import shapleyvic as sv
from shapleyvic.families.cox import PartialLikelihood
from shapleyvic.importance import fits
from shapleyvic.importance.class_game import ClassGame
from shapleyvic.importance.clusters import clusters_of
from shapleyvic.importance.game import GridGames
from shapleyvic.importance.polynomial import draw_coalitions, fit_values
from shapleyvic.importance.products import likely_products
from shapleyvic.importance.walks import enumerate_all, worths

OUTCOMES = {
    "binary": ("y", {}),
    "ordinal": ("grade", {"family": "ordinal"}),
    "probit": ("grade", {"family": "ordinal", "link": "probit"}),
    "nominal": ("grade", {"family": "nominal"}),
    "cox": ("y", {"time": "time"}),
}


def measurements(n_rows, n_variables, seed=0):
    """All measure much the same thing, so that their effects are large and cancel."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=n_rows)
    x = size[:, None] + 0.15 * rng.normal(size=(n_rows, n_variables))
    latent = size + rng.logistic(size=n_rows)
    rows = pd.DataFrame(x).add_prefix("x").assign(site=rng.choice(list("abc"), n_rows))
    time = rng.exponential(size=n_rows) * np.exp(-size / 2)
    return rows.assign(y=latent > 0, grade=np.digitize(latent, [-1, 1]), time=time)


def game_of(kind, n_rows, n_variables, n_models):
    rows, (outcome, roles) = measurements(n_rows, n_variables), OUTCOMES[kind]
    names = list(rows.columns[: n_variables + 1])
    ensemble = sv.sample_models(rows, outcome, names, n_models=n_models, shapes="linear", **roles)
    design, params = ensemble.regression.design, ensemble.params
    return laid_out(kind, design, params), params, design


def laid_out(kind, design, params):
    if kind == "nominal":
        return ClassGame.of(design, params).with_models
    return GridGames(design, params, False, PartialLikelihood(design) if kind == "cox" else None)


def played(game, members):
    return worths(game, [slice(0, len(game.slopes))], [members])[0]


@pytest.mark.parametrize("kind", ["binary", "nominal"])
@pytest.mark.parametrize("scale", [0.1, 1, 4])
def test_with_a_cluster_for_each_row_the_sketch_is_the_game(kind, scale):
    _, params, design = game_of(kind, 200, 4, 3)
    few, params = design.take(np.arange(14), np.arange(1.0, 15)), scale * params
    game, members = laid_out(kind, few, params)(params), draw_coalitions(np.ones(5), 15, 0, 0)
    losses, _ = game.sketch()(game).walk(slice(0, 3), np.tile(members, (3, 1, 1)))
    shares, own = few.weights / few.weights.sum(), (range(14), slice(None), few.y.astype(int))
    for model, of_model in zip(params, losses, strict=True):
        by_term = np.pad(model.reshape(1 + few.x.shape[1], -1), ((0, 0), (1, 0)))
        for inside, both in zip(members, of_model, strict=True):
            for side, loss in zip((inside, ~inside), both, strict=True):
                known = side.repeat(np.diff(few.starts))
                mixed = np.where(known, few.x[:, None], few.x)
                chances = softmax(by_term[0] + mixed @ by_term[1:], axis=2)[own] @ shares
                assert loss == pytest.approx(-shares @ np.log(chances), abs=0.004)


@pytest.mark.parametrize("kind", OUTCOMES)
def test_a_sketch_has_most_of_the_noise_of_effects_that_cancel(kind):
    lay_out, params, _ = game_of(kind, 150, 14, 8)
    game = lay_out(params)
    members, noise = draw_coalitions(game.strengths, 400, 0, 0), game.strengths
    real, sketch = played(game, members), played(game.sketch()(game), members)

    def variance(worth):
        return fit_values(members, worth, likely_products(noise), noise).variances.sum()

    assert min(variance(real - each * sketch) for each in (0.6, 0.8, 1)) < variance(real) / 3


@pytest.mark.parametrize("kind", ["binary", "nominal", "cox"])
@pytest.mark.parametrize("n_models", [24, 80])
def test_a_split_game_has_the_values_of_the_whole(kind, n_models, monkeypatch):
    """Some models are done before the split, and must not be given their sketch as well."""
    lay_out, params, _ = game_of(kind, 100, 12, n_models)
    game = lay_out(params)
    exact = enumerate_all(game, range(n_models))
    monkeypatch.setattr(fits, "_SPLIT_IN_STEPS", 0)
    monkeypatch.setattr(fits, "pilot_steps", lambda _: 0)
    polynomials, ranges = fits.Fits(lay_out, params, game.strengths, 0), np.ptp(exact, axis=1)
    weights, goes_on = np.ones(exact.shape) / ranges[:, None] ** 2, np.arange(n_models) % 4 > 0
    whole, before = polynomials.real, polynomials.found()
    polynomials.keep(goes_on)
    for _ in range(2):
        polynomials.grow(2, weights, ranges)
    found = polynomials.found()
    assert polynomials.real is not whole
    np.testing.assert_array_equal(found.values[~goes_on], before.values[~goes_on])
    np.testing.assert_allclose(found.values.sum(axis=1), exact.sum(axis=1), atol=1e-4)
    true, reported, at_first = (
        np.sqrt((weights * squares)[goes_on].mean())
        for squares in ((found.values - exact) ** 2, found.variances, before.variances)
    )
    assert 0.6 < true / reported < 1.2
    assert reported < at_first / 3


def test_by_default_a_split_game_keeps_the_tolerance(monkeypatch):
    rows, splits, split = measurements(60, 14).iloc[:, :16], [], fits.Fits._split
    monkeypatch.setattr(fits.Fits, "_split", lambda *each: splits.append(split(*each)))
    result = sv.analyze(rows, "y", shapes="linear", confidence=False)
    params, design = result.ensemble.params[:100], result.ensemble.regression.design
    exact = enumerate_all(GridGames(design, params, False)(params), range(100))
    misses = (result.values[:100] - exact) / np.ptp(exact, axis=1, keepdims=True)
    error = np.sqrt((misses**2).mean()).max()
    assert splits and error <= 0.005
    assert result.error == pytest.approx(error, rel=0.35)


@pytest.mark.parametrize("seed", range(20))
def test_clusters_never_mix_classes(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_terms = rng.integers(2, 60), rng.integers(1, 6)
    effects = rng.integers(3, size=(n_rows, n_terms)) * rng.choice([0, 1e-6, 1, 1e4], n_terms)
    levels, weights = 2 * rng.integers(3, size=n_rows), rng.lognormal(size=n_rows)
    labels = clusters_of(effects - effects.mean(axis=0), weights, levels, 16)
    assert labels.max() < 16 and (pd.Series(levels).groupby(labels).nunique() == 1).all()


def test_clusters_find_groups_that_lie_apart():
    rng = np.random.default_rng(0)
    groups = rng.integers(6, size=300)
    effects = 20 * np.eye(6)[groups] + rng.normal(size=(300, 6))
    labels = clusters_of(effects - effects.mean(axis=0), np.ones(300), 0 * groups, 6)
    assert len(set(zip(labels, groups, strict=True))) == 6
