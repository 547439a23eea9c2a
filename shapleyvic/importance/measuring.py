"""Every model's Shapley values on the explanation rows, before any pooling."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from shapleyvic.data.columns import TableLike, as_frame
from shapleyvic.data.design import Design
from shapleyvic.data.disclosure import without_rare_labels
from shapleyvic.data.limits import MAX_EXACT_VARIABLES, check_size
from shapleyvic.data.strata import unmatched_notes
from shapleyvic.data.tiles import weighted_gram
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.errors import DataError
from shapleyvic.families import family_of
from shapleyvic.families.family import Loss
from shapleyvic.findings.protocol import Measurement
from shapleyvic.importance.class_values import class_values
from shapleyvic.importance.closed_form import linear_values
from shapleyvic.importance.coalitions import LayOut
from shapleyvic.importance.count_game import CountGame
from shapleyvic.importance.fewer_rows import Rows, on_fewer_rows
from shapleyvic.importance.game import GridGames
from shapleyvic.importance.pooling import reference_errors
from shapleyvic.importance.precision import Values, relative_errors, widening
from shapleyvic.models.imputation import completed
from shapleyvic.notes import Note
from shapleyvic.parallel import part, serial_blas


def check_precision(tolerance: float, threshold: float, design: Design) -> None:
    """Refuse a precision that makes no sense, or that would take too long."""
    if not (isinstance(tolerance, Real) and 0 <= tolerance <= 1):
        raise DataError(f"tolerance must be from 0 to 1 (0.005 is 0.5%), not {tolerance!r}.")
    if not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise DataError(f"threshold must be between 0 and 1, not {threshold!r}.")
    if tolerance == 0 and family_of(design.outcome).loss is not Loss.SQUARED_ERROR:
        what, remedy = "variables with tolerance 0", "Use a small tolerance, such as 0.001."
        check_size(len(design.variables), MAX_EXACT_VARIABLES, what, remedy)


@dataclass(frozen=True)
class Measuring:
    """How importance is to be measured, on held-out `rows` or else on the training rows."""

    method: str
    tolerance: float
    threshold: float
    seed: int
    rows: TableLike | None = None


@dataclass(frozen=True, eq=False)
class Measured:
    """Models × variables `values`, the published method's `se`, and any held-out `rows`.

    `design` is that of the explanation rows.
    """

    values: pd.DataFrame
    se: pd.DataFrame | None
    measurement: Measurement
    rows: pd.DataFrame | None
    design: Design
    notes: list[Note]


@serial_blas()
def measure_values(ensemble: Ensemble, asked: Measuring, data: TableLike | None) -> Measured:
    """Every model's values. `data` can supply the training rows."""
    regression, notes = ensemble.regression, list[Note]()
    tolerance, threshold, seed = asked.tolerance, asked.threshold, asked.seed
    frame = None if asked.rows is None else as_frame(asked.rows)
    training = None
    if frame is None or regression.family.loss is Loss.PROPORTIONAL_HAZARDS:
        training = regression.training(data)[1]
    design = training if frame is None else regression.encoder.design(frame, notes)
    assert design is not None
    check_precision(tolerance, threshold, design)
    if design.n_rows < 2:
        raise DataError(
            "Importance needs several explanation rows. For one, use sv.explain_patient."
        )
    if design.y.min() == design.y.max() and (design.time is None or not design.y.any()):
        raise DataError(
            f"Outcome {design.outcome.name!r} has one class only in the explanation rows. "
            "Explain on a random sample of rows."
        )
    if frame is not None:
        encoder = regression.encoder
        notes += [] if training is None else unmatched_notes(design.sample, training.sample)
        notes = list(without_rare_labels(notes, frame, encoder.outcome.name, encoder.weights))
    notes = [Note("explanation_rows", "Explanation rows: {note}", note=note) for note in notes]
    found = model_values(ensemble, design, training, tolerance, seed, asked.method == "published")
    error = float(relative_errors(found.values, found.variances).max())
    if error > tolerance:
        stopped = "The Monte Carlo error stopped at {error:.2%}, above the tolerance."
        notes.append(Note("imprecise", stopped, error=error))
    elif tolerance and (wider := widening(found, tolerance)).any():
        # No variable is named, for the one that chance has widened most would seem the safest.
        text = "Monte Carlo error may widen some ranges over models by about {share:.0%}."
        if wider.max() > 1:  # too little spread is left to measure it against
            text = "Monte Carlo error may more than double some ranges over models."
        notes.append(Note("imprecise", text, share=float(wider.max())))

    def labelled(array: np.ndarray) -> pd.DataFrame:
        variables = pd.Index(design.variables, name="variable")
        # Column-major, as a loaded result is, so that both sum in the same order.
        return pd.DataFrame(np.asfortranarray(array), ensemble.index, variables)

    se = None
    if found.row_sd is not None:
        se = labelled(reference_errors(found.values, found.row_sd, threshold))
    measurement = Measurement(
        design.n_rows, frame is not None, float(tolerance), float(threshold), int(seed), error
    )
    return Measured(labelled(found.values), se, measurement, frame, design, notes)


