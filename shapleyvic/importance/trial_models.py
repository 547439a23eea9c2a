"""The few models on which a shortcut is tried, and the share of all models that each stands for.

Most of a shortcut's error can lie in a few models, such as those with an extreme slope for a rare
level. A plain sample would seldom hold one, and would report too small an error.
"""

import numpy as np

from shapleyvic.data.design import Design


def trial_models(
    rows: Design, slopes: np.ndarray, count: int, start: float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of `count` of the (models, slopes), or of all, and their shares.

    Half are drawn in proportion to the fourth power of their departures from the mean model: the
    shortcuts are right in the lower powers, or nearly. Another `start`, from 0 to 1, draws others.
    """
    if len(slopes) <= count:
        return np.arange(len(slopes)), np.full(len(slopes), 1 / len(slopes))
    tails = (rows.weights @ np.square(rows.x**2)).repeat(rows.outcome.n_linear)
    departures = np.square((slopes - slopes.mean(axis=0)) ** 2) @ tails
    order = np.argsort(departures, kind="stable")
    chances = _chances(1 + departures[order] / (departures.mean() or 1), count)
    drawn = np.cumsum(chances).searchsorted(np.arange(count) + start)
    shares = 1 / chances[drawn]
    return order[drawn], shares / shares.sum()


def _chances(needs: np.ndarray, count: int) -> np.ndarray:
    """Chances that sum to `count`, in proportion to the rising `needs` but never over 1."""
    certain = np.arange(count)
    factors = (count - certain) / np.cumsum(needs)[-1 - certain]
    return np.minimum(needs * factors[np.argmax(factors * needs[-1 - certain] <= 1)], 1)
