"""The values on a large table, from a few thousand of its rows.

A sample is first made to resemble the table (`calibration.py`, or `matched_rows.py`). Two
corrections make up for the rest. The smooth stand-in for a value (`score_path.py`) is known on all
rows for every model, and takes up nine tenths of the gap. The mean model, played on all rows, takes
up most of what is left. A trial on a few models (`trial_models.py`) shows how the rest goes with a
value, and measures the error that remains.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import sqrt

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.thinning import Thinning
from shapleyvic.families import likelihood_of
from shapleyvic.families.cox import PartialLikelihood
from shapleyvic.families.likelihood import Likelihood
from shapleyvic.importance.calibration import calibrated
from shapleyvic.importance.coalitions import Game, LayOut
from shapleyvic.importance.fits import first_count
from shapleyvic.importance.matched_rows import MatchedRows
from shapleyvic.importance.polynomial import draw_coalitions, fit_values
from shapleyvic.importance.precision import (
    SHARED_MARGIN,
    Values,
    loads,
    relative_errors,
    value_ranges,
)
from shapleyvic.importance.products import likely_products
from shapleyvic.importance.score_path import ScorePath
from shapleyvic.importance.shapley import shapley_values
from shapleyvic.importance.stages import staged_values
from shapleyvic.importance.trial_models import trial_models
from shapleyvic.importance.walks import exact_coalitions, worths

_SIZES = 3000, 10_000, 30_000, 100_000
_MATCHED_SIZES = 128, 256, 512, 1024, 2048, 4096, 10_000, 30_000, 100_000
_LEAST_THINNING = 2  # a smaller saving would not repay the trial
_FINER = 4  # times the rows judge a sample; their own error mostly adds to the one reported
_LEAST_FINER = 12_000  # fewer would often lack the same odd rows as the sample
_TRIAL_MODELS = 20  # they give the error, and the spread between models, to within a sixth
_CHECKED_MODELS = 8  # their gains on all rows cost a fraction of the mean model's values
_FOR_ROWS = 0.5  # of the variance allowed; with it, an interval still widens by under 5%
_MOST_STRETCH = 2  # past this, a sample's values are mostly its chance, and no trial can be trusted
_LEAST_RETURN = 2  # times its cost, a trial must stand to save, since it may fail
_MORE_COALITIONS = 3  # times as many, if the mean model's first leave too much noise
_VARIABLES_IN_A_STEP = 25  # among this many, reaching a random coalition doubles its cost
_FARTHEST = 3  # SDs
_TINY = 1e-100  # a variable may have one value in all models
_STREAM = 99  # apart from those of `fits.py`


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows to explain on and, for a Cox model, those that give its baseline hazard."""

    explained: Design
    training: Design | None = None

    @cached_property
    def likelihood(self) -> Likelihood:
        is_baseline = self.training is self.explained
        return (is_baseline and self.baseline) or likelihood_of(self.explained)

    @cached_property
    def baseline(self) -> PartialLikelihood | None:
        return PartialLikelihood(self.training) if self.training else None


Games = Callable[[Rows], LayOut]


def on_fewer_rows(
    games_on: Games,
    rows: Rows,
    params: np.ndarray,
    tolerance: float,
    seed: int,
    with_row_sd: bool,
    matched: MatchedRows | None = None,
) -> Values:
    """`shapley_values`, on the fewest rows that the tolerance allows: real ones, or `matched`."""
    games_on, n_rows = cache(games_on), len(rows.explained.y)
    sizes = [x for x in (_MATCHED_SIZES if matched else _SIZES) if x * _LEAST_THINNING <= n_rows]
    if not (sizes and tolerance and _trial_pays(sizes[0], rows.explained, len(params))):
        guess = partial(_guess, rows, params)
        return shapley_values(games_on(rows), params, tolerance, seed, with_row_sd, guess)
    trial = _Trial(games_on, rows, params, seed, matched, sizes[0])

    def on_rows(size: int) -> LayOut:
        return games_on(trial.thinned(size))

    def values(size: int, left: float) -> Values:
        in_stages = not (matched or with_row_sd)
        staged = staged_values(on_rows, size, params, left, seed) if in_stages else None
        guess = partial(trial.guess, size)
        return staged or shapley_values(on_rows(size), params, left, seed, with_row_sd, guess)

    for size in sizes:
        if correction := trial.correction(size, tolerance):
            added, left = correction
            found = values(size, left)
            variances = found.variances + added.variances
            total = Values(found.values + added.values, variances, found.row_sd)
            # The trial had only the smooth values' range, which can be far wider than the true one.
            of_rows = relative_errors(total.values, added.variances)
            is_met = relative_errors(total.values, variances) <= tolerance
            if (is_met | (of_rows**2 <= _FOR_ROWS * tolerance**2)).all():
                return total
    return values(n_rows, tolerance)


