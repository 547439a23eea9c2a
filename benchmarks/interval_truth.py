"""Coverage and width of the confidence interval among near repeats, against a known truth.

`python -m benchmarks.interval_truth [COHORTS]`
"""

import sys

import numpy as np
import pandas as pd

import shapleyvic as sv
from benchmarks.timing import show
from shapleyvic.families import FAMILIES

ROWS, POPULATION = 300, 400_000
ROLES = {
    "binary": {},
    "ordinal": {"family": "ordinal"},
    "cox": {"time": "time"},
    "count": {"exposure": "exposure"},
}
# The outcome, the correlation of two predictors, and the effect of their difference.
CASES = [
    *((family, 0.995, 1.2) for family in ROLES),
    ("binary", 0.93, 1.2),
    ("count", 0.93, 1.2),
    ("binary", 0.9995, 0),
]


def cohort(family, correlation, effect, n_rows, rng):
    a, gap, other, noise = rng.normal(size=(4, n_rows))
    b = a + np.sqrt(1 / correlation**2 - 1) * gap
    outcome = FAMILIES[family].simulate(effect * gap + 0.5 * (a + other), 0.3, rng)
    return pd.DataFrame({"a": a, "b": b, "other": other, "noise": noise, **outcome})


def main(cohorts=200):
    rows, rng = [], np.random.default_rng(0)
    for case in CASES:
        options = {"shapes": "linear", "quiet": True, **ROLES[case[0]]}
        best = sv.sample_models(cohort(*case, POPULATION, rng), "y", n_models=1, **options)
        best.params[:] = best.regression.fit.params
        truth = sv.explain(best, tolerance=0, confidence=False, quiet=True).values.iloc[0]
        found = pd.concat(
            sv.analyze(cohort(*case, ROWS, rng), "y", n_models=40, seed=seed, **options)
            .summary()
            .assign(truth=truth)
            .loc[["a", "b"]]
            for seed in range(int(cohorts))
        )
        needed = 2 * 1.96 * found.groupby("variable").importance.transform("std")
        rows.append(
            dict(zip(["outcome", "correlation", "effect"], case, strict=True))
            | {
                "coverage": found.truth.between(found.ci_lower, found.ci_upper).mean(),
                "width over that needed": ((found.ci_upper - found.ci_lower) / needed).median(),
            }
        )
    show(f"The two related predictors, in {cohorts} cohorts of {ROWS} rows", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
