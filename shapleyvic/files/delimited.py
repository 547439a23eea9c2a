"""CSV and its kin."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, product

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from shapleyvic.data.spellings import DASHES, MISSING_SPELLINGS
from shapleyvic.errors import DataError
from shapleyvic.files import cells, layout, scanning, trimming
from shapleyvic.files.limits import MAX_CELLS, check_shape
from shapleyvic.notes import Note

# Of two that split the lines equally well the first wins, as commas also occur in numbers.
_SEPARATORS = "\t;|,"
_NO_MARK = "\x01"
_BLOCK_BYTES = 2**22  # What one thread parses at a time; no row can be longer.
# Arrow tries some ten types on a column, which takes as long as to parse this much of it. In longer
# columns, a wrong guess at the type would cost more than a right one saves.
_SHORT_COLUMN_BYTES = 2**17
_WORD = re.compile(r"(?!(true|false|inf|infinity)$)[a-z][a-z ]*[a-z]", re.IGNORECASE)
# What a dash means depends on the rest of its column.
_MISSING = [
    "".join(letters)
    for word in MISSING_SPELLINGS - DASHES
    for letters in product(*({letter, letter.upper()} for letter in word))
]
_NAME_ENCODING = (
    "Name its encoding with --encoding (in Python, encoding=): cp1252 is usual for Western "
    "Windows, utf-16 for Excel's Unicode text."
)


def read(
    content: pa.Buffer, encoding: str | None, decimal: str | None, notes: list[Note]
) -> pd.DataFrame:
    """The table in a text file's bytes, which lie in Arrow's own memory."""
    content = _as_utf8(content, encoding)
    lines = list(islice(_lines(content), 10 * layout.SAMPLE_ROWS))
    separator = _separator(lines)
    rows, ends = _split(lines, separator)
    check_shape(1, max(map(len, rows), default=0))
    header, first = layout.find_header(rows, notes)
    names = _names(rows[header], rows[first:])
    body = content[sum(len(line.encode()) for line in lines[: ends[first - 1]]) :]
    if not body.size:
        raise DataError("It has no rows of data.")
    if len(content) > MAX_CELLS:  # A cell takes at least a byte.
        check_shape(max(scanning.count(content, end) for end in "\n\r"), len(names))
    mark = decimal or _likely_mark(rows[first:], separator)
    quoted = scanning.holds(content, '"')
    if quoted and separator != " " and scanning.may_pad_quoted_cells(body, separator):
        body = _without_spaces_before_quotes(body, separator)
    parse = partial(_parse, body, len(names), separator, mark, quoted, ends[first - 1])
    is_short = body.size < _SHORT_COLUMN_BYTES * len(names)
    table = parse(notes, _likely_types(rows[first:], len(names), mark) if is_short else {})
    table = _with_codes(table, body, separator, parse)
    table = table.rename_columns(names)
    # Only where there are fewer rows than lines can a quote have swallowed some.
    if quoted and len(table) != 1 + scanning.count(body[:-1], "\n"):
        _check_quotes(table, separator)
    # Arrow has already found the missing values and the flags among these.
    words = {at for at, column in enumerate(table.columns) if scanning.holds_plain_words(column)}
    trimmed = trimming.trim(cells.tidy(table, decimal, notes, mark, skip=words), notes)
    if len(trimmed) < len(table):  # Without its "Total", a column may be all numbers.
        trimmed = cells.tidy(trimmed, decimal, [], mark)
    return cells.to_frame(trimmed)


def _as_utf8(content: pa.Buffer, encoding: str | None) -> pa.Buffer:
    if encoding is None and scanning.is_ascii(content) and b"\x00" not in bytes(content[:4]):
        return content
    try:
        text = str(content, encoding or "utf-8")
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}. {_NAME_ENCODING}") from None
    except UnicodeError:
        raise DataError(f"It is not {encoding or 'UTF-8'} text. {_NAME_ENCODING}") from None
    if "\x00" in text[:4]:
        raise DataError(f"It is not {encoding or 'UTF-8'} text. {_NAME_ENCODING}")
    if encoding is None:
        return content[len(codecs.BOM_UTF8) :] if text.startswith("\ufeff") else content
    return _arrows_own(text.removeprefix("\ufeff").encode())


def _lines(content: pa.Buffer) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.BufferReader(content), "utf-8", newline="")


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in islice(reader, layout.SAMPLE_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # An endless field: the rows before it are sample enough.
        pass
    return rows, ends


def _separator(lines: list[str]) -> str:
    sample = "".join(lines[: layout.SAMPLE_ROWS])
    scores = {each: _regularity(_split(lines, each)[0]) for each in _SEPARATORS if each in sample}
    best = max(scores, key=scores.__getitem__, default=",")
    if scores.get(best, 0) > layout.SAMPLE_ROWS / 2:
        return best
    # Spaces, as R's write.table has them, also occur within values, so every row must agree.
    widths = [len(row) for row in _split(lines, " ")[0] if row]
    is_regular = min(widths, default=0) > 1 and len(set(widths[1:])) == 1
    return " " if is_regular and scores.get(best, 0) <= len(widths) / 2 else best


def _regularity(rows: list[list[str]]) -> float:
    """How many rows have the commonest width. One column fits any separator, so scores less."""
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    return max((count if width > 1 else count / 10 for width, count in widths.items()), default=0)


def _names(header: list[str], rows: list[list[str]]) -> list[str]:
    names = layout.column_names(header)
    widths = {len(row) for row in rows if "".join(row).strip() and len(row) > 1}
    if widths == {len(names) - 1} and not names[-1]:
        return names[:-1]
    if widths == {len(names) + 1}:
        full = [row for row in rows if len(row) > len(names)]
        if not any(row[-1].strip() for row in full):
            return [*names, ""]
        if len(names) > 1 and [row[0] for row in full] == [str(n + 1) for n in range(len(full))]:
            return ["", *names]  # R's write.table gives its row numbers no header cell.
    return names


def _likely_mark(rows: list[list[str]], separator: str) -> str | None:
    """The decimal mark, if the separator or the first rows tell it."""
    marked = {cell for row in rows for cell in row if "," in cell or "." in cell}
    spelt = cells.Spellings.of(pa.array(marked, pa.string()))
    if separator != "," and len(spelt.marks) == 1:
        return next(iter(spelt.marks))
    doubtful = spelt.texts.filter(spelt.ambiguous).to_pylist()
    if separator == ";" or (doubtful and "," in spelt.marks):
        return None
    return "." if "." in spelt.marks or not any("," in cell for cell in doubtful) else None


def _likely_types(rows: list[list[str]], width: int, mark: str | None) -> dict[str, pa.DataType]:
    """By position, where a column's first value leaves one type that it can have, or else text."""
    fraction, types = re.compile(rf"-?\d+[{mark or _NO_MARK}]\d+"), {}
    whole_rows = (row for row in rows if len(row) == width)
    for position, column in enumerate(zip(*whole_rows, strict=True)):
        value = next(filter(layout.is_known, column), "")
        if fraction.fullmatch(value):
            types[str(position)] = pa.float64()
        elif _WORD.fullmatch(value):
            types[str(position)] = pa.string()
    return types


