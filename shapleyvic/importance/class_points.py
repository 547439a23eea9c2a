"""The cheapest stand-ins that the tolerance allows, for unordered classes.

A pilot plays the game with a few points and with many more: that corrects their bias, and measures
the error that is left. Where many points are needed, they change most rows' losses alike. So all
rows may take few points, and only a few rows the many.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import islice, product

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.importance.class_game import ClassGame
from shapleyvic.importance.matched_rows import MatchedRows
from shapleyvic.importance.precision import value_ranges
from shapleyvic.importance.stand_ins import Points, stand_ins
from shapleyvic.importance.trial_models import trial_models
from shapleyvic.importance.walks import Scheme, contributions

# The error has a long tail over models, so the pilot takes many, with few permutations each.
_MODELS, _PERMUTATIONS, _ROWS = 48, 3, 512
_MOST_TURNS = 12  # of one model, each on other permutations, where the models are few
_POOL_ROWS = 16_000  # that the points are made from
# The sets double from 16 points to 1,024. Each is judged by 4 times as many, and at least 256.
_MOST_SETS, _FINER, _FINEST_AT_FIRST = 7, 2, 4
_FEW_ROWS, _JUDGING_ROWS = (64, 128, 256, 512), 2048
# Of many that are tried, the first to pass may be lucky. So other models give its error, which may
# then be so many times the aim.
MOST_OVER = 1.4
# These are rules of thumb for speed. Whatever they choose, the test of the error is the same.
_LEAST_MODELS = 4 * _MODELS  # with fewer, trying corrections costs more than they save
_MOST_COST = 0.7  # of the plain game's
_MOST_ROWS_PLAYED = 4096  # a larger table is mostly played on a sample


@dataclass(frozen=True, eq=False)
class StandIns:
    """A game on them, the `bias` of each variable's values, and the relative errors' `squares`."""

    game: ClassGame
    bias: np.ndarray
    squares: np.ndarray

    @property
    def error(self) -> float:
        return float(np.sqrt(self.squares.max()))


def cheapest_stand_ins(
    exact: ClassGame, matched: MatchedRows, aim: float, seed: int, may_correct: bool
) -> StandIns:
    """The first whose error meets the `aim`, or else the finest."""
    rows, sets = cache(matched.to), list[Points]()
    pilot, pool = _Pilot(exact, rows, sets, seed, start=0.5), rows(_POOL_ROWS)
    x = np.ascontiguousarray(pool.x - exact.centre)
    # The slopes of every model: an effect that averages zero still needs stand-ins.
    coming = stand_ins(x, pool.weights / pool.weights.sum(), np.vstack(list(pilot.game.by_class)).T)

    def judged(at: int) -> StandIns:
        best = pilot.played(_ROWS, len(sets) - 1)
        bias, squares = pilot.bias_and_squares(pilot.played(_ROWS, at) - best, best)
        if sets[-1][0] is not x:
            # The finest set errs too. Four times the points at least halve an error.
            step = (pilot.played(_ROWS, len(sets) - 1 - _FINER) - best).mean(axis=1)
            squares += pilot.shares @ (step / value_ranges(best.mean(axis=1))[:, None] / 2) ** 2
        return StandIns(exact.with_points(sets[at]), bias, squares)

    for at in range(_MOST_SETS):
        sets += islice(coming, max(at + _FINER, _FINEST_AT_FIRST) + 1 - len(sets))
        if (plain := judged(at)).error <= aim:
            break
    if not may_correct or len(exact.slopes) < _LEAST_MODELS:
        return plain
    fine = min(at + 1, len(sets) - 1)
    aim = aim if plain.error <= MOST_OVER * aim else plain.error
    second = _Pilot(exact, rows, sets, seed + 1, start=0)
    for coarse, few in _corrections(plain.game, rows, sets[: fine + 1]):
        tried = judged(fine), fine, coarse, few
        if pilot.corrected(*tried).error > aim:
            continue
        if (found := second.corrected(*tried)).error <= MOST_OVER * aim:
            return found
    return plain


def _corrections(
    plain: ClassGame, rows: Callable[[int], Design], sets: list[Points]
) -> list[tuple[int, int]]:
    """A set for all rows and a number of rows for the last set, the cheapest first."""
    n_rows = min(len(plain.rows.y), _MOST_ROWS_PLAYED)
    costs = {
        (coarse, few): plain.with_points(sets[coarse])
        .corrected(rows(few), sets[-1])
        .cost_with(n_rows)
        for coarse, few in product(range(len(sets) - 2), _FEW_ROWS)
    }
    most = _MOST_COST * plain.cost_with(n_rows)
    return sorted((each for each in costs if costs[each] < most), key=costs.__getitem__)


class _Pilot:
    """Some models on the same permutations, with any number of `rows` and any of the `sets`."""

    def __init__(
        self,
        exact: ClassGame,
        rows: Callable[[int], Design],
        sets: list[Points],
        seed: int,
        start: float,
    ) -> None:
        count = min(_MODELS, _MOST_TURNS * len(exact.slopes))
        chosen = trial_models(rows(_POOL_ROWS), exact.slopes, count, start)
        tried, shares = (np.resize(each, count) for each in chosen)
        self.game = exact.with_models(np.hstack([exact.intercepts, exact.slopes])[tried])
        self.shares, self._scheme = shares / shares.sum(), Scheme(seed, count)
        self._rows, self._sets = rows, sets
        self._played: dict[tuple[int, int], np.ndarray] = {}

    def played(self, n_rows: int, at: int) -> np.ndarray:
        """(models, permutations, variables) contributions."""
        if (n_rows, at) not in self._played:
            game = self.game.with_rows(self._rows(n_rows)).with_points(self._sets[at])
            found = contributions(game, self._scheme, range(len(self.shares)), _PERMUTATIONS)
            self._played[n_rows, at] = found[0]
        return self._played[n_rows, at]

    def corrected(self, plain: StandIns, fine: int, coarse: int, few: int) -> StandIns:
        """With the `fine` set, which `plain` gives to all rows, on a `few` rows alone."""
        on_few, on_all = (
            self.played(size, fine) - self.played(size, coarse) for size in (few, _JUDGING_ROWS)
        )
        bias, squares = self.bias_and_squares(on_few - on_all, self.played(_JUDGING_ROWS, fine))
        game = plain.game.with_points(self._sets[coarse]).corrected(
            self._rows(few), self._sets[fine]
        )
        return StandIns(game, plain.bias + bias, plain.squares + squares)

    def bias_and_squares(self, gaps: np.ndarray, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the `gaps` from the `best` contributions, and the squared errors left.

        Near-optimal models share most of the bias, so only its spread between them is an error.
        """
        shares, ranges = self.shares, value_ranges(best.mean(axis=1))[:, None]
        bias, of_mean = shares @ gaps.mean(axis=1), shares @ shares
        # The pilot's own permutations add to the spread, but only its mean inherits their noise.
        spread = shares @ ((gaps.mean(axis=1) - bias) / ranges) ** 2 / (1 - of_mean)
        noise = shares @ (gaps.var(axis=1, ddof=1) / ranges**2) / gaps.shape[1]
        return bias, (spread - noise).clip(0) + spread * of_mean
