"""Explanation rows and models, laid out for the kernel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, starmap

import numpy as np
import pandas as pd

from shapleyvic.data.design import Design
from shapleyvic.data.risk_sets import strata_of
from shapleyvic.errors import DataError, listing
from shapleyvic.families import family_of
from shapleyvic.families.cox import PartialLikelihood
from shapleyvic.importance import kernel, links
from shapleyvic.importance.coalitions import Game, Shortcut
from shapleyvic.importance.grid_kernel import grid_work
from shapleyvic.importance.layout import UNIT, Layout
from shapleyvic.importance.moment_kernel import nodes_for
from shapleyvic.importance.offsets import Offsets
from shapleyvic.importance.parts import parts_for
from shapleyvic.importance.sketch import Sketcher, can_be_sketched

# The width of a cell and the floor for a trusted mean, by (logit link?, exact?). The error falls
# with the fourth power of the width. Normal and Cox tails are steeper than the logistic one.
_RESOLUTION = {
    (True, False): (1 / 4, 0.0),
    (True, True): (1 / 6, 0.0),
    (False, False): (1 / 8, 1e-4),
    (False, True): (1 / 32, 1e-4),
}
# By exact?, for common classes: g is then within e⁻¹¹ = 2e-5 of its tail, and a loss much nearer.
_TAIL_START = {False: 11.0, True: 19.0}
_LEAST_CELLS = 16  # across all that a linear predictor can span
# A linear predictor's variance. Rare flags leave it small, although they span many cells.
_WEAK, _WEAKEST = 0.25, 1e-4
# A row that is set apart costs as much as four times the grid, and this many logits more.
_FAR = 1000.0
_MOST_FAR_ROWS = 32
_WIDEST_SPAN = 20_000.0
_STEP_OVERHEAD_ROWS = 1000  # the work on the nodes, in rows' worth
# Shortcuts. Each is tried on a few models, and taken only if its error is small.
_COARSENESS = (4, 3, 2, 1.5)  # the work on the nodes falls about in proportion
_MOST_ROWS_TO_COARSEN = 8000  # with more, the nodes are a small part of the work


@dataclass(frozen=True, eq=False)
class GridGame(Game):
    """The rows, and every model's terms. With `moments`, narrow coalitions need no grid."""

    layout: Layout
    moments: bool
    link: int
    exact: bool
    slopes: np.ndarray
    bounds: np.ndarray
    cuts: np.ndarray
    offsets: Offsets | None
    coarseness: float = 1.0

    def coarser_grids(self) -> Iterator[Shortcut]:
        if not self.exact and len(self.layout.source) <= _MOST_ROWS_TO_COARSEN:
            yield from (partial(_coarsened, factor) for factor in _COARSENESS)

    def sketch(self) -> Shortcut | None:
        packed = self.layout.packed
        if self.exact or not can_be_sketched(len(packed.x), len(packed.totals)):
            return None
        rows = np.flatnonzero(packed.weights[: packed.firsts[-1]])  # without padding or outliers
        levels = np.searchsorted(packed.firsts, rows, side="right") - 1
        shares = packed.weights[rows].astype(float) * UNIT
        sketcher = Sketcher(packed.x.T[rows], packed.starts, shares, levels, self.slopes)
        return partial(_sketched, sketcher, rows)

    @property
    def starts(self) -> np.ndarray:
        return self.layout.packed.starts

    @property
    def column_variances(self) -> np.ndarray:
        return self.layout.variances

    @property
    def step_cost(self) -> int:
        return len(self.layout.source) + _STEP_OVERHEAD_ROWS * (self.cuts.shape[1] - 2)

    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, slopes, bounds = self.layout.packed, self.slopes[models], self.bounds[models]
        offsets = np.empty((len(slopes), 0), rows.x.dtype)
        if self.offsets is not None:
            offsets = self.offsets[models]
        limits = np.array([offsets.min(axis=1, initial=0), offsets.max(axis=1, initial=0)], float)
        bounds = bounds + limits.T
        cell, floor = _RESOLUTION[self.link == links.LOGIT, self.exact]
        # The values of weak models are tiny, and so must the grid's error be.
        span, variance = np.ptp(bounds, axis=1).max(), np.mean(slopes**2 @ self.column_variances)
        cell *= np.clip(variance / _WEAK, _WEAKEST, 1) ** (1 / 4)
        cell = min(cell * self.coarseness, span / _LEAST_CELLS or cell)
        by_rows = self.exact and self.link != links.LOGIT
        by_moments = self.moments and not per_row
        # The loss is no larger than the classes are common, and neither may its error be.
        tail_start = _TAIL_START[self.exact] - np.log(rows.totals[rows.totals > 0].min())
        link = links.Link(self.link, tail_start, floor, by_rows, by_moments)
        nodes = nodes_for(rows) if rows.x.dtype == np.float32 else None
        work = parts_for(rows), nodes, grid_work(rows, link, cell, span)
        row_losses = np.zeros((3, 2, len(rows.weights) * per_row))
        losses = np.empty((*members.shape[:2], 2))
        squares = np.empty((len(slopes), (members.shape[1] - 1) * per_row, 2))
        terms = slopes, bounds, self.cuts[models], offsets, limits
        kernel.walk(rows, link, *work, *terms, members, row_losses, losses, squares)
        return losses, squares


def _coarsened(factor: float, game: Game) -> GridGame:
    assert isinstance(game, GridGame)
    return replace(game, coarseness=factor)


def _sketched(sketcher: Sketcher, rows: np.ndarray, game: Game) -> Game:
    assert isinstance(game, GridGame)
    if game.offsets is None:
        return sketcher.of_grades(game.link, game.slopes, game.cuts)
    return sketcher.of_times(game.slopes, game.offsets[:][:, rows])


