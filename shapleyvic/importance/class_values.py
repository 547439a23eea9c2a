"""Shapley values for unordered classes, on the fewest stand-ins that the tolerance allows.

A coalition's loss is a mean over rows of a mean over points. A few stand-ins take the place of
each class's rows, and a few others that of the points. A pilot plays the game with them and with
many more: that corrects their bias, and measures the error that is left.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.importance.class_game import ClassGame, Points
from shapleyvic.importance.precision import Values, value_ranges
from shapleyvic.importance.shapley import shapley_values
from shapleyvic.importance.stand_ins import stand_ins
from shapleyvic.importance.walks import Scheme, contributions

# The shares of the tolerance for all stand-ins and for the permutations. Their squares add to one.
_FOR_STAND_INS, _FOR_PERMUTATIONS = 0.6, 0.8
_FOR_ROWS = 0.35  # of the tolerance; the points keep two thirds of the stand-ins' variance
_PILOT_MODELS = 12
_PILOT_CELLS = 200_000  # rows × variables × permutations, of which each model takes 2 to 12
# The sets double from 8 points to 512. Each is judged by one of 4 times as many, and at least 256.
_MOST_SETS, _FINER, _FINEST_AT_FIRST = 7, 2, 6
_FIRST_ROW_SET, _MOST_ROW_SETS = 2, 10  # from 32 stand-ins for each class to 4,096
_MOST_ROW_SHARE = 0.6  # a smaller saving would not repay the trial
_FLAT = 1e-9  # of the largest variance; a direction with less has none


def class_values(
    rows: Design, params: np.ndarray, tolerance: float, seed: int, with_row_sd: bool
) -> Values:
    """Each model's values, with the stand-ins' error in their variances."""
    if tolerance == 0:
        return shapley_values(partial(ClassGame.of, rows), params, 0, seed, with_row_sd)
    pilot = ClassGame.of(rows, params[np.arange(_PILOT_MODELS) % len(params)])
    sets = stand_ins(*pilot.points, _all_slopes(pilot))
    made = list(islice(sets, _FINEST_AT_FIRST))
    pilot = replace(pilot, points=made[0])
    row_bias = row_errors = np.zeros(pilot.n_variables)
    # The SD of single rows' contributions needs the rows themselves.
    if not with_row_sd and (fewer := _fewest_rows(pilot, _FOR_ROWS * tolerance, seed)):
        pilot, row_bias, row_errors = fewer
    left = np.sqrt((_FOR_STAND_INS * tolerance) ** 2 - row_errors**2)
    points, bias, errors = _fewest_points(pilot, made, sets, left, seed)

    def lay_out(models: np.ndarray) -> ClassGame:
        game = ClassGame.of(rows, models)
        return replace(game, x=pilot.x, y=pilot.y, weights=pilot.weights, points=points)

    found = shapley_values(lay_out, params, _FOR_PERMUTATIONS * tolerance, seed, with_row_sd)
    found = found.with_errors(np.hypot(errors, row_errors))
    return replace(found, values=found.values - bias - row_bias)


def _all_slopes(game: ClassGame) -> np.ndarray:
    """(terms, any) slopes, of every model: an effect that averages zero still needs stand-ins."""
    return np.vstack(list(game.by_class)).T


def _fewest_rows(
    game: ClassGame, tolerance: float, seed: int
) -> tuple[ClassGame, np.ndarray, np.ndarray] | None:
    """The game on the first stand-ins for its rows that will do, their bias and their error."""
    count, best = _pilot_permutations(game), None
    for fewer in _on_fewer_rows(game):
        best = _played(game, count, seed) if best is None else best
        bias, errors = _compared(_played(fewer, count, seed), best)
        if errors.max() <= tolerance:
            return fewer, bias, errors
    return None


def _on_fewer_rows(game: ClassGame) -> Iterator[ClassGame]:
    """With ever more stand-ins for each class, which keep its share, mean and covariance."""
    levels, slopes = np.unique(game.y), _all_slopes(game)
    classes = [(game.x[game.y == at].astype(float), game.weights[game.y == at]) for at in levels]
    sets = [islice(stand_ins(*each, slopes), _FIRST_ROW_SET, _MOST_ROW_SETS) for each in classes]
    for _ in range(_FIRST_ROW_SET, _MOST_ROW_SETS):
        parts = [next(own, whole) for own, whole in zip(sets, classes, strict=True)]
        sizes = [len(weights) for _, weights in parts]
        if sum(sizes) > _MOST_ROW_SHARE * len(game.y):
            return
        x = np.vstack(list(map(_matched, parts, classes))).astype(np.float32)
        weights = np.concatenate([weights for _, weights in parts])
        yield replace(game, x=x, y=levels.repeat(sizes), weights=weights)


def _matched(few: Points, many: Points) -> np.ndarray:
    """The `few` points, moved to have the covariance of the `many`, whose mean they share."""
    mean = np.average(many[0], 0, many[1])
    own, wanted = (((x - mean).T * weights) @ (x - mean) for x, weights in (few, many))
    root, whiten = _power(wanted, 0.5), _power(wanted, -0.5)
    return mean + (few[0] - mean) @ whiten @ _power(whiten @ own @ whiten, -0.5) @ root


def _power(covariance: np.ndarray, exponent: float) -> np.ndarray:
    sizes, directions = np.linalg.eigh(covariance)
    kept = sizes > _FLAT * sizes[-1]
    return directions[:, kept] * sizes[kept] ** exponent @ directions[:, kept].T


def _fewest_points(
    game: ClassGame, made: list[Points], more: Iterator[Points], tolerances: np.ndarray, seed: int
) -> tuple[Points, np.ndarray, np.ndarray]:
    """The first points that will do, of those `made` and `more`, their bias and their error."""

    @cache
    def values(at: int, count: int) -> np.ndarray:
        return _played(replace(game, points=made[at]), count, seed)

    for at in range(_MOST_SETS):
        made += islice(more, max(at + _FINER + 1 - len(made), 0))
        count = _pilot_permutations(game)
        bias, errors = _compared(values(at, count), values(len(made) - 1, count))
        if (errors <= tolerances).all():
            break
    return made[at], bias, errors


def _pilot_permutations(game: ClassGame) -> int:
    return int(np.clip(_PILOT_CELLS / (len(game.weights) * game.n_variables), 2, 12))


def _played(game: ClassGame, count: int, seed: int) -> np.ndarray:
    """(models, permutations, variables) contributions."""
    return contributions(game, Scheme(seed, _PILOT_MODELS), _PILOT_MODELS, range(count))[0]


def _compared(rough: np.ndarray, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's bias, and the error that is left without it, as a share of the range.

    Near-optimal models share most of the bias, so only its spread between them is an error.
    """
    biases = rough - best
    # The pilot's own permutations add to the spread, but only its mean inherits their noise.
    spread = biases.mean(axis=1).var(axis=0, ddof=1)
    noise = biases.var(axis=1, ddof=1).mean(axis=0) / biases.shape[1]
    errors = np.sqrt((spread - noise).clip(0) + spread / _PILOT_MODELS)
    return biases.mean(axis=(0, 1)), errors / value_ranges(best.mean(axis=1)).mean()
