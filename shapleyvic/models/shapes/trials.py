"""Fitting and comparing models that differ in a few blocks, through the family's likelihood."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from shapleyvic.data.design import Design
from shapleyvic.data.symmetric import squared_distance
from shapleyvic.errors import DataError
from shapleyvic.families import family_of, likelihood_of
from shapleyvic.families.likelihood import PRIOR_SD, Likelihood, NormalPrior, between_any
from shapleyvic.models.covariance import (
    Jackknife,
    at_least,
    design_effects,
    hotelling,
    jackknife_of,
)
from shapleyvic.models.fitting import (
    FAINT,
    Fit,
    better_start,
    fit_under,
    limiting_fit,
    regular_fit,
    still_running,
)
from shapleyvic.models.shapes.allowance import LEVEL

# The centred (columns, rows) of each block, under the names of the table's columns that it reads.
Key = tuple[str, ...]
Terms = dict[Key, np.ndarray]
_REPEATS = 1e-9  # the share of the largest eigenvalue below which a direction repeats others
_NEGLIGIBLE = 0.01  # of a model's gain
_STILL_FALLING = 0.5  # the fall that a further step promises; Firth's penalty holds back no more
_TIED = 1e-6


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit of some terms to the rows of `empty`, a design without columns.

    Under separation the likelihood has no maximum to score or test from, so `fit` is `restrained`
    by a prior. If it `has_repeats`, as when the rows lack a rare level, the prior is faint.
    """

    empty: Design
    terms: Terms
    likelihood: Likelihood
    fit: Fit
    restrained: bool = False
    has_repeats: bool = False
    guessed_limit: np.ndarray | None = None
    separates_alone: dict[Key, bool] = field(default_factory=dict)  # of the blocks tried so far

    @classmethod
    def of(cls, empty: Design, terms: Terms, start: np.ndarray | None = None) -> "Trial":
        return cls._fitted(empty, terms, _likelihood(empty, terms), start)

    @classmethod
    def _fitted(
        cls, empty: Design, terms: Terms, likelihood: Likelihood, start: np.ndarray | None
    ) -> "Trial":
        if plain := regular_fit(likelihood, start):
            return cls(empty, terms, likelihood, plain)
        if likelihood.is_quadratic:  # Nothing runs away, so columns repeat others.
            return cls(empty, terms, likelihood, limiting_fit(likelihood, None))
        trial = cls(empty, terms, likelihood, _restrained_fit(likelihood, start), restrained=True)
        if not trial.limit.separated:  # Columns repeat others, or the start was poor.
            return cls(empty, terms, likelihood, trial.limit, has_repeats=True)
        # From elsewhere, rounding decides whether a far and flat maximum is reached.
        plain = regular_fit(likelihood, trial.limit.params)
        return cls(empty, terms, likelihood, plain) if plain else trial

    @cached_property
    def limit(self) -> Fit:
        """The fit that the likelihood alone tends to."""
        if not self.restrained:
            return self.fit
        start = better_start(self.likelihood, self.guessed_limit, self.fit.params)
        return limiting_fit(self.likelihood, start)

    @cached_property
    def knows_limit(self) -> bool:
        """False if much deviance was left, and still falling, where the arithmetic gave out."""
        limit = self.limit
        if not self.restrained or limit.residual_deviance < _NEGLIGIBLE * (limit.gain or 0):
            return True
        score = self.likelihood.score(limit.params) / limit.dispersion
        return bool(score @ limit.covariance @ score < _STILL_FALLING)

    @cached_property
    def _restrained_deviance(self) -> float:
        if self.restrained:
            return self.fit.deviance
        return _restrained_fit(self.likelihood, self.fit.params).deviance

    @property
    def leading(self) -> np.ndarray:
        return self.fit.params[: self.likelihood.n_leading]

    @property
    def n_linear(self) -> int:
        return self.empty.outcome.n_linear

    @cached_property
    def widths(self) -> dict[Key, int]:
        """The number of each block's columns."""
        return {key: len(columns) for key, columns in self.terms.items()}

    @cached_property
    def _stacked(self) -> np.ndarray:
        """All the (columns, rows). A likelihood may hold its rows in another order."""
        design = self.likelihood.design
        return (
            design.x.T if design.sample is self.empty.sample else np.vstack([*self.terms.values()])
        )

    def places(self, keys: Sequence[Key]) -> np.ndarray:
        """Where some blocks' coefficients are among the parameters."""
        widths = [len(columns) * self.n_linear for columns in self.terms.values()]
        is_wanted = np.repeat([key in keys for key in self.terms], widths)
        return np.flatnonzero(is_wanted) + len(self.leading)

    def contribution(self, keys: Sequence[Key], params: np.ndarray | None = None) -> np.ndarray:
        """(linear predictors, rows): some blocks' part of each, by default in this fit."""
        params = self.fit.params if params is None else params
        slopes = params[len(self.leading) :].reshape(-1, self.n_linear)
        is_wanted = np.repeat([key in keys for key in self.terms], list(self.widths.values()))
        if len(keys) == 1 and keys[0] in self.terms:
            return slopes[is_wanted].T @ self.terms[keys[0]]
        return (slopes.T * is_wanted) @ self._stacked

    def changed(self, changes: Terms) -> "Trial":
        """The fit with some blocks replaced or added, started from this one."""
        terms, start = self.terms | changes, self._carried(self.fit.params, changes)
        likelihood = _likelihood(self.empty, terms)
        was = dict(zip(self.terms, np.cumsum([0, *self.widths.values()]).tolist(), strict=False))
        places = [
            [-1] * len(x) if key in changes else range(was[key], was[key] + len(x))
            for key, x in terms.items()
        ]
        likelihood.borrow(self.likelihood, np.concatenate(places))
        if self.has_repeats and not (limit := limiting_fit(likelihood, start)).separated:
            return Trial(self.empty, terms, likelihood, limit, has_repeats=True)
        if not self.restrained:
            return Trial._fitted(self.empty, terms, likelihood, start)
        fit = _restrained_fit(likelihood, start)
        # The prior holds most effects back as far as it did before the change.
        guess = fit.params + self._carried(self.limit.params, changes) - start
        known = {key: x for key, x in self.separates_alone.items() if key not in changes}
        return replace(
            self,
            terms=terms,
            likelihood=likelihood,
            fit=fit,
            guessed_limit=guess,
            separates_alone=known,
        )

    def _carried(self, params: np.ndarray, changes: Terms) -> np.ndarray:
        """The parameters that come closest to these, once some blocks have changed."""
        widths = [len(columns) * self.n_linear for columns in self.terms.values()]
        leading, *blocks = np.split(params, np.cumsum([len(self.leading), *widths[:-1]]))
        slopes = dict(zip(self.terms, blocks, strict=True))
        for key, columns in changes.items():
            target = columns @ self.contribution([key], params).T
            slopes[key] = np.linalg.lstsq(columns @ columns.T, target, _REPEATS)[0].ravel()
        return np.concatenate([leading, *slopes.values()])

    @cached_property
    def perfect_predictors(self) -> set[Key]:
        """The blocks that separate the outcome even alone."""
        running = {key for key in self.terms if _name(key) in self.limit.separated}
        for key in running - self.separates_alone.keys():
            alone = _design(self.empty, {key: self.terms[key]}).summed()
            self.separates_alone[key] = regular_fit(likelihood_of(alone)) is None
        return {key for key in running if self.separates_alone[key]}

    def separates(self, other: "Trial", keys: Sequence[Key]) -> bool:
        """Whether some changed blocks predict rows perfectly, or let others do so anew.

        An effect that is barely finite settles in one fit and still moves in the next, by where
        each happened to stop. So one that seems new must go on running in a far closer fit.
        """
        known = set(other.limit.separated) - set(map(_name, keys))
        new = set(self.limit.separated) - known
        return bool(new) and not new.isdisjoint(still_running(self.likelihood, self.limit))

    def _falls(self, other: "Trial") -> Iterator[float]:
        """The fall in deviance from another fit, as each judge sees it, the quickest first.

        Under separation there are two. The likelihood alone would reward ever steeper shapes that
        pick off a few more rows. The prior alone would reward those that merely ease its pull.
        """
        if self.restrained or other.restrained:
            yield (other._restrained_deviance - self._restrained_deviance) / self.fit.dispersion
        yield (other.limit.deviance - self.limit.deviance) / self.fit.dispersion

    def loses_more(self, mark: float, other: "Trial") -> bool:
        """Whether the deviance is above another fit's by more than a mark."""
        return any(-fall > mark for fall in self._falls(other))

    def gains_more(self, mark: float, other: "Trial", keys: Sequence[Key]) -> bool:
        """Whether the fall in deviance from another fit passes a mark, on the scale of a χ².

        Clusters, sampling weights and a measurement's uneven scatter inflate it, so it is divided
        by the design effect of the blocks that changed (Rao and Scott 1984).
        """
        # The model with the higher price must satisfy every judge.
        passes = (self._passes(fall, mark, keys) for fall in self._falls(other))
        return any(passes) if mark < 0 else all(passes)

    def _passes(self, gain: float, mark: float, keys: Sequence[Key]) -> bool:
        is_simple = not self.likelihood.needs_sandwich and self.fit.dispersion == 1
        # A design effect only brings the gain closer to 0, which may not change the answer.
        if is_simple or (gain > mark) == (mark < 0):
            return gain > mark
        places = self.places(keys)
        try:
            by_design = self._by_design(places)
        except DataError:
            return mark < 0
        effect = float(design_effects(by_design, _block(self.fit, places)).mean())
        return gain / max(1.0, effect) > mark

    @cached_property
    def _jackknife(self) -> Jackknife:
        return jackknife_of(self.likelihood, self.fit.params, self.fit.covariance, penalised=False)

    def _by_design(self, places: np.ndarray) -> np.ndarray:
        """Some parameters' covariance under the design.

        Separation leaves no residuals to show it, so the model's is then its least. Only these
        parameters are raised to that, or an empty level elsewhere would make every shape dearer.
        """
        covariance = self._jackknife.covariance_of(places)
        return at_least(covariance, _block(self.fit, places)) if self.restrained else covariance

    def is_significant(self, key: Key) -> bool:
        """By Wald's test of a block. An effect that only the prior makes significant is not."""
        places = self.places([key])
        if (
            self.restrained
            and _wald(self.limit.params[places], _block(self.limit, places)) >= LEVEL
        ):
            return False
        covariance, freedom = _block(self.fit, places), None
        if self.likelihood.needs_sandwich:
            covariance = self._by_design(places)
            freedom = max(self._jackknife.freedom_of(places), len(places))
        return _wald(self.fit.params[places], covariance, freedom) < LEVEL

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
            return squared_distance(information[at[:, None], at], pull[at])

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


