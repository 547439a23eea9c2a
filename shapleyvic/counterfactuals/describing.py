"""What a table says about each variable: its kind, its precision and its ordinary values."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype

from shapleyvic.counterfactuals.variable import (
    Numbers,
    SeriesVariable,
    Variable,
    numbers_in,
    switched_on,
)
from shapleyvic.data.extremes import Span, is_body_measurement, is_dose_or_difference
from shapleyvic.data.recordings import holds_series
from shapleyvic.data.spellings import non_answers
from shapleyvic.errors import DataError

_RARE = 0.01
_MOST_CODES = 10
_MOST_STEPS = 10_000
_FLAG_NAME = re.compile(
    r"(^|[\W_])(missing(indicator)?|is_?(na|nan|null))($|[\W_])|[_.]nan?$", re.I
)
# A zero for "none" is common, or else lies near the least amounts. A rarer one than this, below
# values that start above half of their median, is a code whatever the column is called.
_FEW_ZEROS = 0.1
_RISING_LABELS = (["no", "yes"], ["n", "y"], ["false", "true"])


def describe(data: pd.DataFrame) -> list[Variable]:
    """The variables of a table."""
    return list(read_variables(dict(data.items())))


def read_variables(
    columns: Mapping[str, pd.Series | Numbers], factors: Collection[str] = ()
) -> dict[Variable, np.ndarray]:
    """Each variable with its values. `factors` names numbers that the model treats as levels."""
    found: dict[str, tuple[Variable, np.ndarray]] = {}
    for name, column in columns.items():
        if isinstance(column, Numbers):
            found[name] = _number(name, *column), column.values
            continue
        kind = column.dtype.kind
        if kind in "mM":
            raise DataError(f"{name!r} holds dates or durations. Turn it into a number of days.")
        if holds_series(column):
            series = SeriesVariable(name, 0, 0, extent=np.inf)
            found[name] = series, series.encode(column.to_frame(name))
        elif kind in "iuf" and name not in factors:
            values = numbers_in(column)
            found[name] = _number(name, values, int if kind in "iu" else float), values
        else:
            found[name] = _factor(name, column)
    for factor, values in _indicator_groups(dict(found.values()), columns):
        found |= dict.fromkeys(factor.indicators, (factor, values))
    return dict(found.values())


def _number(name: str, values: np.ndarray, dtype: type) -> Variable:
    values = np.sort(values)
    values = values[: values.searchsorted(np.nan)]
    if not len(values):
        raise DataError(f"{name!r} is empty in the data. Pass the table the model was fitted on.")
    distinct = values[np.concatenate([[True], values[1:] > values[:-1]])]
    has_lone_zero = _has_lone_zero(distinct)
    zero_is_code = has_lone_zero and _zero_is_code(name, values)
    ordinary = values[values > 0] if zero_is_code else values
    cut = math.ceil(_RARE * (len(ordinary) - 1))
    low, high, span = ordinary.item(cut), ordinary.item(-1 - cut), Span.of(distinct)
    if len(distinct) <= 2 or low > high:
        low, high = span.minimum, span.maximum
    extent = span.maximum - span.minimum or 1.0
    step = _precision(distinct, high - low or extent, span.is_whole)
    # Few whole numbers with gaps, such as 3, 6 and 7, are codes: nothing lies between them.
    coded = len(distinct) <= min(_MOST_CODES, len(values) / 5) and step >= 1
    return Variable(
        name,
        low,
        high,
        step,
        span.minimum,
        span.maximum,
        extent,
        choices=distinct if coded and _has_gaps(distinct.tolist()) else None,
        missing_codes=(0.0,) if zero_is_code else (),
        span=span,
        has_lone_zero=has_lone_zero,
        is_flag=len(distinct) <= 2 and _names_a_flag(name),
        dtype=dtype,
    )


def _has_gaps(distinct: list[float]) -> bool:
    return any(after - before > 1 for before, after in pairwise(distinct))


def _has_lone_zero(distinct: np.ndarray) -> bool:
    """Whether zero lies far below a run of other values."""
    if distinct[0] != 0 or len(distinct) <= _MOST_CODES:
        return False
    spacing = sorted(distinct[2:11] - distinct[1:10])[4]
    return bool(distinct[1] > max(3 * spacing, 0.05 * distinct[len(distinct) // 2]))


def _zero_is_code(name: str, values: np.ndarray) -> bool:
    """Whether a lone zero stands for "not measured", and not for "none".

    Values alone cannot tell a non-smoker's 0 from an insulin that was not measured: in both, half
    of the rows may hold it.
    """
    if is_dose_or_difference(name):
        return False
    rising = values[values > 0]
    least, median = rising[round(_RARE * (len(rising) - 1))], rising[len(rising) // 2]
    stands_apart = np.count_nonzero(values == 0) / len(values) < _FEW_ZEROS and least > median / 2
    return bool(stands_apart or is_body_measurement(name))


@lru_cache(maxsize=1024)
def _names_a_flag(name: str) -> bool:
    """Whether a name is like `bmi_missing`, or like `smoker_Not available`."""
    endings = [name[at + 1 :] for at, letter in enumerate(name) if letter == "_"]
    # Short endings, such as the "nk" of `cells_nk`, abbreviate too many other things.
    return bool(_FLAG_NAME.search(name) or non_answers([x for x in endings if len(x) > 3]))


def _precision(distinct: np.ndarray, span: float, is_whole: bool) -> float:
    """The power of ten in which the values are recorded, if `span` is not too many of them."""
    finest = math.ceil(math.log10(span / _MOST_STEPS))
    if is_whole:
        return 10.0 ** max(finest, 0)
    for power in range(-1, finest, -1):
        steps = distinct / 10.0**power
        # The allowance covers values that were once stored in single precision.
        if (np.abs(steps - np.rint(steps)) <= 2e-7 * np.abs(steps)).all():
            return 10.0**power
    return 10.0**finest


def _factor(name: str, column: pd.Series) -> tuple[Variable, np.ndarray]:
    codes, levels = pd.factorize(column, sort=True)
    if not len(levels):
        raise DataError(f"{name!r} is empty in the data. Pass the table the model was fitted on.")
    folded = [str(level).strip().casefold() for level in levels]
    ordered = bool(getattr(column.dtype, "ordered", False)) or folded in _RISING_LABELS
    ordered |= all(isinstance(level, int | float | np.number) for level in levels)
    counts = np.bincount(codes + 1)[1:]
    missing = [float(at) for at in non_answers(levels)]
    factor = Variable(
        name,
        0,
        len(levels) - 1,
        levels=levels,
        choices=_common_levels(counts, missing),
        ordered=ordered,
        missing_codes=tuple(missing),
        is_flag=len(levels) <= 2 and _names_a_flag(name),
    )
    return factor, np.where(codes < 0, np.nan, codes)


def _common_levels(counts: np.ndarray, missing: list[float]) -> np.ndarray:
    common = (counts >= _RARE * counts.sum()) | (len(counts) <= 2) & (counts > 0)
    common[list(map(int, missing))] = False
    return np.flatnonzero(common).astype(float)


def _indicator_groups(
    variables: Mapping[Variable, np.ndarray], columns: Mapping[str, pd.Series | Numbers]
) -> Iterator[tuple[Variable, np.ndarray]]:
    """Factors that arrive one-hot encoded: 0/1 columns with a common prefix, never two at once."""
    binary = {
        v.name: values
        for v, values in variables.items()
        if (v.low, v.high, v.step) == (0, 1, 1)
        and "_" in v.name
        and (v.levels is None or v.levels.tolist() == [0, 1])
        and ((values == 0) | (values == 1)).all()
    }
    prefixes = {name[:i] for name in binary for i, letter in enumerate(name) if letter == "_"}
    for prefix in sorted(prefixes - set(columns), key=lambda text: (len(text), text)):
        names = tuple(name for name in binary if name.startswith(f"{prefix}_"))
        if len(names) < 2 or (on := np.column_stack([binary[x] for x in names])).sum(1).max() > 1:
            continue
        labels = [name.removeprefix(f"{prefix}_") for name in names]
        counts = on.sum(axis=0)
        if counts.sum() < len(on):
            labels, counts = [*labels, "none of these"], np.append(counts, len(on) - counts.sum())
        missing = [float(at) for at in non_answers(labels)]
        factor = Variable(
            prefix,
            0,
            len(labels) - 1,
            levels=pd.Index(labels),
            choices=_common_levels(counts, missing),
            ordered=False,
            missing_codes=tuple(missing),
            is_flag=all(map(_names_a_flag, names)),
            indicators=names,
            dtype=bool if is_bool_dtype(columns[names[0]].dtype) else int,
        )
        yield factor, switched_on(on)
        binary = {name: values for name, values in binary.items() if name not in names}
