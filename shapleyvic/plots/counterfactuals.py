"""Plots of counterfactuals: a patient's changes, a cohort's, the front, and convergence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from shapleyvic.errors import DataError
from shapleyvic.plots import style
from shapleyvic.plots.style import Labels, literal

_MEASURES = {
    "distance": "Size of the change (Gower distance)",
    "changes": "Variables changed",
    "plausibility": "Distance to the nearest real row",
}


def plot_changes(
    changes: pd.DataFrame,
    scores: pd.DataFrame,
    title: str,
    disclaimer: str,
    ax: Axes | None,
    labels: Labels,
) -> Axes:
    """One bar per change, as long as its part of the distance, coloured by answer.

    Each change's `step` and each answer's `risk` are text. Without changes, `title` says why.
    """
    if changes.empty:
        ax = style.new_axes(ax, height=1.6)
        ax.text(0.5, 0.5, literal(title), ha="center", va="center", wrap=True)
        ax.set_axis_off()
        return ax
    ax = style.row_axes(ax, changes["variable"], labels, width=6.4)
    for answer, part in changes.groupby("answer"):
        score = scores.loc[answer]
        held = f", holds in {score['share']:.1%}" if "share" in score else ""
        bars = ax.barh(
            part.index,
            part["distance"],
            0.7,
            color=style.PALETTE[answer % len(style.PALETTE)],
            label=f"{answer + 1}: risk {score['risk']}{held}",
        )
        ax.bar_label(bars, [literal(step) for step in part["step"]], padding=4, fontsize="small")
        if answer:
            ax.axhline(part.index[0] - 0.5, color=style.LIGHT_GREY, linewidth=0.8)
    ax.set_xlim(0, 1.7 * changes["distance"].max())
    ax.set_title(literal(title), loc="left", fontsize="medium")
    ax.legend(title="Answer", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    ax.set_xlabel("Size of each change (its part of the Gower distance)")
    _disclaim(ax, disclaimer)
    return ax


def plot_frequency(shares: pd.DataFrame, ax: Axes | None = None, labels: Labels = None) -> Axes:
    """The share of answers that change each variable, with one marker per group."""
    ax = style.row_axes(ax, shares.index, labels)
    offsets = np.linspace(-0.3, 0.3, shares.shape[1] + 2)[1:-1]
    for k, (group, values) in enumerate(shares.items()):
        marker, color = "osD^vPX*"[k % 8], style.PALETTE[k % len(style.PALETTE)]
        rows = np.arange(len(shares)) + offsets[k]
        ax.plot(values, rows, marker, color=color, label=literal(group), clip_on=False)
    ax.set(xlim=(0, 1), xlabel="Answers that change the variable")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color="#F2F2F2")
    if len(shares.columns):
        ax.legend(loc="upper left", bbox_to_anchor=(1.05, 1))
    return ax


def plot_sizes(rows: pd.DataFrame, measure: str, ax: Axes | None = None) -> Axes:
    """A box for each method and model, over the valid answers, with their number beside it."""
    methods, models = (rows[name].unique().tolist() for name in ("method", "model"))
    ax = style.new_axes(ax, height=1.4 + 0.28 * len(methods) * (len(models) + 0.5))
    height = 0.8 / len(models)
    for (method, model), part in rows.groupby(["method", "model"], sort=False):
        k, values = models.index(model), part.loc[part["valid"], measure]
        place = methods.index(method) - 0.4 + (k + 0.5) * height
        ax.boxplot(
            values,
            positions=[place],
            widths=0.75 * height,
            orientation="horizontal",
            patch_artist=True,
            manage_ticks=False,
            boxprops={"facecolor": style.PALETTE[k % len(style.PALETTE)]},
            medianprops={"color": style.INK},
            flierprops={"markersize": 3},
            label=literal(model) if method == methods[0] else None,
        )
        answered, margin = f"{len(values)} of {len(part)}", ax.get_yaxis_transform()
        ax.text(1.01, place, answered, transform=margin, va="center", size="small")
    ax.text(1.01, 1, "Answered", transform=ax.transAxes, va="bottom", size="small")
    ax.set_yticks(range(len(methods)), methods)
    ax.set(ylim=(len(methods) - 0.5, -0.5), xlabel=_MEASURES[measure])
    ax.set_xlim(left=0)
    if len(models) > 1:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return ax


def plot_front(
    risks: pd.DataFrame, distance: np.ndarray, marked: list[int], disclaimer: str, ax: Axes | None
) -> Axes:
    """Two diseases' risks against each other; any other number of them against the distance.

    The `marked` rows are the patient now, the recommendation, and any smaller changes.
    """
    ax = style.new_axes(ax, height=4.6)
    if risks.shape[1] == 2:
        x, y = risks.to_numpy().T
        points = ax.scatter(x, y, 14, distance, cmap=style.COLORMAP)
        ax.figure.colorbar(points, ax=ax, label=_MEASURES["distance"])
        ax.set(xlabel=f"Risk of {literal(risks.columns[0])}")
        ax.set(ylabel=f"Risk of {literal(risks.columns[1])}")
        across, up = x[marked, None], y[marked, None]
    else:
        for k, (name, values) in enumerate(risks.items()):
            color = style.PALETTE[k % len(style.PALETTE)]
            ax.scatter(distance, values, 12, color, label=literal(name))
        ax.set(xlabel=_MEASURES["distance"], ylabel="Risk")
        up = risks.to_numpy()[marked]
        across = np.broadcast_to(distance[marked, None], up.shape)
    ax.scatter(across[0], up[0], 90, style.INK, marker="X", edgecolors="white", label="Now")
    ax.scatter(
        across[1], up[1], 220, style.VERMILION, marker="*", edgecolors="white", label="Recommended"
    )
    if len(marked) > 2:
        ax.scatter(
            across[2:], up[2:], 80, "none", edgecolors=style.VERMILION, label="Smaller change"
        )
    for row, x, y in zip(marked[2:], across[2:], up[2:], strict=True):
        spot, box = (x[0], y.max()), {"facecolor": "white", "edgecolor": "none", "pad": 1}
        ax.annotate(f"row {row}", spot, (8, 6), textcoords="offset points", size=8, bbox=box)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
    _disclaim(ax, disclaimer)
    return ax


def plot_convergence(history: Sequence[float] | pd.Series, ax: Axes | None = None) -> Axes:
    """The hypervolume by generation. A curve that still rises calls for more generations."""
    if not len(history):
        raise DataError("Only a search by method='moc' has generations to plot.")
    ax = style.new_axes(ax, height=3.4)
    ax.plot(pd.Series(history), color=style.BLUE)
    ax.set(xlabel="Generation", ylabel="Hypervolume of the front")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _disclaim(ax: Axes, disclaimer: str) -> None:
    ax.annotate(
        disclaimer,
        (0, 0),
        (0, -6),
        xycoords=("axes fraction", ax.xaxis.label),
        textcoords="offset points",
        va="top",
        fontsize="x-small",
        color="#595959",
    )
