"""How people write labels, blanks, measurements and dates, and which spellings are one label."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

MISSING_SPELLINGS = frozenset(
    {"", ".", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "<na>", "nan", "null", "missing",
     "\\n", "#n/a", "#na", "#null!", "#div/0!", "#value!", "#num!"}
)  # fmt: skip
# Beside one of these, as in a receptor status or a dipstick, a dash means negative.
PLUS_SIGN = r"^([1-4]?\++|\+/-|±)$"
DASHES = frozenset({"-", "--", "–", "—"})
UNKNOWN_SPELLINGS = frozenset(
    {"unknown", "unk", "nk", "not known", "not recorded", "not measured", "not available"}
)
# Among numbers these can only mean missing; among labels they are answers in their own right.
NO_NUMBER = UNKNOWN_SPELLINGS | {"nd", "not done", "not applicable", "refused", "pending"}
# The ways in which forms and surveys say that a question has no answer: surely, and then probably.
NO_ANSWER = (
    r"(?:missing(?: data| values?)?|unknown|refus(?:ed|al)|inapplicable|do(?:n.?t| not) know"
    r"|(?:refused|declined) to (?:answer|say)|no (?:answer|data)"
    r"|not (?:known|applicable|available|recorded|measured|asked|done|stated|ascertained))"
)
_NON_ANSWER = re.compile(
    rf"{NO_ANSWER}|(unknown|missing) .*|(patient )?(declined|refused)|undetermined|dk"
    r"|un(specified|available|recorded|sure)|no (response|info.*)"
    r"|not (sure|answered|specified|reported|documented|assessed|tested)"
    r"|(prefer(red|s)? not|declined?|refused?|unable) to (say|answer|state|disclose|obtain)"
)
# "<5", "1,5" and "12 mg" are measurements too, and must not pass as levels.
_UNIT = r"(?i:[mkµμncd]?(g|l|m|mol)|mmhg|bpm|°[cf]|y|yrs?|years?|days?)(/\w+)?"
MEASUREMENT = rf"[<>≤≥=~$€£ ]*[-+]?[\d.,]*\d(e[-+]?\d+)?( ?%| [a-zA-Zµμ/]+[2²]?| ?{_UNIT})?"
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?)\.?"
)
DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|(19|20)\d\d-\d\d$"
    rf"|(\d\d?[-/. ]*)?{_MONTH}[-/. ]*(\d\d?,? )?\d{{2,4}}|\d\d?:\d\d:\d\d)",
    re.IGNORECASE,
)


def label_of(value: object) -> str:
    """A value as the text of a level, so that 1, 1.0 and " 1 " are the same label."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, bytes):  # as pandas reads SAS files, and SciPy ARFF files
        value = value.decode(errors="backslashreplace")
    return " ".join(str(value).split())


def label_key(value: object) -> str:
    """What two spellings of one label have in common."""
    return _key_of(label_of(value))


@lru_cache(maxsize=1024)
def _key_of(label: str) -> str:
    text = unicodedata.normalize("NFKC", label).casefold()
    text = re.sub(r"(?<=[^\W\d])\.$", "", text)  # a typed full stop after a word
    return {"true": "1", "false": "0"}.get(text) or re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def match_labels(labels: Iterable[object], levels: Sequence[str]) -> np.ndarray:
    """Each label's position in `levels`, by exact spelling or else by key; -1 if absent."""
    exact = {level: position for position, level in enumerate(levels)}
    texts = [label_of(label) for label in labels]
    loose: dict[str, int] = {}
    if not all(text in exact for text in texts):
        for position, key in enumerate(map(label_key, levels)):
            loose[key] = -1 if key in loose else position
    found = [exact[x] if x in exact else loose.get(label_key(x), -1) for x in texts]
    return np.array(found, dtype=int)


def non_answers(labels: Iterable[object]) -> list[int]:
    """The positions of labels such as "Not available" or "9. Don't know/Refused".

    A few, such as "No response", can be real findings, so never drop data on this word alone.
    """
    keys = [label_key(label).replace("_", " ") for label in labels]
    spellings = MISSING_SPELLINGS | NO_NUMBER
    if any(re.match(PLUS_SIGN, key) for key in keys):
        spellings -= DASHES

    def is_non_answer(key: str) -> bool:
        words = re.sub(r"^-?\d+\W+(?=[a-z])|[()\[\]]", "", key)
        parts = [words, *re.split(r" ?[/,] ?| or ", words)]
        found = [part in spellings or bool(_NON_ANSWER.fullmatch(part)) for part in parts]
        return found[0] or all(found[1:])

    return [position for position, key in enumerate(keys) if is_non_answer(key)]
