"""One model on one table: its predictions for mixed rows, and its SAGE values from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from shapleyvic.data.outcome import Outcome
from shapleyvic.data.recordings import distinct_cells, holds_series
from shapleyvic.data.risk_sets import stratum_means
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.families import family_of
from shapleyvic.families.family import Family
from shapleyvic.importance.additive import Scale, partial_gains, scale_of
from shapleyvic.importance.sampled_game import SampledGame, SampledValues, StandIn, sampled_values
from shapleyvic.models.learner_hazards import FollowUp, hazard_ratios
from shapleyvic.models.learner_losses import RISK_FLOOR, family_losses, per_exposure
from shapleyvic.models.learner_recipe import LearnerRecipe, plain_failure
from shapleyvic.models.learner_scores import Inputs
from shapleyvic.parallel import serial_openmp

_CELLS_PER_CALL = 1 << 22
_KNOTS = 24  # of a stand-in's curve; with the references, they cost less than the first visits
_REFERENCES = 12
_ADDITIVITY_PAIRS = 64
_ADDITIVE = 1e-5  # of the predictions' SD: the rounding of single precision
_STAND_IN_FLOOR = 1e-3  # A forest's risks of 0 would give a stand-in wild log odds.
_LEAST_LIKELIHOOD = 1e-100  # keeps the loss of a wild hazard finite
_KERNEL_SHARE = 0.5  # of the tolerance, so a quarter of the variance allowed


@dataclass(frozen=True, eq=False)
class Table:
    """What a model reads, with each column's variable, and codes that tell its values apart.

    `factors` are the places of the columns whose numbers stand for levels.
    """

    inputs: Inputs
    owners: np.ndarray
    codes: np.ndarray
    factors: frozenset[int]

    @classmethod
    def of(cls, inputs: Inputs, recipe: LearnerRecipe) -> Self:
        codes = [_codes(column) for _, column in pd.DataFrame(inputs).items()]
        factors = frozenset(at for at, source in enumerate(recipe.inputs) if source.levels)
        return cls(inputs, recipe.owners, np.column_stack(codes).astype(np.int32), factors)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def n_variables(self) -> int:
        return int(self.owners.max()) + 1

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, inputs=self.inputs.take(rows, axis=0), codes=self.codes[rows])

    def column(self, at: int) -> pd.Series:
        inputs = self.inputs
        return pd.Series(inputs[:, at]) if isinstance(inputs, np.ndarray) else inputs.iloc[:, at]

    @cached_property
    def variable_codes(self) -> np.ndarray:
        """(rows, variables): equal where all of a variable's columns are."""
        codes = self.codes[:, np.unique(self.owners, return_index=True)[1]]
        for group in np.flatnonzero(np.bincount(self.owners) > 1):
            columns = self.codes[:, self.owners == group]
            codes[:, group] = np.unique(columns, axis=0, return_inverse=True)[1]
        return codes

    @cached_property
    def _matrix(self) -> np.ndarray | None:
        """The columns as one array, which mixes faster, if they are of one type of number."""
        if isinstance(self.inputs, np.ndarray):
            return self.inputs
        kind, *others = set(self.inputs.dtypes)
        is_plain = not others and isinstance(kind, np.dtype) and kind.kind in "fiu"
        return np.ascontiguousarray(self.inputs.to_numpy()) if is_plain else None

    def mixed(self, sources: np.ndarray) -> Inputs:
        """Rows whose cells come from the rows numbered in (mixed rows, columns) `sources`."""
        inputs, width = self.inputs, len(self.owners)
        if self._matrix is not None:
            cells = self._matrix.take(sources * width + np.arange(width))
            if isinstance(inputs, np.ndarray):
                return cells
            return pd.DataFrame(cells, columns=inputs.columns, copy=False)
        assert isinstance(inputs, pd.DataFrame)
        columns = {
            name: pd.Series(column.array.take(rows), dtype=column.dtype, copy=False)
            for (name, column), rows in zip(
                inputs.items(), np.ascontiguousarray(sources.T), strict=True
            )
        }
        return pd.DataFrame(columns, copy=False)

    def by_variable(self, parts: np.ndarray) -> np.ndarray:
        """The sums of (rows, columns) parts over each variable's columns."""
        order = np.argsort(self.owners, kind="stable")
        starts = self.owners[order].searchsorted(np.arange(self.n_variables))
        return np.add.reduceat(parts[:, order], starts, axis=1)


