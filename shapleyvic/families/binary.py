"""Logistic regression, and Firth's penalty for it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from shapleyvic import metrics
from shapleyvic.compiled import jit_in_place
from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.symmetric import inverse, log_determinant
from shapleyvic.data.tiles import runs
from shapleyvic.families.events import event_outcome
from shapleyvic.families.family import Coding, Family, Loss, with_exact_ties
from shapleyvic.families.generalised_linear import GeneralisedLinear
from shapleyvic.families.likelihood import Penalised
from shapleyvic.vector_math import softplus, vector_exp

_FEWEST_TOGETHER = 16  # models whose penalties are sooner found together than one by one
_MOST_GRAM_CELLS = 8_000_000  # 64 MB, for the models taken together


class Binary(Family):
    """An event that happened or did not."""

    name = "binary"
    keywords = ("event",)
    loss = Loss.CUMULATIVE
    prediction = "risk"
    gives_risk = True
    metric = "auc"
    regression_name = "logistic regression"
    scale = "log odds"
    effect = "odds_ratio"

    @classmethod
    def learn(cls, series: pd.Series, coding: Coding) -> Outcome:
        return event_outcome(series, cls.name, coding)

    def likelihood(self, design: Design) -> "LogisticLikelihood":
        return LogisticLikelihood(design, 1)

    def predict(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return expit(eta + leading[:, 0])

    def scores(self, linear: np.ndarray) -> np.ndarray:
        return expit(with_exact_ties(linear))

    def estimate(self, sample: Sample, scores: np.ndarray) -> metrics.Estimate:
        return metrics.delong(sample.y, scores, sample.weights).under(sample)

    def performance(self, sample: Sample, linear: np.ndarray) -> float:
        return float(metrics.auc(sample.y, with_exact_ties(linear), sample.weights))

    def most_folds(self, sample: Sample) -> int:
        return min(sample.n_events, sample.n_rows - sample.n_events)

    def fit_statsmodels(self, x: pd.DataFrame, sample: Sample, start: np.ndarray) -> Any:
        from statsmodels.api import Logit

        y = pd.Series(sample.y, x.index, name=self.outcome.name)
        return Logit(y, x.assign(Intercept=1.0)[["Intercept", *x]]).fit(start, disp=False)

    @classmethod
    def simulate(
        cls, linear: np.ndarray, event_rate: float, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        return {"y": (rng.random(len(linear)) < risks_with_mean(linear, event_rate)).astype(int)}


def risks_with_mean(linear: np.ndarray, mean: float) -> np.ndarray:
    """Logistic risks, shifted so that they average `mean`."""
    from scipy.optimize import brentq

    return expit(linear + brentq(lambda shift: expit(linear + shift).mean() - mean, -40, 40))


class LogisticLikelihood(GeneralisedLinear):
    def null_leading(self) -> np.ndarray:
        return np.array([logit(np.average(self.design.y, weights=self.design.weights))])

    def risks(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's risk p, and p(1 − p) without cancellation."""
        risks = self.products.sums(params[1:]) + params[0]
        variances = np.empty(len(risks))
        _to_risks(risks, variances)
        return risks, variances

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        risk, variance = self.risks(params)
        return self._score(risk), self.products.gram(self.design.weights * variance)

    def score(self, params: np.ndarray) -> np.ndarray:
        return self._score(self.risks(params)[0])

    def scores(self, params: np.ndarray) -> np.ndarray:
        """In one pass over the rows."""
        if self.products.sparse:
            return super().scores(params)
        design, totals = self.design, np.zeros(params.shape)
        for rows, eta in self.tiles(params):
            risks = (eta + params[:, :1]).ravel()
            _to_risks(risks, np.empty(len(risks)))
            residuals = (design.y[rows] - risks.reshape(len(params), -1)) * self.weights[rows]
            totals[:, 0] += residuals.sum(axis=1)
            totals[:, 1:] += residuals @ design.x[rows]
        return totals

    def _score(self, risk: np.ndarray) -> np.ndarray:
        return self.products.totals(self.design.weights * (self.design.y - risk))

    def residuals(self, params: np.ndarray) -> np.ndarray:
        return self.design.y - self.risks(params)[0]

    def variances(self, params: np.ndarray) -> np.ndarray:
        return self.risks(params)[1]

    def reach(self, covariance: np.ndarray) -> float:
        """The largest standard error of a row's linear predictor (Bach 2010)."""
        return float(np.sqrt(self.products.variances(covariance).max()))

    def deviances(self, params: np.ndarray) -> np.ndarray:
        total = np.zeros(len(params))
        for rows, eta in self.tiles(params):
            eta += params[:, :1]
            _add_deviances(eta, self._signs[rows], self.weights[rows], total)
        return total

    def penalised(self) -> Penalised:
        return Firth(self)

    @cached_property
    def _signs(self) -> np.ndarray:
        return 1.0 - 2 * self.design.y


