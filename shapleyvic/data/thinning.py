"""A few thousand weighted rows that stand in for a large table."""

from dataclasses import replace

import numpy as np

from shapleyvic.data.design import Design


class Thinning:
    """Systematic samples that favour rare outcomes, and rows that the `slopes` move far.

    `slopes` are (models, slopes). Each sample keeps every class's total weight.
    """

    def __init__(self, rows: Design, slopes: np.ndarray) -> None:
        self.rows = rows
        by_column = slopes.reshape(len(slopes), rows.x.shape[1], -1)
        moved = np.einsum("rt,rt,t->r", rows.x, rows.x, (by_column**2).mean(axis=(0, 2)))
        self._classes = _classes(rows)
        self._totals = np.bincount(self._classes, rows.weights)
        # Steps along the risk, or the follow-up, cover each class's whole range.
        along = rows.x @ by_column[..., 0].mean(axis=0) if rows.time is None else rows.time
        self._order = np.argsort(along)
        self._order = self._order[np.argsort(self._classes[self._order], kind="stable")]
        needs = (
            rows.weights * (1 + moved / (moved.mean() or 1)) / np.sqrt(self._totals[self._classes])
        )
        self._needs = needs[self._order]

    def to(self, size: int) -> Design:
        """About `size` rows. Their sampling weights make them sum as the table does."""
        if size >= len(self._needs):
            return self.rows
        chances = np.minimum(self._needs * size / self._needs.sum(), 1)
        # A class too rare for a share of its own still gets a row, as its cut point needs one.
        classes = self._classes[self._order]
        chances /= np.bincount(classes, chances).clip(max=1)[classes]
        is_kept = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
        kept, classes = self._order[is_kept], classes[is_kept]
        weights = self.rows.weights[kept] / chances[is_kept]
        weights *= self._totals[classes] / np.bincount(classes, weights)[classes]
        few = self.rows.take(kept, np.ones(len(kept)))
        sample = replace(few.sample, sampling_weights=weights, clusters=None, strata=None)
        return replace(few, sample=sample, unfilled=None)


def _classes(rows: Design) -> np.ndarray:
    """A number's classes are bands that double in width, so its far values are rare classes."""
    if not rows.outcome.is_number:
        return rows.y.astype(np.uint16)
    places = (rows.y - rows.y.mean()) / (rows.y.std() or 1)
    bands = np.sign(places) * np.ceil(np.log2(1 + 2 * np.abs(places)))
    return (bands - bands.min()).astype(np.uint16)
