"""Weighted cross-products of `X = [1, x]`, which take most of the time of any fit.

Standardising fills in the zeros of a factor's dummies. Shifting each column by its commonest value
brings them back, and a product with hundreds of dummies then costs as little as one with a few.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array, csr_array

from shapleyvic.compiled import jit
from shapleyvic.data.symmetric import log_determinant
from shapleyvic.data.tiles import runs, weighted_gram, with_intercept

_ROWS_TO_JUDGE = 127  # odd, so that a median is one of the values
_SPARSE_SHARE = 0.04  # of the products; BLAS does all of them in the time a loop takes for these
_FEWEST_SPARSE_COLUMNS = 64  # with fewer, finding the zeros takes as long as they save
_WELL_FILLED = 0.25  # beyond this share, picking out a column's rows costs more than its zeros do
_PAIRED_ROWS, _MOST_PAIRED_COLUMNS = 512, 128  # all their products of pairs take 34 MB at most


class Products:
    """Those of one design, under any weights."""

    def __init__(self, x: np.ndarray) -> None:
        self._x = x

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """`X'WX`."""
        if (rows := self._sparse) is None:
            return weighted_gram(self._x, weights)
        lower = _sparse_gram(rows.indptr, rows.indices, rows.data, weights, rows.shape[1])
        gram = lower + np.tril(lower, -1).T
        # Each column is its shifted self, plus the shift times the column of ones.
        gram[1:] += np.outer(self._shifts, gram[0])
        gram[:, 1:] += np.outer(gram[:, 0], self._shifts)
        return gram

    def sums(self, slopes: np.ndarray) -> np.ndarray:
        """`x @ slopes`, for one model."""
        if (rows := self._sparse) is None:
            return self._x @ slopes
        return np.asarray(rows @ np.append(self._shifts @ slopes, slopes))

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """`X'w`, for the weights along the last axis."""
        if (rows := self._sparse) is not None:
            totals = np.asarray(weights @ rows)
            totals[..., 1:] += totals[..., :1] * self._shifts
            return totals
        if weights.ndim == 1:
            return np.append(weights.sum(), weights @ self._x)
        products = sum(weights[:, run] @ self._x[run] for run in runs(len(self._x)))
        return np.column_stack([weights.sum(axis=1), products])

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        """The variance of each row's linear predictor: the diagonal of `XCX'`."""
        if (rows := self._sparse) is None:
            tiles = (with_intercept(self._x[run]).T for run in runs(len(self._x)))
            return np.concatenate([np.einsum("ij,ij->j", covariance @ x, x) for x in tiles])
        shifted = covariance.copy()
        shifted[0] += self._shifts @ shifted[1:]
        shifted[:, 0] += shifted[:, 1:] @ self._shifts
        return np.asarray(_sparse_variances(rows.indptr, rows.indices, rows.data, shifted))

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
    def _sparse(self) -> csr_array | None:
        """The shifted `X`, if it is mostly zeros."""
        x = self._x
        if x.shape[1] < _FEWEST_SPARSE_COLUMNS:
            return None
        filled = (self._some_rows != self._shifts).mean(axis=1)  # an imputed factor fills its row
        if (filled**2).mean() > _SPARSE_SHARE:
            return None
        rows, values = [np.arange(len(x))], [np.ones(len(x))]
        for column, shift in zip(x.T, self._shifts, strict=True):
            rows.append(np.flatnonzero(column != shift))
            values.append(column[rows[-1]] - shift)
        entries = np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        return csc_array(entries, (len(x), len(rows))).tocsr()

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


@jit
def _sparse_gram(
    firsts: np.ndarray, columns: np.ndarray, values: np.ndarray, weights: np.ndarray, size: int
) -> np.ndarray:
    """The lower triangle. Unsigned indices spare numba a test for negative ones."""
    gram = np.zeros((size, size))
    for row in range(len(weights)):
        for one in range(firsts[row], firsts[row + 1]):
            column, weighted = np.uint64(columns[one]), weights[row] * values[one]
            for other in range(np.uint64(firsts[row]), np.uint64(one + 1)):
                gram[column, np.uint64(columns[other])] += weighted * values[other]
    return gram


@jit
def _sparse_variances(
    firsts: np.ndarray, columns: np.ndarray, values: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    variances = np.zeros(len(firsts) - 1)
    for row in range(len(variances)):
        for one in range(firsts[row], firsts[row + 1]):
            column, earlier = np.uint64(columns[one]), 0.0
            for other in range(np.uint64(firsts[row]), np.uint64(one)):
                earlier += covariance[column, np.uint64(columns[other])] * values[other]
            variances[row] += values[one] * (2 * earlier + values[one] * covariance[column, column])
    return variances
