"""The losses of a coalition under a logit link, where both parts span only a few logits.

Both g and the loss are then polynomials, to within the grid's own error. So the rows can be
replaced by weights on 16 Chebyshev nodes, which follow from their moments. Those are sums that take
many rows at once, whereas the grid must place each row alone.
"""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from shapleyvic.compiled import jit_in_place, jit_inline
from shapleyvic.importance.layout import UNIT, PackedRows
from shapleyvic.importance.parts import Parts
from shapleyvic.importance.vectors import NATIVE, WIDTH, Array, Emitter, aligned, emitted
from shapleyvic.vector_math import vector_exp, vector_log

_MOMENTS = 16  # their sums, and what feeds them, just fit in AVX-512's 32 registers
# A part's width in logits, for linear predictors with a variance of 1 or more. A loss then errs by
# 2e-5 at worst, and by ten times less for each two or three logits less.
_WIDEST, _NARROWEST = 10.0, 4.0
# Fewer moments do as well for a narrower part: these, up to these widths.
_COUNTS, _WIDTHS = (8, 11, 13, _MOMENTS), (3.0, 5.5, 7.3, _WIDEST)
_NARROWING = 0.15  # an error falls about with the width's seventh power, or faster
_RUN = 2048  # rows that are summed in single precision; with more, equal terms round alike
_LEAST_MEAN = 1e-100  # a mean of g; only one that is wrong, or at an absurd cut point, lies below
_ANGLES = (np.arange(_MOMENTS) + 0.5) * np.pi / _MOMENTS
_PLACES = np.cos(_ANGLES)
# (moments, nodes): the cosine transform, which turns moments into weights
_TO_WEIGHTS = np.cos(np.outer(np.arange(_MOMENTS), _ANGLES)) / _MOMENTS


class Nodes(NamedTuple):
    odds: np.ndarray  # (2, nodes): e to the power of each node of a and of b
    weights: np.ndarray  # (2, levels + 1, nodes): each class's, and then all rows'
    means: np.ndarray  # (2, nodes): of one class's g, over the other side
    against: np.ndarray  # (levels + 1,): e to the power of minus each cut point, or 0 at the ends
    widths: np.ndarray  # the widest part that each of the `_COUNTS` can take, in this model


def nodes_for(rows: PackedRows) -> Nodes:
    size = len(rows.totals) + 1
    vectors = aligned(2, _MOMENTS), aligned(2, size, _MOMENTS), aligned(2, _MOMENTS)
    return Nodes(*vectors, np.zeros(size), np.zeros(len(_COUNTS)))


@jit_in_place
def start_nodes(rows: PackedRows, parts: Parts, nodes: Nodes, cuts: np.ndarray) -> None:
    """Take up a model. Its values go with its linear predictor's variance, and so must an error."""
    for level in range(1, len(cuts) - 1):
        nodes.against[level] = math.exp(-cuts[level])
    mean = square = np.float32(0)
    for row in range(len(parts.total)):
        mean += rows.weights[row] * parts.total[row]
        square += rows.weights[row] * parts.total[row] * parts.total[row]
    variance = min(max(float(square * UNIT - (mean * UNIT) ** 2), 1e-30), 1.0)
    widest, narrowing = max(_WIDEST + 3 * math.log10(variance), _NARROWEST), variance**_NARROWING
    for at, width in enumerate(_WIDTHS):
        nodes.widths[at] = widest if width == _WIDEST else min(width * narrowing, widest)


@jit_inline
def narrow_losses(rows: PackedRows, parts: Parts, nodes: Nodes, into: np.ndarray) -> bool:
    """Fill in both sides' losses. False if a part is too wide, or rounding has spoilt a mean."""
    limits = parts.limits
    if max(limits[0, 1] - limits[0, 0], limits[1, 1] - limits[1, 0]) > nodes.widths[-1]:
        return False
    for side in range(2):
        _weigh_nodes(rows, parts, nodes, side)
    return _losses(nodes, into)


@jit_inline
def _weigh_nodes(rows: PackedRows, parts: Parts, nodes: Nodes, side: int) -> None:
    """Place one side's nodes, and give them each class's weights."""
    values, n_levels = parts.sides[side], len(rows.totals)
    low, high = np.float64(parts.limits[side, 0]), np.float64(parts.limits[side, 1])
    middle, half = (low + high) / 2, max((high - low) / 2, 1e-9)
    scale, shift = np.float32(2 / half), np.float32(-2 * middle / half)
    everyone, tier = nodes.weights[side, n_levels], 0
    odds, count = nodes.odds[side], len(everyone)  # With a constant, the loops would not vectorise.
    for width in nodes.widths[:-1]:
        tier += high - low > width
    for node in range(count):
        odds[node], everyone[node] = vector_exp(middle + half * _PLACES[node]), 0.0
    for level in range(n_levels):
        own, found = nodes.weights[side, level], 0.0
        for node in range(count):
            own[node] = 0.0
        for row in range(rows.firsts[level], rows.stops[level], _RUN):
            stop = min(row + _RUN, rows.stops[level])
            _add_weights(tier, values, rows.weights, row, stop, scale, shift, own)
        # Single precision rounds a class's weight by more than a weak variable is worth.
        for node in range(count):
            found += own[node]
        factor = rows.totals[level] / found if found else 0.0
        for node in range(count):
            own[node] *= factor
            everyone[node] += own[node]


