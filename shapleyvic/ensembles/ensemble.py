"""The near-optimal models of one table."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_frame, pick, read_column
from shapleyvic.data.missing import Imputer
from shapleyvic.ensembles.sampling import PUBLISHED_EPSILON, Sampler, Settings
from shapleyvic.errors import DataError, listing, warn
from shapleyvic.families import likelihood_of
from shapleyvic.models.absolute_risk import baseline_shifts, entry_notes
from shapleyvic.models.fitting import fit
from shapleyvic.models.imputation import completed, learn_imputers, pool_fits
from shapleyvic.models.prepare import Roles, prepare
from shapleyvic.models.recipe import Prepared, Recipe, Step
from shapleyvic.models.regression import Regression
from shapleyvic.models.scatter import allow_for_scatter
from shapleyvic.notes import Note
from shapleyvic.parallel import serial_blas

# Columns that tables of models carry beside their terms or variables.
BOOKKEEPING = re.compile(r"perf_metric|loss_ratio|model|model_id|index|Unnamed: 0|")
_FAR_FROM_OPTIMAL = 1.5


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """Near-optimal models around an optimal `regression`.

    `params` are the models in working coordinates. `draw_ratios` and `draw_kept` describe every
    draw, rejected ones too. With `imputers`, the models were drawn in consecutive runs, one for
    each imputation, as `numpy.array_split` cuts them. `supplied` models were not drawn here.
    `kept_shifts` are the `baseline_shifts` of time-to-event models that have dropped their rows.
    """

    regression: Regression
    params: np.ndarray
    draw_ratios: np.ndarray
    draw_kept: np.ndarray
    settings: Settings
    imputers: tuple[Imputer, ...] = ()
    supplied: bool = False
    kept_shifts: np.ndarray | None = None

    @classmethod
    def from_coefficients(
        cls,
        table: TableLike,
        data: TableLike,
        outcome: str | None = None,
        predictors: ColumnNames | None = None,
        **roles: Unpack[Roles],
    ) -> "Ensemble":
        """Take models made elsewhere: one a row, with a column for "Intercept" and each term.

        Args:
            table: A dummy may be named `name[level]`, `name[T.level]`, `name_level` or `namelevel`.
            data: The training rows, which give the optimum that the models are compared with.
            outcome, predictors, roles: As for `sv.analyze`.

        Returns:
            The models, ready for `sv.explain`.

        Example:
            >>> table = pd.DataFrame({"Intercept": [-6.9, -7.1], "age": [0.113, 0.117]})
            >>> models = sv.Ensemble.from_coefficients(table, sv.examples.nhefs(), "death", ["age"])
        """
        table = as_frame(table)
        prepared = prepare(data, outcome, predictors, **roles)
        encoder = prepared.encoder
        if absent := set(encoder.flags) - set(table.columns):
            encoder = encoder.keep(set(encoder.variables) - absent)
            notes = tuple(note for note in prepared.notes if note.kind != "flags")
            prepared = Prepared(prepared.frame, encoder, encoder.design(prepared.frame, []), notes)
        regression = Regression.from_prepared(prepared)
        params = np.linalg.solve(regression.to_units.T, _match_terms(table, regression.terms).T).T
        settings = Settings(epsilon=PUBLISHED_EPSILON, n_models=len(params))
        with serial_blas():
            sampler = Sampler(likelihood_of(prepared.design), regression.fit, settings)
            ratios = sampler.loss_ratios(params)
        if not np.isfinite(ratios).all():
            raise DataError(
                f"Model {np.isfinite(ratios).argmin()} gives the training rows no probability. "
                "Check its coefficients, and that its cut points rise."
            )
        if np.median(ratios) > _FAR_FROM_OPTIMAL:
            note = Note(
                "far from optimal",
                "These models have {ratio:.1f} times the optimum's loss, so they are not "
                "near-optimal here. Check `event`, the reference levels and the units.",
                ratio=float(np.median(ratios)),
            )
            regression = replace(regression, notes=(*regression.notes, note))
        warn(regression.notes)
        return cls(
            regression, params, ratios, np.ones(len(params), dtype=bool), settings, supplied=True
        )

    @property
    def coefficients(self) -> pd.DataFrame:
        """Models × terms, in the data's units."""
        coefficients = self.params @ self.regression.to_units
        return pd.DataFrame(coefficients, self.index, self.regression.terms)

    @property
    def optimum(self) -> pd.Series:
        """The optimal model's coefficients."""
        return self.regression.coefficients

    @property
    def loss_ratio(self) -> pd.Series:
        """Each model's loss on the training rows, over the optimum's."""
        return pd.Series(self.draw_ratios[self.draw_kept], self.index, name="loss_ratio")

    @property
    def draws(self) -> pd.DataFrame:
        """The `loss_ratio` of every draw, and whether it was `kept`."""
        return pd.DataFrame({"loss_ratio": self.draw_ratios, "kept": self.draw_kept})

    @property
    def index(self) -> pd.Index:
        """The models' numbers."""
        return pd.RangeIndex(len(self.params), name="model")

    @property
    def recipe(self) -> Recipe:
        """All that was done to reach these models, to repeat on other rows."""
        return Recipe.of(self.regression.encoder, Draw(None if self.supplied else self.settings))

    @property
    def notes(self) -> tuple[Note, ...]:
        """The adjustments made to the training rows."""
        return self.regression.notes

    def summary(self) -> pd.DataFrame:
        """Each term's coefficient in the optimum, and its range over the models."""
        spread = self.coefficients.agg(["min", "median", "max"]).T
        return self.optimum.to_frame("optimum").join(spread).rename_axis("term")

    @cached_property
    def baseline_shifts(self) -> np.ndarray:
        """Models × strata: the log of each model's baseline hazard over the optimum's."""
        if self.kept_shifts is not None:
            return self.kept_shifts
        regression = self.regression
        return baseline_shifts(regression.training()[1], regression.fit.params, self.params)

    def without_rows(self) -> "Ensemble":
        """The same models with no patient rows. They still predict."""
        is_timed = self.regression.outcome.time is not None and self.regression.data is not None
        shifts = self.baseline_shifts if is_timed else self.kept_shifts
        return replace(self, regression=self.regression.without_rows(), kept_shifts=shifts)

    def predict(self, data: TableLike, horizon: float | None = None) -> pd.DataFrame:
        """Rows × models, on the scale of `regression.predict`, which also explains `horizon`."""
        data, regression = as_frame(data), self.regression
        index, x = regression.working(data)
        if horizon is not None:
            strata = regression.outcome.stratum_codes(data)
            horizon = regression.checked_horizon(horizon, strata)
            risks = regression.baseline.risks_of(
                self.params, self.baseline_shifts, x, strata, horizon
            )
            warn(entry_notes(regression.outcome, data))
            return pd.DataFrame(risks, index, self.index, copy=False)
        return pd.DataFrame(
            self.regression.predict_with(self.params, x), index, self.index, copy=False
        )

    def __len__(self) -> int:
        return len(self.params)

    def __repr__(self) -> str:
        return (
            f"Ensemble of {len(self):,} models of {self.regression.outcome.describe()}, with "
            f"{len(self.regression.encoder.variables)} variables and up to "
            f"{self.loss_ratio.max() - 1:.1%} more loss than the optimum"
        )


