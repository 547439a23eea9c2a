"""Splitting rows into groups by sensitive variables, alone and in intersection."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from shapleyvic.data.columns import Column, ColumnNames, as_names, pick, read_column
from shapleyvic.data.cuts import Cuts, checked_cuts
from shapleyvic.data.disclosure import MIN_PATIENTS, Patients, pool_rare
from shapleyvic.data.limits import MAX_LEVELS, check_size
from shapleyvic.data.sample import Sample
from shapleyvic.data.spellings import label_of
from shapleyvic.errors import DataError, check_number, listing
from shapleyvic.models.predictor import Predictor, RegressionPredictor
from shapleyvic.notes import Names, Note

MIN_COUNT = 20
MAX_GROUPS = 2_000
_MOST_CODES = 12  # A number with more distinct values is a measurement, and is cut into bands.


@dataclass(frozen=True, eq=False)
class Grouping:
    """One way to split the rows; `codes` gives each row's position in `labels`."""

    name: str
    labels: tuple[str, ...]
    codes: np.ndarray


def sensitive_names(sensitive: ColumnNames, outcome: str) -> list[str]:
    """The sensitive columns' names, checked."""
    names = as_names(sensitive)
    if not names:
        raise DataError("Name at least one sensitive column, such as sex or race.")
    if outcome in names:
        raise DataError(f"{outcome!r} is the outcome. Remove it from the sensitive columns.")
    return names


def read_sensitive(frame: pd.DataFrame, name: str) -> Column:
    """A sensitive column as a factor, unless it is a measurement such as age."""
    series = pick(frame, name)
    column = read_column(series)
    if np.isnan(column.values).all():
        raise DataError(f"Sensitive column {name!r} is empty. Choose another column.")
    if column.levels is None:
        distinct = pd.unique(column.values[~np.isnan(column.values)])
        if len(distinct) > _MOST_CODES:
            return column
        column = read_column(series, categorical=True)
    check_size(len(column.levels or ()), MAX_LEVELS, f"groups in {name!r}", "Merge rare ones.")
    return column


def split_rows(
    frame: pd.DataFrame,
    rows: Sample,
    patients: Patients,
    names: list[str],
    cuts: Cuts,
    notes: list[Note],
) -> tuple[list[Grouping], dict[str, list[float]]]:
    """A grouping for each name, then for their intersection; and the cuts that made bands."""
    used = checked_cuts(cuts, names, "sensitive column")
    groupings = []
    for name in names:
        banded = name in used
        column = read_column(pick(frame, name), False) if banded else read_sensitive(frame, name)
        notes += column.notes
        values, labels = column.values[rows.positions], column.levels
        if labels is None:
            if not banded:
                used[name] = _thirds(values, rows.weights)
                text = "{name} is cut into thirds. Set `cuts` to choose its bands."
                notes.append(Note("thirds", text, name=Names.of(name)))
            labels = _band_labels(used[name])
            values = np.where(np.isnan(values), np.nan, np.digitize(values, used[name]))
        codes, shown = pool_rare(values, labels, patients)
        if len(shown) < len(np.unique(values)):
            text = (
                "Groups of {name} with under {least} patients are pooled with others, so that no "
                "patient's outcome can be read off."
            )
            notes.append(Note("pooled groups", text, name=Names.of(name), least=MIN_PATIENTS))
        groupings.append(Grouping(name, shown, codes))
    return (groupings if len(names) == 1 else [*groupings, _intersect(groupings)]), used


def patients_in(frame: pd.DataFrame, rows: Sample, model: Predictor, names: list[str]) -> Patients:
    """Whose rows these are. No predictor or sensitive column is guessed to identify them."""
    # A pipeline may be handed an identifier that it then drops.
    inputs = model.columns if isinstance(model, RegressionPredictor) else []
    return Patients.of(frame, rows.positions, rows.frequencies, [*inputs, *names])


def enough_rows(
    events: np.ndarray, others: np.ndarray, behind: np.ndarray, min_count: int
) -> np.ndarray:
    """Which groups count towards a gap, given the number of rows `behind` each one's rate."""
    check_number("min_count", min_count, 1)
    return (events > 0) & (others > 0) & (behind >= min_count)


def _thirds(values: np.ndarray, weights: np.ndarray) -> list[float]:
    seen = ~np.isnan(values)
    values, weights = values[seen], weights[seen]
    cuts = np.quantile(values, [1 / 3, 2 / 3], weights=weights, method="inverted_cdf")
    # Where a third of the rows share the least value, they form the lowest band.
    second_least = np.min(values, where=values > values.min(), initial=values.max())
    return np.unique(np.maximum(cuts, second_least)).tolist()


def _band_labels(cuts: list[float]) -> tuple[str, ...]:
    texts = [label_of(float(f"{cut:.7g}")) for cut in cuts]
    between = [f"{low} to under {high}" for low, high in pairwise(texts)]
    return f"under {texts[0]}", *between, f"{texts[-1]} or more"


def _intersect(groupings: list[Grouping]) -> Grouping:
    names = [grouping.name for grouping in groupings]
    labels, codes = groupings[0].labels, groupings[0].codes
    for other in groupings[1:]:
        width = len(other.labels)
        pairs = codes * width + other.codes
        present = np.bincount(pairs) > 0
        check_size(present.sum(), MAX_GROUPS, f"intersections of {listing(names)}", "Name fewer.")
        labels = tuple(
            f"{labels[pair // width]} × {other.labels[pair % width]}"
            for pair in np.flatnonzero(present)
        )
        codes = (np.cumsum(present) - 1)[pairs]
    return Grouping(" × ".join(names), labels, codes)
