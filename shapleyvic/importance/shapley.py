"""Shapley values to a tolerance, at the least cost.

A few variables take all their coalitions. Otherwise every model takes a permutation
(`permutations.py`), which for most variables is enough, or nearly. The rest go on to `refining.py`,
whose error falls much faster, on the coarsest grid that gives the same values.
"""

from collections.abc import Callable
from dataclasses import replace
from math import sqrt

import numpy as np

from shapleyvic import parallel
from shapleyvic.data.limits import MAX_VARIABLES
from shapleyvic.importance.coalitions import Game, LayOut, Shortcut
from shapleyvic.importance.fits import sketched_values
from shapleyvic.importance.permutations import PILOT_MODELS, Permutations, enough_to_count
from shapleyvic.importance.precision import Values, relative_errors
from shapleyvic.importance.refining import refined_values
from shapleyvic.importance.smoothing import LEAST_MODELS, Smooth, Smoother, unsmoothed
from shapleyvic.importance.walks import contributions, enumerate_all, exact_coalitions

_LEAST_TOLERANCE = 1e-9  # the kernel's own error is larger
_FOR_GRID = 0.2  # of the tolerance, for a coarser grid's error; it leaves 98% to the coalitions
_FOR_FEW_MODELS = 6  # permutations; with the mean model's, they give a variance to within a fifth

# These are rules of thumb for speed. Whatever they choose, the test of the error is the same.
_LEAST_SAVING = 4  # permutations; where all coalitions cost no more, sampling cannot save much
_MOST_PERMUTATIONS = 6  # the polynomial's first round costs about as much
_MOST_IF_WIDEST = 4096  # bounds the time for a tolerance out of reach; the result then says so
_FIRST_SHARE = 0.8  # of the samples that seem to be needed
# A polynomial's fit costs the cube of the variables. Past this many, for one model, that is as much
# as many permutations.
_WIDE, _MOST_IF_WIDE = 200, 100
_FIRST_PART = 0.15  # of the progress bar; the first permutation may be all, or a fiftieth
_GRID_MODELS = 24  # a grid's error is smooth, and much the same for all models
# The work ahead that repays a smoother, in rows' worth: in all, and for a sketch's help with it, for
# each model and variable. A sketch also takes a permutation to lay out, or nearly.
_WORK_TO_SMOOTH, _WORK_TO_SKETCH, _PERMUTATIONS_TO_SKETCH = 15_000_000, 6000, 1.5

# Gives (models, variables) that rise and fall with the values, at little cost.
Guess = Callable[[], np.ndarray]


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
    game, first = permutations.game, None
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
        first, smooth = permutations.sums, _smoothing(permutations, params, tolerance, guess)
        most = _MOST_IF_WIDE if is_wide else min(_MOST_PERMUTATIONS, all_cost)
        if game.n_variables > MAX_VARIABLES:  # too many for any polynomial
            _within_reach(permutations, smooth, _MOST_IF_WIDEST, tolerance)
            found = smooth(permutations.found())
        elif _within_reach(permutations, smooth, most, tolerance):
            found = smooth(permutations.found())
        else:
            found = _with_polynomial(permutations, smooth, lay_out, params, tolerance)
    if not with_row_sd:
        return found
    first = first or permutations.sample(range(_FOR_FEW_MODELS), per_row=True)
    row_variances = np.maximum(first.row_squares / first.counts - found.values**2, 0)
    return replace(found, row_sd=np.sqrt(row_variances))


def _smoothing(
    permutations: Permutations, params: np.ndarray, tolerance: float, guess: Guess | None
) -> Smooth:
    """A smoother, with as much to go on as the work that is left would repay."""
    game, first = permutations.game, permutations.n_streams
    ahead = (permutations.excess(tolerance) - 1).clip(0).mean()
    work = ahead * game.step_cost
    if len(params) < LEAST_MODELS or work * permutations.sums.counts.size < _WORK_TO_SMOOTH:
        return unsmoothed
    own = [
        game.by_variable((game.slopes[first:] - game.slopes[0]) ** 2),
        *([guess()] if guess else []),
    ]
    in_common = [params]
    if ahead > _PERMUTATIONS_TO_SKETCH and work > _WORK_TO_SKETCH and (shortcut := game.sketch()):
        own.append(
            sketched_values(shortcut(game), game.strengths, permutations.scheme.seed)[first:]
        )
        in_common.append(own[-1])
    return Smoother(permutations.gains, np.hstack(in_common), own)


def _within_reach(
    permutations: Permutations, smooth: Smooth, most: float, tolerance: float
) -> bool:
    """Add samples until the error is small enough, unless that is over `most` permutations."""
    while (over := permutations.excess(tolerance, smooth)).max() > 1:
        taken = permutations.taken
        # Those taken are spent either way.
        if ((over - 1) * taken).clip(0).mean() > most - 1:
            return False
        # The margins of a pilot ask too much, and spent work cannot be taken back.
        more = np.rint(taken * (_FIRST_SHARE * over - 1)).clip(1).astype(int)
        permutations.add(enough_to_count(more * (over > 1), taken))
    return True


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
        return contributions(game, scheme, first + len(values), range(1))[0, first:, 0]

    for shortcut in permutations.game.coarser_grids():
        usual = walked(permutations.game) if usual is None else usual
        errors = relative_errors(values, (walked(shortcut(permutations.game)) - usual) ** 2)
        if errors.max() <= tolerance:
            return shortcut, errors
    return lambda game: game, np.zeros(values.shape[1])
