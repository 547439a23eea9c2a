"""Cox regression with Efron's handling of ties."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.risk_sets import strata_of
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError, listing
from shapleyvic.families.at_risk import RiskSets
from shapleyvic.families.baseline import Hazard
from shapleyvic.families.events import competing_events, event_outcome
from shapleyvic.families.family import Coding, Family, Loss
from shapleyvic.families.likelihood import Likelihood

_BLOCK_CELLS = 65_536  # a block of hazards stays in the processor's cache
_ROUNDING = 1e-11


class Cox(Family):
    """The time to an event, which follow-up may end before."""

    name = "cox"
    keywords = ("event", "time", "entry", "strata", "competing")
    loss = Loss.PROPORTIONAL_HAZARDS
    prediction = "hazard ratio"
    regression_name = "Cox regression (Efron's method for ties)"
    scale = "log hazard ratio"
    effect = "hazard_ratio"

    @classmethod
    def learn(cls, series: pd.Series, coding: Coding) -> Outcome:
        outcome = event_outcome(series, cls.name, coding)
        outcome.require_event("A Cox model")
        competing = competing_events(outcome, coding.competing)
        outcome = replace(
            outcome, entry=coding.entry, strata=coding.strata or (), competing=competing
        )
        if twice := {name for name in outcome.columns if outcome.columns.count(name) > 1}:
            raise DataError(
                f"{listing(sorted(twice))} has two roles. The outcome, time, entry and strata "
                "each need a column of their own."
            )
        return outcome

    @property
    def leading_terms(self) -> list[str]:
        return []

    def likelihood(self, design: Design) -> "PartialLikelihood":
        return PartialLikelihood(design)

    def predict(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The hazard relative to a patient with the training rows' mean values."""
        return np.exp(np.minimum(eta, 700))

    def effective_size(self, sample: Sample) -> int:
        """A partial likelihood grows with the events, not the rows (Volinsky and Raftery 2000)."""
        return sample.n_events

    def most_folds(self, sample: Sample) -> int:
        return sample.n_events

    def fit_statsmodels(self, x: pd.DataFrame, sample: Sample, start: np.ndarray) -> Any:
        from statsmodels.api import PHReg

        # statsmodels counts a row as at risk at its entry time, and R only after it.
        entry = None if sample.entry is None else np.nextafter(sample.entry, np.inf).clip(0)
        model = PHReg(sample.time, x, sample.y, entry, sample.baselines, ties="efron")
        return model.fit(start_params=start)

    @classmethod
    def simulate(
        cls, linear: np.ndarray, event_rate: float, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        event = rng.exponential(np.exp(-linear))
        censoring = rng.exponential(event_rate / (1 - event_rate), len(linear))
        return {"y": (event <= censoring).astype(int), "time": np.minimum(event, censoring)}


class PartialLikelihood(Likelihood):
    """The deviance is −2 log partial likelihood. Rows are held in order of their last step.

    A frequency makes tied repeats of a row. Sampling weights enter as in R's `coxph`: each of the
    tied deaths' risk sets counts with their mean weight.
    """

    def __init__(self, design: Design) -> None:
        self.sets = sets = RiskSets.of(design.sample)
        super().__init__(replace(design.take(sets.order), sample=sets.sample), 0)
        self.steps, self.mass, self.events = sets.steps, sets.mass, self.design.y
        self.death_sum = (self.events * self.design.weights) @ self.design.x

    def emphasising(self, factors: np.ndarray) -> Self:
        """The likelihood whose derivatives count each step's terms by a factor of 0 or more."""
        other = copy(self)
        other.mass = self.mass * factors[self.sets.step]
        other.events = self.events * np.append(0, factors)[self.sets.stop]
        other.death_sum = (other.events * self.design.weights) @ self.design.x
        return other

    def null_leading(self) -> np.ndarray:
        return np.empty(0)

    def _hazards(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weighted hazards, (models, rows), over each model's largest; and the log of that."""
        eta = params @ self.design.x.T
        top = eta.max(axis=1, keepdims=True)
        eta -= top
        np.exp(eta, out=eta)
        eta *= self.design.weights
        return eta, top

    def _efron(self, values: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """Sums over each death's risk set, along the last axis, with any factors on the rows."""
        at_risk = self.sets.at_risk.sums(values, factors)
        if not self.sets.has_ties:
            return at_risk
        tied = self.sets.tied.sums(values, factors).take(self.sets.step, axis=-1)
        return at_risk.take(self.sets.step, axis=-1) - self.sets.gone * tied

    def _squared_means(self, hazards: np.ndarray, risk_sets: np.ndarray) -> np.ndarray:
        """The sum over deaths of the outer product of the risk set's mean `x` with itself.

        Tied deaths differ only in the share that is gone. So however many they are, they make two
        products: one at their mean share, and one for the spread about it.
        """
        sets, columns = self.sets, self.design.x.T
        means = sets.at_risk.sums(columns, hazards)
        if not sets.has_ties:
            means *= np.sqrt(self.mass) / risk_sets
            return means @ means.T
        whole = risk_sets[sets.gone == 0]
        parts = (whole[sets.step] / risk_sets) ** 2
        totals = np.bincount(sets.step, parts)
        gone = np.bincount(sets.step, parts * sets.gone) / totals
        spread = np.bincount(sets.step, parts * (sets.gone - gone[sets.step]) ** 2)
        scale = np.sqrt(self.mass[sets.gone == 0]) / whole
        tied = sets.tied.sums(columns, hazards)
        means -= gone * tied
        means *= np.sqrt(totals) * scale
        tied *= np.sqrt(spread) * scale
        tied = tied[:, sets.n_dead > 1]
        return means @ means.T + tied @ tied.T

    def deviances(self, params: np.ndarray) -> np.ndarray:
        step = max(8, _BLOCK_CELLS // len(self.design.y))
        totals = []
        for block in np.split(params, np.arange(step, len(params), step)):
            hazards, top = self._hazards(block)
            with np.errstate(all="ignore"):
                totals.append((np.log(self._efron(hazards)) + top) @ self.mass)
        deviances = 2 * (np.concatenate(totals) - params @ self.death_sum)
        return np.where(np.isfinite(deviances), deviances, np.inf)

    def _while_at_risk(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of one value a death, weighted by its part in that risk set."""
        totals = self.steps.totals(np.bincount(self.sets.step, self.mass * values))
        own_tie = np.append(0, np.bincount(self.sets.step, self.sets.gone * self.mass * values))
        return (
            totals[self.sets.stop]
            - totals[self.sets.start]
            - self.design.y * own_tie[self.sets.stop]
        )

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hazards = self._hazards(params[None])[0][0]
        risk_sets = self._efron(hazards)
        expected = hazards * self._while_at_risk(1 / risk_sets)
        squares = self.products.gram(expected)[1:, 1:]
        information = squares - self._squared_means(hazards, risk_sets)
        if not params.any():
            # A term that never differs within a risk set leaves only rounding, which must not fit.
            varies = np.diag(information) > _ROUNDING * np.diag(squares)
            information *= np.outer(varies, varies)
        return self.death_sum - expected @ self.design.x, information

    def score(self, params: np.ndarray) -> np.ndarray:
        hazards = self._hazards(params[None])[0][0]
        expected = hazards * self._while_at_risk(1 / self._efron(hazards))
        return self.death_sum - expected @ self.design.x

    def row_scores(self, params: np.ndarray) -> np.ndarray:
        """Score residuals, as in Therneau and Grambsch (2000), section 4.5."""
        x, y = self.design.x, self.events
        hazards = self._hazards(params[None])[0][0]
        risk_sets = self._efron(hazards)
        exposure, relative = self._while_at_risk(1 / risk_sets), hazards / self.design.weights
        scores = np.empty(x.shape, order="F")
        for at, means in enumerate(self._efron(x.T, hazards) / risk_sets):
            at_own_time = np.append(0, np.bincount(self.sets.step, means) / self.sets.n_dead)
            expected = x[:, at] * exposure - self._while_at_risk(means / risk_sets)
            scores[:, at] = y * (x[:, at] - at_own_time[self.sets.stop]) - relative * expected
        return scores

    def information_root(self, params: np.ndarray) -> np.ndarray:
        """As in the Poisson regression of each row's events on its expected number."""
        x, hazards = self.design.x, self._hazards(params[None])[0][0]
        expected = np.maximum(hazards * self._while_at_risk(1 / self._efron(hazards)), 0)
        return (x - np.average(x, 0, expected)) * np.sqrt(expected / self.design.weights)[:, None]

    def reach(self, covariance: np.ndarray) -> float:
        """As for logistic regression, but of the difference between two rows."""
        return float(2 * np.sqrt(self.products.variances(np.pad(covariance, (1, 0))).max()))

    def hazard(self, params: np.ndarray) -> Hazard:
        """One model's baseline, with Efron's handling of ties as in R's `survfit`."""
        hazards, top = self._hazards(params[None])
        steps = np.bincount(self.sets.step, self.mass / np.maximum(self._efron(hazards[0]), 1e-300))
        return Hazard(params, self.steps.strata, self.steps.times, np.log(steps) - top[0])

    def exposed(self, sample: Sample) -> np.ndarray:
        """Whether the follow-up of any rows covers an event of the training rows."""
        start, stop = self.steps.spans(sample)
        return stop > start

    def has_events(self, sample: Sample) -> np.ndarray:
        """Whether each of any rows is in a stratum where the training rows have an event."""
        return np.isin(strata_of(sample), self.steps.strata)

    def log_exposure(self, params: np.ndarray, sample: Sample) -> np.ndarray:
        """(models, rows): the log of Breslow's baseline hazard, summed over each row's follow-up.

        A row that is not `exposed` gets its stratum's next step, or else the one before.
        """
        hazards, top = self._hazards(params)
        steps = self.sets.weight_dead / np.maximum(self.sets.at_risk.sums(hazards), 1e-300)
        totals, (start, stop) = self.steps.totals(steps), self.steps.spans(sample)
        has_next = np.append(self.steps.strata, -1)[start] == strata_of(sample)
        start = np.where(has_next, start, np.maximum(start - 1, 0))
        stop = np.maximum(stop, start + 1)
        if sample.entry is None and sample.baselines is None:
            return (np.log(totals[:, 1:]) - top).take(stop - 1, axis=1)
        sums = totals.take(stop, axis=1) - totals.take(self.steps.before(start), axis=1)
        # Rounding can lose a small step after large ones.
        return np.log(np.maximum(sums, steps.take(start, axis=1))) - top

    def residual_deviance(self, params: np.ndarray) -> float:
        """The sum of squared deviance residuals."""
        design = self.design
        log_expected = design.x @ params + self.log_exposure(params[None], design.sample)[0]
        expected = np.where(self.sets.stop > 0, np.exp(log_expected), 0)
        return float(2 * design.weights @ (expected - design.y * (1 + log_expected)))
