"""Expressions of a formula, such as `cr(age, df=4)`, as trees that are data and never code.

formulaic would run a formula's text as Python. A tree holds only columns, numbers and the
functions listed here, so a saved model predicts again without executing anything from its file.
"""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from shapleyvic.data import splines
from shapleyvic.errors import DataError, listing

# ["column", name], ["value", literal], ["missing", *names] or
# ["call", function, [arguments], {keywords}, {what a spline or a scaling learnt}]
Tree = list[Any]


def comparison(compare: np.ufunc) -> Callable[..., np.ndarray]:
    """A comparison that gives 1 or 0, and NaN where either side is missing."""
    return lambda left, right: np.where(np.isnan(left + right), np.nan, compare(left, right))


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mult": np.multiply, "Div": np.divide,
    "Pow": np.float_power, "USub": np.negative, "UAdd": np.positive,
    "Gt": comparison(np.greater), "GtE": comparison(np.greater_equal),
    "Lt": comparison(np.less), "LtE": comparison(np.less_equal),
    "Eq": comparison(np.equal), "NotEq": comparison(np.not_equal),
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp,
    "sqrt": np.sqrt, "abs": np.abs, "minimum": np.minimum, "maximum": np.maximum,
    "I": np.asarray,
}  # fmt: skip
_OUR_SPLINES: dict[str, Callable[..., np.ndarray]] = {
    "curve": splines.curve, "rcs": splines.rcs, "ns": splines.ns,
}  # fmt: skip
_BASES = ("rcs", "ns", "cr", "cs", "cc", "bs", "poly")
_LEARNING = (*_BASES, "center", "scale")
_MOST_BASIS_COLUMNS = 50


def parse(text: str) -> Tree:
    """The tree of one Python-style expression, in which backticks quote column names."""
    quoted = re.sub(r"`([^`]*)`", lambda match: f"Q({match[1]!r})", text)
    try:
        return _tree(ast.parse(quoted.strip(), mode="eval").body)
    except (SyntaxError, ValueError) as error:
        raise DataError(
            f"The formula cannot use {text!r}. It takes columns, numbers, arithmetic, comparisons "
            f"and {listing(['C', *_FUNCTIONS, *_LEARNING], 30)}. Compute anything else as a column."
        ) from error


def _tree(node: ast.expr) -> Tree:
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(str(name))]):
            return ["column", name]
        case ast.Attribute(value=ast.Name() | ast.Attribute()):
            return ["column", ast.unparse(node)]  # a dotted name, as R's tables have
        case ast.Constant(value=int() | float() | None) | ast.List() | ast.Tuple():
            return ["value", ast.literal_eval(node)]
        case ast.Call(func=ast.Name(id="c")):
            return ["value", _literal(node)]
        case ast.UnaryOp(op=op, operand=operand) if type(op).__name__ in _OPERATORS:
            return ["call", type(op).__name__, [_tree(operand)], {}, {}]
        case (
            ast.BinOp(op=op, left=left, right=right)
            | ast.Compare(ops=[op], left=left, comparators=[right])
        ) if type(op).__name__ in _OPERATORS:
            return ["call", type(op).__name__, [_tree(left), _tree(right)], {}, {}]
        case ast.Call(
            func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="np"), attr=name)
        ) if name in _FUNCTIONS or name in _LEARNING or name == "C":
            keywords = {str(word.arg): _literal(word.value) for word in node.keywords}
            return ["call", name, [_tree(argument) for argument in node.args], keywords, {}]
    raise ValueError(type(node).__name__)


def _literal(node: ast.expr) -> object:
    match node:
        case ast.Call(func=ast.Name(id="c"), args=items):  # R's way to write a list
            return [ast.literal_eval(item) for item in items]
    return ast.literal_eval(node)


def is_basis(tree: Tree) -> bool:
    """Whether a tree gives a spline's or polynomial's columns, which mean nothing one by one."""
    return tree[0] == "call" and (tree[1] in (*_BASES, "curve") or any(map(is_basis, tree[2])))


def columns_in(tree: Tree) -> list[str]:
    """The columns that a tree reads."""
    if tree[0] == "call":
        return list(dict.fromkeys(name for child in tree[2] for name in columns_in(child)))
    return [] if tree[0] == "value" else tree[1:]


def evaluate(tree: Tree, columns: Mapping[str, np.ndarray]) -> Any:
    """A tree's values, (rows,) or (rows, basis columns). The first call fixes knots and scales."""
    if tree[0] == "column":
        return columns[tree[1]]
    if tree[0] == "value":
        return tree[1]
    if tree[0] == "missing":
        return np.any([np.isnan(columns[name]) for name in tree[1:]], axis=0).astype(float)
    _, name, children, keywords, state = tree
    arguments = [evaluate(child, columns) for child in children]
    if name in _LEARNING or name in _OUR_SPLINES:
        return _transform(name, arguments, keywords, state)
    function = _OPERATORS.get(name) or _FUNCTIONS.get(name)
    if function is None or keywords or len(arguments) > getattr(function, "nin", 2 - (name == "I")):
        raise ValueError(f"{name} cannot be called like this")
    with np.errstate(all="ignore"):
        return function(*arguments)


def _transform(
    name: str, arguments: list[Any], keywords: dict[str, Any], state: dict[str, Any]
) -> np.ndarray:
    values, *settings = arguments
    sizes = [*settings[:1], *map(keywords.get, ("df", "degree", "parms"))]
    if any(isinstance(size, int | float) and size > _MOST_BASIS_COLUMNS for size in sizes):
        raise ValueError(f"at most {_MOST_BASIS_COLUMNS} basis columns")
    present = np.flatnonzero(~np.isnan(values))
    # With no value present, one stand-in row still tells how many columns there are.
    seen = values.take(present) if len(present) else np.zeros(1)
    if name in _OUR_SPLINES:
        basis = _OUR_SPLINES[name](seen, state, *settings, **keywords)
    else:
        basis = _formulaic_basis(name, seen, settings, keywords, state)
    if len(present) == len(values):
        return basis[: len(values)]
    filled = np.full((len(values), *basis.shape[1:]), np.nan, order="F")
    filled[present] = basis[: len(present)]
    return filled


def _formulaic_basis(
    name: str, x: np.ndarray, settings: list[Any], keywords: dict[str, Any], state: dict[str, Any]
) -> np.ndarray:
    from formulaic.transforms import TRANSFORMS

    if name in ("cr", "cs", "cc"):
        # Uncentred, the basis holds the intercept, and df would buy one column fewer.
        keywords = {"constraints": "center", **keywords}
    elif name == "bs":
        keywords = {"extrapolation": "extend", **keywords}
    # poly keys its state by degree, and JSON keys are text.
    learnt = {
        key: {int(k): v for k, v in value.items()} if isinstance(value, dict) else value
        for key, value in state.items()
    }
    if learnt.get("constraints") is not None:
        learnt["constraints"] = np.asarray(learnt["constraints"])
    basis = TRANSFORMS[name](x, *settings, _state=learnt, **keywords)
    if not state:
        state.update(_plain(learnt))
    basis = getattr(basis, "__wrapped__", basis)
    return np.column_stack(list(basis.values())) if isinstance(basis, dict) else np.asarray(basis)


def _plain(value: Any) -> Any:
    """What a transform learnt, in JSON's types."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return value if value is None or isinstance(value, str) else np.asarray(value).tolist()
