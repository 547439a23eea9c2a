"""A weighted sum of games, whose Shapley values are the same sum of theirs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shapleyvic.importance.coalitions import Game, Shortcut


@dataclass(frozen=True, eq=False)
class Combination(Game):
    """The same models' games, by their weights, and any in which variables have `added` values."""

    parts: dict[float, Game]
    added: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "slopes", self._first.slopes)

    @property
    def _first(self) -> Game:
        return next(iter(self.parts.values()))

    @property
    def starts(self) -> np.ndarray:
        return self._first.starts

    @property
    def column_variances(self) -> np.ndarray:
        return self._first.column_variances

    @property
    def step_cost(self) -> int:
        return sum(game.step_cost for game in self.parts.values())

    def coarser_grids(self) -> Iterator[Shortcut]:
        return (partial(_in_each_part, shortcut) for shortcut in self._first.coarser_grids())

    def sketch(self) -> Shortcut | None:
        shortcut = self._first.sketch() if len(self.parts) == 1 else None
        return shortcut and partial(_in_each_part, shortcut)

    def walk(
        self, models: slice, members: np.ndarray, per_row: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        losses = np.zeros((*members.shape[:2], 2))
        for weight, game in self.parts.items():
            losses += weight * game.walk(models, members)[0]
        if self.added is not None:
            sides = np.stack([members, ~members], axis=2)
            losses -= np.einsum("mcsv,mv->mcs", sides, self.added[models])
        return losses, np.empty((len(losses), 0, 2))


def _in_each_part(shortcut: Shortcut, game: Game) -> Combination:
    assert isinstance(game, Combination)
    return replace(game, parts={weight: shortcut(part) for weight, part in game.parts.items()})
