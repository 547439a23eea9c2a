"""Performance centre by centre, and what it pools to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from shapleyvic.data.columns import pick, read_column
from shapleyvic.data.disclosure import MISSING, Patients, pool_rare
from shapleyvic.data.limits import check_size
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.notes import Levels, Names, Note
from shapleyvic.parallel import run
from shapleyvic.validation.measuring import Measures, Predictions, bounds_of
from shapleyvic.validation.resampling import Cohort, as_they_are
from shapleyvic.validation.unseen import Patient, beyond_predictors

MAX_CENTRES = 200
# With fewer, a centre's estimate and its variance move together, which biases the pooled value.
_FEWEST_OUTCOMES = 10
# For a new centre's limits. With three, t has one degree of freedom, and they span 25 SDs.
_FEWEST_CENTRES = 4
_SMALL = "(small centres)"
_Change = Callable[[np.ndarray], np.ndarray]
# On these scales a metric is nearly normal across centres (Snell et al. 2018).
_SCALES: dict[str, tuple[_Change, _Change]] = {
    "auc": (logit, expit),
    "concordance": (logit, expit),
    "observed_over_expected": (np.log, np.exp),
    "rmse": (np.log, np.exp),
    "brier": (np.log, np.exp),
}
POOLED = ["estimate", "lower", "upper", "new_lower", "new_upper"]


@dataclass(frozen=True, eq=False)
class Centres:
    """The label and the row numbers of each centre."""

    column: str
    labels: tuple[str, ...]
    parts: list[np.ndarray]

    @classmethod
    def of(
        cls, frame: pd.DataFrame, rows: Sample, outcome: Outcome, by: str, notes: list[Note]
    ) -> Self:
        """The centres of a sample of a table. Small ones are pooled."""
        column = read_column(pick(frame, by), categorical=True).take(rows.positions)
        remedy = "Name the column of centres, or merge small ones."
        check_size(len(column.levels or ()), MAX_CENTRES, f"centres in {by!r}", remedy)
        levels = [*(column.levels or ()), MISSING, _SMALL]
        values = np.nan_to_num(column.values, nan=len(levels) - 2).astype(np.intp)
        sizes, events = (np.bincount(values, rows.frequencies * each) for each in (1, rows.y))
        if outcome.event:
            sizes = events if outcome.time else np.minimum(events, sizes - events)
        if (small := (sizes < _FEWEST_OUTCOMES)[values]).any():
            text = "Centres of {name} with under {least} {what} count as one, {label}."
            what = "events" if outcome.time else "of either outcome" if outcome.event else "rows"
            parts = {"least": _FEWEST_OUTCOMES, "what": what, "label": _SMALL}
            notes.append(Note("pooled groups", text, name=Names.of(by), **parts))
        patients = Patients.of(frame, rows.positions, rows.frequencies, [by])
        codes, labels = pool_rare(np.where(small, len(levels) - 1.0, values), levels, patients)
        if len(labels) < 2:
            raise DataError(
                f"{by!r} has no two centres that are large enough to be scored. Merge them into "
                "regions, or leave by out and fit the model with them as cluster."
            )
        return cls(by, labels, [np.flatnonzero(codes == at) for at in range(len(labels))])

    def check_clusters(self, rows: Sample) -> None:
        """Refuse to leave out a centre whose patients would stay in the others."""
        if rows.clusters is not None:
            by_centre = sum(len(np.unique(rows.clusters[part])) for part in self.parts)
            if by_centre > len(np.unique(rows.clusters)):
                raise DataError(
                    f"Some clusters have rows in several centres of {self.column!r}, so a centre "
                    "that is left out would not be new. Give each cluster one centre."
                )

    def measure(
        self,
        measures: Measures,
        cohort: Cohort,
        predictions: Predictions,
        repeats: int,
        notes: list[Note],
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each centre and metric, and a row of `POOLED` for each metric."""
        samples = [_own_units(cohort.rows.take(part)) for part in self.parts]
        tasks = [(each, beyond_predictors(cohort.model, cohort.frame, each)) for each in samples]
        answers = run(_measure, tasks, (measures, predictions, cohort.seed, repeats), "Centres")
        limits, drawn = (np.array(each) for each in zip(*answers, strict=True))
        names = list(measures.names)
        index = pd.MultiIndex.from_product([self.labels, names], names=["centre", "metric"])
        table = pd.DataFrame(limits.swapaxes(1, 2).reshape(-1, 3), index, POOLED[:3])
        table.insert(0, "size", np.repeat([each.n_rows for each in samples], len(names)))
        pooled, left_out = {}, np.zeros(len(samples), bool)
        for at, name in enumerate(names):
            forward, back = _SCALES.get(name, (np.asarray, np.asarray))
            with np.errstate(all="ignore"):
                values, resampled = forward(limits[:, 0, at]), forward(drawn[:, :, at])
            variances = np.ma.masked_invalid(resampled).var(axis=1, ddof=1).filled(np.nan)
            usable = np.isfinite(values) & (variances > 0)
            found = back(random_effects(values[usable], variances[usable]))
            if usable.sum() < _FEWEST_CENTRES:
                found[-2:] = np.nan
            pooled[name] = np.clip(found, *bounds_of(name))
            left_out |= ~usable
        if left_out.any():
            labels = tuple(np.array(self.labels)[left_out].tolist())
            text = (
                "{name:bare}: {labels} had too few outcomes, or too short a follow-up, for some "
                "metrics, which are pooled from the other centres."
            )
            parts = {"name": Names.of(self.column), "labels": Levels(self.column, labels)}
            notes.append(Note("small centres", text, **parts))
        if len(samples) < _FEWEST_CENTRES:
            text = (
                "{count} centres say little of how centres differ, so the pooled limits are wide "
                "and there are none for a new centre. Read each centre's own results."
            )
            notes.append(Note("few centres", text, count=len(samples)))
        return table, pd.DataFrame(pooled.values(), pd.Index(names, name="metric"), POOLED)


def _own_units(rows: Sample) -> Sample:
    """A centre that is itself one cluster can only be resampled by its patients."""
    if rows.clusters is not None and np.ptp(rows.clusters) == 0:
        return replace(rows, clusters=None)
    return rows


def _measure(
    shared: tuple[Measures, Predictions, int, int], centre: tuple[Sample, list[Patient]]
) -> tuple[np.ndarray, np.ndarray]:
    measures, predictions, seed, repeats = shared
    rows, beyond = centre
    found, drawn = as_they_are(measures, rows, predictions, beyond, seed, repeats, [])
    return measures.split(measures.clip(np.array(found)))[0], measures.split(drawn)[0]


def random_effects(values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The mean with its 95% limits, and the limits for a new centre (Higgins et al. 2009).

    The variance between centres is DerSimonian and Laird's. The limits are Hartung and Knapp's,
    which suit few centres, and are never narrower than the usual ones.
    """
    count = len(values)
    if count < 2:
        return np.full(len(POOLED), np.nan)
    weights = 1 / variances
    scatter = weights @ (values - np.average(values, weights=weights)) ** 2
    between = max(scatter - (count - 1), 0) / (weights.sum() - weights @ weights / weights.sum())
    weights = 1 / (variances + between)
    mean = np.average(values, weights=weights)
    variance = max(weights @ (values - mean) ** 2 / (count - 1), 1) / weights.sum()
    margin = stdtrit(count - 1, 0.975) * np.sqrt(variance)
    new = stdtrit(count - 2, 0.975) * np.sqrt(variance + between) if count > 2 else np.nan
    return mean + np.array([0, -margin, margin, -new, new])
