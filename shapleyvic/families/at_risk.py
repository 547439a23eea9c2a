"""Sums over the rows at risk at each event time, in one pass back through the follow-up."""

import numpy as np

from shapleyvic.compiled import jit
from shapleyvic.data.risk_sets import Steps


class AtRisk:
    """The order in which rows join the risk set and leave it, going back from the last step."""

    def __init__(self, steps: Steps, start: np.ndarray, stop: np.ndarray) -> None:
        """A row is at risk at the steps `start:stop`; `start` is 0 for the whole of its stratum."""
        joining, leaving = np.flatnonzero(stop), np.flatnonzero(start)
        step = np.append(start[leaving], stop[joining]) - 1
        order = np.argsort(step, kind="stable")[::-1]
        self._n_steps, self._step = len(steps), step[order].astype(np.uint32)
        self._row = np.append(leaving, joining)[order].astype(np.uint32)
        self._sign = np.where(order < len(leaving), -1.0, 1.0)
        self._opens_stratum = np.diff(steps.strata[self._step], prepend=-1) != 0

    def sums(self, values: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """Along the last axis of `values`, each row times its factor if there are any."""
        signed = self._sign if factors is None else self._sign * factors.take(self._row)
        series = np.ascontiguousarray(np.atleast_2d(values), dtype=float)
        sums = np.zeros((len(series), self._n_steps))
        _add_up(series, signed, self._row, self._step, self._opens_stratum, sums)
        return sums.reshape(*values.shape[:-1], self._n_steps)


@jit
def _add_up(
    series: np.ndarray,
    factors: np.ndarray,
    rows: np.ndarray,
    steps: np.ndarray,
    opens_stratum: np.ndarray,
    sums: np.ndarray,
) -> None:
    for each in range(len(series)):
        total = 0.0
        for change in range(len(rows)):
            if opens_stratum[change]:
                total = 0.0
            total += factors[change] * series[each, rows[change]]
            sums[each, steps[change]] = total  # a step's last change leaves its sum
