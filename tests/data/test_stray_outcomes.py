"""One absurd value of a measurement or a count gets a note."""

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv


def kinds_of_notes(family, first=None):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    table = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + x / 2)).astype(float)})
    if first is not None:
        table.loc[0, "y"] = first
    notes = sv.fit_regression(table, "y", family=family, quiet=True).notes
    return [note.kind for note in notes if note.kind in ("missing code", "stray outcome")]


@pytest.mark.parametrize("family", ["continuous", "count"])
@pytest.mark.parametrize(
    ("first", "kinds"), [(None, []), (25, []), (9999, ["missing code"]), (1200, ["stray outcome"])]
)
def test_an_absurd_outcome_is_noted_once(family, first, kinds):
    assert kinds_of_notes(family, first) == kinds


def test_a_learner_hears_of_it_too():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 3)), columns=["a", "b", "y"])
    table.loc[0, "y"] = -999
    result = sv.analyze(table, "y", model="elastic-net", n_models=5, quiet=True)
    assert [note.kind for note in result.notes].count("missing code") == 1
