"""Variables that nearly repeat one another, and so get large values of opposite sign."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from shapleyvic.models.regression import Regression

_COLLINEAR_GVIF = 10.0  # the usual limit: the other variables explain 90% of this one
_LINKED = 0.5  # the correlation of two variables' coefficients; Cohen's (1988) "large"
_PARTNER_EXPLAINED = 0.5  # of a further variable's variance, by the columns of a set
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
    if -importance[collinear].clip(upper=0).sum() <= least:
        return []
    covariance, slopes = _slopes_covariance(regression)
    of_columns, links = (
        np.linalg.inv(covariance),
        np.zeros((len(collinear), len(collinear)), dtype=bool),
    )
    for (a, one), (b, other) in combinations(enumerate(collinear), 2):
        pair = slopes[one], slopes[other]
        # Among three or more equal columns, no two coefficients need correlate by over 0.5.
        is_repeat = _correlation(of_columns, *pair) ** 2 > 1 - 1 / _COLLINEAR_GVIF
        links[a, b] = is_repeat or _correlation(covariance, *pair) > _LINKED
    count, set_of = connected_components(links, directed=False)
    sets = [[collinear[at] for at in np.flatnonzero(set_of == each)] for each in range(count)]
    # A set that is worth less than nothing may cancel against a variable just short of collinear.
    left = importance.drop(collinear)
    for names in sets:
        deficit, own = -importance[names].sum(), np.concatenate([slopes[x] for x in names])
        mostly_cancelled = left.index[left.between(least, 2 * deficit)]
        alike = {x: _correlation(of_columns, own, slopes[x]) ** 2 for x in mostly_cancelled}
        if alike and alike[partner := max(alike, key=alike.__getitem__)] > _PARTNER_EXPLAINED:
            names[:] = [x for x in slopes if x in (*names, partner)]
            left = left.drop(partner)
    return list(filter(cancels, sets))


def net_importance(importance: pd.Series, sets: list[list[str]]) -> pd.Series:
    """Each set's positive values scaled down to its total, or to 0 if that is negative."""
    net = importance.copy()
    for names in sets:
        values = importance[names]
        helping = values[values > 0]
        net[helping.index] = helping * max(values.sum(), 0) / helping.sum()
    return net


def _slopes_covariance(regression: Regression) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """That of a simple sample, and each variable's places in it."""
    leading, owners = regression.n_leading, np.array(regression.encoder.owners)
    slopes = {
        name: regression.family.slopes_of(np.flatnonzero(owners == name))
        for name in regression.encoder.variables
    }
    return regression.fit.inverse_information[leading:, leading:], slopes


def _correlation(covariance: np.ndarray, one: np.ndarray, other: np.ndarray) -> float:
    """The largest canonical correlation between two blocks."""
    there, back = (
        np.linalg.solve(covariance[np.ix_(a, a)], covariance[np.ix_(a, b)])
        for a, b in ((one, other), (other, one))
    )
    return float(np.sqrt(np.abs(np.linalg.eigvals(back @ there)).max()))
