"""The polynomial's values, against the definition of a Shapley value."""

from itertools import product
from math import comb

import numpy as np
import pytest

from shapleyvic.importance.polynomial import draw_coalitions, fit_values
from shapleyvic.importance.products import best_products, likely_products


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
    few, more = (draw_coalitions(np.ones(n), count, 0, 0) for count in (20, 200))
    assert len(more) == min(201, 2 ** (n - 1)) and (few == more[: len(few)]).all()
    assert len(np.unique(np.vstack([more, ~more]), axis=0)) == 2 * len(more)


@pytest.mark.parametrize("n", [3, 6, 9])
def test_all_coalitions_give_the_exact_values(n):
    worth, members = odd_game(n, n), draw_coalitions(np.ones(n), 2**n, 0, 0)
    fitted = fit_values(members, worth(members)[None], likely_products(np.ones(n)), np.ones(n))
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
        members = draw_coalitions(np.ones(n), count, 0, stream)
        similar = (other(members), of_other) if with_similar else None
        fits.append(fit_values(members, worth(members)[None], products, np.ones(n), similar))
    misses = np.array([fit.values[0] for fit in fits]) - exact
    error = np.sqrt((misses**2).mean())
    # The jackknife errs on the safe side.
    assert 0.9 < np.sqrt(np.mean([fit.variances for fit in fits])) / error < 1.5
    assert np.abs(misses.mean(axis=0)).max() < 0.6 * error
    np.testing.assert_allclose(misses.sum(axis=1), 0, atol=1e-4)


def test_every_pattern_of_the_noisiest_variables_is_drawn():
    noise = np.array([1, 1, 9, 1, 8, 1, 7, 1, 1, 6.0])
    for stream in range(300):
        four = draw_coalitions(noise, 48, 0, stream)[:, noise > 1]
        assert len(np.unique(four ^ four[:, :1], axis=0)) == 8


def test_all_sizes_are_equally_likely():
    sizes = draw_coalitions(np.ones(101), 5000, 0, 0)[1:].sum(axis=1)
    assert np.bincount(sizes)[2:] == pytest.approx(100, abs=35)


def test_a_pattern_that_was_never_drawn_is_part_of_the_error():
    def worth(members):
        return np.tanh((2 * members[:, :4] - 1) @ [2, 1.5, -1.8, -1.6])

    members = draw_coalitions(np.ones(8), 100, 0, 0)
    members = members[~((members[:, :4] ^ members[:, :1]) == [0, 0, 1, 1]).all(axis=1)]
    noise = 0.1 ** (np.arange(8) // 4)
    fitted = fit_values(members, worth(members)[None], likely_products(noise), noise)
    error = np.abs(fitted.values[0] - by_definition(worth, 8)).max()
    assert 0.01 < error < 2 * np.sqrt(fitted.variances.max())


def test_the_chosen_products_are_those_of_the_game():
    n, rng = 16, np.random.default_rng(0)
    members, true = (
        draw_coalitions(np.ones(n), 600, 0, 0),
        [(2, 9, 15), (0, 1, 4, 7, 11), (3, 5, 14)],
    )
    z = 2.0 * members - 1
    terms = np.column_stack([z, *(z[:, each].prod(axis=1) for each in true)])
    chosen = best_products(0.9 ** np.arange(n), members, rng.normal(size=(5, n + 3)) @ terms.T)
    assert {tuple(np.flatnonzero(each)) for each in chosen[:3]} == set(true)
