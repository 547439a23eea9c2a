"""From a Cox model's rows to its baseline, and the checks before any risk at a horizon."""

from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from shapleyvic.data.columns import pick, read_column
from shapleyvic.data.design import Design
from shapleyvic.data.disclosure import MIN_PATIENTS
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.risk_sets import last_times, strata_of
from shapleyvic.errors import DataError, listing, rows_text
from shapleyvic.families.baseline import Baseline
from shapleyvic.families.cox import PartialLikelihood
from shapleyvic.models.fitting import best_params
from shapleyvic.notes import Names, Note
from shapleyvic.parallel import serial_blas


@serial_blas()
def fit_baseline(design: Design, slopes: np.ndarray) -> Baseline:
    """The baseline under these slopes, and a model of each competing cause on the same terms."""
    sample, size, rivals = design.sample, design.outcome.n_strata, []
    if sample.competing is not None:
        for cause in np.unique(sample.competing[sample.competing > 0]):
            ended = replace(sample, y=(sample.competing == cause).astype(float))
            likelihood = PartialLikelihood(replace(design, sample=ended))
            rivals.append(likelihood.hazard(best_params(likelihood)).of_first(size))
    event = PartialLikelihood(design).hazard(slopes).of_first(size)
    return Baseline(event, tuple(rivals), last_times(sample, size))


@serial_blas()
def baseline_shifts(design: Design, optimum: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(models, strata): the log multiple of the optimum's baseline that suits each other model.

    With it, a model expects as many events in the training rows as the optimum does. Whole
    baselines of many models could not be saved: together they would give away patients' values.
    For the same reason, a stratum with very few events takes the multiple of all the rows.
    """
    likelihood, sample = PartialLikelihood(design), design.sample
    rows = np.flatnonzero(likelihood.exposed(sample))
    offsets = likelihood.log_exposure(optimum[None], sample)[0, rows] + np.log(sample.weights[rows])
    x, size = design.x[rows], design.outcome.n_strata
    strata = np.minimum(strata_of(sample), size)
    enough = np.bincount(strata, sample.y * sample.frequencies, size)[:size] >= MIN_PATIENTS

    def log_expected(slopes: np.ndarray) -> np.ndarray:
        logs = x @ slopes + offsets
        total = logsumexp(logs)
        shares = np.bincount(strata[rows], np.exp(logs - total), size)[:size]
        return total + np.log(np.where(enough, np.maximum(shares, 1e-300), 1))

    return log_expected(optimum) - np.array([log_expected(slopes) for slopes in members])


def require_follow_up(outcome: Outcome) -> None:
    """Refuse an outcome that has no risk by a time."""
    if outcome.time is None:
        raise DataError("Only a time-to-event outcome takes times or a horizon. Leave it out.")
    outcome.require_censoring()


def check_horizon(
    outcome: Outcome, baseline: Baseline, horizon: object, strata: np.ndarray | None = None
) -> float:
    """A time within the follow-up of the training rows, and of these strata if given."""
    if not isinstance(horizon, Real) or isinstance(horizon, bool) or not float(horizon) >= 0:
        raise DataError(
            f"A horizon must be one number within the follow-up, in the units of {outcome.time!r}, "
            f"not {horizon!r}."
        )
    time = float(horizon)
    unknown = 0 if strata is None else int(np.sum((strata < 0) | (strata >= len(baseline.ends))))
    if unknown or not len(baseline.ends):
        raise DataError(
            f"A risk needs each row's stratum of {listing(outcome.strata)}, and one with at least "
            f"{MIN_PATIENTS} training patients. It is blank, new or smaller in "
            f"{rows_text(unknown) if unknown else 'all rows'}. Leave those out, or merge the small "
            "strata and fit again."
        )
    if time > baseline.ends.max():
        raise DataError(
            f"A horizon of {time:g} is past the follow-up: {outcome.time!r} ends at "
            f"{baseline.ends.max():g}. Choose one within the follow-up."
        )
    if strata is not None and len(short := strata[baseline.ends[strata] < time]):
        names = [", ".join(outcome.stratum_levels[at]) for at in np.unique(short)]
        raise DataError(
            f"A horizon of {time:g} is past the follow-up in the strata {listing(names)} of "
            f"{listing(outcome.strata)}. Choose one up to {baseline.ends[short].min():g}, or leave "
            "out their rows."
        )
    return time


def entry_notes(outcome: Outcome, frame: pd.DataFrame) -> list[Note]:
    """Say that risks start with the clock, if some of these rows start later."""
    if outcome.entry is None or outcome.entry not in frame:
        return []
    late = read_column(pick(frame, outcome.entry), categorical=False).values > 0
    template = (
        "Risks run from the start of follow-up, not from each row's {entry}, and suppose that "
        "its values hold throughout."
    )
    return [Note("from the start", template, entry=Names.of(outcome.entry))] if late.any() else []
