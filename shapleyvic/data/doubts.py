"""Leaving a column out on a guess, which is harmless only if it says nothing of the outcome."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from shapleyvic.data.columns import Column, as_floats, pick, read_column, unboxed
from shapleyvic.data.groupings import Companions
from shapleyvic.data.identifiers import fixed_within, numbers_patients, words_of
from shapleyvic.data.risk_sets import nelson_aalen
from shapleyvic.data.sample import Sample
from shapleyvic.data.screening import (
    FOLLOW_UP,
    GROUP_CODES,
    IDENTIFIER,
    MAYBE_FOLLOW_UP,
    MAYBE_IDENTIFIER,
    TWO_NUMBERS,
    Guess,
    screen,
)
from shapleyvic.errors import DataError
from shapleyvic.notes import Names, Note

_LEVEL = 0.05  # the level at which a variable is called significant
_MOST_LISTED = 8
# Cohen's kappa with the follow-up time. Two endpoints share the time of everyone who had neither
# event, which is half of `survival::rotterdam`; a baseline value agrees only by chance.
_SAME_TIME = 0.25
_ENTRY_NAME = re.compile(
    r"t? ?start( ?time)?|(age |time )?(at )?ent(ry|er)( time| age)?|t(ime)? ?0"
)


@dataclass(frozen=True, eq=False)
class Doubt:
    """A column that may be no predictor: why, and how to use it if it is one.

    `values` are its numbers, or codes if it `is_factor`, in the rows that have an outcome.
    `otherwise` is a template of a `Note`. A factor that `may_be_number` has its numbers as codes.
    """

    name: str
    why: Note
    otherwise: str
    values: np.ndarray
    is_factor: bool
    may_be_number: bool = False

    @property
    def remedy(self) -> Note:
        return Note("remedy", self.otherwise)


def left_out(name: str, why: str, /, **parts: object) -> Note:
    """The note that a column is no predictor. `why` is a template, of which "it" is the subject."""
    return Note("left out", "Left out {name}: it " + why + ".", name=Names.of(name), **parts)


def non_predictors(
    frame: pd.DataFrame,
    unnamed: list[str],
    wanted: Collection[str],
    rows: Sample,
    has_events: bool,
    notes: list[Note],
) -> set[str]:
    """The columns to leave out, among those that the user did not name and that are not wanted."""
    guesses = {name: screen(pick(frame, name)) for name in unnamed if name not in wanted}
    if not has_events:  # a measurement does not end follow-up, as an event does
        guesses |= {name: None for name, x in guesses.items() if x in (FOLLOW_UP, MAYBE_FOLLOW_UP)}
    for name in (name for name, guess in guesses.items() if not (guess and guess.sure)):
        _check_not_time(pick(frame, name), rows)
    whole, unguessed = Companions(frame), [name for name, guess in guesses.items() if not guess]
    guesses |= {x: IDENTIFIER for x in unguessed if numbers_patients(pick(frame, x), whole)}
    others = Companions(frame, [name for name in unnamed if not guesses.get(name)])
    doubts = []
    for name, guess in guesses.items():
        series = pick(frame, name)
        if guess and guess.sure:
            notes.append(left_out(name, "looks like {what}", what=guess.what))
        elif guess:
            why = Note("looks like", "looks like {what}", what=guess.what)
            doubts.append(Doubt(name, why, guess.otherwise, *_coded(series, guess, rows)))
        elif fixed := fixed_within(series, others):
            # As a factor it would take the place of those columns, a treatment perhaps.
            text = "looks like labels of patients or groups, each with one value of {fixed:3}"
            why = Note("looks like", text, fixed=Names.of(fixed))
            keep = "To use it as a factor, in place of what it fixes, list it in `categorical`"
            labels = unboxed(series.iloc[rows.positions])
            is_number = labels.dtype.kind in "iuf"
            if is_number:
                keep += "; as a number, in `predictors`"
            values = as_floats(labels) if is_number else _codes(labels)
            doubts.append(Doubt(name, why, keep, values, True, is_number))
    leave_out(doubts, rows, notes)
    return {name for name, guess in guesses.items() if guess} | {doubt.name for doubt in doubts}


def _check_not_time(series: pd.Series, rows: Sample) -> None:
    """Ask about a column that looks like the time of another endpoint, or of entry."""
    if rows.time is None:
        return
    try:
        values = read_column(series, categorical=False).values[rows.positions]
    except (DataError, TypeError):  # it holds no numbers
        return
    same = np.mean(values == rows.time)
    if same > _SAME_TIME:
        shares = (pd.Series(x).value_counts() / len(x) for x in (values, rows.time))
        chance = pd.Series.mul(*shares).sum()
        if same - chance > _SAME_TIME * (1 - chance):
            raise DataError(
                f"{series.name!r} equals the follow-up time in {same:.0%} of the rows, so it looks "
                "like the time of another event, which gives the outcome away. Set exclude to it "
                "and to that event's own column. If it is known at baseline, set predictors to "
                "the columns to use."
            )
    is_entry = rows.entry is None and _ENTRY_NAME.fullmatch(words_of(series.name))
    if is_entry and (values > 0).any() and np.mean(values <= rows.time) > 0.99:
        raise DataError(
            f"{series.name!r} looks like the time from which each row is at risk. If so, set entry "
            "to it. Otherwise set predictors to the columns to use, or set exclude to it."
        )


def tick_boxes(columns: Iterable[Column]) -> list[Doubt]:
    """The constant columns whose blanks may be a "no"."""
    why = Note("constant", "is constant where it is filled in")
    return [
        Doubt(x.name, why, "If a blank means no, write that in", np.isnan(x.values) * 1.0, True)
        for x in columns
        if x.is_tick_box
    ]


def _coded(series: pd.Series, guess: Guess, rows: Sample) -> tuple[np.ndarray, bool]:
    """What a doubtful column would be as a predictor, and whether that is a factor."""
    series = series.iloc[rows.positions]
    if guess == TWO_NUMBERS:
        series = series.astype(str).str.partition("/")[0]
    numbers = pd.to_numeric(series.astype(object), errors="coerce")
    # Numbers that repeat as an identifier's do have no order.
    repeats = guess == MAYBE_IDENTIFIER and series.nunique() <= series.count() / 2
    if repeats or guess == GROUP_CODES or numbers.count() < series.count() / 2:
        return _codes(series), True
    return as_floats(numbers), False


def _codes(series: pd.Series) -> np.ndarray:
    return np.where(series.isna(), np.nan, pd.factorize(series)[0])


def leave_out(doubts: list[Doubt], rows: Sample, notes: list[Note]) -> None:
    """Note each column as left out, or ask about all those that are related to the outcome."""
    if not doubts:
        return
    rows = replace(rows, sampling_weights=None)  # uneven ones would make chance look like a link
    response = _response(rows)
    related = [doubt for doubt in doubts if _is_related(doubt, response, rows.weights)]
    if related:
        questions = [f"{x.name!r} {x.why}. {x.remedy}." for x in related[:_MOST_LISTED]]
        if others := related[_MOST_LISTED:]:
            questions.append(f"Also in doubt: {', '.join(repr(x.name) for x in others)}.")
        subject, them = ("It is", "it") if len(related) == 1 else ("They are", "them")
        raise DataError(
            f"{' '.join(questions)} {subject} related to the outcome, so the choice matters. "
            f"To go on without {them}, list {them} in exclude."
        )
    notes += [left_out(x.name, "{why}. {remedy}", why=x.why, remedy=x.remedy) for x in doubts]


def _response(rows: Sample) -> np.ndarray:
    """The outcome's ranks or, for a time to event, its log-rank scores."""
    if rows.time is None:
        return _ranks(rows.y, rows.weights)
    return np.asarray(rows.y - nelson_aalen(rows))


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    at = np.unique(values, return_inverse=True)[1]
    counts = np.bincount(at, weights)
    return np.asarray((np.cumsum(counts) - counts / 2)[at])


