"""The centre of the explanation rows, for the games that take exponentials without a grid."""

from itertools import pairwise

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.tiles import runs
from shapleyvic.errors import DataError

_LARGEST_TERMS = 1e6  # more would leave single precision no digits once they cancel
_ROWS_AT_ONCE = 128


def checked_centre(rows: Design, slopes: np.ndarray, farthest: float) -> np.ndarray:
    """The terms' means, if no coalition moves a row over `farthest` from theirs.

    `slopes` are (linear predictors of all models, terms).
    """
    centre, largest = rows.weights @ rows.x / rows.weights.sum(), np.abs(slopes).max(axis=0)
    reach = np.maximum(rows.x.max(axis=0) - centre, centre - rows.x.min(axis=0)) * largest
    # The quickest test comes first. It takes a row to be extreme in every term.
    if reach.sum() <= farthest:
        return centre
    by_terms = np.abs(rows.x - centre) @ largest
    doubtful = rows.x[by_terms > farthest] - centre
    if by_terms.max() > _LARGEST_TERMS or any(
        _reach(doubtful[run], rows.starts, slopes) > farthest
        for run in runs(len(doubtful), 0, _ROWS_AT_ONCE)
    ):
        raise DataError(
            f"{rows.owner_of(reach.argmax())!r} moves the predictions too far to be explained. If "
            "it is very skewed, as totals often are, take its logarithm and those of columns like "
            "it. Otherwise check its extreme values, units and missing-value codes."
        )
    return centre


def _reach(x: np.ndarray, starts: np.ndarray, slopes: np.ndarray) -> float:
    """How far a coalition can move one of these rows. A curve's terms mostly cancel."""
    sizes = np.zeros((len(x), len(slopes)))
    for first, stop in pairwise(starts):
        sizes += np.abs(x[:, first:stop] @ slopes[:, first:stop].T)
    return float((sizes + np.abs(x @ slopes.T)).max()) / 2
