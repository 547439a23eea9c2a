"""A coalition's losses, roughly, where the rows are a few clusters and each cluster is normal.

With a and b as in `kernel.py`, the mean of σ(a + b) over one cluster's b is about σ((a + m) / κ),
with m their mean and κ² = 1 + π/8 × their variance (MacKay 1992). A cluster's a is two points, one
SD to each side. The clusters are the lanes of one vector.

A row's chance is 1 / (1 + Σ exp(±(a + b − cut))), with a term for each *edge* of its class: a cut
below or above it, or a rival class. Each pair of classes has a linear predictor, its *contrast*.
Between two cuts that coincide, the chance is the density, 1 / (2 + Σ) / κ.
"""

from math import log, pi
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from shapleyvic.compiled import jit_in_place
from shapleyvic.importance.vectors import WIDTH, Array, Emitter, aligned, emitted, same

_BLUR = pi / 8
_OCTAVE, _BITS_OF_ONE = 1 << 23, 127 << 23  # in single precision
_IN_BITS = _OCTAVE / log(2)  # the bits of exp(x) are nearly those of 1, plus x times this
_FARTHEST = 70 * _IN_BITS  # exp, and the chances that follow, stay within single precision
_AT_ONCE = 4  # clusters of b, which share the work on a
# Polynomials in a number's mantissa, highest power first, that make exp and log good to 0.3%.
_EXP_FACTOR = 0.2355, -0.7065, 1.471
_LOG_TERM = tuple(_OCTAVE * np.polymul([1, -3, 2], [-0.1564, 0.5793]))
# Kept of each side: its mean, its SD with any offset, κ − 1, and in bits 1/κ and m/κ.
_MEAN, _SD, _WIDER, _SCALE, _SHIFT, _KEPT = range(6)


class Moments(NamedTuple):
    """The terms' moments in each cluster, which is the last axis."""

    starts: np.ndarray  # each variable's first term, and the end
    shares: np.ndarray  # of the weight
    means: np.ndarray  # (terms, clusters)
    covariances: np.ndarray  # (terms, terms, clusters)


class Effects(NamedTuple):
    """One model's moments in each contrast, and room for one coalition's."""

    means: np.ndarray  # (contrasts, variables + 1, clusters): of each effect, and of their sum
    overlaps: np.ndarray  # the same: twice the covariance with the sum, and the sum's variance
    pairs: np.ndarray  # (contrasts, variables, variables, clusters): what two add to a variance
    members: np.ndarray  # their numbers
    sides: np.ndarray  # (edges, 2, _KEPT, clusters)


def effects_for(n_contrasts: int, n_edges: int, n_variables: int) -> Effects:
    return Effects(
        means=aligned(n_contrasts, n_variables + 1, WIDTH, kind="f4"),
        overlaps=aligned(n_contrasts, n_variables + 1, WIDTH, kind="f4"),
        pairs=aligned(n_contrasts, n_variables, n_variables, WIDTH, kind="f4"),
        members=np.zeros(n_variables, np.int64),
        sides=aligned(n_edges, 2, _KEPT, WIDTH, kind="f4"),
    )


@jit_in_place
def walk(
    moments: Moments,
    effects: Effects,
    slopes: np.ndarray,  # (models, contrasts, terms): one for all edges, or one for each
    signs: np.ndarray,  # (edges, clusters): 1 for an outcome below its cut, −1 above, 0 for no cut
    narrowness: np.ndarray,  # (models, clusters): from 0 for one cut, to 1 for two that coincide
    cuts: np.ndarray,  # (models, edges, clusters)
    offsets: np.ndarray,  # (models, 2 + variables, clusters): see `_split`
    coalitions: np.ndarray,  # (models, coalitions, variables): their members
    losses: np.ndarray,  # out, (models, coalitions, 2): a coalition's and its complement's
) -> None:
    """Fill in each model's losses."""
    means, overlaps, pairs, members, sides = effects
    apart = 2 * _KEPT * WIDTH * (slopes.shape[1] > 1)
    for model in range(len(slopes)):
        for at in range(slopes.shape[1]):
            _start_model(moments, slopes[model, at], means[at], overlaps[at], pairs[at])
        for step in range(coalitions.shape[1]):
            count, n = 0, len(members)
            for variable in range(n):
                members[count] = variable
                count += coalitions[model, step, variable]
            for at in range(slopes.shape[1]):
                own = offsets[model]
                _split(means[at], overlaps[at], pairs[at], own, members, count, n, sides[at])
            shares, narrow, found = moments.shares, narrowness[model], losses[model, step]
            _losses(sides, apart, shares, signs, narrow, cuts[model], len(signs), found)


