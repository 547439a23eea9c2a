"""Text cells: padding, spellings of missing, and numbers as people write them.

The work is done on each column's distinct values, in Arrow.
"""

import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shapleyvic.data.spellings import DASHES, MISSING_SPELLINGS, PLUS_SIGN
from shapleyvic.errors import DataError
from shapleyvic.notes import Names, Note


def _written_with(mark: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+"
    return rf"^[+-]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"


_NUMBER = {".": _written_with(".", ", '’"), ",": _written_with(",", ". '’")}
ANY_NUMBER = re.compile("|".join(_NUMBER.values()))
_PADDING = " \t\r\n\x00\u00a0\u200b\u202f\u3000\ufeff"
_UNIT = r"^[$€£¥] ?| ?[%$€£]$"
_TWO_CODES = r"^\d(,\d)?$"
# "0389" and "038.9" are diagnoses, and other ones than "389" and "38.9".
ZERO_LED_CODE = r"^ *0(\d+|\d\d\.\d+) *$"
# As a spreadsheet, Python or pandas writes one. "1:40" could be hours, minutes or a titre.
_DURATION = (
    r"^(?:(?P<days>-?\d{1,6}) days?,? )?(?P<sign>[+-]?)"
    r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)$"
)
ISO_DATE = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?$"
_FLAG = r"^(TRUE|True|true|FALSE|False|false)$"
_SAMPLE = 100


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern)


def _any(flags: pa.Array) -> bool:
    return bool(pc.any(flags).as_py())


def _all(flags: pa.Array) -> bool:
    return bool(pc.all(flags, min_count=0).as_py())


