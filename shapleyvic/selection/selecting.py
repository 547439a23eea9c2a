"""Backward selection, plain or after the ShapleyVIC filter."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from shapleyvic.analysis import analyze
from shapleyvic.data.columns import ColumnNames, TableLike, as_names
from shapleyvic.errors import DataError, check_choice, listing, warn
from shapleyvic.importance.explaining import recipe_of
from shapleyvic.importance.result import Result
from shapleyvic.metrics import METRIC_NAMES
from shapleyvic.models.evaluation import with_training_rows
from shapleyvic.models.prepare import Roles, prepare
from shapleyvic.models.recipe import Prepared, Recipe, Step
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Names, Note
from shapleyvic.parallel import serial_blas
from shapleyvic.selection.hierarchy import (
    Hierarchy,
    Sensitive,
    find_recodings,
    find_sensitive,
    find_variables,
)
from shapleyvic.selection.selected import Selection
from shapleyvic.selection.stepping import Walk
from shapleyvic.selection.submodels import CRITERIA, Submodels, Variables

# How far the criterion may end above plain selection's: the smaller of these two shares. A share of
# the loss alone can exceed all that a large table's predictors gain. The AUC above 0.5 grows about
# as the root of the gain, so 2% of the gain is about 0.003 at an AUC of 0.8.
_SHARE_OF_LOSS = 0.005
_SHARE_OF_GAIN = 0.02


@dataclass(frozen=True)
class Backward(Step):
    """The step that selects backward."""

    criterion: str = "aic"
    keep: tuple[str, ...] = ()

    def __call__(self, previous: Prepared) -> Selection:
        full = Regression.from_prepared(previous)
        return _backward(full, self.criterion, _present(full, self.keep), ())


@dataclass(frozen=True)
class Select(Step):
    """The step that filters by importance, and then selects backward."""

    sensitive: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    criterion: str = "aic"
    add_back: bool = True

    @classmethod
    def guarding(cls, traced: list[Sensitive]) -> "Select":
        """Other rows hold only the model's columns, so recodings are found once, beforehand."""
        return cls(tuple(each.name for each in traced if each.carriers))

    def __call__(self, previous: Result) -> Selection:
        full = previous.ensemble.regression
        return select(
            previous,
            sensitive=_present(full, self.sensitive),
            keep=_present(full, self.keep),
            criterion=self.criterion,
            add_back=self.add_back,
            quiet=True,
        )


def _present(full: Regression, names: tuple[str, ...]) -> tuple[str, ...]:
    """A rare condition may be absent from the rows on which a selection is repeated."""
    known = {*full.encoder.variables, *(source.name for source in full.encoder.inputs)}
    return tuple(name for name in names if name in known)


def backward(
    data: TableLike | Result,
    outcome: str | int | None = None,
    predictors: ColumnNames | None = None,
    *,
    criterion: str = "aic",
    keep: ColumnNames | None = None,
    train: TableLike | None = None,
    quiet: bool = False,
    **roles: Unpack[Roles],
) -> Selection:
    """Drop whole variables while that lowers the AIC or BIC, as R's `step` does.

    The arguments are those of `select`.

    Returns:
        The selected model, and the steps that led to it.

    Example:
        >>> data, columns = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> kept = sv.backward(data, "death", columns).kept
    """
    check_choice("criterion", criterion, CRITERIA)
    if isinstance(data, Result):
        full = full_regression(data, train, outcome=outcome, predictors=predictors, **roles)
        notes: tuple[Note, ...] = ()
    else:
        _check_no_train(train)
        prepared = prepare(data, outcome, predictors, **roles)
        prepared.encoder.outcome.require_event("Selection")
        full, notes = Regression.from_prepared(prepared), prepared.notes
    selection = _backward(full, criterion, tuple(as_names(keep)), notes)
    warn(() if quiet else selection.notes)
    return selection


@serial_blas()
def _backward(
    full: Regression, criterion: str, keep: tuple[str, ...], notes: tuple[Note, ...]
) -> Selection:
    forced = find_variables(full.encoder, list(keep))
    walk = Walk(Submodels(full, criterion), Hierarchy.of(full.encoder), forced)
    walk.backward()
    origin = Recipe.of(full.encoder, Backward(criterion, keep))
    final = replace(full.refit(walk.model.variables), origin=origin)
    return Selection(final, walk.steps, criterion, (*notes, *_model_notes(final)))


