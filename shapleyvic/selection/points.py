"""From bands to whole points, by a regression on the bands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.redundancy import find_combinations
from shapleyvic.data.tiles import weighted_gram
from shapleyvic.errors import DataError
from shapleyvic.families import likelihood_of
from shapleyvic.families.likelihood import Ridge
from shapleyvic.models.fitting import Fit, fit
from shapleyvic.selection.bands import Item
from shapleyvic.selection.round_cuts import best_starts

_TOTAL = 100
_LEVEL_ROWS = 10  # With fewer rows, a level's own points would be noise.
# A band must win back this share of the linear predictor's variance. Ten columns then lose about
# 2% of it, and the AUC above 0.5 goes as its root: 0.003 at an AUC of 0.8.
_PRICE_OF_BAND = 0.001


@dataclass(frozen=True, eq=False)
class Banded:
    """An item, and the training rows' `values` and bands (`codes`).

    `weights`, `counts` and `shares` are the rows' totals in each band; the last omits blanks.
    `curve` is (terms, bands but "missing"): the means of the terms that the points must follow.
    Without it each band has an effect of its own. `direction` is 1 or -1 for a monotone curve.
    """

    item: Item
    values: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    shares: np.ndarray
    curve: np.ndarray | None = None
    direction: int = 0

    @classmethod
    def of(cls, item: Item, values: np.ndarray, rows: Design) -> "Banded":
        """Bands that are free of each other."""
        codes, seen = item.band_of(values), ~np.isnan(values)
        weights, counts = (np.bincount(codes, x) for x in (rows.weights, rows.sample.frequencies))
        shares = np.bincount(codes[seen], _shares(rows)[seen])
        return cls(item, values, codes, weights, counts, shares)

    def following(self, terms: Sequence[np.ndarray], rows: Design, direction: int) -> "Banded":
        """The same bands, tied to some terms, each with a value for every row."""
        seen = ~np.isnan(self.values)
        codes, shares = self.codes[seen], _shares(rows)[seen]
        sums = np.array([np.bincount(codes, shares * term[seen]) for term in terms])
        return replace(self, curve=sums / self.shares, direction=direction)

    def terms(self) -> np.ndarray:
        """(terms, bands). The commonest band, and with it any rare level, is at zero."""
        size = len(self.item.bands)
        commonest = self.weights.argmax()
        if self.curve is None:
            fewest = _LEVEL_ROWS if self.item.cuts is None else 1
            enough = np.flatnonzero(self.counts >= fewest)
            return np.eye(size)[np.setdiff1d(enough, [commonest, *self.item.rare])]
        known = self.curve.shape[1]
        centred = self.curve - self.curve[:, [min(commonest, known - 1)]]
        return np.vstack([np.pad(centred, [(0, 0), (0, size - known)]), np.eye(size)[known:]])

    def joined(self, effect: np.ndarray, rows: Design, price: float) -> "Banded":
        """Fewer bands, that follow the fitted `effect` of these as one term."""
        if self.curve is None or not self.item.cuts:
            return self
        known = effect[: len(self.shares)]
        starts = best_starts(known, self.shares, price)
        cuts = tuple(self.item.cuts[start - 1] for start in starts)
        wider = np.searchsorted(starts, np.arange(len(known)), "right")
        shares = np.bincount(wider, self.shares)
        curve = np.bincount(wider, self.shares * known)[None] / shares
        if not np.isnan(self.values).any():  # Every band moves whole, so no row need be read.
            item = self.item.cut_at(cuts, np.array([-np.inf, *self.item.cuts]), self.weights)
            totals = np.bincount(wider, self.weights), np.bincount(wider, self.counts), shares
            return Banded(item, self.values, wider[self.codes], *totals, curve, self.direction)
        item = self.item.cut_at(cuts, self.values, rows.weights)
        return replace(Banded.of(item, self.values, rows), curve=curve, direction=self.direction)


def _shares(rows: Design) -> np.ndarray:
    """Each row's say in the bands. Events have half, as the few at high risk matter most."""
    shares = rows.weights / rows.weights.sum()
    events = shares @ rows.y if rows.outcome.event else 0
    return shares * (1 + rows.y / events) / 2 if events else shares


class Effects(NamedTuple):
    """The effect of each band of each column, and the regression that gave them."""

    bands: list[np.ndarray]
    design: Design
    optimum: Fit


def scored(
    columns: Sequence[Banded], rows: Design, scores_missing: bool = True
) -> tuple[list[Item], Effects]:
    """The items with their points, and the regression that those came from.

    Unless it `scores_missing`, a "missing" band is fitted and then left off the card. In the fit it
    keeps those rows' risk out of the points of the band that they will score as.
    """
    return _scored(columns, rows, scores_missing, _effects(columns, rows))


def growing(columns: Sequence[Banded], rows: Design, scores_missing: bool) -> Iterator[list[Item]]:
    """The `scored` items of the first 1, 2, … columns. Each fit starts from the one before."""
    fine = None
    for count in range(1, len(columns) + 1):
        fine = _effects(columns[:count], rows, fine)
        yield _scored(columns[:count], rows, scores_missing, fine)[0]


