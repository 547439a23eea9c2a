"""Running sums of samples of marginal contributions."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Sums:
    """Sums over the samples, each (models, variables)."""

    counts: np.ndarray
    estimates: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, samples: np.ndarray, counts: np.ndarray) -> "Sums":
        """From (models, samples): `counts` for each variable in turn."""
        sums, firsts = np.zeros((2, len(samples), len(counts))), counts.cumsum() - counts
        sums[..., counts > 0] = np.add.reduceat([samples, samples**2], firsts[counts > 0], axis=2)
        return cls(np.tile(counts, (len(samples), 1)), *sums)

    @classmethod
    def of_permutations(cls, samples: np.ndarray) -> "Sums":
        """From (models, permutations, variables)."""
        sums = samples.sum(axis=1)
        return cls(np.full(sums.shape, samples.shape[1]), sums, (samples**2).sum(axis=1))

    def __add__(self, more: "Sums") -> "Sums":
        return Sums(
            self.counts + more.counts, self.estimates + more.estimates, self.squares + more.squares
        )

    def __getitem__(self, models: slice) -> "Sums":
        return Sums(self.counts[models], self.estimates[models], self.squares[models])

    def pooled(self) -> "Sums":
        """As the samples of one model."""
        return Sums(*(each.sum(axis=0) for each in (self.counts, self.estimates, self.squares)))

    @property
    def values(self) -> np.ndarray:
        """The Shapley estimates."""
        return self.estimates / self.counts

    @property
    def variance(self) -> np.ndarray:
        """The variance of the estimates, or 0 where there is only one."""
        n = self.counts
        return np.maximum(self.squares - n * self.values**2, 0) / (n * (n - 1)).clip(1)
