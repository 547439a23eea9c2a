"""Means of g that are too small for the grid, taken point by point and in logs."""

import math

import numpy as np

from shapleyvic.compiled import jit_in_place
from shapleyvic.importance.grid import Grid, gauss_points
from shapleyvic.importance.layout import UNIT, PackedRows
from shapleyvic.importance.links import LOGIT, Link, log_g
from shapleyvic.importance.parts import Parts

_NEGLIGIBLE_LOG = 50  # a term e⁻⁵⁰ = 2e-22 times the largest is far below a double's last digit


@jit_in_place
def mend(
    link: Link,
    cuts: np.ndarray,
    level: int,
    node: int,
    spacing: float,
    weights: np.ndarray,
    losses: np.ndarray,
    points: np.ndarray,
    n_points: int,
) -> float:
    """Find the `losses` that are NaN, and return their weighted sum."""
    # Once every point is deep in one exponential tail, the loss is a line.
    slope = int(level == 0) - int(level == len(cuts) - 2) if link.kind == LOGIT else 0
    total, intercept = 0.0, np.nan
    for at in range(len(losses)):
        if math.isnan(losses[at]):
            position = (node + at) * spacing
            if not slope or math.isnan(intercept):
                loss = loss_in_logs(link, cuts, level, position, points, n_points)
                intercept = loss - slope * position
            losses[at] = intercept + slope * position
            total += weights[at] * losses[at]
    return total


@jit_in_place
def gather_points(
    rows: PackedRows,
    link: Link,
    parts: Parts,
    grid: Grid,
    side: int,
    groups: tuple[int, int],
    points: np.ndarray,
) -> int:
    """The other side as points with positive weights, which no cancellation can spoil."""
    count = np.int64(0)
    for group in range(groups[0], groups[0] if link.by_rows else groups[1]):
        count = gauss_points(grid, 1 - side, group, points, count)
    for row in range(0 if link.by_rows else rows.firsts[-1], rows.stops[-1]):
        if rows.weights[row]:
            points[0, count] = parts.sides[1 - side, row]
            points[1, count] = rows.weights[row] * UNIT
            count += 1
    return int(count)


@jit_in_place
def loss_in_logs(
    link: Link, cuts: np.ndarray, level: int, position: float, points: np.ndarray, count: int
) -> float:
    """Minus the log of the mean of g over the points, with no underflow however far out."""
    top, mean = -np.inf, 0.0
    for point in range(count):
        value = log_g(link.kind, cuts, level, position + points[0, point])
        if value > top:
            top, mean = value, mean * math.exp(top - value) + points[1, point]
        elif value > top - _NEGLIGIBLE_LOG:
            mean += points[1, point] * math.exp(value - top)
    return -top - math.log(mean)
