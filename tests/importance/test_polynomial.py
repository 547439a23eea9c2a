"""The polynomial's values, against the definition of a Shapley value."""

from itertools import product
from math import comb

import numpy as np
import pytest

from shapleyvic.importance.polynomial import draw_coalitions, fit_values
from shapleyvic.importance.products import likely_products


def by_definition(worth, n):
    everyone = np.array(list(product([False, True], repeat=n)))
    values = []
    for variable in range(n):
        without = everyone[~everyone[:, variable]]
        chances = [1 / (n * comb(n - 1, size)) for size in without.sum(axis=1)]
        values.append(chances @ (worth(without | (np.arange(n) == variable)) - worth(without)))
    return np.array(values)


def odd_game(n, seed):
    """Far from any polynomial, and with a few strong variables."""
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=(n, 3)) * 0.7 ** np.arange(n)[:, None]
    return lambda members: np.tanh((2 * members - 1) @ slopes).sum(axis=1)


@pytest.mark.parametrize("n", [2, 3, 6, 7, 70])
def test_coalitions_are_distinct_and_a_longer_draw_only_adds(n):
    few, more = (draw_coalitions(n, count, 0, 0) for count in (20, 200))
    assert len(more) == min(201, 2 ** (n - 1)) and (few == more[: len(few)]).all()
    assert len(np.unique(np.vstack([more, ~more]), axis=0)) == 2 * len(more)


@pytest.mark.parametrize("n", [3, 6, 9])
def test_all_coalitions_give_the_exact_values(n):
    worth, members = odd_game(n, n), draw_coalitions(n, 2**n, 0, 0)
    fitted = fit_values(members, worth(members)[None], likely_products(np.ones(n)))
    np.testing.assert_allclose(fitted.values[0], by_definition(worth, n), atol=1e-4)
    assert not fitted.variances.any()


@pytest.mark.parametrize("count", [48, 200, 1000])
@pytest.mark.parametrize("with_similar", [False, True])
def test_the_variance_is_that_of_repeated_fits(count, with_similar):
    n, other = 12, odd_game(12, 1)

    def worth(members):
        return other(members) + odd_game(n, 0)(members) / 2

    exact, of_other = by_definition(worth, n), by_definition(other, n)
    products, fits = likely_products(0.7 ** np.arange(n)), []
    for stream in range(40):
        members = draw_coalitions(n, count, 0, stream)
        similar = (other(members), of_other) if with_similar else None
        fits.append(fit_values(members, worth(members)[None], products, similar))
    misses = np.array([fit.values[0] for fit in fits]) - exact
    error = np.sqrt((misses**2).mean())
    # The jackknife errs on the safe side.
    assert 0.9 < np.sqrt(np.mean([fit.variances for fit in fits])) / error < 1.5
    assert np.abs(misses.mean(axis=0)).max() < 0.6 * error
    np.testing.assert_allclose(misses.sum(axis=1), 0, atol=1e-4)
