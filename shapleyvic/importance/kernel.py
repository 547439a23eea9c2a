"""The losses of coalitions, as one-dimensional convolutions on a grid.

With a the coalition's part of the linear predictor and b the rest,
`loss = −mean over i of log(mean over r of g(y[i], a[i] + b[r]))`. On a uniform grid a + b is a
node again, so g is tabulated once for each model and the inner mean is a dot product. A coalition
and its complement swap a and b, so each step gives the losses of both: sides 0 and 1.

Positions are counted in cells, two to a node, so node k lies at `2 * (k - zero)`.
Indices are unsigned in the inner loops, or numba's check for negative ones stops vectorisation.
"""

import math

import numpy as np

from shapleyvic.compiled import jit_in_place
from shapleyvic.importance import grid
from shapleyvic.importance.coalitions import nearer_from_empty, vector_log
from shapleyvic.importance.grid import POWERS
from shapleyvic.importance.links import COX, LOGIT, log_g
from shapleyvic.importance.workspace import LANES, MARGIN, Link, PackedRows, Work, add_variable

_ENDS = 2  # the place in `row_losses` of the empty and the full coalition
# A smaller g (2e-287) counts as 0. Times a weight it could be a denormal number, under 2e-308,
# and arithmetic on those is very slow.
_LEAST_LOG_G = -660
_LEAST_MEAN = 1e-250  # far enough above that for the zeros to change no digit of a mean
_NEGLIGIBLE_LOG = 50  # a term e⁻⁵⁰ = 2e-22 times the largest is far below a double's last digit
# This far from its cut points, a logistic g is flat or an exponential, to within e⁻¹⁸ = 2e-8.
_TAIL_START = 18.0
_LEAST_TAIL = 1e-280  # a smaller sum counts as 0, again to keep clear of denormal numbers


@jit_in_place
def walk(
    rows: PackedRows,
    link: Link,
    work: Work,
    slopes: np.ndarray,  # (models, terms)
    bounds: np.ndarray,  # (models, 2): they hold 0, and the position of every row on the grid
    cuts: np.ndarray,  # (models, levels + 1)
    offsets: np.ndarray,  # (models, rows or 0)
    coalitions: np.ndarray,  # (models, coalitions, variables): their members
    losses: np.ndarray,  # (models, coalitions, 2): a coalition's and its complement's, or NaN
    squares: np.ndarray,  # out, (models, steps or 0, 2): the mean squared change in a row's loss
) -> None:
    """Walk each model through its coalitions, and fill in the losses that are NaN."""
    members, row_losses = work.members, work.row_losses
    for model in range(len(slopes)):
        if not math.isnan(losses[model].sum()):
            continue
        zero = _tabulate(link, work, cuts[model], bounds[model])
        for row in range(len(work.total)):
            work.total[row] = 0.0
            work.origins[0, row] = 2.0 * zero + (offsets[model, row] if offsets.shape[1] else 0.0)
            work.origins[1, row] = 2.0 * zero
        _empty(work)
        for variable in range(len(members)):
            add_variable(rows, work.effects, slopes[model], variable, 1.0, work.total)
        ends_known = False
        for step in range(coalitions.shape[1]):
            if not math.isnan(losses[model, step, 0] + losses[model, step, 1]):
                continue
            _move_to(rows, work, slopes[model], coalitions[model, step])
            size, now = members.sum(), step % 2
            at_end, full = size == 0 or size == len(members), int(size > 0)
            # Every permutation meets the empty and the full coalition, so their losses are kept.
            if at_end and ends_known:
                for side in range(2):
                    losses[model, step, side] = work.ends[side ^ full]
                    _copy(row_losses[_ENDS, side ^ full], row_losses[now, side])
            else:
                _spread(rows, work)
                for side in range(2):
                    loss = _loss(rows, link, work, cuts[model], zero, side, row_losses[now, side])
                    losses[model, step, side] = loss
                    if at_end:
                        work.ends[side ^ full], ends_known = loss, True
                        _copy(row_losses[now, side], row_losses[_ENDS, side ^ full])
            if step and squares.shape[1]:
                for side in range(2):
                    square, even, odd = 0.0, row_losses[0, side], row_losses[1, side]
                    for row in range(len(even)):
                        square += rows.weights[row] * (even[row] - odd[row]) ** 2
                    squares[model, step - 1, side] = square


