"""Times to an event and ordered grades, from any regressor: one score a row, and a model of it.

A regression of the outcome on the score alone gives the baseline hazard, or the cut points between
the grades. It reads scores of rows that the regressor has not seen, or overfitting would enter it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.risk_sets import last_times
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.families import family_of, likelihood_of
from shapleyvic.families.baseline import Baseline, Hazard
from shapleyvic.families.cox import PartialLikelihood
from shapleyvic.models.fitting import best_params
from shapleyvic.models.learner_hazards import RiskSets, hazard_ratios

Inputs: TypeAlias = pd.DataFrame | np.ndarray
_PILOT_FOLDS = 3
_FEWEST_RIVAL_EVENTS = 20  # as for the event itself, in each part of the tuning; else no predictors
_CONSTANT = 1e-9  # of a score's spread, which is then only rounding


class Regressor(Protocol):
    """A fitted learner of means or rates."""

    def predict(self, inputs: Inputs) -> np.ndarray: ...

    def additive_parts(self, inputs: Inputs) -> np.ndarray | None: ...


# Takes the outcome, the rows and any earlier fit whose tuning is to be reused.
Fitter: TypeAlias = Callable[[Outcome, Inputs, Sample, Regressor | None], Regressor]


@dataclass(frozen=True, eq=False)
class GradeModel:
    """A regressor of the grades' normal scores, under proportional odds."""

    outcome: Outcome
    regressor: Regressor
    marks: np.ndarray
    slope: float
    cuts: np.ndarray

    @classmethod
    def fit(
        cls,
        fitter: Fitter,
        outcome: Outcome,
        inputs: Inputs,
        sample: Sample,
        seed: int,
        like: Self | None,
    ) -> Self:
        """A refit keeps the tuning, the slope and the cut points of one `like` it."""
        shares = np.bincount(sample.y.astype(int), sample.weights) / sample.weights.sum()
        marks = ndtri(shares.cumsum() - shares / 2) if like is None else like.marks
        numbers = replace(sample, y=marks[sample.y.astype(int)])
        as_number = Outcome(outcome.name, "continuous")
        regressor = fitter(as_number, inputs, numbers, like and like.regressor)
        if like is not None:
            return replace(like, regressor=regressor)
        unseen = _unseen_scores(fitter, as_number, inputs, numbers, seed, regressor)
        cuts, slope = score_regression(outcome, sample, unseen)
        centre = np.average(numbers.y, weights=sample.weights)
        return cls(outcome, regressor, marks, slope, cuts + slope * centre)

    def predict(self, inputs: Inputs) -> np.ndarray:
        """(rows, grades) probabilities."""
        latent = self.slope * self.regressor.predict(inputs)
        return family_of(self.outcome).probabilities(self.cuts, latent)

    def additive_parts(self, inputs: Inputs) -> np.ndarray | None:
        parts = self.regressor.additive_parts(inputs)
        return None if parts is None else self.slope * parts


@dataclass(frozen=True, eq=False)
class HazardModel:
    """A regressor of the event's rate, with the baseline hazard as each row's exposure.

    That Poisson likelihood is Cox's, given the baseline (LeBlanc and Crowley 1992). A first fit,
    with the baseline of no predictors, understates strong effects. So it is only a `pilot`: the
    log hazard ratios, by the training rows' positions, from which the baseline is taken.
    """

    regressor: Regressor
    centre: float
    pilot: pd.Series
    hazard: Hazard

    @classmethod
    def fit(
        cls,
        fitter: Fitter,
        outcome: Outcome,
        inputs: Inputs,
        sample: Sample,
        seed: int,
        like: Self | None,
    ) -> Self:
        """A refit to some of the rows of one `like` it keeps its tuning and its pilot."""
        as_count = Outcome(outcome.name, "count", link="log")
        if like is None:
            counts = _as_counts(sample, np.zeros(len(sample)))
            unseen = _unseen_scores(fitter, as_count, inputs, counts, seed, None)
            pilot = score_regression(outcome, sample, unseen)[1] * unseen
        else:
            pilot = like.pilot[sample.positions].to_numpy()
        rows = np.flatnonzero((counts := _as_counts(sample, pilot)).exposures)
        tuned = like and like.regressor
        regressor = fitter(as_count, inputs.take(rows, axis=0), counts.take(rows), tuned)
        centre = float(np.average(_log_rates(regressor, inputs), weights=sample.weights))
        hazard = _hazard(outcome, sample, pilot - centre)
        return cls(regressor, centre, pd.Series(pilot, sample.positions), hazard)

    def predict(self, inputs: Inputs) -> np.ndarray:
        """Log hazard ratios, which average 0 in the training rows."""
        return _log_rates(self.regressor, inputs) - self.centre

    def additive_parts(self, inputs: Inputs) -> np.ndarray | None:
        parts = self.regressor.additive_parts(inputs)
        return None if parts is None else parts - self.centre / parts.shape[1]


