"""The mean of g over one side's nodes, at each node of the other.

On a uniform grid a + b is a node again, so g is tabulated once for each model. It is summed term by
term only in the *window* where it bends. Beyond that it is 0, 1 or an exponential, for which
running sums serve all nodes. Nodes are numbered from zero on the linear predictor's scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shapleyvic.compiled import jit_in_place, jit_inline
from shapleyvic.importance.grid import LANES, Grid, node_number, nodes_across
from shapleyvic.importance.links import DECAYING, FLAT, Link, bend, log_g, tail_kinds
from shapleyvic.importance.vectors import Array, Emitter, aligned, emitted

# A smaller g (2e-287) counts as 0. Times a weight it could be a denormal number, under 2e-308,
# and arithmetic on those is very slow. The running sums keep clear of them too.
_LEAST_LOG_G, _LEAST_SUM = -660, 1e-270
_BEYOND_BOUNDS = 12  # nodes that a + b can reach past its rows, since each side spreads by 5 or 6


class Convolution(NamedTuple):
    taps: np.ndarray  # (levels, nodes): g in its window, from the last node to the first
    windows: np.ndarray  # (levels, 2): the first node, and the one after the last
    edges: np.ndarray  # (levels, 2): g just outside the window, on the left and on the right
    tails: np.ndarray  # (levels, 2): their kinds
    reach: np.ndarray  # (3,): the last node of the `signal`, and the least and greatest a + b
    signal: np.ndarray  # the weights to average over, from the last node to the first
    sums: np.ndarray  # (2, 2, signal): by left or right tail, and by its kind


def convolution_for(n_levels: int, cell: float, span: float) -> Convolution:
    n_nodes = nodes_across(span, cell)
    return Convolution(
        taps=np.empty((n_levels, n_nodes)),
        windows=np.zeros((n_levels, 2), np.int64),
        edges=np.zeros((n_levels, 2)),
        tails=np.zeros((n_levels, 2), np.int64),
        reach=np.zeros(3, np.int64),
        signal=aligned(2 * n_nodes),
        sums=aligned(2, 2, 2 * n_nodes),
    )


@jit_in_place
def tabulate(
    work: Convolution, link: Link, spacing: float, cuts: np.ndarray, bounds: np.ndarray
) -> None:
    """Take up a model, whose a + b keeps within the `bounds`."""
    least, most = bounds[0] / spacing - _BEYOND_BOUNDS, bounds[1] / spacing + _BEYOND_BOUNDS + 1
    for level in range(len(work.taps)):
        low, high = bend(link, cuts, level)
        first = math.floor(min(max(low / spacing, least), most))
        stop = math.floor(min(max(high / spacing + 1, least), most))
        work.windows[level, 0], work.windows[level, 1] = first, stop
        for node in range(first, stop):
            work.taps[level, stop - 1 - node] = g(link, cuts, level, node * spacing)
        for end, kind in enumerate(tail_kinds(link, level, len(work.taps))):
            edge = g(link, cuts, level, (stop if end else first - 1) * spacing)
            work.edges[level, end] = edge if kind == DECAYING else kind == FLAT
            work.tails[level, end] = kind == DECAYING


@jit_in_place
def g(link: Link, cuts: np.ndarray, level: int, s: float) -> float:
    value = log_g(link.kind, cuts, level, s)
    return math.exp(value) if value > _LEAST_LOG_G else 0.0


@jit_inline
def take_sources(work: Convolution, grid: Grid, side: int, groups: tuple[int, int]) -> None:
    """Lay out a range of the other side's `groups`, to be averaged over at this side's nodes."""
    low, high = _extent(grid, side, (0, len(work.taps)))
    bottom, top = _extent(grid, 1 - side, groups)
    work.reach[1], work.reach[2] = low + bottom, high + top
    first, stop = _window(work, 0)
    has_tails = False
    for level in range(len(work.taps)):
        begin, end = _window(work, level)
        first, stop = min(first, begin), max(stop, end)
        has_tails |= _has_tails(work, level)
    bottom, top = min(bottom, first - 1 - high - LANES), max(top, stop - low)
    signal, work.reach[0] = work.signal[: top - bottom + 1], top
    for at in range(len(signal)):
        signal[at] = _LEAST_SUM
    for group in range(groups[0], groups[1]):
        begin, end = grid.ranges[1 - side, group, 0], grid.ranges[1 - side, group, 1]
        weights = grid.weights[1 - side, group, begin:end]
        last = np.uint64(top - node_number(grid, 1 - side, begin))
        for at in range(np.uint64(len(weights))):
            signal[last - at] += weights[at]
    if has_tails:
        _sum_tails(signal, math.exp(-2 * grid.cell), work.sums)


@jit_inline
def _extent(grid: Grid, side: int, groups: tuple[int, int]) -> tuple[int, int]:
    """The first and the last node that any of a range of groups uses."""
    first, stop = grid.n_cells[side], 0
    for group in range(groups[0], groups[1]):
        begin, end = grid.ranges[side, group, 0], grid.ranges[side, group, 1]
        if end > begin:
            first, stop = min(first, begin), max(stop, end)
    return node_number(grid, side, min(first, stop)), node_number(grid, side, stop - 1)


@jit_inline
def _window(work: Convolution, level: int) -> tuple[int, int]:
    """The part of a level's window that a + b reaches."""
    first, stop = work.windows[level, 0], work.windows[level, 1]
    return max(first, min(work.reach[1], stop)), min(stop, max(work.reach[2] + 1, first))


