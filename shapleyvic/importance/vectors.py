"""Writing loops over vectors for LLVM, where numba would not keep them in registers.

Arrays are padded to whole vectors. LLVM splits a vector that is wider than the processor's own.
"""

import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 16  # numbers in a vector
BLOCK = 4 * WIDTH  # four sums side by side keep the processor busy
# Without AVX-512, the registers have a quarter of the room. A loop that keeps many vectors then
# takes narrower ones. Neither padding nor results depend on this: a worker may have another
# processor.
NATIVE = WIDTH if binding.get_host_cpu_features().get("avx512f") else WIDTH // 2
_CACHE_LINE = 64  # bytes, on x86 and most ARM processors
_LANE, _INDEX = ir.IntType(32), ir.IntType(64)


def aligned(*shape: int, kind: Any = "f8") -> np.ndarray:
    """Zeros that start on a cache line. A vector that straddles two costs twice as much."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE // np.dtype(kind).itemsize, kind)
    address = spare.__array_interface__["data"][0]
    first = -address % _CACHE_LINE // spare.itemsize
    return spare[first : first + size].reshape(shape)


def same(value: float, kind: Any = None) -> Any:
    """A constant vector, in single precision unless another `kind` is given."""
    return ir.VectorType(kind or ir.FloatType(), WIDTH)([value] * WIDTH)


class Array:
    """A contiguous array's address, and the `kind` of its numbers."""

    def __init__(self, data: Any, kind: Any) -> None:
        self.data, self.kind = data, kind


class Emitter:
    """Operations on vectors. `builder` has the plain ones."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def loop(self, first: Any, stop: Any, step: int = 1) -> Any:
        return cgutils.for_range_slice(self.builder, _index(first), _index(stop), _INDEX(step))

    def plus(self, index: Any, more: Any) -> Any:
        return self.builder.add(_index(index), _index(more))

    def place(self, row: Any, row_length: Any, column: Any) -> Any:
        return self.plus(self.builder.mul(_index(row), _index(row_length)), column)

    def at_address(self, address: Any, kind: Any) -> Array:
        return Array(self.builder.inttoptr(address, kind.as_pointer()), kind)

    def _pointer(self, array: Array, at: Any, kind: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(array.data, [_index(at)]), kind.as_pointer())

    def number(self, array: Array, at: Any) -> Any:
        return self.builder.load(self._pointer(array, at, array.kind))

    def load(self, array: Array, at: Any, width: int = WIDTH) -> Any:
        pointer = self._pointer(array, at, ir.VectorType(array.kind, width))
        return self.builder.load(pointer, align=4)

    def store(self, value: Any, array: Array, at: Any) -> None:
        self.builder.store(value, self._pointer(array, at, value.type), align=4)

    def pick(self, one: Any, other: Any, lanes: Iterable[int]) -> Any:
        """Lanes of two vectors, numbered through the first and on through the second."""
        lanes = list(lanes)
        return self.builder.shuffle_vector(one, other, ir.VectorType(_LANE, len(lanes))(lanes))

    def splat(self, value: Any, width: int = WIDTH) -> Any:
        first = self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, _LANE(0))
        return self.pick(first, first, [0] * width)

    def add(self, x: Any, y: Any) -> Any:
        is_whole = isinstance(x.type.element, ir.IntType)
        return self.builder.add(x, y) if is_whole else self.builder.fadd(x, y)

    def add_in_order(self, x: Any, y: Any) -> Any:
        """Any flag keeps numba from adding its own, which would let the compiler reorder sums."""
        return self.builder.fadd(x, y, flags=["nsz"])

    def multiply_add(self, x: Any, y: Any, z: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(x, y, flags=["contract"]), z, flags=["contract"])

    def polynomial(self, coefficients: tuple[float, ...], x: Any) -> Any:
        """With the highest power's coefficient first."""
        value = same(coefficients[0], x.type.element)
        for coefficient in coefficients[1:]:
            value = self.multiply_add(value, x, same(coefficient, x.type.element))
        return value

    def root(self, x: Any) -> Any:
        name = f"llvm.sqrt.v{x.type.count}{x.type.element.intrinsic_name}"
        signature = ir.FunctionType(x.type, [x.type])
        return self.builder.call(self.builder.module.declare_intrinsic(name, (), signature), [x])

    def chooser(self, comparison: str) -> Callable[[Any, Any], Any]:
        return lambda x, y: self.builder.select(self.builder.fcmp_ordered(comparison, x, y), x, y)

    def running(self, count: int, kind: Any, width: int = WIDTH) -> list[Any]:
        """Vectors that start at zero and last through a loop."""
        zero = ir.VectorType(kind, width)(None)
        return [cgutils.alloca_once_value(self.builder, zero) for _ in range(count)]

    def update(self, running: Any, combine: Callable[[Any, Any], Any], vector: Any) -> None:
        self.builder.store(combine(vector, self.builder.load(running)), running)

    def add_product(self, running: Any, x: Any, y: Any) -> None:
        self.builder.store(self.multiply_add(x, y, self.builder.load(running)), running)

    def folded(self, runnings: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
        """One vector whose lanes each combine all those of one of the `runnings`.

        They are a power of two in number, and two at a time share each step.
        """
        vectors = [self.builder.load(each) for each in runnings]
        while (count := vectors[0].type.count) * len(vectors) > len(runnings):
            if len(vectors) == 1:
                vectors, count = vectors * 2, count // 2
            vectors = [
                combine(*(self.pick(one, other, range(odd, 2 * count, 2)) for odd in (0, 1)))
                for one, other in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        return vectors[0]

    def across(self, running: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """A vector with the combination of all its lanes in each."""
        one = self.folded([running], combine)
        return self.pick(one, one, [0] * WIDTH)


def _index(value: Any) -> Any:
    return _INDEX(value) if isinstance(value, int) else value


def emitted(write: Callable[..., None]) -> Any:
    """A function for compiled code, whose body `write(emit, *arguments)` emits in place."""

    def typed(context: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                Array(
                    context.make_array(kind)(context, builder, value).data,
                    context.get_data_type(kind.dtype),
                )
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            write(Emitter(builder), *arguments)
            return context.get_dummy_value()

        return types.void(*map(types.unliteral, kinds)), generate

    typed.__signature__ = inspect.signature(write)  # type: ignore[attr-defined]
    return intrinsic(typed)
