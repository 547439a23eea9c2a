"""Columns that follow another's curve, and so would be credited with what its form misses.

A form chosen by the outcome alone may miss a little, and a follower turns that into a false
effect. So the other columns have a say in the form too (Belloni, Chernozhukov and Hansen 2014).
"""

from copy import copy
from itertools import pairwise

import numpy as np
from scipy.special import chdtri

from shapleyvic.data.symmetric import inverse
from shapleyvic.models.shapes.trials import Key, Terms, first_best

_RIDGE = 1e-9  # for columns that repeat others
_HELD_BY_RIDGE = 0.01  # With this share of its variance from the ridge, a column is such a repeat.
_BY_CHANCE = 0.001  # how often a block of many columns may seem to follow, as one column does


class Followers:
    """How closely each block of a model follows further columns, beyond the other blocks."""

    def __init__(self, terms: Terms, share: np.ndarray, count: int) -> None:
        """`share` is each row's part of the weight, and `count` that of independent units."""
        self.keys, self.share, self.count = list(terms), share, count
        self.owners = np.repeat(np.arange(len(terms)), [len(each) for each in terms.values()])
        self.rooted = _unit_length(np.vstack([*terms.values()]), share)
        self.gram = self.rooted @ self.rooted.T + _RIDGE * np.eye(len(self.owners))
        self.precision = inverse(self.gram)

    def replaced(self, key: Key, columns: np.ndarray) -> "Followers":
        """The same with other columns for one block, whose products alone are worked out anew."""
        other, number = copy(self), self.keys.index(key)
        start, stop = np.searchsorted(self.owners, [number, number + 1])
        own, new = slice(start, start + len(columns)), _unit_length(columns.copy(), self.share)
        places = np.r_[:start, [start] * len(columns), stop : len(self.owners)]
        other.owners, other.rooted = self.owners[places], self.rooted[places]
        other.rooted[own] = new
        other.gram = self.gram[np.ix_(places, places)]
        other.gram[own] = new @ other.rooted.T
        other.gram[own, own] += _RIDGE * np.eye(len(new))
        other.gram[:, own] = other.gram[own].T
        other.precision = inverse(other.gram)
        return other

    def explained(self, key: Key, options: list[np.ndarray]) -> np.ndarray:
        """(options, blocks): how far a block's own variance falls with an option in place of `key`.

        It is the log of a ratio of variances. A block's falls are summed over uncorrelated
        directions, so that a factor's reference level has no say.
        """
        own = self.owners == self.keys.index(key)
        linked = self.precision[np.ix_(~own, own)]
        shed = np.linalg.solve(self.precision[np.ix_(own, own)], linked.T)
        without = self.precision[np.ix_(~own, ~own)] - linked @ shed
        falls, scales = np.zeros((len(options), len(self.keys))), self._scales(~own)
        without_form = (scales * without).sum(axis=1) - 1
        rooted = np.vstack(options) * np.sqrt(self.share)
        crosses, edges = (self.rooted @ rooted.T)[~own], np.cumsum([0, *map(len, options)])
        for fall, (start, stop) in zip(falls, pairwise(edges), strict=True):
            columns, cross = rooted[start:stop], crosses[:, start:stop]
            slopes = without @ cross
            left = columns @ columns.T - cross.T @ slopes
            added = (scales @ slopes @ np.linalg.pinv(left, hermitian=True) * slopes).sum(axis=1)
            fall[:] = self._falls(~own, without_form + added, max(len(columns) - own.sum(), 1))
        return falls

    def sharpest_step(
        self, key: Key, values: np.ndarray, within: tuple[float, float]
    ) -> tuple[float, np.ndarray]:
        """The value of a number at which another block jumps most, and each block's fall by it.

        A fall is as in `explained`, for a step added to the number's block, `key`.
        """
        ranked, codes = np.unique(values, return_inverse=True)  # NaN comes last, and once
        ranked, falls = ranked[~np.isnan(ranked)], np.zeros(len(self.keys))
        lower, upper = ranked[:-1], ranked[1:]
        cuts = np.flatnonzero((lower >= within[0]) & (upper <= within[1]))
        if not len(cuts):
            return np.nan, falls
        # Running sums give every cut's covariances at once. A missing value is at the step's mean.
        roots = np.sqrt(self.share)
        sums = np.array([np.bincount(codes, x * roots)[: len(ranked)] for x in self.rooted])
        sums, shares = sums.cumsum(axis=1), np.bincount(codes, self.share)[: len(ranked)].cumsum()
        below = shares[cuts] / shares[-1]
        cross = sums[:, cuts[0] : cuts[-1] + 1] - sums[:, -1:] * below
        slopes = self.precision @ cross
        left = np.maximum(shares[cuts] * (1 - below) - (cross * slopes).sum(axis=0), _RIDGE)
        has_own_variance = np.diag(self.precision) * _RIDGE < _HELD_BY_RIDGE
        others = has_own_variance & (self.owners != self.keys.index(key))
        if not others.any():
            return np.nan, falls
        inflation = self._scales(others) @ slopes[others] * slopes[others] / left
        by_cut = self._falls(others, inflation, 1)
        best = first_best(by_cut.max(axis=1))
        return _roundest(lower[cuts[best]], upper[cuts[best]]), by_cut[best]

    def _scales(self, columns: np.ndarray) -> np.ndarray:
        """For some columns, each block's covariance given all other columns."""
        owners, scales = self.owners[columns], self.precision[np.ix_(columns, columns)]
        scales *= owners[:, None] == owners
        for start, stop in pairwise([*np.unique(owners, return_index=True)[1], len(owners)]):
            own = scales[start:stop, start:stop]
            own[:] = np.linalg.inv(own) if len(own) > 1 else 1 / own
        return scales

    def _falls(self, columns: np.ndarray, inflation: np.ndarray, n_added: int) -> np.ndarray:
        """Each block's, from some `columns`' parts of it, which run along the first axis."""
        membership = self.owners[columns, None] == np.arange(len(self.keys))
        freedom = n_added * membership.sum(axis=0).clip(1)
        by_chance = (chdtri(freedom, _BY_CHANCE) - chdtri(n_added, _BY_CHANCE)) / self.count
        return (np.log1p((inflation.T @ membership).clip(0)) - by_chance).clip(0)

    def beyond(self, falls: np.ndarray, least: float) -> list[Key]:
        """The blocks whose variance falls by more than some least."""
        return [key for key, fall in zip(self.keys, falls, strict=True) if fall > least]


def _unit_length(x: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Standardise (columns, rows) in place, each row times the root of its share."""
    x -= (x @ share)[:, None]
    x *= np.sqrt(share)
    x /= np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x)), 1e-150)[:, None]
    return x


def _roundest(low: float, high: float) -> float:
    """The number of fewest digits that is above `low` and at most `high`."""
    for digits in range(-15, 16):
        for near in (round(float(high), digits), round(float(low + high) / 2, digits)):
            if low < near <= high:
                return near + 0.0  # not −0
    return float(high)