@jit_in_place
def _to_risks(eta: np.ndarray, variances: np.ndarray) -> None:
    """Write each risk over its logit."""
    for row in range(len(eta)):
        odds = vector_exp(-abs(eta[row]))
        larger = 1 / (1 + odds)
        eta[row], variances[row] = larger * (1.0 if eta[row] > 0 else odds), odds * larger**2


@jit_in_place
def _add_deviances(
    eta: np.ndarray, signs: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> None:
    """For (models, rows) logits. An event's sign is negative."""
    for model in range(len(eta)):
        loss = 0.0
        for row in range(len(signs)):
            loss += weights[row] * softplus(signs[row] * eta[model, row])
        totals[model] += 2 * loss


class Firth(Penalised):
    """Jeffreys' prior: the deviance less the log-determinant of the information."""

    name = "Firth's penalty"
    is_concave = False
    plain: LogisticLikelihood

    def __init__(self, plain: LogisticLikelihood) -> None:
        super().__init__(plain)
        self._latest = np.empty(0), np.empty(0)  # parameters, and their information

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, weights = self._score_and_weights(params)
        return score, self.plain.products.gram(weights)

    def score(self, params: np.ndarray) -> np.ndarray:
        return self._score_and_weights(params)[0]

    def _score_and_weights(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score, and each row's weight in the matrix for Newton's step."""
        design, products = self.plain.design, self.plain.products
        risk, variance = self.plain.risks(params)
        covariance = inverse(self.information(params))
        leverage = variance * np.maximum(products.variances(covariance), 0)
        residual = design.weights * (design.y - risk + leverage * (0.5 - risk))
        return products.totals(residual), design.weights * variance * (1 + leverage)

    def information(self, params: np.ndarray) -> np.ndarray:
        """The last is remembered: a step that the deviance accepts needs it for its derivatives."""
        known, information = self._latest
        if not np.array_equal(known, params):
            plain = self.plain
            information = plain.products.gram(plain.design.weights * plain.risks(params)[1])
            self._latest = params.copy(), information
        return information

    def deviances(self, params: np.ndarray) -> np.ndarray:
        if len(params) < _FEWEST_TOGETHER:
            penalties = [log_determinant(self.information(model)) for model in params]
        else:
            together = max(_MOST_GRAM_CELLS // params.shape[1] ** 2, _FEWEST_TOGETHER)
            sets = (self._weights(params[run]) for run in runs(len(params), length=together))
            penalties = [x for each in sets for x in self.plain.products.log_determinants(each)]
        return self.plain.deviances(params) - penalties

    def _weights(self, params: np.ndarray) -> np.ndarray:
        """(rows, models): each row's weight in the information."""
        design = self.plain.design
        weights = np.empty((len(design.y), len(params)))
        for rows, eta in self.plain.tiles(params):
            variances = np.empty(eta.shape)
            _to_risks((eta + params[:, :1]).ravel(), variances.ravel())
            weights[rows] = (variances * design.weights[rows]).T
        return weights
