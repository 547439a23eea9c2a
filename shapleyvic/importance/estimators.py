"""What `analyze` and `explain` check and settle when the model is not a regression."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from shapleyvic.data.columns import ColumnNames, TableLike, as_frame, as_list, match_labels
from shapleyvic.errors import DataError, check_choice, check_number, check_seed, listing
from shapleyvic.importance.any_model import N_REFITS, TOLERANCE, explain_refits, explain_supplied
from shapleyvic.importance.result import Result
from shapleyvic.models.adapting import as_predictor, shared_outcome
from shapleyvic.models.learner_recipe import N_FOLDS, Learn, no_probabilities
from shapleyvic.models.learner_rows import explanation_rows, learner_outcome, training_rows
from shapleyvic.models.learners import LEARNERS
from shapleyvic.models.predictor import Estimator
from shapleyvic.models.prepare import Roles
from shapleyvic.notes import Note

Estimators = Estimator | Sequence[Estimator] | Mapping[str, Estimator]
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
    is_wrong_kind = is_classifier if target.is_number else is_regressor
    if hasattr(learner, "__sklearn_tags__") and is_wrong_kind(learner):
        needed = "regressor" if target.is_number else "classifier"
        raise DataError(f"{target.describe()} needs a {needed}, which this {step.name} is not.")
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
    if not named or not all(hasattr(x, "fit") and hasattr(x, "predict") for x in named.values()):
        raise DataError(
            "explain takes what sv.sample_models returns, a result's .ensemble, or fitted "
            "scikit-learn estimators: one, a list or a dict."
        )
    if data is None:
        raise DataError(
            "Give rows that the model has not seen: sv.explain(model, rows, outcome=…)."
        )
    frame, estimators = as_frame(data), list(named.values())
    is_told = roles.get("family") is not None or roles.get("exposure") is not None
    for name, estimator in named.items():
        if (
            len(getattr(estimator, "classes_", ())) > 2
            and roles.get("event") is None
            and not is_told
        ):
            raise DataError(
                f"{name} has over two classes. Set event to those that count as one, or set "
                "family to 'nominal'."
            )
        if hasattr(estimator, "classes_") != hasattr(estimators[0], "classes_"):
            raise DataError("Give only fitted classifiers, or only fitted regressors.")
    if is_told and outcome is not None:
        target = learner_outcome(frame, str(outcome), roles)
    else:
        target = shared_outcome(estimators, frame, outcome, roles.get("event"))
    models = {
        name: as_predictor(x, predictors=predictors, outcome=target) for name, x in named.items()
    }
    for name, model in models.items():
        classes = getattr(named[name], "classes_", None)
        if target.is_number and classes is not None:
            raise DataError(f"{target.describe()} needs a regressor, which {name} is not.")
        if not target.is_number and not model.gives_risks:
            raise no_probabilities(name)
        if not target.is_unordered or classes is None:
            continue
        if sorted(match_labels(classes, target.levels)) != list(range(len(target.levels))):
            raise DataError(
                f"{name} has the classes {listing(map(str, classes))}, and these rows have "
                f"{listing(target.levels)}. Give rows with each of its classes, and no other."
            )
    columns = list(dict.fromkeys(name for model in models.values() for name in model.columns))
    rows = explanation_rows(frame, target, columns, roles, notes)
    return explain_supplied(rows, models, tolerance, confidence, seed, notes)


def _checked(tolerance: float | None, seed: int) -> float:
    check_seed(seed)
    if tolerance is None:
        return TOLERANCE
    check_number("tolerance, for a model that is not a regression,", tolerance, 0.0001, 1)
    return float(tolerance)


def _named(given: Estimators) -> dict[str, Estimator]:
    """Estimators without names go by their classes, with their places if those repeat."""
    if isinstance(given, Mapping):
        return {str(name): estimator for name, estimator in given.items()}
    estimators = as_list(given if isinstance(given, list | tuple) else [given])
    counts = Counter(kinds := [type(estimator).__name__ for estimator in estimators])
    names = [kind if counts[kind] == 1 else f"{kind}[{at}]" for at, kind in enumerate(kinds)]
    return dict(zip(names, estimators, strict=True))
