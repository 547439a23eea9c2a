"""The section on how well the model will predict for new patients."""

from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.labels import Labels, display
from shapleyvic.metrics import METRIC_NAMES
from shapleyvic.metrics.tables import interval_text
from shapleyvic.notes import Note
from shapleyvic.report.blocks import Block, Figure, Section, Table, count, note_items, titled
from shapleyvic.report.design import sample_size
from shapleyvic.report.methods import Citations

_CRITERIA = {
    "shrinkage": "Coefficients too large by at most 10%",
    "optimism": "R² flattered by at most 0.05",
    "overall_risk": "Overall risk known within 0.05",
    "residual_sd": "Residual SD known within 10%",
}
_LEAST_BENEFIT = 1e-9  # A model that treats everyone ties with that strategy but for rounding.
_HOW = {
    "bootstrap": "by resampling its",
    "cross-validation": "by cross-validation in its",
    "external": "as it stood, in",
    "internal-external": "by leaving out each centre of its",
}
_TITLES = {
    "bootstrap": "Internal validation",
    "cross-validation": "Internal validation",
    "external": "Validation on other patients",
    "internal-external": "Validation across centres",
}


@runtime_checkable
class ValidatedModel(Protocol):
    """From `sv.validate`."""

    @property
    def subject(self) -> str: ...
    @property
    def outcome(self) -> Outcome: ...
    @property
    def horizon(self) -> float | None: ...
    @property
    def method(self) -> str: ...
    @property
    def repeats(self) -> int: ...
    @property
    def by(self) -> str | None: ...
    @property
    def rows(self) -> Sample: ...
    @property
    def calibration(self) -> pd.DataFrame | None: ...
    @property
    def net_benefit(self) -> pd.DataFrame | None: ...
    @property
    def instability(self) -> pd.DataFrame | None: ...
    @property
    def centres(self) -> pd.DataFrame | None: ...
    @property
    def sample_size(self) -> pd.DataFrame | None: ...
    @property
    def shrinkage(self) -> float | None: ...
    @property
    def notes(self) -> tuple[Note, ...]: ...
    def summary(self) -> pd.DataFrame: ...
    def table(self) -> pd.DataFrame: ...
    def plot_calibration(self) -> Axes: ...
    def plot_decision(self) -> Axes: ...
    def plot_instability(self) -> Axes: ...
    def plot_centres(self, metric: str | None = None) -> Axes: ...


def validation_section(check: ValidatedModel, labels: Labels) -> Section:
    """Calibration and net benefit first; then stability, centres and the sample's size."""
    caption = "Performance, with 95% intervals."
    if "apparent" in check.table():
        caption += " Apparent values are those in the training rows."
    if check.method == "bootstrap":
        caption += " Estimates are corrected for optimism."
    if check.by is not None:
        caption += " Estimates are pooled over centres."
    shown = check.table().rename(index=titled, columns=titled)
    blocks: list[Block] = [
        validation_finding(check, labels),
        Table("validation", caption, shown, check.summary()),
    ]
    if check.calibration is not None:
        caption = "Calibration: the smoothed outcome by prediction, over their histogram."
        blocks.append(Figure("calibration_curve", caption, check.plot_calibration))
    if check.net_benefit is not None:
        caption = "Decision curve: the model is of use where it lies above both other strategies."
        blocks.append(Figure("decision_curve", caption, check.plot_decision))
    if check.instability is not None:
        caption = (
            "How far a patient's prediction would move had the model been made from other "
            f"patients: by {check.instability['change'].mean():.2g} on average."
        )
        blocks.append(Figure("instability", caption, check.plot_instability))
    if check.centres is not None:
        names = check.summary().index
        for metric in names.intersection(["calibration_intercept", "calibration_slope"]).union(
            names.intersection(list(METRIC_NAMES))[:1], sort=False
        ):
            caption = f"{titled(metric)} by {display(check.by, labels)}, with each one's patients."
            draw = partial(check.plot_centres, metric)
            blocks.append(Figure(f"centres_{metric}", caption, draw))
    if check.sample_size is not None:
        blocks.append(_size_table(check.sample_size))
    return Section(_TITLES[check.method], [*blocks, *note_items(check.notes, labels)])


