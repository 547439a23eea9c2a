"""Steps with an old information matrix end where Newton's own do, and need fewer matrices."""

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv
from shapleyvic.families import likelihood_of
from shapleyvic.models import fitting


@pytest.mark.parametrize("has_empty_level", [False, True])
@pytest.mark.parametrize("family", ["binary", "count", "ordinal", "nominal", "cox"])
def test_coasting_reaches_the_same_fit(family, has_empty_level, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600), "rare": np.arange(600) < 25})
    cuts = [0] if family in ("binary", "cox") else [0, 1]
    table["y"] = np.searchsorted(cuts, table.x / 2 + rng.logistic(size=600))
    table.loc[table.rare & has_empty_level, "y"] = 0
    roles = {"time": "time"} if family == "cox" else {}
    table = table.assign(**{name: rng.integers(1, 30, 600) for name in roles})
    model = sv.fit_regression(table, "y", family=family, shapes="linear", quiet=True, **roles)
    likelihood, matrices = likelihood_of(model.design), []
    derivatives = likelihood.derivatives
    monkeypatch.setattr(likelihood, "derivatives", lambda x: matrices.append(x) or derivatives(x))
    newton, n_newton = fitting.fit(likelihood), len(matrices)
    monkeypatch.setattr(fitting, "pays_to_coast", lambda _: True)
    coasting = fitting.fit(likelihood)
    assert coasting.separated == newton.separated == ("rare",) * has_empty_level
    np.testing.assert_allclose(coasting.params, newton.params, atol=1e-7)
    np.testing.assert_allclose(coasting.covariance, newton.covariance, atol=1e-6)
    assert has_empty_level or len(matrices) - n_newton < n_newton
