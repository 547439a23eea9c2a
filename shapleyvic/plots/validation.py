"""Calibration, decision, instability and forest plots."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from shapleyvic.plots.style import BLUE, GREY, INK, PALETTE, SAND, SKY, literal, new_axes, row_axes

_HISTOGRAM_BINS = 50
_HISTOGRAM_HEIGHT = 0.14  # of the range of the axis
_BANDS = 40
_DASHES = ("-", "--", "-.", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)))
_BEYOND = 0.1  # of the range
_PERFECT = {
    "calibration_intercept": 0, "calibration_slope": 1, "hazard_slope": 1,
    "observed_over_expected": 1,
}  # fmt: skip


def plot_calibration(
    curve: pd.DataFrame,
    predictions: np.ndarray,
    weights: np.ndarray,
    predicted: str,
    with_apparent: bool,
    ax: Axes | None,
) -> Axes:
    """The curve with its 95% band. The histogram hangs below the lowest value."""
    ax, x = new_axes(ax, 5.4, 5.8), curve.index.to_numpy()
    shown = np.append(x, curve["estimate"].dropna())
    low, high = (0.0 if "risk" in predicted else shown.min()), shown.max()
    span = (high - low) or 1.0
    high += 0.03 * span
    ax.plot([low, high], [low, high], color=GREY, linewidth=1, label="Perfect")
    ax.fill_between(x, curve["lower"].clip(low), curve["upper"], color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(x, curve["estimate"], color=BLUE, linewidth=2, label="Validated (95% interval)")
    if with_apparent:
        ax.plot(x, curve["apparent"], color=INK, linestyle=":", label="Apparent")
    counts, edges = np.histogram(predictions, _HISTOGRAM_BINS, (low, high), weights=weights)
    floor = low - (_HISTOGRAM_HEIGHT + 0.02) * span
    tops = floor + _HISTOGRAM_HEIGHT * span * counts / counts.max()
    ax.stairs(tops, edges, baseline=floor, fill=True, color=SAND, label="Patients")
    ax.set(xlim=(low, high), ylim=(floor, high))
    ax.set(xlabel=f"Predicted {predicted}", ylabel=f"Observed {predicted}")
    ax.set_yticks([tick for tick in ax.get_yticks() if low - 1e-9 <= tick <= high])
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    return ax


def plot_decision(
    curves: pd.DataFrame, treat_all: pd.Series, ax: Axes | None, limits: pd.DataFrame | None = None
) -> Axes:
    """A curve for each column, up to the threshold from which no model is of use."""
    ax, x, top = new_axes(ax), curves.index.to_numpy(), max(treat_all.max(), curves.max().max())
    ax.axhline(0, color=INK, linewidth=1, label="Treat nobody")
    ax.plot(x, treat_all, color=GREY, linestyle=":", label="Treat everyone")
    if limits is not None:
        ax.fill_between(x, limits["lower"], limits["upper"], color=BLUE, alpha=0.2, linewidth=0)
    for name, color, dashes in zip(curves, cycle(PALETTE), cycle(_DASHES)):
        ax.plot(x, curves[name], color=color, linestyle=dashes, linewidth=2, label=literal(name))
    useful = x[(curves.max(axis=1) > 0.02 * top) | (treat_all > 0)]
    top = max(top, x[0])
    ax.set(xlim=(0, min(1.2 * useful.max(initial=x[9]), x[-1])), ylim=(-0.15 * top, 1.08 * top))
    ax.set(xlabel="Risk from which a patient is treated", ylabel="Net benefit per patient")
    ax.legend(loc="best", frameon=False, fontsize="small")
    return ax


def plot_instability(table: pd.DataFrame, predicted: str, ax: Axes | None) -> Axes:
    """The resamples' limits, averaged over patients with about the same prediction."""
    ax, values = new_axes(ax, 5.4, 5.2), table["predicted"]
    # Bands of equal width follow the tail, and so that none is a single patient, they hold five.
    order = np.argsort(values.to_numpy(), kind="stable")
    edges = np.linspace(values.min(), values.max(), _BANDS + 1)[1:-1]
    starts = values.to_numpy()[order].searchsorted(edges) // 5 * 5
    starts = np.unique(starts[starts <= len(order) - 5])
    bands = table.iloc[order].groupby(np.digitize(np.arange(len(order)), starts)).mean()
    x = bands["predicted"]
    label = "Limits of 95% of the resamples' models"
    ax.fill_between(x, bands["lower"], bands["upper"], color=BLUE, alpha=0.25, lw=0, label=label)
    ax.plot(x, x, color=INK, linewidth=1, label="This model")
    ax.set(
        xlabel=f"This model's {predicted}", ylabel=f"The same patient's {predicted} in resamples"
    )
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    return ax


def plot_centres(centres: pd.DataFrame, pooled: pd.DataFrame, title: str, ax: Axes | None) -> Axes:
    """Each centre's estimate, then the one row of `pooled`, and the limits for a new centre."""
    metric, mean, count = pooled.index[0], pooled.iloc[0], len(centres)
    names = [f"{name} ({size:,})" for name, size in centres["size"].items()]
    has_new = not np.isnan(mean["new_lower"])
    ax = row_axes(ax, [*names, "Pooled", *["A new centre"] * int(has_new)])
    # With no lower limit, a line runs to an arrow beyond all else that is drawn.
    open_rows = np.flatnonzero(np.isneginf([*centres["lower"], *mean[["lower", "new_lower"]]]))
    if len(open_rows):
        drawn = np.ma.masked_invalid(np.append(centres[["estimate", "lower", "upper"]], mean))
        edge = drawn.min() - _BEYOND * drawn.ptp()
        ax.plot(np.full(len(open_rows), edge), open_rows, "<", color=INK)
        centres, mean = centres.replace(-np.inf, edge), mean.replace(-np.inf, edge)
    ax.hlines(range(count), centres["lower"], centres["upper"], color=BLUE)
    ax.plot(centres["estimate"], range(count), "s", color=BLUE, markersize=5)
    corners = mean[["lower", "estimate", "upper", "estimate"]]
    ax.fill(corners, count + np.array([0, 0.25, 0, -0.25]), color=INK)
    if has_new:
        ax.hlines(count + 1, mean["new_lower"], mean["new_upper"], color=SKY, linewidth=4)
    if metric in _PERFECT:
        ax.axvline(_PERFECT[metric], color=GREY, linewidth=1, zorder=0)
    ax.set_xlabel(f"{title} (95% interval)")
    return ax
