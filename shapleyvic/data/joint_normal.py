"""The most probable mean and covariance of standardised columns that have missing values.

EM all but stands still where the rows tell little, as about a level in which a column was never
measured. So the model is taken as a chain of regressions: each incomplete column on the full ones
and on those that lack fewer values. If missing values are nested, as under dropout, each can be
solved on its own rows (Anderson 1957). Otherwise that is the start, and L-BFGS does the rest.

A `chain` is (incomplete columns, 1 + columns). Times a row of `[1, z]`, it gives that row's
residuals over their SDs.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from shapleyvic.data.patterns import Gaps
from shapleyvic.data.secants import Secants

_RIDGE = 0.5  # rows' worth of noise in each column, which keeps repeated columns invertible
# The least share of noise in an incomplete column. A rule that holds exactly in the recorded rows
# would otherwise be kept in the others at any price, such as a dummy filled in as 30.
_LEAST_NOISE = 0.003
_CONVERGED = 1e-8  # the fall in deviance that the next step promises
_MOST_STEPS = 5000  # a guard: the priors bound the curvature, and real tables take under 400
_MOST_HALVINGS = 30
_STEPS_PER_CURVATURE = 15
_REMEMBERED = 20
_MOST_CURVATURE_CELLS = 8_000_000  # 64 MB; beyond that, neighbouring regressions share their rows


def most_probable(
    rows: np.ndarray, whole: np.ndarray, shares_noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From unweighted incomplete `rows` of `[1, z]`, and the cross-products of the other rows.

    `shares_noise` marks the pairs of columns whose noise correlates as they do, and on its diagonal
    the columns that have the least share of noise.
    """
    absent = np.isnan(rows)
    has_gaps, at_mean = absent.any(axis=0), np.where(absent, 0, rows)
    products = whole + at_mean.T @ at_mean
    total = products[0, 0]
    ridge = np.pad(_noise(products[1:, 1:], total, has_gaps[1:], shares_noise), (1, 0))
    moments = (products + ridge) / total
    if has_gaps.any():
        # One row's worth of the table filled with means settles what the rows leave open.
        settled = whole + ridge + products / total
        shares = np.round(rows[:, 0] ** 2 @ absent / total, 9)  # Rounding must not part ties.
        order = np.lexsort([shares, has_gaps])
        block = np.ix_(order, order)
        chain = _maximum(_Posterior(rows[:, order], settled[block]))
        moments[block] = _moments(chain, moments[block])
    mean = moments[0, 1:]
    return mean, moments[1:, 1:] - np.outer(mean, mean)


def _noise(
    products: np.ndarray, total: float, has_gaps: np.ndarray, shares_noise: np.ndarray
) -> np.ndarray:
    """Its cross-products. Independent noise in each dummy would drown a rare reference level."""
    lengths = np.sqrt(np.diag(products))
    lengths[lengths == 0] = 1
    correlations = products / lengths / lengths[:, None]
    np.fill_diagonal(correlations, 1)
    correlations *= shares_noise & has_gaps & has_gaps[:, None]
    return _RIDGE * np.eye(len(lengths)) + max(_LEAST_NOISE * total - _RIDGE, 0) * correlations


class _Point(NamedTuple):
    chain: np.ndarray
    deviance: float
    score: np.ndarray
    filled: np.ndarray  # (rows, incomplete columns)


class _Link(NamedTuple):
    """Regressions that rest on the same rows."""

    places: slice  # in the chain
    whiten: np.ndarray  # the inverse of Cholesky's factor of those rows' cross-products
    weight: float