@dataclass(frozen=True, eq=False)
class MixingModel:
    """A model whose `score` gives risks, means, rates, log hazard ratios or classes' shares.

    `known_terms` are its `terms`, if it can say them itself. A model of grades has `cuts` if it
    puts the rows on one scale, and one of a time to an event has the table's `follow_up`.
    """

    name: str
    score: Callable[[Inputs], np.ndarray]
    outcome: Outcome
    table: Table
    known_terms: np.ndarray | None = None
    cuts: np.ndarray | None = None
    follow_up: FollowUp | None = None

    @property
    def scale(self) -> Scale | None:
        return scale_of(self.outcome, self.cuts)

    def predict(self, sources: np.ndarray) -> np.ndarray:
        """For (mixed rows, variables) numbers of the rows that the values come from."""
        is_plain = self.table.n_variables == len(self.table.owners)
        return self._predict(sources if is_plain else sources[:, self.table.owners])

    @cached_property
    def predictions(self) -> np.ndarray:
        """For the rows as they are."""
        rows = np.arange(len(self.table))[:, None]
        return self._predict(np.broadcast_to(rows, self.table.codes.shape))

    @cached_property
    def terms(self) -> np.ndarray | None:
        """(rows, variables) that add up on its `scale`, if the model is additive."""
        if (scale := self.scale) is None or self.known_terms is not None:
            return None if scale is None else self.known_terms
        rng, allowed = np.random.default_rng(0), _ADDITIVE * self.predictions.std(axis=0).max()
        pairs = rng.integers(len(self.table), size=(2, _ADDITIVITY_PAIRS))
        is_first = rng.random((_ADDITIVITY_PAIRS, len(self.table.owners))) < 0.5
        first, second = pairs[:, :, None]
        halves = np.vstack([np.where(is_first, first, second), np.where(is_first, second, first)])
        one, other = np.split(self._predict(halves), 2)
        # If it is additive, two rows and their two complementary mixtures have the same sum.
        expected = scale.link(self.predictions[pairs]).sum(axis=0) - scale.link(one)
        if np.median(np.abs(scale.inverse_link(expected) - other)) > allowed:
            return None
        middle = np.argsort(scale.link(self.predictions))[[len(self.table) // 2]]
        terms = self._dependence(scale, middle, len(self.table), RISK_FLOOR)
        scored = np.concatenate([self.predictions, one, other])
        mixed = np.take_along_axis(terms, halves, axis=0)
        linear = np.vstack([terms, mixed]).sum(axis=1)
        is_additive = np.abs(scale.inverse_link(linear) - scored).max() <= 10 * allowed
        return self.table.by_variable(terms) if is_additive else None

    def values(
        self, rows: np.ndarray, sample: Sample, tolerance: float, seed: int, averaged: int = 1
    ) -> SampledValues:
        """Its SAGE values on some rows of the table, whose `sample` this is."""
        found = self._values(rows, sample, tolerance, seed, averaged)
        if self.follow_up is None or (scale := self.scale) is None:
            return found
        terms = self._rough_terms(scale, seed) if self.terms is None else self.terms
        gains = partial_gains(self.outcome, self.follow_up.risk_sets.sample, terms)[rows]
        return replace(found, by_row=found.by_row + gains - np.average(gains, 0, sample.weights))

    def _values(
        self, rows: np.ndarray, sample: Sample, tolerance: float, seed: int, averaged: int
    ) -> SampledValues:
        part = replace(self, table=self.table.take(rows))
        if (scale := self.scale) is None:
            return part._plain_values(sample, tolerance, seed, averaged)
        levels = self._stratum_levels(scale, seed)[rows]
        own = scale.link(self.predictions[rows], _STAND_IN_FLOOR) - levels.sum(axis=1)
        if self.follow_up is not None:
            hazards = hazard_ratios(self.predictions[rows, None])
            exposure = self.follow_up.exposures(rows, hazards)[:, 0] * np.exp(levels.sum(axis=1))
            sample = replace(sample, exposure=exposure)
        if self.terms is not None:
            return scale.values(sample, self.terms[rows] - levels, tolerance, seed)
        terms = part._rough_terms(scale, seed) - levels
        # Where interactions or floors have moved the sum, a line brings it back.
        terms -= terms.mean(axis=0)
        total = terms.sum(axis=1)
        terms *= total @ own / (total @ total or 1)
        terms[:, 0] += own.mean()
        known = scale.values(sample, terms, _KERNEL_SHARE * tolerance, seed)
        stand_in = StandIn(terms, scale.inverse_link, known)
        loss = partial(_loss, sample.y, family_of(self.outcome))
        game = SampledGame(part.predict, loss, sample.weights, part.table.variable_codes, stand_in)
        if self.follow_up is not None:
            # As for a Cox regression, unknown variables give a mixture of the patients' curves.
            predict, likelihood = (
                partial(_less, levels, part.predict),
                partial(_hazard_likelihood, sample),
            )
            game = replace(game, predict=predict, loss=_minus_log, likelihood=likelihood)
        return sampled_values(game, tolerance, seed, averaged)

    def _rough_terms(self, scale: Scale, seed: int) -> np.ndarray:
        """(rows, variables) of an additive model that is like this one."""
        references = np.random.default_rng([seed, 1]).permutation(len(self.table))[:_REFERENCES]
        return self.table.by_variable(self._dependence(scale, references, _KNOTS, _STAND_IN_FLOOR))

    def _stratum_levels(self, scale: Scale, seed: int) -> np.ndarray:
        """(rows, variables): each term's mean in the row's stratum, or 0 without strata.

        The baselines take these up, so a value from another stratum must not bring its own along.
        """
        if self.follow_up is None or not self.outcome.strata:
            return np.broadcast_to(0.0, self.table.variable_codes.shape)
        terms = self._rough_terms(scale, seed) if self.terms is None else self.terms
        return stratum_means(terms, self.follow_up.risk_sets.sample)

    def _plain_values(
        self, sample: Sample, tolerance: float, seed: int, averaged: int
    ) -> SampledValues:
        """With no stand-in. Rates are played for in units of exposure, and then counted by row."""
        rates = per_exposure(sample)
        loss = partial(_loss, rates.y, family_of(self.outcome))
        game = SampledGame(self.predict, loss, rates.weights, self.table.variable_codes)
        found = sampled_values(game, tolerance, seed, averaged)
        unit = np.average(sample.exposures, weights=sample.weights)
        by_row = found.by_row * sample.exposures[:, None]
        return SampledValues(
            unit * found.values, unit**2 * found.variances, unit * found.biases, by_row
        )

    def _dependence(
        self, scale: Scale, references: np.ndarray, most: int, floor: float
    ) -> np.ndarray:
        """(rows, columns): partial dependence on the link's scale, from `most` values a number."""
        table, width = self.table, len(self.table.owners)
        knots = [_knots(table, at, most) for at in range(width)]
        columns = np.repeat(np.arange(width), [len(rows) for rows, _ in knots])
        donors = np.concatenate([rows for rows, _ in knots])
        scores = self.swapped(
            np.tile(references, len(donors)),
            donors.repeat(len(references)),
            columns.repeat(len(references)),
            np.arange(width),
        )
        level = scale.link(self._predict(references[:, None].repeat(width, axis=1)), floor)
        effects = (scale.link(scores, floor).reshape(len(donors), -1) - level).mean(axis=1)
        curves = np.split(effects, np.flatnonzero(np.diff(columns)) + 1)
        terms = np.column_stack(
            [
                np.interp(places, np.arange(len(curve)), curve)
                for (_, places), curve in zip(knots, curves, strict=True)
            ]
        )
        terms[:, 0] += level.mean()
        return terms

    def swapped(
        self, rows: np.ndarray, donors: np.ndarray, labels: np.ndarray, owners: np.ndarray
    ) -> np.ndarray:
        """Predictions for rows that take a donor's cells in the columns whose owner is `labels`."""
        step = max(1, _CELLS_PER_CALL // len(owners))
        parts = (slice(start, start + step) for start in range(0, len(rows), step))
        scores = [
            self._predict(np.where(labels[at, None] == owners, donors[at, None], rows[at, None]))
            for at in parts
        ]
        return np.concatenate(scores) if scores else self.predictions[:0]

    @serial_openmp()
    def _predict(self, sources: np.ndarray) -> np.ndarray:
        remedy = (
            "It must take any mixture of the rows' values, so prepare them in a Pipeline, and let "
            "its encoders ignore unknown levels."
        )
        with plain_failure(f"{self.name} cannot score these rows", remedy):
            scores = self.score(self.table.mixed(sources))
        if not np.isfinite(scores).all():
            raise DataError(f"{self.name} gives some rows no finite prediction. {remedy}")
        if self.outcome.is_count and scores.min() <= 0:
            raise DataError(f"{self.name} predicts rates of 0 or less. Fit it by Poisson loss.")
        are_shares = not self.outcome.is_number and self.outcome.time is None
        if are_shares and np.abs(scores - 0.5).max() > 0.5 + 10 * RISK_FLOOR:
            raise DataError(f"{self.name} gives probabilities outside 0 to 1. Check the model.")
        return scores


def _codes(column: pd.Series) -> np.ndarray:
    if holds_series(column):
        return distinct_cells(column)[0]
    return pd.factorize(column, use_na_sentinel=False)[0]


def _loss(y: np.ndarray, family: Family, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return family_losses(family, y[rows], predictions)


def _hazard_likelihood(sample: Sample, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Less the baseline's step at an event, which is the same for every score."""
    hazards = hazard_ratios(scores)
    return np.where(sample.y[rows], hazards, 1) * np.exp(-sample.exposures[rows] * hazards)


def _minus_log(rows: np.ndarray, likelihoods: np.ndarray) -> np.ndarray:
    return -np.log(likelihoods.clip(_LEAST_LIKELIHOOD))


def _less(
    levels: np.ndarray, predict: Callable[[np.ndarray], np.ndarray], sources: np.ndarray
) -> np.ndarray:
    return predict(sources) - np.take_along_axis(levels, sources, axis=0).sum(axis=1)


def _knots(table: Table, at: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows that stand for a column's values, and each row's place among them or between two."""
    _, firsts, places = np.unique(table.codes[:, at], return_index=True, return_inverse=True)
    column = table.column(at)
    if len(firsts) <= most or at in table.factors or column.dtype.kind not in "fiu":
        return firsts, places
    numbers = column.to_numpy(float, na_value=np.nan)
    seen = np.flatnonzero(~np.isnan(numbers))
    ranked = seen[np.argsort(numbers[seen], kind="stable")]
    # Closer together in the tails, where risks change most.
    ranks = (1 - np.cos(np.linspace(0, np.pi, most))) / 2 * (len(seen) - 1)
    values, distinct = np.unique(numbers[ranked[ranks.round().astype(int)]], return_index=True)
    rows = ranked[ranks.round().astype(int)][distinct]
    places = np.nan_to_num(np.interp(numbers, values, np.arange(len(rows))), nan=len(rows))
    return np.append(rows, np.flatnonzero(np.isnan(numbers))[:1]), places
