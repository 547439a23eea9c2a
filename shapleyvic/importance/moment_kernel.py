"""The losses of coalitions under a logit link, where both parts span only a few logits.

With a and b as in `kernel.py`, g and the loss are then polynomials, to within the grid's own error.
So the rows can be replaced by weights on 16 Chebyshev nodes, which follow from their moments.
Those are sums that take 16 rows at once, whereas the grid must place each row alone. A wider part
is cut into pieces; one too wide for that is left to the grid.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shapleyvic.compiled import jit_in_place
from shapleyvic.importance.coalitions import nearer_from_empty, vector_exp, vector_log
from shapleyvic.importance.vectors import MOMENTS, WIDTH, add_and_split, chebyshev_moments
from shapleyvic.importance.workspace import PATTERNS, PackedRows, add_variable, aligned

# A piece's width in logits, for linear predictors with a variance of 1 or more. A loss then errs by
# 2e-5 at worst, and by ten times less for each two or three logits less.
_WIDEST_PIECE, _NARROWEST_PIECE = 10.0, 4.0
_MOST_PIECES = 2  # with more, the grid is as quick
_LEAST_TERMS_FOR_PATTERNS = 6  # looking a row up costs as much as adding this many columns
_RUN = 2048  # rows that are summed in single precision; with more, equal terms round alike
_LEAST_MEAN = 1e-100  # a mean of g; only one that is wrong, or at an absurd cut point, lies below
_ANGLES = (np.arange(MOMENTS) + 0.5) * np.pi / MOMENTS
_PLACES = np.cos(_ANGLES)
# (moments, nodes): the cosine transform, which turns moments into weights
_TO_WEIGHTS = np.cos(np.outer(np.arange(MOMENTS), _ANGLES)) * 2 / MOMENTS
_TO_WEIGHTS[0] /= 2


class ByClass(NamedTuple):
    """The rows in single precision, by class. Rows of no weight pad each to whole vectors."""

    x: np.ndarray  # (terms, rows)
    starts: np.ndarray  # each variable's first term, and the end
    weights: np.ndarray
    firsts: np.ndarray  # each class's first row, and the end
    totals: np.ndarray  # each class's weight
    n_patterns: np.ndarray  # as in `PackedRows`
    patterns: np.ndarray
    codes: np.ndarray


class Scratch(NamedTuple):
    parts: np.ndarray  # (2, rows): a and b
    total: np.ndarray  # (rows,): a + b
    in_piece: np.ndarray  # (rows,): the weights of the rows in one piece, and 0 for the others
    members: np.ndarray  # (variables,)
    effects: np.ndarray  # (PATTERNS,): one variable's part of the linear predictor
    limits: np.ndarray  # (2, 2): the least and the greatest of a and of b
    moments: np.ndarray  # (MOMENTS,)
    odds: np.ndarray  # (2, nodes): e to the power of each node of a and of b
    weights: np.ndarray  # (2, levels + 1, nodes): each class's, and then all rows'
    means: np.ndarray  # (2, nodes): of one class's g, over the other side


class Layout:
    """Makes `ByClass` where it is first needed, so that no second copy of the rows is sent."""

    def __init__(self, rows: PackedRows, n_levels: int) -> None:
        self._source = rows, n_levels

    def __reduce__(self) -> tuple[type, tuple[PackedRows, int]]:
        return Layout, self._source

    @cached_property
    def rows(self) -> ByClass:
        return _by_class(*self._source)


def _by_class(rows: PackedRows, n_levels: int) -> ByClass:
    counts = np.bincount(rows.levels, minlength=n_levels)
    firsts = np.append(0, np.cumsum(counts + -counts % WIDTH))
    order = np.argsort(rows.levels.astype(np.uint16), kind="stable")
    places = np.arange(len(order)) + (firsts[:-1] - np.cumsum(counts) + counts).repeat(counts)
    x, weights = aligned(len(rows.x), firsts[-1], kind="f4"), aligned(firsts[-1], kind="f4")
    source = np.zeros(firsts[-1], dtype=np.int64)
    source[places], weights[places] = order, rows.weights[order]
    for term, column in enumerate(rows.x):
        column.astype("f4").take(source, out=x[term], mode="clip")  # "raise" would buffer
    totals = np.bincount(rows.levels, rows.weights, n_levels)
    n_patterns = rows.n_patterns * (np.diff(rows.starts) >= _LEAST_TERMS_FOR_PATTERNS)
    codes = rows.codes.take(source, axis=1) if n_patterns.any() else rows.codes[:, :0].copy()
    return ByClass(
        x, rows.starts, weights, firsts, totals, n_patterns, rows.patterns.astype("f4"), codes
    )


def narrow_losses(
    rows: ByClass, slopes: np.ndarray, cuts: np.ndarray, coalitions: np.ndarray
) -> np.ndarray:
    """(models, coalitions, 2) losses as from `Game.walk`, with NaN where a part is too wide."""
    n_rows, n_nodes = len(rows.weights), _MOST_PIECES * MOMENTS
    scratch = Scratch(
        parts=aligned(2, n_rows, kind="f4"),
        total=aligned(n_rows, kind="f4"),
        in_piece=aligned(n_rows, kind="f4"),
        members=np.zeros(len(rows.starts) - 1, dtype=bool),
        effects=np.zeros(PATTERNS, "f4"),
        limits=np.zeros((2, 2), "f4"),
        moments=np.zeros(MOMENTS, "f4"),
        odds=np.zeros((2, n_nodes)),
        weights=np.zeros((2, len(rows.totals) + 1, n_nodes)),
        means=np.zeros((2, n_nodes)),
    )
    losses = np.full((*coalitions.shape[:2], 2), np.nan)
    _walk(rows, scratch, slopes.astype("f4"), cuts, coalitions, losses)
    return losses


@jit_in_place
def _walk(
    rows: ByClass,
    scratch: Scratch,
    slopes: np.ndarray,
    cuts: np.ndarray,
    coalitions: np.ndarray,
    losses: np.ndarray,
) -> None:
    a, limits = scratch.parts[0], scratch.limits
    for model in range(len(slopes)):
        _empty(scratch)
        for row in range(len(a)):
            scratch.total[row] = 0
        for variable in range(len(scratch.members)):
            add_variable(
                rows, scratch.effects, slopes[model], variable, np.float32(1), scratch.total
            )
        width = _piece_width(rows.weights, scratch.total)
        for step in range(coalitions.shape[1]):
            # A permutation ends on the complement of the coalition that it began with.
            if step and _are_complements(coalitions[model, 0], coalitions[model, step]):
                for side in range(2):
                    losses[model, step, side] = losses[model, 0, 1 - side]
                continue
            _move_to(rows, scratch, slopes[model], coalitions[model, step])
            if (
                max(limits[0, 1] - limits[0, 0], limits[1, 1] - limits[1, 0])
                <= _MOST_PIECES * width
            ):
                counts = (
                    _weigh_nodes(rows, scratch, 0, width),
                    _weigh_nodes(rows, scratch, 1, width),
                )
                _losses(scratch, counts, cuts[model], losses[model, step])


@jit_in_place
def _are_complements(one: np.ndarray, other: np.ndarray) -> bool:
    n_alike = 0
    for variable in range(len(one)):
        n_alike += one[variable] == other[variable]
    return n_alike == 0


@jit_in_place
def _piece_width(weights: np.ndarray, total: np.ndarray) -> float:
    """A model's values go with the variance of its linear predictor, and so must their error."""
    mean = square = np.float32(0)
    for row in range(len(total)):
        mean += weights[row] * total[row]
        square += weights[row] * total[row] * total[row]
    variance = min(max(float(square - mean * mean), 1e-30), 1.0)
    return max(_WIDEST_PIECE + 3 * math.log10(variance), _NARROWEST_PIECE)


