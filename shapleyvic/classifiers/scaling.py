"""From a training's values to the complete, scaled inputs of the fuzzy rules."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapleyvic.classifiers.memberships import FuzzyInputs
from shapleyvic.classifiers.training import TrainingSet
from shapleyvic.data import limits
from shapleyvic.data.schema import Input, Schema
from shapleyvic.data.spellings import label_of


@dataclass(frozen=True)
class Scaled:
    """One input's linear terms: a number itself, or a flag for each level seen in training.

    `seen` holds a factor's codes, or the two values of a number that has only two; such a number
    has a set for each value, as a factor does. A missing value counts as the mean of each term.
    """

    source: Input
    seen: np.ndarray | None
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, source: Input, values: np.ndarray) -> "Scaled | None":
        """None for a column that does not vary."""
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(distinct) < 2:
            return None
        if source.levels:
            # One scale for all levels, so that the penalty holds a rare level's effect back.
            shares = counts / counts.sum()
            return cls(source, distinct, shares, np.full(len(shares), np.sqrt(1 - shares @ shares)))
        mean, scale = np.nanmean(values, keepdims=True), np.nanstd(values, keepdims=True)
        return cls(source, distinct if len(distinct) == 2 else None, mean, scale)

    @property
    def categories(self) -> list[str]:
        """The names of the sets of a factor or a two-valued number."""
        levels, seen = self.source.levels, () if self.seen is None else self.seen
        return [levels[int(value)] if levels else label_of(value) for value in seen]

    @property
    def term_names(self) -> list[str]:
        name = self.source.name
        return [f"{name}[{level}]" for level in self.categories] if self.source.levels else [name]

    def terms(self, values: np.ndarray) -> np.ndarray:
        """Terms × rows in the data's units, NaN where the value is missing or a new level."""
        if self.seen is None or not self.source.levels:
            return values[None]
        flags = values == self.seen[:, None]
        return np.where(flags.any(axis=0), flags, np.nan)


class Scaling:
    """The inputs that vary, numbers before categories as in the grid."""

    def __init__(self, inputs: Sequence[Scaled]) -> None:
        self.inputs = sorted(inputs, key=lambda scaled: scaled.seen is not None)
        self.schema = Schema(tuple(scaled.source for scaled in self.inputs))
        self.term_names = [name for scaled in self.inputs for name in scaled.term_names]
        self.mean = np.concatenate([[], *(scaled.mean for scaled in self.inputs)])
        self.scale = np.concatenate([[], *(scaled.scale for scaled in self.inputs)])

    @classmethod
    def learn(cls, training: TrainingSet) -> "Scaling":
        found = cls(list(filter(None, map(Scaled.learn, training.schema.inputs, training.values))))
        n_terms, remedy = len(found.mean), "Use fewer rows or columns, or merge levels."
        limits.check_size(n_terms, limits.MAX_TERMS, "terms", remedy)
        limits.check_size(n_terms * len(training.grades), limits.MAX_CELLS, "cells", remedy)
        return found

    def take(self, inputs: np.ndarray) -> "Scaling":
        return Scaling([self.inputs[at] for at in inputs])

    def rows(self, values: np.ndarray) -> FuzzyInputs:
        n_rows = values.shape[1]
        numbers, categories, linear = [], [], [np.ones((1, n_rows))]
        for scaled, column in zip(self.inputs, values, strict=True):
            terms, mean = scaled.terms(column), scaled.mean[:, None]
            terms = np.where(np.isnan(terms), mean, terms)
            linear.append((terms - mean) / scaled.scale[:, None])
            if scaled.seen is None:
                numbers.append(linear[-1][0])
            elif scaled.source.levels:
                categories.append(terms)
            else:
                upper = np.interp(terms[0], scaled.seen, [0, 1])
                categories.append(np.array([1 - upper, upper]))
        stacked = np.reshape(numbers, (len(numbers), n_rows))
        return FuzzyInputs(stacked, tuple(categories), np.vstack(linear).T)
