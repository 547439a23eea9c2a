"""A tail's reach, against distributions whose quantiles are known."""

import numpy as np
import pytest
from scipy import stats

from shapleyvic.metrics.tails import Tails

PLACES = (np.arange(1000) + 0.5) / 1000
EVEN = np.full(1000, 1 / 1000)


def test_a_power_law_is_followed_beyond_the_sample_on_both_sides():
    found = Tails(stats.t.ppf(PLACES, 3), EVEN, 1000).heavy()
    farthest = stats.t.isf(1 / 20_000, 3)
    assert [tail.unseen for tail in found] == pytest.approx([farthest, -farthest], rel=0.3)


def test_a_new_sample_of_a_power_law_seldom_passes_the_prediction_limit():
    rng, even = np.random.default_rng(0), np.full(200, 1 / 200)
    columns = np.pad(stats.pareto(8).rvs((1000, 20), rng), [(0, 0), (0, 180)])
    limits = [Tails(column, even, 200).prediction_limits(True)[1] for column in columns]
    assert np.mean(1 - stats.pareto(8).cdf(limits) ** 20) == pytest.approx(0.025, abs=0.007)


def test_a_small_count_goes_on_but_a_ceiling_or_a_rare_level_does_not():
    stays = Tails(np.repeat([0.0, 1, 2], [960, 37, 3]), EVEN, 1000)
    assert stays.prediction_limits(is_measured=True)[1] > 4
    assert stays.prediction_limits(is_measured=False) == {}
    capped = Tails(stats.lognorm.ppf(PLACES, 2).clip(max=25), EVEN, 1000)
    assert capped.prediction_limits(is_measured=True)[1] == pytest.approx(25)


def test_an_exponential_tail_has_its_own_scale():
    tails = Tails(stats.expon.ppf(PLACES, scale=3), EVEN, 1000)
    assert tails.upper_scale == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("column", [stats.norm.ppf(PLACES), 1.0 * (PLACES < 0.01), 0 * PLACES])
def test_a_light_tail_or_a_rare_level_hides_nobody(column):
    assert Tails(column, EVEN, 1000).heavy() == []


def test_frequencies_count_as_repeats():
    rng = np.random.default_rng(0)
    column, counts = rng.standard_t(2, 300), rng.integers(1, 4, 300)
    total = counts.sum()
    repeated = Tails(column.repeat(counts), np.full(total, 1 / total), total).heavy()
    assert len(repeated) == 2
    np.testing.assert_allclose(Tails(column, counts / total, total).heavy(), repeated)


def test_a_tail_grows_heavy_by_degrees():
    columns = (stats.lognorm.ppf(PLACES, spread) for spread in np.linspace(0.1, 0.6, 100))
    found = [Tails(column, EVEN, 1000).heaviness for column in columns]
    assert (found[0], found[-1]) == (0, 1)
    assert np.diff(found).min() >= 0 and np.diff(found).max() < 0.1


def test_a_column_turned_round_has_the_same_tails():
    column = stats.lognorm.ppf(PLACES, 1)
    found, turned = (np.array(Tails(sign * column, EVEN, 1000).heavy()) for sign in (1, -1))
    np.testing.assert_allclose(found, -turned[::-1])
