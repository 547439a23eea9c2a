"""Whether a column has a heavy tail, and how far out the patients lie whom a sample lacks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

_KURTOSES = 4.0, 6.0  # from light to heavy; the normal's is 3, and the exponential's 9
_TAIL_SHARE, _TAIL_ROWS = 0.04, (8, 20)  # the patients who show a tail's shape
_DISTINCT = 0.25  # of those at least, or the tail is a rare level or a ceiling, and ends there
_COHORTS = 20  # the unseen patient is the farthest in so many, to suit a 95% interval
_FARTHEST = 5.0  # times the farthest patient seen, since a tail's shape is only roughly known
_BEYOND_LIMIT = 0.025  # the chance that a new sample goes beyond it: one side of a 95% interval
# Times the farthest patient seen. A power law that reached farther would have no variance.
FARTHEST_LIMIT = _BEYOND_LIMIT**-0.5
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
                farthest = start * ((len(tail) - 1) * _COHORTS) ** _hill(tail)
                unseen = np.clip(farthest, last, _FARTHEST * last)
                found.append(Tail(sign * start, sign * last, sign * unseen))
        return found

    def prediction_limits(self, is_measured: bool) -> dict[int, float]:
        """For each heavy tail's sign, the value that one more sample will hardly go beyond.

        It allows for the error in the power law. Ties are taken for rounding in a column that
        `is_measured`, such as a small count, and otherwise for rare levels.
        """
        if not self.heaviness:
            return {}
        found = {}
        for sign in (1, -1):
            distances = sign * (self.column - self.median)
            tail = self._mid_quantiles(distances)
            if tail[-1] <= 0 or not (is_measured or _goes_on(self._highest(distances))):
                continue
            last, count = tail[0], len(tail) - 1
            # A new patient's log ratio to the start, over Hill's mean of these, is Lomax.
            multiple = count * ((count / _BEYOND_LIMIT) ** (1 / count) - 1)
            log_reach = np.log(tail[-1] / last) + multiple * _hill(tail)
            # By degrees, or a rate would leap where a light tail's kurtosis is high by chance.
            reach = np.exp(self.heaviness * np.clip(log_reach, 0, np.log(FARTHEST_LIMIT)))
            found[sign] = float(self.median + sign * last * reach)
        return found

    @property
    def upper_scale(self) -> float:
        """How far the upper tail's patients lie beyond its start, on average; 0 if it ends."""
        tail = self._highest(self.column)
        return float(np.mean(tail[:-1] - tail[-1])) if _goes_on(tail) else 0.0

    @property
    def _places(self) -> np.ndarray:
        """The share of patients beyond each one in a tail, from the farthest to its start."""
        size = int(np.clip(_TAIL_SHARE * self.n_rows, *_TAIL_ROWS)) + 1
        return (np.arange(size) + 0.5) / self.n_rows

    def _mid_quantiles(self, column: np.ndarray) -> np.ndarray:
        """As `_highest`, with tied patients spread out between the values around them."""
        values, of_row = np.unique(-column, return_inverse=True)
        shares = np.bincount(of_row, self.shares)
        return -np.interp(self._places, np.cumsum(shares) - shares / 2, values)

    def _highest(self, column: np.ndarray) -> np.ndarray:
        """The values of the patients in the upper tail, from the highest down to its start."""
        places = self._places
        enough = int(min(places[-1] / max(self.shares.min(), _ROUNDING) + 1, len(column)))
        top = np.argpartition(column, -enough)[-enough:]
        top = top[np.argsort(-column[top])]
        return column[top[np.cumsum(self.shares[top])[:-1].searchsorted(places)]]


def _hill(tail: np.ndarray) -> float:
    return float(np.log(tail[:-1] / tail[-1]).mean())


def _goes_on(tail: np.ndarray) -> bool:
    steps = -np.diff(tail) > _ROUNDING * np.abs(tail).max()
    return bool(steps.mean() >= _DISTINCT)
