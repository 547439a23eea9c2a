"""A sample of each class's rows, moved to have the mean and the covariance of them all.

These are no longer patients' rows, but a few hundred give the losses of a few thousand real ones.
"""

from dataclasses import replace

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.thinning import Thinning
from shapleyvic.data.tiles import weighted_gram
from shapleyvic.importance.calibration import FLAT


class MatchedRows:
    """Such samples of any size. `slopes` are (models, slopes)."""

    def __init__(self, rows: Design, slopes: np.ndarray) -> None:
        self._rows, self._thinning = rows, Thinning(rows, slopes)
        self._moments = {
            level: _moments(rows.x, rows.weights * (rows.y == level)) for level in np.unique(rows.y)
        }

    def to(self, size: int) -> Design:
        """About `size` rows."""
        if (few := self._thinning.to(size)) is self._rows:
            return few
        x = np.empty_like(few.x)
        for level, (mean, covariance) in self._moments.items():
            own = few.y == level
            x[own] = mean + _with_covariance(few.x[own], few.weights[own], covariance)
        return replace(few, x=x)


def _moments(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the covariance."""
    shares = weights / weights.sum()
    mean = shares @ x
    return mean, weighted_gram(x, shares, mean)[1:, 1:]


def _with_covariance(x: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The centred rows, with the `wanted` covariance in every direction in which they vary."""
    mean, own = _moments(x, weights)
    root, whiten = _power(wanted, 0.5), _power(wanted, -0.5)
    return (x - mean) @ (whiten @ _power(whiten @ own @ whiten, -0.5) @ root)


def _power(covariance: np.ndarray, exponent: float) -> np.ndarray:
    sizes, directions = np.linalg.eigh(covariance)
    # Terms are standardised, so against 1 even the largest variance may be mere rounding.
    kept = sizes > FLAT * max(sizes[-1], 1)
    return directions[:, kept] * sizes[kept] ** exponent @ directions[:, kept].T
