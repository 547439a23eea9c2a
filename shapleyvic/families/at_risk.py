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
        own_step = self.stop[self.dead] - 1
        self.tied = StepSums(len(numbers), self.dead, np.ones(len(own_step)), own_step, own_step)
        first_dead = np.searchsorted(self.stop[self.dead], numbers + 1)
        self.n_dead = np.add.reduceat(repeats[self.dead], first_dead).round().astype(int)
        self.weight_dead = np.add.reduceat(deaths[self.dead], first_dead)
        # One entry for each death: its step, its weight, and the share of the tied risk now gone.
        self.step = np.repeat(numbers, self.n_dead)
        self.mass = (self.weight_dead / self.n_dead)[self.step]
        earlier = np.arange(len(self.step)) - (np.cumsum(self.n_dead) - self.n_dead)[self.step]
        self.gone = earlier / self.n_dead[self.step]
        self.has_ties = len(self.step) > len(numbers)

    @staticmethod
    def of(sample: Sample) -> "RiskSets":
        """They are kept while the sample is: a search fits hundreds of models to the same rows."""
        if (sets := _known.get(sample)) is None:
            sets = _known[sample] = RiskSets(sample)
        return sets


class StepSums:
    """Sums at each step, to which rows are added or from which they are taken, in a given order."""

    def __init__(
        self, n_steps: int, row: np.ndarray, sign: np.ndarray, step: np.ndarray, group: np.ndarray
    ) -> None:
        """Each array has an entry for each change. The sum starts anew with each group."""
        self._n_steps, self._sign = n_steps, sign
        self._row, self._step = row.astype(np.uint32), step.astype(np.uint32)
        self._goes_on = np.diff(group, prepend=-1) == 0

    def sums(self, values: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """Along the last axis of `values`, each row times its factor if there are any."""
        signed = self._sign if factors is None else self._sign * factors.take(self._row)
        series = np.ascontiguousarray(np.atleast_2d(values), dtype=float)
        sums = np.zeros((len(series), self._n_steps))
        _add_up(series, signed, self._row, self._step, self._goes_on, sums)
        return sums.reshape(*values.shape[:-1], self._n_steps)


class AtRisk(StepSums):
    """The order in which rows join the risk set and leave it, going back from the last step."""

    def __init__(self, steps: Steps, start: np.ndarray, stop: np.ndarray) -> None:
        """A row is at risk at the steps `start:stop`; `start` is 0 for the whole of its stratum."""
        joining, leaving = np.flatnonzero(stop), np.flatnonzero(start)
        step = np.append(start[leaving], stop[joining]) - 1
        order = np.argsort(step, kind="stable")[::-1]
        row, sign = np.append(leaving, joining)[order], np.where(order < len(leaving), -1.0, 1.0)
        super().__init__(len(steps), row, sign, step[order], steps.strata[step[order]])


@jit
def _add_up(
    series: np.ndarray,
    factors: np.ndarray,
    rows: np.ndarray,
    steps: np.ndarray,
    goes_on: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Four series at a time, for each addition must wait for the one before it."""
    last = len(series) - 1
    for i in range(0, len(series), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = 0.0
        for change in range(len(rows)):
            if not goes_on[change]:
                a = b = c = d = 0.0
            factor, row, step = factors[change], rows[change], steps[change]
            a, b = a + factor * series[i, row], b + factor * series[j, row]
            c, d = c + factor * series[k, row], d + factor * series[m, row]
            # A step's last change leaves its sum.
            sums[i, step], sums[j, step], sums[k, step], sums[m, step] = a, b, c, d
