"""Whether a column has a heavy tail, and how far out the patients lie whom a sample lacks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_HEAVY = 5.0  # a kurtosis; the normal's is 3, and the exponential's 9
_TAIL_SHARE, _TAIL_ROWS = 0.04, (8, 20)  # the patients who show a tail's shape
_DISTINCT = 0.25  # of those at least, or the tail is a rare level or a ceiling, and ends there
_COHORTS = 20  # the unseen patient is the farthest in so many, to suit a 95% interval
_FARTHEST = 5.0  # times the farthest patient seen, since a tail's shape is only roughly known
_ROUNDING = 1e-9  # of a sum of shares, which must not decide between two patients


@dataclass(frozen=True, eq=False)
class Tails:
    """A `column` whose rows hold these `shares` of `n_rows` patients."""

    column: np.ndarray
    shares: np.ndarray
    n_rows: int

    @cached_property
    def are_heavy(self) -> bool:
        squares = (self.column - self.shares @ self.column) ** 2
        return bool(self.shares @ squares**2 > _HEAVY * (self.shares @ squares) ** 2)

    @cached_property
    def median(self) -> float:
        order = np.argsort(self.column)
        middle = np.cumsum(self.shares[order]).searchsorted(0.5 + _ROUNDING)
        return float(self.column[order[middle]])

    def unseen(self) -> list[tuple[float, float]]:
        """For each heavy tail: its start, and the patient who is farthest out in many such samples.

        Both are counted from the median. The tail follows a power law, by Hill's (1975) estimate.
        """
        found = []
        for sign in (1, -1) if self.are_heavy else ():
            tail = self._highest(sign * (self.column - self.median))
            if (start := tail[-1]) > 0 and _goes_on(tail):
                power = np.log(tail[:-1] / start).mean()
                farthest = start * ((len(tail) - 1) * _COHORTS) ** power
                found.append((sign * start, sign * np.clip(farthest, tail[0], _FARTHEST * tail[0])))
        return found

    @property
    def upper_scale(self) -> float:
        """How far the upper tail's patients lie beyond its start, on average; 0 if it ends."""
        tail = self._highest(self.column)
        return float(np.mean(tail[:-1] - tail[-1])) if _goes_on(tail) else 0.0

    def _highest(self, column: np.ndarray) -> np.ndarray:
        """The values of the patients in the upper tail, from the highest down to its start."""
        size = int(np.clip(_TAIL_SHARE * self.n_rows, *_TAIL_ROWS)) + 1
        places = (np.arange(size) + 0.5) / self.n_rows
        enough = int(min(places[-1] / max(self.shares.min(), _ROUNDING) + 1, len(column)))
        top = np.argpartition(column, -enough)[-enough:]
        top = top[np.argsort(-column[top])]
        return column[top[np.cumsum(self.shares[top])[:-1].searchsorted(places)]]


def _goes_on(tail: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.diff(tail)) >= _DISTINCT * (len(tail) - 1))
