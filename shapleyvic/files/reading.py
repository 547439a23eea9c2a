"""Reading a table from a file, with the reader that its suffix calls for."""

import gzip
import os
import shutil
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa

from shapleyvic.data import precision
from shapleyvic.errors import DataError, MissingExtra, check_choice, warn
from shapleyvic.files import delimited, labelled, workbook
from shapleyvic.files.limits import check_bytes, check_shape
from shapleyvic.notes import Note

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
_PARQUET = (".parquet", ".pq")
_BLOCK_BYTES = 2**18


def read_table(
    source: str | os.PathLike[str] | IO[bytes],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a CSV or TSV (also gzipped), Excel, Parquet, Stata, SPSS or SAS file.

    Titles, units, empty rows and totals are left out, each with a `DataNote` where it held
    anything. A file that cannot be read in one clear way raises `DataError`.

    Args:
        source: A path on this machine, or a binary file object with a `name`. The suffix tells
            the format.
        encoding: Of a text file that is not UTF-8, or of a Stata, SPSS or SAS file that misstates
            its own.
        sheet: The sheet's name, for a workbook in which several hold data.
        decimal: "." or ",". Needed only where nothing in the file tells what "1,234" means.

    Returns:
        The table, with one row a patient.

    Example:
        >>> sv.examples.nhefs().to_csv("smokers.csv", index=False)
        >>> sv.read_table("smokers.csv").shape
        (1629, 20)
    """
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.exists() or path.is_dir():
            raise DataError(f"There is no file {str(path)!r}.")
        opened: AbstractContextManager[IO[bytes]] = path.open("rb")
    else:
        path, opened = Path(str(getattr(source, "name", "table"))), nullcontext(source)
    notes: list[Note] = []
    try:
        with opened as file:
            table = _read(file, path.suffix.lower(), encoding, sheet, decimal, notes)
        if table.empty:
            raise DataError("It has no rows of data.")
    except (MissingExtra, MemoryError):
        raise
    except DataError as error:
        raise DataError(f"Cannot read {path.name!r}. {error}") from None
    except Exception as error:  # Each library has its own exceptions for a damaged file.
        raise DataError(
            f"Cannot read {path.name!r}. It is damaged, or not the kind of file that its suffix "
            f"says ({error}). Export it again."
        ) from error
    warn(notes)
    return precision.restore_singles(table)


def _read(
    file: IO[bytes],
    suffix: str,
    encoding: str | None,
    sheet: str | None,
    decimal: str | None,
    notes: list[Note],
) -> pd.DataFrame:
    if file.seekable():
        check_bytes(file.seek(0, os.SEEK_END))
        file.seek(0)
    if suffix in workbook.SUFFIXES:
        return workbook.read(file, sheet, decimal, notes)
    if suffix in labelled.READERS:
        return labelled.read(file, suffix, encoding, notes)
    if suffix in _PARQUET:
        return _read_parquet(file)
    if suffix not in (*_TEXT, ".gz"):
        known = [*_TEXT[:2], ".csv.gz", *workbook.SUFFIXES, _PARQUET[0], *labelled.READERS]
        raise DataError(f"Save it as one of {', '.join(known)}.")
    return delimited.read(_content(file, suffix == ".gz"), encoding, decimal, notes)


def _content(file: IO[bytes], is_zipped: bool) -> pa.Buffer:
    """The bytes, straight into Arrow's memory, where its parser needs them."""
    if file.seekable() and not is_zipped:
        content = pa.allocate_buffer(file.seek(0, os.SEEK_END))
        file.seek(0)
        shutil.copyfileobj(file, writer := pa.FixedSizeBufferWriter(content))
        return content[: writer.tell()]
    stream = gzip.GzipFile(fileobj=file, mode="rb") if is_zipped else file
    growing = pa.BufferOutputStream()
    while block := stream.read(_BLOCK_BYTES):
        growing.write(block)
        check_bytes(growing.tell())
    return growing.getvalue()


def _read_parquet(file: IO[bytes]) -> pd.DataFrame:
    from pyarrow import parquet

    stored = parquet.ParquetFile(file)
    check_shape(stored.metadata.num_rows, stored.metadata.num_columns)
    columns = stored.read()
    table = columns.to_pandas(date_as_object=False)  # Python's own dates end with the year 9999.
    for field in columns.schema:
        if pa.types.is_time(field.type) and field.name in table:
            table[field.name] = pd.to_timedelta(columns[field.name].cast(pa.string()).to_numpy())
    return table.reset_index(drop=table.index.names == [None])
