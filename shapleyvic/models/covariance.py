"""Sampling error under clusters, survey weights and strata: the sandwich and its jackknife.

The plain sandwich is too small where some units carry much of the information, as with few
clusters or uneven weights. So the covariance is the jackknife's, which leaves out one unit at a
time, with one Newton step in place of each refit (Mancl and DeRouen 2001; Bell and McCaffrey 2002).

Arithmetic runs in whitened coordinates, in which the information matrix is the identity.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import eigh
from scipy.special import fdtrc

from shapleyvic.data.design import Design
from shapleyvic.data.sample import Sample
from shapleyvic.data.tiles import (
    RUN_ROWS,
    cross_products,
    multiply_in_place,
    runs,
    times_lower,
    with_intercept,
)
from shapleyvic.data.units import Units
from shapleyvic.families.generalised_linear import GeneralisedLinear
from shapleyvic.families.likelihood import Likelihood

# A unit with this share of the information on an effect leaves no other to compare it with.
ALONE = 0.99
_MOST_OVER_USUAL = 3.0  # times the median design effect
_ORTHONORMAL = 1e-6  # but for the change in the information over a fit's last step
_FULL_RANK = 1e-8  # with more coefficients than clusters, a sandwich would be singular


@dataclass(frozen=True, eq=False)
class Sandwich:
    """What a design-based covariance was made from, and how well it is known.

    Attributes:
        model_based: The covariance if the rows were a simple sample: the inverse information.
        linearised: The plain sandwich, as R's `survey::svyglm` gives it.
        freedom: Each parameter's degrees of freedom. A variable's parameters share theirs.
        design_freedom: The number of units less the number of strata.
        n_units: The number of clusters, or else of rows.
    """

    model_based: np.ndarray
    linearised: np.ndarray
    freedom: np.ndarray
    design_freedom: float
    n_units: int

    @classmethod
    def mean(cls, each: Sequence["Sandwich"]) -> "Sandwich":
        """The average over imputations."""
        arrays = ("model_based", "linearised", "freedom")
        means = {name: np.mean([getattr(one, name) for one in each], axis=0) for name in arrays}
        return replace(each[0], **means)

    def take(self, at: np.ndarray) -> "Sandwich":
        """That of some parameters, by number."""
        block = np.ix_(at, at)
        return replace(
            self,
            model_based=self.model_based[block],
            linearised=self.linearised[block],
            freedom=self.freedom[at],
        )


class Jackknife(ABC):
    """The sampling error of an optimum, whose covariance in a simple sample is `model_based`.

    That of a `penalised` optimum is no less than its model's. `jackknife_of` chooses the kind.
    """

    _units: Units

    def __init__(
        self, likelihood: Likelihood, params: np.ndarray, model_based: np.ndarray, penalised: bool
    ) -> None:
        self._design, self._model_based, self._penalised = likelihood.design, model_based, penalised
        self._dispersion = likelihood.dispersion(params)
        self._root = np.linalg.cholesky(model_based / self._dispersion)

    @abstractmethod
    def _squared_steps(self) -> np.ndarray:
        """Their sum, as each unit is left out and its stratum's others stand in."""

    @abstractmethod
    def _spread(self) -> np.ndarray:
        """The covariance of the score."""

    @abstractmethod
    def _pulls(self, places: np.ndarray | slice) -> np.ndarray:
        """(rows, places): each row's part of the information, turned into some parameters."""

    @cached_property
    def covariance(self) -> np.ndarray:
        """The parameters' covariance under the design."""
        # Under separation the residuals vanish, and with them the sandwich.
        least = self._dispersion * (1.0 if self._penalised else _FULL_RANK)
        sizes, directions = np.linalg.eigh(self._squared_steps())
        covariance = directions * np.maximum(sizes, least) @ directions.T
        return self._root @ covariance @ self._root.T

    def covariance_of(self, places: np.ndarray) -> np.ndarray:
        """That of some parameters, by number."""
        return self.covariance[np.ix_(places, places)]

    def freedom_of(self, places: np.ndarray) -> float:
        """The degrees of freedom of one variable's parameters."""
        return self._freedoms(self._pulls(places), [slice(0, len(places))])[0]

    def sandwich(self) -> Sandwich:
        """The plain sandwich, and the degrees of freedom."""
        sample, spans = self._design.sample, _spans(self._design, len(self._root))
        most = _most_freedom(sample)
        freedom = np.full(len(self._root), most)
        for span, own in zip(spans, self._freedoms(self._pulls(slice(None)), spans), strict=True):
            freedom[span] = own
        linearised = self._root @ self._spread() @ self._root.T
        return Sandwich(self._model_based, linearised, freedom, most, sample.n_units)

    def _freedoms(self, pulls: np.ndarray, spans: list[slice]) -> list[float]:
        sample, units = self._design.sample, self._units
        if sample.sampling_weights is not None:  # a row adds to the variance by its weight's square
            pulls *= np.sqrt(sample.sampling_weights).repeat(len(pulls) // len(sample))[:, None]
        copies = units.copies[units.of_row]
        for span in spans:
            own = pulls[:, span]
            multiply_in_place(own, _inverse_root((own.T * copies) @ own))
        counts = _effective_units(units, pulls, spans)
        return [_most_freedom(sample) * min(count / sample.n_units, 1) for count in counts]


class UnitJackknife(Jackknife):
    """For any likelihood, clusters and strata."""

    def __init__(
        self, likelihood: Likelihood, params: np.ndarray, model_based: np.ndarray, penalised: bool
    ) -> None:
        super().__init__(likelihood, params, model_based, penalised)
        units, self._has_baseline = likelihood.design.sample.units, not likelihood.n_leading
        self._deviations = times_lower(units.deviations(likelihood.row_scores(params)), self._root)
        # Each row's part of the information is the square of its row here, or of several in a run.
        parts = likelihood.information_root(params)
        parts_a_row = len(parts) // len(units.of_row)
        of_row, weights = (x.repeat(parts_a_row) for x in (units.of_row, units.row_weights))
        self._units = replace(units, of_row=of_row, row_weights=weights)
        parts *= np.sqrt(weights)[:, None]
        products = self._root.T @ cross_products(parts, units.copies[of_row]) @ self._root
        if np.abs(products - np.eye(len(products))).max() > _ORTHONORMAL:
            self._parts = multiply_in_place(parts, self._root @ _inverse_root(products))
        else:
            self._parts = times_lower(parts, self._root)

    def _squared_steps(self) -> np.ndarray:
        sample, deviations = self._design.sample, self._deviations
        weights = np.bincount(sample.units.of_row, sample.units.row_weights)
        if self._has_baseline:
            # A baseline hazard is no parameter, yet it follows each unit as an intercept would.
            deviations = deviations / np.maximum(1 - weights / sample.weights.sum(), 0.5)[:, None]
        return _squared_steps(self._units, weights, self._parts, deviations, self._dispersion)

    def _spread(self) -> np.ndarray:
        return self._units.spread(self._deviations)

    def _pulls(self, places: np.ndarray | slice) -> np.ndarray:
        return (self._root[places] @ self._parts.T).T


class RowJackknife(Jackknife):
    """For single rows in one stratum, at the unpenalised optimum of a generalised linear model.

    A row's step is then a multiple of the row itself, as in the covariance known as HC3.
    """

    def __init__(
        self, likelihood: GeneralisedLinear, params: np.ndarray, model_based: np.ndarray
    ) -> None:
        super().__init__(likelihood, params, model_based, penalised=False)
        self._units = units = likelihood.design.sample.units
        self._products = likelihood.products
        self._information = units.row_weights * likelihood.variances(params)
        self._squared_scores = (
            units.copies * (units.row_weights * likelihood.residuals(params)) ** 2
        )
        if self._products.sparse:
            leverage = self._information * self._products.variances(model_based / self._dispersion)
        else:
            leverage = self._information * np.einsum("ij,ij->i", self._rows, self._rows)
        alone = leverage > ALONE
        self._steps = self._squared_scores / np.where(alone, 1, 1 - leverage) ** 2 / units.inflation
        # The variance at worst of an effect that one row alone shows, as in `_steps_without`.
        unseen = self._dispersion * units.row_weights * self._information
        self._steps[alone] += unseen[alone] / leverage[alone]

    @cached_property
    def _rows(self) -> np.ndarray:
        return times_lower(with_intercept(self._design.x), self._root)

    def _turned(self, places: np.ndarray | slice) -> np.ndarray:
        """(places, rows): the step in some parameters, for each unit of a row's residual."""
        if not self._products.sparse:
            return np.asarray(self._root[places] @ self._rows.T)
        covariance = self._root[places] @ self._root.T
        return np.asarray(self._products.sums(covariance[:, 1:]) + covariance[:, :1])

    def covariance_of(self, places: np.ndarray) -> np.ndarray:
        root = self._root[places]
        steps = cross_products(self._turned(places).T, self._steps)
        return steps + self._dispersion * _FULL_RANK * root @ root.T

    def _squared_steps(self) -> np.ndarray:
        return cross_products(self._rows, self._steps)

    def _spread(self) -> np.ndarray:
        return cross_products(self._rows, self._squared_scores * self._units.inflation)

    def _pulls(self, places: np.ndarray | slice) -> np.ndarray:
        pulls = self._turned(places)
        pulls *= np.sqrt(self._information)
        return pulls.T


def jackknife_of(
    likelihood: Likelihood, params: np.ndarray, model_based: np.ndarray, penalised: bool
) -> Jackknife:
    """The quickest kind that applies."""
    units = likelihood.design.sample.units
    has_plain_rows = units.are_rows and len(units.stratum_sizes) == 1
    if isinstance(likelihood, GeneralisedLinear) and has_plain_rows and not penalised:
        return RowJackknife(likelihood, params, model_based)
    return UnitJackknife(likelihood, params, model_based, penalised)


def design_based(
    likelihood: Likelihood, params: np.ndarray, model_based: np.ndarray, penalised: bool
) -> tuple[np.ndarray, Sandwich]:
    """The jackknife covariance of an optimum, whose covariance in a simple sample is given."""
    if not len(params):
        sample = likelihood.design.sample
        most = _most_freedom(sample)
        return model_based, Sandwich(model_based, model_based, np.empty(0), most, sample.n_units)
    jackknife = jackknife_of(likelihood, params, model_based, penalised)
    return jackknife.covariance, jackknife.sandwich()


def design_effects(covariance: np.ndarray, model_based: np.ndarray) -> np.ndarray:
    """How many times the design raises the variance, along each principal direction."""
    whiten = np.linalg.inv(np.linalg.cholesky(model_based))
    return np.maximum(np.linalg.eigvalsh(whiten @ covariance @ whiten.T), 0)


def at_least(covariance: np.ndarray, least: np.ndarray) -> np.ndarray:
    """A covariance, raised to another in each principal direction in which it is the smaller."""
    effects, directions = eigh(covariance, least)
    root = least @ directions
    return np.asarray(root * np.maximum(effects, 1) @ root.T)


def rao_scott(
    gain: float,
    slopes: np.ndarray,
    covariance: np.ndarray,
    sandwich: Sandwich,
    spans: Sequence[np.ndarray],
) -> float:
    """The p-value of the slopes' gain in deviance, given design effects (Rao and Scott 1984).

    One extreme row or cluster can give one direction so large an effect that no gain in the others
    could count. Such a direction's effect and its share of the gain are scaled down alike.

    The effects' sum is known only as well as its parts are, so its degrees of freedom are
    Satterthwaite's, from those of each variable's slopes, which are `spans`.
    """
    effects, directions = eigh(covariance, sandwich.model_based)
    most = _MOST_OVER_USUAL * max(float(np.median(effects)), 1)
    kept, squares = most / effects.clip(most), (slopes @ directions) ** 2
    gain, effects = gain * np.average(kept, weights=squares + 1e-300), effects.clip(0, most)
    terms = effects.sum() ** 2 / (effects @ effects)
    parts = (sandwich.model_based @ directions * directions) @ effects
    noise = sum(parts[span].sum() ** 2 / sandwich.freedom[span].sum() for span in spans)
    freedom = min(effects.sum() ** 2 / noise, sandwich.design_freedom)
    return float(fdtrc(terms, freedom, gain / effects.sum()))


def hotelling(statistic: float, size: int, freedom: float) -> float:
    """The p-value of a Wald statistic whose covariance is estimated (Korn and Graubard 1990)."""
    spare = freedom - size + 1
    return float(fdtrc(size, spare, statistic * spare / (size * freedom)))


def _most_freedom(sample: Sample) -> float:
    return min(sample.freedom, max(sample.n_units - 1.0, 1.0))


def _spans(design: Design, n_params: int) -> list[slice]:
    """Each variable's parameters. A score card's column with one band has none."""
    starts = n_params - design.n_slopes + design.slope_starts
    return [slice(start, stop) for start, stop in pairwise(starts) if stop > start]


def _inverse_root(products: np.ndarray) -> np.ndarray:
    """What turns columns with these cross-products into the nearest orthonormal ones."""
    sizes, directions = np.linalg.eigh(products)
    sizes = np.maximum(sizes, 1e-12 * sizes[-1])
    return directions / np.sqrt(sizes) @ directions.T


def _effective_units(units: Units, parts: np.ndarray, spans: list[slice]) -> Iterator[float]:
    """How many equal units would estimate each variable's variance as well as these do.

    A treatment given in 3 of 40 hospitals rests on about 3 (Carter, Schnepel and Steigerwald 2017;
    for several coefficients, Pustejovsky and Tipton 2018). Each span of `parts` is orthonormal.
    """
    sizes, copies = np.bincount(units.of_row), units.copies
    if not units.are_rows:
        order = np.argsort(sizes, kind="stable")
        parts, sizes, copies = parts[_rows_of(units, order)], sizes[order], copies[order]
    first_rows = np.append(0, np.cumsum(sizes))
    alike = list(_runs_of_equals(sizes, 0, len(sizes), len(parts)))
    for span in spans:
        width, total = span.stop - span.start, 0.0
        for run in alike:
            own = parts[first_rows[run.start] : first_rows[run.stop], span]
            blocks = own.reshape(-1, sizes[run.start], width)
            total += copies[run] @ _trace_moments(blocks)
        yield float(width * (width + 1) / total)


def _trace_moments(blocks: np.ndarray) -> np.ndarray:
    """`tr(A)² + tr(A²)` for each `A = B'B`. `BB'` has the same traces, and may be smaller."""
    traces = np.einsum("urk,urk->u", blocks, blocks)
    if min(blocks.shape[1:]) == 1:
        return 2 * traces**2
    turned = blocks.transpose(0, 2, 1)
    products = blocks @ turned if blocks.shape[1] < blocks.shape[2] else turned @ blocks
    return traces**2 + np.einsum("uij,uij->u", products, products)


def _rows_of(units: Units, order: np.ndarray) -> np.ndarray:
    """The rows, unit by unit in some order."""
    return np.argsort(order.argsort()[units.of_row], kind="stable")


def _squared_steps(
    units: Units, weights: np.ndarray, parts: np.ndarray, deviations: np.ndarray, dispersion: float
) -> np.ndarray:
    """The sum of squared steps as each unit is left out and its stratum's others stand in."""
    identity, sizes, copies = np.eye(parts.shape[1]), np.bincount(units.of_row), units.copies
    n_strata = len(units.inflation)
    if n_strata > 1 or not units.are_rows:
        # In order of stratum and size, units alike in both are one block of rows.
        order = np.lexsort((sizes, units.strata))
        parts = parts[_rows_of(units, order)]
        sizes, copies, weights, deviations = (
            x[order] for x in (sizes, copies, weights, deviations)
        )
    first_rows = np.append(0, np.cumsum(sizes))
    first_units = np.append(0, np.cumsum(np.bincount(units.strata)))
    covariance = np.zeros_like(identity)
    for inflation, (first, end) in zip(units.inflation, pairwise(first_units), strict=True):
        turn = None  # the only stratum holds all the information, and needs none
        if n_strata > 1:
            own = parts[first_rows[first] : first_rows[end]]
            information = cross_products(own, copies[first:end].repeat(sizes[first:end]))
            root = np.linalg.cholesky(identity + (inflation - 1) * information)
            turn = np.sqrt(inflation) * np.linalg.inv(root)
        spread = np.zeros_like(identity)
        for run in _runs_of_equals(sizes, first, end, RUN_ROWS):
            own, scores = parts[first_rows[run.start] : first_rows[run.stop]], deviations[run]
            if turn is not None:
                own, scores = (turn @ own.T).T, (turn @ scores.T).T
            blocks = own.reshape(-1, sizes[run.start], len(identity))
            steps, unseen = _steps_without(blocks, scores, weights[run])
            steps *= np.sqrt(copies[run] / inflation)[:, None]
            spread += steps.T @ steps + dispersion * unseen
        covariance += spread if turn is None else turn.T @ spread @ turn
    return covariance


def _runs_of_equals(sizes: np.ndarray, first: int, end: int, most_rows: int) -> Iterator[slice]:
    """The units from `first` to `end` in runs of one size, of `most_rows` or else of one unit."""
    changes = first + 1 + np.flatnonzero(np.diff(sizes[first:end]))
    for start, stop in pairwise([first, *changes, end]):
        yield from runs(stop, start, max(most_rows // sizes[start], 1))


def _steps_without(
    blocks: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's step without each unit, from (units, rows, k) parts of the information.

    An effect that one unit alone shows has no residual, and so would seem to have no error. The
    second result is its variance at worst, if that unit's rows were all one observation.
    """
    n_rows, size = blocks.shape[1:]
    steps, unseen = scores.copy("K"), np.zeros((size, size))
    traces = np.einsum("urk,urk->u", blocks, blocks)
    heavy = traces > ALONE
    for unit in np.flatnonzero(heavy):
        reduced = blocks[unit] if n_rows <= size else np.linalg.qr(blocks[unit], mode="r")
        _, roots, directions = np.linalg.svd(reduced, full_matrices=False)
        alone = roots**2 > ALONE
        shared, leverage = directions[~alone], roots[~alone] ** 2
        steps[unit] += (leverage / (1 - leverage) * (shared @ scores[unit])) @ shared
        unseen += weights[unit] * directions[alone].T @ directions[alone]
    if n_rows == 1:
        rows, spare = blocks[:, 0], np.where(heavy, np.inf, 1 - traces)
        steps += rows * (np.einsum("uk,uk->u", rows, scores) / spare)[:, None]
        return steps, unseen
    blocks, scores = blocks[~heavy], scores[~heavy, :, None]
    turned = blocks.transpose(0, 2, 1)
    if n_rows >= size:
        steps[~heavy] = np.linalg.solve(np.eye(size) - turned @ blocks, scores)[..., 0]
    else:  # Woodbury's identity needs only a system the size of the unit.
        inner = np.linalg.solve(np.eye(n_rows) - blocks @ turned, blocks @ scores)
        steps[~heavy] += (turned @ inner)[..., 0]
    return steps, unseen
