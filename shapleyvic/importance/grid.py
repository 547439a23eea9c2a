"""Replacing rows by weights on a uniform grid.

Any smooth f is interpolated from the 8 nodes around a point, so `Σ w·f(row)` becomes
`Σ weight·f(node)`. Each gap between nodes is two cells. A row adds only `w·(1, t, t², t³)` to its
cell, where t is its place inside the cell; a node's weight is then one fixed combination of the 64
moments around it. The cost of a row does not depend on how far the rows spread, and the error
stays relative in an exponential tail, as the logarithm needs.

Each side has its own first gap. Gap g reaches the nodes at places g to g + 7 of an array.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from shapleyvic.compiled import jit_in_place, jit_inline
from shapleyvic.importance.layout import PackedRows
from shapleyvic.importance.vectors import WIDTH, Array, Emitter, aligned, emitted

_POWERS = 4  # a cubic's moments fill one short vector, so a row costs one vector addition
_STRIDE = 2 * _POWERS  # moments in a gap
# Nodes around a point. Interpolating from 8 errs with the eighth power of the spacing, so that the
# cubic within a cell, at the fourth power, is what limits the accuracy.
_AROUND = 8
_BEFORE = _AROUND // 2 - 1  # of them lie before the gap's first
LANES = 32  # nodes are taken so many at a time, and followed by as many of no weight
# Rows in one cell must wait for one another, so many rows take turns among copies of the cells.
# Addresses a multiple of 4 kB apart look alike to the processor, so the copies are staggered.
_COPIES, _STAGGER, _LEAST_ROWS_IN_A_CELL = 4, 5 * WIDTH, 2
_TILE = 256  # rows whose powers stay in the first-level cache between two loops
# A cell whose rows vary less, in squared cells, is one point: its skewness would be rounding error.
_LEAST_VARIANCE = 1e-9


def _stencil() -> np.ndarray:
    """(moments of a gap, nodes around it): each node's Lagrange weight, as a cubic in each cell."""
    # Chebyshev points on [0, 1], which keep the largest error of each cubic near its least.
    t = (1 - np.cos((np.arange(_POWERS) + 0.5) * np.pi / _POWERS)) / 2
    nodes, cubics = np.arange(_AROUND) - _BEFORE, []
    others = np.array([np.delete(nodes, at) for at in range(_AROUND)])
    for cell in range(2):
        places = (cell + t[:, None, None]) / 2
        weights = np.prod((places - others) / (nodes[:, None] - others), axis=2)
        cubics.append(np.polynomial.polynomial.polyfit(t, weights, _POWERS - 1))
    return np.vstack(cubics)


_STENCIL = _stencil()


class Grid(NamedTuple):
    """Both sides' rows on the grid, in *groups*: one for each class, and one for all rows."""

    cell: float  # its width on the linear predictor's scale
    origins: np.ndarray  # (2,): where each side's first gap begins, in nodes from zero
    n_cells: np.ndarray  # (2,)
    sums: np.ndarray  # (2, _COPIES × moments): 0 between uses; whole for single precision
    moments: np.ndarray  # (2, groups, moments)
    weights: np.ndarray  # (2, groups, nodes)
    ranges: np.ndarray  # (2, groups, 2): the first node in use, and the one after the last
    tile_cells: np.ndarray  # (2, _TILE): where the rows in hand go
    tile_powers: np.ndarray  # (2, _TILE × _POWERS): and what they add
    cubics: np.ndarray  # (moments,): the loss within each cell


