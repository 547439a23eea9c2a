"""Fitting `polynomial.py` to more and more coalitions, for the models that still need them.

Coalitions come in independent streams, each shared by some of the models, so that one fit serves
them all. Near-optimal models resemble their mean model, whose worth is therefore a term of the
polynomial. Its own values come from a stream of its own, and their error is shared by all.

The fit spreads its noise evenly over the variables, whereas a permutation's goes with a variable's
effect. So the two are blended, and a weak variable that would hold up the rest is sampled alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil

import numpy as np

from shapleyvic import parallel
from shapleyvic.importance.coalitions import Game
from shapleyvic.importance.permutations import Permutations, enough_to_count
from shapleyvic.importance.polynomial import Fitted, draw_coalitions, fit_values
from shapleyvic.importance.precision import (
    DEFAULT_TOLERANCE,
    SHARED_MARGIN,
    Values,
    excess,
    loads,
    relative_errors,
    value_ranges,
)
from shapleyvic.importance.products import best_products, likely_products
from shapleyvic.importance.walks import enumerate_all, exact_coalitions, worths

_STREAMS = 16  # a run's error then scatters by a sixth
_LEAST_MODELS_FOR_MEAN = 64  # with fewer, the mean model costs what it saves
_QUIET = 0.5  # a model stops at this share of its allowance, which leaves the rest to noisy ones
_FOR_MEAN_MODEL = 0.3  # of the allowance, margin included
# Bounds on time and memory, for a tolerance out of reach; the result then says so. The first is for
# each variable and model at the default tolerance, and twice what the hardest usable tables took.
_MOST_PER_VARIABLE, _MOST_IN_A_FIT = 128, 20_000
_MOST_TIGHTER = 5  # a tolerance that is tighter still earns no more work
_LEAST_MODELS_COUNTED = 100
_TINY = 1e-300  # a variable without effect has no noise in either estimate
# These are rules of thumb for speed. Whatever they choose, the test of the error is the same.
_FIRST_PER_VARIABLE, _LEAST_COALITIONS = 4, 48
_FIRST_FOR_MEAN = 4  # times as many
_GROWTH_LIMITS = 1.25, 2.0  # in one round, since new terms can cut the variance abruptly
_FALL = 2.0  # the power of the number of coalitions with which the variance falls
_FACTORS_TRIED = 30  # powers of the least growth, the last of which is far past any need
_TO_CHOOSE_ON, _MODELS_TO_CHOOSE_ON = 1280, 16  # coalitions, and models; more add little
_SAVED_BY_CHOICE, _CHOICE_IN_STEPS = 0.2, 15_000
_MOST_OF_ALL = 0.6  # past this share of all coalitions, it is quicker to step through them all


def first_count(n_variables: int) -> int:
    """The fewest coalitions to which the polynomial is fitted."""
    return max(_LEAST_COALITIONS, _FIRST_PER_VARIABLE * n_variables)


def refined_values(
    lay_out: Callable[[np.ndarray], Game],
    params: np.ndarray,
    noise: np.ndarray,
    tolerance: float,
    seed: int,
    permutations: Permutations | None = None,
) -> Values:
    """Each model's values, within the tolerance. `noise` is each variable's, on any scale."""
    count, n_streams = first_count(len(noise)), min(_STREAMS, len(params))
    tighter = np.clip(DEFAULT_TOLERANCE / tolerance, 1, _MOST_TIGHTER)
    per_model = _MOST_PER_VARIABLE * len(noise) * tighter**2
    budget = per_model * max(len(params), _LEAST_MODELS_COUNTED)
    guess, mean_model = likely_products(noise), None
    if len(params) >= _LEAST_MODELS_FOR_MEAN:
        mean_model = _Rounds(lay_out, params.mean(axis=0)[None], noise, guess, seed, [_STREAMS])
        mean_model.grow(_FIRST_FOR_MEAN * count)
    models = _Rounds(lay_out, params, noise, guess, seed, range(n_streams), mean_model)
    models.grow(count)
    while True:
        found, shared = models.found()
        share = np.ones(len(noise))
        if permutations:
            found, shared, share = _blended((found, shared), permutations.found())
        own = loads(found, share**2 * models.variances, tolerance)
        if mean_model and mean_model.can_grow:
            burden = loads(found, share**2 * models.found()[1], tolerance).mean(axis=0).max()
            # While the models' own error is far too large, their loadings and spread are unsure.
            if (1 + SHARED_MARGIN) * burden > _FOR_MEAN_MODEL * max(1, own.mean(axis=0).max()):
                mean_model.grow(2 * mean_model.count)
                continue
        over = excess(found, shared, tolerance, n_streams)
        spent = models.spent + (permutations.taken.sum() * len(params) if permutations else 0)
        if over.max() <= 1 or spent > budget:
            return found
        growth = over.max() ** (1 / _FALL)
        if permutations:
            growth, samples = _cheapest(over, share, permutations.taken, models)
            if samples.any():
                permutations.add(samples)
            if growth == 1:
                continue
        total = loads(found, found.variances, tolerance)
        quiet = _QUIET * total.mean(axis=0).max() / over.max()
        models.active &= (total * share).max(axis=1) > quiet
        if models.can_grow:
            if models.products is guess and _choosing_pays(growth * models.cost, len(params)):
                models.choose_products(value_ranges(found.values))
            models.grow(ceil(models.count * np.clip(growth, *_GROWTH_LIMITS)))
        elif not permutations:
            return found


def _cheapest(
    over: np.ndarray, share: np.ndarray, taken: np.ndarray, models: "_Rounds"
) -> tuple[float, np.ndarray]:
    """By what factor to grow the polynomial, and each variable's further samples besides.

    A source's `share` of the blend is its share of what is known, which must grow by `over`.
    """
    factors = _GROWTH_LIMITS[0] ** np.arange(_FACTORS_TRIED if models.can_grow else 1)
    missing = (over - 1 - share * (factors[:, None] ** _FALL - 1)).clip(0)
    needed = taken * missing / (1 - share).clip(np.finfo(float).eps)
    best = (factors * models.cost + needed.sum(axis=1) + needed.max(axis=1)).argmin()
    # Spent work cannot be taken back, and the polynomial may do better than it seems to.
    samples = np.ceil(needed[best].clip(max=models.count) / factors[best] ** 0.5).astype(int)
    return factors[best], enough_to_count(samples, taken)


def _choosing_pays(steps: float, n_models: int) -> bool:
    """Whether better products would save more of each model's `steps` than their choice costs."""
    cost = _TO_CHOOSE_ON * min(n_models, _MODELS_TO_CHOOSE_ON) + _CHOICE_IN_STEPS
    return _SAVED_BY_CHOICE * steps * n_models > cost


