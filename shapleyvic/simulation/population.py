"""The importances that a scenario's cohorts estimate."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.ensembles.sampling import Settings
from shapleyvic.importance.measuring import model_values
from shapleyvic.models.prepare import prepare
from shapleyvic.models.regression import Regression
from shapleyvic.simulation.cohorts import Scenario

# With 50 times a cohort's rows, the population's own error costs the coverage a quarter of a point.
_TIMES_THE_ROWS, _LEAST_ROWS, _MOST_ROWS = 50, 100_000, 1_000_000
_TOLERANCE = 0.001


def population_values(scenario: Scenario) -> pd.Series:
    """Each real effect's value in the best model of its true terms, on a very large cohort.

    Multiple imputation aims at the complete data. Filling aims at the data as they are recorded.
    """
    missing_by = scenario.missing_by if scenario.missing == "fill" else None
    n_rows = int(np.clip(_TIMES_THE_ROWS * scenario.n_rows, _LEAST_ROWS, _MOST_ROWS))
    # The population has countless clusters, and nobody in it is more likely to be there.
    clusters = scenario.clusters and n_rows // 2
    whole = replace(
        scenario, n_rows=n_rows, missing_by=missing_by, clusters=clusters, informative_weights=False
    )
    cohort, added = whole.generate(), scenario.added
    if added.variable:
        cohort[added.variable] = added.term({name: cohort[name].to_numpy() for name in cohort})
    # A null takes nothing from the others' values, unless it helps to fill their missing ones.
    predictors = scenario.effects + (scenario.nulls if missing_by else [])
    roles = whole.keywords
    roles.update(predictors=predictors, missing="fill", cluster=False)
    del roles["criterion"], roles["epsilon"]
    prepared = prepare(cohort, **roles)
    regression, design = Regression.from_prepared(prepared), prepared.design
    best = Ensemble(regression, regression.fit.params[None], np.ones(1), np.ones(1), Settings())
    values = model_values(best, design, design, _TOLERANCE, 0, False).values[0]
    return pd.Series(values, list(design.variables))[scenario.effects]
