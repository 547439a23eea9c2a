"""A result from a table of importances that were computed elsewhere."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from shapleyvic.data.columns import TableLike, as_frame, pick, read_column
from shapleyvic.ensembles.ensemble import BOOKKEEPING
from shapleyvic.ensembles.sampling import METHODS
from shapleyvic.errors import DataError, check_choice, listing
from shapleyvic.importance.result import Result


def pool(
    values: TableLike | np.ndarray,
    se: TableLike | np.ndarray | None = None,
    *,
    method: str | None = None,
    gvif: Mapping[str, float] | pd.Series | None = None,
) -> Result:
    """Pool a models × variables table of importances that were computed elsewhere.

    With their standard errors `se`, the default is the published method, which pools absolute
    values where `gvif` (by variable) is above 2. Without, it is the calibrated method's quantiles;
    there is then no fit, and so no Wald test.

    Returns:
        A `Result` without models.

    Example:
        >>> values = pd.DataFrame({"age": [0.04, 0.05, 0.06], "sex": [-0.01, 0.0, 0.02]})
        >>> sv.pool(values).significant
        ['age']
    """
    method = method or ("calibrated" if se is None else "published")
    check_choice("method", method, METHODS)
    table = _numbers(values, "values")
    errors = None
    if se is not None:
        errors = _numbers(se, "se")
        if isinstance(se, np.ndarray | list) and errors.shape == table.shape:
            errors = pd.DataFrame(errors.to_numpy(), table.index, table.columns)
        errors = _aligned(errors, table)
    elif method == "published":
        raise DataError("The published method needs se, the values' standard errors.")
    known = None if gvif is None else pd.Series(gvif, dtype=float).rename(index=str)
    if known is not None and (absent := table.columns.difference(known.index)).size:
        raise DataError(f"gvif lacks {listing(absent)}. Give one for each variable, by name.")
    result = Result(table, method, errors, given_gvif=known)
    result.summary()
    return result


def _is_bookkeeping(column: pd.Series) -> bool:
    """A real variable can be named "index" or "model" too, and then its values are fractions."""
    if column.name in ("index", "model") and column.dtype.kind == "f":
        return bool((column % 1 == 0).all())
    return bool(BOOKKEEPING.fullmatch(str(column.name)))


def _numbers(table: TableLike | np.ndarray, what: str) -> pd.DataFrame:
    frame = as_frame(pd.DataFrame(table) if isinstance(table, np.ndarray | list) else table)
    names = [name for name in frame.columns if not _is_bookkeeping(pick(frame, name))]
    numbers = {name: read_column(pick(frame, name), False).values for name in names}
    frame = pd.DataFrame(numbers, frame.index).rename_axis(columns="variable")
    if frame.empty or frame.isna().any(axis=None):
        incomplete = listing(frame.columns[frame.isna().any()]) or "every column"
        raise DataError(
            f"{what} lacks numbers in {incomplete}. Give one for each model and variable."
        )
    return frame


def _aligned(errors: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    if not errors.index.equals(values.index) and errors.index.is_unique:
        errors = errors.reindex(values.index) if len(errors) == len(values) else errors
    same = errors.index.equals(values.index) and set(errors.columns) == set(values.columns)
    if not same or not (errors >= 0).all(axis=None):
        raise DataError("se must have the models and variables of values, and nothing negative.")
    return errors[values.columns]
