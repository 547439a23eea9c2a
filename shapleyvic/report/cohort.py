"""The table that describes the cohort, by outcome."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shapleyvic.data.columns import Column, TableLike
from shapleyvic.data.design import Design
from shapleyvic.data.disclosure import FEW, MIN_PATIENTS, MISSING, Patients, pool_rare, too_few
from shapleyvic.data.sampling_plan import SamplingPlan
from shapleyvic.data.spread import Ranked
from shapleyvic.errors import DataError
from shapleyvic.findings.protocol import Findings
from shapleyvic.labels import Labels, display
from shapleyvic.report.blocks import percent
from shapleyvic.report.follow_up import follow_up_quantiles

FOLLOW_UP = ("Follow-up", "median (quartiles), by reverse Kaplan-Meier")
NO_ROWS = "This result was saved without patient rows, so there is no table of them."
POOLING = (
    "A category's percentage is of the known values. A category of under "
    f"{MIN_PATIENTS} patients is pooled with others."
)
_MOST_GROUPS = 6
_QUARTILES = np.array([0.5, 0.25, 0.75])


def cohort_table(
    result: Findings, data: TableLike | None = None, labels: Labels = None
) -> pd.DataFrame:
    """The training rows by outcome, before any filling: medians with quartiles, and counts.

    `data` gives the training rows to a result that was saved without them.

    Returns:
        A table of text, with a column for all patients and one for each outcome group.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> result = sv.analyze(data, "death", predictors, n_models=100)
        >>> sv.report.cohort_table(result).loc[("Patients", "n"), "All"]
        '1,629'
    """
    if result.learner is not None:
        raise DataError("The table of a learner's patients is in result.report(path).")
    if result.models is None:
        raise DataError("These values were pooled without their models. Use sv.analyze.")
    regression = result.models.regression
    frame, design = regression.training(data)
    read = regression.encoder.schema.read(frame.iloc[design.positions], [])
    columns = list(read.values())
    return described_cohort(frame, design, columns, regression.encoder.plan, labels)


def described_cohort(
    frame: pd.DataFrame,
    design: Design,
    columns: list[Column],
    plan: SamplingPlan,
    labels: Labels,
) -> pd.DataFrame:
    """The table for some columns of the design's rows."""
    predictors = [column.name for column in columns]
    patients = Patients.of(frame, design.positions, design.sample.frequencies, predictors)
    frame = frame.iloc[design.positions]
    if design.time is not None:
        columns.insert(0, Column(str(design.outcome.time), design.time))
    if design.outcome.is_number:
        columns.insert(0, Column(design.outcome.name, design.y))
    groups = {"All": np.arange(len(frame)), **_outcome_groups(design, patients, labels)}
    parts, sizes = [design.sample.take(at) for at in groups.values()], dict[str, list[float]]()
    if plan.cluster:
        sizes[f"{plan.unit.title()}s"] = [part.n_units for part in parts]
    else:
        sizes["Patients"] = [patients.count(at) for at in groups.values()]
    if plan.cluster or patients.count() != design.n_rows:
        sizes["Rows"] = [part.n_rows for part in parts]
    lines = [(name, "n", [f"{n:,.0f}" for n in counts]) for name, counts in sizes.items()]
    # With late entry, the time scale need not be one of follow-up, nor a row's end a patient's.
    if design.time is not None and design.sample.entry is None and not too_few(patients.count()):
        times = follow_up_quantiles(design.sample, _QUARTILES)
        texts = ["not reached" if np.isnan(x) else _number(x, design.time) for x in times]
        cells = ["{} ({} to {})".format(*texts), *["-"] * (len(groups) - 1)]
        lines.append((*FOLLOW_UP, cells))
    for column in columns:
        for statistic, cells in _describe(column, patients, list(groups.values())):
            lines.append((display(column.name, labels), statistic, cells))
    index = pd.MultiIndex.from_tuples([line[:2] for line in lines], names=["variable", "summary"])
    return pd.DataFrame([line[2] for line in lines], index, list(groups))


