"""One patient's numbers that cannot be right, or that lie far from the training rows'."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from shapleyvic.data.identifiers import words_of
from shapleyvic.errors import DataError
from shapleyvic.notes import Names, Note

# These measurements are never 0 in the living, unless they are doses or differences.
_BODY_MEASUREMENT = re.compile(
    r"\b(bmi|weight|height|waist|skin ?(fold|thickness)|[sd]?bp|(blood ?)?pressure|pulse"
    r"|heart ?rate|glucose|insulin|(hb)?a1c|chol(esterol)?|[hl]dl|triglycerides?|creatinine"
    r"|albumin|ha?emoglobin)\b"
)
_DOSE_OR_DIFFERENCE = re.compile(r"\b(dos(e|age)|units?|intake|days|years|loss|gain|change)\b")
# Of the training range. New patients seldom pass its ends by this much, and the usual mistakes
# (mmol/L for mg/dL, metres for centimetres) pass them by more.
_FAR = 0.1


def is_dose_or_difference(name: str) -> bool:
    """Whether a column's name says that 0 is an ordinary value of it."""
    return bool(_DOSE_OR_DIFFERENCE.search(words_of(name)))


def is_body_measurement(name: str) -> bool:
    """Whether a column is named for something that is above 0 in every living patient."""
    return bool(_BODY_MEASUREMENT.search(words_of(name))) and not is_dose_or_difference(name)


@dataclass(frozen=True)
class Span:
    """Where a number lies in the training rows. `least` is its lowest value other than 0."""

    minimum: float
    least: float
    maximum: float
    is_whole: bool
    is_yes_or_no: bool

    @classmethod
    def of(cls, distinct: np.ndarray) -> Self:
        """From the column's distinct values, in rising order."""
        minimum, maximum = distinct.item(0), distinct.item(-1)
        least = distinct.item(1) if minimum == 0 and len(distinct) > 1 else minimum
        two_codes = len(distinct) == 2 and distinct.tolist() in ([0, 1], [1, 2])
        is_whole = not np.count_nonzero(distinct != np.rint(distinct))
        return cls(minimum, least, maximum, is_whole, two_codes)

    def check(self, name: str, value: float) -> list[Note]:
        """Refuse an impossible value, and note one that may be in other units."""
        if math.isnan(value) or value in (self.minimum, self.maximum):
            return []
        if self.is_yes_or_no:
            raise DataError(
                f"{name!r} is {value:g}, but it is a yes or a no: give {self.minimum:g} or "
                f"{self.maximum:g}, or leave it empty if it is not known."
            )
        if self.least <= value <= self.maximum:
            return []
        measured = self.minimum >= 0 and is_body_measurement(name)
        is_amount = self.is_whole or self.minimum == 0 or "age" in words_of(name).split()
        if (measured and value <= 0) or (is_amount and value < 0 <= self.minimum):
            raise DataError(
                f"{name!r} cannot be {value:g}: it runs from {self.minimum:g} to {self.maximum:g} "
                "in the data. Correct it, or leave it empty if it is not known."
            )
        low = self.least if measured else self.minimum
        if max(low - value, value - self.maximum) <= _FAR * (self.maximum - low):
            return []
        template = (
            "{name:bare} is {value:g}, far outside the data's {low:g} to {high:g}. Check the "
            "units: the model has seen no such patient."
        )
        ends = {"low": float(low), "high": float(self.maximum)}
        return [Note("far outside", template, name=Names.of(name), value=float(value), **ends)]
