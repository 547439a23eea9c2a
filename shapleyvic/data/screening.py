"""Columns that are no predictors (identifiers, dates, free text), and numbers that are codes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shapleyvic.data.columns import as_floats, unboxed
from shapleyvic.data.groupings import some_of
from shapleyvic.data.identifiers import is_identifier, may_be_identifier, words_of
from shapleyvic.data.limits import MAX_LEVELS
from shapleyvic.data.recordings import holds_series
from shapleyvic.data.spellings import DATE, MEASUREMENT
from shapleyvic.notes import Names, Note

_FOLLOW_UP_NAME = re.compile(
    r"(follow ?up|fu|surv(ival)?|os|event|death|d) ?(time|days|months|years)"
    r"|follow ?up|(time|days|months|years) ?to ?(event|death)"
)
_DATE_NAME = re.compile(r"\b(dob|dod|dt|datetime|timestamp)\b|date\d*\b|\bdate")
_OCCASION_NAME = re.compile(
    r"\b(born|birth|admi(t|tted|ssion)|discharged?|visit|seen|surgery|diagnos(is|ed)|death|died"
    r"|enrol\w*|randomi[sz]ed|onset|entry|start|end)\b"
)
_AMOUNT_NAME = re.compile(r"\b(age|days|cost|charges?|weight|wt|income|count|since|to)\b")
# Names of things that have no order. Years of "school" and stays in "hospital" are amounts.
_UNORDERED_NAME = re.compile(
    r"(race|ethnic(ity| group)?|religion|marital( status)?|occupation|blood (group|type)"
    r"|(study )?(site|cent(re|er))|inst(itution)?|provider|stratum|cluster"
    r"|region|district|county|province|country|city|village)( ?(no|nr|num|number|code))?"
    r"|(hospital|clinic|ward|practice|prov) ?(no|nr|num|number|code)"
)
# Excel counts days from 1900. Births fall from 1910 on, and clinical dates from 1990, to 2050.
_SERIAL_1910, _SERIAL_1990, _SERIAL_2050 = 3654, 32874, 54789
_FEW_VALUES = 12
_FEW_LABELS = 10
_HIGH_CODES = (9, 88, 99, 888, 999, 999.9, 8888, 9999, 99999, 999999)
_LOW_CODES = (-1, -8, -9, -88, -99, -999, -9999)


@dataclass(frozen=True)
class Guess:
    """What a column looks like. A guess that is not `sure` says how to use it after all.

    `otherwise` is a template of a `Note`.
    """

    what: str
    otherwise: str = ""

    @property
    def sure(self) -> bool:
        return not self.otherwise


IDENTIFIER, DATES = Guess("an identifier"), Guess("dates")
MAYBE_IDENTIFIER = Guess(
    "an identifier",
    "If it is a predictor, list it in `predictors`, or in `categorical` if it holds labels",
)
MAYBE_DATES = Guess("dates, as a spreadsheet numbers them", "If not, list it in `predictors`")
FOLLOW_UP = Guess("follow-up time, which gives an outcome away")
MAYBE_FOLLOW_UP = Guess(
    FOLLOW_UP.what,
    "For a Cox model, set `time` to it. If it is known at baseline, list it in `predictors`",
)
GROUP_CODES = Guess("codes of groups", "To use them as a factor, list it in `categorical`")
TWO_NUMBERS = Guess("two numbers in one cell", "To use them, give each a column")


def screen(series: pd.Series) -> Guess | None:
    """What a column looks like, if not a predictor."""
    if holds_series(series):
        return Guess("lists or series")
    series = unboxed(series)
    if series.dtype.kind == "M":
        return DATES
    if series.dtype.kind in "bmc":
        return None
    if is_identifier(series):
        return IDENTIFIER
    guess = _screen_numbers(series) if series.dtype.kind in "iuf" else _screen_text(series)
    if guess or may_be_identifier(series):
        return guess or MAYBE_IDENTIFIER
    return GROUP_CODES if _count_codes(series) > _FEW_VALUES else None


def holds_few_codes(series: pd.Series) -> bool:
    """Whether a few whole numbers stand for labels in no order, as under `race` or `centre`."""
    return 2 < _count_codes(unboxed(series)) <= _FEW_VALUES


def _count_codes(series: pd.Series) -> int:
    if series.dtype.kind not in "iuf" or not _UNORDERED_NAME.fullmatch(words_of(series.name)):
        return 0
    values = series.dropna().to_numpy(float)
    return len(np.unique(values)) if (values == np.rint(values)).all() else 0


def _screen_text(series: pd.Series) -> Guess | None:
    present = series.dropna()
    if len(present) and isinstance(present.iloc[0], list | dict | set | np.ndarray):
        return Guess("lists")
    try:
        distinct = pd.Index(present.unique())
    except TypeError:
        return Guess("lists")
    sample = [str(value).strip() for value in some_of(distinct)]
    if sample and np.mean([bool(DATE.match(text)) for text in sample]) > 0.8:
        return DATES
    if len(distinct) <= _FEW_LABELS:
        return None
    if all(text.isdecimal() for text in sample):
        return screen(pd.to_numeric(present.astype(str), "coerce"))
    if np.mean([bool(re.fullmatch(MEASUREMENT, x)) for x in sample]) > 0.5:
        return None  # numbers typed as text
    if np.mean([bool(re.fullmatch(r"\d+ ?/ ?\d+", x)) for x in sample]) > 0.5:
        return TWO_NUMBERS if len(distinct) > min(MAX_LEVELS, len(present) / 10) else None
    if len(distinct) > len(present) / 2:
        return Guess("free text") if np.mean([" " in x for x in sample]) > 0.5 else IDENTIFIER
    if len(distinct) > MAX_LEVELS:
        what = f"labels, but has {len(distinct):,} of them, past the limit of {MAX_LEVELS}"
        return Guess(what, "To use it, merge its rare labels")
    return None


def _screen_numbers(series: pd.Series) -> Guess | None:
    values = as_floats(series)
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return None
    name, low, high = words_of(series.name), values.min(), values.max()
    # A "time" with few values is more likely the number of a visit.
    is_time = name == "time" or _FOLLOW_UP_NAME.fullmatch(name)
    if is_time and low >= 0 and len(np.unique(values)) > _FEW_VALUES:
        return MAYBE_FOLLOW_UP if name == "time" else FOLLOW_UP
    if high < _SERIAL_1910 or high - low <= 1:
        return None
    whole = (values == np.rint(values)).all()
    if whole and low >= 19000101 and high <= 21001231 and (values % 10000 <= 1231).all():
        return DATES
    if _AMOUNT_NAME.search(name):
        return None
    if _DATE_NAME.search(name):
        return DATES
    # A few mistyped dates must not hide the rest.
    early, late = np.quantile(values, [0.02, 0.98])
    if late > _SERIAL_2050 or early < _SERIAL_1910:
        return None
    if _OCCASION_NAME.search(name):
        return DATES if early >= _SERIAL_1990 else MAYBE_DATES
    return MAYBE_DATES if whole and early >= _SERIAL_1990 else None


def few_codes_note(name: str, as_labels: bool) -> Note:
    """How a column that `holds_few_codes` was read, and how to read it the other way."""
    if as_labels:
        text = (
            "The numbers in {name} are read as labels in no order. If they are amounts, list it "
            "in `predictors`."
        )
        return Note("codes", text, name=Names.of(name))
    text = (
        "The numbers in {name} are used as amounts. If they are labels, list it in `categorical`."
    )
    return Note("codes as amounts", text, name=Names.of(name))


def code_notes(name: str, values: np.ndarray) -> list[Note]:
    """Call out a number such as 999 that lies further from the others than they spread."""
    notes = []
    ends = (np.fmax.reduce(values), _HIGH_CODES), (np.fmin.reduce(values), _LOW_CODES)
    for end, codes in ends:
        if end in codes and len(rest := _left_behind(end, values)):
            notes.append(
                Note(
                    "missing code",
                    "{name:bare}: {code:g} is far from its other values ({low:g} to {high:g}) "
                    "and is used as a number. If it stands for unknown, make it missing.",
                    name=Names.of(name),
                    code=float(end),
                    low=float(rest.min()),
                    high=float(rest.max()),
                )
            )
    return notes


def stray_outcome_notes(name: str, values: np.ndarray, frequencies: np.ndarray) -> list[Note]:
    """As `code_notes`; or else call out one row that holds most of an outcome's variance."""
    if notes := code_notes(name, values):
        return notes
    squares = frequencies * (values - np.average(values, weights=frequencies)) ** 2
    row = squares.argmax()
    is_dominant = frequencies[row] <= 1 and squares[row] > squares.sum() / 2
    if not is_dominant or not len(_left_behind(values[row], values)):
        return []
    text = (
        "One value of {name} is so far from the others that it makes up {share:.0%} of their "
        "variance, and it can sway every result. Check that it is no mistake."
    )
    share = float(squares[row] / squares.sum())
    return [Note("stray outcome", text, name=Names.of(name), share=share)]


def _left_behind(end: float, values: np.ndarray) -> np.ndarray:
    """The other values, if this one lies further from them than they spread; or else none."""
    rest = values[(values != end) & ~np.isnan(values)]
    return rest if len(rest) and 0 < np.ptp(rest) < np.abs(rest - end).min() else rest[:0]
