"""Options that commands share, as decorators.

@click.command()
@options.table
@options.roles
@options.sampling
@options.format
def command(format: str, **given: Any) -> None:
    data, keywords = reading.load(given)
    result = sv.analyze(data, **keywords)
"""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, writable=True, path_type=Path)


class OutputFile(click.Path):
    """A file to write, checked before the work starts so that none is wasted."""

    def __init__(self, *suffixes: str) -> None:
        super().__init__(dir_okay=False, writable=True, path_type=Path)
        self.suffixes = suffixes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path: Any = super().convert(value, param, ctx)
        if self.suffixes and path.suffix.lower() not in self.suffixes:
            self.fail(f"the name must end in {' or '.join(self.suffixes)}.", param, ctx)
        if not path.parent.is_dir():
            self.fail(f"there is no folder {str(path.parent)!r}.", param, ctx)
        return path


FIGURE = OutputFile(".png", ".pdf", ".svg")


class _Homonym(click.Option):
    def __init__(self, *args: Any, meaning: str, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.meaning = meaning

    def get_error_hint(self, ctx: click.Context | None) -> str:
        return f"{super().get_error_hint(ctx)} ({self.meaning})"


def homonym(flag: str, meaning: str, *, help: str, **settings: Any) -> Decorator:
    """An option that means something else in another command. Its help and errors say what here."""
    help = f"{meaning[0].upper()}{meaning[1:]}. {help}"
    return click.option(flag, cls=_Homonym, meaning=meaning, help=help, **settings)


def split_names(text: str) -> list[str]:
    """Split at commas. A name that holds a comma goes in double quotes, as in a CSV file."""
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def split_pairs(texts: Iterable[str]) -> dict[str, str]:
    """Texts of the form NAME=VALUE, as a mapping."""
    pairs = [text.partition("=") for text in texts]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise click.BadParameter("give a name, then =, then its value.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def lists_option(*flags: str, help: str, metavar: str) -> Decorator:
    """A repeatable option of the form NAME=A,B, gathered into a mapping. Absent, it is None."""

    def gather(_context: object, _option: object, texts: tuple[str, ...]) -> Any:
        return {name: split_names(text) for name, text in split_pairs(texts).items()} or None

    return click.option(*flags, multiple=True, callback=gather, metavar=metavar, help=help)


def names_option(*flags: str, help: str, metavar: str = "A,B,…", **settings: Any) -> Decorator:
    """An option that takes a comma-separated list, and may be repeated. Absent, it is None."""

    def gather(_context: object, _option: object, texts: tuple[str, ...]) -> list[str] | None:
        return [name for text in texts for name in split_names(text)] if texts else None

    return click.option(
        *flags, multiple=True, callback=gather, metavar=metavar, help=help, **settings
    )


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


file = click.argument("file", type=INPUT_FILE)
encoding = click.option("--encoding", help="Of a text file that is not UTF-8, such as cp1252.")
sheet = click.option("--sheet", help="The sheet of a workbook that has several.")
decimal = click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is ambiguous."
)
table = together(file, encoding, sheet, decimal)

outcome = click.option("--outcome", metavar="COLUMN", help="The column to predict.")
predictors = names_option("--predictors", help="Default: every other usable column.")
exclude = names_option("--exclude", help="Columns to leave out, such as those after baseline.")
categorical = names_option("--categorical", help="Number columns to treat as factors.")
event = names_option("--event", help="The outcome's label or labels that count as the event.")
time = click.option("--time", metavar="COLUMN", help="Follow-up time; implies Cox regression.")
follow_up = together(
    time,
    click.option("--entry", metavar="COLUMN", help="The time from which each row is at risk."),
    names_option("--strata", help="Columns whose groups each have their own baseline hazard."),
    names_option("--competing", help="The outcome's labels that rule the event out, or none."),
)
# Importing the families would slow --help, so a test holds these choices equal to them.
family = click.option(
    "--family",
    type=click.Choice(["binary", "continuous", "ordinal", "cox", "count", "nominal"]),
    help="Default: from the outcome.",
)
missing = click.option(
    "--missing",
    type=click.Choice(["fill", "drop", "multiple"]),
    help="What to do with missing predictors. Default: fill.",
)
exposure = click.option(
    "--exposure", metavar="COLUMN", help="The time at risk of a count; implies Poisson regression."
)
roles = together(
    outcome, predictors, exclude, categorical, event, follow_up, family, exposure, missing
)
design = together(
    click.option("--weights", metavar="COLUMN", help="Frequency weights."),
    names_option(
        "--cluster",
        help="What rows were sampled together, such as a patient's visits. Default: an identifier "
        "that repeats; False for none.",
    ),
    click.option("--survey-weights", metavar="COLUMN", help="Survey or propensity weights."),
    click.option("--survey-strata", metavar="COLUMN", help="The strata of a survey."),
)
model_form = together(
    names_option("--order", help="An ordinal outcome's labels, from lowest to highest."),
    click.option("--link", type=click.Choice(["logit", "probit"]), help="For an ordinal outcome."),
    click.option(
        "--shapes",
        type=click.Choice(["auto", "additive", "linear"]),
        help="Curves and pairs where the rows support them, curves alone, or neither. Default: "
        "auto, but linear for the published method and plain backward selection.",
    ),
    click.option(
        "--monotone",
        multiple=True,
        metavar="COLUMN=up|down",
        callback=lambda _context, _option, texts: split_pairs(texts) or None,
        help="Hold a number's effect to one direction. May be repeated.",
    ),
    click.option("--formula", help='In place of the columns, as in "y ~ rcs(age, 4) + a * b".'),
    lists_option(
        "--group",
        "groups",
        metavar="NAME=A,B,…",
        help="Treat these columns as one variable. May be repeated.",
    ),
    design,
)

method = homonym(
    "--method",
    "how near-optimal models are sampled and pooled",
    type=click.Choice(["calibrated", "published"]),
    help="Default: calibrated.",
)


def number_or_word(text: str) -> float | str:
    """The library judges the value, so that its message lists the choices."""
    try:
        return float(text)
    except ValueError:
        return text


epsilon = click.option(
    "--epsilon",
    type=number_or_word,
    metavar="auto|NUMBER",
    help="Near-optimal: loss within this share of the least. Default: auto, the models that keep "
    "95% of the best one's gain or are within sampling error of it.",
)
n_models = click.option("--n-models", type=int, help="Models to sample. Default: 1000.")
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, help="Fixes every random draw. Default: 0."
)