def _outcome_groups(design: Design, patients: Patients, labels: Labels) -> dict[str, np.ndarray]:
    """Each column's title and rows. Neighbouring levels merge until none is too small."""
    outcome, codes = design.outcome, design.y
    if outcome.is_number:
        median = Ranked(design.y, patients.weights).quantiles([0.5])[0]
        above = design.y > median if (design.y > median).any() else design.y >= median
        signs = "≤>" if (design.y > median).any() else "<≥"
        codes, titles = above, [f"{sign} {_number(median, design.y)}" for sign in signs]
    elif outcome.has_classes:
        titles = list(outcome.levels)
    else:
        kinds = [outcome.no_event, outcome.competing or (), outcome.event]
        if design.sample.competing is not None and all(kinds):
            codes = np.where(design.y > 0, 2, design.sample.competing > 0)
            titles = [" or ".join(kind) for kind in kinds]
            titles[:2] = f"{titles[0]} (censored)", f"{titles[1]} (competing)"
        else:
            titles = [" or ".join([*kinds[0], *kinds[1]]), " or ".join(outcome.event)]
    runs = [[code] for code in range(len(titles))]
    while len(runs) > 1:
        run_of = np.repeat(np.arange(len(runs)), list(map(len, runs)))
        totals = patients.counts(run_of[codes.astype(int)], len(runs))
        if totals.min() >= MIN_PATIENTS and len(runs) <= _MOST_GROUPS:
            name = display(outcome.name, labels)
            spans = [" to ".join(dict.fromkeys([titles[run[0]], titles[run[-1]]])) for run in runs]
            if outcome.is_unordered:
                spans = [" or ".join(titles[code] for code in run) for run in runs]
            return {
                f"{name}: {span}": np.flatnonzero(np.isin(codes, run))
                for span, run in zip(spans, runs, strict=True)
            }
        smallest = int(totals.argmin())
        pairs = [at for at in (smallest - 1, smallest) if 0 <= at < len(runs) - 1]
        left = min(pairs, key=lambda at: totals[at] + totals[at + 1])
        runs[left : left + 2] = [runs[left] + runs[left + 1]]
    return {}


def _describe(
    column: Column, patients: Patients, groups: list[np.ndarray]
) -> Iterator[tuple[str, list[str]]]:
    """One variable's lines. A level's share is of the known values; the missing one, of all."""
    values, levels = column.values, column.levels
    missing, weights = np.isnan(values), patients.weights
    seen, unsplit = values[~missing], ["-"] * (len(groups) - 1)
    is_flag = levels is None and np.isin(seen, (0, 1)).all()
    if levels is None and not is_flag and len(pair := np.unique(seen)) == 2:
        # Two codes, such as 1 and 2, do not say which is "yes", so both are shown.
        levels = tuple(f"coded {code:.12g}" for code in pair)
        values = np.where(missing, np.nan, values == pair[1])
    if levels is None and not is_flag:
        known = [at[~missing[at]] for at in groups]
        yield "median (quartiles)", [_spread(values[at], patients.take(at), seen) for at in known]
    else:
        codes, names = pool_rare(values, levels or ("coded 0", "coded 1"), patients)
        if len(names) == 1 and len(np.unique(values)) > 1:
            yield f"{names[0]}, n (%)", [f"{FEW} patients differ", *unsplit]
            return
        # Too few missing values have joined another group.
        missing = np.array([name == MISSING for name in names])[codes]
        known = [at[~missing[at]] for at in groups]
        counts = [np.bincount(codes[at], weights[at], len(names)) for at in known]
        for code, name in enumerate(names):
            if name != MISSING and not (is_flag and name == "coded 0"):
                yield f"{name}, n (%)", [_share(each[code], each.sum()) for each in counts]
    if missing.any():
        cells = [_share(weights[at] @ missing[at], weights[at].sum()) for at in groups]
        if too_few(patients.count(missing)) or too_few(patients.count(~missing)):
            cells[1:] = unsplit
        yield "missing, n (%)", cells


def _share(part: float, whole: float) -> str:
    return f"{part:,.0f} ({percent(part / whole)})" if whole else "-"


def _spread(values: np.ndarray, patients: Patients, column: np.ndarray) -> str:
    if patients.count() < MIN_PATIENTS:
        return "-"
    quartiles = Ranked(values, patients.weights).quantiles(_QUARTILES)
    return "{} ({} to {})".format(*(_number(x, column) for x in quartiles))


def _number(value: float, column: np.ndarray) -> str:
    """With decimals enough for the column's spread and for the value, without trailing zeros."""
    scale = min(size for size in (np.ptp(column), abs(value), 1e9) if size)
    text = f"{value:z.{int(np.clip(2 - np.floor(np.log10(scale)), 1, 15))}f}"
    return text.rstrip("0").rstrip(".")
