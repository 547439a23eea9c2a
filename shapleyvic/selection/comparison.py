"""Several models side by side on the same test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from shapleyvic import metrics
from shapleyvic.data.columns import ColumnNames, TableLike, as_frame
from shapleyvic.data.disclosure import without_rare_labels
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError, rows_text, unknown_name, warn
from shapleyvic.families import family_of
from shapleyvic.metrics import in_sample
from shapleyvic.metrics.benefit import decision_thresholds, gains, net_benefit
from shapleyvic.metrics.horizon import at_horizon
from shapleyvic.metrics.links import link_at
from shapleyvic.metrics.perfect import perfect_limit
from shapleyvic.metrics.tables import interval_columns, with_interval_text
from shapleyvic.models import evaluation, overlap
from shapleyvic.models.adapting import as_predictor, shared_outcome
from shapleyvic.models.predictor import (
    Event,
    Model,
    Predictor,
    RegressionPredictor,
    require_event_by,
)
from shapleyvic.notes import Note, with_notes
from shapleyvic.parallel import serial_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Test = tuple[str, str, float, float, float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found.

    `predictions` is rows × models. At a `horizon`, `rows` have the event by then as their outcome,
    and weights that allow for censoring.
    """

    outcome: Outcome
    _tests: list[_Test]
    predictions: pd.DataFrame
    rows: Sample
    notes: tuple[Note, ...]
    _summary: pd.DataFrame
    horizon: float | None = None

    @cached_property
    def tests(self) -> pd.DataFrame:
        """For each pair of models, the first's main metric minus the second's, with its interval
        and p-value."""
        columns = ["first", "second", "difference", "lower", "upper", "p_value"]
        return pd.DataFrame(self._tests, columns=columns).set_index(["first", "second"])

    @property
    def metric(self) -> str:
        """The main metric: "auc", "r_squared" or "concordance"."""
        return family_of(self.outcome).metric if self.horizon is None else "auc"

    def summary(self) -> pd.DataFrame:
        """A row for each model; each metric is followed by its `_lower` and `_upper` 95% limits."""
        return self._summary.copy()

    def table(self) -> pd.DataFrame:
        """The summary as a paper prints it: text, with a column for each model."""
        return with_interval_text(self._summary).T.rename_axis(index="metric", columns=None)

    def plot_roc(self, ax: "Axes | None" = None) -> "Axes":
        """The ROC curves, with a dot at each model's threshold."""
        from shapleyvic.plots.comparison import plot_roc

        require_event_by(self.outcome, self.horizon, "A ROC curve")
        return plot_roc(self._summary, self.predictions, self.rows.y, self.rows.weights, ax)

    def plot_calibration(self, ax: "Axes | None" = None) -> "Axes":
        """Observed rate against predicted risk, in tenths of the rows."""
        from shapleyvic.plots.comparison import plot_calibration

        require_event_by(self.outcome, self.horizon, "A calibration plot")
        return plot_calibration(self._summary, self.predictions, self.rows, ax)

    def plot_decision(self, ax: "Axes | None" = None) -> "Axes":
        """Each model's net benefit at every threshold, beside treating everyone or nobody."""
        from shapleyvic.plots.validation import plot_decision

        require_event_by(self.outcome, self.horizon, "A decision curve")
        if "net_benefit" not in self._summary:
            raise DataError("A decision curve needs probabilities, and no model here gives them.")
        risks = self.predictions[self._summary["net_benefit"].dropna().index]
        y, weights, at = self.rows.y, self.rows.weights, decision_thresholds(risks.to_numpy())
        curves = {name: net_benefit(y, risks[name].to_numpy(), weights, at) for name in risks}
        treat_all = gains(float(np.average(y, weights=weights)), at)
        return plot_decision(pd.DataFrame(curves, at), pd.Series(treat_all, at), ax)

    def __repr__(self) -> str:
        by_then = "" if self.horizon is None else f" by {self.horizon:g}"
        parts = [
            f"{self.outcome.describe()}{by_then} in {rows_text(self.rows.n_rows)}; 95% intervals",
            self.table().to_string(index_names=False),
        ]
        if len(self.tests):
            tests = self.tests.rename(columns={"lower": "difference_lower"})
            tests = with_interval_text(tests.rename(columns={"upper": "difference_upper"}))
            parts.append(
                f"Paired tests of {self.metric}\n{tests.reset_index().to_string(index=False)}"
            )
        return with_notes(parts, self.notes)


