"""Plots that make the naive Bayes and ANFIS readable."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from shapleyvic.errors import DataError
from shapleyvic.plots import style
from shapleyvic.plots.style import Labels

_PANELS_ACROSS = 4
_PANEL_CHARACTERS = 26
_LINES = ("-", "--", "-.", ":", (0, (5, 1)))
_GROUPS = {"no": (style.BLUE, "o"), "low": (style.BLUE, "o"), "some": (style.ORANGE, "s")}


def _colour(log_ratio: float) -> str:
    return style.VERMILION if log_ratio > 0 else style.BLUE if log_ratio < 0 else style.INK


def plot_likelihood_ratios(
    ratios: pd.DataFrame, ax: Axes | None = None, labels: Labels = None
) -> Axes:
    """Each category's likelihood ratio with its interval, on a log scale."""
    names = [f"{style.display(name, labels)}: {category}" for name, category in ratios.index]
    ax = style.row_axes(ax, names)
    variables = ratios.index.get_level_values("variable")
    for at, row in enumerate(ratios.itertuples()):
        colour = _colour(np.log(row.likelihood_ratio))
        ax.plot([row.lower, row.upper], [at, at], color=colour, linewidth=1.5)
        ax.plot(row.likelihood_ratio, at, "o", color=colour)
        if row.adjusted != row.likelihood_ratio:
            ax.plot(row.adjusted, at, "D", color=style.INK, markerfacecolor="none", markersize=5)
        if at and variables[at] != variables[at - 1]:
            ax.axhline(at - 0.5, color=style.LIGHT_GREY, linewidth=0.6)
    ax.axvline(1, color=style.INK, linewidth=0.8)
    ax.set_xscale("log")
    ax.set_xlim(min(ax.get_xlim()[0], 0.45), max(ax.get_xlim()[1], 2.2))
    decades = np.ptp(np.log10(ax.get_xlim()))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3.5 else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    key = "\n◇ as the model uses it" * bool(
        (ratios["adjusted"] != ratios["likelihood_ratio"]).any()
    )
    ax.set_xlabel(f"Likelihood ratio, with 95% interval (above 1 raises the risk){key}")
    return ax


def plot_path(path: pd.DataFrame, ax: Axes | None = None, labels: Labels = None) -> Axes:
    """One patient's risk as each variable's likelihood ratio moves it."""
    steps = path.iloc[1:]
    names = [f"{style.display(name, labels)}: {step}" for name, step in steps["category"].items()]
    ax = style.row_axes(ax, ["Prior", *names, "Posterior"])
    risks = path["risk"].to_numpy()
    for at, ratio in enumerate(steps["likelihood_ratio"], start=1):
        before, after, colour = risks[at - 1], risks[at], _colour(np.log(ratio))
        ax.plot([before, after], [at, at], color=colour, linewidth=2)
        ax.plot(after, at, ">" if ratio > 1 else "<" if ratio < 1 else "o", color=colour)
        _beside(ax, f"× {ratio:.2f}" if ratio != 1 else "no evidence", max(before, after), at)
    ax.vlines(risks, range(len(risks)), range(1, len(risks) + 1), style.GREY, ":", linewidth=1)
    for at, risk in ((0, risks[0]), (len(risks), risks[-1])):
        ax.plot(risk, at, "o", color=style.INK)
        _beside(ax, f"{risk:.1%}", risk, at)
    ax.set_xlim(0, 1.25 * risks.max())
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(1.001, 1.25 * risks.max())])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Risk (each step multiplies the odds)")
    return ax


def plot_selection(steps: pd.DataFrame, ax: Axes | None = None, labels: Labels = None) -> Axes:
    """The cross-validated AUC after each variable enters, and after the first that did not."""
    ax = style.row_axes(ax, [f"+ {style.display(name, labels)}" for name in steps.index])
    ax.plot(steps["auc"], range(len(steps)), color=style.GREY, linewidth=1)
    for at, (area, kept) in enumerate(zip(steps["auc"], steps["kept"], strict=True)):
        ax.plot(area, at, "o", color=style.BLUE, markerfacecolor=style.BLUE if kept else "white")
        _beside(ax, f"{area:.3f}" + ("" if kept else ", not kept"), area, at)
    low, high = ax.get_xlim()
    ax.set_xlim(low, high + 0.3 * (high - low))
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel("AUC in the folds that chose the variables, so a little high")
    return ax


def _beside(ax: Axes, text: str, x: float, y: float) -> None:
    ax.annotate(text, (x, y), (8, 0), textcoords="offset points", va="center", fontsize=9)


def plot_memberships(
    curves: Mapping[str, pd.DataFrame], ax: Any = None, labels: Labels = None
) -> np.ndarray:
    """A panel of each number's fuzzy sets."""
    titles = [textwrap.fill(style.display(name, labels), _PANEL_CHARACTERS) for name in curves]
    if ax is None:
        down = -(-len(curves) // _PANELS_ACROSS)
        across = -(-len(curves) // down)
        extra_lines = max(title.count("\n") for title in titles)
        height = 0.9 + (1.9 + 0.17 * extra_lines) * down
        figure = style.new_figure(max(5.6, 0.8 + 2.4 * across), height)
        ax = [figure.add_subplot(down, across, at + 1) for at in range(len(curves))]
    panels = np.ravel(ax)
    if len(panels) < len(curves):
        raise DataError(f"{len(curves)} numbers need as many axes. Give more, or name variables.")
    for panel, title, sets in zip(panels, titles, curves.values(), strict=False):
        style.new_axes(panel)
        for word, colour, line in zip(sets, style.PALETTE, _LINES, strict=False):
            panel.plot(sets.index, sets[word], color=colour, linestyle=line, label=word)
        panel.set(xlabel=style.literal(title), ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])
        panel.locator_params(axis="x", nbins=4)
    panels[0].set_ylabel("Membership")
    legend = panels[0].legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=len(_LINES), frameon=False, fontsize=9
    )
    # Out of the layout the legend may run over the next panel; the blank title keeps its room.
    legend.set_in_layout(False)
    panels[0].set_title(" ", pad=16)
    return panels


def plot_profiles(
    means: pd.DataFrame,
    sizes: pd.Series,
    ax: Axes | None = None,
    labels: Labels = None,
    patient: pd.Series | None = None,
) -> Axes:
    """Each risk group's standardised means, the terms that part the groups most on top."""
    means = means.iloc[np.argsort((means.min(axis=1) - means.max(axis=1)).to_numpy())]
    parts = [name.partition("[") for name in means.index]
    names = [style.display(name, labels) + bracket + level for name, bracket, level in parts]
    ax = style.row_axes(ax, names, labels)
    for group, size in sizes.items():
        colour, marker = _GROUPS.get(str(group).split()[0], (style.VERMILION, "^"))
        label = f"{group}, n = {size:,.0f}"
        ax.plot(means[group], range(len(means)), color=colour, marker=marker, lw=0.8, label=label)
    if patient is not None:
        own = patient[means.index]
        ax.plot(own, range(len(own)), "*", color=style.INK, markersize=12, label=patient.name)
    ax.axvline(0, color=style.INK, linewidth=0.8)
    what = "Group mean" if patient is None else "Patient and group means"
    ax.set_xlabel(f"{what}, in SDs from the training mean")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, title="Predicted", fontsize=9)
    return ax
