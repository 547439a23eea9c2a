"""From an encoder of straight lines to one with the shapes that the rows support."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from shapleyvic.data.blocks import Block, Shaping, by_variable
from shapleyvic.data.columns import Column
from shapleyvic.data.design import Design
from shapleyvic.data.doubts import left_out
from shapleyvic.data.encoder import Encoder
from shapleyvic.data.learning import learn_encoder
from shapleyvic.errors import DataError, check_choice, unknown_name
from shapleyvic.families import likelihood_of
from shapleyvic.models.fitting import fit
from shapleyvic.models.shapes.guarding import Guard
from shapleyvic.models.shapes.search import Search
from shapleyvic.notes import Names, Note

SHAPES = ("auto", "additive", "linear")
# The search sees a sample of a larger table, in which any shape worth drawing still shows.
_MOST_ROWS = 50_000
_MOST_CELLS = 2_500_000  # rows × coefficients
_FEWEST_ROWS = 10_000
_FEWEST_EVENTS = 1_000


def default_shapes(method: str) -> str:
    """The published method is one of straight lines."""
    return "linear" if method == "published" else "auto"


def read_shaping(
    shapes: str | None, default: str, monotone: Mapping[str, str] | None, has_formula: bool
) -> Shaping:
    """Check the keywords. A formula is taken as written."""
    if shapes is not None:
        check_choice("shapes", shapes, SHAPES)
    if not isinstance(monotone, Mapping | None):
        raise DataError("monotone must map columns to directions, as in {'sbp': 'up'}.")
    directions = {str(name): way for name, way in (monotone or {}).items()}
    for name, way in directions.items():
        check_choice(f"monotone for {name!r}", way, ("up", "down"))
    if has_formula and (directions or shapes not in (None, "linear")):
        raise DataError("A formula is taken as written. Leave out shapes and monotone, or it.")
    return Shaping("linear" if has_formula else shapes or default, directions)


def check_monotone(shaping: Shaping, columns: Mapping[str, Column]) -> None:
    """Only a predictor that is a number has a direction."""
    for name in shaping.monotone:
        if name not in columns:
            raise unknown_name(name, columns, "predictor")
        if columns[name].levels is not None:
            raise DataError(
                f"{name!r} is a category, which has no direction. Take it out of monotone."
            )


def as_lines(blocks: tuple[Block, ...]) -> tuple[Block, ...]:
    """The blocks as they were before any shape was chosen."""
    return tuple(
        Block.line(block.variable, block.sources[0]) if block.choice else block
        for block in blocks
        if not block.choice or len(block.parts) == 1
    )


def choose_shapes(
    frame: pd.DataFrame,
    encoder: Encoder,
    design: Design,
    shaping: Shaping,
    already_read: Mapping[str, Column] | None = None,
) -> tuple[Encoder, Design, list[Note]]:
    """The encoder and design with curves and pairs, and the notes that say which.

    `already_read` are the encoder's columns in the design's rows, if they are at hand.
    """
    held = {name: way for name, way in shaping.monotone.items() if name in encoder.valued}
    encoder = replace(encoder, shaping=shaping)
    if shaping.shapes == "linear" and not held:
        return encoder, design, []
    read = already_read or encoder.schema.read(frame.iloc[design.positions], [])
    columns = {name: read[name] for name in encoder.schema.names}
    search = _start(encoder, design, columns)
    guard = Guard(search, held)
    if shaping.shapes != "linear":
        search.bend()
        guard.allow_steps()
    if shaping.shapes == "auto":
        search.pair(held)
    if shaping.shapes != "linear":
        guard.allow_curves()
    if held:
        search.hold(held)
    blocks, repeats = list(search.blocks.values()), list[Note]()
    if blocks != list(encoder.blocks):
        encoder, design = _encode(blocks, columns, encoder, design, repeats)
    # Fitted on all rows, an effect near zero can still turn the wrong way.
    while held and (turned := _turned(encoder, design, held)):
        blocks = [x for x in encoder.blocks if x.is_flag or x.sources != [turned]]
        encoder, design = _encode(blocks, columns, encoder, design, repeats)
    return encoder, design, [*_notes(encoder, held, guard.bent), *repeats]


def _start(encoder: Encoder, design: Design, columns: Mapping[str, Column]) -> Search:
    """The search, on the distinct rows or a sample of them."""
    rows = replace(design, sample=design.sample.renumbered(), unfilled=None)
    most = int(np.clip(_MOST_CELLS / len(encoder.terms), _FEWEST_ROWS, _MOST_ROWS))
    if design.n_events is not None:
        rarer = min(design.n_events, design.n_rows - design.n_events) or design.n_rows
        most = max(most, _FEWEST_EVENTS * design.n_rows // rarer)
    rows = rows.collapse_by(each.values for each in columns.values()).in_order_of_content()
    if len(rows.y) > most:
        rows = _drawn(rows, most)
    if rows.time is not None:  # A partial likelihood would otherwise sort them for every fit.
        rows = rows.take(np.argsort(rows.time, kind="stable"))
    return Search(encoder, rows, {x: each.values[rows.positions] for x, each in columns.items()})


def _drawn(rows: Design, size: int) -> Design:
    """A fixed sample, or all the rows if it would lack a class."""
    drawn = rows.sample.renumbered().subsample(size, np.random.default_rng(0))
    if rows.outcome.has_classes and not np.isin(rows.y, drawn.y).all():
        return rows
    return rows.take(drawn.positions, drawn.frequencies)


def _encode(
    blocks: list[Block],
    columns: dict[str, Column],
    like: Encoder,
    design: Design,
    notes: list[Note],
) -> tuple[Encoder, Design]:
    """A column that a new curve makes redundant is left out, and `notes` hear of it."""
    if not blocks:
        raise DataError("No predictor has an effect in the direction that monotone gives it.")
    made: list[Note] = []
    encoder, design = learn_encoder(
        by_variable(blocks), columns, design.sample, like.outcome, like.missing, like.weights, made
    )
    lost = {block.variable for block in blocks} - set(encoder.variables)
    notes += [note for note in made if note.kind == "left out" and lost.intersection(note.columns)]
    return replace(encoder, plan=like.plan, shaping=like.shaping), design


def _turned(encoder: Encoder, design: Design, held: Mapping[str, str]) -> str | None:
    """A column whose one coefficient has the wrong sign."""
    slopes = fit(likelihood_of(design)).params[-len(encoder.terms) :]
    for term, slope in zip(encoder.terms, slopes, strict=True):
        for name, way in held.items():
            if term in (name, f"curve({name})[1]") and (slope > 0) != (way == "up"):
                return name
    return None


def _notes(encoder: Encoder, held: Mapping[str, str], guarded: list[str]) -> list[Note]:
    reason = "shows no effect in the direction that `monotone` gives it"
    notes = [left_out(name, reason) for name in held if name not in encoder.valued]
    for name, step in encoder.steps.items():
        text = (
            "The effect of {name} is allowed to jump at {step:.12g}, because another column does "
            "so there and could be credited with the jump."
        )
        notes.append(Note("step", text, name=Names.of(name), step=step))
    guarded = [name for name in guarded if name not in encoder.steps]
    if curves := [name for name in encoder.curves if name not in (*guarded, *encoder.steps)]:
        text = "A curve fits better than a straight line for {names:50}."
        notes.append(Note("curves", text, names=Names.of(curves)))
    if guarded:
        text = (
            "A curve is allowed for {names:50}. With a straight line, a related variable would "
            "seem to have an effect that the curve can explain."
        )
        notes.append(Note("followed curves", text, names=Names.of(guarded)))
    if encoder.pairs:
        text = "One column's effect depends on the other's, so these pairs join the model: {names}."
        notes.append(Note("pairs", text, names=Names.of(encoder.pairs)))
    return notes
