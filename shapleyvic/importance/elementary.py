"""The exponential and the logarithm of a vector, for loops that are written for LLVM."""

from math import factorial, log
from typing import Any

import numpy as np
from llvmlite import ir

from shapleyvic.importance.vectors import Emitter, same

FARTHEST = 80.0  # an exponent is cut off here, within single precision
# By precision: IEEE 754's bits and those of its fraction, and the degree that a series needs.
_FORMS = {ir.FloatType: (32, 23, 6), ir.DoubleType: (64, 52, 12)}
_LOG_SERIES = tuple(2 / n for n in (9, 7, 5, 3, 1))
_BITS_OF_ROOT_HALF = int(np.float32(0.5**0.5).view(np.int32))


def exp(emit: Emitter, x: Any) -> Any:
    """Taylor's series for what is left over a power of two, which is added to its bits."""
    builder, kind = emit.builder, x.type.element
    n_bits, fraction_bits, degree = _FORMS[type(kind)]
    shift = same(fraction_bits, ir.IntType(n_bits))
    x = emit.chooser("<")(emit.chooser(">")(x, same(-FARTHEST, kind)), same(FARTHEST, kind))
    # Adding this leaves the nearest whole number in the last bits. It is taken away again as a
    # whole number, since the compiler is free to cancel the two in floating point.
    rounder = same(1.5 * 2**fraction_bits, kind)
    rounded = emit.multiply_add(x, same(1 / log(2), kind), rounder)
    power = builder.sub(*(builder.bitcast(each, shift.type) for each in (rounded, rounder)))
    rest = emit.multiply_add(builder.sitofp(power, x.type), same(-log(2), kind), x)
    series = emit.polynomial(tuple(1 / factorial(n) for n in range(degree, -1, -1)), rest)
    bits = builder.add(builder.bitcast(series, shift.type), builder.shl(power, shift))
    return builder.bitcast(bits, x.type)


def single_log(emit: Emitter, x: Any) -> Any:
    """In single precision: the nearest power of two, and the series of 2 artanh for the rest."""
    builder, (n_bits, fraction_bits, _) = emit.builder, _FORMS[ir.FloatType]
    whole = ir.IntType(n_bits)
    shift = same(fraction_bits, whole)
    bits = builder.bitcast(x, shift.type)
    power = builder.ashr(builder.sub(bits, same(_BITS_OF_ROOT_HALF, whole)), shift)
    near_one = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), x.type)
    t = builder.fdiv(builder.fsub(near_one, same(1)), builder.fadd(near_one, same(1)))
    series = builder.fmul(t, emit.polynomial(_LOG_SERIES, builder.fmul(t, t)))
    return emit.multiply_add(builder.sitofp(power, x.type), same(log(2)), series)
