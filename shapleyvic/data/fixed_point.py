"""Where EM's steps lead, reached sooner by Anderson's acceleration (Walker and Ni 2011)."""

from collections import deque
from collections.abc import Callable

import numpy as np

_MOST_STEPS = 200
_PLAIN_STEPS = 20  # Most tables need no more.
_MOST_JUMPS = 40
_REMEMBERED = 7
_CONVERGED = 3e-4  # the largest change in a moment of standardised columns
_SHORT_JUMP = 1e-3  # the same, for all the way that seems to be left
_RIDGE = 1e-3  # of the squared step; with much less, jumps magnify rounding
_MOST_HALVINGS = 8

Step = Callable[[np.ndarray], np.ndarray]
Check = Callable[[np.ndarray], bool]


def fixed_point(step: Step, start: np.ndarray, is_possible: Check) -> np.ndarray:
    """The estimate that `step` hardly changes. It is only given estimates that are possible.

    Where the rows hardly determine it, jumps never settle and only magnify rounding. Then the
    plain steps go on from where they left off.
    """
    for count in range(_MOST_STEPS):
        if count == _PLAIN_STEPS and (found := _by_jumps(step, start, is_possible)) is not None:
            return found
        start, previous = step(start), start
        if np.abs(start - previous).max() < _CONVERGED:
            break
    return start


def _by_jumps(step: Step, start: np.ndarray, is_possible: Check) -> np.ndarray | None:
    ends, changes = deque[np.ndarray](maxlen=_REMEMBERED), deque[np.ndarray](maxlen=_REMEMBERED)
    for _ in range(_MOST_JUMPS):
        ends.append(end := step(start))
        changes.append(change := (end - start).ravel())
        jump = _jump(np.array(ends), np.array(changes))
        if np.abs(change).max() < _CONVERGED and np.abs(jump).max() < _SHORT_JUMP:
            return end
        trials = (end + jump / 2**halvings for halvings in range(_MOST_HALVINGS))
        start = next(filter(is_possible, trials), end)
    return None


def _jump(ends: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """From the last step's end to the mixture of ends at which the change would be least."""
    last, differences = changes[-1], np.diff(changes, axis=0)
    gram = differences @ differences.T + _RIDGE * (last @ last) * np.eye(len(differences))
    shares = np.linalg.lstsq(gram, differences @ last)[0]
    jump = -np.tensordot(shares, np.diff(ends, axis=0), 1)
    # EM climbs, so a jump against it heads for a saddle of the likelihood.
    return jump if jump.ravel() @ last > 0 else np.zeros_like(jump)
