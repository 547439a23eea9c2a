"""From the user's table and keywords to the rows that a learner is fitted to, or explained on."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from shapleyvic.data import limits
from shapleyvic.data.blocks import Block, Part
from shapleyvic.data.columns import ColumnNames, TableLike, as_frame, as_names, pick
from shapleyvic.data.disclosure import used_columns, without_rare_labels
from shapleyvic.data.doubts import leave_out, left_out, tick_boxes
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.recordings import holds_series
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import check_outcome_varies, usable_rows
from shapleyvic.data.sampling_plan import SamplingPlan
from shapleyvic.data.schema import Input, learn_schema
from shapleyvic.data.specification import grouped
from shapleyvic.data.strata import absorbed, name_strata
from shapleyvic.errors import DataError, listing, unknown_name
from shapleyvic.families import family_of, learn_outcome
from shapleyvic.models.learner_losses import has_kernel
from shapleyvic.models.learner_recipe import LearnerRecipe, LearnerRows
from shapleyvic.models.learners import ReadyMade
from shapleyvic.models.prepare import Roles, with_weights
from shapleyvic.notes import Names, Note

_LEAST_EVENTS_IN_STRATUM = 5  # on average; with fewer, its baseline takes up its patients' effects
_OF_OUTCOME = ("family", "event", "time", "order", "entry", "strata", "competing", "exposure")
_OF_ROWS = (*_OF_OUTCOME, "groups", "weights", "cluster", "survey_weights", "survey_strata")
_OF_TRAINING = (*_OF_ROWS, "exclude", "categorical")


def training_rows(
    data: TableLike,
    outcome: Hashable,
    predictors: ColumnNames | None,
    ready_made: type[ReadyMade] | None,
    roles: Roles,
    notes: list[Note],
) -> LearnerRows:
    """Choose a learner's columns as a regression's are chosen, and leave their values alone."""
    check_roles(roles, _OF_TRAINING)
    frame, weights, plan = _sampled_table(data, roles)
    if outcome is None or not isinstance(outcome, Hashable):
        raise DataError(f"Name the outcome: one of {listing(frame.columns, 20)}.")
    excluded, factors = as_names(roles.get("exclude")), as_names(roles.get("categorical"))
    for name in excluded + factors:
        pick(frame, name)
    target = learner_outcome(frame, str(outcome), roles)
    notes += target.coding_notes()
    sample = usable_rows(frame, target, weights, notes, plan)
    target, sample = name_strata(frame, target, sample)
    reserved = (
        [] if predictors is not None else [*target.columns, weights, *plan.non_predictors(frame)]
    )
    named = as_names(frame.columns if predictors is None else predictors)
    names = [name for name in named if name not in {*excluded, *reserved}]
    plain = [name for name in names if ready_made or not holds_series(pick(frame, name))]
    in_groups = [name for group in (roles.get("groups") or {}).values() for name in as_names(group)]
    _, columns = learn_schema(
        frame,
        plain,
        sample,
        notes,
        unnamed=plain if predictors is None else (),
        wanted=in_groups,
        categorical=factors,
        has_events=bool(target.event),
        most=ready_made.most_variables
        if ready_made and has_kernel(family_of(target))
        else limits.MAX_VARIABLES,
    )
    constant = [column for column in columns.values() if column.is_constant and ready_made]
    leave_out(tick_boxes(constant), sample, notes)
    notes += [left_out(column.name, "is constant") for column in constant if not column.is_tick_box]
    for name in absorbed(columns, sample):
        if name not in target.columns:
            why = "never varies within a stratum of {strata}"
            notes.append(left_out(name, why, strata=Names.of(target.strata)))
            del columns[name]
    unused = (set(plain) - set(columns)) | {column.name for column in constant}
    inputs = [
        Input.of(columns[name], sample.weights) if name in columns else _opaque(frame, name, sample)
        for name in names
        if name not in unused
    ]
    return _settled(frame, sample, target, inputs, weights, plan, roles, notes)


def learner_outcome(frame: pd.DataFrame, name: str, roles: Roles) -> Outcome:
    """The outcome as the keywords code it."""
    time = None if roles.get("time") is None else str(roles["time"])
    return learn_outcome(
        frame,
        name,
        roles.get("family"),
        roles.get("event"),
        time,
        roles.get("order"),
        entry=roles.get("entry"),
        strata=roles.get("strata"),
        competing=roles.get("competing"),
        exposure=roles.get("exposure"),
    )


def explanation_rows(
    data: TableLike, outcome: Outcome, columns: Sequence[str], roles: Roles, notes: list[Note]
) -> LearnerRows:
    """The rows on which estimators that read these columns are explained."""
    check_roles(roles, _OF_ROWS)
    frame, weights, plan = _sampled_table(data, roles)
    most = limits.MAX_WIDE_VARIABLES if has_kernel(family_of(outcome)) else limits.MAX_VARIABLES
    limits.check_size(len(columns), most, "variables", "Fit it to fewer.")
    sample = usable_rows(frame, outcome, weights, notes, plan)
    notes += outcome.coding_notes() if outcome.time else []
    inputs = [_opaque(frame, name, sample) for name in columns]
    return _settled(frame, sample, outcome, inputs, weights, plan, roles, notes)


def check_roles(roles: Mapping[str, object], allowed: Sequence[str]) -> None:
    """Refuse the keywords that only a regression takes."""
    for keyword, value in roles.items():
        if keyword not in Roles.__annotations__:
            raise TypeError(str(unknown_name(keyword, allowed, "keyword")))
        is_default = value is None or (
            isinstance(value, str) and value in ("fill", "logit", "auto")
        )
        if keyword not in allowed and not is_default:
            raise DataError(
                f"{keyword} applies to regressions only. A learner takes the columns as they are, "
                "and finds its own shapes. Leave it out, or fit a regression."
            )
    if not isinstance(roles.get("groups"), Mapping | None):
        raise DataError("groups must map names to columns, as in {'renal': ['urea', 'egfr']}.")


def _sampled_table(data: TableLike, roles: Roles) -> tuple[pd.DataFrame, str | None, SamplingPlan]:
    frame, weights = with_weights(as_frame(data), roles.get("weights"), "weights")
    frame, survey_weights = with_weights(frame, roles.get("survey_weights"), "survey_weights")
    plan = SamplingPlan.named(
        frame, roles.get("cluster"), survey_weights, roles.get("survey_strata")
    )
    return frame, weights, plan


def _opaque(frame: pd.DataFrame, name: str, sample: Sample) -> Input:
    """A column that only the estimator need understand."""
    is_missing = pick(frame, name).isna().to_numpy()[sample.positions]
    return Input(name, None, float(sample.weights @ is_missing / sample.weights.sum()))


def _settled(
    frame: pd.DataFrame,
    sample: Sample,
    outcome: Outcome,
    inputs: list[Input],
    weights: str | None,
    plan: SamplingPlan,
    roles: Roles,
    notes: list[Note],
) -> LearnerRows:
    """The rows that are used, with only the columns that are."""
    names = [source.name for source in inputs]
    if not names:
        raise DataError("No usable predictor is left. Name some in predictors.")
    if outcome.name in names:
        raise DataError(f"{outcome.name!r} is the outcome. Remove it from the predictors.")
    if outcome.exposure in names:
        raise DataError(
            f"{outcome.exposure!r} is the exposure, so the model must predict a rate without it. "
            "Remove it from the predictors, or leave exposure out."
        )
    if timing := [name for name in outcome.columns if name in names]:
        raise DataError(
            f"{timing[0]!r} gives the follow-up or its strata, so it can have no importance. "
            "Remove it from the predictors."
        )
    check_outcome_varies(outcome, sample)
    if sample.baselines is not None:
        n_strata = len(np.unique(sample.baselines[sample.y > 0]))
        if n_strata > 1 and sample.n_events < _LEAST_EVENTS_IN_STRATUM * n_strata:
            raise DataError(
                f"The strata of {listing(outcome.strata)} have under {_LEAST_EVENTS_IN_STRATUM} "
                "events each, as matched sets do. A learner would understate the effects and their "
                "uncertainty. Fit a regression, or merge strata."
            )
    plan.check_roles(outcome.columns, names, weights)
    if is_guess := roles.get("cluster") is None:
        plan = plan.with_repeated_patients(frame, [*names, *outcome.columns])
        sample = plan.grouped(frame, sample)
    plan.check(frame, sample)
    notes[:] = without_rare_labels(
        [*notes, *plan.notes(sample, is_guess)], frame, outcome.name, weights
    )
    blocks = [Block(name, (Part(name, ["column", name]),)) for name in names]
    by_name = {each.sources[0]: each for each in grouped(blocks, roles.get("groups") or {}, names)}
    in_order = tuple(by_name[name] for name in names)
    recipe = LearnerRecipe(outcome, tuple(inputs), in_order, "fill", weights, plan=plan)
    used = used_columns(frame.iloc[sample.positions], recipe)
    # An estimator may have learnt a category's place among the levels, so none may go.
    for name in set(names) & set(used.select_dtypes("category")):
        used[name] = frame[name].array[sample.positions]
    sample = sample.renumbered()
    if weights is not None:
        # In a table of counts, a fold of whole rows would hold just the patients who differ in
        # outcome from their like in the other folds. So each patient gets a row.
        repeats = sample.repeats("Use a sample, or fit a regression.")
        used = used.iloc[repeats].reset_index(drop=True).assign(**{weights: 1})
        sample = sample.take(repeats, np.ones(len(repeats))).renumbered()
    return LearnerRows(recipe, used, sample)
