"""The values on a large table, from a few thousand of its rows.

Two corrections make up for the rest. The smooth stand-in for a value (`score_path.py`) is known on
all rows for every model, and takes up nine tenths of the gap. The mean model, played on all rows,
takes up most of what is left. A trial on a few models shows how the rest goes with a value, and
measures the error that remains.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.thinning import Thinning
from shapleyvic.families import likelihood_of
from shapleyvic.importance.coalitions import Game
from shapleyvic.importance.polynomial import draw_coalitions, fit_values
from shapleyvic.importance.precision import (
    SHARED_MARGIN,
    Values,
    loads,
    relative_errors,
    value_ranges,
)
from shapleyvic.importance.products import likely_products
from shapleyvic.importance.refining import first_count
from shapleyvic.importance.score_path import smooth_values
from shapleyvic.importance.shapley import shapley_values
from shapleyvic.importance.walks import worths

_SIZES = 3000, 10_000, 30_000, 100_000
_LEAST_THINNING = 2  # a smaller saving would not repay the trial
_FINER = 4  # times the rows judge a sample; their own error mostly adds to the one reported
_TRIAL_MODELS = 20  # they give the error, and the spread between models, to within a sixth
_CHECKED_MODELS = 8  # their gains on all rows cost a fraction of the mean model's values
_FOR_ROWS = 0.5  # of the variance allowed; with it, an interval still widens by under 5%
_MOST_STRETCH = 2  # past this, a sample's values are mostly its chance, and no trial can be trusted
_LEAST_MODELS = 100  # with fewer, the trial costs what it saves
_MORE_COALITIONS = 3  # times as many, if the mean model's first leave too much noise
_VARIABLES_IN_A_STEP = 25  # among this many, reaching a random coalition doubles its cost
_FARTHEST = 3  # SDs
_TINY = 1e-100  # a variable may have one value in all models
_STREAM = 99  # apart from those of `refining.py`


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows to explain on and, for a Cox model, those that give its baseline hazard."""

    explained: Design
    training: Design | None = None


Games = Callable[[Rows], Callable[[np.ndarray], Game]]


def on_fewer_rows(
    games_on: Games, rows: Rows, params: np.ndarray, tolerance: float, seed: int, with_row_sd: bool
) -> Values:
    """`shapley_values`, on the fewest rows that the tolerance allows."""
    n_rows, n_variables = len(rows.explained.y), len(rows.explained.variables)
    sizes = [size for size in _SIZES if size * _LEAST_THINNING <= n_rows]
    if sizes and tolerance and len(params) >= _LEAST_MODELS and n_variables > 1:
        trial = _Trial(games_on, rows, params, seed)
        for size in sizes:
            if correction := trial.correction(size, tolerance):
                added, errors, left = correction
                games = games_on(trial.thinned(size))
                found = shapley_values(games, params, left, seed, with_row_sd)
                return replace(found, values=found.values + added).with_errors(errors)
    return shapley_values(games_on(rows), params, tolerance, seed, with_row_sd)


