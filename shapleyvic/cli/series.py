"""The options that give a command a device's long table, as a second file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import shapleyvic as sv
from shapleyvic.cli import options, reading

if TYPE_CHECKING:
    import pandas as pd

    from shapleyvic.classifiers.series import SeriesClassifier

long_table = options.together(
    click.option(
        "--series",
        type=options.INPUT_FILE,
        help="Wearables' readings: a row for each person and time, and a column for each signal.",
    ),
    click.option("--person", metavar="COLUMN", help="Whose a row is, in FILE and in --series."),
    click.option("--series-time", metavar="COLUMN", help="The time of a row of --series."),
    options.names_option("--signals", help="Columns of --series. Default: all the others."),
)


def load(
    given: dict[str, Any], test: Path | None
) -> "tuple[pd.DataFrame, pd.DataFrame | None, dict[str, Any]]":
    """The training rows and the test rows, with any series, and the other options as keywords."""
    import pandas as pd

    path, person, time, signals = map(given.pop, ("series", "person", "series_time", "signals"))
    if (path or person or time or signals) and not (path and person and time):
        raise click.UsageError("Give --series, --person and --series-time together.")
    data, keywords = reading.load(given)
    held_out = reading.read_another(test, given) if test else None
    if path is None:
        return data, held_out, keywords
    readings = reading.read_another(path, given)
    # Joined as one table, a person who is in both is refused.
    people = pd.concat([data, held_out])
    joined = sv.classifiers.join_series(people, readings, person, time, signals)
    added = [name for name in joined if name not in people]
    if "predictors" in keywords and set(added).isdisjoint(keywords["predictors"]):
        keywords["predictors"] += added
    train = joined.iloc[: len(data)].drop(columns=people.columns.difference(data.columns))
    return train, joined.iloc[len(data) :] if test else None, keywords


def unfitted(keywords: dict[str, Any]) -> "SeriesClassifier":
    """The series model that reads the columns as a command's options say."""
    excluded, named = keywords.get("exclude", ()), keywords.get("predictors")
    return sv.classifiers.SeriesClassifier(
        predictors=named and [name for name in named if name not in excluded],
        categorical=keywords.get("categorical"),
    )


def fitted(data: "pd.DataFrame", keywords: dict[str, Any], by: str | None) -> "SeriesClassifier":
    """The series model of a command's roles, without the column of centres."""
    from shapleyvic.data.columns import pick

    roles = {"outcome", "predictors", "exclude", "categorical", "event", "seed"}
    if others := [name for name in keywords if name not in roles]:
        raise click.UsageError(f"--{others[0].replace('_', '-')} does not go with --series.")
    outcome, events = keywords["outcome"], keywords.get("event", [None])
    if len(events) > 1:
        raise click.UsageError("With --series, the outcome has two labels, and --event names one.")
    model = unfitted(keywords).set_params(exclude=keywords.get("exclude"), event=events[0])
    y = pick(data, outcome)
    return model.fit(data.drop(columns=[outcome, by], errors="ignore"), y)
