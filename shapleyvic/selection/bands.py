"""Cutting columns into bands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapleyvic.data.blocks import Part
from shapleyvic.data.cuts import band_names
from shapleyvic.data.disclosure import Patients, too_few
from shapleyvic.data.schema import Input
from shapleyvic.selection.round_cuts import round_cuts

_QUANTILES = (0.05, 0.2, 0.8, 0.95)  # AutoScore's
_MISSING_ROWS = 20  # With fewer missing values, points of their own would be noise.


@dataclass(frozen=True)
class Item(Part):
    """One line of a score card: a column's bands, and their `points` once they are known.

    A missing value counts as band `for_missing`: the last, called "missing", or else the commonest.
    `rare` are a factor's levels with too few patients to show; they score as the commonest.
    """

    bands: tuple[str, ...] = ()
    cuts: tuple[float, ...] | None = None
    for_missing: int = 0
    has_missing_band: bool = False
    points: tuple[int, ...] = ()
    rare: tuple[int, ...] = ()

    def band_of(self, values: np.ndarray) -> np.ndarray:
        """Each row's band. A value on a cut belongs to the band above it."""
        bands = values if self.cuts is None else np.searchsorted(self.cuts, values, "right")
        return np.where(np.isnan(values), self.for_missing, bands).astype(np.intp)

    def cut_at(self, cuts: tuple[float, ...], values: np.ndarray, weights: np.ndarray) -> "Item":
        """The same column with other cuts, given its training rows."""
        item = replace(self, cuts=cuts, bands=_band_names(cuts))
        return item._placing_missing(values, weights)

    def without_missing_band(self, values: np.ndarray, weights: np.ndarray) -> "Item":
        """The same column, with its missing values in the commonest of the other bands."""
        item = replace(self, bands=self.bands[:-1], has_missing_band=False)
        return item._placing_missing(values, weights)

    def _placing_missing(self, values: np.ndarray, weights: np.ndarray) -> "Item":
        if self.has_missing_band:
            return replace(self, bands=(*self.bands, "missing"), for_missing=len(self.bands))
        seen = ~np.isnan(values)
        counts = np.bincount(self.band_of(values[seen]), weights[seen], len(self.bands))
        return replace(self, for_missing=int(counts.argmax()))

    def evaluate(self, columns: Mapping[str, np.ndarray]) -> tuple[list[str], list[np.ndarray]]:
        return [self.text], [np.array(self.points, dtype=float)[self.band_of(columns[self.text])]]


def learn_item(
    source: Input, values: np.ndarray, patients: Patients, given: Sequence[float] | None, fine: bool
) -> Item:
    """Bands from a factor's levels, the cuts given, or quantiles; if `fine`, every round value."""
    seen, weights = ~np.isnan(values), patients.weights
    cuts, bands = None, source.levels
    if bands is None:
        distinct = np.unique(values[seen])
        propose = round_cuts if fine else _quantile_cuts
        wanted = propose(values[seen], weights[seen], distinct) if given is None else given
        cuts = _filled_cuts(np.sort(wanted), distinct)
        cuts = _without_thin_bands(cuts, values[seen], patients.take(seen))
        two_valued = given is None and len(distinct) == 2 and len(cuts) == 1
        bands = tuple(map(_text, distinct)) if two_valued else _band_names(cuts)
    item = Item(source.name, ["column", source.name], bands=bands, cuts=cuts)
    if cuts is None:
        sizes = patients.take(seen).counts(values[seen], len(bands))
        item = replace(item, rare=tuple(np.flatnonzero(too_few(sizes)).tolist()))
    own_band = weights[~seen].sum() >= _MISSING_ROWS and not too_few(patients.count(~seen))
    return replace(item, has_missing_band=bool(own_band))._placing_missing(values, weights)


def _quantile_cuts(values: np.ndarray, weights: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    if len(distinct) < 2:
        return np.empty(0)
    cuts = np.quantile(values, _QUANTILES, weights=weights, method="inverted_cdf")
    # A quantile at the minimum, as in a flag or a count, sets the minimum apart instead.
    cuts = np.unique(np.maximum(cuts, distinct[1]))
    if len(cuts) == 1:
        return cuts
    # Two digits of the narrowest band keep the cuts easy to read and still apart.
    narrowest = np.diff(cuts).min()
    rounded = np.round(cuts, 1 - int(np.floor(np.log10(narrowest))))
    return np.where(rounded > distinct[0], rounded, cuts)


def _filled_cuts(cuts: np.ndarray, distinct: np.ndarray) -> tuple[float, ...]:
    """The cuts that leave no band empty."""
    below, first = np.unique(np.searchsorted(distinct, cuts), return_index=True)
    return tuple(cuts[first[(below > 0) & (below < len(distinct))]].tolist())


def _without_thin_bands(
    cuts: tuple[float, ...], values: np.ndarray, patients: Patients
) -> tuple[float, ...]:
    """A band's points would tell the outcomes of a few patients, so it joins a neighbour."""
    while cuts:
        sizes = patients.counts(np.searchsorted(cuts, values, "right"), len(cuts) + 1)
        if not too_few(sizes).any():
            break
        gone = min(int(sizes.argmin()), len(cuts) - 1)
        cuts = cuts[:gone] + cuts[gone + 1 :]
    return cuts


def _text(number: float) -> str:
    return f"{number:.12g}"


def _band_names(cuts: Sequence[float]) -> tuple[str, ...]:
    return band_names([_text(cut) for cut in cuts])
