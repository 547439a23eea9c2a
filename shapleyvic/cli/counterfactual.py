"""`shapleyvic counterfactual`: what one patient could change."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from shapleyvic.cli import options, output, reading
from shapleyvic.cli.wording import with_options
from shapleyvic.errors import DataError, unknown_name

if TYPE_CHECKING:
    import pandas as pd

    from shapleyvic.counterfactuals import Counterfactuals


@click.command()
@options.table
@options.together(options.outcome, options.predictors, options.exclude, options.categorical)
@options.together(options.event, options.follow_up, options.missing)
@click.option("--horizon", type=float, help="With --time: the time by which the risk is meant.")
@click.option("--row", type=click.IntRange(1), help="The patient's row, from 1, below the header.")
@click.option("--patient", type=options.INPUT_FILE, help="A file that holds the patient's row.")
@click.option(
    "--set", "values", multiple=True, metavar="COLUMN=VALUE", help="One of the patient's values."
)
@click.option(
    "--target",
    default="0.5",
    metavar="RISK|LOW:HIGH",
    help="A risk to get below, or a range such as 0.7:1. Default: 0.5.",
)
@options.names_option("--change", help="The only columns that can change. Give this or --fixed.")
@options.names_option("--fixed", help="Columns that cannot change, such as age and sex.")
@click.option(
    "--bound",
    "bounds",
    multiple=True,
    metavar="COLUMN=RANGE",
    help="What a column may change to: bmi=18.5:30, bmi=18.5:, bmi=10%, or smoking=former,never.",
)
@options.names_option("--down", help="Columns that can only fall.")
@options.names_option("--up", help="Columns that can only rise.")
@options.names_option("--either-way", help="Columns that the model may take from none to some.")
@click.option(
    "--become",
    "moves",
    multiple=True,
    metavar="COLUMN=FROM:TO",
    help="A one-way change of level, such as smoking=current:former. Other levels stay.",
)
@click.option(
    "--order",
    multiple=True,
    metavar="COLUMN=LEVELS",
    help="A factor's levels from the lowest, for --up and --down: health=poor,fair,good.",
)
@click.option(
    "--cost",
    "costs",
    multiple=True,
    metavar="COLUMN=NUMBER",
    help="How hard a column is to change, where 1 is usual: bmi=3.",
)
@click.option(
    "--together",
    multiple=True,
    metavar="COLUMNS",
    help="Columns that change by the same percentage: weight,bmi.",
)
@click.option("-n", "--n", type=int, default=3, help="The most answers to give. Default: 3.")
@options.homonym(
    "--method",
    "how counterfactuals are searched for",
    type=click.Choice(["auto", "exact", "robust", "descent", "whatif", "nice", "moc"]),
    default="auto",
    help="robust: on target in 95% of the near-optimal models. Default: auto, exact if possible.",
)
@click.option(
    "--objective",
    type=click.Choice(["proximity", "sparsity", "plausibility"]),
    default="proximity",
    help="What the least change means. Default: proximity.",
)
@options.together(options.epsilon, options.n_models, options.seed)
@click.option("--plot", type=options.FIGURE, help="Draw the changes.")
@options.format
def counterfactual(format: str, plot: Path | None, target: str, **given: Any) -> None:
    """The least change that brings a patient's risk on target.

    Fits a logistic regression to FILE, or with --time and --horizon a Cox model. Name the patient
    with --row, --patient or --set, and what can change with --change or --fixed. Say which way
    each may move with --down, --up or --become. Each answer comes with the share of
    near-optimal models in which it holds.
    """
    import shapleyvic as sv

    row, file, values = (given.pop(key) for key in ("row", "patient", "values"))
    if (row and file) or not (row or file or values):
        raise click.UsageError("Name the patient with --row or with --patient, or with --set.")
    lists = "change", "fixed", "either_way"
    search = {key: given.pop(key) for key in ("n", "method", "objective", "horizon", *lists)}
    bounds, down, up = (given.pop(key) or [] for key in ("bounds", "down", "up"))
    moves, order, costs, together = (
        given.pop(key) for key in ("moves", "order", "costs", "together")
    )
    if both := set(down) & set(up):
        raise click.UsageError(f"{min(both)!r} is under --down and --up. Put it under --fixed.")

    data, keywords = reading.load(given)
    down, up = ([reading.as_in_header(name, data) for name in names] for names in (down, up))
    for key in lists:
        if search[key] is not None:
            search[key] = [reading.as_in_header(name, data) for name in search[key]]
    patient = reading.read_another(file, given) if file else _row(data, row)
    for name, value in _assignments(values, data):
        patient[name] = value
    ensemble = sv.sample_models(data, **keywords)
    output.status(f"Outcome: {ensemble.regression.encoder.outcome.describe()}")
    output.show_notes(ensemble.notes)
    factors = {source.name for source in ensemble.regression.encoder.inputs if source.levels}
    find = partial(
        sv.counterfactuals.find,
        ensemble,
        patient,
        data,
        _target(target),
        bounds={
            name: options.split_names(text) if name in factors else _range(text)
            for name, text in _assignments(bounds, data)
        },
        directions=dict.fromkeys(down, "down") | dict.fromkeys(up, "up") | _moves(moves, data),
        order={name: options.split_names(text) for name, text in _assignments(order, data)},
        costs={name: _range(text) for name, text in _assignments(costs, data)},
        together=[
            [reading.as_in_header(name, data) for name in options.split_names(text)]
            for text in together
        ],
        seed=keywords["seed"],
        **search,
    )
    if search["method"] != "auto" or search["objective"] == "plausibility":
        found = find()
    else:
        try:
            found = find(method="exact")
        except sv.counterfactuals.NotAdditiveError:
            found = find(method="descent")
    _show(found, format)
    output.write_plot(found.plot_changes, plot)


def _row(data: "pd.DataFrame", row: int | None) -> "pd.DataFrame":
    if row is None:
        return data.iloc[:1, :0].copy()
    if row > len(data):
        raise DataError(f"There is no row {row:,}: the file has {len(data):,} below its header.")
    return data.iloc[[row - 1]].copy()


def _assignments(texts: Sequence[str], data: "pd.DataFrame") -> Iterator[tuple[str, str]]:
    for text in texts:
        name, sign, value = (part.strip() for part in text.partition("="))
        if not sign:
            raise click.UsageError(f"Expected COLUMN=VALUE, not {text!r}.")
        if (name := reading.as_in_header(name, data)) not in data.columns:
            raise unknown_name(name, data.columns)
        yield name, value


def _moves(texts: Sequence[str], data: "pd.DataFrame") -> dict[str, dict[str, list[str]]]:
    moves: dict[str, dict[str, list[str]]] = {}
    for name, text in _assignments(texts, data):
        start, sign, ends = text.partition(":")
        if not sign:
            raise click.UsageError(f"--become takes COLUMN=FROM:TO, not {f'{name}={text}'!r}.")
        moves.setdefault(name, {}).setdefault(start.strip(), []).extend(options.split_names(ends))
    return moves


def _range(text: str) -> Any:
    """LOW:HIGH as a pair. What is not a number is left for the library to read, or to refuse."""

    def end(part: str) -> float | str | None:
        return options.number_or_word(part.strip()) if part.strip() else None

    return tuple(map(end, text.split(":"))) if ":" in text else end(text)


def _target(text: str) -> Any:
    target = _range(text)
    ends = target if isinstance(target, tuple) else (target,)
    if not all(end is None or (isinstance(end, float) and 0 <= end <= 1) for end in ends):
        raise DataError(f"--target takes risks between 0 and 1, as 0.3 or 0.7:1, not {text!r}.")
    if isinstance(target, tuple) and len(target) == 2:
        return target[0] or 0, 1 if target[1] is None else target[1]
    return target


def _show(found: "Counterfactuals", format: str) -> None:
    # A column of the user's that shares a score's name keeps it.
    scores = found.scores.rename(columns=lambda n: f"{n} (score)" if n in found.table else n)
    risk = None if isnan(found.risk) else found.risk
    about = {
        "risk": risk,
        "risk_range": found.risk_range,
        "method": found.method,
        "reason": found.reason,
    }
    text = with_options(str(found))
    output.show_table(found.table.join(scores), format, text, **about, notes=found.notes)
    if format == "csv":
        output.show_notes(filter(None, [found.reason, *found.notes]))
