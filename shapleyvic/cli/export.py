"""`shapleyvic export`: a saved model in the forms that others can use."""

from pathlib import Path
from typing import Any

import click

import shapleyvic as sv
from shapleyvic.cli import options, output, reading


@click.command()
@click.argument("saved", type=options.INPUT_FILE)
@click.option("--horizon", type=float, help="For a Cox model, give the risk by this time.")
@click.option("--sql", type=options.OutputFile(), help="Write a SQL expression to this file.")
@click.option("--level", help="Have the SQL give the probability of this level of the outcome.")
@click.option(
    "--calculator", type=options.OutputFile(".html", ".htm"), help="Write an offline calculator."
)
@click.option("--title", help="The calculator's heading.")
@click.option("--nomogram", type=options.FIGURE, help="Draw a nomogram.")
@options.names_option(
    "--blanks", help="The columns that may be missing, or all. Default: those that ever were."
)
@options.labels
def export(
    saved: Path,
    horizon: float | None,
    sql: Path | None,
    level: str | None,
    calculator: Path | None,
    title: str | None,
    nomogram: Path | None,
    blanks: list[str] | None,
    **given: Any,
) -> None:
    """Print a saved model's equation, and write it as SQL, a calculator or a nomogram.

    SAVED is an analysis, a selection, a score card or a regression.
    """
    from shapleyvic.files.writing import replacing
    from shapleyvic.models.publishing.publishable import Publishable
    from shapleyvic.plots.style import offscreen, save_figure

    reading.protect([saved, given["labels"]], [sql, calculator, nomogram])
    if level is not None and not sql:
        raise click.UsageError("--level needs --sql.")
    labels, model = reading.pop_labels(given), sv.load(saved)
    if isinstance(model, sv.Ensemble):
        model = model.regression
    if not isinstance(model, Publishable):
        raise sv.DataError(f"{saved.name!r} holds a {type(model).__name__}, which has no equation.")
    columns = "all" if blanks == ["all"] else blanks
    # Whatever may be refused comes first, so that a refusal leaves no file behind.
    equation = model.equation(horizon, blanks=columns, labels=labels)
    expression = model.to_sql(horizon, level=level, blanks=columns) if sql else ""
    if nomogram:
        with offscreen():
            save_figure(model.plot_nomogram(horizon, labels=labels), nomogram)
    if sql:
        with replacing(sql) as file:
            file.write(f"{expression}\n".encode())
    if calculator:
        model.to_calculator(calculator, horizon, title=title, blanks=columns, labels=labels)
    output.echo(equation)
    for path in filter(None, [sql, calculator, nomogram]):
        output.status(f"Wrote {path}")
