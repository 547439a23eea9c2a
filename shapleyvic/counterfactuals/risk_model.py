"""A model and its table, prepared once for any number of patients."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logit

from shapleyvic.counterfactuals.arranging import arranged
from shapleyvic.counterfactuals.describing import read_variables
from shapleyvic.counterfactuals.horizons import against_competitors, followed_rows
from shapleyvic.counterfactuals.rules import Rules
from shapleyvic.counterfactuals.shortcut import FromPoints
from shapleyvic.counterfactuals.space import Space
from shapleyvic.counterfactuals.unknowns import Unknowns
from shapleyvic.counterfactuals.variable import SeriesVariable, plain_numbers
from shapleyvic.data.columns import ColumnNames, TableLike, as_frame, pick, recode
from shapleyvic.data.plausible import compared_rows, donor_pool, mostly_unknown, plausible_rows
from shapleyvic.data.sample_reading import frequencies
from shapleyvic.data.schema import Input, read_input
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.ensembles.model_set import ModelSet, as_model_set
from shapleyvic.ensembles.sampling_error import within_sampling_error
from shapleyvic.errors import DataError
from shapleyvic.models.adapting import as_predictor
from shapleyvic.models.predictor import Event, Model, Predictor, RegressionPredictor, regression_of
from shapleyvic.models.recipe import Recipe
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Note

FEWEST_MODELS = 40  # In half as many, one model is 5%.
_WITNESSES = 500  # They measure a share near 97.5% to within a point.
_ROWS_PER_CALL = 50_000  # Bounds the memory that a model's encoded columns take.


@dataclass(frozen=True, eq=False)
class RiskModel:
    """Scores points. `rows` are the table's points, and `weights` their frequencies, if any.

    `models` are the near-optimal models, if there are any, and `epsilon` is their allowance. A move
    needs the agreement of each set of `witnesses`. A `shortcut` gives the predictor's risks faster.
    The last three fields are one patient's.
    """

    predictor: Predictor
    models: ModelSet | None
    epsilon: float | str | None
    witnesses: tuple[ModelSet, ...]
    space: Space
    rows: np.ndarray
    weights: np.ndarray | None
    known_columns: list[str]
    shortcut: FromPoints | None = None
    own: np.ndarray | None = None
    unknowns: Unknowns | None = None
    why_no_risk: Note | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        data: TableLike,
        event: Event = None,
        predictors: ColumnNames | None = None,
        rules: Rules | None = None,
        horizon: float | None = None,
    ) -> "RiskModel":
        predictor = as_predictor(model, event, predictors, horizon=horizon)
        table = followed_rows(as_frame(data), predictor)
        if len(table) < 2:
            raise DataError("data must be the table of patients that the model was fitted on.")
        predictor.require_risks("A counterfactual")
        if not predictor.columns:
            raise DataError("The model has no predictors, so no change alters its risk.")
        space, rows = _read(table, predictor, rules or {})
        # A learner's result keeps no models but its fitted one.
        ensemble = getattr(model, "ensemble", model) if regression_of(predictor) else predictor
        models = as_model_set(ensemble, event, horizon)
        epsilon = ensemble.settings.epsilon if isinstance(ensemble, Ensemble) else None
        counted = predictor.weights
        weights = frequencies(pick(table, counted)) if counted and counted in table else None
        # At a horizon, the event's own hazard says which way a variable helps.
        timeless = predictor
        if isinstance(predictor, RegressionPredictor):
            timeless = replace(predictor, horizon=None)
        witnesses = witnesses_of(timeless, as_model_set(ensemble, event), space)
        witnesses += against_competitors(predictor, witnesses)
        return cls(
            predictor, models, epsilon, witnesses, space, rows, weights, table.columns.tolist()
        )

    @property
    def adds_hazards(self) -> bool:
        """Whether changes add up in the log of a cumulative hazard, and not in the log odds."""
        return self.predictor.horizon is not None and not self.predictor.outcome.competing

    def is_personal(self, own: np.ndarray) -> bool:
        """Whether a patient needs a model of their own, and so shares no call with others."""
        return bool(self.space.leaders) or bool(np.isnan(own).any())

    def for_patient(self, own: np.ndarray) -> "RiskModel":
        """The model that holds a patient's unknown values still, and moves columns together."""
        if not np.isnan(own).any():
            return replace(self, own=own)
        pool = self.rows[donor_pool(len(self.rows), self.weights)]
        matched = np.array([not isinstance(v, SeriesVariable) for v in self.space.variables])
        filled = plausible_rows(own[matched], pool[:, matched], self.space.nominal[matched])
        plausible = np.tile(own, (len(filled), 1))
        plausible[:, matched] = filled
        risks = self.risk(np.vstack([plausible, compared_rows(pool)]))
        # A forest's risks reach 0 and 1.
        log_odds = np.split(logit(np.clip(risks, 1e-4, 1 - 1e-4)), [len(plausible)])
        unknowns = Unknowns.of(own, plausible, risks[: len(plausible)])
        why = mostly_unknown([self.space.names[j] for j in unknowns.columns], *log_odds)
        return replace(self, own=own, unknowns=unknowns, why_no_risk=why)

    def risk(self, points: np.ndarray) -> np.ndarray:
        """Each point's risk of the event: its mean, over the values that are not known."""
        return self._mean(self._own_risks, points)

    def risks(self, models: ModelSet, points: np.ndarray) -> np.ndarray:
        """Points × models."""
        return self._mean(lambda part: models.predict(self.space.decode(part), []), points)

    def risk_range(self, points: np.ndarray) -> np.ndarray:
        """Points × the lowest and the highest risk, over the values that are not known."""
        risks = self._each_case(self._own_risks, points)
        return np.column_stack([risks.min(axis=0), risks.max(axis=0)])

    def starting_risks(self, patients: np.ndarray) -> np.ndarray:
        """The risks of several patients, whose unknown values differ."""
        risks, complete = np.empty(len(patients)), ~np.isnan(patients).any(axis=1)
        if complete.any():
            risks[complete] = self.risk(patients[complete])
        for i in np.flatnonzero(~complete):
            risks[i] = self.for_patient(patients[i]).risk(patients[[i]])[0]
        return risks

    def _own_risks(self, points: np.ndarray) -> np.ndarray:
        if self.shortcut is None or np.isnan(points).any():
            return self.predictor.scores(self.space.decode(points))
        return self.shortcut(points)

    def confirmed_risk(self, points: np.ndarray) -> np.ndarray:
        """The risks by the model itself, where a shortcut has stood in for it."""
        # The steps that a shortcut knows treat 1 and 1.0 alike.
        return self._mean(lambda part: self.predictor.scores(self.space.as_floats(part)), points)

    def _mean(self, score: FromPoints, points: np.ndarray) -> np.ndarray:
        risks = self._each_case(score, points)
        return risks[0] if self.unknowns is None else np.tensordot(self.unknowns.shares, risks, 1)

    def _each_case(self, score: FromPoints, points: np.ndarray) -> np.ndarray:
        if self.own is not None:
            points = self.space.with_followers(points, self.own)
        if self.unknowns is None:
            return self._scored(score, points)[None]
        return self.unknowns.each_case(partial(self._scored, score), points)

    def _scored(self, score: FromPoints, points: np.ndarray) -> np.ndarray:
        if 0 < len(points) <= _ROWS_PER_CALL:
            return score(points)
        parts = (points[at : at + _ROWS_PER_CALL] for at in range(0, len(points), _ROWS_PER_CALL))
        return np.concatenate([score(part) for part in parts])


