"""Which labels of an outcome count as the event."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from shapleyvic.data.columns import Column, as_list, read_column
from shapleyvic.data.outcome import Label, Outcome, without_unknowns
from shapleyvic.data.spellings import label_key, label_of, match_labels
from shapleyvic.errors import DataError, listing, unknown_name
from shapleyvic.families.family import Coding

_NO_AND_YES = ({"0", "1"}, {"no", "yes"}, {"n", "y"})
_YES = ("1", "yes", "y")
_CODE_BEFORE_WORD = re.compile(r"^\d+[\W_]+(?=(no|yes)$)")  # as in "1_yes" or "2. No"


def event_outcome(series: pd.Series, family: str, coding: Coding) -> Outcome:
    """The outcome with the event that the user gave, or that its labels make plain."""
    column, event = answers(read_labels(series), coding.event), coding.event
    events, known = (_given_events(column, event), True) if event is not None else _events(column)
    return Outcome(column.name, family, column.levels or (), events, known, coding.time)


def competing_events(
    outcome: Outcome, given: Label | Sequence[Label] | None
) -> tuple[str, ...] | None:
    """The outcome's labels that the user called competing events. "none" says there are none."""
    if given is None:
        return None
    if [label_key(label) for label in as_list(given)] in ([], ["none"]):
        return ()
    labels = _given_events(Column(outcome.name, np.empty(0), outcome.levels), given)
    if both := set(labels) & set(outcome.event):
        raise DataError(
            f"{listing(sorted(both))} of {outcome.name!r} cannot be both the event and compete "
            "with it. Set event and competing to different labels."
        )
    return labels


def read_labels(series: pd.Series) -> Column:
    """An outcome's column as a factor."""
    column = read_column(series, categorical=True)
    if not column.levels:
        raise DataError(f"Outcome {column.name!r} is empty. Choose another column.")
    return column


def answers(column: Column, event: Label | Sequence[Label] | None) -> Column:
    """Beside two real answers, "Unknown" is a missing outcome, and not a patient with no event."""
    known = without_unknowns(column, [] if event is None else as_list(event))
    return known if len(known.levels or ()) >= 2 else column


def _events(column: Column) -> tuple[tuple[str, ...], bool]:
    levels = column.levels or ()
    if len(levels) > 2:
        raise DataError(
            f"Outcome {column.name!r} has more than two values: {listing(levels)}. "
            "Set event to those that count as the event."
        )
    keys = {label_key(level) for level in levels}
    words = {level: _CODE_BEFORE_WORD.sub("", label_key(level)) for level in levels}
    said = set(words.values())
    if len(said) == len(keys) and any(said <= pair for pair in _NO_AND_YES):
        return tuple(level for level in levels if words[level] in _YES) or _YES[:1], True
    if all(key.removeprefix("-").isdecimal() for key in keys):
        return (max(levels, key=lambda level: int(label_key(level))),), False
    counts = [(column.values == code).sum() for code in range(len(levels))]
    return (levels[int(np.argmin(counts))],), False


def _given_events(column: Column, event: Label | Sequence[Label]) -> tuple[str, ...]:
    levels, wanted = column.levels or (), as_list(event)
    if not wanted:
        raise DataError(f"event is empty. Choose from {listing(levels)}.")
    positions = match_labels(wanted, levels)
    for label, position in zip(wanted, positions, strict=True):
        # A sample may lack one of several numeric codes; an absent word is a typing error.
        if position < 0 and not (label_of(label).isdigit() and positions.max() >= 0):
            raise unknown_name(label, levels, f"{column.name!r} value")
    found = zip(wanted, positions, strict=True)
    return tuple(dict.fromkeys(levels[at] if at >= 0 else label_of(label) for label, at in found))
