"""Rows as arrays, ready for arithmetic."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample


class Dummies(NamedTuple):
    """Columns whose coding follows a reference level, from the `first` of their variable's.

    They are a factor of three or more levels, or else a factor's products with other columns.
    """

    variable: str
    first: int
    steps: np.ndarray  # from 0 to 1 in each dummy, in working coordinates
    is_interaction: bool


@dataclass(frozen=True, eq=False)
class Design:
    """Encoded rows that have an outcome.

    `x` is (rows, terms), column-major, filled and in the encoder's working coordinates; variable
    j owns its columns `starts[j]:starts[j + 1]`. `unfilled` is the design with its missing values,
    in the data's units, for multiple imputation. `filled` marks the rows in which each incomplete
    variable was missing.
    """

    x: np.ndarray
    sample: Sample
    outcome: Outcome
    variables: tuple[str, ...]
    starts: np.ndarray
    unfilled: np.ndarray | None = None
    factors: tuple[Dummies, ...] = ()
    filled: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def y(self) -> np.ndarray:
        return self.sample.y

    @property
    def time(self) -> np.ndarray | None:
        return self.sample.time

    @property
    def weights(self) -> np.ndarray:
        return self.sample.weights

    @property
    def positions(self) -> np.ndarray:
        return self.sample.positions

    @property
    def n_rows(self) -> int:
        return self.sample.n_rows

    @property
    def n_events(self) -> int | None:
        """The number of events, for outcomes that have them."""
        return self.sample.n_events if self.outcome.event else None

    @property
    def y_columns(self) -> np.ndarray:
        """The outcome as columns of numbers: unordered classes have a flag each, but the first."""
        if not self.outcome.is_unordered:
            return self.y[:, None]
        return (self.y[:, None] == np.arange(1, len(self.outcome.levels))).astype(float)

    @property
    def slope_starts(self) -> np.ndarray:
        """As `starts`, among a model's slopes: a column has one for each linear predictor."""
        return self.starts * self.outcome.n_linear

    @property
    def n_slopes(self) -> int:
        return self.x.shape[1] * self.outcome.n_linear

    def owner_of(self, column: int | np.integer) -> str:
        """The variable that a column of `x` belongs to."""
        return self.variables[self.starts.searchsorted(column, "right") - 1]

    def columns_of(self, variables: Iterable[str]) -> np.ndarray:
        """The columns of `x` that belong to some variables, in the design's order."""
        wanted = set(variables)
        is_wanted = [variable in wanted for variable in self.variables]
        return np.flatnonzero(np.repeat(is_wanted, np.diff(self.starts)))

    def keep(self, variables: Iterable[str]) -> "Design":
        """The same rows with only some variables."""
        wanted = set(variables)
        kept = [at for at, variable in enumerate(self.variables) if variable in wanted]
        return replace(
            self,
            x=self.x.T[self.columns_of(wanted)].T,
            variables=tuple(self.variables[at] for at in kept),
            starts=np.append(0, np.cumsum(np.diff(self.starts)[kept])),
            unfilled=None,
            factors=tuple(each for each in self.factors if each.variable in wanted),
            filled={name: rows for name, rows in self.filled.items() if name in wanted},
        )

    def with_columns(
        self, x: np.ndarray, variables: Iterable[str], sizes: Iterable[int]
    ) -> "Design":
        """The same rows with other variables, each of so many columns."""
        return Design(x, self.sample, self.outcome, tuple(variables), np.cumsum([0, *sizes]))

    def take(self, rows: np.ndarray, frequencies: np.ndarray | None = None) -> "Design":
        """Some rows, by number, with new frequencies if given."""
        return replace(
            self,
            x=self.x.T.take(rows, axis=1).T,
            sample=self.sample.take(rows, frequencies),
            unfilled=None if self.unfilled is None else self.unfilled[rows],
            filled={name: marks[rows] for name, marks in self.filled.items()},
        )

    def expanded(self, remedy: str = "Use a sample.") -> "Design":
        """Each repeat of a row as a row of its own."""
        rows = self.sample.repeats(remedy)
        return self.take(rows, np.ones(len(rows)))

    def arbitrary_slopes(self, rng: np.random.Generator) -> np.ndarray:
        """A random number for each column, which follows its variable's name and not its place."""
        terms = [at for name in sorted(self.variables) for at in self.columns_of([name])]
        slopes = np.empty(len(terms))
        slopes[terms] = rng.standard_normal(len(terms))
        return slopes

    def in_order_of_content(self) -> "Design":
        """The rows in an order, and their clusters under numbers, that their values alone decide.

        The key is a weighted sum. Unlike a hash, it follows neither units nor rounding.
        """
        about = self.sample.columns()
        del about["positions"]
        groups = [about.pop(name) for name in ("baselines", "strata", "clusters") if name in about]
        rng = np.random.default_rng(0)
        key = self.x @ self.arbitrary_slopes(rng)
        for values in about.values():
            key += rng.standard_normal() / (np.abs(values).max() or 1) * values
        for codes in map(_as_first_met, groups):  # a group is known by its rows, not by its code
            key += np.sin(np.bincount(codes, np.sin(key)))[codes]
        rows = self.take(np.argsort(key))
        if rows.sample.clusters is None:
            return rows
        clusters = _as_first_met(rows.sample.clusters)
        return replace(rows, sample=replace(rows.sample, clusters=clusters))

    def collapse(self) -> "Design":
        """Merge identical rows into frequencies, which makes tables of flags and factors tiny."""
        return self._merged(self._twins)

    def collapse_by(self, columns: Iterable[np.ndarray]) -> "Design":
        """As `collapse`, by the columns that `x` was made from. A far outlier blurs `x` itself."""
        return self._merged(self._twins_in(columns))

    def summed(self) -> "Design":
        """Merge identical rows even across clusters, strata and survey weights.

        Sums, losses and coefficients stay the same. No sampling error can be had from the result.
        """
        if self.sample.is_simple:
            return self.collapse()
        rows = replace(self.sample, sampling_weights=None, clusters=None, strata=None)
        plain = replace(self, sample=rows)
        twins = plain._twins
        merged = plain._merged(twins)
        if self.sample.sampling_weights is None:
            return merged
        means = np.bincount(twins, self.weights) / merged.sample.frequencies
        return replace(merged, sample=replace(merged.sample, sampling_weights=means))

    def _merged(self, twins: np.ndarray) -> "Design":
        if twins.max(initial=-1) + 1 == len(twins):
            return self
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(twins), prepend=-1))
        return self.take(firsts, np.bincount(twins, self.sample.frequencies))

    @cached_property
    def _twins(self) -> np.ndarray:
        return self._twins_in(self.x.T)

    def _twins_in(self, columns: Iterable[np.ndarray]) -> np.ndarray:
        """A number for each row that identical ones share, from 0 in order of appearance."""
        about = self.sample.columns()
        del about["positions"], about["frequencies"]
        return _as_first_met(_row_hashes([*about.values(), *columns]))


def is_two_valued(x: np.ndarray) -> np.ndarray:
    """For each column, whether it has two values at most. None may be missing."""
    return np.asarray(((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0))


def _as_first_met(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values)[0]


def _row_hashes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """A 64-bit hash of each row's bits: 5 million rows collide once in a million tables."""
    key = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        key ^= np.ascontiguousarray(column, dtype=float).view(np.uint64)
        for _ in range(2):
            key ^= key >> np.uint64(32)
            key *= np.uint64(0x9E3779B97F4A7C15)
    return key
