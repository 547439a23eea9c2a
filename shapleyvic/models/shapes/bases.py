"""The columns of the curves and products that a search tries, which it asks for many times."""

from collections.abc import Callable, Hashable, Mapping
from functools import reduce

import numpy as np

from shapleyvic.data.blocks import Part
from shapleyvic.models.shapes.trials import Terms

_MOST_CELLS = 4_000_000  # 32 MB; on a larger table only the latest columns are remembered


class Bases:
    """Evaluates parts on one set of rows. Its answers are shared, and must not be changed."""

    def __init__(self, values: Mapping[str, np.ndarray], filled: Terms, share: np.ndarray) -> None:
        """`filled` are the lines and dummies, and `share` is each row's part of the weight."""
        self._values, self._filled, self._share = values, filled, share
        # Holding on to the parts keeps their ids from passing to others.
        self._known: dict[Hashable, tuple[tuple[Part, ...], np.ndarray]] = {}
        self._cells = 0

    def side(self, part: Part) -> np.ndarray:
        """A part's (columns, rows). Where it is missing, it follows the filled line or dummies."""
        return self._remembered(self._side, part)

    def product(self, parts: tuple[Part, ...]) -> np.ndarray:
        """The standardised (columns, rows) of the products of some parts' columns."""
        return self._remembered(self._product, *parts)

    def width(self, part: Part) -> int:
        """The number of a part's columns."""
        return len(self.side(part)) if part.levels is None else len(part.levels) - part.skipped

    def _remembered(self, compute: Callable[..., np.ndarray], *parts: Part) -> np.ndarray:
        key = compute.__name__, *map(id, parts)
        if (entry := self._known.pop(key, None)) is None:
            entry = parts, compute(*parts)
            self._cells += entry[1].size
        while self._known and self._cells > _MOST_CELLS:
            self._cells -= self._known.pop(next(iter(self._known)))[1].size
        self._known[key] = entry
        return entry[1]

    def _side(self, part: Part) -> np.ndarray:
        columns = np.array(part.evaluate(self._values)[1])
        absent = np.flatnonzero(np.isnan(columns[0]))
        if len(absent):
            known = np.vstack([np.ones(len(self._share)), self._filled[part.variable,]])
            weighted = known * self._share
            weighted[:, absent] = columns[:, absent] = 0
            slopes = np.linalg.lstsq(weighted @ known.T, weighted @ columns.T)[0]
            columns[:, absent] = slopes.T @ known[:, absent]
        return columns

    def _product(self, *parts: Part) -> np.ndarray:
        columns = reduce(_products, map(self.side, parts))
        columns = columns - (columns @ self._share)[:, None]
        columns /= np.maximum(np.sqrt(columns**2 @ self._share), 1e-150)[:, None]
        return columns


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, None] * right).reshape(-1, left.shape[1])