@jit_inline
def _has_tails(work: Convolution, level: int) -> bool:
    left, right = work.reach[1] < work.windows[level, 0], work.reach[2] >= work.windows[level, 1]
    return (left and work.edges[level, 0] > 0) or (right and work.edges[level, 1] > 0)


@jit_inline
def _sum_tails(signal: np.ndarray, decay: float, sums: np.ndarray) -> None:
    """Sum the signal from each place on, and up to it: as it is, and shrinking with distance."""
    left = right = shrunk_left = shrunk_right = 0.0
    for at in range(np.uint64(len(signal))):
        back = np.uint64(len(signal) - 1) - at
        left, shrunk_left = left + signal[back], decay * shrunk_left + signal[back]
        right, shrunk_right = right + signal[at], decay * shrunk_right + signal[at]
        sums[0, 0, back], sums[0, 1, back] = left, shrunk_left
        sums[1, 0, at], sums[1, 1, at] = right, shrunk_right


@jit_inline
def convolve(work: Convolution, level: int, node: int, means: np.ndarray) -> None:
    """Fill in the means at `node` and after it, which are a multiple of `LANES` in number."""
    first, stop = _window(work, level)
    taps, start = work.taps[level, work.windows[level, 1] - stop :], work.reach[0] - stop + 1 + node
    _correlate(taps, stop - first, work.signal[start:], means, len(means))
    if _has_tails(work, level):
        left = work.sums[0, work.tails[level, 0], start + stop - first :]
        right = work.sums[1, work.tails[level, 1], start - 1 :]
        left_edge, right_edge = work.edges[level, 0], work.edges[level, 1]
        for at in range(len(means)):
            means[at] += left_edge * left[at] + right_edge * right[at]


@emitted
def _correlate(
    emit: Emitter, taps: Array, n_taps: Any, signal: Array, found: Array, count: Any
) -> None:
    """`found[k] = Σ taps[j] * signal[k + j]`."""
    with emit.loop(0, count, LANES) as (first, _):
        (running,) = emit.running(1, found.kind, LANES)
        with emit.loop(0, n_taps) as (at, _):
            tap = emit.splat(emit.number(taps, at), LANES)
            emit.add_product(running, tap, emit.load(signal, emit.plus(first, at), LANES))
        emit.store(emit.builder.load(running), found, first)