@jit_in_place
def _empty(scratch: Scratch) -> None:
    for row in range(len(scratch.total)):
        scratch.parts[0, row] = 0
    for variable in range(len(scratch.members)):
        scratch.members[variable] = False


@jit_in_place
def _move_to(rows: ByClass, scratch: Scratch, slopes: np.ndarray, wanted: np.ndarray) -> None:
    """One variable of a single term waits for the pass that also finds b and the limits."""
    if nearer_from_empty(scratch.members, wanted):
        _empty(scratch)
    a, b, waiting, slope = scratch.parts[0], scratch.parts[1], 0, np.float32(0)
    for variable in range(len(wanted)):
        if scratch.members[variable] != wanted[variable]:
            scratch.members[variable] = wanted[variable]
            sign, term = np.float32(1 if wanted[variable] else -1), rows.starts[variable]
            if slope == 0 and rows.starts[variable + 1] == term + 1:
                waiting, slope = term, sign * slopes[term]
            else:
                add_variable(rows, scratch.effects, slopes, variable, sign, a)
    add_and_split(a, slope, rows.x[waiting], scratch.total, b, len(a), scratch.limits)


@jit_in_place
def _weigh_nodes(rows: ByClass, scratch: Scratch, side: int, width: float) -> int:
    """Place one side's nodes, give them each class's weights, and return their number."""
    values, odds, n_levels = scratch.parts[side], scratch.odds[side], len(rows.totals)
    low, high = np.float64(scratch.limits[side, 0]), np.float64(scratch.limits[side, 1])
    n_pieces = min(int((high - low) / width) + 1, _MOST_PIECES)
    half, n_nodes = max((high - low) / n_pieces / 2, 1e-9), n_pieces * MOMENTS
    for piece in range(n_pieces):
        middle, first, weights = low + (2 * piece + 1) * half, piece * MOMENTS, rows.weights
        for node in range(MOMENTS):
            odds[first + node] = vector_exp(middle + half * _PLACES[node])
        if n_pieces > 1:
            start = np.float32(low + 2 * piece * half if piece else -np.inf)
            stop = np.float32(low + 2 * (piece + 1) * half if piece < n_pieces - 1 else np.inf)
            weights = scratch.in_piece
            for row in range(len(values)):
                weights[row] = rows.weights[row] * ((values[row] >= start) & (values[row] < stop))
        scale, shift = np.float32(1 / half), np.float32(-middle / half)
        for level in range(n_levels):
            into = scratch.weights[side, level, first:]
            for node in range(MOMENTS):
                into[node] = 0.0
            for row in range(rows.firsts[level], rows.firsts[level + 1], _RUN):
                count = min(_RUN, rows.firsts[level + 1] - row)
                chebyshev_moments(values[row:], weights[row:], count, scale, shift, scratch.moments)
                for node in range(MOMENTS):
                    weight = 0.0
                    for k in range(MOMENTS):
                        weight += scratch.moments[k] * _TO_WEIGHTS[k, node]
                    into[node] += weight
    everyone = scratch.weights[side, n_levels]
    for node in range(n_nodes):
        everyone[node] = 0.0
    for level in range(n_levels):
        # Single precision rounds a class's weight by more than a weak variable is worth.
        own, found = scratch.weights[side, level], 0.0
        for node in range(n_nodes):
            found += own[node]
        factor = rows.totals[level] / found if found else 0.0
        for node in range(n_nodes):
            own[node] *= factor
            everyone[node] += own[node]
    return n_nodes


