"""From the user's table and keywords to an encoder and a design. All validation happens here."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shapleyvic.data import limits
from shapleyvic.data.blocks import Block, sources_of
from shapleyvic.data.columns import ColumnNames, TableLike, as_frame, as_names
from shapleyvic.data.disclosure import without_rare_labels
from shapleyvic.data.doubts import left_out
from shapleyvic.data.formula import parse_formula
from shapleyvic.data.outcome import Label, Outcome
from shapleyvic.data.sample_reading import usable_rows
from shapleyvic.data.sampling_plan import Cluster, SamplingPlan
from shapleyvic.data.schema import learn_schema
from shapleyvic.data.specification import Specification, specify
from shapleyvic.data.strata import absorbed, name_strata
from shapleyvic.errors import DataError, check_choice, listing, unknown_name
from shapleyvic.families import learn_outcome
from shapleyvic.families.count import skewed_count_notes
from shapleyvic.models.recipe import Prepared
from shapleyvic.models.shapes.choosing import check_monotone, choose_shapes, read_shaping
from shapleyvic.notes import Names, Note
from shapleyvic.parallel import serial_blas


class Roles(TypedDict, total=False):
    """The keywords that describe a table; `sv.analyze` explains each."""

    exclude: ColumnNames | None
    categorical: ColumnNames | None
    family: str | None
    event: Label | Sequence[Label] | None
    time: str | None
    entry: str | None
    strata: ColumnNames | None
    competing: Label | Sequence[Label] | None
    exposure: str | None
    order: Sequence[Label] | None
    link: str
    formula: str | None
    groups: Mapping[str, Sequence[str]] | None
    weights: str | ArrayLike | None
    cluster: Cluster
    survey_weights: str | ArrayLike | None
    survey_strata: str | None
    missing: str
    shapes: str | None
    monotone: Mapping[str, str] | None


@serial_blas()
def prepare(
    data: TableLike,
    outcome: Hashable = None,
    predictors: ColumnNames | None = None,
    usual_shapes: str = "linear",
    *,
    exclude: ColumnNames | None = None,
    categorical: ColumnNames | None = None,
    family: str | None = None,
    event: Label | Sequence[Label] | None = None,
    time: str | None = None,
    entry: str | None = None,
    strata: ColumnNames | None = None,
    competing: Label | Sequence[Label] | None = None,
    exposure: str | None = None,
    order: Sequence[Label] | None = None,
    link: str = "logit",
    formula: str | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
    weights: str | ArrayLike | None = None,
    cluster: Cluster = None,
    survey_weights: str | ArrayLike | None = None,
    survey_strata: str | None = None,
    missing: str = "fill",
    shapes: str | None = None,
    monotone: Mapping[str, str] | None = None,
    **mistyped: object,
) -> Prepared:
    """Validate and encode the training rows. `usual_shapes` is the default of `shapes`."""
    for keyword in mistyped:  # every public call passes on the keywords that it does not know
        raise TypeError(f"There is no keyword {keyword!r} here. See help() of the function called.")
    check_choice("missing", missing, ("fill", "drop", "multiple"))
    shaping = read_shaping(shapes, usual_shapes, monotone, formula is not None)
    frame, weights = with_weights(as_frame(data), weights, "weights")
    frame, survey_weights = with_weights(frame, survey_weights, "survey_weights")
    plan = SamplingPlan.named(frame, cluster, survey_weights, survey_strata)
    time = None if time is None else str(time)
    excluded, factors = as_names(exclude), as_names(categorical)
    for name in excluded + factors:
        if name not in frame.columns:
            raise unknown_name(name, frame.columns)
    if not isinstance(groups, Mapping | None):
        raise DataError("groups must map names to columns, as in {'renal': ['urea', 'egfr']}.")
    if outcome is not None and not isinstance(outcome, Hashable):
        raise DataError("outcome must be one column's name. Put the outcome in the table.")
    if isinstance(outcome, str) and "~" in outcome and outcome not in frame.columns:
        raise DataError(f"There is no column {outcome!r}. For a formula, set formula to it.")
    reserved = (*excluded, time, weights, None if outcome is None else str(outcome))
    reserved += tuple(plan.non_predictors(frame))
    reserved += (*as_names(entry), *as_names(strata), *as_names(exposure))
    available = [name for name in dict.fromkeys(frame.columns) if name not in reserved]
    grouped = [name for group in (groups or {}).values() for name in as_names(group)]
    notes: list[Note] = []
    blocks, dotted = None, []
    if formula is not None:
        parsed = parse_formula(formula, available)
        if predictors is not None or (
            outcome is not None and parsed.outcome not in (None, outcome)
        ):
            raise DataError("Give the outcome and predictors in the formula or by name, not both.")
        outcome, blocks = parsed.outcome or outcome, parsed.blocks
        factors += parsed.categorical
        named = sources_of(parse_formula(formula, []).blocks)
        dotted = [name for name in sources_of(blocks) if name not in named]
    if outcome is None:
        raise DataError(f"Name the outcome: one of {listing(frame.columns, 20)}.")
    target = learn_outcome(
        frame,
        str(outcome),
        family,
        event,
        time,
        order,
        link,
        entry=entry,
        strata=strata,
        competing=competing,
        exposure=exposure,
    )
    if shaping.monotone:
        target.require_one_scale("monotone")
    notes += target.coding_notes()
    rows = usable_rows(frame, target, weights, notes, plan)
    notes += [] if family else skewed_count_notes(target, rows)
    target, rows = name_strata(frame, target, rows)
    by_default = blocks is None and predictors is None
    if blocks is None:
        names = available if by_default else [x for x in as_names(predictors) if x not in excluded]
        blocks = [Block.line(name, name) for name in names]
    plan.check_roles(target.columns, sources_of(blocks), weights)
    computed = _computed_with(blocks, factors, target)
    # A formula's dot stands for the default predictors, and so for no identifier or date.
    _, columns = learn_schema(
        frame,
        sources_of(blocks),
        rows,
        notes,
        unnamed=available if by_default else dotted,
        wanted=grouped,
        categorical=factors,
        numeric=computed,
        has_events=not target.is_number,
    )
    for name in absorbed(columns, rows) if formula is None else ():
        notes.append(
            left_out(
                name, "never varies within a stratum of {strata}", strata=Names.of(target.strata)
            )
        )
        del columns[name]
    blocks = [block for block in blocks if set(block.sources) <= set(columns)]
    limits.check_size(len(blocks), limits.MAX_VARIABLES, "variables", "Name fewer predictors.")
    if cluster is None:
        plan = plan.with_repeated_patients(frame, [*columns, *target.columns])
        rows = plan.grouped(frame, rows)
    asked = Specification(
        blocks, columns, rows, target, missing, weights, groups or {}, by_default, formula
    )
    check_monotone(shaping, columns)
    encoder, design, found = specify(asked)
    plan.check(frame, design.sample)
    encoder, design, shaped = choose_shapes(frame, replace(encoder, plan=plan), design, shaping)
    found += shaped
    found += plan.notes(design.sample, guessed=cluster is None)
    return Prepared(
        frame, encoder, design, without_rare_labels([*notes, *found], frame, target.name, weights)
    )


def with_weights(
    frame: pd.DataFrame, weights: Any, keyword: str
) -> tuple[pd.DataFrame, str | None]:
    """Weights as a column of the table, whether they came as a name or as one number a row."""
    if weights is None or np.ndim(weights) == 0:
        return frame, None if weights is None else str(weights)
    if np.shape(weights) != (len(frame),):
        raise DataError(f"{keyword} must be a column's name, or {len(frame):,} numbers: one a row.")
    if isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
        raise DataError(
            f"{keyword} has another index than the table. Add it as a column and name it."
        )
    # The column that the numbers came from must not stay behind as a predictor.
    counts = np.asarray(weights)
    for name, column in frame.items():
        is_numbers = column.dtype.kind in "iuf" and counts.dtype.kind in "iuf"
        if not is_numbers or not np.array_equal(column.to_numpy(float, na_value=np.nan), counts):
            continue
        # Zeros and ones may well be a flag's, or the outcome's, by design.
        if name == getattr(weights, "name", None) or counts.max(initial=0) > 1:
            return frame, str(name)
    return frame.assign(**{f"({keyword})": counts}), f"({keyword})"


def _computed_with(blocks: list[Block], factors: list[str], outcome: Outcome) -> set[str]:
    """The columns that a formula takes as numbers, once each column's role is seen to be clear."""
    computed = {
        name for block in blocks for part in block.parts if part.tree[0] == "call"
        for name in Block("", (part,)).sources
    }  # fmt: skip
    for name in sources_of(blocks):
        if name in outcome.strata:
            raise DataError(
                f"{name!r} gives the strata, so it has no hazard ratio. Remove it from the "
                "predictors."
            )
        if name in outcome.columns:
            raise DataError(f"{name!r} is part of the outcome. Remove it from the predictors.")
        if name in computed and name in factors:
            raise DataError(f"The formula computes with {name!r}, so it cannot be categorical.")
    return computed
