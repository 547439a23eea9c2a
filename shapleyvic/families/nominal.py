"""Multinomial logistic regression: each other class's log odds against a reference class."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from shapleyvic import metrics
from shapleyvic.compiled import jit_in_place
from shapleyvic.data.columns import as_list
from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.spellings import label_of, match_labels
from shapleyvic.data.tiles import with_intercept
from shapleyvic.errors import DataError, unknown_name
from shapleyvic.families.events import read_labels
from shapleyvic.families.family import Coding, Family, Loss
from shapleyvic.families.likelihood import Likelihood
from shapleyvic.vector_math import vector_exp, vector_log

MAX_CLASSES = 20  # Each class has a full set of slopes, and a fit's cost grows with their square.
_MOST_ROOT_CELLS = 20_000_000  # 160 MB, of which the jackknife makes a few copies
# Each simulated class's log odds, as a multiple of the true score. They are in no order.
_SIMULATED_LOADINGS = (0.0, 0.8, -0.6, 0.3)


class Nominal(Family):
    """Three or more classes in no order. The first level is the reference."""

    name = "nominal"
    keywords = ("order",)
    loss = Loss.SOFTMAX
    prediction = "likeliest class"
    metric = "deviance_explained"
    regression_name = "multinomial logistic regression"
    scale = "log odds"
    effect = "odds_ratio"

    @classmethod
    def learn(cls, series: pd.Series, coding: Coding) -> Outcome:
        """The reference is the first label in `order`, or else the commonest."""
        column = read_labels(series)
        levels = column.levels or ()
        if not 3 <= len(levels) <= MAX_CLASSES:
            remedy = "Set family to 'binary'." if len(levels) < 3 else "Merge some."
            raise DataError(
                f"A nominal outcome has from 3 to {MAX_CLASSES} classes, and {column.name!r} has "
                f"{len(levels):,}. {remedy}"
            )
        first = [pd.Series(column.values).mode().astype(int).iloc[0]]
        if coding.order is not None:
            given = [label_of(label) for label in as_list(coding.order)]
            first = match_labels(given, levels).tolist()
            if -1 in first:
                raise unknown_name(given[first.index(-1)], levels, "class")
        ordered = tuple(levels[at] for at in dict.fromkeys([*first, *range(len(levels))]))
        return Outcome(column.name, cls.name, ordered, link="softmax")

    @property
    def contrasts(self) -> list[str]:
        reference, *others = self.outcome.levels
        return [f"{level} vs {reference}" for level in others]

    @property
    def leading_terms(self) -> list[str]:
        return self.slope_names(["Intercept"])

    def slope_names(self, terms: Iterable[str]) -> list[str]:
        return [f"{term} ({contrast})" for term in terms for contrast in self.contrasts]

    def likelihood(self, design: Design) -> "MultinomialLikelihood":
        return MultinomialLikelihood(design, self.outcome.n_linear)

    def sums(self, x: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """They gain a last axis, for the classes after the reference."""
        by_class = slopes.reshape(*slopes.shape[:-1], x.shape[1], self.outcome.n_linear)
        return np.tensordot(x, by_class, (1, -2))

    def linear(self, design: Design, params: np.ndarray) -> np.ndarray:
        return self.sums(with_intercept(design.x), params)

    def predict(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        likeliest = np.insert(eta + leading, 0, 0, axis=-1).argmax(axis=-1)
        return np.array(self.outcome.levels, dtype=object)[likeliest]

    def probabilities(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.scores(eta + leading)

    def scores(self, linear: np.ndarray) -> np.ndarray:
        """(rows, classes) probabilities."""
        return class_probabilities(linear)

    def estimate(self, sample: Sample, scores: np.ndarray) -> metrics.Estimate:
        return metrics.mcfadden(sample.y, scores, sample.weights).under(sample)

    def most_folds(self, sample: Sample) -> int:
        return int(np.bincount(sample.y.astype(int), sample.frequencies).min())

    def fit_statsmodels(self, x: pd.DataFrame, sample: Sample, start: np.ndarray) -> Any:
        from statsmodels.api import MNLogit

        y = pd.Series(sample.y.astype(int), x.index, name=self.outcome.name)
        by_class = start.reshape(-1, self.outcome.n_linear).T.ravel()
        return MNLogit(y, x.assign(Intercept=1.0)[["Intercept", *x]]).fit(by_class, disp=False)

    @classmethod
    def simulate(
        cls, linear: np.ndarray, event_rate: float, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        log_odds = np.outer(linear, _SIMULATED_LOADINGS)
        return {"y": (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1)}


def class_probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Every class's probability, from the log odds of those after the first, on the last axis."""
    return softmax(np.insert(log_odds, 0, 0, axis=-1), axis=-1)


