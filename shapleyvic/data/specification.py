"""Which rows and variables stay, once the columns are read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapleyvic.data.blocks import Block, Part, by_variable, sources_of
from shapleyvic.data.columns import Column, as_names
from shapleyvic.data.design import Design
from shapleyvic.data.doubts import Doubt, leave_out, left_out, tick_boxes
from shapleyvic.data.encoder import Encoder
from shapleyvic.data.learning import learn_encoder
from shapleyvic.data.missing import flag_blocks, nearly_empty
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.precedence import is_treatment
from shapleyvic.data.redundancy import find_functions
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import check_outcome_varies, drop_incomplete
from shapleyvic.errors import DataError, rows_text, unknown_name
from shapleyvic.notes import Counts, Names, Note

_MANY_NUMBERS = 30  # with fewer, a measurement too may never repeat


@dataclass(frozen=True, eq=False)
class Specification:
    """The model that was asked for, with its columns in the rows that have an outcome."""

    blocks: list[Block]
    columns: dict[str, Column]
    rows: Sample
    outcome: Outcome
    missing: str
    weights: str | None
    groups: Mapping[str, Sequence[str]]
    by_default: bool
    formula: str | None


def specify(asked: Specification) -> tuple[Encoder, Design, list[Note]]:
    """Decide which rows and variables stay, and learn their encoder."""
    encoder, design, notes = _specify(asked)
    idle = set(_incomplete(asked.blocks, asked.columns)) - encoder.valued
    flagged = {name for block in encoder.blocks if block.is_flag for name in block.sources}
    if not idle or (asked.missing != "drop" and flagged.isdisjoint(idle)):
        return encoder, design, notes
    # A column that was left out as a repeat must neither cost rows nor stay in a shared flag.
    reasons = [note for note in notes if note.kind == "left out" and note.columns[0] in idle]
    blocks = [block for block in asked.blocks if idle.isdisjoint(block.sources)]
    encoder, design, notes = _specify(replace(asked, blocks=blocks))
    return encoder, design, reasons + notes


def _specify(asked: Specification) -> tuple[Encoder, Design, list[Note]]:
    blocks, columns, rows, notes = asked.blocks, asked.columns, asked.rows, list[Note]()
    if asked.missing == "drop" and (incomplete := _incomplete(blocks, columns)):
        complete = np.flatnonzero(
            ~np.any([np.isnan(columns[x].values) for x in incomplete], axis=0)
        )
        rows = drop_incomplete(rows, complete, incomplete, notes)
        columns = {name: column.take(complete) for name, column in columns.items()}
    check_outcome_varies(asked.outcome, rows)
    values = {name: column.values for name, column in columns.items()}
    constant = [columns[name] for name in sources_of(blocks) if columns[name].is_constant]
    doubts = tick_boxes(constant)
    for column in constant:
        if not column.is_tick_box:
            is_empty = np.isnan(column.values).all()
            notes.append(left_out(column.name, "is empty" if is_empty else "is constant"))
    blocks = [x for x in blocks if not any(columns[name].is_constant for name in x.sources)]
    sparse = nearly_empty({name: values[name] for name in sources_of(blocks)}, rows.frequencies)
    for name, seen in sparse.items():
        few = Note(
            "few values",
            "has a value in only {rows} of {total:,.0f}",
            rows=rows_text(seen),
            total=float(rows.n_rows),
        )
        if asked.by_default:
            keep = "To keep it, list it in `predictors`"
            doubts.append(Doubt(name, few, keep, values[name], columns[name].levels is not None))
            blocks = [block for block in blocks if block.variable != name]
        else:
            text = "{name} {few}. Its fill may mask other variables; try without it."
            notes.append(Note("nearly empty", text, name=Names.of(name), few=few))
    leave_out(doubts, rows, notes)
    functions = {}
    if asked.formula is None:
        listed = [columns[block.variable] for block in blocks]
        functions = find_functions(listed, rows.frequencies, not asked.by_default)
    for name, (parent, *others) in list(functions.items()):
        for rival in (parent, *others) if asked.by_default else ():
            if not others or columns[rival].levels is None:
                _check_rival(columns[name], columns[rival])
        # A factor can say all that its function says. A number, or a pair of columns, cannot.
        if not others and columns[parent].levels is not None:
            notes.append(
                left_out(name, "is an exact function of {parent}", parent=Names.of(parent))
            )
            blocks = [block for block in blocks if block.variable != name]
            del functions[name]
    flags = []
    # Imputations already carry what missingness says, and a flag beside them would bias the fit.
    if asked.missing == "fill":
        flags = flag_blocks({name: values[name] for name in sources_of(blocks)}, rows.frequencies)
    bands = _bands(functions, asked, sources_of(blocks))
    groups = {number: [number, *own] for number, own in bands.items()}
    blocks = grouped(_with_levels(blocks, columns) + flags, {**asked.groups, **groups}, columns)
    encoder, design = learn_encoder(
        blocks,
        columns,
        rows,
        asked.outcome,
        asked.missing,
        asked.weights,
        notes,
        not asked.by_default,
    )
    text = (
        "The row of {number} includes {names}, which it determines. Apart, each would hide the "
        "other. To part them, list both in `predictors`."
    )
    used = encoder.valued
    for number, own in bands.items():
        if kept := [name for name in own if name in used]:
            notes.append(Note("bands", text, number=Names.of(number), names=Names.of(kept)))
    notes += [
        Note(
            "exact function",
            "{name} is an exact function of {parents}, so they share their importance. "
            "If they are one thing, exclude one or put them in a group.",
            name=Names.of(name),
            parents=Names.of(parents),
        )
        for name, parents in functions.items()
        if {name, *parents} <= set(encoder.variables)
    ]
    return encoder, design, notes + _missing_notes(encoder, values, rows)


def _bands(
    functions: Mapping[str, list[str]], asked: Specification, kept: list[str]
) -> dict[str, list[str]]:
    """The default predictors that only recode a number, such as an age group, for each number.

    Each would be tested given the other, and neither found to matter. A treatment that follows a
    threshold is a question of its own, and the user's groups stand.
    """
    taken = {*asked.groups, *(name for group in asked.groups.values() for name in as_names(group))}
    bands: dict[str, list[str]] = {}
    for name, (number, *others) in functions.items() if asked.by_default else ():
        is_free = number in kept and number not in functions and taken.isdisjoint([name, number])
        if is_free and not others and not is_treatment(name):
            bands.setdefault(number, []).append(name)
    return bands


def _check_rival(child: Column, parent: Column) -> None:
    """Ask where a column that only labels rows would take the credit for one that it fixes."""
    if parent.levels is None:
        is_rival = _numbers_rows(parent.values, child.values)
    else:
        treatments = [is_treatment(x.name) for x in (child, parent)]
        is_coarser = len(np.unique(child.values[~np.isnan(child.values)])) < len(parent.levels)
        is_rival = treatments == [True, False] and is_coarser
    if is_rival:
        raise DataError(
            f"{child.name!r} follows exactly from {parent.name!r}, so their effects cannot be told "
            f"apart. If {parent.name!r} only identifies patients or groups, list it in exclude; "
            f"otherwise exclude {child.name!r}."
        )


def _numbers_rows(values: np.ndarray, bands: np.ndarray) -> bool:
    """Whether whole numbers never repeat, or come in far-apart series, one for each band."""
    seen = ~np.isnan(values + bands)
    values, bands = values[seen], bands[seen]
    distinct = np.unique(values)
    if len(distinct) < _MANY_NUMBERS or (distinct % 1 != 0).any():
        return False
    widest = max(np.ptp(values[bands == band]) for band in np.unique(bands))
    return bool(len(distinct) == len(values) or np.diff(distinct).max() > widest)


def _incomplete(blocks: list[Block], columns: dict[str, Column]) -> list[str]:
    """The columns with missing values, but for constant ones: those go, and cost no rows."""
    incomplete = (name for name in sources_of(blocks) if np.isnan(columns[name].values).any())
    return [name for name in incomplete if not columns[name].is_constant]


def _with_levels(blocks: list[Block], columns: dict[str, Column]) -> list[Block]:
    """Give factors their dummies: as in R, all levels where the rest of the term is no term."""
    terms = [set[str]()] + [{part.text for part in block.parts} for block in blocks]

    def coded(part: Part, block: Block) -> Part:
        if part.tree[0] != "column":
            return part
        rest = {other.text for other in block.parts if other is not part}
        return replace(part, levels=columns[part.tree[1]].levels, skipped=int(rest in terms))

    return [replace(b, parts=tuple(coded(part, b) for part in b.parts)) for b in blocks]


def grouped(
    blocks: list[Block], groups: Mapping[str, Sequence[str]], columns: Iterable[str]
) -> list[Block]:
    """Rename grouped variables, and put the blocks of each variable side by side."""
    known = list(dict.fromkeys([*columns, *(block.variable for block in blocks)]))
    group_of: dict[str, str] = {}
    for group, members in groups.items():
        if group in known and group not in as_names(members):
            raise DataError(f"Group {group!r} has the name of a variable outside it. Rename it.")
        for member in as_names(members):
            if member not in known:
                raise unknown_name(member, known, "predictor")
            if group_of.setdefault(member, str(group)) != str(group):
                raise DataError(f"{member!r} is in two groups. Keep it in one.")
    return by_variable([replace(b, variable=group_of.get(b.variable, b.variable)) for b in blocks])


def _missing_notes(encoder: Encoder, values: dict[str, np.ndarray], rows: Sample) -> list[Note]:
    filled = encoder.valued
    counts = {
        name: float(count)
        for name, column in values.items()
        if name in filled and (count := rows.frequencies[np.isnan(column)].sum())
    }
    notes = []
    if counts:
        how = "imputed many times" if encoder.missing == "multiple" else "predicted"
        text = "Missing values are {how} from the other columns: {counts}."
        notes.append(Note("filled", text, how=how, counts=Counts(counts)))
    if flags := [block.parts[0].text for block in encoder.blocks if block.is_flag]:
        text = "Being missing may itself predict the outcome, so flags join the model: {flags:50}."
        notes.append(Note("flags", text, flags=Names.of(flags)))
    return notes
