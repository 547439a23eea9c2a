"""A bootstrap and a validation on one dask worker process, and on two. Keep the machine quiet.

"Here" is the CPU time of this process, with the scheduler, which takes a share of the two cores.
"""

import sys
import warnings
from functools import partial

from distributed import Client, LocalCluster

import shapleyvic as sv
from benchmarks.features import ward
from benchmarks.timing import measure, show


def main(n_rows: int = 2_000) -> None:
    warnings.simplefilter("ignore", sv.DataNote)
    result = sv.analyze(ward(n_rows), "died")
    jobs = {
        "`bootstrap`": (partial(sv.simulation.bootstrap, result), 40),
        "`validate`, with backward selection": (partial(sv.validate, sv.backward(result)), 200),
    }
    timings = {}
    for count in (1, 2):
        local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with LocalCluster(n_workers=count, **local) as cluster, Client(cluster):
            for name, (call, repeats) in jobs.items():
                call(repeats=max(repeats // 20, 2 * count))  # Each worker imports and loads code.
                timings[name, count] = measure(partial(call, repeats=repeats), 1, warm_up=False)
    rows = [
        {
            "Job": name,
            "Repeats": repeats,
            "One worker, s": round(one.wall, 1),
            "Two, s": round(two.wall, 1),
            "Times as fast": round(one.wall / two.wall, 2),
            "Here, CPU s": round(two.cpu, 2),
            "Same numbers": one.value.summary().equals(two.value.summary()),
        }
        for name, (_, repeats) in jobs.items()
        for one, two in [(timings[name, 1], timings[name, 2])]
    ]
    show(f"Wall time on {n_rows:,} rows and 12 predictors (target: 1.7 times)", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
