"""Shapley values from random permutations.

Near-optimal models resemble one another, so a permutation that misleads for one misleads for all.
The ensemble's mean model therefore serves as a control variate. Permutations come in independent
streams, and each stream is shared by some of the models and by one copy of the mean model. A
model's estimate is

    its marginal contribution − coefficient × (the mean model's in that stream − its value).

The bracket has expectation zero and the coefficient does not depend on the permutations, so the
correction adds no bias. What it leaves is the error of the mean model's value, which moves
all models at once: the *shared* error.

Few variables need more than the first permutation. Those that do get further samples of their own,
for all the models or for the mean model alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, sqrt

import numpy as np

from shapleyvic import parallel
from shapleyvic.importance.coalitions import LayOut
from shapleyvic.importance.mean_model import MeanModel
from shapleyvic.importance.precision import Estimate, excess, relative_errors, value_ranges
from shapleyvic.importance.sums import Sums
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
_LEAST_STEADYING = 1.5  # a smaller growth of the mean model's samples is not worth a round
_WORK_IN_A_FIT = 15_000_000  # what starting a polynomial costs, in rows' worth
_TINY = 1e-300  # turns 0/0, for a variable without effect, into a number, and changes no other


def enough_to_count(samples: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Each variable's further `samples`, raised where they are too few to be worth a round."""
    return np.maximum(samples, (samples > 0) * (taken // _LEAST_GROWTH))


class Permutations:
    """The samples that all models have `taken` of each variable.

    Its `game` holds one copy of the mean model for each stream, and then the models. The `sums`
    take the mean model's value to be the first that was found, which `found` corrects.
    """

    def __init__(self, lay_out: LayOut, params: np.ndarray, seed: int) -> None:
        # The shared error falls with the streams and their cost rises, so they grow as a root.
        n_streams = ceil(max(_LEAST_STREAMS, 2 * sqrt(len(params))))
        self.n_models, self.n_streams = len(params), n_streams
        self._lay_out, self._mean_params = lay_out, params.mean(axis=0, keepdims=True)
        self.game = lay_out(np.vstack([self._mean_params.repeat(n_streams, axis=0), params]))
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
        """Give every model `count` whole permutations. `per_row` finds their `row_squares` too."""
        self._expect(count * self.game.n_variables)
        scheme, n_streams = replace(self.scheme, per_row=per_row), self.n_streams
        raw, row_squares = contributions(self.game, scheme, range(len(self.game.slopes)), count)
        self.row_squares, self._n_whole = row_squares[n_streams:].mean(axis=1), count
        of_mean = Sums.of_permutations(raw[:n_streams]).pooled()
        self._mean = MeanModel(self._lay_out, self._mean_params, of_mean, scheme.seed)
        self._first_mean = of_mean.values
        self.sums = self._controlled(raw)
        self.gains, pilot = self.sums.values.sum(axis=1, keepdims=True), self.sums[:PILOT_MODELS]
        if count == 1:
            # Each takes the next stream's, which the mean model has walked already.
            models = range(n_streams, n_streams + PILOT_MODELS)
            again = contributions(self.game, replace(self.scheme, ahead=1), models, 1)[0]
            pilot += self._controlled(np.vstack([np.roll(raw[:n_streams], -1, axis=0), again]))
        self._pilot_variances = pilot.variance * pilot.counts  # of a single sample

    def add(self, counts: np.ndarray) -> None:
        """Give every model `counts` more samples of each variable."""
        self._expect(counts.sum() + counts.max())
        for batch, raw in self._flipped(len(self.game.slopes), counts):
            variables = np.arange(len(batch)).repeat(batch)
            deviations = self._in_streams(raw, self._first_mean[variables])
            controlled = raw[self.n_streams :] - self._coefficients[:, variables] * deviations
            self.sums += Sums.of(controlled, batch)

    def steady(self, own: np.ndarray, shared: np.ndarray) -> bool:
        """Work on the mean model alone if that pays, given these two parts of the `excess`."""
        worth = self._mean.worth_in_samples
        # The least work leaves each part a variance in proportion to √(variance × cost).
        balanced = np.sqrt(shared * self.taken * self.n_models / worth / (own + _TINY))
        enough = np.divide(shared, 1 - own, np.full(len(own), np.inf), where=own < 1)
        growth = np.minimum(balanced, enough) * (own + shared > 1)
        # It never gets more samples than all the models together.
        affordable = self.taken.sum() * self.n_models - self._mean.sums.counts.sum()
        if not (growth.max() > _LEAST_STEADYING and affordable > 0):
            return False
        samples = (growth - 1).clip(0) * worth
        samples *= min(affordable / samples.sum(), 1)
        steps = samples.sum() + samples.max()
        with parallel.part(0):
            if steps * self.game.step_cost < _WORK_IN_A_FIT or not self._mean.fit_instead_of(steps):
                list(self._flipped(self.n_streams, np.ceil(samples / self.n_streams).astype(int)))
        return True

    def _expect(self, steps: int) -> None:
        parallel.expect(2 * steps * len(self.game.slopes) * self.game.step_cost)  # more may follow

    def excess(self, found: Estimate, tolerance: float) -> np.ndarray:
        """That of what was `found`. With one sample, only the pilot shows how unsure it is."""
        pilot = self._estimate(found.values[:PILOT_MODELS], self._pilot_variances)
        return np.where(self.taken > 1, excess(found, tolerance), excess(pilot, tolerance))

    def found(self) -> Estimate:
        """Where there is one sample, all models are taken to be as noisy as the pilot's."""
        shifts = self._coefficients * (self._mean.found()[0] - self._first_mean)
        balance = self._effect_shares * shifts.sum(axis=1, keepdims=True)
        values = self.sums.values + shifts - balance * self._n_whole / self.taken
        of_pilot = relative_errors(values[:PILOT_MODELS], self._pilot_variances)
        assumed = np.outer(value_ranges(values), of_pilot) ** 2
        variances = np.where(self.taken > 1, self.sums.variance, assumed)
        return self._estimate(values, variances).times(self._has_effect).summing_to(self.gains)

    def _estimate(self, values: np.ndarray, own: np.ndarray) -> Estimate:
        """Of the first models, with the variances of their `own` samples."""
        shared = self._coefficients[: len(values)] ** 2 * self._mean.found()[1]
        scatter = own / sqrt(min(self.n_streams, len(values)))
        return Estimate(values, own + shared, shared=shared, scatter=scatter)

    def _controlled(self, raw: np.ndarray) -> Sums:
        """From (mean model's copies and first models, permutations, variables) contributions."""
        models = slice(len(raw) - self.n_streams)
        corrections = self._coefficients[models, None] * self._in_streams(raw, self._first_mean)
        # The corrections must sum to zero, for a model's values to sum to its gain in loss.
        corrections -= corrections.sum(axis=2, keepdims=True) * self._effect_shares[models, None]
        return Sums.of_permutations(raw[self.n_streams :] - corrections)

    def _in_streams(self, raw: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The mean model's deviation in each model's stream."""
        streams = np.arange(len(raw) - self.n_streams) % self.n_streams
        return (raw[: self.n_streams] - expected)[streams]

    def _flipped(
        self, n_played: int, counts: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of the `counts`, and their samples. The mean model's are added to its sums."""
        per_sample = max(n_played, self.n_streams * self.game.n_variables)
        n_batches = ceil(counts.sum() * per_sample / _BATCH_CELLS)
        for left in range(min(n_batches, counts.max()), 0, -1):
            batch = -(-counts // left)
            raw = flips(self.game, self.scheme, n_played, batch, self._mean.sums.counts.sum())
            self._mean.sums += Sums.of(raw[: self.n_streams], batch).pooled()
            counts = counts - batch
            yield batch, raw
