"""Breslow's baseline hazard under any log hazard ratios, and the partial likelihood by row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from shapleyvic.data.risk_sets import Steps
from shapleyvic.data.sample import Sample
from shapleyvic.families.at_risk import AtRisk

_MOST_LOG_HAZARD = 50.0  # of a centred score; sums and products of such hazards stay finite


def hazard_ratios(logs: np.ndarray) -> np.ndarray:
    """The exponentials of log hazard ratios, which an outlier cannot make 0 or infinite."""
    return np.exp(logs.clip(-_MOST_LOG_HAZARD, _MOST_LOG_HAZARD))


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Who is at risk at each event of a sample. `hazards` are (rows, models) hazard ratios."""

    sample: Sample

    @cached_property
    def _steps(self) -> Steps:
        return Steps.of(self.sample)

    @cached_property
    def _spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's places in `Steps.totals` at its entry and its exit; 0 if it meets no event."""
        start, stop = self._steps.spans(self.sample)
        return self._steps.before(start) * (stop > start), stop * (stop > start)

    @cached_property
    def _at_risk(self) -> AtRisk:
        return AtRisk(self._steps, *self._spans)

    @cached_property
    def _ended(self) -> csr_array:
        """(steps, rows): the weight of each event."""
        events = self.sample.weights * self.sample.y
        places = self._spans[1], np.arange(len(events))
        return csr_array((events, places), (len(self._steps) + 1, len(events)))[1:]

    def _jumps(self, hazards: np.ndarray) -> np.ndarray:
        """(models, steps): the baseline's step at each event time."""
        ended, at_risk = self._ended, self._at_risk.sums(hazards.T, self.sample.weights)
        # With late entry, rounding could take away even those who have the event.
        return np.asarray(ended.sum(axis=1) / np.maximum(at_risk, (ended @ hazards).T))

    def exposures(self, hazards: np.ndarray) -> np.ndarray:
        """(rows, models): the baseline hazard, summed over each row's follow-up."""
        jumps, (start, stop) = self._jumps(hazards), self._spans
        totals, last = self._steps.totals(jumps), np.insert(jumps, 0, 0, axis=1)[:, stop]
        return np.maximum(totals[:, stop] - totals[:, start], last).T

    def losses(self, hazards: np.ndarray) -> np.ndarray:
        """(rows, models) parts of minus the log partial likelihood, with Breslow's ties.

        Each includes the row's part in the others' risk sets, so that their spread gives the
        sampling error of their sum (Lin and Wei 1989).
        """
        y, own_jumps = self.sample.y[:, None], self._jumps(hazards)[:, self._spans[1] - 1].T
        return self.exposures(hazards) * hazards - y * (1 + np.log(own_jumps * hazards))


@dataclass(frozen=True, eq=False)
class FollowUp:
    """All the rows, with a log hazard ratio for each from a model that has not seen it.

    A fold is judged within the risk sets of all the rows, since its own may be very small.
    """

    risk_sets: RiskSets
    scores: np.ndarray

    def exposures(self, rows: np.ndarray, hazards: np.ndarray) -> np.ndarray:
        """As for `RiskSets`, of some rows that have these hazard ratios in place of their own."""
        return self.risk_sets.exposures(self._among_all(rows, hazards))[rows]

    def losses(self, rows: np.ndarray, hazards: np.ndarray) -> np.ndarray:
        """As for `RiskSets`, in the same way."""
        return self.risk_sets.losses(self._among_all(rows, hazards))[rows]

    def _among_all(self, rows: np.ndarray, hazards: np.ndarray) -> np.ndarray:
        everyone = hazard_ratios(self.scores)[:, None].repeat(hazards.shape[1], axis=1)
        everyone[rows] = hazards
        return everyone
