"""A few models on many coalitions, which show how to spend less on the rest.

They play a stream that no later fit sees, so that no choice made here flatters an error.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from shapleyvic.importance.coalitions import Game, LayOut, Shortcut
from shapleyvic.importance.combination import Combination
from shapleyvic.importance.polynomial import draw_coalitions, fit_values
from shapleyvic.importance.products import best_products
from shapleyvic.importance.rounds import Rounds
from shapleyvic.importance.walks import worths

PILOT_COALITIONS, _MODELS = 1280, 16  # more add little
_CHOICE_IN_STEPS = 15_000
_FIT_ROWS = 50  # a model's part in the fit, for each coalition, in rows' worth
_TINY = 1e-300  # a polynomial may fit a game exactly


@dataclass(frozen=True, eq=False)
class Split:
    """A game as a `multiple` of its sketch, and the rest.

    A step of the sketch has this relative `price`, and the two together this relative `cost`.
    """

    lay_out: LayOut
    shortcut: Shortcut
    multiple: float
    price: float
    cost: float

    def sketch(self, params: np.ndarray) -> Game:
        return Combination({self.multiple: self.shortcut(self.lay_out(params))})

    def rest(self, params: np.ndarray) -> Game:
        game = self.lay_out(params)
        return Combination({1: game, -self.multiple: self.shortcut(game)})


def pilot_steps(n_models: int) -> int:
    """What a pilot and its products cost."""
    return PILOT_COALITIONS * min(n_models, _MODELS) + _CHOICE_IN_STEPS


class Pilot:
    """The first of some `models` that are still active, whose values have these `ranges`."""

    def __init__(self, models: Rounds, ranges: np.ndarray, stream: int) -> None:
        some = np.flatnonzero(models.active)[:_MODELS]
        self._lay_out, self._noise, self._ranges = models.lay_out, models.noise, ranges[some, None]
        self._game = models.lay_out(models.params[some])
        self._members = draw_coalitions(models.noise, PILOT_COALITIONS, models.seed, stream)
        self._worths = self._played(self._game)
        self.products = best_products(self._noise, self._members, self._worths)

    def _played(self, game: Game) -> np.ndarray:
        return worths(game, [slice(0, len(game.slopes))], [self._members])[0] / self._ranges

    @cached_property
    def split(self) -> Split | None:
        """With the multiple that leaves the least noise; None without a sketch that takes any."""
        if (shortcut := self._game.sketch()) is None:
            return None
        sketch = shortcut(self._game)
        sketched = self._played(sketch)
        games = np.vstack([self._worths, sketched, self._worths - sketched])
        variances = fit_values(self._members, games, self.products, self._noise).variances
        whole, own, apart = variances.reshape(3, -1).sum(axis=1) + _TINY
        multiple = (whole + own - apart) / 2 / own
        if not multiple > 0:
            return None
        price = (sketch.step_cost + _FIT_ROWS) / self._game.step_cost
        taken = multiple**2 * own / whole
        # Each takes coalitions in proportion to its SD, over the root of its price.
        cost = (sqrt(max(1 - taken, 0) * (1 + price)) + sqrt(taken * price)) ** 2
        return Split(self._lay_out, shortcut, multiple, price, cost)