def _blended(
    one: tuple[Values, np.ndarray], other: tuple[Values, np.ndarray]
) -> tuple[Values, np.ndarray, np.ndarray]:
    """Two independent estimates as one, its shared variance, and each variable's share of `one`."""
    (first, first_shared), (second, second_shared) = one, other
    noises = [
        relative_errors(first.values, each.variances) ** 2 + _TINY for each in (first, second)
    ]
    share = noises[1] / sum(noises)
    values = share * first.values + (1 - share) * second.values
    variances = share**2 * first.variances + (1 - share) ** 2 * second.variances
    shared = share**2 * first_shared + (1 - share) ** 2 * second_shared
    gains = first.values.sum(axis=1, keepdims=True)
    return Values(values, variances).summing_to(gains), shared, share


class _Rounds:
    """Some models' latest fits. Those that are `active` have all had `count` coalitions."""

    def __init__(
        self,
        lay_out: Callable[[np.ndarray], Game],
        params: np.ndarray,
        noise: np.ndarray,
        products: np.ndarray,
        seed: int,
        streams: Sequence[int],
        mean_model: "_Rounds | None" = None,
    ) -> None:
        self._lay_out, self._params, self.products = lay_out, params, products
        self._noise, self._seed, self._mean_model = noise, seed, mean_model
        self._streams = np.resize(streams, len(params))
        self.count, self.spent, self.active = -1, 0, np.ones(len(params), dtype=bool)
        # The values are held less the mean model's part, which may yet be refined.
        self._values, self.variances = np.zeros((2, len(params), products.shape[1]))
        self._loadings = np.zeros((len(params), 1))
        # For each stream, the models that it last served, and their worths after the mean model's.
        self._worths: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def found(self) -> tuple[Values, np.ndarray]:
        """The values, and the part of their variances that all models share."""
        if self._mean_model is None:
            return Values(self._values, self.variances), self.variances / len(set(self._streams))
        shared = self._loadings**2 * self._mean_model.variances
        values = self._values + self._loadings * self._mean_model._values
        return Values(values, self.variances + shared), shared

    @property
    def cost(self) -> float:
        """The steps for each model that it takes to double the count."""
        return self.count * float(self.active.mean())

    @property
    def can_grow(self) -> bool:
        return bool(self.active.any()) and self.count < _MOST_IN_A_FIT

    def choose_products(self, ranges: np.ndarray) -> None:
        """Choose on a stream that no fit sees, so that the choice flatters no fit's error."""
        some = np.flatnonzero(self.active)[:_MODELS_TO_CHOOSE_ON]
        members = self._drawn(_TO_CHOOSE_ON, _STREAMS + 1)
        (worth,) = worths(self._lay_out(self._params[some]), [slice(0, len(some))], [members])
        self.products = best_products(self._noise, members, worth / ranges[some, None])

    def grow(self, count: int) -> None:
        """Take the active models to `count` coalitions, or to all where that is nearly as many."""
        n_variables, active = self._values.shape[1], np.flatnonzero(self.active)
        if count > _MOST_OF_ALL * exact_coalitions(n_variables):
            game = self._lay_out(self._params[active])
            self._values[active] = enumerate_all(game, range(len(active)))
            self.variances[active], self._loadings[active], self.active[active] = 0, 0, False
            return
        count = min(count, _MOST_IN_A_FIT)
        streams = np.unique(self._streams[active]).tolist()
        members = [self._drawn(count, each) for each in streams]
        self._walk(streams, [each[self.count + 1 :] for each in members])
        tasks = [(each, self._worths[at][1]) for each, at in zip(members, streams, strict=True)]
        of_mean = self._mean_model._values[0] if self._mean_model else None
        fits = parallel.run(_fit, tasks, (self.products, self._noise, of_mean), local=True)
        for stream, fitted in zip(streams, fits, strict=True):
            served = self._worths[stream][0]
            self._values[served], self._loadings[served] = fitted.values, fitted.loadings
            self.variances[served] = fitted.variances
        self.count, self.spent = count, self.spent + len(active) * (count - self.count)

    def _drawn(self, count: int, stream: int) -> np.ndarray:
        return draw_coalitions(len(self._noise), count, self._seed, stream, self._noise)

    def _walk(self, streams: list[int], members: list[np.ndarray]) -> None:
        """Add the worths of each stream's new coalitions, and forget the models that are done."""
        mean = self._mean_model._params if self._mean_model else self._params[:0]
        served = [np.flatnonzero(self.active & (self._streams == each)) for each in streams]
        blocks = [np.vstack([mean, self._params[models]]) for models in served]
        runs = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, blocks)]).tolist())]
        game = self._lay_out(np.vstack(blocks))
        count = self.count + len(members[0])
        parallel.expect(2 * count * len(game.slopes) * game.step_cost)  # more rounds may follow
        for stream, models, more in zip(streams, served, worths(game, runs, members), strict=True):
            before, known = self._worths.get(stream, (models, more[:, :0]))
            kept = np.append(np.ones(len(mean), dtype=bool), np.isin(before, models))
            self._worths[stream] = models, np.hstack([known[kept], more])


def _fit(
    shared: tuple[np.ndarray, np.ndarray, np.ndarray | None], task: tuple[np.ndarray, np.ndarray]
) -> Fitted:
    (products, noise, of_mean), (members, worth) = shared, task
    if of_mean is None:
        return fit_values(members, worth, products, noise=noise)
    fitted = fit_values(members, worth[1:], products, (worth[0], of_mean), noise)
    return replace(fitted, values=fitted.values - fitted.loadings * of_mean)
