"""Values found in stages, against those of all coalitions on all rows."""

import numpy as np
import pytest

import shapleyvic as sv
from shapleyvic.data.thinning import Thinning
from shapleyvic.importance.game import GridGames
from shapleyvic.importance.precision import relative_errors
from shapleyvic.importance.stages import staged_values
from shapleyvic.importance.walks import enumerate_all


def games(twins):
    rng = np.random.default_rng(0)
    rows = sv.examples.paper_cohort(11_000, seed=3).iloc[:, [*range(9 - twins), -1]]
    for at in range(twins):
        rows[f"twin{at}"] = rows.x0 + 0.03 * rng.normal(size=len(rows))
    ensemble = sv.sample_models(rows, "y", n_models=100, shapes="linear", quiet=True)
    design, params = ensemble.regression.design, ensemble.params
    thinning = Thinning(design, params[:, 1:])
    return lambda size: GridGames(thinning.to(size), params, False), len(rows), params


@pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")
def test_stages_keep_the_tolerance_and_report_their_error():
    on_rows, n_rows, params = games(twins=4)
    exact = enumerate_all(on_rows(n_rows)(params), range(len(params)))
    for seed in range(3):
        found = staged_values(on_rows, n_rows, params, 0.005, seed)
        error = relative_errors(exact, (found.values - exact) ** 2).max()
        assert error <= 0.005
        assert error <= 1.5 * relative_errors(found.values, found.variances).max()
        np.testing.assert_allclose(found.values.sum(axis=1), exact.sum(axis=1), atol=2e-5)


def test_a_quiet_game_takes_no_stages():
    assert staged_values(*games(twins=0), 0.005, 0) is None


@pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")
def test_a_rare_level_that_the_few_rows_lack_keeps_its_value():
    on_rows, n_rows, params = games(twins=4)

    def lacking(size):
        lay_out = on_rows(size)
        if size < n_rows:
            lay_out._layout.packed.x[1], lay_out._layout.variances[1] = 0, 0
        return lay_out

    exact = enumerate_all(on_rows(n_rows)(params), range(len(params)))
    found = staged_values(lacking, n_rows, params, 0.005, 0)
    assert relative_errors(exact, (found.values - exact) ** 2).max() <= 0.005
