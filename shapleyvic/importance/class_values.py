"""Shapley values for unordered classes, on the fewest stand-ins that the tolerance allows.

A coalition's loss is a mean over rows of a mean over points. A few stand-ins take the place of the
points. A pilot plays the game with them and with many more: that corrects their bias, and measures
the error that is left. `fewer_rows.py` then does the same for the rows.
"""

from dataclasses import replace
from functools import cache
from itertools import islice
from math import sqrt

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.importance.class_game import ClassGame
from shapleyvic.importance.coalitions import LayOut
from shapleyvic.importance.fewer_rows import Rows, on_fewer_rows
from shapleyvic.importance.matched_rows import MatchedRows
from shapleyvic.importance.precision import Values, value_ranges
from shapleyvic.importance.shapley import shapley_values
from shapleyvic.importance.stand_ins import Points, stand_ins
from shapleyvic.importance.trial_models import trial_models
from shapleyvic.importance.walks import Scheme, contributions

_FOR_POINTS = 0.5  # of the tolerance, which leaves 87% to the rows and the permutations
# The error has a long tail over models, so the pilot takes many, with few permutations each.
_PILOT_MODELS, _PILOT_PERMUTATIONS, _PILOT_ROWS = 48, 3, 512
_POOL_ROWS = 16_000  # that the points are made from
# The sets double from 8 points to 512. Each is judged by one of 4 times as many, and at least 256.
_MOST_SETS, _FINER, _FINEST_AT_FIRST = 7, 2, 6


def class_values(
    rows: Design, params: np.ndarray, tolerance: float, seed: int, with_row_sd: bool
) -> Values:
    """Each model's values, with the stand-ins' error in their variances."""
    exact = ClassGame.of(rows, params)
    if tolerance == 0:
        return shapley_values(exact.with_models, params, 0, seed, with_row_sd)
    matched, all_rows = MatchedRows(rows, exact.slopes), Rows(rows)
    points, bias, errors = _fewest_points(exact, matched, params, _FOR_POINTS * tolerance, seed)
    game = replace(exact, points=points)

    def games_on(some: Rows) -> LayOut:
        return (game if some is all_rows else game.with_rows(some.explained)).with_models

    # Points that cannot keep to their share leave the rest theirs. The result then says so.
    left = tolerance * sqrt(1 - min(errors.max() / tolerance, _FOR_POINTS) ** 2)
    # The SD of single rows' contributions needs real rows.
    fewer = None if with_row_sd else matched
    found = on_fewer_rows(games_on, all_rows, params, left, seed, with_row_sd, fewer)
    return replace(found, values=found.values - bias).with_errors(errors)


def _fewest_points(
    exact: ClassGame, matched: MatchedRows, params: np.ndarray, tolerance: float, seed: int
) -> tuple[Points, np.ndarray, np.ndarray]:
    """The first set of points that will do, its bias, and the relative error that is left."""
    pool = matched.to(_POOL_ROWS)
    chosen = trial_models(pool, exact.slopes, _PILOT_MODELS)
    tried, shares = (np.resize(each, _PILOT_MODELS) for each in chosen)
    pilot = exact.with_models(params[tried]).with_rows(matched.to(_PILOT_ROWS))
    x, shares = np.ascontiguousarray(pool.x - exact.centre), shares / shares.sum()
    # The slopes of every model: an effect that averages zero still needs stand-ins.
    sets = stand_ins(x, pool.weights / pool.weights.sum(), np.vstack(list(pilot.by_class)).T)
    made: list[Points] = []

    @cache
    def played(at: int) -> np.ndarray:
        game, scheme = replace(pilot, points=made[at]), Scheme(seed, _PILOT_MODELS)
        return contributions(game, scheme, _PILOT_MODELS, range(_PILOT_PERMUTATIONS))[0]

    for at in range(_MOST_SETS):
        made += islice(sets, max(at + _FINER + 1, _FINEST_AT_FIRST) - len(made))
        best = played(len(made) - 1)
        ranges = value_ranges(best.mean(axis=1))[:, None]
        bias, squares = _bias_and_squares(played(at) - best, shares, ranges)
        if made[-1][0] is not x:
            # The finest set errs too. Four times the points at least halve an error.
            step = (played(len(made) - 1 - _FINER) - best).mean(axis=1)
            squares += shares @ (step / ranges / 2) ** 2
        if squares.max() <= tolerance**2:
            break
    return made[at], bias, np.sqrt(squares)


def _bias_and_squares(
    gaps: np.ndarray, shares: np.ndarray, ranges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of (models, permutations, variables) `gaps`, and the squared relative errors left.

    Near-optimal models share most of the bias, so only its spread between them is an error.
    """
    bias, of_mean = shares @ gaps.mean(axis=1), shares @ shares
    # The pilot's own permutations add to the spread, but only its mean inherits their noise.
    spread = shares @ ((gaps.mean(axis=1) - bias) / ranges) ** 2 / (1 - of_mean)
    noise = shares @ (gaps.var(axis=1, ddof=1) / ranges**2) / gaps.shape[1]
    return bias, (spread - noise).clip(0) + spread * of_mean
