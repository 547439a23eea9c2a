"""Weighted cross-products of `X = [1, x]`, which take most of the time of any fit."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from shapleyvic.data.symmetric import log_determinant
from shapleyvic.data.tiles import quadratic_forms, runs, weighted_gram, with_intercept
from shapleyvic.families.sparse_columns import SparseColumns

_ROWS_TO_JUDGE = 127  # odd, so that a median is one of the values
_SPARSE_COST = 16  # full products that take as long as one of two sparse columns
# With fewer columns, or rows × columns², finding the zeros takes as long as they save.
_FEWEST_SPARSE_COLUMNS, _FEWEST_SPARSE_PRODUCTS = 40, 10_000_000
_WELL_FILLED = 0.25  # beyond this share, picking out a column's rows costs more than its zeros do
_PAIRED_ROWS, _MOST_PAIRED_COLUMNS = 512, 128  # all their products of pairs take 34 MB at most


class Products:
    """Those of one design, under any weights."""

    def __init__(self, x: np.ndarray) -> None:
        self._x = x

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """`X'WX`."""
        return self.sparse.gram(weights) if self.sparse else weighted_gram(self._x, weights)

    def sums(self, slopes: np.ndarray) -> np.ndarray:
        """`x @ slopes`, for the slopes along the last axis."""
        return self.sparse.sums(slopes) if self.sparse else slopes @ self._x.T

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """`X'w`, for the weights along the last axis."""
        if self.sparse:
            return self.sparse.totals(weights)
        if weights.ndim == 1:
            return np.append(weights.sum(), weights @ self._x)
        products = sum(weights[:, run] @ self._x[run] for run in runs(len(self._x)))
        return np.column_stack([weights.sum(axis=1), products])

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        """The variance of each row's linear predictor: the diagonal of `XCX'`."""
        if self.sparse:
            return self.sparse.variances(covariance)
        return quadratic_forms(self._x, covariance)

    def log_determinants(self, weights: np.ndarray) -> np.ndarray:
        """Of `X'WX`, for (rows, sets) weights. Minus infinity once rounding takes over.

        Neither the shift nor the columns' order changes a determinant. The products of pairs of
        columns are formed once and serve every set; a sparse column's, only where it is not zero.
        """
        full, shifted, filled_rows = self._fullest_first
        grams = np.zeros((weights.shape[1], shifted.shape[1], shifted.shape[1]))
        grams[:, *np.tril_indices(len(full))] = _sums_of_pairs(full, weights).T
        for column, filled in enumerate(filled_rows, len(full)):
            for run in runs(len(filled)):
                own = shifted[filled[run], : column + 1]
                grams[:, column, : column + 1] += weights[filled[run]].T @ (own * own[:, column:])
        return np.array([log_determinant(gram) for gram in grams])

    @cached_property
    def _some_rows(self) -> np.ndarray:
        return self._x[np.linspace(0, len(self._x) - 1, _ROWS_TO_JUDGE).astype(int)]

    @cached_property
    def _shifts(self) -> np.ndarray:
        """A column's commonest value, if most rows have it."""
        return np.median(self._some_rows, axis=0)

    @cached_property
    def sparse(self) -> SparseColumns | None:
        """The same products without the dummies' zeros, where that halves the work."""
        n_rows, size = self._x.shape
        if size < _FEWEST_SPARSE_COLUMNS or n_rows * size**2 < _FEWEST_SPARSE_PRODUCTS:
            return None
        is_filled = self._some_rows != self._shifts
        is_sparse = is_filled.mean(axis=0) <= _WELL_FILLED
        n_full, n_filled = (~is_sparse).sum(), is_filled[:, is_sparse].sum(axis=1)
        work = n_full**2 + _SPARSE_COST * np.mean(n_filled * (n_filled + n_full / 2))
        return SparseColumns(self._x, is_sparse, self._shifts) if work < size**2 / 2 else None

    @cached_property
    def _fullest_first(self) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """The shifted `X`, with the fewest zeros first.

        Its well-filled (columns, rows), its (rows, columns), and where the rest are not zero.
        """
        columns = with_intercept(self._x).T
        columns[1:] -= self._shifts[:, None]
        shares = np.count_nonzero(columns, axis=1) / len(self._x)
        columns = columns[np.argsort(-shares, kind="stable")]
        n_full = min(np.count_nonzero(shares > _WELL_FILLED), _MOST_PAIRED_COLUMNS)
        full, sparse = columns[:n_full], columns[n_full:]
        return full.copy(), columns.T.copy(), [np.flatnonzero(column) for column in sparse]


def _sums_of_pairs(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(pairs, sets) weighted sums of products, for the lower triangle row by row."""
    firsts = np.cumsum(np.arange(len(columns) + 1))
    sums, buffer = np.zeros((firsts[-1], weights.shape[1])), np.empty((firsts[-1], _PAIRED_ROWS))
    for rows in runs(len(weights), length=_PAIRED_ROWS):
        own, products = columns[:, rows], buffer[:, : rows.stop - rows.start]
        for at, (first, end) in enumerate(pairwise(firsts)):
            np.multiply(own[: at + 1], own[at], out=products[first:end])
        sums += products @ weights[rows]
    return sums
