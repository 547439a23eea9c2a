"""Noticing that the rows being scored are not new."""

import numpy as np
import pandas as pd

from shapleyvic.data.columns import as_floats
from shapleyvic.models.predictor import Predictor
from shapleyvic.notes import Note

APPARENT = Note(
    "apparent",
    "The rows scored include training rows, so the figures flatter. Score held-out rows.",
)
_LEAST_OVERLAP = 10
_RARELY = 0.01
_OFTEN = 0.05


def has_training_rows(model: Predictor, frame: pd.DataFrame, train: pd.DataFrame | None) -> bool:
    """Whether a table holds rows that the model was fitted on."""
    train = train if model.training_rows is None else model.training_rows
    return train is not None and share_rows(train, frame)


def share_rows(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Whether two tables are the same, or overlapping parts of one.

    Patients can be alike by chance, so equal rows count only if they line up, by position or by
    index label, or if their numbers tell nearly every patient apart.
    """
    names = first.columns.intersection(second.columns)

    def equal(left: pd.DataFrame, right: pd.DataFrame) -> bool:
        return left[names].reset_index(drop=True).equals(right[names].reset_index(drop=True))

    if len(first) == len(second) and equal(first, second):
        return True
    if first.index.is_unique and second.index.is_unique:
        labels = first.index[first.index.isin(second.index)]
        if len(labels) >= _LEAST_OVERLAP and equal(first.loc[labels], second.loc[labels]):
            return True
    return _share_numbers(first, second, names)


def _share_numbers(first: pd.DataFrame, second: pd.DataFrame, names: pd.Index) -> bool:
    kinds = [dict(zip(x.columns.tolist(), x.dtypes.tolist(), strict=True)) for x in (first, second)]
    numeric = [name for name in names.tolist() if all(each[name].kind in "biuf" for each in kinds)]
    known = np.sort(_fingerprints(first, numeric))
    if np.count_nonzero(known[1:] == known[:-1]) > _RARELY * len(known):
        return False
    new = np.sort(_fingerprints(second, numeric))
    repeats = np.count_nonzero(known.take(known.searchsorted(new), mode="clip") == new)
    if repeats < max(_LEAST_OVERLAP, _OFTEN * min(len(known), len(new))):
        return False
    # A table of counts has distinct rows too, but few rows are possible.
    return bool(np.log(first[numeric].nunique(dropna=False)).sum() > 2 * np.log(len(known)))


def _fingerprints(frame: pd.DataFrame, names: list[str]) -> np.ndarray:
    """A hash of each row's numbers."""
    hashes = np.zeros(len(frame), np.uint64)
    for name in names:
        hashes ^= as_floats(frame[name]).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes
