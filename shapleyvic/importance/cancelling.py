"""Variables that nearly repeat one another, and so get large values of opposite sign."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from shapleyvic.models.regression import Regression

_COLLINEAR_GVIF = 10.0  # the usual limit: the other variables explain 90% of this one
_LINKED = 0.5  # the correlation of two variables' coefficients; Cohen's (1988) "large"
_LEAST_CANCELLED = 0.01  # of all the importance above zero; less moves no share by over a point


def cancelling_sets(
    importance: pd.Series, gvif: pd.Series, regression: Regression
) -> list[list[str]]:
    """The sets of collinear variables in which some importance cancels, in the model's order."""
    least = _LEAST_CANCELLED * importance.clip(lower=0).sum()

    def cancels(names: list[str]) -> bool:
        values = importance[names]
        return bool(min(values.clip(lower=0).sum(), -values.clip(upper=0).sum()) > least)

    collinear = [x for x in regression.encoder.variables if gvif.get(x, 1) > _COLLINEAR_GVIF]
    if not cancels(collinear):
        return []
    count, set_of = connected_components(_links(regression, collinear), directed=False)
    sets = ([collinear[at] for at in np.flatnonzero(set_of == each)] for each in range(count))
    return list(filter(cancels, sets))


def net_importance(importance: pd.Series, sets: list[list[str]]) -> pd.Series:
    """Each set's positive values scaled down to its total, or to 0 if that is negative."""
    net = importance.copy()
    for names in sets:
        values = importance[names]
        helping = values[values > 0]
        net[helping.index] = helping * max(values.sum(), 0) / helping.sum()
    return net


def _links(regression: Regression, names: list[str]) -> np.ndarray:
    """Which pairs of variables have coefficients with a large canonical correlation."""
    leading = regression.n_leading
    covariance = regression.fit.inverse_information[leading:, leading:]
    owners = np.array(regression.encoder.owners)
    slopes = [regression.family.slopes_of(np.flatnonzero(owners == name)) for name in names]
    whiteners = [np.linalg.inv(np.linalg.cholesky(covariance[np.ix_(x, x)])) for x in slopes]
    links = np.zeros((len(names), len(names)), dtype=bool)
    for a, b in combinations(range(len(names)), 2):
        correlations = whiteners[a] @ covariance[np.ix_(slopes[a], slopes[b])] @ whiteners[b].T
        links[a, b] = np.linalg.norm(correlations, 2) > _LINKED
    return links
