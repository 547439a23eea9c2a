"""Shapley values from random permutations.

Near-optimal models resemble one another, so a permutation that misleads for one misleads for all.
The ensemble's mean model therefore serves as a control variate. Permutations come in independent
streams, and each stream is shared by some of the models and by one copy of the mean model. A
model's estimate is

    its marginal contribution − coefficient × (the mean model's in that stream − in all streams).

The bracket has expectation zero and the coefficient does not depend on the permutations, so the
correction adds no bias. What it leaves is the mean model's error over all streams, which moves
all models at once: the *shared* error.

Few variables need more than the first permutation. Those that do get further samples of their own.
"""

from dataclasses import dataclass, replace
from functools import reduce
from math import ceil, sqrt
from operator import add

import numpy as np

from shapleyvic import parallel
from shapleyvic.importance.coalitions import LayOut
from shapleyvic.importance.precision import Estimate, excess, relative_errors, value_ranges
from shapleyvic.importance.smoothing import Smooth, unsmoothed
from shapleyvic.importance.walks import Scheme, contributions, flips

_LEAST_STREAMS = 16  # the shared error is estimated between streams, here on 15 degrees of freedom
# One permutation gives no variance, so these take a second. A variance on 48 degrees of freedom has
# a standard error of about a fifth.
PILOT_MODELS = 48
# The estimates held at once (models × permutations × variables): 32 MB an array.
_BATCH_CELLS = 4_000_000
# Where the mean model's effect is near zero, the ratio to it explodes and would add noise. Any
# limits leave the estimate unbiased; these allow the opposite effect, and twice the effect.
_COEFFICIENT_LIMITS = (-1, 2)
_LEAST_GROWTH = 16  # a variable that needs more samples gets one for so many that it has
_TINY = 1e-300  # turns 0/0, for a variable without effect, into a number, and changes no other


