"""Value labels: which make levels, and which mark a code that stands for no answer."""

import re
from typing import Literal

import pandas as pd

from shapleyvic.data.spellings import MISSING_SPELLINGS, NO_ANSWER, label_of
from shapleyvic.notes import Names, Note

Code = float | str
Meaning = Literal["answer", "no answer", "doubtful"]

# A tumour may show no response, and health may have declined.
_EITHER = r"(?:no response|declined)"
_SURELY_NO_ANSWER = re.compile(
    rf"{NO_ANSWER}(?:\W+(?:or )?(?:{NO_ANSWER}|{_EITHER}|not sure))*\W*", re.IGNORECASE
)
_PERHAPS_NO_ANSWER = re.compile(rf"(?:{NO_ANSWER}|{_EITHER})\b", re.IGNORECASE)
_CUSTOMARY_CODE = re.compile(r"-.*|(9+\d|7{2,}|8{2,})(\.9+)?")  # -1, 97, 999, 777, 99.9


def apply(codes: pd.Series, labels: dict[Code, str], ordered: bool, notes: list[Note]) -> pd.Series:
    """A factor if every code has a label. Otherwise the codes, less those that mean no answer."""
    seen = sorted(codes.dropna().unique())
    used = {code: labels[code].strip() for code in seen if code in labels}
    meanings = _meanings(labels, seen)
    unanswered = [code for code in used if meanings[code] == "no answer"]
    doubtful = [code for code in used if meanings[code] == "doubtful"]
    if len(used) == len(seen) and len(unanswered) < len(seen):
        names = {code: x for code, x in used.items() if x.casefold() not in MISSING_SPELLINGS}
        # Among ordered levels, "Refused" has no place in the order.
        ordered = ordered and all(meanings[code] == "answer" for code in names)
        levels = pd.CategoricalDtype(list(dict.fromkeys(names.values())), ordered)
        return codes.map(names).astype(levels)
    # Only some values have labels: a measurement with codes such as 999 = "Refused", or a scale.
    name = Names.of([codes.name])
    if unanswered:
        listed = ", ".join(f"{code} ({used[code]})" for code in unanswered)
        text = "In column {name}, these codes are read as missing: {codes}."
        notes.append(Note("missing code", text, name=name, codes=listed))
    codes = codes.mask(codes.isin(unanswered))
    if doubtful:
        # As a word among numbers it is a level of its own, or the analysis stops and names it.
        listed = ", ".join(f"{code} ({used[code]})" for code in doubtful)
        text = "Column {name} is read as text, because {codes} may or may not be an answer."
        notes.append(Note("doubtful code", text, name=name, codes=listed))
        return codes.map({x: used[x] if x in doubtful else label_of(x) for x in seen})
    if len(used) > len(unanswered):
        text = "Column {name} keeps its codes, because only some have a label."
        notes.append(Note("unlabelled codes", text, name=name))
    return codes


def _meanings(labels: dict[Code, str], seen: list[Code]) -> dict[Code, Meaning]:
    meanings = {code: _by_wording(label.strip()) for code, label in labels.items()}
    numbers = [code for code in (*labels, *seen) if not isinstance(code, str)]
    answers = [code for code in numbers if meanings.get(code, "answer") == "answer"]
    anchors = [code for code in answers if code in labels]
    for code, meaning in meanings.items():
        if meaning == "doubtful" and answers and not isinstance(code, str):
            meanings[code] = _by_place(code, labels[code], answers, anchors)
    return meanings


def _by_wording(label: str) -> Meaning:
    if label.casefold() in MISSING_SPELLINGS or _SURELY_NO_ANSWER.fullmatch(label):
        return "no answer"
    return "doubtful" if _PERHAPS_NO_ANSWER.match(label) else "answer"


def _by_place(code: float, label: str, answers: list[float], anchors: list[float]) -> Meaning:
    """Judge a code by where it lies among the answers; `anchors` are those with a label."""
    if -code in anchors and code < 0:  # A scale from -2 to 2.
        return "answer"
    gap = max(min(answers) - code, code - max(answers))
    is_customary = _CUSTOMARY_CODE.fullmatch(label_of(code)) or (
        code == 9 and gap > 1 and _PERHAPS_NO_ANSWER.fullmatch(label.strip())
    )
    if is_customary and gap > 0:
        return "no answer"
    return "answer" if anchors and gap <= 1 else "doubtful"
