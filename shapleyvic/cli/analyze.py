"""`shapleyvic analyze`, `show` and `demo`."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import shapleyvic as sv
from shapleyvic.cli import options, reading, series
from shapleyvic.cli.output import show_notes, show_table, status, write_plots
from shapleyvic.labels import Labels, display, label_rows

if TYPE_CHECKING:
    from shapleyvic.importance.result import Result
    from shapleyvic.plots.style import Plot

_outputs = options.together(
    options.format,
    click.option(
        "--output",
        type=options.OutputFile(".csv", ".tsv", ".xlsx"),
        help="Also write the table, as .csv, .tsv or .xlsx.",
    ),
    options.report,
    options.plots,
    click.option(
        "--plot-format",
        type=click.Choice(["png", "pdf", "svg"]),
        default="png",
        help="Default: png.",
    ),
    options.labels,
)
_OUTPUTS = ("format", "output", "report", "plots", "plot_format")


@click.command()
@options.table
@options.roles
@options.model_form
@click.option(
    "--model",
    type=click.Choice(["boosting", "forest", "elastic-net"]),
    help="A learner in place of the regression. The elastic net takes up to 5,000 variables.",
)
@series.long_table
@click.option("--explain-on", type=options.INPUT_FILE, help="Measure importance on these rows.")
@options.sampling
@options.homonym(
    "--criterion",
    "the measure of fit that makes a model near-optimal",
    type=click.Choice(["loss", "auc", "prauc"]),
    help="Default: loss.",
)
@click.option(
    "--tolerance",
    type=float,
    help="Monte Carlo error; 0 is exact. Default: 0.005, or 0.02 with --model.",
)
@options.homonym(
    "--threshold",
    "the published method's convergence threshold, not a risk",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="It sets the standard errors. Default: 0.05.",
)
@click.option("--confidence/--no-confidence", default=True, help="Give confidence intervals.")
@click.option("--save", type=options.OutputFile(), help="Keep the result, without patient rows.")
@_outputs
def analyze(save: Path | None, explain_on: Path | None, **given: Any) -> None:
    """Measure each variable's importance in the table FILE.

    FILE is CSV or TSV (also gzipped), Excel, Parquet, Stata, SPSS or SAS.
    """
    outputs = {name: given.pop(name) for name in _OUTPUTS}
    inputs = [given["file"], explain_on, given["labels"], given["series"]]
    reading.protect(inputs, [save, outputs["output"], outputs["report"]])
    labels = reading.pop_labels(given)
    has_series = given["series"] is not None
    data, _, keywords = series.load(given, None)
    if has_series:
        if "model" in keywords:
            raise click.UsageError("--series has a model of its own. Leave out --model.")
        keywords["model"] = series.unfitted(keywords)
    if explain_on:
        keywords["explain_on"] = reading.read(explain_on, given)
    result = sv.analyze(data, **keywords)
    _print(result, outputs.pop("format"), labels)
    if save:
        status(f"Wrote {result.save(save)}")
    _write(result, labels=labels, **outputs)


@click.command()
@click.argument("saved", type=click.Path(exists=True, path_type=Path))
@_outputs
def show(saved: Path, format: str, **outputs: Any) -> None:
    """Print or plot a saved result.

    SAVED is a file from --save, or an output folder of the reference ShapleyVIC package.
    """
    reading.protect([saved, outputs["labels"]], [outputs["output"], outputs["report"]])
    labels = reading.pop_labels(outputs)
    result = sv.read_reference(saved) if saved.is_dir() else sv.load(saved)
    if not isinstance(result, sv.Result):
        raise sv.DataError(
            f"{saved.name!r} holds a {type(result).__name__}, not an analysis. Open it in Python "
            "with sv.load."
        )
    _print(result, format, labels)
    _write(result, labels=labels, **outputs)


@click.command()
@click.option(
    "--plots", type=options.FOLDER, default="shapleyvic-demo", help="Default: shapleyvic-demo."
)
@options.format
def demo(plots: Path, format: str) -> None:
    """Analyse real data that needs no download, and write the plots.

    The data are 1,629 smokers in the NHEFS study; the outcome is death by 1992. A second analysis,
    of their cholesterol, shows curves and pairs.
    """
    data = sv.examples.nhefs()
    result = sv.analyze(data, "death")
    _print(result, format)
    _write(result, plots=plots)
    curved = sv.analyze(data, "cholesterol", ["age", "sex", "wt71"], quiet=True)
    with sv.plots.offscreen():
        figure = curved.plot_effects(labels={"wt71": "weight"})
    figure.suptitle("Cholesterol (mg/dL) by age, sex and weight (kg)")
    path = sv.plots.save_figure(figure, plots.expanduser() / "cholesterol_curves.png")
    status(f"Straight lines serve for death, but cholesterol needs curves and pairs: see {path}")


def _print(result: "Result", format: str, labels: Labels = None) -> None:
    show_notes(result.notes)
    about: dict[str, object] = {"method": result.method, "description": result.describe()}
    if result.models is not None:
        about["outcome"] = asdict(result.models.regression.outcome)
        about["settings"] = asdict(result.models.settings)
    if result.learner is not None:
        about |= {"outcome": asdict(result.learner.recipe.outcome), "model": result.learner.name}
    if result.measurement is not None:
        about["measurement"] = asdict(result.measurement)
    about["borderline"] = [display(name, labels) for name in result.borderline]
    if format == "csv":
        status("\n".join(result.describe()))
    summary = label_rows(result.summary(), labels)
    show_table(summary, format, _text(result, labels), **about, notes=result.notes)


def _text(result: "Result", labels: Labels) -> str:
    from shapleyvic.findings import printing

    table = label_rows(printing.printed_table(result), labels).to_string()
    # The notes are on the screen already, so the footing need not point to them.
    footing = printing.footing(replace(result, notes=()))
    return "\n".join([*result.describe(), "", table, "", *footing])


def _write(
    result: "Result",
    output: Path | None = None,
    report: Path | None = None,
    plots: Path | None = None,
    plot_format: str = "png",
    labels: Labels = None,
) -> None:
    if output:
        sv.write_table(label_rows(result.summary(), labels), output)
        status(f"Wrote {output}")
    if report:
        status(f"Wrote {result.report(report, labels=labels)}")
    if plots:
        save_plots(result, plots, plot_format, labels)


def save_plots(result: "Result", folder: Path, format: str, labels: Labels = None) -> list[Path]:
    """Write the plots of a result into a folder, as "png", "pdf" or "svg"."""
    draws: dict[str, Callable[[], Plot]] = {
        "bars": partial(result.plot_bars, labels=labels),
        "violins": partial(result.plot_violins, labels=labels),
        "ranks": partial(result.plot_ranks, labels=labels),
    }
    if result.models is not None or result.learner is not None:
        draws["losses"] = result.plot_losses
    if result.models is not None and result.models.regression.spreads:
        draws["effects"] = partial(result.plot_effects, labels=labels)
    return write_plots(draws, folder, format)
