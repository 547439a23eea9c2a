"""Whether each variable's hazard ratio stays the same over time."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from shapleyvic.data.design import Design
from shapleyvic.data.risk_sets import Steps, hazard_steps
from shapleyvic.data.sample import Sample
from shapleyvic.families.cox import PartialLikelihood
from shapleyvic.models.covariance import hotelling
from shapleyvic.notes import Names, Note

OVERALL = "(overall)"
_LEVEL = 0.05
_NO_INFORMATION = 1e-9  # of a term's own; less is rounding, as when all events share one time


def check_hazards(design: Design, params: np.ndarray) -> pd.DataFrame:
    """Score tests for slopes that change with time, as R's `cox.zph` (Grambsch and Therneau 1994).

    Time is on the Kaplan-Meier scale, so that a few late events do not decide the answer.
    """
    likelihood = PartialLikelihood(design)
    clock = _share_failed(design.sample, likelihood.steps.times)
    timed = likelihood.emphasising(clock)
    score, information = likelihood.derivatives(params)
    timed_score, shared = timed.derivatives(params)
    # What the constant slopes can take up is removed from the score and from its variance.
    taken_up = np.linalg.pinv(information, hermitian=True) @ shared
    timed_score -= score @ taken_up
    sample, freedom = likelihood.design.sample, np.inf
    if _needs_sandwich(sample):
        scores = timed.row_scores(params) - likelihood.row_scores(params) @ taken_up
        variance, freedom = sample.covariance(scores), sample.freedom
    else:
        variance = likelihood.emphasising(clock**2).derivatives(params)[1] - shared @ taken_up
    scale = np.sqrt(np.maximum(np.diag(information), 1e-300))
    timed_score, variance = timed_score / scale, variance / np.outer(scale, scale)

    def test(span: np.ndarray) -> tuple[float, int, float]:
        sizes, directions = np.linalg.eigh(variance[np.ix_(span, span)])
        known = sizes > _NO_INFORMATION
        statistic = float(np.sum((timed_score[span] @ directions[:, known]) ** 2 / sizes[known]))
        count = int(known.sum())
        if not 0 < count <= freedom:
            return statistic, count, np.nan
        if np.isinf(freedom):
            return statistic, count, chdtrc(count, statistic)
        return statistic, count, hotelling(statistic, count, freedom)

    spans = {name: design.columns_of([name]) for name in design.variables}
    spans[OVERALL] = np.arange(len(params))
    index = pd.Index(list(spans), name="variable")
    table = pd.DataFrame(map(test, spans.values()), index, ["chi_squared", "df", "p_value"])
    return table.assign(
        violated=[*_holm(table["p_value"].to_numpy()[:-1]), table["p_value"].iloc[-1] < _LEVEL]
    )


def hazard_notes(design: Design, params: np.ndarray) -> list[Note]:
    """Name the variables whose hazards are not proportional, or say if the whole test fails."""
    if design.time is None or not design.variables:
        return []
    table = check_hazards(design, params)
    tests, overall = table.iloc[:-1], table.iloc[-1]
    names = tests[tests["violated"]].sort_values("p_value").index
    advice = (
        "so what is shown is an average over the follow-up. A factor can go in `strata`; otherwise "
        "analyse early and late follow-up apart."
    )
    if len(names):
        text = "Hazards are not proportional for {names}: the hazard ratio changes with time, "
        return [Note("not proportional", text + advice, names=Names.of(names))]
    if overall["violated"]:
        text = (
            "Hazards are not proportional in the model as a whole (p = {p_value:.2g}), though no "
            "one variable stands out. Hazard ratios change with time, "
        )
        return [Note("not proportional overall", text + advice, p_value=float(overall["p_value"]))]
    return []


def _needs_sandwich(sample: Sample) -> bool:
    """Start-stop rows of a patient who has one event at most are as good as independent."""
    if sample.sampling_weights is not None or sample.clusters is None:
        return sample.sampling_weights is not None
    with_event = sample.clusters[sample.y > 0]
    return len(np.unique(with_event)) < len(with_event)


def _share_failed(sample: Sample, times: np.ndarray) -> np.ndarray:
    """One minus the Kaplan-Meier curve of all strata together, just before each time."""
    pooled = replace(sample, baselines=None, sampling_weights=None)
    steps = Steps.of(pooled)
    surviving = np.append(1, np.cumprod(1 - hazard_steps(pooled, steps)))
    return np.clip(1 - surviving[steps.times.searchsorted(times)], 0, 1)


def _holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's rejections: with proportional hazards, any alarm comes at most one time in twenty."""
    order = np.argsort(p_values)
    passed = p_values[order] * np.arange(len(order), 0, -1) < _LEVEL
    return np.logical_and.accumulate(passed)[order.argsort()]
