"""How a column's values are spread, in figures that give no single patient away."""

from dataclasses import dataclass

import numpy as np

from shapleyvic.data.columns import Column
from shapleyvic.data.disclosure import MIN_PATIENTS, Patients, too_few

TAIL = 0.002  # Curves are flat beyond this share of rows at each end, where too few steer them.
_POINTS = 41


class Ranked:
    """A number's values in order, each as often as its row counts."""

    def __init__(self, values: np.ndarray, frequencies: np.ndarray) -> None:
        seen = ~np.isnan(values)
        self.distinct, codes = np.unique(values[seen], return_inverse=True)
        self.counts = np.bincount(codes, frequencies[seen])
        self.total = float(self.counts.sum())
        self._ends = np.cumsum(self.counts)

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """The values at some ranks from 0, interpolated as by `numpy.quantile`."""
        ranks = _within(ranks, 0, self.total - 1)
        below, above = (
            self.distinct[self._ends.searchsorted(whole, "right")]
            for whole in (np.floor(ranks), np.ceil(ranks))
        )
        return below + (above - below) * (ranks % 1)

    def quantiles(self, shares: np.ndarray | list[float]) -> np.ndarray:
        return self.at(np.asarray(shares) * (self.total - 1))

    def blurred(self, shares: np.ndarray | list[float]) -> np.ndarray:
        """Quantiles as the mean of several patients' values, since files and plots show them."""
        margin = min(MIN_PATIENTS - 1, (self.total - 1) / 2)
        ranks = _within(np.asarray(shares) * (self.total - 1), margin, self.total - 1 - margin)
        near = self.at(ranks[:, None] + np.arange(MIN_PATIENTS) - MIN_PATIENTS // 2)
        return _within(near.sum(axis=1) / MIN_PATIENTS, near[:, 0], near[:, -1])

    def limits(self) -> np.ndarray:
        """The range, less its thin tails."""
        return self.blurred([TAIL, 1 - TAIL])


@dataclass(frozen=True, eq=False)
class Spread:
    """The `points` at which a column's effect is shown, and the `counts` of rows nearest to each.

    A factor's points are its levels' codes. A count of too few patients is 0. `marks` are a
    number's quartiles, with its median between them; a flag or a factor has none.
    """

    points: np.ndarray
    counts: np.ndarray
    reference: float
    marks: tuple[float, ...] = ()

    @classmethod
    def of(cls, column: Column, patients: Patients) -> "Spread":
        """The spread of a column in the training rows."""
        ranked = Ranked(column.values, patients.weights)
        if column.levels is not None or len(ranked.distinct) <= 2:
            counts = _histogram(column.values, np.append(ranked.distinct, np.inf), patients)
            return cls(ranked.distinct, counts, float(ranked.distinct[np.argmax(counts > 0)]))
        # Where most rows have one value the quartiles coincide, so go further out.
        wider = ranked.quantiles([0.25, 0.75]), ranked.blurred([0.05, 0.95]), ranked.limits()
        low, high = next((x for x in wider if x[0] < x[1]), ranked.distinct[[0, -1]])
        median = float(ranked.quantiles([0.5])[0])
        first, last = ranked.blurred([0.01, 0.99])
        points = np.linspace(min(first, low), max(last, high), _POINTS)
        if not (ranked.distinct % 1).any():
            # Whole numbers in bins of unequal content would draw a comb.
            step = np.ceil(np.ptp(points) / (_POINTS - 1))
            points = np.arange(np.floor(points[0]), points[-1] + step, step)
        half = (points[1] - points[0]) / 2
        edges = np.append(points - half, points[-1] + half)
        counts = _histogram(column.values, edges, patients)
        return cls(points, counts, median, (float(low), median, float(high)))


def _within(x: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """`numpy.clip`, whose checks take five times as long on a few numbers."""
    return np.minimum(np.maximum(x, low), high)


def _histogram(values: np.ndarray, edges: np.ndarray, patients: Patients) -> np.ndarray:
    """The rows from each edge up to the next, or 0 where they are too few patients'."""
    bins, size = edges.searchsorted(values, "right"), len(edges) + 1  # NaN sorts last.
    counts = np.bincount(bins, patients.weights, size)
    return np.where(too_few(patients.counts(bins, size)), 0, counts)[1:-1]
