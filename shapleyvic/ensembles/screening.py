"""The deviances of many models on a large table, from a few thousand of its rows.

Up to its quadratic term about the optimum, the deviance comes from all rows. Only what is left
comes from the few, and a check on all rows shows that this is close enough.
"""

from dataclasses import dataclass

import numpy as np

from shapleyvic.data.thinning import Thinning
from shapleyvic.families import likelihood_of
from shapleyvic.families.likelihood import Likelihood, Penalised
from shapleyvic.models.fitting import Fit, objective

_SIZES = 4000, 16_000, 64_000
_LEAST_THINNING = 3  # a smaller saving would not repay the check
# Of a draw's excess deviance, as a root mean square. It decides the fate of one draw in 200.
_ERROR_ALLOWED = 0.01


@dataclass(frozen=True, eq=False)
class Screen:
    """The objective on a `few` rows, with the `score` and `information` that they lack."""

    few: Likelihood | Penalised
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
    """The smallest screen that judges some typical `draws` as all rows do, if one does."""
    sizes = [size for size in _SIZES if size * _LEAST_THINNING <= len(likelihood.design.y)]
    if not sizes or likelihood.is_quadratic:
        return None
    thinning = Thinning(likelihood.design, (draws - optimum.params)[:, likelihood.n_leading :])
    score, information = _derivatives(likelihood, optimum)
    excess = objective(likelihood, optimum).deviances(draws) - optimum.deviance
    possible = np.isfinite(excess)
    for size in sizes:
        few = likelihood_of(thinning.to(size))
        problem = objective(few, optimum)
        if not np.isfinite(at_optimum := problem.deviances(optimum.params[None])[0]):
            continue  # Firth's penalty needs rows of every kind
        own_score, own_information = few.derivatives(optimum.params)
        lacking = score - own_score, information - own_information
        screen = Screen(problem, optimum, at_optimum, *lacking, size)
        misses = (screen.deviances(draws[possible]) - optimum.deviance) / excess[possible] - 1
        if len(misses) and np.sqrt((misses**2).mean()) <= _ERROR_ALLOWED:
            return screen
    return None