def enough_to_count(samples: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Each variable's further `samples`, raised where they are too few to be worth a round."""
    return np.maximum(samples, (samples > 0) * (taken // _LEAST_GROWTH))


@dataclass(frozen=True, eq=False)
class Sums:
    """Sums over the samples, each (models, variables)."""

    counts: np.ndarray
    estimates: np.ndarray
    squares: np.ndarray
    shared_variances: np.ndarray
    row_squares: np.ndarray

    def __add__(self, more: "Sums") -> "Sums":
        """Add more samples, which may cover only the first few models."""
        totals = [array.copy() for array in vars(self).values()]
        for total, array in zip(totals, vars(more).values(), strict=True):
            total[: len(array)] += array
        return Sums(*totals)

    def __getitem__(self, models: slice) -> "Sums":
        return Sums(*(array[models] for array in vars(self).values()))

    @property
    def values(self) -> np.ndarray:
        """The Shapley estimates."""
        return self.estimates / self.counts

    @property
    def variance(self) -> np.ndarray:
        """The variance of the estimates, or 0 where there is only one."""
        n = self.counts
        return np.maximum(self.squares - n * self.values**2, 0) / (n * (n - 1)).clip(1)

    @property
    def shared_variance(self) -> np.ndarray:
        """The part of `variance` that is the shared error."""
        return self.shared_variances / self.counts**2


class Permutations:
    """The samples that all models have `taken` of each variable.

    Its `game` holds one copy of the mean model for each stream, and then the models.
    """

    def __init__(self, lay_out: LayOut, params: np.ndarray, seed: int) -> None:
        # The shared error falls with the streams and their cost rises, so they grow as a root.
        n_streams = ceil(max(_LEAST_STREAMS, 2 * sqrt(len(params))))
        self.n_models, self.n_streams = len(params), n_streams
        self.game = lay_out(np.vstack([np.tile(params.mean(axis=0), (n_streams, 1)), params]))
        self.scheme = Scheme(seed, n_streams)
        mean_slopes, slopes = self.game.slopes[0], self.game.slopes[n_streams:]
        by_variable = self.game.by_variable
        # A variable's error grows with its effect, so the control variate's coefficient is the
        # regression of the model's effect on the mean model's. No effect gets no correction.
        mean_effect = by_variable(mean_slopes**2) + _TINY
        ratios = by_variable(slopes * mean_slopes) / mean_effect
        self._has_effect = np.logical_or.reduceat(slopes != 0, self.game.starts[:-1], axis=1)
        self._coefficients = np.clip(ratios, *_COEFFICIENT_LIMITS)
        effects = self._coefficients**2 * mean_effect + _TINY
        self._effect_shares = effects / effects.sum(axis=1, keepdims=True)

    @property
    def taken(self) -> np.ndarray:
        return self.sums.counts[0]

    def start(self, count: int, per_row: bool = False) -> None:
        """Give every model `count` whole permutations."""
        self._expect(count * self.game.n_variables)
        self.sums = self.sample(range(count), per_row=per_row)
        self._pilot, self.gains = self.sums, self.sums.values.sum(axis=1, keepdims=True)
        if count == 1:
            self._pilot = self.sums[:PILOT_MODELS] + self.sample(range(1, 2), PILOT_MODELS)

    def add(self, counts: np.ndarray) -> None:
        """Give every model `counts` more samples of each variable."""
        self._expect(counts.sum() + counts.max())
        per_sample = max(self.n_models, self.n_streams * self.game.n_variables)
        n_batches = ceil(counts.sum() * per_sample / _BATCH_CELLS)
        for left in range(min(n_batches, counts.max()), 0, -1):
            batch = -(-counts // left)
            self.sums, counts = self.sums + self._flipped(batch), counts - batch

    def _expect(self, steps: int) -> None:
        parallel.expect(2 * steps * len(self.game.slopes) * self.game.step_cost)  # more may follow

    def excess(self, tolerance: float, smooth: Smooth = unsmoothed) -> np.ndarray:
        """Each variable's variance over what is allowed, in the models whose variance is known."""
        of_all, of_pilot = (excess(self._scaled(x), tolerance) for x in (self.sums, self._pilot))
        over = np.where(self.taken > 1, of_all, of_pilot)
        if smooth is unsmoothed:
            return over
        found = self.found()
        return over * excess(smooth(found), tolerance) / (excess(found, tolerance) + _TINY)

    def found(self) -> Estimate:
        """Where there is one sample, all models are taken to be as noisy as the pilot's."""
        own, pilot = self._scaled(self.sums), self._scaled(self._pilot)
        ranges, is_known = value_ranges(own.values), self.taken > 1
        variances, shared = (
            np.where(is_known, known, np.outer(ranges, relative_errors(pilot.values, some)) ** 2)
            for known, some in ((own.variances, pilot.variances), (own.shared, pilot.shared))
        )
        found = self._estimate(own.values, variances, shared).times(self._has_effect)
        return found.summing_to(self.gains)

    def _scaled(self, sums: Sums) -> Estimate:
        """The first models' values, with the variances that some `sums` imply for them."""
        times = sums.counts / self.taken
        values = self.sums.values[: len(times)]
        return self._estimate(values, times * sums.variance, times * sums.shared_variance)

    def _estimate(self, values: np.ndarray, variances: np.ndarray, shared: np.ndarray) -> Estimate:
        scatter = variances / sqrt(min(self.n_streams, len(values)))
        return Estimate(values, variances, shared=shared, scatter=scatter)

    def sample(
        self, permutations: range, n_models: int | None = None, per_row: bool = False
    ) -> Sums:
        """Take these permutations of every stream, for all models or the first few."""
        n_models = min(n_models or self.n_models, self.n_models)
        scheme = replace(self.scheme, per_row=per_row)
        size = max(1, _BATCH_CELLS // (n_models * self.game.n_variables))
        batches = (permutations[at : at + size] for at in range(0, len(permutations), size))
        return reduce(add, (self._sample_batch(scheme, batch, n_models) for batch in batches))

    def _sample_batch(self, scheme: Scheme, permutations: range, n_models: int) -> Sums:
        n_streams, coefficients = self.n_streams, self._coefficients[:n_models]
        # Each is (mean model's copies and models, permutations, variables).
        raw, row_squares = contributions(self.game, scheme, n_streams + n_models, permutations)
        controls, shared = self._controls(raw)
        corrections = coefficients[:, None] * controls
        # The corrections must sum to zero, for a model's values to sum to its gain in loss.
        corrections -= corrections.sum(axis=2, keepdims=True) * self._effect_shares[:n_models, None]
        estimates = raw[n_streams:] - corrections
        return Sums(
            counts=np.full(coefficients.shape, len(permutations)),
            estimates=estimates.sum(axis=1),
            squares=(estimates**2).sum(axis=1),
            shared_variances=coefficients**2 * shared.sum(axis=0),
            row_squares=row_squares[n_streams:].sum(axis=1),
        )

    def _flipped(self, counts: np.ndarray) -> Sums:
        n_streams, variables = self.n_streams, np.arange(len(counts)).repeat(counts)
        raw = flips(self.game, self.scheme, len(self.game.slopes), counts, self.taken.sum())
        controls, shared = self._controls(raw)
        estimates = raw[n_streams:] - self._coefficients[:, variables] * controls
        sampled, firsts = np.unique(variables, return_index=True)

        def summed(samples: np.ndarray) -> np.ndarray:
            sums = np.zeros((*samples.shape[:-1], len(counts)))
            sums[..., sampled] = np.add.reduceat(samples, firsts, axis=-1)
            return sums

        return Sums(
            counts=np.tile(counts, (self.n_models, 1)),
            estimates=summed(estimates),
            squares=summed(estimates**2),
            shared_variances=self._coefficients**2 * summed(shared),
            row_squares=0 * self._coefficients,
        )

    def _controls(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean model's deviation in each model's stream, and the variance of its mean."""
        deviations = raw[: self.n_streams] - raw[: self.n_streams].mean(axis=0)
        streams = np.arange(len(raw) - self.n_streams) % self.n_streams
        return deviations[streams], deviations.var(axis=0, ddof=1) / self.n_streams
