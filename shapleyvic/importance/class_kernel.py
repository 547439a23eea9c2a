"""The probability of each row's own class, averaged over points, for many coalitions at once.

With u a row's odds from its known variables and v a point's from the others, their mixture has the
probabilities `u × v / u·v`. The innermost loops run over `LANES` coalitions in single precision, so
that they fill the processor's vector registers however few rows a class has. Arrays hold one
class's lanes after another's along a single axis: the compiler then knows every stride.
"""

import numpy as np

from shapleyvic.compiled import jit, jit_in_place

LANES = 64
_ROWS_AT_ONCE = 16  # their odds stay in the processor's first cache
_CACHE_LINE = 64  # bytes; a vector that straddles two takes twice as long to read
# Of a class's log odds against the likeliest. A product of two such odds fits in single precision.
_LEAST = np.float32(-34.5)
# Of a probability times the row's least odds. Above it, that floor errs by about 1% at most.
_LEAST_TRUSTED = np.float32(np.exp(-30))
# Double precision ends near e⁻⁷⁰⁸. Above these, what a point loses to that is far below rounding.
_LEAST_IN_DOUBLE, _LEAST_TOTAL = -600.0, 1e-30
_ZERO, _HALF, _LOG_2 = np.float32(0), np.float32(0.5), np.float32(np.log(2))
_SERIES = tuple(np.float32(1 / n) for n in (5040, 720, 120, 24, 6, 2, 1, 1))
_EXPONENT_BIAS, _FRACTION_BITS = 127, 23  # of IEEE 754's single precision


def own_class_logs(
    y: np.ndarray, known: np.ndarray, unknown: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """(rows, LANES) logs of that probability.

    `known` holds the rows' log odds against the first class, as (rows, (classes − 1) × LANES), and
    `unknown` the points', which are even in number and have these `weights`. `y` is unsigned.
    """
    # As a tuple, the number of classes is compiled in, and the loops over them unroll.
    classes = (0,) * (known.shape[1] // LANES + 1)
    found, least_odds = _mixed(classes, y, known, unknown, weights)
    is_far = found < _LEAST_TRUSTED / least_odds
    np.log(found, out=found)
    if is_far.any():
        _mend_far(classes, y, known, unknown, weights, is_far, found)
    return found


@jit
def _mixed(
    classes: tuple[int, ...],
    y: np.ndarray,
    known: np.ndarray,
    unknown: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities, and each row's least odds."""
    least_odds = np.empty((len(y), LANES), np.float32)
    size = len(classes) * LANES
    found, top = _aligned(len(y), LANES), _aligned(1, LANES)[0]
    u, points = _aligned(_ROWS_AT_ONCE, size), _aligned(len(weights), size)
    found.fill(0)
    _relative_odds(classes, unknown, top, points)
    v = points.reshape(-1, 2 * size)
    for first in range(0, len(y), _ROWS_AT_ONCE):
        log_odds = known[first : first + _ROWS_AT_ONCE]
        _relative_odds(classes, log_odds, top, u)
        for row in range(len(log_odds)):
            for lane in range(LANES):
                least = u[row, lane]
                for k in range(1, len(classes)):
                    least = min(least, u[row, k * LANES + lane])
                least_odds[first + row, lane] = least
        for pair in range(len(v)):
            one, other = weights[2 * pair], weights[2 * pair + 1]
            for row in range(len(log_odds)):
                own = y[first + row] * LANES
                for lane in range(LANES):
                    a = b = _ZERO
                    for k in range(len(classes)):
                        at = k * LANES + lane
                        a += u[row, at] * v[pair, at]
                        b += u[row, at] * v[pair, size + at]
                    # Two points share a division, which is the slowest step.
                    both = one * v[pair, own + lane] * b + other * v[pair, size + own + lane] * a
                    found[first + row, lane] += both / (a * b) * u[row, own + lane]
    return found, least_odds


@jit
def _mend_far(
    classes: tuple[int, ...],
    y: np.ndarray,
    known: np.ndarray,
    unknown: np.ndarray,
    weights: np.ndarray,
    is_far: np.ndarray,
    logs: np.ndarray,
) -> None:
    """The same logs again for far rows, one at a time and in double precision."""
    for lane in range(LANES):
        rows = np.flatnonzero(is_far[:, lane])
        if not len(rows):
            continue
        log_v = _relative_logs(unknown[:, lane::LANES])
        log_u = _relative_logs(known[rows, lane::LANES])
        u, v = np.exp(log_u), np.exp(log_v)
        for at, row in enumerate(rows):
            total = 0.0
            if log_u[:, at].min() > _LEAST_IN_DOUBLE:
                for point in range(len(weights)):
                    product = 0.0
                    for k in range(len(classes)):
                        product += u[k, at] * v[k, point]
                    total += weights[point] * v[y[row], point] / product
            if total > _LEAST_TOTAL:
                logs[row, lane] = log_u[y[row], at] + np.log(total)
            else:
                logs[row, lane] = _in_logs(y[row], log_u[:, at], log_v, weights)


@jit
def _in_logs(own: int, log_u: np.ndarray, log_v: np.ndarray, weights: np.ndarray) -> float:
    """A row's log probability, however far apart the odds are."""
    found = -np.inf
    for point in range(len(weights)):
        product = -np.inf
        for k in range(len(log_u)):
            product = np.logaddexp(product, log_u[k] + log_v[k, point])
        found = np.logaddexp(found, np.log(weights[point]) + log_v[own, point] - product)
    return found + log_u[own]


@jit
def _relative_logs(log_odds: np.ndarray) -> np.ndarray:
    """(classes, rows) log odds against the likeliest class, and no longer against the first."""
    logs = np.zeros((log_odds.shape[1] + 1, len(log_odds)))
    for row in range(len(log_odds)):
        top = max(log_odds[row].max(), 0.0)
        logs[0, row] = -top
        for k in range(log_odds.shape[1]):
            logs[k + 1, row] = log_odds[row, k] - top
    return logs


@jit
def _aligned(rows: int, columns: int) -> np.ndarray:
    """An empty array that starts on a cache line."""
    spare = np.empty(rows * columns + _CACHE_LINE, np.float32)
    start = -np.int64(spare.ctypes.data) % _CACHE_LINE // spare.itemsize
    return spare[start : start + rows * columns].reshape(rows, columns)


@jit_in_place
def _relative_odds(
    classes: tuple[int, ...], log_odds: np.ndarray, top: np.ndarray, odds: np.ndarray
) -> None:
    """Every class's odds against the likeliest, whose log odds pass through `top`."""
    for row in range(len(log_odds)):
        for lane in range(LANES):
            most = _ZERO
            for k in range(len(classes) - 1):
                most = max(most, log_odds[row, k * LANES + lane])
            top[lane] = most
        for lane in range(LANES):
            odds[row, lane] = -top[lane]
        for k in range(len(classes) - 1):
            for lane in range(LANES):
                odds[row, (k + 1) * LANES + lane] = log_odds[row, k * LANES + lane] - top[lane]
        for at in range(len(classes) * LANES):
            odds[row, at] = _exp(odds[row, at])


@jit_in_place
def _exp(x: np.float32) -> np.float32:
    """A power of two, made from its bits, times Taylor's series for the rest. It vectorises."""
    x = max(x, _LEAST)
    power = np.floor(x / _LOG_2 + _HALF)
    rest, series = x - power * _LOG_2, _ZERO
    for coefficient in _SERIES:
        series = series * rest + coefficient
    bits = np.int32((np.int32(power) + _EXPONENT_BIAS) << _FRACTION_BITS)
    return series * bits.view(np.float32)
