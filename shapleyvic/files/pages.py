"""HTML pages: their templates, in which users' text stays text, and their files."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import jinja2

from shapleyvic.errors import DataError
from shapleyvic.files.writing import replacing


def templates(folder: str) -> jinja2.Environment:
    """The templates in a folder of this package."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader("shapleyvic", folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def write_page(path: str | PathLike[str], what: str, render: Callable[[], str]) -> Path:
    """Check the name before the page is made, and leave no file if that fails."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"Cannot write a {what} as {path.name!r}: end it in .html.")
    page = render()
    with replacing(path) as file:
        file.write(page.encode())
    return path
