"""A coalition's losses for unordered classes: its rows, each averaged over the same points.

The points are stretched for each coalition, so that the log odds of its unknown variables have the
covariance that they have in the table. `class_chances.py` takes the mean over them.
"""

from typing import Any, NamedTuple

import numpy as np

from shapleyvic.compiled import jit_in_place, jit_inline
from shapleyvic.importance.class_chances import Odds, find_logs, mend_far
from shapleyvic.importance.parts import add_and_split
from shapleyvic.importance.vectors import WIDTH, Array, Emitter, aligned, emitted

_RIDGE = 1e-3  # a variance of the log odds too small to be worth matching


class Places(NamedTuple):
    """One class's rows after another's, the points, and a root of the table's covariance.

    Each of these fills whole vectors. Those after the rows are the background.
    """

    x: np.ndarray  # (terms, places), centred
    starts: np.ndarray  # each variable's first term, and the end
    firsts: np.ndarray  # each class's first place, the points', the root's, and the end
    weights: np.ndarray  # (rows,)
    shares: np.ndarray  # (background,): the points' weights, and 1 in the root
    rarities: np.ndarray  # (points,): 1 / share


class Room(NamedTuple):
    """For one model at one coalition. Log odds are against the first class, whose own stay 0."""

    total: np.ndarray  # (classes, places): the log odds from all variables
    sides: np.ndarray  # (2, classes, places): from the smaller side's, and from the others
    everyone: np.ndarray  # (variables,): the full coalition
    columns: np.ndarray  # (terms,): the addresses of the smaller side's terms
    slopes: np.ndarray  # (classes − 1, terms): and their slopes
    limits: np.ndarray  # which `add_and_split` writes
    roots: np.ndarray  # (2, classes − 1, classes − 1): the points' Cholesky factor, the table's
    stretch: np.ndarray  # (classes − 1, classes − 1)
    products: np.ndarray  # (2,): one covariance in each
    logs: np.ndarray  # (2 steps, 2 sides, rows): of the chance of each row's class


def room_for(places: Places) -> Room:
    (n_terms, n_places), n_classes = places.x.shape, len(places.firsts) - 3
    return Room(
        total=aligned(n_classes, n_places, kind="f4"),
        sides=aligned(2, n_classes, n_places, kind="f4"),
        everyone=np.ones(len(places.starts) - 1, bool),
        columns=np.zeros(n_terms, np.uint64),
        slopes=np.zeros((n_classes - 1, n_terms), "f4"),
        limits=np.zeros(4, "f4"),
        roots=np.zeros((2, n_classes - 1, n_classes - 1)),
        stretch=np.zeros((n_classes - 1, n_classes - 1), "f4"),
        products=np.zeros(2),
        logs=aligned(2, 2, len(places.weights), kind="f4"),
    )


@jit_in_place
def walk(
    places: Places,
    room: Room,
    odds: Odds,
    slopes: np.ndarray,  # (models, classes − 1, terms)
    intercepts: np.ndarray,  # (models, classes − 1)
    coalitions: np.ndarray,  # (models, coalitions, variables): their members
    losses: np.ndarray,  # out, (models, coalitions, 2): a coalition's and its complement's
    squares: np.ndarray,  # out, the mean square of single rows' steps between them, or empty
) -> None:
    """Add these rows' part to each model's losses."""
    for model in range(len(slopes)):
        _add_terms(places, room, slopes[model], room.everyone, 0, room.total)
        for step, members in enumerate(coalitions[model]):
            smaller = int(2 * _count_terms(places.starts, members) > places.starts[-1])
            _add_terms(places, room, slopes[model], members, smaller, room.sides[0])
            for side in range(2):
                known, unknown = room.sides[side ^ smaller], room.sides[1 ^ side ^ smaller]
                logs, before = room.logs[step % 2, side], room.logs[1 - step % 2, side]
                _stretch(places, room, unknown, intercepts[model], odds)
                find_logs(odds, known, places.firsts, places.rarities, logs)
                mean = _mean(places.weights, logs)
                if np.isnan(mean):
                    mend_far(odds, known, places.firsts, logs)
                    mean = _mean(places.weights, logs)
                losses[model, step, side] -= mean
                if step and squares.size:
                    for row in range(len(logs)):
                        before[row] = (logs[row] - before[row]) ** 2
                    squares[model, step - 1, side] += _mean(places.weights, before)


