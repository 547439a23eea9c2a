"""Whatever a user passes as a model, made into a `Predictor`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import pandas as pd
from numpy.typing import ArrayLike

from shapleyvic.data.columns import ColumnNames, as_names, pick
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.spellings import label_key, label_of, match_labels
from shapleyvic.errors import DataError
from shapleyvic.families import learn_outcome
from shapleyvic.models.absolute_risk import require_follow_up
from shapleyvic.models.learner_recipe import FittedLearner, survival_objective
from shapleyvic.models.predictor import (
    Event,
    Model,
    Predictor,
    RegressionPredictor,
    label_keys,
    learner_of,
    regression_of,
    with_event,
)
from shapleyvic.models.sklearn_adapter import EstimatorPredictor, check_fitted


def as_predictor(
    model: Model,
    event: Event = None,
    predictors: ColumnNames | None = None,
    outcome: Outcome | None = None,
    horizon: float | None = None,
) -> Predictor:
    """Adapt one of our models, or a fitted scikit-learn estimator or pipeline.

    Args:
        model: A result or an ensemble stands for its optimum.
        event: The label or labels whose risk is wanted, if not the model's own.
        predictors: The columns, in order, of an estimator that was fitted on an array.
        outcome: What it is to predict. By default its own outcome, or a classifier's classes.
        horizon: The time by which a time-to-event model is to give risks.
    """
    if (learner := learner_of(model)) is not None:
        return _of_result(learner, event, outcome, horizon)
    if isinstance(model, Predictor) and horizon in (None, model.horizon):
        return model
    if (regression := regression_of(model)) is not None:
        outcome = outcome or with_event(regression.outcome, event)
        return RegressionPredictor(regression, outcome, getattr(model, "threshold", None), horizon)
    # A classifier is none, and its settings take a while to list.
    if not hasattr(model, "classes_") and survival_objective(model):
        raise DataError(
            f"This {type(model).__name__} is a survival model. Give it to sv.explain with time, "
            "and use the result in its place."
        )
    if horizon is not None:
        raise DataError("Only a time-to-event model takes a horizon. Leave it out.")
    return EstimatorPredictor.of(model, outcome or _own_outcome(model, event), as_names(predictors))


def _of_result(
    learner: Predictor, event: Event, outcome: Outcome | None, horizon: float | None
) -> Predictor:
    """A learner keeps the event that it was analysed with."""
    wanted = outcome or with_event(learner.outcome, event)
    if label_keys(wanted.event) != label_keys(learner.outcome.event):
        raise DataError(
            f"This result predicts {learner.outcome.describe()}. Leave event out, or analyse it "
            "again with that event."
        )
    if isinstance(learner, FittedLearner):
        learner = replace(learner, outcome=wanted)
        return learner if horizon is None else learner.at(horizon)
    if horizon is not None:
        require_follow_up(wanted)
        raise DataError(
            f"{learner.name} ranks patients, and came without a baseline hazard, so it gives no "
            "risk by a time. Leave horizon out, or fit a model with sv.analyze."
        )
    return learner


def _own_outcome(estimator: object, event: Event) -> Outcome:
    check_fitted(estimator)
    if not hasattr(estimator, "classes_"):
        return Outcome("the model's outcome", "continuous")
    event = getattr(estimator, "event_", None) if event is None else event
    if event is None and [label_of(label) for label in estimator.classes_] == ["0", "1"]:
        return _zero_or_one()
    return _outcome_of(estimator.classes_, event)


def _outcome_of(classes: ArrayLike, event: Event) -> Outcome:
    name = "the model's classes"
    return learn_outcome(pd.DataFrame({name: classes}), name, "binary", event)


@cache
def _zero_or_one() -> Outcome:
    """The usual classes, which take longer to read than a patient takes to score."""
    return _outcome_of([0, 1], None)


def shared_outcome(
    models: Sequence[Model], frame: pd.DataFrame, name: str | None, event: Event
) -> Outcome:
    """The outcome that our models among these predict, or else the column of that name."""
    ours = [each for model in models if (each := regression_of(model) or learner_of(model))]
    if not ours:
        return _column_outcome(models[0], frame, name, event)
    first, *others = (with_event(each.outcome, event) for each in ours)
    if name is not None and str(name) != first.name:
        raise DataError(f"The model predicts {first.name!r}, not {name!r}. Leave outcome out.")
    for other in others:
        if _identity(other) != _identity(first):
            raise DataError(
                f"One model predicts {first.describe()} and another {other.describe()}. "
                "Compare models of one outcome."
            )
    return first


def _column_outcome(model: object, frame: pd.DataFrame, name: str | None, event: Event) -> Outcome:
    check_fitted(model)
    if name is None:
        raise DataError("Set outcome: a scikit-learn model does not know its outcome's column.")
    if not hasattr(model, "classes_"):
        return learn_outcome(frame, str(name), "continuous", event)
    if event is None and (own := getattr(model, "event_", None)) is not None:
        labels = pick(frame, str(name)).dropna().unique()
        if match_labels(labels, as_names(model.classes_)).min(initial=0) >= 0:
            event = own
    return learn_outcome(frame, str(name), "binary", event)


def _identity(outcome: Outcome) -> tuple[object, ...]:
    labels = outcome.levels if outcome.has_classes else sorted(outcome.event)
    return (
        outcome.name,
        outcome.family,
        outcome.columns,
        sorted(outcome.competing or ()),
        [label_key(label) for label in labels],
    )
