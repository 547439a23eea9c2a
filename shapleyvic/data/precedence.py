"""Which of the columns that repeat each other stay. Their order in the table has no say."""

import re

import numpy as np
import pandas as pd

from shapleyvic.data.blocks import Block
from shapleyvic.data.identifiers import name_order, words_of

_TREATMENT = re.compile(r"\b(treat\w*|trt|tx|rx|arm|intervention|allocation|placebo)\b")
# In values, systolic pressure is the total of diastolic and pulse pressure. Only names tell better.
_DIFFERENCE = re.compile(
    r"\b(pp|pulse ?pres\w*|non ?hdl\w*|diff|difference|delta|change|gain|gap)\b"
)
_RIDGE = 1e-4  # as much of a column's variance as rounding may leave unexplained


def is_treatment(name: str) -> bool:
    """Whether a column is named like one."""
    return bool(_TREATMENT.search(words_of(name)))


def by_name(name: str) -> tuple[bool, int, str]:
    """A sort key for columns that their values do not tell apart. A treatment comes first."""
    return not is_treatment(name), *name_order(name)


def term_ranks(
    blocks: list[Block], x: np.ndarray, absent: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """A rank for each design column, given its block. Of those that repeat, the highest goes.

    A treatment stays, and so does a number that has bands. One that is named like a difference
    goes. Otherwise the column that weighs most in the relation goes, which leaves the least
    correlated: a total goes before its parts, and of flags for all the levels of a factor, the
    commonest. Of two copies, the finer stays.
    """
    # Each column's squared length in the space of the relations; two decimals let copies tie.
    weight = (_RIDGE * np.diag(np.linalg.inv(covariance + _RIDGE * np.eye(len(blocks))))).round(2)
    names = [sorted(block.sources) for block in blocks]
    hosts = {x.variable for x, own in zip(blocks, names, strict=True) if x.variable not in own}
    hosts &= {x.variable for x, own in zip(blocks, names, strict=True) if [x.variable] == own}

    def key(at: int) -> tuple[object, ...]:
        block, own = blocks[at], names[at]
        is_kept = own[0] in hosts or any(map(is_treatment, own))
        is_band = block.variable in hosts and not is_kept
        # A block of several columns keeps them in their own order.
        is_single = weight[at] > 0 and sum(other is block for other in blocks) == 1
        merit = (weight[at], -count_values(x[~absent[:, at], at])) if is_single else (0.0, 0)
        is_difference = weight[at] > 0 and any(_DIFFERENCE.search(words_of(x)) for x in own)
        return block.is_flag, not is_kept, is_band, is_difference, merit, [*map(by_name, own)]

    return np.argsort(sorted(range(len(blocks)), key=key))


def count_values(values: np.ndarray) -> int:
    """In single precision, so that the rounding of a change of units makes no new ones."""
    return len(pd.unique(values.astype(np.float32)))