@jit_in_place
def _start_model(
    moments: Moments, slopes: np.ndarray, means: np.ndarray, overlaps: np.ndarray, pairs: np.ndarray
) -> None:
    starts = moments.starts
    means.fill(0)
    overlaps.fill(0)
    pairs.fill(0)
    for one in range(len(starts) - 1):
        for term in range(starts[one], starts[one + 1]):
            _add_multiple(means[one], slopes[term], moments.means[term])
            for other in range(one + 1):
                times = slopes[term] * np.float32(1 + (other < one))
                for second in range(starts[other], starts[other + 1]):
                    covariance = moments.covariances[term, second]
                    _add_multiple(pairs[one, other], times * slopes[second], covariance)
        for other in range(one + 1):
            for variable in (one, other, len(starts) - 1):
                _add_multiple(overlaps[variable], np.float32(1), pairs[one, other])
        _add_multiple(means[-1], np.float32(1), means[one])


@emitted
def _add_multiple(emit: Emitter, sums: Array, times: Any, more: Array) -> None:
    emit.store(
        emit.multiply_add(emit.splat(times), emit.load(more, 0), emit.load(sums, 0)), sums, 0
    )


@emitted
def _split(
    emit: Emitter,
    means: Array,
    overlaps: Array,
    pairs: Array,
    offsets: Array,
    members: Array,
    count: Any,
    n_variables: Any,
    sides: Array,
) -> None:
    """Fill in the `sides`: a, of the first `count` members, and b.

    The `offsets` hold twice their covariance with each effect and with the sum, and their variance.
    """
    builder = emit.builder

    def row(array: Array, at: Any) -> Any:
        return emit.load(array, builder.mul(at, at.type(WIDTH)))

    mean, overlap, offset, variance, own = emit.running(5, sides.kind)
    with emit.loop(0, count) as (place, _):
        one = emit.number(members, place)
        for running, array in ((mean, means), (overlap, overlaps), (offset, offsets)):
            emit.update(running, builder.fadd, row(array, one))
        first = builder.mul(one, n_variables)
        builder.store(row(pairs, builder.add(first, one)), own)
        with emit.loop(0, place) as (before, _):
            emit.update(
                own, builder.fadd, row(pairs, emit.plus(first, emit.number(members, before)))
            )
        emit.update(variance, builder.fadd, builder.load(own))
    mean, overlap, offset, variance = map(builder.load, (mean, overlap, offset, variance))
    other_mean, other_overlap, other_offset = (
        builder.fsub(row(array, n_variables), known)
        for array, known in ((means, mean), (overlaps, overlap), (offsets, offset))
    )
    rest = other_mean, builder.fadd(other_overlap, variance), other_offset
    of_offset, greater = row(offsets, emit.plus(n_variables, 1)), emit.chooser(">")
    for side, (centre, spread, more) in enumerate(((mean, variance, offset), rest)):
        spread = greater(spread, same(0))
        sd = emit.root(greater(builder.fadd(builder.fadd(spread, of_offset), more), same(0)))
        blur = emit.root(emit.polynomial((_BLUR, 1), spread))
        wider, scale = builder.fsub(blur, same(1)), builder.fdiv(same(_IN_BITS), blur)
        for at, each in enumerate((centre, sd, wider, scale, builder.fmul(centre, scale))):
            emit.store(each, sides, _place(side, at))


