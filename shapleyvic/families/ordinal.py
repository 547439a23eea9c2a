"""Cumulative logit and probit regression: `P(y ≤ j) = F(cut[j] − x·β)`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr, logit, ndtr, ndtri

from shapleyvic.data.columns import Column, as_list
from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Label, Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.spellings import label_of, match_labels
from shapleyvic.data.tiles import runs
from shapleyvic.errors import DataError, listing
from shapleyvic.families.events import read_labels
from shapleyvic.families.family import Coding, Family, Loss
from shapleyvic.families.likelihood import Likelihood

MAX_ORDINAL_LEVELS = 50
# Stands in for the outermost cut points: far enough to be infinite, and safe to compute with.
_FAR = 1e9
_ROWS_PER_FOLD = 10  # enough for a fold to hold two different levels
_SIMULATED_CUTS = (-1.8, -0.5, 0.5, 1.8)  # five levels of about a fifth each


class Ordinal(Family):
    """Levels in an order."""

    name = "ordinal"
    keywords = ("order", "link")
    loss = Loss.CUMULATIVE
    prediction = "expected level"
    scale = "latent score"
    leading_sign = -1.0

    @classmethod
    def learn(cls, series: pd.Series, coding: Coding) -> Outcome:
        levels = _ordered_levels(read_labels(series), coding.order)
        return Outcome(str(series.name), cls.name, levels, link=coding.link)

    @property
    def regression_name(self) -> str:
        return f"cumulative {self.outcome.link} regression"

    @property
    def effect(self) -> str:
        return "odds_ratio" if self.outcome.link == "logit" else "coefficient"

    @property
    def leading_terms(self) -> list[str]:
        return [f"{lower}|{upper}" for lower, upper in pairwise(self.outcome.levels)]

    def likelihood(self, design: Design) -> "CumulativeLikelihood":
        return CumulativeLikelihood(design, len(self.leading_terms))

    def predict(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The expected level, counting the lowest as 1."""
        return sum((self._share_above(cut, eta) for cut in leading.T), np.ones(eta.shape))

    def probabilities(self, leading: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return -np.diff(self._share_above(leading, eta[:, None]), prepend=1, append=0)

    def _share_above(self, cut: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return (expit if self.outcome.link == "logit" else ndtr)(eta - cut)

    def most_folds(self, sample: Sample) -> int:
        # A level of one row would be missing from the fit that leaves it out.
        rarest = np.bincount(sample.y.astype(int), sample.frequencies).min()
        return sample.n_rows // _ROWS_PER_FOLD if rarest > 1 else 1

    def fit_statsmodels(self, x: pd.DataFrame, sample: Sample, start: np.ndarray) -> Any:
        from statsmodels.miscmodels.ordinal_model import OrderedModel

        outcome = self.outcome
        levels = pd.Categorical.from_codes(sample.y.astype(int), pd.Index(outcome.levels), True)
        model = OrderedModel(pd.Series(levels, x.index, name=outcome.name), x, distr=outcome.link)
        cuts, slopes = np.split(start, [len(self.leading_terms)])
        start = np.concatenate([slopes, cuts[:1], np.log(np.diff(cuts))])
        return model.fit(start, method="bfgs", disp=False)

    @classmethod
    def simulate(
        cls, linear: np.ndarray, event_rate: float, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        return {"y": np.searchsorted(_SIMULATED_CUTS, linear + rng.logistic(size=len(linear)))}


def _ordered_levels(column: Column, order: Sequence[Label] | None) -> tuple[str, ...]:
    levels = column.levels or ()
    if len(levels) > MAX_ORDINAL_LEVELS:
        raise DataError(
            f"Outcome {column.name!r} has {len(levels):,} levels, past the limit of "
            f"{MAX_ORDINAL_LEVELS}. Merge levels, or set family to 'continuous'."
        )
    if order is not None:
        ranks = match_labels(levels, [label_of(label) for label in as_list(order)])
        if (ranks < 0).any():
            absent = np.array(levels)[ranks < 0]
            raise DataError(
                f"order lacks {listing(absent)} of {column.name!r}. List every level, and make "
                "missing any label that has no place in the order."
            )
        return tuple(levels[position] for position in np.argsort(ranks))
    if column.ordered:
        return levels
    if pd.to_numeric(pd.Series(levels), errors="coerce").isna().any():
        raise DataError(
            f"The order of {column.name!r} is not known. Set order to {listing(levels)} "
            "from lowest to highest."
        )
    return tuple(sorted(levels, key=float))


class CumulativeLikelihood(Likelihood):
    def null_leading(self) -> np.ndarray:
        counts = np.bincount(self.design.y.astype(int), self.design.weights)
        quantile = logit if self.design.outcome.link == "logit" else ndtri
        return quantile(np.cumsum(counts)[:-1] / counts.sum())

    def _interval(self, params: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Each model's cut points below and above each row's level."""
        far = np.full((len(params), 1), _FAR)
        cuts = np.hstack([-far, params[:, : self.n_leading], far])
        level = self.design.y[rows].astype(np.intp)
        return cuts.take(level, axis=1), cuts.take(level + 1, axis=1)

    def _log_probability(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """`log(F(upper) − F(lower))`, taken in the left tail, where it keeps its digits."""
        lower, upper = np.minimum(lower, -upper), np.minimum(upper, -lower)
        with np.errstate(all="ignore"):
            if self.design.outcome.link == "logit":
                # lower ≤ 0 here, so only upper's exponential needs a guard.
                inside = -np.expm1(np.maximum(lower - upper, -40))
                tails = (1 + np.exp(-np.minimum(np.abs(upper), 40))) * (
                    1 + np.exp(np.maximum(lower, -40))
                )
                return np.log(inside / tails) + np.minimum(upper, 0)
            logs = np.log(ndtr(upper) - ndtr(lower))
            if (deep := upper < -30).any():
                top = log_ndtr(upper[deep])
                logs[deep] = top + np.log1p(-np.exp(log_ndtr(lower[deep]) - top))
            return logs

    def deviances(self, params: np.ndarray) -> np.ndarray:
        total = np.zeros(len(params))
        for rows, eta in self.tiles(params):
            lower, upper = self._interval(params, rows)
            total -= 2 * self._log_probability(lower - eta, upper - eta) @ self.design.weights[rows]
        return total

    def _density(self, z: np.ndarray, log_p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The density at `z` and its slope, both over the row's probability."""
        if self.design.outcome.link == "logit":
            ratio = np.exp(-np.abs(z) - log_p) / (1 + np.exp(-np.abs(z))) ** 2
            return ratio, -ratio * np.tanh(z / 2)
        ratio = np.exp(-(z**2) / 2 - log_p) / np.sqrt(2 * np.pi)
        return ratio, -ratio * z

    def _densities(self, params: np.ndarray) -> tuple[np.ndarray, ...]:
        """`_density` at each row's lower cut point, and then at its upper one."""
        eta = self.products.sums(params[self.n_leading :])
        lower, upper = (cut[0] - eta for cut in self._interval(params[None], slice(None)))
        log_p = self._log_probability(lower, upper)
        return *self._density(lower, log_p), *self._density(upper, log_p)

    def row_scores(self, params: np.ndarray) -> np.ndarray:
        low, _, up, _ = (each[:, None] for each in self._densities(params))
        at_level = self.design.y[:, None] == np.arange(self.n_leading + 1)
        cuts = at_level[:, :-1] * up - at_level[:, 1:] * low
        return np.hstack([cuts, (low - up) * self.design.x])

    def information_root(self, params: np.ndarray) -> np.ndarray:
        """The information on a row's linear predictor, and the cut points' part in it."""
        low, low_slope, up, up_slope = (each[:, None] for each in self._densities(params))
        on_low, on_up = low**2 + low_slope - low * up, up**2 - up_slope - low * up
        at_level = self.design.y[:, None] == np.arange(self.n_leading + 1)
        cuts = at_level[:, :-1] * on_up + at_level[:, 1:] * on_low
        root = np.sqrt(np.maximum(on_low + on_up, 1e-300))
        return np.hstack([-cuts / root, root * self.design.x])

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, weights, n_cuts = self.design.x, self.design.weights, self.n_leading
        low, low_slope, up, up_slope = self._densities(params)
        # Minus the second derivatives of a row's log-probability in its two cut points.
        low_low, up_up, low_up = low**2 + low_slope, up**2 - up_slope, -low * up
        at_level = (self.design.y == np.arange(n_cuts + 1)[:, None]) * weights
        above, below = at_level[1:], at_level[:-1]
        score = np.append(below @ up - above @ low, self.products.totals(weights * (low - up))[1:])
        neighbours = np.diag(at_level[1:-1] @ low_up, 1)
        cuts = np.diag(above @ low_low + below @ up_up) + neighbours + neighbours.T
        on_low, on_up = low_low + low_up, up_up + low_up
        mixed = np.zeros((n_cuts, x.shape[1]))
        for rows in runs(len(x)):
            mixed -= (above[:, rows] * on_low[rows] + below[:, rows] * on_up[rows]) @ x[rows]
        slopes = self.products.gram(weights * np.maximum(low_low + up_up + 2 * low_up, 0))[1:, 1:]
        return score, np.block([[cuts, mixed], [mixed.T, slopes]])
