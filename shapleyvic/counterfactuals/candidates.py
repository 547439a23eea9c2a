"""Choosing a disease's model: the simplest that cross-validation cannot tell from the best."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from shapleyvic import parallel
from shapleyvic.counterfactuals.describing import describe
from shapleyvic.counterfactuals.diseases import Disease
from shapleyvic.data.columns import Column, ColumnNames, TableLike, as_frame, as_names
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import usable_rows
from shapleyvic.data.schema import learn_schema
from shapleyvic.ensembles.model_set import RegressionSet
from shapleyvic.errors import DataError, warn
from shapleyvic.families import learn_outcome
from shapleyvic.metrics import auc
from shapleyvic.models.predictor import Event
from shapleyvic.models.regression import Regression, fit_regression
from shapleyvic.notes import Note

_FOLDS = 5


def fit_disease(
    data: TableLike,
    outcome: str,
    predictors: ColumnNames | None = None,
    *,
    rename: Mapping[str, str] | None = None,
    exclude: ColumnNames | None = None,
    categorical: ColumnNames | None = None,
    event: Event = None,
    seed: int = 0,
) -> Disease:
    """Fit several models of a disease, and keep the simplest good one.

    Of our regression, the same with curves, an SVM, a small network and boosting, that is the first
    whose AUC is within one standard error of the best: a jagged model that wins by chance would
    give jagged advice. Filling and scaling are learnt inside each of five folds. A lone zero gets
    an effect of its own, which suits both "none" and "not measured".

    Args:
        predictors: The columns to use; by default all that can be used.
        rename: Maps the table's columns to the patient's, such as `{"BMI": "bmi"}`.
        exclude, categorical: As in `sv.analyze`.
        event: The outcome's level whose risk is meant.

    Returns:
        The chosen model with its table, and every candidate's AUC.

    Example:
        >>> disease = sv.counterfactuals.fit_disease(sv.examples.nhefs(), "death", ["age", "sex"])
    """
    data, notes = as_frame(data), list[Note]()
    coding = learn_outcome(data, str(outcome), "binary", event)
    coding.require_event("A disease's risk")
    rows = usable_rows(data, coding, None, notes)
    y = rows.y.astype(int)
    if np.bincount(y, minlength=2).min() < 2 * _FOLDS:
        raise DataError(f"{outcome!r} needs at least {2 * _FOLDS} rows with and without the event.")
    named = as_names(predictors)
    if coding.name in named:
        raise DataError(f"{outcome!r} is the outcome, so it cannot be a predictor.")
    unnamed = [] if named else [n for n in data if n != coding.name and n not in as_names(exclude)]
    _, columns = learn_schema(
        data, named or unnamed, rows, notes, unnamed=unnamed, categorical=as_names(categorical)
    )
    warn(notes)
    table = pd.DataFrame({name: _tidy(column, data[name]) for name, column in columns.items()})

    frame = table.assign(**{coding.name: y})
    regressions = _regressions(frame, coding.name)
    pipelines = {name: with_preparation(table, m) for name, m in _classifiers(table, seed).items()}
    models: dict[str, Regression | Pipeline] = regressions | pipelines
    rows = rows.renumbered()
    tasks = list(product(models, rows.folds(_FOLDS, seed)))
    scores = parallel.run(_fold_auc, tasks, (models, frame, rows), "Models")
    by_fold = pd.DataFrame(np.reshape(scores, (len(models), _FOLDS)), list(models))
    aucs = by_fold.mean(axis=1).rename("auc")
    # The one-standard-error rule of Breiman et al. (1984).
    chosen = str((aucs >= aucs.max() - by_fold.sem(axis=1)[aucs.idxmax()]).idxmax())
    regression = regressions.get(chosen) or regressions[aucs[list(regressions)].idxmax()]
    return Disease(
        pipelines[chosen].fit(table, y) if chosen in pipelines else regression,
        table,
        dict(rename or {}),
        candidates=aucs.sort_values(ascending=False, kind="stable"),
        chosen=chosen,
        regression=regression,
    )


def _regressions(frame: pd.DataFrame, outcome: str) -> dict[str, Regression]:
    """Our own candidates, the simplest first."""
    table = frame.drop(columns=outcome)
    if spiked := _with_lone_zeros(table):
        terms = [*(f"`{name}`" for name in table), *(f"I(`{name}` == 0)" for name in spiked)]
        straight = fit_regression(frame, formula=f"`{outcome}` ~ {' + '.join(terms)}", quiet=True)
    else:
        straight = fit_regression(frame, outcome, list(table), quiet=True)
    curved = fit_regression(frame, outcome, list(table), shapes="auto", quiet=True)
    return {"logistic regression": straight, "regression with curves": curved}


def _with_lone_zeros(table: pd.DataFrame) -> list[str]:
    return [v.name for v in describe(table.select_dtypes("number")) if v.has_lone_zero]


def _tidy(column: Column, given: pd.Series) -> np.ndarray | pd.Categorical:
    if column.levels is None:
        return column.values.astype(int if given.dtype == np.dtype(int) else float)
    codes = np.nan_to_num(column.values, nan=-1).astype(int)
    return pd.Categorical.from_codes(codes, column.levels, ordered=column.ordered)


def with_preparation(table: pd.DataFrame, classifier: BaseEstimator) -> Pipeline:
    """A pipeline that fills and scales the table's numbers and one-hot encodes its factors."""
    factors = [name for name in table if table[name].dtype.kind not in "iuf"]
    numbers = [name for name in table if name not in factors]
    spiked = _with_lone_zeros(table)
    fill = {"strategy": "median", "keep_empty_features": True}
    mark_zeros = SimpleImputer(missing_values=0, add_indicator=True, **fill)
    steps = [
        (SimpleImputer(**fill), [name for name in numbers if name not in spiked]),
        (make_pipeline(SimpleImputer(**fill), mark_zeros), spiked),
    ]
    return make_pipeline(
        make_column_transformer(
            *((make_pipeline(imputer, StandardScaler()), names) for imputer, names in steps),
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), factors),
        ),
        classifier,
    )


def _classifiers(table: pd.DataFrame, seed: int) -> dict[str, BaseEstimator]:
    # An approximate kernel keeps the SVM's time linear in the number of rows.
    kernel = Nystroem(n_components=min(100, len(table) // 3), random_state=seed)
    svm = make_pipeline(kernel, LinearSVC(class_weight="balanced", random_state=seed))
    return {
        "SVM": CalibratedClassifierCV(svm, cv=3),
        "neural network": MLPClassifier(
            (16,), alpha=0.1, learning_rate_init=0.01, tol=1e-3, max_iter=1000, random_state=seed
        ),
        "boosting": HistGradientBoostingClassifier(max_depth=3, max_iter=60, random_state=seed),
    }


def _fold_auc(
    shared: tuple[dict[str, Regression | Pipeline], pd.DataFrame, Sample],
    task: tuple[str, np.ndarray],
) -> float:
    """One candidate's AUC on a fold that it was not fitted to. The outcome is the last column."""
    (models, frame, rows), (name, test) = shared, task
    model, train = models[name], np.delete(np.arange(len(frame)), test)
    if isinstance(model, Regression):
        fitted = model.recipe.repeat(frame, rows.take(train))
        risks = RegressionSet.alone(fitted).predict(frame.iloc[test], [])[:, 0]
    else:
        fitted = clone(model).fit(frame.iloc[train, :-1], rows.y[train].astype(int))
        risks = fitted.predict_proba(frame.iloc[test, :-1])[:, 1]
    return float(auc(rows.y[test], risks))