@jit_in_place
def _losses(scratch: Scratch, counts: tuple[int, int], cuts: np.ndarray, into: np.ndarray) -> None:
    """The losses of both sides, unless rounding has left some mean of g without a logarithm."""
    n_levels, means, odds_b = len(cuts) - 1, scratch.means, scratch.odds[1]
    all_a, all_b, means_b = scratch.weights[0, n_levels], scratch.weights[1, n_levels], means[1]
    into[0] = into[1] = 0.0
    for level in range(n_levels):
        # With u the odds, a level's probability is (p + q·u) / ((1 + r·u)(1 + s·u)).
        r, s = math.exp(-cuts[level]) if level else 0.0, math.exp(-cuts[level + 1])
        p, q = (0.0, r - s) if level else (1.0, 0.0)
        for j in range(counts[1]):
            means_b[j] = 0.0
        for i in range(counts[0]):
            mean, odds_a, weight_a = 0.0, scratch.odds[0, i], all_a[i]
            for j in range(counts[1]):
                u = odds_a * odds_b[j]
                g = (p + q * u) / ((1 + r * u) * (1 + s * u))
                mean += all_b[j] * g
                means_b[j] += weight_a * g
            means[0, i] = mean
        for side in range(2):
            loss, n_sound, weights, own = 0.0, 0, scratch.weights[side, level], means[side]
            for node in range(counts[side]):
                loss -= weights[node] * vector_log(own[node])
                n_sound += own[node] > _LEAST_MEAN
            into[side] += loss if n_sound == counts[side] else np.nan
