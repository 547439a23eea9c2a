"""Columns that identify patients or rows, known by their names and by their values."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from shapleyvic.data.columns import as_floats, pick, unboxed
from shapleyvic.data.groupings import (
    FEWEST_LABELS,
    NEARLY_UNIQUE,
    NO_LABELS,
    Companions,
    Labels,
    codes_of,
)
from shapleyvic.data.spellings import DATE, MISSING_SPELLINGS, label_of

# The patterns match a name's words in lower case, with one space between them.
_NUMBER = r"(id|identifier|no|nr|nbr|num|number|key|code)"
_PERSON = r"(patient|u?subject|u?subj|participant|person|respondent)"
_MAYBE_PERSON = (
    r"(pat|pt|p|sub|individual|child|infant|baby|mother|woman|donor|member|client|student"
    r"|volunteer|resident|animal|mouse|rat|case|chart|record|study|account|hospital)"
)
_PATIENT_NUMBER = re.compile(
    rf"(\w+ )?{_PERSON} ?({_NUMBER}|name)|{_NUMBER} ?{_PERSON}|(pat|pt|sub) ?(id|no|num|name)"
    rf"|(\w+ )?(mrn|seqn|ssn)|(nhs|medical ?record|social ?security)( ?{_NUMBER})?|full ?name"
)
_PATIENT = re.compile(rf"{_PERSON}|id|identifier|uuid|{_NUMBER} (no|nr|num|number|code)|idn[or]")
# PT is also a clotting time, and "child" a count.
_MAYBE_PATIENT = re.compile(rf"{_MAYBE_PERSON}( ?{_NUMBER})?|[esu]id|id ?(code|num)|name")
_PERSONAL = re.compile(r"(\w+ )?((first|last|given|family|sur|fore) ?name|initials|e ?mail)")
_LABEL = re.compile(r"(.* )?(id|uuid|identifier)|id .*|\w*(stay|patient)id")
_ROW_NUMBER = re.compile(
    r"unnamed \d+|rownames|(encounter|admission|sample|serial|screening|randomi[sz]ation|accession)"
    rf" ?{_NUMBER}|seq ?{_NUMBER}"
)
# "Cell number" is a count, and "index" may be a score.
_MAYBE_ROW = re.compile(
    rf"(.* )?{_NUMBER}|x|line|index|row|obs|encounter|admission|sample|serial|visit ?{_NUMBER}"
)
_QUANTITY = re.compile(
    r"\b(year|yr|quarter|month|week|day|hour|minute|time|period|age|dose|score|count|rank)s?\d*\b"
    r"|^t$|(cen|quan|pc)tile"
)
_GROUP = re.compile(
    r"\b(site|cent(re|er)|hospital|clinic|ward|unit|practice|school|state|country|county|region"
    r"|district|city|province|diagnos[ie]s|icd|drg|drug|procedure|occupation|industry|specialty)"
)
_UNIT = re.compile(
    rf"(.* )?({_MAYBE_PERSON}|{_NUMBER}|family|household|litter|pair|cluster|class|town|village)"
    r" ?(id)?"
)
_OCCASION = re.compile(r"\b(visit|wave|session|round|cycle|occasion|order|position)s?\d*\b")
_CENTRE = re.compile(r"\b(site|cent(re|er)|hospital|clinic|study|trial)")
_TRAIT = re.compile(r"\b(sex|gender|male|female)\b")
_DATED = re.compile(f"{DATE.pattern}.*", DATE.flags)
# More values than a list of arms, stages or categories usually has.
_MANY_LABELS = 20
_SOME_LABELS = 10
_MOST_VISITS = 50  # on average; groups larger than that are seldom one patient's rows
_YEARS = (1800, 2100)
# As "P017", "Ann Lee" and "Lee, Ann" are.
_PERSONAL_LABEL = re.compile(r".*\d.*|[A-Z][\w.'-]*,?( [A-Z][\w.'-]*){1,2}")
_FEWEST_ROWS_EACH = 1.5  # With fewer repeats, another column could stay fixed by luck.
_FEW_ROWS_EACH = 10  # the usual least for estimating one coefficient
_LONGEST_SCALE = 101  # Marks from 0 to 100 can be as evenly spread as patients' numbers.


def patient_column(frame: pd.DataFrame, predictors: Collection[str] = ()) -> str | None:
    """The column that identifies patients, if some of them have several rows.

    A column is known by its name and values. Failing that, it is one with many labels within
    which another column never varies, as sex does not, unless it is among a model's `predictors`.

    Returns:
        The column's name, or None if each row seems to be another patient.

    Example:
        >>> patient_column(pd.DataFrame({"MRN": [71, 71, 85, 85, 93], "sbp": 120}))
        'MRN'
    """
    columns = sorted((unboxed(x) for _, x in frame.items()), key=lambda x: name_order(x.name))
    named = [series for series in columns if identifies_patients(series)]
    # Beside an "id", a "case_id" numbers matched sets.
    named = [x for x in named if not _is_vague(words_of(x.name))] or named
    # "patient_id" outranks "id", which may number the visits or the families.
    named.sort(key=lambda series: not re.search(_PERSON, words_of(series.name)))
    for series in named:
        labels = Labels.of(series)
        # Two patients may share a name, but not a number.
        if not labels.nearly_unique if "name" in words_of(series.name) else labels.rows_each > 1:
            return str(series.name)
    companions = Companions(frame)
    for series in [] if named else columns:
        if str(series.name) in predictors or _GROUP.search(words_of(series.name)):
            continue
        labels = _group_labels(series)
        many = labels.count >= _MANY_LABELS and labels.rows_each <= _MOST_VISITS
        is_fixing = many and _fixed_by(labels, series.name, companions)
        if is_fixing or numbers_patients(series, companions):
            return str(series.name)
    return None


def patient_columns(frame: pd.DataFrame, predictors: Collection[str] = ()) -> tuple[str, ...]:
    """`patient_column`, after the column of centres if each centre numbers its patients anew."""
    name = patient_column(frame, predictors)
    if name is None or not frame.columns.is_unique:
        return () if name is None or (frame.columns == name).sum() > 1 else (name,)
    patients = group_codes(frame, [name])
    centres = (str(other) for other in frame.columns if _CENTRE.search(words_of(other)))
    for centre in sorted(centres, key=name_order):
        pairs = group_codes(frame, [centre, name])
        if pairs.min() < 0 or pairs.max() <= patients.max():
            continue
        # A patient who moves between centres keeps their sex; two who share a number may not.
        others = (other for label, other in frame.items() if label not in (centre, name))
        sites = group_codes(frame, [centre])
        if any(
            _TRAIT.search(words_of(other.name))
            and _grouping(pairs).fix(other)
            and not _grouping(patients).fix(other)
            and not _grouping(sites).fix(other)
            for other in others
        ):
            return centre, name
    return (name,)


def group_codes(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Numbers from 0 for the rows' combinations of labels, as first met; -1 where one is blank."""
    combined, blank = np.zeros(len(frame), dtype=np.int64), np.zeros(len(frame), dtype=bool)
    for name in names:
        codes, distinct = codes_of(unboxed(pick(frame, name)))
        if distinct.dtype.kind not in "iufbmM":
            # " P1" and "P1" are one label, as they are in a predictor.
            texts = [label_of(value) for value in distinct]
            tidy = [None if text.casefold() in MISSING_SPELLINGS else text for text in texts]
            codes = np.append(pd.factorize(np.array(tidy, dtype=object))[0], -1)[codes]
        blank |= codes < 0
        combined = pd.factorize(combined * (len(distinct) + 1) + codes)[0]
    combined[blank] = -1
    combined[~blank] = pd.factorize(combined[~blank])[0]
    return combined