def _scored(
    columns: Sequence[Banded], rows: Design, scores_missing: bool, fitted: Effects
) -> tuple[list[Item], Effects]:
    if any(column.curve is not None for column in columns):
        pairs = list(zip(columns, fitted.bands, strict=True))
        linear = sum(effect[column.codes] for column, effect in pairs)
        price = _PRICE_OF_BAND * float(np.cov(linear, aweights=_shares(rows), ddof=0))
        columns = [column.joined(effect, rows, price) for column, effect in pairs]
        near = [
            effect if new.curve is None else np.append(new.curve[0], effect[len(old.shares) :])
            for new, (old, effect) in zip(columns, pairs, strict=True)
        ]
        fitted = _effects(columns, rows, fitted._replace(bands=near))
    items, effects = [column.item for column in columns], [each.copy() for each in fitted.bands]
    for at, column in enumerate(columns):
        if column.item.has_missing_band and not scores_missing:
            items[at] = column.item.without_missing_band(column.values, rows.weights)
            effect = effects[at]
            # Thin levels follow the commonest, which may have changed.
            if column.item.cuts is None:
                thin = [*np.flatnonzero(column.counts < _LEVEL_ROWS), *column.item.rare]
                effect[thin] = effect[items[at].for_missing]
            effects[at] = effect[:-1]
    return _with_points(items, effects), fitted


def _effects(columns: Sequence[Banded], rows: Design, near: Effects | None = None) -> Effects:
    """The bands' effects, which under separation shrink towards the commonest band's.

    Firth's penalty would pull towards a risk of a half, giving points to a band with no events.
    """
    design, terms = _design(columns, rows)
    start = None if near is None or near.optimum.separated else _start(near, terms)
    # With many bands few rows are alike, and looking for them costs more than it saves.
    is_varied = sum(np.log(len(x.weights)) for x in columns) > 2 * np.log(len(rows.y))
    merged = design if is_varied and rows.sample.is_simple else design.summed()
    optimum = fit(likelihood_of(merged), start, penalty=Ridge)
    slopes = np.split(
        optimum.params[len(optimum.params) - design.x.shape[1] :], design.starts[1:-1]
    )
    effects = [slope @ own for slope, own in zip(slopes, terms, strict=True)]
    for column, effect in zip(columns, effects, strict=True):
        if column.curve is not None:
            curve = effect[: column.curve.shape[1]]
            if column.direction * (curve[-1] - curve[0]) < 0:
                curve[:] = 0
    return Effects(effects, design, optimum)


def _start(near: Effects, terms: Sequence[np.ndarray]) -> np.ndarray:
    """The parameters that come closest to some effects of the first columns."""
    slopes = [np.zeros(len(own)) for own in terms]
    for at, effect in enumerate(near.bands):
        if len(terms[at]):
            with_level = np.column_stack([terms[at].T, np.ones(len(effect))])
            slopes[at] = np.linalg.lstsq(with_level, effect)[0][:-1]
    leading = near.optimum.params[: len(near.optimum.params) - near.design.x.shape[1]]
    return np.concatenate([leading, *slopes])


def _design(columns: Sequence[Banded], rows: Design) -> tuple[Design, list[np.ndarray]]:
    """The design, and each column's (terms, bands), less any term that repeats earlier ones."""
    share = rows.weights / rows.weights.sum()
    # A step of one across a term's bands lets one penalty suit them all.
    terms = [
        (at, term / np.ptp(term))
        for at, column in enumerate(columns)
        for term in column.terms()
        if np.ptp(term)
    ]
    x = np.empty((len(terms), len(share)))
    for row, (at, term) in zip(x, terms, strict=True):
        weights = columns[at].weights
        centred = term - term[: len(weights)] @ weights / weights.sum()
        centred.take(columns[at].codes, out=row, mode="clip")
    products = weighted_gram(x.T, share)[1:, 1:]
    spread, order = np.sqrt(np.diag(products)), list(range(len(x)))
    repeats = find_combinations(
        products / np.outer(spread, spread), order, lambda *_: False, lambda k: x[k] / spread[k]
    )
    kept = [k for k in order if k not in repeats]
    if len(kept) + 1 >= rows.n_rows:
        raise DataError(f"{rows.n_rows} rows cannot score so many bands. Use fewer variables.")
    own = [
        np.reshape([terms[k][1] for k in kept if terms[k][0] == at], (-1, len(column.item.bands)))
        for at, column in enumerate(columns)
    ]
    variables = (column.item.text for column in columns)
    return rows.with_columns((x[kept] if repeats else x).T, variables, map(len, own)), own


def _with_points(items: Sequence[Item], effects: Sequence[np.ndarray]) -> list[Item]:
    """Each item's lowest band gets 0 points, and the highest bands add up to 100."""
    effects = [effect - effect.min() for effect in effects]
    tops = np.array([effect.max() for effect in effects])
    if not tops.any():
        return [replace(item, points=(0,) * len(item.bands)) for item in items]
    unit = _TOTAL / tops.sum()
    most = np.floor(tops * unit)
    most[np.argsort(most - tops * unit, kind="stable")[: _TOTAL - int(most.sum())]] += 1
    finished = []
    for item, effect, top in zip(items, effects, most, strict=True):
        points = np.where(effect == effect.max(), top, np.minimum(np.rint(effect * unit), top))
        finished.append(replace(item, points=tuple(points.astype(int).tolist())))
    return finished
