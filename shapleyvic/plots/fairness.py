"""Plots of performance by group, and of loss against unfairness."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from shapleyvic.labels import Labels, display
from shapleyvic.plots.style import (
    BLUE,
    GREY,
    INK,
    LIGHT_GREY,
    PALETTE,
    SKY,
    literal,
    new_axes,
    row_axes,
)

_TITLES = {
    "auc": "AUC",
    "tpr": "True positive rate",
    "fpr": "False positive rate",
    "ppv": "Positive predictive value",
    "selection_rate": "Share called positive",
    "observed_over_expected": "Observed over expected events",
    "equal_opportunity": "Equal opportunity gap",
    "equalized_odds": "Equalized odds gap",
    "balanced_error": "Balanced error gap",
    "unfairness": "Unfairness index",
}
_MOST_GROUPS = 80


def plot_groups(
    groups: pd.DataFrame, counts: pd.DataFrame, metric: str, ax: Axes | None, labels: Labels
) -> Axes:
    """A point and an interval for each group, against a line for everyone (the first row).

    `counts` says whether a group counts towards the gap in each metric.
    """
    groups, everyone = groups.iloc[1:], groups[metric].iloc[0]
    shown = np.sort(np.argsort(-groups["size"].to_numpy(), kind="stable")[:_MOST_GROUPS])
    cut_short, groups = len(shown) < len(groups), groups.iloc[shown]
    counted = counts[metric].to_numpy()[1:][shown]
    ax = row_axes(
        ax, [f"{display(attribute, labels)}: {group}" for attribute, group in groups.index]
    )
    value, lower, upper = (groups[metric + end].to_numpy() for end in ("", "_lower", "_upper"))
    ax.axvline(everyone, color=INK, linewidth=1, linestyle=":", label="Everyone")
    for chosen, color, fill, label in (
        (counted, BLUE, BLUE, None),
        (~counted, SKY, "white", "Too small for the gap"),
    ):
        if len(at := np.flatnonzero(chosen)):
            ax.hlines(at, lower[at], upper[at], color=color)
            ax.plot(value[at], at, "o", color=color, markerfacecolor=fill, label=label)
    for row in np.flatnonzero(np.isnan(value)).tolist():
        why = "withheld" if groups["flag"].iloc[row] == "withheld" else "undefined"
        ax.text(0.01, row, why, transform=ax.get_yaxis_transform(), va="center", color=GREY)
    attributes = groups.index.get_level_values("attribute")
    for row in np.flatnonzero(attributes[1:] != attributes[:-1]).tolist():
        ax.axhline(row + 0.5, color=LIGHT_GREY, linewidth=0.8)
    largest = f", in the {_MOST_GROUPS} largest groups" if cut_short else ""
    ax.set_xlabel(f"{_TITLES[metric]} (95% interval){largest}")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize="small")
    return ax


def plot_tradeoff(
    models: pd.DataFrame, chosen: int, gap: str, ax: Axes | None, labels: Labels
) -> Axes:
    """Every near-optimal model's extra loss against its gap, by the variables that it lacks."""
    ax = new_axes(ax, 7.4, 4.4)
    style: dict[str, Any]
    extra_loss = models.loss_ratio - 1
    colors = cycle(color for color in PALETTE if color != INK)
    dots: dict[str, Any] = {"s": 9, "alpha": 0.45, "linewidths": 0, "rasterized": True}
    if len(barred := models[~models.eligible]):
        style = {**dots, "linewidths": 0.4, "label": "Reverses a sensitive effect"}
        ax.scatter(extra_loss[barred.index], barred[gap], c=INK, marker="x", **style)
    for (without, part), color, marker in zip(
        models[models.eligible].groupby("without", sort=False), colors, cycle("os^vDP")
    ):
        label = f"Without {literal(without, labels)}" if without else "All variables"
        ax.scatter(extra_loss[part.index], part[gap], c=color, marker=marker, label=label, **dots)
    for label, at, marker, size in (("Best-fitting", 0, "D", 8), ("Fairest", chosen, "*", 16)):
        style = {"color": INK, "markersize": size, "markeredgecolor": "white", "clip_on": False}
        ax.plot(extra_loss[at], models[gap][at], marker, label=label, **style)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(
        xlabel="Training loss above the best model's", ylabel=f"{_TITLES[gap]} (validation rows)"
    )
    ax.set_ylim(bottom=0)
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    for handle in filter(None, legend.legend_handles[:-2]):
        handle.set(alpha=1, sizes=[30])
    return ax
