"""scikit-learn's X and y, read once into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, column_or_1d

from shapleyvic.data.columns import ColumnNames, Patient, as_frame, as_names, pick, read_column
from shapleyvic.data.doubts import leave_out, tick_boxes
from shapleyvic.data.outcome import Label, Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.schema import Schema, learn_schema
from shapleyvic.data.spellings import match_labels
from shapleyvic.errors import DataError, listing, rows_text
from shapleyvic.families import learn_outcome
from shapleyvic.notes import Levels, Names, Note

Features: TypeAlias = Patient | np.ndarray  # X: a table, one row, or a bare array


@dataclass(frozen=True)
class TrainingSet:
    """`values` is inputs × rows: numbers or levels' positions, NaN where missing.

    `grades` is each row's outcome, from 0 (no risk) to `n_grades − 1`.
    """

    schema: Schema
    values: np.ndarray
    grades: np.ndarray
    n_grades: int

    @property
    def events(self) -> np.ndarray:
        return self.grades > 0

    def rows(self, rows: np.ndarray) -> "TrainingSet":
        return replace(self, values=self.values[:, rows], grades=self.grades[rows])

    def columns(self, names: Sequence[str]) -> "TrainingSet":
        """These inputs, in this order."""
        kept = [self.schema.names.index(name) for name in names]
        inputs = tuple(self.schema.inputs[at] for at in kept)
        return replace(self, schema=Schema(inputs), values=self.values[kept])


@dataclass(frozen=True)
class Classes:
    """The outcome's labels as given, sorted as scikit-learn expects, and the grade of each."""

    outcome: Outcome
    labels: np.ndarray
    grades: np.ndarray

    @property
    def risky_labels(self) -> list[Label] | None:
        """The labels that mean risk; None while that is only assumed."""
        return self.labels[self.grades > 0].tolist() if self.outcome.event_known else None

    def require_two(self) -> None:
        """Refuse a graded outcome, in the words that scikit-learn expects."""
        if len(self.labels) > 2:
            raise DataError(
                f"Only binary classification is supported. {self.outcome.name!r} has "
                f"{listing(self.labels)}: recode it as true or false, as in y > 0."
            )

    def require_direction(self) -> None:
        """Refuse to speak of risk while it is only assumed which labels mean it."""
        if self.outcome.event:
            self.outcome.require_event("Risk")
        elif not self.outcome.event_known:
            raise DataError(_ask_for_order(self.outcome))


