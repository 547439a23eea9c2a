"""How an analysis will read each column of a table."""

import numpy as np
import pandas as pd

from shapleyvic.data.columns import TableLike, as_frame, pick, read_column
from shapleyvic.data.screening import holds_few_codes, screen
from shapleyvic.data.spellings import label_of
from shapleyvic.errors import DataError

_MOST_LISTED = 50


def describe_columns(data: TableLike) -> pd.DataFrame:
    """One row for each column: how `sv.analyze` reads it unless told otherwise.

    Returns:
        `kind` is "number" or "category", and `used` says whether it is a predictor by default.
        `values` lists its labels or numbers if it has at most 50. `missing` is a share, and `note`
        says why a column is left out or cannot be read, or how it was tidied.

    Example:
        >>> sv.describe_columns(sv.examples.nhefs()).loc["sex", "values"]
        ['male', 'female']
    """
    frame = as_frame(data)
    rows = {name: _describe(pick(frame, name)) for name in frame.columns}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("column")


def _describe(series: pd.Series) -> dict[str, object]:
    guess = screen(series)
    kind, values, missing = "number", [], series.isna().mean()
    used = not guess
    try:
        column = read_column(series, holds_few_codes(series) or None)
    except DataError as error:
        note = str(error)
    else:
        absent = np.isnan(column.values)
        missing, note = absent.mean(), " ".join(column.notes)
        kind = "number" if column.levels is None else "category"
        distinct = column.levels or np.unique(column.values[~absent])
        values = list(map(label_of, distinct)) if len(distinct) <= _MOST_LISTED else []
        if len(distinct) < 2:
            used, note = False, "It has only one value." if values else "It is empty."
    note = f"It looks like {guess.what}." if guess else note
    return {"kind": kind, "used": used, "values": values, "missing": missing, "note": note}
