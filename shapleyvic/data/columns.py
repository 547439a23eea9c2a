"""One column of any table, read as numbers or as labelled levels."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api import types

from shapleyvic.data.limits import MAX_ROWS, check_size
from shapleyvic.data.precision import as_typed
from shapleyvic.data.recordings import Recording, holds_series
from shapleyvic.data.spellings import (
    DASHES,
    MEASUREMENT,
    MISSING_SPELLINGS,
    NO_NUMBER,
    PLUS_SIGN,
    label_key,
    label_of,
)
from shapleyvic.errors import DataError, listing, unknown_name
from shapleyvic.notes import Levels, Names, Note


class _OtherTable(Protocol):
    """A polars or pyarrow table."""

    def to_pandas(self) -> pd.DataFrame: ...


TableLike: TypeAlias = pd.DataFrame | _OtherTable | Mapping[str, Any]
Patient: TypeAlias = TableLike | pd.Series  # one row
ColumnNames = str | int | Iterable[str | int]

# The start of a band, such as "<=20", "20-50", "(50, 65]" or "over $1,000".
_BAND = re.compile(
    r"(?P<below><|≤|under|below|less than|up to)?(?P<above>>|≥|over|above|more than)?[=(\[$€£ ]*"
    r"(?P<number>-?(\d{1,3}(,\d{3})+(?![\d\])])|\d*\.?\d+|inf\b))",
    re.IGNORECASE,
)
_MOST_NUMERIC_LABELS = 10
# AA, Aa and aa are three genotypes, not three spellings.
_GENOTYPE = re.compile(r"([a-z])\1", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """`values` holds numbers, or positions in `levels` for a factor; NaN is missing."""

    name: str
    values: np.ndarray
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    notes: tuple[Note, ...] = ()

    @cached_property
    def is_constant(self) -> bool:
        """Whether it has one value, but for rounding, or none."""
        seen = self.values[~np.isnan(self.values)]
        return bool(not len(seen) or np.ptp(seen) <= 1e-13 * np.abs(seen[0]))

    @property
    def is_tick_box(self) -> bool:
        """Whether it has one value and blanks, which may stand for "no"."""
        return bool(self.is_constant and 0 < np.isnan(self.values).sum() < len(self.values))

    def take(self, rows: np.ndarray) -> "Column":
        """Some of the rows, without the levels that they lack."""
        if len(rows) == len(self.values):
            return self
        values = self.values[rows]
        if self.levels is None:
            return replace(self, values=values)
        present = np.isin(np.arange(len(self.levels)), values)
        levels = tuple(level for level, seen in zip(self.levels, present, strict=True) if seen)
        return replace(self, values=recode(values, np.cumsum(present) - 1), levels=levels)


def labels_note(kind: str, template: str, column: str, labels: Iterable[str]) -> Note:
    """A note that begins with a column's name, and has some of its `{labels}`."""
    levels = Levels(column, tuple(labels))
    return Note(kind, "{name:bare}: " + template, name=Names.of(column), labels=levels)


def as_frame(data: Patient) -> pd.DataFrame:
    """A pandas view, with text column names, of a pandas, polars or pyarrow table or one row."""
    if isinstance(data, pd.Series):
        data = pd.DataFrame([data.to_dict()], index=[data.name]).infer_objects()
    elif isinstance(data, dict):
        one_row = all(types.is_scalar(x) or isinstance(x, Recording) for x in data.values())
        try:
            data = pd.DataFrame([data] if one_row else data)
        except ValueError as error:
            raise DataError(f"That is no table: {error}. Give every column each row.") from error
    elif not isinstance(data, pd.DataFrame):
        import narwhals

        table = narwhals.from_native(data, eager_only=True, pass_through=True)
        if not isinstance(table, narwhals.DataFrame):
            raise DataError(
                f"Expected a pandas, polars or pyarrow table, not a {type(data).__name__}. "
                "Read a file with sv.read_table(path)."
            )
        data = table.to_pandas()
    check_size(len(data), MAX_ROWS, "rows", "Analyse a random sample.")
    names = data.columns
    # A new index of text is slow to make, and slow to find its first name in.
    is_text = names.dtype == "str" and not names.hasnans and names.name is None
    return data.set_axis(names if is_text else [str(name) for name in names], axis=1)


def as_list(given: Any) -> list[Any]:
    """One value or several, as a list."""
    return list(given) if pd.api.types.is_list_like(given) else [given]


def as_names(names: object) -> list[str]:
    """One column name or several, as a list of text without repeats."""
    if names is None:
        return []
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(dict.fromkeys(map(str, names)))
    return [str(names)]


