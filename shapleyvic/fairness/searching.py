"""Gaps across near-optimal models, and the fairest of them (FAIM; Liu et al., Patterns 2024)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_frame
from shapleyvic.data.cuts import Cuts
from shapleyvic.data.disclosure import without_rare_labels
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.ensembles.model_set import RegressionSet
from shapleyvic.errors import DataError, check_choice, listing, warn
from shapleyvic.fairness.disparity import GAPS
from shapleyvic.fairness.exclusion import all_candidates, ensemble_of
from shapleyvic.fairness.groups import MIN_COUNT, sensitive_names
from shapleyvic.fairness.holdout import Holdout
from shapleyvic.fairness.reversal import Directions
from shapleyvic.labels import Labels
from shapleyvic.metrics.tables import with_interval_text
from shapleyvic.models.adapting import as_predictor
from shapleyvic.models.evaluation import check_threshold
from shapleyvic.models.overlap import has_training_rows, share_rows
from shapleyvic.models.predictor import Model, Predictor, require_event_by
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Names, Note, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEASURES = [*GAPS, "unfairness"]
BEST_FITTING = {"optimum": "best-fitting"}  # a column's name, and its heading in print


@dataclass(frozen=True, eq=False, repr=False)
class FairModel:
    """A near-optimal model with its fixed threshold. It reads none of the columns in `without`."""

    regression: Regression
    threshold: float
    without: tuple[str, ...]
    loss_ratio: float
    horizon: float | None = None

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients, in the data's units."""
        return self.regression.coefficients

    def predict(self, data: TableLike) -> pd.Series:
        """Each row's risk, by any `horizon`. Rows at or above `threshold` are called positive."""
        return self.regression.predict(data, self.horizon)

    def __repr__(self) -> str:
        variables = f"without {listing(self.without)}" if self.without else "with all variables"
        return (
            f"A model {variables}, with {self.loss_ratio - 1:.1%} more training loss than the "
            f"best-fitting model, positive from {self.threshold:.4g}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """What `search` found.

    `models` has each candidate's gaps on the validation rows; row 0 is the optimum, and row
    `chosen` the fairest. `reverses` names the sensitive columns whose effect it turns round, and
    `eligible` says whether it could be chosen.
    """

    models: pd.DataFrame
    chosen: int
    fairest: FairModel
    notes: tuple[Note, ...]
    _summary: pd.DataFrame

    @property
    def ranges(self) -> pd.DataFrame:
        """Each gap's range over the candidates, on the validation rows."""
        ranges = self.models[_MEASURES].agg(["min", "median", "max"]).T
        return ranges.assign(optimum=self.models.loc[0, _MEASURES].astype(float)).rename_axis("gap")

    def summary(self) -> pd.DataFrame:
        """The optimum and the fairest model on the test rows, and the change with 95% limits."""
        return self._summary.copy()

    def plot(
        self, gap: str = "equalized_odds", ax: "Axes | None" = None, labels: Labels = None
    ) -> "Axes":
        """Every candidate's loss against its gap."""
        from shapleyvic.plots.fairness import plot_tradeoff

        check_choice("gap", gap, _MEASURES)
        return plot_tradeoff(self.models, self.chosen, gap, ax, labels)

    def __repr__(self) -> str:
        digits = {"float_format": "{:.3f}".format, "index_names": False}
        shown = self._summary.iloc[:, :2].join(with_interval_text(self._summary).change)
        shown, ranges = (x.rename(columns=BEST_FITTING) for x in (shown, self.ranges))
        parts = [
            f"Gaps of {len(self.models):,} near-optimal models on the validation rows\n"
            + ranges.to_string(**digits),
            f"Fairest: {self.fairest}",
            f"On the test rows, with 95% intervals\n{shown.to_string(**digits)}",
        ]
        return with_notes(parts, self.notes)


def gaps(
    result: Model,
    data: TableLike,
    sensitive: ColumnNames,
    *,
    horizon: float | None = None,
    threshold: str | float = "youden",
    train: TableLike | None = None,
    cuts: Cuts = None,
    min_count: int = MIN_COUNT,
) -> pd.DataFrame:
    """How unequally each near-optimal model treats the groups.

    Args:
        data: Held-out rows, with the outcome and the sensitive columns.
        result, sensitive, horizon, threshold, train, cuts, min_count: As for `search`.

    Returns:
        A row for each model: its loss ratio, threshold and gaps.

    Example:
        >>> data = sv.examples.nhefs()
        >>> models = sv.sample_models(data.iloc[::2], "death", ["age", "sex"], n_models=100)
        >>> table = sv.fairness.gaps(models, data.iloc[1::2], "sex")
    """
    ensemble, names = _checked(result, train, sensitive, threshold, horizon)
    models, notes = RegressionSet.of(ensemble, horizon=horizon), list[Note]()
    rows = Holdout.of(models.optimum, as_frame(data), names, cuts, min_count, "rows", notes)
    table = rows.measure(models, threshold, notes)
    warn(dict.fromkeys(notes))
    return ensemble.loss_ratio.to_frame().join(table)


def search(
    result: Model,
    validation: TableLike,
    test: TableLike,
    sensitive: ColumnNames,
    *,
    horizon: float | None = None,
    threshold: str | float = "youden",
    train: TableLike | None = None,
    cuts: Cuts = None,
    min_count: int = MIN_COUNT,
    allow_reversal: bool = False,
    quiet: bool = False,
) -> Search:
    """Choose the fairest near-optimal model on validation rows, and report it on test rows.

    Args:
        result: From `sv.analyze` or `sv.sample_models`. Its settings also draw an ensemble
            without each subset of the sensitive variables.
        validation, test: Separate held-out rows, with the outcome and the sensitive columns.
        sensitive: One column or several. The model need not use them.
        horizon: The time by which a time-to-event model's risks are judged. `threshold` must
            then be a risk.
        threshold: "youden" or "topleft", for each model on the training rows; or one risk for all.
        train: The training rows, for a result that was saved without them.
        cuts, min_count: As for `audit`.
        allow_reversal: Let a model win that turns a sensitive column's effect round, as FAIM does.
        quiet: Do not print the notes. They stay in ``.notes``.

    Returns:
        Every candidate's gaps, the `fairest` model, and its change from the optimum.

    Example:
        >>> data = sv.examples.nhefs()
        >>> models = sv.sample_models(data.iloc[::3], "death", ["age", "sex"], n_models=100)
        >>> found = sv.fairness.search(models, data.iloc[1::3], data.iloc[2::3], "sex")
    """
    ensemble, names = _checked(result, train, sensitive, threshold, horizon)
    full, notes = as_predictor(ensemble, horizon=horizon), list[Note]()
    validation, test = as_frame(validation), as_frame(test)
    _check_separate(full, validation, test)
    choosing = Holdout.of(full, validation, names, cuts, min_count, "validation rows", notes)
    reporting = Holdout.of(full, test, names, choosing.cuts, min_count, "test rows", notes)

    directions = Directions.of(ensemble.regression, names, choosing.cuts)
    tables: list[pd.DataFrame] = []
    leaders = []
    for without, candidates in all_candidates(ensemble, names, horizon, notes):
        table = choosing.measure(candidates, threshold, notes)
        table.insert(0, "loss_ratio", candidates.loss_ratios)
        table.insert(0, "without", ", ".join(without))
        table["reverses"] = directions.reversed_by(candidates)
        table["eligible"] = (table.reverses == "") | bool(allow_reversal)
        leaders.append((without, candidates.take([_fairest(table)])))
        tables.append(table)
    models = pd.concat(tables, ignore_index=True).rename_axis("model")
    chosen = _fairest(models)
    without, best = leaders[np.cumsum(list(map(len, tables))).searchsorted(chosen, "right")]
    cut = float(models.threshold[chosen])
    fairest = FairModel(
        best.member(0).regression, cut, without, float(best.loss_ratios[0]), horizon
    )

    alone = RegressionSet.of(ensemble, horizon=horizon).with_optimum().take([0])
    optimum = alone, float(models.threshold[0])
    summary = reporting.contrast([optimum, (best, cut)], ensemble.settings.seed, notes)
    notes += _cautions(models, chosen, summary)
    for frame in (validation, test):
        notes = list(without_rare_labels(notes, frame, full.outcome.name, full.weights))
    found = Search(models, chosen, fairest, tuple(notes), summary)
    warn(() if quiet else found.notes)
    return found


def _checked(
    result: Model,
    train: TableLike | None,
    sensitive: ColumnNames,
    threshold: str | float,
    horizon: float | None,
) -> tuple[Ensemble, list[str]]:
    ensemble = ensemble_of(result, train)
    require_event_by(ensemble.regression.outcome, horizon, "A fairness gap")
    check_threshold(threshold)
    return ensemble, sensitive_names(sensitive, ensemble.regression.outcome.name)


def _check_separate(model: Predictor, validation: pd.DataFrame, test: pd.DataFrame) -> None:
    if share_rows(test, validation) or has_training_rows(model, test, None):
        raise DataError(
            "The test rows include validation or training rows, on which any gain is "
            "overstated. Split the table into three parts."
        )


def _cautions(models: pd.DataFrame, chosen: int, summary: pd.DataFrame) -> Iterator[Note]:
    if passed_over := (models.unfairness < models.unfairness[chosen] - 1e-14).sum():
        yield Note(
            "passed over",
            "Passed over {count:,} of the models: their gaps are smaller, but they reverse the "
            "effect of a sensitive variable.",
            count=int(passed_over),
        )
    if not chosen:
        return
    if not summary.change_upper["unfairness"] < 0:
        text = (
            "The test rows do not show that the fairest model is fairer than the best-fitting one."
        )
        yield Note("not fairer", text)
    for metric, name in (("auc", "AUC"), ("sensitivity", "sensitivity")):
        if summary.change_upper[metric] < 0:
            text = "The fairest model's {metric} is {fall:.3f} below the best-fitting model's."
            yield Note("cost of fairness", text, metric=name, fall=-float(summary.change[metric]))
    if reverses := models.reverses[chosen]:
        yield Note(
            "reversal",
            "The fairest model reverses the usual effect of {names:bare}: it closes the gap by "
            "treating otherwise equal people differently.",
            names=Names.of(reverses.split(", ")),
        )


def _fairest(table: pd.DataFrame) -> int:
    """The least unfair of the eligible rows; of equals, the one with the least loss."""
    return int(np.lexsort((table.loss_ratio, table.unfairness.round(14), ~table.eligible))[0])
