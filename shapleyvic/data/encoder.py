"""Encoding any rows as the training rows were encoded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from shapleyvic.data.blocks import Block, Shaping, sources_of
from shapleyvic.data.design import Design, Dummies
from shapleyvic.data.limits import MAX_CELLS, check_size
from shapleyvic.data.missing import Imputer
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.data.sample_reading import drop_incomplete, usable_rows
from shapleyvic.data.sampling_plan import SIMPLE, SamplingPlan
from shapleyvic.data.schema import Input, Schema, read_input
from shapleyvic.data.splines import State
from shapleyvic.errors import unknown_name
from shapleyvic.notes import Names, Note

_ROWS_TO_COMPARE = 20
_SHIFTED = 1.5  # in training SDs; a flag recoded from 0/1 to 1/2 moves by at least 2


@dataclass(frozen=True, eq=False)
class Encoder:
    """All that was learnt from the training rows about turning a table into a design.

    `terms` name the design columns and `owners` give each one's variable. Arithmetic runs in
    working coordinates, `(design − centre) @ basis`: standardised columns, and interactions net
    of their main effects. So no result depends on a predictor's units, origin or reference level.
    """

    outcome: Outcome
    inputs: tuple[Input, ...]
    blocks: tuple[Block, ...]
    terms: tuple[str, ...]
    owners: tuple[str, ...]
    imputer: Imputer
    centre: np.ndarray
    basis: np.ndarray
    missing_shares: dict[str, float]
    missing: str = "fill"
    weights: str | None = None
    plan: SamplingPlan = SIMPLE
    shaping: Shaping = field(default_factory=Shaping)

    @property
    def schema(self) -> Schema:
        """What each column that it reads is."""
        return Schema(self.inputs)

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables, in the order of their terms."""
        return tuple(dict.fromkeys(self.owners))

    @property
    def flags(self) -> list[str]:
        """The variables that only mark missing values."""
        valued = {block.variable for block in self.blocks if not block.is_flag}
        return [variable for variable in self.variables if variable not in valued]

    @property
    def valued(self) -> set[str]:
        """The columns whose values it reads, and not only whether they are missing."""
        return {name for block in self.blocks if not block.is_flag for name in block.sources}

    @property
    def is_plain(self) -> bool:
        """Whether every term is a column as it stands, a dummy or a missing-value flag."""
        return all(len(b.parts) == 1 and b.parts[0].tree[0] != "call" for b in self.blocks)

    @property
    def curves(self) -> list[str]:
        """The columns for which the rows chose a curve."""
        return [x.sources[0] for x in self.blocks if x.choice and len(x.parts) == 1]

    @property
    def curve_states(self) -> dict[str, State]:
        """The knots and other constants of each chosen curve."""
        curves = (x for x in self.blocks if x.choice and len(x.parts) == 1)
        return {x.sources[0]: x.parts[0].tree[-1] for x in curves}

    @property
    def steps(self) -> dict[str, float]:
        """The value at which each curve that has a step jumps."""
        return {name: x["step"] for name, x in self.curve_states.items() if "step" in x}

    @property
    def pairs(self) -> list[str]:
        """The variables that are interactions which the rows chose."""
        return list(dict.fromkeys(x.variable for x in self.blocks if x.choice and len(x.parts) > 1))

    @cached_property
    def spans(self) -> list[np.ndarray]:
        """The numbers of each block's terms."""
        unknown = {source.name: np.full(1, np.nan) for source in self.inputs}
        ends = np.cumsum([len(block.evaluate(unknown)[0]) for block in self.blocks], dtype=int)
        return np.split(np.arange(len(self.terms)), ends)[:-1]

    @property
    def ownership(self) -> np.ndarray:
        """(terms, variables): whether each term belongs to each variable."""
        return np.array(self.owners)[:, None] == np.array(self.variables)

    def sources(self, variable: str) -> list[str]:
        """The table columns that a variable reads."""
        return sources_of(block for block in self.blocks if block.variable == variable)

    def keep(self, variables: Iterable[str]) -> "Encoder":
        """An encoder for some variables, which reads and fills from their columns alone."""
        wanted = set(variables)
        for name in wanted - set(self.owners):
            raise unknown_name(name, self.variables, "variable")
        kept = np.flatnonzero([owner in wanted for owner in self.owners])
        sources = {name for variable in wanted for name in self.sources(variable)}
        return replace(
            self,
            inputs=tuple(source for source in self.inputs if source.name in sources),
            blocks=tuple(block for block in self.blocks if block.variable in wanted),
            terms=tuple(self.terms[at] for at in kept),
            owners=tuple(self.owners[at] for at in kept),
            imputer=self.imputer.keep(kept),
            centre=self.centre[kept],
            basis=self.basis[np.ix_(kept, kept)],
            missing_shares={k: v for k, v in self.missing_shares.items() if k in wanted},
        )

    def matrix(self, frame: pd.DataFrame, notes: list[Note]) -> np.ndarray:
        """The filled design of every row, in the data's units. Adjustments go into `notes`."""
        x, incomplete = self.unfilled(frame, notes)
        self._fill(x, [name for name in incomplete if self._was_complete(name)], notes)
        return x

    def sample(self, frame: pd.DataFrame, notes: list[Note]) -> Sample:
        """The rows that have an outcome, counted as the training rows were."""
        weights = self.weights if self.weights in frame.columns else None
        if weights != self.weights:
            text = "Each row counts once, as there is no column {name}."
            notes.append(Note("no weights", text, name=Names.of(str(self.weights))))
        return usable_rows(frame, self.outcome, weights, notes, self.plan)

    def design(
        self, frame: pd.DataFrame, notes: list[Note], sample: Sample | None = None
    ) -> Design:
        """The design of a sample, by default of the rows that have an outcome.

        Adjustments go into `notes`.
        """
        usable = self.sample(frame, notes) if sample is None else sample
        x, incomplete = self.unfilled(frame.iloc[usable.positions], notes)
        if self.missing == "drop" and incomplete:
            complete = np.flatnonzero(~np.isnan(x).any(axis=1))
            usable = drop_incomplete(usable, complete, incomplete, notes)
            x, incomplete = np.asfortranarray(x[complete]), []
        design = self.finish(x, usable, incomplete, notes)
        if shifted := self._shifted(design):
            notes.append(
                Note(
                    "shifted",
                    "The values of {names} differ greatly from the training rows'. Check that "
                    "units and codes are the same.",
                    names=Names.of(shifted),
                )
            )
        return design

    def _shifted(self, design: Design) -> list[str]:
        """Numbers that look recoded, as from 0/1 to 1/2, or in other units."""
        if design.n_rows < _ROWS_TO_COMPARE:
            return []
        numbers = {source.name for source in self.inputs if source.levels is None}
        share = design.weights / design.weights.sum()
        return [
            term
            for term, z in zip(self.terms, design.x.T, strict=True)
            if term in numbers and (abs(share @ z) > _SHIFTED or share @ np.abs(z) > 2 * _SHIFTED)
        ]

    def finish(
        self, x: np.ndarray, rows: Sample, incomplete: list[str], notes: list[Note]
    ) -> Design:
        """Make a design from `x`, which is in the data's units and is overwritten."""
        sizes = [self.owners.count(variable) for variable in self.variables]
        starts = np.cumsum([0, *sizes])
        absent = (np.isnan(x[:, first:stop]).any(axis=1) for first, stop in pairwise(starts))
        filled = {name: at for name, at in zip(self.variables, absent, strict=True) if at.any()}
        unfilled = x.copy() if self.missing == "multiple" and filled else None
        self._fill(x, incomplete, notes)
        about = self.outcome, self.variables, starts
        return Design(self.to_working(x), rows, *about, unfilled, self._factors, filled)

    @cached_property
    def _factors(self) -> tuple[Dummies, ...]:
        found = []
        for at, block in enumerate(self.blocks):
            has_reference = any(len(part.levels or ()) > 2 for part in block.parts)
            if has_reference and len(span := self.spans[at]) > 1:
                first, steps = span[0] - self.owners.index(block.variable), self.basis[span, span]
                found.append(Dummies(block.variable, first, steps, len(block.parts) > 1))
        return tuple(found)

    def to_working(self, x: np.ndarray) -> np.ndarray:
        """Turn a filled design into working coordinates, in place."""
        x -= self.centre
        mixed = np.flatnonzero(np.count_nonzero(self.basis, axis=0) > 1)
        interactions = x @ self.basis[:, mixed]
        x *= np.diag(self.basis)
        x[:, mixed] = interactions
        return x

    def _was_complete(self, name: str) -> bool:
        return any(source.name == name and source.missing_share == 0 for source in self.inputs)

    def _fill(self, x: np.ndarray, incomplete: list[str], notes: list[Note]) -> None:
        self.imputer.fill(x)
        if incomplete:
            text = "Missing values of {names} are predicted from the other columns."
            notes.append(Note("filled", text, names=Names.of(incomplete)))

    def unfilled(self, frame: pd.DataFrame, notes: list[Note]) -> tuple[np.ndarray, list[str]]:
        """The design with its missing values, and the columns that have any."""
        check_size(len(frame) * len(self.terms), MAX_CELLS, "design cells", "Use fewer rows.")
        columns, blanks = {}, {}
        for source in self.inputs:
            blanks[source.name], columns[source.name] = read_input(frame, source, notes)
        valued = self.valued
        incomplete = [name for name, x in columns.items() if name in valued and np.isnan(x).any()]
        # A level that training never saw is filled in too, but raises no missing-value flag.
        values = [b.evaluate(blanks if b.is_flag else columns)[1] for b in self.blocks]
        return stack([column for block in values for column in block], len(frame)), incomplete


def stack(columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Columns as a column-major matrix."""
    return np.array(columns, dtype=float).reshape(len(columns), n_rows).T


def share_missing(
    columns: Mapping[str, np.ndarray], names: list[str], weights: np.ndarray
) -> float:
    """The share of rows with a missing value in any of some columns."""
    absent = np.any([np.isnan(columns[name]) for name in names], axis=0)
    return float(weights[absent].sum() / weights.sum())