@jit_in_place
def _mean(weights: np.ndarray, values: np.ndarray) -> float:
    total = 0.0
    for row in range(len(weights)):
        total += weights[row] * values[row]
    return total


@jit_inline
def _count_terms(starts: np.ndarray, members: np.ndarray) -> int:
    count = 0
    for variable in range(len(members)):
        count += members[variable] * (starts[variable + 1] - starts[variable])
    return count


@jit_inline
def _add_terms(
    places: Places, room: Room, slopes: np.ndarray, members: np.ndarray, side: int, into: np.ndarray
) -> None:
    """The log odds from the members (`side` 0) or the others. The total's rest is the next side."""
    count = 0
    for variable in range(len(members)):
        if members[variable] != side:
            for term in range(places.starts[variable], places.starts[variable + 1]):
                room.columns[count] = places.x[term].ctypes.data
                for k in range(len(slopes)):
                    room.slopes[k, count] = slopes[k, term]
                count += 1
    for k in range(1, len(into)):
        add_and_split(
            into[k], False, room.columns, room.slopes[k - 1], count, room.total[k],
            room.sides[1, k], 0, into.shape[1], room.limits,
        )  # fmt: skip


@jit_inline
def _stretch(
    places: Places, room: Room, unknown: np.ndarray, intercepts: np.ndarray, odds: Odds
) -> None:
    """Fill in the points' log odds."""
    roots, stretch, ends, n = room.roots, room.stretch, places.firsts[-3:], len(intercepts)
    for k in range(n):
        for j in range(k + 1):
            _covariances(unknown[k + 1], unknown[j + 1], places.shares, ends, room.products)
            for which in range(2):
                left = room.products[which]
                for i in range(j):
                    left -= roots[which, k, i] * roots[which, j, i]
                root = np.sqrt(max(left, 0) + _RIDGE) if j == k else left / roots[which, j, j]
                roots[which, k, j] = root
        # The table's factor, times the inverse of the points'.
        for j in range(k, -1, -1):
            left = roots[1, k, j]
            for i in range(j + 1, k + 1):
                left -= stretch[k, i] * roots[0, i, j]
            stretch[k, j] = left / roots[0, j, j]
        _combine(
            unknown, unknown.shape[1], ends, stretch[k], k + 1, intercepts[k], odds.log_odds[k + 1]
        )


@emitted
def _covariances(
    emit: Emitter, one: Array, other: Array, shares: Array, ends: Array, found: Array
) -> None:
    """Over the points and over the root, in double precision: log odds can nearly repeat."""
    builder, first, sums = emit.builder, emit.number(ends, 0), emit.running(2, found.kind)
    for at, running in enumerate(sums):
        with emit.loop(emit.number(ends, at), emit.number(ends, at + 1), WIDTH) as (place, _):
            share = emit.load(shares, builder.sub(place, first))
            x, y = (builder.fpext(emit.load(each, place), share.type) for each in (one, other))
            emit.add_product(running, builder.fmul(x, y), share)
    emit.store(emit.folded(sums, builder.fadd), found, 0)


@emitted
def _combine(
    emit: Emitter,
    log_odds: Array,
    n_places: Any,
    ends: Array,
    multiples: Array,
    count: Any,
    intercept: Any,
    into: Array,
) -> None:
    """`into = intercept + multiples @ log_odds[1 : 1 + count]`, at the points."""
    builder, first, (running,) = emit.builder, emit.number(ends, 0), emit.running(1, into.kind)
    with emit.loop(first, emit.number(ends, 1), WIDTH) as (place, _):
        builder.store(emit.splat(intercept), running)
        with emit.loop(0, count) as (k, _):
            own = emit.load(log_odds, emit.place(emit.plus(k, 1), n_places, place))
            emit.add_product(running, emit.splat(emit.number(multiples, k)), own)
        emit.store(builder.load(running), into, builder.sub(place, first))
