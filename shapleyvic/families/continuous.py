"""Linear regression."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from shapleyvic import metrics
from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.symmetric import solution
from shapleyvic.data.tiles import weighted_gram
from shapleyvic.errors import DataError
from shapleyvic.families.family import Coding, Family, Loss
from shapleyvic.families.generalised_linear import GeneralisedLinear

_EXACT = 1e-18  # of the explained sum of squares; only rounding leaves so little
_SIMULATED_SD = 2.0  # close to the logistic distribution's, so that effects are as hard to find


class Continuous(Family):
    """A measurement."""

    name = "continuous"
    loss = Loss.SQUARED_ERROR
    loss_name = "squared error"
    prediction = "mean"
    metric = "r_squared"
    regression_name = "linear regression"

    @classmethod
    def learn(cls, series: pd.Series, coding: Coding) -> Outcome:
        return Outcome(str(series.name), cls.name)

    @property
    def scale(self) -> str:
        return self.outcome.name

    def likelihood(self, design: Design) -> "LeastSquares":
        return LeastSquares(design, 1)

    def predict(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return eta + leading[:, 0]

    def scores(self, linear: np.ndarray) -> np.ndarray:
        return linear

    def estimate(self, sample: Sample, scores: np.ndarray) -> metrics.Estimate:
        return metrics.r_squared(sample.y, scores, sample.weights).under(sample)

    def residual_freedom(self, n_rows: int, n_params: int) -> float:
        return n_rows - n_params

    def most_folds(self, sample: Sample) -> int:
        return sample.n_rows // 2

    def fit_statsmodels(self, x: pd.DataFrame, sample: Sample, start: np.ndarray) -> Any:
        from statsmodels.api import OLS

        y = pd.Series(sample.y, x.index, name=self.outcome.name)
        return OLS(y, x.assign(Intercept=1.0)[["Intercept", *x]]).fit()

    @classmethod
    def simulate(
        cls, linear: np.ndarray, event_rate: float, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        return {"y": linear + rng.normal(0, _SIMULATED_SD, len(linear))}


class LeastSquares(GeneralisedLinear):
    """The deviance is the residual sum of squares."""

    is_quadratic = True

    def null_leading(self) -> np.ndarray:
        return np.array([np.average(self.design.y, weights=self.design.weights)])

    @cached_property
    def _gram(self) -> np.ndarray:
        return weighted_gram(self.design.x, self.design.weights)

    def borrow(self, other: Self, places: np.ndarray) -> None:
        x, new = self.design.x, np.flatnonzero(places < 0)
        known = np.append(0, places + 1)
        self._gram = other._gram[np.ix_(known, known)]
        weighted = x.T[new] * self.design.weights
        products = np.column_stack([weighted.sum(axis=1), weighted @ x])
        self._gram[new + 1], self._gram[:, new + 1] = products, products.T

    @cached_property
    def _least_squares(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The Gram matrix, an optimum and its deviance. Held-out rows may have many optima."""
        x, weights = self.design.x, self.design.weights
        mean = self.null_leading()[0]
        y = self.design.y - mean
        gram = self._gram
        best = solution(gram, np.append(0, (weights * y) @ x))
        squares = float(weights @ (y - best[0] - x @ best[1:]) ** 2)
        best[0] += mean
        return gram, best, squares

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gram, best, _ = self._least_squares
        return gram @ (best - params), gram

    def residuals(self, params: np.ndarray) -> np.ndarray:
        return self.design.y - params[0] - self.design.x @ params[1:]

    def variances(self, params: np.ndarray) -> np.ndarray:
        return np.ones(len(self.design.y))

    def reach(self, covariance: np.ndarray) -> float:
        return 0.0

    def deviances(self, params: np.ndarray) -> np.ndarray:
        gram, best, squares = self._least_squares
        return squares + np.einsum("mi,mi->m", (params - best) @ gram, params - best)

    def dispersion(self, params: np.ndarray) -> float:
        design, (gram, best, squares) = self.design, self._least_squares
        from_null = best - np.append(self.null_leading(), np.zeros(design.n_slopes))
        if squares <= _EXACT * from_null @ gram @ from_null:
            culprit = design.owner_of(np.abs(best[1:]).argmax())
            raise DataError(
                f"Outcome {design.outcome.name!r} is an exact function of the predictors, "
                f"chiefly {culprit!r}. Leave out those that it is made from."
            )
        return squares / (design.n_rows - design.x.shape[1] - 1)

    def minus_two_log_likelihood(self, deviance: float, dispersion: float) -> float:
        return float(self.design.n_rows * (np.log(2 * np.pi * deviance / self.design.n_rows) + 1))
