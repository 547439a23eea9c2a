"""A fitted scikit-learn estimator or pipeline as a `Predictor`."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shapleyvic.data.columns import pick
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.spellings import label_key, label_of, match_labels
from shapleyvic.errors import DataError, listing
from shapleyvic.families import family_of
from shapleyvic.models.evaluation import first_line
from shapleyvic.models.predictor import Predictor, label_keys
from shapleyvic.notes import Note
from shapleyvic.parallel import run

_FOLDS = 5
_TREES_FOR_OUT_OF_BAG = 50  # With fewer, some rows are left out of too few trees to be scored.


@dataclass(frozen=True, eq=False)
class EstimatorPredictor(Predictor):
    """An estimator that reads the columns in `names`, even if it was fitted on an array of them."""

    estimator: Any
    outcome: Outcome
    names: tuple[str, ...]
    takes_table: bool

    @classmethod
    def of(cls, estimator: Any, outcome: Outcome, predictors: list[str]) -> "EstimatorPredictor":
        """`predictors` name the columns of an estimator that does not know them."""
        check_fitted(estimator)
        # A pipeline that starts with "passthrough" hides its names.
        hidden = getattr(_steps(estimator)[0], "feature_names_in_", ())
        own = [str(name) for name in getattr(estimator, "feature_names_in_", hidden)]
        names, kind = own or predictors, type(estimator).__name__
        if not names:
            raise DataError(
                f"This {kind} was fitted on an array, whose columns have no names. "
                "Name them in order as predictors, or fit it on a DataFrame."
            )
        if len(names) != getattr(estimator, "n_features_in_", len(names)):
            raise DataError(
                f"This {kind} was fitted on {estimator.n_features_in_} columns, but predictors "
                f"names {len(names)}. Name its columns in their order, or fit it on a DataFrame."
            )
        return cls(estimator, outcome, tuple(names), bool(own))

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def columns(self) -> list[str]:
        return list(self.names)

    @property
    def factors(self) -> dict[str, tuple[str, ...] | None]:
        first, *rest = _steps(self.estimator)
        coded = [name for step, names in self._branches() if _takes_levels(step) for name in names]
        if not rest and (declared := getattr(first, "is_categorical_", None)) is not None:
            coded += [self.names[at] for at in np.flatnonzero(declared)]
        return dict.fromkeys(coded)

    @property
    def n_variables(self) -> int:
        """The columns that are left after a first step that drops or selects some."""
        first = _steps(self.estimator)[0]
        if hasattr(first, "get_support"):
            return int(first.get_support().sum())
        used = {name for _, names in self._branches() for name in names}
        return len(getattr(first, "kept_", used))

    @property
    def gives_risks(self) -> bool:
        return hasattr(self.estimator, "predict_proba") and hasattr(self.estimator, "classes_")

    @property
    def threshold(self) -> float | None:
        """The cut of a `FixedThresholdClassifier` or `TunedThresholdClassifierCV`, if a risk."""
        last = _steps(self.estimator)[-1]
        cut = getattr(last, "best_threshold_", getattr(last, "threshold", None))
        on_risks = getattr(last, "response_method", None) in ("auto", "predict_proba")
        if not (isinstance(cut, float) and on_risks and self.gives_risks):
            return None
        label = getattr(last, "pos_label", None)
        positive = 1 if label is None else list(last.classes_).index(label)
        return cut if self._is_event[positive] else 1 - cut

    def scores(self, frame: pd.DataFrame) -> np.ndarray:
        model, inputs = self.estimator, self._inputs(frame)
        if self.outcome.is_unordered and not self.gives_risks:
            raise DataError(
                f"{self.name} gives no probabilities of {self.outcome.name!r}'s classes."
            )
        if self.outcome.has_classes and self.gives_risks:
            shares = self.judged_scores(frame)
            return shares @ np.arange(shares.shape[1]) if self.outcome.is_graded else shares
        if not family_of(self.outcome).gives_risk:
            means = np.asarray(model.predict(inputs), float).reshape(len(frame))
            if self.outcome.is_count and not (means > 0).all():
                raise DataError(f"{self.name} predicts rates of 0 or less. Fit it by Poisson loss.")
            return means
        is_event = self._is_event
        if self.gives_risks:
            return np.asarray(model.predict_proba(inputs), float) @ is_event
        if len(is_event) == 2 and hasattr(model, "decision_function"):
            return model.decision_function(inputs) * (1 if is_event[1] else -1)
        raise DataError(f"{self.name} gives neither probabilities nor one score a row.")

    def judged_scores(self, frame: pd.DataFrame) -> np.ndarray:
        if not (self.outcome.has_classes and self.gives_risks):
            return self.scores(frame)
        places = match_labels(self.estimator.classes_, self.outcome.levels)
        if places.min() < 0:
            raise self._foreign_classes()
        shares = self.estimator.predict_proba(self._inputs(frame))
        return shares @ np.eye(len(self.outcome.levels))[places]

    def training_scores(
        self, train: pd.DataFrame | None, weights: str | None, seed: int, notes: list[Note]
    ) -> tuple[Sample, np.ndarray]:
        """Scores from refits that have not seen the row: a forest all but memorises its own."""
        rows = self._rows_of(train, weights)
        assert train is not None
        repeats = rows.repeats("Set threshold to a number.")
        rows = rows.take(repeats, np.ones(len(repeats)))
        table, labels = self._table(train).iloc[rows.positions], self._labels(train, rows)
        blank, model = self._unfitted(seed), self.estimator
        bagged = getattr(model, "bootstrap", False) and hasattr(model, "oob_score")
        if bagged and model.n_estimators >= _TREES_FOR_OUT_OF_BAG:
            blank.estimator.set_params(oob_score=True)
            forest = blank._fitted(table, labels)
            return rows, forest.estimator.oob_decision_function_ @ forest._is_event
        folds = rows.folds(_FOLDS, seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The caller met them when fitting the model itself.
            answers = run(_score_fold, folds, (blank, table, labels))
        if failures := [answer for answer in answers if isinstance(answer, str)]:
            problem = Note(
                "failed folds",
                "{model} failed in {failed} of {folds} training folds ({cause})",
                model=self.name,
                failed=len(failures),
                folds=_FOLDS,
                cause=failures[0],
            )
            if len(failures) > _FOLDS / 2:
                raise DataError(f"{problem}. Set threshold to a number.")
            ending = "{problem}, so its threshold comes from the others."
            notes.append(Note(problem.kind, ending, problem=problem))
        done = [pair for pair in zip(folds, answers, strict=True) if not isinstance(pair[1], str)]
        scored, scores = (np.concatenate(parts) for parts in zip(*done, strict=True))
        return rows.take(scored), scores

    def refit(self, frame: pd.DataFrame, sample: Sample, seed: int) -> "EstimatorPredictor":
        rows = sample.take(sample.repeats())
        return self._unfitted(seed)._fitted(frame.iloc[rows.positions], self._labels(frame, rows))

    def _unfitted(self, seed: int) -> "EstimatorPredictor":
        """A copy that repeats itself. It keeps a seed of its own."""
        from sklearn.base import clone

        model = self.estimator
        settings = model.get_params() if hasattr(model, "get_params") else None
        parts = [model, *(settings or {}).values()]
        if settings is None or any(type(part).__name__ == "FrozenEstimator" for part in parts):
            raise DataError(
                f"This {self.name} cannot be refitted, so no threshold can come from rows that it "
                "has not seen. Set threshold to a number."
            )
        seeds = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
        return replace(self, estimator=clone(model).set_params(**dict.fromkeys(seeds, seed)))

    def _fitted(self, frame: pd.DataFrame, labels: np.ndarray) -> "EstimatorPredictor":
        from sklearn.base import clone

        return replace(self, estimator=clone(self.estimator).fit(self._inputs(frame), labels))

    def _table(self, frame: pd.DataFrame) -> pd.DataFrame:
        if frame.columns.tolist() == self.columns:
            return frame
        for name in self.names:
            pick(frame, name)
        return frame[self.columns]

    def _inputs(self, frame: pd.DataFrame) -> pd.DataFrame | np.ndarray:
        return self._table(frame) if self.takes_table else self._table(frame).to_numpy()

    def _labels(self, frame: pd.DataFrame, rows: Sample) -> np.ndarray:
        """The rows' outcomes, coded as the estimator learnt them."""
        if family_of(self.outcome).gives_risk:
            is_event = self._is_event  # Refuses classes that are not this outcome's.
            if self._has_recoded_classes():
                return np.asarray(self.estimator.classes_)[is_event.argsort()][rows.y.astype(int)]
        return np.asarray(pick(frame, self.outcome.name).iloc[rows.positions].tolist())

    @cached_property
    def _is_event(self) -> np.ndarray:
        """Which of a classifier's classes are the event."""
        if not hasattr(self.estimator, "classes_"):
            raise DataError(f"{self.outcome.describe()} needs a classifier, not a {self.name}.")
        classes = self.estimator.classes_
        if not self._has_recoded_classes():
            return match_labels(classes, self.outcome.event) >= 0
        # Where the event is the "no" of a yes-or-no column, a class of 1 could mean either.
        ambiguous = label_keys(self.outcome.event) <= {"0", "no", "n"}
        if ambiguous or [label_key(label) for label in classes] != ["0", "1"]:
            raise self._foreign_classes()
        return np.array([False, True])

    def _has_recoded_classes(self) -> bool:
        """Whether a classifier learnt other labels than the outcome's own, such as 0 and 1."""
        classes, events = label_keys(self.estimator.classes_), label_keys(self.outcome.event)
        if classes == {"0", "1"}:
            return not label_keys(self.outcome.levels) | events <= classes
        return not (classes & events and classes - events)

    def _foreign_classes(self) -> DataError:
        return DataError(
            f"The classes of {self.name}, {listing(map(label_of, self.estimator.classes_))}, do "
            f"not match {self.outcome.describe()}. Fit it on that column as it stands."
        )

    def _branches(self) -> list[tuple[Any, list[str]]]:
        """Each transformer of a leading `ColumnTransformer` with its columns, or else the whole."""
        whole = [("", self.estimator, self.columns)]
        branches = getattr(_steps(self.estimator)[0], "transformers_", whole)
        return [(step, _chosen(self.names, keys)) for _, step, keys in branches if step != "drop"]


