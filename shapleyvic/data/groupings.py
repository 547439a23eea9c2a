"""How a column's labels divide the rows, and which other columns never vary within them.

Nothing here reads the order of the rows: a table sorted by a measurement has runs of equal values,
as one sorted by patient has, and a shuffled one has neither.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtr, fdtrc

from shapleyvic.data.columns import as_floats, unboxed
from shapleyvic.data.spellings import MEASUREMENT, MISSING_SPELLINGS, label_of

NEARLY_UNIQUE = 0.9  # a few rows are always entered twice
FEWEST_LABELS = 5  # below it, a "patient" column more likely says in- or outpatient
_SAMPLE = 200
_TOO_EVEN = 0.001  # the chance that a measurement's values would be as equally common
_PARTS = 5  # A bell-shaped measurement has about 5% of its rows in each outer fifth of its values.
_MOST_TURNS = 2  # of a band, a power or a score that is computed from a measurement
_SCREEN_ROWS = 2000
_TOO_ALIKE = 0.001  # the chance that a measurement's rows would be as alike in some column
_LEAST_RATIO = 1.5  # of variances, which three rows each reach at a correlation of 0.15
_FEWEST_UNUSUAL = 20  # rows; with fewer, as in a rare flag, the F test does not hold


@dataclass(frozen=True)
class Labels:
    """Each row's code, which is -1 for a blank, and the `distinct` labels that are coded."""

    codes: np.ndarray
    distinct: pd.Index

    @classmethod
    def of(cls, series: pd.Series) -> "Labels":
        """Fractions, flags and dates have no labels."""
        series = unboxed(series)
        if series.dtype.kind in "bmMc":
            return NO_LABELS
        if series.dtype.kind == "f":
            values = as_floats(series)
            if not np.array_equal(values, np.rint(values), equal_nan=True):
                return NO_LABELS
        codes, distinct = codes_of(series)
        if series.dtype.kind in "iuf":
            return cls(codes, distinct)
        texts = distinct if distinct.dtype == "str" else distinct.astype(object).map(label_of)
        kept = ~texts.astype("str").str.strip().str.lower().isin(MISSING_SPELLINGS)
        return cls(np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes], distinct[kept])

    @property
    def count(self) -> int:
        return len(self.distinct)

    @cached_property
    def rows_each(self) -> float:
        return np.count_nonzero(self.codes >= 0) / max(self.count, 1)

    @property
    def nearly_unique(self) -> bool:
        return self.rows_each * NEARLY_UNIQUE < 1

    @cached_property
    def sample(self) -> list[str]:
        return [label_of(value) for value in some_of(self.distinct)]

    def share(self, pattern: str | re.Pattern[str]) -> float:
        """The share of the labels that match."""
        return sum(bool(re.fullmatch(pattern, x)) for x in self.sample) / max(len(self.sample), 1)

    @property
    def are_numbers(self) -> bool:
        return self.distinct.dtype.kind in "iuf" or self.share(MEASUREMENT) > 0.5

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each label as a number; empty unless they are all written as whole numbers."""
        if self.distinct.dtype.kind in "iuf":
            return self.distinct.to_numpy(float)
        if not all(map(str.isdecimal, self.sample)):
            return np.empty(0)
        numbers = np.asarray(pd.to_numeric(self.distinct.astype(object), errors="coerce"), float)
        return np.empty(0) if np.isnan(numbers).any() else numbers

    @cached_property
    def are_consecutive(self) -> bool:
        """Whether they are whole numbers from 0 up that mostly rise by one."""
        if len(self.numbers) < FEWEST_LABELS or self.numbers.min() < 0:
            return False
        return bool(np.median(np.diff(np.sort(self.numbers))) == 1)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=self.count + 1)[1:]

    @property
    def are_balanced(self) -> bool:
        """Whether their numbers of rows differ less than by chance, as planned visits do."""
        repeats = self._sizes - 1
        dispersion = self.count * repeats.var() / (repeats.mean() or 1)
        return bool(chdtr(self.count - 1, dispersion) < _TOO_EVEN)

    @property
    def start_as_numbering(self) -> bool:
        """Whether numbers start near 1, or as 101 and 2400 do."""
        first = self.numbers.min()
        return bool(first <= max(1, self.count / _PARTS) or first % 100 == 1 or first >= 1000)

    @property
    def have_no_tails(self) -> bool:
        """Whether numbers do not thin out at either end, as a measurement's do."""
        parts = np.array_split(self._sizes[np.argsort(self.numbers)], _PARTS)
        return bool(min(part.mean() for part in parts) > self.rows_each / 2)

    @property
    def skip_few(self) -> bool:
        """Whether few numbers are absent between the first and the last."""
        return bool((np.ptp(self.numbers) + 1) * NEARLY_UNIQUE <= self.count)

    def fix(self, other: pd.Series) -> bool:
        """Whether another column has one value within each label, and not by luck."""
        values, distinct = codes_of(other)
        if len(distinct) == self.count and other.dtype.kind != "f":
            return False  # the same labels in another spelling
        seen = (self.codes >= 0) & (values >= 0)
        groups, values = self.codes[seen], values[seen]
        own = np.zeros(self.count, dtype=values.dtype)
        own[groups] = values
        if not len(values) or (own[groups] != values).any():
            return False
        # A rare flag, or a column that is filled in once for each label, is fixed by luck.
        repeats = np.bincount(own, np.maximum(np.bincount(groups, minlength=self.count) - 1, 0))
        return bool(repeats.sum() - repeats.max() >= FEWEST_LABELS)

    def scatter(self, fixed: pd.Series) -> bool:
        """Whether a column that numbers `fix` goes to and fro along them, as sex does."""
        values, distinct = codes_of(fixed)
        seen = (self.codes >= 0) & (values >= 0)
        own = np.full(self.count, -1)
        own[self.codes[seen]] = values[seen]
        along = own[np.argsort(self.numbers)]
        along = along[along >= 0]
        if distinct.dtype.kind not in "iuf":
            returns = np.count_nonzero(np.diff(along)) + 1 - len(np.unique(along))
            return bool(returns > _MOST_TURNS)
        steps = np.sign(np.diff(distinct.to_numpy(float)[along]))
        return bool(np.count_nonzero(np.diff(steps[steps != 0])) > _MOST_TURNS)

    def chance_of_likeness(self, other: pd.Series) -> float:
        """The p-value that rows with one number are no more alike than those with the next.

        A column follows a measurement smoothly, but jumps from one patient to the next. So each
        number's mean rank is compared with its two neighbours', by an F test.
        """
        values, distinct = codes_of(other)
        seen = (self.codes >= 0) & (values >= 0)
        if not seen.any() or (distinct.dtype.kind not in "iuf" and len(distinct) > 2):
            return 1.0
        values = values[seen]
        if distinct.dtype.kind in "iuf":
            values = distinct.argsort().argsort()[values]
        groups = np.unique(self.numbers[self.codes[seen]], return_inverse=True)[1]
        sizes = np.bincount(groups)
        means = np.bincount(groups, values) / sizes
        within, spare = np.sum((values - means[groups]) ** 2), len(values) - len(sizes)
        is_rare = len(values) - np.bincount(values).max() < _FEWEST_UNUSUAL
        if is_rare or len(sizes) < FEWEST_LABELS or not within:
            return 1.0
        jumps = np.diff(means, 2) ** 2 / np.convolve(1 / sizes, [1, 4, 1], "valid")
        ratio = jumps.mean() / (within / spare)
        # Neighbouring jumps overlap, so that they are worth half as many independent ones.
        return float(fdtrc(len(jumps) / 2, spare, ratio)) if ratio > _LEAST_RATIO else 1.0


