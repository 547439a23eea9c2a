"""Coverage and width of the confidence interval among near repeats, against a known truth.

`python -m benchmarks.interval_truth [COHORTS]`
"""

import sys

import numpy as np
import pandas as pd

import shapleyvic as sv
from benchmarks.timing import show
from shapleyvic.families import FAMILIES

POPULATION = 400_000
COUNT_SCALE, MEAN_EXPOSURE = 0.5, 1.75  # as in `Count.simulate`
ROLES = {
    "binary": {},
    "ordinal": {"family": "ordinal"},
    "cox": {"time": "time"},
    "count": {"exposure": "exposure"},
}
# The outcome, the correlation of two predictors, the effect of their difference, and the rows.
CASES = [
    *((family, 0.995, 1.2, 300) for family in ROLES),
    ("count", 0.995, 1.2, 3000),
    ("binary", 0.93, 1.2, 300),
    ("count", 0.93, 1.2, 300),
    ("binary", 0.9995, 0, 300),
]


def cohort(family, correlation, effect, n_rows, rng):
    a, gap, other, noise = rng.normal(size=(4, n_rows))
    b = a + np.sqrt(1 / correlation**2 - 1) * gap
    outcome = FAMILIES[family].simulate(effect * gap + 0.5 * (a + other), 0.3, rng)
    return pd.DataFrame({"a": a, "b": b, "other": other, "noise": noise, **outcome})


def true_values(case, options, rng):
    """A count's are worked out, since even in a huge table they hang on its farthest rows."""
    family, correlation, effect = case
    if family == "count":
        gap = np.sqrt(1 / correlation**2 - 1)
        covariance = np.array([[1, 1, 0], [1, 1 + gap**2, 0], [0, 0, 1]])
        slopes = COUNT_SCALE * np.array([0.5 - effect / gap, effect / gap, 0.5])
        halves = slopes * (covariance @ slopes) / 2
        return pd.Series(MEAN_EXPOSURE * np.exp(halves.sum()) * halves, ["a", "b", "other"])
    best = sv.sample_models(cohort(*case, POPULATION, rng), "y", n_models=1, **options)
    best.params[:] = best.regression.fit.params
    return sv.explain(best, tolerance=0, confidence=False, quiet=True).values.iloc[0]


def main(cohorts=200):
    rows, rng = [], np.random.default_rng(0)
    for *case, n_rows in CASES:
        options = {"shapes": "linear", "quiet": True, **ROLES[case[0]]}
        truth = true_values(case, options, rng)
        found = pd.concat(
            sv.analyze(cohort(*case, n_rows, rng), "y", n_models=40, seed=seed, **options)
            .summary()
            .assign(truth=truth)
            .loc[["a", "b"]]
            for seed in range(int(cohorts))
        )
        needed = 2 * 1.96 * found.groupby("variable").importance.transform("std")
        rows.append(
            dict(zip(["outcome", "correlation", "effect"], case, strict=True))
            | {
                "rows": n_rows,
                "coverage": found.truth.between(found.ci_lower, found.ci_upper).mean(),
                "width over that needed": ((found.ci_upper - found.ci_lower) / needed).median(),
            }
        )
    show(f"The two related predictors, in {cohorts} cohorts", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
