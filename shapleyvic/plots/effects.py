"""Each variable's effect, one panel each."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from shapleyvic.errors import DataError
from shapleyvic.labels import Labels, display
from shapleyvic.plots.style import GREY, PALETTE, SAND, literal, new_axes, new_figure

MOST_PANELS = 24
_COLUMNS = 3
_LEVEL_CHARACTERS = 32  # that fit under a panel
_HISTOGRAM_HEIGHT = 0.16  # of a panel


def plot_effects(table: pd.DataFrame, effect: str, band: str, labels: Labels = None) -> Figure:
    """Panels from what `effects()` returns, in its order. `band` says what the limits are."""
    panels = list(table.groupby("variable", sort=False))[:MOST_PANELS]
    if not panels:
        raise DataError("The model has no variables, so there are no effects to plot.")
    n_columns = 2 if len(panels) == 4 else min(_COLUMNS, len(panels))
    n_rows = -(-len(panels) // n_columns)
    figure = new_figure(max(3.3 * n_columns, 5.5), 2.7 * n_rows + 0.6)
    is_ratio = effect != "coefficient"
    for at, (name, rows) in enumerate(panels):
        ax = new_axes(figure.add_subplot(n_rows, n_columns, at + 1))
        _panel(ax, rows, is_ratio, labels)
        ax.set_title(_wrapped(display(name, labels)) + "\n", fontsize=10, fontweight="bold")
        reference = f"against {_labelled(rows['reference'].iloc[0], labels)}"
        if rows["given"].nunique() == 1:
            reference += f", at {_labelled(rows['given'].iloc[0], labels)}"
        reference = _wrapped(reference, 56, 1)
        ax.text(0.5, 1.02, reference, size=8, ha="center", va="bottom", transform=ax.transAxes)
        if at % n_columns == 0:
            ax.set_ylabel(effect.replace("_", " ").capitalize() if is_ratio else "Difference")
    hidden = table["variable"].nunique() - len(panels)
    more = f" {hidden} more are not shown." if hidden else ""
    figure.supxlabel(f"Bands: {band}. Bars: rows.{more}", fontsize=9)
    return figure


def _panel(ax: Axes, rows: pd.DataFrame, is_ratio: bool, labels: Labels) -> None:
    lines = list(rows.groupby("given", sort=False, dropna=False))
    first = lines[0][1]
    has_levels = first["value"].isna().all()
    x = np.arange(len(first)) if has_levels else first["value"].to_numpy()
    for at, (given, line) in enumerate(lines):
        colour, label = PALETTE[at % len(PALETTE)], literal(_labelled(given, labels))
        if has_levels:
            shifted = x + 0.5 * (at - (len(lines) - 1) / 2) / len(lines)
            ax.vlines(shifted, line["lower"], line["upper"], colors=colour, linewidth=4, alpha=0.35)
            ax.plot(shifted, line["effect"], "o", color=colour, markersize=5, label=label)
        else:
            ax.fill_between(x, line["lower"], line["upper"], color=colour, alpha=0.2, linewidth=0)
            ax.plot(x, line["effect"], color=colour, label=label)
    ax.axhline(float(is_ratio), color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    _scale(ax, rows, is_ratio, len(lines))
    if first["rows"].max() > 0:
        heights = _HISTOGRAM_HEIGHT * first["rows"] / first["rows"].max()
        width = 0.5 if has_levels else x[1] - x[0]
        ax.bar(x, heights, width, color=SAND, zorder=0, transform=ax.get_xaxis_transform())
    if has_levels:
        texts = [_wrapped(level, 18, 1) for level in first["level"]]
        if len(texts) * max(map(len, texts)) > _LEVEL_CHARACTERS:
            ax.set_xticks(x, texts, rotation=40, ha="right", rotation_mode="anchor")
        else:
            ax.set_xticks(x, texts)
        ax.set_xlim(-0.6, len(x) - 0.4)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=not (x % 1).any()))
    if len(lines) > 1:
        tight = {"borderaxespad": 0, "columnspacing": 1, "handlelength": 1, "handletextpad": 0.4}
        ax.legend(fontsize=7, frameon=False, loc="upper center", ncols=2, **tight)
        along, is_pair, _ = first["reference"].iloc[0].partition(" = ")
        if is_pair:
            ax.set_xlabel(_wrapped(display(along, labels), lines=1), fontsize=8)
    ax.tick_params(labelsize=8)


def _scale(ax: Axes, rows: pd.DataFrame, is_ratio: bool, n_lines: int) -> None:
    """Room for the histogram and any legend; ratios on a log scale, with plain numbers."""
    ends = np.array([rows["lower"].min(), rows["upper"].max()])
    low, high = np.log(ends.clip(1e-6, 1e6)) if is_ratio else ends
    span = high - low or 1.0
    headroom = 0.05 if n_lines == 1 else 0.13 * -(-n_lines // 2)
    limits = np.array([low - 1.4 * _HISTOGRAM_HEIGHT * span, high + headroom * span])
    if is_ratio:
        ax.set_yscale("log")
        steps = (1, 2, 5) if span < np.log(300) else (1,)
        ax.yaxis.set_major_locator(MaxNLocator(5) if span < np.log(6) else LogLocator(subs=steps))
        ax.yaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter("{x:g}")
    ax.set_ylim(*(np.exp(limits) if is_ratio else limits))


def _labelled(text: object, labels: Labels) -> str:
    """A text such as "age = 60, sex = male", with the columns' labels."""
    pieces = (piece.partition(" = ") for piece in str(text).split(", "))
    return ", ".join(f"{display(a, labels) if is_ else a}{is_}{b}" for a, is_, b in pieces)


def _wrapped(text: str, width: int = 34, lines: int = 2) -> str:
    return literal(textwrap.fill(text, width, max_lines=lines, placeholder="…"))
