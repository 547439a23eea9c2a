"""Tables of models that are sorted, or that hold one without effects, against all coalitions."""

from dataclasses import replace

import pytest

import shapleyvic as sv
from shapleyvic.importance.measuring import model_values
from shapleyvic.importance.precision import relative_errors

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")
TOLERANCE = 0.005


@pytest.fixture(scope="module")
def drawn():
    rows = sv.examples.paper_cohort(500, seed=3).iloc[:, [*range(10), -1]]
    return sv.sample_models(rows, "y", n_models=200, shapes="linear", quiet=True)


def errors(ensemble, seed):
    """Each variable's true error, and the one that is reported."""
    design = ensemble.regression.design
    exact = model_values(replace(ensemble, supplied=False), design, None, 0, 0, False).values
    found = model_values(ensemble, design, None, TOLERANCE, seed, False)
    true = relative_errors(exact, (found.values - exact) ** 2)
    return true, relative_errors(found.values, found.variances)


@pytest.mark.parametrize("seed", range(3))
def test_the_first_models_need_not_be_like_the_others(drawn, seed):
    params = drawn.params.copy()
    params[:60, 1:-2] = 0
    true, reported = errors(replace(drawn, params=params, supplied=True), seed)
    assert true.max() <= TOLERANCE
    assert (true / reported).max() <= 3  # the pilot gives each variable's error only roughly


@pytest.mark.parametrize("seed", range(3))
def test_a_model_without_effects_does_not_spoil_the_others(drawn, seed):
    params = drawn.params.copy()
    params[:3, 1:] = 0
    true, reported = errors(replace(drawn, params=params), seed)
    assert max(true.max(), reported.max()) <= TOLERANCE
