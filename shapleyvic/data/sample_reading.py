"""Reading a `Sample` from a table: the rows that have an outcome, and what each counts for."""

import numpy as np
import pandas as pd

from shapleyvic.data.columns import pick, read_column
from shapleyvic.data.follow_up import with_follow_up
from shapleyvic.data.limits import MAX_COUNT
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.sampling_plan import SIMPLE, SamplingPlan
from shapleyvic.data.screening import stray_outcome_notes
from shapleyvic.errors import DataError, listing, rows_text
from shapleyvic.notes import Names, Note

# Losing a tenth more of the censored rows than of the events raises the odds of an event by 11%.
_UNEVEN_LOSS = 0.1
_FEWEST_LOST = 5  # fewer are stray blanks


def usable_rows(
    frame: pd.DataFrame,
    outcome: Outcome,
    weights: str | None,
    notes: list[Note],
    plan: SamplingPlan = SIMPLE,
) -> Sample:
    """The rows with an outcome and a weight above zero, sampled as the `plan` says."""
    rows = Sample(
        np.arange(len(frame)),
        outcome.encode(frame),
        outcome.follow_up(frame),
        np.ones(len(frame)) if weights is None else frequencies(pick(frame, weights)),
    )
    unknown = np.isnan(rows.y if rows.time is None else rows.y + rows.time)
    names = {"outcome": Names.of(outcome.name)}
    if outcome.time:
        names["time"] = Names.of(outcome.time)
    needed = Note("needed", "{outcome} or {time}" if outcome.time else "{outcome}", **names)
    if rows.weights[unknown].any():
        lost = rows_text(rows.weights[unknown].sum())
        notes.append(
            Note("no outcome", "Left out {rows} with no {needed}.", rows=lost, needed=needed)
        )
    if not rows.weights[~unknown].any():
        raise DataError(f"No row has a value for {needed}. Give rows with an outcome.")
    if rows.time is not None:
        _check_lost_times(rows.y, np.isnan(rows.time), rows.weights, outcome)
    rows = rows.take(np.flatnonzero(~unknown & (rows.weights > 0)))
    if outcome.is_number:
        notes += stray_outcome_notes(outcome.name, rows.y, rows.frequencies)
    rows = with_follow_up(frame, outcome, rows, notes)
    return plan.within(frame, notes).applied(frame, rows, notes)


def _check_lost_times(
    events: np.ndarray, untimed: np.ndarray, weights: np.ndarray, outcome: Outcome
) -> None:
    """Refuse to leave out rows with no time where that goes with the outcome, which biases."""
    totals = np.array([weights[events == status].sum() for status in (0, 1)])
    lost = np.array([weights[(events == status) & untimed].sum() for status in (0, 1)])
    shares = lost / np.maximum(totals, 1)
    worse = int(shares.argmax())
    overall = lost.sum() / totals.sum()
    chance = 2 * np.sqrt(overall * (1 - overall) * (1 / np.maximum(totals, 1)).sum())  # two SEs
    uneven = np.ptp(shares) > max(_UNEVEN_LOSS, chance) and lost[worse] >= _FEWEST_LOST
    if totals.all() and (uneven or shares[worse] == 1):
        raise DataError(
            f"{outcome.time!r} is missing in {lost[0]:,.0f} of {totals[0]:,.0f} censored rows and "
            f"{lost[1]:,.0f} of {totals[1]:,.0f} with an event, so leaving them out would bias "
            "the model. Give a censored row the time of its last follow-up, and an event its own "
            "time, or remove those rows yourself."
        )


def frequencies(series: pd.Series) -> np.ndarray:
    weights = read_column(series, categorical=False).values
    if not ((weights >= 0) & (weights % 1 == 0)).all():
        raise DataError(
            f"Weights {series.name!r} must be whole numbers from 0, none missing: they count "
            "repeats of a row. For survey or propensity weights, use survey_weights."
        )
    if weights.sum() > MAX_COUNT:
        raise DataError(
            f"Weights {series.name!r} add up to {weights.sum():.3g} rows, past the limit of "
            f"{MAX_COUNT:,}. They count repeats of a row. For survey weights, use survey_weights."
        )
    return weights


def drop_incomplete(
    sample: Sample, complete: np.ndarray, incomplete: list[str], notes: list[Note]
) -> Sample:
    """Keep the complete rows, and say how many went."""
    if not len(complete):
        raise DataError(
            f"No row is complete in {listing(incomplete)}. Set missing to 'fill', or leave out the "
            "emptiest columns."
        )
    lost = sample.frequencies.sum() - sample.frequencies[complete].sum()
    text = "Left out {rows} of {total:,.0f} with a missing value in {names}."
    total, names = float(sample.n_rows), Names.of(incomplete)
    notes.append(Note("incomplete rows", text, rows=rows_text(lost), total=total, names=names))
    return sample.take(complete)


def check_outcome_varies(outcome: Outcome, sample: Sample) -> None:
    """Refuse rows to which no model of the outcome can be fitted."""
    if sample.time is not None:
        if not sample.y.any():
            raise DataError(f"Outcome {outcome.name!r} has no event. Check event, or add rows.")
    elif sample.y.min() == sample.y.max():
        raise DataError(
            f"Outcome {outcome.name!r} has one class only in the {rows_text(sample.n_rows)} "
            "used. Check event, or add rows with another outcome."
        )
    elif outcome.has_classes:
        absent = [level for code, level in enumerate(outcome.levels) if code not in sample.y]
        if absent:
            raise DataError(
                f"No row is left with {outcome.name!r} at {listing(absent)}. Merge that level "
                "with its neighbour."
            )
