"""Cumulative logit and probit regression: `P(y ≤ j) = F(cut[j] − x·β)`."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr, logit, ndtr, ndtri

from shapleyvic.compiled import jit_in_place
from shapleyvic.data.columns import Column, as_list
from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Label, Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.spellings import label_of, match_labels
from shapleyvic.errors import DataError, listing
from shapleyvic.families.events import read_labels
from shapleyvic.families.family import Coding, Family, Loss
from shapleyvic.families.likelihood import Likelihood
from shapleyvic.vector_math import vector_exp, vector_log

MAX_ORDINAL_LEVELS = 50
# Stands in for the outermost cut points: far enough to be infinite, and safe to compute with.
_FAR = 1e9
_LARGEST_LOGIT = 200.0  # whose odds can be cubed without underflow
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
        kind = CumulativeLogit if self.outcome.link == "logit" else CumulativeProbit
        return kind(design, len(self.leading_terms))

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


class RowDerivatives(NamedTuple):
    """Those of each row's log-probability, in the cut points below and above its level."""

    low: np.ndarray  # minus the slope in the lower one
    up: np.ndarray  # the slope in the upper one
    on_low: np.ndarray  # the information that the lower one shares with a shift of both
    on_up: np.ndarray
    between: np.ndarray  # the information that they share with each other


