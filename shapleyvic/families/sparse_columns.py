"""Products of `X = [1, x]` where many columns are mostly one value, as a factor's dummies are.

Standardising fills in their zeros. Shifting each by its commonest value brings them back, and a
product with hundreds of dummies then costs as little as one with a few.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csc_array

from shapleyvic.compiled import jit
from shapleyvic.data.tiles import quadratic_forms, weighted_gram, with_intercept


class SparseColumns:
    """Holds `[1, full columns]` whole, and then the shifted sparse columns without their zeros."""

    def __init__(self, x: np.ndarray, is_sparse: np.ndarray, commonest: np.ndarray) -> None:
        full, sparse = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)
        self._order = np.concatenate([[0], 1 + full, 1 + sparse])  # of the columns of X
        self._places, self._n_full = self._order.argsort(), 1 + len(full)
        self._shifts = commonest * is_sparse
        self._full = x.T[full].T
        self._full_rows = np.ascontiguousarray(with_intercept(self._full))
        rows = [np.flatnonzero(x[:, at] != commonest[at]) for at in sparse]
        values = [x[own, at] - commonest[at] for own, at in zip(rows, sparse, strict=True)]
        entries = np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        self._sparse = csc_array(entries, (len(x), len(sparse))).tocsr()
        self._entries = self._sparse.indptr, self._sparse.indices, self._sparse.data

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """`X'WX`."""
        gram = _sparse_gram(self._full_rows, *self._entries, weights, len(self._order))
        gram[: self._n_full, : self._n_full] = weighted_gram(self._full, weights)
        return _unshifted(gram, self._places, np.append(0, self._shifts))

    def sums(self, slopes: np.ndarray) -> np.ndarray:
        """`x @ slopes`, for the slopes along the last axis."""
        full, sparse = self._terms(slopes)
        sums = full @ self._full_rows.T
        sums += (self._sparse @ sparse).T
        return np.asarray(sums)

    def sums_in(self, tiles: list[slice], slopes: np.ndarray) -> Iterator[np.ndarray]:
        """The same for many models, in one run of rows at a time."""
        full, sparse = self._terms(slopes)
        for rows in tiles:
            sums = full @ self._full_rows[rows].T
            sums += (self._sparse[rows] @ sparse).T
            yield sums

    def _terms(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What multiplies the full columns, and with the models last, the sparse ones."""
        terms = np.insert(slopes, 0, slopes @ self._shifts, axis=-1)[..., self._order]
        full, sparse = np.split(terms, [self._n_full], axis=-1)
        return np.ascontiguousarray(full), np.ascontiguousarray(sparse.T)

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """`X'w`, for the weights along the last axis."""
        totals = np.hstack([weights @ self._full_rows, weights @ self._sparse])[..., self._places]
        totals[..., 1:] += totals[..., :1] * self._shifts
        return totals

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        """The diagonal of `XCX'`."""
        shifted = covariance.copy()
        shifted[0] += self._shifts @ shifted[1:]
        shifted[:, 0] += shifted[:, 1:] @ self._shifts
        shifted = shifted[np.ix_(self._order, self._order)]
        of_full = quadratic_forms(self._full, shifted[: self._n_full, : self._n_full])
        return np.asarray(of_full + _sparse_variances(self._full_rows, *self._entries, shifted))


@jit
def _sparse_gram(
    full: np.ndarray,
    firsts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    size: int,
) -> np.ndarray:
    """The sparse columns' lower triangle. Unsigned indices spare numba a test for negative ones."""
    gram, n_full = np.zeros((size, size)), np.uint64(full.shape[1])
    for row in range(len(weights)):
        for one in range(np.uint64(firsts[row]), np.uint64(firsts[row + 1])):
            column, weighted = n_full + np.uint64(columns[one]), weights[row] * values[one]
            for other in range(n_full):
                gram[column, other] += weighted * full[row, other]
            for other in range(np.uint64(firsts[row]), one + np.uint64(1)):
                gram[column, n_full + np.uint64(columns[other])] += weighted * values[other]
    return gram


@jit
def _unshifted(lower: np.ndarray, places: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The whole gram in order. A column is its shifted self plus the shift times that of ones."""
    gram, totals = np.empty_like(lower), lower[places, 0]
    for i in range(len(gram)):
        for j in range(i + 1):
            own = lower[max(places[i], places[j]), min(places[i], places[j])]
            own += shifts[i] * totals[j] + shifts[j] * (totals[i] + shifts[i] * totals[0])
            gram[i, j] = gram[j, i] = own
    return gram


@jit
def _sparse_variances(
    full: np.ndarray,
    firsts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    covariance: np.ndarray,
) -> np.ndarray:
    """What the sparse columns add to each row's variance."""
    variances, n_full = np.zeros(len(full)), np.uint64(full.shape[1])
    for row in range(len(variances)):
        for one in range(np.uint64(firsts[row]), np.uint64(firsts[row + 1])):
            column, earlier = n_full + np.uint64(columns[one]), 0.0
            for other in range(n_full):
                earlier += covariance[column, other] * full[row, other]
            for other in range(np.uint64(firsts[row]), one):
                earlier += covariance[column, n_full + np.uint64(columns[other])] * values[other]
            variances[row] += values[one] * (2 * earlier + values[one] * covariance[column, column])
    return variances
