"""Poisson regression of counts, with errors that hold whatever the counts' variance.

Real counts vary more than Poisson's, and seldom in proportion to their mean. So deviances are
divided by Pearson's dispersion, as in R's `quasipoisson`, and the covariance is a sandwich.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from shapleyvic import metrics
from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.families.family import Coding, Family, Loss, with_exact_ties
from shapleyvic.families.generalised_linear import GeneralisedLinear
from shapleyvic.notes import Names, Note

_SKEWED = 1.0  # the usual mark of a highly skewed distribution (Bulmer 1979)
_SPREAD = 0.5  # of the mean; a measurement in whole units, such as a pulse, has a far smaller SD
_MOST_LOG_RATE = 80.0  # An extreme row's rate can overflow, and its error must stay measurable.
_MOST_OVER_POOLED = 3.0  # Pearson's dispersion was under twice the pooled in 97% of real fits
_SIMULATED_SHAPE = 1.0  # of a negative binomial, whose variance is then mean + mean²
_SIMULATED_SCALE = 0.5  # makes effects about as hard to find as on the log odds


class Count(Family):
    """How many times something happened, over an exposure if there is one."""

    name = "count"
    keywords = ("exposure",)
    loss = Loss.POISSON
    loss_name = "Poisson loss"
    prediction = "rate"
    metric = "deviance_explained"
    regression_name = "Poisson regression"
    scale = "log rate"
    effect = "rate_ratio"

    @classmethod
    def learn(cls, series: pd.Series, coding: Coding) -> Outcome:
        return Outcome(str(series.name), cls.name, link="log", exposure=coding.exposure)

    def likelihood(self, design: Design) -> "PoissonLikelihood":
        return PoissonLikelihood(design, 1)

    def predict(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The expected count in one unit of exposure."""
        return np.exp(eta + leading[:, 0])

    def scores(self, linear: np.ndarray) -> np.ndarray:
        return np.exp(with_exact_ties(linear).clip(-_MOST_LOG_RATE, _MOST_LOG_RATE))

    def estimate(self, sample: Sample, scores: np.ndarray) -> metrics.Estimate:
        found = metrics.deviance_explained(sample.y, scores, sample.weights, sample.exposure)
        return found.under(sample)

    def effective_size(self, sample: Sample) -> int:
        return min(sample.n_rows, sample.n_events)

    def most_folds(self, sample: Sample) -> int:
        return min(sample.n_rows // 2, round(sample.frequencies @ (sample.y > 0)))

    def fit_statsmodels(self, x: pd.DataFrame, sample: Sample, start: np.ndarray) -> Any:
        from statsmodels.api import GLM, families

        y = pd.Series(sample.y, x.index, name=self.outcome.name)
        terms = x.assign(Intercept=1.0)[["Intercept", *x]]
        return GLM(y, terms, families.Poisson(), exposure=sample.exposure).fit(
            start, cov_type="HC0"
        )

    @classmethod
    def simulate(
        cls, linear: np.ndarray, event_rate: float, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        exposure = rng.uniform(0.5, 3, len(linear))
        frailty = rng.gamma(_SIMULATED_SHAPE, 1 / _SIMULATED_SHAPE, len(linear))
        means = exposure * frailty * np.exp(_SIMULATED_SCALE * linear)
        return {"y": rng.poisson(means), "exposure": exposure}


def skewed_count_notes(outcome: Outcome, rows: Sample) -> list[Note]:
    """Say so where what was taken for a measurement looks like a count."""
    y, share = rows.y, rows.weights / rows.weights.sum()
    if not outcome.is_number or outcome.is_count or (y < 0).any() or (y % 1).any():
        return []
    mean = share @ y
    sd = np.sqrt(share @ (y - mean) ** 2)
    if sd <= _SPREAD * mean or share @ (y - mean) ** 3 <= _SKEWED * sd**3:
        return []
    template = (
        "{name} holds skewed whole numbers, and is fitted as a measurement, by least squares. If "
        "it counts events or days, set `family` to 'count'."
    )
    return [Note("skewed count", template, name=Names.of(outcome.name))]


class PoissonLikelihood(GeneralisedLinear):
    """The deviance is counted from a perfect fit, as R's is."""

    is_quasi = True

    @cached_property
    def _offset(self) -> np.ndarray:
        return np.log(self.design.sample.exposures)

    @cached_property
    def _linear_part(self) -> tuple[float, np.ndarray]:
        """Half the deviance, less the means, is this constant less these times the parameters."""
        y, weights = self.design.y, self.design.weights
        constant = weights @ (xlogy(y, y) - y - y * self._offset)
        return float(constant), self.products.totals(weights * y)

    def null_leading(self) -> np.ndarray:
        weights = self.design.weights
        return np.log([weights @ self.design.y / (weights @ self.design.sample.exposures)])

    def means(self, params: np.ndarray) -> np.ndarray:
        """Each row's expected count."""
        return np.exp(self.products.sums(params[1:]) + params[0] + self._offset)

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = self.means(params)
        return self._score(means), self.products.gram(self.design.weights * means)

    def score(self, params: np.ndarray) -> np.ndarray:
        return self._score(self.means(params))

    def _score(self, means: np.ndarray) -> np.ndarray:
        return self.products.totals(self.design.weights * (self.design.y - means))

    def residuals(self, params: np.ndarray) -> np.ndarray:
        return self.design.y - self.means(params)

    def variances(self, params: np.ndarray) -> np.ndarray:
        return self.means(params)

    def deviances(self, params: np.ndarray) -> np.ndarray:
        constant, totals = self._linear_part
        exposed = self.design.weights * self.design.sample.exposures
        expected = np.zeros(len(params))
        with np.errstate(over="ignore"):
            for rows, eta in self.tiles(params):
                eta += params[:, :1]
                expected += np.exp(eta, out=eta) @ exposed[rows]
        return 2 * (constant - params @ totals + expected)

    def dispersion(self, params: np.ndarray) -> float:
        """Pearson's, but never below Poisson's own, for a near-perfect fit would have none.

        One count where almost none was expected can make it any size. So it is bounded by way of
        the pooled estimate, which weighs each row by its expected count, as the information does.
        """
        means, weights = self.means(params).clip(1e-300), self.design.weights
        errors = (self.design.y - means) ** 2
        pooled = weights.sum() * (weights @ errors) / (weights @ means)
        squares = min(weights @ (errors / means), _MOST_OVER_POOLED * pooled)
        return max(float(squares) / max(self.design.n_rows - len(params), 1), 1.0)
