"""An equation as one expression of standard SQL."""

import math
import re

from shapleyvic.data.spellings import label_key, label_of
from shapleyvic.errors import DataError
from shapleyvic.models.publishing.equation import Equation
from shapleyvic.models.publishing.tree import COMPARISONS, Call, Field, Node, Sum, stages

_FLOAT = "DOUBLE PRECISION"
_MOST_VALUES = 1664  # in one row of PostgreSQL
_MOST_TERMS = 900  # SQLite nests 1,000 additions at most
_NEGLIGIBLE = -300  # PostgreSQL raises an error where a value would underflow
# An offset keeps the database from pasting each step into the next, which would double the work
# at every step.
_FENCE = "LIMIT 1 OFFSET 0"


def to_sql(equation: Equation, level: str | float | None) -> str:
    """A subquery that reads the columns of the row at hand, and computes in named steps."""
    root = equation.output(None if level is None else label_of(level)).value
    groups = stages([root])
    named: list[Node] = [*equation.fields, *(node for group in groups for node in group)]
    if len(named) >= _MOST_VALUES or len(equation.terms) > _MOST_TERMS:
        raise DataError(
            "This model is too large for one SQL expression. Select fewer variables, or list in "
            "blanks only the columns that may be NULL."
        )
    names = {node: f"sv_{at}" for at, node in enumerate(named, 1)}
    usable = "\n      AND ".join(map(_is_usable, equation.fields)) or "1 = 1"
    read = [f"{_read(field)} AS {names[field]}" for field in equation.fields]
    steps = [_select([*read, f"CASE WHEN {usable} THEN 1 ELSE 0 END AS sv_usable"], "")]
    for at, group in enumerate(groups):
        values = [f"CAST({_sql(x.value, names)} AS {_FLOAT}) AS {names[x]}" for x in group]
        steps.append(_select(["*", *values], f"\n  FROM sv_step_{at} {_FENCE}"))
    chain = ", ".join(f"sv_step_{at} AS (\n{step}\n)" for at, step in enumerate(steps))
    last = f"FROM sv_step_{len(groups)} WHERE sv_usable = 1"
    return f"(WITH {chain}\nSELECT CAST({_sql(root, names)} AS {_FLOAT})\n{last})"


def _select(values: list[str], source: str) -> str:
    return "  SELECT\n    " + ",\n    ".join(values) + source


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise DataError(
            f"SQL cannot hold the null character in {text!r}. Remove it, and fit again."
        )
    return mark + text.replace(mark, mark * 2) + mark


def _as_text(field: Field) -> str:
    return f"""TRIM(CAST({_quoted(field.name, '"')} AS TEXT))"""


def _read(field: Field) -> str:
    """A number or a level's position; NULL if it is blank or cannot be read."""
    column = _quoted(field.name, '"')
    if field.levels is None:
        # SQLite would take text such as 'NA' for 0, but does not find the two equal.
        number = f"CAST({column} AS {_FLOAT})"
        return f"CASE WHEN {column} = {number} THEN {number} END"
    keys = [label_key(level) for level in field.levels if level]
    ignores_case = len(set(keys)) == len(keys)
    fold = "LOWER({})".format if ignores_case else str
    cases = [
        " WHEN " + fold(_quoted(spelling, "'")) + f" THEN {at}"
        for at, level in enumerate(field.levels)
        if level
        for spelling in (_spellings(level) if ignores_case else [level])
    ]
    return f"CASE {fold(_as_text(field))}{''.join(cases)} END" if cases else "CAST(NULL AS INTEGER)"


def _spellings(level: str) -> list[str]:
    """A database may store a code as 2 or 2.0, and True as 1."""
    key = label_key(level)
    codes = [key, f"{key}.0"] if re.fullmatch(r"-?\d+", key) else []
    return list(dict.fromkeys([level, *codes]))


def _is_usable(field: Field) -> str:
    is_read = f"{_read(field)} IS NOT NULL"
    return f"({is_read} OR COALESCE({_as_text(field)}, '') = '')" if field.may_be_blank else is_read


def _sql(node: Node, names: dict[Node, str]) -> str:
    match node:
        case float() if math.isnan(node):
            return "NULL"
        case float():
            # With an exponent, every database takes a number as approximate, and never as whole.
            text = repr(float(node))
            text += "" if "e" in text else "e0"
            return f"({text})" if text.startswith("-") else text
        case Sum(constant, terms):
            pieces = [_sql(constant, names)] if constant else ["0"] * (terms[0][0] < 0)
            for weight, term in terms:
                sign = ("- " if weight < 0 else "+ ") if pieces else ""
                factor = "" if abs(weight) == 1 else f"{_sql(abs(weight), names)} * "
                pieces.append(f"{sign}{factor}{_sql(term, names)}")
            return f"({' '.join(pieces)})"
        case Call(operation, arguments):
            return _call(operation, [_sql(each, names) for each in arguments])
    return names[node]


def _call(operation: str, arguments: list[str]) -> str:
    first, second = arguments[0], arguments[-1]
    if operation in COMPARISONS:
        test = f"{first} {operation} {second}"
        return f"CASE ({test}) WHEN (1 = 1) THEN 1e0 WHEN (1 = 0) THEN 0e0 END"
    match operation:
        case "*" | "/":
            return f"({f' {operation} '.join(arguments)})"
        case "^":
            return f"POWER({first}, {second})"
        case "min" | "max":
            sign = "<" if operation == "min" else ">"
            test = f"{first} {sign} {second}"
            return f"CASE ({test}) WHEN (1 = 1) THEN {first} WHEN (1 = 0) THEN {second} END"
        case "blank":
            return f"CASE WHEN {first} IS NULL THEN 1e0 ELSE 0e0 END"
        case "if":
            return f"CASE {first} WHEN 1 THEN {arguments[1]} WHEN 0 THEN {second} END"
        case "exp":
            return f"CASE WHEN {first} < {_NEGLIGIBLE} THEN 0e0 ELSE EXP({first}) END"
    return f"{operation.upper()}({first})"