@emitted
def _losses(
    emit: Emitter,
    sides: Array,
    apart: Any,
    shares: Array,
    signs: Array,
    narrowness: Array,
    cuts: Array,
    n_edges: Any,
    found: Array,
) -> None:
    """One edge's `sides` lie so far `apart` from the next one's."""
    builder, share, narrow = emit.builder, emit.load(shares, 0), emit.load(narrowness, 0)
    sums = emit.running(2, sides.kind)
    for side in range(2):
        chances = emit.running(2, sides.kind)
        with emit.loop(0, WIDTH, _AT_ONCE) as (first, _):
            others = [emit.plus(first, more) for more in range(_AT_ONCE)]
            odds = [emit.running(2, sides.kind) for _ in others]
            with emit.loop(0, n_edges) as (edge, _):
                own, lanes = builder.mul(edge, apart), builder.mul(edge, edge.type(WIDTH))
                mean, sd = (emit.load(sides, emit.plus(own, _place(side, x))) for x in (_MEAN, _SD))
                sign, beyond = emit.load(signs, lanes), builder.fsub(mean, emit.load(cuts, lanes))
                points = [emit.multiply_add(sign, beyond, each) for each in (sd, builder.fneg(sd))]
                # Without a cut, the exponent is so low that the term is nothing.
                has_cut = builder.fcmp_ordered("!=", sign, same(0))
                zero = builder.select(has_cut, same(_BITS_OF_ONE), same(-(2.0**100)))
                for other, both in zip(others, odds, strict=True):
                    at = emit.plus(own, other)
                    scale, shift = (
                        emit.splat(emit.number(sides, emit.plus(at, _place(1 - side, x))))
                        for x in (_SCALE, _SHIFT)
                    )
                    start = emit.multiply_add(sign, shift, zero)
                    for running, point in zip(both, points, strict=True):
                        emit.add_product(
                            running, *_exp(emit, emit.multiply_add(point, scale, start))
                        )
            for other, both in zip(others, odds, strict=True):
                wider = emit.splat(emit.number(sides, emit.plus(other, _place(1 - side, _WIDER))))
                thinning = emit.multiply_add(narrow, wider, same(1))
                least = emit.multiply_add(narrow, thinning, thinning)
                for chance, running in zip(chances, both, strict=True):
                    against = emit.multiply_add(builder.load(running), thinning, least)
                    part = builder.fdiv(emit.splat(emit.number(shares, other)), against)
                    emit.update(chance, builder.fadd, part)
        weight = builder.fmul(share, same(0.5 / _IN_BITS))
        for chance in chances:
            emit.add_product(sums[side], weight, _minus_log(emit, builder.load(chance)))
    emit.store(emit.folded(sums, builder.fadd), found, 0)


def _place(side: int, what: int) -> int:
    return (side * _KEPT + what) * WIDTH


def _exp(emit: Emitter, bits: Any) -> tuple[Any, Any]:
    """Two factors."""
    bits = emit.chooser(">")(bits, same(_BITS_OF_ONE - _FARTHEST))
    bits = emit.chooser("<")(bits, same(_BITS_OF_ONE + _FARTHEST))
    whole = emit.builder.fptosi(bits, same(0, ir.IntType(32)).type)
    factor = emit.polynomial(_EXP_FACTOR, _mantissa(emit, whole))
    return emit.builder.bitcast(whole, bits.type), factor


def _minus_log(emit: Emitter, x: Any) -> Any:
    """In bits."""
    whole = emit.builder.bitcast(x, same(0, ir.IntType(32)).type)
    rough = emit.builder.fsub(same(_BITS_OF_ONE), emit.builder.sitofp(whole, x.type))
    return emit.builder.fadd(rough, emit.polynomial(_LOG_TERM, _mantissa(emit, whole)))


def _mantissa(emit: Emitter, whole: Any) -> Any:
    fraction = emit.builder.and_(whole, same(_OCTAVE - 1, whole.type.element))
    bits = emit.builder.or_(fraction, same(_BITS_OF_ONE, whole.type.element))
    return emit.builder.bitcast(bits, same(0).type)
