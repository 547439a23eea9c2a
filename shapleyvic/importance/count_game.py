"""The losses of coalitions for a count, which need no grid.

With a the coalition's part of the linear predictor and b the rest, a row's expected count is
`exposure × exp(intercept + a) × mean(exp(b))`, so two sums over the rows give a loss. The mean is
weighted by exposure, so that the best model without predictors has the overall rate.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from shapleyvic.compiled import jit_in_place
from shapleyvic.data.design import Design
from shapleyvic.importance.centring import checked_centre
from shapleyvic.importance.coalitions import Game
from shapleyvic.importance.elementary import exp
from shapleyvic.importance.layout import Layout, PackedRows
from shapleyvic.importance.parts import Parts, move_to, parts_for, start_model
from shapleyvic.importance.vectors import WIDTH, Array, Emitter, emitted
from shapleyvic.vector_math import vector_exp

_STEP_OVERHEAD_ROWS, _ROWS_IN_A_GRID_ROW = 300, 2
_FARTHEST = 200.0  # on the linear predictor; a squared loss stays finite up to here


class _Counts(NamedTuple):
    """In the order of the layout, whose padding has no share."""

    shares: np.ndarray  # of the weight
    y: np.ndarray
    exposures: np.ndarray
    time_shares: np.ndarray  # of the weight × exposure


@dataclass(frozen=True, eq=False)
class CountGame(Game):
    """The counts enter a loss only through the mean of `events`, and of `event_terms`: y × x."""

    layout: Layout
    counts: _Counts
    events: float
    event_terms: np.ndarray
    intercepts: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, rows: Design, params: np.ndarray, exact: bool) -> "CountGame":
        """Lay out rows and working parameters."""
        checked_centre(rows, params[:, 1:], _FARTHEST)
        # Huge terms may cancel each other, and leave too few of single precision's digits.
        double = exact or np.abs(np.ptp(rows.x, axis=0) * params[:, 1:]).max() > _FARTHEST
        one_group = np.zeros(len(rows.y), np.int64)
        layout = Layout(rows.x, rows.starts, rows.weights, one_group, one_group, 1, double)
        shares, y, exposures = (
            each.astype(float)[layout.source]
            for each in (rows.weights, rows.y, rows.sample.exposures)
        )
        shares = shares * (layout.packed.weights > 0) / rows.weights.sum()
        counts = _Counts(shares, y, exposures, shares * exposures / (shares @ exposures))
        event_terms = (rows.weights * rows.y) @ rows.x / rows.weights.sum() - layout.centre * (
            shares @ y
        )
        return cls(layout, counts, shares @ y, event_terms, params[:, 0], params[:, 1:])

    def with_models(self, params: np.ndarray) -> "CountGame":
        """The same rows, for models that reach no farther."""
        return replace(self, intercepts=params[:, 0], slopes=params[:, 1:])

    @property
    def starts(self) -> np.ndarray:
        return self.layout.packed.starts

    @property
    def column_variances(self) -> np.ndarray:
        return self.layout.variances

    @property
    def step_cost(self) -> int:
        return (len(self.layout.source) + _STEP_OVERHEAD_ROWS) // _ROWS_IN_A_GRID_ROW

    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, slopes = self.layout.packed, self.slopes[models].copy()
        intercepts = self.intercepts[models] + slopes @ self.layout.centre
        levels, squares = np.empty((2, *members.shape[:2], 2))
        work = parts_for(rows), np.zeros((2, len(rows.weights) * per_row))
        _walk(rows, self.counts, *work, slopes, intercepts, members, levels, squares)
        by_variable = np.add.reduceat(slopes * self.event_terms, self.starts[:-1], axis=1)
        known = np.einsum("msv,mv->ms", members, by_variable)
        linear = np.stack([known, by_variable.sum(axis=1)[:, None] - known], axis=2)
        # The mean expected count is left out, since a coalition and its complement share it. Where
        # effects cancel it can be 1e30, and would leave the rest no digits.
        losses = -self.events * levels - linear
        return losses, squares[:, 1 : None if per_row else 1]


@jit_in_place
def _walk(
    rows: PackedRows,
    counts: _Counts,
    parts: Parts,
    row_losses: np.ndarray,  # (2, rows or 0): at the last step
    slopes: np.ndarray,  # (models, terms)
    intercepts: np.ndarray,  # (models,)
    coalitions: np.ndarray,  # (models, coalitions, variables): their members
    levels: np.ndarray,  # out, (models, coalitions, 2): the log rate where the known part is 0
    squares: np.ndarray,  # out with `row_losses`, the same: the mean squared change in those
) -> None:
    """Fill in each model's levels, for each coalition and for its complement."""
    for model in range(len(slopes)):
        start_model(rows, parts, slopes[model])
        for step in range(coalitions.shape[1]):
            move_to(rows, parts, coalitions[model, step])
            for side in range(2):
                known, unknown, top = (
                    parts.sides[side],
                    parts.sides[1 - side],
                    parts.limits[1 - side, 1],
                )
                found = levels[model, step, side:]
                _mean_exp(unknown, top, counts.time_shares, len(unknown), found)
                found[0] = level = intercepts[model] + top + np.log(found[0])
                square, before = 0.0, row_losses[side]
                for row in range(len(before)):
                    rate = level + known[row]
                    loss = counts.exposures[row] * vector_exp(rate) - counts.y[row] * rate
                    square += counts.shares[row] * (loss - before[row]) ** 2
                    before[row] = loss
                squares[model, step, side] = square


@emitted
def _mean_exp(emit: Emitter, x: Array, top: Any, shares: Array, count: Any, found: Array) -> None:
    """`found[0] = shares @ exp(x − top)`, which is summed in double precision."""
    builder, (total,) = emit.builder, emit.running(1, found.kind)
    with emit.loop(0, count, WIDTH) as (row, _):
        factors = exp(emit, builder.fsub(emit.load(x, row), emit.splat(top)))
        in_double = builder.fpext(factors, ir.VectorType(found.kind, WIDTH))
        emit.add_product(total, emit.load(shares, row), in_double)
    emit.store(emit.folded([total], builder.fadd), found, 0)
