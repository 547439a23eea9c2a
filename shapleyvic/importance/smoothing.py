"""Each model's values, drawn towards what the other models predict for it.

Values change smoothly from model to model, and their noise does not. Let a regression on the other
models miss a noisy value by r. The midpoint of value and prediction then has a mean squared error
of r² / 4, whichever of the two is at fault. So that error is measured, and need not be assumed.
"""

from collections.abc import Callable

import numpy as np

from shapleyvic.importance.fits import sketched_values
from shapleyvic.importance.permutations import Permutations
from shapleyvic.importance.precision import Estimate, value_ranges

# Rules of thumb for speed: the work ahead, in rows' worth, that repays a smoother, and for each
# model and variable a sketch. That can also cost a permutation to lay out.
_LEAST_MODELS, _LEAST_WORK = 200, 15_000_000
_WORK_TO_SKETCH, _PERMUTATIONS_TO_SKETCH = 6000, 1.5
_MODELS_PER_PREDICTOR = 5  # with fewer, a prediction would be as noisy as what it is made from
# Odd models are predicted worse. So they are drawn less, in tiers that start at these quantiles.
_TIERS = np.array([0.6, 0.9, 0.97])
# Models share their coalitions, so some noise is in the prediction too, where no miss shows it.
# That is 1/16 with the fewest streams; with a polynomial's bias, real tables gave about 1/10.
_PASSED_ON = 0.1
_LEAST_NEW = 1e-9  # of a predictor's variance; less is rounding error
_TINY = 1e-300  # a predictor may be the same in all models, and a variable may have no noise

Smooth = Callable[[Estimate], Estimate]
# Gives (models, variables) that rise and fall with the values, at little cost.
Guess = Callable[[], np.ndarray]


def unsmoothed(found: Estimate) -> Estimate:
    return found


def smoother_for(
    permutations: Permutations, params: np.ndarray, ahead: float, guess: Guess | None
) -> Smooth:
    """With as much to go on as would repay the permutations that are still `ahead`."""
    game, first = permutations.game, permutations.n_streams
    work = ahead * game.step_cost
    if len(params) < _LEAST_MODELS or work * len(params) * game.n_variables < _LEAST_WORK:
        return unsmoothed
    in_common, own = [params], [game.by_variable((game.slopes[first:] - game.slopes[0]) ** 2)]
    if guess:
        own.append(guess())
    if ahead > _PERMUTATIONS_TO_SKETCH and work > _WORK_TO_SKETCH and (shortcut := game.sketch()):
        sketched = sketched_values(shortcut(game), game.strengths, permutations.scheme.seed)[first:]
        in_common, own = [params, sketched], [*own, sketched]
    return Smoother(permutations.gains, np.hstack(in_common), own)


class Smoother:
    """For models with these `gains`, and (models, predictors) that all variables have `in_common`.

    Each of the (models, variables) arrays in `own` gives every variable one more. None of them may
    depend on the coalitions from which the values come.
    """

    def __init__(self, gains: np.ndarray, in_common: np.ndarray, own: list[np.ndarray]) -> None:
        self._gains, self._own = gains, list[np.ndarray]()
        self._in_common = _principal_axes(np.hstack([gains, in_common]))
        for each in own:
            new = self._residuals(_standardised(each))
            squares = (new**2).sum(axis=0)
            is_new = squares > _LEAST_NEW * len(new)
            self._own.append(new * is_new / np.sqrt(squares + _TINY))
        leverages = sum(each**2 for each in self._own) + (self._in_common**2).sum(axis=1)[:, None]
        self._unseen = (1 - leverages).clip(_LEAST_NEW)
        starts = np.sort(leverages, axis=0)[(_TIERS * len(gains)).astype(int), None]
        n_variables = leverages.shape[1]
        self._tiers = (leverages > starts).sum(axis=0) * n_variables + np.arange(n_variables)

    def __call__(self, found: Estimate) -> Estimate:
        """The error that all models share stays, and so does a value without any of its own."""
        misses = self._residuals(found.values) / self._unseen  # each by a fit without its model
        noise = found.without_shared().variances
        # A miss that is small for most models can swamp one whose values have a narrow range.
        scales = np.ones(1), value_ranges(found.values)[:, None]
        pulls = np.minimum(*(self._pulls(noise / x**2, misses / x) for x in scales))
        kept = 1 - 2 * pulls + 4 * pulls * (1 - pulls) * _PASSED_ON
        left = (pulls * misses) ** 2 + kept * noise
        # What is passed on scatters as it did, and the rest less.
        scatter = found.scatter * np.sqrt(left.sum(axis=0) / (noise.sum(axis=0) + _TINY))
        values, variances = found.values - pulls * misses, found.shared + left
        smoothed = Estimate(values, variances, shared=found.shared, scatter=scatter)
        return smoothed.summing_to(self._gains)

    def _pulls(self, noise: np.ndarray, misses: np.ndarray) -> np.ndarray:
        """The share of its miss that each value gives up, for the least error in its tier."""
        is_noisy = noise > 0
        of_noise, of_misses = (
            np.bincount(self._tiers[is_noisy], each[is_noisy], self._tiers.max() + 1)
            for each in (noise, misses**2)
        )
        # Past the midpoint, to overrate the noise would be to underrate the error.
        return np.asarray(np.minimum(of_noise / (of_misses + _TINY), 1 / 2)[self._tiers] * is_noisy)

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        left = values - self._in_common @ (self._in_common.T @ values)
        for axes in self._own:
            left -= axes * np.einsum("mv,mv->v", axes, left)
        return left


def _principal_axes(x: np.ndarray) -> np.ndarray:
    """Orthonormal columns: a constant, and as many of `x`'s components as the models can bear."""
    x = _standardised(x)
    squares, directions = np.linalg.eigh(x.T @ x)
    kept = np.flatnonzero(squares > _LEAST_NEW * len(x))[-len(x) // _MODELS_PER_PREDICTOR :]
    axes = x @ (directions[:, kept] / np.sqrt(squares[kept]))
    return np.column_stack([np.full(len(x), len(x) ** -0.5), axes])


def _standardised(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=0)
    return centred / (centred.std(axis=0) + _LEAST_NEW * np.abs(x).max(axis=0) + _TINY)
