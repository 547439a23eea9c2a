"""The forms that one number may take. They follow from its own values, never from the outcome."""

from dataclasses import dataclass, field, replace

import numpy as np

from shapleyvic.data.blocks import Part
from shapleyvic.data.disclosure import MIN_PATIENTS
from shapleyvic.data.splines import State, knot_quantiles
from shapleyvic.data.spread import TAIL, Ranked

_FEWEST_VALUES = 7  # a number with fewer is a code or a grade
_KNOTS = (3, 4, 5, 7)
_KNOT_SHARES = np.concatenate([knot_quantiles(count) for count in _KNOTS])
_CORNER_SHARES = np.linspace(TAIL, 1 - TAIL, max(_KNOTS))
_SPIKE_SHARE = 0.05
_SPIKE_RATIO = 3  # how many times as common as the neighbouring value a spike is
_SKEWED = 2  # the ratio of the two distances from the median to the 5% tails
_ROWS_PER_KNOT = 10
_CLOSEST_KNOTS = 1e-6  # of the range; any closer, and rounding decides the basis
_STEP_SHARE = 0.025  # of the rows lie on each side of a step, at least, as beyond an outer knot


@dataclass(frozen=True, eq=False)
class Forms:
    """A column's `curves`, fewest coefficients first, and its `straight` side of a product.

    `straight` lies within the span of every curve, and `centred` within that of the line.
    `corners` are where a monotone curve may turn. `wide` curves keep bending in the tails. A step
    may lie within the `middle` range.
    """

    curves: list[Part]
    straight: Part | None
    centred: Part
    is_skewed: bool
    corners: State
    wide: list[Part] = field(default_factory=list)
    middle: tuple[float, float] = (0.0, 0.0)

    @property
    def has_step(self) -> bool:
        return any("step" in curve.tree[-1] for curve in self.curves)

    def stepped(self, step: float) -> "Forms":
        """The same forms, and first a straight one, each with a jump at a value."""
        assert self.straight is not None
        has_straight = len(self.curves[0].tree[-1]["knots"]) == 2
        curves = [with_step(x, step) for x in [self.straight] * (not has_straight) + self.curves]
        return replace(self, curves=curves, wide=[with_step(x, step) for x in self.wide])


def forms_of(name: str, values: np.ndarray, frequencies: np.ndarray) -> Forms:
    """The forms that a number's spread allows."""
    whole = ranked = Ranked(values, frequencies)
    median = float(whole.quantiles([0.5])[0])
    column = ["column", name]
    centred = Part(name, column)
    if len(whole.distinct) > 2 and median:
        text = f"({name} {'-' if median > 0 else '+'} {abs(median):.6g})"
        centred = Part(text, ["call", "Sub", [column, ["value", median]], {}, {}])
    if len(whole.distinct) < _FEWEST_VALUES:
        return Forms([], None, centred, False, {})
    if (spike := _spike(whole)) is not None:
        ranked = Ranked(np.where(values == spike, np.nan, values), frequencies)
    limits = ranked.limits()
    if limits[0] == limits[1]:
        return Forms([], None, centred, False, {})
    shared: State = {"median": median, "limits": limits.tolist()}
    if (origin := _origin(ranked, limits)) is not None:
        shared["origin"] = origin
    straight = curve_part(name, shared | {"knots": limits.tolist()})
    placed = {2: limits} if origin is not None or spike is not None else {}
    usual = np.split(ranked.blurred(_KNOT_SHARES), np.cumsum(_KNOTS[:-1]))
    for count, knots in zip(_KNOTS, map(np.unique, usual), strict=True):
        has_rows = ranked.total >= _ROWS_PER_KNOT * count
        if len(knots) > 2 and has_rows and _are_apart(knots, limits, origin):
            placed.setdefault(len(knots), knots)
    if spike is not None:
        shared["spike"] = spike
    curves = [curve_part(name, shared | {"knots": placed[n].tolist()}) for n in sorted(placed)]
    corners = [*ranked.blurred(_CORNER_SHARES), *whole.limits()]
    bends = {"median": median, "knots": np.unique(corners).tolist()}
    # A wide curve has its outer knots at the limits, and its own limits further out.
    shared = shared | {"limits": _reach(limits, usual[-1], origin).tolist()}
    wide = [
        curve_part(
            name, shared | {"knots": np.hstack([limits[0], knots[1:-1], limits[1]]).tolist()}
        )
        for _, knots in sorted(placed.items())
        if len(knots) > 2
    ]
    side = min(max(_STEP_SHARE, _ROWS_PER_KNOT / ranked.total), 0.5)
    low, high = ranked.quantiles([side, 1 - side])
    return Forms(curves, straight, centred, origin is not None, bends, wide, (low, high))


def _are_apart(knots: np.ndarray, limits: np.ndarray, origin: float | None) -> bool:
    """Whether a spline can tell the knots from each other, on the scale of the whole range."""
    if origin is not None:
        knots, limits = np.log(np.abs(knots - origin)), np.log(np.abs(limits - origin))
    return bool(np.abs(np.diff(knots)).min() > _CLOSEST_KNOTS * np.ptp(limits))


def _reach(limits: np.ndarray, knots: np.ndarray, origin: float | None) -> np.ndarray:
    """About where the outermost patients would lie: the outer knots, mirrored in the limits."""
    reach = 2 * limits - knots[[0, -1]]
    if origin is not None:  # The logarithm must stay clear of its origin.
        near = np.argmin(np.abs(limits - origin))
        reach[near] = limits[near]
    return reach


def curve_part(name: str, state: State) -> Part:
    """The curve of a column, as `splines.curve` reads its state."""
    return Part(f"curve({name})", ["call", "curve", [["column", name]], {}, state])


def with_step(curve: Part, step: float) -> Part:
    """A curve that also jumps on reaching a value."""
    return curve_part(curve.variable, curve.tree[-1] | {"step": step})


def _spike(ranked: Ranked) -> float | None:
    """The lowest or highest value, if rows pile up there, as they do at no cigarettes a day."""
    counts = ranked.counts
    end, beside = (0, 1) if counts[0] >= counts[-1] else (-1, -2)
    least = max(_SPIKE_SHARE * ranked.total, _SPIKE_RATIO * counts[beside], 2 * MIN_PATIENTS)
    return float(ranked.distinct[end]) if counts[end] >= least else None


def _origin(ranked: Ranked, limits: np.ndarray) -> float | None:
    """For a skewed number, the point from which the logs of its distances are about symmetric."""
    low, middle, high = ranked.blurred([0.05, 0.5, 0.95])
    short, long = sorted([middle - low, high - middle])
    if long <= _SKEWED * short:
        return None
    side = 1 if high - middle == long else -1
    to_limit = abs(middle - limits[0 if side > 0 else 1])
    # It must stay clear of the limit, or the last few values would stretch without end.
    distance = max(short * long / (long - short), to_limit + 0.1 * (short or 0.1 * long))
    return float(middle - side * distance)
