"""What scoring a model on test rows needs: the rows, plain errors and an honest threshold."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from shapleyvic import metrics
from shapleyvic.data.columns import TableLike, as_frame
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import usable_rows
from shapleyvic.errors import DataError, check_choice
from shapleyvic.metrics.horizon import at_horizon
from shapleyvic.models.predictor import Predictor, RegressionPredictor
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Note


def weight_column(
    models: Sequence[Predictor], frame: pd.DataFrame, weights: str | None
) -> str | None:
    """The column named, or else the one that weighted the training of one of the models."""
    used = (model.weights for model in models if model.weights in frame.columns)
    return next(used, None) if weights is None else weights


def rows_to_score(
    models: Sequence[Predictor], frame: pd.DataFrame, weights: str | None, notes: list[Note]
) -> Sample:
    """The rows that have an outcome, weighted and clustered as the models' training rows were.

    An estimator does not know how they were sampled, so a repeating identifier marks its clusters.
    """
    first = models[0]
    plan = max((model.plan for model in models), key=lambda plan: len(plan.columns))
    if not any(isinstance(model, RegressionPredictor) for model in models):
        plan = plan.with_repeated_patients(frame, [*first.columns, *first.outcome.columns])
    return usable_rows(frame, first.outcome, weight_column(models, frame, weights), notes, plan)


def with_training_rows(regression: Regression, train: TableLike | None) -> Regression:
    """The regression with its rows, which `train` restores if it was saved without them."""
    if train is None:
        if regression.data is None:
            raise DataError("This was saved without patient rows. Pass them as train.")
        frame, design = regression.training()
    else:
        frame = as_frame(train)
        design = regression.encoder.design(frame, [])
    if (design.n_rows, design.n_events) != (regression.n_rows, regression.n_events):
        raise DataError(
            f"train is not the table of {regression.n_rows:,} rows that the model was fitted on."
        )
    return replace(regression, data=frame, design=design)


def score(model: Predictor, frame: pd.DataFrame, rows: Sample) -> np.ndarray:
    """A model's scores for some rows of a table."""
    try:
        return model.scores(frame if len(rows) == len(frame) else frame.iloc[rows.positions])
    except DataError:
        raise
    except ValueError as error:
        raise DataError(
            f"{model.name} cannot score these rows ({first_line(error)}). Prepare them "
            "as its training rows were, best in a Pipeline."
        ) from error


def check_threshold(threshold: object, is_risk: bool = True) -> None:
    """Refuse what is neither a rule nor a possible cut."""
    if isinstance(threshold, str) or not isinstance(threshold, Real):
        check_choice("threshold, if not a number,", threshold, metrics.THRESHOLD_RULES)
    elif not (0 <= float(threshold) <= 1 if is_risk else np.isfinite(float(threshold))):
        raise DataError(f"threshold must be a risk from 0 to 1, not {threshold!r}.")


def choose_threshold(
    model: Predictor,
    threshold: str | float | None,
    train: pd.DataFrame | None,
    weights: str | None,
    seed: int,
    notes: list[Note],
) -> float:
    """The number given, else the model's own, else the rule's choice on the training rows."""
    if threshold is None:
        threshold = "youden" if model.threshold is None else model.threshold
    check_threshold(threshold, model.gives_risks)
    if not isinstance(threshold, str):
        return float(threshold)
    rows, scores = model.training_scores(train, weights, seed, notes)
    rows = at_horizon(rows, model.horizon)
    return float(metrics.best_threshold(rows.y, scores, rows.weights, threshold))


def first_line(error: Exception) -> str:
    """The gist of a library's error."""
    return str(error).strip().partition("\n")[0].rstrip(".")
