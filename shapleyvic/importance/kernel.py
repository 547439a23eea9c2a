"""Walking models through their coalitions.

With a the coalition's part of the linear predictor and b the rest (`parts.py`),
`loss = −mean over i of log(mean over r of g(y[i], a[i] + b[r]))`. A coalition and its complement
swap a and b, so each step gives the losses of both. `moment_kernel.py` finds them where it can,
and `grid_kernel.py` otherwise.
"""

import numpy as np

from shapleyvic.compiled import jit_in_place
from shapleyvic.importance.convolution import tabulate
from shapleyvic.importance.grid_kernel import GridWork, grid_losses
from shapleyvic.importance.layout import UNIT, PackedRows
from shapleyvic.importance.links import Link
from shapleyvic.importance.moment_kernel import Nodes, narrow_losses, start_nodes
from shapleyvic.importance.parts import Parts, move_to, start_model

_ENDS = 2  # the place in `row_losses` of the empty and the full coalition


@jit_in_place
def walk(
    rows: PackedRows,
    link: Link,
    parts: Parts,
    nodes: Nodes | None,  # none for rows in double precision
    work: GridWork,
    slopes: np.ndarray,  # (models, terms)
    bounds: np.ndarray,  # (models, 2): they hold 0, and a + b of all rows but the outliers
    cuts: np.ndarray,  # (models, levels + 1)
    offsets: np.ndarray,  # (models, rows or 0)
    offset_limits: np.ndarray,  # (2, models): they hold 0
    coalitions: np.ndarray,  # (models, coalitions, variables): their members
    row_losses: np.ndarray,  # (3, 2, rows or 0): at even steps, odd steps, and the two ends
    losses: np.ndarray,  # out, (models, coalitions, 2): a coalition's and its complement's
    squares: np.ndarray,  # out, (models, steps or 0, 2): the mean squared change in a row's loss
) -> None:
    """Fill in each model's losses."""
    spacing = 2 * work.grid.cell
    for model in range(len(slopes)):
        start_model(rows, parts, slopes[model])
        is_tabulated, known_end, known_full = False, -1, 0
        if nodes is not None and link.by_moments:
            start_nodes(rows, parts, nodes, cuts[model])
        for step in range(coalitions.shape[1]):
            wanted, found, now = coalitions[model, step], losses[model, step], row_losses[step % 2]
            size = 0
            for variable in range(len(wanted)):
                size += wanted[variable]
            at_end, full = size == 0 or size == len(wanted), int(size > 0)
            # Every permutation meets the empty and the full coalition, which are complements.
            if at_end and known_end >= 0:
                for side in range(2):
                    found[side] = losses[model, known_end, side ^ full ^ known_full]
                    _copy(row_losses[_ENDS, side ^ full], now[side])
            else:
                move_to(rows, parts, wanted)
                if not (
                    nodes is not None
                    and link.by_moments
                    and narrow_losses(rows, parts, nodes, found)
                ):
                    if not is_tabulated:
                        tabulate(work.convolution, link, spacing, cuts[model], bounds[model])
                        _copy(offsets[model], work.offsets)
                        _copy(offset_limits[:, model], work.offset_limits)
                    is_tabulated = True
                    grid_losses(rows, link, parts, work, cuts[model], found, now)
                if at_end:
                    known_end, known_full = step, full
                    for side in range(2):
                        _copy(now[side], row_losses[_ENDS, side ^ full])
            if step and squares.shape[1]:
                for side in range(2):
                    square, even, odd = 0.0, row_losses[0, side], row_losses[1, side]
                    for row in range(len(even)):
                        square += rows.weights[row] * (even[row] - odd[row]) ** 2
                    squares[model, step - 1, side] = square * UNIT


@jit_in_place
def _copy(source: np.ndarray, into: np.ndarray) -> None:
    for at in range(len(into)):
        into[at] = source[at]