NO_LABELS = Labels(np.zeros(0, dtype=int), pd.Index([]))


class Companions:
    """A table's columns, which tell what labels stand for. Only the `fixable` count as fixed."""

    def __init__(self, frame: pd.DataFrame, fixable: Collection[str] | None = None) -> None:
        self.whole = frame
        self._frame = frame if fixable is None else frame[list(fixable)]

    @cached_property
    def _first_rows(self) -> np.ndarray:
        """(columns, rows) of codes. A contradiction in them only saves reading the rest."""
        first = self._frame.iloc[:_SCREEN_ROWS]
        return np.array([codes_of(series)[0] for _, series in first.items()])

    def fixed_by(self, labels: Labels, but: object) -> list[pd.Series]:
        """The columns that the labels `fix`, but for the one of that name."""
        codes = labels.codes[:_SCREEN_ROWS]
        rows = np.flatnonzero(codes >= 0)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        pairs = np.array([rows[:-1], rows[1:]])[:, np.diff(codes[rows]) == 0]
        left = np.flatnonzero(self._frame.columns != but)
        for some in np.split(pairs, [8, 64], axis=1):
            if len(left):
                one, other = (self._first_rows[np.ix_(left, each)] for each in some)
                left = left[((one == other) | (one < 0) | (other < 0)).all(axis=1)]
        return [x for at in left if labels.fix(x := unboxed(self._frame.iloc[:, at]))]

    def are_alike(self, labels: Labels) -> bool:
        """Whether the rows of each number resemble each other in some column, as a patient's do."""
        level = _TOO_ALIKE / self.whole.shape[1]
        return any(labels.chance_of_likeness(unboxed(x)) < level for _, x in self.whole.items())


def codes_of(series: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """As `pandas.factorize`. Cells that hold lists count as missing."""
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError):
        return np.full(len(series), -1), pd.Index([])
    return codes, pd.Index(distinct)


def some_of(distinct: pd.Index) -> pd.Index:
    """Enough of a column's distinct values to tell their kind, evenly along the alphabet."""
    if len(distinct) <= _SAMPLE:
        return distinct
    order = (distinct if distinct.dtype.kind in "iuf" else distinct.astype("str")).argsort()
    return distinct[order[np.linspace(0, len(order) - 1, _SAMPLE).astype(int)]]
