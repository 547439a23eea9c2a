"""Sums over the rows at risk at each event time, in one pass back through the follow-up."""

from weakref import WeakKeyDictionary

import numpy as np

from shapleyvic.compiled import jit
from shapleyvic.data.limits import MAX_ROWS, check_size
from shapleyvic.data.risk_sets import Steps
from shapleyvic.data.sample import Sample

_known: "WeakKeyDictionary[Sample, RiskSets]" = WeakKeyDictionary()


class RiskSets:
    """What a partial likelihood needs of some rows, whatever their predictors.

    `sample` has the rows in `order` of their last step, as have all other fields.
    """

    def __init__(self, sample: Sample) -> None:
        assert sample.time is not None
        self.steps = Steps.of(sample)
        start, stop = self.steps.spans(sample)
        # A row is at risk from step `start` until before `stop`. Those that never are come first.
        start, stop = self.steps.before(start) * (stop > start), stop * (stop > start)
        self.order = order = np.lexsort((sample.time, stop))
        self.sample, self.start, self.stop = sample.take(order), start[order], stop[order]
        deaths = self.sample.y * self.sample.weights
        repeats = self.sample.y * self.sample.frequencies
        check_size(repeats.sum(), MAX_ROWS, "events", "Use a sample.")
        numbers = np.arange(len(self.steps))
        self.at_risk = AtRisk(self.steps, self.start, self.stop)
        self.dead = np.flatnonzero(deaths)
        self.first_dead = np.searchsorted(self.stop[self.dead], numbers + 1)
        self.n_dead = np.add.reduceat(repeats[self.dead], self.first_dead).round().astype(int)
        self.weight_dead = np.add.reduceat(deaths[self.dead], self.first_dead)
        # One entry for each death: its step, its weight, and the share of the tied risk now gone.
        self.step = np.repeat(numbers, self.n_dead)
        self.mass = (self.weight_dead / self.n_dead)[self.step]
        earlier = np.arange(len(self.step)) - (np.cumsum(self.n_dead) - self.n_dead)[self.step]
        self.gone = earlier / self.n_dead[self.step]

    @staticmethod
    def of(sample: Sample) -> "RiskSets":
        """They are kept while the sample is: a search fits hundreds of models to the same rows."""
        if (sets := _known.get(sample)) is None:
            sets = _known[sample] = RiskSets(sample)
        return sets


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