def check_fitted(model: object) -> None:
    """Refuse what is not a fitted scikit-learn model."""
    marks = ("feature_names_in_", "n_features_in_", "classes_")
    if isinstance(model, type) or not any(hasattr(model, mark) for mark in marks):
        raise DataError(
            f"This {type(model).__name__} is not a fitted model. Give a shapleyvic model, or a "
            "scikit-learn one after its fit."
        )


def _score_fold(
    shared: tuple[EstimatorPredictor, pd.DataFrame, np.ndarray], fold: np.ndarray
) -> np.ndarray | str:
    """A refit's scores for the fold, or why there are none: often a level seen only there."""
    model, table, labels = shared
    others = np.delete(np.arange(len(labels)), fold)
    try:
        return model._fitted(table.iloc[others], labels[others]).scores(table.iloc[fold])
    except ValueError as error:
        return first_line(error)


def _steps(model: Any) -> list[Any]:
    """The steps of a pipeline, or of a search's best one, in order and with nested ones opened."""
    if type(model).__module__.startswith("sklearn.model_selection."):
        model = getattr(model, "best_estimator_", model)
    steps = [step for _, step in getattr(model, "steps", ()) if step not in (None, "passthrough")]
    return [inner for step in steps for inner in _steps(step)] or [model]


def _chosen(columns: tuple[str, ...], keys: Any) -> list[str]:
    """The columns that a `ColumnTransformer` means by names, positions, a mask or a slice."""
    if isinstance(keys, list) and all(isinstance(key, str) for key in keys):
        return keys
    names = pd.Series(columns, columns)
    given = [keys.start, keys.stop] if isinstance(keys, slice) else np.atleast_1d(keys).tolist()
    chosen = keys if isinstance(keys, slice) else given
    by_name = any(isinstance(key, str) for key in given)
    return (names.loc[chosen] if by_name else names.iloc[chosen]).tolist()


def _takes_levels(branch: Any) -> bool:
    """Whether the first step, after any imputer, is an encoder of categories."""
    steps = [step for step in _steps(branch) if not hasattr(step, "statistics_")]
    return bool(steps) and hasattr(steps[0], "categories_")
