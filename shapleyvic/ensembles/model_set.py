"""Near-optimal models as the studies see them: scores, losses and members, but no coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from shapleyvic import metrics, parallel
from shapleyvic.data.design import Design
from shapleyvic.data.tiles import with_intercept
from shapleyvic.data.units import sum_by
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.errors import DataError, warn
from shapleyvic.families.family import with_exact_ties
from shapleyvic.models.adapting import as_predictor
from shapleyvic.models.predictor import Event, Model, Predictor, RegressionPredictor, with_event
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Note

_SCORES_PER_BLOCK = 1 << 17  # A megabyte, which stays in the processor's cache.
_LEAST_ROWS_PER_BLOCK = 16
_SCORES_PER_TASK = 1 << 19
_LEAST_MODELS_PER_TASK = 8  # With fewer, reading the design costs more than using it.
_TINY = 1e-15  # keeps the log odds of a risk of 0 or 1 finite

Blocks = Iterator[tuple[slice, np.ndarray]]


class ModelSet(ABC):
    """Models of one outcome and the same variables. `as_model_set` makes one.

    Attributes:
        optimum: The best model, which need not be a member.
        loss_ratios: Each member's loss on the training rows, over the optimum's.
    """

    optimum: Predictor
    loss_ratios: np.ndarray

    def __len__(self) -> int:
        return len(self.loss_ratios)

    @property
    @abstractmethod
    def variables(self) -> list[str]:
        """The variables among which a prediction is shared out."""

    @abstractmethod
    def member(self, at: int) -> Predictor:
        """One of the models."""

    @abstractmethod
    def take(self, members: Sequence[int] | np.ndarray) -> Self:
        """Some of the models, by number or by mask."""

    @abstractmethod
    def with_optimum(self) -> Self:
        """The set with the optimum as member 0."""

    @abstractmethod
    def blocks(self, frame: pd.DataFrame, notes: list[Note], log_odds: bool = False) -> Blocks:
        """The predictions of a few rows at a time, or the `log_odds` of risks, with their place."""

    def predict(self, frame: pd.DataFrame, notes: list[Note] | None = None) -> np.ndarray:
        """Rows × models: the event's risk, or what the family predicts. Warns without `notes`."""
        predictions, found = np.empty((len(frame), len(self))), [] if notes is None else notes
        for rows, block in self.blocks(frame, found):
            predictions[rows] = block
        warn(found if notes is None else ())
        return predictions

    @abstractmethod
    def thresholds(self, rule: str) -> np.ndarray:
        """The risk that a rule chooses for each model, on the training rows."""

    @abstractmethod
    def contributions(self, frame: pd.DataFrame, notes: list[Note]) -> np.ndarray:
        """Rows × models × variables: Shapley values against the average training row."""

    @abstractmethod
    def group_contributions(self, groups: np.ndarray) -> np.ndarray:
        """Groups × models × variables: their means, given the group of each training row."""


