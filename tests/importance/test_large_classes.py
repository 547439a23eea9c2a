"""Unordered classes on a large table, against the definition.

Each variable takes few values. So the double mean over rows is a sum over a table of counts, with
an axis for each variable, and no row needs a stand-in.
"""

from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import shapleyvic as sv

# The classes' log odds at the mean, and a factor on all effects.
KINDS = {
    "even": ([0, 0, 0, 0], 1),
    "rare": ([0, -1, -3, -8], 1),
    "strong": ([0, -1, -2, -6], 2.5),
    "weak": ([0, 0, -1, -4], 0.05),
}


def table(kind, n=100_000, seed=0):
    """With a skewed number, two correlated ones, a rare flag, and one without effect."""
    rng, (intercepts, strength) = np.random.default_rng(seed), KINDS[kind]
    a = rng.normal(size=n)
    rows = pd.DataFrame({"a": np.round(2 * a).clip(-7, 7) / 2})
    rows["b"] = np.round(2 * rng.exponential(size=n)).clip(0, 14) / 2
    rows["c"] = np.round(a + rng.normal(size=n)).clip(-4, 4)
    rows["flag"] = (rng.random(n) < 0.003) * 1
    rows["null"] = rng.integers(0, 5, n)
    slopes = [[0, 0.8, -0.5, 1], [0, -0.4, 0.3, 0.6], [0, 0.2, 0.4, -0.3], [0, 1, -1, 3], [0] * 4]
    log_odds = intercepts + strength * (rows - rows.mean()).to_numpy() @ np.array(slopes)
    return rows.assign(y=(log_odds + rng.gumbel(size=(n, 4))).argmax(axis=1))


def exact_values(rows, regression, coefficients):
    """(models, variables), for rows of `coefficients` in the data's units."""
    x, n = rows.drop(columns="y"), rows.shape[1] - 1
    levels, codes = zip(*(np.unique(x[name], return_inverse=True) for name in x), strict=True)
    y = pd.Index(regression.outcome.levels).astype(int).get_indexer(rows.y)
    shares = np.zeros((*map(len, levels), y.max() + 1))
    np.add.at(shares, (*codes, y), 1 / len(y))
    grid = np.stack(np.meshgrid([1.0], *levels, indexing="ij"), axis=-1)[0]
    names = regression.family.slope_names(["Intercept", *x])
    values = np.zeros((len(coefficients), n))
    for found, terms in zip(values, coefficients[names].to_numpy(), strict=True):
        risks = softmax(np.insert(grid @ terms.reshape(n + 1, -1), 0, 0, axis=-1), axis=-1)
        for is_known in map(np.array, product([False, True], repeat=n)):
            known, unknown = tuple(np.flatnonzero(is_known)), tuple(np.flatnonzero(~is_known))
            mean_risks = (risks * shares.sum((*known, n), keepdims=True)).sum(unknown)
            loss = -(shares.sum(unknown) * np.log(mean_risks)).sum()
            for variable in range(n):
                sign = -1 if is_known[variable] else 1
                found[variable] += sign * loss / (n * comb(n - 1, len(known) - is_known[variable]))
    return values


@pytest.mark.parametrize("kind", KINDS)
def test_values_and_their_error_are_those_of_the_definition(kind):
    rows = table(kind)
    result = sv.analyze(rows, "y", family="nominal", shapes="linear", n_models=100, quiet=True)
    exact = exact_values(rows, result.ensemble.regression, result.ensemble.coefficients)
    misses = (result.values.to_numpy() - exact) / np.ptp(exact, axis=1)[:, None]
    error = np.sqrt((misses**2).mean(axis=0)).max()
    assert 1e-5 < error <= 0.005
    assert 0.5 < result.error / error < 4
