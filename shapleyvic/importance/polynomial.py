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

from shapleyvic.importance.products import noisiest_first

_SEED_KEY = 4  # sets the coalitions apart from the other random numbers of the same seed
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples leave the most even gaps, however many are taken
_EVENED = 10  # variables; even thousands of coalitions cannot hold the patterns of more
_COALITIONS_PER_PRODUCT = 5  # with fewer, fitting a term adds more noise than it takes up
_LEAST_COALITIONS_FOR_SIZES = 8  # for each variable, before it gets a term for the size
_FULL_WEIGHT = 1e4  # times all other weights, so that the values sum to the full coalition's worth
_LEAST_MISREAD = 1e-3  # of a term's values; the ridge alone moves them by less
_GAMES_COMPARED = 12
_RIDGE = 1e-12  # among few variables, some terms are sums of others


def draw_coalitions(noise: np.ndarray, count: int, seed: int, stream: int) -> np.ndarray:
    """(coalitions, variables): the full one, and then `count` more, all sizes being equally likely.

    None is repeated, nor is the complement of another, and a larger `count` only adds to them.
    Each pattern of the variables with most `noise` comes up about as often as it should. One that
    was left out by chance would be guessed, and no residual would show the error.
    """
    n_variables, order = len(noise), noisiest_first(noise)
    count, n_draws = min(count, 2 ** (n_variables - 1) - 1), count
    while True:
        n_draws *= 2
        rng = np.random.default_rng([seed, _SEED_KEY, stream])
        evenly = (rng.random() + _GOLDEN_RATIO * np.arange(n_draws)) % 1
        members = np.empty((n_draws, n_variables), dtype=bool)
        members[:, order] = _from_urn(evenly, rng.random((n_draws, n_variables))).T
        keys = np.packbits(members, axis=1)
        members = members[~pd.Index(keys.view(f"S{keys.shape[1]}").ravel()).duplicated()]
        members ^= 2 * members.sum(axis=1, keepdims=True) > n_variables
        members = members[members.any(axis=1)]
        if len(members) >= count:
            return np.vstack([np.ones(n_variables, dtype=bool), members[:count]])


def _from_urn(evenly: np.ndarray, randomly: np.ndarray) -> np.ndarray:
    """(variables, coalitions) by Pólya's urn, in which each member makes the next more likely.

    The first variable is always in. One even draw decides the next few, by where it falls.
    """
    members, sizes = np.ones(randomly.shape[::-1], dtype=bool), np.ones(len(evenly))
    for at in range(1, len(members)):
        chance, draws = (sizes + 1) / (at + 2), evenly if at < _EVENED else randomly[:, at]
        members[at] = draws < chance
        sizes += members[at]
        if at < _EVENED:
            evenly = np.where(members[at], draws / chance, (draws - chance) / (1 - chance))
    return members


@dataclass(frozen=True, eq=False)
class Fitted:
    """(games, variables) values and their variances.

    The values move by `loadings` (games, 1) times any change in the similar game's. `likeness`
    is, for each variable, the mean squared correlation between two games' errors.
    """

    values: np.ndarray
    variances: np.ndarray
    loadings: np.ndarray
    likeness: np.ndarray


def fit_values(
    members: np.ndarray,
    worths: np.ndarray,
    products: np.ndarray,
    noise: np.ndarray,
    similar: tuple[np.ndarray, np.ndarray] | None = None,
) -> Fitted:
    """The values of games with these (games, coalitions) `worths`, on `draw_coalitions`.

    A `similar` game is given by its worths and its values. The `noise` is that of the draw.
    """
    terms, their_values = _terms(members, products)
    if similar is not None:
        terms = np.column_stack([terms, similar[0]])
        their_values = np.vstack([their_values, similar[1]])
    weights, unseen = _kernel_weights(members)
    terms, worths = terms * np.sqrt(weights)[:, None], worths * np.sqrt(weights)
    gram = terms.T @ terms
    ridge = _RIDGE * np.diag(gram) + np.finfo(float).tiny
    gram += np.diag(ridge)
    root = cholesky(gram, lower=True, check_finite=False)
    inverse = solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False)
    axes = dtrmm(1.0, inverse, terms.T, lower=True, overwrite_b=True).T  # terms @ inverse.T
    along_axes, to_values = worths @ axes, inverse @ their_values
    residuals = worths - along_axes @ axes.T
    # One step of refinement wins back the digits that the normal equations lose.
    along_axes += residuals @ axes - (along_axes @ inverse * ridge) @ inverse.T
    # The jackknife: each residual as it would be, had the fit not seen its coalition.
    leverages = np.einsum("ct,ct->c", axes, axes)
    residuals /= (1 - leverages).clip(1e-10)
    evened = members[:, noisiest_first(noise)[:_EVENED]]
    residuals, influences = residuals * np.sqrt(unseen), axes @ to_values
    variances, likeness = _scatter(residuals, influences, evened), _likeness(residuals, influences)
    # Were the residuals mere noise, the jackknife would overstate by all of this factor.
    variances *= np.sqrt(max(1 - leverages.mean(), 0))
    # Terms that these coalitions cannot tell apart may still differ in their values.
    misread = ridge[:, None] * (inverse.T @ to_values)
    if np.abs(misread).max() > _LEAST_MISREAD:
        variances += (along_axes @ inverse) ** 2 @ misread**2
    loadings = along_axes @ inverse[:, -1:] * (similar is not None)
    return Fitted(along_axes @ to_values, variances, loadings, likeness)


def _scatter(residuals: np.ndarray, influences: np.ndarray, evened: np.ndarray) -> np.ndarray:
    """The variance of `residuals @ influences`, from successive differences along the even draw."""
    order = np.lexsort((evened ^ evened[:, :1]).T[::-1])
    residuals, influences = residuals.take(order, axis=1), influences[order]
    alike = (residuals[:, 1:] * residuals[:, :-1]) @ (influences[1:] * influences[:-1])
    return residuals**2 @ influences**2 - alike


def _likeness(residuals: np.ndarray, influences: np.ndarray) -> np.ndarray:
    """From the first few games, each with the next; 1 if they are too few to tell."""
    if len(residuals) < _GAMES_COMPARED:
        return np.ones(influences.shape[1])
    some, squares = residuals[:_GAMES_COMPARED], influences**2
    variances = some**2 @ squares + np.finfo(float).tiny
    covariances = (some[1:] * some[:-1]) @ squares
    return (covariances / variances[1:] * (covariances / variances[:-1])).mean(axis=0)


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
