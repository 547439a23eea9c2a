"""The sampling units of a study: what was drawn independently, within each stratum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from shapleyvic.data.tiles import cross_products


@dataclass(frozen=True, eq=False)
class Units:
    """Clusters, or single rows. Units and strata are numbered from 0, with none skipped.

    Attributes:
        of_row: Each row's unit.
        row_weights: What each row counts for within its unit.
        copies: How many identical units each stands for: a single row's frequency, or else 1.
        strata: Each unit's stratum.
    """

    of_row: np.ndarray
    row_weights: np.ndarray
    copies: np.ndarray
    strata: np.ndarray

    @classmethod
    def of(
        cls,
        frequencies: np.ndarray,
        sampling_weights: np.ndarray | None,
        clusters: np.ndarray | None,
        strata: np.ndarray | None,
    ) -> "Units":
        """The units of the rows of a `Sample`."""
        n_rows = len(frequencies)
        weights = np.ones(n_rows) if sampling_weights is None else sampling_weights
        firsts = of_row = np.arange(n_rows)
        copies = frequencies
        if clusters is not None:
            _, firsts, of_row = np.unique(clusters, return_index=True, return_inverse=True)
            weights, copies = weights * frequencies, np.ones(len(firsts))
        if strata is None:
            return cls(of_row, weights, copies, np.zeros(len(firsts), dtype=np.intp))
        return cls(of_row, weights, copies, np.unique(strata[firsts], return_inverse=True)[1])

    @cached_property
    def stratum_sizes(self) -> np.ndarray:
        """The number of units in each stratum."""
        return np.bincount(self.strata, self.copies)

    @cached_property
    def inflation(self) -> np.ndarray:
        """n / (n − 1) for each stratum of n units, which makes up for estimating its mean."""
        sizes = self.stratum_sizes
        return sizes / np.where(sizes > 1, sizes - 1, sizes)

    @cached_property
    def are_rows(self) -> bool:
        """Whether each unit is the row of the same number."""
        return np.array_equal(self.of_row, np.arange(len(self.of_row)))

    def random_weights(self, rng: np.random.Generator) -> np.ndarray:
        """For each row, its unit's weight in a Bayesian bootstrap, with a mean of 1."""
        return (rng.gamma(self.copies) / self.copies)[self.of_row]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """(units, k) weighted sums of (rows, k) values."""
        if self.are_rows:
            return values * self.row_weights[:, None]
        return sum_by(self.of_row, self.row_weights, values)

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """Each unit's total, less the mean of its stratum.

        A unit that a subset of the rows has left alone in its stratum is set against zero.
        """
        totals, sizes = self.totals(values), self.stratum_sizes
        shares = (sizes > 1) / sizes
        if len(sizes) == 1:
            totals -= self.copies @ totals * shares
        else:
            totals -= (sum_by(self.strata, self.copies, totals) * shares[:, None])[self.strata]
        return totals

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """The covariance of the weighted sum of (rows, k) values, as in R's `survey::svytotal`."""
        return self.spread(self.deviations(values))

    def spread(self, deviations: np.ndarray) -> np.ndarray:
        """That covariance, from the units' `deviations`."""
        return cross_products(deviations, self.copies * self.inflation[self.strata])


def sum_by(codes: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The weighted sums of (rows, k) values, for each code from 0."""
    return np.asarray(csr_array((weights, (codes, np.arange(len(codes))))) @ values)
