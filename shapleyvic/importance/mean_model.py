"""The values of the ensemble's mean model, whose error all the models share.

It is one model among hundreds, so it can be given much more work than they are. Samples suit its
weak variables and a polynomial its strong ones, and the two are blended.
"""

import numpy as np

from shapleyvic.importance.coalitions import LayOut
from shapleyvic.importance.products import likely_products
from shapleyvic.importance.rounds import Rounds
from shapleyvic.importance.sums import Sums

_STREAM = 23  # apart from those of `fits.py`
_FIRST_PER_VARIABLE, _GROWTH = 24, 3
_TINY = 1e-300  # a variable without effect has no noise


class MeanModel:
    """With these (1, parameters) `params`, and the `sums` of its samples so far."""

    def __init__(self, lay_out: LayOut, params: np.ndarray, sums: Sums, seed: int) -> None:
        self.sums, self._about, self._seed = sums, (lay_out, params), seed
        self._polynomial: Rounds | None = None

    def found(self) -> tuple[np.ndarray, np.ndarray]:
        """Its values, and their variances."""
        values, variances = self.sums.values, self.sums.variance
        if self._polynomial is None:
            return values, variances
        fitted = self._polynomial.found()
        share = variances / (variances + fitted.variances[0] + _TINY)
        return values + share * (fitted.values[0] - values), share * fitted.variances[0]

    @property
    def worth_in_samples(self) -> np.ndarray:
        """How many samples of each variable would give its variance."""
        return self.sums.counts * (self.sums.variance + _TINY) / (self.found()[1] + _TINY)

    def fit_instead_of(self, steps: float) -> bool:
        """Grow the polynomial if that takes under half as many `steps`, and say whether it did."""
        polynomial, noise = self._polynomial, np.sqrt(self.sums.variance)
        count = _GROWTH * polynomial.count if polynomial else _FIRST_PER_VARIABLE * len(noise)
        if 2 * count > steps or (polynomial and not polynomial.can_grow):
            return False
        self._polynomial = polynomial or Rounds(
            *self._about, noise, likely_products(noise), self._seed, [_STREAM]
        )
        self._polynomial.grow(count)
        return True
