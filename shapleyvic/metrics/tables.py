"""Intervals as table columns; they and p-values as the text that papers print."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shapleyvic.metrics.estimates import Interval

_HUGE = 1e9  # An extrapolated rate can give a limit of thirty digits.


def interval_columns(intervals: Mapping[str, Interval]) -> dict[str, Any]:
    """Each interval as `name`, `name_lower` and `name_upper`."""
    return {
        name + suffix: value
        for name, interval in intervals.items()
        for suffix, value in zip(("", "_lower", "_upper"), interval, strict=True)
    }


def interval_text(estimate: float, lower: float, upper: float, decimals: int = 3) -> str:
    """As in "0.812 (0.790 to 0.834)", without the parts that are undefined."""
    if np.isnan(estimate):
        return "-"
    limits = "" if np.isnan(lower) else f" ({range_text(lower, upper, decimals)})"
    return _number_text(estimate, decimals) + limits


def range_text(lower: float, upper: float, decimals: int = 3) -> str:
    """As in "0.790 to 0.834"."""
    return f"{_number_text(lower, decimals)} to {_number_text(upper, decimals)}"


def _number_text(number: float, decimals: int) -> str:
    return f"{number:.2e}" if abs(number) >= _HUGE else f"{number:z.{decimals}f}"


def p_text(p_value: float) -> str:
    """A p-value as papers print it."""
    if pd.isna(p_value):
        return "-"
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def with_interval_text(table: pd.DataFrame) -> pd.DataFrame:
    """A table of text, in which each estimate and its limits share a cell."""
    text = {}
    for name, column in table.items():
        if f"{name}_lower" in table:
            limits = table[f"{name}_lower"], table[f"{name}_upper"]
            text[name] = list(map(interval_text, column, *limits))
        elif not str(name).endswith(("_lower", "_upper")):
            text[name] = [_plain(cell) for cell in column]
    return pd.DataFrame(text, index=table.index)


def _plain(cell: object) -> str:
    if pd.isna(cell):
        return "-"
    return f"{cell:.4g}" if isinstance(cell, float) else str(cell)
