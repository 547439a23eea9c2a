"""The exponential and the logarithm for compiled loops, to within a few roundings.

A loop that calls those of `math` takes one number at a time, and so does NumPy without AVX-512.
"""

import math

import numpy as np

from shapleyvic.compiled import jit_inline

_FARTHEST = 700.0  # an exponent is cut off here, within double precision
_LOG_2, _ROOT_HALF = math.log(2), math.sqrt(0.5)
_BITS_OF_ROOT_HALF = int(np.float64(_ROOT_HALF).view(np.int64))
_ROUNDER = 1.5 * 2**52  # adding it leaves the nearest whole number in the last bits
_BITS_OF_ROUNDER = int(np.float64(_ROUNDER).view(np.int64))
# With the highest power first.
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ARTANH_SERIES = tuple(1 / n for n in range(19, 0, -2))


@jit_inline
def vector_exp(x: float) -> float:
    """Taylor's series for what is left over a power of two."""
    x = -_FARTHEST if x < -_FARTHEST else _FARTHEST if x > _FARTHEST else x  # NaN stays
    # The whole number is read from the bits, since the compiler may cancel `+ r - r`.
    power = np.float64(x / _LOG_2 + _ROUNDER).view(np.int64) - _BITS_OF_ROUNDER
    scale = np.int64((power + 1023) << 52).view(np.float64)
    return float(_polynomial(_EXP_SERIES, x - np.int32(power) * _LOG_2) * scale)


@jit_inline
def vector_log(x: float) -> float:
    """Of a normal positive number: the nearest power of two, and 2 artanh for the rest."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _BITS_OF_ROOT_HALF) >> 52
    near_one = np.int64(bits - (power << 52)).view(np.float64)
    return float(np.int32(power) * _LOG_2 + _twice_artanh((near_one - 1) / (near_one + 1)))


@jit_inline
def softplus(x: float) -> float:
    """`log(1 + e^x)`, which keeps its digits however small it is."""
    odds = vector_exp(-abs(x))
    halved = 1.0 if odds > 2 * _ROOT_HALF - 1 else 0.0
    rest = _twice_artanh((odds - halved) / (odds + 2 + halved))
    return float((x if x > 0 else 0.0) + halved * _LOG_2 + rest)


@jit_inline
def _twice_artanh(t: float) -> float:
    """`log((1 + t) / (1 − t))`, for a ratio between √½ and √2."""
    return float(2 * t * _polynomial(_ARTANH_SERIES, t * t))


@jit_inline
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """The odd powers and the even run side by side, which halves the wait."""
    ahead = behind = 0.0
    for coefficient in coefficients:
        ahead, behind = behind * (x * x) + coefficient, ahead
    return ahead + x * behind