def nodes_across(span: float, cell: float) -> int:
    """Enough nodes for a `span` of the linear predictor, with all that pads it."""
    return (int(span / cell / 2) // LANES + 4) * LANES


def grid_for(rows: PackedRows, cell: float, span: float) -> Grid:
    n_nodes, n_groups = nodes_across(span, cell), len(rows.units)
    kind = "i4" if rows.x.itemsize == 4 else "f8"
    return Grid(
        cell=cell,
        origins=np.zeros(2, np.int64),
        n_cells=np.zeros(2, np.int64),
        sums=aligned(2, _COPIES * (n_nodes * _STRIDE + _STAGGER), kind=kind),
        moments=aligned(2, n_groups, n_nodes * _STRIDE),
        weights=aligned(2, n_groups, n_nodes),
        ranges=np.zeros((2, n_groups, 2), np.int64),
        tile_cells=aligned(2, _TILE, kind="u4"),
        tile_powers=aligned(2, _TILE * _POWERS, kind=kind),
        cubics=np.empty(n_nodes * _STRIDE),
    )


@jit_inline
def cover(grid: Grid, side: int, low: float, high: float) -> None:
    """Make one side's cells reach from `low` to `high`, with one to spare for rounding."""
    grid.origins[side] = math.floor((low / grid.cell - 1) / 2)
    grid.n_cells[side] = int(high / grid.cell) - 2 * grid.origins[side] + 2


@jit_inline
def node_number(grid: Grid, side: int, place: int) -> int:
    """How many nodes from zero the one at a place in a side's arrays lies."""
    return grid.origins[side] + place - _BEFORE


@jit_inline
def add_rows(grid: Grid, values: np.ndarray, weights: np.ndarray, first: int, stop: int) -> None:
    """Add some rows to the `sums`, at their (2, rows) `values`."""
    cells, powers, sums = grid.tile_cells, grid.tile_powers, grid.sums
    is_crowded = stop - first > _LEAST_ROWS_IN_A_CELL * (grid.n_cells[0] + grid.n_cells[1])
    apart = sums.shape[1] // _COPIES * is_crowded
    for start in range(first, stop, _TILE):
        count = min(_TILE, stop - start)
        for side in range(2):
            _find_powers(
                values[side, start:], weights[start:], count, 1 / grid.cell,
                -2.0 * grid.origins[side], apart, cells[side], powers[side],
            )  # fmt: skip
        _add_powers(cells[0], powers[0], sums[0], cells[1], powers[1], sums[1], count)
    for side in range(2 * is_crowded):
        _merge_copies(sums[side], _POWERS * grid.n_cells[side], apart)


@emitted
def _merge_copies(emit: Emitter, sums: Array, count: Any, apart: Any) -> None:
    with emit.loop(0, count, WIDTH) as (first, _):
        at, total = first, emit.load(sums, first)
        for _ in range(1, _COPIES):
            at = emit.plus(at, apart)
            total = emit.add(total, emit.load(sums, at))
            emit.store(total.type(None), sums, at)
        emit.store(total, sums, first)


@emitted
def _find_powers(
    emit: Emitter,
    values: Array,
    weights: Array,
    count: Any,
    scale: Any,
    shift: Any,
    apart: Any,
    cells: Array,
    powers: Array,
) -> None:
    """Each row's place among the moments, and its `weight * (1, t, t², t³)`.

    Within a vector, the powers come for rows 0, 4, 8 and 12, then for 1, 5, 9 and 13, and so on.
    """
    builder, whole = emit.builder, ir.VectorType(cells.kind, WIDTH)
    scale, shift = (emit.splat(builder.fptrunc(each, values.kind)) for each in (scale, shift))
    turns = whole([lane % _COPIES for lane in range(WIDTH)])
    copies = builder.mul(turns, emit.splat(builder.trunc(apart, cells.kind)))
    with emit.loop(0, count, WIDTH) as (row, _):
        position = emit.multiply_add(emit.load(values, row), scale, shift)
        cell = builder.fptosi(position, whole)
        t = builder.fsub(position, builder.sitofp(cell, position.type))
        terms = [emit.load(weights, row)]
        while len(terms) < _POWERS:
            terms.append(builder.fmul(terms[-1], t))
        if powers.kind != values.kind:
            terms[1:] = [builder.fadd(each, t.type([0.5] * WIDTH)) for each in terms[1:]]
            terms = [builder.fptosi(each, whole) for each in terms]
        (a, b), (c, d) = (_interleaved(emit, terms[at], terms[at + 1], 1) for at in (0, 2))
        by_row = _interleaved(emit, a, c, 2) + _interleaved(emit, b, d, 2)
        for at, each in enumerate(by_row):
            emit.store(each, powers, emit.place(row, _POWERS, at * WIDTH))
        emit.store(builder.add(copies, builder.mul(cell, whole([_POWERS] * WIDTH))), cells, row)


def _interleaved(emit: Emitter, one: Any, other: Any, run: int) -> list[Any]:
    """A `run` of lanes from each by turns, within each four: moves between fours cost more."""
    turns = np.arange(2 * WIDTH).reshape(2, WIDTH // 4, 2, 2 // run, run).transpose(2, 1, 3, 0, 4)
    return [emit.pick(one, other, half.ravel().tolist()) for half in turns]


@emitted
def _add_powers(
    emit: Emitter,
    cells_a: Array,
    powers_a: Array,
    sums_a: Array,
    cells_b: Array,
    powers_b: Array,
    sums_b: Array,
    count: Any,
) -> None:
    """The sides take turns, so that one's additions fill the other's waits."""
    builder = emit.builder
    with emit.loop(0, count, WIDTH) as (first, _):
        for lane in range(WIDTH):
            place = emit.place(first, _POWERS, lane % 4 * WIDTH + lane // 4 * _POWERS)
            for cells, powers, sums in ((cells_a, powers_a, sums_a), (cells_b, powers_b, sums_b)):
                at = builder.zext(emit.number(cells, emit.plus(first, lane)), first.type)
                own = emit.load(powers, place, _POWERS)
                emit.store(emit.add(emit.load(sums, at, _POWERS), own), sums, at)


@jit_inline
def gather(grid: Grid, side: int, group: int, unit: float) -> None:
    """Turn one side's `sums` into a group's moments and weights, and clear them."""
    sums, moments, low, high = grid.sums[side], grid.moments[side, group], 0, grid.n_cells[side]
    while low < high and sums[np.uint64(_POWERS * low)] == 0:
        low += 1
    while low < high and sums[np.uint64(_POWERS * (high - 1))] == 0:
        high -= 1
    first, stop = low // 2, (high + 1) // 2
    _weigh_nodes(sums, unit, first, stop, moments, grid.weights[side, group])
    grid.ranges[side, group, 0] = first
    grid.ranges[side, group, 1] = stop + _AROUND - 1 if low < high else first


@emitted
def _weigh_nodes(
    emit: Emitter, sums: Array, unit: Any, first: Any, stop: Any, moments: Array, weights: Array
) -> None:
    """Eight gaps at a time, which finish eight nodes and begin the next eight."""
    builder, vector = emit.builder, ir.VectorType(weights.kind, _AROUND)
    zero, unit, (begun,) = vector(None), emit.splat(unit), emit.running(1, weights.kind, _AROUND)
    # The moments pass through memory in a loop of their own, which is the quickest way to splat.
    with emit.loop(first, stop, _AROUND) as (gap, _):
        for at in range(0, _AROUND * _STRIDE, WIDTH):
            place = emit.plus(builder.mul(gap, gap.type(_STRIDE)), at)
            found = emit.load(sums, place)
            emit.store(found.type(None), sums, place)
            found = found if sums.kind == moments.kind else builder.sitofp(found, unit.type)
            emit.store(builder.fmul(found, unit), moments, place)
    with emit.loop(first, stop, _AROUND) as (gap, _):
        start, finished, following = builder.mul(gap, gap.type(_STRIDE)), builder.load(begun), zero
        for step in range(_AROUND):
            own = vector([-0.0] * _AROUND)
            for at, shares in enumerate(_STENCIL.tolist()):
                moment = emit.number(moments, emit.plus(start, step * _STRIDE + at))
                own = emit.multiply_add(emit.splat(moment, _AROUND), vector(shares), own)
            moved = range(_AROUND - step, 2 * _AROUND - step)
            finished = builder.fadd(finished, emit.pick(zero, own, moved))
            following = builder.fadd(following, emit.pick(own, zero, moved))
        emit.store(finished, weights, gap)
        builder.store(following, begun)
    end = emit.plus(stop, builder.and_(builder.sub(first, stop), first.type(_AROUND - 1)))
    emit.store(builder.load(begun), weights, end)
    emit.store(ir.VectorType(weights.kind, LANES)(None), weights, emit.plus(end, _AROUND))


@jit_in_place
def read_rows(
    grid: Grid, side: int, group: int, at_nodes: np.ndarray, values: np.ndarray, found: np.ndarray
) -> None:
    """Add to `found` a function's value at each of a group's `values`, from its cell's cubic."""
    cubics = grid.cubics
    for gap in range(grid.ranges[side, group, 0], grid.ranges[side, group, 1] - _AROUND + 1):
        for moment in range(_STRIDE):
            cubic = 0.0
            for near in range(_AROUND):
                cubic += at_nodes[np.uint64(gap + near)] * _STENCIL[moment, near]
            cubics[np.uint64(gap * _STRIDE + moment)] = cubic
    # Single precision may have put a row just inside the last cell.
    low, high = 2 * grid.ranges[side, group, 0], 2 * (grid.ranges[side, group, 1] - _AROUND) + 1
    for row in range(len(found)):
        position = values[row] / grid.cell - 2 * grid.origins[side]
        cell = min(max(int(position), low), high)
        t, own = position - cell, cubics[_POWERS * cell :]
        found[row] += own[0] + t * (own[1] + t * (own[2] + t * own[3]))


@jit_in_place
def gauss_points(grid: Grid, side: int, group: int, points: np.ndarray, count: int) -> int:
    """Add to `count` (2, any) points two of positive weight for each cell, with its moments."""
    first, stop = grid.ranges[side, group, 0], grid.ranges[side, group, 1] - _AROUND + 1
    for cell in range(2 * first, 2 * stop):
        moments = grid.moments[side, group, _POWERS * cell :]
        mass = moments[0]
        if mass > 0:
            mean = moments[1] / mass
            variance, centre = moments[2] / mass - mean**2, 2 * grid.origins[side] + cell + mean
            tilt = (moments[3] / mass - 3 * mean * variance - mean**3) / (2 * variance)
            half = np.sqrt(tilt**2 + variance)
            # Rounding can give moments that no rows inside the cell could have.
            if variance < _LEAST_VARIANCE or abs(mean + tilt - 0.5) + half > 0.51:
                points[0, count], points[1, count] = centre * grid.cell, mass
                count += 1
                continue
            for sign in (-1.0, 1.0):
                points[0, count] = (centre + tilt + sign * half) * grid.cell
                points[1, count] = mass * (half - sign * tilt) / (2 * half)
                count += 1
    return count
