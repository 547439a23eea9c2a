"""What commands print: results on standard output, everything else on standard error."""

import json
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.exceptions import NoArgsIsHelpError

from shapleyvic.cli.wording import note_with_options, with_options
from shapleyvic.errors import DataError, DataNote, MissingExtra
from shapleyvic.notes import Note

if TYPE_CHECKING:
    import pandas as pd

    from shapleyvic.plots.style import Plot

INTERRUPTED = 130  # The shell's status for a process that Ctrl-C ended.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def echo(text: object, err: bool = False) -> None:
    """Print text that may hold users' labels, which must not steer the terminal."""
    click.echo(_CONTROL_CHARACTERS.sub("\ufffd", str(text)), err=err)


def status(message: str) -> None:
    """Say what is going on, such as which file was written."""
    echo(message, err=True)


def show_notes(notes: Iterable[str]) -> None:
    """Print the notes that this run has not printed yet. Other libraries' come as plain text."""
    context = click.get_current_context(silent=True)
    printed = context.meta.setdefault("shapleyvic.notes", set()) if context else set()
    for note in notes:
        if note not in printed:
            printed.add(note)
            status(f"Note: {note_with_options(note) if isinstance(note, Note) else note}")


def show_table(
    table: "pd.DataFrame", format: str, text: str | None = None, **about: object
) -> None:
    """Print a result in the format asked. An index is kept if it has a name or holds labels.

    `text` replaces the plain layout of "table". JSON is an object: the keywords, and "rows".
    """
    from shapleyvic.files.writing import csv_text, with_index

    if format == "csv":
        echo(csv_text(table).removesuffix("\n"))
    elif format == "json":
        click.echo(json.dumps(_jsonable({**about, "rows": table}), indent=2))
    elif text is not None:
        echo(text)
    else:
        echo(with_index(table).to_string(index=False, na_rep="", float_format="{:.4g}".format))


def write_plot(draw: Callable[[], "Plot"], path: Path | None) -> None:
    """Draw a plot into a file, if one was asked for."""
    if path:
        status(f"Wrote {_drawn(draw, path)}")


def write_plots(
    plots: Mapping[str, Callable[[], "Plot"]], folder: Path, format: str = "png"
) -> list[Path]:
    """Draw each plot into a file of its name."""
    folder = folder.expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    paths = [_drawn(draw, folder / f"{name}.{format}") for name, draw in plots.items()]
    status(f"Wrote {', '.join(path.name for path in paths) or 'no plot'} in {folder}")
    return paths


def _drawn(draw: Callable[[], "Plot"], path: Path) -> Path:
    from shapleyvic.plots.style import offscreen, save_figure

    with offscreen():
        return save_figure(draw(), path)


def _jsonable(value: object) -> object:
    import numpy as np
    import pandas as pd

    from shapleyvic.files.writing import with_index

    if isinstance(value, pd.DataFrame):
        value = with_index(value).to_dict("records")
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    if isinstance(value, str | int):
        return value
    return None if value is None or value is pd.NA else str(value)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Turn warnings into notes, and any failure into one line and a non-zero status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except KeyboardInterrupt:
        status("\nInterrupted.")
        raise click.exceptions.Exit(INTERRUPTED) from None
    except (NoArgsIsHelpError, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        hint = f" See '{context.command_path} --help'." if context else ""
        _show_error(error.format_message() + hint)
        raise click.exceptions.Exit(error.exit_code) from None
    except Exception as error:
        if os.environ.get("SHAPLEYVIC_DEBUG"):
            raise
        _show_error(_describe(error))
        raise click.exceptions.Exit(1) from None


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    show_notes([message.args[0] if isinstance(message, DataNote) else str(message)])


def _show_error(message: str) -> None:
    status("Error: " + " ".join(message.split()))


def _describe(error: Exception) -> str:
    if isinstance(error, DataError | MissingExtra):
        return with_options(str(error))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows, variables or models."
    return (
        f"Unexpected {type(error).__name__}: {error}. "
        "Set SHAPLEYVIC_DEBUG=1 to see where, and please report it."
    )
