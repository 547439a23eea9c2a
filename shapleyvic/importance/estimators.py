"""What `analyze` and `explain` check and settle when the model is not a regression."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_frame, as_list, as_names
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.spellings import match_labels
from shapleyvic.errors import DataError, check_choice, check_number, check_seed, listing
from shapleyvic.importance.any_model import N_REFITS, TOLERANCE, explain_refits, explain_supplied
from shapleyvic.importance.result import Result
from shapleyvic.models.adapting import as_predictor, shared_outcome
from shapleyvic.models.learner_recipe import N_FOLDS, Learn, survival_objective
from shapleyvic.models.learner_rows import explanation_rows, learner_outcome, training_rows
from shapleyvic.models.learner_supplied import ScoreFunction, SuppliedScore
from shapleyvic.models.learners import LEARNERS
from shapleyvic.models.predictor import Estimator, Predictor, no_probabilities
from shapleyvic.models.prepare import Roles
from shapleyvic.notes import Note

Fitted = Estimator | ScoreFunction
Estimators = Fitted | Sequence[Fitted] | Mapping[str, Fitted]
_MOST_REFITS = 1000


def analyze_learner(
    learner: str | Estimator,
    data: TableLike,
    outcome: Hashable,
    predictors: ColumnNames | None,
    n_models: int | None,
    tolerance: float | None,
    confidence: bool,
    seed: int,
    roles: Roles,
) -> Result:
    """Refit a ready-made learner or an estimator, and explain it on rows that it has not seen."""
    from sklearn.base import is_classifier, is_regressor

    n_models, tolerance = N_REFITS if n_models is None else n_models, _checked(tolerance, seed)
    check_number("n_models", n_models, N_FOLDS, _MOST_REFITS)
    ready_made, notes = None, list[Note]()
    if isinstance(learner, str):
        check_choice("model", learner, LEARNERS)
        ready_made = LEARNERS[learner]
    elif isinstance(learner, type) or not hasattr(learner, "get_params"):
        raise DataError(
            f"model must be one of {listing(LEARNERS)}, or one scikit-learn estimator, such as "
            "RandomForestClassifier() with its brackets."
        )
    step = Learn(learner, seed)
    rows = training_rows(data, outcome, predictors, ready_made, roles, notes)
    target = rows.recipe.outcome
    needs_regressor = target.is_number or target.time is not None
    is_wrong_kind = is_classifier if needs_regressor else is_regressor
    if hasattr(learner, "__sklearn_tags__") and is_wrong_kind(learner) and not target.is_graded:
        needed = "regressor" if needs_regressor else "classifier"
        raise DataError(f"{target.describe()} needs a {needed}, which this {step.name} is not.")
    if objective := survival_objective(learner):
        raise DataError(
            f"A learner is refitted to the event's rate, which {objective} does not take. Set its "
            "objective to 'count:poisson', or fit it yourself and give it to sv.explain."
        )
    return explain_refits(rows, step, n_models, tolerance, confidence, notes)


def explain_estimators(
    given: Estimators,
    data: TableLike | None,
    outcome: str | None,
    predictors: ColumnNames | None,
    tolerance: float | None,
    confidence: bool,
    seed: int,
    roles: Roles,
) -> Result:
    """Explain fitted estimators on rows that the caller has kept from them."""
    tolerance, named, notes = _checked(tolerance, seed), _named(given), list[Note]()
    takes_scores = any(roles.get(x) is not None for x in ("time", "order", "family"))
    if not named or not all(_is_model(x, takes_scores) for x in named.values()):
        raise DataError(
            "explain takes what sv.sample_models returns, a result's .ensemble, or fitted "
            "scikit-learn estimators: one, a list or a dict. With time or order, it also takes a "
            "function that scores a table's rows."
        )
    if data is None:
        raise DataError(
            "Give rows that the model has not seen: sv.explain(model, rows, outcome=…)."
        )
    frame = as_frame(data)
    target = _supplied_outcome(named, frame, outcome, roles)
    models = {name: _supplied(name, x, target, predictors) for name, x in named.items()}
    columns = list(dict.fromkeys(name for model in models.values() for name in model.columns))
    rows = explanation_rows(frame, target, columns, roles, notes)
    for name, model in models.items():
        if isinstance(model, SuppliedScore):
            models[name] = model.scaled(rows.frame, rows.sample, notes)
    return explain_supplied(rows, models, tolerance, confidence, seed, notes)


def _is_model(model: object, takes_scores: bool) -> bool:
    if callable(model):
        return takes_scores and not isinstance(model, type)
    return hasattr(model, "fit") and hasattr(model, "predict")


def _supplied_outcome(
    named: dict[str, Fitted], frame: pd.DataFrame, outcome: str | None, roles: Roles
) -> Outcome:
    """As the keywords say, or else binary for classifiers and continuous for regressors."""
    telling = ("family", "time", "order", "entry", "strata", "competing", "exposure")
    is_told, first = any(roles.get(x) is not None for x in telling), next(iter(named.values()))
    for name, estimator in named.items():
        n_classes = len(getattr(estimator, "classes_", ()))
        if n_classes > 2 and roles.get("event") is None and not is_told:
            raise DataError(
                f"{name} has over two classes. Set event to those that count as one, or set "
                "family to 'nominal' or 'ordinal'."
            )
        if survival_objective(estimator) and roles.get("time") is None:
            raise DataError(f"{name} is a survival model. Set time to the follow-up column.")
        if hasattr(estimator, "classes_") != hasattr(first, "classes_"):
            raise DataError("Give only fitted classifiers, or only fitted regressors.")
    if outcome is None and is_told:
        raise DataError("Set outcome: a fitted model does not know its outcome's column.")
    if is_told or callable(first):
        return learner_outcome(frame, str(outcome), roles)
    return shared_outcome([first], frame, outcome, roles.get("event"))


def _supplied(
    name: str, model: Fitted, target: Outcome, predictors: ColumnNames | None
) -> Predictor:
    """The model as a predictor of this outcome, if it can be one."""
    classes = list(getattr(model, "classes_", ()))
    if target.time is not None or (target.is_graded and not classes):
        return SuppliedScore.of(_kind(model), model, target, as_names(predictors))
    if callable(model):
        raise DataError(f"{target.describe()} needs a fitted estimator, not a function.")
    predictor = as_predictor(model, predictors=predictors, outcome=target)
    if target.is_number and classes:
        raise DataError(f"{target.describe()} needs a regressor, which {name} is not.")
    if not target.is_number and not predictor.gives_risks:
        raise no_probabilities(name)
    levels = target.levels
    if target.has_classes and sorted(match_labels(classes, levels)) != list(range(len(levels))):
        raise DataError(
            f"{name} has the classes {listing(map(str, classes))}, and these rows have "
            f"{listing(levels)}. Give rows with each of its classes, and no other."
        )
    return predictor


def _checked(tolerance: float | None, seed: int) -> float:
    check_seed(seed)
    if tolerance is None:
        return TOLERANCE
    check_number("tolerance, for a model that is not a regression,", tolerance, 0.0001, 1)
    return float(tolerance)


def _kind(model: Fitted) -> str:
    """A model's class, or a function's name."""
    name = getattr(model, "__name__", type(model).__name__)
    return "Function" if name == "<lambda>" else name


def _named(given: Estimators) -> dict[str, Fitted]:
    """Estimators without names go by their classes, with their places if those repeat."""
    if isinstance(given, Mapping):
        return {str(name): estimator for name, estimator in given.items()}
    estimators = as_list(given if isinstance(given, list | tuple) else [given])
    counts = Counter(kinds := [_kind(estimator) for estimator in estimators])
    names = [kind if counts[kind] == 1 else f"{kind}[{at}]" for at, kind in enumerate(kinds)]
    return dict(zip(names, estimators, strict=True))
