"""The losses of a coalition under any link, and however far the linear predictor spreads.

The rows become weights on a grid (`grid.py`), and the inner mean a convolution. Where that mean is
too small to be trusted, and for outliers, it is taken again (`in_logs.py`).
"""

from typing import NamedTuple

import numpy as np

from shapleyvic.compiled import jit_inline
from shapleyvic.importance.convolution import (
    Convolution,
    convolution_for,
    convolve,
    g,
    take_sources,
)
from shapleyvic.importance.grid import (
    LANES,
    Grid,
    add_rows,
    cover,
    gather,
    grid_for,
    node_number,
    read_rows,
)
from shapleyvic.importance.in_logs import gather_points, loss_in_logs, mend
from shapleyvic.importance.layout import UNIT, PackedRows
from shapleyvic.importance.links import COX, LOGIT, Link
from shapleyvic.importance.parts import Parts
from shapleyvic.importance.settled import draw_in, unsettled
from shapleyvic.importance.vectors import aligned
from shapleyvic.vector_math import vector_log

_LEAST_MEAN = 1e-250  # far enough above what the convolution drops for that to change no digit
_ROWS_FOR_A_CELL = 10  # clipping so many costs as much as the work on one cell


class GridWork(NamedTuple):
    grid: Grid
    convolution: Convolution
    offsets: np.ndarray  # (rows or 0,): they belong to the row explained, and not to the background
    offset_limits: np.ndarray  # (2,): they hold 0
    placed: np.ndarray  # (2, rows): a and b with their offsets, or drawn in to where they settle
    at_nodes: np.ndarray  # (nodes,): one class's means, and then its losses
    points: np.ndarray  # (2, points): positions and weights for a mean in logs


def grid_work(rows: PackedRows, link: Link, cell: float, span: float) -> GridWork:
    """Arrays for models whose linear predictors, with any offsets, keep within a `span`."""
    grid, n_rows, kind = grid_for(rows, cell, span), len(rows.weights), rows.x.dtype
    n_levels, n_nodes = len(rows.totals), grid.weights.shape[2]
    return GridWork(
        grid=grid,
        convolution=convolution_for(n_levels - (link.kind == COX), cell, span),
        offsets=aligned(n_rows * (link.kind == COX), kind=kind),
        offset_limits=np.zeros(2),
        placed=aligned(2, n_rows, kind=kind),
        at_nodes=aligned(n_nodes),
        # Two points a cell, and two cells a node.
        points=np.empty((2, n_rows + 4 * n_nodes * n_levels)),
    )


@jit_inline
def grid_losses(
    rows: PackedRows,
    link: Link,
    parts: Parts,
    work: GridWork,
    cuts: np.ndarray,
    into: np.ndarray,
    row_losses: np.ndarray,
) -> None:
    """Fill in both sides' losses and, unless they are empty, the (2, rows) `row_losses`."""
    grid, n_levels, everyone = work.grid, len(work.convolution.taps), len(rows.totals)
    for side in range(2):
        into[side] = 0.0
        for row in range(row_losses.shape[1]):
            row_losses[side, row] = 0.0
    is_moved = _place(rows, link, parts, work, cuts, into, row_losses)
    values = work.placed if is_moved else parts.sides
    sources = (everyone, everyone + 1) if link.kind == COX else (0, n_levels)
    # A Cox model's background is one more group: all rows, without their offsets.
    for at in range(n_levels + (link.kind == COX)):
        group = at if at < n_levels else everyone
        first = rows.firsts[at] if at < n_levels else 0
        stop = rows.stops[min(group, everyone - 1)]
        add_rows(grid, values if at < n_levels else parts.sides, rows.weights, first, stop)
        for side in range(2):
            gather(grid, side, group, rows.units[group])
    for side in range(2):
        take_sources(work.convolution, grid, side, sources)
        n_points = np.int64(0)  # a literal would have each step that takes it compiled twice
        for level in range(n_levels):
            loss, n_points = _class_loss(
                rows, link, parts, work, cuts, side, level, sources, n_points
            )
            into[side] += loss
            if row_losses.shape[1]:
                own = slice(rows.firsts[level], rows.stops[level])
                read_rows(
                    grid, side, level, work.at_nodes, values[side, own], row_losses[side, own]
                )
        for at, level in enumerate(rows.outlier_levels):
            row = rows.firsts[-1] + at
            position = parts.sides[side, row] + (work.offsets[row] if len(work.offsets) else 0.0)
            n_points = n_points or gather_points(
                rows, link, parts, grid, side, sources, work.points
            )
            loss = loss_in_logs(link, cuts, level, position, work.points, n_points)
            into[side] += rows.weights[row] * UNIT * loss
            if row_losses.shape[1]:
                row_losses[side, row] = loss


