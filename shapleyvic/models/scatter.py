"""Tests and limits for a measurement whose scatter about the model is uneven.

Least squares takes every row's variance to be the same. Where the rows that tell most about an
effect scatter more than the rest, its standard error is then too small, often by half or more. The
jackknife's is right there, but costs power in a small table. So it is used where the rows show a
need. `benchmarks/scatter.py` measures the false positives and the power.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from shapleyvic.data.design import Design
from shapleyvic.data.tiles import runs, with_intercept
from shapleyvic.families.likelihood import Likelihood
from shapleyvic.models.covariance import ALONE, design_based
from shapleyvic.models.fitting import Fit

_LEVEL = 0.05  # over all the variables, by Bonferroni's rule
_LEAST_RATIO = 1.1  # of variances; less leaves a 5% test under 6.2%


def allow_for_scatter(likelihood: Likelihood, optimum: Fit) -> Fit:
    """The optimum, with the jackknife's covariance if uneven scatter makes its own too small."""
    if not likelihood.is_quadratic or optimum.sandwich is not None:
        return optimum
    if not likelihood.design.variables or not _is_understated(likelihood.design, optimum):
        return optimum
    covariance, sandwich = design_based(likelihood, optimum.params, optimum.covariance, False)
    return replace(optimum, covariance=covariance, sandwich=sandwich)


def _is_understated(design: Design, optimum: Fit) -> bool:
    """Whether the squared residuals rise with the rows' say in some variable's coefficients.

    This is Koenker's (1981) test, one-sided, in the one direction that bears on each variable.
    """
    inverse = optimum.covariance / optimum.dispersion
    to_says = _to_says(design, inverse)
    starts, size = design.starts[:-1], len(design.variables)
    # Over the rows, the sums of products of [1, squared residual, each variable's say].
    products = np.zeros((size + 2, size + 2))
    for rows in runs(len(design.y)):
        x = with_intercept(design.x[rows])
        leverage = np.einsum("ij,ij->i", x @ inverse, x)
        # A row that fixes its own fit, such as the only one of a level, shows no scatter.
        spare = np.where(leverage > ALONE, np.inf, 1 - leverage)
        squares = (design.y[rows] - x @ optimum.params) ** 2 / (spare * optimum.dispersion)
        says = np.add.reduceat((x @ to_says) ** 2, starts, axis=1) * design.n_rows
        columns = np.column_stack([x[:, 0], squares, says])
        products += (columns.T * (design.weights[rows] * np.isfinite(spare))) @ columns
    count = products[0, 0]
    means, moments = products[0, 1:] / count, products[1:, 1:] / count
    covariance = moments - np.outer(means, means)
    rise, variances = covariance[0, 1:], np.diag(covariance).clip(0)
    by_chance = ndtri(1 - _LEVEL / size) * np.sqrt(variances[0] * variances[1:] / count)
    worth_heeding = (_LEAST_RATIO - 1) * means[0] * means[1:].clip(min=1 - ALONE)
    return bool((rise > np.maximum(by_chance, worth_heeding)).any())


def _to_says(design: Design, inverse: np.ndarray) -> np.ndarray:
    """What turns a row into its pull on the slopes, in standard errors of each variable's own."""
    pulls = []
    for start, stop in zip(design.starts[:-1] + 1, design.starts[1:] + 1, strict=True):
        root = np.linalg.cholesky(inverse[start:stop, start:stop])
        pulls.append(np.linalg.solve(root, inverse[start:stop]))
    return np.vstack(pulls).T
