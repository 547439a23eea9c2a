"""The sections on a selected model, and on models compared."""

from functools import partial

import pandas as pd

from shapleyvic.data.disclosure import MIN_PATIENTS
from shapleyvic.findings.protocol import Findings
from shapleyvic.findings.statements import CAVEAT
from shapleyvic.findings.verdicts import MASKED
from shapleyvic.labels import Labels, display, display_all, label_rows
from shapleyvic.metrics.tables import interval_text, p_text
from shapleyvic.models.effects import how_to_read
from shapleyvic.report.blocks import Block, Figure, Items, Section, Table, count, note_items, titled
from shapleyvic.report.design import DESIGN_BASED, cohort_size, sample_size
from shapleyvic.report.importance import outcome_text
from shapleyvic.report.methods import Citations
from shapleyvic.report.studies import ComparedModels, SelectedModel


def selection_finding(selection: SelectedModel, result: Findings, labels: Labels) -> str:
    """What was kept, set beside the finding on importance."""
    kept, found = selection.kept, result.significant
    verdicts = result.summary()["verdict"]
    absent = [x for x in (*found, *verdicts.index[verdicts == MASKED]) if x not in kept]
    if set(kept) == set(found) and not absent:
        return "The selected model has exactly the variables that help reliably."
    sentences = [f"The selected model has {count(len(kept), 'variable')}."]
    if extra := [name for name in kept if name not in found]:
        sentences.append(
            f"It includes {display_all(extra, labels)}, not shown to help reliably: that is a "
            "stricter test than a place in the model needs."
        )
    if absent:
        sentences.append(f"It does without {display_all(absent, labels)}.")
    return " ".join([*sentences, "The section on selection gives each reason."])


def _reasons(selection: SelectedModel, result: Findings, labels: Labels) -> list[Block]:
    """Why a variable's place in the model differs from its verdict in the table of importance."""
    criterion, steps = selection.criterion.upper(), selection.steps
    last = steps.assign(fall=-steps["criterion"].diff()).groupby("variable").last()
    verdicts, lines = result.summary()["verdict"], []
    for name, verdict in verdicts.items():
        is_kept = name in selection.kept
        if is_kept == (name in result.significant) and (is_kept or verdict != MASKED):
            continue
        action, fall = last.loc[name, ["action", "fall"]] if name in last.index else (None, 0)
        if action == "add" and fall > 0:
            why = f"was added back, because that lowered the {criterion} by {fall:.1f}"
        elif action == "drop":
            why = (
                f"was dropped, because that lowered the {criterion} by {fall:.1f}: beside the "
                "variables that remained, it adds too little"
            )
        elif action == "filter" and verdict == MASKED:
            why = (
                f"was removed as not significant, which changed the {criterion} by {-fall:+.1f}. "
                "Variables are added back, if at all, only until the fit is near that of backward "
                "selection alone, and sensitive ones never"
            )
        elif action == "filter":
            why = "was removed with a sensitive variable that it involves"
        elif not is_kept:
            why = "was not a candidate for selection"
        elif selection.result is None:
            why = (
                f"stayed, because backward selection goes by the {criterion} or was told to keep it"
            )
        else:
            why = "is in the model because we required it, or another term needs it"
        lines.append(f"{display(name, labels)} ({verdict}) {why}.")
    lead = (
        "Importance asks whether nearly all good models gain from a variable. Selection asks only "
        f"whether one model is better with it, by the {criterion}. They part on these:"
    )
    return [lead, Items(tuple(lines))] if lines else []


def selection_section(selection: SelectedModel, result: Findings, labels: Labels) -> Section:
    """What was kept and why, its effects and the steps."""
    steps, criterion = selection.steps, selection.criterion.upper()
    model = selection.regression
    sentences = [
        f"To predict {outcome_text(model.outcome, labels)} in {cohort_size(model)}, "
        f"selection kept {len(selection.kept)} of {count(steps['variables'].iloc[0], 'variable')} "
        f"({criterion} {steps['criterion'].iloc[-1]:.1f}): {display_all(selection.kept, labels)}."
    ]
    if selection.plain is not None:
        size, value = selection.plain
        sentences.append(f"Backward selection alone keeps {size} ({criterion} {value:.1f}).")
    if gone := [name for name, row in selection.sensitive.iterrows() if not row["kept"]]:
        sentences.append(f"Sensitive, and not in the model: {display_all(gone, labels)}.")
    if rare := list(selection.rare_terms):
        sentences.append(
            f"Effects that rest on under {MIN_PATIENTS} patients are not shown ({len(rare)} here)."
        )
    blocks: list[Block] = [" ".join(sentences), *_reasons(selection, result, labels)]
    if len(rare) < len(model.terms) - model.n_leading:
        summary = selection.summary().drop(index=rare, errors="ignore")
        effect = titled(selection.effect)
        limits = summary[[selection.effect, "lower", "upper"]].to_numpy()
        shown = pd.DataFrame(
            {
                f"{effect} (95% interval)": [_effect_text(*row) for row in limits],
                "p-value": summary["p_value"].map(p_text),
            }
        )
        blocks += [
            Table(
                "effects",
                "The selected model. A number's effect is for one unit, and a category's is "
                "against its first level. " + " ".join([*how_to_read(model.encoder), CAVEAT]),
                label_rows(shown, labels),
                label_rows(summary, labels),
            ),
            Figure(
                "effects",
                "The selected model's effects, with 95% intervals.",
                partial(selection.plot_effects, labels=labels),
            ),
        ]
    blocks.append(
        Figure(
            "steps",
            f"The {criterion} after each step of the selection; lower is better.",
            partial(selection.plot_steps, labels=labels),
        )
    )
    own = [note for note in selection.notes if note not in result.notes]
    return Section("Selection", [*blocks, *note_items(own, labels)])


