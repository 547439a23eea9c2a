"""Display labels, which stand in for column names wherever a result is shown."""

import re
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING

from shapleyvic.errors import DataError, listing
from shapleyvic.notes import Note, Wording

if TYPE_CHECKING:
    import pandas as pd

Labels = Mapping[str, str] | None

# A name made of columns' names: an intersection, an interaction, or a list.
_JOINTS = (" × ", ":", ", ")
# A name with an ending of ours: a missing-value flag, or a factor's level.
_ENDING = re.compile(r"(.+?)( \(missing\)|\[[^]]*\])", re.DOTALL)


def display(name: object, labels: Labels = None) -> str:
    """The label of a column, or of a name built from columns such as "age:sex[male]"."""
    name = str(name)
    if not labels:
        return name
    if name in labels:
        return str(labels[name])
    if (ending := _ENDING.fullmatch(name)) and ending[1] in labels:
        return f"{labels[ending[1]]}{ending[2]}"
    for joint in _JOINTS:
        if joint in name:
            return joint.join(display(part, labels) for part in name.split(joint))
    return name


def display_all(names: Iterable[object], labels: Labels = None) -> str:
    """Labels in a sentence: "A, B and C", or with semicolons if a label holds a comma."""
    *most, last = [display(name, labels) for name in names] or ["none"]
    if any(", " in text for text in (*most, last)):
        return "; ".join([*most, last])
    return f"{', '.join(most)} and {last}" if most else last


def label_note(note: str, labels: Labels = None) -> str:
    """A note with labels for the columns among its parts. Plain text has none."""
    if not isinstance(note, Note):
        return note
    return note.worded(Wording(name=lambda name: display(name, labels)))


def label_rows(table: "pd.DataFrame", labels: Labels = None) -> "pd.DataFrame":
    """A table with labels for the names in the first level of its index."""
    return table.rename(index=lambda name: display(name, labels), level=0) if labels else table


def read_labels(path: str | PathLike[str], **reading: str | None) -> dict[str, str]:
    """Labels from a table with a header: names in its first column, labels in its second.

    The keywords are those of `read_table`.

    Returns:
        The labels by name, for any `labels` keyword.

    Example:
        >>> pd.DataFrame({"name": ["wt71"], "label": ["Weight"]}).to_csv("labels.csv", index=False)
        >>> sv.read_labels("labels.csv")["wt71"]
        'Weight'
    """
    from shapleyvic.data.spellings import label_of
    from shapleyvic.files.reading import read_table

    table = read_table(path, **reading)
    if table.shape[1] < 2:
        raise DataError("A table of labels needs two columns, headed such as name and label.")
    pairs = table.iloc[:, :2].dropna().map(label_of).drop_duplicates()
    names = pairs.iloc[:, 0]
    if names.duplicated().any():
        repeated = listing(names[names.duplicated()].unique())
        raise DataError(f"The table of labels has several for {repeated}. Keep one of each.")
    # If the file has no header after all, its first line is a pair like the rest.
    return dict([tuple(table.columns[:2]), *pairs.itertuples(index=False)])