def words_of(name: object) -> str:
    """A column's name as words: "PatientID" and "patient.id" are both "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).replace("#", " no")
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()


def name_order(name: object) -> tuple[int, str]:
    """Settles ties between columns. The shortest name is first, as a copy's is mostly longer."""
    return len(str(name)), str(name)


def identifies_patients(series: pd.Series) -> bool:
    """Whether a column's name and values both say that it tells patients apart."""
    name = words_of(series.name)
    if not any(x.fullmatch(name) for x in (_PATIENT_NUMBER, _PATIENT, _MAYBE_PATIENT)):
        return False
    labels = Labels.of(series)
    if _PATIENT_NUMBER.fullmatch(name):
        return labels.count > 2
    if labels.count < FEWEST_LABELS:
        return False
    if _PATIENT.fullmatch(name):
        return True
    if labels.rows_each >= _FEW_ROWS_EACH:
        return False  # "hospital number" is a patient's, or a hospital's
    if labels.are_numbers and not re.search(f".{_NUMBER}$", name):
        return _are_serial(labels, name) and (labels.nearly_unique or labels.count >= _MANY_LABELS)
    return labels.nearly_unique or labels.count >= _MANY_LABELS


def surely_patients(series: pd.Series) -> bool:
    """Whether an identifier's name can only mean patients. A "case" may be a set or a vehicle."""
    return identifies_patients(series) and not _is_vague(words_of(series.name))


