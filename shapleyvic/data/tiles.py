"""Products of tall matrices, a run of rows at a time.

A copy of a large table costs more than the arithmetic on it, and a run stays in the cache.
"""

import numpy as np
from scipy.linalg.blas import dtrmm

from shapleyvic.compiled import jit_in_place

RUN_ROWS = 2048
# On a narrow table BLAS spends most of its time on packing, and our own loop is twice as fast.
_NARROW = 100
_FEWEST_COMPILED_ROWS = 10_000  # a smaller table would never repay the second spent compiling
_COMPILED_RUN_ROWS = 264  # no power of two, whose columns would compete for the same cache lines

_Four = tuple[float, float, float, float]


def runs(stop: int, start: int = 0, length: int = RUN_ROWS) -> list[slice]:
    """Consecutive slices that cover a range."""
    return [slice(first, min(first + length, stop)) for first in range(start, stop, length)]


def with_intercept(x: np.ndarray, factors: np.ndarray | float = 1.0) -> np.ndarray:
    """`[1, x]`, column-major, with each row times its factor."""
    columns = np.empty((x.shape[1] + 1, len(x)))
    columns[0] = factors
    np.multiply(x.T, factors, out=columns[1:])
    return columns.T


def weighted_gram(
    x: np.ndarray, weights: np.ndarray, centre: np.ndarray | None = None
) -> np.ndarray:
    """`X'WX` for `X = [1, x − centre]`, and weights of 0 or more."""
    size, roots = x.shape[1] + 1, np.sqrt(weights, dtype=float)
    if len(x) >= _FEWEST_COMPILED_ROWS and 2 < size <= _NARROW and x.flags.f_contiguous:
        padded = size + -size % 4
        gram, run = np.zeros((padded, padded)), np.zeros((padded, _COMPILED_RUN_ROWS))
        _add_gram(x.T, np.zeros(size - 1) if centre is None else centre, roots, run, gram)
        return gram[:size, :size].copy()
    gram = np.zeros((size, size))
    for rows in runs(len(x), length=2 * RUN_ROWS):
        scaled = with_intercept(x[rows] if centre is None else x[rows] - centre, roots[rows])
        gram += scaled.T @ scaled
    return gram


def cross_products(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`x'Wx`, with no column of ones."""
    return weighted_gram(x, weights)[1:, 1:]


def quadratic_forms(x: np.ndarray, square: np.ndarray) -> np.ndarray:
    """The diagonal of `XSX'` for `X = [1, x]`."""
    tiles = (with_intercept(x[rows]).T for rows in runs(len(x)))
    return np.concatenate([np.einsum("ij,ij->j", square @ tile, tile) for tile in tiles])


def multiply_in_place(x: np.ndarray, square: np.ndarray) -> np.ndarray:
    """`x @ square`, written over `x`."""
    for rows in runs(len(x)):
        x[rows] = (square.T @ x[rows].T).T
    return x


def times_lower(x: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """`x @ lower` for a lower triangular matrix, in half the time. `x` may be overwritten."""
    if x.flags.f_contiguous:
        return dtrmm(1.0, lower, x, side=1, lower=True, overwrite_b=True)
    return dtrmm(1.0, lower, x.T, lower=True, trans_a=True, overwrite_b=True).T


@jit_in_place
def _add_gram(
    columns: np.ndarray, centre: np.ndarray, roots: np.ndarray, run: np.ndarray, gram: np.ndarray
) -> None:
    """In blocks of four by four, whose sums stay in the registers."""
    for start in range(0, len(roots), run.shape[1]):
        first, count = np.uint64(start), np.uint64(min(run.shape[1], len(roots) - start))
        for row in range(count):
            run[0, row] = roots[first + row]
        for j in range(len(columns)):
            shift = centre[j]
            for row in range(count):
                run[j + 1, row] = (columns[j, first + row] - shift) * roots[first + row]
        for i in range(0, len(run), 4):
            for j in range(0, i + 1, 4):
                a = b = c = d = (0.0, 0.0, 0.0, 0.0)
                for row in range(count):
                    others = run[j, row], run[j + 1, row], run[j + 2, row], run[j + 3, row]
                    a, b = _plus(a, run[i, row], others), _plus(b, run[i + 1, row], others)
                    c, d = _plus(c, run[i + 2, row], others), _plus(d, run[i + 3, row], others)
                for k in range(4):
                    gram[i, j + k] += a[k]
                    gram[i + 1, j + k] += b[k]
                    gram[i + 2, j + k] += c[k]
                    gram[i + 3, j + k] += d[k]
    for i in range(len(gram)):
        for j in range(i):
            gram[j, i] = gram[i, j]


@jit_in_place
def _plus(sums: _Four, factor: float, values: _Four) -> _Four:
    return (
        sums[0] + factor * values[0],
        sums[1] + factor * values[1],
        sums[2] + factor * values[2],
        sums[3] + factor * values[3],
    )