def validation_finding(check: ValidatedModel, labels: Labels) -> str:
    """The result in a few sentences, calibration first."""
    summary, rows = check.summary(), check.rows

    def figure(name: str) -> str:
        row = summary.loc[name]
        return interval_text(row["estimate"], row["lower"], row["upper"], decimals=2)

    def spread(name: str) -> str:
        if check.centres is None:
            return ""
        each = check.centres["estimate"].xs(name, level="metric")
        each = each[np.isfinite(each)]
        return f", pooled over centres that ranged from {each.min():z.2f} to {each.max():z.2f}"

    by_then = "" if check.horizon is None else f" by {check.horizon:g}"
    if check.horizon is not None:
        by_then += f" ({display(check.outcome.time, labels)})"
    patients = sample_size(rows)
    events = f" with {count(rows.n_events, 'event')}" if check.outcome.event else ""
    if check.horizon is not None and rows.time is not None:
        in_time = rows.frequencies @ (rows.y * (rows.time <= check.horizon))
        events = f" with {count(in_time, 'event')} by then"
    sentences = [
        f"We validated the {check.subject}, which predicts "
        f"{display(check.outcome.name, labels)}{by_then}, {_HOW[check.method]} {patients}{events}."
    ]
    known = summary["estimate"].dropna().index
    if "observed_over_expected" in known:
        ratio = "observed_over_expected"
        sentences.append(f"There were {figure(ratio)} events for each expected{spread(ratio)}.")
    if "calibration_slope" in known:
        sentences.append(
            f"The calibration slope was {figure('calibration_slope')}"
            f"{spread('calibration_slope')}; the ideal is 1, and less would mean predictions that "
            "are too extreme."
        )
    if check.net_benefit is not None:
        sentences.append(_usefulness(check.net_benefit))
    for name in known.intersection(list(METRIC_NAMES))[:1]:
        sentences.append(f"The {METRIC_NAMES[name]} was {figure(name)}{spread(name)}.")
    if check.shrinkage is not None:
        whole = "" if check.outcome.time is None else ", over the whole follow-up,"
        sentences.append(
            f"The shrinkage factor for the coefficients{whole} is {check.shrinkage:.2f}."
        )
    return " ".join(sentences)


def _usefulness(curve: pd.DataFrame) -> str:
    """The longest run of thresholds at which the model beats both other strategies."""
    better = curve["estimate"] > curve["treat_all"].clip(lower=0) + _LEAST_BENEFIT
    if not better.any():
        return "At no risk threshold was its net benefit above that of treating everyone or nobody."
    runs = (~better).cumsum()[better]
    thresholds = runs.index[runs == runs.mode().iloc[0]]
    return (
        "Its estimated net benefit was above that of treating everyone or nobody at risk "
        f"thresholds from {100 * thresholds[0]:.3g}% to {100 * thresholds[-1]:.3g}%."
    )


def _size_table(size: pd.DataFrame) -> Table:
    needed = [f"{rows:,.0f}" if np.isfinite(rows) else "no number" for rows in size["needed"]]
    shown = pd.DataFrame(
        {"Patients needed": needed, "Met": np.where(size["met"], "yes", "no")},
        pd.Index([_CRITERIA[name] for name in size.index], name="Criterion"),
    )
    terms = count(size["coefficients"].iloc[0], "candidate coefficient")
    caption = f"Riley's criteria for {terms} in {count(size['rows'].iloc[0], 'patient')}."
    return Table("sample_size", caption, shown, size)


def validation_methods(check: ValidatedModel, labels: Labels, cite: Citations) -> str:
    """How the model was validated, in the words of a paper."""
    every_step = "repeating every step of the model's development"
    resampled = "Intervals came from bootstrap resamples of the patients and their predictions."
    if check.method == "bootstrap":
        sentences = [
            f"We corrected performance for optimism in {check.repeats} bootstrap resamples, "
            f"{every_step} in each {cite('optimism')}."
        ]
    elif check.method == "cross-validation":
        text = f"We estimated performance by repeated cross-validation ({check.repeats} fits)"
        sentences = [f"{text}, {every_step} in each.", resampled]
    elif check.method == "external":
        patients = count(check.rows.n_rows, "other patient")
        sentences = [f"We applied the model, unchanged, to {patients}.", resampled]
    else:
        sentences = [
            f"We left out each {display(check.by, labels)} in turn, {every_step} in the others.",
            resampled,
        ]
    if check.outcome.is_number:
        sentences.append(
            "Where a predictor, the predictions or the errors had a heavy tail, intervals were "
            "widened for one further patient at that tail's prediction limit."
        )
    if check.rows.clusters is not None:
        sentences.append("Whole clusters were resampled.")
    if check.by is not None:
        sentences.append(
            "Centres were pooled by random-effects meta-analysis (DerSimonian-Laird, with "
            "Hartung-Knapp intervals)."
        )
    if check.horizon is not None:
        competing = (
            "" if check.rows.competing is None else ", and a competing event counted as none"
        )
        sentences.append(
            f"For risks by {check.horizon:g}, patients were weighted by the inverse of their "
            f"Kaplan-Meier probability of remaining uncensored{competing}. Calibration was "
            "assessed on the complementary log-log scale."
        )
    if check.calibration is not None:
        sentences.append("The calibration curve is a restricted cubic spline.")
    if check.net_benefit is not None:
        sentences.append(f"We assessed clinical usefulness by net benefit {cite('net_benefit')}.")
    if check.sample_size is not None:
        sentences.append(f"We judged the sample's size by Riley's criteria {cite('sample_size')}.")
    return " ".join(sentences)