def _is_related(doubt: Doubt, response: np.ndarray, weights: np.ndarray) -> bool:
    """A test between many levels would miss a plain trend, so a possible number takes both."""
    readings = [doubt, replace(doubt, is_factor=False)] if doubt.may_be_number else [doubt]
    return any(_p_value(each, response, weights) < _LEVEL for each in readings)


def _p_value(doubt: Doubt, response: np.ndarray, weights: np.ndarray) -> float:
    """The F test of a trend over a number's ranks, or of differences between a factor's levels."""
    seen = ~np.isnan(doubt.values)
    values, response, weights = doubt.values[seen], response[seen], weights[seen]
    if not len(values) or np.ptp(values) == 0 or np.ptp(response) == 0:
        return 1.0
    response = response - np.average(response, weights=weights)
    if doubt.is_factor:
        codes = pd.factorize(values)[0]
        terms = codes.max()
        explained = np.sum(
            np.bincount(codes, weights * response) ** 2 / np.bincount(codes, weights)
        )
    else:
        ranks = _ranks(values, weights) - weights.sum() / 2
        terms = 1
        explained = (weights @ (ranks * response)) ** 2 / (weights @ ranks**2)
    spare = weights.sum() - terms - 1
    if spare < 2:  # three points often lie on a line
        return 1.0
    unexplained = max(1 - explained / (weights @ response**2), 0)
    return float(special.betainc(spare / 2, terms / 2, unexplained))
