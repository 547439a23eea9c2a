"""One model's ROC curve: its points, and DeLong's variance of its area."""

import numpy as np
from numpy.typing import ArrayLike

from shapleyvic.metrics.estimates import Estimate, Interval, checked_binary
from shapleyvic.parallel import serial_blas


@serial_blas()
def delong(y: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """The AUC with DeLong's variance. Pass two of these to `paired_test`."""
    events, values, counts = checked_binary(y, scores, weights)
    level_of, cases, controls = _tally(events, values, counts)
    n_cases, n_controls = cases.sum(), controls.sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        beaten = (np.cumsum(controls) - controls / 2) / n_controls
        beaten_by = 1 - (np.cumsum(cases) - cases / 2) / n_cases
        area = float(cases @ beaten / n_cases)
        if min(n_cases, n_controls) <= 1:
            return Estimate(area, np.full(len(events), np.nan), counts)
    as_case = (beaten - area) / np.sqrt(n_cases * (n_cases - 1))
    as_control = (beaten_by - area) / np.sqrt(n_controls * (n_controls - 1))
    return Estimate(area, np.where(events, as_case[level_of], as_control[level_of]), counts)


def auc_interval(y: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> Interval:
    """The AUC with DeLong's interval."""
    return delong(y, scores, weights).interval()


def roc_curve(
    y: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, from (0, 0) to (1, 1)."""
    _, cases, controls = _tally(*checked_binary(y, scores, weights))
    false, true = (np.append(0, np.cumsum(tally[::-1])) for tally in (controls, cases))
    return false / false[-1], true / true[-1]


def _tally(
    events: np.ndarray, scores: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's place among the distinct scores, and the events and non-events at each."""
    levels, level_of = np.unique(scores, return_inverse=True)
    cases = np.bincount(level_of, counts * events, len(levels))
    return level_of, cases, np.bincount(level_of, counts * ~events, len(levels))
