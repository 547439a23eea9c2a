"""The sections that every report has: the finding, the cohort, importance and the notes."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from shapleyvic.data.columns import TableLike
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.spellings import label_key
from shapleyvic.findings.printing import CONFIDENCE, RANGE, legend, readable_table
from shapleyvic.findings.protocol import ALPHA, Findings
from shapleyvic.findings.statements import near_optimal_set, no_better_than_none
from shapleyvic.findings.verdicts import MASKED, share_texts
from shapleyvic.labels import Labels, display, display_all, label_rows
from shapleyvic.metrics.tables import p_text
from shapleyvic.models.regression import Regression
from shapleyvic.report.blocks import (
    Block,
    Figure,
    Items,
    Section,
    Table,
    count,
    note_items,
    percent,
)
from shapleyvic.report.cohort import FOLLOW_UP, NO_ROWS, POOLING, cohort_table
from shapleyvic.report.design import cohort_size
from shapleyvic.report.learners import is_one_model, learner_size

_MOST_NAMED = 12
_OVER_MODELS = ["share_positive", "mean_rank"]


def outcome_text(outcome: Outcome, labels: Labels) -> str:
    """The outcome as the object of "predict"."""
    name = display(outcome.name, labels)
    if outcome.is_graded:
        return f"{name} (from {outcome.levels[0]} to {outcome.levels[-1]})"
    if outcome.is_unordered:
        return f"{name} ({', '.join(outcome.levels[:-1])} or {outcome.levels[-1]})"
    if outcome.is_number:
        return name
    goes_without_saying = [label_key(label) for label in outcome.event] in (["1"], ["yes"])
    event = name if goes_without_saying else f"{name} (event: {' or '.join(outcome.event)})"
    return event if outcome.time is None else f"the time to {event}"


def finding(result: Findings, labels: Labels = None) -> list[Block]:
    """What was found, in the plain words with which the report opens.

    Returns:
        Paragraphs, of which the last explains the others.

    Example:
        >>> result = sv.analyze(sv.examples.nhefs(), "death", ["age", "sex"], n_models=100)
        >>> paragraphs = sv.report.finding(result)
    """
    summary, found = result.summary(), result.significant
    target, among = "the outcome", ""
    if result.models is not None:
        regression = result.models.regression
        target = outcome_text(regression.outcome, labels)
        among = f" in {cohort_size(regression)}"
    if result.learner is not None:
        target = outcome_text(result.learner.recipe.outcome, labels)
        among = f" in {learner_size(result.learner)}"
    variables, models = count(len(summary), "variable"), count(len(result.values), "model")
    if found:
        verb, order = ("helps", "") if len(found) == 1 else ("help", ", most important first")
        lines = [
            f"Of {variables}, {len(found)} reliably {verb} to predict {target}{among}{order}: "
            f"{_some(found, labels, share_texts(summary))}."
        ]
    else:
        lines = [f"Of {variables}, none is shown to help reliably to predict {target}{among}."]
    more = [f"“Reliably” means in nearly all of {models} that fit the data almost equally well."]
    if is_one_model(result):
        more = ["“Reliably” means that the model gains from it beyond chance, given the others."]
    if result.models is not None and (which := near_optimal_set(result.models)):
        more.append(which)
    if found:
        more.insert(0, "A percentage is the variable's share of all importance.")
    masked = summary["verdict"] == MASKED
    if masked.any():
        hiders = "related variables" + " or overfitting" * (result.learner is not None)
        lines.append(
            f"Masked: {_some(list(summary.index[masked]), labels)}. The model is worse without "
            f"{'it' if masked.sum() == 1 else 'each'}, but {hiders} hide its importance."
        )
    doubtful = summary.index[~summary["significant"] & ~masked & (summary["p_value"] < ALPHA)]
    if len(doubtful) and is_one_model(result):
        more.append(
            f"The model gains nothing from {_some(list(doubtful), labels)}, despite a "
            "p-value under 0.05."
        )
    elif len(doubtful):
        more.append(
            f"Some of those models gain nothing from {_some(list(doubtful), labels)}, despite a "
            "p-value under 0.05" + ("." if result.learner else " in the best-fitting one.")
        )
    if result.borderline:
        more.append(f"The verdict on {_some(result.borderline, labels)} is borderline.")
    if warning := no_better_than_none(result, labels):
        lines.insert(0, warning)
    return [*lines, " ".join(more)]


def _some(names: list[str], labels: Labels, shares: pd.Series | None = None) -> str:
    shown = [
        display(name, labels) + ("" if shares is None else f" ({shares[name]})") for name in names
    ]
    if len(shown) > _MOST_NAMED:
        shown = [*shown[: _MOST_NAMED - 2], f"{len(shown) - _MOST_NAMED + 2} more"]
    return display_all(shown)


def cohort(
    result: Findings, regression: Regression, data: TableLike | None, labels: Labels
) -> Section:
    """The cohort's size, and its table where the rows are at hand."""
    size = f"The models were fitted on {cohort_size(regression)}"
    if regression.n_events is not None:
        share = percent(regression.n_events / regression.n_rows)
        size += (
            f". Of the rows, {regression.n_events:,} ({share}) had the event"
            if regression.encoder.plan.cluster
            else f", of whom {regression.n_events:,} ({share}) had the event"
        )
    if result.measurement and result.measurement.held_out:
        size += f". Importance was measured on {count(result.measurement.n_rows, 'other')}"
    if regression.encoder.plan.weights:
        size += ". These figures describe the sample, without its survey weights"
    if regression.data is None and data is None:
        return Section("Cohort", [f"{size}. {NO_ROWS}"])
    caption = f"The patients that the models were fitted on. {POOLING}"
    table = cohort_table(result, data, labels)
    if regression.encoder.plan.cluster:
        caption += " Counts are of rows."
    elif ("Rows", "n") in table.index:
        size = size.replace("patients", f"rows from {table.iloc[0, 0]} patients")
        size, caption = size.replace("of whom", "and"), f"{caption} Counts are of rows."
    if FOLLOW_UP in table.index:
        time = display(regression.outcome.time, labels)
        size += f". The median follow-up ({time}) was {table['All'][FOLLOW_UP].partition(' (')[0]}"
    return Section("Cohort", [f"{size}.", Table("cohort", caption, table)])


