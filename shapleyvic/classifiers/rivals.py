"""The selected regression, the two readable classifiers and a random forest, on the same rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from shapleyvic import metrics, parallel
from shapleyvic.classifiers.anfis import ANFISClassifier
from shapleyvic.classifiers.naive_bayes import ClinicalNaiveBayes
from shapleyvic.classifiers.series import SeriesClassifier
from shapleyvic.data.columns import ColumnNames, TableLike, as_frame, as_names, pick
from shapleyvic.data.cuts import Cuts
from shapleyvic.data.encoder import Encoder
from shapleyvic.data.outcome import Label
from shapleyvic.data.recordings import holds_series
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.families import learn_outcome
from shapleyvic.models.evaluation import check_threshold
from shapleyvic.models.predictor import require_binary
from shapleyvic.models.prepare import Roles, prepare
from shapleyvic.notes import Note
from shapleyvic.selection.comparison import Comparison, compare
from shapleyvic.selection.selecting import select

# Past this many rows each tree grows on a sample, which bounds the forest's memory.
_MOST_ROWS_A_TREE = 20_000


class SideBySide(NamedTuple):
    """What `sv.compare` found, and the fitted models by name."""

    comparison: Comparison
    models: dict[str, Any]

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.comparison.notes

    def summary(self) -> pd.DataFrame:
        """Each model's scores on the held-out rows."""
        return self.comparison.summary()


def side_by_side(
    data: TableLike,
    outcome: str,
    predictors: ColumnNames | None = None,
    *,
    test: TableLike | None = None,
    exclude: ColumnNames | None = None,
    categorical: ColumnNames | None = None,
    event: Label | Sequence[Label] | None = None,
    cuts: Cuts = None,
    threshold: str | float = "youden",
    seed: int = 0,
    quiet: bool = False,
    **selection: Any,
) -> SideBySide:
    """Fit four kinds of model to a binary outcome, and score them on held-out rows.

    If the table has series, a `SeriesClassifier` is a fifth, and the only one that reads them.

    Args:
        data: The training rows. Without `test`, a random third of them is held out.
        outcome, predictors, exclude, categorical, event: As for `sv.analyze`.
        test: The rows to score.
        cuts: The naive Bayes's clinical cut points.
        threshold: A risk, or a rule ("youden", "topleft") for the training rows.
        seed: Fixes the split and every fit.
        quiet: Do not print the notes of the selection and the comparison.
        selection: Further keywords of `sv.select`, for the regression alone.

    Returns:
        The comparison, and the fitted models by name.

    Example:
        >>> found = sv.classifiers.side_by_side(
        ...     sv.examples.nhefs()[:600], "death", ["age", "sex"], n_models=100, quiet=True
        ... )
    """
    check_threshold(threshold)
    if selection.get("weights") is not None:
        raise DataError("Only the regression could use weights. Repeat the rows instead.")
    train = as_frame(data)
    target = learn_outcome(train, str(outcome), event=event)
    require_binary(target, "Comparing classifiers")
    if test is None:
        held_out = Sample.of(target.encode(train)).folds(3, seed)[0]
        train, test = train.iloc[np.delete(np.arange(len(train)), held_out)], train.iloc[held_out]
    roles: Roles = {"exclude": exclude, "categorical": categorical, "event": event}
    chosen = list(train.columns) if predictors is None else as_names(predictors)
    series = [x for x in chosen if x not in as_names(exclude) and holds_series(pick(train, x))]
    if series and predictors is None:
        roles["exclude"] = [*as_names(exclude), *series]
    elif series:
        predictors = [name for name in chosen if name not in series]
    prepared = prepare(train, outcome, predictors, **roles)
    inputs, events = prepared.encoder.inputs, prepared.design.y.astype(int)
    x = train.iloc[prepared.design.positions][[source.name for source in inputs]]
    # A merged outcome is learnt as 0 and 1. Two labels stay, since the event may be the 0.
    others = [level for level in target.levels if level not in target.event]
    labels = np.array([*others, *target.event] if len(target.levels) == 2 else [0, 1])
    shared = {
        "predictors": list(x.columns),
        "categorical": [source.name for source in inputs if source.levels],
        "event": labels[1].item(),
        "random_state": seed,
    }
    bayes = ClinicalNaiveBayes(cuts, **shared).fit(x, labels[events])
    regression = select(train, outcome, predictors, seed=seed, quiet=quiet, **roles, **selection)
    slow = [ANFISClassifier(**shared), _forest(prepared.encoder, len(x), seed)]
    anfis, forest = parallel.run(_fit, slow, (x, labels[events]))

    models = {"regression": regression, "naive Bayes": bayes, "ANFIS": anfis, "forest": forest}
    if series:
        both = train.iloc[prepared.design.positions][[*x.columns, *series]]
        settings = {"categorical": shared["categorical"], "event": shared["event"]}
        wearable = SeriesClassifier(predictors=list(both.columns), **settings)
        models["series"] = wearable.fit(both, labels[events])
    thresholds = dict.fromkeys(models, threshold)
    if isinstance(threshold, str):
        # These two need no refits: ANFIS has as few parameters as the regression, and the forest
        # has its out-of-bag risks.
        out_of_bag = forest[-1].oob_decision_function_ @ (forest.classes_ == labels[1])
        for name, risks in (("ANFIS", anfis.predict_risk(x)), ("forest", out_of_bag)):
            thresholds[name] = metrics.best_threshold(events, risks, rule=threshold)
    comparison = compare(models, test, train=train, threshold=thresholds, seed=seed, quiet=quiet)
    return SideBySide(comparison, models)


def _fit(rows: tuple[pd.DataFrame, np.ndarray], model: Any) -> Any:
    return model.fit(*rows)


def _design(encoder: Encoder, rows: pd.DataFrame) -> np.ndarray:
    return encoder.matrix(rows, [])


def _forest(encoder: Encoder, n_rows: int, seed: int) -> Pipeline:
    """A forest on the full regression's design, with leaves large enough to give risks."""
    trees = RandomForestClassifier(
        300,
        min_samples_leaf=10,
        max_samples=min(n_rows, _MOST_ROWS_A_TREE),
        oob_score=True,
        random_state=seed,
    )
    return make_pipeline(FunctionTransformer(partial(_design, encoder)), trees)
