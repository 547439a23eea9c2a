"""Leaving a saddle of a penalised likelihood, where the score is zero as it is at a maximum.

Firth's penalty can have two maxima that mirror each other, as when a flag marks one event and one
non-event. Newton's method then starts on the ridge between them, and only rounding would push it
to one side.
"""

import numpy as np
from scipy.linalg import solve_triangular

from shapleyvic.families.likelihood import Penalised

_NUDGE = 1e-5  # in standard errors, for a difference of scores
_LANCZOS_VECTORS = 8
_TOLERANCE = 0.02  # of the eigenvalue, of which only the side of 1 matters


def preferred_side(problem: Penalised) -> np.ndarray:
    """A fixed direction that shares no symmetry with any table, and so settles every tie."""
    rng, plain = np.random.default_rng(0), problem.plain
    return np.append(rng.standard_normal(plain.n_leading), plain.design.arbitrary_slopes(rng))


def way_off_saddle(problem: Penalised, params: np.ndarray) -> np.ndarray | None:
    """A step of one standard error along which the deviance curves down; None at a maximum.

    The exact curvature would cost the square of the rows, so Lanczos' method probes the score.
    """
    from scipy.sparse.linalg import LinearOperator, eigsh

    if problem.is_concave or (size := len(params)) < 2:
        return None
    score, step_matrix = problem.derivatives(params)
    root = np.linalg.cholesky(step_matrix)

    def flattening(whitened: np.ndarray) -> np.ndarray:
        """The part of the step matrix's curvature that the deviance lacks."""
        nearby = params + _NUDGE * solve_triangular(root.T, whitened)
        change = problem.score(nearby) - score
        return np.asarray(whitened + solve_triangular(root, change, lower=True) / _NUDGE)

    start = preferred_side(problem)
    side = root.T @ start
    operator = LinearOperator((size, size), flattening, dtype=float)
    # The side alone would all but miss the directions that the rows tell least about.
    count = min(size, _LANCZOS_VECTORS)
    lacking, found = eigsh(operator, 1, which="LA", v0=start, ncv=count, tol=_TOLERANCE)
    if lacking[0] <= 1:
        return None
    return np.asarray(solve_triangular(root.T, np.copysign(1, side @ found[:, 0]) * found[:, 0]))
