"""First-order Takagi-Sugeno rules on a grid, fitted by least squares without listing the rules.

Rule r fires with `w_r(x) = Π_j μ_j,r_j(x)`, and the output is `Σ_r w_r(x) (shared + own_r)·[1, x]`.
Under a ridge penalty, `own_r = Σ_a α_a w_r(z_a) [1, z_a]` over anchor rows z, so the sum over all
rules is the kernel `(1 + x·z) Π_j Σ_m μ_jm(x) μ_jm(z)`. Penalising `own` alone pulls every rule
towards one linear model and not towards zero, which matters when rules outnumber rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular

from shapleyvic.classifiers.memberships import FuzzyInputs, Grid

_BLOCK_ROWS = 1024
_SHARED_PENALTIES = (1.0, 10.0, 100.0)
_OWN_PENALTIES = tuple(np.logspace(-2, 3, 11))

Penalties = tuple[float, float]


def blocks(n_rows: int) -> Iterator[slice]:
    """Runs of rows short enough that a rows × anchors matrix stays small."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, n_rows, _BLOCK_ROWS))


@dataclass(frozen=True)
class Anchors:
    """The rows of which the rules' outputs are made: frozen memberships, and `[1, z]`.

    Both are scaled so that the kernel's diagonal is near one, however many inputs there are.
    """

    memberships: list[np.ndarray]
    linear: np.ndarray

    @classmethod
    def at(cls, rows: FuzzyInputs, grid: Grid) -> "Anchors":
        memberships = [m / (m**2).sum(axis=0).mean() for m in grid.memberships(rows)]
        return cls(memberships, rows.linear / (rows.linear**2).sum(axis=1).mean())

    def kernel(self, rows: FuzzyInputs, grid: Grid, first_input: int = 0) -> np.ndarray:
        """Rows × anchors, leaving out the memberships of the inputs before `first_input`."""
        kernel = rows.linear @ self.linear.T
        pairs = list(zip(grid.memberships(rows), self.memberships, strict=True))
        for of_rows, of_anchors in pairs[first_input:]:
            kernel *= of_rows.T @ of_anchors
        return kernel


@dataclass(frozen=True)
class RuleBase:
    """Every rule of a grid, with its output."""

    grid: Grid
    anchors: Anchors
    shared: np.ndarray
    alpha: np.ndarray

    def output(self, rows: FuzzyInputs) -> np.ndarray:
        own = [self.anchors.kernel(rows[b], self.grid) @ self.alpha for b in blocks(len(rows))]
        return rows.linear @ self.shared + np.concatenate([np.empty(0), *own])

    def consequent(self, rule: np.ndarray) -> np.ndarray:
        """The coefficients of `[1, x]` in the rule that takes set `rule[j]` of input j."""
        degrees = [m[chosen] for m, chosen in zip(self.anchors.memberships, rule, strict=True)]
        return self.shared + (self.alpha * np.prod(degrees, axis=0)) @ self.anchors.linear


class LeastSquares:
    """The ridge regression for the rules' outputs on one grid, held as its normal equations.

    With every row an anchor it is exact. With fewer it is the best fit among outputs made of
    those anchors (Nyström's method), and memory does not grow with the rows.
    """

    def __init__(
        self, grid: Grid, rows: FuzzyInputs, target: np.ndarray, candidates: FuzzyInputs
    ) -> None:
        self.grid = grid
        # A pivoted Cholesky factor drops the anchors that others already span.
        anchors = Anchors.at(candidates, grid)
        factor, order, rank, _ = lapack.dpstrf(anchors.kernel(candidates, grid), tol=1e-9)
        kept = order[:rank] - 1
        self.anchors = Anchors([m[:, kept] for m in anchors.memberships], anchors.linear[kept])
        self._whiten = solve_triangular(factor[:rank, :rank], np.eye(rank))
        self._n_rows, self._n_shared = rows.linear.shape
        self._squares = target @ target
        self._gram = np.zeros((self._n_shared + rank,) * 2)
        self._moments = np.zeros(self._n_shared + rank)
        for block in blocks(len(rows)):
            features = self._features(rows[block])
            self._gram += features.T @ features
            self._moments += target[block] @ features

    def _features(self, rows: FuzzyInputs) -> np.ndarray:
        return np.hstack([rows.linear, self.anchors.kernel(rows, self.grid) @ self._whiten])

    def _factor(self, penalties: Penalties) -> tuple[tuple[np.ndarray, bool], np.ndarray]:
        ridge = np.repeat(penalties, [self._n_shared, len(self._whiten)])
        return cho_factor(self._gram + np.diag(ridge), check_finite=False), ridge

    def _split(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shared, own = np.split(coefficients, [self._n_shared], axis=-1)
        return shared, own @ self._whiten.T

    def evidence(self, penalties: Penalties) -> float:
        """The log marginal likelihood of the target, up to a constant."""
        factor, ridge = self._factor(penalties)
        residual = self._squares - self._moments @ cho_solve(factor, self._moments)
        complexity = 2 * np.log(np.diag(factor[0])).sum() - np.log(ridge).sum()
        return -0.5 * float(self._n_rows * np.log(residual) + complexity)

    def best_penalties(self) -> Penalties:
        return max(product(_SHARED_PENALTIES, _OWN_PENALTIES), key=self.evidence)

    def solve(self, penalties: Penalties) -> RuleBase:
        coefficients = cho_solve(self._factor(penalties)[0], self._moments)
        return RuleBase(self.grid, self.anchors, *self._split(coefficients))

    def solve_without_each(
        self, penalties: Penalties, rows: FuzzyInputs, target: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each of these training rows, `shared` and `alpha` as if fitted without that row."""
        factor, _ = self._factor(penalties)
        features = self._features(rows)
        coefficients, pull = cho_solve(factor, self._moments), cho_solve(factor, features.T).T
        residual = (target - features @ coefficients) / (1 - (pull * features).sum(axis=1))
        return self._split(coefficients - pull * residual[:, None])
