"""A coalition's part of each row's linear predictor, a, and the rest, b: sides 0 and 1."""

from typing import Any, NamedTuple

import numpy as np

from shapleyvic.compiled import jit_in_place, jit_inline
from shapleyvic.importance.layout import PATTERNS, PackedRows
from shapleyvic.importance.vectors import BLOCK, WIDTH, Array, Emitter, aligned, emitted


class Parts(NamedTuple):
    """One model at one coalition. A variable's effect is a multiple of one column."""

    sides: np.ndarray  # (2, rows): a and b
    total: np.ndarray  # (rows,): a + b
    limits: np.ndarray  # (2, 2): the least and the greatest of a and of b, without outliers, or 0
    members: np.ndarray  # (variables,)
    columns: np.ndarray  # (variables,): the address of that column
    slopes: np.ndarray  # (variables,): and the multiple
    effects: np.ndarray  # (variables of several terms, rows): their columns
    by_pattern: np.ndarray  # (PATTERNS,)
    added_columns: np.ndarray  # (terms,): the addresses for one sum
    added_slopes: np.ndarray  # (terms,)


def parts_for(rows: PackedRows) -> Parts:
    (n_terms, n_rows), kind, sizes = rows.x.shape, rows.x.dtype, np.diff(rows.starts)
    return Parts(
        sides=aligned(2, n_rows, kind=kind),
        total=aligned(n_rows, kind=kind),
        limits=np.zeros((2, 2), kind),
        members=np.zeros(len(sizes), bool),
        columns=np.zeros(len(sizes), np.uint64),
        slopes=np.zeros(len(sizes), kind),
        effects=aligned(int((sizes > 1).sum()), n_rows, kind=kind),
        by_pattern=np.zeros(PATTERNS, kind),
        added_columns=np.zeros(n_terms, np.uint64),
        added_slopes=np.zeros(n_terms, kind),
    )


@jit_in_place
def start_model(rows: PackedRows, parts: Parts, slopes: np.ndarray) -> None:
    """Take up a model, with no variable in the coalition."""
    n_effects = 0
    for variable in range(len(parts.members)):
        first, stop = rows.starts[variable], rows.starts[variable + 1]
        column, slope = rows.x[first], slopes[first]
        if stop > first + 1:
            column, slope, n_effects = parts.effects[n_effects], 1.0, n_effects + 1
            _find_effect(rows, parts, slopes, variable, column)
        parts.columns[variable], parts.slopes[variable] = column.ctypes.data, slope
        parts.members[variable] = False
    _add(rows, parts, parts.total, False, parts.columns, parts.slopes)


@jit_in_place
def _find_effect(
    rows: PackedRows, parts: Parts, slopes: np.ndarray, variable: int, effect: np.ndarray
) -> None:
    first, stop = rows.starts[variable], rows.starts[variable + 1]
    by_pattern, codes = parts.by_pattern[: rows.n_patterns[variable]], rows.codes[variable]
    if len(by_pattern):
        for pattern in range(len(by_pattern)):
            by_pattern[pattern] = 0
        for term in range(first, stop):
            for pattern in range(len(by_pattern)):
                by_pattern[pattern] += slopes[term] * rows.patterns[term, pattern]
        for row in range(len(effect)):
            effect[row] = by_pattern[codes[row]]
        return
    for term in range(first, stop):
        parts.added_columns[term], parts.added_slopes[term] = rows.x[term].ctypes.data, slopes[term]
    _add(rows, parts, effect, False, parts.added_columns[first:stop], parts.added_slopes[first:])


@jit_inline
def move_to(rows: PackedRows, parts: Parts, wanted: np.ndarray) -> None:
    """Go to a coalition from the last one, or from the empty one if that is no farther."""
    members, saved, count = parts.members, 0, 0
    for variable in range(len(wanted)):
        saved += int(members[variable] != wanted[variable]) - int(wanted[variable])
    for variable in range(len(wanted)):
        parts.added_columns[count] = parts.columns[variable]
        parts.added_slopes[count] = parts.slopes[variable] * (2 * wanted[variable] - 1)
        count += (members[variable] and saved < 0) != wanted[variable]
        members[variable] = wanted[variable]
    _add(rows, parts, parts.sides[0], saved < 0, parts.added_columns[:count], parts.added_slopes)


@jit_inline
def _add(
    rows: PackedRows,
    parts: Parts,
    a: np.ndarray,
    keep: bool,
    columns: np.ndarray,
    slopes: np.ndarray,
) -> None:
    # The outliers go first, so that the limits are those of the other rows.
    first, stop = rows.firsts[-1], len(a)
    for _ in range(2):
        if stop > first:
            add_and_split(
                a, keep, columns, slopes, len(columns), parts.total, parts.sides[1], first, stop,
                parts.limits,
            )  # fmt: skip
        first, stop = 0, first


@emitted
def add_and_split(
    emit: Emitter,
    a: Array,
    keep: Any,
    columns: Array,
    slopes: Array,
    count: Any,
    total: Array,
    b: Array,
    first: Any,
    stop: Any,
    limits: Array,
) -> None:
    """`a = keep * a + slopes @ columns` and `b = total - a`, in one pass that finds the limits."""
    builder, ends, lower = emit.builder, emit.running(4, a.kind), emit.chooser("<")
    with emit.loop(first, stop, BLOCK) as (block, _):
        places = [emit.plus(block, at) for at in range(0, BLOCK, WIDTH)]
        sums = emit.running(len(places), a.kind)
        with builder.if_then(keep):
            for running, row in zip(sums, places, strict=True):
                builder.store(emit.load(a, row), running)
        with emit.loop(0, count) as (at, _):
            column = emit.at_address(emit.number(columns, at), a.kind)
            slope = emit.splat(emit.number(slopes, at))
            for running, row in zip(sums, places, strict=True):
                emit.add_product(running, slope, emit.load(column, row))
        for running, row in zip(sums, places, strict=True):
            known = builder.load(running)
            sides = known, builder.fsub(emit.load(total, row), known)
            for side, into in enumerate((a, b)):
                emit.store(sides[side], into, row)
                emit.update(ends[2 * side], lower, sides[side])
                emit.update(ends[2 * side + 1], emit.chooser(">"), sides[side])
    for greatest in ends[1::2]:
        builder.store(builder.fneg(builder.load(greatest)), greatest)
    found = emit.folded(ends, lower)
    emit.store(emit.pick(found, builder.fneg(found), [0, 5, 2, 7]), limits, 0)