@dataclass
class Spellings:
    """The distinct values of a text column, trimmed and with missing ones as nulls."""

    texts: pa.Array

    @classmethod
    def of(cls, distinct: pa.Array) -> "Spellings":
        """Tidy the values as they stand in the file."""
        texts = pc.utf8_trim(distinct, _PADDING)
        signs = DASHES if _any(_matches(texts, PLUS_SIGN)) else frozenset()
        missing = pc.is_in(pc.utf8_lower(texts), pa.array([*MISSING_SPELLINGS - signs]))
        return cls(pc.if_else(missing, None, texts))

    @cached_property
    def bare(self) -> pa.Array:
        """With plain digits, spaces and minus signs, and without a unit that all values share."""
        texts = self.texts
        if not _all(pc.string_is_ascii(texts)):
            texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-")
        units = pc.drop_null(pc.extract_regex(texts, f"(?P<unit>{_UNIT})"))
        if (
            len(units) == len(texts) - texts.null_count
            and len(pc.unique(pc.utf8_trim(units.field(0), " "))) == 1
        ):
            return pc.replace_substring_regex(texts, _UNIT, "")
        return texts

    @cached_property
    def fits(self) -> dict[str, pa.Array]:
        """For each decimal mark, which values are numbers if that is the mark."""
        return {mark: _matches(self.bare, pattern) for mark, pattern in _NUMBER.items()}

    @cached_property
    def numeric(self) -> pa.Array:
        """Which values are numbers under either mark."""
        return pc.or_(*self.fits.values())

    @cached_property
    def ambiguous(self) -> pa.Array:
        """Which values, such as "1,234", are another number under each mark."""
        return pc.and_(pc.and_(*self.fits.values()), _matches(self.bare, "[.,]"))

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that these values prove to be in use."""
        point, comma = self.fits.values()
        proofs = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
        return {mark for mark, proof in proofs.items() if _any(proof)}

    @property
    def mostly_numbers(self) -> bool:
        """Whether this is a column of numbers, perhaps with a few stray words."""
        return (pc.mean(self.numeric).as_py() or 0) >= 0.5

    def standard(self, name: str, marks: set[str]) -> pa.Array:
        """The values with each number as Python writes it; `marks` decides ambiguous ones."""
        if len(marks) != 1 and _any(self.ambiguous):
            example = self.texts.filter(self.ambiguous)[0].as_py()
            raise DataError(
                f"In column {name!r}, the mark in {example!r} may set off decimals or thousands. "
                "Name the decimal mark with --decimal . or --decimal , (in Python, decimal=)."
            )
        point, comma = self.fits.values()
        with_comma = comma if marks == {","} else pc.and_not(comma, point)
        digits = pc.if_else(
            with_comma,
            pc.replace_substring(pc.replace_substring(self.bare, ".", ""), ",", "."),
            pc.replace_substring(self.bare, ",", ""),
        )
        return pc.if_else(
            self.numeric, pc.replace_substring_regex(digits, "[ '’+]", ""), self.texts
        )


def tidy(
    table: pa.Table,
    decimal: str | None,
    notes: list[Note],
    likely_mark: str | None = None,
    skip: Container[int] = (),
) -> pa.Table:
    """Trim text columns, blank their missing values, and turn those that hold numbers to numbers.

    `decimal` is the user's word on the mark; `likely_mark` is what the rest of the file suggests.
    A column with a stray word stays text, for the analysis to judge if it uses that column.
    The columns at the positions in `skip` are known to be tidy.
    """
    # A clock time is the duration since midnight, so that 23:00:00 and 25:00:00 are of one kind.
    columns = [x.cast(pa.string()) if pa.types.is_time(x.type) else x for x in table.columns]
    distinct = {
        position: pc.unique(column)
        for position, column in enumerate(columns)
        if pa.types.is_string(column.type) and position not in skip
    }
    spellings = {position: Spellings.of(values) for position, values in distinct.items()}
    file_marks = {likely_mark} if likely_mark else set()
    file_marks = file_marks.union(*(s.marks for s in spellings.values() if s.mostly_numbers))
    for position, spelt in spellings.items():
        name, values = table.field(position).name, spelt.texts
        may_list_codes = "," in spelt.marks and "." in file_marks and decimal != ","
        if may_list_codes and _all(_matches(values, _TWO_CODES)):
            notes.append(
                Note(
                    "lists of codes",
                    "Column {name} is read as lists of codes, such as '1,2'. "
                    "If those are decimal commas, pass --decimal , (in Python, decimal=',').",
                    name=Names.of(name),
                )
            )
        elif spelt.mostly_numbers or values.null_count == len(values):
            values = spelt.standard(name, {decimal} if decimal else spelt.marks or file_marks)
            if _all(spelt.numeric) and not _are_codes(values):
                whole = _all(_matches(values, r"^-?\d{1,18}$"))
                values = values.cast(pa.int64() if whole else pa.float64())
        else:
            values = _times_or_flags(values)
        if not values.equals(distinct[position]):
            columns[position] = values.take(pc.index_in(columns[position], distinct[position]))
    return pa.table(columns, names=table.column_names)


def _are_codes(numbers: pa.Array) -> bool:
    return _any(_matches(numbers, ZERO_LED_CODE)) and _all(_matches(numbers, r"^\d+(\.\d+)?$"))


def _times_or_flags(texts: pa.Array) -> pa.Array:
    """Durations, dates or flags, where every value is one; otherwise the same text."""

    def all_match(pattern: str) -> bool:
        return _all(_matches(texts[:_SAMPLE], pattern)) and _all(_matches(texts, pattern))

    if all_match(_DURATION):
        parts = pc.extract_regex(texts, _DURATION).flatten()
        days, sign, *clock = (pc.if_else(pc.equal(part, ""), "0", part) for part in parts)
        hours, minutes, seconds, days = (
            part.cast(pa.float64()).to_numpy(zero_copy_only=False) for part in (*clock, days)
        )
        signs = np.where(pc.fill_null(pc.equal(sign, "-"), False), -1, 1)
        seconds = 86_400 * days + signs * (3600 * hours + 60 * minutes + seconds)
        return pa.array((seconds * 1e6).round().astype("timedelta64[us]"), from_pandas=True)
    if all_match(ISO_DATE):
        with suppress(pa.ArrowInvalid):  # Such as 30 February.
            return texts.cast(pa.timestamp("us"))
    return texts.cast(pa.bool_()) if all_match(_FLAG) else texts


def to_frame(table: pa.Table) -> pd.DataFrame:
    """The table in pandas, where a column with no values holds NaN."""
    columns = [
        column.cast(pa.float64()) if pa.types.is_null(column.type) else column
        for column in table.columns
    ]
    # Arrow mixes up the types of columns that share a name.
    numbered = pa.table(columns, names=[str(position) for position in range(len(columns))])
    frame = numbered.to_pandas(date_as_object=False, use_threads=False)
    return frame.set_axis(table.column_names, axis="columns")
