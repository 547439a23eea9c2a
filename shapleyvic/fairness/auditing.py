"""One model's performance by group, and the gaps between groups."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shapleyvic import metrics
from shapleyvic.data.columns import ColumnNames, TableLike, as_frame
from shapleyvic.data.cuts import Cuts
from shapleyvic.data.disclosure import MIN_PATIENTS, cells_to_withhold, too_few, without_rare_labels
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.errors import check_choice, rows_text, warn
from shapleyvic.fairness.groups import (
    MIN_COUNT,
    Grouping,
    enough_rows,
    patients_in,
    sensitive_names,
    split_rows,
)
from shapleyvic.labels import Labels, label_rows
from shapleyvic.metrics import in_sample
from shapleyvic.metrics.estimates import UNDEFINED
from shapleyvic.metrics.horizon import at_horizon
from shapleyvic.metrics.tables import interval_columns, with_interval_text
from shapleyvic.models import evaluation, overlap
from shapleyvic.models.adapting import as_predictor, shared_outcome
from shapleyvic.models.predictor import Event, Model, require_event_by
from shapleyvic.notes import Names, Note, with_notes
from shapleyvic.parallel import serial_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = ("auc", "tpr", "fpr", "ppv", "selection_rate", "observed_over_expected")


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit` found.

    `groups` has a row for everyone, then for each group and intersection; its `flag` names the
    gaps that a group is too small to count towards. `gaps` has a row for each attribute and metric.
    """

    outcome: Outcome
    threshold: float
    groups: pd.DataFrame
    gaps: pd.DataFrame
    notes: tuple[Note, ...]
    counted: pd.DataFrame  # groups × metrics: whether the group counts towards that gap
    horizon: float | None = None
    is_simple: bool = True  # without clusters, strata, or weights for sampling or censoring

    def summary(self, labels: Labels = None) -> pd.DataFrame:
        """The table of groups."""
        return label_rows(self.groups.copy(), labels)

    def table(self, labels: Labels = None) -> pd.DataFrame:
        """The groups as a paper prints them: text, each estimate beside its interval."""
        return label_rows(with_interval_text(self.groups), labels)

    def plot(self, metric: str = "tpr", ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """One metric by group, with intervals. Hollow points do not count towards the gap."""
        from shapleyvic.plots.fairness import plot_groups

        check_choice("metric", metric, METRICS)
        return plot_groups(self.groups, self.counted, metric, ax, labels)

    def __repr__(self) -> str:
        table = self.table()
        gaps = self.gaps.rename(columns={"lower": "gap_lower", "upper": "gap_upper"})
        by_then = "" if self.horizon is None else f" by {self.horizon:g}"
        parts = [
            f"{self.outcome.describe()}{by_then} in {rows_text(self.groups['size'].iloc[0])}, "
            f"positive from {self.threshold:.4g}; 95% intervals",
            table[["size", "events", *METRICS[:3]]].to_string(),
            table[[*METRICS[3:], "flag"]].to_string(),
            f"Largest differences between groups\n{with_interval_text(gaps).to_string()}",
        ]
        return with_notes(parts, self.notes)


@serial_blas()
def audit(
    model: Model,
    data: TableLike,
    sensitive: ColumnNames,
    *,
    horizon: float | None = None,
    threshold: str | float | None = None,
    train: TableLike | None = None,
    outcome: str | None = None,
    event: Event = None,
    predictors: ColumnNames | None = None,
    weights: str | None = None,
    cuts: Cuts = None,
    min_count: int = MIN_COUNT,
    seed: int = 0,
    quiet: bool = False,
) -> Audit:
    """Measure a model in each group of the sensitive columns, and in their intersections.

    Args:
        model: One of ours, or a scikit-learn classifier or pipeline.
        data: Held-out rows, with the outcome and the sensitive columns.
        sensitive: One column or several. The model need not use them.
        horizon: The time by which a time-to-event model's risks are judged.
        threshold, train, outcome, event, predictors, weights, seed, quiet: As for `sv.compare`.
        cuts: Where to cut measurements into bands, as in `{"age": [65]}`. Default: into thirds.
        min_count: A group counts towards a gap if it has both classes and this many rows behind
            the rate, such as events for the true positive rate.

    Returns:
        Each group's metrics, and the largest gaps between groups, with 95% intervals.

    Example:
        >>> data = sv.examples.nhefs()
        >>> model = sv.fit_regression(data.iloc[::2], "death", ["age", "smokeintensity"])
        >>> groups = sv.fairness.audit(model, data.iloc[1::2], "sex").summary()
    """
    frame, training = as_frame(data), None if train is None else as_frame(train)
    target = shared_outcome([model], frame if training is None else training, outcome, event)
    require_event_by(target, horizon, "A fairness audit")
    notes: list[Note] = []
    model = as_predictor(model, event, predictors, target, horizon)
    rows = evaluation.rows_to_score([model], frame, weights, notes)
    names = sensitive_names(sensitive, target.name)
    patients = patients_in(frame, rows, model, names)
    groupings, _ = split_rows(frame, rows, patients, names, cuts, notes)
    scores = evaluation.score(model, frame, rows)
    cut = evaluation.choose_threshold(model, threshold, training, weights, seed, notes)
    if overlap.has_training_rows(model, frame, training):
        notes.append(overlap.APPARENT)

    everyone = Grouping("(all)", ("(all)",), np.zeros(len(scores), np.intp))
    parts = {
        grouping.name: _measure(grouping, rows, scores, cut, model.gives_risks, min_count, horizon)
        for grouping in (everyone, *groupings)
    }
    if too_few(patients.count()):
        parts = {
            name: _withhold(*part, np.ones(len(part[0]), bool)) for name, part in parts.items()
        }
    elif len(names) > 1:
        *margins, cells = groupings
        withheld = cells_to_withhold(cells.codes, [each.codes for each in margins], patients)
        if withheld.any():
            parts[cells.name] = _withhold(*parts[cells.name], withheld)
            text = (
                "Intersections of under {least} patients are withheld, as are those from which "
                "their outcomes would follow by subtraction."
            )
            notes.append(Note("withheld", text, least=MIN_PATIENTS))
    groups, counted = (
        pd.concat({name: part[at] for name, part in parts.items()}, names=["attribute", "group"])
        for at in (0, 1)
    )
    gaps = pd.DataFrame(
        [(g.name, metric, *_gap(*parts[g.name], metric)) for g in groupings for metric in METRICS],
        columns=["attribute", "metric", "gap", "lower", "upper", "highest", "lowest", "groups"],
    ).set_index(["attribute", "metric"])
    if len(undefined := gaps[gaps.groups < 2].index.unique("attribute")):
        text = (
            "Some gaps of {names} are undefined: fewer than two groups are large enough. Score "
            "more rows, merge groups or lower `min_count`."
        )
        notes.append(Note("undefined gaps", text, names=Names.of(undefined)))
    warn(() if quiet else dict.fromkeys(notes))
    return Audit(
        target,
        cut,
        groups,
        gaps,
        without_rare_labels(notes, frame, target.name, weights),
        counted,
        horizon,
        rows.is_simple and horizon is None,
    )


def _measure(
    grouping: Grouping,
    rows: Sample,
    scores: np.ndarray,
    threshold: float,
    are_risks: bool,
    min_count: int,
    horizon: float | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each group's metrics, and whether it counts towards each one's gap."""
    known, calls = at_horizon(rows, horizon, grouping.codes), scores >= threshold
    cells = 4 * grouping.codes + 2 * (known.y == 1) + calls
    seen = rows.frequencies * (known.weights > 0)
    tn, fp, fn, tp = np.bincount(cells, seen, 4 * len(grouping.labels)).reshape(-1, 4).T
    events, others, flagged = tp + fn, tn + fp, tp + fp
    size = np.bincount(grouping.codes, rows.frequencies)
    order = np.argsort(grouping.codes.astype(np.int16), kind="stable")
    found = [
        _intervals(known.take(at), scores[at], calls[at], rows.weights[at] if are_risks else None)
        for at in np.split(order, np.cumsum(np.bincount(grouping.codes))[:-1])
    ]
    # The number of rows that each metric's precision rests on.
    behind = np.minimum(events, others), events, others, flagged, events + others, events
    measured = {
        name: (metrics.Interval(*limits), count)
        for name, limits, count in zip(METRICS, np.transpose(found, (1, 2, 0)), behind, strict=True)
    }
    counted = {name: enough_rows(events, others, n, min_count) for name, (_, n) in measured.items()}
    flags = [
        _flag([name for name in METRICS if not counted[name][at]], min(events[at], others[at]))
        for at in range(len(size))
    ]
    table = {
        "size": size.round().astype(int),
        "events": events.round().astype(int),
        **interval_columns({name: interval for name, (interval, _) in measured.items()}),
        "flag": flags,
    }
    labels = list(grouping.labels)
    return pd.DataFrame(table, index=labels), pd.DataFrame(counted, index=labels)


def _intervals(
    rows: Sample, scores: np.ndarray, calls: np.ndarray, risk_weights: np.ndarray | None
) -> list[metrics.Interval]:
    """One group's `METRICS`. If the scores are risks, `risk_weights` give their mean."""
    if not rows.weights.any():
        return [UNDEFINED] * len(METRICS)
    events, ratio = rows.y == 1, UNDEFINED
    if risk_weights is not None:
        expected = float(np.average(scores, weights=risk_weights))
        ratio = in_sample.ratio_to_expected(rows, scores, expected)
    shares = (calls, events), (calls, ~events), (events, calls), (calls, np.ones(len(rows), bool))
    area = in_sample.auc(rows, scores).interval()
    return [area, *(in_sample.share(rows, hits, among) for hits, among in shares), ratio]


def _withhold(
    groups: pd.DataFrame, counted: pd.DataFrame, withheld: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Only the size is left of these groups. Nor do they count, since a gap would show them."""
    groups, counted = groups.astype({"events": "Int64"}), counted.copy()
    groups.loc[withheld, groups.columns.drop(["size", "flag"])] = np.nan
    groups.loc[withheld, "flag"] = "withheld"
    counted.loc[withheld] = False
    return groups, counted


def _flag(left_out: list[str], smaller_class: float) -> str:
    if smaller_class == 0:
        return "one class"
    if len(left_out) == len(METRICS):
        return "too small"
    return f"too small for {', '.join(left_out)}" if left_out else ""


def _gap(groups: pd.DataFrame, counted: pd.DataFrame, metric: str) -> tuple[Any, ...]:
    """The largest difference between groups, its limits, its two groups and how many count.

    The limits of each pair's difference combine the groups' own (Newcombe's method). The lower
    one is widened for the number of pairs, since the largest of many differences is never zero.
    """
    usable = counted[metric].to_numpy() & ~np.isnan(groups[metric].to_numpy())
    count = int(usable.sum())
    if count < 2:
        return np.nan, np.nan, np.nan, None, None, count
    value, lower, upper = (groups[metric + s].to_numpy()[usable] for s in ("", "_lower", "_upper"))
    differences = np.subtract.outer(value, value)
    down = np.hypot.outer(value - lower, upper - value)
    widening = -ndtri(0.05 / (count * (count - 1))) / metrics.Z_95
    np.fill_diagonal(down, 0)
    least, most = np.max(differences - widening * down), np.max(differences + down.T)
    labels = groups.index[usable]
    return np.ptp(value), least, most, labels[value.argmax()], labels[value.argmin()], count
