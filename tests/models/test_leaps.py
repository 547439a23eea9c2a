"""Leaps along a runaway effect end where Newton's own steps do, and sooner."""

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv
from shapleyvic.families import likelihood_of
from shapleyvic.models.fitting import fit, limiting_fit
from shapleyvic.models.leaps import Runaway

ROLES = {"binary": {}, "count": {}, "ordinal": {}, "nominal": {}, "cox": {"time": "time"}}


def separated_likelihood(family):
    """Nobody with the rare flag has the outcome."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=400), "rare": np.arange(400) < 12})
    cuts = [0] if family in ("binary", "cox") else [0, 1]
    table["y"] = np.searchsorted(cuts, table.x + rng.logistic(size=400)) * ~table.rare
    if family == "cox":
        table["time"] = rng.integers(1, 30, 400)
    regression = sv.fit_regression(table, "y", family=family, quiet=True, **ROLES[family])
    return likelihood_of(regression.design)


@pytest.mark.parametrize("family", ROLES)
@pytest.mark.parametrize(
    "solve", [lambda x: fit(x, penalise=False), lambda x: limiting_fit(x, None, 1e-10)]
)
def test_leaps_reach_the_same_limit_in_fewer_steps(family, solve, monkeypatch):
    likelihood, steps = separated_likelihood(family), []
    derivatives = likelihood.derivatives
    monkeypatch.setattr(likelihood, "derivatives", lambda at: steps.append(at) or derivatives(at))
    leaping, n_leaping = solve(likelihood), len(steps)
    monkeypatch.setattr(Runaway, "leap", lambda *_: None)
    walking = solve(likelihood)
    assert leaping.separated == walking.separated == ("rare",)
    assert leaping.deviance == pytest.approx(walking.deviance, abs=1e-8)
    assert n_leaping < 0.75 * (len(steps) - n_leaping)


@pytest.mark.parametrize("seed", range(4))
def test_a_count_that_one_value_barely_holds_is_finite_however_it_scatters(seed):
    """A rare level has only a zero, and another row has a hair of that level, as a fill can."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=400), "rare": 0.0})
    table["y"] = rng.poisson(300 * rng.exponential(size=400) * np.exp(table.x))
    table.loc[0, ["rare", "y"]], table.loc[1, ["rare", "x", "y"]] = (1, 0), (-3e-7, 0, 1)
    table["y"] = table.y.astype(int)
    design = sv.fit_regression(table, "y", family="count", formula="x + rare", quiet=True).design
    assert limiting_fit(likelihood_of(design), None).separated == ()
