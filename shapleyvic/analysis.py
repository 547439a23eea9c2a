"""The main job: sample near-optimal models, explain each, and pool."""

from typing import Unpack

from shapleyvic import parallel
from shapleyvic.data.columns import ColumnNames, TableLike
from shapleyvic.ensembles.ensemble import Ensemble, draw_ensemble
from shapleyvic.ensembles.sampling import METHODS, Epsilon, Settings
from shapleyvic.errors import DataError, check_choice, check_seed, warn
from shapleyvic.importance.estimators import Estimators, analyze_learner, explain_estimators
from shapleyvic.importance.evidence import with_evidence
from shapleyvic.importance.explaining import Explain
from shapleyvic.importance.measuring import check_precision
from shapleyvic.importance.precision import DEFAULT_TOLERANCE
from shapleyvic.importance.result import Result
from shapleyvic.models.predictor import Estimator
from shapleyvic.models.prepare import Roles, prepare
from shapleyvic.models.shapes.choosing import default_shapes

_SAMPLING_PART, _MEASURING_PART = 0.1, 0.95  # of the progress bar that is left, as in most runs


def analyze(
    data: TableLike,
    outcome: str | int | None = None,
    predictors: ColumnNames | None = None,
    *,
    model: str | Estimator | None = None,
    explain_on: TableLike | None = None,
    method: str = "calibrated",
    epsilon: Epsilon = "auto",
    criterion: str = "loss",
    n_models: int | None = None,
    tolerance: float | None = None,
    threshold: float = 0.05,
    confidence: bool = True,
    seed: int = 0,
    quiet: bool = False,
    **roles: Unpack[Roles],
) -> Result:
    """Each variable's importance across near-optimal models, and how sure that is.

    Args:
        data: A pandas, polars or pyarrow table. It is never changed.
        outcome: The outcome's column.
        predictors: Column names; by default every other usable column.
        model: In place of a regression: ``"boosting"``, ``"forest"``, ``"elastic-net"`` or any
            scikit-learn estimator. It is refitted, and explained on rows that it has not seen.
        explain_on: Held-out rows to measure importance on; by default the training rows.
        method: ``"calibrated"``, or ``"published"`` for the rule of Ning et al.
        epsilon: Which models are near-optimal. With ``"auto"``, those that keep 95% of what the
            best model gains over no predictors, or are within sampling error of it. A number is
            the share by which their loss may exceed the minimum. The published method takes
            ``"auto"`` as 0.05.
        criterion: ``"loss"``, or for a binary outcome ``"auc"`` or ``"prauc"``.
        n_models: How many near-optimal models to draw: 1,000, or 40 refits of a `model`.
        tolerance: The Monte Carlo error of a value, as a share of the range of its model's
            values: 0.005, or 0.02 for a `model`. For a regression 0 is exact, up to 20 variables.
        threshold: The published method's convergence threshold, which sets its standard errors.
        confidence: ``False`` skips the confidence interval, `ci_lower` and `ci_upper`.
        seed: The same seed gives the same numbers on any number of workers.
        quiet: Do not print the notes on the data. They stay in ``result.notes``.

    Keyword Args:
        exclude: Columns to leave out of the predictors.
        categorical: Number columns to treat as factors, as text, bool and category columns are.
        family: ``"binary"``, ``"continuous"``, ``"ordinal"``, ``"cox"``, ``"count"`` or
            ``"nominal"``; by default inferred.
        event: The label or labels that count as the event; inferred for 0/1, bool and yes/no.
        time: The follow-up column, which implies a Cox model.
        entry: The column of times from which rows are at risk: late entry, or start-stop rows.
        strata: The column or columns whose groups each have a baseline hazard of their own.
        competing: The outcome's labels that rule the event out, such as death; or ``"none"``.
        exposure: The column of times at risk, or of people, over which a count was taken.
        order: An ordinal outcome's labels from lowest to highest; a nominal one's reference.
        link: ``"logit"`` or ``"probit"``, for an ordinal outcome.
        shapes: ``"auto"`` gives a number a curve, and a pair of columns an interaction, where the
            rows support it; ``"additive"`` gives curves alone, and ``"linear"`` neither. The
            default is ``"auto"``, but ``"linear"`` for the published method.
        monotone: Numbers whose effect may run one way only, such as ``{"sbp": "up"}``.
        formula: In place of outcome and predictors, such as ``"y ~ rcs(age, 4) + a * b"``.
        groups: Columns to explain as one variable, such as ``{"renal": ["urea", "creatinine"]}``.
        weights: Frequency weights: a column's name, or one whole number for each row.
        cluster: The column, or columns, that label rows sampled together, such as a patient's
            visits. By default an identifier that repeats; ``False`` for none.
        survey_weights: Survey or propensity weights: a column's name, or one number for each row.
        survey_strata: The column of a survey's strata.
        missing: ``"fill"`` predicts each missing value from the other predictors, ``"drop"``
            leaves out incomplete rows, and ``"multiple"`` spreads the models over 20 imputations.

    Returns:
        A `Result`, whose ``summary()`` has a row for each variable, most important first.

    Raises:
        DataError: If the input cannot be analysed. The message gives the remedy.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> result = sv.analyze(data, "death", predictors, n_models=100)
        >>> result.significant[0]
        'age'
    """
    if model is not None:
        _refuse_changed(
            explain_on=explain_on is not None,
            method=method != "calibrated",
            epsilon=epsilon != "auto",
            criterion=criterion != "loss",
        )
        result = analyze_learner(
            model, data, outcome, predictors, n_models, tolerance, confidence, seed, roles
        )
        warn(() if quiet else result.notes)
        return result
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    settings = Settings(method, epsilon, criterion, 1000 if n_models is None else n_models, seed)
    prepared = prepare(data, outcome, predictors, default_shapes(method), **roles)
    check_precision(tolerance, threshold, prepared.design)
    with parallel.part():
        with parallel.part(_SAMPLING_PART):
            ensemble = draw_ensemble(prepared, settings)
        warn(() if quiet else ensemble.notes)  # one on leakage can save the wait for the rest
        step = Explain(method, tolerance, threshold, seed, explain_on)
        result = _explained(ensemble, step, None, confidence)
    warn(() if quiet else result.notes[len(ensemble.notes) :])
    return result


