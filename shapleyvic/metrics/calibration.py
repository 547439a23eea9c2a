"""Whether predicted risks match the observed rates."""

import numpy as np
from numpy.typing import ArrayLike

from shapleyvic.metrics.agreement import exact_interval
from shapleyvic.metrics.estimates import UNDEFINED, Z_95, Estimate, Interval, checked_binary
from shapleyvic.metrics.links import LOGIT, Link
from shapleyvic.parallel import serial_blas


def brier(y: ArrayLike, risks: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """The mean squared error of the risks."""
    events, values, counts = checked_binary(y, risks, weights)
    errors = (events - values) ** 2
    score = float(np.average(errors, weights=counts))
    return Estimate(score, (errors - score) / counts.sum(), counts)


@serial_blas()
def observed_over_expected(
    y: ArrayLike, risks: ArrayLike, weights: ArrayLike | None = None
) -> Interval:
    """Observed events over the sum of the risks, with the exact limits of the observed count."""
    events, values, counts = checked_binary(y, risks, weights)
    expected = counts @ values
    if expected == 0:
        return UNDEFINED
    rate = exact_interval(counts @ events, counts.sum())
    return Interval(*(float(limit * counts.sum() / expected) for limit in rate))


@serial_blas()
def calibration_slope(y: ArrayLike, risks: ArrayLike, weights: ArrayLike | None = None) -> Interval:
    """The logistic slope of the outcome on the risks' logits; under 1, risks are too extreme."""
    events, values, counts = checked_binary(y, risks, weights)
    events, values, counts = (array[counts > 0] for array in (events, values, counts))
    return slope_on(LOGIT, events, LOGIT.scaled(values), counts)


def slope_on(link: Link, events: np.ndarray, linear: np.ndarray, counts: np.ndarray) -> Interval:
    """The calibration slope of event flags on risks in the link's scale, with counts above zero."""
    cases, controls = linear[events], linear[~events]
    if not (len(cases) and len(controls)):
        return UNDEFINED
    if cases.min() >= controls.max() or controls.min() >= cases.max():
        return UNDEFINED  # separated or constant: the likelihood has no maximum
    design = np.stack([np.ones(len(linear)), linear - linear.mean()])
    line, covariance = link.fit(design, events, counts, offset=linear)
    if np.isnan(line[1]):  # Far too extreme risks leave no curvature to start from.
        line, covariance = link.fit(design, events, counts)
        line[1] -= 1
    slope, margin = float(1 + line[1]), float(Z_95 * np.sqrt(covariance[1, 1]))
    return Interval(slope, slope - margin, slope + margin)


def intercept_on(
    link: Link, events: np.ndarray, linear: np.ndarray, counts: np.ndarray
) -> Interval:
    """What must be added on the link's scale to fit the events; under 0, risks are too high."""
    if events.all() or not events.any():
        return UNDEFINED
    shift, variance = link.fit(np.ones((1, len(linear))), events, counts, offset=linear)
    margin = float(Z_95 * np.sqrt(variance[0, 0]))
    return Interval(float(shift[0]), float(shift[0]) - margin, float(shift[0]) + margin)
