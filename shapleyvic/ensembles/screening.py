"""The deviances of many models on a large table, from a few thousand of its rows.

Up to its quadratic term about the optimum, the deviance comes from all rows. Only what is left
comes from the few, and a check on all rows shows that this is close enough.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapleyvic.data.thinning import Thinning
from shapleyvic.families import likelihood_of
from shapleyvic.families.binary import Firth
from shapleyvic.families.likelihood import Likelihood, Penalised
from shapleyvic.models.fitting import Fit, objective

_SIZES = 4000, 16_000, 64_000
_PENALTY_SIZES = 1000, 4000, 16_000
_COSTLY_PENALTY = 10_000_000  # rows × parameters², from where it takes a third of a second in all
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
    excess = None
    slopes = (draws - optimum.params)[:, likelihood.n_leading :]
    for kind in (_of_objective, _of_penalty):
        for screen in kind(likelihood, optimum, slopes):
            if excess is None:
                excess = objective(likelihood, optimum).deviances(draws) - optimum.deviance
            possible = np.isfinite(excess)
            misses = (screen.deviances(draws[possible]) - optimum.deviance) / excess[possible] - 1
            if len(misses) and np.sqrt((misses**2).mean()) <= _ERROR_ALLOWED:
                return screen
    return None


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


def _of_penalty(likelihood: Likelihood, optimum: Fit, slopes: np.ndarray) -> Iterator[Screen]:
    """Firth's penalty costs far more than the likelihood, and varies far less between models."""
    params, n_rows = optimum.params, len(likelihood.design.y)
    sizes = _far_fewer(_PENALTY_SIZES, likelihood)
    is_costly = n_rows * len(params) ** 2 >= _COSTLY_PENALTY
    if not (sizes and is_costly and isinstance(objective(likelihood, optimum), Firth)):
        return
    thinning = Thinning(likelihood.design, slopes, to_fit=True)
    for size in sizes:
        problem = _ThinPenalty(likelihood, likelihood_of(thinning.to(size)).penalised())
        if np.isfinite(at_optimum := problem.deviances(params[None])[0]):
            no_curvature = np.zeros((len(params),) * 2)
            yield Screen(problem, optimum, at_optimum, -problem.score(params), no_curvature, n_rows)


def _far_fewer(sizes: Sequence[int], likelihood: Likelihood) -> list[int]:
    return [size for size in sizes if size * _LEAST_THINNING <= len(likelihood.design.y)]
