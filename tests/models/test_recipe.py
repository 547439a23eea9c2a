"""A recipe, repeated on other rows, gives what the same calls give on those rows."""

import pickle

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv
from shapleyvic.simulation import Scenario

DATA = Scenario("recipe", 600, missing_by="predictors").generate(2)
CALLS = {
    "fit": lambda data: sv.fit_regression(data, "y"),
    "backward": lambda data: sv.backward(data, "y", criterion="bic", keep="null 2").regression,
    "select": lambda data: sv.select(data, "y", sensitive="weak", n_models=60).regression,
    "card": lambda data: sv.score_card(sv.analyze(data, "y", n_models=60), 2).regression,
}


@pytest.mark.parametrize("call", CALLS)
def test_a_recipe_repeats_its_calls(call):
    model, half = CALLS[call](DATA), np.arange(300)
    sample = model.training()[1].sample.take(half)
    repeated = pickle.loads(pickle.dumps(model.recipe)).repeat(DATA, sample)
    pd.testing.assert_series_equal(
        repeated.predict(DATA), CALLS[call](DATA.iloc[half]).predict(DATA), rtol=1e-6
    )
