"""The log-determinant of `X'WX` for many sets of weights, as Firth's penalty needs."""

import numpy as np
from scipy.sparse import csr_array

from shapleyvic.compiled import jit
from shapleyvic.families.likelihood import with_intercept

SETS_AT_ONCE = 32  # enough to fill the vectors, and few enough to stay in the cache
_ROUNDING = 1e-12


class Determinants:
    """Of `X = [1, x]`. Shifting a column changes none, so dummies are made sparse again."""

    def __init__(self, x: np.ndarray) -> None:
        self._sparse = csr_array(with_intercept(x - np.median(x, axis=0)))

    def logs(self, weights: np.ndarray) -> np.ndarray:
        """For (rows, sets) weights. Minus infinity once rounding takes over."""
        size, rows = self._sparse.shape[1], self._sparse
        grams = np.zeros((size, size, weights.shape[1]))
        _add_products(rows.indptr, rows.indices, rows.data, np.ascontiguousarray(weights), grams)
        return np.array([log_determinant(gram) for gram in grams.transpose(2, 0, 1)])


def log_determinant(gram: np.ndarray) -> float:
    """From the lower triangle. Without the test, a penalty would seem to stop growing."""
    try:
        pivots = np.diag(np.linalg.cholesky(gram)) ** 2
    except np.linalg.LinAlgError:
        return -np.inf
    return float(np.log(pivots).sum()) if (pivots > _ROUNDING * np.diag(gram)).all() else -np.inf


@jit
def _add_products(
    firsts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    grams: np.ndarray,
) -> None:
    for row in range(len(weights)):
        for one in range(firsts[row], firsts[row + 1]):
            for other in range(firsts[row], one + 1):
                i, j = np.uint64(columns[one]), np.uint64(columns[other])
                product = values[one] * values[other]
                for each in range(weights.shape[1]):
                    grams[i, j, each] += product * weights[row, each]