def witnesses_of(
    predictor: Predictor, models: ModelSet | None, space: Space
) -> tuple[ModelSet, ...]:
    """The models that judge which way a variable helps. A scikit-learn model alone has none."""
    found: list[ModelSet] = []
    if models is not None and len(models) >= FEWEST_MODELS:
        # The odd ones are kept back for the check of robust answers.
        step = 2 * max(len(models) // (2 * _WITNESSES), 1)
        found.append(models.take(np.arange(0, len(models), step)))
    if not isinstance(predictor, RegressionPredictor):
        return tuple(found)
    # With many terms, an ensemble is narrower in any one of them than its sampling error.
    found.append(within_sampling_error(predictor, _WITNESSES))
    coded = [v.name for v in space.variables if v.levels is None and v.missing_codes]
    if coded and predictor.training_rows is not None:
        # Zeros for "not measured" can make a slope on their own, so it must hold without them.
        regression = predictor.regression
        frame, design = regression.training()
        read = regression.encoder.schema.read(frame, [])
        values = {name: read[name].values for name in coded if name in read}
        frame = frame.assign(**{name: np.where(x == 0, np.nan, x) for name, x in values.items()})
        prepared = Recipe.of(regression.encoder).prepare(frame, design.sample)
        measured = replace(predictor, regression=Regression.from_prepared(prepared))
        found.append(within_sampling_error(measured, _WITNESSES))
    return tuple(found)


def _read(table: pd.DataFrame, predictor: Predictor, rules: Rules) -> tuple[Space, np.ndarray]:
    """The variables among the columns that a model takes, and every row as a point."""
    factors = frozenset(predictor.factors)
    numbers = plain_numbers(table, set(predictor.columns) - factors)
    others = {name: pick(table, name) for name in predictor.columns if name not in numbers}
    if (regression := regression_of(predictor)) is None:
        coded = (name for name in factors if others[name].dtype.kind in "iuf")
        factors = frozenset(name for name in coded if others[name].nunique() > 2)
    else:
        for source in (each for each in regression.encoder.inputs if each.name in others):
            if source.levels is not None or others[source.name].dtype.kind not in "iuf":
                others[source.name] = _as_read(table, source)
    columns = {name: numbers.get(name) or others[name] for name in predictor.columns}
    found, strata = read_variables(columns, factors), predictor.outcome.strata
    variables = [replace(v, is_stratum=True) if v.name in strata else v for v in found]
    # An index of text is slow to make.
    header = table.columns if table.columns.tolist() == predictor.columns else predictor.columns
    space = arranged(variables, header, rules)
    values = [
        recode(each, given.positions_in(variable)) if variable.is_graded else each
        for (given, each), variable in zip(found.items(), space.variables, strict=True)
    ]
    return space, np.column_stack(values)


def _as_read(table: pd.DataFrame, source: Input) -> pd.Series:
    """A column as our regression reads it, with one of the user's spellings for each level."""
    given, values = table[source.name], read_input(table, source, [])[1]
    if source.levels is None:
        return pd.Series(values, name=source.name)
    codes = np.nan_to_num(values, nan=-1).astype(int)
    first = np.full(len(source.levels) + 1, -1)
    first[codes[::-1]], first[-1] = np.arange(len(codes))[::-1], -1
    return pd.Series(given.array.take(first, allow_fill=True).take(codes), name=source.name)
