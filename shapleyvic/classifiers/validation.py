"""A classifier's scores per fold and on validation rows, beside a model of one marker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapleyvic import metrics
from shapleyvic.classifiers.base import ReadableClassifier, require_readable
from shapleyvic.classifiers.folds import Scored, Trial, held_out_rows, run_trials
from shapleyvic.classifiers.naive_bayes import ClinicalNaiveBayes
from shapleyvic.classifiers.training import (
    Classes,
    Features,
    TrainingSet,
    frame_of,
    known_rows,
    read_outcomes,
)
from shapleyvic.errors import DataError, unknown_name, warn
from shapleyvic.metrics.perfect import perfect_limit
from shapleyvic.metrics.tables import interval_text
from shapleyvic.notes import Note


@dataclass(frozen=True, eq=False)
class Validation:
    """Held-out performance, with 95% intervals.

    `scores` has `estimate`, `lower` and `upper` for each (rows, model, metric). `auc_gain` is the
    model's AUC less the single marker's on the same rows, with DeLong's paired test.
    """

    scores: pd.DataFrame
    auc_gain: pd.DataFrame
    notes: tuple[Note, ...]

    def summary(self, per_fold: bool = False) -> pd.DataFrame:
        """The estimates, with one column for each metric. `scores` has their intervals."""
        return self._by_metric(self.scores["estimate"], per_fold)

    def _by_metric(self, cells: pd.Series, per_fold: bool) -> pd.DataFrame:
        shown = per_fold | ~cells.index.get_level_values("rows").str.startswith("fold")
        cells = cells[shown]
        order = cells.index.droplevel("metric").unique()
        return cells.unstack().loc[order, cells.index.unique("metric")].rename_axis(columns=None)

    def __repr__(self) -> str:
        texts = [interval_text(x, low, high, 2) for x, low, high in self.scores.to_numpy()]
        return self._by_metric(pd.Series(texts, self.scores.index), False).to_string()


def validate(
    model: ReadableClassifier,
    X: Features,
    y: ArrayLike,
    validation: tuple[Features, ArrayLike] | None = None,
    *,
    marker: str | None = None,
    folds: int = 10,
    threshold: str | float = "youden",
    seed: int = 0,
) -> Validation:
    """Kappa, AUC, sensitivity, specificity and accuracy on rows that the model has not seen.

    Copies of `model` are fitted in each fold of X and y and, for the `validation` pair of X and
    y, on all of them. So is a naive Bayes of `marker` alone, by default the best single variable
    of each training set. `threshold` is a risk, or a rule ("youden", "topleft") for the training
    rows. A graded outcome is scored as risk against no risk.

    Returns:
        The scores with their intervals, and the gain in AUC over the single marker.

    Example:
        >>> data, model = sv.examples.nhefs(), sv.classifiers.ClinicalNaiveBayes()
        >>> found = sv.classifiers.validate(model, data[["age", "sex"]], data["death"], folds=3)
    """
    require_readable(model)
    notes: list[Note] = []
    training, classes = model._read_training(X, y, notes)
    classes.require_direction()
    names = training.schema.names
    if marker is not None and marker not in names:
        raise unknown_name(marker, names)
    single = ClinicalNaiveBayes(
        getattr(model, "cuts", None),
        bands=getattr(model, "bands", None),
        calibrate=getattr(model, "calibrate", True),
        max_variables=1,
        random_state=seed,
    )
    rivals = {"model": (model, names), "single marker": (single, [marker] if marker else names)}

    def score(training: TrainingSet, held_out: list[np.ndarray]) -> list[list[Scored]]:
        trials = [Trial(*rival, rows, threshold) for rival in rivals.values() for rows in held_out]
        scored = run_trials(training, trials)
        return [scored[: len(held_out)], scored[len(held_out) :]]

    joined = None if validation is None else _with_rows(training, classes, *validation, notes)
    warn(notes)
    by_fold = score(training, held_out_rows(training, folds, seed))
    parts = {f"fold {at + 1}": [[scored[at]] for scored in by_fold] for at in range(folds)}
    parts["cross-validation"] = by_fold
    if joined is not None:
        parts["validation"] = score(joined, [np.arange(len(training.grades), len(joined.grades))])

    scores, gains = dict[tuple[str, str, str], metrics.Interval](), {}
    for rows, both in parts.items():
        for name, scored in zip(rivals, both, strict=True):
            scores |= {(rows, name, metric): found for metric, found in _scores(scored).items()}
        gain, p_value = metrics.paired_test(*map(_mean_auc, both))
        gains[rows] = (*gain, p_value)
    limits = list(metrics.Interval._fields)
    index = pd.MultiIndex.from_tuples(scores, names=["rows", "model", "metric"])
    return Validation(
        pd.DataFrame(scores.values(), index, limits, dtype=float),
        pd.DataFrame(gains.values(), pd.Index(list(gains), name="rows"), [*limits, "p_value"]),
        tuple(notes),
    )


def _with_rows(
    training: TrainingSet, classes: Classes, X: Features, y: ArrayLike, notes: list[Note]
) -> TrainingSet:
    """The training table with the validation rows below it."""
    frame, name = frame_of(X), classes.outcome.name
    grades = classes.outcome.encode(read_outcomes(y, frame).to_frame(name))
    known = known_rows(grades, name, notes)
    if not known.any():
        raise DataError(f"No validation row has a value for {name!r}. Give rows with an outcome.")
    return replace(
        training,
        values=np.hstack([training.values, training.schema.values(frame, notes)[:, known]]),
        grades=np.append(training.grades, grades[known].astype(int)),
    )


def _mean_auc(folds: Sequence[Scored]) -> metrics.Estimate:
    """The mean of the folds' AUCs. Pooled risks would also be ranked by which fit made them."""
    areas = [metrics.delong(fold.events, fold.risks) for fold in folds]
    influence = np.concatenate([area.influence for area in areas]) / len(folds)
    value = float(np.mean([area.value for area in areas]))
    counts = np.ones(len(influence))
    surest = perfect_limit(np.concatenate([fold.events for fold in folds]), counts)
    return metrics.Estimate(value, influence, counts, surest=surest)


def _scores(folds: Sequence[Scored]) -> dict[str, metrics.Interval]:
    counts = metrics.Confusion(*np.sum([metrics.confusion(f.events, f.calls) for f in folds], 0))
    rates = counts.rates()
    return {
        "kappa": counts.kappa(),
        "auc": _mean_auc(folds).interval(),
        **{name: rates[name] for name in ("sensitivity", "specificity", "accuracy")},
    }