def _without_spaces_before_quotes(body: pa.Buffer, separator: str) -> pa.Buffer:
    """Arrow takes a quote for one only at the very start of a cell."""
    edge = re.escape(separator) + r"\r\n"
    quoted_cell = rf'([{edge}]) *+("[^"]*+(?:""[^"]*+)*") *+(?![^{edge}])'
    # Splitting keeps the two groups, and is much faster than replacing with them.
    return _arrows_own(b"".join(re.split(quoted_cell.encode(), b"\n" + body)))[1:]


def _with_codes(
    table: pa.Table, body: pa.Buffer, separator: str, parse: Callable[..., pa.Table]
) -> pa.Table:
    """The table with text in place of each column of numbers that lost a leading zero."""
    numeric = [field.name for field in table.schema if field.type in (pa.int64(), pa.float64())]
    if not numeric or not scanning.may_hold_zero_led_codes(body, separator):
        return table
    texts, columns = parse([], {}, numeric), table.columns
    for name, column in zip(numeric, texts.columns, strict=True):
        if pc.any(pc.match_substring_regex(pc.unique(column), cells.ZERO_LED_CODE)).as_py():
            columns[int(name)] = column
    return pa.table(columns, names=table.column_names)


def _parse(
    body: pa.Buffer,
    width: int,
    separator: str,
    mark: str | None,
    quoted: bool,
    offset: int,
    notes: list[Note],
    likely_types: dict[str, pa.DataType],
    only_as_text: Sequence[str] = (),
) -> pa.Table:
    """The columns, named by their positions because the header's names may repeat."""
    names = [str(position) for position in range(width)]
    as_text = dict.fromkeys(only_as_text, pa.string())
    remarks: list[str] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def judge(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(separator + ' \t"\x1a'):
            return "skip"
        is_remark = row.actual_columns == 1 and len(names) > 2 and "\n" not in row.text
        if is_remark and _is_prose(row.text, len(names)) and len(remarks) < layout.SAMPLE_ROWS:
            remarks.append(row.text)
            return "skip"
        ragged.append(row)
        return "error"

    def read_csv(is_clean: bool) -> pa.Table:
        on_threads = is_clean and body.size > _BLOCK_BYTES
        return arrow_csv.read_csv(
            pa.BufferReader(body),
            read_options=arrow_csv.ReadOptions(
                column_names=names, use_threads=on_threads, block_size=_BLOCK_BYTES
            ),
            parse_options=arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                # Arrow's threads can outlive an error, and would call it while Python shuts down.
                invalid_row_handler=None if is_clean else judge,
            ),
            convert_options=arrow_csv.ConvertOptions(
                check_utf8=False,
                include_columns=only_as_text,
                column_types=(likely_types if is_clean else {}) | as_text,
                null_values=_MISSING,
                strings_can_be_null=True,
                true_values=["TRUE", "True", "true"],
                false_values=["FALSE", "False", "false"],
                decimal_point=mark or _NO_MARK,
            ),
        )

    with suppress(pa.ArrowInvalid):  # A file seldom has a line to judge, or belies its first rows.
        return read_csv(is_clean=True)
    try:
        table = read_csv(is_clean=False)
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise DataError('A quote (") is never closed. Close or remove it.') from None
        if not ragged:
            raise
        row = ragged[0]
        before = bytes(body).partition(row.text.encode() + b"\n")[0]
        if len(before) == len(body):
            before = bytes(body).rpartition(row.text.encode())[0]
        found = f"{row.actual_columns} cells" if row.actual_columns > 1 else "1 cell"
        raise DataError(
            f"Line {offset + len(before.splitlines()) + 1} has {found}, but the header has "
            f"{len(names)}. Complete the line, or put double quotes around any value that holds "
            f"{separator!r}."
        ) from None
    if remarks:
        text = "Lines of text that are not rows of the table are left out: {count}."
        notes.append(Note("remarks", text, count=len(remarks)))
    return table


