"""One patient's counterfactuals, as tables and as text."""

from dataclasses import dataclass, field
from functools import cached_property
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapleyvic.counterfactuals.region import Region
from shapleyvic.counterfactuals.space import Space
from shapleyvic.counterfactuals.stepping import Target
from shapleyvic.notes import Names, Note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from shapleyvic.plots.style import Labels

DISCLAIMER = Note(
    "disclaimer",
    "This describes the model. It is not medical advice, and not a claim about causes.",
)
_WAY_CHOSEN = (
    "The model chose which way to change {names}, and a model can favour harm, such as gaining "
    "weight or drinking more. Give each its direction."
)
_TITLE_WIDTH = 60  # characters
_VALUE_NOTES = {
    "unknown": "Not known, and so left alone: {names}. Each risk is a mean over the values of "
    "similar patients.",
    "coded as missing": "Coded as missing, and so left alone: {names}. Leave a value empty if it "
    "is only not known yet.",
    "zero as code": "0 is read as not measured, and so is no goal, in {names}. To allow it, give 0 "
    "as the lower bound.",
    "zero as value": "0 is read as a real value in {names}. If it stands for not measured, give a "
    "lower bound.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Counterfactuals:
    """What one patient could change.

    `table` has one row per answer, with the patient's columns; `scores` and `changes` describe
    those rows. `reason` says why there is no answer, or that none is needed; otherwise it is None.
    `risk` is the patient's own, or NaN if too little is known. With unknown values it is a mean
    over plausible ones, and `risk_range` bounds 95% of them. `history` is MOC's hypervolume.
    """

    table: pd.DataFrame
    risk: float
    risk_range: tuple[float, ...] | None
    target: Target
    method: str
    reason: Note | None
    notes: tuple[Note, ...]
    history: tuple[float, ...]
    _region: Region = field(repr=False)
    _points: np.ndarray = field(repr=False)
    _scores: dict[str, np.ndarray] = field(repr=False)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Per answer: `risk`, Gower `distance`, number of `changes`, `plausibility` (distance to
        the nearest real row) and, given an ensemble, the `share` of its models on target. With
        unknown values, also `risk_low` and `risk_high`."""
        return pd.DataFrame(self._scores)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row per change: `answer`, `variable`, `before`, `after`, and its `distance`."""
        return list_changes(self._region, self._points)

    def summary(self) -> pd.DataFrame:
        """The answers' `scores`, and the `fall` in risk that each brings."""
        return self.scores.assign(fall=self.risk - self.scores["risk"]).rename_axis("answer")

    def plot_changes(self, ax: "Axes | None" = None, labels: "Labels" = None) -> "Axes":
        """Each answer's changes."""
        from shapleyvic.plots.counterfactuals import plot_changes

        changes = self.changes
        steps = list(map(step_in_words, changes["before"], changes["after"]))
        scores = self.scores.assign(risk=self.scores["risk"].map(self.target.show))
        lines = [f"{self._risk_now()}; target {self.target}", *notes_in_words(self.notes)[0]]
        title = "\n".join(fill(line, _TITLE_WIDTH) for line in lines) if steps else str(self.reason)
        return plot_changes(changes.assign(step=steps), scores, title, DISCLAIMER, ax, labels)

    def plot_convergence(self, ax: "Axes | None" = None) -> "Axes":
        """The hypervolume of each generation, for `method="moc"`."""
        from shapleyvic.plots.counterfactuals import plot_convergence

        return plot_convergence(self.history, ax)

    def _risk_now(self) -> str:
        now = "not given" if np.isnan(self.risk) else self.target.show(self.risk)
        ends = f" ({range_in_words(*self.risk_range)})" if self.risk_range else ""
        return f"Risk now {now}{ends}"

    def __repr__(self) -> str:
        warnings, notes = notes_in_words(self.notes)
        lines = [f"{self._risk_now()}; target {self.target}; method {self.method}.", *warnings]
        if self.reason:
            lines.append(self.reason)
        for answer, changes in self.changes.groupby("answer"):
            score = self.scores.loc[answer]
            held = f", on target in {score['share']:.1%} of models" if "share" in score else ""
            risk = self.target.show(score["risk"])
            if self.risk_range:
                risk += f" ({score['risk_low']:.3f} to {score['risk_high']:.3f})"
            lines.append(
                f"{answer + 1}. {in_words(changes)}\n"
                f"   risk {risk}, distance {score['distance']:.3g}{held}"
            )
        return "\n".join([*lines, *notes])


def range_in_words(low: float, high: float) -> str:
    return f"{low:.3f} to {high:.3f}, depending on what is not known"


def notes_in_words(notes: tuple[Note, ...]) -> tuple[list[str], list[str]]:
    """The lines that stand beside the risk, as they cast doubt, and those that come last."""
    beside = [note for note in notes if note.kind in ("far outside", "way chosen")]
    return [f"Warning: {x}" for x in beside], [f"Note: {x}" for x in notes if x not in beside]


def value_notes(region: Region) -> list[Note]:
    """Name the values that stay because they are not known, and say how lone zeros were read."""
    found: dict[str, list[str]] = {}
    for j, variable in enumerate(region.space.variables):
        is_coded, reaches_zero = bool(variable.missing_codes), region.lower[j] <= 0
        if np.isnan(region.own[j]):
            kind = "unknown"
        elif not region.free[j] and region.own[j] in variable.missing_codes:
            kind = "coded as missing"
        elif region.free[j] and variable.has_lone_zero and is_coded != reaches_zero:
            kind = "zero as code" if is_coded else "zero as value"
        else:
            continue
        found.setdefault(kind, []).append(variable.name)
    return [Note(kind, _VALUE_NOTES[kind], names=Names.of(names)) for kind, names in found.items()]


def ways_chosen(region: Region, points: np.ndarray) -> list[str]:
    """The variables that these rows change in a direction that only the model vouches for."""
    chosen = np.flatnonzero(region.unguided & region.changed(points).any(axis=0))
    return [region.space.names[j] for j in chosen]


def way_notes(region: Region, points: np.ndarray) -> list[Note]:
    names = ways_chosen(region, points)
    return [Note("way chosen", _WAY_CHOSEN, names=Names.of(names))] if names else []


def list_changes(region: Region, points: np.ndarray) -> pd.DataFrame:
    """Each row's changes, the largest first."""
    effort, changed = region.space.effort(points, region.own), region.changed(points)
    rows = [
        (
            i,
            variable.name,
            variable.label(region.own[j]),
            variable.label(points[i, j]),
            effort[i, j],
        )
        for i in range(len(points))
        for j in np.argsort(-effort[i], kind="stable")
        if changed[i, j]
        for variable in [region.space.variables[j]]
    ]
    columns = ["answer", "variable", "before", "after", "distance"]
    table = pd.DataFrame(rows, columns=columns, dtype=object)
    return table.astype({"answer": int, "variable": str, "distance": float})


def step_in_words(before: object, after: object) -> str:
    return " → ".join(f"{x:.6g}" if isinstance(x, float) else str(x) for x in (before, after))


def in_words(changes: pd.DataFrame) -> str:
    return "; ".join(
        f"{c.variable} {step_in_words(c.before, c.after)}" for c in changes.itertuples()
    )


def with_changes(
    patients: pd.DataFrame, whose: np.ndarray, space: Space, points: np.ndarray
) -> pd.DataFrame:
    """Rows `whose` of the patients, with the model's columns replaced by these points."""
    decoded = space.decode(points)
    if space.columns == patients.columns.tolist():
        return decoded
    if len(decoded.columns) == len(patients.columns):
        return decoded[list(patients.columns)]
    others = patients.drop(columns=space.columns).iloc[whose].reset_index(drop=True)
    return pd.concat([others, decoded], axis=1)[list(dict.fromkeys(patients.columns))]
