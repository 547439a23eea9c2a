"""Fitting and comparing models that differ in a few blocks, through the family's likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from shapleyvic.data.design import Design
from shapleyvic.errors import DataError
from shapleyvic.families import family_of, likelihood_of
from shapleyvic.families.likelihood import Likelihood
from shapleyvic.models.covariance import (
    Jackknife,
    Sandwich,
    design_based,
    design_effects,
    hotelling,
)
from shapleyvic.models.fitting import Fit, fit, penalised_optimum

# The centred (columns, rows) of each block, under the names of the table's columns that it reads.
Key = tuple[str, ...]
Terms = dict[Key, np.ndarray]
_REPEATS = 1e-9  # the share of the largest eigenvalue below which a direction repeats others


@dataclass(frozen=True, eq=False)
class Trial:
    """An unpenalised fit of some terms to the rows of `empty`, a design without columns.

    `penalised_start` is near the penalised optimum, if an earlier trial needed its own.
    """

    empty: Design
    terms: Terms
    likelihood: Likelihood
    fit: Fit
    penalised_start: np.ndarray | None = None

    @classmethod
    def of(cls, empty: Design, terms: Terms, start: np.ndarray | None = None) -> "Trial":
        likelihood = _likelihood(empty, terms)
        return cls(empty, terms, likelihood, fit(likelihood, start, penalise=False))

    @property
    def leading(self) -> np.ndarray:
        return self.fit.params[: self.likelihood.n_leading]

    @property
    def separated(self) -> set[str]:
        return set(self.fit.separated)

    @property
    def n_linear(self) -> int:
        return self.empty.outcome.n_linear

    def places(self, keys: Sequence[Key]) -> np.ndarray:
        """Where some blocks' coefficients are among the parameters."""
        widths = [len(columns) * self.n_linear for columns in self.terms.values()]
        is_wanted = np.repeat([key in keys for key in self.terms], widths)
        return np.flatnonzero(is_wanted) + len(self.leading)

    def contribution(self, keys: Sequence[Key], params: np.ndarray | None = None) -> np.ndarray:
        """(linear predictors, rows): some blocks' part of each, by default in this fit."""
        params = self.fit.params if params is None else params
        slopes = params[len(self.leading) :].reshape(-1, self.n_linear)
        total, first = np.zeros((self.n_linear, len(self.empty.y))), 0
        for key, columns in self.terms.items():
            if key in keys:
                total += np.dot(slopes[first : first + len(columns)].T, columns)
            first += len(columns)
        return total

    def changed(self, changes: Terms) -> "Trial":
        """The fit with some blocks replaced or added, started from this one."""
        trial = Trial.of(self.empty, self.terms | changes, self._carried(self.fit.params, changes))
        known = vars(self).get("_penalised")  # only if it has been worked out
        if (start := known[0] if known else self.penalised_start) is None:
            return trial
        return replace(trial, penalised_start=self._carried(start, changes))

    def _carried(self, params: np.ndarray, changes: Terms) -> np.ndarray:
        """The parameters that come closest to these, once some blocks have changed."""
        widths = [len(columns) * self.n_linear for columns in self.terms.values()]
        leading, *blocks = np.split(params, np.cumsum([len(self.leading), *widths[:-1]]))
        slopes = dict(zip(self.terms, blocks, strict=True))
        for key, columns in changes.items():
            target = columns @ self.contribution([key], params).T
            slopes[key] = np.linalg.lstsq(columns @ columns.T, target, _REPEATS)[0].ravel()
        return np.concatenate([leading, *slopes.values()])

    def gains_more(self, mark: float, other: "Trial", keys: Sequence[Key]) -> bool:
        """Whether the fall in deviance from another fit passes a mark, on the scale of a χ².

        Clusters, sampling weights and a measurement's uneven scatter inflate it, so it is divided
        by the design effect of the blocks that changed (Rao and Scott 1984).
        """
        gain = (other.fit.deviance - self.fit.deviance) / self.fit.dispersion
        is_simple = not self.likelihood.needs_sandwich and self.fit.dispersion == 1
        # A design effect only brings the gain closer to 0, which may not change the answer.
        if is_simple or (gain > mark) == (mark < 0):
            return gain > mark
        try:
            by_design, by_model = self._covariances
        except DataError:
            return mark < 0
        block = np.ix_(*[self.places(keys)] * 2)
        effect = float(design_effects(by_design[block], by_model[block]).mean())
        return gain / max(1.0, effect) > mark

    @cached_property
    def _penalised(self) -> tuple[np.ndarray, np.ndarray]:
        return penalised_optimum(self.likelihood, self.penalised_start)

    @cached_property
    def _covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Under the design, and in a simple sample. Coefficients that have run away have none."""
        params, by_model = self.fit.params, self.fit.covariance
        if self.separated:
            params, by_model = self._penalised
            if not self.likelihood.needs_sandwich:
                return by_model, by_model
        jackknife = Jackknife(self.likelihood, params, by_model)
        return jackknife.covariance(penalised=bool(self.separated)), by_model

    @cached_property
    def _design_based(self) -> tuple[np.ndarray, Sandwich]:
        return design_based(self.likelihood, self.fit.params, self.fit.covariance, False)

    def p_value(self, key: Key) -> float:
        """Wald's test of a block."""
        places, covariance, freedom = self.places([key]), self.fit.covariance, None
        if self.likelihood.needs_sandwich and not self.separated:
            covariance, sandwich = self._design_based
            freedom = max(float(sandwich.freedom[places].min()), len(places))
        slopes = self.fit.params[places]
        statistic = slopes @ np.linalg.lstsq(covariance[np.ix_(places, places)], slopes)[0]
        if freedom is None:
            return float(chdtrc(len(places), statistic))
        return hotelling(statistic, len(places), freedom)

    def promises(self, keys: Sequence[Key], options: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """About how far the deviance would fall with each option's blocks in place of some.

        These are score tests, in which the other blocks move only together.
        """
        own = [self.terms[key] for key in keys if key in self.terms]
        rest = self.contribution([key for key in self.terms if key not in keys])
        size, family = self.n_linear, family_of(self.empty.outcome)
        others = rest / (rest.std() or 1)
        # Options share many of their blocks, and the union needs each only once.
        blocks = {id(x): x for each in ([others], own, *options) for x in each}
        union, n = np.vstack([*blocks.values()]), len(self.leading)
        ends = n + size * np.cumsum([0, *map(len, blocks.values())])
        places = {key: range(*span) for key, span in zip(blocks, pairwise(ends), strict=True)}
        sizes, directions = np.linalg.eigh(union @ union.T)
        kept = sizes > _REPEATS * sizes[-1]
        roots = np.sqrt(sizes[kept])
        basis = (directions[:, kept] / roots).T @ union
        coordinates = directions[:, kept] * roots  # of each of the union's columns
        now = np.append(self.leading, basis @ (rest + self.contribution(keys)).T)
        likelihood = _likelihood(self.empty, {(): basis})
        score, information = likelihood.derivatives(now)
        to_union = np.eye(ends[-1], len(now))
        to_union[n:, n:] = family.for_slopes(coordinates)
        pull = to_union @ (score + information @ now)
        information = to_union @ information @ to_union.T

        def reached(option: Sequence[np.ndarray]) -> float:
            at = np.array([*range(n), *(i for x in (others, *option) for i in places[id(x)])])
            return float(pull[at] @ np.linalg.lstsq(information[at[:, None], at], pull[at])[0])

        return (np.array([reached(x) for x in options]) - reached(own)) / self.fit.dispersion

    def residuals(self) -> np.ndarray:
        """(linear predictors, rows): each row's score for its own.

        It is read off the score of a column of alternating signs. A constant would do, but that a
        partial likelihood centres each column among those at risk, which hardly alters signs.
        """
        rows = np.arange(len(self.empty.y))
        probe = np.vstack([self.contribution(list(self.terms)), rows, 1 - 2 * (rows % 2)])
        likelihood = _likelihood(self.empty, {(): probe})
        params = np.append(self.leading, np.eye(len(probe), self.n_linear))
        scores = likelihood.row_scores(params)[:, -self.n_linear :]
        *_, order, signs = likelihood.design.x.T
        return np.array([np.bincount(order.astype(int), x * signs, len(rows)) for x in scores.T])


def _likelihood(empty: Design, terms: Terms) -> Likelihood:
    x = np.vstack([empty.x.T, *terms.values()]).T
    starts = np.cumsum([0, *map(len, terms.values())])
    return likelihood_of(replace(empty, x=x, variables=tuple(map(repr, terms)), starts=starts))
