"""The losses of coalitions for unordered classes.

With several linear predictors, no grid is small enough. So the mean over the unknown variables is
taken on a few points that stand in for the rows. `class_points.py` chooses them.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.symmetric import square_root
from shapleyvic.data.tiles import runs, weighted_gram
from shapleyvic.importance import class_kernel
from shapleyvic.importance.centring import checked_centre
from shapleyvic.importance.class_chances import odds_for
from shapleyvic.importance.class_kernel import Places, room_for
from shapleyvic.importance.coalitions import Game, Shortcut
from shapleyvic.importance.sketch import Sketcher, can_be_sketched
from shapleyvic.importance.stand_ins import Points
from shapleyvic.importance.vectors import BLOCK, WIDTH, aligned

_MOST_REACH = 2000.0  # of the log odds; so far out, single precision leaves them three decimals
_TILE = 2048  # rows whose terms stay in the processor's second cache
# A coalition's cost, from timings: rows × classes × points, with an overhead on rows and points.
_STEP_COST_IN_ROWS, _ROW_COST_IN_POINTS, _TERMS_IN_A_GRID_ROW = 30, 35, 50


@dataclass(frozen=True, eq=False)
class Mixture:
    """Rows that are each averaged over the `points`. Both have centred (rows, terms)."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    points: Points
    covariance: np.ndarray
    first_terms: np.ndarray
    n_classes: int

    def cost(self, n_rows: int) -> int:
        """Of a coalition on so many rows, measured against the grid's."""
        per_row = self.n_classes * (len(self.points[1]) + _ROW_COST_IN_POINTS)
        return (n_rows + _STEP_COST_IN_ROWS) * per_row // _TERMS_IN_A_GRID_ROW

    @cached_property
    def tiles(self) -> list[Places]:
        points, shares = self.points
        # A point of no weight would have endless odds, so copies fill the last vector.
        copies = np.arange(_filled(len(shares), WIDTH)) % len(shares)
        shares = (shares / np.bincount(copies))[copies]
        root = square_root(self.covariance).T
        background = [(points[copies], shares), (root, np.ones(len(root)))]
        n_tiles = -(-len(self.y) // max(_TILE, len(shares)))
        by_class = np.array_split(np.argsort(self.y, kind="stable"), n_tiles)
        return [self._places(rows, background) for rows in by_class]

    def _places(self, rows: np.ndarray, background: list[Points]) -> Places:
        classes = (rows[self.y[rows] == each] for each in range(self.n_classes))
        parts = [(self.x[own], self.weights[own]) for own in classes] + background
        firsts = np.cumsum([0, *(_filled(len(own), WIDTH) for own, _ in parts)])
        x = aligned(self.x.shape[1], _filled(firsts[-1], BLOCK), kind="f4")
        weights = aligned(firsts[-1])
        for first, (own, own_weights) in zip(firsts[:-1], parts, strict=True):
            x[:, first : first + len(own)], weights[first : first + len(own)] = own.T, own_weights
        weights, shares = np.split(weights, [firsts[-3]])
        rarities = (1 / background[0][1]).astype("f4")
        return Places(x, self.first_terms, firsts, weights, shares, rarities)


@dataclass(frozen=True, eq=False)
class ClassGame(Game):
    """The loss of the `rows`, plus those of any `corrections`. All are less the `centre`."""

    rows: Mixture
    centre: np.ndarray
    intercepts: np.ndarray
    slopes: np.ndarray
    corrections: tuple[Mixture, ...] = ()

    @classmethod
    def of(cls, rows: Design, params: np.ndarray) -> "ClassGame":
        """Lay out rows and working parameters. The game is exact: every row is a point."""
        intercepts, slopes = np.hsplit(params, [rows.outcome.n_linear])
        n_terms, n_classes = rows.x.shape[1], rows.outcome.n_linear + 1
        centre = checked_centre(rows, _by_class(slopes, n_terms).reshape(-1, n_terms), _MOST_REACH)
        x, y, weights = _laid_out(rows, centre)
        covariance = weighted_gram(rows.x, weights, centre)[1:, 1:]
        about = covariance, rows.starts.astype(np.int64), n_classes
        return cls(Mixture(x, y, weights, (x, weights), *about), centre, intercepts, slopes)

    def with_models(self, params: np.ndarray) -> "ClassGame":
        """The same rows and points, for models that reach no farther."""
        intercepts, slopes = np.hsplit(params, [self.intercepts.shape[1]])
        return replace(self, intercepts=intercepts, slopes=slopes)

    def with_rows(self, rows: Design) -> "ClassGame":
        """The losses of other rows, whose unknown variables keep the same distribution."""
        x, y, weights = _laid_out(rows, self.centre)
        return replace(self, rows=replace(self.rows, x=x, y=y, weights=weights))

    def with_points(self, points: Points) -> "ClassGame":
        return replace(self, rows=replace(self.rows, points=points))

    def corrected(self, few: Design, finer: Points) -> "ClassGame":
        """With the change that `finer` points make to the loss of a `few` rows."""
        own = self.with_rows(few).rows
        return replace(
            self, corrections=(replace(own, points=finer), replace(own, weights=-own.weights))
        )

    def sketch(self) -> Shortcut | None:
        rows = self.rows
        if not can_be_sketched(len(self.centre), rows.n_classes):
            return None
        sketcher = Sketcher(rows.x, rows.first_terms, rows.weights, rows.y, self.by_class)
        return partial(_sketched, sketcher)

    @cached_property
    def by_class(self) -> np.ndarray:
        return _by_class(self.slopes, len(self.centre))

    @property
    def starts(self) -> np.ndarray:
        return self.rows.first_terms * self.intercepts.shape[1]

    @property
    def column_variances(self) -> np.ndarray:
        return np.diag(self.rows.covariance).repeat(self.intercepts.shape[1])

    @property
    def step_cost(self) -> int:
        return self.cost_with(len(self.rows.y))

    def cost_with(self, n_rows: int) -> int:
        """What a step would cost with so many `rows`."""
        return self.rows.cost(n_rows) + sum(each.cost(len(each.y)) for each in self.corrections)

    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        slopes = self.by_class[models]
        given = slopes.astype("f4"), (self.intercepts[models] + slopes @ self.centre).astype("f4")
        losses = np.zeros((*members.shape[:2], 2))
        squares = np.zeros((len(losses), (members.shape[1] - 1) * per_row, 2))
        for mixture in (self.rows, *self.corrections):
            for places in mixture.tiles:
                room, odds = room_for(places), odds_for(mixture.n_classes, places.rarities)
                class_kernel.walk(places, room, odds, *given, members, losses, squares)
        return losses, squares


def _by_class(slopes: np.ndarray, n_terms: int) -> np.ndarray:
    """The slopes as (models, classes after the first, terms)."""
    return np.ascontiguousarray(slopes.reshape(len(slopes), n_terms, -1).transpose(0, 2, 1))


def _sketched(sketcher: Sketcher, game: Game) -> Game:
    assert isinstance(game, ClassGame)
    return sketcher.of_classes(game.by_class, game.intercepts + game.by_class @ game.centre)


def _laid_out(rows: Design, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centred terms, classes and shares of the weight."""
    x = np.empty(rows.x.shape, np.float32)
    for run in runs(len(x)):
        x[run] = rows.x[run] - centre
    return x, rows.y.astype(np.uint8), rows.weights / rows.weights.sum()


def _filled(count: int, size: int) -> int:
    """The next multiple of `size`."""
    return -(-count // size) * size
