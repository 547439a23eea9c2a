"""A sample that is ranked perfectly still leaves doubt, in every table that gives limits."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import shapleyvic as sv
from shapleyvic.data.sample import Sample
from shapleyvic.metrics import in_sample
from shapleyvic.metrics.perfect import perfect_limit

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")


@pytest.mark.parametrize(("n_events", "n_others"), [(10, 10), (20, 20), (10, 200), (100, 100)])
def test_at_the_limit_few_samples_are_perfect(n_events, n_others):
    limit = perfect_limit(np.array([1, 0]), np.array([n_events, n_others]))
    rng = np.random.default_rng(0)
    lowest = rng.normal(2**0.5 * ndtri(limit), size=(4000, n_events)).min(axis=1)
    assert 0.5 < limit < 1
    assert (lowest > rng.normal(size=(4000, n_others)).max(axis=1)).mean() <= 0.025


def test_a_high_auc_in_a_small_sample_is_covered():
    rng, y, truth = np.random.default_rng(0), np.repeat([0.0, 1.0], 15), 0.98
    samples = rng.normal(2**0.5 * ndtri(truth) * y, size=(300, len(y)))
    ours = [in_sample.auc(Sample.of(y), scores).interval().lower for scores in samples]
    plain = [sv.metrics.auc_interval(y, scores).lower for scores in samples]
    assert np.mean(np.array(ours) <= truth) >= 0.95 > 0.8 > np.mean(np.array(plain) <= truth)


@pytest.mark.parametrize("roles", [{}, {"time": "time"}])
def test_validation_and_comparison_give_no_certain_ranking(roles):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    time = rng.exponential(np.exp(-x))
    model = sv.fit_regression(
        pd.DataFrame({"x": x, "time": time, "y": time < 1}), "y", ["x"], shapes="linear", **roles
    )
    x = np.linspace(-2, 2, 40)
    test = pd.DataFrame({"x": x, "time": np.exp(-x) / 10, "y": x > 0})
    metric = "concordance" if roles else "auc"
    validated = sv.validate(model, test, repeats=10, quiet=True).summary().loc[metric]
    compared = sv.compare({"one": model}, test).summary().loc["one"]
    assert validated.estimate == pytest.approx(1) == compared[metric]
    assert validated.lower == pytest.approx(0.9, abs=0.005) == compared[f"{metric}_lower"]
