"""How little a sample proves in which every pair of patients is ranked correctly.

Its variance is 0, as is that of every resample, and a nearly perfect one's is far too small.
"""

import numpy as np

from shapleyvic.metrics.estimates import Z_95

_HALVINGS = 24


def perfect_limit(y: np.ndarray, counts: np.ndarray, is_timed: bool = False) -> float:
    """The lower 95% limit of an AUC or a concordance of 1, which no lower one's may exceed.

    It is Newcombe's (2006) score limit, on Hanley and McNeil's variance. The two groups are the
    commonest outcome and the rest, or the events and the rest, and at most an even split.
    """
    total = float(counts.sum())
    commonest = np.bincount(np.unique(y, return_inverse=True)[1], counts).max(initial=0)
    fewer = min(float(counts @ y if is_timed else total - commonest), total / 2)
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        area = (low + high) / 2
        shared = (total / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
        is_ruled_out = (1 - area) * fewer * (total - fewer) > Z_95**2 * area * (1 + shared)
        low, high = (area, high) if is_ruled_out else (low, area)
    return low