def _arrows_own(body: bytes) -> pa.Buffer:
    """A copy, for a thread that lets go of Python's bytes as Python shuts down aborts it."""
    copy = pa.allocate_buffer(len(body))
    memoryview(copy).cast("B")[:] = body
    return copy


def _is_prose(line: str, width: int) -> bool:
    """Whether a line of one cell is a remark, and not a row cut short or split by another mark."""
    cuts = max(len(re.findall(rf"{re.escape(each)}\S", line)) for each in _SEPARATORS)
    return cuts < width - 1 and bool(re.search(r"[^\W\d]{2}|^\D*$", line))


def _check_quotes(table: pa.Table, separator: str) -> None:
    """A stray quote makes one cell of the rows that follow, and would lose them silently."""
    if table.num_columns < 2:
        return
    between = rf"[^\r\n{re.escape(separator)}]*{re.escape(separator)}"
    # Prose has a space after its commas, which a row seldom has.
    swallowed_row = rf"[\r\n](?:{between}){{{min(table.num_columns - 1, 50)}}}(?:[^ ]|$)"
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_string(column.type):
            values = pc.unique(column)
            if pc.any(pc.match_substring_regex(values, swallowed_row)).as_py():
                raise DataError(
                    f'In column {name!r}, a quote (") is not closed on its line, so the rows '
                    "after it run into one cell. Close or remove it."
                )
