"""Blocks of design columns: a number, a factor's dummies, a spline's basis or an interaction."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from shapleyvic.data import expressions
from shapleyvic.data.expressions import Tree
from shapleyvic.errors import DataError


@dataclass(frozen=True)
class Part:
    """One side of an interaction, or a whole main effect.

    A factor has `levels`, of which the first `skipped` get no dummy.
    """

    text: str
    tree: Tree
    levels: tuple[str, ...] | None = None
    skipped: int = 1

    @property
    def variable(self) -> str:
        """The name that it is explained under: its column's, if it computes with only one."""
        sources = expressions.columns_in(self.tree)
        return sources[0] if len(sources) == 1 and self.tree[0] != "missing" else self.text

    def evaluate(self, columns: Mapping[str, np.ndarray]) -> tuple[list[str], list[np.ndarray]]:
        """The names and values of the part's columns; NaN where an input is missing."""
        try:
            values = np.asarray(expressions.evaluate(self.tree, columns), dtype=float)
        except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise DataError(
                f"{self.text} cannot be computed: {error}. Change the formula."
            ) from error
        if self.levels is not None:
            absent = values * 0
            dummies = list(enumerate(self.levels))[self.skipped :]
            names = [f"{self.text}[{level}]" for _, level in dummies]
            return names, [absent + (values == code) for code, _ in dummies]
        if self.tree[0] == "call":
            self._check_finite(values, columns)
        if values.ndim == 1:
            return [self.text], [values]
        return [f"{self.text}[{at + 1}]" for at in range(values.shape[1])], list(values.T)

    def _check_finite(self, values: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        if (defined := np.abs(values) < 1e100).all():
            return
        sources = expressions.columns_in(self.tree)
        present = expressions.evaluate(["missing", *sources], columns) == 0
        if not defined[present].all():
            raise DataError(
                f"{self.text} is undefined or infinite for some values of {', '.join(sources)}. "
                "Correct them, or shift the column, as in log(x + 1)."
            )


@dataclass(frozen=True)
class Choice:
    """What the test of a shape must allow for, because the same rows chose it.

    Its p-value is multiplied by `multiplicity`. `hidden` counts the coefficients that were fitted
    to give a monotone curve its form, beyond the one that it keeps.
    """

    multiplicity: float
    hidden: int = 0


@dataclass(frozen=True)
class Shaping:
    """Which shapes the rows may choose; `sv.analyze` explains both keywords."""

    shapes: str = "linear"
    monotone: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Block:
    """The products of some parts' columns. `dropped` are those that repeat other columns.

    A curve or a pair that the rows chose has a `choice`.
    """

    variable: str
    parts: tuple[Part, ...]
    dropped: tuple[int, ...] = ()
    choice: Choice | None = None

    @classmethod
    def line(cls, variable: str, column: str) -> "Block":
        """A number as it stands."""
        return cls(variable, (Part(column, ["column", column]),))

    @property
    def has_basis(self) -> bool:
        """Whether its coefficients are a spline's, which mean nothing one by one."""
        return any(expressions.is_basis(part.tree) for part in self.parts)

    @property
    def sources(self) -> list[str]:
        """The table columns that the block reads."""
        names = (name for part in self.parts for name in expressions.columns_in(part.tree))
        return list(dict.fromkeys(names))

    @property
    def is_flag(self) -> bool:
        """Whether the block marks missing values."""
        return bool(self.parts[0].tree[0] == "missing")

    def is_within(self, other: "Block") -> bool:
        """Whether this is a main effect or lower-order term of the other's interaction."""
        # By columns and not by text: a spline of age is the main effect of age:sex.
        own, others = (
            {tuple(expressions.columns_in(p.tree)) for p in b.parts} for b in (self, other)
        )
        return own < others and not self.is_flag

    def evaluate(self, columns: Mapping[str, np.ndarray]) -> tuple[list[str], list[np.ndarray]]:
        """The names and values of the block's terms."""
        names, values = self.parts[0].evaluate(columns)
        for part in self.parts[1:]:
            more_names, more_values = part.evaluate(columns)
            names = [":".join(pair) for pair in product(names, more_names)]
            values = [left * right for left, right in product(values, more_values)]
        kept = [at for at in range(len(names)) if at not in self.dropped]
        return [names[at] for at in kept], [values[at] for at in kept]


def sources_of(blocks: Iterable[Block]) -> list[str]:
    """The table columns that some blocks read, in order."""
    return list(dict.fromkeys(name for block in blocks for name in block.sources))


def by_variable(blocks: list[Block]) -> list[Block]:
    """The blocks, with those of each variable side by side."""
    order = list(dict.fromkeys(block.variable for block in blocks))
    return sorted(blocks, key=lambda block: order.index(block.variable))
