"""Shapley values for unordered classes, on the fewest stand-ins that the tolerance allows.

A coalition's loss is a mean over rows of a mean over points. `class_points.py` finds a few to take
the place of the points, and `fewer_rows.py` then does the same for the rows.
"""

from dataclasses import replace
from math import sqrt

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.importance.class_game import ClassGame
from shapleyvic.importance.class_points import MOST_OVER, cheapest_stand_ins
from shapleyvic.importance.coalitions import LayOut
from shapleyvic.importance.fewer_rows import Rows, on_fewer_rows
from shapleyvic.importance.matched_rows import MatchedRows
from shapleyvic.importance.precision import Values
from shapleyvic.importance.shapley import shapley_values

_FOR_POINTS = 0.5  # of the tolerance, which leaves 87% to the rows and the permutations


def class_values(
    rows: Design, params: np.ndarray, tolerance: float, seed: int, with_row_sd: bool
) -> Values:
    """Each model's values, with the stand-ins' error in their variances."""
    exact = ClassGame.of(rows, params)
    if tolerance == 0:
        return shapley_values(exact.with_models, params, 0, seed, with_row_sd)
    matched, all_rows = MatchedRows(rows, exact.slopes), Rows(rows)
    # The SD of single rows' contributions needs real rows, each with all the points.
    fewer = None if with_row_sd else matched
    chosen = cheapest_stand_ins(exact, matched, _FOR_POINTS * tolerance, seed, not with_row_sd)
    game, used = chosen.game, chosen.error / tolerance

    def games_on(some: Rows) -> LayOut:
        return (game if some is all_rows else game.with_rows(some.explained)).with_models

    # Points that cannot keep to their share leave the rest theirs. The result then says so.
    left = tolerance * sqrt(1 - (used if used <= MOST_OVER * _FOR_POINTS else _FOR_POINTS) ** 2)
    found = on_fewer_rows(games_on, all_rows, params, left, seed, with_row_sd, fewer)
    return replace(found, values=found.values - chosen.bias).with_errors(np.sqrt(chosen.squares))
