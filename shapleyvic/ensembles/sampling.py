"""Drawing near-optimal models: `β ~ N(β̂, c·Σ)` with c uniform, kept if they fit well enough."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np
from scipy.special import chdtr, chdtri

from shapleyvic import parallel
from shapleyvic.data.limits import MAX_MODELS
from shapleyvic.ensembles.ranking_criteria import RankingCriterion
from shapleyvic.ensembles.screening import Screen, screen_for
from shapleyvic.errors import DataError, check_choice, check_seed
from shapleyvic.families.likelihood import Likelihood, Penalised
from shapleyvic.models.fitting import Fit, objective

METHODS = ("calibrated", "published")
CRITERIA = ("loss", "auc", "prauc")
PUBLISHED_EPSILON = 0.05  # Ning et al. (2022): 5% more loss than the best model
# The paper's 5%, taken of the gain. A clinical model removes little of the loss, so 5% of the loss
# can be all that it gains. docs/calibration.md measures the rule.
AUTO_SHARE = 0.05
Epsilon = float | Literal["auto"]
_KEPT = 0.75
_KEPT_SLACK = 0.05
_PILOT_DRAWS = 200
_SCREEN_CHECKS = 12
_MOST_DRAWS_PER_MODEL = 50
_TASK_CELLS = 4_000_000  # rows × models


@dataclass(frozen=True)
class Settings:
    """Which models count as near-optimal, and how many to draw.

    Under the published method, an `epsilon` of "auto" becomes the paper's.
    """

    method: str = "calibrated"
    epsilon: Epsilon = "auto"
    criterion: str = "loss"
    n_models: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("criterion", self.criterion, CRITERIA)
        if isinstance(self.epsilon, Real) and 0 <= self.epsilon <= 1:
            object.__setattr__(self, "epsilon", float(self.epsilon))
        elif not (isinstance(self.epsilon, str) and self.epsilon == "auto"):
            raise DataError(
                f"epsilon must be 'auto' or from 0 to 1 (0.05 is 5%), not {self.epsilon!r}."
            )
        elif self.method == "published":
            object.__setattr__(self, "epsilon", PUBLISHED_EPSILON)
        if self.method == "published" and self.criterion == "loss" and self.epsilon == 0:
            raise DataError("The published method needs an epsilon above 0.")
        if not (isinstance(self.n_models, Integral) and 1 <= self.n_models <= MAX_MODELS):
            raise DataError(f"n_models must be from 1 to {MAX_MODELS:,}, not {self.n_models!r}.")
        check_seed(self.seed)
        # numpy's numbers would be saved, printed and fingerprinted otherwise than Python's.
        for name in ("n_models", "seed"):
            object.__setattr__(self, name, int(getattr(self, name)))

    def loss_share(self, optimum: Fit) -> float:
        """ε as a number: the share of the optimum's loss by which a model may exceed it."""
        if self.epsilon != "auto":
            return self.epsilon
        assert optimum.gain is not None  # Files that lack the gain hold a number for ε.
        return AUTO_SHARE * min(1.0, optimum.gain / optimum.residual_deviance)

    def radius(self, optimum: Fit) -> float:
        """The most excess deviance that the loss criterion accepts."""
        floor = confidence_radius(optimum) if self.method == "calibrated" else 0.0
        return max(floor, self.loss_share(optimum) * optimum.residual_deviance)


def confidence_radius(optimum: Fit) -> float:
    """The excess deviance at the edge of the 95% likelihood-ratio region.

    Under a design the region is Wald's, and this is the excess on average over its edge.
    """
    return float(chdtri(len(optimum.params), 0.05) * optimum.design_effects().mean())


@dataclass(frozen=True, eq=False)
class Draws:
    """Every draw's working parameters, its loss over the optimum's, and whether it was kept."""

    params: np.ndarray
    loss_ratio: np.ndarray
    kept: np.ndarray