@part()
def model_values(
    ensemble: Ensemble,
    design: Design,
    training: Design | None,
    tolerance: float,
    seed: int,
    with_row_sd: bool,
) -> Values:
    """Each imputation's models are explained on their own completed rows."""
    encoder, imputers = ensemble.regression.encoder, ensemble.imputers

    def versions(rows: Design | None) -> Any:
        if imputers and rows is not None and rows.unfilled is not None:
            return completed(encoder, rows, imputers, ensemble.settings.seed)
        return [rows] * (len(imputers) or 1)

    loss = ensemble.regression.family.loss
    # A Cox model's baseline comes from the training rows, which are often those to explain on.
    others = training if loss is Loss.PROPORTIONAL_HAZARDS and training is not design else None
    runs = np.array_split(ensemble.params, len(imputers) or 1)
    parts = []
    for number, (params, rows, fitted_on) in enumerate(
        zip(runs, versions(design), versions(others), strict=True)
    ):
        if not len(params):
            continue
        if (overlap := flag_overlap(rows, encoder.flags)) is not None:
            params = with_overlap(ensemble.regression.family.for_slopes(overlap), params)
            rows = without_overlap(overlap, rows)
            fitted_on = fitted_on and without_overlap(overlap, fitted_on)
        precision = tolerance, seed * len(runs) + number, with_row_sd
        # The first models stand for all in the pilots, and a supplied table may be sorted.
        order = np.arange(len(params))
        if ensemble.supplied:
            np.random.default_rng(seed).shuffle(order)
        with part(1 / (len(runs) - number)):
            found = _values(loss, rows, fitted_on, params[order], *precision)
        parts.append(found.of_models(order.argsort()))
    return Values(
        np.concatenate([each.values for each in parts]),
        np.concatenate([each.variances for each in parts]),
        np.concatenate([each.row_sd for each in parts if each.row_sd is not None])
        if with_row_sd
        else None,
    )


def _values(
    loss: Loss,
    rows: Design,
    training: Design | None,
    params: np.ndarray,
    tolerance: float,
    seed: int,
    with_row_sd: bool,
) -> Values:
    """The values in the game of the `loss`. A Cox model without `training` was fitted on `rows`."""
    if loss is Loss.SQUARED_ERROR:
        return linear_values(rows, params, with_row_sd)
    if loss is Loss.SOFTMAX:
        return class_values(rows.summed(), params, tolerance, seed, with_row_sd)

    is_exact = tolerance < 1e-3

    def games_on(some: Rows) -> LayOut:
        if loss is Loss.POISSON:
            return CountGame.of(some.explained, params, is_exact).with_models
        return GridGames(some.explained, params, is_exact, some.baseline)

    rows = rows.summed()
    all_rows = Rows(rows, training or rows) if loss is Loss.PROPORTIONAL_HAZARDS else Rows(rows)
    return on_fewer_rows(games_on, all_rows, params, tolerance, seed, with_row_sd)


def flag_overlap(rows: Design, flags: list[str]) -> np.ndarray | None:
    """(terms, terms): the slopes with which the other variables predict each missing-value flag.

    That part of a flag's effect is credited to them, which changes no prediction. Otherwise a mere
    cause of missingness would gain importance for correcting the flag, or a real effect hide in it.
    """
    if not 0 < len(flags) < len(rows.variables):
        return None
    marks = rows.columns_of(flags)
    others = np.setdiff1d(np.arange(rows.x.shape[1]), marks)
    gram = weighted_gram(rows.x, rows.weights)
    gram = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    overlap = np.zeros_like(gram)
    slopes = np.linalg.lstsq(gram[np.ix_(others, others)], gram[np.ix_(others, marks)], 1e-9)[0]
    overlap[np.ix_(others, marks)] = slopes
    return overlap


def with_overlap(overlap: np.ndarray, params: np.ndarray) -> np.ndarray:
    """(models, parameters) in which the other variables' slopes have taken over that part."""
    params = params.copy()
    params[:, -len(overlap) :] += params[:, -len(overlap) :] @ overlap.T
    return params


def without_overlap(overlap: np.ndarray, rows: Design) -> Design:
    """The rows, with flags that have lost that part."""
    return replace(rows, x=(rows.x.T - overlap.T @ rows.x.T).T)
