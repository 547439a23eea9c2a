"""Loops over 16 rows at a time, written for LLVM, since numba would not keep them in registers.

Arrays are in single precision, and padded to whole vectors. LLVM splits a vector that is wider
than the processor's own.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 16
MOMENTS = 16  # their sums, and what feeds them, just fit in 32 registers
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)


class _Emitter:
    """Operations on vectors, in a function with these `arguments`."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def rows(self, count: Any) -> Any:
        return cgutils.for_range_slice(self.builder, count.type(0), count, count.type(WIDTH))

    def address(self, array: Any, row: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(array, [row]), _VECTOR.as_pointer())

    def load(self, array: Any, row: Any) -> Any:
        return self.builder.load(self.address(array, row), align=4)

    def splat(self, value: Any) -> Any:
        first = self.builder.insert_element(_VECTOR(None), value, _INDEX(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))

    def multiply_add(self, x: Any, y: Any, z: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])

    def chooser(self, comparison: str) -> Callable[[Any, Any], Any]:
        return lambda x, y: self.builder.select(self.builder.fcmp_ordered(comparison, x, y), x, y)

    def running(self, count: int) -> list[Any]:
        """Vectors that start at zero and last through a loop."""
        return [cgutils.alloca_once_value(self.builder, _VECTOR(None)) for _ in range(count)]

    def update(self, running: Any, combine: Callable[[Any, Any], Any], vector: Any) -> None:
        self.builder.store(combine(vector, self.builder.load(running)), running)

    def fold(self, running: Any, combine: Callable[[Any, Any], Any], into: Any, at: int) -> None:
        """Combine the lanes, half against half, into one number of an array."""
        vector = self.builder.load(running)
        while half := vector.type.count // 2:
            halves = (ir.VectorType(_INDEX, half)([*range(x, x + half)]) for x in (0, half))
            vector = combine(*(self.builder.shuffle_vector(vector, vector, x) for x in halves))
        only = self.builder.extract_element(vector, _INDEX(0))
        self.builder.store(only, self.builder.gep(into, [_INDEX(at)]))


def _add_and_split(
    context: Any, a: Any, slope: Any, column: Any, total: Any, b: Any, count: Any, limits: Any
) -> Any:
    """`a += slope * column` and `b = total - a`. `limits` get their ranges, which hold 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit = _Emitter(context, builder, signature, arguments)
        a, slope, column, total, b, count, limits = emit.arguments
        slope, ends, keep = emit.splat(slope), emit.running(4), [*map(emit.chooser, "<><>")]
        with emit.rows(count) as (row, _):
            known = emit.multiply_add(slope, emit.load(column, row), emit.load(a, row))
            parts = known, builder.fsub(emit.load(total, row), known)
            for part, into in zip(parts, (a, b), strict=True):
                builder.store(part, emit.address(into, row), align=4)
            for at, end in enumerate(ends):
                emit.update(end, keep[at], parts[at // 2])
        for at, end in enumerate(ends):
            emit.fold(end, keep[at], limits, at)
        return context.get_dummy_value()

    return types.void(a, types.float32, column, total, b, types.int64, limits), generate


def _chebyshev_moments(
    context: Any, values: Any, weights: Any, count: Any, scale: Any, shift: Any, moments: Any
) -> Any:
    """`moments[k] = Σ weight · T_k(scale · value + shift)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit = _Emitter(context, builder, signature, arguments)
        values, weights, count, scale, shift, moments = emit.arguments
        scale, shift, sums = emit.splat(scale), emit.splat(shift), emit.running(MOMENTS)
        with emit.rows(count) as (row, _):
            t = emit.multiply_add(emit.load(values, row), scale, shift)
            weight, twice = emit.load(weights, row), builder.fadd(t, t)
            twice_second = emit.multiply_add(twice, twice, _VECTOR([-2.0] * WIDTH))
            terms = [weight, builder.fmul(t, weight)]
            for k, running in enumerate(sums):
                if k >= 2:
                    # T(k) = 2·T(n)·T(k − n) − T(k − 2n). With n = 2, two chains run side by side.
                    n, factor = (1, twice) if k == 2 else (2, twice_second)
                    older = builder.fneg(terms[abs(k - 2 * n)])
                    terms.append(emit.multiply_add(factor, terms[k - n], older))
                emit.update(running, builder.fadd, terms[k])
        for k, running in enumerate(sums):
            emit.fold(running, builder.fadd, moments, k)
        return context.get_dummy_value()

    return types.void(values, weights, types.int64, types.float32, types.float32, moments), generate


add_and_split: Any = intrinsic(_add_and_split)
chebyshev_moments: Any = intrinsic(_chebyshev_moments)
