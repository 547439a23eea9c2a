"""`shapleyvic select`: a small model, and its points score."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import shapleyvic as sv
from shapleyvic.cli import options, output, reading
from shapleyvic.labels import Labels

if TYPE_CHECKING:
    from shapleyvic.selection.card import ScoreCard
    from shapleyvic.selection.comparison import Comparison
    from shapleyvic.selection.selected import Selection

_ASSISTED_ONLY = ("sensitive", "add_back", "method", "epsilon", "n_models")


@click.command()
@options.table
@options.roles
@options.model_form
@options.names_option("--sensitive", help="Columns that stay only if they are significant.")
@options.names_option("--keep", help="Variables that must stay.")
@options.homonym(
    "--criterion",
    "the information criterion of backward selection",
    type=click.Choice(["aic", "bic"]),
    help="Default: aic.",
)
@click.option(
    "--add-back/--no-add-back",
    default=None,
    help="Add back dropped variables until the fit is near plain selection's. Default: add back.",
)
@click.option("--plain", is_flag=True, help="Backward selection alone, with no ShapleyVIC filter.")
@options.sampling
@click.option("--test", type=options.INPUT_FILE, help="Score the models on these held-out rows.")
@click.option("--score", is_flag=True, help="Also make a points score of the kept columns.")
@options.cuts(help="Cut points of the score, such as age=40,65.")
@click.option(
    "--bands",
    type=click.Choice(["curve", "quantiles"]),
    help="Cut other numbers at round values along the fitted curve (default), or at quantiles.",
)
@click.option("--horizon", type=float, help="Give risks by this time, in the units of --time.")
@click.option(
    "--table",
    type=click.Choice(["effects", "steps", "sensitive", "test", "points", "risks"]),
    help="Print this table alone. Default: all, or effects for CSV.",
)
@options.format
@options.report
@options.plots
@options.labels
def select(
    format: str,
    table: str | None,
    test: Path | None,
    bands: str | None,
    horizon: float | None,
    report: Path | None,
    plots: Path | None,
    **given: Any,
) -> None:
    """Choose a small model for the table FILE.

    Drops the variables that ShapleyVIC finds not significant, selects backward among the rest, and
    adds back what accuracy needs.
    """
    plain, cuts = given.pop("plain"), given.pop("cuts")
    score = given.pop("score") or cuts or bands or table in ("points", "risks")
    if plain and (report or any(given[name] is not None for name in _ASSISTED_ONLY)):
        raise click.UsageError("--plain takes no --sensitive, --add-back, --report or sampling.")
    if table in ("test", "sensitive") and not (test if table == "test" else given["sensitive"]):
        raise click.UsageError(f"--table {table} needs --{table}.")
    if horizon is not None and not (score or test):
        raise click.UsageError("--horizon needs --score or --test.")
    reading.protect([given["file"], test, given["labels"]], [report])
    labels = reading.pop_labels(given)
    data, keywords = reading.load(given)
    held_out = reading.read_another(test, given) if test else None
    if plain:
        del keywords["seed"]
    selection = (sv.backward if plain else sv.select)(data, **keywords)

    tables = {"effects": selection.summary(), "steps": selection.steps}
    texts = [selection.steps.to_string(index=False, float_format="%.1f"), str(selection)]
    models: dict[str, Any] = {"selected": selection}
    card = comparison = None
    if len(selection.sensitive):
        tables["sensitive"] = selection.sensitive
    if score:
        card = models["points score"] = sv.score_card(
            selection, cuts=cuts, bands=bands or "curve", quiet=True
        )
        tables |= {"points": card.table(), "risks": card.risk_table(horizon)}
        texts.append(card.text(horizon))
    if held_out is not None:
        if selection.result is not None:
            shared = {key: keywords[key] for key in ("criterion", "keep") if key in keywords}
            models["plain backward"] = sv.backward(selection.result, quiet=True, **shared)
        comparison = sv.compare(models, held_out, horizon=horizon, quiet=True)
        tables["test"] = comparison.summary()
        texts.append(str(comparison))
    _print(selection, tables, table, format, "\n\n".join(texts), card, comparison)
    if plots:
        _draw(plots, selection, card, comparison, horizon, labels)
    if report and selection.result is not None:
        written = selection.result.report(
            report,
            selection=selection,
            card=card,
            horizon=horizon,
            comparison=comparison,
            labels=labels,
        )
        output.status(f"Wrote {written}")


def _print(
    selection: "Selection",
    tables: dict[str, Any],
    table: str | None,
    format: str,
    text: str,
    *others: "ScoreCard | Comparison | None",
) -> None:
    from shapleyvic.findings.statements import CAVEAT

    notes = [*selection.notes, *(note for other in others if other for note in other.notes), CAVEAT]
    about = {"description": selection.describe(), "kept": selection.kept, "notes": notes}
    if table or format == "csv":
        output.status("\n".join(selection.describe()))
        output.show_notes(notes)
        output.show_table(tables[table or "effects"], format, None, **about)
    else:
        effects = tables.pop("effects")
        output.show_table(effects, format, text, **about, **tables)


def _draw(
    folder: Path,
    selection: "Selection",
    card: "ScoreCard | None",
    comparison: "Comparison | None",
    horizon: float | None,
    labels: Labels,
) -> None:
    plots: dict[str, Any] = {"steps": partial(selection.plot_steps, labels=labels)}
    if selection.kept:
        plots["effects"] = partial(selection.plot_effects, labels=labels)
    if card:
        plots["points"] = partial(card.plot_points, labels=labels)
        plots["risk"] = partial(card.plot_risk, horizon=horizon, labels=labels)
    if comparison and comparison.metric == "auc":
        plots |= {"roc": comparison.plot_roc, "calibration": comparison.plot_calibration}
    output.write_plots(plots, folder)