def first_best(merits: np.ndarray) -> int:
    """The place of the largest. Forms with the same span tie, and rounding must not part them."""
    return int(np.argmax(np.isclose(merits, merits.max(), rtol=_TIED, atol=0)))


def best_first(merits: Mapping[Key, float]) -> Iterator[Key]:
    """The keys by falling merit, and in their own order where they tie."""
    keys, left = list(merits), np.array([*merits.values()])
    while keys:
        at = first_best(left)
        left = np.delete(left, at)
        yield keys.pop(at)


def _block(fit: Fit, places: np.ndarray) -> np.ndarray:
    return fit.covariance[np.ix_(places, places)]


def _wald(slopes: np.ndarray, covariance: np.ndarray, freedom: float | None = None) -> float:
    statistic = slopes @ np.linalg.lstsq(covariance, slopes)[0]
    if freedom is None:
        return float(chdtrc(len(slopes), statistic))
    return hotelling(statistic, len(slopes), freedom)


def _restrained_fit(likelihood: Likelihood, start: np.ndarray | None) -> Fit:
    """The optimum under a weak prior on two SDs of each block's effect.

    It is on the effect as a whole, so a spline's basis and a factor's reference do not matter.
    """
    design = likelihood.design
    moments = likelihood.products.gram(design.weights / design.weights.sum())
    covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
    owners = np.repeat(np.arange(len(design.variables)), np.diff(design.starts))
    precision = (2 / PRIOR_SD) ** 2 * covariance * (owners[:, None] == owners)
    precision += FAINT * np.eye(len(owners))
    prior = NormalPrior(likelihood, np.kron(precision, between_any(design.outcome.n_linear)))
    return fit_under(prior, start)


def _name(key: Key) -> str:
    """What a trial's design, and so any error, calls a block."""
    return ":".join(key)


def _likelihood(empty: Design, terms: Terms) -> Likelihood:
    return likelihood_of(_design(empty, terms))


def _design(empty: Design, terms: Terms) -> Design:
    x = np.vstack([empty.x.T, *terms.values()]).T
    return empty.with_columns(x, map(_name, terms), map(len, terms.values()))
