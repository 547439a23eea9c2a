"""The cohort and the methods of a result that explains refitted or supplied estimators."""

import pandas as pd

from shapleyvic.data.columns import Column, TableLike, as_frame, read_column
from shapleyvic.data.design import Design
from shapleyvic.data.identifiers import identifies_patients
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample_reading import usable_rows
from shapleyvic.ensembles.estimator_set import Learned
from shapleyvic.errors import DataError
from shapleyvic.findings.protocol import Findings
from shapleyvic.findings.statements import FEWEST_FOR_INTERVAL, kept_models
from shapleyvic.labels import Labels, display, display_all
from shapleyvic.models.learners import LEARNERS
from shapleyvic.report.blocks import Section, Table, count
from shapleyvic.report.cohort import NO_ROWS, POOLING, described_cohort


def is_one_model(result: Findings) -> bool:
    """Whether it explains a single estimator, so that nothing varies among models."""
    return result.learner is not None and len(result.values) == 1


def learner_size(learner: Learned) -> str:
    """As in "1,629 patients", or "444 rows of 111 patients"."""
    plan = learner.recipe.plan
    if not plan.cluster:
        return count(learner.n_rows, "patient")
    return f"{count(learner.n_rows, 'row')} of {count(learner.n_units, plan.unit)}"


def learner_cohort(learner: Learned, data: TableLike | None, labels: Labels) -> Section:
    """The cohort's size, and its table where the rows are at hand."""
    events = "" if learner.n_events is None else f", with {count(learner.n_events, 'event')}"
    size = f"Importance was measured on {learner_size(learner)}{events}."
    if data is None:
        return Section("Cohort", [f"{size} {NO_ROWS}"])
    frame, recipe = as_frame(data), learner.recipe
    sample = usable_rows(frame, recipe.outcome, recipe.weights, [], recipe.plan)
    if sample.n_rows != learner.n_rows:
        raise DataError(f"data is not the table of {learner.n_rows:,} rows that was analysed.")
    rows = frame.iloc[sample.positions]
    columns = [x for each in recipe.inputs if (x := _described(rows[each.name], bool(each.levels)))]
    design = Design(sample.y[:, None][:, :0], sample, recipe.outcome, (), sample.positions[:0])
    caption = f"The patients, without any survey weights. {POOLING}"
    table = described_cohort(frame, design, columns, recipe.plan, labels)
    return Section("Cohort", [size, Table("cohort", caption, table)])


def _described(series: pd.Series, is_factor: bool) -> Column | None:
    """Nothing for a column that only the estimator understands, or that would name patients."""
    try:
        column = read_column(series, is_factor or None)
    except DataError:
        return None
    return None if column.levels and identifies_patients(series) else column


def learner_methods(learner: Learned, target: str, labels: Labels) -> list[str]:
    """The sentences on where the models came from."""
    variables, plan = count(len(learner.recipe.variables), "variable"), learner.recipe.plan
    if learner.n_folds:
        kind = LEARNERS[learner.name].description if learner.name in LEARNERS else learner.name
        sentences = [
            f"We predicted {target} from {variables} in {learner_size(learner)}, with {kind}.",
            f"The rows were cut into {learner.n_folds} folds. For each, the learner was fitted to "
            "all the other rows and to random 80% subsamples of them, and explained on that fold.",
        ]
    else:
        models = count(len(learner.draws), "fitted model")
        sentences = [f"We explained {models} ({learner.name}) of {target}, with {variables}."]
    sentences += _outcome_methods(learner, labels)
    if plan.columns:
        design = display_all([display(name, labels) for name in plan.columns])
        sentences.append(f"Tests and intervals allowed for the sampling design ({design}).")
    return [*sentences, *filter(None, [kept_models(learner)])]


def _outcome_methods(learner: Learned, labels: Labels) -> list[str]:
    outcome, sentences = learner.recipe.outcome, []
    if outcome.exposure:
        sentences.append(f"The model was of rates per {display_all([outcome.exposure], labels)}.")
    if outcome.time and learner.n_folds:
        sentences.append(
            "Hazards were taken as proportional. The learner was fitted by Poisson loss, with "
            "Breslow's cumulative baseline hazard from a cross-validated pilot fit as the exposure."
        )
    elif outcome.time:
        sentences.append(
            "Hazards were taken as proportional, with Breslow's baseline from the same rows."
        )
    elif outcome.is_graded and learner.name in LEARNERS:
        sentences.append(
            "The learner was fitted to the grades' normal scores, and a proportional-odds "
            "regression on its cross-validated predictions gave each grade's probability."
        )
    return [*sentences, *risk_set_methods(outcome, labels)]


def risk_set_methods(outcome: Outcome, labels: Labels) -> list[str]:
    """The sentences on late entry, strata and competing events."""
    sentences = []
    if outcome.entry:
        sentences.append(f"Each row was at risk from its {display_all([outcome.entry], labels)}.")
    if outcome.strata:
        sentences.append(
            f"The baseline hazard was stratified by {display_all(outcome.strata, labels)}."
        )
    if outcome.competing:
        sentences.append(
            f"Competing events (coded {display_all(outcome.competing)}) were censored, so "
            "importance is that for the cause-specific hazard."
        )
    return sentences


def learner_inference(learner: Learned, citation: str) -> list[str]:
    """The sentences on intervals and tests."""
    n_models, spread = len(learner.loss_ratio), "their 2.5th and 97.5th percentiles"
    test = f"a one-sided conditional permutation test {citation} on the same rows gave p < 0.05"
    if n_models == 1:
        return [
            "The 95% confidence interval is for this model's importance in the population, from "
            "the variation between rows.",
            f"A variable was called significant if its importance was above zero and {test}.",
        ]
    if n_models < FEWEST_FOR_INTERVAL:
        spread = "their range"
    if learner.n_folds:
        spread += " within folds, less the part that is due to a fold's size"
    return [
        f"We report the mean over the models, and {spread}.",
        "The 95% confidence interval is for these models' mean importance in the population, from "
        "the variation between rows.",
        f"A variable was called significant if its range lay above zero and {test}.",
    ]
