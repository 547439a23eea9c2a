"""The deviances of many models on a large table, from a few thousand of its rows.

Up to its quadratic term about the optimum, the deviance comes from all rows. Only what is left
comes from the few, and a check on all rows shows that this is close enough.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

import numpy as np

from shapleyvic.data.symmetric import inverse
from shapleyvic.data.thinning import Thinning
from shapleyvic.families import likelihood_of
from shapleyvic.families.binary import Firth
from shapleyvic.families.likelihood import Likelihood, Penalised
from shapleyvic.models.fitting import Fit, objective

_SIZES = 4000, 16_000, 64_000
_PENALTY_SIZES = 1000, 4000, 16_000
_COSTLY_PENALTY = 10_000_000  # rows × parameters², from where it takes a third of a second in all
# Fixed leverages can miss by 2 in one draw of ten, which is 1% only with this many parameters.
_FEWEST_FOR_LEVERAGES = 200
_LEAST_THINNING = 3  # a smaller saving would not repay the check
# Of a draw's excess deviance, as a root mean square. It decides the fate of one draw in 200.
_ERROR_ALLOWED = 0.01


@dataclass(frozen=True, eq=False)
class _ThinPenalty:
    """The likelihood of all rows, with the penalty of a `few`."""

    plain: Likelihood
    few: Penalised

    def deviances(self, params: np.ndarray) -> np.ndarray:
        penalties = self.few.deviances(params) - self.few.plain.deviances(params)
        return np.asarray(self.plain.deviances(params) + penalties)

    def score(self, params: np.ndarray) -> np.ndarray:
        pull = self.few.score(params) - self.few.plain.score(params)
        return np.asarray(self.plain.score(params) + pull)


@dataclass(frozen=True, eq=False)
class Screen:
    """The objective on a `few` rows, with the `score` and `information` that they lack."""

    few: Likelihood | Penalised | _ThinPenalty
    optimum: Fit
    at_optimum: float  # the objective there, on the few rows
    score: np.ndarray
    information: np.ndarray
    n_rows: int

    def deviances(self, params: np.ndarray) -> np.ndarray:
        """As the objective's on all rows."""
        steps, on_few = params - self.optimum.params, self.few.deviances(params)
        lacking = np.einsum("mi,mi->m", steps @ self.information - 2 * self.score, steps)
        return self.optimum.deviance + on_few - self.at_optimum + lacking


def _derivatives(likelihood: Likelihood, optimum: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The score and information at the optimum, which a fit without a penalty already holds."""
    if optimum.penalty:
        return likelihood.derivatives(optimum.params)
    information = optimum.dispersion * np.linalg.inv(optimum.inverse_information)
    return np.zeros(len(information)), information


def screen_for(likelihood: Likelihood, optimum: Fit, draws: np.ndarray) -> Screen | None:
    """The first screen that judges some typical `draws` as all rows do, if one does."""
    slopes = (draws - optimum.params)[:, likelihood.n_leading :]

    @cache
    def exact() -> tuple[np.ndarray, np.ndarray]:
        """The draws that are possible, and their deviances."""
        deviances = objective(likelihood, optimum).deviances(draws)
        return draws[np.isfinite(deviances)], deviances[np.isfinite(deviances)]

    screens = [_of_objective(likelihood, optimum, slopes)]
    is_costly = len(likelihood.design.y) * len(optimum.params) ** 2 >= _COSTLY_PENALTY
    if is_costly and isinstance(firth := objective(likelihood, optimum), Firth):
        screens += [
            _of_leverages(firth, optimum, *exact()),
            _of_penalty(likelihood, optimum, slopes),
        ]
    for screen in chain(*screens):
        possible, deviances = exact()
        if _is_close(screen.deviances(possible) - deviances, deviances - optimum.deviance):
            return screen
    return None


def _is_close(misses: np.ndarray, excesses: np.ndarray) -> bool:
    return bool(len(misses) and np.sqrt(np.mean((misses / excesses) ** 2)) <= _ERROR_ALLOWED)


def _of_objective(likelihood: Likelihood, optimum: Fit, slopes: np.ndarray) -> Iterator[Screen]:
    if not (sizes := _far_fewer(_SIZES, likelihood)) or likelihood.is_quadratic:
        return
    thinning = Thinning(likelihood.design, slopes)
    score, information = _derivatives(likelihood, optimum)
    for size in sizes:
        few = likelihood_of(thinning.to(size))
        problem = objective(few, optimum)
        if not np.isfinite(at_optimum := problem.deviances(optimum.params[None])[0]):
            continue  # Firth's penalty needs rows of every kind
        own_score, own_information = few.derivatives(optimum.params)
        lacking = score - own_score, information - own_information
        yield Screen(problem, optimum, at_optimum, *lacking, size)


def _of_leverages(
    firth: Firth, optimum: Fit, draws: np.ndarray, deviances: np.ndarray
) -> Iterator[Screen]:
    """While the leverages hold still, Firth's penalty only adds each row's to its weight.

    They do where rare levels are all that separates. What that leaves out grows about as the
    squared distance from the optimum, at a rate that the `draws` show.
    """
    if not len(draws) or len(optimum.params) < _FEWEST_FOR_LEVERAGES:
        return
    plain, params = firth.plain, optimum.params
    design, information = plain.design, firth.information(params)
    leverages = plain.variances(params) * plain.products.variances(inverse(information))
    weights = design.weights / design.sample.frequencies * (1 + leverages.clip(0))
    heavier = likelihood_of(
        replace(design, sample=replace(design.sample, sampling_weights=weights))
    )
    at_optimum, pull = heavier.deviances(params[None])[0], -heavier.score(params)
    screen = Screen(heavier, optimum, at_optimum, pull, 0 * information, len(design.y))
    distances = np.einsum("mi,mi->m", (draws - params) @ information, draws - params)
    rate = np.mean((deviances - screen.deviances(draws)) / distances)
    screen, inner = replace(screen, information=rate * information), (draws + params) / 2
    # The rate was fitted to these draws, so it must also hold halfway to them.
    if _is_close(screen.deviances(inner) - firth.deviances(inner), deviances - optimum.deviance):
        yield screen


def _of_penalty(likelihood: Likelihood, optimum: Fit, slopes: np.ndarray) -> Iterator[Screen]:
    """Firth's penalty costs far more than the likelihood, and varies far less between models."""
    params, n_rows = optimum.params, len(likelihood.design.y)
    if not (sizes := _far_fewer(_PENALTY_SIZES, likelihood)):
        return
    thinning = Thinning(likelihood.design, slopes, to_fit=True)
    for size in sizes:
        problem = _ThinPenalty(likelihood, likelihood_of(thinning.to(size)).penalised())
        if np.isfinite(at_optimum := problem.deviances(params[None])[0]):
            no_curvature = np.zeros((len(params),) * 2)
            yield Screen(problem, optimum, at_optimum, -problem.score(params), no_curvature, n_rows)


def _far_fewer(sizes: Sequence[int], likelihood: Likelihood) -> list[int]:
    return [size for size in sizes if size * _LEAST_THINNING <= len(likelihood.design.y)]
