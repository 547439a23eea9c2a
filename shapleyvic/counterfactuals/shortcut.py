"""The risks of common scikit-learn models, straight from points.

A search makes several small calls, and scikit-learn spends most of each on checking a table. Only
the exact classes below are read, and the model itself still scores every answer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from shapleyvic.counterfactuals.space import Space
from shapleyvic.counterfactuals.variable import SeriesVariable
from shapleyvic.data.spellings import match_labels
from shapleyvic.models.predictor import Predictor
from shapleyvic.models.sklearn_adapter import EstimatorPredictor

FromPoints = Callable[[np.ndarray], np.ndarray]


class _UnknownStep(Exception):
    """The model does something that is not repeated here."""


@dataclass(frozen=True)
class _Column:
    """A column at some step of a pipeline. With `labels`, `read` gives positions among them."""

    read: FromPoints
    labels: list[Any] | None = None

    def mapped(self, function: Callable[[Any], Any]) -> "_Column":
        if self.labels is None:
            return _Column(lambda points: function(self.read(points)))
        table = np.array([function(label) for label in self.labels], dtype=float)
        return _Column(lambda points: table[self.read(points).astype(np.intp)])

    def as_numbers(self) -> "_Column":
        if self.labels is None:
            return self
        if not all(isinstance(label, int | float | np.number) for label in self.labels):
            raise _UnknownStep
        return self.mapped(float)


def shortcut(predictor: Predictor, space: Space) -> FromPoints | None:
    """The risks of points that lack no value, if the model is made of known steps."""
    if not isinstance(predictor, EstimatorPredictor):
        return None
    model = predictor.estimator
    steps = [step for _, step in model.steps] if _kind(model) == "Pipeline" else [model]
    try:
        columns = _sources(space)
        for step in steps[:-1]:
            columns = _through(step, columns)
        reads = [column.as_numbers().read for column in columns]
        risk = _final(steps[-1], match_labels(model.classes_, predictor.outcome.event) >= 0)
    except _UnknownStep:
        return None
    return lambda points: risk(np.array([read(points) for read in reads], dtype=float).T)


def _kind(step: object) -> str:
    """The name of one of scikit-learn's own classes. A user's subclass may do anything."""
    return type(step).__name__ if type(step).__module__.startswith("sklearn.") else ""


def _sources(space: Space) -> list[_Column]:
    def column(j: int, labels: list[Any] | None) -> _Column:
        return _Column(lambda points: points[:, j], labels)

    found = {}
    for j, variable in enumerate(space.variables):
        if isinstance(variable, SeriesVariable):
            raise _UnknownStep
        for level, name in enumerate(variable.indicators):
            found[name] = _equal(column(j, None), level)
        if not variable.indicators:
            labels = None if variable.levels is None else variable.levels.tolist()
            found[variable.name] = column(j, labels)
    return [found[name] for name in space.columns]


def _through(step: Any, columns: Sequence[_Column]) -> list[_Column]:
    kind = step if isinstance(step, str) else _kind(step)
    if kind == "passthrough" or (kind == "FunctionTransformer" and step.func is None):
        return list(columns)
    if kind == "Pipeline":
        for _, inner in step.steps:
            columns = _through(inner, columns)
        return list(columns)
    if kind == "ColumnTransformer" and not step.transformer_weights:
        names = list(getattr(step, "feature_names_in_", ()))
        return [
            column
            for _, branch, keys in step.transformers_
            if branch != "drop" and (chosen := _chosen(columns, names, keys))
            for column in _through(branch, chosen)
        ]
    if kind == "SimpleImputer" and step.missing_values is np.nan:
        if len(step.get_feature_names_out()) == len(columns) and not step.add_indicator:
            return list(columns)
    elif kind == "StandardScaler":
        means = step.mean_ if step.with_mean else np.zeros(len(columns))
        scales = step.scale_ if step.with_std else np.ones(len(columns))
        return list(map(_scaled, columns, means, scales))
    elif kind == "OneHotEncoder" and step.min_frequency is None and step.max_categories is None:
        dropped = [None] * len(columns) if step.drop_idx_ is None else step.drop_idx_
        return [
            _equal(column, category)
            for column, categories, left_out in zip(columns, step.categories_, dropped, strict=True)
            for at, category in enumerate(categories)
            if at != left_out
        ]
    raise _UnknownStep


def _chosen(columns: Sequence[_Column], names: list[str], keys: object) -> list[_Column]:
    if not isinstance(keys, list) or not all(type(key) in (str, int) for key in keys):
        raise _UnknownStep
    return [columns[names.index(key) if isinstance(key, str) else key] for key in keys]


def _scaled(column: _Column, mean: float, scale: float) -> _Column:
    return column.as_numbers().mapped(lambda values: (values - mean) / scale)


def _equal(column: _Column, category: object) -> _Column:
    if not isinstance(category, str | int | float | np.number | np.bool_):  # Such as pandas' NA.
        raise _UnknownStep
    return column.mapped(lambda values: values == category)


def _final(model: Any, is_event: np.ndarray) -> FromPoints:
    """The risks from the last step's inputs."""
    kind, event = _kind(model), int(is_event.argmax())
    if len(is_event) == 2 and kind == "LogisticRegression" and type(model.coef_) is np.ndarray:
        sign = 1 if event else -1
        return lambda x: expit(sign * (x @ model.coef_[0] + model.intercept_[0]))
    if len(is_event) == 2 and kind in ("RandomForestClassifier", "ExtraTreesClassifier"):
        fitted = (each.tree_ for each in model.estimators_)
        trees = [(tree.apply, tree.value[:, 0, event].copy()) for tree in fitted]

        def mean_of_trees(x: np.ndarray) -> np.ndarray:
            x, total = np.ascontiguousarray(x, np.float32), np.zeros(len(x))
            for leaves, risks in trees:
                total += risks.take(leaves(x))
            return total / len(trees)

        return mean_of_trees
    if kind and not hasattr(model, "feature_names_in_"):
        return lambda x: np.asarray(model.predict_proba(x), float) @ is_event
    raise _UnknownStep
