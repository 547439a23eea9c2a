"""A time-to-event model's baseline hazards, and the absolute risks that follow from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shapleyvic.data.cuts import round_step

_BLOCK_CELLS = 65_536  # a block of patients by event times stays in the processor's cache
_LARGEST_LOG = 300.0  # sums and products of such hazards stay finite


@dataclass(frozen=True, eq=False)
class Hazard:
    """One cause's Cox model: its working `slopes`, and its baseline's step at each event time.

    The baseline is that of a patient with the training rows' mean values. Its steps are in order
    of their `strata`, and then of their `times`.
    """

    slopes: np.ndarray
    strata: np.ndarray
    times: np.ndarray
    log_steps: np.ndarray

    def of_first(self, n_strata: int) -> Self:
        """The hazard in the strata whose codes are below a number."""
        kept = self.strata < n_strata
        return type(self)(self.slopes, self.strata[kept], self.times[kept], self.log_steps[kept])

    def steps(self, stratum: int, horizon: float) -> tuple[np.ndarray, np.ndarray]:
        """A stratum's event times up to a horizon, and the baseline's step at each."""
        first, stop = self.strata.searchsorted([stratum, stratum + 1])
        kept = slice(first, first + self.times[first:stop].searchsorted(horizon, "right"))
        return self.times[kept], _exp(self.log_steps[kept])

    def median_time(self, stratum: int) -> float:
        """When a stratum's baseline survival falls to a half; infinite if it never does."""
        times, steps = self.steps(stratum, np.inf)
        return float(np.append(times, np.inf)[steps.cumsum().searchsorted(np.log(2))])


@dataclass(frozen=True, eq=False)
class Baseline:
    """The hazards of the event and of each `competing` cause, and each stratum's last time."""

    event: Hazard
    competing: tuple[Hazard, ...]
    ends: np.ndarray

    @property
    def usual_horizon(self) -> float:
        """A round time within the first half of every stratum's follow-up; 0 if there is none.

        It is not past the median time to the event, beyond which risks crowd towards 100%.
        """
        followed = np.flatnonzero(self.ends > 0)
        if not len(followed):
            return 0.0
        median = np.median([self.event.median_time(stratum) for stratum in followed.tolist()])
        return float(round_step(min(self.ends[followed].min() / 2, median or np.inf)))

    def of_member(self, slopes: np.ndarray, shifts: np.ndarray) -> Self:
        """With other slopes for the event, and its log baseline moved in each stratum."""
        log_steps = self.event.log_steps + shifts[self.event.strata]
        return replace(self, event=replace(self.event, slopes=slopes, log_steps=log_steps))

    def risks(self, x: np.ndarray, strata: np.ndarray | None, horizon: float) -> np.ndarray:
        """Each row's probability of the event by a horizon, from a working design."""
        unmoved = np.zeros((1, len(self.ends)))
        return self.risks_of(self.event.slopes[None], unmoved, x, strata, horizon)[:, 0]

    def risks_of(
        self,
        slopes: np.ndarray,
        shifts: np.ndarray,
        x: np.ndarray,
        strata: np.ndarray | None,
        horizon: float,
    ) -> np.ndarray:
        """(rows, models) of risks, for several models that are each as in `of_member`."""
        risks = np.empty((len(x), len(slopes)))
        codes = np.zeros(len(x), int) if strata is None else strata.astype(int)
        order = np.argsort(codes, kind="stable")
        present, firsts = np.unique(codes[order], return_index=True)
        for stratum, rows in zip(present, np.split(order, firsts)[1:], strict=True):
            relative = _exp(x[rows] @ slopes.T + shifts[:, stratum])
            if self.competing:
                risks[rows] = self._incidence(x[rows], relative, stratum, horizon)
            else:
                total = self.event.steps(stratum, horizon)[1].sum()
                risks[rows] = -np.expm1(-relative * total)
        return risks

    def all_causes(
        self, slopes: np.ndarray, x: np.ndarray, strata: np.ndarray | None, horizon: float
    ) -> np.ndarray:
        """(rows, models): the cumulative hazard of any event, given other slopes for this one."""
        present, at = np.unique(np.zeros(len(x)) if strata is None else strata, return_inverse=True)

        def cumulative(cause: Hazard, its_slopes: np.ndarray) -> np.ndarray:
            totals = np.array([cause.steps(stratum, horizon)[1].sum() for stratum in present])
            return _exp(x @ its_slopes.T) * totals[at, None]

        rivals = (cumulative(cause, cause.slopes[None]) for cause in self.competing)
        return sum(rivals, cumulative(self.event, slopes))

    def _incidence(
        self, x: np.ndarray, relative: np.ndarray, stratum: int, horizon: float
    ) -> np.ndarray:
        """At each event time: still free of all causes, then leaving, and by this cause.

        This is the Aalen-Johansen estimate in the exponential form of R's `survfit`, which stays
        within 0 and 1 however high a patient's hazards are.
        """
        times, steps = self.event.steps(stratum, horizon)
        earlier, now = [np.cumsum(steps) - steps], [steps]
        for cause in self.competing:
            own_times, own_steps = cause.steps(stratum, horizon)
            totals = np.append(0, np.cumsum(own_steps))
            earlier.append(totals[own_times.searchsorted(times)])
            now.append(totals[own_times.searchsorted(times, "right")] - earlier[-1])
        before, during = np.array(earlier), np.array(now)
        rivals = _exp(x @ np.array([cause.slopes for cause in self.competing]).T)
        own, n_models = relative.ravel(), relative.shape[1]
        risks, size = np.empty(len(own)), max(1, _BLOCK_CELLS // max(len(times), 1))
        for start in range(0, len(own), size):
            cells = np.arange(start, min(start + size, len(own)))
            rates = -np.column_stack([own[cells], rivals[cells // n_models]])
            leaving = np.minimum(rates @ during, -1e-300)
            risks[cells] = own[cells] * (
                (np.exp(rates @ before) * np.expm1(leaving) / leaving) @ steps
            )
        return np.minimum(risks, 1).reshape(relative.shape)


def _exp(logs: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(logs, _LARGEST_LOG))
