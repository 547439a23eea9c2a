"""Estimates with their sampling error, and the checks on every metric's input."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.parallel import serial_blas

Z_95 = 1.959963984540054


class Interval(NamedTuple):
    """An estimate and its 95% limits: numbers, or arrays of one shape."""

    estimate: Any
    lower: Any
    upper: Any


UNDEFINED = Interval(np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A metric with each row's influence on it, from which intervals and paired tests follow.

    A ranking's lower limit is at most `surest`, and its upper one at least 1 less that.
    """

    value: float
    influence: np.ndarray
    weights: np.ndarray
    bounds: tuple[float, float] = (0.0, 1.0)
    sample: Sample | None = None
    surest: float = np.inf

    def under(self, sample: Sample) -> "Estimate":
        """The estimate with the error that its rows' clusters, weights and strata give it."""
        return self if sample.is_simple else replace(self, sample=sample)

    @property
    def freedom(self) -> float:
        """The degrees of freedom of its standard error."""
        return np.inf if self.sample is None else self.sample.freedom

    @property
    @serial_blas()
    def standard_error(self) -> float:
        if self.sample is not None:
            return float(np.sqrt(self.sample.covariance(self.influence)))
        return float(np.sqrt(self.weights @ self.influence**2))

    def interval(self) -> Interval:
        """The symmetric interval, cut at the values that the metric can take."""
        quantile = Z_95 if self.sample is None else stdtrit(self.freedom, 0.975)
        margin = quantile * self.standard_error
        lower, upper = np.clip([self.value - margin, self.value + margin], *self.bounds)
        lower, upper = np.minimum(lower, self.surest), np.maximum(upper, 1 - self.surest)
        return Interval(self.value, float(lower), float(upper))


def paired_test(first: Estimate, second: Estimate) -> tuple[Interval, float]:
    """First minus second on the same rows, and the two-sided p-value: for AUCs, DeLong's test."""
    difference = Estimate(
        first.value - second.value,
        first.influence - second.influence,
        first.weights,
        (-np.inf, np.inf),
        first.sample,
    )
    error = difference.standard_error
    if error < 1e-12:
        return difference.interval(), float(abs(difference.value) < 1e-12)
    return difference.interval(), float(2 * stdtr(first.freedom, -abs(difference.value) / error))


def checked(
    y: ArrayLike, scores: ArrayLike, weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Outcomes, scores and weights as finite floats with matching rows."""
    outcomes, values = np.asarray(y, float), np.asarray(scores, float)
    counts = np.ones(outcomes.shape) if weights is None else np.asarray(weights, float)
    if outcomes.ndim != 1 or not outcomes.shape == values.shape[-1:] == counts.shape:
        raise DataError(
            "Outcomes, scores and weights need the same number of rows, not shapes "
            f"{outcomes.shape}, {values.shape} and {counts.shape}."
        )
    for name, array in (("outcomes", outcomes), ("scores", values), ("weights", counts)):
        if not np.isfinite(array).all():
            raise DataError(f"Some {name} are missing or infinite. Drop or fill those rows.")
    if (counts < 0).any():
        raise DataError("Weights count rows, so none can be negative.")
    return outcomes, values, counts


def checked_binary(
    y: ArrayLike, scores: ArrayLike, weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `checked`, with the outcomes as event flags."""
    outcomes, values, counts = checked(y, scores, weights)
    events = outcomes == 1
    if not (events | (outcomes == 0)).all():
        raise DataError("This metric needs outcomes of 0 or 1, with 1 for the event.")
    return events, values, counts
