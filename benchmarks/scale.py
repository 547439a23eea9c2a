"""Large tables beside a statsmodels fit, growth with size, and the public tables at defaults.

`python -m benchmarks.scale large` runs one part; the others are `public`, `growth` and `largest`.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import shapleyvic as sv
from benchmarks.main_job import outcomes
from benchmarks.timing import PUBLIC_DATA, measure, show

TABLES = {
    "heart_failure.csv": ("DEATH_EVENT", {"exclude": "time"}),
    "cleveland_heart.csv": ("num", {"event": [1, 2, 3, 4]}),
    "pima_diabetes.csv": ("Outcome", {}),
    "stroke.csv": ("stroke", {}),
    "compas.csv": ("y", {"exclude": "train_test"}),
    "support2.csv.gz": ("hospdead", {"exclude": [
        "death", "d.time", "slos", "sfdm2", "charges", "totcst", "totmcst", "avtisst", "dnr",
        "dnrday", "sps", "aps", "surv2m", "surv6m", "prg2m", "prg6m",
    ]}),
    # A group of its own keeps each of these codes of hospitals in the model, as a number.
    "gusto.csv.gz": ("day30", {"groups": {"grpl": ["grpl"], "grps": ["grps"]}}),
    "brfss_2020_heart.csv.gz": ("HeartDisease", {}),
}  # fmt: skip
# OrderedModel and PHReg would take minutes, so they get this many rows. Their time is scaled up in
# proportion, which flatters them: PHReg's grows faster than the rows.
SLOW_PEER_ROWS = 30_000


def widened(n_rows, n_variables):
    """The paper's cohort, with the further variables taken from independent copies of it."""
    copies = [sv.examples.paper_cohort(n_rows, seed) for seed in range(n_variables // 20)]
    extra = [copy.drop(columns="y").add_suffix(f"_{at}") for at, copy in enumerate(copies[1:])]
    return pd.concat([copies[0], *extra], axis=1)


def growth():
    rows = []
    for what, sizes in {
        "rows": [(30_000, 20, 250), (300_000, 20, 250)],
        "variables": [(30_000, 20, 250), (30_000, 200, 250)],
        "models": [(30_000, 20, 1000), (30_000, 20, 10_000)],
    }.items():
        times = []
        for n_rows, n_variables, n_models in sizes:
            table = widened(n_rows, n_variables)
            times.append(
                measure(
                    lambda t=table, n=n_models: sv.analyze(t, "y", n_models=n, quiet=True), 1
                ).cpu
            )
        figures = {
            "small CPU s": times[0],
            "large CPU s": times[1],
            "ratio": np.divide(*times[::-1]),
        }
        rows.append({"10 times the": what, "from": sizes[0], **figures})
    show("Growth; sizes are (rows, variables, models)", rows)


def statsmodels_fit(table, outcome, roles):
    """One fit with straight lines, from the table as it stands."""
    x = pd.get_dummies(table.drop(columns=[outcome, "t"], errors="ignore"), drop_first=True)
    x, y, family = x.astype(float), table[outcome], roles.get("family")
    if "time" in roles:
        return sm.PHReg(table.t, x, y, ties="efron").fit()
    if family == "ordinal":
        return OrderedModel(y, x, distr="logit").fit(method="bfgs", disp=False)
    if y.dtype.kind == "f":
        return sm.OLS(y, sm.add_constant(x)).fit()
    model = {"count": sm.Poisson, "nominal": sm.MNLogit}.get(family, sm.Logit)
    return model(y if family else y == y.max(), sm.add_constant(x)).fit(disp=False)


def peer_seconds(table, outcome, roles):
    """The CPU seconds of that fit, and the rows that it was timed on."""
    is_slow = roles.get("family") == "ordinal" or "time" in roles
    timed = table[:SLOW_PEER_ROWS] if is_slow else table
    fit = partial(statsmodels_fit, timed, outcome, roles)
    return measure(fit, 1 if is_slow else 3, False).cpu * len(table) / len(timed), len(timed)


def large():
    cohort, rng = sv.examples.paper_cohort(300_000), np.random.default_rng(0)
    kinds = outcomes(cohort, 0)
    names = ["binary", "continuous", "count", "four classes", "ordinal logit", "Cox, 38% events"]
    cases = {name: (kinds[name][0], "y", kinds[name][1]) for name in names}
    rare = cohort.assign(y=cohort.y * (rng.random(len(cohort)) < 0.01))
    rare["ward"] = rng.choice(list("abcd"), len(rare), p=[0.6, 0.39, 0.009, 0.001])
    cases["rare events and levels"] = rare, "y", {}
    classes, roles = kinds["four classes, one rare"] = kinds["four classes"]
    is_kept = (classes.y < 3) | (np.random.default_rng(5).random(len(classes)) < 0.002)
    cases["four classes, one rare"] = classes.assign(y=classes.y.where(is_kept, 2)), "y", roles
    if (path := PUBLIC_DATA / "brfss_2020_heart.csv.gz").exists():
        cases["BRFSS"] = sv.read_table(path), "HeartDisease", {}
    rows = []
    for name, (table, outcome, roles) in cases.items():
        # Enough rows to compile what only large tables use.
        sv.analyze(kinds.get(name, (cohort,))[0][:30_000], "y", quiet=True, **roles)
        seconds, n_timed = peer_seconds(table, outcome, roles)
        row = {"table": name, "statsmodels s": seconds, "timed on rows": n_timed}
        for shapes in ("linear", "auto"):
            call = partial(sv.analyze, table, outcome, shapes=shapes, quiet=True, **roles)
            timing = measure(call, 1, False)
            row |= {f"{shapes} s": timing.cpu, f"{shapes} fits": timing.cpu / row["statsmodels s"]}
        rows.append(row | {"error": f"{timing.value.error:.2%}"})
    show("300,000 rows or more: CPU seconds, and as many statsmodels fits", rows)
    print("A statsmodels fit that was timed on fewer rows is scaled up in proportion to all rows.")


def one_table(name):
    sv.analyze(sv.examples.paper_cohort(12_000), "y", n_models=50, quiet=True)
    outcome, roles = TABLES.get(name, ("y", {}))
    table = sv.read_table(PUBLIC_DATA / name) if name in TABLES else sv.examples.paper_cohort(name)
    timing = measure(lambda: sv.analyze(table, outcome, quiet=True, **roles), 1, warm_up=False)
    return {
        "table": name,
        "rows": len(table),
        "variables": timing.value.values.shape[1],
        "wall s": timing.wall,
        "CPU s": timing.cpu,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "error": f"{timing.value.error:.2%}",
    }


def in_fresh_processes(names):
    """So that each one's peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        show("sv.analyze with default settings", list(pool.map(one_table, names)))


PARTS = {
    "public": lambda: in_fresh_processes([x for x in TABLES if (PUBLIC_DATA / x).exists()]),
    "large": large,
    "growth": growth,
    "largest": lambda: in_fresh_processes([5_000_000]),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
