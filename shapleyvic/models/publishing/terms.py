"""Each term of a design as a node: numbers, dummies, formulas, splines and a card's points."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Protocol, runtime_checkable

import numpy as np

from shapleyvic.data import expressions
from shapleyvic.data.blocks import Block, Part
from shapleyvic.data.expressions import Tree
from shapleyvic.errors import DataError
from shapleyvic.models.publishing.tree import (
    Field,
    Named,
    Node,
    Sum,
    call,
    evaluate,
    line,
    total,
    weighted,
)
from shapleyvic.notes import RARE

_SAME = {
    "Mult": "*", "Div": "/", "Pow": "^", "Gt": ">", "GtE": ">=", "Lt": "<", "LtE": "<=", "Eq": "=",
    "NotEq": "<>", "log": "ln", "exp": "exp", "sqrt": "sqrt", "abs": "abs", "minimum": "min",
    "maximum": "max",
}  # fmt: skip
_SIGNS = {"Add": (1, 1), "Sub": (1, -1), "USub": (-1,), "UAdd": (1,), "I": (1,)}
_NATURAL = ("curve", "rcs", "ns", "cr", "cs")
_ROUNDING = 1e-9  # of a column's largest value; a wrong form misses by far more


@runtime_checkable
class Banded(Protocol):
    """A line of a score card."""

    @property
    def cuts(self) -> tuple[float, ...] | None: ...
    @property
    def bands(self) -> tuple[str, ...]: ...


@dataclass(frozen=True, eq=False)
class Term:
    """A column of the design, and whether it is blank: 1, or else 0."""

    name: str
    value: Node
    is_blank: Node
    block: Block


class Terms:
    """Translates the blocks of one encoder. What two blocks share is translated once."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self.fields = fields
        self._parts: dict[str, list[tuple[str, Node]]] = {}
        self._blanks = {name: call("blank", x) for name, x in fields.items() if x.may_be_blank}

    def of(self, block: Block) -> list[Term]:
        """A block's terms, in the design's order."""
        is_whole = block.is_flag or isinstance(block.parts[0], Banded)
        is_blank = 0.0 if is_whole else self._any_blank(block.sources)
        sides = [self._part(part) for part in block.parts]
        if len(sides) == 1:
            terms = sides[0]
        else:
            sides = [[(name, _factor(name, node)) for name, node in side] for side in sides]
            pairs = (zip(*each, strict=True) for each in product(*sides))
            terms = [(":".join(names), call("*", *nodes)) for names, nodes in pairs]
        kept = (term for at, term in enumerate(terms) if at not in block.dropped)
        return [Term(name, node, is_blank, block) for name, node in kept]

    def _any_blank(self, names: list[str]) -> Node:
        blanks = [self._blanks[name] for name in names if name in self._blanks]
        if len(blanks) > 1:
            return call(">", total(blanks), 0.0)
        return blanks[0] if blanks else 0.0

    def _part(self, part: Part) -> list[tuple[str, Node]]:
        key = repr(part)
        if key not in self._parts:
            self._parts[key] = self._translate(part)
        return self._parts[key]

    def _translate(self, part: Part) -> list[tuple[str, Node]]:
        if isinstance(part, Banded):
            return [(part.text, self._points(part, part.cuts))]
        nodes = self._columns(part.tree, part.text)
        if part.levels is not None:
            levels = getattr(nodes[0], "levels", None) or part.levels
            return [
                (f"{part.text}[{level or RARE}]", call("=", nodes[0], float(at)) if level else 0.0)
                for at, level in list(enumerate(levels))[part.skipped :]
            ]
        if len(nodes) == 1:
            return [(part.text, nodes[0])]
        return [(f"{part.text}[{at}]", node) for at, node in enumerate(nodes, 1)]

    def _points(self, part: Part, cuts: tuple[float, ...] | None) -> Node:
        field = self.fields[part.text]
        starts = range(len(field.levels or ())) if cuts is None else [-np.inf, *cuts]
        *points, if_blank = part.evaluate({part.text: np.array([*starts, np.nan])})[1][0].tolist()
        if cuts is None:
            named = [at for at, level in enumerate(field.levels or ()) if level]
            node = weighted((points[at], call("=", field, float(at))) for at in named)
        else:
            rises = zip(np.diff(points), cuts, strict=True)
            node = weighted(((rise, call(">=", field, float(x))) for rise, x in rises), points[0])
        if field.may_be_blank:
            node = call("if", self._blanks[part.text], if_blank, node)
        return Named(f"points({part.text})", node)

    def _columns(self, tree: Tree, text: str) -> list[Node]:
        match tree:
            case ["column", name]:
                return [self.fields[name]]
            case ["value", int() | float() as number]:
                return [float(number)]
            case ["missing", *names]:
                return [self._any_blank(names)]
            case ["call", name, [first, *_], _, _] if name in _NATURAL or name in _POLYNOMIAL:
                return _spline(tree, self._one(first, text), text)
            case ["call", name, below, _, _]:
                return [_arithmetic(name, [self._one(each, text) for each in below], text)]
        raise _inexact(text)

    def _one(self, tree: Tree, text: str) -> Node:
        first, *others = self._columns(tree, text)
        if others:
            raise _inexact(text)
        return first