@serial_blas()
def compare(
    models: Mapping[str, Model] | Sequence[Model] | Model,
    test: TableLike,
    *,
    horizon: float | None = None,
    train: TableLike | None = None,
    outcome: str | None = None,
    event: Event = None,
    threshold: str | float | Mapping[str, str | float] | None = None,
    predictors: ColumnNames | None = None,
    weights: str | None = None,
    seed: int = 0,
    quiet: bool = False,
) -> Comparison:
    """Score models on held-out rows, with intervals and paired tests.

    Args:
        models: A dict from name to model, a list, or one model. Each is one of ours (a selection,
            a regression, or the optimum of a result or ensemble), or a scikit-learn estimator or
            pipeline.
        test: The rows to score, with their outcome.
        horizon: The time by which time-to-event models' risks are judged. Without it, they are
            judged by concordance alone.
        train: The training rows, for the thresholds of scikit-learn and loaded models. By default,
            those that one of our models among these holds.
        outcome: The outcome's column; needed only if no model is ours.
        event: The label or labels that count as the event, where the models do not say.
        threshold: "youden" (the default) or "topleft", chosen on the training rows; a risk; or a
            dict of these by model name. Rows at or above it are called positive. Net benefit is
            given at this risk if it is one number, and otherwise at the share of events.
        predictors: The columns, in order, of the models that were fitted on an array.
        weights: A column of frequency weights.
        seed: For the refits from which a scikit-learn model's threshold comes.
        quiet: Do not print the notes. They stay in ``.notes``.

    Returns:
        Each model's metrics with 95% intervals, and a test for each pair of models.

    Example:
        >>> data = sv.examples.nhefs()
        >>> train, test = data.iloc[::2], data.iloc[1::2]
        >>> models = {"age": sv.fit_regression(train, "death", ["age"])}
        >>> models["age and sex"] = sv.fit_regression(train, "death", ["age", "sex"])
        >>> table = sv.compare(models, test).summary()
    """
    given = _named(models)
    frame, training = as_frame(test), None if train is None else as_frame(train)
    target = shared_outcome(
        list(given.values()), frame if training is None else training, outcome, event
    )
    target.require_event("Comparing models")
    named = {
        name: as_predictor(model, event, predictors, target, horizon)
        for name, model in given.items()
    }
    notes: list[Note] = []
    weights = evaluation.weight_column(list(named.values()), frame, weights)
    followed = evaluation.rows_to_score(list(named.values()), frame, weights, notes)
    rows = at_horizon(followed, horizon)
    if not (rows.y.any() if rows.time is not None else np.ptp(rows.y)):
        raise DataError(f"{target.name!r} is the same in every test row. Score more rows.")
    if training is None:
        held = (model.training_rows for model in named.values())
        training = next((each for each in held if each is not None), None)
    if any(overlap.has_training_rows(model, frame, training) for model in named.values()):
        notes.append(overlap.APPARENT)
    family = family_of(target)
    is_event = family.gives_risk or horizon is not None
    thresholds = _by_model(threshold, named)
    scores, estimates, summary = {}, {}, dict[str, dict[str, float]]()
    for name, model in named.items():
        own = evaluation.score(model, frame, rows)
        # Of several classes' probabilities, that of each row's own is kept.
        scores[name] = own if own.ndim == 1 else own[np.arange(len(own)), rows.y.astype(int)]
        estimates[name] = in_sample.auc(rows, own) if is_event else family.estimate(rows, own)
        if not is_event and family.metric == "concordance":
            surest = perfect_limit(rows.y, rows.frequencies, rows.time is not None)
            estimates[name] = replace(estimates[name], surest=surest)
        main = estimates[name].interval()
        summary[name] = {"variables": model.n_variables}
        if is_event and model.gives_risks:
            expected = float(np.average(own, weights=followed.weights))
            summary[name] |= _risk_metrics(rows, own, expected, threshold, horizon)
        summary[name] |= interval_columns({"auc" if is_event else family.metric: main})
        if is_event:
            # A loaded regression is not refitted, so another model's rows will not do.
            table = None if train is None and isinstance(model, RegressionPredictor) else training
            cut = evaluation.choose_threshold(model, thresholds[name], table, weights, seed, notes)
            summary[name] |= {"threshold": cut} | interval_columns(
                in_sample.rates(rows, own >= cut)
            )
            if main.upper < 0.5:
                text = "{model!r} ranks rows backwards. Was it fitted to the same event?"
                notes.append(Note("backwards", text, model=name))
    columns = max(map(list, summary.values()), key=len)
    warn(() if quiet else dict.fromkeys(notes))
    return Comparison(
        target,
        _paired_tests(estimates),
        pd.DataFrame(scores, index=frame.index[rows.positions]),
        rows,
        without_rare_labels(notes, frame, target.name, weights),
        pd.DataFrame(summary.values(), pd.Index(summary, name="model"), columns),
        horizon,
    )


def _named(models: Mapping[str, Model] | Sequence[Model] | Model) -> dict[str, Model]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        listed = (
            models if isinstance(models, Sequence) and not isinstance(models, str) else [models]
        )
        named = {f"Model {number}": model for number, model in enumerate(listed, 1)}
    if not named:
        raise DataError("Give at least one model to compare.")
    return named


def _by_model(
    threshold: str | float | Mapping[str, str | float] | None,
    named: dict[str, Predictor],
) -> dict[str, str | float | None]:
    if threshold is not None:
        first = next(iter(named.values()))
        require_event_by(first.outcome, first.horizon, "A threshold")
    if not isinstance(threshold, Mapping):
        return dict.fromkeys(named, threshold)
    given = {str(name): value for name, value in threshold.items()}
    for name in given.keys() - named.keys():
        raise unknown_name(name, named, "model")
    return dict.fromkeys(named) | given


def _risk_metrics(
    rows: Sample, risks: np.ndarray, expected: float, threshold: object, horizon: float | None
) -> dict[str, float]:
    """Calibration, and net benefit at a threshold that all the models share.

    Unless one is given, it is the share of events, at which treating everyone gains nothing.
    """
    is_given = isinstance(threshold, float) and 0 < threshold < 1
    common = cast(float, threshold) if is_given else float(np.average(rows.y, weights=rows.weights))
    ratio = in_sample.ratio_to_expected(rows, risks, expected)
    calibration = in_sample.calibration(rows, risks, link_at(horizon)) | {
        "observed_over_expected": ratio
    }
    return {
        **interval_columns(calibration),
        "net_benefit_at": common,
        **interval_columns({"net_benefit": in_sample.net_benefit(rows, risks, common)}),
        **interval_columns({"brier": in_sample.brier_score(rows, risks)}),
    }


def _paired_tests(estimates: dict[str, metrics.Estimate]) -> list[_Test]:
    tests = []
    for first, second in combinations(estimates, 2):
        difference, p_value = metrics.paired_test(estimates[first], estimates[second])
        tests.append((first, second, *difference, p_value))
    return tests
