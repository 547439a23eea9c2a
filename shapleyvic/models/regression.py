"""One fitted regression, of any family, in the data's own units."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_frame
from shapleyvic.data.design import Design
from shapleyvic.data.disclosure import Patients, used_columns
from shapleyvic.data.spread import Spread
from shapleyvic.errors import DataError, warn
from shapleyvic.families import likelihood_of
from shapleyvic.families.baseline import Baseline
from shapleyvic.files import saving
from shapleyvic.labels import Labels, label_rows
from shapleyvic.models.absolute_risk import (
    check_horizon,
    entry_notes,
    fit_baseline,
    require_follow_up,
)
from shapleyvic.models.diagnostics import fit_notes
from shapleyvic.models.effects import Effects, effects_table, for_each_contrast, in_order
from shapleyvic.models.fitting import Fit, fit
from shapleyvic.models.imputation import completed, learn_imputers, pool_fits
from shapleyvic.models.inference import Inference
from shapleyvic.models.prepare import Roles, prepare
from shapleyvic.models.proportional_hazards import check_hazards
from shapleyvic.models.publishing.publishable import Publishable
from shapleyvic.models.recipe import Prepared, Recipe, Step
from shapleyvic.models.scatter import allow_for_scatter
from shapleyvic.models.shapes.allowance import is_in_doubt
from shapleyvic.notes import Note
from shapleyvic.parallel import serial_blas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Inference, Publishable):
    """A fitted model. `data` and `design` are the training rows, which a file may lack.

    `origin` is the recipe of a model that took more than a fit, such as a selected one.
    `kept_baseline` stands in for the rows of a time-to-event model that has dropped them, and
    `kept_spreads` for the columns' quartiles and histograms.
    """

    notes: tuple[Note, ...] = ()
    data: pd.DataFrame | None = None
    design: Design | None = None
    fit_without_flags: Fit | None = None
    origin: Recipe | None = None
    kept_baseline: Baseline | None = None
    kept_spreads: dict[str, Spread] | None = None

    @classmethod
    def from_prepared(cls, prepared: Prepared, optimum: Fit | None = None) -> "Regression":
        """Fit prepared rows, unless their `optimum` is at hand."""
        encoder, design = prepared.encoder, prepared.design
        with serial_blas():
            if optimum is None and design.unfilled is not None:
                designs = completed(encoder, design, learn_imputers(design, 0), 0)
                optimum = pool_fits([_fit_for_tests(each) for each in designs])
            optimum = optimum or _fit_for_tests(design)
            notes = (*prepared.notes, *fit_notes(design, optimum))
            valued = set(encoder.variables) - set(encoder.flags)
            plain = _fit_for_tests(design.keep(valued)) if valued and encoder.flags else None
        counts = design.n_rows, design.n_events
        return cls(encoder, optimum, *counts, notes, prepared.frame, design, plain)

    def __getstate__(self) -> dict[str, object]:
        """A pickle may travel, so it takes no column that the model does not read, and no index."""
        data = None if self.data is None else used_columns(self.data, self.encoder)
        return vars(self) | {"data": data}

    def save(self, path: str | PathLike[str], include_rows: bool = False) -> Path:
        """Write one file that `sv.load` opens. It holds no patient rows unless asked.

        Returns:
            The file's path.
        """
        return saving.save(self, path, include_rows)

    def without_rows(self) -> "Regression":
        """The same regression with no patient rows. It still predicts and summarises."""
        is_timed = self.outcome.time is not None and self.data is not None
        baseline = self.baseline if is_timed else self.kept_baseline
        return replace(
            self, data=None, design=None, kept_baseline=baseline, kept_spreads=self.spreads
        )

    @cached_property
    def spreads(self) -> dict[str, Spread]:
        """How each column is spread in the training rows; a file of release 0.1.0 may not say."""
        if self.data is None:
            return self.kept_spreads or {}
        frame, design = self.training()
        columns = self.encoder.schema.read(frame.iloc[design.positions], [])
        patients = Patients.of(frame, design.positions, design.sample.frequencies, columns)
        return {name: Spread.of(column, patients) for name, column in columns.items()}

    def with_rows(self, data: TableLike | None = None) -> "Regression":
        """The regression with its training rows, which one saved without them takes as `data`."""
        frame, design = self.training(data)
        return replace(self, data=frame, design=design)

    @cached_property
    def baseline(self) -> Baseline:
        """A time-to-event model's baseline hazard, with its models of any competing events."""
        kept = self.kept_baseline
        if kept is not None and np.array_equal(kept.event.slopes, self.fit.params):
            return kept
        if self.data is None:
            raise DataError(
                "This was saved without its baseline hazard, so it gives no risk by a time. Fit "
                "it again, or pass the training rows to its regression's with_rows."
            )
        return fit_baseline(self.training()[1], self.fit.params)

    def checked_horizon(self, horizon: float, strata: np.ndarray | None = None) -> float:
        """Refuse a time by which the model can give no risk, in these strata if given."""
        require_follow_up(self.outcome)
        return check_horizon(self.outcome, self.baseline, horizon, strata)

    def risks(self, x: np.ndarray, strata: np.ndarray | None, horizon: float) -> np.ndarray:
        """The risks by a horizon of the rows of a working design, given their strata's codes."""
        horizon = self.checked_horizon(horizon, strata)
        return self.baseline.risks(x, strata, horizon)

    def refit(self, variables: Iterable[str]) -> "Regression":
        """The regression on the same rows and some variables. It needs only their columns."""
        frame, design = self.training()
        encoder = self.encoder.keep(variables)
        frame = frame.iloc[design.positions]
        design = encoder.design(frame, [], design.sample.renumbered())
        return Regression.from_prepared(Prepared(frame, encoder, design, ()))

    def training(self, data: TableLike | None = None) -> tuple[pd.DataFrame, Design]:
        """The training rows and their design; a saved model that lacks them takes `data`."""
        if data is None:
            if self.data is None:
                raise DataError("This was saved without patient rows. Pass them as data.")
            if self.design is not None:
                return self.data, self.design
        frame = as_frame(self.data if data is None else data)
        design = self.encoder.design(frame, [])
        if (design.n_rows, design.n_events) != (self.n_rows, self.n_events):
            raise DataError(
                f"data must be the {self.n_rows:,} rows that the model was fitted on, and these "
                f"{design.n_rows:,} are others. Held-out rows have an argument of their own."
            )
        return frame, design

    @property
    def recipe(self) -> Recipe:
        """All that was done to reach this model, to repeat on other rows."""
        return self.origin or Recipe.of(self.encoder, Optimum())

    def summary(self, labels: Labels = None) -> pd.DataFrame:
        """Each term's odds ratio, hazard ratio or coefficient, with 95% Wald limits.

        Args:
            labels: Names to show in place of the columns' own.

        Returns:
            A row for each term: its effect, `lower`, `upper`, `p_value`, `coefficient` and `se`.
            The intercept or cut points are in `coefficients`. A curve has one row, such as
            "age[62 vs 41]", which sets its upper quartile against its lower; its p-value tests
            the whole curve. If a chosen shape's test fails, its limits reach to no effect.
        """
        is_bent = any(block.has_basis for block in self.encoder.blocks)
        contrasts = list(Effects(self.encoder, self.spreads if is_bent else {}).contrasts())
        weights = np.reshape(
            [x.weights for x in contrasts], (len(contrasts), len(self.encoder.terms))
        )
        table = self._estimates(self.family.for_slopes(weights))
        for at, contrast in enumerate(contrasts):
            if contrast.terms is not None:
                rows = self.family.slopes_of(np.array([at]))
                table.loc[rows, "p_value"] = p_value = self._test(contrast.terms)
                if is_in_doubt(p_value, self.encoder, contrast.terms):
                    none = 0 if self.family.effect == "coefficient" else 1
                    table.loc[rows, "lower"] = table["lower"].clip(upper=none)
                    table.loc[rows, "upper"] = table["upper"].clip(lower=none)
        table.index = pd.Index(self.family.slope_names(x.name for x in contrasts), name="term")
        return label_rows(table, labels)

    def effect_points(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The points that `effects` shows, and their (points, slopes) weights."""
        if self.encoder.inputs and not self.spreads:
            raise DataError(
                "This was saved without its columns' ranges. Fit it again, or pass the training "
                "rows to its regression's with_rows."
            )
        about, weights = Effects(self.encoder, self.spreads).profiles()
        return for_each_contrast(about, self.family.contrasts), self.family.for_slopes(weights)

    def effects(self, variables: ColumnNames | None = None) -> pd.DataFrame:
        """Each column's curve or levels against its reference, with 95% Wald limits.

        Returns:
            The table that a result's `effects` explains.
        """
        about, weights = self.effect_points()
        limits = self._estimates(weights, "coefficient")[["coefficient", "lower", "upper"]]
        table = effects_table(about, limits.to_numpy().T, self.family.effect)
        return table if variables is None else in_order(table, self.encoder, variables)

    def plot_effects(self, variables: ColumnNames | None = None, labels: Labels = None) -> "Figure":
        """A panel for each variable in `effects`."""
        from shapleyvic.plots.effects import plot_effects

        band = "95% confidence limits"
        return plot_effects(self.effects(variables), self.family.effect, band, labels)

    def working(self, data: TableLike) -> tuple[pd.Index, np.ndarray]:
        """The index of any rows, and their design in working coordinates."""
        frame, notes = as_frame(data), list[Note]()
        x = self.encoder.to_working(self.encoder.matrix(frame, notes))
        warn(notes)
        return frame.index, x

    def predict_with(self, params: np.ndarray, x: np.ndarray) -> np.ndarray:
        """(rows, models) predictions of (models, parameters) on a working design."""
        n = self.n_leading
        return self.family.predict(params[:, :n], self.family.sums(x, params[:, n:]))

    def predict(self, data: TableLike, horizon: float | None = None) -> pd.Series:
        """Each row's risk, mean, expected level (from 1), or hazard ratio to the average row.

        A count gives its rate in one unit of exposure, and a nominal outcome its likeliest class.
        With a `horizon`, in the units of `time`, a Cox model gives the risk of the event by then.
        """
        data = as_frame(data)
        index, x = self.working(data)
        if horizon is not None:
            risks = self.risks(x, self.outcome.stratum_codes(data), horizon)
            warn(entry_notes(self.outcome, data))
            return pd.Series(risks, index, name="risk")
        predictions = self.predict_with(self.fit.params[None], x)[:, 0]
        return pd.Series(predictions, index, name=self.family.prediction)

    def linear_predictor(self, data: TableLike) -> pd.Series:
        """Each row's terms times their coefficients, with the intercept if there is one."""
        self.outcome.require_one_scale("A linear predictor")
        index, x = self.working(data)
        slopes, coefficients = self.fit.params[self.n_leading :], self.coefficients
        at_centre = self.encoder.centre @ self.encoder.basis @ slopes
        return pd.Series(x @ slopes + at_centre + coefficients.get("Intercept", 0.0), index)

    def probabilities(self, data: TableLike) -> pd.DataFrame:
        """Each row's probability of each level of an ordinal or nominal outcome."""
        index, x = self.working(data)
        leading, slopes = np.split(self.fit.params, [self.n_leading])
        shares = self.family.probabilities(leading, self.family.sums(x, slopes))
        return pd.DataFrame(shares, index, list(self.outcome.levels))

    def p_values(self) -> pd.Series:
        """The Wald test of each whole variable, which allows for the choice of its shape.

        Ordinary variables are tested without the missing-value flags. Where missingness depends on
        the outcome, adjusting for a flag would make any other cause of it look like an effect.
        """
        p_values = super().p_values()
        if self.fit_without_flags is not None:
            encoder = self.encoder.keep(set(self.encoder.variables) - set(self.encoder.flags))
            plain = Inference(encoder, self.fit_without_flags, self.n_rows, self.n_events)
            p_values.update(plain.p_values())
        return p_values

    def proportional_hazards(self, data: TableLike | None = None) -> pd.DataFrame:
        """Test whether each variable's hazard ratio changes with time, as R's `cox.zph` does.

        Args:
            data: The training rows, for a model that was saved without them.

        Returns:
            A row for each variable and one for all: `chi_squared`, `df`, `p_value`, and whether
            the assumption is `violated`, at 5% after Holm's correction over the variables.

        Example:
            >>> data = sv.examples.nhefs().assign(years=lambda rows: 1 + rows.index % 20)
            >>> tests = sv.fit_regression(data, "death", "age", time="years").proportional_hazards()
        """
        if self.outcome.time is None:
            raise DataError("Only a Cox model assumes proportional hazards. Set time to fit one.")
        with serial_blas():
            return check_hazards(self.training(data)[1], self.fit.params)

    def __repr__(self) -> str:
        title = f"Regression of {self.outcome.describe()} on {self.size}"
        return f"{title}\n{self.coefficients.to_string()}"


def _fit_for_tests(design: Design) -> Fit:
    likelihood = likelihood_of(design)
    return allow_for_scatter(likelihood, fit(likelihood))


@dataclass(frozen=True)
class Optimum(Step):
    """The step that fits the best model."""

    def __call__(self, previous: Prepared) -> Regression:
        return Regression.from_prepared(previous)


def fit_regression(
    data: TableLike,
    outcome: str | int | None = None,
    predictors: ColumnNames | None = None,
    *,
    quiet: bool = False,
    **roles: Unpack[Roles],
) -> Regression:
    """Fit the optimal regression alone.

    Args:
        data: A table with a row for each patient.
        outcome: The outcome's column.
        predictors: Column names; by default every other usable column.
        quiet: Do not print the notes. They stay in ``.notes``.
        roles: The keywords of `sv.analyze` on columns and rows, such as `time` or `formula`.

    Returns:
        The model, with `summary()`, `predict` and `save`.

    Example:
        >>> data, columns = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> odds_ratios = sv.fit_regression(data, "death", columns).summary()
    """
    regression = Regression.from_prepared(prepare(data, outcome, predictors, **roles))
    warn(() if quiet else regression.notes)
    return regression
