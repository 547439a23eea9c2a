"""Sampling error under clusters, survey weights and strata: the sandwich and its jackknife.

The plain sandwich is too small where some units carry much of the information, as with few
clusters or uneven weights. So the covariance is the jackknife's, which leaves out one unit at a
time, with one Newton step in place of each refit (Mancl and DeRouen 2001; Bell and McCaffrey 2002).

Arithmetic runs in whitened coordinates, in which the information matrix is the identity.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import fdtrc

from shapleyvic.data.design import Design
from shapleyvic.data.units import Units, sum_by
from shapleyvic.families.likelihood import Likelihood

# A unit with this share of the information on an effect leaves no other to compare it with.
_ALONE = 0.99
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


def design_based(
    likelihood: Likelihood, params: np.ndarray, model_based: np.ndarray, penalised: bool
) -> tuple[np.ndarray, Sandwich]:
    """The jackknife covariance of an optimum, whose covariance in a simple sample is given."""
    sample, dispersion = likelihood.design.sample, likelihood.dispersion(params)
    units, most = sample.units, min(sample.freedom, max(sample.n_units - 1.0, 1.0))
    freedom = np.full(len(params), most)
    if not len(params):
        return model_based, Sandwich(model_based, model_based, freedom, most, sample.n_units)
    root = np.linalg.cholesky(model_based / dispersion)
    scores = likelihood.row_scores(params) @ root
    deviations, linearised = units.deviations(scores), root @ units.covariance(scores) @ root.T
    # Each row's part of the information is the square of its row here, or of several in a run.
    parts = likelihood.information_root(params) @ root
    owners = np.arange(len(scores)).repeat(len(parts) // len(scores))
    weights = np.bincount(units.of_row, units.row_weights)
    units = replace(units, of_row=units.of_row[owners], row_weights=units.row_weights[owners])
    parts = _orthonormal(parts * np.sqrt(units.row_weights)[:, None], units.copies[units.of_row])
    if not likelihood.n_leading:
        # A baseline hazard is no parameter, yet it follows each unit as an intercept would.
        deviations /= np.maximum(1 - weights / sample.weights.sum(), 0.5)[:, None]
    covariance = _jackknife(units, weights, parts, deviations, dispersion)
    # Under separation the residuals vanish, and with them the sandwich.
    least = dispersion * (1.0 if penalised else _FULL_RANK)
    sizes, directions = np.linalg.eigh(covariance)
    covariance = directions * np.maximum(sizes, least) @ directions.T
    if sample.sampling_weights is not None:  # a row adds to the variance by its weight's square
        parts *= np.sqrt(sample.sampling_weights)[owners, None]
    for span in _spans(likelihood.design, len(params)):
        effective = _effective_units(units, parts @ root[span].T)
        freedom[span] *= min(effective / sample.n_units, 1)
    sandwich = Sandwich(model_based, linearised, freedom, most, sample.n_units)
    return root @ covariance @ root.T, sandwich


def design_effects(covariance: np.ndarray, model_based: np.ndarray) -> np.ndarray:
    """How many times the design raises the variance, along each principal direction."""
    whiten = np.linalg.inv(np.linalg.cholesky(model_based))
    return np.maximum(np.linalg.eigvalsh(whiten @ covariance @ whiten.T), 0)


def rao_scott(gain: float, effects: np.ndarray, freedom: float) -> float:
    """The p-value of a gain in deviance, given its design effects (Rao and Scott 1984)."""
    terms = effects.sum() ** 2 / (effects @ effects)
    return float(fdtrc(terms, freedom, gain / effects.sum()))


def hotelling(statistic: float, size: int, freedom: float) -> float:
    """The p-value of a Wald statistic whose covariance is estimated (Korn and Graubard 1990)."""
    spare = freedom - size + 1
    return float(fdtrc(size, spare, statistic * spare / (size * freedom)))


def _spans(design: Design, n_params: int) -> list[np.ndarray]:
    """Each variable's parameters. A score card's column with one band has none."""
    spans = (
        np.arange(*ends) for ends in pairwise(n_params - design.n_slopes + design.slope_starts)
    )
    return [span for span in spans if len(span)]


def _orthonormal(columns: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """The nearest columns whose products, with each row `copies` times, are the identity."""
    sizes, directions = np.linalg.eigh((columns.T * copies) @ columns)
    sizes = np.maximum(sizes, 1e-12 * sizes[-1])
    return columns @ (directions / np.sqrt(sizes) @ directions.T)


def _effective_units(units: Units, parts: np.ndarray) -> float:
    """How many equal units would estimate a variable's variance as well as these do.

    A treatment given in 3 of 40 hospitals rests on about 3 (Carter, Schnepel and Steigerwald 2017;
    for several coefficients, Pustejovsky and Tipton 2018).
    """
    parts, size = _orthonormal(parts, units.copies[units.of_row]), parts.shape[1]
    traces = np.bincount(units.of_row, np.einsum("ij,ij->i", parts, parts))
    squares = traces**2
    if size > 1 and len(traces) < len(parts):
        blocks = (sum_by(units.of_row, column, parts) for column in parts.T)
        squares = np.sum([np.einsum("ij,ij->i", block, block) for block in blocks], axis=0)
    return float(size * (size + 1) / (units.copies @ (squares + traces**2)))


def _jackknife(
    units: Units, weights: np.ndarray, parts: np.ndarray, deviations: np.ndarray, dispersion: float
) -> np.ndarray:
    """The sum of squared steps as each unit is left out and its stratum's others stand in."""
    identity = np.eye(parts.shape[1])
    covariance = np.zeros_like(identity)
    sizes = np.bincount(units.of_row)
    # In order of stratum and size, units alike in both are one block of rows.
    order = np.lexsort((sizes, units.strata))
    rows = np.argsort(order.argsort()[units.of_row], kind="stable")
    unit_ends = np.cumsum(np.bincount(units.strata))[:-1]
    row_ends = np.cumsum(np.bincount(units.strata, sizes)).astype(int)[:-1]
    strata = zip(units.inflation, np.split(order, unit_ends), np.split(rows, row_ends), strict=True)
    for inflation, members, own_rows in strata:
        own = parts[own_rows]
        information = (own.T * units.copies[units.of_row[own_rows]]) @ own
        whiten = np.linalg.inv(np.linalg.cholesky(identity + (inflation - 1) * information))
        own = own @ (np.sqrt(inflation) * whiten.T)
        steps, unseen, start = deviations[members] @ whiten.T, np.zeros_like(identity), 0
        for size, first, count in zip(
            *np.unique(sizes[members], return_index=True, return_counts=True), strict=True
        ):
            blocks = own[start : start + size * count].reshape(count, size, -1)
            at, start = slice(first, first + count), start + size * count
            steps[at], alone = _steps_without(blocks, steps[at], weights[members[at]])
            unseen += alone
        spread = (steps.T * units.copies[members]) @ steps + dispersion * unseen
        covariance += inflation * whiten.T @ spread @ whiten
    return covariance


