"""What a kind of outcome must supply. Nothing outside this package compares a family's name."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from shapleyvic import metrics
from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Label, Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.families.likelihood import Likelihood


@dataclass(frozen=True)
class Coding:
    """What the user said of the outcome's column; `sv.analyze` explains each keyword."""

    event: Label | Sequence[Label] | None = None
    time: str | None = None
    order: Sequence[Label] | None = None
    link: str = "logit"
    entry: str | None = None
    strata: tuple[str, ...] | None = None
    competing: Label | Sequence[Label] | None = None
    exposure: str | None = None

    def given(self) -> list[str]:
        """The keywords that are not at their defaults."""
        changed = [f.name for f in fields(self) if getattr(self, f.name) is not f.default]
        return [name for name in changed if name != "link" or self.link != Coding.link]


class Loss(Enum):
    """The form of a family's loss, which decides how its Shapley values are computed."""

    CUMULATIVE = auto()  # minus the log of the probability between two cut points
    POISSON = auto()
    PROPORTIONAL_HAZARDS = auto()
    SOFTMAX = auto()
    SQUARED_ERROR = auto()


@dataclass(frozen=True)
class Family(ABC):
    """One kind of outcome: its coding, likelihood, predictions, metric and words.

    A model's parameters are the family's leading terms (an intercept, cut points or none), and
    then for each column of the design a slope in each linear predictor. Most families have one.
    """

    outcome: Outcome

    name: ClassVar[str]
    keywords: ClassVar[tuple[str, ...]] = ()  # the fields of `Coding` that apply
    loss: ClassVar[Loss]
    loss_name: ClassVar[str] = "log loss"
    prediction: ClassVar[str]  # what `predict` gives
    gives_risk: ClassVar[bool] = False  # whether that is the probability of an event
    metric: ClassVar[str] = "concordance"  # what `estimate` gives
    # How far the leading terms move when a constant is added to every linear predictor.
    leading_sign: ClassVar[float] = 1.0

    @classmethod
    @abstractmethod
    def learn(cls, series: pd.Series, coding: Coding) -> Outcome:
        """How a column is coded as an outcome of this family."""

    @property
    @abstractmethod
    def regression_name(self) -> str:
        """The regression as a paper names it."""

    @property
    @abstractmethod
    def scale(self) -> str:
        """The units of the linear predictor."""

    @property
    def effect(self) -> str:
        """How a slope is reported: as a "coefficient", or as the ratio that is its exponential."""
        return "coefficient"

    @property
    def leading_terms(self) -> list[str]:
        """The names of the parameters that come before the slopes."""
        return ["Intercept"]

    @property
    def contrasts(self) -> list[str]:
        """What each linear predictor compares, if there are several."""
        return []

    def slope_names(self, terms: Iterable[str]) -> list[str]:
        """The names of some terms' slopes."""
        return list(terms)

    def slopes_of(self, columns: np.ndarray) -> np.ndarray:
        """The places among the slopes of those of some columns."""
        size = self.outcome.n_linear
        return (columns[:, None] * size + np.arange(size)).ravel()

    def for_slopes(self, matrix: np.ndarray) -> np.ndarray:
        """A matrix that acts on columns, made to act on each linear predictor's slopes alike."""
        size = self.outcome.n_linear
        return matrix.copy() if size == 1 else np.kron(matrix, np.eye(size))

    def sums(self, x: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The sums of the slopes' terms: (rows,) for one model, or (rows, models)."""
        return x @ slopes.T

    @abstractmethod
    def likelihood(self, design: Design) -> Likelihood:
        """The likelihood of these rows."""

    @abstractmethod
    def predict(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Predictions from (models, leading) terms and (rows, models) sums of the slopes' terms."""

    def linear(self, design: Design, params: np.ndarray) -> np.ndarray:
        """One model's linear predictors, with its intercept if it has one."""
        leading, slopes = np.split(params, [len(params) - design.x.shape[1]])
        return design.x @ slopes + (leading[0] if self.leading_terms == ["Intercept"] else 0.0)

    def probabilities(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """(rows, levels) from one model's leading terms and the (rows,) sums of its other terms."""
        raise DataError(
            "Only an ordinal or nominal outcome has levels' probabilities. Use predict."
        )

    def scores(self, linear: np.ndarray) -> np.ndarray:
        """What `estimate` judges, from linear predictors."""
        return with_exact_ties(linear)

    def estimate(self, sample: Sample, scores: np.ndarray) -> metrics.Estimate:
        """The main metric of some rows' scores."""
        return metrics.concordance(
            sample.y,
            scores,
            sample.weights,
            time=sample.time,
            entry=sample.entry,
            strata=sample.baselines,
        ).under(sample)

    def performance(self, sample: Sample, linear: np.ndarray) -> float:
        """The main metric of linear predictors, without its error."""
        return self.estimate(sample, self.scores(linear)).value

    def effective_size(self, sample: Sample) -> int:
        """The count with which the likelihood's information grows, as in BIC."""
        return sample.n_rows

    def residual_freedom(self, n_rows: int, n_params: int) -> float:
        """The degrees of freedom of Wald's tests; infinite where no dispersion is estimated."""
        return np.inf

    @abstractmethod
    def most_folds(self, sample: Sample) -> int:
        """Into how many parts the rows can be cut, such that each can still be scored."""

    @abstractmethod
    def fit_statsmodels(self, x: pd.DataFrame, sample: Sample, start: np.ndarray) -> Any:
        """The same regression in statsmodels, of unweighted rows, from our coefficients."""

    @classmethod
    @abstractmethod
    def simulate(
        cls, linear: np.ndarray, event_rate: float, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Outcomes "y", and any other column that the family needs, from a known truth."""


def with_exact_ties(linear: np.ndarray) -> np.ndarray:
    """Round away the last bits, in which BLAS can make identical rows differ."""
    return linear.round(10)
