"""The values on a large table, from a few thousand of its rows.

Two corrections make up for the rest. The smooth stand-in for a value (`score_path.py`) is known on
all rows for every model, and takes up nine tenths of the gap. The mean model, played on all rows,
takes up most of what is left. A trial on a few models shows how the rest goes with a value, and
measures the error that remains.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from math import sqrt

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.thinning import Thinning
from shapleyvic.families import likelihood_of
from shapleyvic.importance.coalitions import Game
from shapleyvic.importance.polynomial import draw_coalitions, fit_values, likely_products
from shapleyvic.importance.precision import SHARED_MARGIN, Values, loads, relative_errors
from shapleyvic.importance.refining import first_count
from shapleyvic.importance.score_path import smooth_values
from shapleyvic.importance.shapley import shapley_values
from shapleyvic.importance.walks import worths

_SIZES = 3000, 10_000, 30_000, 100_000
_LEAST_THINNING = 2  # a smaller saving would not repay the trial
_FINER = 4  # times the rows judge a sample; their own error only adds to the one reported
_TRIAL_MODELS = 20  # they give the error, and the spread between models, to within a sixth
_FOR_ROWS = 0.5  # of the variance allowed; with it, an interval still widens by under 5%
_LEAST_MODELS = 100  # with fewer, the trial costs what it saves
_FARTHEST = 3  # SDs
_TINY = 1e-100  # a variable may have one value in all models
_STREAM = 99  # apart from those of `refining.py`


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows to explain on and, for a Cox model, those that give its baseline hazard."""

    explained: Design
    training: Design | None = None


def on_fewer_rows(
    games_on: Callable[[Rows], Callable[[np.ndarray], Game]],
    rows: Rows,
    params: np.ndarray,
    tolerance: float,
    seed: int,
    with_row_sd: bool,
) -> Values:
    """`shapley_values`, on the fewest rows that the tolerance allows."""

    def solve(some: Rows, left: float) -> Values:
        return shapley_values(games_on(some), params, left, seed, with_row_sd)

    n_rows, n_variables = len(rows.explained.y), len(rows.explained.variables)
    sizes = [size for size in _SIZES if size * _LEAST_THINNING <= n_rows]
    if not sizes or not tolerance or len(params) < _LEAST_MODELS or n_variables < 2:
        return solve(rows, tolerance)
    models = np.vstack([params.mean(axis=0), params])
    slopes, tried = params[:, -rows.explained.n_slopes :], models[: 1 + _TRIAL_MODELS]
    thinnings = [Thinning(each, slopes) for each in (rows.explained, rows.training) if each]
    count = first_count(n_variables)
    drawn = draw_coalitions(n_variables, 3 * count, seed, _STREAM)
    one_by_one = np.arange(n_variables) < np.arange(n_variables + 1)[:, None]
    coalitions = {"path": one_by_one, "few": drawn[: 1 + count], "more": drawn}

    @cache
    def thinned(size: int) -> Rows:
        return rows if size == n_rows else Rows(*(each.to(size) for each in thinnings))

    @cache
    def smooth(size: int) -> np.ndarray:
        return smooth_values(likelihood_of(thinned(size).explained), models[0], models)

    @cache
    def played(size: int, n_models: int, which: str) -> np.ndarray:
        game = games_on(thinned(size))(tried[:n_models])
        return worths(game, [slice(0, n_models)], [coalitions[which]])[0]

    def gaps(more: int, fewer: int, n_models: int, which: str) -> Values:
        """What more rows add to the first models' values, beyond the smooth correction."""
        added = played(more, n_models, which) - played(fewer, n_models, which)
        known = (smooth(more) - smooth(fewer))[:n_models]
        if which == "path":
            return Values(np.diff(added) - known, 0 * known)
        fitted = fit_values(coalitions[which], added, products)
        return Values(fitted.values - known, fitted.variances)

    products = likely_products(games_on(thinned(sizes[0]))(tried).strengths)
    for size in sizes:
        finer = size * _FINER if size * _FINER * _LEAST_THINNING <= n_rows else n_rows
        # The smooth values are near enough for the range and the spread.
        rough, lines = smooth(finer)[1:], []
        for which in ("few", "path"):
            left = gaps(finer, size, len(tried), which).values
            lines.append(_trend(left[1:] - left[0], rough))
        # Either adds noise of its own: the polynomial to weak variables, the path to strong ones.
        trend, squares = (
            np.where(lines[0][1].sum(axis=0) < lines[1][1].sum(axis=0), *both)
            for both in zip(*lines, strict=True)
        )
        trial = Values(rough[: len(squares)], squares)
        if not loads(trial, squares, tolerance).mean(axis=0).max() <= _FOR_ROWS:
            continue
        for which in ("few", "more"):
            shift = gaps(n_rows, size, 1, which)
            own, shared = (relative_errors(trial.values, v) for v in (squares, shift.variances))
            used = (own**2 + (1 + SHARED_MARGIN) * shared**2).max()
            if used <= _FOR_ROWS * tolerance**2:
                found = solve(thinned(size), sqrt(tolerance**2 - used))
                values = found.values + (smooth(n_rows) - smooth(size))[1:] + shift.values + trend
                return replace(found, values=values).with_errors(np.hypot(own, shared))
    return solve(rows, tolerance)


def _trend(gaps: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All models' gaps, on each variable's line through the first few's, and its squared errors."""
    centred = values - values[: len(gaps)].mean(axis=0)
    # Scaled by the spread of all models, which also keeps a far one from being extrapolated to.
    places = np.clip(centred / (centred.std(axis=0) + _TINY), -_FARTHEST, _FARTHEST)
    places -= places[: len(gaps)].mean(axis=0)
    pulls = places[: len(gaps)] / ((places[: len(gaps)] ** 2).sum(axis=0) + _TINY)
    trend = gaps.mean(axis=0) + places * (pulls * gaps).sum(axis=0)
    leverages = 1 / len(gaps) + pulls * places[: len(gaps)]
    return trend, ((gaps - trend[: len(gaps)]) / (1 - leverages).clip(_TINY)) ** 2
