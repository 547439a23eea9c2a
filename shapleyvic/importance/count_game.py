"""The losses of coalitions for a count, which need no grid.

With a the coalition's part of the linear predictor and b the rest, a row's expected count is
`exposure × exp(intercept + a) × mean(exp(b))`, so two sums over the rows give a loss. The mean is
weighted by exposure, so that the best model without predictors has the overall rate.
"""

import math
from dataclasses import dataclass

import numpy as np

from shapleyvic.compiled import jit, jit_in_place
from shapleyvic.data.design import Design
from shapleyvic.importance.coalitions import (
    Game,
    centred_terms,
    nearer_from_empty,
    vector_exp,
)

_STEP_OVERHEAD_ROWS = 100


@dataclass(frozen=True, eq=False)
class CountGame(Game):
    """Centred (terms, rows) `x`; each row's share of the weight, and its count and exposure."""

    x: np.ndarray
    first_terms: np.ndarray
    rows: np.ndarray
    intercepts: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, rows: Design, params: np.ndarray) -> "CountGame":
        """Lay out working parameters and rows."""
        share = rows.weights / rows.weights.sum()
        slopes = np.ascontiguousarray(params[:, 1:])
        x, centre = centred_terms(rows, np.abs(slopes).max(axis=0))
        about = np.array([share, rows.y, rows.sample.exposures])
        return cls(x, rows.starts.astype(np.int64), about, params[:, 0] + slopes @ centre, slopes)

    @property
    def starts(self) -> np.ndarray:
        return self.first_terms

    @property
    def column_variances(self) -> np.ndarray:
        return np.einsum("tr,tr,r->t", self.x, self.x, self.rows[0])

    @property
    def step_cost(self) -> int:
        return self.x.shape[1] + _STEP_OVERHEAD_ROWS

    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        losses = np.empty((*members.shape[:2], 2))
        squares = np.empty((len(members), (members.shape[1] - 1) * per_row, 2))
        terms = self.intercepts[models], self.slopes[models]
        _walk(self.x, self.starts, self.rows, *terms, members, losses, squares)
        return losses, squares


@jit
def _walk(
    x: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    intercepts: np.ndarray,
    slopes: np.ndarray,
    coalitions: np.ndarray,
    losses: np.ndarray,
    squares: np.ndarray,
) -> None:
    share, y, exposure = rows[0], rows[1], rows[2]
    exposed, counted, n = share * exposure, share * y, len(y)
    person_time, events = exposed.sum(), counted.sum()
    inside, total, whole, before = np.empty(n), np.empty(n), np.empty(n), np.zeros((2, n))
    for model in range(len(slopes)):
        members, own = np.zeros(coalitions.shape[2], np.bool_), slopes[model]
        inside.fill(0)
        total.fill(0)
        for variable in range(len(members)):
            _add(x, starts, own, variable, 1.0, total)
        all_terms = 0.0
        for row in range(n):
            whole[row] = exposed[row] * vector_exp(total[row])
            all_terms += counted[row] * total[row]
        for step in range(coalitions.shape[1]):
            wanted = coalitions[model, step]
            if nearer_from_empty(members, wanted):
                members.fill(False)
                inside.fill(0)
            for variable in range(len(members)):
                if members[variable] != wanted[variable]:
                    members[variable] = wanted[variable]
                    _add(x, starts, own, variable, 2.0 * wanted[variable] - 1, inside)
            known, unknown, terms = 0.0, 0.0, 0.0
            for row in range(n):
                factor = vector_exp(inside[row])
                known += exposed[row] * factor
                unknown += whole[row] / factor
                terms += counted[row] * inside[row]
            expected = math.exp(intercepts[model]) * known * unknown / person_time
            for side in range(2):
                level = intercepts[model] + math.log((known if side else unknown) / person_time)
                linear = all_terms - terms if side else terms
                losses[model, step, side] = expected - events * level - linear
                if squares.shape[1]:
                    square = 0.0
                    for row in range(n):
                        rate = level + (total[row] - inside[row] if side else inside[row])
                        loss = exposure[row] * vector_exp(rate) - y[row] * rate
                        square += share[row] * (loss - before[side, row]) ** 2
                        before[side, row] = loss
                    if step:
                        squares[model, step - 1, side] = square


@jit_in_place
def _add(
    x: np.ndarray, starts: np.ndarray, slopes: np.ndarray, at: int, sign: float, sums: np.ndarray
) -> None:
    """Add one variable's part of the linear predictor to `sums`, or take it away."""
    for term in range(starts[at], starts[at + 1]):
        slope, column = sign * slopes[term], x[term]
        for row in range(len(sums)):
            sums[row] += slope * column[row]
