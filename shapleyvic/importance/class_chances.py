"""The log of the chance of each row's own class, as a mean over weighted points.

Against that class, let u be its rivals' odds from a row's known variables, and v those from a
point's others. Their mixture gives the class a chance of `1 / (1 + u·v)`. Rows are the lanes of a
vector, in single precision. The few for which that is too narrow are done again in logs.
"""

from collections.abc import Callable
from math import inf, log, nan
from typing import Any, NamedTuple

import numpy as np

from shapleyvic.compiled import jit_in_place, jit_inline
from shapleyvic.importance.elementary import FARTHEST, exp, single_log
from shapleyvic.importance.vectors import NATIVE, WIDTH, Array, Emitter, aligned, emitted, same

_AT_ONCE = NATIVE // 2  # points, whose sums stay in registers
_MOST_AGAINST = 1e18  # a mixture's odds are cut off here, so that two can be multiplied
_NEAR = FARTHEST - log(_MOST_AGAINST)  # beside log odds this small, the cut in `exp` is harmless
_LEAST_TRUSTED = 1e5 / _MOST_AGAINST  # for each point; above it, the odds' cut leaves five digits


class Odds(NamedTuple):
    """The points at one coalition, and room for one class's odds."""

    log_odds: np.ndarray  # (classes, points)
    log_rarities: np.ndarray  # (points,): minus the log of their weights
    of_points: np.ndarray  # (points / WIDTH, rivals, WIDTH): v over the weight
    of_rows: np.ndarray  # (classes, WIDTH): u


