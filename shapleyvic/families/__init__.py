"""The kinds of outcome. Each is one module, which is listed here."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, as_names, pick, read_column
from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Label, Outcome
from shapleyvic.data.spellings import label_of
from shapleyvic.errors import DataError, check_choice, listing
from shapleyvic.families.binary import Binary
from shapleyvic.families.continuous import Continuous
from shapleyvic.families.count import Count
from shapleyvic.families.cox import Cox
from shapleyvic.families.events import answers
from shapleyvic.families.family import Coding, Family
from shapleyvic.families.likelihood import Likelihood
from shapleyvic.families.nominal import Nominal
from shapleyvic.families.ordinal import Ordinal

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Binary, Continuous, Ordinal, Cox, Count, Nominal)
}
_FEW_VALUES = 12  # whole numbers with no more values than this may be grades, codes or counts


def family_of(outcome: Outcome) -> Family:
    """The family that knows how to fit, predict and score an outcome."""
    return FAMILIES[outcome.family](outcome)


def likelihood_of(design: Design) -> Likelihood:
    """The likelihood of a design's own outcome."""
    return family_of(design.outcome).likelihood(design)


def learn_outcome(
    frame: pd.DataFrame,
    name: str,
    family: str | None = None,
    event: Label | Sequence[Label] | None = None,
    time: str | None = None,
    order: Sequence[Label] | None = None,
    link: str = "logit",
    *,
    entry: str | None = None,
    strata: ColumnNames | None = None,
    competing: Label | Sequence[Label] | None = None,
    exposure: str | None = None,
) -> Outcome:
    """Work out the outcome from its column and from what the user said."""
    series, entry = pick(frame, name), None if entry is None else str(entry)
    exposure, by = None if exposure is None else str(exposure), tuple(as_names(strata)) or None
    coding = Coding(event, time, order, link, entry, by, competing, exposure)
    if time is None and (timed := {"entry", "strata", "competing"}.intersection(coding.given())):
        raise DataError(
            f"{min(timed)} does not apply without a follow-up time. For a Cox model, set time to "
            "its column." + " For a survey's strata, set survey_strata." * ("strata" in timed)
        )
    family = family or _implied_family(series, coding).name
    check_choice("family", family, FAMILIES)
    check_choice("link", link, ("logit", "probit"))
    chosen = FAMILIES[family]
    if ("time" in chosen.keywords) != (time is not None):
        raise DataError("Set time to the follow-up column for a Cox model, and for no other.")
    for keyword in coding.given():
        if keyword not in chosen.keywords:
            raise DataError(f"{keyword} does not apply to a {family} outcome. Leave it out.")
    return chosen.learn(series, coding)


def _implied_family(series: pd.Series, coding: Coding) -> type[Family]:
    if coding.time is not None:
        return Cox
    if coding.exposure is not None:
        return Count
    if coding.event is not None or coding.order is not None:
        return Binary if coding.order is None else Ordinal
    column = read_column(series)
    if column.levels and not column.ordered:
        column = answers(column, None)
    distinct = pd.unique(column.values[~np.isnan(column.values)])
    if len(distinct) <= 2:
        return Binary
    if column.ordered:
        return Ordinal
    if column.levels is not None and not all(map(str.isdecimal, column.levels)):
        raise DataError(
            f"Outcome {column.name!r} has the labels {listing(column.levels)}. Set event to those "
            "that count as the event, or set order to all of them from lowest to highest. If "
            "they have no order, set family to 'nominal'."
        )
    if column.levels or (len(distinct) <= _FEW_VALUES and (distinct % 1 == 0).all()):
        numbers = column.levels or map(label_of, np.sort(distinct))
        raise DataError(
            f"Outcome {column.name!r} has the few whole numbers "
            f"{', '.join(numbers)}. Set family to 'count', 'ordinal', 'nominal' or "
            "'continuous', or set event to the values that count as the event."
        )
    return Continuous
