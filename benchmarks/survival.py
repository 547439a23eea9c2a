"""What strata, late entry and competing events cost, beside a plain Cox analysis of the same rows.

`python -m benchmarks.survival`
"""

from functools import partial

import shapleyvic as sv
from benchmarks.timing import measure, show
from shapleyvic.simulation.follow_up import FOLLOW_UPS


def main() -> None:
    rows = []
    for design, (_, own) in FOLLOW_UPS.items():
        for n_rows in (1000, 10_000):
            scenario = sv.simulation.Scenario(design, n_rows, family="cox", follow_up=design)
            data, keywords = scenario.generate(), scenario.keywords
            plain = {name: value for name, value in keywords.items() if name not in own}
            analyze = partial(sv.analyze, data, quiet=True)
            without = measure(
                partial(analyze, **plain | {"event": 1, "cluster": False}), 1, n_rows == 1000
            )
            analysis = measure(partial(analyze, **keywords), 1, n_rows == 1000)
            risks = measure(
                partial(analysis.value.predict, data.drop(columns="entry", errors="ignore"), 0.3),
                1,
                False,
            )
            rows.append(
                {
                    "design": design,
                    "rows": len(data),
                    "plain": without.cpu,
                    "with the design": analysis.cpu,
                    "ratio": analysis.cpu / without.cpu,
                    "risks": risks.cpu,
                }
            )
    show("CPU seconds of sv.analyze, and of every row's risk by a horizon", rows)


if __name__ == "__main__":
    main()
