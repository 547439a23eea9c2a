"""What each column of a table is, learnt once, so that any rows are read as the training rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shapleyvic.data import limits
from shapleyvic.data.columns import Column, pick, read_column, recode
from shapleyvic.data.doubts import non_predictors
from shapleyvic.data.identifiers import identifies_patients
from shapleyvic.data.sample import Sample
from shapleyvic.data.screening import code_notes, few_codes_note, holds_few_codes
from shapleyvic.data.spellings import match_labels
from shapleyvic.errors import DataError, listing, rows_text
from shapleyvic.notes import Levels, Names, Note


@dataclass(frozen=True)
class Input:
    """A table column that the model reads: a factor if it has `levels`, else a number."""

    name: str
    levels: tuple[str, ...] | None
    missing_share: float

    @classmethod
    def of(cls, column: Column, weights: np.ndarray) -> "Input":
        """What a column of the training rows is."""
        share = weights[np.isnan(column.values)].sum() / weights.sum()
        return cls(column.name, column.levels, float(share))


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads. It holds labels, and no other values of patients."""

    inputs: tuple[Input, ...]

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.inputs]

    def read(self, frame: pd.DataFrame, notes: list[Note]) -> dict[str, Column]:
        """Any rows, coded as the training rows were. Adjustments go into `notes`."""
        return {
            source.name: Column(source.name, read_input(frame, source, notes)[1], source.levels)
            for source in self.inputs
        }

    def values(self, frame: pd.DataFrame, notes: list[Note]) -> np.ndarray:
        """Inputs × rows: numbers or levels' positions, and NaN where missing."""
        values = [column.values for column in self.read(frame, notes).values()]
        return np.array(values).reshape(len(self.inputs), len(frame))


def learn_schema(
    frame: pd.DataFrame,
    names: Sequence[str],
    rows: Sample,
    notes: list[Note],
    *,
    unnamed: Iterable[str] = (),
    wanted: Collection[str] = (),
    categorical: Collection[str] = (),
    numeric: Collection[str] = (),
    has_events: bool = True,
    most: int = limits.MAX_VARIABLES,
) -> tuple[Schema, dict[str, Column]]:
    """Decide what each of some columns is, or ask where a guess could change the answer.

    Args:
        frame: The whole table.
        names: The candidate predictors.
        rows: The training rows, with their outcomes.
        notes: Gains what was left out or tidied.
        unnamed: The candidates that the user did not ask for. Only these can be left out, as
            identifiers, dates, follow-up times or free text, or have their numbers read as labels.
        wanted: Unnamed columns that another keyword mentions, and that therefore stay.
        categorical, numeric: The columns that must be factors, and those that must be numbers.
        has_events: False if the outcome is a measurement, which no follow-up time gives away.
        most: How many columns the model can take.

    Returns:
        The schema, and its columns in the training rows.
    """
    fewer = limits.FEWER_VARIABLES if most < limits.MAX_WIDE_VARIABLES else "Name fewer predictors."
    limits.check_size(len(names), most, "variables", fewer)
    unnamed = list(unnamed)
    left_out = non_predictors(frame, unnamed, {*wanted, *categorical}, rows, has_events, notes)
    columns = {}
    for name in (name for name in names if name not in left_out):
        is_factor = False if name in numeric else (name in categorical or None)
        if is_factor is None and holds_few_codes(pick(frame, name)):
            is_factor = name in unnamed or None
            notes.append(few_codes_note(name, as_labels=name in unnamed))
        column = columns[name] = read_column(pick(frame, name), is_factor).take(rows.positions)
        if column.levels and is_factor is None and identifies_patients(pick(frame, name)):
            raise DataError(
                f"{name!r} identifies patients, so results would name each one with an outcome. "
                "Remove it from the predictors or, if you mean that, list it in categorical."
            )
        notes += column.notes
        if column.levels is None:
            notes += code_notes(name, column.values)
        remedy = "Merge its rare levels, or leave it out."
        count = len(column.levels or ())
        limits.check_size(count, limits.MAX_LEVELS, f"levels in {name!r}", remedy)
    return Schema(tuple(Input.of(column, rows.weights) for column in columns.values())), columns


def read_input(
    frame: pd.DataFrame, source: Input, notes: list[Note]
) -> tuple[np.ndarray, np.ndarray]:
    """A column's values as they stand, and as coded in training."""
    column = read_column(pick(frame, source.name), source.levels is not None, source.levels or ())
    if source.levels is None or column.levels is None:
        return column.values, column.values
    positions = match_labels(column.levels, source.levels)
    values = recode(column.values, np.where(positions < 0, np.nan, positions))
    if (positions < 0).any():
        unseen = tuple(x for x, at in zip(column.levels, positions, strict=True) if at < 0)
        count = (np.isnan(values) & ~np.isnan(column.values)).sum()
        if count > (~np.isnan(column.values)).sum() / 2:
            raise DataError(
                f"Column {source.name!r} has {listing(unseen)} here, but "
                f"{listing(source.levels)} in the training rows. Code it the same way in both."
            )
        notes.append(
            Note(
                "unseen level",
                "{name:bare}: {labels} never occurs in the training rows, and counts as missing "
                "({rows}).",
                name=Names.of(source.name),
                labels=Levels(source.name, unseen),
                rows=rows_text(count),
            )
        )
    return column.values, values