def is_identifier(series: pd.Series) -> bool:
    """Whether a column plainly numbers patients, rows or other things too many to be a factor."""
    name = words_of(series.name)
    if identifies_patients(series):
        return True
    if not any(x.fullmatch(name) for x in (_PERSONAL, _LABEL, _ROW_NUMBER, _MAYBE_ROW)):
        return False
    labels = Labels.of(series)
    if labels.count <= 2:
        return False
    if _PERSONAL.fullmatch(name):
        return True
    if _LABEL.fullmatch(name) or _ROW_NUMBER.fullmatch(name):
        return labels.count >= FEWEST_LABELS and labels.rows_each < _FEW_ROWS_EACH
    return labels.nearly_unique and _are_serial(labels, name) and not _QUANTITY.search(name)


def may_be_identifier(series: pd.Series) -> bool:
    """Whether a column's name or values hint at an identifier, though a predictor could too."""
    name = words_of(series.name)
    if _LABEL.fullmatch(name) or _ROW_NUMBER.fullmatch(name):
        labels = Labels.of(series)
        return labels.count > 2 and (labels.are_numbers or labels.count >= _MANY_LABELS)
    if _PATIENT.fullmatch(name) or _MAYBE_PATIENT.fullmatch(name):
        labels = Labels.of(series)
        if labels.are_numbers:
            numbered = _PATIENT.fullmatch(name) or re.search(f".{_NUMBER}$", name)
            is_serial = _are_serial(labels, name) or _counts_rows(series)
            return labels.count > 2 and bool(numbered or is_serial)
        if labels.count >= FEWEST_LABELS and not _GROUP.search(name):
            return True
    if series.dtype.kind in "iuf":
        if _QUANTITY.search(name):
            return False
        if _MAYBE_ROW.fullmatch(name) and (labels := Labels.of(series)).count >= _MANY_LABELS:
            return labels.nearly_unique or _are_serial(labels, name)
        return _counts_rows(series)
    labels = _group_labels(series)
    if labels.count < _MANY_LABELS or _GROUP.search(name):
        return False
    if labels.are_numbers and not _are_serial(labels, name):
        return False
    return labels.rows_each < _FEW_ROWS_EACH or labels.share(_PERSONAL_LABEL) > NEARLY_UNIQUE


def numbers_patients(series: pd.Series, companions: Companions) -> bool:
    """Whether the rest of a table shows that a name such as "pt" is that of its identifier."""
    if not _MAYBE_PATIENT.fullmatch(words_of(series.name)):
        return False
    labels = Labels.of(series)
    return labels.are_consecutive and _are_uneven_patients(labels, companions)


