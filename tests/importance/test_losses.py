"""One coalition's losses against the double sum over rows, for any link, spread and precision."""

import numpy as np
import pytest
from scipy.special import log_expit, log_ndtr, logsumexp

from shapleyvic.importance import links
from shapleyvic.importance.game import GridGame
from shapleyvic.importance.layout import Layout

COLUMNS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.exponential(size=n) ** 2 / 3,
    lambda rng, n: 3.0 * (rng.random(n) < 0.1),
    lambda rng, n: rng.integers(3, size=n) - 1.0,
]
STARTS = np.array([0, 1, 2, 4, 5])


def log_g(link, cuts, y, s):
    if link == links.COX:
        return (y != links.UNEXPOSED) * (y * s - np.exp(s))
    lower, upper = cuts[y] - s, cuts[y + 1] - s
    lower, upper = np.minimum(lower, -upper), np.minimum(upper, -lower)
    log_cdf = log_expit if link == links.LOGIT else log_ndtr
    return log_cdf(upper) + np.log(-np.expm1(log_cdf(lower) - log_cdf(upper)))


def case(seed, link, exact, scale):
    """A game with uneven weights and perhaps an empty class or outliers, and each row's losses."""
    rng = np.random.default_rng(seed)
    n, n_levels = rng.choice([3, 17, 70, 300]), 3 if link == links.COX else rng.choice([2, 2, 4])
    x = np.column_stack([COLUMNS[rng.integers(4)](rng, n) for _ in range(5)])
    slopes = rng.normal(size=5) * rng.choice([min(scale, 1), scale], 5)
    cuts = np.r_[-np.inf, np.sort(rng.normal(size=n_levels - 1)) * max(scale / 3, 1), np.inf]
    y = np.digitize((x - x.mean(axis=0)) @ slopes + rng.logistic(size=n), cuts[1:-1])
    weights, is_far = rng.choice([1, 1, 2, 30.5], n), np.arange(n) < rng.choice([0, 0, 2])
    x[is_far, 0] *= 3
    layout = Layout(x, STARTS, weights, np.where(is_far, n_levels, y), y, n_levels, exact)
    offsets = np.log(rng.exponential(size=n)) - 1 if link == links.COX else np.zeros(n)
    packed = offsets[None, layout.source].astype(layout.packed.x.dtype)
    bounds = np.sort(layout.extremes * slopes, axis=0).sum(axis=1)
    models = slopes[None], bounds[None], cuts[None], packed if link == links.COX else None
    members = rng.random((6, 4)) < rng.random((6, 1))
    effects = np.add.reduceat((x - layout.centre) * slopes, STARTS[:-1], axis=1)
    shares, sides = weights / weights.sum(), np.stack([members, ~members], axis=1) @ effects.T
    s = (sides + offsets)[..., None] + sides[:, ::-1, None]
    by_row = -logsumexp(log_g(link, cuts, y[:, None], s), axis=3, b=shares)
    return GridGame(layout, link == links.LOGIT, link, exact, *models), members, shares, by_row


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("link", "scale"),
    [
        *((links.LOGIT, scale) for scale in (0.01, 1, 10, 300)),
        *((links.PROBIT, scale) for scale in (0.01, 1, 5)),
        *((links.COX, scale) for scale in (0.01, 0.3, 1)),
    ],
)
def test_losses_are_those_of_the_double_sum(link, scale, exact):
    error = 1e-6 if exact else 2e-4
    for seed in range(25):
        game, members, shares, by_row = case(seed, link, exact, scale)
        for per_row in (False, True):
            losses, squares = game.walk(slice(1), members[None], per_row)
            np.testing.assert_allclose(losses[0], by_row @ shares, error, error, err_msg=str(seed))
        expected = np.diff(by_row, axis=0) ** 2 @ shares
        np.testing.assert_allclose(squares[0], expected, 0.01, error, err_msg=str(seed))