def select(
    data: TableLike | Result,
    outcome: str | int | None = None,
    predictors: ColumnNames | None = None,
    *,
    sensitive: ColumnNames | None = None,
    keep: ColumnNames | None = None,
    criterion: str = "aic",
    add_back: bool = True,
    train: TableLike | None = None,
    quiet: bool = False,
    **options: Any,
) -> Selection:
    """Drop the variables that ShapleyVIC finds not significant, then select backward.

    Args:
        data: A table, or the `Result` of `sv.analyze`, which is then not repeated.
        outcome: The outcome's column.
        predictors: Column names; by default every other usable column.
        sensitive: Columns that stay only if they are significant. One that goes takes its
            interactions and its missing-value flag along, and helps to fill no other column.
        keep: Variables that must stay.
        criterion: ``"aic"`` or ``"bic"``.
        add_back: Add back the dropped variable that helps most, never a sensitive one, until the
            criterion exceeds plain backward selection's by at most 0.5%, and by at most 2% of what
            that model gains over no predictors. False is the rule of Ning et al.
        train: The training rows of a result that was saved without them.
        quiet: Do not print the notes. They stay in ``.notes``.
        options: Any other keyword of `sv.analyze`.

    Returns:
        The selected model, the steps that led to it, and the analysis behind them.

    Example:
        >>> data, columns = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> kept = sv.select(data, "death", columns, n_models=100).kept
    """
    check_choice("criterion", criterion, CRITERIA)
    if isinstance(data, Result):
        result = data
        full = full_regression(result, train, outcome=outcome, predictors=predictors, **options)
    else:
        _check_no_train(train)
        result = analyze(data, outcome, predictors, quiet=True, **options)
        full = full_regression(result, None)
    encoder = full.encoder
    traced, recodings = trace_sensitive(full, as_names(sensitive))
    forced = find_variables(encoder, as_names(keep))
    with serial_blas():
        submodels = Submodels(full, criterion)
        plain = Walk(submodels, Hierarchy.of(encoder), forced)
        plain.backward()
        walk = Walk(submodels, Hierarchy.of(encoder, traced), forced)
        carriers = frozenset[str]().union(*(each.carriers for each in traced))
        passed = _passed(result, walk, carriers)
        ranked = result.summary()["importance"].sort_values(ascending=False, kind="stable").index
        walk.filter([name for name in ranked[::-1] if name not in passed])
        walk.backward()
        if add_back:
            allowance = min(
                _SHARE_OF_LOSS * submodels.loss_scale(plain.model),
                _SHARE_OF_GAIN * submodels.gain(plain.model),
            )
            walk.add_back(carriers, plain.model.criterion + allowance)
            walk.backward()
        costs = _costs(traced, result, walk)
    step = replace(
        Select.guarding(traced), keep=tuple(as_names(keep)), criterion=criterion, add_back=add_back
    )
    final = replace(full.refit(walk.model.variables), origin=recipe_of(result).then(step))
    template = "{new} recodes {old}, so it is sensitive too."
    recoded = [
        Note("sensitive recoded", template, new=Names.of(new), old=Names.of(old))
        for new, old in recodings.items()
    ]
    own = (*_model_notes(final), *recoded, *_sensitive_notes(costs, criterion))
    notes = tuple(dict.fromkeys((*result.notes, *own)))
    warn(() if quiet else own if result is data else notes)
    size = len(plain.model.variables)
    return Selection(
        final, walk.steps, criterion, notes, result, costs, (size, plain.model.criterion)
    )


def trace_sensitive(full: Regression, names: list[str]) -> tuple[list[Sensitive], dict[str, str]]:
    """The variables that carry each sensitive column, and the columns that recode one."""
    frame = full.training()[0]
    recodings = find_recodings(full.encoder, names, frame)
    return find_sensitive(full.encoder, [*names, *recodings], list(frame.columns)), recodings


def full_regression(result: Result, train: TableLike | None, **unused: Any) -> Regression:
    """A result's optimum, ready for selection."""
    if given := [name for name, value in unused.items() if value is not None]:
        raise DataError(f"A result has already settled {listing(given)}. Pass that to sv.analyze.")
    result.ensemble.regression.outcome.require_event("Selection")
    return with_training_rows(result.ensemble.regression, train)


def _check_no_train(train: TableLike | None) -> None:
    if train is not None:
        raise DataError("train is for a saved result. With a table, leave it out.")


def _passed(result: Result, walk: Walk, carriers: Variables) -> Variables:
    """What the filter lets through. No interaction can bring a sensitive variable in."""
    significant = set(result.significant)
    barred = walk.hierarchy.with_dependants(carriers - significant - walk.forced)
    return walk.hierarchy.with_needs(significant - barred) | walk.forced


def _costs(traced: list[Sensitive], result: Result, walk: Walk) -> pd.DataFrame:
    """For each sensitive variable that stays, how much worse the model would be without it."""
    rows, metric = [], walk.submodels.family.metric
    for each in traced:
        present = each.carriers & walk.model.variables
        costs = [np.nan, np.nan]
        if present:
            without = walk.without(walk.hierarchy.with_dependants(present))
            lost = walk.submodels.performance(walk.model) - walk.submodels.performance(without)
            costs = [without.criterion - walk.model.criterion, lost]
        significant = not (each.main or each.carriers).isdisjoint(result.significant)
        rows.append([significant, bool(present), *costs])
    index = pd.Index([each.name for each in traced], name="variable")
    return pd.DataFrame(rows, index, ["significant", "kept", "criterion_cost", f"{metric}_cost"])


def _sensitive_notes(costs: pd.DataFrame, criterion: str) -> list[Note]:
    metric = METRIC_NAMES[costs.columns[-1].removesuffix("_cost")]
    return [
        Note(
            "sensitive kept",
            "Sensitive {name} stays, as {reason}. Dropping it would change the {criterion} by "
            "{rise:+.1f} and the training {metric} by {change:+.3f}. To drop it, exclude it from "
            "the predictors.",
            name=Names.of(name),
            reason=Note("reason", "it is significant" if significant else "`keep` needs it"),
            criterion=criterion.upper(),
            rise=rise,
            metric=metric,
            change=-lost,
        )
        for name, significant, kept, rise, lost in costs.itertuples()
        if kept
    ]


def _model_notes(final: Regression) -> tuple[Note, ...]:
    if not final.encoder.variables:
        template = "No variable was kept, so the model predicts the same for everyone."
        return (Note("nothing kept", template),)
    return final.notes
