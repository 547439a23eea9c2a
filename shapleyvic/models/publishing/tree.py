"""The few kinds of node from which every equation is made, and their values."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from shapleyvic.data.expressions import comparison
from shapleyvic.data.spellings import label_of


@dataclass(frozen=True, eq=False)
class Field:
    """A column to enter: a number, or the position of a label in `levels`. A blank is NaN.

    A level that is None has too few patients to name, and cannot be entered. `usual` is a number's
    range in the training rows or, if it `is_binary`, its two values.
    """

    name: str
    levels: tuple[str | None, ...] | None = None
    may_be_blank: bool = False
    usual: tuple[float, float] | None = None
    is_binary: bool = False

    @property
    def choices(self) -> dict[float, str] | None:
        """Each value with its text, if the field is chosen from a list."""
        if self.levels is not None:
            return {at: level for at, level in enumerate(self.levels) if level}
        if self.is_binary and self.usual and self.usual[0] < self.usual[1]:
            return {value: label_of(value) for value in self.usual}
        return None


@dataclass(frozen=True, eq=False)
class Sum:
    """A constant, plus nodes times their weights."""

    constant: float
    terms: tuple[tuple[float, "Node"], ...]


@dataclass(frozen=True, eq=False)
class Call:
    """One of the `OPERATIONS`."""

    operation: str
    arguments: tuple["Node", ...]


@dataclass(frozen=True, eq=False)
class Named:
    """A value that is computed once. A reader sees `shown`, if given, in place of its workings.

    Without a `name`, the reader sees it written out wherever it is used.
    """

    name: str | None
    value: "Node"
    shown: "Node | None" = None


Node = float | Field | Sum | Call | Named


# A comparison gives 1 or 0. All but "blank", and the branch that "if" skips, pass a blank on.
OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    "*": lambda *factors: reduce(np.multiply, factors), "/": np.divide, "^": np.float_power,
    "exp": np.exp, "ln": np.log, "sqrt": np.sqrt, "abs": np.abs,
    "min": np.minimum, "max": np.maximum,
    "<": comparison(np.less), "<=": comparison(np.less_equal), "=": comparison(np.equal),
    ">": comparison(np.greater), ">=": comparison(np.greater_equal), "<>": comparison(np.not_equal),
    "blank": lambda value: np.isnan(value).astype(float),
    "if": lambda test, then, other: np.where(test == 1, then, np.where(test == 0, other, np.nan)),
}  # fmt: skip
COMPARISONS = ("<", "<=", "=", ">", ">=", "<>")
UNKNOWN = float("nan")


def call(operation: str, *arguments: Node) -> Node:
    """An operation, done at once if it is on constants."""
    if operation in OPERATIONS and all(isinstance(each, float) for each in arguments):
        with np.errstate(all="ignore"):
            return float(OPERATIONS[operation](*arguments))
    return 0.0 if operation == "*" and 0.0 in arguments else Call(operation, arguments)


def weighted(terms: Iterable[tuple[float, Node]], constant: float = 0.0) -> Node:
    """A sum, with inner sums multiplied out and like terms gathered."""
    weights: dict[Node, float] = {}
    for weight, node in terms:
        inner = Sum(node, ()) if isinstance(node, float) else node
        inner = inner if isinstance(inner, Sum) else Sum(0.0, ((1.0, inner),))
        constant += weight * inner.constant
        for factor, term in inner.terms:
            weights[term] = weights.get(term, 0.0) + float(weight * factor)
    kept = tuple((weight, node) for node, weight in weights.items() if weight)
    if len(kept) == 1 and kept[0][0] == 1 and not constant:
        return kept[0][1]
    return Sum(float(constant), kept) if kept else float(constant)


def line(node: Node, slope: float = 1.0, constant: float = 0.0) -> Node:
    """`constant + slope × node`."""
    return weighted([(slope, node)], constant)


def total(nodes: Iterable[Node]) -> Node:
    """A plain sum."""
    return weighted((1.0, node) for node in nodes)


def children(node: Node) -> tuple[Node, ...]:
    """The nodes that one is computed from."""
    match node:
        case Sum(terms=terms):
            return tuple(term for _, term in terms)
        case Call(arguments=arguments):
            return arguments
        case Named(value=value):
            return (value,)
    return ()


def stages(roots: Iterable[Node]) -> list[list[Named]]:
    """The named values below some nodes, in groups that each need only the groups before."""
    depths: dict[Node, int] = {}
    pending = list(roots)
    while pending:  # Not by recursion, since filling many blanks makes a long chain.
        below = children(node := pending[-1])
        if waiting := [child for child in below if child not in depths]:
            pending += reversed(waiting)
        else:
            deepest = max((depths[child] for child in below), default=0)
            depths[pending.pop()] = deepest + isinstance(node, Named)
    found: list[list[Named]] = [[] for _ in range(max(depths.values(), default=0))]
    for node, depth in depths.items():
        if isinstance(node, Named):
            found[depth - 1].append(node)
    return found


def evaluate(root: Node, given: Mapping[Node, np.ndarray | float]) -> np.ndarray:
    """A node's values, from those of its fields or of any nodes on the way."""
    known = dict(given)

    def value(node: Node) -> np.ndarray | float:
        if isinstance(node, float):
            return node
        if node not in known:
            match node:
                case Sum(constant, terms):
                    known[node] = sum((weight * value(term) for weight, term in terms), constant)
                case Call(operation, arguments):
                    known[node] = OPERATIONS[operation](*map(value, arguments))
                case Named(value=inner):
                    known[node] = value(inner)
        return known[node]

    with np.errstate(all="ignore"):
        return np.asarray(value(root))