def odds_for(n_classes: int, rarities: np.ndarray) -> Odds:
    return Odds(
        log_odds=aligned(n_classes, len(rarities), kind="f4"),
        log_rarities=np.log(rarities),
        of_points=aligned(len(rarities) // WIDTH, n_classes - 1, WIDTH, kind="f4"),
        of_rows=aligned(n_classes, WIDTH, kind="f4"),
    )


@jit_inline
def find_logs(
    odds: Odds, known: np.ndarray, firsts: np.ndarray, rarities: np.ndarray, logs: np.ndarray
) -> None:
    """From the rows' `known` (classes, rows) log odds. Far rows are left as NaN."""
    n_classes, n_places = known.shape
    for own in range(n_classes):
        _mix(
            odds.log_odds, odds.log_rarities, rarities, len(rarities), odds.of_points, odds.of_rows,
            known, n_places, n_classes, own, firsts[own], firsts[own + 1], logs,
        )  # fmt: skip


@jit_in_place
def mend_far(odds: Odds, known: np.ndarray, firsts: np.ndarray, logs: np.ndarray) -> None:
    """Fill in those that `find_logs` left."""
    n_classes, n_points = odds.log_odds.shape
    for own in range(n_classes):
        for row in range(firsts[own], firsts[own + 1]):
            if np.isnan(logs[row]):
                for k in range(n_classes):
                    odds.of_rows[k, 0] = known[k, row] - known[own, row]
                _mix_in_logs(
                    odds.log_odds, odds.log_rarities, n_points, odds.of_rows, n_classes, own,
                    logs, row,
                )  # fmt: skip


@emitted
def _mix(
    emit: Emitter,
    log_odds: Array,
    log_rarities: Array,
    rarities: Array,
    n_points: Any,
    of_points: Array,
    of_rows: Array,
    known: Array,
    n_places: Any,
    n_classes: Any,
    own: Any,
    first: Any,
    stop: Any,
    logs: Array,
) -> None:
    builder, n_rivals = emit.builder, emit.plus(n_classes, -1)
    lower, greater = emit.chooser("<"), emit.chooser(">")

    def exponentiate(source: Callable[[Any], Any], shift: Any, into: Array, at: Any) -> Any:
        """Store one vector's odds for each rival, and return the greatest size of their logs."""
        base, (reach,) = builder.fsub(source(own), shift), emit.running(1, logs.kind)
        with emit.loop(0, n_rivals) as (rival, _):
            is_later = builder.zext(builder.icmp_signed(">=", rival, own), rival.type)
            x = builder.fsub(source(builder.add(rival, is_later)), base)
            emit.update(reach, greater, greater(x, builder.fneg(x)))
            emit.store(exp(emit, x), into, emit.place(rival, WIDTH, at))
        return builder.load(reach)

    (widest,) = emit.running(1, logs.kind)
    with emit.loop(0, n_points, WIDTH) as (point, _):
        reach = exponentiate(
            lambda k: emit.load(log_odds, emit.place(k, n_points, point)),
            emit.load(log_rarities, point),
            of_points,
            builder.mul(point, n_rivals),
        )
        emit.update(widest, greater, reach)
    points_reach = emit.across(widest, greater)
    least = builder.fmul(emit.splat(builder.sitofp(n_points, logs.kind)), same(_LEAST_TRUSTED))
    with emit.loop(first, stop, WIDTH) as (row, _):
        reach = exponentiate(
            lambda k: emit.load(known, emit.place(k, n_places, row)), same(0), of_rows, 0
        )
        (chance,) = emit.running(1, logs.kind)
        with emit.loop(0, n_points, WIDTH) as (point, _):
            for lanes in range(0, WIDTH, _AT_ONCE):
                at = emit.place(point, n_rivals, lanes)
                for some in _chances(
                    emit, rarities, emit.plus(point, lanes), of_points, at, of_rows, n_rivals
                ):
                    emit.update(chance, emit.add_in_order, some)
        is_uncut = builder.or_(
            builder.fcmp_ordered("<=", greater(reach, points_reach), same(FARTHEST)),
            builder.fcmp_ordered("<=", lower(reach, points_reach), same(_NEAR)),
        )
        is_trusted = builder.and_(is_uncut, builder.fcmp_ordered(">", builder.load(chance), least))
        emit.store(
            builder.select(is_trusted, single_log(emit, builder.load(chance)), same(nan)), logs, row
        )


def _chances(
    emit: Emitter, rarities: Array, point: Any, v: Array, at: Any, u: Array, n_rivals: Any
) -> list[Any]:
    """The weighted sum over each four of a few points, whose odds start `at` this place."""
    builder, sums = emit.builder, emit.running(_AT_ONCE, u.kind)
    for lane, running in enumerate(sums):
        builder.store(emit.splat(emit.number(rarities, emit.plus(point, lane))), running)
    with emit.loop(0, n_rivals) as (rival, _):
        of_rows, first = emit.load(u, emit.place(rival, WIDTH, 0)), emit.place(rival, WIDTH, at)
        for lane, running in enumerate(sums):
            emit.add_product(running, of_rows, emit.splat(emit.number(v, emit.plus(first, lane))))
    against = [emit.chooser("<")(builder.load(each), same(_MOST_AGAINST)) for each in sums]
    # Two points share a division, which is the slowest step.
    pairs = zip(against[::2], against[1::2], strict=True)
    chances = [builder.fdiv(builder.fadd(*x), builder.fmul(*x)) for x in pairs]
    return list(map(emit.add_in_order, chances[::2], chances[1::2]))


@emitted
def _mix_in_logs(
    emit: Emitter,
    log_odds: Array,
    log_rarities: Array,
    n_points: Any,
    of_row: Array,
    n_classes: Any,
    own: Any,
    logs: Array,
    row: Any,
) -> None:
    """One row, however far apart the odds are. Points are the lanes."""
    builder, greater = emit.builder, emit.chooser(">")

    def against(point: Any, start: float, combine: Callable[[Any, Any], Any]) -> Any:
        """The classes' log odds, over the point's weight, combined."""
        at_own = emit.load(log_odds, emit.place(own, n_points, point))
        base, (running,) = (
            builder.fsub(at_own, emit.load(log_rarities, point)),
            emit.running(1, logs.kind),
        )
        builder.store(same(start), running)
        with emit.loop(0, n_classes) as (k, _):
            of_point = builder.fsub(emit.load(log_odds, emit.place(k, n_points, point)), base)
            known = emit.splat(emit.number(of_row, emit.place(k, WIDTH, 0)))
            emit.update(running, combine, builder.fadd(of_point, known))
        return builder.load(running)

    best, chance = emit.running(2, logs.kind)
    builder.store(same(-inf), best)
    with emit.loop(0, n_points, WIDTH) as (point, _):
        emit.update(best, greater, builder.fneg(against(point, -inf, greater)))
    # Scaled by the point that gives most, the sum is at least one over the number of classes.
    scale = emit.across(best, greater)
    with emit.loop(0, n_points, WIDTH) as (point, _):
        odds = against(point, 0, lambda x, y: builder.fadd(exp(emit, builder.fadd(x, scale)), y))
        emit.update(chance, builder.fadd, builder.fdiv(same(1), odds))
    found = builder.fadd(single_log(emit, emit.across(chance, builder.fadd)), scale)
    emit.store(emit.pick(found, found, [0]), logs, row)
