"""`shapleyvic validate`: how well a model will predict for new patients."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import shapleyvic as sv
from shapleyvic.cli import options, output, reading, series
from shapleyvic.cli.wording import note_with_options

if TYPE_CHECKING:
    import pandas as pd

    from shapleyvic.models.predictor import Model
    from shapleyvic.validation.result import Validation


@click.command()
@options.table
@options.roles
@options.model_form
@click.option(
    "--select",
    type=click.Choice(["none", "backward", "shapleyvic"]),
    default="none",
    help="How the model's variables are chosen, in every resample too. Default: none.",
)
@click.option("--score", is_flag=True, help="Validate the model's points score.")
@click.option(
    "--model",
    "saved",
    type=options.INPUT_FILE,
    help="Validate this saved model on the rows in FILE, which must be new to it.",
)
@click.option("--test", type=options.INPUT_FILE, help="Also validate on these other rows.")
@click.option("--by", metavar="COLUMN", help="Also leave out each centre of FILE in turn.")
@click.option("--horizon", type=float, help="Judge risks by this time, in the units of --time.")
@click.option("--repeats", type=int, help="Resamples. Default: 200.")
@series.long_table
@options.sampling
@options.format
@options.report
@options.plots
@click.option("--save-shrunk", type=options.OutputFile(), help="Save the model, shrunk.")
@click.option(
    "--save-recalibrated",
    type=options.OutputFile(),
    help="Save the model, recalibrated to the new rows.",
)
@options.labels
def validate(
    select: str,
    score: bool,
    saved: Path | None,
    test: Path | None,
    by: str | None,
    horizon: float | None,
    repeats: int | None,
    format: str,
    report: Path | None,
    plots: Path | None,
    save_shrunk: Path | None,
    save_recalibrated: Path | None,
    **given: Any,
) -> None:
    """Develop a model on the table FILE, and correct its performance for optimism.

    All that made the model is repeated on resamples, so no rows need be held out.
    """
    inputs = [given["file"], test, saved, given["labels"], given["series"]]
    reading.protect(inputs, [report, save_shrunk, save_recalibrated])
    if save_recalibrated and not (test or saved):
        raise click.UsageError("--save-recalibrated needs --test or --model.")
    labels = reading.pop_labels(given)
    settings: dict[str, Any] = {"horizon": horizon, "repeats": repeats, "seed": given["seed"]}
    model: Model
    selection = None
    if any(given[name] for name in ("series", "person", "series_time", "signals")):
        if saved or select != "none" or score or report or save_shrunk or save_recalibrated:
            raise click.UsageError("With --series, a model is not selected, saved or reported.")
        data, held_out, keywords = series.load(given, test)
        by, result = by and reading.as_in_header(by, data), None
        learner = series.fitted(data, keywords, by)
        settings |= {"train": data, "outcome": keywords["outcome"], "quiet": True}
        checks = [sv.validate(learner, **settings)]
        checks += [sv.validate(learner, by=by, **settings)] if by else []
        checks += [sv.validate(learner, held_out, **settings)] if test else []
    elif saved:
        data, keywords = reading.load({k: v for k, v in given.items() if k != "outcome" or v})
        if select != "none" or score or test or save_shrunk or keywords.keys() - {"seed"}:
            raise click.UsageError("--model is already fitted. Leave out the options that fit one.")
        model = sv.load(saved)
        result = model if isinstance(model, sv.Result) else getattr(model, "result", None)
        if report and result is None:
            raise click.UsageError("--report needs a --model from analyze or select.")
        centres = by and reading.as_in_header(by, data)
        checks = [sv.validate(model, data, by=centres, quiet=True, **settings)]
    else:
        data, keywords = reading.load(given)
        held_out = reading.read_another(test, given) if test else None
        if by and (by := reading.as_in_header(by, data)) in data and "formula" not in keywords:
            keywords["exclude"] = [*keywords.get("exclude", ()), by]
        model, result, selection = _develop(data, keywords, select, score, bool(report))
        # The quick validation comes first, so that a mistake in its file wastes no time.
        external = [sv.validate(model, held_out, quiet=True, **settings)] if test else []
        across = [sv.validate(model, by=by, quiet=True, **settings)] if by else []
        checks = [sv.validate(model, quiet=True, **settings), *across, *external]
    _print(checks, format)
    if plots:
        _draw(plots, checks)
    if report and result is not None:
        card = model if isinstance(model, sv.ScoreCard) else None
        written = result.report(
            report, selection=selection, card=card, validation=checks, labels=labels
        )
        output.status(f"Wrote {written}")
    if save_shrunk:
        output.status(f"Wrote {checks[0].shrink().save(save_shrunk)}")
    if save_recalibrated:
        output.status(f"Wrote {checks[-1].recalibrate().save(save_recalibrated)}")


def _develop(
    data: "pd.DataFrame", keywords: dict[str, Any], select: str, score: bool, for_report: bool
) -> "tuple[Model, sv.Result | None, sv.Selection | None]":
    """The model, and the analysis and the selection behind it if there are any."""
    if not (for_report or score) and select == "none":
        return sv.sample_models(data, **keywords), None, None
    result, selection = sv.analyze(data, **keywords), None
    if select != "none":
        selection = sv.backward(result) if select == "backward" else sv.select(result)
    model = selection or result
    return sv.score_card(model) if score else model, result, selection


def _print(checks: list["Validation"], format: str) -> None:
    import pandas as pd

    table = pd.concat({check.method: check.summary() for check in checks}, names=["validation"])
    notes = list(dict.fromkeys(note for check in checks for note in check.notes))
    output.show_table(
        table,
        format,
        "\n\n".join(check.as_text() for check in checks),
        description=[check.describe() for check in checks],
        shrinkage=checks[0].shrinkage,
        notes=list(map(note_with_options, notes)),
    )
    output.show_notes(notes)


def _draw(folder: Path, checks: list["Validation"]) -> None:
    plots = {
        f"{check.method}_{name}": draw
        for check in checks
        for name, table, draw in (
            ("calibration", check.calibration, check.plot_calibration),
            ("decision", check.net_benefit, check.plot_decision),
            ("instability", check.instability, check.plot_instability),
            ("centres", check.centres, check.plot_centres),
        )
        if table is not None
    }
    output.write_plots(plots, folder)
