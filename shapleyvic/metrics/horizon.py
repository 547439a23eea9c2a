"""A time to an event, seen as a yes or a no at one horizon."""

from dataclasses import replace

import numpy as np

from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError


def known_by(rows: Sample, horizon: float) -> tuple[np.ndarray, np.ndarray]:
    """Who had the event by the horizon, and each row's inverse probability of being seen so long.

    A row that was censored earlier gets 0, and hands its weight on to those still followed. A
    competing event counts as no event. The weighted share of events is the Aalen-Johansen risk.
    Censoring is taken to be unrelated to the predictors.
    """
    assert rows.time is not None
    time, weights = rows.time, rows.weights
    if time.max() < horizon:
        raise DataError(
            f"horizon is {horizon:g}, but nobody in these rows is followed past {time.max():g}. "
            "Choose an earlier one, in the units of the follow-up time."
        )
    if rows.entry is not None and rows.entry.any():
        raise DataError(
            "Risks by a horizon can be judged only in patients who are followed from time 0, and "
            "these rows enter later. Leave horizon out, or give rows that start at 0."
        )
    has_ended = rows.y > 0 if rows.competing is None else (rows.y > 0) | (rows.competing > 0)
    ended = has_ended & (time <= horizon)
    times, step = np.unique(time[ended], return_inverse=True)
    at_risk = weight_from(time, weights, times)
    hazards = np.bincount(step, weights[ended], len(times)) / at_risk
    survival = np.cumprod(np.append(1.0, np.maximum(1 - hazards, 0)))
    shares = np.zeros(len(time))
    shares[ended] = (survival[:-1] / at_risk)[step]
    free = ~ended & (time >= horizon)
    if free.any():
        shares[free] = survival[-1] / weights[free].sum()
    return (ended & (rows.y > 0)).astype(float), shares * weights.sum()


def at_horizon(rows: Sample, horizon: float | None, groups: np.ndarray | None = None) -> Sample:
    """The same rows with a yes or a no as their outcome, and weights that allow for censoring.

    Given each row's group, censoring may differ between groups. A group that nobody follows for
    long enough gets no weight. Without a horizon, the rows are returned as they are.
    """
    if horizon is None:
        return rows
    y, factors = known_by(rows, horizon)
    for group in np.unique(groups) if groups is not None else ():
        own = rows.take(at := np.flatnonzero(groups == group))
        assert own.time is not None
        factors[at] = known_by(own, horizon)[1] if own.time.max() >= horizon else 0
    sampled = 1.0 if rows.sampling_weights is None else rows.sampling_weights
    untimed = replace(rows, time=None, entry=None, baselines=None, competing=None)
    return replace(untimed, y=y, sampling_weights=factors * sampled)


def weight_from(values: np.ndarray, weights: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The weight of the rows whose value is at or above each of some rising limits."""
    between = np.bincount(limits.searchsorted(values, "right"), weights, len(limits) + 1)
    return np.cumsum(between[::-1])[::-1][1:]
