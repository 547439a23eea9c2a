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
    likeness, left = _Likeness(regression), importance.drop(collinear)
    sets = likeness.linked_sets(collinear)
    # A set that is worth less than nothing may cancel against a variable just short of collinear.
    for names in sets:
        mostly_cancelled = left.index[left.between(least, -2 * importance[names].sum())]
        alike = {x: likeness.explained(x, names) for x in mostly_cancelled}
        if alike and alike[partner := max(alike, key=alike.__getitem__)] > _PARTNER_EXPLAINED:
            names[:] = [x for x in regression.encoder.variables if x in (*names, partner)]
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


class _Likeness:
    """How closely a regression's variables repeat one another, in a simple sample."""

    def __init__(self, regression: Regression) -> None:
        leading, owners = regression.n_leading, np.array(regression.encoder.owners)
        self._slopes = {
            name: regression.family.slopes_of(np.flatnonzero(owners == name))
            for name in regression.encoder.variables
        }
        self._of_coefficients = regression.fit.inverse_information[leading:, leading:]
        self._of_columns = np.linalg.inv(self._of_coefficients)

    def explained(self, name: str, others: list[str]) -> float:
        """The largest share of a variable's variance that the others' columns explain."""
        theirs = np.concatenate([self._slopes[x] for x in others])
        return _correlation(self._of_columns, theirs, self._slopes[name]) ** 2

    def linked_sets(self, names: list[str]) -> list[list[str]]:
        links = np.zeros((len(names), len(names)), dtype=bool)
        for (a, one), (b, other) in combinations(enumerate(names), 2):
            # Among three or more equal columns, no two coefficients need correlate by over 0.5.
            is_repeat = self.explained(other, [one]) > 1 - 1 / _COLLINEAR_GVIF
            pair = self._slopes[one], self._slopes[other]
            links[a, b] = is_repeat or _correlation(self._of_coefficients, *pair) > _LINKED
        count, set_of = connected_components(links, directed=False)
        return [[names[at] for at in np.flatnonzero(set_of == each)] for each in range(count)]


def _correlation(covariance: np.ndarray, one: np.ndarray, other: np.ndarray) -> float:
    """The largest canonical correlation between two blocks."""
    there, back = (
        np.linalg.solve(covariance[np.ix_(a, a)], covariance[np.ix_(a, b)])
        for a, b in ((one, other), (other, one))
    )
    return float(np.sqrt(np.abs(np.linalg.eigvals(back @ there)).max()))
