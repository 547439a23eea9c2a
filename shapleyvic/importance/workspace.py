"""What the kernel reads, and the arrays that it works in. Positions are counted in cells."""

import math
from typing import Any, NamedTuple

import numpy as np

from shapleyvic.compiled import jit_in_place
from shapleyvic.importance.grid import REACH, STRIDE, TILE

# Nodes left free at each end of the grid: a and b each spread by REACH, and one is for rounding.
MARGIN = 2 * REACH + 1
PATTERNS = 256  # as many as one byte can number
# Dot products are padded to a multiple of this, which leaves no scalar remainder where the compiled
# loop takes up to four vectors of eight numbers at a time.
LANES = 32
_CACHE_LINE = 64  # bytes, on x86 and most ARM processors


class PackedRows(NamedTuple):
    """The rows as the kernel reads them. Those after `n_on_grid` are outliers, summed one by one.

    A variable with few distinct patterns of its terms is also held as one byte a row, which is
    quicker to read than a factor's dummies.
    """

    x: np.ndarray  # (terms, rows)
    starts: np.ndarray  # each variable's first term, and the end
    weights: np.ndarray  # summing to 1
    levels: np.ndarray  # each row's outcome class
    n_on_grid: int
    n_patterns: np.ndarray  # (variables,): 0 where `x` is to be read
    patterns: np.ndarray  # (terms, PATTERNS)
    codes: np.ndarray  # (variables, rows)


class Link(NamedTuple):
    """Which g, and how finely to follow it."""

    kind: int
    cell: float  # a cell's width on the linear predictor's scale
    floor: float  # in a steep tail, a mean of g below this is computed again in logs
    by_rows: bool  # whether that uses the rows themselves, or two points for each cell


class Work(NamedTuple):
    """The kernel's scratch arrays. A *set* is one quantity of all rows, spread on the grid.

    Sets 0 and 1 are a and b: the coalition's part of the linear predictor, and the rest. An offset
    belongs to the row explained and not to the background, so then 2 and 3 are a and b without it.
    """

    table: np.ndarray  # (levels, nodes): g at each node
    inside: np.ndarray  # (rows,): a
    total: np.ndarray  # (rows,): a + b
    origins: np.ndarray  # (2, rows): where position 0 lies, with and without the row's offset
    members: np.ndarray  # (variables,)
    effects: np.ndarray  # (PATTERNS,): one variable's part of the linear predictor
    class_starts: np.ndarray  # (rows on the grid,): where the row's level starts in a set's moments
    moments: np.ndarray  # (sets, levels, nodes × STRIDE)
    flat_moments: np.ndarray
    extents: np.ndarray  # (sets, 2): the first and last cell in use
    nodes: np.ndarray  # (sets, levels, nodes): weights
    sources: np.ndarray  # (nodes,): the weights to average over
    tails: np.ndarray  # (2, nodes): the sources summed under g's left and right tail
    used: np.ndarray  # (nodes,): those of one class that have any weight
    means: np.ndarray  # (nodes,): their means of g over the sources, and then their losses
    node_losses: np.ndarray  # (levels, nodes)
    points: np.ndarray  # (2, points): positions and weights for a mean in logs
    cubics: np.ndarray  # (levels, nodes × STRIDE): the loss within each cell
    flat_cubics: np.ndarray
    row_losses: np.ndarray  # (3, 2, rows or 0): at even steps, odd steps, and the two ends
    ends: np.ndarray  # (2,): the losses of the empty and the full coalition
    tile_cells: np.ndarray  # (2, TILE): where the rows in hand go, for a and b
    tile_places: np.ndarray  # (2, TILE): and their places inside those cells


def workspace(
    rows: PackedRows, n_levels: int, span: float, has_offsets: bool, per_row: bool
) -> Work:
    """Arrays for models whose linear predictors span up to `span` cells."""
    n_rows, n_sets = len(rows.weights), 4 if has_offsets else 2
    # Two cells to a node; 3 more for the node at zero and for rounding outward on either side.
    n_nodes = int(span) // 2 + 2 * MARGIN + 3
    moments = aligned(n_sets, n_levels, n_nodes * STRIDE)
    cubics = aligned(n_levels, n_nodes * STRIDE)
    return Work(
        table=aligned(n_levels, n_nodes + LANES),
        inside=aligned(n_rows),
        total=aligned(n_rows),
        origins=aligned(2, n_rows),
        members=np.zeros(len(rows.starts) - 1, np.int64),
        effects=np.zeros(PATTERNS),
        class_starts=(rows.levels[: rows.n_on_grid] * n_nodes * STRIDE).astype(np.uint32),
        moments=moments,
        flat_moments=moments.reshape(n_sets, -1),
        extents=np.zeros((n_sets, 2), np.int64),
        nodes=np.zeros((n_sets, n_levels, n_nodes)),
        sources=aligned(n_nodes + LANES),
        tails=np.zeros((2, n_nodes + LANES)),
        used=np.zeros(n_nodes, np.int64),
        means=np.zeros(n_nodes),
        node_losses=np.zeros((n_levels, n_nodes)),
        points=np.empty((2, n_rows + 4 * n_nodes)),  # two points a cell, two cells a node
        cubics=cubics,
        flat_cubics=cubics.reshape(-1),
        row_losses=np.zeros((3, 2, n_rows * per_row)),
        ends=np.zeros(2),
        tile_cells=np.empty((2, TILE), np.uint32),
        tile_places=aligned(2, TILE),
    )


@jit_in_place
def add_variable(
    rows: Any, scratch: np.ndarray, slopes: np.ndarray, variable: int, sign: float, into: np.ndarray
) -> None:
    """Add or subtract one variable's part of the linear predictor, from either kernel's `rows`."""
    effects, codes = scratch[: rows.n_patterns[variable]], rows.codes[variable]
    for pattern in range(len(effects)):
        effects[pattern] = 0.0
    columns, sums = (rows.patterns, effects) if len(effects) else (rows.x, into)
    for term in range(rows.starts[variable], rows.starts[variable + 1]):
        slope, column = sign * slopes[term], columns[term]
        for row in range(len(sums)):
            sums[row] += slope * column[row]
    if len(effects):
        for row in range(len(into)):
            into[row] += effects[codes[row]]


def aligned(*shape: int, kind: str = "f8") -> np.ndarray:
    """Zeros that start on a cache line. A vector that straddles two costs twice as much."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE // np.dtype(kind).itemsize, kind)
    address = spare.__array_interface__["data"][0]
    first = -address % _CACHE_LINE // spare.itemsize
    return spare[first : first + size].reshape(shape)
