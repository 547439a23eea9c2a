"""One person's readings of one signal: what a cell of a series column holds."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from shapleyvic.data.limits import check_size
from shapleyvic.errors import DataError

LONGEST_FILL = 5  # steps: a few dropped readings, but no shower or night on the charger
_MOST_STEPS = 50_000_000  # 200 MB, or over a year of readings every second
_FEW_WAITS = 20  # Too few to tell a burst of readings from a gap.
_HOUR = 3600.0
# No measurement that takes many values stays the same for so long. A count can stay at zero
# through the longest sleep, so zero is given more time.
_STUCK, _STUCK_AT_ZERO = 3 * _HOUR, 18 * _HOUR
_LEAST_STUCK_READINGS = 30
_MOST_CODES = 10  # A signal with no more values is a state, such as asleep, and may well stay put.


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """Known `values` at rising `times`, which are in seconds if `is_timed`.

    It equals only itself, so rows that share one are the same person's. `memo` keeps what a model
    has worked out from it alone, which refits and repeated predictions then reuse.
    """

    times: np.ndarray
    values: np.ndarray
    is_timed: bool = False
    memo: dict[Hashable, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, times: np.ndarray, values: np.ndarray, is_timed: bool = False) -> "Recording":
        """The readings in order, less the empty ones and those taken off the wrist."""
        order = np.argsort(times, kind="stable")
        order = order[~np.isnan(values[order])]
        times, values = times[order], values[order]
        worn = ~_off_the_wrist(times, values, is_timed)
        return cls(times[worn], values[worn], is_timed)

    def __repr__(self) -> str:
        return f"<{len(self.values):,} readings>"

    @property
    def usual_step(self) -> float:
        """The wait between readings for most of the time worn; NaN if there is none."""
        if "step" not in self.memo:
            self.memo["step"] = np.array(_usual_wait(np.diff(self.times)))
        return float(self.memo["step"])

    def at_steps(self, step: float) -> np.ndarray:
        """The mean reading at each step. A short gap holds the last one, and a long one is NaN."""
        slots = np.floor((self.times - self.times[0]) / step + 0.5)
        # Months between two spells of wear say no more than a gap as long as the spells.
        longest = 2 * len(slots) + LONGEST_FILL
        moves = np.minimum(np.diff(slots, prepend=0), longest).astype(np.int64)
        check_size(moves.sum(), _MOST_STEPS, "steps in one recording", "Check its times.")
        firsts = np.append(0, np.flatnonzero(moves))
        means = np.add.reduceat(self.values, firsts) / np.diff(firsts, append=len(moves))
        waits = np.append(moves[firsts[1:]], 1)
        held = np.where(waits <= LONGEST_FILL + 1, waits, 1)
        runs = np.column_stack([means, np.full(len(means), np.nan)])
        return np.repeat(runs.ravel(), np.column_stack([held, waits - held]).ravel())


def holds_series(column: pd.Series) -> bool:
    """Whether a column's cells are recordings, or arrays of evenly spaced readings."""
    if column.dtype != np.dtype(object):
        return False
    known = column.to_numpy()[:1]
    if pd.isna(known).any():
        known = column.dropna().to_numpy()
    return bool(len(known)) and isinstance(known[0], Recording | np.ndarray | list)


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A series column as each row's place among the distinct cells, and those cells."""
    cells = column.to_numpy(dtype=object)
    places, identities = pd.factorize(np.fromiter(map(id, cells), np.int64, len(cells)))
    distinct = np.empty(len(identities), dtype=object)
    distinct[places] = cells
    return places, distinct


def as_recording(cell: object, name: str) -> Recording | None:
    """A cell of a series column; None if it has no two readings at different times."""
    if not isinstance(cell, Recording):
        if pd.api.types.is_scalar(cell) and pd.isna(cell):
            return None
        values = np.asarray(cell)
        if values.ndim != 1 or values.dtype.kind not in "biuf" or np.isinf(values).any():
            raise DataError(
                f"Each cell of {name!r} must hold a series of finite numbers, or be empty. "
                "Make the column with join_series."
            )
        cell = Recording.of(np.arange(len(values), dtype=float), values.astype(float))
    return None if np.isnan(cell.usual_step) else cell


def read_clock(clock: pd.Series) -> tuple[np.ndarray, bool]:
    """Each row's time, and whether it is in seconds: plain numbers keep their unknown unit."""
    is_timed = clock.dtype.kind not in "iuf"
    moments = clock
    if is_timed and clock.dtype.kind != "m":
        moments = pd.to_datetime(clock, format="ISO8601", utc=True, errors="coerce")
        moments = moments - moments.min()
    moments = moments.dt.total_seconds() if is_timed else moments
    times = moments.to_numpy(dtype=float, na_value=np.nan)
    if not (len(times) and np.isfinite(times).all()):
        raise DataError(
            f"Every row needs a time in {clock.name!r}: a number, or text like 2025-03-01 08:30."
        )
    within_a_day = clock.dtype.kind == "m" and times.max() < 24 * _HOUR
    if within_a_day and (np.diff(times) < -12 * _HOUR).any():
        raise DataError(
            f"The times in {clock.name!r} seem to pass midnight. Give each its date, "
            "like 2025-03-01 08:30."
        )
    return times, is_timed


def _usual_wait(waits: np.ndarray) -> float:
    waits = np.sort(waits[waits > 0])
    if len(waits) < _FEW_WAITS:
        return waits[(len(waits) - 1) // 2] if len(waits) else np.nan
    # Weighing waits by their length keeps a burst of readings during exercise from setting the
    # step. Capping the longest tenth keeps the gaps from doing so.
    elapsed = np.cumsum(np.minimum(waits, waits[int(0.9 * len(waits))]))
    return waits[elapsed.searchsorted(elapsed[-1] / 2)]


def _off_the_wrist(times: np.ndarray, values: np.ndarray, is_timed: bool) -> np.ndarray:
    """The zeros of a signal that is otherwise far from zero, and runs of one value for hours."""
    off = np.zeros(len(values), dtype=bool)
    if len(pd.unique(values)) <= _MOST_CODES:
        return off
    least, median = np.quantile(values[values != 0], [0.01, 0.5])
    if least > median / 3 > 0:  # true of a pulse or a temperature, and not of counts
        off |= values == 0
    if is_timed:
        starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
        lengths = np.diff(starts, append=len(values))
        # A gap adds no time, or two nights of zeros with a day off between them would be one run.
        waits = np.diff(times, prepend=times[0])
        elapsed = np.cumsum(np.minimum(waits, LONGEST_FILL * _usual_wait(waits)))
        lasted = elapsed[starts + lengths - 1] - elapsed[starts]
        too_long = lasted >= np.where(values[starts] == 0, _STUCK_AT_ZERO, _STUCK)
        off |= np.repeat(too_long & (lengths >= _LEAST_STUCK_READINGS), lengths)
    return off