class GridGames:
    """Rows that are laid out once, for the games of any models among the working `params`.

    `baseline` is a Cox model's training likelihood.
    """

    def __init__(
        self,
        rows: Design,
        params: np.ndarray,
        exact: bool,
        baseline: PartialLikelihood | None = None,
    ) -> None:
        if (baseline is None) != (rows.time is None):
            # The kernel checks no bounds, and would read cut points that a Cox model does not have.
            raise ValueError("Rows with follow-up times need a baseline, and no others take one.")
        if baseline is not None and rows.sample.baselines is not None:
            rows, baseline = _within_strata(rows, baseline.design)
        largest_slopes = np.abs(params[:, -rows.n_slopes :]).max(axis=0)
        spans = np.ptp(rows.x, axis=0) * largest_slopes
        far = _far_rows(rows.x, largest_slopes, np.flatnonzero(spans > _FAR))
        levels, n_levels = rows.y.astype(np.int64), params.shape[1] - rows.n_slopes + 1
        self._link = links.LOGIT if rows.outcome.link == "logit" else links.PROBIT
        if baseline is not None:
            self._link, n_levels = links.COX, links.UNEXPOSED + 1
            levels[~baseline.exposed(rows.sample) & (levels == links.CENSORED)] = links.UNEXPOSED
            levels[~baseline.has_events(rows.sample)] = links.UNEXPOSED
        groups = np.where(far, n_levels, levels)
        # Huge terms may cancel each other, and leave too few of single precision's digits.
        double = exact or spans.max() > _WIDEST_SPAN
        self._layout = Layout(rows.x, rows.starts, rows.weights, groups, levels, n_levels, double)
        self._rows, self._exact, self._baseline = rows, exact, baseline

    def __call__(self, params: np.ndarray) -> GridGame:
        rows, baseline = self._rows, self._baseline
        leading, slopes = params[:, : -rows.n_slopes], params[:, -rows.n_slopes :].copy()
        shifts = slopes @ self._layout.centre
        inner_cuts = -family_of(rows.outcome).leading_sign * leading - shifts[:, None]
        infinity, offsets = np.full((len(slopes), 1), np.inf), None
        bounds = self._bounds(slopes)
        if baseline is not None:
            inner_cuts = np.zeros((len(slopes), 2))
            offsets = Offsets(baseline, rows.sample, self._layout, slopes)
        models = slopes, bounds, np.hstack([-infinity, inner_cuts, infinity]), offsets
        return GridGame(self._layout, self._link == links.LOGIT, self._link, self._exact, *models)

    def _bounds(self, slopes: np.ndarray) -> np.ndarray:
        """(models, 2): limits that hold every coalition's part of the linear predictor."""
        by_term = np.sort(self._layout.extremes[:, None] * slopes, axis=0)
        extremes = np.add.reduceat(by_term, self._rows.starts[:-1], axis=2)
        if np.ptp(extremes.sum(axis=2), axis=0).max() > _WIDEST_SPAN:
            # A variable's terms may cancel, which only its rows can show.
            x = self._layout.packed.x[:, : self._layout.packed.firsts[-1]]
            for at, terms in enumerate(starmap(slice, pairwise(self._rows.starts))):
                for model, own in enumerate(slopes[:, terms]):
                    effects = own @ x[terms]
                    extremes[:, model, at] = effects.min(), effects.max()
        if np.ptp(extremes.sum(axis=2), axis=0).max() > _WIDEST_SPAN:
            widest = self._rows.variables[np.ptp(extremes, axis=0).max(axis=0).argmax()]
            raise DataError(
                f"{widest!r} moves the predictions too far to be explained. Leave it out if it "
                "gives the outcome away; otherwise check that its units and missing-value codes "
                "are those of the training rows."
            )
        return extremes.sum(axis=2).T.copy()


def _within_strata(rows: Design, training: Design) -> tuple[Design, PartialLikelihood]:
    """The rows and the training likelihood, with each term centred in each stratum.

    No fit changes. But the rows that stand in for an unknown value come from all strata, and
    would otherwise bring differences between strata that the baselines have already taken up.
    """
    if not np.isin(
        strata_of(rows.sample)[rows.y > 0], strata_of(training.sample)[training.y > 0]
    ).any():
        raise DataError(
            f"No explanation row has an event in a stratum of {listing(rows.outcome.strata)} with "
            "events in the training rows. Explain on rows from the same strata."
        )

    def means(design: Design) -> pd.DataFrame:
        weighted = np.column_stack([design.x * design.weights[:, None], design.weights])
        sums = pd.DataFrame(weighted).groupby(strata_of(design.sample)).sum()
        return sums.iloc[:, :-1].div(sums.iloc[:, -1], axis=0)

    centres = means(training).combine_first(means(rows))

    def centred(design: Design) -> Design:
        x = design.x - centres.loc[strata_of(design.sample)].to_numpy()
        return replace(design, x=np.asfortranarray(x))

    return centred(rows), PartialLikelihood(centred(training))


def _far_rows(x: np.ndarray, largest_slopes: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """The few rows that `wide` terms move so far that they cost less when summed one by one."""
    far = np.zeros(len(x), dtype=bool)
    if len(wide):
        columns = x[:, wide]
        reach = (np.abs(columns - np.median(columns, axis=0)) * largest_slopes[wide]).max(axis=1)
        farthest = np.sort(reach)[::-1][: 1 + min(_MOST_FAR_ROWS, len(x) // 2)]
        costs = farthest + (_FAR + 4 * farthest) * np.arange(len(farthest))
        # The grid must have room for both ends of this column, and for the others.
        costs[farthest > max(_WIDEST_SPAN / 4, 2 * farthest[-1])] = np.inf
        far = reach > farthest[costs.argmin()]
    return far
