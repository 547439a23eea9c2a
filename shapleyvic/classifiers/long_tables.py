"""A device's long table of person, time and signals, joined to the table of people."""

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_frame, as_names, pick, read_column
from shapleyvic.data.recordings import Recording, read_clock
from shapleyvic.data.spellings import label_of, match_labels
from shapleyvic.errors import DataError, rows_text, warn
from shapleyvic.notes import Counts, Names, Note


def join_series(
    people: TableLike,
    readings: TableLike,
    person: str,
    time: str,
    signals: ColumnNames | None = None,
) -> pd.DataFrame:
    """Give each person's row a column for each signal, whose cell holds the whole series.

    Readings may come in any order, at irregular times and with gaps. Time off the wrist becomes a
    gap. A person has one row, so any split of the rows is a split by person.

    Args:
        people: One row for each person.
        readings: One row for each person and time, with a column for each signal.
        person: The column of both tables that says whose a row is.
        time: The column of `readings` with dates and times, or with numbers.
        signals: The columns of `readings` to use. By default, all the others.

    Returns:
        `people` with the new columns, and with `person` as its index.

    Example:
        >>> people, readings = sv.examples.wearers(20)
        >>> data = sv.classifiers.join_series(people, readings, "person", "time")
    """
    table, person, time = as_frame(people), str(person), str(time)
    # A long table may pass the limit on rows, which is meant for patients.
    long = readings if isinstance(readings, pd.DataFrame) else as_frame(readings)
    long = long.rename(columns=str)
    if person not in table and table.index.name == person:
        table = table.reset_index()
    notes: list[Note] = []
    owners = _owners(pick(table, person), pick(long, person), notes)
    times, is_timed = read_clock(pick(long, time))
    order = np.argsort(owners, kind="stable")
    rows_by_person = np.split(order, owners[order].searchsorted(np.arange(len(table))))[1:]
    names = as_names(signals) or [name for name in long.columns if name not in (person, time)]
    if not names:
        raise DataError(f"The readings have only {person!r} and {time!r}. Add a signal's column.")

    table, off_the_wrist, absent = table.set_index(person), {}, {}
    for name in names:
        if name in table:
            raise DataError(f"Both tables have {name!r}. Rename one, or name the other signals.")
        column = read_column(pick(long, name), categorical=False)
        notes += column.notes
        found = [Recording.of(times[at], column.values[at], is_timed) for at in rows_by_person]
        cells = [None if np.isnan(each.usual_step) else each for each in found]
        table[name] = pd.Series(cells, table.index, dtype=object)
        known = int((~np.isnan(column.values[owners >= 0])).sum())
        off_the_wrist[name] = known - sum(len(each.values) for each in found)
        absent[name] = cells.count(None)
    for kind, template, counts in (
        ("off the wrist", "Readings taken as off the wrist, and so as gaps: {n}.", off_the_wrist),
        ("no series", "People with no series: {n}.", absent),
    ):
        if some := {name: count for name, count in counts.items() if count}:
            notes.append(Note(kind, template, n=Counts(some)))
    warn(notes)
    return table


def _owners(people: pd.Series, wearers: pd.Series, notes: list[Note]) -> np.ndarray:
    """Each reading's row among the people; -1 if it has none."""
    labels, name = [label_of(each) for each in people], str(people.name)
    if people.isna().any() or len(set(labels)) < len(labels):
        raise DataError(
            f"{name!r} is empty or repeats in the table of people. Give each person one row, so "
            "that nobody is in both the training and the test rows."
        )
    codes, distinct = pd.factorize(wearers)
    owners = np.append(match_labels(distinct, labels), -1)[codes]
    if not (owners >= 0).any():
        raise DataError(f"No {name!r} is in both tables. Write it the same way in each.")
    if strays := int((owners < 0).sum()):
        template = "Left out {rows} of readings whose {name} is not in the table of people."
        notes.append(Note("no person", template, rows=rows_text(strays), name=Names.of(name)))
    return owners
