"""`shapleyvic stability`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import shapleyvic as sv
from shapleyvic.cli import options, reading
from shapleyvic.cli.analyze import analyze
from shapleyvic.cli.output import show_notes, show_table, status, write_plot

# Each study's function, the options that are its own, and its plots.
_STUDIES = {
    "bootstrap": ("bootstrap", {"repeats", "sensitive"}, ("shares", "ranks")),
    "subsample": ("subsample", {"repeats", "sizes"}, ("heatmap", "panels")),
    "epsilon": ("epsilon_path", {"epsilons"}, ("limits", "intervals")),
}


def _numbers(kind: click.ParamType, flag: str, help: str) -> options.Decorator:
    def convert(context: click.Context, option: click.Parameter, text: str | None) -> Any:
        if text is None:
            return None
        return [kind.convert(part, option, context) for part in options.split_names(text)]

    return click.option(flag, callback=convert, metavar="A,B,…", help=help)


# The analysis that is repeated takes the options of `shapleyvic analyze`.
@click.command(params=[param for param in analyze.params if param.name != "save"])
@click.option(
    "--study",
    type=click.Choice(list(_STUDIES)),
    help="Default: bootstrap, unless --sizes or --epsilons asks for another.",
)
@click.option("--repeats", type=int, help="Default: 200 bootstrap samples, or 50 of each size.")
@options.names_option(
    "--sensitive", help="Columns that the bootstrap's selection keeps only if they are significant."
)
@_numbers(click.INT, "--sizes", "Rows in a subsample. Default: 2500,500,250,150, if smaller.")
@_numbers(click.FLOAT, "--epsilons", "The values of epsilon to try. Default: 0 to 0.3.")
@click.option(
    "--checkpoint",
    type=options.OutputFile(),
    help="Keep each replicate here as it ends. The same command then resumes.",
)
def stability(
    study: str | None,
    explain_on: Path | None,
    format: str,
    output: Path | None,
    report: Path | None,
    plots: Path | None,
    plot_format: str,
    **given: Any,
) -> None:
    """See how far the importances in FILE depend on the sample, its size, or epsilon."""
    own_options = ("repeats", "sensitive", "sizes", "epsilons")
    asked = {name for name in own_options if given[name] is not None}
    study = study or next((name for name in _STUDIES if asked <= _STUDIES[name][1]), "epsilon")
    function, own, plot_names = _STUDIES[study]
    if strays := asked - own:
        raise click.UsageError(f"--{min(strays)} does not apply to the {study} study.")
    inputs = [given["file"], explain_on, given["labels"]]
    reading.protect(inputs, [given["checkpoint"], output, report])
    labels = reading.pop_labels(given)
    data, keywords = reading.load(given)
    if explain_on:
        keywords["explain_on"] = reading.read(explain_on, given)
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
    found = getattr(sv.simulation, function)(data, **keywords)

    show_notes(found.notes)
    table, notes = found.summary(labels), [*found.full.notes, *found.notes]
    about = {"description": found.describe(), "failures": found.failures.to_dict("records")}
    if study == "subsample":
        about["by_size"] = found.by_size().reset_index().to_dict("records")
    if format == "csv":
        status(found.describe())
    show_table(table, format, found.as_text(labels), **about, notes=notes)
    if output:
        sv.write_table(table, output)
        status(f"Wrote {output}")
    if report:
        status(f"Wrote {found.full.report(report, stability=[found], labels=labels)}")
    for name in plot_names:
        path = plots and plots / f"{study}_{name}.{plot_format}"
        write_plot(partial(getattr(found, f"plot_{name}"), labels=labels), path)