class CumulativeLikelihood(Likelihood):
    """What the logit and the probit have in common."""

    @abstractmethod
    def _row_derivatives(self, params: np.ndarray) -> RowDerivatives: ...

    @cached_property
    def _level(self) -> np.ndarray:
        return self.design.y.astype(np.intp)

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self._level, self.design.weights, self.n_leading + 1)

    @cached_property
    def _members(self) -> np.ndarray:
        """(levels, rows): each row's weight, at its own level."""
        return (self._level == np.arange(self.n_leading + 1)[:, None]) * self.design.weights

    def null_leading(self) -> np.ndarray:
        quantile = logit if self.design.outcome.link == "logit" else ndtri
        return quantile(np.cumsum(self._counts)[:-1] / self._counts.sum())

    def _cuts(self, params: np.ndarray) -> np.ndarray:
        """Each model's cut points, with one far beyond each end."""
        far = np.full((len(params), 1), _FAR)
        return np.hstack([-far, params[:, : self.n_leading], far])

    def _intervals(self, params: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Runs of rows, with the cut points below and above each, less its linear predictor."""
        cuts = self._cuts(params)
        for rows, eta in self.tiles(params):
            lower, upper = (x.take(self._level[rows], axis=1) for x in (cuts, cuts[:, 1:]))
            lower -= eta
            upper -= eta
            yield rows, lower, upper

    def _interval(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for one model, on all rows."""
        [(_, lower, upper)] = self._intervals(params[None])
        return lower[0], upper[0]

    def _with_cuts(self, below: np.ndarray, above: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(rows, parameters): a value at each of a row's two cut points, and its `x` scaled."""
        columns = np.empty((self.n_leading + self.design.x.shape[1], len(factors)))
        at_level = self._level == np.arange(self.n_leading + 1)[:, None]
        columns[: self.n_leading] = at_level[:-1] * above + at_level[1:] * below
        np.multiply(self.design.x.T, factors, out=columns[self.n_leading :])
        return columns.T

    def row_scores(self, params: np.ndarray) -> np.ndarray:
        low, up, *_ = self._row_derivatives(params)
        return self._with_cuts(-low, up, low - up)

    def information_root(self, params: np.ndarray) -> np.ndarray:
        """The information on a row's linear predictor, and the cut points' part in it."""
        _, _, on_low, on_up, _ = self._row_derivatives(params)
        root = np.sqrt(np.maximum(on_low + on_up, 1e-300))
        return self._with_cuts(-on_low / root, -on_up / root, root)

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, up, on_low, on_up, between = self._row_derivatives(params)
        weights, above, below = self.design.weights, self._members[1:], self._members[:-1]
        on_cuts = above * on_low + below * on_up
        totals = self.products.totals(on_cuts)
        shared = self._members @ between
        neighbours = np.diag(shared[1:-1], 1)
        cuts = np.diag(totals[:, 0] - shared[1:] - shared[:-1]) + neighbours + neighbours.T
        mixed = -totals[:, 1:]
        slopes = self.products.gram(weights * np.maximum(on_low + on_up, 0))[1:, 1:]
        return self._score(low, up), np.block([[cuts, mixed], [mixed.T, slopes]])

    def score(self, params: np.ndarray) -> np.ndarray:
        return self._score(*self._row_derivatives(params)[:2])

    def _score(self, low: np.ndarray, up: np.ndarray) -> np.ndarray:
        of_slopes = self.products.totals(self.design.weights * (low - up))[1:]
        return np.append(self._members[:-1] @ up - self._members[1:] @ low, of_slopes)


class CumulativeLogit(CumulativeLikelihood):
    """A level's probability is `F(upper) F(−lower) (1 − exp(lower − upper))`.

    Nothing cancels in that product, and its last factor is the same for all the level's rows.
    """

    def deviances(self, params: np.ndarray) -> np.ndarray:
        seen = self._counts > 0
        with np.errstate(all="ignore"):
            gaps = np.diff(self._cuts(params))[:, seen]
            total = -np.log(-np.expm1(-gaps)) @ self._counts[seen]
        for rows, lower, upper in self._intervals(params):
            _add_tails(lower, upper, self.weights[rows], total)
        return 2 * total

    def _row_derivatives(self, params: np.ndarray) -> RowDerivatives:
        lower, upper = self._interval(params)
        gaps = np.diff(self._cuts(params[None])[0])
        with np.errstate(all="ignore"):  # a level without rows may have no gap
            closeness = (np.exp(-gaps) / -np.expm1(-gaps)).take(self._level)
        (below, on_low), (above, on_up) = _logistic(lower), _logistic(-upper)
        between = -closeness * (1 + closeness)
        return RowDerivatives(below + closeness, above + closeness, on_low, on_up, between)


@jit_in_place
def _add_tails(
    lower: np.ndarray, upper: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> None:
    """Add each model's weighted `−log(F(upper) F(−lower))`."""
    for model in range(len(totals)):
        total = 0.0
        for row in range(len(weights)):
            low, up = lower[model, row], upper[model, row]
            tails = (1 + vector_exp(-abs(low))) * (1 + vector_exp(-abs(up)))
            beyond = (0.0 if low < 0 else low) - (0.0 if up > 0 else up)  # which passes a NaN on
            total += weights[row] * (beyond + vector_log(tails))
        totals[model] += total


def _smaller_odds(z: np.ndarray) -> np.ndarray:
    """`exp(−|z|)`, but never so small that arithmetic on it is slow."""
    odds = np.abs(z)
    np.minimum(odds, _LARGEST_LOGIT, out=odds)
    return np.exp(np.negative(odds, out=odds), out=odds)


def _logistic(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distribution function and the density."""
    odds = _smaller_odds(z)
    larger = 1 / (1 + odds)
    smaller = odds * larger
    return np.where(z > 0, larger, smaller), smaller * larger


class CumulativeProbit(CumulativeLikelihood):
    def deviances(self, params: np.ndarray) -> np.ndarray:
        total = np.zeros(len(params))
        for rows, lower, upper in self._intervals(params):
            total -= 2 * _log_normal_share(lower, upper) @ self.design.weights[rows]
        return total

    def _row_derivatives(self, params: np.ndarray) -> RowDerivatives:
        lower, upper = self._interval(params)
        log_p = _log_normal_share(lower, upper)
        low, up = (np.exp(-(z**2) / 2 - log_p) / np.sqrt(2 * np.pi) for z in (lower, upper))
        return RowDerivatives(low, up, low * (low - up - lower), up * (up - low + upper), -low * up)


def _log_normal_share(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """`log(Φ(upper) − Φ(lower))`, taken in the left tail, where it keeps its digits."""
    lower, upper = np.minimum(lower, -upper), np.minimum(upper, -lower)
    with np.errstate(all="ignore"):
        logs = np.log(ndtr(upper) - ndtr(lower))
        if (deep := upper < -30).any():
            top = log_ndtr(upper[deep])
            logs[deep] = top + np.log1p(-np.exp(log_ndtr(lower[deep]) - top))
    return logs