@dataclass(frozen=True, eq=False)
class AbsoluteRisk:
    """The event's model and one of all the competing events, with their baselines."""

    event: HazardModel
    rival: HazardModel | None
    baseline: Baseline

    @classmethod
    def fit(
        cls,
        event: HazardModel,
        fitter: Fitter,
        outcome: Outcome,
        inputs: Inputs,
        sample: Sample,
        seed: int,
    ) -> Self:
        """Add the competing events to the event's model, which was fitted to the same rows."""
        hazards, rival, size = [event.hazard], None, outcome.n_strata
        if sample.competing is not None and sample.competing.any():
            ended = replace(sample, y=(sample.competing > 0).astype(float))
            if ended.y.sum() >= _FEWEST_RIVAL_EVENTS:
                rival = HazardModel.fit(fitter, outcome, inputs, ended, seed, None)
            hazards += [rival.hazard if rival else _hazard(outcome, ended, np.zeros(len(ended)))]
        # The baseline reads a column of log hazard ratios for each cause.
        own, *others = (
            replace(hazard, slopes=slopes).of_first(size)
            for hazard, slopes in zip(hazards, np.eye(2), strict=False)
        )
        return cls(event, rival, Baseline(own, tuple(others), last_times(sample, size)))

    def by(self, horizon: float, inputs: Inputs, strata: np.ndarray | None) -> np.ndarray:
        """Each row's risk of the event, which is its cumulative incidence if others compete."""
        rival = self.rival.predict(inputs) if self.rival else np.zeros(len(inputs))
        scores = np.column_stack([self.event.predict(inputs), rival])
        return self.baseline.risks(scores, strata, horizon)


def score_regression(
    outcome: Outcome, sample: Sample, scores: np.ndarray
) -> tuple[np.ndarray, float]:
    """Any cut points, and the slope, of the outcome on a score. The slope is never negative."""
    spread = float(scores.std())
    likelihood = likelihood_of(_design(outcome, sample, scores / (spread or 1)))
    if spread > _CONSTANT and (params := best_params(likelihood))[-1] > 0:
        return params[:-1], float(params[-1] / spread)
    return likelihood.null_leading(), 0.0


def _unseen_scores(
    fitter: Fitter,
    outcome: Outcome,
    inputs: Inputs,
    sample: Sample,
    seed: int,
    tuned: Regressor | None,
) -> np.ndarray:
    """Each row's mean or log rate by a fit to other rows, less the average of that fit."""
    scores = np.empty(len(sample))
    for fold in sample.folds(_PILOT_FOLDS, seed):
        train = np.setdiff1d(np.flatnonzero(sample.exposures), fold)
        tuned = fitter(outcome, inputs.take(train, axis=0), sample.take(train), tuned)
        everyone = _log_rates(tuned, inputs) if outcome.is_count else tuned.predict(inputs)
        scores[fold] = everyone[fold] - np.average(everyone, weights=sample.weights)
    return scores


def _as_counts(sample: Sample, scores: np.ndarray) -> Sample:
    """The events as counts. A row that was never at risk at an event has an exposure of 0."""
    exposure = RiskSets(sample).exposures(hazard_ratios(scores)[:, None])[:, 0]
    return replace(sample, exposure=exposure, time=None, entry=None, baselines=None, competing=None)


def _log_rates(regressor: Regressor, inputs: Inputs) -> np.ndarray:
    rates = regressor.predict(inputs)
    if (rates <= 0).any():
        raise DataError(
            "A time to an event is learnt as a rate, and this model predicts rates of 0 or less. "
            "Give it Poisson loss, as in HistGradientBoostingRegressor(loss='poisson')."
        )
    return np.log(rates)


def _hazard(outcome: Outcome, sample: Sample, scores: np.ndarray) -> Hazard:
    return PartialLikelihood(_design(outcome, sample, scores)).hazard(np.ones(1))


def _design(outcome: Outcome, sample: Sample, scores: np.ndarray) -> Design:
    return Design(np.asfortranarray(scores[:, None]), sample, outcome, ("score",), np.arange(2))
