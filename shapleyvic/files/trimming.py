"""Leaving out what is no patient: empty rows, repeated headers, totals, footnotes, row numbers."""

import math
import re
from functools import reduce
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shapleyvic.data.spellings import MISSING_SPELLINGS
from shapleyvic.files.cells import ANY_NUMBER, ISO_DATE
from shapleyvic.files.layout import BEYOND_LIMIT, SAMPLE_ROWS, is_known
from shapleyvic.notes import Note

_TOTAL = r"(?i)^(grand |sub-?)?(totals?|sum|summe|gesamt)\W*$"
_AVERAGE = r"(?i)^(mean|average|median)\W*$"
# These could be a patient's initials or level, so they count only beside a clearer summary.
_STATISTIC = r"(?i)^(n|count|sd|se|iqr|std?\.? ?dev|min(imum)?|max(imum)?|range)\W*$"
_TEXT, _REMARK, _WORD = "a sentence in one cell", "words in place of values", "a lone word"
_IDENTIFIER = re.compile(r"[^\W\d]*[-_]?\d[\w-]*")


def trim(table: pa.Table, notes: list[Note]) -> pa.Table:
    """The patients' rows, in the columns that hold something. Each column gets a name."""
    n_below_gap = 0
    if all(column.null_count for column in table.columns):
        filled = reduce(pc.or_, map(pc.is_valid, table.columns))
        if not pc.all(filled).as_py():
            table = table.filter(filled)
            gaps = np.flatnonzero(np.diff(np.flatnonzero(filled.to_numpy())) > 1)
            n_below_gap = len(table) - 1 - int(gaps[-1]) if len(gaps) else 0
    if table.num_columns > 1:
        table = _without_footer(_without_headers(table, notes), n_below_gap, notes)
        table = _without_subtotals(table, notes)
    # Rows are often sorted by outcome, so their numbers must not become a predictor.
    kept = {
        position: name or f"column {position + 1}"
        for position, (name, column) in enumerate(
            zip(table.column_names, table.columns, strict=True)
        )
        if name or (column.null_count < len(column) and not (position == 0 and _is_key(column)))
    }
    return table.select(list(kept)).rename_columns(list(kept.values()))


def _is_key(column: pa.ChunkedArray) -> bool:
    is_label = pa.types.is_integer(column.type) or pa.types.is_string(column.type)
    return is_label and pc.count_distinct(column).as_py() == len(column)


def _without_headers(table: pa.Table, notes: list[Note]) -> pa.Table:
    """Files that were pasted together repeat their header, which makes text of every column."""
    pairs = zip(table.column_names, table.columns, strict=True)
    # A column named "Na" has a missing value where the header repeats.
    named = [(name, column) for name, column in pairs if name.casefold() not in MISSING_SPELLINGS]
    if len(named) < 2 or not all(pa.types.is_string(column.type) for _, column in named):
        return table
    matches = (pc.equal(column, name) for name, column in named)
    if not pc.any(in_first_column := next(matches)).as_py():
        return table
    repeats = reduce(pc.and_, matches, in_first_column)
    return _without(table, repeats, "Rows that repeat the column names", notes)


def _without_subtotals(table: pa.Table, notes: list[Note]) -> pa.Table:
    labels = table.column(0)
    if not pa.types.is_string(labels.type) or not _holds_names(labels):
        return table
    totals = pc.match_substring_regex(labels, _TOTAL)
    return _without(table, totals, "Rows of totals among the data", notes)


def _without(table: pa.Table, unwanted: pa.ChunkedArray, what: str, notes: list[Note]) -> pa.Table:
    if not (count := pc.sum(unwanted).as_py()):
        return table
    notes.append(Note("not patients", "{what} are left out: {count:,}.", what=what, count=count))
    return table.filter(pc.invert(pc.fill_null(unwanted, False)))


def _without_footer(table: pa.Table, n_below_gap: int, notes: list[Note]) -> pa.Table:
    """`n_below_gap` rows stand below the last empty row."""
    found: list[str] = []
    has_summary = False
    for end in range(len(table), max(2, len(table) - SAMPLE_ROWS), -1):
        rows = table.slice(0, end)
        filled = [column for column in rows.columns if column[-1].is_valid]
        column, label = filled[0], filled[0][-1].as_py()
        what = _footer(rows, column, label)
        if what not in (None, _TEXT):
            has_summary = True
        elif _is_remark(rows, len(found) < n_below_gap):
            what = _REMARK
        elif not what and len(filled) == 1 and _is_label(label, r"^\D+$", column):
            what = _WORD
        elif not what and _is_label(label, _STATISTIC, column):
            what = f"The row {label!r}"
        if not what:
            break
        found.append(what)
    if not has_summary:
        found = list(takewhile((_TEXT, _REMARK, _WORD).__contains__, found))
        if _REMARK not in found:  # On its own, a word may be a patient's only value.
            found = list(takewhile(_TEXT.__eq__, found))
    summaries = [what for what in reversed(found) if what not in (_TEXT, _REMARK, _WORD)]
    notes += [Note("footer", "{what} below the data is left out.", what=x) for x in summaries]
    if n_remarks := len(found) - len(summaries):
        notes.append(
            Note("remarks", "Rows of remarks below the data are left out: {n}.", n=n_remarks)
        )
    return table.slice(0, len(table) - len(found))