def sample_models(
    data: TableLike,
    outcome: str | int | None = None,
    predictors: ColumnNames | None = None,
    *,
    method: str = "calibrated",
    epsilon: Epsilon = "auto",
    criterion: str = "loss",
    n_models: int = 1000,
    seed: int = 0,
    quiet: bool = False,
    **roles: Unpack[Roles],
) -> Ensemble:
    """Fit the regression and draw near-optimal models. The arguments are those of `analyze`.

    Returns:
        An `Ensemble`, for `explain`.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> ensemble = sv.sample_models(data, "death", predictors, n_models=100)
        >>> len(ensemble)
        100
    """
    settings = Settings(method, epsilon, criterion, n_models, seed)
    prepared = prepare(data, outcome, predictors, default_shapes(method), **roles)
    with parallel.part():
        ensemble = draw_ensemble(prepared, settings)
    warn(() if quiet else ensemble.notes)
    return ensemble


def explain(
    ensemble: Ensemble | Estimators,
    explain_on: TableLike | None = None,
    *,
    outcome: str | None = None,
    predictors: ColumnNames | None = None,
    data: TableLike | None = None,
    method: str | None = None,
    tolerance: float | None = None,
    threshold: float = 0.05,
    confidence: bool = True,
    seed: int | None = None,
    quiet: bool = False,
    **roles: Unpack[Roles],
) -> Result:
    """Measure and pool the importances of an ensemble, or of models that were fitted elsewhere.

    Args:
        ensemble: From `sample_models`, or a result's ``.ensemble``. Or a fitted scikit-learn-style
            classifier or regressor, or a list or dict of them, of which the near-optimal are kept.
        explain_on: Held-out rows to measure importance on. An ensemble's default is its own.
        outcome: The outcome's column, for estimators.
        predictors: The columns, in order, of an estimator that was fitted on an array.
        roles: For estimators: `family`, `event`, `exposure`, `groups`, `weights`, `cluster` and
            the survey's keywords.
        data: The training rows, for an ensemble that was saved without them.
        method: By default the ensemble's, as is `seed`. The rest are as for `analyze`.

    Returns:
        A `Result`, as from `analyze`.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> ensemble = sv.sample_models(data, "death", predictors, n_models=100)
        >>> sv.explain(ensemble).values.shape
        (100, 3)
    """
    if not isinstance(ensemble, Ensemble):
        _refuse_changed(data=data is not None, method=method not in (None, "calibrated"))
        seed = 0 if seed is None else seed
        result = explain_estimators(
            ensemble, explain_on, outcome, predictors, tolerance, confidence, seed, roles
        )
        warn(() if quiet else result.notes)
        return result
    if outcome is not None or predictors is not None or roles:
        raise DataError("An ensemble knows its outcome, columns and their roles. Leave them out.")
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    method = method or ensemble.settings.method
    seed = ensemble.settings.seed if seed is None else seed
    check_choice("method", method, METHODS)
    check_seed(seed)
    with parallel.part():
        step = Explain(method, tolerance, threshold, seed, explain_on)
        result = _explained(ensemble, step, data, confidence)
    warn(() if quiet else result.notes[len(ensemble.notes) :])
    return result


def _explained(
    ensemble: Ensemble, step: Explain, data: TableLike | None, confidence: bool
) -> Result:
    with parallel.part(_MEASURING_PART):
        result = step(ensemble, data)
    return with_evidence(result, data, confidence)


def _refuse_changed(**is_changed: bool) -> None:
    for keyword in (keyword for keyword, changed in is_changed.items() if changed):
        raise DataError(f"{keyword} applies to regressions only. Leave it out for other models.")
