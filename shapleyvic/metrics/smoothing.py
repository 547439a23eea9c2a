"""A smooth curve of what was observed against what was predicted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shapleyvic.data.splines import knot_quantiles, restricted_cubic
from shapleyvic.metrics.links import Link

_KNOTS = {0: 3, 100: 4, 1000: 5}  # by the least number of events
_BINS = 250  # So many that the curve is that of the rows themselves, at a fraction of the cost.
_POINTS = 101


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """A restricted cubic spline, read off at `predicted`. Risks are fitted on a `link`'s scale."""

    predicted: np.ndarray
    knots: np.ndarray
    link: Link | None

    @classmethod
    def over(cls, predictions: np.ndarray, n_events: float, link: Link | None) -> Self:
        """The spline that spans these predictions, as flexible as the events allow."""
        count = _KNOTS[max(least for least in _KNOTS if least <= n_events)]
        shares = knot_quantiles(count).round(3)  # or 0.35 of 100 rows could be the 36th
        scaled = predictions if link is None else link.scaled(predictions)
        knots = np.unique(np.quantile(scaled, shares, method="inverted_cdf"))
        return cls(np.linspace(predictions.min(), predictions.max(), _POINTS), knots, link)

    def observed(self, y: np.ndarray, scaled: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The curve of some rows, from their predictions on its scale. NaN if it has none."""
        spread, undefined = np.ptp(scaled), np.full(_POINTS, np.nan)
        if spread <= 1e-9 * (np.abs(scaled).max() if self.link is None else 1):
            return undefined
        bins = ((scaled - scaled.min()) * (_BINS / spread)).astype(np.intp)
        sizes, sums, totals = (np.bincount(bins, weights * x) for x in (1.0, scaled, y))
        used = sizes > 0
        sizes = sizes[used]
        design, means = self._basis(sums[used] / sizes), totals[used] / sizes
        if len(sizes) < len(design):
            return undefined
        if self.link is not None:
            line = self.link.fit(design, means, sizes)[0]
            return self.link.risks(line @ self._basis(self.link.scaled(self.predicted)))
        root = np.sqrt(sizes)
        return np.linalg.lstsq((design * root).T, means * root)[0] @ self._basis(self.predicted)

    def _basis(self, values: np.ndarray) -> np.ndarray:
        """(terms, values). With under three knots it is a line."""
        width = np.ptp(self.knots) or 1.0
        x, knots = (values - self.knots[0]) / width, (self.knots - self.knots[0]) / width
        if len(knots) < 3:
            return np.stack([np.ones(len(x)), x])
        return np.vstack([np.ones(len(x)), restricted_cubic(x, knots).T])