def _guess(rows: Rows, params: np.ndarray) -> np.ndarray:
    return ScorePath(rows.likelihood, params.mean(axis=0)).smooth_values(params)


def _trial_pays(size: int, rows: Design, n_models: int) -> bool:
    """Whether it costs well under what `size` rows would save in one permutation."""
    n_rows, n = len(rows.y), len(rows.variables)
    if n_models < _TRIAL_MODELS or n == 1:
        return False
    coalitions = min(first_count(n), exact_coalitions(n))
    cost = _TRIAL_MODELS * n * (size + _finer(size, n_rows)) + coalitions * n_rows
    return _LEAST_RETURN * cost < n_models * n * (n_rows - size)


def _finer(size: int, n_rows: int) -> int:
    """The number of rows that judge a sample."""
    finer = max(size * _FINER, _LEAST_FINER)
    return finer if finer * _LEAST_THINNING <= n_rows else n_rows


class _Trial:
    """The mean model and a few others, played on the same coalitions with more rows and fewer."""

    def __init__(
        self,
        games_on: Games,
        rows: Rows,
        params: np.ndarray,
        seed: int,
        matched: MatchedRows | None,
        first_size: int,
    ) -> None:
        self._games_on, self._rows, self._matched = games_on, rows, matched
        self._models = np.vstack([params.mean(axis=0), params])
        self._n_rows, n = len(rows.explained.y), len(rows.explained.variables)
        self._path = ScorePath(rows.likelihood, self._models[0])
        slopes = params[:, -rows.explained.n_slopes :]
        self._thinning = cache(lambda design: Thinning(design, slopes))
        self._thinned = {self._n_rows: rows}
        self._smooth = {self._n_rows: self._path.smooth_values(self._models)}
        self._worths: dict[tuple[int, str, str], np.ndarray] = {}
        finer = self.thinned(_finer(first_size, self._n_rows)).explained
        self._tried, self._tried_shares = trial_models(finer, slopes, _TRIAL_MODELS)
        checked, self._checked_shares = trial_models(finer, slopes, _CHECKED_MODELS)
        # Places among the models, each after the mean model.
        groups = {"mean": checked[:0], "tried": self._tried, "checked": checked}
        self._groups = {name: np.append(0, 1 + each) for name, each in groups.items()}
        self._noise = self._game(first_size, "tried").strengths
        self._products = likely_products(self._noise)
        drawn = draw_coalitions(self._noise, _MORE_COALITIONS * first_count(n), seed, _STREAM)
        one_by_one = np.arange(n) < np.arange(n + 1)[:, None]
        self._coalitions = {"path": one_by_one, "few": drawn[: 1 + first_count(n)], "more": drawn}
        self._coalitions["full"] = drawn[:1]

    def thinned(self, size: int) -> Rows:
        if size not in self._thinned:
            self._thinned[size] = self._sample(size)
        return self._thinned[size]

    def guess(self, size: int) -> np.ndarray:
        """The models' smooth values on so many rows, which the trial has already found."""
        return self._smooth_values(size)[1:]

    def _sample(self, size: int) -> Rows:
        if self._matched:
            return Rows(self._matched.to(size))
        explained, training = self._rows.explained, self._rows.training
        few = calibrated(self._thinning(explained).to(size), self._path)
        if training is explained:
            return Rows(few, few)
        return Rows(few, training and self._thinning(training).to(size))

    def correction(self, size: int, tolerance: float) -> tuple[Values, float] | None:
        """What all rows add to each model's values, with its variances, and the tolerance left.

        None if `size` rows are too few.
        """
        finer = _finer(size, self._n_rows)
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
            gaps = self._gaps(finer, size, "tried", which).values
            line, misses = _trend(gaps[1:] - gaps[0], rough, self._tried, self._tried_shares)
            # An error weighs most in the models of least range, and the trial may hold none.
            misses = misses.clip(self._own_square(finer))
            trend, squares = np.where(misses < squares, line, trend), np.minimum(misses, squares)
            if loads(Values(rough, squares), squares, tolerance).mean(axis=0).max() <= _FOR_ROWS:
                break
        else:
            return None
        for which in ("few", "more") if self._more_coalitions_pay(size) else ("few",):
            shift = self._gaps(self._n_rows, size, "mean", which)
            own, shared = (relative_errors(rough, v) for v in (squares, shift.variances))
            used = (own**2 + (1 + SHARED_MARGIN) * shared**2).max()
            if used <= _FOR_ROWS * tolerance**2:
                smooth = self._smooth_values(self._n_rows) - self._smooth_values(size)
                added = Values(smooth[1:] + shift.values + trend, squares + shift.variances)
                return added, sqrt(tolerance**2 - used) / stretch
        return None

    def _polynomial_pays(self, size: int, finer: int) -> bool:
        """Whether its trial costs less than the rows that it may save in one permutation."""
        n = self._products.shape[1]
        steps = _TRIAL_MODELS * first_count(n) * (1 + n / _VARIABLES_IN_A_STEP)
        return steps * (size + finer) < len(self._models) * n * (self._n_rows - size)

    def _more_coalitions_pay(self, size: int) -> bool:
        """Whether, on all rows, they cost less than one permutation does on a larger sample."""
        n = self._products.shape[1]
        return len(self._coalitions["more"]) * self._n_rows < len(self._models) * n * 2 * size

    def _own_square(self, finer: int) -> float:
        """The squared error of `finer` rows themselves: both samples may lack the same odd rows."""
        if finer == self._n_rows:
            return 0.0
        on_all, on_finer = (
            2 * self._played(size, "checked", "full")[:, 0]
            - self._smooth_values(size)[self._groups["checked"]].sum(axis=1)
            for size in (self._n_rows, finer)
        )
        missed, n_variables = on_all - on_finer, self._products.shape[1]
        # Between one variable's having all of a gain's error, and each an independent part.
        return float(self._checked_shares @ (missed[1:] - missed[0]) ** 2) / sqrt(n_variables)

    def _gaps(self, more: int, fewer: int, group: str, which: str) -> Values:
        """What more rows add to some models' values, beyond the smooth correction."""
        added = self._played(more, group, which) - self._played(fewer, group, which)
        known = (self._smooth_values(more) - self._smooth_values(fewer))[self._groups[group]]
        if which == "path":
            return Values(np.diff(added) - known, 0 * known)
        fitted = fit_values(self._coalitions[which], added, self._products, self._noise)
        return Values(fitted.values - known, fitted.variances)

    def _game(self, size: int, group: str) -> Game:
        return self._games_on(self.thinned(size))(self._models[self._groups[group]])

    def _played(self, size: int, group: str, which: str) -> np.ndarray:
        if (key := (size, group, which)) not in self._worths:
            game, members = self._game(size, group), self._coalitions[which]
            self._worths[key] = worths(game, [slice(0, len(game.slopes))], [members])[0]
        return self._worths[key]

    def _smooth_values(self, size: int) -> np.ndarray:
        if size not in self._smooth:
            path = ScorePath(self.thinned(size).likelihood, self._models[0])
            self._smooth[size] = path.smooth_values(self._models)
        return self._smooth[size]


def _trend(
    gaps: np.ndarray, values: np.ndarray, tried: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All models' gaps, on each variable's line through those `tried`, and its mean square miss."""
    centred = values - shares @ values[tried]
    # Scaled by the spread of all models, which also keeps a far one from being extrapolated to.
    places = np.clip(centred / (centred.std(axis=0) + _TINY), -_FARTHEST, _FARTHEST)
    places -= shares @ places[tried]
    pulls = shares[:, None] * places[tried] / (shares @ places[tried] ** 2 + _TINY)
    trend = shares @ gaps + places * (pulls * gaps).sum(axis=0)
    leverages = shares[:, None] + pulls * places[tried]
    return trend, shares @ ((gaps - trend[tried]) / (1 - leverages).clip(_TINY)) ** 2
