"""Plots of selection steps, effects, score cards and rival measures of importance."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from shapleyvic.errors import DataError
from shapleyvic.labels import Labels, display
from shapleyvic.metrics import METRIC_NAMES
from shapleyvic.plots.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    LIGHT_GREY,
    NOT_SIGNIFICANT,
    ORANGE,
    SIGNIFICANT,
    SKY,
    literal,
    new_axes,
    new_figure,
    row_axes,
)

_ACTIONS = {
    "start": ("", INK, "s", None),
    "filter": ("− ", GREY, "o", "Not significant"),
    "drop": ("− ", BLUE, "v", "Backward step"),
    "add": ("+ ", GREEN, "^", "Added back"),
}
_STRATA = (BLUE, ORANGE, GREEN, SKY, INK)
_MEASURES = {
    "shapleyvic": "ShapleyVIC\n(range over models)",
    "p_value": "Regression\n(−log₁₀ p)",
    "random_forest": "Random forest\n(share of impurity)",
    "xgboost": "XGBoost\n(share of gain)",
    "shap": "Regression\n(mean |SHAP|)",
}


def plot_steps(
    steps: pd.DataFrame,
    criterion: str,
    plain: tuple[int, float] | None,
    ax: Axes | None,
    labels: Labels,
) -> Axes:
    """The criterion after each step, from the full model at the top."""
    moves = zip(steps["action"][1:], steps["variable"][1:], strict=True)
    names = [_ACTIONS[action][0] + display(name, labels) for action, name in moves]
    ax = row_axes(ax, ["All variables", *names])
    ax.plot(steps["criterion"], steps.index, color=LIGHT_GREY)
    for action, (_, colour, marker, meaning) in _ACTIONS.items():
        if len(own := steps[steps["action"] == action]):
            ax.plot(own["criterion"], own.index, marker, color=colour, label=meaning)
    if plain is not None:
        ax.axvline(plain[1], color=GREY, linestyle="--", label="Plain backward")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.set_xlabel(f"{criterion.upper()} after the step (lower is better)")
    return ax


def plot_effects(table: pd.DataFrame, effect: str, ax: Axes | None, labels: Labels) -> Axes:
    """Each term's effect with its 95% limits."""
    if table.empty:
        raise DataError("Every effect rests on too few patients to plot. Read summary() instead.")
    ax, rows = row_axes(ax, table.index, labels), np.arange(len(table))
    is_ratio = effect != "coefficient"
    shown = table.clip(1e-6, 1e6) if is_ratio else table
    ax.axvline(int(is_ratio), color=GREY, linewidth=1)
    ax.hlines(rows, shown["lower"], shown["upper"], color=BLUE)
    ax.plot(shown[effect], rows, "o", color=BLUE, markersize=5)
    if is_ratio:
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        subs = (1, 2, 5) if high / low < 300 else (1,)
        round_steps = MaxNLocator(6, steps=[1, 2, 5, 10])  # These put a tick at 1.
        ax.xaxis.set_major_locator(round_steps if high / low < 6 else LogLocator(subs=subs))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    name = effect.replace("_", " ").capitalize()
    ax.set_xlabel(f"{name} (95% limits, which ignore the selection)")
    return ax


def plot_parsimony(
    table: pd.DataFrame, metric: str, suggested: int, ax: Axes | None, labels: Labels
) -> Axes:
    """Cross-validated performance as columns join the card, from the top."""
    rows = np.arange(len(table))
    ax = row_axes(ax, [f"{display(name, labels)} ({n})" for n, name in table["added"].items()])
    values = table[metric]
    ax.errorbar(values, rows, xerr=table["se"], color=BLUE, ecolor=SKY, marker="o")
    ax.axhline(suggested - 0.5, color=GREY, linestyle="--", label="Within 1% of the best")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    ax.set_xlabel(f"Cross-validated {METRIC_NAMES[metric]} (± 1 standard error)")
    ax.set_ylabel("Column added (number on the card)")
    return ax


def plot_points(points: pd.DataFrame, ax: Axes | None, labels: Labels) -> Axes:
    """The card, with a bar for each band."""
    table = points.reset_index()
    pairs = zip(table["variable"], table["band"], strict=True)
    ax = row_axes(ax, [f"{display(name, labels)}: {band}" for name, band in pairs], width=4.2)
    colours = [(BLUE, GREEN)[at % 2] for at in table["variable"].factorize()[0]]
    ax.bar_label(ax.barh(table.index, table["points"], color=colours), padding=3)
    ax.margins(x=0.08)
    ax.set_xlabel("Points")
    return ax


def plot_risk(lines: pd.DataFrame, share: pd.Series, prediction: str, ax: Axes | None) -> Axes:
    """The prediction for each total, dotted beyond the totals of the training rows.

    `lines` has a column for each stratum, or one unnamed. `share` is the rows at or above a total.
    """
    ax = new_axes(ax)
    seen = (share > 0) & (share.shift(-1, fill_value=0) < share.iloc[0])
    ax.plot(lines, color=GREY, linestyle=":")
    if list(lines) == [""]:
        ax.plot(lines[seen], color=BLUE, linewidth=2, label="Totals in the training rows")
    elif lines.shape[1] <= len(_STRATA):
        for (name, line), colour in zip(lines[seen].items(), _STRATA, strict=False):
            ax.plot(line, color=colour, linewidth=2, label=literal(name))
    else:
        ax.plot(lines[seen], color=BLUE, linewidth=1)[0].set_label("One line for each stratum")
    if prediction == "hazard ratio":
        ax.set_yscale("log")
    ax.set(xlabel="Total points", ylabel=literal(f"Predicted {prediction}"))
    ax.grid(color="#E8E8E8")
    ax.legend(frameon=False, loc="upper left")
    return ax


def plot_importances(table: pd.DataFrame, labels: Labels) -> Figure:
    """A panel for each measure. Blue marks the variables that ShapleyVIC finds significant."""
    table = table.assign(p_value=-np.log10(table["p_value"].clip(1e-300)))
    measures = [name for name in _MEASURES if name in table]
    figure = new_figure(2.6 + 1.9 * len(measures), max(3.0, 1.6 + 0.27 * len(table)))
    axes, rows = figure.subplots(1, len(measures)), np.arange(len(table))
    colours = np.where(table["significant"], SIGNIFICANT, NOT_SIGNIFICANT)
    for ax, name in zip(axes, measures, strict=True):
        row_axes(ax, table.index, labels).barh(rows, table[name], color=colours)
        ax.tick_params(labelleft=name == "shapleyvic")
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.set_title(_MEASURES[name], fontsize="medium")
    axes[0].hlines(rows, table["lower"], table["upper"], color=ORANGE, linewidth=3)
    axes[1].axvline(-np.log10(0.05), color=INK, linestyle="--", linewidth=1)
    figure.supxlabel("Blue: significant by ShapleyVIC. Dashed: p = 0.05.", fontsize="medium")
    return figure
