"""Shapley values to a tolerance, at the least cost.

A few variables take all their coalitions. Otherwise every model takes a permutation
(`permutations.py`), which for most variables is enough, or nearly. The rest go on to `refining.py`,
whose error falls much faster, on the coarsest grid that gives the same values. Either way, the
models lend each other strength (`smoothing.py`).
"""

from dataclasses import replace
from math import sqrt

import numpy as np

from shapleyvic import parallel
from shapleyvic.data.limits import MAX_VARIABLES
from shapleyvic.importance.coalitions import Game, LayOut, Shortcut
from shapleyvic.importance.permutations import PILOT_MODELS, Permutations, enough_to_count
from shapleyvic.importance.precision import Values, excess, relative_errors, shared_excess
from shapleyvic.importance.refining import refined_values
from shapleyvic.importance.smoothing import Guess, Smooth, smoother_for
from shapleyvic.importance.walks import contributions, enumerate_all, exact_coalitions

_LEAST_TOLERANCE = 1e-9  # the kernel's own error is larger
_FOR_GRID = 0.2  # of the tolerance, for a coarser grid's error; it leaves 98% to the coalitions
_FOR_FEW_MODELS = 6  # permutations; with the mean model's, they give a variance to within a fifth

# These are rules of thumb for speed. Whatever they choose, the test of the error is the same.
_LEAST_SAVING = 4  # permutations; where all coalitions cost no more, sampling cannot save much
_MOST_PERMUTATIONS = 6  # the polynomial's first round costs about as much
_MOST_IF_WIDEST = 4096  # bounds the time for a tolerance out of reach; the result then says so
_CAUTION = 1.3  # a smoothed variance falls more slowly, as if its excess had this power
_FIRST_SHARE = 0.8  # of the samples that seem to be needed
# A polynomial's fit costs the cube of the variables. Past this many, for one model, that is as much
# as many permutations.
_WIDE, _MOST_IF_WIDE = 200, 100
_FIRST_PART = 0.15  # of the progress bar; the first permutation may be all, or a fiftieth
_GRID_MODELS = 24  # a grid's error is smooth, and much the same for all models
_TINY = 1e-300  # a variable may have no noise


@parallel.part()
def shapley_values(
    lay_out: LayOut,
    params: np.ndarray,
    tolerance: float,
    seed: int,
    with_row_sd: bool = False,
    guess: Guess | None = None,
) -> Values:
    """Each model's values, with their variances."""
    tolerance = tolerance and max(tolerance, _LEAST_TOLERANCE)
    permutations = Permutations(lay_out, params, seed)
    game, row_squares = permutations.game, None
    # The mean model's copies take part in a permutation, but not in the exact values.
    all_cost = (
        exact_coalitions(game.n_variables) / game.n_variables * len(params) / len(game.slopes)
    )
    is_wide = game.n_variables > _WIDE * sqrt(len(params))
    if tolerance == 0 or all_cost <= _LEAST_SAVING:
        values = enumerate_all(game, range(permutations.n_streams, len(game.slopes)))
        found = Values(values, 0 * values)
    elif len(params) < PILOT_MODELS and not is_wide:
        found = refined_values(lay_out, params, game.strengths, tolerance, seed)
    else:
        with parallel.part(_FIRST_PART):
            permutations.start(1 if len(params) >= PILOT_MODELS else _FOR_FEW_MODELS, with_row_sd)
        row_squares = permutations.row_squares
        most = _MOST_IF_WIDE if is_wide else min(_MOST_PERMUTATIONS, all_cost)
        found = _after_start(permutations, lay_out, params, tolerance, most, guess)
    if not with_row_sd:
        return found
    if row_squares is None:
        permutations.start(_FOR_FEW_MODELS, per_row=True)
    row_variances = np.maximum(permutations.row_squares - found.values**2, 0)
    return replace(found, row_sd=np.sqrt(row_variances))


def _after_start(
    permutations: Permutations,
    lay_out: LayOut,
    params: np.ndarray,
    tolerance: float,
    most: float,
    guess: Guess | None,
) -> Values:
    """Add samples until the error is small enough, unless that is over `most` permutations."""
    is_widest = permutations.game.n_variables > MAX_VARIABLES  # too many for any polynomial
    most, smooth = _MOST_IF_WIDEST if is_widest else most, None
    while True:
        sampled, taken = permutations.found(), permutations.taken
        over = permutations.excess(sampled, tolerance)
        smooth = smooth or smoother_for(permutations, params, (over - 1).clip(0).mean(), guess)
        if (found := smooth(sampled)) is sampled and over.max() <= 1:
            return found
        doubt = over / (excess(sampled, tolerance) + _TINY)  # what the pilot's margins add
        if (over := doubt * excess(found, tolerance)).max() <= 1:
            return found
        shared = np.minimum(shared_excess(found, found.shared, tolerance), over)
        own = doubt * excess(found.without_shared(), tolerance)
        # Those taken are spent either way.
        of_own, of_all = (((x - 1) * taken).clip(0).mean() for x in (own**_CAUTION, over))
        if of_own <= most - 1 and permutations.steady(own, shared):
            continue
        if max(of_own, of_all) > most - 1:
            break
        # The margins of a pilot ask too much, and spent work cannot be taken back.
        more = np.rint(taken * (_FIRST_SHARE * over - 1)).clip(1).astype(int)
        permutations.add(enough_to_count(more * (over > 1), taken))
    return (
        found if is_widest else _with_polynomial(permutations, smooth, lay_out, params, tolerance)
    )


def _with_polynomial(
    permutations: Permutations,
    smooth: Smooth,
    lay_out: LayOut,
    params: np.ndarray,
    tolerance: float,
) -> Values:
    shortcut, errors = _coarsest_grid(permutations, _FOR_GRID * tolerance)
    permutations.game = shortcut(permutations.game)
    found = permutations.found()
    return refined_values(
        lambda models: shortcut(lay_out(models)),
        params,
        relative_errors(found.values, found.variances),
        sqrt(tolerance**2 - errors.max() ** 2),
        permutations.scheme.seed,
        permutations,
        smooth,
    ).with_errors(errors)


def _coarsest_grid(permutations: Permutations, tolerance: float) -> tuple[Shortcut, np.ndarray]:
    """The coarsest grid on which the same walks give the same values, and its relative errors.

    The usual grid is fine enough for the smallest values. Those that need many coalitions are
    mostly large, and their predictors span many nodes.
    """

    values, usual = permutations.sums.values[:_GRID_MODELS], None

    def walked(game: Game) -> np.ndarray:
        first, scheme = permutations.n_streams, permutations.scheme
        return contributions(game, scheme, range(first, first + len(values)), 1)[0, :, 0]

    for shortcut in permutations.game.coarser_grids():
        usual = walked(permutations.game) if usual is None else usual
        errors = relative_errors(values, (walked(shortcut(permutations.game)) - usual) ** 2)
        if errors.max() <= tolerance:
            return shortcut, errors
    return lambda game: game, np.zeros(values.shape[1])
