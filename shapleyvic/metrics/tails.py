"""Whether a column has a heavy tail, and how far out the patients lie whom a sample lacks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

_KURTOSES = 4.0, 6.0  # from light to heavy; the normal's is 3, and the exponential's 9
_TAIL_SHARE, _TAIL_ROWS = 0.04, (8, 20)  # the patients who show a tail's shape
_DISTINCT = 0.25  # of those at least, or the tail is a rare level or a ceiling, and ends there
_COHORTS = 20  # the unseen patient is the farthest in so many, to suit a 95% interval
FARTHEST = 5.0  # times the farthest patient seen, since a tail's shape is only roughly known
_ROUNDING = 1e-9  # which must not decide between two patients, or tell equal ones apart


class Tail(NamedTuple):
    """Where it starts, its last patient, and the farthest in many such samples, from the median."""

    start: float
    last: float
    unseen: float


@dataclass(frozen=True, eq=False)
class Tails:
    """A `column` whose rows hold these `shares` of `n_rows` patients."""

    column: np.ndarray
    shares: np.ndarray
    n_rows: int

    @cached_property
    def heaviness(self) -> float:
        """From 0 to 1 as the kurtosis rises, so that no limit jumps at a threshold."""
        squares = (self.column - self.shares @ self.column) ** 2
        if not (variance := self.shares @ squares):
            return 0.0
        return float(np.interp(self.shares @ (squares / variance) ** 2, _KURTOSES, (0, 1)))

    @cached_property
    def median(self) -> float:
        """Midway between the two middle patients, or turning the column round would move it."""
        order = np.argsort(self.column)
        middle = np.cumsum(self.shares[order]).searchsorted([0.5 - _ROUNDING, 0.5 + _ROUNDING])
        return float(self.column[order[middle]].mean())

    def heavy(self) -> list[Tail]:
        """Those that go on beyond the sample: by a power law, with Hill's (1975) estimate."""
        found = []
        for sign in (1, -1) if self.heaviness else ():
            tail = self._highest(sign * (self.column - self.median))
            last, start = tail[0], tail[-1]
            if start > 0 and _goes_on(tail):
                power = np.log(tail[:-1] / start).mean()
                farthest = start * ((len(tail) - 1) * _COHORTS) ** power
                unseen = np.clip(farthest, last, FARTHEST * last)
                found.append(Tail(sign * start, sign * last, sign * unseen))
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
    steps = -np.diff(tail) > _ROUNDING * np.abs(tail).max()
    return bool(steps.mean() >= _DISTINCT)
