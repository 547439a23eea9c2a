"""The losses of coalitions for unordered classes.

With several linear predictors, no grid is small enough. So the mean over the unknown variables is
taken on a few points that stand in for the rows, stretched for each coalition to the rows' own
covariance. `class_values.py` chooses them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.tiles import runs, weighted_gram
from shapleyvic.importance.centring import checked_centre
from shapleyvic.importance.class_kernel import LANES, own_class_logs
from shapleyvic.importance.coalitions import Game, Shortcut
from shapleyvic.importance.sketch import Sketcher, can_be_sketched
from shapleyvic.importance.stand_ins import Points

_RIDGE = 1e-3  # a variance of the log odds too small to be worth matching
_MOST_REACH = 2000.0  # of the log odds; so far out, most rows need the kernel's slowest way
_TILE = 512  # rows whose log odds stay in the processor's second cache
_BATCH_CELLS = 50_000  # of the lanes' slopes, for the same reason
# A coalition's cost, from timings: rows × classes × points, with an overhead on rows and points.
_STEP_COST_IN_ROWS, _ROW_COST_IN_POINTS, _TERMS_IN_A_GRID_ROW = 100, 16, 50


@dataclass(frozen=True, eq=False)
class ClassGame(Game):
    """(rows, terms) `x` and the `points` that stand in for them, both less the `centre`."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    first_terms: np.ndarray
    centre: np.ndarray
    covariance: np.ndarray
    points: Points
    intercepts: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, rows: Design, params: np.ndarray) -> "ClassGame":
        """Lay out rows and working parameters. The game is exact: every row is a point."""
        intercepts, slopes = np.hsplit(params, [rows.outcome.n_linear])
        n_terms = rows.x.shape[1]
        centre = checked_centre(rows, _by_class(slopes, n_terms).reshape(-1, n_terms), _MOST_REACH)
        x, y, weights = _laid_out(rows, centre)
        covariance = weighted_gram(rows.x, weights, centre)[1:, 1:]
        starts = rows.starts.astype(np.int64)
        return cls(x, y, weights, starts, centre, covariance, (x, weights), intercepts, slopes)

    def with_models(self, params: np.ndarray) -> "ClassGame":
        """The same rows and points, for models that reach no farther."""
        intercepts, slopes = np.hsplit(params, [self.intercepts.shape[1]])
        return replace(self, intercepts=intercepts, slopes=slopes)

    def with_rows(self, rows: Design) -> "ClassGame":
        """The losses of other rows, whose unknown variables keep the same distribution."""
        x, y, weights = _laid_out(rows, self.centre)
        return replace(self, x=x, y=y, weights=weights)

    def sketch(self) -> Shortcut | None:
        if not can_be_sketched(len(self.centre), self.by_class.shape[1] + 1):
            return None
        rows = self.x, self.first_terms, self.weights, self.y
        return partial(_sketched, Sketcher(*rows, self.by_class))

    @cached_property
    def by_class(self) -> np.ndarray:
        return _by_class(self.slopes, len(self.centre))

    @property
    def starts(self) -> np.ndarray:
        return self.first_terms * self.by_class.shape[1]

    @property
    def column_variances(self) -> np.ndarray:
        return np.diag(self.covariance).repeat(self.by_class.shape[1])

    @property
    def step_cost(self) -> int:
        """Measured against the grid's."""
        per_row = (self.by_class.shape[1] + 1) * (len(self.points[1]) + _ROW_COST_IN_POINTS)
        return (len(self.weights) + _STEP_COST_IN_ROWS) * per_row // _TERMS_IN_A_GRID_ROW

    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = *members.shape[:2], 2
        owners = np.arange(len(self.slopes))[models].repeat(members.shape[1])
        members = members.reshape(len(owners), -1)
        # A lane is a coalition or its complement. With `per_row`, a block also needs the step
        # before its first, so blocks overlap by one.
        overlap = int(per_row)
        stride = LANES // 2 - overlap
        places = np.arange(0, len(owners), stride)[:, None] + np.arange(-overlap, stride)
        places = places.clip(0, len(owners) - 1)
        losses, squares = np.zeros((2, len(places), stride, 2))
        at_once = max(1, _BATCH_CELLS // (LANES * self.by_class[0].size))
        for first in range(0, len(places), at_once):
            batch = places[first : first + at_once]
            blocks = zip(*self._lanes(owners[batch], members[batch]), strict=True)
            for block, lanes in enumerate(blocks, first):
                for weights, logs in self._own_class_logs(*lanes):
                    losses[block] -= (weights @ logs).reshape(-1, 2)[overlap:]
                    if per_row:
                        steps = logs[:, 2:] - logs[:, :-2]
                        squares[block] += (weights @ steps**2).reshape(-1, 2)
        losses, squares = (
            each.reshape(-1, 2)[: len(owners)].reshape(shape) for each in (losses, squares)
        )
        return losses, squares[:, 1 : None if per_row else 1]

    def _own_class_logs(
        self, known: np.ndarray, unknown: np.ndarray, intercepts: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Tile by tile, the rows' weights and the (rows, lanes) log probability of their class."""
        points, shares = self._paired
        log_odds = points @ unknown + intercepts
        for first in range(0, len(self.y), _TILE):
            rows = slice(first, first + _TILE)
            logs = own_class_logs(self.y[rows], self.x[rows] @ known, log_odds, shares)
            yield self.weights[rows], logs

    @cached_property
    def _paired(self) -> Points:
        """The points as the kernel takes them, with one of no weight if they are odd in number."""
        (points, shares), spare = self.points, (0, len(self.points[1]) % 2)
        return np.pad(points, (spare, (0, 0))).astype("f4"), np.pad(shares, spare).astype("f4")

    def _lanes(self, models: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
        """For each block of coalitions: the slopes of the rows and of the points, and intercepts.

        Their last axis runs over the classes after the first, and within each over the lanes.
        """
        n_blocks, models = len(models), models.repeat(2)
        sides = np.stack([members, ~members], axis=2).reshape(len(models), -1)
        slopes = np.ascontiguousarray(self.by_class[models].transpose(1, 2, 0))
        known = slopes * sides.T.repeat(np.diff(self.first_terms), axis=0)
        intercepts = self.intercepts[models].T + self.centre @ slopes
        by_lane = known, self._stretched(slopes - known), intercepts[:, None]
        return [
            np.ascontiguousarray(
                each.reshape(*each.shape[:2], n_blocks, LANES).transpose(2, 1, 0, 3), np.float32
            ).reshape(n_blocks, each.shape[1], -1)
            for each in by_lane
        ]

    def _stretched(self, slopes: np.ndarray) -> np.ndarray:
        """(classes, terms, lanes) slopes whose sums have, over the points, the rows' covariance."""
        wanted, own = (_roots(slopes, each) for each in (self.covariance, self._points_covariance))
        white = np.empty_like(slopes)
        for k in range(len(slopes)):
            white[k] = (slopes[k] - np.einsum("jl,jtl->tl", own[k, :k], white[:k])) / own[k, k]
        return np.einsum("kjl,jtl->ktl", wanted, white)

    @cached_property
    def _points_covariance(self) -> np.ndarray:
        points, shares = self.points
        return (points.T * shares) @ points


def _by_class(slopes: np.ndarray, n_terms: int) -> np.ndarray:
    """The slopes as (models, classes after the first, terms)."""
    return np.ascontiguousarray(slopes.reshape(len(slopes), n_terms, -1).transpose(0, 2, 1))


def _sketched(sketcher: Sketcher, game: Game) -> Game:
    assert isinstance(game, ClassGame)
    return sketcher.of_classes(game.by_class, game.intercepts + game.by_class @ game.centre)


def _laid_out(rows: Design, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centred terms, classes and shares of the weight, as the kernel takes them."""
    x = np.empty(rows.x.shape, np.float32)
    for run in runs(len(x)):
        x[run] = rows.x[run] - centre
    return x, rows.y.astype(np.uint8), rows.weights / rows.weights.sum()


def _roots(slopes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Each lane's Cholesky factor of the covariance of its sums. NumPy's takes one at a time."""
    spread, roots = covariance @ slopes, np.zeros((len(slopes), *slopes[:, 0].shape))
    for k in range(len(slopes)):
        column = np.einsum("itl,tl->il", slopes[k:], spread[k])
        column -= np.einsum("ijl,jl->il", roots[k:, :k], roots[k, :k])
        column[0] += _RIDGE
        roots[k:, k] = column / np.sqrt(column[0])
    return roots
