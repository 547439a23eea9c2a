"""The polynomials of a whole game or, where that needs many coalitions, those of two parts.

One part is the game's sketch (`sketch.py`), which is cheap. The other is the rest, which is quiet.
All that is chosen here is a rule of thumb for speed: the test of the error stays the same.
"""

from dataclasses import dataclass
from functools import reduce
from math import ceil, sqrt
from operator import add

import numpy as np

from shapleyvic.importance.coalitions import Game, LayOut
from shapleyvic.importance.pilot import PILOT_COALITIONS, Pilot, Split, pilot_steps
from shapleyvic.importance.polynomial import draw_coalitions, fit_values
from shapleyvic.importance.precision import Estimate
from shapleyvic.importance.products import likely_products
from shapleyvic.importance.rounds import Rounds
from shapleyvic.importance.walks import worths


@dataclass(frozen=True)
class Growth:
    """The limits to one round's growth, and the power of it by which the variance falls."""

    least: float
    most: float
    fall: float

    def factor(self, cut: float) -> float:
        """For a variance `cut` times as small."""
        return min(max(cut ** (1 / self.fall), self.least), self.most)


# With 16, a run's error scatters by a sixth at most. A sketch's coalitions cost little more than
# their fits, so it has fewer streams, no mean model, and longer strides.
_STREAMS, _MEAN_STREAM, _PILOT_STREAM, _SKETCH_STREAMS = range(16), 16, 17, range(18, 22)
_ROUGH_STREAM = 22
GROWTH = Growth(least=1.25, most=2.0, fall=2.0)  # new terms can cut the variance abruptly
_SKETCH_GROWTH = Growth(least=1.5, most=4.0, fall=1.5)
_FIRST_PER_VARIABLE, _LEAST_COALITIONS = 4, 48
_LEAST_MODELS_FOR_MEAN = 64  # with fewer, the mean model costs what it saves
_FOR_MEAN_MODEL = 0.3  # of the allowance, margin included
_MEAN_STEP_PRICE = 3  # in others' steps, since it has a fit to itself
_WORTH_GROWING = 0.1  # of the variance, beside a part that is at its limit
_SAVED_BY_CHOICE = 0.2  # of the steps, by the pilot's products
_SPLIT_IN_STEPS = 60_000  # what a sketch's first round and the second start cost


def first_count(n_variables: int) -> int:
    """The fewest coalitions to which the polynomial is fitted."""
    return max(_LEAST_COALITIONS, _FIRST_PER_VARIABLE * n_variables)


def sketched_values(sketch: Game, noise: np.ndarray, seed: int) -> np.ndarray:
    """Rough ones. All models take the same coalitions, so even the errors are smooth among them."""
    members = draw_coalitions(noise, 2 * first_count(len(noise)), seed, _ROUGH_STREAM)
    (worth,) = worths(sketch, [slice(0, len(sketch.slopes))], [members])
    return fit_values(members, worth, likely_products(noise), noise).values


class Fits:
    """After their first round. `noise` is each variable's, on any scale.

    Where a method takes `weights`, they turn (models, variables) variances into loads.
    """

    def __init__(self, lay_out: LayOut, params: np.ndarray, noise: np.ndarray, seed: int) -> None:
        for_mean = _MEAN_STREAM if len(params) >= _LEAST_MODELS_FOR_MEAN else None
        self.real = Rounds(lay_out, params, noise, likely_products(noise), seed, _STREAMS, for_mean)
        self.real.grow(first_count(len(noise)))
        self._parts, self._prices, self._growths = [self.real], [1.0], [GROWTH]
        self._pilot: Pilot | None = None

    def found(self) -> Estimate:
        return reduce(add, (part.found() for part in self._parts))

    @property
    def costs(self) -> np.ndarray:
        """For each part, the whole game's steps for each model that would double its count."""
        return np.multiply(self._prices, [part.count * part.active.mean() for part in self._parts])

    @property
    def spent(self) -> float:
        return float(np.dot(self._prices, [part.spent for part in self._parts]))

    @property
    def can_grow(self) -> bool:
        return any(part.can_grow for part in self._parts)

    def keep(self, models: np.ndarray | bool) -> None:
        """Give further coalitions to none but these."""
        for part in self._parts:
            part.active &= models

    def grow_mean_model(self, own: np.ndarray, shared: np.ndarray) -> bool:
        """Double its coalitions if it pays, given these two parts of the `excess`, and say so."""
        if not (count := self.real.mean_count):
            return False
        # A small share of the allowance costs about its square, as a share of all the work.
        allowed = min(sqrt(_MEAN_STEP_PRICE * count / self.spent), _FOR_MEAN_MODEL)
        # While the models' own error is far too large, their loadings and spread are unsure.
        if is_heavy := shared.max() > allowed * max(1, own.max()):
            self.real.grow_mean_model()
        return is_heavy

    def grow(self, factor: float, weights: np.ndarray, ranges: np.ndarray) -> None:
        """Take a step towards the variance that `factor` times the coalitions would leave."""
        if len(self._parts) == 1 and (split := self._consult_pilot(factor, ranges)):
            return self._split(split)
        loads = np.array([_load(weights, part.variances) for part in self._parts])
        can_grow = [part.can_grow for part in self._parts]
        if (own := loads * can_grow).sum() < _WORTH_GROWING * loads.sum():
            return self.keep(False)
        # The least work leaves each part a variance in proportion to √(variance × cost).
        aims = np.sqrt(own * self.costs) + np.finfo(float).tiny
        cuts = factor**GROWTH.fall * own / aims * aims.sum() / (own.sum() or 1)
        cuts = np.where(can_grow, cuts, -1)
        for part, growth, cut in zip(self._parts, self._growths, cuts, strict=True):
            if cut == cuts.max() or cut > growth.least:
                part.grow(ceil(part.count * growth.factor(cut)))
        return None

    def _consult_pilot(self, factor: float, ranges: np.ndarray) -> Split | None:
        """Take its products, and return its split, each once the work ahead would repay it."""
        real = self.real
        steps = self.costs[0] * len(real.params)
        if not self._pilot and _SAVED_BY_CHOICE * factor * steps > pilot_steps(len(real.params)):
            self._pilot = Pilot(real, ranges, _PILOT_STREAM)
            real.products = self._pilot.products
        ahead = (factor - 1) * steps
        split = self._pilot.split if self._pilot and ahead > _SPLIT_IN_STEPS else None
        return split if split and (1 - split.cost) * ahead > _SPLIT_IN_STEPS else None

    def _split(self, split: Split) -> None:
        # The models that are done keep their values in the whole game.
        whole, sketch = self.real, self.real.for_game(split.sketch, _SKETCH_STREAMS)
        self.real = whole.hand_over(split.sketch, split.rest)
        sketch.grow(max(whole.count, PILOT_COALITIONS))
        self._parts += [self.real, sketch]
        self._prices += [1 + split.price, split.price]
        self._growths += [GROWTH, _SKETCH_GROWTH]


def _load(weights: np.ndarray, variances: np.ndarray | int) -> float:
    """That of the worst variable."""
    return float((weights * variances).mean(axis=0).max())
