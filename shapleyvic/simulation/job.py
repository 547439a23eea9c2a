"""An analysis and its rows, ready to be repeated on a sample of them or with other settings."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shapleyvic.analysis import analyze
from shapleyvic.data.columns import ColumnNames, TableLike
from shapleyvic.data.disclosure import used_columns
from shapleyvic.data.limits import check_size
from shapleyvic.data.sample import Sample
from shapleyvic.ensembles.ensemble import Draw
from shapleyvic.ensembles.sampling import Settings
from shapleyvic.errors import DataError, check_number, listing
from shapleyvic.importance.explaining import Explain, recipe_of
from shapleyvic.importance.measuring import check_precision
from shapleyvic.importance.result import Result
from shapleyvic.models.recipe import Recipe
from shapleyvic.simulation.checkpoint import fingerprint

MAX_REPEATS = 100_000
_ADJUSTABLE = ("n_models", "tolerance", "seed", "quiet")


def check_repeats(repeats: int) -> None:
    """Refuse a number of replicates that makes no sense."""
    check_number("repeats", repeats, 1)
    check_size(repeats, MAX_REPEATS, "repeats", "A few hundred are enough.")


@dataclass(frozen=True, eq=False)
class Job:
    """The tables hold the model's columns, and nothing else of the user's."""

    recipe: Recipe
    rows: pd.DataFrame
    sample: Sample
    held_out: pd.DataFrame | None
    variables: tuple[str, ...]

    @property
    def settings(self) -> Settings:
        return next(x.settings for x in self.recipe.steps if isinstance(x, Draw) and x.settings)

    @property
    def tolerance(self) -> float:
        return next(x.tolerance for x in self.recipe.steps if isinstance(x, Explain))

    def adjusted(self, tolerance: float | None = None, **changes: Any) -> "Job":
        """The job with another tolerance, or with other `Settings`."""
        settings = replace(self.settings, **changes)
        tolerance = self.tolerance if tolerance is None else float(tolerance)
        recipe = self.recipe.adjusted(settings=settings, seed=settings.seed, tolerance=tolerance)
        return replace(self, recipe=recipe)

    def analyze(self, sample: Sample | None = None, **changes: Any) -> Result:
        """Repeat the analysis on a sample of the rows, by default on all."""
        recipe = self.adjusted(**changes).recipe.adjusted(rows=self.held_out)
        result: Result = recipe.repeat(self.rows, self.sample if sample is None else sample)
        return result

    def fingerprint(self, *extras: object) -> str:
        """A digest of the rows, the model's form and the settings."""
        recipe = self.recipe
        tables: list[np.ndarray] = [
            pd.util.hash_pandas_object(table, index=False).to_numpy()
            for table in (self.rows, self.held_out)
            if table is not None
        ]
        terms = [(block.variable, [part.text for part in block.parts]) for block in recipe.blocks]
        return fingerprint(
            *tables,
            recipe.outcome,
            recipe.inputs,
            terms,
            recipe.missing,
            recipe.plan,
            recipe.shaping,
            recipe.adjusted(seed=0).steps,
            *extras,
        )


def start(
    data: TableLike | Result,
    outcome: str | int | None,
    predictors: ColumnNames | None,
    keywords: dict[str, Any],
) -> tuple[Result, Job]:
    """The analysis of all the rows, which `data` may already be, and the job that repeats it."""
    if not isinstance(data, Result):
        full, keywords = analyze(data, outcome, predictors, **keywords), {}
    elif outcome is not None or predictors is not None or set(keywords) - set(_ADJUSTABLE):
        raise DataError(
            f"A result brings its own columns and settings; only {listing(_ADJUSTABLE[:3])} can "
            "change. Pass the table instead to set others."
        )
    else:
        full = data
    ensemble, measurement = full.ensemble, full.measurement
    if ensemble.supplied or measurement is None:
        raise DataError("Models made elsewhere cannot be drawn again. Pass the table instead.")
    if ensemble.regression.data is None or (measurement.held_out and full.rows is None):
        raise DataError("This result was saved without patient rows. Pass the table instead.")
    frame, design = ensemble.regression.training()
    encoder, recipe = ensemble.regression.encoder, recipe_of(full)
    # Nothing that a study reports depends on which of two labels is the event.
    recipe = replace(recipe, outcome=replace(recipe.outcome, event_known=True))
    tolerance = keywords.get("tolerance", measurement.tolerance)
    check_precision(tolerance, measurement.threshold, design)
    changes = {name: keywords[name] for name in ("n_models", "seed") if name in keywords}
    job = Job(
        recipe,
        used_columns(frame.iloc[design.positions], encoder),
        design.sample.renumbered(),
        None if full.rows is None else used_columns(full.rows, encoder),
        encoder.variables,
    )
    return full, job.adjusted(tolerance, method=full.method, **changes)
