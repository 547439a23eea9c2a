"""Plots of importance: across the models, and for one patient."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from shapleyvic.plots import style
from shapleyvic.plots.style import Labels

_SLICES = 48
_SMOOTHING = np.exp(-0.5 * (np.arange(-6, 7) / 1.8) ** 2)


def bars(
    summary: pd.DataFrame,
    shares: Sequence[str],
    verdicts: Sequence[str],
    is_net: np.ndarray,
    loss_name: str | None,
    ax: Axes | None,
    labels: Labels,
) -> Axes:
    """Each variable's importance with its two intervals, and its share and verdict in words."""
    ax, rows = style.row_axes(ax, summary.index, labels, width=6.4), np.arange(len(summary))
    colours = np.where(summary["significant"], style.SIGNIFICANT, style.NOT_SIGNIFICANT)
    ax.barh(rows, summary["importance"], height=0.74, color=colours.tolist())
    has_confidence = summary["ci_lower"].notna().any()
    has_range = (summary["upper"] > summary["lower"]).any()  # A single model has none.
    apart = 0.17 * (has_confidence and has_range)
    band: dict[str, Any] = {"color": style.ORANGE, "linewidth": 3}
    ax.hlines(rows + apart, summary["lower"], summary["upper"], **band)
    handles: list[Artist] = [Line2D([], [], label="Range over models", **band)] if has_range else []
    if has_confidence:
        whisker = _whiskers(ax, rows - apart, summary[["ci_lower", "ci_upper"]])
        whisker.set_label("95% confidence interval")
        handles.insert(0, whisker)
    if handles:
        _legend_above(ax, handles)
    _from_zero(ax)
    shares = ["*" * int(marked) + text for text, marked in zip(shares, is_net, strict=True)]
    _write_beside(ax, "Share", shares, summary["significant"], offset=34, align="right")
    _write_beside(ax, "Verdict", verdicts, summary["significant"], offset=42, align="left")
    footnote = "\n* Net of what cancels between near repeats" if is_net.any() else ""
    ax.set_xlabel(_importance_label(loss_name) + footnote)
    return ax


def _write_beside(
    ax: Axes, title: str, texts: Sequence[str], stressed: pd.Series, offset: int, align: str
) -> None:
    """A column of words, `offset` points to the right of the axes."""
    font: dict[str, Any] = {"textcoords": "offset points", "ha": align, "fontsize": "small"}
    ax.annotate(title, (1, 1), (offset, 5), "axes fraction", style="italic", **font)
    for row, (text, bold) in enumerate(zip(texts, stressed, strict=True)):
        place, weight = ax.get_yaxis_transform(), "bold" if bold else "normal"
        ax.annotate(text, (1, row), (offset, 0), place, va="center", weight=weight, **font)


def violins(
    values: pd.DataFrame,
    loss_ratio: pd.Series | None,
    loss_name: str | None,
    ax: Axes | None,
    labels: Labels,
) -> Axes:
    """Each variable's values over the models; a slice's colour is the mean loss of its models."""
    ax = style.row_axes(ax, values.columns, labels, width=6)
    excess = np.zeros(len(values)) if loss_ratio is None else loss_ratio.to_numpy() - 1
    shapes, colours = zip(
        *(_violin(column, excess, row) for row, column in enumerate(values.to_numpy().T)),
        strict=True,
    )
    slices = PolyCollection(list(np.concatenate(shapes)), edgecolors="face", linewidths=0.3)
    ax.add_collection(slices)
    if loss_ratio is None:
        slices.set_facecolor(style.BLUE)
    else:
        slices.set(array=np.concatenate(colours), cmap=style.COLORMAP)
        _colour_bar(ax, slices, "Mean loss above the best model's", values.shape[1])
    ax.axvline(0, color=style.INK, linewidth=0.8)
    ax.autoscale(axis="x")
    ax.locator_params(axis="x", nbins=6)
    ax.set_xlabel(_importance_label(loss_name))
    return ax


def _violin(values: np.ndarray, excess: np.ndarray, row: int) -> tuple[np.ndarray, np.ndarray]:
    """Quadrilaterals that span exactly the values' range, and the mean excess loss in each."""
    low, span = values.min(), np.ptp(values)
    nearest = np.rint((values - low) / (span or 1) * _SLICES).astype(int)
    density, loss = (
        np.convolve(np.bincount(nearest, weights, _SLICES + 1), _SMOOTHING, "same")
        for weights in (None, excess)
    )
    x = low + np.linspace(0, span, _SLICES + 1)
    half = 0.03 + 0.39 * density / density.max()
    upper, lower = np.column_stack([x, row + half]), np.column_stack([x, row - half])
    shapes = np.stack([upper[:-1], upper[1:], lower[1:], lower[:-1]], axis=1)
    mass = density[:-1] + density[1:]
    return shapes[mass > 0], (loss[:-1] + loss[1:])[mass > 0] / mass[mass > 0]


