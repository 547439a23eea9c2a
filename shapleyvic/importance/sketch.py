"""A sketch of a game: the same models, on rows that are 16 normal clusters.

It costs a tenth to a hundredth as much, and has most of the interplay that makes values noisy. It
is only ever taken away and added back (`fits.py`), so a poor sketch costs time and no accuracy.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from shapleyvic.importance import links, sketch_kernel
from shapleyvic.importance.clusters import clusters_of
from shapleyvic.importance.coalitions import Game
from shapleyvic.importance.sketch_kernel import Moments, effects_for
from shapleyvic.importance.vectors import WIDTH, aligned

_MOST_TERMS = 400  # a model's moments cost their square
_PROBIT_IN_LOGITS = 1.7
_EDGE_ROWS, _PAIRS_IN_A_ROW = 80, 40  # a step's work in rows' worth, and squared variables


def can_be_sketched(n_terms: int, n_levels: int) -> bool:
    return n_terms <= _MOST_TERMS and n_levels <= WIDTH


@dataclass(frozen=True, eq=False)
class Sketch(Game):
    """See `sketch_kernel.walk`."""

    moments: Moments
    signs: np.ndarray
    narrowness: np.ndarray
    slopes: np.ndarray
    cuts: np.ndarray
    offsets: np.ndarray | None = None

    @property
    def starts(self) -> np.ndarray:
        return self.moments.starts

    @property
    def column_variances(self) -> np.ndarray:
        _, shares, means, covariances = self.moments
        return (covariances.diagonal().T + means**2) @ shares

    @property
    def step_cost(self) -> int:
        pairs = self.slopes.shape[1] * self.n_variables**2
        return _EDGE_ROWS * len(self.signs) + pairs // _PAIRS_IN_A_ROW

    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        given = self.slopes[models], self.signs, self.narrowness[models], self.cuts[models]
        slopes, *edges = map(_single, given)
        effects = effects_for(slopes.shape[1], len(self.signs), self.n_variables)
        offsets = aligned(len(slopes), self.n_variables + 2, WIDTH, kind="f4")
        if self.offsets is not None:
            offsets[:] = self.offsets[models]
        losses = np.empty((*members.shape[:2], 2), "f4")
        sketch_kernel.walk(self.moments, effects, slopes, *edges, offsets, members, losses)
        return losses.astype(float), np.empty((len(losses), 0, 2))


class Sketcher:
    """The clusters of centred (rows, terms) `x`, for models like those with these `slopes`."""

    def __init__(
        self,
        x: np.ndarray,
        starts: np.ndarray,
        weights: np.ndarray,
        levels: np.ndarray,
        slopes: np.ndarray,
    ) -> None:
        x, n_terms = x.astype(float), x.shape[1]
        sizes = np.sqrt((slopes**2).reshape(-1, n_terms).mean(axis=0))
        labels = clusters_of(x * sizes, weights, levels, WIDTH)
        shares, self._levels = np.bincount(labels, weights, WIDTH), np.zeros(WIDTH, int)
        self._levels[labels] = levels
        # For each cluster: its rows, their shares of it, and their terms about its mean.
        self._clusters = []
        means, covariances = np.zeros((WIDTH, n_terms)), np.zeros((WIDTH, n_terms, n_terms))
        for label, inside in enumerate(labels == np.arange(WIDTH)[:, None]):
            own = weights[inside] / shares[label]
            means[label] = own @ x[inside]
            centred = x[inside] - means[label]
            covariances[label] = (centred.T * own) @ centred
            self._clusters.append((inside, own, centred))
        self._moments = Moments(starts, *map(_single, (shares, means.T, covariances.T)))

    def of_grades(self, link: int, slopes: np.ndarray, cuts: np.ndarray) -> Sketch:
        """An outcome lies between two of the (models, levels + 1) `cuts`."""
        scale = _PROBIT_IN_LOGITS if link == links.PROBIT else 1
        around = np.stack([cuts[:, self._levels], cuts[:, self._levels + 1]], axis=1)
        return self._within(np.isfinite(around[0]), scale * slopes, scale * around)

    def of_times(self, slopes: np.ndarray, offsets: np.ndarray) -> Sketch:
        """A row is censored below a cut, and has its event on it. `offsets` are (models, rows)."""
        means, moments = [], []
        for rows, shares, centred in self._clusters:
            means.append(offsets[:, rows] @ shares)
            own = offsets[:, rows] - means[-1][:, None]
            by_term = 2 * slopes * ((own * shares) @ centred)
            by_variable = np.add.reduceat(by_term, self._moments.starts[:-1], axis=1)
            moments.append(np.column_stack([by_variable, by_term.sum(axis=1), own**2 @ shares]))
        has_cut = np.array([self._levels == links.EVENT, self._levels != links.UNEXPOSED])
        cuts = -np.stack(means, axis=-1)[:, None].repeat(2, axis=1)
        return self._within(has_cut, slopes, cuts, np.stack(moments, axis=-1, dtype="f4"))

    def of_classes(self, slopes: np.ndarray, intercepts: np.ndarray) -> Sketch:
        """Each class must beat every other. The first has no (models, classes, terms) `slopes`."""
        n_classes = slopes.shape[1] + 1
        ones, others = np.array([*combinations(range(n_classes), 2)]).T
        contrasts = (np.eye(n_classes)[others] - np.eye(n_classes)[ones])[:, 1:]
        signs = 1 * (self._levels == ones[:, None]) - (self._levels == others[:, None])
        cuts = -(intercepts @ contrasts.T)[:, :, None].repeat(WIDTH, axis=2)
        return Sketch(self._moments, signs, 0 * cuts[:, 0], contrasts @ slopes, cuts)

    def _within(
        self,
        has_cut: np.ndarray,
        slopes: np.ndarray,
        cuts: np.ndarray,
        offsets: np.ndarray | None = None,
    ) -> Sketch:
        """Each cluster may have a cut below it, and one above."""
        signs, cuts = has_cut * np.array([[-1], [1]]), np.where(has_cut, cuts, 0)
        is_between = has_cut.all(axis=0)
        narrowness = is_between / (1 + (cuts[:, 1] - cuts[:, 0]) * is_between / 2)
        if not is_between.any():
            signs, cuts = signs.sum(axis=0, keepdims=True), cuts.sum(axis=1, keepdims=True)
        return Sketch(self._moments, signs, narrowness, slopes[:, None], cuts, offsets)


def _single(values: np.ndarray) -> np.ndarray:
    packed = aligned(*values.shape, kind="f4")
    packed[...] = values
    return packed
