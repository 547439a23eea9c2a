"""A few thousand weighted rows that stand in for a large table."""

from dataclasses import replace

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.tiles import runs, weighted_gram


class Thinning:
    """Systematic samples that favour rare outcomes, and rows that the `slopes` move far.

    `slopes` are (models, slopes). Each sample keeps every class's total weight. A sample `to_fit`
    favours rows of high leverage instead, since a rare level needs its rows whatever its effect.
    """

    def __init__(self, rows: Design, slopes: np.ndarray, to_fit: bool = False) -> None:
        self.rows = rows
        by_column = slopes.reshape(len(slopes), rows.x.shape[1], -1)
        squares, mean = (by_column**2).mean(axis=(0, 2)), by_column[..., 0].mean(axis=0)
        moved, risks = _leverages(rows) if to_fit else _moves(rows, squares), rows.x @ mean
        classes = _classes(rows)
        self._totals = np.bincount(classes, rows.weights)
        # Steps along the risk, or the follow-up, cover each class's whole range.
        order = np.argsort(risks if rows.time is None else rows.time)
        self._order = order[np.argsort(classes[order], kind="stable")]
        needs = rows.weights * (1 + moved / (moved.mean() or 1)) / np.sqrt(self._totals)[classes]
        self._needs, self._counts = needs[self._order], np.bincount(classes)

    def to(self, size: int) -> Design:
        """About `size` rows. Their sampling weights make them sum as the table does."""
        if size >= len(self._needs):
            return self.rows
        chances = np.minimum(self._needs * (size / self._needs.sum()), 1)
        stops = np.cumsum(self._counts)
        for own in np.split(chances, stops[:-1]):
            # A class too rare for a share of its own still gets a row, as its cut point needs one.
            if len(own) and (expected := own.sum()) < 1:
                own /= expected
        steps = np.cumsum(chances)
        places = steps.searchsorted(np.arange(0.5, steps[-1]))
        kept, classes = self._order[places], stops.searchsorted(places, "right")
        weights = self.rows.weights[kept] / chances[places]
        weights *= self._totals[classes] / np.bincount(classes, weights)[classes]
        few = self.rows.take(kept, np.ones(len(kept)))
        sample = replace(few.sample, sampling_weights=weights, clusters=None, strata=None)
        return replace(few, sample=sample, unfilled=None)


def _moves(rows: Design, squared_slopes: np.ndarray) -> np.ndarray:
    """Each row's sum of squared terms."""
    return np.concatenate([rows.x[run] ** 2 @ squared_slopes for run in runs(len(rows.y))])


def _leverages(rows: Design) -> np.ndarray:
    """Each row's squared Mahalanobis distance from the mean."""
    shares = rows.weights / rows.weights.sum()
    mean = shares @ rows.x
    precision = np.linalg.pinv(weighted_gram(rows.x, shares, mean)[1:, 1:], hermitian=True)
    centred = (rows.x[run] - mean for run in runs(len(rows.y)))
    return np.concatenate([(x @ precision * x).sum(axis=1) for x in centred])


def _classes(rows: Design) -> np.ndarray:
    """A number's classes are bands that double in width, so its far values are rare classes."""
    if not rows.outcome.is_number:
        return rows.y.astype(np.uint16)
    places = (rows.y - rows.y.mean()) / (rows.y.std() or 1)
    bands = np.sign(places) * np.ceil(np.log2(1 + 2 * np.abs(places)))
    return (bands - bands.min()).astype(np.uint16)