def ranks(table: pd.DataFrame, ax: Axes | None, labels: Labels) -> Axes:
    """The share of models in which each variable takes each rank, best mean rank first."""
    table = table[table.mean().sort_values(kind="stable").index]
    size = table.shape[1]
    # Of very many variables only the first are drawn, and ranks beyond theirs are left blank.
    counts = [
        np.bincount(column, minlength=size + 1)[1 : size + 1] for column in table.to_numpy(int).T
    ]
    ax = style.row_axes(ax, table.columns, labels, width=6)
    ax.grid(False)
    edges = np.arange(size + 1)
    shares = np.ma.masked_equal(np.array(counts) / len(table), 0)
    mesh = ax.pcolormesh(edges + 0.5, edges - 0.5, shares, cmap="Blues", norm=PowerNorm(0.6, 0))
    _colour_bar(ax, mesh, "Share of models", size)
    ax.set_xticks([1, *(at for at in MaxNLocator(10, integer=True).tick_values(0, size) if at > 1)])
    ax.set_xlim(0.5, size + 0.5)
    ax.set_xlabel("Rank within a model (1 is the most important)")
    return ax


def losses(draws: pd.DataFrame, ax: Axes | None) -> Axes:
    """The loss of every draw, kept or rejected."""
    excess, kept = draws["loss_ratio"].to_numpy() - 1, draws["kept"].to_numpy()
    ax = style.new_axes(ax, height=3.6)
    # Bins end where the kept models do, so that the loss criterion's cut shows as a clean edge.
    step = max(excess[kept].max(), 1e-9) / 20
    edges = np.nextafter(step * np.arange(min(0, excess.min() // step), 61), np.inf)
    beyond = np.count_nonzero(excess > edges[-1])
    edges = edges[: np.searchsorted(edges, excess[excess <= edges[-1]].max()) + 2]
    rejected = f"Rejected ({np.count_nonzero(~kept):,}"
    rejected += f"; {beyond:,} off the scale)" if beyond else ")"
    ax.hist(
        [excess[kept], excess[~kept]],
        bins=edges.tolist(),
        stacked=True,
        color=[style.BLUE, style.ORANGE],
        label=[f"Kept ({np.count_nonzero(kept):,})", rejected],
        edgecolor="white",
        linewidth=0.5,
    )
    _legend_above(ax, ax.get_legend_handles_labels()[0])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Loss above the best model's", ylabel="Draws")
    return ax


def contributions(
    table: pd.DataFrame, title: str, scale: str, ax: Axes | None, labels: Labels
) -> Axes:
    """What each variable adds to one patient's prediction, against the average patient."""
    names = [f"{style.display(name, labels)} = {value}" for name, value in table["value"].items()]
    ax = style.row_axes(ax, names)
    colours = np.where(table["contribution"] > 0, style.ORANGE, style.SKY)
    rows = np.arange(len(table))
    ax.barh(rows, table["contribution"], height=0.68, color=colours.tolist())
    _whiskers(ax, rows, table[["lower", "upper"]])
    _from_zero(ax)
    ax.set_title(style.literal(title), fontsize="medium")
    scale = style.literal(scale, labels)
    ax.set_xlabel(f"Contribution to the {scale},\nwith its range in 95% of the models")
    return ax


def _whiskers(ax: Axes, rows: np.ndarray, limits: pd.DataFrame) -> Line2D:
    """Draw a line with ticks between each row's two limits; return one for a legend."""
    line: dict[str, Any] = {"color": style.INK, "linewidth": 1.1, "markersize": 4}
    ax.hlines(rows, *limits.to_numpy().T, color=line["color"], linewidth=line["linewidth"])
    ax.plot(limits, np.c_[rows, rows], "|", **line)
    return Line2D([], [], **line)


def _from_zero(ax: Axes) -> None:
    ax.axvline(0, color=style.INK, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=6)


def _legend_above(ax: Axes, handles: list[Any]) -> None:
    ax.legend(
        handles=handles,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=len(handles),
        frameon=False,
        fontsize="small",
        handlelength=1.2,
        columnspacing=1,
        borderaxespad=0,
    )


def _colour_bar(ax: Axes, colours: Any, label: str, n_rows: int) -> None:
    shrink = min(1, 14 / n_rows)
    ax.figure.colorbar(colours, ax=ax, label=label, shrink=shrink, format=PercentFormatter(1))


def _importance_label(loss_name: str | None) -> str:
    return "Importance" if loss_name is None else f"Importance (reduction in {loss_name})"