@jit_inline
def _place(
    rows: PackedRows,
    link: Link,
    parts: Parts,
    work: GridWork,
    cuts: np.ndarray,
    into: np.ndarray,
    row_losses: np.ndarray,
) -> bool:
    """Make the grid cover the rows to explain. True if they are `placed` apart from a and b."""
    limits, placed, more = parts.limits, work.placed, work.offset_limits
    low_a, high_a = limits[0, 0] + more[0], limits[0, 1] + more[1]
    low_b, high_b = limits[1, 0] + more[0], limits[1, 1] + more[1]
    is_moved = len(work.offsets) > 0
    if len(work.offsets):
        for side in range(2):
            for row in range(len(work.offsets)):
                placed[side, row] = parts.sides[side, row] + work.offsets[row]
    elif link.kind == LOGIT and len(cuts) == 3:
        outliers = parts.sides[:, rows.firsts[-1] : rows.stops[-1]]
        near_a = unsettled((low_a, high_a), (low_b, high_b), outliers[1], cuts[1])
        near_b = unsettled((low_b, high_b), near_a, outliers[0], cuts[1])
        saved = high_a - low_a - near_a[1] + near_a[0] + high_b - low_b - near_b[1] + near_b[0]
        if saved / work.grid.cell * _ROWS_FOR_A_CELL > len(rows.weights):
            is_moved, (low_a, high_a), (low_b, high_b) = True, near_a, near_b
            for side, (low, high) in enumerate((near_a, near_b)):
                into[side] += draw_in(
                    rows, parts.sides[side], low, high, placed[side], row_losses[side]
                )
    cover(work.grid, 0, low_a, high_a)
    cover(work.grid, 1, low_b, high_b)
    return is_moved


@jit_inline
def _class_loss(
    rows: PackedRows,
    link: Link,
    parts: Parts,
    work: GridWork,
    cuts: np.ndarray,
    side: int,
    level: int,
    sources: tuple[int, int],
    n_points: int,
) -> tuple[float, int]:
    """One class's part of a side's loss, and the number of points, once any are gathered."""
    grid, spacing = work.grid, 2 * work.grid.cell
    first, stop = grid.ranges[side, level, 0], grid.ranges[side, level, 1]
    own = slice(first, stop + (first - stop) % LANES)
    weights, found = grid.weights[side, level, own], work.at_nodes[own]
    node = node_number(grid, side, first)
    if stop == first:
        return 0.0, n_points
    convolve(work.convolution, level, node, found)
    for row in range(rows.firsts[-1], rows.stops[-1]):
        for at in range(stop - first):
            if weights[at]:
                position = (node + at) * spacing + parts.sides[1 - side, row]
                found[at] += rows.weights[row] * UNIT * g(link, cuts, level, position)
    # Left of its peak, Cox's g is an exponential, which the grid follows.
    first_steep = 1 - node if link.kind == COX else 0
    loss, n_doubtful = 0.0, 0
    for at in range(len(found)):
        mean, weight = found[at], weights[at]
        is_sound = mean > max(link.floor if at >= first_steep else 0.0, _LEAST_MEAN)
        node_loss = -vector_log(mean) if is_sound else 0.0
        is_doubtful = (weight != 0) & (not is_sound)
        loss, n_doubtful = loss + weight * node_loss, n_doubtful + is_doubtful
        found[at] = np.nan if is_doubtful else node_loss
    if n_doubtful:
        n_points = n_points or gather_points(rows, link, parts, grid, side, sources, work.points)
        loss += mend(link, cuts, level, node, spacing, weights, found, work.points, n_points)
    return loss, n_points
