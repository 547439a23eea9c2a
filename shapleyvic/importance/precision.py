"""Values with their Monte Carlo error, and the test of whether it is small enough."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

import numpy as np

DEFAULT_TOLERANCE = 0.005
# The tests hold all of these to exact values.
_MARGIN_SES = 2  # the usual margin, for about 95%
# An error that all models share is a single draw, which no mean over them evens out. Three SDs are
# 9 variances, of which the mean square already counts one.
SHARED_MARGIN = 8.0
_SHIFT_MARGIN = 3.0  # two SDs, beside the spread between models: it shifts their whole range
# Noise of this share of the SD between models widens an interval by 3%: √(1 + 0.25²). The share
# grows with a looser tolerance than the default, and shrinks for a stage that has half of it.
_SHARE_OF_SPREAD = 0.25
_LEAST_MODELS_FOR_SPREAD = 20  # with fewer, their variance is uncertain by a third or more
# The variance between models less the noise can come out at zero by chance, which would ask for
# endless work. It counts as at least this share of the noise.
_LEAST_SPREAD = 0.25
# Noise of a fifth of the default tolerance is one pixel in a thousand, however narrow the interval.
_UNSEEN = 5
_FAR_OVER = 2.5  # times the harmless noise; a sample of rows and a coarser grid may add some
_ROUNDING = 1e-9  # of the widest range
_TINY = 1e-300  # values may have no noise at all


@dataclass(frozen=True, eq=False)
class Values:
    """(models, variables) arrays: the values, and their Monte Carlo variances.

    `row_sd` is the SD of a variable's contribution over single (row, permutation) samples.
    """

    values: np.ndarray
    variances: np.ndarray
    row_sd: np.ndarray | None = None

    def of_models(self, models: np.ndarray) -> "Values":
        row_sd = None if self.row_sd is None else self.row_sd[models]
        return Values(self.values[models], self.variances[models], row_sd)

    def with_errors(self, relative: np.ndarray) -> "Values":
        """With a further error for each variable, as a share of each model's range."""
        further = np.outer(value_ranges(self.values), relative) ** 2
        return Values(self.values, self.variances + further, self.row_sd)

    def summing_to(self, gains: np.ndarray) -> Self:
        """With each model's gain, (models, 1), made up by the noisiest variables."""
        noise = relative_errors(self.values, self.variances) ** 2 * (self.variances > 0) + _TINY
        shortfall = gains - self.values.sum(axis=1, keepdims=True)
        return replace(self, values=self.values + shortfall * (noise / noise.sum(axis=1)[:, None]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate(Values):
    """Values from streams of coalitions, with what decides how far one run's error may stray.

    `shared` is the part of the variances that is common to all models. `scatter` is the variances
    over the root of the number of independent errors that the models have between them.
    """

    shared: np.ndarray
    scatter: np.ndarray

    def __add__(self, other: "Estimate") -> "Estimate":
        """The sum of two independent estimates."""
        return Estimate(
            self.values + other.values,
            self.variances + other.variances,
            shared=self.shared + other.shared,
            scatter=self.scatter + other.scatter,
        )

    def without_shared(self) -> "Estimate":
        return replace(
            self, variances=(self.variances - self.shared).clip(0), shared=0 * self.shared
        )

    def times(self, factors: np.ndarray) -> "Estimate":
        return Estimate(
            factors * self.values,
            factors**2 * self.variances,
            shared=factors**2 * self.shared,
            scatter=factors**2 * self.scatter,
        )


def value_ranges(values: np.ndarray) -> np.ndarray:
    """The range of each model's values, or the size of its only one.

    A model without effects has only rounding error for a range, and takes the widest instead.
    """
    ranges = np.ptp(values, axis=1) if values.shape[1] > 1 else np.abs(values[:, 0])
    widest = ranges.max(initial=0)
    return np.where(ranges > _ROUNDING * widest, ranges, widest or 1.0)


def relative_errors(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each variable's error as a share of a model's range: the root mean square over models."""
    return np.sqrt((variances / value_ranges(values)[:, None] ** 2).mean(axis=0))


def excess(found: Estimate, tolerance: float) -> np.ndarray:
    """Each variable's variance over what is allowed."""
    squared_ranges = value_ranges(found.values)[:, None] ** 2
    relative, n_models = found.variances / squared_ranges, len(found.values)
    mean_square = relative.mean(axis=0)
    # The tolerance is for this run's error, not the expected one. Three independent margins cover
    # what the estimated variance may miss, a scatter like a χ² over streams, and the shared error.
    margins = [
        _MARGIN_SES * relative.std(axis=0) / sqrt(n_models),
        _MARGIN_SES * sqrt(2) * (found.scatter / squared_ranges).mean(axis=0),
        SHARED_MARGIN * (found.shared / squared_ranges).mean(axis=0),
    ]
    over_tolerance = (mean_square + np.linalg.norm(margins, axis=0)) / tolerance**2
    noise = found.variances + _SHIFT_MARGIN * found.shared
    over_spread = noise.mean(axis=0) / harmless_variances(found, tolerance)
    return np.maximum(over_tolerance, over_spread)


def shared_excess(found: Values, shared: np.ndarray, tolerance: float) -> np.ndarray:
    """What the `excess` would be, were these `shared` variances all the error."""
    over_tolerance = (1 + SHARED_MARGIN) * (relative_errors(found.values, shared) / tolerance) ** 2
    over_spread = (1 + _SHIFT_MARGIN) * shared.mean(axis=0) / harmless_variances(found, tolerance)
    return np.maximum(over_tolerance, over_spread)


def widening(found: Values, tolerance: float) -> np.ndarray:
    """The share by which noise widens each variable's range, where that is far more than meant."""
    noise = found.variances.mean(axis=0)
    is_noisy = noise > _FAR_OVER * harmless_variances(found, tolerance)
    return is_noisy * (np.sqrt(1 + noise / (_between_models(found) + _TINY)) - 1)


def loads(found: Values, variances: np.ndarray, tolerance: float) -> np.ndarray:
    """(models, variables): some `variances` over what a model is allowed on average."""
    allowed = (tolerance * value_ranges(found.values)[:, None]) ** 2
    return variances / np.minimum(allowed, harmless_variances(found, tolerance))


def harmless_variances(found: Values, tolerance: float) -> np.ndarray:
    """For each variable, the noise that hardly widens its interval, or that no plot can show."""
    if len(found.values) < _LEAST_MODELS_FOR_SPREAD:
        return np.full(found.values.shape[1], np.inf)
    share = _SHARE_OF_SPREAD * max(sqrt(0.5), tolerance / DEFAULT_TOLERANCE)
    unseen = tolerance * value_ranges(found.values).mean() / _UNSEEN
    return np.maximum(share**2 * _between_models(found), unseen**2)


def _between_models(found: Values) -> np.ndarray:
    noise = found.variances.mean(axis=0)
    return np.maximum(found.values.var(axis=0) - noise, noise * _LEAST_SPREAD)