@emitted
def _add_weights(
    emit: Emitter,
    tier: Any,
    values: Array,
    weights: Array,
    first: Any,
    stop: Any,
    scale: Any,
    shift: Any,
    into: Array,
) -> None:
    """Add to the nodes' weights, from as many moments as `_COUNTS[tier]`.

    `scale · value + shift` lies between −2 and 2.
    """
    builder, doubles = emit.builder, ir.VectorType(into.kind, _MOMENTS)
    scale, shift = emit.splat(scale, NATIVE), emit.splat(shift, NATIVE)

    def moments_of(count: int, taken: slice, lanes: int) -> Any:
        sums = emit.running(NATIVE, values.kind, NATIVE)
        with emit.loop(emit.plus(first, lanes), emit.plus(stop, lanes), WIDTH) as (row, _):
            u = emit.multiply_add(emit.load(values, row, NATIVE), scale, shift)
            terms = _chebyshev(emit, u, emit.load(weights, row, NATIVE), count)
            for running, term in zip(sums, terms[taken], strict=False):
                emit.update(running, builder.fadd, term)
        return emit.folded(sums, builder.fadd)

    for at, count in enumerate(_COUNTS):
        with builder.if_then(builder.icmp_signed("==", tier, tier.type(at))):
            # Sums that the registers cannot hold are very slow. Narrow ones take half of each
            # vector at a time, and the even moments apart from the odd. The sums stay the same.
            n_turns, turns = math.ceil(count / NATIVE), []
            for turn in range(n_turns):
                taken = slice(turn, None, n_turns)
                halves = [moments_of(count, taken, lanes) for lanes in range(0, WIDTH, NATIVE)]
                found = reduce(emit.add_in_order, halves)
                turns.append(builder.fpext(found, ir.VectorType(into.kind, NATIVE)))
            by_parity = [emit.load(into, 0, _MOMENTS), doubles(None)]
            for k, shares in enumerate(_TO_WEIGHTS[:count].tolist()):
                moments = turns[k % n_turns]
                moment = emit.pick(moments, moments, [k // n_turns] * _MOMENTS)
                by_parity[k % 2] = emit.multiply_add(moment, doubles(shares), by_parity[k % 2])
            emit.store(builder.fadd(*by_parity), into, 0)


def _chebyshev(emit: Emitter, u: Any, weight: Any, count: int) -> list[Any]:
    """The weight, and then `weight · C(k)` for each k, where `C(k) = 2·T(k)` at `u / 2`.

    The compiler drops those that nothing needs.
    """
    builder, factors, terms = emit.builder, {1: u}, [emit.builder.fadd(weight, weight)]
    for n in (2, 4):
        factors[n] = emit.multiply_add(factors[n // 2], factors[n // 2], u.type([-2.0] * NATIVE))
    for k in range(1, count):
        # C(k) = C(n)·C(k − n) − C(k − 2n). With n = 4, four short chains run side by side.
        n = max(each for each in factors if each <= k)
        if k == n:
            terms.append(builder.fmul(factors[n], weight))
        else:
            before = builder.fneg(terms[abs(k - 2 * n)])
            terms.append(emit.multiply_add(factors[n], terms[k - n], before))
    return [weight, *terms[1:]]


@jit_inline
def _losses(nodes: Nodes, into: np.ndarray) -> bool:
    n_levels, means, odds_b = len(nodes.against) - 1, nodes.means, nodes.odds[1]
    all_a, all_b, means_b = nodes.weights[0, n_levels], nodes.weights[1, n_levels], means[1]
    into[0] = into[1] = 0.0
    n_unsound, count = 0, len(odds_b)
    for level in range(n_levels):
        # With u the odds, a level's probability is (p + q·u) / ((1 + r·u)(1 + s·u)).
        r, s = nodes.against[level], nodes.against[level + 1]
        p, q = (0.0, r - s) if level else (1.0, 0.0)
        for j in range(count):
            means_b[j] = 0.0
        for i in range(count):
            mean, odds_a, weight_a = 0.0, nodes.odds[0, i], all_a[i]
            for j in range(count):
                u = odds_a * odds_b[j]
                g = (p + q * u) / ((1 + r * u) * (1 + s * u))
                mean += all_b[j] * g
                means_b[j] += weight_a * g
            means[0, i] = mean
        for side in range(2):
            loss, weights, own = 0.0, nodes.weights[side, level], means[side]
            for node in range(count):
                loss -= weights[node] * vector_log(own[node])
                n_unsound += not own[node] > _LEAST_MEAN
            into[side] += loss
    return n_unsound == 0
