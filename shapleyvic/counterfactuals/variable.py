"""A variable that a counterfactual may change, and its values to and from a table.

A value is held as one float: the number itself, or a level's position.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapleyvic.data.columns import pick, read_column
from shapleyvic.data.extremes import Span
from shapleyvic.data.recordings import distinct_cells
from shapleyvic.data.spellings import MISSING_SPELLINGS, match_labels
from shapleyvic.errors import DataError, listing, unknown_name


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    low: float  # A change stays between `low` and `high` by default.
    high: float
    step: float = 1.0  # A change lands on a multiple of this.
    minimum: float = np.nan  # Of a number, in the data.
    maximum: float = np.nan
    extent: float = 1.0  # The range that Gower distance divides by.
    levels: pd.Index | None = None  # Of a factor.
    choices: np.ndarray | None = None  # The only values to change to, for a factor or sparse codes.
    ordered: bool = True
    missing_codes: tuple[float, ...] = ()  # Values that stand for "not recorded".
    span: Span | None = None  # Of a number, in the data.
    is_graded: bool = False  # A factor whose distance counts the steps between its levels.
    has_lone_zero: bool = False  # Zero lies far below the other numbers, as a code or as "none".
    is_flag: bool = False  # Says whether another variable is missing.
    is_stratum: bool = False  # Chooses a Cox model's baseline, and so has no effect to act on.
    indicators: tuple[str, ...] = ()  # The 0/1 columns that spell this factor, if it has no column.
    dtype: type = float

    @property
    def columns(self) -> tuple[str, ...]:
        return self.indicators or (self.name,)

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """The values of a table's rows; NaN where missing."""
        if self.indicators:
            return self._encode_indicators(table)
        if self.levels is None:
            return numbers_in(pick(table, self.name))
        return self.level_positions(pick(table, self.name))

    def level_positions(self, labels: pd.Series) -> np.ndarray:
        assert self.levels is not None
        codes, found = pd.factorize(labels.array)
        place = {level: value for value, level in enumerate(self.levels)}
        values = [place[label] if label in place else self._respelt(label) for label in found]
        return np.array([*values, np.nan])[codes]

    def positions_of(self, labels: list[Any]) -> np.ndarray:
        """The positions of the levels that a rule names."""
        assert self.levels is not None
        positions = self.level_positions(pd.Series(labels, dtype=object))
        if np.isnan(positions).any():
            raise DataError(
                f"Give {self.name!r} a list of its levels, from {listing(self.levels)}."
            )
        return positions

    def positions_in(self, other: "Variable") -> np.ndarray:
        """Another factor's position for each of this one's levels; -1 where it lacks the level."""
        assert self.levels is not None and other.levels is not None
        return match_labels(self.levels, [str(level) for level in other.levels])

    def _respelt(self, label: object) -> float:
        assert self.levels is not None
        value = match_labels([label], [str(level) for level in self.levels])[0]
        if value < 0 and str(label).strip().casefold() not in MISSING_SPELLINGS:
            raise unknown_name(label, self.levels, f"level of {self.name!r} called")
        return value if value >= 0 else np.nan

    def decode(self, values: np.ndarray) -> dict[str, Any]:
        """The column, or columns, that hold these values."""
        if self.indicators:
            return {n: (values == i).astype(self.dtype) for i, n in enumerate(self.indicators)}
        if self.levels is None:
            whole = self.dtype is int and not np.count_nonzero(values != np.rint(values))
            return {self.name: values.astype(int) if whole else values}
        codes = np.fmax(values, -1).astype(int)
        labels = self.levels.array.take(codes, allow_fill=True)
        # Left to itself, pandas would turn objects into text, for the model to turn back.
        return {
            self.name: pd.Series(labels, dtype=object)
            if self.levels.dtype == np.dtype(object)
            else labels
        }

    def label(self, value: float) -> Any:
        """One value as the user would write it."""
        if self.levels is not None:
            return self.levels[int(value)]
        return int(value) if value.is_integer() else float(value)

    def _encode_indicators(self, table: pd.DataFrame) -> np.ndarray:
        assert self.levels is not None
        on = np.column_stack([numbers_in(table[name]) for name in self.indicators])
        values = switched_on(on)
        if not np.isin(on, (0, 1)).all() or on.sum(1).max() > 1 or values.max() >= len(self.levels):
            raise DataError(
                f"The columns {', '.join(self.indicators)} spell one factor: "
                "set one of them to 1 and the others to 0."
            )
        return values


@dataclass(frozen=True, eq=False)
class SeriesVariable(Variable):
    """A wearable's series, which never changes. Its value is a place in `cells`, which grows as
    patients are met, and its infinite extent keeps that number out of every distance."""

    cells: list[object] = field(default_factory=list)

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        places, distinct = distinct_cells(pick(table, self.name))
        known = {id(cell): at for at, cell in enumerate(self.cells)}
        self.cells.extend(cell for cell in distinct if id(cell) not in known)
        known = {id(cell): at for at, cell in enumerate(self.cells)}
        return np.array([known[id(cell)] for cell in distinct], dtype=float)[places]

    def decode(self, values: np.ndarray) -> dict[str, Any]:
        cells = np.fromiter(self.cells, object, len(self.cells))
        return {self.name: pd.Series(cells[values.astype(int)], dtype=object)}


def numbers_in(column: pd.Series) -> np.ndarray:
    return read_column(column, categorical=False).values


class Numbers(NamedTuple):
    """A column of numbers, and whether the table holds them as `int` or as `float`."""

    values: np.ndarray
    dtype: type


def plain_numbers(table: pd.DataFrame, names: Collection[str]) -> dict[str, Numbers]:
    """Those of the columns that NumPy holds as numbers, read at once: pandas is slow to give each.

    A table with a fault gives none, so that reading them singly names the column.
    """
    wanted, columns, dtypes = set(names), table.columns.tolist(), table.dtypes.tolist()
    places = [
        at
        for at, (name, dtype) in enumerate(zip(columns, dtypes, strict=True))
        if name in wanted and isinstance(dtype, np.dtype) and dtype.kind in "iuf"
    ]
    if not places or len(set(columns)) < len(columns):
        return {}
    block = (table if len(places) == len(columns) else table.take(places, axis=1)).to_numpy(float)
    try:
        values = numbers_in(pd.Series(block.T.ravel(), copy=False)).reshape(len(places), len(table))
    except DataError:
        return {}
    return {
        columns[at]: Numbers(column, float if dtypes[at].kind == "f" else int)
        for at, column in zip(places, values, strict=True)
    }


def switched_on(indicators: np.ndarray) -> np.ndarray:
    """The position of each row's 1, or the one after the last if it has none."""
    return np.where(indicators.any(axis=1), indicators.argmax(axis=1), indicators.shape[1]) * 1.0
