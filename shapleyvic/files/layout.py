"""Finding where the table in a sheet or text file begins: its header and its names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise

from shapleyvic.data.spellings import MISSING_SPELLINGS, UNKNOWN_SPELLINGS
from shapleyvic.errors import DataError
from shapleyvic.files.cells import ANY_NUMBER
from shapleyvic.notes import Note

SAMPLE_ROWS = 100
_NO_NAME = re.compile(r"(Unnamed: \d+|\.\.\.\d+)?")  # pandas and readr make these up.
_UNKNOWN = MISSING_SPELLINGS | UNKNOWN_SPELLINGS
BEYOND_LIMIT = re.compile(r"[<>≤≥]=? ?[\d.,]+")


def find_header(sample: Sequence[Sequence[str]], notes: list[Note]) -> tuple[int, int]:
    """The positions of the header and of the first row after it that may hold data."""
    rows = {
        position: cells
        for position, row in enumerate(sample)
        if (cells := {at: cell for at, cell in enumerate(map(str.strip, row)) if cell})
    }
    if not rows:
        raise DataError("It is empty.")
    width = max(map(len, rows.values()))
    # A header may leave its first cell blank, above the row numbers.
    wide = [at for at, cells in rows.items() if len(cells.keys() | {0}) > width / 2]
    later = [rows[at] for at in wide[len(wide) // 2 :]]
    numeric = _number_columns(later)
    levels = set(chain.from_iterable(cells.items() for cells in later))

    def is_heading(cells: dict[int, str]) -> bool:
        """Words above the numbers. A patient's numbers may all be missing, or such as "<5"."""
        words = [cells[at] for at in numeric if is_known(cells.get(at, ""))]
        measured = any(ANY_NUMBER.match(word) or BEYOND_LIMIT.fullmatch(word) for word in words)
        return bool(words) and not measured and levels.isdisjoint(cells.items())

    def is_data(cells: dict[int, str]) -> bool:
        numbers = sum(bool(ANY_NUMBER.match(cells.get(at, ""))) for at in numeric)
        return numbers > len(numeric) / 2 or not levels.isdisjoint(cells.items())

    first_data = next((at for at in wide if is_data(rows[at])), wide[0]) if numeric else wide[0]
    headings = [at for at in wide if at < first_data and is_heading(rows[at])]
    header = max(headings, key=lambda at: len(set(rows[at].values())), default=wide[0])
    if _is_a_patient(rows[header], numeric, levels):
        raise DataError("Its first row holds data. Add a row of column names above it.")
    if above := sum(at < header for at in rows):
        text = "The column names are in row {row}; {above} above it left out."
        notes.append(Note("titles", text, row=header + 1, above=above))
    below = next((at for at in rows if at > header), first_data)
    n_words = sum(is_known(rows.get(below, {}).get(at, "")) for at in numeric)
    if header < below < first_data and n_words > 1 and is_heading(rows[below]):
        text = "Row {row} holds units or descriptions, not data, and is left out."
        notes.append(Note("units", text, row=below + 1))
        return header, below + 1
    return header, header + 1


def is_known(cell: str) -> bool:
    """Whether a cell holds more than a word for missing."""
    return cell.casefold() not in _UNKNOWN


def _number_columns(rows: list[dict[int, str]]) -> list[int]:
    rows, votes = rows[:20], Counter[int]()
    distinct = filter(is_known, set(chain.from_iterable(cells.values() for cells in rows)))
    vote_of = {cell: 1 if ANY_NUMBER.match(cell) else -1 for cell in distinct}
    for cells in rows:
        for at, cell in cells.items():
            if cell in vote_of:
                votes[at] += vote_of[cell]
    return [at for at, vote in votes.items() if vote > 0]


def _is_a_patient(row: dict[int, str], numeric: list[int], levels: set[tuple[int, str]]) -> bool:
    """Columns may be named by numbers, such as years or codes, but those are whole and distinct."""
    numbers = [row[at] for at in sorted(numeric) if is_known(row.get(at, ""))]
    if not numbers or not all(map(ANY_NUMBER.match, numbers)):
        return False
    labels = [cell for cell in row.items() if cell[0] not in numeric]
    if not levels.isdisjoint(labels):
        return True
    if len(numbers) < 2:
        return False
    if not all(map(str.isdecimal, numbers)) or len(set(numbers)) < len(numbers):
        return True
    return not labels and any(int(left) > int(right) for left, right in pairwise(numbers))


def column_names(header: Sequence[str]) -> list[str]:
    """Names without padding or line breaks; a column that has none gets ""."""
    names = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in header]
    return ["" if _NO_NAME.fullmatch(name) else name for name in names]
