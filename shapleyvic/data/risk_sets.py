"""Who is at risk at each event time, within strata and from each row's entry."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from shapleyvic.data.sample import Sample
from shapleyvic.data.units import sum_by


@dataclass(frozen=True, eq=False)
class Steps:
    """The distinct event times of each stratum, in order of stratum and then of time."""

    strata: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """The times at which these rows have events."""
        assert sample.time is not None
        has_event = sample.y * sample.weights > 0
        if sample.baselines is None:  # real numbers are much quicker to sort
            times = np.unique(sample.time[has_event])
            return cls(np.zeros(len(times), int), times.astype(float))
        keys = np.unique(_keys(strata_of(sample), sample.time)[has_event])
        return cls(keys.real.astype(int), keys.imag.copy())

    def __len__(self) -> int:
        return len(self.times)

    def until(self, strata: np.ndarray, time: np.ndarray | float) -> np.ndarray:
        """How many steps lie in earlier strata, or in these up to and including a time."""
        if not (self.strata.any() or strata.any()):  # real numbers are much quicker to search
            return _places(self.times, np.broadcast_arrays(strata, time)[1])
        return _keys(self.strata, self.times).searchsorted(_keys(strata, time), "right")

    def spans(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Each row is at risk at the steps `start:stop`: after its entry, and up to its exit."""
        assert sample.time is not None
        strata = strata_of(sample)
        entry = -np.inf if sample.entry is None else sample.entry
        return self.until(strata, entry), self.until(strata, sample.time)

    def before(self, start: np.ndarray) -> np.ndarray:
        """`start`, or 0 where it opens a stratum: the place in `totals` of what came before."""
        return np.where(np.append(np.diff(self.strata, prepend=-1) == 0, False)[start], start, 0)

    @cached_property
    def _runs(self) -> list[np.ndarray]:
        """The steps of equally long strata as matrices, so that thousands take few passes."""
        _, firsts, lengths = np.unique(self.strata, return_index=True, return_counts=True)
        return [firsts[lengths == n, None] + np.arange(n) for n in np.unique(lengths)]

    def accumulate(self, values: np.ndarray) -> np.ndarray:
        """Running sums along the last axis, which start afresh in each stratum."""
        if self.strata[0] == self.strata[-1]:
            return np.cumsum(values, axis=-1)
        sums = np.empty_like(values)
        for run in self._runs:
            sums[..., run] = np.cumsum(values.take(run, axis=-1), axis=-1)
        return sums

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The running sums after a leading 0, so that place i holds the sum up to step i − 1."""
        return np.insert(self.accumulate(values), 0, 0, axis=-1)


def strata_of(sample: Sample) -> np.ndarray:
    """Each row's stratum of the baseline hazard; 0 where there is only one."""
    return np.zeros(len(sample), int) if sample.baselines is None else sample.baselines.astype(int)


def last_times(sample: Sample, n_strata: int) -> np.ndarray:
    """Where follow-up ends in each of the first strata. The others are too small to keep."""
    assert sample.time is not None
    ends = np.zeros(n_strata + 1)
    np.maximum.at(ends, np.minimum(strata_of(sample), n_strata), sample.time)
    return ends[:n_strata]


def stratum_means(values: np.ndarray, sample: Sample) -> np.ndarray:
    """(rows, columns): the weighted mean of each column in the row's stratum."""
    codes = np.unique(strata_of(sample), return_inverse=True)[1]
    sums = sum_by(codes, sample.weights, values)
    return (sums / np.bincount(codes, sample.weights)[:, None])[codes]


def hazard_steps(sample: Sample, steps: Steps) -> np.ndarray:
    """The share of those at risk who have the event, at each of the rows' own steps."""
    (start, stop), size = steps.spans(sample), len(steps) + 1
    joined = np.bincount(start, sample.weights, size) - np.bincount(stop, sample.weights, size)
    return np.bincount(stop, sample.weights * sample.y, size)[1:] / np.cumsum(joined)[:-1]


def nelson_aalen(sample: Sample) -> np.ndarray:
    """The events expected in each row's follow-up, if no predictor mattered."""
    steps = Steps.of(sample)
    (start, stop), totals = steps.spans(sample), np.append(0, hazard_steps(sample, steps)).cumsum()
    return np.asarray(totals[stop] - totals[start])


def _places(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many of the `ordered` are at most each value. Sorted, values are found far sooner."""
    order, places = np.argsort(values, axis=None), np.empty(values.size, np.intp)
    places[order] = ordered.searchsorted(values.take(order), "right")
    return places.reshape(values.shape)


def _keys(strata: np.ndarray, time: np.ndarray | float) -> np.ndarray:
    """numpy orders complex numbers by their real part first, so these sort as pairs."""
    keys = strata.astype(complex)
    keys.imag = time
    return keys