def evenly_spaced(grades: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows, with the grades in their shares, and the same ones for any seed."""
    places = np.linspace(0, len(grades) - 1, min(most, len(grades))).round().astype(int)
    return np.argsort(grades, kind="stable")[places]


def has_names(x: object) -> bool:
    """Whether X is a table or a row with named columns, and not a bare array."""
    if isinstance(x, pd.Series | pd.DataFrame):
        return any(isinstance(name, str) for name in x.axes[-1])
    return type(x) is dict or hasattr(x, "schema")


def frame_of(x: Features) -> pd.DataFrame:
    """X as a table. The columns of a bare array are x0, x1 and so on."""
    if has_names(x):
        return as_frame(x)
    if not isinstance(x, pd.DataFrame):
        x = pd.DataFrame(check_array(x, dtype="numeric", ensure_all_finite="allow-nan"))
    return as_frame(x.set_axis([f"x{at}" for at in range(x.shape[1])], axis=1))


def read_outcomes(y: ArrayLike | None, frame: pd.DataFrame) -> pd.Series:
    """y as a named series with one value for each row."""
    if y is None:
        raise DataError("This model requires y to be passed, but the target y is None.")
    series = y if isinstance(y, pd.Series) else pd.Series(column_or_1d(y, warn=True))
    if len(series) != len(frame):
        raise DataError(
            f"X has {rows_text(len(frame))} and y has {len(series):,}. Give one y a row."
        )
    return series.rename("y" if series.name is None else str(series.name))


def read_training(
    frame: pd.DataFrame,
    y: ArrayLike,
    notes: list[Note],
    *,
    predictors: ColumnNames | None,
    exclude: ColumnNames | None,
    categorical: ColumnNames | None,
    event: Label | None,
    order: Sequence[Label] | None,
    may_be_empty: bool = False,
) -> tuple[TrainingSet, Classes]:
    """The usable columns of the rows that have an outcome. Adjustments go into `notes`."""
    chosen, excluded, factors = as_names(predictors), as_names(exclude), as_names(categorical)
    for name in (*chosen, *excluded, *factors):
        pick(frame, name)
    names = [x for x in (frame.columns if predictors is None else chosen) if x not in excluded]
    outcomes = read_outcomes(y, frame)
    classes, grades = _learn_classes(outcomes, event, order, notes)
    name = classes.outcome.name
    if name in names and _gives_away(pick(frame, name), grades, y):
        raise DataError(f"{name!r} is the outcome. Remove it from X.")
    known = np.flatnonzero(known_rows(grades, name, notes))
    rows = Sample(known, grades[known], None, np.ones(len(known)))
    unnamed = names if predictors is None else ()
    schema, columns = learn_schema(frame, names, rows, notes, unnamed=unnamed, categorical=factors)
    leave_out(tick_boxes(columns.values()), rows, notes)
    kept = [name for name, column in columns.items() if not column.is_tick_box]
    if not (kept or may_be_empty):
        raise DataError(" ".join(["No predictor is left. Give X other columns.", *notes[-5:]]))
    values = np.array([column.values for column in columns.values()]).reshape(-1, len(rows))
    training = TrainingSet(schema, values, rows.y.astype(int), len(classes.labels))
    return training.columns(kept), classes


def _gives_away(column: pd.Series, grades: np.ndarray, y: ArrayLike) -> bool:
    """Whether y was made from the column of its name, as `X["num"] > 0` is."""
    by_value = pd.Series(grades).groupby(column.to_numpy(), sort=False).nunique()
    is_named = getattr(y, "name", None) is not None
    return bool(by_value.max() == 1 and (is_named or len(by_value) == np.nanmax(grades) + 1))


def known_rows(grades: np.ndarray, name: str, notes: list[Note]) -> np.ndarray:
    """Which rows have an outcome; a note counts the others."""
    known = ~np.isnan(grades)
    if not known.all():
        lost = rows_text((~known).sum())
        notes.append(
            Note("no outcome", "Left out {rows} with no {name}.", rows=lost, name=Names.of(name))
        )
    return known


def _ask_for_order(outcome: Outcome) -> Note:
    return Note(
        "unknown order",
        "The order of {name} is not known. Set `order` to {labels} from no risk to the highest.",
        name=Names.of(outcome.name),
        labels=Levels(outcome.name, outcome.levels),
    )


def _learn_classes(
    y: pd.Series, event: Label | None, order: Sequence[Label] | None, notes: list[Note]
) -> tuple[Classes, np.ndarray]:
    name, frame = str(y.name), y.to_frame()
    if y.dtype.kind == "f" and (y.dropna() % 1 != 0).any():
        raise DataError(f"Outcome {name!r} is continuous. Give it as classes, such as 0 and 1.")
    column = read_column(y, categorical=True)
    levels = column.levels or ()
    if len(levels) < 2:
        raise DataError(f"Outcome {name!r} has one class or none. Add rows with another outcome.")
    if event is not None and (len(levels) > 2 or order is not None):
        raise DataError(
            f"event is for an outcome of two labels and no order; {name!r} has {listing(levels)}. "
            "Recode it as true or false, as in y.isin([…])."
        )
    named = not column.ordered and pd.to_numeric(pd.Series(levels), errors="coerce").isna().any()
    if len(levels) == 2 and order is None:
        outcome = learn_outcome(frame, name, "binary", event)
    elif order is None and named:
        # scikit-learn requires that any labels fit. What depends on their order is refused later.
        outcome = replace(learn_outcome(frame, name, "ordinal", order=levels), event_known=False)
        notes.append(_ask_for_order(outcome))
    else:
        outcome = learn_outcome(frame, name, "ordinal", order=order)
    grades = outcome.encode(frame)
    if np.nanmin(grades) > 0:
        raise DataError(f"Every value of {name!r} counts as the event. Set event to one label.")
    notes += column.notes
    spellings = np.array(y.value_counts().index.tolist(), dtype=np.asarray(y.dropna()).dtype)
    # Each class takes its commonest spelling.
    positions = match_labels(spellings, levels)
    labels = np.sort(spellings[[np.argmax(positions == at) for at in range(len(levels))]])
    label_grades = outcome.encode(pd.DataFrame({name: labels})).astype(int)
    return Classes(outcome, labels, label_grades), grades
