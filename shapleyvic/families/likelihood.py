"""A family's likelihood on some rows, and the penalties that keep its maximum finite."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from shapleyvic.data.design import Design, is_two_valued
from shapleyvic.data.tiles import cross_products, runs
from shapleyvic.families.products import Products

_TILE_CELLS = 32_768  # a tile of linear predictors stays in the processor's cache
_FEW_MODELS = 8  # whose sums on all rows take little room
_MANY_COLUMNS = 128  # with fewer, many models' sums are sooner found with the zeros than without
PRIOR_SD = 2.5  # of an effect on the scale of log odds, log hazards or log rates


class Likelihood(ABC):
    """One family's likelihood on one design.

    Parameters are the family's leading terms (an intercept, cut points or none), then the
    slopes of the design's columns. Deviances are −2 log-likelihood up to a constant.
    """

    # Whether only the mean is modelled, so that even a simple sample needs a sandwich covariance.
    is_quasi: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False  # and so costs nothing more on more rows

    def __init__(self, design: Design, n_leading: int) -> None:
        self.design, self.n_leading = design, n_leading

    @cached_property
    def products(self) -> Products:
        """The weighted cross-products of the design."""
        return Products(self.design.x)

    @cached_property
    def weights(self) -> np.ndarray:
        """The design's, in the one form for which the loops over rows are compiled."""
        return np.array(self.design.weights, float)

    @property
    def needs_sandwich(self) -> bool:
        """Whether the inverse information would misstate the sampling error."""
        return self.is_quasi or not self.design.sample.is_simple

    @abstractmethod
    def null_leading(self) -> np.ndarray:
        """The leading terms of the model without predictors."""

    @abstractmethod
    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score and the information matrix."""

    def score(self, params: np.ndarray) -> np.ndarray:
        """The score alone, which most families can give much sooner."""
        return self.derivatives(params)[0]

    def scores(self, params: np.ndarray) -> np.ndarray:
        """The score of each row of `params`."""
        return np.array([self.score(model) for model in params])

    @abstractmethod
    def row_scores(self, params: np.ndarray) -> np.ndarray:
        """(rows, parameters): each row's part of the score, before its weight.

        The rows are those of `self.design`, which may be in another order than the caller's.
        """

    @abstractmethod
    def information_root(self, params: np.ndarray) -> np.ndarray:
        """(rows, parameters): a row's part of the information is about its row here, squared.

        As with `row_scores`, that is before its weight. It gives the leverages that correct a
        sandwich covariance. A row with several linear predictors may have a run of rows here.
        """

    @abstractmethod
    def deviances(self, params: np.ndarray) -> np.ndarray:
        """The deviance of each row of `params`; not finite for an impossible model."""

    def residual_deviance(self, params: np.ndarray) -> float:
        """The deviance from a perfect fit, of which ε is a share."""
        return float(self.deviances(params[None])[0])

    def dispersion(self, params: np.ndarray) -> float:
        """What to divide differences in deviance by before they meet a χ², at the optimum."""
        return 1.0

    def minus_two_log_likelihood(self, deviance: float, dispersion: float) -> float:
        """The fit's term in AIC and BIC, given the dispersion of the largest model compared."""
        return deviance / dispersion

    def reach(self, covariance: np.ndarray) -> float:
        """How fast the curvature can fall: at most by `exp(−reach)` over one standard error.

        Infinite where no bound is known. Selection then fits every candidate.
        """
        return np.inf

    def borrow(self, other: Self, places: np.ndarray) -> None:  # noqa: B027
        """Spare what work it can, given each column's place in another on the same rows, or −1."""

    def penalised(self) -> "Penalised":
        """The likelihood to use where this one has no finite maximum."""
        return Ridge(self)

    def tiles(
        self, params: np.ndarray, n_leading: int | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of rows, each with its (models, rows) sums of the slopes' terms."""
        slopes = params[:, self.n_leading if n_leading is None else n_leading :]
        if len(params) == 1 or (len(params) <= _FEW_MODELS and self.products.sparse):
            yield slice(None), self.products.sums(slopes)
            return
        step = max(256, _TILE_CELLS // len(params))
        tiles = runs(len(self.design.y), length=step)
        if self.products.sparse and slopes.shape[1] >= _MANY_COLUMNS:
            yield from zip(tiles, self.products.sparse.sums_in(tiles, slopes), strict=True)
        else:
            yield from ((rows, slopes @ self.design.x[rows].T) for rows in tiles)


class Penalised(ABC):
    """A likelihood with a penalty that keeps every coefficient finite."""

    name: ClassVar[str]
    is_concave: ClassVar[bool] = True  # and so has one maximum, and no saddle

    def __init__(self, plain: Likelihood) -> None:
        self.plain = plain

    @abstractmethod
    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The penalised score, and the matrix for Newton's step."""

    def score(self, params: np.ndarray) -> np.ndarray:
        """The penalised score alone."""
        return self.derivatives(params)[0]

    @abstractmethod
    def deviances(self, params: np.ndarray) -> np.ndarray:
        """The penalised deviance of each row of `params`."""

    def information(self, params: np.ndarray) -> np.ndarray:
        """The inverse of the estimate's covariance."""
        return self.derivatives(params)[1]


class NormalPrior(Penalised):
    """A normal prior on the slopes, centred on no effect."""

    def __init__(self, plain: Likelihood, precision: np.ndarray) -> None:
        """`precision` is the inverse of the slopes' covariance."""
        super().__init__(plain)
        self.precision = np.pad(precision, (plain.n_leading, 0))

    def derivatives(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, information = self.plain.derivatives(params)
        return score - self.precision @ params, information + self.precision

    def score(self, params: np.ndarray) -> np.ndarray:
        return np.asarray(self.plain.score(params) - self.precision @ params)

    def deviances(self, params: np.ndarray) -> np.ndarray:
        return self.plain.deviances(params) + (params @ self.precision * params).sum(axis=1)


class Ridge(NormalPrior):
    """A weak normal prior, on two SDs of a number or the difference between any two levels.

    That of an interaction with a factor is on two SDs of its whole effect, net of the main effects.
    """

    name = "a weak normal prior"

    def __init__(self, plain: Likelihood) -> None:
        design = plain.design
        x, shares = design.x, design.weights / design.weights.sum()
        unit = np.where(is_two_valued(x), np.ptp(x, axis=0), 2 * np.sqrt(shares @ x**2))
        precision = np.diag(unit**2)
        for variable, first, steps, is_interaction in design.factors:
            own = design.columns_of([variable])[first : first + len(steps)]
            if is_interaction:
                precision[np.ix_(own, own)] = 2**2 * cross_products(x[:, own], shares)
            else:
                precision[np.ix_(own, own)] = between_any(len(steps)) * np.outer(steps, steps)
        by_slope = np.kron(precision, between_any(design.outcome.n_linear))
        super().__init__(plain, by_slope / PRIOR_SD**2)


def between_any(n_contrasts: int) -> np.ndarray:
    """The precision of contrasts with a reference, if any two levels differ with a variance of 1.

    Under it, it does not matter which level or class is the reference.
    """
    return 2 * (np.eye(n_contrasts) - 1 / (n_contrasts + 1))
