"""What an analyst should hear about a fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.thinning import Thinning
from shapleyvic.families import family_of, likelihood_of
from shapleyvic.metrics import auc
from shapleyvic.models.fitting import Fit
from shapleyvic.models.proportional_hazards import hazard_notes
from shapleyvic.notes import Names, Note

_FEW_EVENTS = 10  # for each coefficient
_LEAST_FREEDOM = 3  # below it, a 95% interval is over three standard errors each way
_OVERDISPERSED = 1.5  # Poisson's own errors would be a fifth too small
_ROWS_FOR_LEAKS = 20_000  # they give an AUC near 1 to three digits
_LEAK_AUC = 0.95
_LEAK_R_SQUARED = 0.95
_unread = ContextVar("unread", default=False)


@contextmanager
def without_fit_notes() -> Iterator[None]:
    """Skip the checks on fits whose notes nobody reads. They take a seventh of a resample."""
    token = _unread.set(True)
    try:
        yield
    finally:
        _unread.reset(token)


def fit_notes(design: Design, fit: Fit) -> list[Note]:
    """Notes on separation, on a thin sample, on probable leakage and on proportional hazards."""
    notes: list[Note] = []
    if _unread.get():
        return notes
    if fit.separated:
        template = (
            "Some values of {names} predict the outcome perfectly (separation), so the fit uses "
            "{penalty}."
        )
        notes.append(Note("separation", template, names=Names(fit.separated), penalty=fit.penalty))
    if fit.sandwich is not None:
        sizes = np.diff(design.slope_starts)
        freedom = fit.sandwich.freedom[len(fit.params) - design.n_slopes + design.slope_starts[:-1]]
        if thin := list(np.array(design.variables)[freedom - sizes + 1 < _LEAST_FREEDOM]):
            template = (
                "Very few {units} inform {names}, so a test can hardly find an effect there. Merge "
                "rare levels if there are any."
            )
            rows = "rows" if design.sample.is_simple else "rows of any weight"
            units = rows if design.sample.clusters is None else "clusters"
            notes.append(Note("few units", template, units=units, names=Names.of(thin)))
    if fit.sandwich is not None and not likelihood_of(design).needs_sandwich:
        template = (
            "The outcome scatters more for some patients than for others (heteroscedasticity). "
            "Intervals and tests allow for that."
        )
        notes.append(Note("uneven scatter", template))
    if design.outcome.is_count and fit.dispersion > _OVERDISPERSED:
        template = (
            "The counts vary {times:,.1f} times as much as Poisson's would (overdispersion). "
            "Intervals and tests allow for that."
        )
        notes.append(Note("overdispersion", template, times=fit.dispersion))
    count, what = design.n_rows, "rows"
    if design.n_events is not None:
        count, what = design.n_events, "events"
        if design.time is None and count > design.n_rows / 2:
            count, what = design.n_rows - count, "non-events"
    elif (size := family_of(design.outcome).effective_size(design.sample)) < count:
        count, what = size, "events"
    n_slopes = design.n_slopes
    if count < _FEW_EVENTS * n_slopes:
        template = (
            "There are few {what} per coefficient ({count:,} for {n_slopes}). Expect wide "
            "intervals; fewer predictors or merged levels would narrow them."
        )
        notes.append(Note("few events", template, what=what, count=count, n_slopes=n_slopes))
    template = (
        "{name} predicts the outcome almost perfectly on its own, which suggests leakage. Leave "
        "it out if it was recorded after baseline, or helped to define the outcome."
    )
    notes += [Note("leakage", template, name=Names.of(name)) for name in _leaks(design, count)]
    return notes + ([] if fit.separated else hazard_notes(design, fit.params))


def _leaks(design: Design, count: int) -> list[str]:
    """The variables that predict the outcome almost perfectly on their own."""
    if len(design.y) > 3 * _ROWS_FOR_LEAKS:
        design = Thinning(design, np.ones((1, design.n_slopes))).to(_ROWS_FOR_LEAKS)
    share = design.weights / design.weights.sum()
    y = design.y_columns - share @ design.y_columns
    if design.outcome.is_unordered:  # the reference class can be given away like any other
        y = np.column_stack([y, y.sum(axis=1)])
    ranked = None if design.time is None else design.time.argsort().argsort() / len(y)
    variance, leaks = share @ y**2, []
    for name, start, stop in zip(design.variables, design.starts, design.starts[1:], strict=False):
        if count < 5 * (stop - start + 1):
            continue
        x = design.x[:, start:stop] - share @ design.x[:, start:stop]
        weighted = x.T * share
        to_slopes = np.linalg.pinv(weighted @ x) @ weighted
        fitted = x @ (to_slopes @ y)
        if design.n_events is None:
            leak = (share @ fitted**2 > _LEAK_R_SQUARED * variance).any()
        else:
            leak = auc(design.y, fitted[:, 0], design.weights) > _LEAK_AUC
        if ranked is not None and not leak:
            earliness = -x @ (to_slopes @ ranked)
            leak = family_of(design.outcome).performance(design.sample, earliness) > _LEAK_AUC
        if leak:
            leaks.append(name)
    return leaks
