"""The result of an analysis: each model's values, and what they pool to."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_frame
from shapleyvic.data.disclosure import used_columns
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.ensembles.estimator_set import Learned, needs_regressions
from shapleyvic.errors import DataError, warn
from shapleyvic.families import family_of
from shapleyvic.files import saving
from shapleyvic.findings import printing
from shapleyvic.findings.protocol import ALPHA, HIGH_GVIF, Measurement
from shapleyvic.findings.verdicts import q_values, share_texts, shares, verdict_texts, verdicts
from shapleyvic.importance import exporting
from shapleyvic.importance.cancelling import cancelling_sets, net_importance
from shapleyvic.importance.effects import BAND, ensemble_effects
from shapleyvic.importance.pooling import Pooled, pool_quantiles, pool_random_effects
from shapleyvic.labels import Labels, label_rows
from shapleyvic.models.absolute_risk import entry_notes
from shapleyvic.models.adapting import as_predictor
from shapleyvic.models.publishing.publishable import Publishable
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Note

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from shapleyvic.report.contents import Options

EVIDENCE = ["p_value", "ci_lower", "ci_upper", "unique", "optimum_share", "missing"]


@dataclass(frozen=True, eq=False, repr=False)
class Result(Publishable):
    """Importance across near-optimal models.

    `values` is models × variables and `se` the standard errors that the published method weighs
    them by. Values computed elsewhere have no `measurement`, and may have no `models`. `rows` are
    the held-out explanation rows, if there were any and they are at hand. `given_gvif` takes the
    place of the regression's. `noise_free` marks values that came back from our own export.

    `evidence` is what the rows say of each variable, in any of the columns `EVIDENCE`. Where it
    gives no `p_value` or `missing`, they are the regression's; all else that it lacks is unknown.
    A result that explains refitted or supplied estimators has a `learner` in place of `models`.
    """

    values: pd.DataFrame
    method: str
    se: pd.DataFrame | None = None
    models: Ensemble | None = None
    measurement: Measurement | None = None
    notes: tuple[Note, ...] = ()
    rows: pd.DataFrame | None = None
    given_gvif: pd.Series | None = None
    noise_free: bool = False
    evidence: pd.DataFrame | None = None
    learner: Learned | None = None

    def __getstate__(self) -> dict[str, object]:
        """As for the training rows, a pickle takes only the columns that the models read."""
        if self.rows is None or self.learner is not None:
            return vars(self)
        return vars(self) | {"rows": used_columns(self.rows, self.ensemble.regression.encoder)}

    @property
    def ensemble(self) -> Ensemble:
        """The models that were explained."""
        if self.learner is not None:
            raise needs_regressions()
        if self.models is None:
            raise DataError("These values were pooled without their models. Use sv.analyze.")
        return self.models

    @property
    def _fitted(self) -> Regression:
        return self.ensemble.regression

    @property
    def error(self) -> float:
        """The Monte Carlo error reached, on the scale of `tolerance`."""
        return np.nan if self.measurement is None else self.measurement.error

    @property
    def noisy(self) -> bool:
        """Whether the values carry errors as large as `se`, as those computed elsewhere do."""
        return self.measurement is None and not self.noise_free

    @cached_property
    def gvif(self) -> pd.Series:
        """Each variable's generalised variance inflation factor, where it is known."""
        known = self.given_gvif
        if known is None and self.models is not None:
            known = self.models.regression.gvif()
        return pd.Series(known, dtype=float).reindex(self.values.columns)

    @cached_property
    def pooled_values(self) -> pd.DataFrame:
        """The values as they are pooled: absolute, where the published method asks for that."""
        if self.method != "published":
            return self.values
        values = self.values.to_numpy()
        values = np.where(self.gvif.to_numpy() > HIGH_GVIF, np.abs(values), values)
        return pd.DataFrame(values, self.values.index, self.values.columns)

    @cached_property
    def _pooled(self) -> Pooled:
        values = self.pooled_values.to_numpy()
        if self.method == "calibrated" or self.se is None:
            return pool_quantiles(values)
        return pool_random_effects(values, self.se.to_numpy(), self.noisy)

    @cached_property
    def _evidence(self) -> pd.DataFrame:
        known = pd.DataFrame() if self.evidence is None else self.evidence
        if self.models is not None and "p_value" not in known:
            regression = self.models.regression
            missing = pd.Series(regression.encoder.missing_shares)
            tests = pd.DataFrame({"p_value": regression.p_values(), "missing": missing})
            known = known.combine_first(tests)
        return known.reindex(index=self.values.columns, columns=EVIDENCE).astype(float)

    @cached_property
    def cancelling(self) -> list[list[str]]:
        """The sets of nearly collinear variables whose shares are net of what cancels in them."""
        if self.models is None or self.method == "published":
            return []
        importance = pd.Series(self._pooled.mean, self.values.columns)
        return cancelling_sets(importance, self.gvif, self.models.regression)

    @cached_property
    def _table(self) -> pd.DataFrame:
        pooled, evidence = self._pooled, self._evidence
        passes_test = ~(evidence["p_value"] >= ALPHA) | (self.method == "published")
        importance = pd.Series(pooled.mean, self.values.columns)
        net = net_importance(importance, self.cancelling)
        columns = {
            "importance": importance,
            "lower": pooled.lower,
            "upper": pooled.upper,
            "significant": (pooled.lower > 0) & passes_test,
            "share_positive": (self.values.to_numpy() > 0).mean(axis=0),
            "mean_rank": pooled.ranks.mean(axis=0),
            "p_value": evidence["p_value"],
            "gvif": self.gvif,
            "missing": evidence["missing"],
            "share": shares(net),
            # The limits are for the best model's value, and the models' mean lies below that.
            "ci_lower": np.minimum(evidence["ci_lower"], importance),
            "ci_upper": np.maximum(evidence["ci_upper"], importance),
            "unique": evidence["unique"],
            "q_value": q_values(evidence["p_value"]),
        }
        table = pd.DataFrame(columns, self.values.columns)
        table["verdict"] = verdicts(table, evidence["optimum_share"])
        table["borderline"] = (np.abs(pooled.lower) < pooled.lower_error) & passes_test
        return table.iloc[np.argsort(-net.to_numpy(), kind="stable")]

    def summary(self, labels: Labels = None) -> pd.DataFrame:
        """One row for each variable, most important first. `labels` replace the names.

        Returns:
            `importance`, the mean over the models, with its `share` of all importance and a
            `verdict`. `lower` and `upper` hold 95% of the near-optimal models; `ci_lower` and
            `ci_upper` are the 95% confidence interval for the population. `unique` is the share of
            the model's gain that is lost when it is refitted without the variable, and `q_value`
            is `p_value` adjusted for the number of variables. What cannot be known is NaN.
            The share and the order are net of what cancels within each set of `cancelling`.
        """
        return label_rows(self._table.drop(columns="borderline"), labels)

    @property
    def significant(self) -> list[str]:
        """The significant variables, most important first."""
        return list(self._table.index[self._table["significant"]])

    @property
    def borderline(self) -> list[str]:
        """The variables whose verdict another seed could change."""
        return list(self._table.index[self._table["borderline"]])

    @property
    def ranks(self) -> pd.DataFrame:
        """Models × variables: each variable's rank in each model, 1 for the most important."""
        return pd.DataFrame(self._pooled.ranks, self.values.index, self.values.columns)

    def predict(self, data: TableLike, horizon: float | None = None) -> pd.Series:
        """The optimal model's predictions; with a `horizon`, a Cox model's risks by then."""
        if self.learner is not None:
            frame, model = as_frame(data), as_predictor(self, horizon=horizon)
            name = family_of(model.outcome).prediction if horizon is None else "risk"
            scores = model.scores(frame) + model.outcome.is_graded  # Levels count from 1.
            if horizon is not None:
                warn(entry_notes(model.outcome, frame))
            elif model.outcome.time is not None:
                scores = np.exp(scores)
            if model.outcome.is_unordered:
                scores = pd.Index(model.outcome.levels).to_numpy(object)[scores.argmax(axis=1)]
            return pd.Series(scores, frame.index, name=name)
        return self.ensemble.regression.predict(data, horizon)

    def describe(self) -> list[str]:
        """The lines that say which outcome, rows, method and seed gave this result."""
        return printing.heading(self)

    def legend(self, labels: Labels = None) -> list[str]:
        """The lines that say what this result's verdicts and intervals mean."""
        return printing.legend(self, labels)

    def __repr__(self) -> str:
        return printing.as_text(self)

    def _repr_html_(self) -> str:
        return printing.as_html(self)

    @property
    def _loss_name(self) -> str | None:
        if self.learner is not None:
            return family_of(self.learner.recipe.outcome).loss_name
        return None if self.models is None else self.models.regression.family.loss_name

    @property
    def _plotted(self) -> pd.Index:
        """The variables, most important first; of very many, only the first."""
        variables = self._table.index
        return (
            variables[: printing.MOST_SHOWN] if len(variables) > printing.MANY_TESTS else variables
        )

    def plot_bars(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """Importance with its confidence interval and range over the models, share and verdict."""
        from shapleyvic.plots.importance import bars

        table = self.summary().loc[self._plotted]
        words = list(share_texts(table)), list(verdict_texts(table, self.borderline))
        is_net = table.index.isin([name for names in self.cancelling for name in names])
        return bars(table, *words, is_net, self._loss_name, ax, labels)

    def plot_violins(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """The distribution of each variable's values, coloured by the models' loss."""
        from shapleyvic.plots.importance import violins

        values = self.pooled_values[self._plotted]
        models = self.learner or self.models
        loss_ratio = None if models is None else models.loss_ratio
        return violins(values, loss_ratio, self._loss_name, ax, labels)

    def plot_ranks(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """How often each variable takes each rank."""
        from shapleyvic.plots.importance import ranks

        return ranks(
            self.ranks[self.values.columns.intersection(self._plotted, sort=False)], ax, labels
        )

    def effects(self, variables: ColumnNames | None = None) -> pd.DataFrame:
        """Each variable's curve or levels, against its reference, with all else held fixed.

        Args:
            variables: Some variables or columns; by default all, the most important first.

        Returns:
            A row for each `value` of a number or `level` of a category. `effect` is the best
            model's odds ratio, hazard ratio or difference from the `reference`, and 95% of the
            models lie from `lower` to `upper`. `rows` is a histogram. A pair has a line for each
            of a few values of one column, which `given` names; a column's own rows are `given`
            its partner's reference.

        Example:
            >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
            >>> age = sv.analyze(data, "death", predictors, n_models=100).effects("age")
        """
        return ensemble_effects(self.ensemble, list(self._table.index), variables)

    def plot_effects(self, variables: ColumnNames | None = None, labels: Labels = None) -> "Figure":
        """A panel for each variable in `effects`, up to 24."""
        from shapleyvic.plots.effects import plot_effects

        effect = self.ensemble.regression.family.effect
        return plot_effects(self.effects(variables), effect, BAND, labels)

    def plot_losses(self, ax: "Axes | None" = None) -> "Axes":
        """The loss of the draws, kept and rejected."""
        from shapleyvic.plots.importance import losses

        return losses((self.learner or self.ensemble).draws, ax)

    def save(self, path: str | PathLike[str], include_rows: bool = False) -> Path:
        """Write one file that `sv.load` opens. It holds no patient rows unless asked."""
        return saving.save(self, path, include_rows)

    def to_reference(self, folder: str | PathLike[str], **options: Any) -> Path:
        """Write the folder that the reference's R functions read. It holds patient rows."""
        return exporting.to_reference(self, folder, **options)

    def report(
        self, path: str | PathLike[str], *, title: str | None = None, **options: "Unpack[Options]"
    ) -> Path:
        """Write one self-contained HTML file; `sv.report.write_report` lists the options."""
        from shapleyvic.report import write_report

        return write_report(self, path, title=title, **options)