class Sampler:
    """Draws from one optimum. The spread of c depends on the data alone, never on the seed."""

    def __init__(self, likelihood: Likelihood, optimum: Fit, settings: Settings) -> None:
        self.optimum = optimum
        self.problem: Likelihood | Penalised | Screen = objective(likelihood, optimum)
        self.size = len(optimum.params)
        self.models_per_task = _models_per_task(len(likelihood.design.y))
        self.root = np.linalg.cholesky(optimum.covariance)
        self.design_effect = float(optimum.design_effects().mean())
        calibrated = settings.method == "calibrated"
        confidence = float(chdtri(self.size, 0.05)) if calibrated else 0.0
        self.radius, self.ranking = confidence, None
        if settings.criterion == "loss":
            self.radius = settings.radius(optimum)
        else:
            noise = _widest_for(confidence, self.size) if calibrated else None
            self.ranking = RankingCriterion(likelihood, optimum, settings.criterion, noise)
        # Under a design the deviance is no χ², so sampling error is judged by Wald's distance.
        self.wald_radius = 0.0
        if optimum.sandwich is not None:
            self.wald_radius, self.whiten = confidence, np.linalg.inv(self.root)
            self.simple_whiten = np.linalg.inv(np.linalg.cholesky(optimum.sandwich.model_based))
            share = 0.0 if self.ranking else settings.loss_share(optimum)
            self.radius = share * optimum.residual_deviance

    def screen(self, likelihood: Likelihood) -> None:
        """From now on, judge a large table's draws by a few of its rows, if those will do."""
        normals = np.random.default_rng(0).standard_normal((_SCREEN_CHECKS, self.size))
        steps = normals / np.linalg.norm(normals, axis=1, keepdims=True) @ self.root.T
        at_edge = self.optimum.params + np.sqrt(self._reach()) * steps
        if not self.ranking and (screen := screen_for(likelihood, self.optimum, at_edge)):
            self.problem, self.models_per_task = screen, _models_per_task(screen.n_rows)

    def _reach(self) -> float:
        """About the largest squared distance of a kept model, in standard errors."""
        guess = 0.05 * self.optimum.residual_deviance if self.ranking else 0.0
        return max(self.wald_radius, max(self.radius, guess) / self.design_effect)

    def draw(self, n_models: int, rng: np.random.Generator, widest: float) -> Draws:
        """Draw until exactly `n_models` are kept."""
        batches: list[Draws] = []
        n_kept = n_drawn = 0
        while n_kept < n_models:
            if n_drawn > _MOST_DRAWS_PER_MODEL * (n_models + 20):
                raise DataError(
                    "Hardly any model near the optimum fits these rows. Merge rare levels of the "
                    "outcome and the predictors, or name fewer predictors."
                )
            count = int((n_models - n_kept) / _KEPT) + 8
            normals = rng.standard_normal((count, self.size + 2))
            batches.append(self._judge(normals, rng.random(count), widest))
            n_kept, n_drawn = n_kept + int(batches[-1].kept.sum()), n_drawn + count
        params, ratios, kept = (
            np.concatenate([getattr(batch, field) for batch in batches])
            for field in ("params", "loss_ratio", "kept")
        )
        last = np.flatnonzero(kept)[n_models - 1] + 1
        return Draws(params[:last], ratios[:last], kept[:last])

    def tune(self) -> float:
        """The upper limit of c at which about three draws in four are kept."""
        # Mirrored, so that swapping the outcome's labels changes nothing.
        normals = np.random.default_rng(0).standard_normal((_PILOT_DRAWS // 2, self.size + 2))
        normals = np.vstack([normals, -normals])
        fractions = np.tile(_midpoints(_PILOT_DRAWS // 2), 2)
        widest = _widest_for(self._reach(), self.size)
        too_narrow, too_wide = 0.0, np.inf
        for _ in range(20):
            share = self._judge(normals, fractions, widest).kept.mean()
            if abs(share - _KEPT) <= _KEPT_SLACK:
                break
            too_narrow, too_wide = (widest, too_wide) if share > _KEPT else (too_narrow, widest)
            widest *= _widest_for(1, self.size) / _widest_for(
                1, self.size, np.clip(share, 0.1, 0.99)
            )
            if not too_narrow < widest < too_wide:
                widest = np.sqrt(too_narrow * too_wide)
            if share > _KEPT and widest > 1e4 * self.size:  # it may be kept at any width
                break
        return float(widest)

    def loss_ratios(self, params: np.ndarray) -> np.ndarray:
        """Each model's loss over the optimum's."""
        excess = (self.problem.deviances(params) - self.optimum.deviance) / self.optimum.dispersion
        return 1 + np.nan_to_num(excess, nan=np.inf, posinf=np.inf) / self.optimum.residual_deviance

    def _judge(self, normals: np.ndarray, fractions: np.ndarray, widest: float) -> Draws:
        narrowest = 0.5 if widest > 10 else 0.0
        spread = np.sqrt(narrowest + fractions * (widest - narrowest))
        params = self.optimum.params + spread[:, None] * (normals[:, : self.size] @ self.root.T)
        extras = np.sqrt(fractions)[:, None] * normals[:, self.size :]
        runs = np.arange(self.models_per_task, len(params), self.models_per_task)
        tasks = list(zip(np.split(params, runs), np.split(extras, runs), strict=True))
        answers = parallel.run(Sampler._judge_run, tasks, self, "Sampling models", local=True)
        return Draws(*(np.concatenate(part) for part in zip(*answers, strict=True)))

    def _judge_run(self, task: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, ...]:
        params, ranks_well = task[0], np.zeros(len(task[0]), dtype=bool)
        if self.ranking:
            params, ranks_well = self.ranking.judge(*task)
        ratios = self.loss_ratios(params)
        excess = (ratios - 1) * self.optimum.residual_deviance
        fits_well = excess <= self.radius
        if self.wald_radius:
            steps = params - self.optimum.params
            distances = np.sum((steps @ self.whiten.T) ** 2, axis=1)
            # Wald's distance takes the deviance for a parabola. Near separation it rises far more
            # steeply on one side, and the distance grows by as much.
            parabola = np.sum((steps @ self.simple_whiten.T) ** 2, axis=1)
            fits_well |= distances * np.maximum(excess / parabola, 1) <= self.wald_radius
        return params, ratios, (fits_well | ranks_well) & np.isfinite(ratios)


def _models_per_task(n_rows: int) -> int:
    return max(32, _TASK_CELLS // n_rows)


def _midpoints(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def _widest_for(radius: float, size: int, share: float = _KEPT) -> float:
    """The upper limit of c that keeps `share` of draws if the deviance is quadratic: c·χ²."""
    ratios = np.geomspace(30, 0.03, 60) / size
    shares = chdtr(size, 1 / np.outer(ratios, _midpoints(24))).mean(axis=1)
    return float(radius * np.exp(np.interp(share, shares, np.log(ratios))))
