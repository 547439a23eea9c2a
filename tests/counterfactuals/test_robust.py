import itertools
import re

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv
from shapleyvic.counterfactuals import find, find_each

PREDICTORS = ["age", "sex", "smokeintensity", "exercise", "cholesterol", "wt71"]
DATA = sv.examples.nhefs().dropna(subset=PREDICTORS)
FIXED = ["age", "sex"]
# The data alone support none of these directions.
ANY_LEVEL = {level: list(DATA.exercise.unique()) for level in DATA.exercise.unique()}
WAYS = {"smokeintensity": "down", "cholesterol": "down", "wt71": "up", "exercise": ANY_LEVEL}


def best_share(ensemble, patient, target):
    """By brute force: the largest share of the models that any change wins."""
    values = {name: [patient[name]] for name in FIXED} | {"exercise": DATA["exercise"].unique()}
    for name in ("smokeintensity", "cholesterol", "wt71"):
        end = DATA[name].quantile(0.01 if WAYS[name] == "down" else 0.99)
        values[name] = np.linspace(patient[name], end, 7)
    grid = pd.DataFrame(itertools.product(*values.values()), columns=list(values))
    return (ensemble.predict(grid).to_numpy() < target).mean(axis=1).max()


@pytest.mark.parametrize(
    ("epsilon", "n_models", "target"), [(0.05, 1000, 0.3), (0, 1000, 0.5), (0, 100, 0.3)]
)
def test_no_robust_answer_means_that_none_exists(epsilon, n_models, target):
    ensemble = sv.sample_models(DATA, "death", PREDICTORS, epsilon=epsilon, n_models=n_models)
    patients = DATA[ensemble.regression.predict(DATA).between(target, target + 0.15)][:7]
    results = find_each(
        ensemble, patients, DATA, target, n=1, fixed=FIXED, directions=WAYS, either_way=True
    )
    assert {found.table.empty for found in results} == {True, False}
    for (_, patient), found in zip(patients.iterrows(), results, strict=True):
        if found.table.empty:
            best = best_share(ensemble, patient, target)
            assert best < (0.975 if n_models == 1000 else 1)
            if told := re.search(r"about (\d+)%", found.reason):
                assert int(told[1]) / 100 == pytest.approx(best, abs=0.1)
                assert "'exact'" in found.reason and ("epsilon" in found.reason) == (epsilon > 0)
        else:
            assert (ensemble.predict(found.table).to_numpy() < target).mean() >= 0.95


def test_a_target_beyond_the_optimal_model_is_not_blamed_on_the_others():
    ensemble = sv.sample_models(DATA, "death", PREDICTORS, n_models=100)
    found = find(
        ensemble,
        DATA.nlargest(1, "age"),
        DATA,
        0.001,
        fixed=FIXED,
        directions=WAYS,
        either_way=True,
    )
    assert "even under the optimal model" in found.reason
