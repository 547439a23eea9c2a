"""A sketch of a game on the grid: the same models, on rows that are 16 normal clusters.

It costs a tenth to a fiftieth as much, and has most of the interplay that makes values noisy. It
is only ever taken away and added back (`rounds.py`), so a poor sketch costs time and no accuracy.
Every link is drawn as the logistic one, and an event as an outcome between two equal cuts.
"""

from dataclasses import dataclass

import numpy as np

from shapleyvic.importance import links, sketch_kernel
from shapleyvic.importance.clusters import clusters_of
from shapleyvic.importance.coalitions import Game
from shapleyvic.importance.layout import UNIT, Layout
from shapleyvic.importance.offsets import Offsets
from shapleyvic.importance.sketch_kernel import BLUR, Moments, effects_for
from shapleyvic.importance.vectors import WIDTH, aligned

_MOST_TERMS = 400  # a model's moments cost their square
_STEEPNESS = {links.LOGIT: 1.0, links.PROBIT: 1.7, links.COX: 1.0}  # against the logistic curve
_STEP_ROWS, _PAIRS_IN_A_ROW = 90, 40  # a step's work in rows' worth, and squared variables


def can_be_sketched(layout: Layout) -> bool:
    return len(layout.packed.x) <= _MOST_TERMS and len(layout.packed.totals) <= WIDTH


class Sketcher:
    """The clusters of some rows, without their outliers, for models like those with `slopes`."""

    def __init__(self, layout: Layout, link: int, slopes: np.ndarray) -> None:
        packed, self._link, self._variances = layout.packed, link, layout.variances
        rows = np.flatnonzero(packed.weights[: packed.firsts[-1]])
        x, weights = packed.x.T[rows].astype(float), packed.weights[rows] * UNIT
        levels = np.searchsorted(packed.firsts, rows, side="right") - 1
        labels = clusters_of(x * np.sqrt((slopes**2).mean(axis=0)), weights, levels, WIDTH)
        shares = np.bincount(labels, weights, WIDTH)
        self._levels = np.zeros(WIDTH, int)
        self._levels[labels] = levels
        # For each cluster: its rows, their shares of it, and their terms about its mean.
        self._clusters = []
        means, covariances = np.zeros((WIDTH, len(x.T))), np.zeros((WIDTH, len(x.T), len(x.T)))
        for label, inside in enumerate(labels == np.arange(WIDTH)[:, None]):
            own = weights[inside] / shares[label]
            means[label] = own @ x[inside]
            centred = x[inside] - means[label]
            covariances[label] = (centred.T * own) @ centred
            self._clusters.append((rows[inside], own, centred))
        self._moments = Moments(packed.starts, *map(_single, (shares, means.T, covariances.T)))

    def __call__(self, slopes: np.ndarray, cuts: np.ndarray, offsets: Offsets | None) -> "Sketch":
        """The sketch of some models, given as in `GridGame`."""
        levels, steepness = self._levels, _STEEPNESS[self._link]
        if offsets is None:
            edges, spreads = np.stack([cuts[:, levels], cuts[:, levels + 1]], axis=1), None
            signs = np.isfinite(edges[0]) * [[-1], [1]]
        else:
            means, spreads = self._of_offsets(offsets[:], slopes)
            edges = -means[:, None]
            signs = np.array([levels == links.EVENT, levels != links.UNEXPOSED]) * [[-1], [1]]
        edges, between = np.where(signs, edges, 0), float(self._moments.shares @ signs.all(axis=0))
        if not between:
            edges, signs = edges.sum(axis=1, keepdims=True), signs.sum(axis=0, keepdims=True)
        models = steepness * slopes, steepness * edges, spreads
        return Sketch(self._moments, self._variances, _single(signs), between, *models)

    def _of_offsets(self, offsets: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their (models, clusters) means, and the moments that `sketch_kernel.walk` takes."""
        means, spreads = [], []
        for rows, shares, centred in self._clusters:
            means.append(offsets[:, rows] @ shares)
            own = offsets[:, rows] - means[-1][:, None]
            by_term = 2 * slopes * ((own * shares) @ centred)
            by_variable = np.add.reduceat(by_term, self._moments.starts[:-1], axis=1)
            spreads.append(np.column_stack([by_variable, by_term.sum(axis=1), own**2 @ shares]))
        return np.stack(means, axis=-1), np.stack(spreads, axis=-1, dtype="f4")


@dataclass(frozen=True, eq=False)
class Sketch(Game):
    """See `sketch_kernel.walk`. A share of the weight has its outcome `between` two cuts."""

    moments: Moments
    variances: np.ndarray
    signs: np.ndarray
    between: float
    slopes: np.ndarray
    cuts: np.ndarray
    offsets: np.ndarray | None

    @property
    def starts(self) -> np.ndarray:
        return self.moments.starts

    @property
    def column_variances(self) -> np.ndarray:
        return self.variances

    @property
    def step_cost(self) -> int:
        return _STEP_ROWS * len(self.signs) + self.n_variables**2 // _PAIRS_IN_A_ROW

    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        found, effects = np.empty((*members.shape[:2], 4), "f4"), effects_for(self.n_variables)
        slopes, cuts = _single(self.slopes[models]), _single(self.cuts[models])
        offsets = aligned(len(slopes), self.n_variables + 2, WIDTH, kind="f4")
        if self.offsets is not None:
            offsets[:] = self.offsets[models]
        sketch_kernel.walk(self.moments, effects, slopes, self.signs, cuts, offsets, members, found)
        losses = found[..., :2].astype(float)
        if self.between:  # the more is unknown, the less likely is any narrow range
            losses += self.between / 2 * np.log1p(BLUR * found[..., 2:])
        return losses, np.empty((len(losses), 0, 2))


def _single(values: np.ndarray) -> np.ndarray:
    packed = aligned(*values.shape, kind="f4")
    packed[...] = values
    return packed
