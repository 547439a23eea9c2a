"""The losses of coalitions for a count, which need no grid.

With a the coalition's part of the linear predictor and b the rest, a row's expected count is
`exposure × exp(intercept + a) × mean(exp(b))`, so two sums over the rows give a loss. The mean is
weighted by exposure, so that the best model without predictors has the overall rate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shapleyvic.compiled import jit, jit_in_place
from shapleyvic.data.design import Design
from shapleyvic.importance.centring import checked_centre
from shapleyvic.importance.coalitions import Game, nearer_from_empty, vector_exp

_STEP_OVERHEAD_ROWS = 100
_FARTHEST = 200.0  # on the linear predictor; `vector_exp` keeps three digits up to here
_TILE = 1024  # rows whose terms stay in the processor's cache while all coalitions pass


class _Rows(NamedTuple):
    x: np.ndarray  # (terms, rows), which are centred as they are read
    centre: np.ndarray
    starts: np.ndarray
    shares: np.ndarray  # of the weight
    y: np.ndarray
    exposures: np.ndarray


@dataclass(frozen=True, eq=False)
class CountGame(Game):
    """The counts enter a loss only through the mean of `events`, and of `event_terms`: y × x."""

    rows: _Rows
    variances: np.ndarray
    person_time: float
    events: float
    event_terms: np.ndarray
    intercepts: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, rows: Design, params: np.ndarray) -> "CountGame":
        """Lay out rows and working parameters."""
        x, shares = np.ascontiguousarray(rows.x.T), rows.weights / rows.weights.sum()
        centre = checked_centre(rows, params[:, 1:], _FARTHEST)
        y, exposures = rows.y.astype(float), rows.sample.exposures.astype(float)
        return cls(
            _Rows(x, centre, rows.starts.astype(np.int64), shares, y, exposures),
            np.array(
                [shares @ (column - mean) ** 2 for column, mean in zip(x, centre, strict=True)]
            ),
            shares @ exposures,
            shares @ y,
            x @ (shares * y) - centre * (shares @ y),
            params[:, 0],
            params[:, 1:],
        )

    def with_models(self, params: np.ndarray) -> "CountGame":
        """The same rows, for models that reach no farther."""
        return replace(self, intercepts=params[:, 0], slopes=params[:, 1:])

    @property
    def starts(self) -> np.ndarray:
        return self.rows.starts

    @property
    def column_variances(self) -> np.ndarray:
        return self.variances

    @property
    def step_cost(self) -> int:
        return len(self.rows.y) + _STEP_OVERHEAD_ROWS

    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        slopes, shape = self.slopes[models].copy(), (*members.shape[:2], 2)
        intercepts = (self.intercepts[models] + slopes @ self.rows.centre)[:, None, None]
        sums, squares = np.zeros((2, *shape))
        _walk(self.rows, slopes, members, sums[:0], sums)
        # The log rate of a row whose known variables lie at the centre.
        levels = intercepts + np.log(sums[..., ::-1] / self.person_time)
        if per_row:
            _walk(self.rows, slopes, members, levels, squares)
        by_variable = np.add.reduceat(slopes * self.event_terms, self.starts[:-1], axis=1)
        known = np.einsum("msv,mv->ms", members, by_variable)
        linear = np.stack([known, by_variable.sum(axis=1)[:, None] - known], axis=2)
        # The mean expected count is left out, since a coalition and its complement share it. Where
        # effects cancel it can be 1e30, and would leave the rest no digits.
        losses = -self.events * levels - linear
        return losses, squares[:, 1 : None if per_row else 1]


@jit
def _walk(
    rows: _Rows, slopes: np.ndarray, coalitions: np.ndarray, levels: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums` the mean of exposure × exp(a), for each coalition and for its complement.

    Given the `levels`, add instead the mean square of each row's change in loss.
    """
    buffers, members = np.zeros((5, _TILE)), np.zeros(coalitions.shape[2], np.bool_)
    for first in range(0, len(rows.y), _TILE):
        tile = slice(first, first + _TILE)
        shares, y, exposures = rows.shares[tile], rows.y[tile], rows.exposures[tile]
        n = len(y)
        inside, total, whole = buffers[0, :n], buffers[1, :n], buffers[2, :n]
        for model in range(len(slopes)):
            members.fill(False)
            inside.fill(0)
            total.fill(0)
            for variable in range(len(members)):
                _add(rows, first, slopes[model], variable, 1.0, total)
            for row in range(n):
                whole[row] = vector_exp(total[row])
            for step in range(coalitions.shape[1]):
                wanted = coalitions[model, step]
                if nearer_from_empty(members, wanted):
                    members.fill(False)
                    inside.fill(0)
                for variable in range(len(members)):
                    if members[variable] != wanted[variable]:
                        members[variable] = wanted[variable]
                        sign = 2.0 * wanted[variable] - 1
                        _add(rows, first, slopes[model], variable, sign, inside)
                if not len(levels):
                    known, unknown = 0.0, 0.0
                    for row in range(n):
                        factor, exposed = vector_exp(inside[row]), shares[row] * exposures[row]
                        known += exposed * factor
                        unknown += exposed * whole[row] / factor
                    sums[model, step, 0] += known
                    sums[model, step, 1] += unknown
                    continue
                for side in range(2):
                    level, before, square = levels[model, step, side], buffers[3 + side], 0.0
                    for row in range(n):
                        rate = level + (total[row] - inside[row] if side else inside[row])
                        loss = exposures[row] * vector_exp(rate) - y[row] * rate
                        square += shares[row] * (loss - before[row]) ** 2
                        before[row] = loss
                    sums[model, step, side] += square


@jit_in_place
def _add(
    rows: _Rows, first: int, slopes: np.ndarray, variable: int, sign: float, sums: np.ndarray
) -> None:
    """Add one variable's part of the linear predictor to a tile's `sums`, or take it away."""
    for term in range(rows.starts[variable], rows.starts[variable + 1]):
        slope, centre = sign * slopes[term], rows.centre[term]
        for row in range(np.uint64(len(sums))):
            sums[row] += slope * (rows.x[term, np.uint64(first) + row] - centre)
