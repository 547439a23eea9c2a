"""False positives and power of the learners, for times to an event and for ordered grades.

python -m benchmarks.learner_designs MODEL COHORTS [DESIGN ...]

A cohort has 300 rows, two real effects and four nulls, all correlated at 0.5. Where a design can
mislead, the nulls go with it: they drive the censoring, or differ between clusters, strata or times
of entry. Each analysis has five refits.
"""

import sys

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import shapleyvic as sv
from benchmarks.timing import show

N_ROWS = 300
REAL, NULLS = ["strong", "weak"], ["null1", "null2", "null3", "null4"]
TIMED = {"outcome": "status", "time": "time", "event": 1}
GRADED = {"outcome": "grade", "family": "ordinal"}
# The keywords, and into how many groups the rows fall.
DESIGNS = {
    "censoring": (TIMED, 1),
    "entry": (TIMED | {"entry": "entry"}, 1),
    "strata": (TIMED | {"strata": "group"}, 10),
    "clusters": (TIMED | {"cluster": "group"}, 30),
    "weights": (TIMED | {"survey_weights": "weight"}, 1),
    "grades": (GRADED, 1),
    "grades-clusters": (GRADED | {"cluster": "group"}, 30),
}


def cohort(design, seed):
    rng, n_groups = np.random.default_rng(seed), DESIGNS[design][1]
    n = N_ROWS * (8 if design == "weights" else 1)
    x = (rng.normal(size=(n, 6)) + rng.normal(size=(n, 1))) / np.sqrt(2)
    group = np.arange(n) % n_groups
    frailty = rng.normal(0, 0.7, n_groups)[group] * (n_groups > 1)
    entry = rng.uniform(0, 2, n) * (design == "entry")
    x[:, 2:] += entry[:, None]
    if "cluster" in DESIGNS[design][0]:
        x[:, 2:4] = rng.normal(size=(n_groups, 2))[group]
    else:
        x[:, 2:] += frailty[:, None]
    linear = 0.7 * x[:, 0] + 0.35 * x[:, 1] + frailty
    # A hazard that rises with time, so that those who enter late are at higher risk.
    event = np.sqrt(entry**2 + rng.exponential(np.exp(-linear)))
    other = np.exp(-0.5 * x[:, 2:].sum(axis=1)) if design == "censoring" else 1
    end = entry + rng.exponential(2 * other, n)
    rows = pd.DataFrame(x, columns=REAL + NULLS).assign(
        status=np.where(event < end, 1, 0),
        time=np.minimum(event, end),
        entry=entry,
        group=group,
        grade=np.digitize(1.5 * linear + rng.logistic(size=n), [-1.5, 0, 1, 2.5]),
    )
    if design != "weights":
        return rows
    # Events are oversampled where a null is high, which makes it an effect unless it is weighted.
    chance = np.where((rows["status"] == 1) == (rows["null1"] > 0), 0.1875, 0.0625)
    return rows.assign(weight=1 / chance)[rng.random(n) < chance]


def rates(design, model, n_cohorts):
    keywords = DESIGNS[design][0] | {"model": model, "n_models": 5, "tolerance": 0.1, "quiet": True}
    found = pd.concat(
        sv.analyze(cohort(design, seed), predictors=REAL + NULLS, seed=seed, **keywords).summary()
        for seed in range(n_cohorts)
    )
    return {
        "design": design,
        "false positives": found.loc[NULLS, "significant"].mean(),
        "p < 0.05": (found.loc[NULLS, "p_value"] < 0.05).mean(),
        "power": found.loc[REAL, "significant"].mean(),
    }


if __name__ == "__main__":
    model, n_cohorts, *designs = sys.argv[1:]
    with threadpool_limits(1):
        table = [rates(design, model, int(n_cohorts)) for design in designs or DESIGNS]
    show(f"{model}, {n_cohorts} cohorts", table)
