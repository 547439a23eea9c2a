"""The outcome's column, and how its values are coded."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shapleyvic.data.columns import Column, labels_note, pick, read_column, recode
from shapleyvic.data.spellings import UNKNOWN_SPELLINGS, label_key, match_labels
from shapleyvic.errors import DataError, listing
from shapleyvic.notes import Note

Label = str | float


@dataclass(frozen=True)
class Outcome:
    """A number; or labels, of which some are the `event`; or classes, which may be graded.

    `levels` are the labels seen in training, lowest first if graded. `family` names the module of
    `shapleyvic.families` that fits it.
    `event_known` is false where the event is only a convention, as between two arbitrary labels.

    A time to event may have an `entry` column, and `strata` columns whose `stratum_levels` are the
    labels of each stratum that gives risks. `competing` are the labels of events that rule this
    one out; it is None until the user has said whether there are any.

    A count has the "log" `link`, and may have an `exposure` column, such as years at risk.
    Unordered classes have the "softmax" link, and the first is their reference.
    """

    name: str
    family: str
    levels: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    event_known: bool = True
    time: str | None = None
    link: str = "logit"
    entry: str | None = None
    strata: tuple[str, ...] = ()
    stratum_levels: tuple[tuple[str, ...], ...] = ()
    competing: tuple[str, ...] | None = None
    exposure: str | None = None

    @property
    def is_number(self) -> bool:
        return not self.levels

    @property
    def is_count(self) -> bool:
        return self.link == "log"

    @property
    def has_classes(self) -> bool:
        """Whether each label is a value of its own, and not just an event or none."""
        return bool(self.levels) and not self.event

    @property
    def is_unordered(self) -> bool:
        return self.link == "softmax"

    @property
    def is_graded(self) -> bool:
        return self.has_classes and not self.is_unordered

    @property
    def n_linear(self) -> int:
        """How many linear predictors a model has, and so how many slopes for each column."""
        return len(self.levels) - 1 if self.is_unordered else 1

    @property
    def n_strata(self) -> int:
        """How many baseline hazards a time-to-event model keeps."""
        return len(self.stratum_levels) if self.strata else 1

    @property
    def columns(self) -> list[str]:
        """The table columns that the outcome is read from."""
        names = (self.name, self.time, self.entry, self.exposure, *self.strata)
        return [name for name in names if name is not None]

    @property
    def no_event(self) -> list[str]:
        """The labels that are neither the event nor a competing one."""
        return [x for x in self.levels if x not in (*self.event, *(self.competing or ()))]

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """1 for the event and 0 otherwise, a level's position, or the number; NaN if missing."""
        series = pick(frame, self.name)
        if self.is_number:
            values = read_column(series, categorical=False).values
            if self.is_count and ((values < 0) | (values % 1 > 0)).any():
                raise DataError(
                    f"Outcome {self.name!r} must be whole numbers from 0 to be a count. For a "
                    "rate, give the number of events, and set exposure to the time at risk."
                )
            return values
        column = read_column(series, categorical=True, known=self.levels)
        if self.event:
            column = without_unknowns(column, self.levels)
        labels = column.levels or ()
        positions = match_labels(labels, self.levels)
        is_event = match_labels(labels, self.event) >= 0
        # With events picked from several numeric codes, any other code is no event.
        open_ended = bool(self.event) and len(self.levels) > 2
        strangers = [
            label
            for label, position, event in zip(labels, positions, is_event, strict=True)
            if position < 0 and not event and not (open_ended and label.isdigit())
        ]
        if strangers:
            raise DataError(
                f"Outcome {self.name!r} has {listing(strangers)} in these rows, but "
                f"{listing(self.levels)} in the training rows. Code it the same way in both."
            )
        return recode(column.values, positions if self.has_classes else is_event)

    def follow_up(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Each row's time, for a time-to-event outcome."""
        if self.time is None:
            return None
        time = read_column(pick(frame, self.time), categorical=False).values
        if (time < 0).any():
            raise DataError(
                f"Follow-up time {self.time!r} has negative values. Correct those rows."
            )
        return time

    def competing_codes(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Which competing event each row had, from 1, or else 0; None if there are none."""
        if not self.competing:
            return None
        column = read_column(pick(frame, self.name), categorical=True, known=self.levels)
        causes = recode(column.values, match_labels(column.levels or (), self.competing) + 1)
        return np.nan_to_num(causes).astype(int)

    def stratum_labels(self, frame: pd.DataFrame) -> tuple[np.ndarray, list[tuple[str, ...]]]:
        """Each row's place (-1 if blank) among the distinct labels of the strata's columns."""
        columns = [read_column(pick(frame, name), categorical=True) for name in self.strata]
        values = np.column_stack([column.values for column in columns])
        seen, places = ~np.isnan(values).any(axis=1), np.full(len(frame), -1)
        groups = pd.DataFrame(values[seen]).groupby(list(range(len(columns))))
        places[seen] = groups.ngroup()
        distinct = values[seen][np.unique(places[seen], return_index=True)[1]].astype(int)
        levels = [column.levels or () for column in columns]
        return places, [tuple(x[at] for x, at in zip(levels, row, strict=True)) for row in distinct]

    def stratum_codes(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Each row's place in `stratum_levels`, or -1 if blank; None without strata.

        Any other stratum gets a large number from its labels, which is the same in every table.
        """
        if not self.strata:
            return None
        places, labels = self.stratum_labels(frame)
        keys = np.array([_stratum_key(each) for each in labels], dtype=object)
        # 52 bits, so that a float holds them exactly.
        hashes = (pd.util.hash_array(keys) >> np.uint64(12)).astype(np.int64)
        known = {_stratum_key(each): at for at, each in enumerate(self.stratum_levels)}
        codes = [known.get(key, other) for key, other in zip(keys, hashes, strict=True)]
        return np.array([*codes, -1], dtype=np.int64)[places]

    def require_censoring(self) -> None:
        """Refuse an absolute risk while one of several other labels may be a competing event."""
        if self.competing is None and len(self.no_event) > 1:
            raise DataError(
                f"Besides the event, {self.name!r} has {listing(self.no_event)}. If one of them, "
                "such as death, rules the event out, taking it as censoring overstates the risk. "
                "Fit the model again, and set competing to that label, or to 'none' if they all "
                "mean that follow-up ended."
            )

    def require_event(self, purpose: str) -> None:
        """Refuse to go on where the answer depends on an event that was only assumed."""
        if not self.event_known:
            raise DataError(
                f"{purpose} depends on which label of {self.name!r} is the event. "
                f"Set event to one of {listing(self.levels)}."
            )

    def require_one_scale(self, purpose: str) -> None:
        """Refuse unordered classes where a model must put its patients on one scale."""
        if self.is_unordered:
            raise DataError(
                f"{purpose} needs one scale, and the classes of {self.name!r} have no order. Fit "
                "one class against the rest: leave family out, and set event to that class."
            )

    def coding_notes(self) -> list[Note]:
        """Say so where several labels count as no event, for one may be a code for unknown."""
        notes = []
        if self.event and len(self.no_event) > 1:
            text = "{labels} all count as no event."
            if self.time is not None and self.competing is None:
                text += " For absolute risks, set `competing` to any that rules the event out."
            notes.append(labels_note("no event", text, self.name, self.no_event))
        if self.competing:
            text = (
                "{labels} competes with the event. Importance and hazard ratios are those of the "
                "cause-specific hazard; a risk by a horizon is the cumulative incidence."
            )
            notes.append(labels_note("competing", text, self.name, self.competing))
        return notes

    def describe(self) -> str:
        """The outcome in a few words, with its event."""
        if self.is_number:
            per = f", exposure: {self.exposure}" if self.exposure else ""
            return f"{self.name} ({self.family}{per})"
        if self.is_unordered:
            return f"{self.name} ({self.family}: {', '.join(self.levels)})"
        if self.is_graded:
            return f"{self.name} ({self.family}, {self.link}: {' < '.join(self.levels)})"
        about = {
            "competing": " or ".join(self.competing or ()),
            "time": self.time,
            "entry": self.entry,
            "strata": " and ".join(self.strata),
        }
        timed = "".join(f", {role}: {text}" for role, text in about.items() if text)
        assumed = "" if self.event_known else ", assumed"
        return f"{self.name} (event: {' or '.join(self.event)}{assumed}{timed})"


def _stratum_key(labels: tuple[str, ...]) -> str:
    return repr([label_key(label) for label in labels])


def without_unknowns(column: Column, spared: Iterable[Label]) -> Column:
    """The column with labels such as "Unknown" made missing, unless they are `spared`."""
    unknowns, levels = UNKNOWN_SPELLINGS - set(map(label_key, spared)), column.levels or ()
    kept = np.array([label_key(level) not in unknowns for level in levels], dtype=bool)
    return replace(
        column,
        values=recode(column.values, np.where(kept, np.cumsum(kept) - 1, np.nan)),
        levels=tuple(level for level, keep in zip(levels, kept, strict=True) if keep),
    )
