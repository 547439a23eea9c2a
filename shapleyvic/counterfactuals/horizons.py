"""What a search needs besides risks, when they are those of a Cox model by a horizon."""

import numpy as np
import pandas as pd

from shapleyvic.ensembles.any_event import AnyEvent
from shapleyvic.ensembles.model_set import ModelSet
from shapleyvic.models.predictor import Predictor, regression_of
from shapleyvic.notes import Names, Note


def against_competitors(
    predictor: Predictor, witnesses: tuple[ModelSet, ...]
) -> tuple[ModelSet, ...]:
    """Witnesses that a move helps overall, for dying sooner also lowers a cumulative incidence."""
    if predictor.horizon is None or not predictor.outcome.competing or not witnesses:
        return ()
    return (AnyEvent.by(witnesses[0], predictor.horizon),)


def followed_rows(table: pd.DataFrame, predictor: Predictor) -> pd.DataFrame:
    """The rows in strata that give a risk by the horizon."""
    regression = regression_of(predictor)
    if predictor.horizon is None or regression is None:
        return table
    strata = regression.outcome.stratum_codes(table)
    followed = np.flatnonzero(regression.baseline.ends >= predictor.horizon)
    return table if strata is None else table[np.isin(strata, followed)]


def horizon_notes(predictor: Predictor) -> list[Note]:
    """Say which risk is meant."""
    if predictor.horizon is None:
        return []
    template = "Risks are those by {time:bare} {horizon:g}."
    if predictor.outcome.competing:
        template += (
            " A competing event also lowers them, so a column without a direction moves only if "
            "that lowers the risk of having any event."
        )
    time = Names.of(str(predictor.outcome.time))
    return [Note("horizon", template, time=time, horizon=predictor.horizon)]
