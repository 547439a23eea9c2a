"""A regression whose slopes are multiplied by one factor: shrinkage and recalibration."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import check_outcome_varies
from shapleyvic.errors import DataError
from shapleyvic.families import family_of, likelihood_of
from shapleyvic.families.family import Loss
from shapleyvic.families.likelihood import Likelihood
from shapleyvic.models.fitting import finite_maximum, fit
from shapleyvic.models.predictor import HoldsRegression, regression_of
from shapleyvic.models.recipe import Prepared, Recipe, Step
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Note
from shapleyvic.parallel import serial_blas


def best_slope(outcome: Outcome, rows: Sample, linear: np.ndarray) -> float:
    """The factor by which linear predictors fit these rows best; NaN if there is none."""
    unit = rows.y.std() if family_of(outcome).loss is Loss.SQUARED_ERROR else 1
    if np.ptp(linear, axis=0).max() <= 1e-9 * unit:
        return np.nan
    try:
        check_outcome_varies(outcome, rows)
        likelihood = likelihood_of(_design_of(outcome, rows, linear - linear.mean(axis=0)))
        if outcome.n_linear > 1:
            found = finite_maximum(_OneFactor(likelihood), np.append(likelihood.null_leading(), 0))
            return np.nan if found is None else float(found[-1])
        line = fit(likelihood, penalise=False)
    except DataError:
        return np.nan
    return np.nan if line.separated else float(line.params[-1])


def shrunk(model: Regression, factor: float) -> Regression:
    """The model with smaller slopes, and the intercept or baseline that then fits its rows."""
    note = Note(
        "shrunk",
        "The coefficients and their limits are multiplied by {factor:.3f}, to allow for "
        "overfitting.",
        factor=factor,
    )
    rescaled = _rescaled(model, *model.training(), factor, note)
    return replace(rescaled, origin=model.recipe.then(Shrink(factor)))


def recalibrated(model: Regression, frame: pd.DataFrame, rows: Sample, slope: bool) -> Regression:
    """The model with the intercept or baseline of other rows, and if asked their slope too."""
    design, factor = model.encoder.design(frame, [], rows), 1.0
    check_outcome_varies(model.outcome, design.sample)
    if slope:
        linear = model.family.sums(design.x, model.fit.params[model.n_leading :])
        factor = best_slope(model.outcome, design.sample, linear)
    if not factor > 0:
        raise DataError(
            "These rows give the model no calibration slope above 0. Set slope to False, or fit "
            "a new model."
        )
    note = Note(
        "recalibrated",
        "Recalibrated to {rows:,} other rows: the coefficients and their limits are multiplied by "
        "{factor:.3f}, and the intercept or baseline is that of those rows.",
        rows=design.n_rows,
        factor=factor,
    )
    origin = Recipe.of(model.encoder, Recalibrate(model.without_rows(), slope))
    return replace(_rescaled(model, frame, design, factor, note), origin=origin)


@dataclass(frozen=True)
class Shrink(Step):
    """The step that shrinks a model by a given factor."""

    factor: float

    def __call__(self, previous: Regression | HoldsRegression) -> Regression:
        model = regression_of(previous)
        assert model is not None
        return shrunk(model, self.factor)


@dataclass(frozen=True)
class Recalibrate(Step):
    """The step that adapts a model which was fitted elsewhere."""

    model: Regression
    slope: bool

    def __call__(self, previous: Prepared) -> Regression:
        return recalibrated(self.model, previous.frame, previous.design.sample, self.slope)


@serial_blas()
def _rescaled(
    model: Regression, frame: pd.DataFrame, design: Design, factor: float, note: Note
) -> Regression:
    leading, slopes = np.split(model.fit.params, [model.n_leading])
    if model.n_leading:
        offset = _design_of(model.outcome, design.sample, model.family.sums(design.x, slopes))
        leading = fit(_OneFactor(likelihood_of(offset), factor), penalise=False).params
    scales = np.append(np.ones(len(leading)), np.full(len(slopes), factor))
    square, between = np.outer(scales, scales), model.fit.between
    changed = replace(
        model.fit,
        params=np.append(leading, slopes * factor),
        covariance=model.fit.covariance * square,
        between=None if between is None else between * square,
    )
    return replace(
        model,
        fit=changed,
        n_rows=design.n_rows,
        n_events=design.n_events,
        notes=(*model.notes, note),
        data=frame,
        design=design,
        kept_baseline=None,
    )


def _design_of(outcome: Outcome, rows: Sample, linear: np.ndarray) -> Design:
    x = linear.reshape(len(rows), -1)
    return Design(x, rows, outcome, ("linear predictor",), np.array([0, x.shape[1]]))


class _OneFactor(Likelihood):
    """The likelihood of the leading terms, and of one factor on a design of linear predictors.

    A `factor` that is given is held there, and is no parameter.
    """

    def __init__(self, plain: Likelihood, factor: float | None = None) -> None:
        super().__init__(plain.design.keep(()), plain.n_leading)
        n, own_slopes = plain.n_leading, np.eye(plain.design.outcome.n_linear)
        along = np.append(np.zeros(n), own_slopes)
        self.plain, self.held, self.free = plain, (factor or 0) * along, np.eye(n, len(along))
        if factor is None:
            self.free = np.vstack([self.free, along])

    def null_leading(self) -> np.ndarray:
        return self.plain.null_leading()

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, information = self.plain.derivatives(self.held + params @ self.free)
        return self.free @ score, self.free @ information @ self.free.T

    def row_scores(self, params: np.ndarray) -> np.ndarray:
        return self.plain.row_scores(self.held + params @ self.free) @ self.free.T

    def information_root(self, params: np.ndarray) -> np.ndarray:
        return self.plain.information_root(self.held + params @ self.free) @ self.free.T

    def deviances(self, params: np.ndarray) -> np.ndarray:
        return self.plain.deviances(self.held + params @ self.free)
