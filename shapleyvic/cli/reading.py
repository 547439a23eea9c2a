"""From a command's options to its tables, and to the library's keywords."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from shapleyvic.errors import DataError
from shapleyvic.labels import read_labels

if TYPE_CHECKING:
    import pandas as pd


_FILE_OPTIONS = ("encoding", "sheet", "decimal")
_ONE_COLUMN = ("outcome", "time", "entry", "exposure", "weights", "survey_weights", "survey_strata")
_COLUMNS = ("predictors", "exclude", "categorical", "strata", "cluster", "sensitive", "keep")


def protect(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse to write over a file that the command reads, or to write one file twice."""
    taken = [path for path in inputs if path]
    for path in filter(None, outputs):
        for other in taken:
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise DataError(f"{str(path)!r} would be written over. Choose another name.")
        taken.append(path)


def pop_labels(given: dict[str, Any]) -> dict[str, str]:
    """Take --labels and --label out of the options, as one mapping in which --label wins."""
    path, typed = given.pop("labels"), given.pop("label")
    return {**(read_labels(path) if path else {}), **typed}


def read(path: Path, given: dict[str, Any]) -> "pd.DataFrame":
    """Read a table with the command's --encoding, --sheet and --decimal."""
    from shapleyvic.files.reading import read_table

    return read_table(path, **{key: given.get(key) for key in _FILE_OPTIONS})


def read_another(path: Path, given: dict[str, Any]) -> "pd.DataFrame":
    """As `read`, but --sheet names a sheet of FILE alone."""
    return read(path, {**given, "sheet": None})


def load(given: dict[str, Any]) -> tuple["pd.DataFrame", dict[str, Any]]:
    """The table in FILE, and the other options that were set, as keywords for the library.

    Options left unset are dropped, so that each default is stated once, in the library.
    """
    keywords = {
        k: v for k, v in given.items() if k not in ("file", *_FILE_OPTIONS) and v is not None
    }
    if "outcome" in given and not {"outcome", "formula"} & set(keywords):
        raise click.UsageError("Missing option '--outcome'.")
    data = read(given["file"], given)
    for role, named in keywords.items():
        if role == "cluster" and named == ["False"]:
            keywords[role] = False
        elif role in _COLUMNS:
            keywords[role] = [as_in_header(name, data) for name in named]
        elif role in _ONE_COLUMN:
            keywords[role] = as_in_header(named, data)
    return data, keywords


def as_in_header(name: str, data: "pd.DataFrame") -> str:
    """A typed name, in the case that the file has it, if only one column fits."""
    fitting = [column for column in data.columns if column.casefold() == name.casefold()]
    return fitting[0] if len(fitting) == 1 else name
