"""Numbers that were stored in few bytes, back as they were typed: 5.7, and not 5.6999998.

Otherwise a value on a clinical cut falls into the band below it.
"""

import numpy as np
import pandas as pd

_MOST_DECIMALS = 12
_SINGLE_DIGITS = 6  # Every decimal of this many digits survives single precision (C's FLT_DIG).
_EXACT_POWERS = 22  # Higher powers of ten are not exact in double precision.
_SAMPLE = 500


def as_typed(values: np.ndarray) -> np.ndarray:
    """Give back 5.7 for the 5.6999998 that single precision made of it.

    Readers widen such numbers, so they are known by their bits and not by the column's dtype.
    """
    single = _single(values)
    rows = np.flatnonzero((single == values) & (single != np.rint(single)))
    if not len(rows):
        return values
    values, stored = values.copy(), values[rows]
    for digits in (_SINGLE_DIGITS + 1, _SINGLE_DIGITS):  # the shorter spelling wins
        typed = _rounded(stored, digits)
        fits = _single(typed) == single[rows]
        values[rows[fits]] = typed[fits]
    return values


def restore_singles(table: pd.DataFrame) -> pd.DataFrame:
    """Mend, in place, each column of a file that is or once was in single precision."""
    for position, (_, column) in enumerate(table.items()):
        if (dtype := column.dtype) not in (np.float32, np.float64):
            continue
        values = column.to_numpy(np.float64)
        sample = values[:: 1 + len(values) // _SAMPLE]
        restore = as_typed if _same(_single(sample), sample) else _from_exported
        if dtype == np.float32 or not _same(restore(sample), sample):
            table.isetitem(position, restore(values))
    return table


def restore_truncated(values: np.ndarray, n_bytes: int) -> np.ndarray:
    """SAS shortens a number by dropping its last bytes, which moves it towards zero."""
    step = np.abs(values) * 2.0 ** (12 - 8 * n_bytes)  # The sign and exponent take 12 bits.
    shortest = values.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        for decimals in range(_MOST_DECIMALS, -1, -1):  # the shortest spelling wins
            rounded = values.round(decimals)
            lost = np.abs(rounded) - np.abs(values)
            np.copyto(shortest, rounded, where=(lost >= 0) & (lost < step))
    return shortest


def _same(left: np.ndarray, right: np.ndarray) -> bool:
    return bool(((left == right) | (np.isnan(left) & np.isnan(right))).all())


def _single(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """To some significant digits, but never beyond whole numbers."""
    with np.errstate(all="ignore"):
        decimals = digits - 1 - np.floor(np.log10(np.abs(values)))
        scale = 10.0 ** decimals.clip(0, _EXACT_POWERS)
        return np.asarray(np.rint(values * scale) / scale)


def _from_exported(values: np.ndarray) -> np.ndarray:
    """Stata exports singles as text of eight digits, so that each is beside a short decimal."""
    short = _rounded(values, _SINGLE_DIGITS)
    if _same(short, values) or not _same(_single(short), _single(values)):
        return values
    is_small = not (np.abs(values) >= 10**_SINGLE_DIGITS).any()
    keeps_apart = is_small and len(pd.unique(short)) == len(pd.unique(values))
    return short if keeps_apart else values