class _Trial:
    """The mean model and a few others, played on the same coalitions with more rows and fewer."""

    def __init__(self, games_on: Games, rows: Rows, params: np.ndarray, seed: int) -> None:
        self._games_on, self._n_rows = games_on, len(rows.explained.y)
        self._models = np.vstack([params.mean(axis=0), params])
        slopes, n = params[:, -rows.explained.n_slopes :], len(rows.explained.variables)
        self._thinnings = [Thinning(x, slopes) for x in (rows.explained, rows.training) if x]
        drawn = draw_coalitions(n, _MORE_COALITIONS * first_count(n), seed, _STREAM)
        one_by_one = np.arange(n) < np.arange(n + 1)[:, None]
        self._coalitions = {"path": one_by_one, "few": drawn[: 1 + first_count(n)], "more": drawn}
        self._coalitions["full"] = drawn[:1]
        self._thinned: dict[int, Rows] = {self._n_rows: rows}
        self._smooth: dict[int, np.ndarray] = {}
        self._worths: dict[tuple[int, int, str], np.ndarray] = {}
        self._products = likely_products(self._game(_SIZES[0], _TRIAL_MODELS).strengths)

    def thinned(self, size: int) -> Rows:
        if size not in self._thinned:
            self._thinned[size] = Rows(*(each.to(size) for each in self._thinnings))
        return self._thinned[size]

    def correction(
        self, size: int, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray, float] | None:
        """What all rows add to each model's values, its relative errors, and the tolerance left.

        None if `size` rows are too few.
        """
        is_far_from_all = size * _FINER * _LEAST_THINNING <= self._n_rows
        finer = size * _FINER if is_far_from_all else self._n_rows
        # The smooth values are near enough for the range and the spread. They must be those of all
        # rows, since a weak model's values on a sample are mostly the sample's chance.
        rough = self._smooth_values(self._n_rows)[1:]
        # The tolerance that is left will be held against the range of the sample's own values.
        ranges = value_ranges(self._smooth_values(size)[1:])[:, None]
        if not (stretch := max(relative_errors(rough, ranges**2).item(), 1)) <= _MOST_STRETCH:
            return None
        trend, squares = np.zeros(rough.shape), np.full(rough.shape, np.inf)
        # Either adds noise of its own: the path to strong variables, the polynomial to weak ones.
        for which in ("path", "few") if self._polynomial_pays(size, finer) else ("path",):
            gaps = self._gaps(finer, size, 1 + _TRIAL_MODELS, which).values
            line, misses = _trend(gaps[1:] - gaps[0], rough)
            # An error weighs most in the models of least range, and the trial may hold none.
            misses = misses.mean(axis=0).clip(self._own_square(finer))
            trend, squares = np.where(misses < squares, line, trend), np.minimum(misses, squares)
            if loads(Values(rough, squares), squares, tolerance).mean(axis=0).max() <= _FOR_ROWS:
                break
        else:
            return None
        for which in ("few", "more"):
            shift = self._gaps(self._n_rows, size, 1, which)
            own, shared = (relative_errors(rough, v) for v in (squares, shift.variances))
            used = (own**2 + (1 + SHARED_MARGIN) * shared**2).max()
            if used <= _FOR_ROWS * tolerance**2:
                smooth = self._smooth_values(self._n_rows) - self._smooth_values(size)
                added = smooth[1:] + shift.values + trend
                return added, np.hypot(own, shared), sqrt(tolerance**2 - used) / stretch
        return None

    def _polynomial_pays(self, size: int, finer: int) -> bool:
        """Whether its trial costs less than the rows that it may save in one permutation."""
        n = self._products.shape[1]
        steps = _TRIAL_MODELS * first_count(n) * (1 + n / _VARIABLES_IN_A_STEP)
        return steps * (size + finer) < len(self._models) * n * (self._n_rows - size)

    def _own_square(self, finer: int) -> float:
        """The squared error of `finer` rows themselves: both samples may lack the same odd rows."""
        if finer == self._n_rows:
            return 0.0
        sizes, few = (self._n_rows, finer), 1 + _CHECKED_MODELS
        on_all, on_finer = (
            2 * self._played(size, few, "full")[:, 0] - self._smooth_values(size)[:few].sum(axis=1)
            for size in sizes
        )
        missed, n_variables = on_all - on_finer, self._products.shape[1]
        # Between one variable's having all of a gain's error, and each an independent part.
        return float(np.mean((missed[1:] - missed[0]) ** 2)) / sqrt(n_variables)

    def _gaps(self, more: int, fewer: int, n_models: int, which: str) -> Values:
        """What more rows add to the first models' values, beyond the smooth correction."""
        added = self._played(more, n_models, which) - self._played(fewer, n_models, which)
        known = (self._smooth_values(more) - self._smooth_values(fewer))[:n_models]
        if which == "path":
            return Values(np.diff(added) - known, 0 * known)
        fitted = fit_values(self._coalitions[which], added, self._products)
        return Values(fitted.values - known, fitted.variances)

    def _game(self, size: int, n_models: int) -> Game:
        return self._games_on(self.thinned(size))(self._models[:n_models])

    def _played(self, size: int, n_models: int, which: str) -> np.ndarray:
        if (key := (size, n_models, which)) not in self._worths:
            game, members = self._game(size, n_models), self._coalitions[which]
            self._worths[key] = worths(game, [slice(0, n_models)], [members])[0]
        return self._worths[key]

    def _smooth_values(self, size: int) -> np.ndarray:
        if size not in self._smooth:
            likelihood = likelihood_of(self.thinned(size).explained)
            self._smooth[size] = smooth_values(likelihood, self._models[0], self._models)
        return self._smooth[size]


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
