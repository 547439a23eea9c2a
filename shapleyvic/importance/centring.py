"""The centre of the explanation rows, for the games that take exponentials without a grid."""

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.errors import DataError


def checked_centre(rows: Design, largest_slopes: np.ndarray, farthest: float) -> np.ndarray:
    """The terms' means, if no row's linear predictor can lie over `farthest` from theirs."""
    centre = rows.weights @ rows.x / rows.weights.sum()
    reach = np.maximum(rows.x.max(axis=0) - centre, centre - rows.x.min(axis=0)) * largest_slopes
    # The first test is the quick one: it takes a row to be extreme in every term.
    if reach.sum() > farthest and (np.abs(rows.x - centre) @ largest_slopes).max() > farthest:
        raise DataError(
            f"{rows.owner_of(reach.argmax())!r} moves the predictions too far to be explained. "
            "Check its extreme values, units and missing-value codes."
        )
    return centre
