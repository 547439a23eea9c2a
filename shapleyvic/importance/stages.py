"""Noisy games on many rows, in stages.

Where variables nearly repeat one another, the values need hundreds of coalitions. A tenth of the
rows show nearly the same interplay as all. So most coalitions are played on those, and few on the
difference that all rows make. The two parts add up to the values, without any bias.
"""

from collections.abc import Callable
from math import sqrt

import numpy as np

from shapleyvic import parallel
from shapleyvic.importance.coalitions import Game, LayOut
from shapleyvic.importance.combination import Combination
from shapleyvic.importance.permutations import PILOT_MODELS, Permutations
from shapleyvic.importance.precision import Values
from shapleyvic.importance.shapley import shapley_values

_FOR_DIFFERENCE = 0.6  # of the variance allowed
_ROUGH = 2  # times the tolerance: enough to know each model's range, and the spread between models
_ROUGH_PART, _DIFFERENCE_PART = 0.2, 0.6  # of what is left of the progress bar
# These are rules of thumb for speed. Whatever they choose, the test of the error is the same.
_THINNING, _LEAST_FEW = 10, 1000  # with fewer rows, the difference is nearly as noisy as the game
_LEAST_VARIABLES = 8  # fewer soon take all their coalitions
_LEAST_PERMUTATIONS = 8  # a game that needs no more costs less than its stages


def staged_values(
    on_rows: Callable[[int], LayOut], n_rows: int, params: np.ndarray, tolerance: float, seed: int
) -> Values | None:
    """The values on `n_rows` rows, unless stages would not pay. `on_rows` takes any number."""
    if n_rows < _THINNING * _LEAST_FEW or len(params) < 2 * PILOT_MODELS or not tolerance:
        return None
    on_few = on_rows(n_rows // _THINNING)
    if not _is_noisy(Permutations(on_few, params[:PILOT_MODELS], seed), tolerance):
        return None

    # Each stage is told the other's values, since an error is judged against their sum.
    def stage(parts: dict[float, LayOut], known: np.ndarray, share: float, number: int) -> Values:
        def lay_out(models: np.ndarray) -> Game:
            own, added = np.hsplit(models, [params.shape[1]])
            return Combination({sign: each(own) for sign, each in parts.items()}, added)

        both = np.hstack([params, known])
        return shapley_values(lay_out, both, tolerance * sqrt(share), 3 * seed + number)

    with parallel.part(_ROUGH_PART):
        rough = shapley_values(on_few, params, _ROUGH * tolerance, 3 * seed).values
    with parallel.part(_DIFFERENCE_PART):
        corrected = stage({1: on_rows(n_rows), -1: on_few}, rough, _FOR_DIFFERENCE, 1)
    found = stage({1: on_few}, corrected.values - rough, 1 - _FOR_DIFFERENCE, 2)
    return Values(found.values, found.variances + corrected.variances)


def _is_noisy(pilot: Permutations, tolerance: float) -> bool:
    if pilot.game.n_variables < _LEAST_VARIABLES:
        return False
    with parallel.part(0):
        pilot.start(2)
    return bool((pilot.taken * pilot.excess(pilot.found(), tolerance)).mean() > _LEAST_PERMUTATIONS)