@dataclass(frozen=True)
class Draw(Step):
    """The step that draws near-optimal models. Those made elsewhere have no `settings`."""

    settings: Settings | None

    def __call__(self, previous: Prepared) -> Ensemble:
        if self.settings is None:
            raise DataError("Models made elsewhere cannot be drawn again. Pass the table instead.")
        return draw_ensemble(previous, self.settings)


@serial_blas()
def draw_ensemble(prepared: Prepared, settings: Settings) -> Ensemble:
    """Fit prepared rows and draw their near-optimal models."""
    encoder, design = prepared.encoder, prepared.design
    imputers = learn_imputers(design, settings.seed)
    designs = completed(encoder, design, imputers, settings.seed) if imputers else iter([design])
    counts = map(len, np.array_split(range(settings.n_models), len(imputers) or 1))
    rng = np.random.default_rng([settings.seed, 0])
    fits, draws, widest = [], [], None
    for count, each in zip(counts, designs, strict=True):
        likelihood = likelihood_of(each.collapse())
        optimum = fit(likelihood)
        fits.append(allow_for_scatter(likelihood, optimum))
        if count:
            if settings.criterion == "loss" and not each.sample.is_simple:
                likelihood = likelihood_of(each.summed())
            sampler = Sampler(likelihood, optimum, settings)
            sampler.screen(likelihood)
            widest = widest or sampler.tune()
            draws.append(sampler.draw(count, rng, widest))
    return Ensemble(
        Regression.from_prepared(prepared, pool_fits(fits) if imputers else fits[0]),
        np.concatenate([run.params[run.kept] for run in draws]),
        np.concatenate([run.loss_ratio for run in draws]),
        np.concatenate([run.kept for run in draws]),
        settings,
        imputers,
    )


def _match_terms(table: pd.DataFrame, terms: list[str]) -> np.ndarray:
    """The table's coefficients in the order of `terms`, under any usual spelling of their names."""
    names = []
    for term in terms:
        spellings = [term] + [
            re.sub(r"\[([^]]*)\]", form, term) for form in (r"[T.\1]", r"_\1", r"\1")
        ]
        spellings += ["(Intercept)", "const", "intercept"] if term == "Intercept" else []
        names.append(next((name for name in spellings if name in table.columns), None))
    absent = [term for term, name in zip(terms, names, strict=True) if name is None]
    extra = [
        name for name in table.columns if name not in names and not BOOKKEEPING.fullmatch(name)
    ]
    if absent or extra:
        problem = f"lacks {listing(absent)}" if absent else f"also has {listing(extra)}"
        raise DataError(
            f"The table of coefficients {problem}. Its columns must be {listing(terms, 30)}. To "
            "change a reference level, put it first in a pandas Categorical."
        )
    values = np.column_stack([read_column(pick(table, str(name)), False).values for name in names])
    if np.isnan(values).any():
        incomplete = np.array(names)[np.isnan(values).any(axis=0)]
        raise DataError(
            f"Some coefficients of {listing(incomplete)} are missing. Remove those models."
        )
    return values
