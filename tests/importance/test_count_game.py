"""The game of counts against sums over all pairs of rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import shapleyvic as sv
from shapleyvic.importance.count_game import CountGame


def random_rows(rng):
    """With a factor long enough to be held as patterns, and weights that may be far apart."""
    n = rng.integers(40, 200)
    table = pd.DataFrame(rng.standard_t(5, (n, 3)), columns=["a", "b", "c"])
    table = table.assign(g=[f"g{at % 8}" for at in range(n)], years=rng.lognormal(size=n))
    table["y"] = rng.poisson(table.years) + 1
    rows = sv.fit_regression(table, "y", ["a", "g", "b", "c"], exposure="years", quiet=True).design
    weights = rng.lognormal(sigma=rng.choice([0, 1, 6]), size=n)
    return replace(rows, sample=replace(rows.sample, sampling_weights=weights / weights.mean()))


def log_rates(rows, params, members):
    """(models, coalitions, sides, rows), by the definition."""
    found = np.empty((*members.shape[:2], 2, rows.n_rows))
    time = rows.weights * rows.sample.exposures
    for model, step, side in np.ndindex(found.shape[:3]):
        known = (members[model, step] != side).repeat(np.diff(rows.starts))
        mixed = np.where(known, rows.x[:, None], rows.x) @ params[model, 1:] + params[model, 0]
        found[model, step, side] = logsumexp(mixed, axis=1, b=time / time.sum())
    return found


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("spread", [0.001, 0.3, 3])
@pytest.mark.parametrize("seed", range(5))
def test_losses_and_single_rows_steps_in_either_precision(seed, spread, exact):
    rng = np.random.default_rng(seed)
    rows = random_rows(rng)
    params = rng.normal(0, spread, (2, 1 + rows.x.shape[1]))
    members = rng.random((2, 6, 4)) < 0.5
    losses, squares = CountGame.of(rows, params, exact).walk(slice(0, 2), members, per_row=True)
    rates, shares = log_rates(rows, params, members), rows.weights / rows.weights.sum()
    # The expected counts, which a coalition shares with its complement, are left out.
    digits = (1e-11 if exact else 2e-6) * (0.1 + spread) * (shares @ rows.y)
    assert losses == pytest.approx(-rates @ (shares * rows.y), abs=digits)
    steps = np.diff(rows.sample.exposures * np.exp(rates) - rows.y * rates, axis=1)
    expected = np.sqrt(steps**2 @ shares)
    assert np.sqrt(squares) == pytest.approx(expected, rel=1e-3, abs=1e-5 * expected.max())
