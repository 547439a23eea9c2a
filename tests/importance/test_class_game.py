"""The game of unordered classes against sums over all pairs of rows, and its stand-ins."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax, logsumexp

import shapleyvic as sv
from shapleyvic.importance import class_game
from shapleyvic.importance.class_game import ClassGame, Mixture
from shapleyvic.importance.class_points import cheapest_stand_ins
from shapleyvic.importance.matched_rows import MatchedRows
from shapleyvic.importance.walks import enumerate_all


def random_game(seed, spread):
    """Two models. Some classes have no row, and some variables have several terms."""
    rng = np.random.default_rng(seed)
    n_rows, n_classes = rng.integers(2, 70), rng.choice([3, 4, 7, 20])
    starts = np.append(0, rng.integers(1, 4, rng.integers(1, 6)).cumsum())
    x = rng.standard_t(5, (n_rows, starts[-1])).astype("f4")
    y, weights = rng.integers(n_classes, size=n_rows), rng.lognormal(sigma=2, size=n_rows)
    weights /= weights.sum()
    rows = Mixture(x, y, weights, (x, weights), (x.T * weights) @ x, starts, n_classes)
    slopes = rng.normal(0, spread / starts[-1] ** 0.5, (2, starts[-1] * (n_classes - 1)))
    intercepts = rng.normal(0, 1 + spread / 4, (2, n_classes - 1))
    members = rng.random((2, 6, len(starts) - 1)) < 0.5
    return ClassGame(rows, np.zeros(starts[-1]), intercepts, slopes), members


def own_logs(game, members):
    """(models, coalitions, sides, rows), by the definition."""
    rows, found = game.rows, np.empty((*members.shape[:2], 2, len(game.rows.y)))
    for model, step, side in np.ndindex(found.shape[:3]):
        known = (members[model, step] != side).repeat(np.diff(rows.first_terms))
        mixed = np.where(known, rows.x[:, None], rows.x) @ game.by_class[model].T
        logs = log_softmax(np.insert(mixed + game.intercepts[model], 0, 0, axis=2), axis=2)
        own = logs[range(len(rows.y)), :, rows.y]
        found[model, step, side] = logsumexp(own, axis=1, b=rows.weights)
    return found


@pytest.mark.parametrize("spread", [0.01, 1, 8, 25, 60, 400, 1500])
@pytest.mark.parametrize("seed", range(8))
def test_losses_and_single_rows_steps_at_any_odds(seed, spread, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(class_game, "_TILE", 16)
    game, members = random_game(seed, spread)
    losses, squares = game.walk(slice(0, 2), members, per_row=True)
    logs, weights = own_logs(game, members), game.rows.weights
    assert losses == pytest.approx(-logs @ weights, abs=2e-6 * (1 + spread))
    steps = np.sqrt(np.diff(logs, axis=1) ** 2 @ weights)
    assert np.sqrt(squares) == pytest.approx(steps, abs=2e-5 * (1 + spread))
    np.testing.assert_array_equal(losses, game.walk(slice(0, 2), members)[0])


@pytest.fixture(scope="module")
def with_a_rare_class():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.lognormal(0, 0.6, (1500, 3)), rng.random((1500, 3)) < 0.1])
    log_odds = x @ rng.normal(0, 0.6, (6, 3))
    log_odds += [0, 0, -5] - log_odds.mean(axis=0)
    y = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return sv.sample_models(table, "y", family="nominal", shapes="linear", n_models=250, quiet=True)


def test_a_correction_on_every_row_gives_the_finer_points(with_a_rare_class):
    rows, params = with_a_rare_class.regression.design, with_a_rare_class.params[:4]
    exact = ClassGame.of(rows, params)
    coarse = exact.with_points((exact.rows.x[:10], np.full(10, 0.1)))
    wanted, before, after = (
        enumerate_all(game, range(4))
        for game in (exact, coarse, coarse.corrected(rows, exact.rows.points))
    )
    assert after == pytest.approx(wanted, abs=1e-9)
    assert before != pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_corrected_points_cost_less_and_have_the_error_reported(with_a_rare_class, seed):
    rows, params = with_a_rare_class.regression.design, with_a_rare_class.params
    exact = ClassGame.of(rows, params)
    plain, corrected = (
        cheapest_stand_ins(exact, MatchedRows(rows, exact.slopes), 0.0025, seed, may_correct)
        for may_correct in (False, True)
    )
    assert corrected.game.step_cost < 0.7 * plain.game.step_cost
    wanted = enumerate_all(exact, range(250))
    for each in (plain, corrected):
        misses = enumerate_all(each.game, range(250)) - each.bias - wanted
        error = np.sqrt(((misses / np.ptp(wanted, axis=1, keepdims=True)) ** 2).mean(axis=0)).max()
        assert error < 0.0035 and 0.5 < error / each.error < 1.5
