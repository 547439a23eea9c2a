"""Rows whose binary outcome one side settles, so that the grid need not reach them.

Where a column nearly gives the outcome away, that is most of its range.
"""

import numpy as np

from shapleyvic.compiled import jit_inline
from shapleyvic.importance.layout import PackedRows

# A binary row this far beyond all that the other side can offset moves no mean, even one that a
# single row in a million makes, by 1e-7 of itself. Its own loss is 0 or a straight line.
_SETTLED = 30.0


@jit_inline
def unsettled(
    own: tuple[float, float], other: tuple[float, float], outliers: np.ndarray, cut: float
) -> tuple[float, float]:
    """The part of one side's range that the other's range, or its outliers, bring near the cut."""
    (low, high), (least, most) = own, other
    for outlier in outliers:
        least, most = min(least, outlier), max(most, outlier)
    start, end = min(cut - most, high), max(cut - least, low)
    return max(low, start - _SETTLED), min(high, end + _SETTLED)


@jit_inline
def draw_in(
    rows: PackedRows,
    values: np.ndarray,
    low: float,
    high: float,
    placed: np.ndarray,
    row_losses: np.ndarray,
) -> float:
    """Clip the values, and return the loss that this spares the rows on the wrong side."""
    placed[0], placed[1] = low, high  # which gives them the rows' precision
    least, most, loss = placed[0], placed[1], 0.0
    for row in range(len(values)):
        placed[row] = min(max(values[row], least), most)
    for level in range(2):
        own, sign = slice(rows.firsts[level], rows.stops[level]), 1 - 2 * level
        weights, given, clipped, spared = rows.weights[own], values[own], placed[own], 0.0
        for row in range(len(weights)):
            spared += weights[row] * max(sign * np.float64(given[row] - clipped[row]), 0.0)
        loss += spared * rows.units[level]
        for row in range(len(row_losses[own])):
            row_losses[own][row] = max(sign * (given[row] - clipped[row]), 0.0)
    return loss
