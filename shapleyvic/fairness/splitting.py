"""Cutting one table into the three parts that a search for a fairer model needs."""

from typing import Unpack

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_frame
from shapleyvic.data.design import Design
from shapleyvic.models.prepare import Roles, prepare


def split(
    data: TableLike,
    outcome: str | int | None = None,
    predictors: ColumnNames | None = None,
    *,
    seed: int = 0,
    **roles: Unpack[Roles],
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Split the patients at random into parts that are alike in outcome. Clusters stay whole.

    The arguments are those of `sv.analyze`. Rows that it would leave out are in no part.

    Returns:
        A half for training, a quarter for validation and a quarter for testing.

    Example:
        >>> train, validation, test = sv.fairness.split(sv.examples.nhefs(), "death", ["age"])
    """
    frame = as_frame(data)
    train, validation, test = positions(prepare(frame, outcome, predictors, **roles).design, seed)
    return frame.iloc[train], frame.iloc[validation], frame.iloc[test]


def positions(design: Design, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table's row numbers in each part of `split`."""
    first, second, third, fourth = (design.positions[x] for x in design.sample.folds(4, seed))
    return np.union1d(first, second), third, fourth
