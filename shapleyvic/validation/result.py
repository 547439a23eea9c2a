"""What a validation found, and the models that follow from it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapleyvic.data.disclosure import used_columns
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError, check_choice, check_number
from shapleyvic.families import family_of
from shapleyvic.labels import Labels, display
from shapleyvic.metrics.horizon import known_by
from shapleyvic.metrics.tables import interval_text, range_text
from shapleyvic.models.predictor import RegressionPredictor, regression_of
from shapleyvic.models.regression import Regression
from shapleyvic.models.rescaling import recalibrated, shrunk
from shapleyvic.notes import Note, with_notes
from shapleyvic.selection.card import ScoreCard

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HOW = {
    "bootstrap": "corrected for optimism by {repeats} bootstrap resamples",
    "cross-validation": "cross-validated by {repeats} fits",
    "external": "on other rows",
    "internal-external": "leaving out each {by} in turn",
}
_MOST_CENTRES = 30  # that are printed: about a screen


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """What `sv.validate` found. A table that does not apply to the model or the method is None.

    Attributes:
        subject: The model in a few words, such as "score card of 5 variables".
        method: "bootstrap", "cross-validation", "external" or "internal-external".
        predictions: For each row, the prediction that the calibration curve judges.
        calibration: By `predicted` value, the smoothed outcome: as in `summary`.
        net_benefit: By `threshold`, as in `summary`, and that of `treat_all`.
        instability: For each row: its `predicted` value; the `lower` and `upper` limits that hold
            95% of the resamples' models; and their mean absolute `change`.
        centres: For each centre and metric, its `estimate`, `lower` and `upper`.
        sample_size: For each of Riley's criteria, the rows `needed`, and whether it is `met`.
        shrinkage: The factor for the coefficients, from the bootstrap or cross-validation.
    """

    subject: str
    outcome: Outcome
    horizon: float | None
    method: str
    repeats: int
    by: str | None
    rows: Sample
    predictions: pd.Series
    calibration: pd.DataFrame | None
    net_benefit: pd.DataFrame | None
    instability: pd.DataFrame | None
    centres: pd.DataFrame | None
    sample_size: pd.DataFrame | None
    shrinkage: float | None
    notes: tuple[Note, ...]
    _summary: pd.DataFrame
    _model: Regression | ScoreCard | None
    _frame: pd.DataFrame

    def __getstate__(self) -> dict[str, object]:
        """A pickle may travel, so it takes no column that the model does not read."""
        regression = regression_of(self._model)
        kept = (
            pd.DataFrame() if regression is None else used_columns(self._frame, regression.encoder)
        )
        return vars(self) | {"_frame": kept}

    def summary(self) -> pd.DataFrame:
        """A row for each metric.

        Returns:
            Its `apparent` value in the training rows, and the `estimate` for new patients with its
            `lower` and `upper` 95% limits. With `by`, `new_lower` and `new_upper` are the limits
            for a further centre.
        """
        return self._summary.copy()

    def table(self) -> pd.DataFrame:
        """The summary as a paper prints it."""
        found = self._summary
        text = {
            "apparent": [interval_text(value, np.nan, np.nan) for value in found["apparent"]],
            "estimate": list(map(interval_text, found["estimate"], found["lower"], found["upper"])),
        }
        if found["apparent"].isna().all():
            del text["apparent"]
        if "new_lower" in found and found["new_lower"].notna().any():
            limits = found[["new_lower", "new_upper"]].to_numpy()
            text["new_centre"] = [
                "-" if np.isnan(low) else range_text(low, high) for low, high in limits
            ]
        return pd.DataFrame(text, found.index)

    def shrink(self, factor: float | None = None) -> Regression | ScoreCard:
        """The model with its coefficients times `shrinkage`, or `factor`, and a new intercept.

        Returns:
            A score card for a score card, and otherwise a regression.
        """
        model = self._regression("Shrinkage")
        if factor is None and self.shrinkage is None:
            raise DataError(
                "This validation gives no shrinkage factor. Validate without test and by, or set "
                "factor."
            )
        factor = self.shrinkage if factor is None else factor
        if factor == 0:
            raise DataError(
                "The shrinkage factor is 0: the model predicts no better than chance. Add rows, "
                "or choose other predictors."
            )
        check_number("factor", factor, 0.0, 1.0)
        assert factor is not None
        return self._like_model(shrunk(model, float(factor)))

    def recalibrate(self, slope: bool = True) -> Regression | ScoreCard:
        """The model with the intercept or baseline risk of the test rows, and their `slope`.

        Returns:
            A score card for a score card, and otherwise a regression. The test rows are now its
            training rows, so they can no longer judge it.
        """
        model = self._regression("Recalibration")
        if self.method != "external":
            raise DataError("Recalibration needs other rows. Validate with test, or use shrink().")
        rows = self.rows
        if RegressionPredictor(model, self.outcome).is_opposite:
            rows = replace(rows, y=1 - rows.y)
        return self._like_model(recalibrated(model, self._frame, rows, slope))

    def _regression(self, purpose: str) -> Regression:
        if (model := regression_of(self._model)) is None:
            raise DataError(
                f"{purpose} changes a regression's coefficients. For another model, use "
                "scikit-learn's CalibratedClassifierCV."
            )
        return model

    def _like_model(self, changed: Regression) -> Regression | ScoreCard:
        if not isinstance(card := self._model, ScoreCard):
            return changed
        notes = (*card.notes, changed.notes[-1])
        return ScoreCard.of(replace(changed, notes=()), card.items, notes)

    @property
    def predicted(self) -> str:
        """What the predictions are, such as "risk by 1825"."""
        if self.horizon is not None:
            return f"risk by {self.horizon:g}"
        return "level" if self.outcome.is_graded else family_of(self.outcome).prediction

    def _needs(self, table: pd.DataFrame | None, purpose: str) -> pd.DataFrame:
        if table is not None:
            return table
        if self.outcome.time is not None:
            raise DataError(f"{purpose} needs risks. Set horizon when you validate.")
        raise DataError(f"{purpose} needs a model that predicts the risk of an event.")

    def plot_calibration(self, ax: "Axes | None" = None) -> "Axes":
        """The smoothed outcome against the prediction, over a histogram of the predictions."""
        from shapleyvic.plots.validation import plot_calibration

        curve = self._needs(self.calibration, "A calibration plot")
        values, is_new = self.predictions.to_numpy(), self.method == "external"
        return plot_calibration(curve, values, self.rows.weights, self.predicted, not is_new, ax)

    def plot_decision(self, ax: "Axes | None" = None) -> "Axes":
        """The net benefit of acting on the model, beside treating everyone or nobody."""
        from shapleyvic.plots.validation import plot_decision

        table = self._needs(self.net_benefit, "A decision curve")
        curves, limits = table[["estimate"]].set_axis(["Model"], axis=1), table[["lower", "upper"]]
        return plot_decision(curves, table["treat_all"], ax, limits)

    def plot_instability(self, ax: "Axes | None" = None) -> "Axes":
        """How far each patient's prediction moves between the resamples' models."""
        from shapleyvic.plots.validation import plot_instability

        if self.method not in ("bootstrap", "cross-validation"):
            raise DataError("Instability comes from resamples. Validate without test and by.")
        return plot_instability(self._needs(self.instability, "Instability"), self.predicted, ax)

    def plot_centres(self, metric: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """A forest plot of one metric; by default the AUC, R² or concordance."""
        from shapleyvic.plots.validation import plot_centres
        from shapleyvic.report.blocks import titled

        if self.centres is None:
            raise DataError("A forest plot needs centres. Set by when you validate.")
        names = list(self._summary.index)
        metric = metric or self._main_metric
        check_choice("metric", metric, names)
        each = self.centres.xs(metric, level="metric")
        return plot_centres(pd.DataFrame(each), self._summary.loc[[metric]], titled(metric), ax)

    def describe(self, labels: Labels = None) -> str:
        """One line on what was validated, and how."""
        how = _HOW[self.method].format(repeats=self.repeats, by=display(self.by, labels))
        if self.by is not None and self.method == "external":
            how += f", by {display(self.by, labels)}"
        at = "" if self.horizon is None else f" by {self.horizon:g}"
        events = f" ({self.rows.n_events:,} events)" if self.outcome.event else ""
        if self.horizon is not None:
            by_then = self.rows.frequencies @ known_by(self.rows, self.horizon)[0]
            events = f" ({by_then:,.0f} events by then)"
        return f"{self.outcome.describe()}{at} in {self.rows.n_rows:,} rows{events}, {how}"

    def as_text(self) -> str:
        """What it prints, without the notes."""
        lines = [f"{self.describe()}; 95% intervals", "", self.table().to_string(index_names=False)]
        if self.shrinkage is not None:
            lines += ["", f"Shrinkage factor: {self.shrinkage:.3f}"]
        if self.instability is not None:
            change = np.mean(self.instability["change"])
            lines.append(f"Mean change in a patient's prediction between resamples: {change:.2g}")
        if self.centres is not None:
            lines += ["", self._centres_text(self.centres)]
        return "\n".join(lines)

    def _centres_text(self, centres: pd.DataFrame) -> str:
        """Each centre's calibration and discrimination, which pooling can hide."""
        names = centres.index.unique(0)
        if len(names) > _MOST_CENTRES:
            return f"The results of each of the {len(names):,} centres are in .centres."
        cells = map(interval_text, centres["estimate"], centres["lower"], centres["upper"])
        table = pd.Series(list(cells), centres.index).unstack("metric").loc[names]
        shown = ["calibration_intercept", "calibration_slope", self._main_metric]
        return table.filter(shown).to_string(index_names=False, na_rep="-")

    @property
    def _main_metric(self) -> str:
        return "auc" if "auc" in self._summary.index else family_of(self.outcome).metric

    def __repr__(self) -> str:
        return with_notes([self.as_text()], self.notes)
