"""How far the best model's values could lie from the population's.

A variable's value is its slopes times their mean score (`score_path`). Both are nearly normal, with
a covariance that each row's influence gives, so no model is refitted and no row resampled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from shapleyvic.data.symmetric import square_root
from shapleyvic.data.thinning import Thinning
from shapleyvic.data.tiles import cross_products
from shapleyvic.families import family_of, likelihood_of
from shapleyvic.families.family import Loss
from shapleyvic.importance.measuring import flag_overlap, with_overlap, without_overlap
from shapleyvic.importance.quadratic import product_limits, product_sd
from shapleyvic.importance.score_path import ScorePath
from shapleyvic.models.fitting import Fit

# Past the first, a sample of the second size gives an interval's width, to about 1%.
_MOST_ROWS, _THINNED_ROWS = 100_000, 40_000


@dataclass(frozen=True, eq=False)
class Factors:
    """The slopes and then their mean scores, as `estimate`, with their `covariance`.

    `response` turns slopes into mean scores. It is half the `information` where the deviance is
    quadratic. `fitted` is the covariance that the regression's own tests give the slopes.
    `gain_variance` is that of all the values' sum.
    """

    estimate: np.ndarray
    covariance: np.ndarray
    response: np.ndarray
    information: np.ndarray
    fitted: np.ndarray
    gain_variance: float


def factors_of(path: ScorePath, fit: Fit, flags: list[str], held_out: bool) -> Factors:
    """The factors on the `path` to the optimum of a `fit`."""
    rows, params, n = path.likelihood.design, path.params, path.likelihood.n_leading
    covariances = [fit.covariance, fit.inverse_information / fit.dispersion]
    if (overlap := flag_overlap(rows, flags)) is not None:
        rows, overlap = without_overlap(overlap, rows), family_of(rows.outcome).for_slopes(overlap)
        params = with_overlap(overlap, params[None])[0]
        covariances = [with_overlap(overlap, with_overlap(overlap, x).T) for x in covariances]
        path = ScorePath(likelihood_of(rows), params)
    likelihood, optimum, sample, slopes = path.likelihood, path.end, rows.sample, params[n:]
    fitted, to_slopes = (each[n:, n:] for each in covariances)
    # A score is half a deviance's slope, as log loss is half a deviance and squared error a whole.
    unit = (2 if family_of(rows.outcome).loss is Loss.SQUARED_ERROR else 1) / sample.weights.sum()
    score, response = unit * path.score, unit * path.response

    measured = likelihood
    if sample.is_simple and len(sample) > _MOST_ROWS:
        moves = np.sqrt(np.diag(fitted))[None]
        measured = likelihood_of(Thinning(likelihood.design, moves).to(_THINNED_ROWS))
    influence = np.zeros((len(measured.design.y), 2 * len(slopes) + 1), order="F")
    on_score = unit * path.row_scores(measured) - score / sample.weights.sum()
    # A row moves the slopes too, and higher slopes leave less of the score. That is worked out row
    # by row, since in a covariance the huge errors of near repeats would leave it no digits.
    through = np.hstack([np.eye(len(slopes)), -response.T])
    if not held_out:
        if not fit.penalty:  # A penalty holds back slopes of which the rows alone say nothing.
            to_slopes = np.linalg.pinv(optimum.information, hermitian=True)
        np.matmul((to_slopes @ through).T, optimum.row_scores(measured).T, out=influence.T[:-1])
    influence[:, len(slopes) : -1] += on_score
    influence[:, -1] = on_score @ slopes
    if sample.is_simple:
        joint = cross_products(influence, measured.design.weights)
    else:
        joint = sample.covariance(influence)
    if held_out:
        root = square_root(fitted).T @ through
        joint[:-1, :-1] += root.T @ root
    else:
        # Residuals are smaller than errors, by the share of the rows that the fit has used up.
        joint /= 1 - min(len(params) / sample.n_rows, 0.9)
    estimate, information = np.append(slopes, score), unit * optimum.information
    return Factors(estimate, joint[:-1, :-1], response, information, fitted, joint[-1, -1])


def pool_factors(imputations: Sequence[Factors]) -> Factors:
    """Rubin's rules."""
    parts = {
        part.name: np.array([getattr(each, part.name) for each in imputations])
        for part in fields(Factors)
    }
    if len(imputations) > 1:
        parts["covariance"] += (1 + 1 / len(imputations)) * np.cov(parts["estimate"].T)
    return Factors(**{name: part.mean(axis=0) for name, part in parts.items()})