def pick(frame: pd.DataFrame, name: str) -> pd.Series:
    """The one column of that name."""
    if name not in frame.columns:
        raise unknown_name(name, frame.columns)
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        raise DataError(
            f"{column.shape[1]} columns are named {name!r}. Rename or remove the repeats."
        )
    return column


def recode(codes: np.ndarray, replacements: ArrayLike) -> np.ndarray:
    """Replace each level's code; missing values stay missing."""
    table = np.append(np.asarray(replacements, dtype=float), np.nan)
    return table.take(np.where(np.isnan(codes), -1, codes).astype(np.intp))


def as_floats(numbers: pd.Series) -> np.ndarray:
    """A column of numbers or flags, with a quiet NaN where a value is missing."""
    if isinstance(numbers.dtype, np.dtype) and numbers.dtype.kind in "iub":
        return numbers.to_numpy(float)  # They lack no value, but pandas would look for one.
    values = numbers.to_numpy(float, na_value=np.nan)
    # R's NA is a signalling NaN, at which all arithmetic warns.
    missing = np.isnan(values)
    return np.where(missing, np.nan, values) if missing.any() else values


def unboxed(series: pd.Series) -> pd.Series:
    """Python objects in the dtype that they share, though None, NA or Decimal be among them."""
    if series.dtype != np.dtype(object) and series.dtype.type is not Decimal:
        return series
    series = series.astype(object).infer_objects()
    if series.dtype != np.dtype(object):
        return series
    numeric = ("integer", "floating", "mixed-integer-float", "decimal")
    if types.infer_dtype(series) in numeric:
        return series.where(series.notna(), np.nan).astype(float)
    return series


def read_column(
    series: pd.Series, categorical: bool | None = None, known: Sequence[str] = ()
) -> Column:
    """Read a column as a factor, as numbers, or (`None`) as whichever its contents are.

    With the `known` levels of the training rows, spellings are left for `match_labels` to merge,
    so that a row's level does not depend on the rows that come with it.
    """
    series = unboxed(series)
    name, dtype = str(series.name), series.dtype
    if dtype.kind == "m":
        series = series / pd.Timedelta(days=1)
    elif dtype.kind in "Mc":
        raise DataError(
            f"Column {name!r} holds {'dates' if dtype.kind == 'M' else 'complex numbers'}. "
            "Turn it into plain numbers, such as days since baseline, or leave it out."
        )
    if series.dtype.kind in ("iufb" if categorical is False else "iuf") and not categorical:
        values = as_floats(series)
        return _finite(Column(name, as_typed(values) if series.dtype.kind == "f" else values))
    factor = _read_factor(series, known)
    if categorical or (categorical is None and isinstance(dtype, pd.CategoricalDtype)):
        return factor
    numbers = _parse_numbers(factor.levels or (), booleans=categorical is False)
    if categorical is None and _mostly_numbers(factor, numbers):
        _check_codes_stay_apart(factor)
    elif categorical is None:
        if np.isfinite(numbers).sum() <= max(2, len(numbers) / 2):
            return factor
        text = (
            "the column is text, so {labels:12} count as labels. "
            "If they are amounts, make it a column of numbers."
        )
        note = labels_note("text", text, name, factor.levels or ())
        return replace(factor, notes=(*factor.notes, note))
    return _finite(_as_numbers(factor, as_typed(numbers)))


def _finite(column: Column) -> Column:
    # Far below the largest float, so that squares and their sums stay finite too.
    huge = np.abs(column.values) > 1e100
    if huge.any():
        raise DataError(
            f"Column {column.name!r} holds infinite or absurdly large values ({huge.sum():,}, such "
            f"as {column.values[huge][0]:g}). Replace them with real values or with missing."
        )
    return column


def _parse_numbers(labels: Sequence[str], booleans: bool = False) -> np.ndarray:
    texts = [label_key(label) for label in labels] if booleans else list(labels)
    return np.asarray(pd.to_numeric(np.array(texts, dtype=object), errors="coerce"), float)