class MultinomialLikelihood(Likelihood):
    """Reshaped to (1 + columns, classes − 1), the parameters multiply `[1, x]`."""

    def null_leading(self) -> np.ndarray:
        sizes = np.bincount(self.design.y.astype(int), self.design.weights, self.n_leading + 1)
        return np.log(sizes[1:] / max(sizes[0], 1e-300))

    def _probabilities(self, params: np.ndarray) -> np.ndarray:
        """(classes, rows)."""
        terms = params.reshape(-1, self.n_leading).T
        shares = np.zeros((self.n_leading + 1, len(self.design.y)))
        np.add(self.products.sums(terms[:, 1:]), terms[:, :1], out=shares[1:])
        shares -= shares.max(axis=0)
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=0)
        return shares

    def _residuals(self, shares: np.ndarray) -> np.ndarray:
        """(classes after the first, rows)."""
        return (self.design.y == np.arange(1, len(shares))[:, None]) - shares[1:]

    @cached_property
    def _totals(self) -> np.ndarray:
        """The sum of `[1, x]` in each class after the first, laid out as the parameters are."""
        members = self.design.y_columns * self.design.weights[:, None]
        return np.append(members.sum(axis=0), self.design.x.T @ members)

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, weights, size = self.design.x, self.design.weights, self.n_leading
        shares = self._probabilities(params)
        # A sum over pairs of classes, in which p(1 − p) suffers no cancellation.
        information = np.zeros((x.shape[1] + 1, size + 1) * 2)
        for one, other in zip(*np.triu_indices(size + 1, 1), strict=True):
            gram = self.products.gram(weights * shares[one] * shares[other])
            information[:, one, :, other] = information[:, other, :, one] = -gram
            information[:, one, :, one] += gram
            information[:, other, :, other] += gram
        return self._score(shares), information[:, 1:, :, 1:].reshape(len(params), len(params))

    def score(self, params: np.ndarray) -> np.ndarray:
        return self._score(self._probabilities(params))

    def _score(self, shares: np.ndarray) -> np.ndarray:
        return self.products.totals(self._residuals(shares) * self.design.weights).T.ravel()

    def row_scores(self, params: np.ndarray) -> np.ndarray:
        residuals = self._residuals(self._probabilities(params))
        products = with_intercept(self.design.x).T[:, None] * residuals
        return products.reshape(len(params), -1).T

    def information_root(self, params: np.ndarray) -> np.ndarray:
        """A row has a part for each class after the first: the Cholesky factor of diag(p) − pp′.

        On a table too large for that, its score serves, whose square is the same on average.
        """
        size, x = self.n_leading, np.ascontiguousarray(with_intercept(self.design.x))
        if len(x) * size * len(params) > _MOST_ROOT_CELLS:
            return self.row_scores(params)
        # The factor has a closed form (Tanabe and Sagae 1992), in the chance of any later class.
        shares = np.roll(self._probabilities(params), -1, axis=0).clip(1e-100).T
        later = shares[:, :0:-1].cumsum(axis=1)[:, ::-1]
        own = shares[:, :-1]
        factor = np.eye(size) - np.triu(own[:, None] / later[:, :, None], 1)
        factor *= np.sqrt(own * later / (own + later))[:, :, None]
        root = np.empty((len(x), size, x.shape[1], size))
        for one, other in np.ndindex(size, size):  # broadcasting along so few classes is slow
            np.multiply(x, factor[:, one, other, None], out=root[:, one, :, other])
        return root.reshape(-1, len(params))

    def deviances(self, params: np.ndarray) -> np.ndarray:
        total, size = -params @ self._totals, self.n_leading
        # Each class of each model as one model of a single linear predictor, class by class.
        by_class = params.reshape(len(params), -1, size).transpose(2, 0, 1)
        terms = by_class.reshape(size * len(params), -1)
        for rows, eta in self.tiles(terms, 1):
            eta += terms[:, :1]
            eta, weights = eta.reshape(size, len(params), -1), self.weights[rows]
            _add_log_sums(eta, weights, np.empty((2, len(weights))), total)
        return 2 * total


@jit_in_place
def _add_log_sums(
    eta: np.ndarray, weights: np.ndarray, room: np.ndarray, totals: np.ndarray
) -> None:
    """Add each model's weighted `log(1 + Σ e^eta)`, for (classes, models, rows) log odds."""
    tops, sums = room[0], room[1]
    for model in range(len(totals)):
        for row in range(len(weights)):
            tops[row] = 0.0
        for k in range(len(eta)):
            for row in range(len(weights)):
                tops[row] = eta[k, model, row] if eta[k, model, row] > tops[row] else tops[row]
        for row in range(len(weights)):
            sums[row] = vector_exp(-tops[row])
        for k in range(len(eta)):
            for row in range(len(weights)):
                sums[row] += vector_exp(eta[k, model, row] - tops[row])
        total = 0.0
        for row in range(len(weights)):
            total += weights[row] * (vector_log(sums[row]) + tops[row])
        totals[model] += total
