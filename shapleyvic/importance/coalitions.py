"""What the estimator asks of a game."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np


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