def _read_factor(series: pd.Series, known: Sequence[str]) -> Column:
    name = str(series.name)
    if holds_series(series):
        raise DataError(
            f"Column {name!r} holds lists or series. Give each cell one value, or use a "
            "SeriesClassifier."
        )
    cells = series.array
    declared = isinstance(cells, pd.Categorical)
    if isinstance(cells, pd.Categorical):
        codes, raw = cells.codes.astype(np.intp), cells.categories
    else:
        try:
            codes, raw = pd.factorize(series)
        except (TypeError, NotImplementedError) as error:
            raise DataError(
                f"Column {name!r} holds lists or other containers. Give each cell one value."
            ) from error
    counts = np.bincount(codes + 1, minlength=len(raw) + 1)[1:].tolist()
    labels = [label_of(value) for value in raw.tolist()]
    blanks = MISSING_SPELLINGS - {level.casefold() for level in known}
    if not DASHES.isdisjoint(labels) and any(re.match(PLUS_SIGN, x) for x in (*labels, *known)):
        blanks -= DASHES
    keep_case = declared or bool(known) or _are_genotypes(labels)
    spellings: dict[str, list[int]] = {}
    for position, label in enumerate(labels):
        if counts[position] and label.casefold() not in blanks:
            spellings.setdefault(label if keep_case else label_key(label), []).append(position)
    groups = list(spellings.values())
    levels = [labels[min(group, key=lambda at: (-counts[at], labels[at]))] for group in groups]
    order = range(len(levels)) if declared else _natural_order(levels)
    new_codes = np.full(len(raw) + 1, np.nan)
    for code, position in enumerate(order):
        new_codes[groups[position]] = code
    notes = []
    if merged := [levels[at] for at in order if len(groups[at]) > 1]:
        text = "spellings that differ in case or spaces count as {labels}."
        notes.append(labels_note("spellings", text, name, merged))
    if absent := [
        label for at, label in enumerate(labels) if label and counts[at] and np.isnan(new_codes[at])
    ]:
        notes.append(_missing_note(name, sorted(absent)))
    return Column(
        name,
        new_codes.take(codes),
        tuple(levels[position] for position in order),
        ordered=isinstance(cells, pd.Categorical) and bool(cells.ordered),
        notes=tuple(notes),
    )


def _missing_note(name: str, labels: list[str]) -> Note:
    return labels_note("missing label", "{labels} counts as missing.", name, labels)


def _are_genotypes(labels: list[str]) -> bool:
    pairs = all(_GENOTYPE.fullmatch(x) or x.casefold() in MISSING_SPELLINGS for x in labels)
    return pairs and any(_GENOTYPE.fullmatch(x) and x[0] != x[1] for x in labels)


def _natural_order(levels: list[str]) -> list[int]:
    """Numbers and bands from the lowest, then words by the alphabet."""
    numbers = _parse_numbers(levels)

    def place(at: int) -> tuple[float, int, str, str]:
        start, side = numbers[at], 0
        if np.isnan(start):
            start = np.inf
            if band := _BAND.match(levels[at]):
                start = float(band["number"].replace(",", ""))
                side = -1 if band["below"] else 2 if band["above"] else 1
        return start, side, levels[at].casefold(), levels[at]

    return sorted(range(len(levels)), key=place)


def _mostly_numbers(factor: Column, numbers: np.ndarray) -> bool:
    """A few whole numbers among labels are codes; many, or fractions, are measurements."""
    levels = factor.levels or ()
    numeric = np.array([bool(re.fullmatch(MEASUREMENT, x)) for x in levels])
    numeric = numeric.astype(bool) | ~np.isnan(numbers)
    plain = numbers[np.isfinite(numbers)]
    many = numeric.sum() > _MOST_NUMERIC_LABELS or (len(plain) > 2 and (plain % 1 != 0).any())
    return bool(many and numeric.mean() >= 0.5)


def _check_codes_stay_apart(factor: Column) -> None:
    """As diagnoses, "0389" and "389" differ; as amounts they do not."""
    levels = set(factor.levels or ())
    for code in factor.levels or ():
        if re.match(r"0+[1-9]", code) and code.lstrip("0") in levels:
            raise DataError(
                f"Column {factor.name!r} holds both {code!r} and {code.lstrip('0')!r}. If they are "
                "different codes, list the column as categorical; if amounts, remove the zeros."
            )


def _as_numbers(factor: Column, numbers: np.ndarray) -> Column:
    words = [x for x, number in zip(factor.levels or (), numbers, strict=True) if np.isnan(number)]
    if strays := [word for word in words if word.casefold() not in NO_NUMBER]:
        raise DataError(
            f"Column {factor.name!r} should hold numbers but has {listing(strays, 3)}. Replace "
            "such values with a number or leave them empty; if they are labels, list the column "
            "as categorical."
        )
    notes = (_missing_note(factor.name, words),) if words else ()
    return Column(factor.name, recode(factor.values, numbers), notes=factor.notes + notes)
