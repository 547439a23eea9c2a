"""Metrics of a yes or a no in a `Sample`, with limits that allow for how it was sampled.

Censoring weights count as sampling weights. They are taken as known, which widens limits a little.
"""

from dataclasses import replace

import numpy as np

from shapleyvic.data.sample import Sample
from shapleyvic.metrics.agreement import confusion, exact_interval
from shapleyvic.metrics.benefit import gains
from shapleyvic.metrics.calibration import brier, intercept_on, observed_over_expected, slope_on
from shapleyvic.metrics.estimates import UNDEFINED, Estimate, Interval
from shapleyvic.metrics.links import Link
from shapleyvic.metrics.perfect import perfect_limit
from shapleyvic.metrics.roc import delong

_ANY = (-np.inf, np.inf)


def auc(rows: Sample, scores: np.ndarray) -> Estimate:
    """The area under the ROC curve."""
    area = delong(rows.y, scores, rows.weights).under(rows)
    return replace(area, surest=perfect_limit(rows.y, rows.frequencies * (rows.weights > 0)))


def share(rows: Sample, hits: np.ndarray, among: np.ndarray) -> Interval:
    """The share of hits among some rows, with exact limits for their effective number.

    The method is Korn and Graubard's (1998); in a simple sample it is Clopper and Pearson's.
    """
    weights = rows.weights * among
    total = weights.sum()
    if rows.is_simple or not total:
        return exact_interval(weights @ hits, total)
    value = min(float(weights @ hits / total), 1.0)
    variance = rows.covariance(among * (hits - value) / total)
    # With no variance to go by, the weights alone give Kish's number.
    size = total**2 / (weights**2 / rows.frequencies).sum()
    if 1e-12 < value < 1 - 1e-12 and variance > 0:
        size = min(value * (1 - value) / variance, rows.frequencies @ (weights > 0))
    return exact_interval(value * size, size)


def rates(rows: Sample, calls: np.ndarray) -> dict[str, Interval]:
    """How well calls agree with the outcome. Kappa has limits only in a simple sample."""
    events, everyone = rows.y == 1, np.ones(len(rows), bool)
    kappa = confusion(rows.y, calls, rows.weights).kappa()
    return {
        "sensitivity": share(rows, calls, events),
        "specificity": share(rows, ~calls, ~events),
        "ppv": share(rows, events, calls),
        "npv": share(rows, ~events, ~calls),
        "accuracy": share(rows, calls == events, everyone),
        "kappa": kappa if rows.is_simple else Interval(kappa.estimate, np.nan, np.nan),
    }


def ratio_to_expected(rows: Sample, risks: np.ndarray, expected: float) -> Interval:
    """The share of events over the `expected` one: the mean risk, of censored rows too."""
    if rows.is_simple:
        return observed_over_expected(rows.y, risks, rows.weights)
    total, events = rows.weights.sum(), rows.weights @ rows.y
    if not (events and expected):
        return UNDEFINED
    influence = rows.y / events - risks / (rows.weights @ risks)
    logs = Estimate(np.log(events / total / expected), influence, rows.weights, _ANY)
    return Interval(*np.exp(logs.under(rows).interval()).tolist())


def calibration(rows: Sample, risks: np.ndarray, link: Link) -> dict[str, Interval]:
    """The calibration intercept and slope."""
    seen, scaled = rows.weights > 0, link.scaled(risks)
    events, weights = rows.y[seen] == 1, rows.weights[seen]
    intercept, slope = (
        each(link, events, scaled[seen], weights) for each in (intercept_on, slope_on)
    )
    if not rows.is_simple:
        ones = np.ones((1, len(rows)))
        if np.isfinite(shift := intercept.estimate):
            intercept = _robust(rows, link, shift, ones, scaled + shift)
        if np.isfinite(slope.estimate):
            linear = slope.estimate * scaled
            linear += intercept_on(link, events, linear[seen], weights).estimate
            slope = _robust(rows, link, slope.estimate, np.vstack([ones, scaled]), linear)
    return {"calibration_intercept": intercept, "calibration_slope": slope}


def _robust(
    rows: Sample, link: Link, value: float, design: np.ndarray, linear: np.ndarray
) -> Interval:
    """The sandwich limits of the last coefficient of a fitted regression."""
    scores, information = link.derivatives(linear, rows.y)
    covariance = np.linalg.pinv((design * (rows.weights * information)) @ design.T)
    return (
        Estimate(value, covariance[-1] @ design * scores, rows.weights, _ANY).under(rows).interval()
    )


def calibration_bins(
    rows: Sample, risks: np.ndarray, bins: int = 10
) -> tuple[np.ndarray, Interval]:
    """The mean risk and the observed rate in bins of about equal size; equal risks share a bin."""
    weights, level_of = rows.weights, np.unique(risks, return_inverse=True)[1]
    at_level = np.bincount(level_of, weights)
    bin_of = ((np.cumsum(at_level) - at_level / 2) / weights.sum() * bins).astype(int)[level_of]
    members = [bin_of == each for each in np.unique(bin_of[weights > 0])]
    means = np.array([np.average(risks[at], weights=weights[at]) for at in members])
    return means, Interval(*np.transpose([share(rows, rows.y, at) for at in members]))


def brier_score(rows: Sample, risks: np.ndarray) -> Interval:
    """The mean squared error of the risks."""
    return brier(rows.y, risks, rows.weights).under(rows).interval()


def net_benefit(rows: Sample, risks: np.ndarray, threshold: float) -> Interval:
    """Per patient, of treating those whose risk reaches the threshold."""
    gained = np.where(risks >= threshold, gains(rows.y, threshold), 0)
    value = float(np.average(gained, weights=rows.weights))
    influence = (gained - value) / rows.weights.sum()
    return Estimate(value, influence, rows.weights, _ANY).under(rows).interval()