def _steps_without(
    blocks: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's step without each unit, from (units, rows, k) parts of the information.

    An effect that one unit alone shows has no residual, and so would seem to have no error. The
    second result is its variance at worst, if that unit's rows were all one observation.
    """
    n_rows, size = blocks.shape[1:]
    steps, unseen = scores.copy(), np.zeros((size, size))
    traces = np.einsum("urk,urk->u", blocks, blocks)
    heavy = traces > _ALONE
    for unit in np.flatnonzero(heavy):
        reduced = blocks[unit] if n_rows <= size else np.linalg.qr(blocks[unit], mode="r")
        _, roots, directions = np.linalg.svd(reduced, full_matrices=False)
        alone = roots**2 > _ALONE
        shared, leverage = directions[~alone], roots[~alone] ** 2
        steps[unit] += (leverage / (1 - leverage) * (shared @ scores[unit])) @ shared
        unseen += weights[unit] * directions[alone].T @ directions[alone]
    if n_rows == 1:
        rows, spare = blocks[:, 0], np.where(heavy, np.inf, 1 - traces)
        return steps + rows * (np.einsum("uk,uk->u", rows, scores) / spare)[:, None], unseen
    blocks, scores = blocks[~heavy], scores[~heavy, :, None]
    turned = blocks.transpose(0, 2, 1)
    if n_rows >= size:
        steps[~heavy] = np.linalg.solve(np.eye(size) - turned @ blocks, scores)[..., 0]
    else:  # Woodbury's identity needs only a system the size of the unit.
        inner = np.linalg.solve(np.eye(n_rows) - blocks @ turned, blocks @ scores)
        steps[~heavy] += (turned @ inner)[..., 0]
    return steps, unseen
