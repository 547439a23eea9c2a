"""What the estimator asks of a game, and the parts that the games without a grid share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from shapleyvic.compiled import jit_in_place

_BITS_OF_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))


class Game(ABC):
    """Some models, with their (models, slopes) `slopes`, on the explanation rows."""

    slopes: np.ndarray

    @property
    @abstractmethod
    def starts(self) -> np.ndarray:
        """Variable j owns the slopes `starts[j]:starts[j + 1]`."""

    @property
    @abstractmethod
    def column_variances(self) -> np.ndarray:
        """The weighted variance of each slope's column."""

    @property
    @abstractmethod
    def step_cost(self) -> int:
        """The work of one coalition, in rows' worth."""

    @abstractmethod
    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The losses of coalitions and, if `per_row`, the mean square of each step between two.

        `members` (models, coalitions, variables) is a C-ordered array of booleans. The losses are
        (models, coalitions, 2): a coalition's, and its complement's, less any term that the two
        share. It is quickest to step through coalitions that differ in one variable.
        """

    def coarser_grids(self) -> Iterator["Shortcut"]:
        """Ways to play the game on a grid with wider cells, the cheapest first."""
        return iter(())

    def sketch(self) -> "Shortcut | None":
        """A way to play a much cheaper game that rises and falls with this one, if any."""
        return None

    @property
    def n_variables(self) -> int:
        return len(self.starts) - 1

    @property
    def strengths(self) -> np.ndarray:
        """The size of each variable's effect, over all the models."""
        return np.sqrt(self.by_variable((self.slopes**2).mean(axis=0)))

    def by_variable(self, products: np.ndarray) -> np.ndarray:
        """Products of slopes as each variable's (co)variance, were its columns uncorrelated."""
        return np.add.reduceat(products * self.column_variances, self.starts[:-1], axis=-1)


# Makes the game of any (models, parameters).
LayOut = Callable[[np.ndarray], Game]
# Makes a cheaper game of a game, or of another with the same rows.
Shortcut = Callable[[Game], Game]


@jit_in_place
def vector_exp(x: float) -> float:
    """Taylor's series at x / 256, squared eight times. Unlike `math.exp`, it vectorises."""
    t = x / 256
    value = 1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320)))
    value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * value))))
    for _ in range(8):
        value *= value
    return value


@jit_in_place
def vector_log(x: float) -> float:
    """The logarithm of a normal positive number, to 1e-12. Unlike `math.log`, it vectorises."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    near_one = np.int64(bits - (exponent << 52)).view(np.float64)
    t = (near_one - 1) / (near_one + 1)
    u = t * t
    series = 1 + u * (1 / 3 + u * (1 / 5 + u * (1 / 7 + u * (1 / 9 + u * (1 / 11 + u / 13)))))
    return np.int32(exponent) * math.log(2) + 2 * t * series
