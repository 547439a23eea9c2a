"""The report as one HTML page that needs no other file."""

import base64
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Unpack

import jinja2
import pandas as pd

from shapleyvic.files.pages import templates, write_page
from shapleyvic.findings.protocol import Findings
from shapleyvic.labels import display
from shapleyvic.plots.style import offscreen, render
from shapleyvic.report.blocks import Figure
from shapleyvic.report.contents import Options, further_studies, gather
from shapleyvic.report.methods import Citations

_DPI = 150


def render_report(result: Findings, *, title: str | None = None, **options: Unpack[Options]) -> str:
    """The report's HTML, without touching the disk. The arguments are those of `write_report`.

    Returns:
        The whole page.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> result = sv.analyze(data, "death", predictors, n_models=100)
        >>> html = sv.report.render_report(result)
    """
    contents = gather(result, **options)
    if title is None:
        title = "Variable importance"
        if result.models is not None:
            title += f" for {display(result.models.regression.outcome.name, options.get('labels'))}"
        elif result.learner is not None:
            title += f" for {display(result.learner.recipe.outcome.name, options.get('labels'))}"
    return _template("page.html").render(title=title, contents=contents)


def render_section(result: Findings, **options: Unpack[Options]) -> str:
    """Only the studies that are given, such as `selection`, as HTML without heading or style.

    Returns:
        A fragment of HTML for each study, to go into a page of your own.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> result = sv.analyze(data, "death", predictors, n_models=100)
        >>> html = sv.report.render_section(result, selection=sv.select(result))
    """
    studies = further_studies(result, Citations(), **options)
    return "\n".join(_template("section.html").render(section=section) for section, _ in studies)


def write_report(
    result: Findings,
    path: str | PathLike[str],
    *,
    title: str | None = None,
    **options: Unpack[Options],
) -> Path:
    """Write one HTML file that opens offline and holds no patient rows.

    Args:
        result: From `sv.analyze`, `sv.pool` or `sv.load`.
        path: A name that ends in ``.html``.
        title: The page's heading.

    Keyword Args:
        labels: Display labels, such as ``{"wt71": "Weight (kg)"}``.
        data: The training rows, for the cohort table of a result that was saved without them.
        selection: From `sv.select` or `sv.backward`.
        card: From `sv.score_card`.
        horizon: The time by which a Cox model's risks are shown; by default the validation's.
        validation: From `sv.validate`, or a list, such as an internal and an external one.
        comparison: From `sv.compare`.
        fairness: From `sv.fairness.check`, `audit` or `search`, or a list of these.
        split: The keywords given to `sv.fairness.split`, if the result is of its training half.
        stability: From `sv.simulation.bootstrap`, `subsample` or `epsilon_path`, or a list.

    Returns:
        The file's path.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> result = sv.analyze(data, "death", predictors, n_models=100)
        >>> sv.report.write_report(result, "report.html").name
        'report.html'
    """
    return write_page(path, "report", lambda: render_report(result, title=title, **options))


@cache
def _template(name: str) -> jinja2.Template:
    environment = templates("report")
    environment.globals.update(kind=lambda block: type(block).__name__, image=_image, rows=_rows)
    return environment.get_template(name)


def _image(figure: Figure) -> tuple[str, int]:
    """A figure as base64 PNG, and the width in CSS pixels at which its text has its set size."""
    with offscreen():
        png = render(figure.draw(), "png", _DPI)
    pixels = int.from_bytes(png[16:20])  # The header chunk begins with the width.
    return base64.b64encode(png).decode(), round(pixels * 96 / _DPI)


def _rows(table: pd.DataFrame) -> list[tuple[list[str], list[str]]]:
    """Each row's headings and cells. Of several headings, the first is blank where it repeats."""
    rows, previous = [], None
    for key, cells in zip(table.index, table.to_numpy(), strict=True):
        headings = list(key) if isinstance(key, tuple) else [key]
        if len(headings) > 1 and headings[0] == previous:
            headings[0] = ""
        else:
            previous = headings[0]
        rows.append((headings, list(cells)))
    return rows
