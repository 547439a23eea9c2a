"""SAGE values of linear regressions under squared error, which need no coalitions."""

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.importance.precision import Values


def linear_values(rows: Design, params: np.ndarray, with_row_sd: bool = False) -> Values:
    """Variable j's value is `2·cov(η_j, y) − cov(η_j, η)`."""
    share = rows.weights / rows.weights.sum()
    centre, slopes = share @ rows.x, params[:, 1:]
    x, y = rows.x - centre, rows.y - share @ rows.y
    weighted = x.T * share
    by_term = slopes * (2 * weighted @ y - slopes @ (weighted @ x))
    values = np.add.reduceat(by_term, rows.starts[:-1], axis=1)
    if not with_row_sd:
        return Values(values, 0 * values)
    mean_squares = np.array([_mean_square(rows, x, centre, model) @ share for model in params])
    return Values(values, 0 * values, np.sqrt(np.maximum(mean_squares - values**2, 0)))


def _mean_square(rows: Design, x: np.ndarray, centre: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Each row's squared contribution, (variables, rows), averaged over all permutations.

    Adding η_j after the sum B of those before it gains `η_j·(2·residual − η_j − 2·B)`. Another
    variable comes earlier with chance 1/2, and two do with chance 1/3.
    """
    eta = x.T * model[1:, None]
    if len(eta) > len(rows.variables):
        eta = np.add.reduceat(eta, rows.starts[:-1], axis=0)
    squared, total = eta**2, eta.sum(axis=0)
    residual = rows.y - model[0] - centre @ model[1:]
    variance_before = (squared.sum(axis=0) - squared) / 6 + (total - eta) ** 2 / 12
    return squared * ((2 * residual - total) ** 2 + 4 * variance_before)
