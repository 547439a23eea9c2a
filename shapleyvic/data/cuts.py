"""The cut points that a user gives for columns of numbers."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from shapleyvic.errors import DataError, unknown_name

Cuts = Mapping[str, Sequence[float] | float] | None


def checked_cuts(cuts: Cuts, names: Collection[str], kind: str) -> dict[str, list[float]]:
    """Each column's cuts, rising. Messages call the columns in `names` `kind`."""
    if cuts is None:
        return {}
    if not isinstance(cuts, Mapping):
        raise DataError('cuts must name its columns, as in {"age": [40, 65]}.')
    checked = {}
    for key, given in cuts.items():
        if (name := str(key)) not in names:
            raise unknown_name(name, names, kind)
        numbers = pd.to_numeric(pd.Series(np.ravel(given)), errors="coerce").to_numpy(float)
        if not len(numbers) or not np.isfinite(numbers).all():
            raise DataError(f"The cuts of {name!r} must be one or more numbers, not {given!r}.")
        checked[name] = np.unique(numbers).tolist()
    return checked


def round_step(size: np.ndarray | float) -> np.ndarray:
    """The largest of …, 0.5, 1, 2, 5, 10, … that is no more than each positive size."""
    size = np.asarray(size) * (1 + 1e-9)
    power = 10.0 ** np.floor(np.log10(size))
    return power * np.select([size >= 5 * power, size >= 2 * power], [5, 2], 1)


def band_names(cuts: Sequence[str]) -> tuple[str, ...]:
    """The bands between some rising cuts. A value on a cut belongs to the band above it."""
    if not cuts:
        return ("any",)
    inner = [f"{lower} to < {upper}" for lower, upper in pairwise(cuts)]
    return (f"< {cuts[0]}", *inner, f"≥ {cuts[-1]}")
