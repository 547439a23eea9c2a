"""Correcting an inexact curvature by how the score changed along the last steps (L-BFGS)."""

from collections import deque
from collections.abc import Callable

import numpy as np

Solve = Callable[[np.ndarray], np.ndarray]


class Secants:
    """The last steps, each with the fall in the score along it."""

    def __init__(self, remembered: int = 10) -> None:
        self._pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=remembered)
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def step(self, params: np.ndarray, score: np.ndarray, solve: Solve) -> np.ndarray:
        """The step from here, by the two-loop recursion. `solve` divides by the curvature."""
        if self._last is not None:
            moved, fall = params - self._last[0], self._last[1] - score
            if moved @ fall > 0:
                self._pairs.append((moved, fall))
            else:  # near a saddle, which the secants would head for
                self._pairs.clear()
        self._last, shares = (params, score), []
        for moved, fall in reversed(self._pairs):
            shares.append(moved @ score / (moved @ fall))
            score = score - shares[-1] * fall
        step = solve(score)
        for (moved, fall), share in zip(self._pairs, reversed(shares), strict=True):
            step += (share - fall @ step / (moved @ fall)) * moved
        return step
