"""The probability g(y, s) of an outcome at linear predictor s, in logs and for any s."""

import math
from typing import NamedTuple

import numpy as np

from shapleyvic.compiled import jit

LOGIT, PROBIT, COX = range(3)
# The classes of a Cox row. One that is censored before any training event has no loss.
CENSORED, EVENT, UNEXPOSED = range(3)
# What g is in a tail: 0, 1, or an exponential that falls by e for each unit of s.
VANISHING, FLAT, DECAYING = range(3)
_NORMAL_TAIL = 8.0  # past this, a normal tail holds under 1e-15
_COX_TAIL = 6.5  # past this, Cox's g is under 1e-280


class Link(NamedTuple):
    """Which g, and how closely to follow it."""

    kind: int
    tail_start: float  # a tail begins where g is within e to the power of minus this of its form
    floor: float  # in a steep tail, a mean of g below this is computed again in logs
    by_rows: bool  # whether that uses the rows themselves, or two points for each cell
    by_moments: bool  # whether a narrow coalition can do without the grid


@jit
def bend(link: Link, cuts: np.ndarray, level: int) -> tuple[float, float]:
    """The range of s in which g is in neither tail."""
    if link.kind == COX:
        return -link.tail_start, _COX_TAIL
    reach = link.tail_start if link.kind == LOGIT else _NORMAL_TAIL
    return cuts[max(level, 1)] - reach, cuts[min(level + 1, len(cuts) - 2)] + reach


@jit
def tail_kinds(link: Link, level: int, n_levels: int) -> tuple[int, int]:
    """The kinds of g's left and right tail."""
    if link.kind == COX:
        return DECAYING if level == EVENT else FLAT, VANISHING
    falling = DECAYING if link.kind == LOGIT else VANISHING
    return FLAT if level == 0 else falling, FLAT if level == n_levels - 1 else falling


@jit
def log_g(link: int, cuts: np.ndarray, level: int, s: float) -> float:
    """`cuts` run from −∞ to ∞. A binary outcome is an ordinal one that is cut at −intercept."""
    if link == COX:
        if level == UNEXPOSED:
            return 0.0
        return level * s - math.exp(min(s, 600.0))
    lower, upper = cuts[level] - s, cuts[level + 1] - s
    # Mirror the interval into the left tail, where a difference of probabilities keeps its digits.
    lower, upper = min(lower, -upper), min(upper, -lower)
    if link == LOGIT:
        top = _log_sigmoid(upper)
        if lower == -np.inf:
            return top
        return top + _log_sigmoid(-lower) + math.log(-math.expm1(lower - upper))
    top = _log_normal(upper)
    return top if lower == -np.inf else top + math.log(-math.expm1(_log_normal(lower) - top))


@jit
def _log_sigmoid(z: float) -> float:
    return min(z, 0.0) - (math.log1p(math.exp(-abs(z))) if abs(z) < 37 else 0.0)


@jit
def _log_normal(z: float) -> float:
    if z > -35:
        return math.log(0.5 * math.erfc(-z / math.sqrt(2.0)))
    inverse = 1 / (z * z)
    series = 1 - inverse * (1 - 3 * inverse * (1 - 5 * inverse))
    return -0.5 * z * z + math.log(series / (-z * math.sqrt(2 * math.pi)))