def _connect(context: click.Context, _option: object, address: str | None) -> None:
    if address is not None and not context.resilient_parsing:
        from shapleyvic.parallel import connected

        context.with_resource(connected(address))


scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    callback=_connect,
    expose_value=False,
    help="Run on this dask cluster, which is sent patient rows. Default: this machine.",
)
sampling = together(method, epsilon, n_models, seed, scheduler)

format = click.option(
    "--format",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="Of standard output. Default: table.",
)
report = click.option(
    "--report", type=OutputFile(".html"), help="Write a self-contained HTML report."
)
plots = click.option("--plots", type=FOLDER, help="Write the plots into this folder.")
labels = together(
    click.option(
        "--label",
        multiple=True,
        metavar="COLUMN=TEXT",
        callback=lambda _context, _option, texts: split_pairs(texts),
        help="A display label for a column. May be repeated.",
    ),
    click.option("--labels", type=INPUT_FILE, help="A table of column names and display labels."),
)


def cuts(help: str) -> Decorator:
    """--cut, as a mapping from a column to its cut points."""
    return lists_option("--cut", "cuts", metavar="COLUMN=A,B", help=help)


def _number_or_rule(_context: object, _option: object, text: str) -> str | float:
    value = number_or_word(text)
    if not (value in ("youden", "topleft") if isinstance(value, str) else 0 <= value <= 1):
        raise click.BadParameter(f"give youden, topleft or a risk from 0 to 1, not {text!r}.")
    return value


risk_threshold = homonym(
    "--threshold",
    "the risk from which a patient is called positive",
    default="youden",
    callback=_number_or_rule,
    metavar="youden|topleft|RISK",
    help="Default: youden.",
)