def _is_remark(table: pa.Table, is_below_gap: bool) -> bool:
    """Whether the last row is words, scattered over any columns, and nothing of a patient's."""
    filled = [column for column in table.columns if column[-1].is_valid]
    values = [column[-1].as_py() for column in filled]
    words = [column for column, value in zip(filled, values, strict=True) if _is_word(value)]
    dates = [value for value in values if isinstance(value, str) and re.match(ISO_DATE, value)]
    if not words or any(map(_ends_in_level, filled)):
        return False
    if len(words) + len(dates) == len(filled):
        n_misplaced = sum(map(_holds_values, words))
        if n_misplaced > (1 if len(filled) == table.num_columns else 0):
            return True
    # A caption with its value, such as "Patients:" and 120.
    if len(filled) != 2 or words[0] is not filled[0]:
        return False
    is_apart = is_below_gap and 2 * len(filled) <= table.num_columns and " " in values[0]
    return values[0].endswith((":", "=")) or (is_apart and not _holds_names(filled[0]))


def _is_word(value: object) -> bool:
    """Whether a cell is text, but no measurement, identifier or way to say "unknown"."""
    patterns = (ANY_NUMBER, BEYOND_LIMIT, _IDENTIFIER)
    return (
        isinstance(value, str) and is_known(value) and not any(x.fullmatch(value) for x in patterns)
    )


def _holds_values(column: pa.ChunkedArray) -> bool:
    """Whether the upper rows of a text column hold numbers or dates."""
    upper = pc.drop_null(column.slice(0, min(SAMPLE_ROWS, len(column) // 2))).to_pylist()
    n_values = sum(bool(ANY_NUMBER.match(cell) or re.match(ISO_DATE, cell)) for cell in upper)
    return n_values > 0.8 * len(upper)  # Stages such as 1, 2, 3a and 3b are labels.


def _footer(table: pa.Table, column: pa.ChunkedArray, label: object) -> str | None:
    """What the last row is, if it is not a patient. `label` is its first value, in `column`."""
    filled = [each for each in table.columns if each[-1].is_valid]
    numbers = [each for each in filled if type(each[-1].as_py()) in (int, float)]
    if any(map(_ends_in_level, filled)):
        return None
    if len(filled) == 1 and table.num_columns > 2 and _is_label(label, " ", column):
        return _TEXT
    # "Total" or "Average" may also be one of the column's own levels.
    if any(_is_label(label, pattern, column) for pattern in (_TOTAL, _AVERAGE)) and (
        _holds_names(column) or 2 * sum(map(_ends_in_mean, numbers)) > len(numbers)
    ):
        return f"The row {label!r}"
    sums = sum(map(_ends_in_sum, numbers))
    if sums > 1 and 2 * sums >= len(filled) - 1:
        return "A row of totals"
    is_mean = len(filled) == len(numbers) > 2 and all(map(_ends_in_mean, numbers))
    # A patient can be average in every measurement, but cannot be a third of an event.
    return "A row of means" if is_mean and any(map(_ends_in_fraction, numbers)) else None


def _is_label(value: object, pattern: str, column: pa.ChunkedArray) -> bool:
    """Whether a value is text of this pattern, and the only one like it in its column."""
    if not isinstance(value, str) or not re.search(pattern, value):
        return False
    return bool(pc.sum(pc.equal(column, value)).as_py() == 1)


def _holds_names(column: pa.ChunkedArray) -> bool:
    """Whether a text column holds identifiers or numbers, rather than a few levels."""
    sample = pc.drop_null(column.slice(0, 10 * SAMPLE_ROWS))
    return len(sample) > 0 and (
        2 * len(pc.unique(sample)) >= len(sample) or bool(ANY_NUMBER.match(sample[0].as_py()))
    )


def _ends_in_level(column: pa.ChunkedArray) -> bool:
    """Whether the last value is a word that patients above have too."""
    last = column[-1].as_py()
    is_word = isinstance(last, str) and not ANY_NUMBER.match(last)
    return is_word and pc.index(column[:-1], last).as_py() >= 0


def _ends_in_sum(column: pa.ChunkedArray) -> bool:
    above, last = column[:-1], column[-1].as_py()
    # The first rows rule out nearly every column, without a pass over all.
    if any(last <= 2 * (pc.max(rows).as_py() or 0) for rows in (above[:SAMPLE_ROWS], above)):
        return False
    return math.isclose(pc.sum(above, min_count=5).as_py() or 0, last, rel_tol=1e-3)


def _ends_in_mean(column: pa.ChunkedArray) -> bool:
    above, last = column[:-1], column[-1].as_py()
    mean = pc.mean(above, min_count=5).as_py()
    return mean is not None and abs(last - mean) <= 0.02 * pc.stddev(above).as_py()


def _ends_in_fraction(column: pa.ChunkedArray) -> bool:
    """Whether whole numbers end in one that is not."""
    above = column[:-1]
    return column[-1].as_py() % 1 != 0 and bool(pc.all(pc.equal(pc.floor(above), above)).as_py())
