"""A regression as statsmodels fits it, for its summaries and diagnostics."""

from typing import Any

import pandas as pd

from shapleyvic.errors import DataError, warn
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Note


def fit_statsmodels(regression: Regression) -> Any:
    """Fit the filled training rows, each repeated as often as it counts, from our optimum."""
    frame, design = regression.training()
    family, encoder = regression.family, regression.encoder
    if not encoder.terms and not any(x.startswith("Intercept") for x in family.leading_terms):
        raise DataError("No variable was kept, and statsmodels cannot fit that. Use keep.")
    if design.sample.sampling_weights is not None:
        raise DataError("statsmodels would ignore the survey weights. Use summary().")
    if not design.sample.is_simple:
        template = (
            "statsmodels takes the rows as independent, so its intervals and tests are wrong."
        )
        warn([Note("statsmodels differs", template)])
    if regression.has_uneven_scatter:
        template = (
            "statsmodels takes the outcome's scatter as even, so some of its intervals are too "
            "narrow. Use its get_robustcov_results('HC3')."
        )
        warn([Note("statsmodels differs", template)])
    if regression.fit.penalty:
        template = "statsmodels lacks {penalty}, so some of its estimates are infinite."
        warn([Note("statsmodels differs", template, penalty=regression.fit.penalty)])
    if regression.fit.between is not None:
        template = (
            "statsmodels sees one filled table, not the imputations, so its estimates differ."
        )
        warn([Note("statsmodels differs", template)])
    design = design.expanded("Use summary().")
    rows = frame.iloc[design.positions]
    x = pd.DataFrame(encoder.matrix(rows, []), rows.index, list(encoder.terms))
    return family.fit_statsmodels(x, design.sample, regression.coefficients.to_numpy())