class _Posterior:
    """Of a chain, given `rows` with their emptiest columns last, and `settled` cross-products."""

    def __init__(self, rows: np.ndarray, settled: np.ndarray) -> None:
        self.n_full = n_full = int(np.isnan(rows).any(axis=0).argmax())
        self._known, self._gappy = (np.ascontiguousarray(x) for x in np.hsplit(rows, [n_full]))
        self._absent = np.isnan(self._gappy)
        self._gaps = Gaps(self._absent)
        self._gappy[self._absent] = 0
        self._settled, self._weights = settled, rows[:, 0] ** 2
        self._total = settled[0, 0] + self._weights.sum()
        size = self._gappy.shape[1]
        self._is_free = np.tri(size, n_full + size, n_full, dtype=bool)
        self._own = np.arange(size), n_full + np.arange(size)  # each regression's own column
        # A row bears on the regressions as far as its last recorded column.
        reach = (~self._absent * np.arange(1, size + 1)).max(axis=1)
        ends = np.union1d(reach[reach > 0], size)
        self._ends = ends[:: -(1 + len(ends) * settled.size // _MOST_CURVATURE_CELLS)]
        self._reach = reach

    def start(self) -> _Point:
        """The regressions with the gaps at their means, and then at what those expect."""
        chain, filled = np.eye(*self._is_free.shape, self.n_full), self._gappy
        for _ in range(2):
            links = self.links(chain, filled)
            chain = np.vstack([x.whiten[self.n_full :][x.places] * x.weight**0.5 for x in links])
            filled = (point := self.at(chain)).filled
        return point

    def is_possible(self, chain: np.ndarray) -> bool:
        return bool((chain[self._own] > 0).all())

    def at(self, chain: np.ndarray) -> _Point:
        """The deviance, and the score as that of the expected complete rows (Fisher's identity)."""
        across, within = np.hsplit(chain, [self.n_full])
        expected = self._known @ (_lower_inverse(within) @ -across).T
        filled = self._gappy - expected
        uncertainty, log_spread = self._gaps.fill(filled, within.T @ within, self._weights)
        residuals, of_settled = filled @ within.T, chain @ self._settled
        filled += expected
        squares = np.vdot(residuals, residuals) + np.vdot(of_settled, chain)
        deviance = squares - log_spread - 2 * self._total * np.log(chain[self._own]).sum()
        of_rows = [residuals.T @ self._known, residuals.T @ filled + within @ uncertainty]
        score = -(of_settled + np.hstack(of_rows)) * self._is_free
        score[self._own] += self._total / chain[self._own]
        return _Point(chain, float(deviance), score, filled)

    def links(self, chain: np.ndarray, filled: np.ndarray) -> list[_Link]:
        """What the curvature would be if the gaps within each row's reach were recorded."""
        products, links = self._settled.copy(), []
        variances = 1 / (chain[:, self.n_full :] ** 2).sum(axis=0)  # given all other columns
        own = self._own[1]
        for end, first in zip(self._ends, [*self._ends[1:], 0], strict=True):
            joining = (first < self._reach) & (self._reach <= end)
            rows = np.hstack([self._known[joining], filled[joining]])
            products += rows.T @ rows
            products[own, own] += self._weights[joining] @ self._absent[joining] * variances
            whiten = _lower_inverse(np.linalg.cholesky(products))
            links.append(_Link(slice(first, end), whiten, products[0, 0]))
        return links[::-1]

    def newton_step(self, links: list[_Link], score: np.ndarray) -> np.ndarray:
        """Each regression's, as if the others stood still."""
        score = score.reshape(self._is_free.shape)
        whitened = np.vstack([score[x.places] @ x.whiten.T for x in links]) * self._is_free
        whitened[self._own] /= 2  # The logarithm of the SD curves as much again.
        return np.vstack([whitened[x.places] @ x.whiten for x in links]).ravel()


def _maximum(posterior: _Posterior) -> np.ndarray:
    point, secants = posterior.start(), Secants(_REMEMBERED)
    for count in range(_MOST_STEPS):
        if count % _STEPS_PER_CURVATURE == 0:
            solve = partial(posterior.newton_step, posterior.links(point.chain, point.filled))
        step = secants.step(point.chain.ravel(), point.score.ravel(), solve)
        if step @ point.score.ravel() < _CONVERGED:
            break
        step = step.reshape(point.chain.shape)
        chains = (point.chain + step / 2**halvings for halvings in range(_MOST_HALVINGS))
        trials = map(posterior.at, filter(posterior.is_possible, chains))
        if (better := next((x for x in trials if x.deviance < point.deviance), None)) is None:
            break  # Only rounding is left.
        point = better
    return point.chain


def _moments(chain: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The mean products of all of `[1, z]`, given `moments` that hold for the full columns."""
    n_full = chain.shape[1] - len(chain)
    spread, of_full = _lower_inverse(chain[:, n_full:]), moments[:n_full, :n_full]
    slopes = spread @ -chain[:, :n_full]
    across = slopes @ of_full
    within = across @ slopes.T + spread @ spread.T
    return np.block([[of_full, across.T], [across, (within + within.T) / 2]])


def _lower_inverse(lower: np.ndarray) -> np.ndarray:
    return np.asarray(dtrtri(lower, lower=True)[0])
