"""Rows as points, one float for each variable, and the Gower distance between them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shapleyvic.compiled import jit
from shapleyvic.counterfactuals.variable import Variable, plain_numbers
from shapleyvic.data.columns import Patient, as_frame
from shapleyvic.errors import DataError, listing


class Space:
    """A model's variables. `columns` is the order in which the model takes their columns.

    `costs` multiply the variables' parts of the distance. `leaders` maps each variable that only
    follows another to that one; such a group counts once, as its leader.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        columns: Sequence[str] | pd.Index,
        costs: Sequence[float],
        leaders: Mapping[int, int],
    ) -> None:
        self.variables = list(variables)
        self._header = pd.Index(columns)
        self.columns: list[str] = self._header.tolist()
        self.names = [variable.name for variable in variables]
        self.nominal = np.array([v.levels is not None and not v.is_graded for v in variables])
        self._numbers = [v.name for v in variables if v.levels is None and type(v) is Variable]
        self.leaders = dict(leaders)
        self.costs = np.array([0 if j in leaders else cost for j, cost in enumerate(costs)], float)
        self._gower = 1 / np.array([variable.extent * len(variables) for variable in variables])
        self.weight = self._gower * self.costs
        self.step = np.array([variable.step for variable in variables])
        # Levels that differ do so by 1 or more, so this cap scores every pair of them alike.
        self.cap = np.where(self.nominal, 1.0, np.inf)
        # Dividing by 10 gives the float that "27.3" does; multiplying by 0.1 may not.
        self._times, self._over = np.maximum(self.step, 1), np.maximum(np.rint(1 / self.step), 1)

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """Points, as rows × variables."""
        given = set(table.columns.tolist())
        if absent := [name for name in self.columns if name not in given]:
            raise DataError(
                f"The patient lacks {listing(absent)}. Add each, with an empty value if unknown."
            )
        numbers = plain_numbers(table, self._numbers)
        values = [
            numbers[v.name].values if v.name in numbers else v.encode(table) for v in self.variables
        ]
        return np.array(values).T.copy()

    def decode(self, points: np.ndarray) -> pd.DataFrame:
        """The table that a model takes, with the columns in its order."""
        columns: dict[str, Any] = {}
        for variable, values in zip(self.variables, points.T.copy(), strict=True):
            columns |= variable.decode(values)
        table = pd.DataFrame(dict(enumerate(columns[name] for name in self.columns)), copy=False)
        table.columns = self._header.view()  # A user may name one table's header.
        return table

    def as_floats(self, points: np.ndarray) -> pd.DataFrame:
        """As `decode`, but a table of numbers alone is all floats, which is quicker to make."""
        if self._numbers != self.columns:
            return self.decode(points)
        return pd.DataFrame(points, columns=self._header)

    def to_steps(self, points: Any, at: int | slice = slice(None)) -> Any:
        return points * (self._over[at] / self._times[at])

    def from_steps(self, steps: np.ndarray, at: int | slice = slice(None)) -> np.ndarray:
        return steps * self._times[at] / self._over[at]

    def with_followers(self, points: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The points, with each follower changed by the same percentage as its leader."""
        points = points.copy() if self.leaders else points
        for j, leader in self.leaders.items():
            moved = np.abs(points[:, leader] - own[leader]) > 0
            scaled = own[j] * points[moved, leader] / own[leader]
            points[moved, j] = self.from_steps(np.rint(self.to_steps(scaled, j)), j)
        return points

    def effort(self, points: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Each variable's part of the Gower distance; none where a value is missing."""
        return np.fmax(np.minimum(np.abs(points - origin), self.cap), 0) * self.weight

    def distance_to(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The Gower distance from each of `points` to the nearest of `rows`."""
        return _nearest(np.ascontiguousarray(points), rows, self._gower, self.cap)


def one_row(patient: Patient) -> pd.DataFrame:
    table = as_frame(patient)
    if len(table) != 1:
        raise DataError(f"patient must be one row, not {len(table)}. For several, use find_each.")
    return table


@jit
def _nearest(
    points: np.ndarray, rows: np.ndarray, weight: np.ndarray, cap: np.ndarray
) -> np.ndarray:
    nearest = np.full(len(points), np.inf)
    for i in range(len(points)):
        for row in range(len(rows)):
            distance = 0.0
            for j in range(len(weight)):
                if np.isnan(rows[row, j]):
                    # A row must not seem near just because little is known about it.
                    distance += 0.0 if np.isnan(points[i, j]) else 1 / len(weight)
                elif not np.isnan(points[i, j]):
                    distance += min(abs(points[i, j] - rows[row, j]), cap[j]) * weight[j]
                if distance >= nearest[i]:
                    break
            nearest[i] = min(nearest[i], distance)
    return nearest