def fixed_within(series: pd.Series, companions: Companions) -> list[str]:
    """The columns that never vary within a column's many labels, as sex within a patient."""
    return _fixed_by(_group_labels(series), series.name, companions)


def _fixed_by(labels: Labels, name: object, companions: Companions) -> list[str]:
    if labels.count < _SOME_LABELS or labels.rows_each < _FEWEST_ROWS_EACH:
        return []
    fixed, words = companions.fixed_by(labels, name), words_of(name)
    if fixed and labels.are_numbers and not _LABEL.fullmatch(words):
        # A measurement too fixes columns: its bands and its powers, which follow it smoothly.
        is_numbering = (
            _are_serial(labels, words)
            or any(map(labels.scatter, fixed))
            or (labels.skip_few and _count_from_one(labels, companions))
            or (labels.skip_few and _are_uneven_patients(labels, companions))
        )
        if not is_numbering:
            return []
    return [str(other.name) for other in fixed]


def _count_from_one(labels: Labels, companions: Companions) -> bool:
    """Whether many numbers run evenly from 1, and are not shown to be a scale, as centiles are."""
    if labels.count < _MANY_LABELS or labels.numbers.min() != 1 or not labels.have_no_tails:
        return False
    return labels.rows_each < _FEW_ROWS_EACH or companions.are_alike(labels)


def _are_uneven_patients(labels: Labels, companions: Companions) -> bool:
    """Whether many numbers have a few rows each, which are alike. Late recruits have fewer."""
    if labels.count < _MANY_LABELS or not _FEWEST_ROWS_EACH <= labels.rows_each < _FEW_ROWS_EACH:
        return False
    if not (labels.start_as_numbering or labels.have_no_tails):
        return False
    # Beside an identifier, rows are as alike within the values of a baseline measurement.
    is_named = any(identifies_patients(series) for _, series in companions.whole.items())
    return not is_named and companions.are_alike(labels)


def _are_serial(labels: Labels, name: str) -> bool:
    """Whether whole numbers count patients or groups off one by one, unlike a measurement."""
    if not labels.are_consecutive:
        return False
    if labels.nearly_unique or labels.are_balanced:
        return True
    is_no_scale = labels.count > _LONGEST_SCALE or _UNIT.fullmatch(name) or _GROUP.search(name)
    return bool(is_no_scale) and labels.start_as_numbering and labels.have_no_tails


def _are_years(numbers: np.ndarray) -> bool:
    return bool(_YEARS[0] <= numbers.min() and numbers.max() <= _YEARS[1])


def _is_vague(name: str) -> bool:
    return not (_PATIENT_NUMBER.fullmatch(name) or _PATIENT.fullmatch(name) or name == "name")


def _counts_rows(series: pd.Series) -> bool:
    """Whether each row has another whole number, with few skipped, and they are no years."""
    values = as_floats(pd.to_numeric(series, errors="coerce"))
    values = values[np.isfinite(values)]
    if len(values) < 30 or not len(values) - 1 <= np.ptp(values) < 2 * len(values):
        return False
    if _are_years(values):
        return False
    return bool((values % 1 == 0).all() and len(np.unique(values)) == len(values))


def _group_labels(series: pd.Series) -> Labels:
    """A column's labels, if they could name groups of rows. Amounts and dates cannot."""
    name, labels = words_of(series.name), Labels.of(series)
    if not labels.are_numbers:
        return NO_LABELS if labels.share(_DATED) > 0.5 else labels
    if _LABEL.fullmatch(name):
        return labels
    if _QUANTITY.search(name) or _OCCASION.search(name) or not labels.are_consecutive:
        return NO_LABELS
    return NO_LABELS if _are_years(labels.numbers) and not _UNIT.fullmatch(name) else labels


def _grouping(codes: np.ndarray) -> Labels:
    return Labels(codes, pd.RangeIndex(codes.max() + 1))