def with_baseline_gain(factors: Factors, values: np.ndarray) -> Factors:
    """A Cox model's factors, with scores that add up to its `values` on its training rows.

    In small strata, such as matched sets, each baseline is fitted to its own few rows. The values
    then exceed the gain in partial likelihood, by a part that goes with the square of the slopes.
    """
    slopes, score = np.split(factors.estimate, 2)
    more, square = values.sum() - slopes @ score, slopes @ factors.response @ slopes
    if more <= 0 or square <= 0:
        return factors
    same, ratio = np.eye(len(slopes)), more / square
    through = np.block([[same, 0 * same], [ratio * factors.response, same]])
    return replace(
        factors,
        estimate=through @ factors.estimate,
        covariance=through @ factors.covariance @ through.T,
        response=(1 + ratio) * factors.response,
        information=(1 + ratio) * factors.information,
    )


def distances_and_spreads(
    factors: Factors,
    starts: np.ndarray,
    values: np.ndarray,
    noise: np.ndarray,
    critical: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """How far the (variables, 2) limits lie from the best model's `values`, and the values' SDs.

    `noise` is their Monte Carlo variance. The SDs are (2, variables): all that the limits allow
    for, and only what the rows themselves show.
    """
    distances, spreads = np.empty((len(values), 2)), np.empty((2, len(values)))
    for at, ends in enumerate(pairwise(starts)):
        span = np.arange(*ends)
        both = np.append(span, span + starts[-1])
        slopes, score = np.split(factors.estimate[both], 2)
        # The score moves just far enough for the product to be the true Shapley value.
        direction = np.linalg.solve(factors.fitted[np.ix_(span, span)], slopes)
        if length := slopes @ direction:
            score = score + direction * (values[at] - slopes @ score) / length
        seen = factors.covariance[np.ix_(both, both)]
        covariance = seen + _unseen(factors, span)
        whole = np.hypot(product_sd(slopes, score, covariance), np.sqrt(noise[at]))
        spreads[:, at] = whole, product_sd(slopes, score, seen)
        distances[at] = product_limits(slopes, score, covariance, noise[at], critical[at])
    return distances, spreads


def _unseen(factors: Factors, span: np.ndarray) -> np.ndarray:
    """The covariance to add, where a variable's slopes vary less by the rows than by the fit.

    A level of a few patients who share one outcome has tiny residuals, yet little is known of it.
    """
    block, slopes = np.ix_(span, span), factors.estimate[span]
    root = np.linalg.cholesky(factors.fitted[block])
    whitened = np.linalg.solve(root, np.linalg.solve(root, factors.covariance[block]).T)
    ratios, axes = np.linalg.eigh(whitened)
    shortfall = root @ axes * np.sqrt((1 - ratios).clip(0))
    # The other variables' slopes move too, as they do in the fit.
    moves = np.linalg.solve(factors.fitted[block], factors.fitted[span]).T
    response, information = factors.response[span] @ moves, factors.information[span] @ moves
    # Towards separation the deviance flattens, and a slope's error hardly moves the value.
    along = np.column_stack([slopes, shortfall])
    steep, flat = ((along * (each @ along)).sum(axis=0) for each in (2 * response, information))
    flatness = np.divide(flat, steep, np.ones(len(flat)), where=(flat >= 0) & (flat < steep))
    both = np.vstack([shortfall, response @ shortfall]) * np.minimum(flatness[0], flatness[1:])
    return both @ both.T