@jit_in_place
def _tabulate(link: Link, work: Work, cuts: np.ndarray, bounds: np.ndarray) -> int:
    """Fill the table of g, and return the node at position 0."""
    zero = MARGIN + int(-bounds[0]) // 2 + 1
    for level in range(len(work.table)):
        for node in range(zero + int(bounds[1]) // 2 + MARGIN + 1):
            work.table[level, node] = _g(link, cuts, level, 2.0 * (node - zero))
    return zero


@jit_in_place
def _g(link: Link, cuts: np.ndarray, level: int, position: float) -> float:
    value = log_g(link.kind, cuts, level, link.cell * position)
    return math.exp(value) if value > _LEAST_LOG_G else 0.0


@jit_in_place
def _empty(work: Work) -> None:
    for row in range(len(work.inside)):
        work.inside[row] = 0.0
    for variable in range(len(work.members)):
        work.members[variable] = 0


@jit_in_place
def _move_to(rows: PackedRows, work: Work, slopes: np.ndarray, wanted: np.ndarray) -> None:
    if nearer_from_empty(work.members, wanted):
        _empty(work)
    for variable in range(len(wanted)):
        if work.members[variable] != wanted[variable]:
            work.members[variable] = wanted[variable]
            add_variable(
                rows, work.effects, slopes, variable, 2.0 * wanted[variable] - 1, work.inside
            )


@jit_in_place
def _copy(source: np.ndarray, into: np.ndarray) -> None:
    for at in range(len(into)):
        into[at] = source[at]


@jit_in_place
def _spread(rows: PackedRows, work: Work) -> None:
    """Put every set on the grid, without the outliers."""
    for each in range(len(work.moments)):
        used = work.extents[each]
        for level in range(len(work.table)):
            moments = work.moments[each, level]
            for i in range(np.uint64(POWERS * used[0]), np.uint64(POWERS * (used[1] + 1))):
                moments[i] = 0.0
    for a in range(0, len(work.moments), 2):
        grid.accumulate(
            work.inside, work.total, work.origins[a // 2], rows.weights[: rows.n_on_grid],
            work.class_starts, work.flat_moments[a], work.flat_moments[a + 1], work.tile_cells,
            work.tile_places, work.extents[a:],
        )  # fmt: skip
    for each in range(len(work.moments)):
        first, stop = grid.node_range(work.extents[each])
        for level in range(len(work.table)):
            grid.node_weights(work.moments[each, level], first, stop, work.nodes[each, level])


@jit_in_place
def _loss(
    rows: PackedRows,
    link: Link,
    work: Work,
    cuts: np.ndarray,
    zero: int,
    side: int,
    row_losses: np.ndarray,
) -> float:
    """The loss with one side as a and the other as b. Fills `row_losses` unless it is empty."""
    other = len(work.moments) - 1 - side
    begin, end = grid.node_range(work.extents[other])
    length = np.uint64((end - begin + LANES - 1) // LANES * LANES)
    sources, outliers = work.sources, range(rows.n_on_grid, len(rows.weights))
    for i in range(length):
        sources[i] = 0.0
    for level in range(len(work.table)):
        weights = work.nodes[other, level, begin:end]
        for node in range(len(weights)):
            sources[node] += weights[node]

    first, stop = grid.node_range(work.extents[side])
    loss, n_points = 0.0, 0
    for level in range(len(work.table)):
        table, node_losses = work.table[level], work.node_losses[level]
        # Where a column nearly gives the outcome away, most sources lie under g's tails.
        bend, bend_length = _bend(link, cuts, level, zero)
        has_tails = link.kind == LOGIT and 3 * bend_length < end - begin
        if has_tails:
            _sum_tails(link, work, level, end - begin)
        weights, means, n_used = work.nodes[side, level], work.means, 0
        for node in range(first, stop):
            node_losses[node], position = 0.0, 2.0 * (node - zero)
            if weights[node] == 0:
                continue
            mean, start = 0.0, np.uint64(node + begin - zero)
            if has_tails:
                at = node + begin - zero
                mean = _mean_with_tails(work, table[at:], bend - at, bend_length, end - begin)
            else:
                for i in range(length):
                    mean += sources[i] * table[start + i]
            for row in outliers:
                mean += rows.weights[row] * _g(
                    link, cuts, level, position + _part(work, row, 1 - side)
                )
            # Left of its peak, Cox's g is an exponential, which the grid follows.
            steep = link.kind != LOGIT and (link.kind != COX or position > 0)
            means[n_used] = mean if mean > (link.floor if steep else _LEAST_MEAN) else 0.0
            work.used[n_used], n_used = node, n_used + 1
        for at in range(n_used):  # in a loop of their own, the logarithms vectorise
            means[at] = -vector_log(means[at]) if means[at] else np.nan
        slope, intercept = _far_slope(link, level, len(work.table)), np.nan
        for at in range(n_used):
            node, node_loss = work.used[at], means[at]
            position = 2.0 * (node - zero)
            if math.isnan(node_loss) and slope and not math.isnan(intercept):
                node_loss = intercept + slope * position
            elif math.isnan(node_loss):
                n_points = n_points or _gather_points(rows, link, work, zero, side)
                node_loss = _loss_in_logs(link, cuts, level, position, work.points, n_points)
                intercept = node_loss - slope * position
            node_losses[node] = node_loss
            loss += weights[node] * node_loss
    if len(row_losses):
        for level in range(len(work.table)):
            grid.cell_cubics(work.node_losses[level], first, stop, work.cubics[level])
        _read_rows(work, side, row_losses)
    for row in outliers:
        n_points = n_points or _gather_points(rows, link, work, zero, side)
        position = _part(work, row, side) + work.origins[0, row] - 2 * zero
        row_loss = _loss_in_logs(link, cuts, rows.levels[row], position, work.points, n_points)
        loss += rows.weights[row] * row_loss
        if len(row_losses):
            row_losses[row] = row_loss
    return loss


@jit_in_place
def _bend(link: Link, cuts: np.ndarray, level: int, zero: int) -> tuple[int, int]:
    """The first node at which a logistic g is not yet in its tails, and how many there are."""
    low, high = cuts[max(level, 1)], cuts[min(level + 1, len(cuts) - 2)]
    first = math.floor((low - _TAIL_START) / (2 * link.cell))
    return zero + first, math.ceil((high + _TAIL_START) / (2 * link.cell)) - first + 1


@jit_in_place
def _far_slope(link: Link, level: int, n_levels: int) -> float:
    """The loss's slope once every point is deep in one exponential tail; 0 if it is not a line."""
    if link.kind != LOGIT:
        return 0.0
    return link.cell * (int(level == 0) - int(level == n_levels - 1))


@jit_in_place
def _sum_tails(link: Link, work: Work, level: int, count: int) -> None:
    """Sum the sources up to each node, and from it on, shrinking with distance as g does."""
    decay = math.exp(-2 * link.cell)
    to_left = 1.0 if level == 0 else decay
    to_right = 1.0 if level == len(work.table) - 1 else decay
    left = right = 0.0
    for i in range(count):
        left = work.sources[i] + to_left * (left if abs(left) > _LEAST_TAIL else 0.0)
        back = count - 1 - i
        right = work.sources[back] + to_right * (right if abs(right) > _LEAST_TAIL else 0.0)
        work.tails[0, i], work.tails[1, back] = left, right


@jit_in_place
def _mean_with_tails(work: Work, g: np.ndarray, bend: int, bend_length: int, count: int) -> float:
    """The dot product of g and the sources, taken term by term only where g bends."""
    first, stop = min(max(bend, 0), count), min(max(bend + bend_length, 0), count)
    mean, sources = 0.0, work.sources
    for i in range(np.uint64(first), np.uint64(stop)):
        mean += sources[i] * g[i]
    if first > 0:
        mean += work.tails[0, first - 1] * g[first - 1]
    if stop < count:
        mean += work.tails[1, stop] * g[stop]
    return mean


@jit_in_place
def _part(work: Work, row: int, side: int) -> float:
    return work.total[row] - work.inside[row] if side else work.inside[row]


@jit_in_place
def _gather_points(rows: PackedRows, link: Link, work: Work, zero: int, side: int) -> int:
    """The other side as points with positive weights, which no cancellation can spoil."""
    positions, weights = work.points[0], work.points[1]
    other, count = len(work.moments) - 1 - side, 0
    if not link.by_rows:
        count = grid.gauss_points(work.moments[other], work.extents[other], positions, weights)
        for point in range(count):
            positions[point] -= 2 * zero
    for row in range(0 if link.by_rows else rows.n_on_grid, len(rows.weights)):
        positions[count], weights[count] = _part(work, row, 1 - side), rows.weights[row]
        count += 1
    return count


@jit_in_place
def _loss_in_logs(
    link: Link, cuts: np.ndarray, level: int, position: float, points: np.ndarray, count: int
) -> float:
    """Minus the log of the mean of g over the points, with no underflow however far out."""
    top, mean = -np.inf, 0.0
    for point in range(count):
        value = log_g(link.kind, cuts, level, link.cell * (position + points[0, point]))
        if value > top:
            top, mean = value, mean * math.exp(top - value) + points[1, point]
        elif value > top - _NEGLIGIBLE_LOG:
            mean += points[1, point] * math.exp(value - top)
    return -top - math.log(mean)


@jit_in_place
def _read_rows(work: Work, side: int, losses: np.ndarray) -> None:
    """The loss of each row on the grid, from its cell's cubic."""
    one, two, three, cubics = np.uint64(1), np.uint64(2), np.uint64(3), work.flat_cubics
    inside, total, origins = work.inside, work.total, work.origins[0]
    for row in range(len(work.class_starts)):
        position = origins[row] + (total[row] - inside[row] if side else inside[row])
        cell = np.int32(position)
        t, at = position - cell, np.uint64(work.class_starts[row] + POWERS * cell)
        cubic = cubics[at + one] + t * (cubics[at + two] + t * cubics[at + three])
        losses[row] = cubics[at] + t * cubic
