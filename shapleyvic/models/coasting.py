"""Steps that keep the last information matrix, which in a wide table is most of their cost."""

import numpy as np

from shapleyvic.data.secants import Secants, Solve
from shapleyvic.families.likelihood import Likelihood, Penalised

_FEWEST_PARAMETERS = 40
_FEWEST_PRODUCTS = 10_000_000  # rows × parameters²
_FALL = 0.1  # of the promise before. With less progress, a new matrix repays its cost.
_MARGIN = 0.1  # of the tolerance, so that the new matrix will find it met as well


def pays_to_coast(problem: Likelihood | Penalised) -> bool:
    """Whether the matrix costs several times as much as the score and the deviance."""
    plain = problem.plain if isinstance(problem, Penalised) else problem
    size = plain.design.n_slopes
    is_wide = size >= _FEWEST_PARAMETERS and len(plain.design.y) * size**2 >= _FEWEST_PRODUCTS
    return is_wide and not plain.is_quadratic


def coast(
    problem: Likelihood | Penalised,
    before: np.ndarray,
    score: np.ndarray,
    solve: Solve,
    params: np.ndarray,
    deviance: float,
    least: float,
) -> tuple[np.ndarray, float]:
    """Go on from `params` with the matrix of the point `before`, while steps close in quickly.

    `score` is that point's too. Return the last point and its deviance.
    """
    secants = Secants()
    last = score @ secants.step(before, score, solve)
    while True:
        score = problem.score(params)
        step = secants.step(params, score, solve)
        if not _MARGIN * least < (promise := score @ step) < _FALL * last:
            return params, deviance
        reached = float(problem.deviances((params + step)[None])[0])
        if not reached <= deviance + least:
            return params, deviance
        params, deviance, last = params + step, reached, promise
