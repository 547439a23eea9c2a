"""The scales on which measures are averaged and bounded, and 95% limits from their resamples."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from shapleyvic.validation.measuring import Measures

RANKING = frozenset({"auc", "concordance"})
SHARES_EXPLAINED = frozenset({"r_squared", "deviance_explained"})


class Estimates(NamedTuple):
    """A vector of measures, with its 95% limits."""

    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class _Transform(NamedTuple):
    forward: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]


# One extreme prediction can make a share explained −1,000. On its own scale, that resample would
# settle the mean, and push the upper limit to a perfect 1.
_LOG_OF_LOSS_LEFT = _Transform(
    lambda share: -np.log((1 - share).clip(np.finfo(float).eps)), lambda log: -np.expm1(-log)
)
# A share of pairs varies less as it nears 1. The angle evens that out, and is finite at 1 itself.
_ANGLE = _Transform(
    lambda share: np.arcsin(np.sqrt(share.clip(0, 1))),
    lambda angle: np.sin(angle.clip(0, np.pi / 2)) ** 2,
)
_LOG = _Transform(lambda size: np.log(size.clip(0)), np.exp)
_TRANSFORMS = {
    **dict.fromkeys(SHARES_EXPLAINED, _LOG_OF_LOSS_LEFT),
    **dict.fromkeys(RANKING, _ANGLE),
    "rmse": _LOG,
    "observed_over_expected": _LOG,
}


@dataclass(frozen=True, eq=False)
class Scale:
    """The transforms of some metrics, by their places in a vector of measures."""

    transforms: dict[int, _Transform]

    @classmethod
    def of(cls, measures: Measures, names: Collection[str]) -> Self:
        """The scale that transforms only these metrics."""
        return cls(
            {at: _TRANSFORMS[name] for at, name in enumerate(measures.names) if name in names}
        )

    @classmethod
    def for_limits(cls, measures: Measures, plain: Collection[str] = ()) -> Self:
        """Where each metric's spread depends least on its value, but for the `plain` ones."""
        names = _TRANSFORMS.keys() - set(plain)
        # A resample with few events can have none, and so no log of its ratio. A count's intercept
        # is that log, so the two get matching limits.
        if not measures.outcome.is_count:
            names -= {"observed_over_expected"}
        return cls.of(measures, names)

    def forward(self, vectors: np.ndarray) -> np.ndarray:
        return self._changed(vectors, {at: each.forward for at, each in self.transforms.items()})

    def back(self, vectors: np.ndarray) -> np.ndarray:
        return self._changed(vectors, {at: each.back for at, each in self.transforms.items()})

    def around(self, estimate: np.ndarray, below: np.ndarray, above: np.ndarray) -> Estimates:
        """An estimate with its limits, from margins that are on this scale."""
        centre = self.forward(estimate)
        # The way there and back rounds, which must not leave the estimate outside.
        lower = np.minimum(self.back(centre - below), estimate)
        return Estimates(estimate, lower, np.maximum(self.back(centre + above), estimate))

    @staticmethod
    def _changed(
        vectors: np.ndarray, changes: dict[int, Callable[[np.ndarray], np.ndarray]]
    ) -> np.ndarray:
        changed = vectors.copy()
        with np.errstate(divide="ignore", over="ignore"):
            for at, change in changes.items():
                changed[..., at] = change(vectors[..., at])
        return changed


def defined_mean(values: np.ndarray) -> np.ndarray:
    """Down the rows, of the values that are defined."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.nanmean(np.where(np.isfinite(values), values, np.nan), axis=0))


def margins(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 95% margins below and above, from each column's spread over resamples.

    A skewed column's long side gets the SD of that side alone. The short side keeps the whole SD,
    since a sample's skew often comes from one patient, and says little of the other side.
    """
    whole, below, above = spreads(values)
    count = np.isfinite(values).sum(axis=0)
    # Student's t, since the SD is itself estimated from the resamples.
    critical = np.where(count >= len(values) / 2, stdtrit(count - 1, 0.975), np.nan)
    return critical * np.maximum(below, whole), critical * np.maximum(above, whole)


def spreads(values: np.ndarray) -> list[np.ndarray]:
    """Each column's SD: of all its defined values, of those below their mean, and of the rest."""
    is_defined = np.isfinite(values)
    with np.errstate(all="ignore"):
        errors = np.where(is_defined, values, np.nan) - defined_mean(values)
        return [
            np.sqrt(np.where(side, errors**2, 0).sum(axis=0) / np.maximum(side.sum(axis=0) - 1, 1))
            for side in (is_defined, errors <= 0, errors >= 0)
        ]