@dataclass(frozen=True, eq=False)
class RegressionSet(ModelSet):
    """One regression with other coefficients: a row of `params` for each, in working terms.

    At a horizon, `shifts` are the ensemble's `baseline_shifts`.
    """

    optimum: RegressionPredictor
    params: np.ndarray
    loss_ratios: np.ndarray
    shifts: np.ndarray | None = None

    @classmethod
    def of(cls, ensemble: Ensemble, event: Event = None, horizon: float | None = None) -> Self:
        """An ensemble's models."""
        regression = ensemble.regression
        optimum = RegressionPredictor(
            regression, with_event(regression.outcome, event), horizon=horizon
        )
        shifts = None if horizon is None else ensemble.baseline_shifts
        return cls(optimum, ensemble.params, ensemble.loss_ratio.to_numpy(), shifts)

    @classmethod
    def alone(cls, regression: Regression) -> Self:
        """The set of one regression."""
        optimum = RegressionPredictor(regression, regression.outcome)
        return cls(optimum, regression.fit.params[None], np.ones(1))

    @property
    def regression(self) -> Regression:
        """The optimal regression."""
        return self.optimum.regression

    @property
    def variables(self) -> list[str]:
        return list(self.regression.encoder.variables)

    def member(self, at: int) -> RegressionPredictor:
        fit = replace(self.regression.fit, params=self.params[at])
        regression = replace(self.regression, fit=fit)
        if self.shifts is not None:
            baseline = self.regression.baseline.of_member(fit.params, self.shifts[at])
            regression = replace(regression, kept_baseline=baseline)
        return replace(self.optimum, regression=regression)

    def take(self, members: Sequence[int] | np.ndarray) -> Self:
        shifts = None if self.shifts is None else self.shifts[members]
        return replace(
            self, params=self.params[members], loss_ratios=self.loss_ratios[members], shifts=shifts
        )

    def with_optimum(self) -> Self:
        params = np.vstack([self.regression.fit.params, self.params])
        shifts = None if self.shifts is None else np.insert(self.shifts, 0, 0, axis=0)
        return replace(
            self, params=params, loss_ratios=np.append(1, self.loss_ratios), shifts=shifts
        )

    def blocks(self, frame: pd.DataFrame, notes: list[Note], log_odds: bool = False) -> Blocks:
        x = self._working(frame, notes)
        # Only a binary outcome has an opposite, and its log odds are the negative.
        params = -self.params if self.optimum.is_opposite else self.params
        step = max(_LEAST_ROWS_PER_BLOCK, _SCORES_PER_BLOCK // len(self))
        by_term = np.ascontiguousarray(params.T)
        horizon, strata = self.optimum.horizon, None
        if horizon is not None:
            strata = self.regression.outcome.stratum_codes(frame)
            self.regression.checked_horizon(horizon, strata)
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            if horizon is not None:
                assert self.shifts is not None
                own = None if strata is None else strata[rows]
                risks = self.regression.baseline.risks_of(
                    params, self.shifts, x[rows], own, horizon
                )
                yield rows, logit(risks.clip(_TINY, 1 - _TINY)) if log_odds else risks
            elif log_odds:
                yield rows, with_intercept(x[rows]) @ by_term
            else:
                yield rows, self.regression.predict_with(params, x[rows])

    def thresholds(self, rule: str) -> np.ndarray:
        if self.optimum.horizon is not None:
            raise DataError("No rule chooses a threshold at a horizon. Set threshold to a risk.")
        design = self.regression.training()[1].collapse()
        step = max(_LEAST_MODELS_PER_TASK, _SCORES_PER_TASK // len(design.y))
        tasks = np.split(self.params, np.arange(step, len(self), step))
        found = parallel.run(_thresholds, tasks, (design, rule), "Thresholds", local=True)
        return 1 - np.concatenate(found) if self.optimum.is_opposite else np.concatenate(found)

    def contributions(self, frame: pd.DataFrame, notes: list[Note]) -> np.ndarray:
        return self._shared_out(self._working(frame, notes))

    def group_contributions(self, groups: np.ndarray) -> np.ndarray:
        design = self.regression.training()[1]
        sizes = np.bincount(groups, design.weights)
        sums = sum_by(groups, design.weights, design.x)
        return self._shared_out(sums / sizes[:, None] - sums.sum(axis=0) / sizes.sum())

    def _working(self, frame: pd.DataFrame, notes: list[Note]) -> np.ndarray:
        encoder = self.regression.encoder
        return encoder.to_working(encoder.matrix(frame, notes))

    def _shared_out(self, x: np.ndarray) -> np.ndarray:
        """Working terms are centred, so a variable's part of the linear predictor is its value."""
        self.regression.outcome.require_one_scale("Sharing out a prediction")
        slopes = self.params[:, self.regression.n_leading :]
        terms = (x[:, None] * slopes).reshape(len(x) * len(self), -1)
        parts = (terms @ self.regression.encoder.ownership).reshape(len(x), len(self), -1)
        return -parts if self.optimum.is_opposite else parts


def as_model_set(
    model: Model, event: Event = None, horizon: float | None = None
) -> ModelSet | None:
    """The near-optimal models of a result or an ensemble; None for a single model."""
    if (learner := getattr(model, "learner", None)) is not None:
        as_predictor(model, event, horizon=horizon)  # refuses another event
        # Only the model of all the rows gives risks by a horizon.
        return learner.models if len(learner.models) > 1 and horizon is None else None
    ensemble = getattr(model, "ensemble", model)
    return RegressionSet.of(ensemble, event, horizon) if isinstance(ensemble, Ensemble) else None


def _thresholds(shared: tuple[Design, str], params: np.ndarray) -> np.ndarray:
    design, rule = shared
    linear = params[:, 1:] @ design.x.T
    linear += params[:, :1]
    return metrics.best_threshold(design.y, with_exact_ties(linear), design.weights, rule, expit)
