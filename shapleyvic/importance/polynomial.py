"""Shapley values from a polynomial that is fitted to a sample of coalitions.

With z = 1 for a member and −1 for the others, the worth of a coalition is an odd function of z.
Fitted by least squares under Shapley's kernel (Charnes et al. 1988), any function with a linear
term for each variable has the game's own Shapley values. So further terms change nothing but the
noise, and they take up most of it: the products of a few strong or nearly equal variables, each
variable's dependence on the coalition's size, and the worth in another, similar game.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.blas import dtrmm
from scipy.special import comb

_SEED_KEY = 4  # sets the coalitions apart from the other random numbers of the same seed
_COALITIONS_PER_PRODUCT = 5  # with fewer, fitting a term adds more noise than it takes up
_LEAST_COALITIONS_FOR_SIZES = 8  # for each variable, before it gets a term for the size
_FULL_WEIGHT = 1e4  # times all other weights, so that the values sum to the full coalition's worth
_RIDGE = 1e-12  # among few variables, some terms are sums of others


def draw_coalitions(n_variables: int, count: int, seed: int, stream: int) -> np.ndarray:
    """(coalitions, variables): the full one, and then `count` more, of each size in turn.

    None is repeated, nor is the complement of another, and a larger `count` only adds to them.
    """
    count, n_draws = min(count, 2 ** (n_variables - 1) - 1), count
    while True:
        n_draws *= 2
        draws = np.random.default_rng([seed, _SEED_KEY, stream]).random((n_draws, n_variables))
        sizes = np.arange(n_draws) % (n_variables // 2)
        members = draws <= np.sort(draws)[np.arange(n_draws), sizes, None]
        keys = np.packbits(members ^ members[:, :1], axis=1)
        members = members[~pd.Index(keys.view(f"S{keys.shape[1]}").ravel()).duplicated()]
        if len(members) >= count:
            return np.vstack([np.ones(n_variables, dtype=bool), members[:count]])


@dataclass(frozen=True, eq=False)
class Fitted:
    """(games, variables) values and their variances.

    The values move by `loadings` (games, 1) times any change in the similar game's.
    """

    values: np.ndarray
    variances: np.ndarray
    loadings: np.ndarray


def fit_values(
    members: np.ndarray,
    worths: np.ndarray,
    products: np.ndarray,
    similar: tuple[np.ndarray, np.ndarray] | None = None,
) -> Fitted:
    """The values of games with these (games, coalitions) `worths`, on `draw_coalitions`.

    A `similar` game is given by its worths and its values.
    """
    terms, their_values = _terms(members, products)
    if similar is not None:
        terms = np.column_stack([terms, similar[0]])
        their_values = np.vstack([their_values, similar[1]])
    weights, unseen = _kernel_weights(members)
    terms, worths = terms * np.sqrt(weights)[:, None], worths * np.sqrt(weights)
    gram = terms.T @ terms
    gram += np.diag(_RIDGE * np.diag(gram) + np.finfo(float).tiny)
    root = cholesky(gram, lower=True, check_finite=False)
    inverse = solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False)
    axes = dtrmm(1.0, inverse, terms.T, lower=True, overwrite_b=True).T  # terms @ inverse.T
    along_axes, to_values = worths @ axes, inverse @ their_values
    # The jackknife: each residual as it would be, had the fit not seen its coalition.
    leverages = np.einsum("ct,ct->c", axes, axes)
    residuals = (worths - along_axes @ axes.T) / (1 - leverages).clip(1e-6)
    variances = (residuals**2 * unseen) @ (axes @ to_values) ** 2
    loadings = along_axes @ inverse[:, -1:] * (similar is not None)
    return Fitted(along_axes @ to_values, variances, loadings)


def _terms(members: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (coalitions, terms) of the polynomial, and each term's own Shapley values."""
    count, n = members.shape
    products = products[: max(count - 2 * n, 0) // _COALITIONS_PER_PRODUCT]
    z, n_absent = 2.0 * members - 1, (~members @ products.T).astype(np.int8)
    terms = [z, 1 - 2 * (n_absent & 1)]
    values = [2 * np.eye(n), 2 * products / products.sum(axis=1, keepdims=True)]
    if count >= _LEAST_COALITIONS_FOR_SIZES * n:
        terms.append(z * z.mean(axis=1, keepdims=True) ** 2)
        squares = np.linspace(-1, 1, n + 1) ** 2
        own = (squares[:-1] + squares[1:]).mean()
        values.append(np.where(np.eye(n), own, (2 - own) / (n - 1)))
    return np.hstack(terms), np.vstack(values)


def _kernel_weights(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each coalition's weight, and the share of those of its size that were not drawn."""
    n, sizes = members.shape[1], members[1:].sum(axis=1)
    # A coalition stands for its complement too, which at half the variables is of its own size.
    halved, drawn = np.where(2 * sizes == n, 0.5, 1), np.bincount(sizes)[sizes]
    weights = halved / (sizes * (n - sizes) * drawn)
    unseen = (1 - drawn / (halved * comb(n, sizes))).clip(0)
    return np.append(_FULL_WEIGHT * weights.sum(), weights), np.append(0, unseen)
