"""How far the best model's values could lie from the population's.

A variable's value is its slopes times their mean score (`score_path`). Both are nearly normal, with
a covariance that each row's influence gives, so no model is refitted and no row resampled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from shapleyvic.data.thinning import Thinning
from shapleyvic.data.tiles import cross_products
from shapleyvic.families import family_of, likelihood_of
from shapleyvic.families.family import Loss
from shapleyvic.importance.measuring import flag_overlap, with_overlap, without_overlap
from shapleyvic.importance.quadratic import product_limits
from shapleyvic.importance.score_path import ScorePath

# Past the first, a sample of the second size gives an interval's width, to about 1%.
_MOST_ROWS, _THINNED_ROWS = 100_000, 40_000


@dataclass(frozen=True, eq=False)
class Factors:
    """The slopes and then their mean scores, as `estimate`, with their `covariance`.

    `response` turns slopes into mean scores. It is half the `information` where the deviance is
    quadratic. `fitted` is the covariance that the regression's own tests give the slopes.
    """

    estimate: np.ndarray
    covariance: np.ndarray
    response: np.ndarray
    information: np.ndarray
    fitted: np.ndarray


def factors_of(path: ScorePath, fitted: np.ndarray, flags: list[str], held_out: bool) -> Factors:
    """The factors on the `path` to the optimum, whose covariance is `fitted`."""
    rows, params = path.likelihood.design, path.params
    if (overlap := flag_overlap(rows, flags)) is not None:
        rows, overlap = without_overlap(overlap, rows), family_of(rows.outcome).for_slopes(overlap)
        params = with_overlap(overlap, params[None])[0]
        fitted = with_overlap(overlap, with_overlap(overlap, fitted).T)
        path = ScorePath(likelihood_of(rows), params)
    likelihood, optimum, score, response = path.likelihood, path.end, path.score, path.response
    n, sample = likelihood.n_leading, likelihood.design.sample
    slopes, fitted = params[n:], fitted[n:, n:]

    # A row moves the slopes, and the score directly; higher slopes then leave less of the score.
    measured = likelihood
    if sample.is_simple and len(sample) > _MOST_ROWS:
        moves = np.sqrt(np.diag(fitted))[None]
        measured = likelihood_of(Thinning(likelihood.design, moves).to(_THINNED_ROWS))
    influence = np.zeros((len(measured.design.y), 2 * len(slopes)), order="F")
    on_slopes, on_score = np.hsplit(influence, 2)
    np.subtract(path.row_scores(measured), score / sample.weights.sum(), out=on_score)
    if not held_out:
        to_slopes = np.linalg.pinv(optimum.information, hermitian=True)
        np.matmul(to_slopes.T, optimum.row_scores(measured).T, out=on_slopes.T)
    if sample.is_simple:
        covariance = cross_products(influence, measured.design.weights)
    else:
        covariance = sample.covariance(influence)
    if held_out:
        covariance[: len(slopes), : len(slopes)] = fitted
    else:
        # Residuals are smaller than errors, by the share of the rows that the fit has used up.
        covariance /= 1 - min(len(params) / sample.n_rows, 0.9)
    # A score is half a deviance's slope, as log loss is half a deviance and squared error a whole.
    unit = (2 if family_of(rows.outcome).loss is Loss.SQUARED_ERROR else 1) / sample.weights.sum()
    same = np.eye(len(slopes))
    through = np.block([[same, 0 * same], [-unit * response, unit * same]])
    estimate = np.append(slopes, unit * score)
    covariance = through @ covariance @ through.T
    return Factors(estimate, covariance, unit * response, unit * optimum.information, fitted)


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


def confidence_limits(
    factors: Factors,
    starts: np.ndarray,
    values: np.ndarray,
    noise: np.ndarray,
    critical: np.ndarray,
) -> np.ndarray:
    """(variables, 2) limits, about the best model's `values` and their Monte Carlo variances."""
    limits = np.empty((len(values), 2))
    for at, ends in enumerate(pairwise(starts)):
        span = np.arange(*ends)
        both = np.append(span, span + starts[-1])
        slopes, score = np.split(factors.estimate[both], 2)
        # The score moves just far enough for the product to be the true Shapley value.
        direction = np.linalg.solve(factors.fitted[np.ix_(span, span)], slopes)
        if length := slopes @ direction:
            score = score + direction * (values[at] - slopes @ score) / length
        covariance = factors.covariance[np.ix_(both, both)] + _unseen(factors, span)
        limits[at] = product_limits(slopes, score, covariance, noise[at], critical[at])
    return values[:, None] + limits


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
    steep, flat = 2 * slopes @ response @ slopes, slopes @ information @ slopes
    both = np.vstack([shortfall, response @ shortfall]) * (flat / steep if 0 <= flat < steep else 1)
    return both @ both.T