def _factor(name: str, node: Node) -> Node:
    return Named(name, node) if isinstance(node, Sum) and len(node.terms) > 1 else node


def _inexact(text: str) -> DataError:
    return DataError(
        f"{text} cannot be written out exactly. Use rcs or ns for a spline, or compute the term "
        "as a column, and fit again."
    )


def _arithmetic(name: str, arguments: list[Node], text: str) -> Node:
    if name in _SIGNS:
        return weighted(zip(_SIGNS[name], arguments, strict=True))
    if name in _SAME:
        return call(_SAME[name], *arguments)
    if name in ("log2", "log10"):
        return line(call("ln", *arguments), 1 / np.log(float(name[3:])))
    if name == "log1p":
        return call("ln", line(arguments[0], constant=1.0))
    raise _inexact(text)


_POLYNOMIAL = ("bs", "poly", "center", "scale")


def _spline(tree: Tree, x: Node, text: str) -> list[Node]:
    """A basis in truncated powers, the form in which papers print splines.

    Their weights are solved from the basis's own values, so each basis is defined only once. Too
    many points are used for a wrong form to fit them.
    """
    _, name, (_, *settings), keywords, state = tree
    knots = np.unique(state.get("knots", []))
    jumps = [state[kind] for kind in ("spike", "step") if kind in state]
    breaks = np.unique([*knots, *state.get("limits", []), *jumps])
    if not len(breaks):
        middle = state.get("alpha", {}).get("0", state.get("mean", state.get("center"))) or 0.0
        norms = state.get("norms2", {"0": 1, "1": 1})
        breaks = middle + np.sqrt(norms["1"] / norms["0"]) * np.arange(-2, 3)
    edges = [breaks[0] - np.ptp(breaks), *breaks, breaks[-1] + np.ptp(breaks)]
    grid = np.concatenate([np.linspace(*ends, 9) for ends in pairwise(edges)])
    try:
        alone = ["call", name, [["column", "x"], *settings], keywords, state]
        basis = np.reshape(expressions.evaluate(alone, {"x": grid}), (len(grid), -1))
    except ValueError as error:  # It may have been told to refuse values beyond its knots.
        raise _inexact(text) from error
    if name in _NATURAL:
        forms = [_natural_pieces(x, state, text)]
    else:
        centre = float(breaks.mean())
        forms = [_pieces(x, centre, degree, knots[1:-1], degree) for degree in range(1, 9)]
    for pieces in forms:
        values = np.column_stack([evaluate(piece, {x: grid}) + 0 * grid for piece in pieces])
        sizes = np.abs(values).max(axis=0).clip(1e-300)
        weights = np.linalg.lstsq(values / sizes, np.nan_to_num(basis), rcond=None)[0]
        largest = np.abs(basis).max(axis=0)
        weights[np.abs(weights) < 1e-3 * _ROUNDING * largest] = 0
        if (np.abs(values / sizes @ weights - basis) <= _ROUNDING * largest).all():
            sums = [weighted(zip(column / sizes, pieces, strict=True)) for column in weights.T]
            is_x = (basis == grid[:, None]).all(axis=0)
            return [x if same else node for same, node in zip(is_x, sums, strict=True)]
    raise _inexact(text)


def _natural_pieces(x: Node, state: Mapping[str, list[float]], text: str) -> list[Node]:
    """What `splines.curve` and the other natural splines are sums of."""
    knots, extra = np.unique(state["knots"]), []
    if "spike" in state:
        spike = float(np.ravel(state["spike"])[0])
        extra = [call("<=" if state["knots"][0] > spike else ">=", x, spike)]
    if "step" in state:
        extra.append(call(">=", x, float(np.ravel(state["step"])[0])))
    if "heights" in state:
        return [1.0, *(_beyond(x, knot) for knot in knots), *extra]
    if "limits" in state:
        low, high = map(float, state["limits"])
        x = call("min", call("max", x, low), high)
        if "origin" in state:
            origin = float(np.ravel(state["origin"])[0])
            side = 1.0 if low > origin else -1.0
            x, knots = call("ln", line(x, side, -side * origin)), np.log(np.abs(knots - origin))
        x = Named(text.replace("curve(", "t(", 1), x)
    return [*_pieces(x, float(knots.min()), 1, np.sort(knots), 3), *extra]


def _pieces(x: Node, centre: float, degree: int, knots: np.ndarray, bend: int) -> list[Node]:
    centred = line(x, constant=-centre)
    powers = [_power(centred, power) for power in range(1, degree + 1)]
    return [1.0, *powers, *(_power(_beyond(x, knot), bend) for knot in knots)]


def _beyond(x: Node, knot: float) -> Node:
    return call("max", line(x, constant=-knot), 0.0)


def _power(x: Node, power: int) -> Node:
    return x if power == 1 else call("^", x, float(power))
