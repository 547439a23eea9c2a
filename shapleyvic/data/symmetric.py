"""Symmetric matrices by Cholesky's factor, which is several times as fast where there is one."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs, dpstrf, dtrtrs

_ROUNDING = 1e-12  # of a column's square, left by the columns before it
_WELL_DETERMINED = 1e-8  # the same, where half the digits are left
_FEWEST_FACTORED = 40  # columns; with fewer, solving anew takes no longer


def log_determinant(gram: np.ndarray) -> float:
    """From the lower triangle. Without the test, a penalty would seem to stop growing."""
    root = _root(gram, _ROUNDING)
    return -np.inf if root is None else float(np.log(root.diagonal() ** 2).sum())


def inverse(gram: np.ndarray) -> np.ndarray:
    """As `numpy.linalg.inv`, but exactly symmetric."""
    if (root := _root(gram, _ROUNDING)) is None:
        inverted = np.linalg.inv(gram)
        return (inverted + inverted.T) / 2  # rounding can leave either triangle alone indefinite
    half = dpotri(root, overwrite_c=True)[0]
    return np.where(np.tri(len(gram), dtype=bool), half.T, half)


def square_root(covariance: np.ndarray) -> np.ndarray:
    """A matrix `R` with `RR'` the covariance, which may be singular."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(variances.clip(0)))


def solution(gram: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """A solution of `Gb = v`, with 0 for any columns that repeat others."""
    if (root := _root(gram, _WELL_DETERMINED)) is not None:
        return dpotrs(root, vector)[0]
    root, order, rank, _ = dpstrf(gram)
    kept, found = order[:rank] - 1, np.zeros(len(vector))
    found[kept] = dpotrs(root[:rank, :rank], vector[kept])[0]
    return found


def solver(gram: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """As `numpy.linalg.solve`, for one vector after another."""
    if len(gram) < _FEWEST_FACTORED or (root := _root(gram, _ROUNDING)) is None:
        return partial(np.linalg.solve, gram)
    return lambda vector: dpotrs(root, vector)[0]


def squared_distance(gram: np.ndarray, vector: np.ndarray) -> float:
    """`v'G⁻¹v`, without any directions that repeat others."""
    if (root := _root(gram, _WELL_DETERMINED)) is None:
        return float(vector @ np.linalg.lstsq(gram, vector)[0])
    whitened = dtrtrs(root, vector, trans=1)[0]
    return float(whitened @ whitened)


def _root(gram: np.ndarray, least: float) -> np.ndarray | None:
    """The factor, in the upper triangle; None if a column has under some share of its own."""
    root, failed = dpotrf(gram.T, clean=False)
    return None if failed or not (root.diagonal() ** 2 > least * gram.diagonal()).all() else root
