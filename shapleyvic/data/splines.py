"""Spline bases: the chosen `curve`, and R's `rcs` and `ns` for formulas.

Each takes the values that are present, and a `state` that holds its knots as JSON can.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

State = dict[str, Any]
# Harrell (2015), Regression Modeling Strategies, table 2.3: the outer knots' quantiles.
_OUTER_QUANTILE = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}
_FEW_VALUES = 100  # below this, rms puts the outer knots at the fifth value from each end


def knot_quantiles(count: int) -> np.ndarray:
    """The usual places of a restricted cubic spline's knots."""
    outer = _OUTER_QUANTILE.get(count, 0.025)
    return np.linspace(outer, 1 - outer, count)


def restricted_cubic(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """`x` and its cubic terms, straight beyond the outer knots, in Harrell's scaling."""
    cubes = x - knots[:, None]
    np.maximum(cubes, 0, out=cubes)
    cubes *= cubes * cubes
    share = (knots[-1] - knots[:-2]) / (knots[-1] - knots[-2])
    mixing = np.eye(len(share), len(knots))
    mixing[:, -2], mixing[:, -1] = -share, share - 1
    columns = np.empty((len(knots) - 1, len(x)))
    columns[0] = x
    np.matmul(mixing / (knots[-1] - knots[0]) ** 2, cubes, out=columns[1:])
    return columns.T


def curve(x: np.ndarray, state: State) -> np.ndarray:
    """A chosen curve's columns, which are 0 at its `median` and flat beyond its `limits`.

    It is a natural cubic spline of x, or of log|x − origin| if x is skewed. Values at a `spike`
    have a level of their own, and it jumps on reaching a `step`. With `heights`, it is instead the
    broken line through them.
    """
    x, knots = np.concatenate([x, [state["median"]]]), state["knots"]
    if "heights" in state:
        columns = np.interp(x, knots, state["heights"])[None]
    else:
        (low, high), count = state["limits"], len(knots)
        points = np.concatenate([knots, np.minimum(np.maximum(x, low), high)])
        if "origin" in state:
            points = np.log(np.abs(points - state["origin"]))
        points = (points - points[0]) / (points[count - 1] - points[0])
        terms = restricted_cubic(points, points[:count]).T
        # One column for the height at each later knot, as the cubic terms are nearly collinear.
        columns = np.linalg.inv(terms[:, 1:count]) @ terms[:, count:]
    if "spike" in state:
        away = np.sign(knots[0] - state["spike"])
        columns = np.vstack([columns, (x - state["spike"]) * away <= 0])
    if "step" in state:
        columns = np.vstack([columns, x >= state["step"]])
    return (columns[:, :-1] - columns[:, -1:]).T


def rcs(x: np.ndarray, state: State, parms: int | Sequence[float] = 5) -> np.ndarray:
    """As `rms::rcs`: `parms` is the number of knots, or their places."""
    if not state:
        knots = np.unique(parms) if isinstance(parms, Sequence) else _rms_knots(x, int(parms))
        if len(knots) < 3:
            raise ValueError("it needs at least 3 different knots")
        state["knots"] = knots.tolist()
    return restricted_cubic(x, np.array(state["knots"], dtype=float))


def _rms_knots(x: np.ndarray, count: int) -> np.ndarray:
    """The default knots of `Hmisc::rcspline.eval`, which sets ties at either end apart."""
    distinct, counts = np.unique(x, return_counts=True)
    if count < 3 or len(distinct) < 5:
        raise ValueError("it needs at least 3 knots and 5 different values")
    if len(distinct) - 2 <= count:
        return distinct[1:-1]
    is_tied = counts / len(x) >= 0.05
    ends = [] if is_tied[1:-1].any() else [end for end in (0, -1) if is_tied[end]]
    beside = [distinct[1 if end == 0 else -2] for end in ends]
    rest = np.sort(x[~np.isin(x, [*distinct[ends], *beside])])
    outer, inner = knot_quantiles(count)[0], count - len(ends)
    knots = np.quantile(rest, np.linspace(outer, 1 - outer, inner) if inner > 1 else [0.5])
    if len(rest) < _FEW_VALUES:
        knots = np.sort([*knots, *beside])
        knots[0] = knots[0] if 0 in ends else rest[4]
        knots[-1] = knots[-1] if -1 in ends else rest[-5]
    return np.unique([*knots, *beside])


def ns(
    x: np.ndarray, state: State, df: int = 1, knots: float | Sequence[float] | None = None
) -> np.ndarray:
    """As `splines::ns`: B-splines with no curvature at the ends of the training range."""
    from scipy.interpolate import BSpline

    if not state:
        inner = np.quantile(x, np.arange(1, df) / df) if knots is None else np.unique(knots)
        state["knots"] = [float(x.min()), *inner.tolist(), float(x.max())]
        if df < 1 or (np.diff(state["knots"]) <= 0).any():
            raise ValueError("its knots must differ and lie inside the range, so give fewer")
    ends = state["knots"][0], state["knots"][-1]
    padded = np.pad(state["knots"], 3, mode="edge")
    splines = BSpline(padded, np.eye(len(padded) - 4)[:, 1:], 3)
    natural = np.linalg.qr(splines(ends, 2).T, mode="complete")[0][:, 2:]
    inside = np.clip(x, *ends)
    return (splines(inside) + splines(inside, 1) * (x - inside)[:, None]) @ natural