def importance(result: Findings, labels: Labels) -> Section:
    """The table of importance, and its plots."""
    text, summary = readable_table(result), result.summary()
    text["verdict"] = text["verdict"].str.replace("?", " (borderline)")
    titles = {"share": "Share", "verdict": "Verdict", "importance": "Importance"}
    titles |= {CONFIDENCE: CONFIDENCE, RANGE: RANGE.capitalize(), "p": "p-value", "q": "q-value"}
    shown = text.rename(columns=titles).rename_axis("variable")
    caption = "Each variable's share of all importance, and its mean importance over the models."
    has_confidence = CONFIDENCE in text
    bars = "Mean importance, with its range over the models"
    bars += " and its 95% confidence interval" * has_confidence
    over_models = {
        "violins": (result.plot_violins, "How each variable's importance varies among the models."),
        "ranks": (result.plot_ranks, "How often each variable takes each rank; 1 is the highest."),
    }
    if is_one_model(result):
        caption = "Each variable's share of all importance, and its importance."
        bars = "Importance" + ", with its 95% confidence interval" * has_confidence
        summary, over_models = summary.drop(columns=_OVER_MODELS), {}
    figures = {"bars": (result.plot_bars, f"{bars}. A grey bar is not significant."), **over_models}
    return Section(
        "Importance",
        [
            "A variable's importance in one model is its part of the prediction error that the "
            "model removes. A negative value means that the model's use of the variable makes its "
            "predictions worse. Importance is not cause, and gives no direction of effect. "
            "Correlated variables share it, and “no evidence” does not show that a variable "
            "has no effect.",
            Table("importance", caption, label_rows(shown, labels), result.summary(labels)),
            Items(tuple(line[0].upper() + line[1:] for line in legend(result, labels))),
            *(
                Figure(name, description, partial(plot, labels=labels))
                for name, (plot, description) in figures.items()
            ),
            _details(summary, labels),
        ],
    )


def _details(summary: pd.DataFrame, labels: Labels) -> Table:
    """The columns that a second look needs, of those that are known."""
    columns: dict[str, tuple[str, Callable[[float], str], str]] = {
        "share_positive": ("Helps in", "{:.0%}".format, "the share of models with a value above 0"),
        "mean_rank": ("Mean rank", "{:.1f}".format, "its place within a model, on average"),
        "unique": ("Unique", "{:.1%}".format, "the share of the model's gain lost without it"),
        "q_value": ("q-value", p_text, "the p-value, adjusted for the number of variables"),
    }
    known = {
        name: each for name, each in columns.items() if name in summary.dropna(axis=1, how="all")
    }
    shown = pd.DataFrame(
        {title: summary[name].map(form) for name, (title, form, _) in known.items()}
    )
    caption = " ".join(f"{title}: {meaning}." for title, _, meaning in known.values())
    numbers = label_rows(summary[list(known)], labels)
    return Table("importance_details", caption, label_rows(shown, labels), numbers)


def notes(result: Findings, labels: Labels) -> Section:
    """Every adjustment that was made to the data."""
    return Section("Notes on the data", note_items(result.notes, labels) or ["There are none."])
