"""A points score, and the curve from which its length is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapleyvic.data.columns import TableLike, as_frame
from shapleyvic.data.design import Design
from shapleyvic.data.disclosure import RARE
from shapleyvic.data.encoder import Encoder, read_input
from shapleyvic.errors import DataError, warn
from shapleyvic.families.baseline import Baseline
from shapleyvic.files import saving
from shapleyvic.labels import Labels, display, label_rows
from shapleyvic.models.absolute_risk import fit_baseline
from shapleyvic.models.publishing.publishable import Publishable
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Names, Note, with_notes
from shapleyvic.selection.bands import Item

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEARLY = 0.99


@dataclass(frozen=True, eq=False)
class CardEncoder(Encoder):
    """Its terms are points, which every row has, so nothing is filled."""

    def _fill(self, x: np.ndarray, incomplete: list[str], notes: list[Note]) -> None:
        if complete := [name for name in incomplete if self._was_complete(name)]:
            template = "Missing values of {names} score as the commonest band."
            notes.append(Note("commonest band", template, names=Names.of(complete)))


@dataclass(frozen=True, eq=False, repr=False)
class ScoreCard(Publishable):
    """Points for each band of each column. `regression` turns their total into a prediction.

    `bands` and `share_at_or_above` are its counts of the training rows, which outlast those rows.
    """

    regression: Regression
    items: tuple[Item, ...]
    notes: tuple[Note, ...]
    bands: pd.DataFrame
    share_at_or_above: np.ndarray

    @classmethod
    def of(
        cls, regression: Regression, items: Sequence[Item], notes: Sequence[Note]
    ) -> "ScoreCard":
        """The card, with the training rows counted by band and by total."""
        frame, design = regression.training()
        lines = [
            line
            for item, source in zip(items, regression.encoder.inputs, strict=True)
            for line in _lines(item, read_input(frame, source, [])[1][design.positions], design)
        ]
        bands = pd.DataFrame(lines, columns=["variable", "band", "points", "rows"])
        totals = np.rint((design.x + regression.encoder.centre).sum(axis=1)).astype(int)
        counts = np.bincount(totals, design.weights, sum(max(item.points) for item in items) + 1)
        shares = np.cumsum(counts[::-1])[::-1] / counts.sum()
        if regression.outcome.competing:
            regression = replace(regression, kept_baseline=_baseline_of_totals(regression, design))
        return cls(regression, tuple(items), tuple(notes), bands.astype({"rows": int}), shares)

    @property
    def kept(self) -> list[str]:
        """The card's columns."""
        return [item.text for item in self.items]

    def table(self, labels: Labels = None) -> pd.DataFrame:
        """The `points` of each band, and how many training `rows` fall in it."""
        return label_rows(self.bands.set_index(["variable", "band"]), labels)

    def summary(self, labels: Labels = None) -> pd.DataFrame:
        """The card itself, as `table` gives it."""
        return self.table(labels)

    def points(self, data: TableLike) -> pd.Series:
        """Each row's total, from 0 to 100."""
        frame, notes = as_frame(data), list[Note]()
        totals = self.regression.encoder.matrix(frame, notes).sum(axis=1)
        warn(notes)
        return pd.Series(totals.astype(int), frame.index, name="points")

    def predict(self, data: TableLike, horizon: float | None = None) -> pd.Series:
        """What `risk_table` gives for each row's total; with a `horizon`, the risk by then."""
        return self.regression.predict(data, horizon)

    def risk_table(self, times: float | Sequence[float] | None = None) -> pd.DataFrame:
        """For each total: its prediction, and the share of training rows at or above it.

        An ordinal outcome adds each level's probability, and a Cox model the risk by `times`:
        with strata, in each of them that was followed for so long.
        """
        model = self.regression
        leading, slope = model.fit.params[: model.n_leading], model.fit.params[-1]
        totals = np.arange(len(self.share_at_or_above))
        eta = slope * (totals[:, None] - model.encoder.centre.sum())
        predicted = model.family.predict(leading[None], eta)[:, 0]
        columns = {model.family.prediction.replace(" ", "_"): predicted}
        if model.outcome.is_graded:
            shares = model.family.probabilities(leading, eta[:, 0])
            columns |= {f"P({k})": p for k, p in zip(model.outcome.levels, shares.T, strict=True)}
        if times is not None:
            # The items share one slope, so a total may be spread evenly over them.
            size = len(self.items)
            x = np.repeat((totals[:, None] - model.encoder.centre.sum()) / size, size, axis=1)
            for time in np.atleast_1d(np.asarray(times, dtype=float)):
                columns |= _risks_by(model, x, model.checked_horizon(time))
        columns["share_at_or_above"] = self.share_at_or_above
        return pd.DataFrame(columns, pd.Index(totals, name="points"))

    def save(self, path: str | PathLike[str], include_rows: bool = False) -> Path:
        """Write one file that `sv.load` opens. It holds no patient rows unless asked.

        Returns:
            The file's path.
        """
        card = self
        if include_rows and self.regression.data is not None:
            # A card can score rows that its model dropped as incomplete, so those stay out.
            frame, design = self.regression.training()
            card = replace(self, regression=self.regression.with_rows(frame.iloc[design.positions]))
        return saving.save(card, path, include_rows)

    def plot_points(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """The points of each band."""
        from shapleyvic.plots.selection import plot_points

        return plot_points(self.table(), ax, labels)

    @property
    def usual_horizon(self) -> float | None:
        """A round time within the first half of every stratum's follow-up, if it gives risks."""
        if self.regression.outcome.time is None:
            return None
        try:
            return self.regression.checked_horizon(self.regression.baseline.usual_horizon)
        except DataError:  # An outcome with an unexplained code has hazard ratios alone.
            return None

    def plot_risk(
        self, ax: "Axes | None" = None, horizon: float | None = None, labels: Labels = None
    ) -> "Axes":
        """The prediction against the total. For a Cox card, the risk by `horizon`.

        That is `usual_horizon` unless given, and each stratum followed so long has a line.
        """
        from shapleyvic.plots.selection import plot_risk

        horizon = self.usual_horizon if horizon is None else horizon
        table, prediction = self.risk_table(horizon), self.regression.family.prediction
        lines = table.iloc[:, :1].set_axis([""], axis=1)
        if horizon is not None:
            lines = table.filter(regex="^risk_by_")
            lines = lines.rename(columns=lambda name: name.partition(" (")[2].removesuffix(")"))
            prediction = f"risk by {horizon:g} ({display(self.regression.outcome.time, labels)})"
        return plot_risk(lines, table["share_at_or_above"], prediction, ax)

    def __repr__(self) -> str:
        return self.text()

    def text(self, horizon: float | None = None) -> str:
        """The card as it is printed; a Cox card's with the risk by `horizon`."""
        model = self.regression
        risks = self.risk_table(self.usual_horizon if horizon is None else horizon)
        parts = [
            f"Points score for {model.outcome.describe()}, from {model.n_rows:,} rows",
            self.table().to_string(),
            risks.iloc[::10].reset_index().to_string(index=False, float_format="%.3f"),
        ]
        return with_notes(parts, self.notes)


def _baseline_of_totals(regression: Regression, design: Design) -> Baseline:
    """Competing events must depend on the total alone too, or it would not settle the risk."""
    size, slopes = design.x.shape[1], regression.fit.params
    x = design.x.sum(axis=1, keepdims=True)
    found = fit_baseline(design.with_columns(x, ["points"], [1]), slopes[:1])
    rivals = tuple(replace(cause, slopes=cause.slopes.repeat(size)) for cause in found.competing)
    return replace(found, event=replace(found.event, slopes=slopes), competing=rivals)


def _risks_by(model: Regression, x: np.ndarray, time: float) -> dict[str, np.ndarray]:
    name = f"risk_by_{time:g}"
    if not model.outcome.strata:
        return {name: model.risks(x, None, time)}
    return {
        f"{name} ({', '.join(labels)})": model.risks(x, np.full(len(x), at), time)
        for at, labels in enumerate(model.outcome.stratum_levels)
        if model.baseline.ends[at] >= time
    }


def _lines(item: Item, values: np.ndarray, design: Design) -> list[tuple[str, str, int, float]]:
    """Each band's name, points and rows. Rare levels are counted with the commonest."""
    counts = np.bincount(item.band_of(values), design.sample.frequencies, len(item.bands))
    bands = list(item.bands)
    if np.isnan(values).any() and not item.has_missing_band:
        bands[item.for_missing] += ", or missing"
    commonest = int(counts.argmax())
    rare = [at for at in item.rare if at != commonest]
    if item.rare:
        bands[commonest] = RARE if commonest in item.rare else f"{bands[commonest]}, or rare"
        counts[commonest] += counts[rare].sum()
    shown = [at for at in range(len(bands)) if at not in rare]
    return [(item.text, bands[at], item.points[at], counts[at]) for at in shown]


@dataclass(frozen=True, eq=False, repr=False)
class Parsimony:
    """`table` has, for each length of card, the column `added`, the metric and its `se`."""

    table: pd.DataFrame
    notes: tuple[Note, ...] = ()

    def summary(self, labels: Labels = None) -> pd.DataFrame:
        """For each column added: the card's length (`variables`), the metric and its `se`."""
        return label_rows(self.table.reset_index().set_index("added"), labels)

    @property
    def metric(self) -> str:
        """The name of the metric: "auc", "r_squared" or "concordance"."""
        return str(self.table.columns[1])

    @property
    def suggested(self) -> int:
        """The fewest columns that come within 1% of the best value."""
        values = self.table[self.metric].to_numpy()
        return int(np.argmax(values >= min(_NEARLY * values.max(), values.max()))) + 1

    def plot(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """The metric against the number of columns."""
        from shapleyvic.plots.selection import plot_parsimony

        return plot_parsimony(self.table, self.metric, self.suggested, ax, labels)

    def __repr__(self) -> str:
        table = self.table.reset_index().to_string(index=False, float_format="%.3f")
        return f"{table}\n\nThe first {self.suggested} come within 1% of the best."
