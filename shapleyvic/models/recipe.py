"""Everything that a fit did, in the form in which it can be repeated on other rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import pandas as pd

from shapleyvic.data.blocks import Block, Shaping
from shapleyvic.data.design import Design
from shapleyvic.data.encoder import Encoder
from shapleyvic.data.learning import learn_encoder
from shapleyvic.data.missing import flag_blocks
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import check_outcome_varies
from shapleyvic.data.sampling_plan import SIMPLE, SamplingPlan
from shapleyvic.data.schema import Input, Schema
from shapleyvic.models.shapes.choosing import as_lines, choose_shapes
from shapleyvic.notes import Note
from shapleyvic.parallel import serial_blas


@dataclass(frozen=True, eq=False)
class Prepared:
    """A table, its encoder, its design, and the adjustments made on the way."""

    frame: pd.DataFrame
    encoder: Encoder
    design: Design
    notes: tuple[Note, ...]


@dataclass(frozen=True)
class Step(ABC):
    """A stage of a fit, such as drawing models or selection. Its fields are its settings."""

    @abstractmethod
    def __call__(self, previous: Any) -> Any:
        """Take what the step before gave; the first takes the `Prepared` rows."""

    def adjusted(self, **changes: object) -> Self:
        """The step with those of the changed settings that it has."""
        own = {each.name for each in fields(self)}
        return replace(self, **{name: value for name, value in changes.items() if name in own})


@dataclass(frozen=True, eq=False)
class Recipe:
    """The outcome, the model's terms, the handling of missing values, and the steps that followed.

    It holds no patient's values. Which columns are predictors is settled; all that depends on the
    rows, from the filling of missing values to curves and pairs, is learnt anew.
    """

    outcome: Outcome
    inputs: tuple[Input, ...]
    blocks: tuple[Block, ...]
    missing: str
    weights: str | None
    steps: tuple[Step, ...] = ()
    plan: SamplingPlan = SIMPLE
    shaping: Shaping = field(default_factory=Shaping)

    @classmethod
    def of(cls, encoder: Encoder, *steps: Step) -> "Recipe":
        """The recipe that prepares rows as they were prepared for this encoder."""
        blocks = tuple(replace(block, dropped=()) for block in as_lines(encoder.blocks))
        return cls(
            encoder.outcome,
            encoder.inputs,
            blocks,
            encoder.missing,
            encoder.weights,
            steps,
            encoder.plan,
            encoder.shaping,
        )

    def then(self, step: Step) -> "Recipe":
        """The recipe with one more step."""
        return replace(self, steps=(*self.steps, step))

    def adjusted(self, **changes: object) -> "Recipe":
        """The recipe with other settings, such as a `seed`, in every step that has them."""
        return replace(self, steps=tuple(step.adjusted(**changes) for step in self.steps))

    def repeat(self, frame: pd.DataFrame, sample: Sample) -> Any:
        """Do it all again on a sample of a table's rows, and return what the last step gives."""
        found: Any = self.prepare(frame, sample)
        for step in self.steps:
            found = step(found)
        return found

    @serial_blas()
    def prepare(self, frame: pd.DataFrame, sample: Sample) -> Prepared:
        """Learn to fill and encode a sample of a table's rows."""
        check_outcome_varies(self.outcome, sample)
        columns = Schema(self.inputs).read(frame.iloc[sample.positions], [])
        # As in a fresh analysis, too few missing values raise no flag.
        blocks = [
            block
            for block in self.blocks
            if not block.is_flag
            or flag_blocks(
                {name: columns[name].values for name in block.sources}, sample.frequencies
            )
        ]
        encoder, design = learn_encoder(
            blocks, columns, sample, self.outcome, self.missing, self.weights, []
        )
        encoder = replace(encoder, plan=self.plan)
        encoder, design, _ = choose_shapes(frame, encoder, design, self.shaping, columns)
        return Prepared(frame, encoder, design, ())
