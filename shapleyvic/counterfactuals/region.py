"""The rows that one patient may move to."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapleyvic.counterfactuals.space import Space
from shapleyvic.evolution import crossover, mutate
from shapleyvic.notes import Note


@dataclass(frozen=True, eq=False)
class Region:
    """Each variable keeps its `own` value or, if `free`, moves to between `lower` and `upper`.

    A variable in `choices` moves only to one of those values. Any other moves to a whole step, and
    at least as far as `below` or `above`. The user gave the direction of those that are `directed`.
    Of those that are `unguided`, no rule says which way is good. `notes` are about the patient's
    own values.
    """

    space: Space
    own: np.ndarray
    free: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    below: np.ndarray
    above: np.ndarray
    choices: dict[int, np.ndarray]
    directed: np.ndarray
    unguided: np.ndarray
    notes: tuple[Note, ...]

    def tidied(self) -> "Region":
        """The region whose ends are allowed values, and whose free variables can all move."""
        own = self.own
        lower = np.where(self.lower > self.below, np.fmax(self.lower, self.above), self.lower)
        upper = np.where(self.upper < self.above, np.fmin(self.upper, self.below), self.upper)
        free = self.free & (lower <= upper) & ((lower != own) | (upper != own))
        choices = {}
        for j, values in self.choices.items():
            inside = values[(values >= lower[j]) & (values <= upper[j])]
            free[j] &= (inside != own[j]).any()
            if free[j]:
                choices[j] = inside
        lower, upper = np.where(free, lower, own), np.where(free, upper, own)
        return replace(self, free=free, lower=lower, upper=upper, choices=choices)

    def fixing(self, variables: list[int]) -> "Region":
        free = self.free.copy()
        free[variables] = False
        return replace(self, free=free)

    def options(self, j: int) -> np.ndarray:
        """Every value that variable `j` may change to, in rising order."""
        if j in self.choices:
            return self.choices[j]
        first, last = self._ends_in_steps[j]
        values = self.space.from_steps(np.arange(first, last + 1), j)
        return values[(values <= self.below[j]) | (values >= self.above[j])]

    @cached_property
    def _ends_in_steps(self) -> list[list[float]]:
        return np.rint(self.space.to_steps(np.array([self.lower, self.upper]))).T.tolist()

    def changed(self, points: np.ndarray) -> np.ndarray:
        return np.abs(points - self.own) > 0

    def distance(self, points: np.ndarray) -> np.ndarray:
        return self.space.effort(points, self.own).sum(axis=-1)

    def cost(self, points: np.ndarray, sparse: bool) -> np.ndarray:
        """Distance or, if `sparse`, the number of changes with distance to break ties."""
        distance = self.distance(points)
        return self.changed(points).sum(axis=-1) + distance / (1 + distance) if sparse else distance

    def snap(self, points: np.ndarray) -> np.ndarray:
        """The allowed rows that are nearest to these. A missing value becomes the patient's own."""
        space = self.space
        moved = space.from_steps(np.rint(space.to_steps(points)))
        moved = np.minimum(np.maximum(moved, self.lower), self.upper)
        trifling = (moved > self.below) & (moved < self.above)
        moved = np.where(trifling, np.where(points < self.own, self.below, self.above), moved)
        for j, choices in self.choices.items():
            moved[:, j] = choices[np.searchsorted((choices[1:] + choices[:-1]) / 2, points[:, j])]
        nearer = np.abs(moved - points) < np.minimum(np.abs(self.own - points), space.cap / 2)
        return np.where(self.free & nearer, moved, self.own)

    def allows(self, points: np.ndarray) -> np.ndarray:
        """Whether each row meets every constraint."""
        slack = 1e-6 * np.abs(points)  # For real rows that were once stored in single precision.
        inside = (points >= self.lower - slack) & (points <= self.upper + slack)
        inside &= (points <= self.below) | (points >= self.above)
        inside &= (self.space.step < 1) | (points == np.rint(points))
        for j, choices in self.choices.items():
            inside[:, j] = (points[:, j, None] == choices).any(axis=1)
        kept = (points == self.own) | (np.isnan(points) & np.isnan(self.own))
        return (kept | (self.free & inside)).all(axis=1)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Rows with a random value in every free variable, to be snapped; a fifth are extremes."""
        position = np.clip(rng.uniform(-0.125, 1.125, (n, len(self.own))), 0, 1)
        points = self.lower + position * (self.upper - self.lower)
        for j, choices in self.choices.items():
            points[:, j] = choices[rng.integers(len(choices), size=n)]
        return np.where(self.free, points, self.own)

    def thin(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Undo some of each row's changes: few in some rows, most in others."""
        return np.where(rng.random(points.shape) < rng.random((len(points), 1)), points, self.own)

    def breed(
        self, mothers: np.ndarray, fathers: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Allowed children. Beside the usual operators, a change may be undone or drawn afresh."""
        rate = 1 / max(self.free.sum(), 2)
        children = crossover(mothers, fathers, rng, unordered=self.space.nominal)
        ends = np.fmin(self.lower, self.own), np.fmax(self.upper, self.own)
        children = mutate(children, *ends, rng, rate)
        luck = rng.random(children.shape)
        children = np.where(luck < 0.2 * rate, self.draw(len(children), rng), children)
        return self.snap(np.where(luck > 1 - 0.3 * rate, self.own, children))