def _effect_text(*limits: float) -> str:
    """With digits enough to tell an estimate from its limits, as a ratio near 1 needs."""
    for digits in range(3, 10):
        texts = [f"{value:#.{digits}g}".removesuffix(".") for value in limits]
        if len(set(texts)) == len(set(limits)):
            break
    return "{} ({} to {})".format(*texts)


def selection_methods(selection: SelectedModel, labels: Labels, cite: Citations) -> str:
    """How the model was selected, in the words of a paper."""
    backward = f"backward selection of whole variables by the {selection.criterion.upper()}"
    if selection.result is None:
        return f"We reduced the model by {backward}."
    result, filtered = selection.result, selection.steps.query("action == 'filter'")["variable"]
    judged = {*result.significant, *filtered}
    exempt = ""
    if spared := [name for name in result.values.columns if name not in judged]:
        exempt = f" (except {display_all(spared, labels)}, which we required or other terms needed)"
    sentences = [
        f"We removed the variables that were not significant by ShapleyVIC{exempt}, then applied "
        f"{backward} {cite('selection')}."
    ]
    if added := list(selection.steps.query("action == 'add'")["variable"]):
        sentences.append(
            f"Because that fitted worse than backward selection alone, we added back "
            f"{display_all(added, labels)}, and repeated the backward selection."
        )
    if len(selection.sensitive):
        names = display_all(selection.sensitive.index, labels)
        sentences.append(f"No sensitive variable ({names}) could be added back.")
    return " ".join(sentences)


def comparison_section(comparison: ComparedModels, labels: Labels) -> Section:
    """The models' performance on the test rows."""
    rows, summary = sample_size(comparison.rows), comparison.summary()
    predicted = display(comparison.outcome.name, labels)
    if comparison.horizon is not None:
        predicted += f" by {comparison.horizon:g}"
    blocks: list[Block] = [
        Table(
            "performance",
            f"Predicting {predicted} in {rows}, with 95% intervals.",
            comparison.table().rename(index=titled),
            summary,
        )
    ]
    if len(tests := comparison.tests):
        limits = (tests[column] for column in ("difference", "lower", "upper"))
        shown = {"Difference": list(map(interval_text, *limits))}
        blocks.append(
            Table(
                "paired_tests",
                f"{titled(comparison.metric)}: the first model's minus the second's.",
                pd.DataFrame(shown | {"p-value": tests["p_value"].map(p_text)}),
                tests,
            )
        )
    if "brier" in summary:
        caption = "Calibration: observed rates against predicted risks."
        blocks.append(Figure("calibration", caption, comparison.plot_calibration))
        caption = "Decision curves: a model is of use where it lies above both other strategies."
        blocks.append(Figure("decision", caption, comparison.plot_decision))
    if "threshold" in summary:
        blocks.append(Figure("roc", "ROC curves; a dot marks the threshold.", comparison.plot_roc))
    return Section("Performance", [*blocks, *note_items(comparison.notes, labels)])


def comparison_methods(comparison: ComparedModels) -> str:
    """How the models were scored, in the words of a paper."""
    metric = {
        "auc": "the area under the ROC curve",
        "r_squared": "R²",
        "deviance_explained": "the share of the deviance that they explained",
        "concordance": "the concordance index",
    }[comparison.metric]
    is_simple = comparison.rows.is_simple
    if is_simple and comparison.metric == "auc":
        metric += ", with DeLong's intervals"
    tests = ", and compared the models by paired tests" if len(comparison.tests) else ""
    rows = sample_size(comparison.rows)
    if "brier" in comparison.summary():
        metric = f"calibration, net benefit and {metric}"
    censoring = ""
    if comparison.horizon is not None:
        censoring = (
            " Patients were weighted by the inverse of their probability of being uncensored."
        )
    design = "" if is_simple else f" Intervals were {DESIGN_BASED}."
    return f"We measured performance in {rows} by {metric}{tests}.{censoring}{design}"
