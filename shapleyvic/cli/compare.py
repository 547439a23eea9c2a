"""`shapleyvic compare`: four kinds of model on the same held-out rows."""

from pathlib import Path
from typing import Any

import click

from shapleyvic.cli import options, output, reading, series


@click.command()
@options.table
@options.together(options.outcome, options.predictors, options.exclude, options.categorical)
@options.event
@click.option(
    "--test", type=options.INPUT_FILE, help="The rows to score. Default: a random third of FILE."
)
@series.long_table
@options.cuts(help="Cut points for the naive Bayes, such as age=65,80. Default: 2 to 8 bands.")
@options.risk_threshold
@options.sampling
@click.option("--plot", type=options.FIGURE, help="Draw the ROC curves.")
@click.option(
    "--plot-calibration", type=options.FIGURE, help="Draw observed against predicted risk."
)
@options.format
def compare(
    format: str, test: Path | None, plot: Path | None, plot_calibration: Path | None, **given: Any
) -> None:
    """Set the selected regression beside a naive Bayes, ANFIS and a forest.

    Each model and its threshold are learnt from the training rows alone. The outcome is binary, or
    is made so by --event. With --series, a model of the series and the columns joins them.
    """
    from shapleyvic.classifiers import side_by_side

    reading.protect([given["file"], test, given["series"]], [plot, plot_calibration])
    data, held_out, keywords = series.load(given, test)
    comparison, models = side_by_side(data, test=held_out, quiet=True, **keywords)
    output.show_notes(models["regression"].notes)

    kept = {
        "regression": list(models["regression"].kept),
        "naive Bayes": models["naive Bayes"].kept_,
    }
    lists = [f"The {name} keeps: {', '.join(names) or 'nothing'}" for name, names in kept.items()]
    output.show_table(
        comparison.summary(),
        format,
        "\n\n".join([str(comparison), "\n".join(lists)]),
        outcome=comparison.outcome.describe(),
        kept=kept,
        tests=comparison.tests,
        notes=comparison.notes,
    )
    if format == "csv":
        output.show_notes(comparison.notes)
    output.write_plot(comparison.plot_roc, plot)
    output.write_plot(comparison.plot_calibration, plot_calibration)
