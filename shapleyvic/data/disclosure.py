"""What may be shown or passed on about patients: the small-count rule, and the columns kept.

No table, plot or note gives the outcomes, or the name, of a category of under `MIN_PATIENTS`
patients, nor figures from which its outcomes follow by subtraction.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol, cast

import numpy as np
import pandas as pd

from shapleyvic.data.columns import pick, read_column
from shapleyvic.data.design import Design
from shapleyvic.data.encoder import Encoder
from shapleyvic.data.identifiers import group_codes, patient_columns
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sampling_plan import SamplingPlan
from shapleyvic.data.schema import Input
from shapleyvic.notes import RARE, Counts, Levels, Names, Note

# The usual threshold of health statistics; a summary of fewer would all but print their rows.
MIN_PATIENTS = 5
FEW = f"<{MIN_PATIENTS}"
MISSING = "(missing)"
_ANONYMOUS = "(patient)"


@dataclass(frozen=True, eq=False)
class Patients:
    """Whose rows these are. Rows with one of `ids` are one patient; any other is `weights` many."""

    ids: np.ndarray  # -1 where there is none
    weights: np.ndarray

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        positions: np.ndarray,
        weights: np.ndarray,
        predictors: Collection[str] = (),
    ) -> "Patients":
        """The patients in some rows of a whole table."""
        return cls(_patient_ids(frame, predictors)[positions], weights)

    def take(self, rows: np.ndarray, weights: np.ndarray | None = None) -> "Patients":
        """Some of the rows, with new weights if given."""
        return Patients(self.ids[rows], self.weights[rows] if weights is None else weights)

    def counts(self, codes: np.ndarray, n_groups: int) -> np.ndarray:
        """The number of patients in each group, given each row's group."""
        codes, known = codes.astype(np.intp), self.ids >= 0
        pairs = np.unique(self.ids[known] * n_groups + codes[known])
        unnamed = np.bincount(codes[~known], self.weights[~known], n_groups)
        return unnamed + np.bincount(pairs % n_groups, minlength=n_groups)

    def count(self, rows: np.ndarray | slice = slice(None)) -> float:
        """The number of patients in some rows."""
        ids = self.ids[rows]
        return float(self.weights[rows][ids < 0].sum() + len(np.unique(ids[ids >= 0])))


def too_few(patients: np.ndarray | float) -> np.ndarray:
    """Whether each count of patients is too small to describe. Nobody is not too few."""
    return np.asarray((patients > 0) & (patients < MIN_PATIENTS))


def pool_rare(
    values: np.ndarray, levels: Sequence[str], patients: Patients
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's group and the groups' labels, such that no group is too small.

    `values` are codes of `levels`, or NaN. Rare levels form one group. If that is still too
    small it joins the largest, which it distorts least; to hide it would leave it to subtraction.
    """
    labels = [*levels, MISSING]
    codes = np.nan_to_num(values, nan=len(levels)).astype(np.intp)
    sizes = patients.counts(codes, len(labels))
    rare = too_few(sizes)
    if rare.any():
        kinds = ["rare"] * int(rare[:-1].any()) + ["missing"] * int(rare[-1])
        host, in_pool = int(rare.argmax()), rare[codes]
        if too_few(patients.count(in_pool)) and not in_pool.all():
            host = int(sizes.argmax())
            labels[host] = " or ".join([labels[host], *kinds])
        else:
            labels[host] = f"({' or '.join(kinds)})"
        codes = np.where(in_pool, host, codes)
    present = np.bincount(codes, minlength=len(labels)) > 0
    return (np.cumsum(present) - 1)[codes], tuple(labels[at] for at in np.flatnonzero(present))


def cells_to_withhold(
    cells: np.ndarray, margins: Sequence[np.ndarray], patients: Patients
) -> np.ndarray:
    """The cells of a cross-table that are too small, and enough others to keep them unknown.

    `cells` gives each row's cell, and each of `margins` its group in a table that is also shown.
    """
    sizes = patients.counts(cells, cells.max() + 1)
    small = too_few(sizes)
    withheld = small.copy()
    if not small.any():
        return withheld
    first_rows = np.unique(cells, return_index=True)[1]
    totals = np.vstack([np.arange(m.max() + 1)[:, None] == m[first_rows] for m in margins])
    while not withheld.all():
        unknown = totals[:, withheld].astype(float)
        # A cell follows from the totals exactly when its leverage among the unknowns is 1.
        leverage = np.einsum("ct,tc->c", np.linalg.pinv(unknown), unknown)
        solved = np.flatnonzero(withheld)[leverage > 1 - 1e-9]
        hidden = withheld[cells]
        remainders = [patients.take(hidden).counts(m[hidden], m.max() + 1) for m in margins]
        telling = too_few(np.concatenate(remainders))
        if not telling.any() and not small[solved].any():
            break
        lines = telling if telling.any() else totals[:, solved].any(axis=1)
        beside = totals[lines].any(axis=0) & ~withheld
        options = np.flatnonzero(beside if beside.any() else ~withheld)
        withheld[options[sizes[options].argmin()]] = True
    return withheld


def rare_terms(encoder: Encoder, frame: pd.DataFrame, design: Design) -> tuple[str, ...]:
    """The terms whose coefficients would tell the outcomes of too few of the training patients.

    Those are a dummy, a flag or a product of them that few patients have, or few lack; and all
    of a factor's dummies, if few have the level that they are set against.
    """
    predictors = [source.name for source in encoder.inputs]
    patients = Patients.of(frame, design.positions, design.sample.frequencies, predictors)
    x = encoder.unfilled(frame.iloc[design.positions], [])[0]
    is_one, is_zero = x == 1, x == 0
    is_dummy = (is_one | is_zero | np.isnan(x)).all(axis=0)
    owners, rare = np.array(encoder.owners), np.zeros(len(encoder.terms), bool)
    for variable in encoder.variables:
        own = np.flatnonzero(owners == variable)
        dummies = own[is_dummy[own]]
        for at in dummies:
            rare[at] = too_few(patients.count(is_one[:, at]))
        rare[dummies] |= too_few(patients.count(is_zero[:, dummies].all(axis=1)))
    return tuple(encoder.terms[at] for at in np.flatnonzero(rare))


def _rare_levels(values: np.ndarray, levels: Sequence[str], patients: Patients) -> list[str]:
    """The levels that too few patients have. `values` are their codes, or NaN."""
    seen = ~np.isnan(values)
    sizes = patients.take(seen).counts(values[seen], len(levels))
    return [levels[at] for at in np.flatnonzero(too_few(sizes)).tolist()]


def without_rare_labels(
    notes: Iterable[Note], frame: pd.DataFrame, outcome: str, weights: str | None
) -> tuple[Note, ...]:
    """The notes, with "(rare)" for each label that too few of a table's patients have.

    A note holds a label as `Levels`, or in a term's name, as in "ward[B]". The outcome's own
    codes stay, since a stray one must be found and says nothing of who has it.
    """
    names = [name for name in frame.columns if name != outcome]

    @cache
    def patients() -> Patients:
        return Patients(_patient_ids(frame, ()), _frequencies(frame, weights))

    @cache
    def rare(name: str) -> set[str]:
        column = read_column(pick(frame, name), categorical=True)
        return set(_rare_levels(column.values, column.levels or (), patients()))

    def mask_term(term: str) -> str:
        for name in (name for name in names if f"{name}[" in term):
            for label in rare(name):
                term = term.replace(f"{name}[{label}]", f"{name}[{RARE}]")
        return term

    def mask(part: object) -> object:
        match part:
            case Note():
                parts = {field: mask(value) for field, value in part.parts.items()}
                return Note(part.kind, part.template, **parts)
            case Levels(name, labels) if name in names:
                return Levels(name, tuple(RARE if x in rare(name) else x for x in labels))
            case Names(terms):
                return Names.of(map(mask_term, terms))
            case Counts(counts):
                return Counts({mask_term(term): count for term, count in counts.items()})
            case str():
                return mask_term(part)
        return part

    return tuple(dict.fromkeys(cast(Note, mask(note)) for note in notes))


def _frequencies(frame: pd.DataFrame, weights: str | None) -> np.ndarray:
    if weights is None or weights not in frame.columns:
        return np.ones(len(frame))
    return read_column(frame[weights], categorical=False).values


class ReadsColumns(Protocol):
    """An encoder or a recipe."""

    @property
    def inputs(self) -> tuple[Input, ...]: ...
    @property
    def outcome(self) -> Outcome: ...
    @property
    def weights(self) -> str | None: ...
    @property
    def plan(self) -> SamplingPlan: ...


def used_columns(frame: pd.DataFrame, encoder: ReadsColumns) -> pd.DataFrame:
    """The columns that a model reads. Names and record numbers, there or in the index, stay out.

    Repeated patients, clusters and strata get serial numbers, so that they are still told apart.
    """
    inputs = [source.name for source in encoder.inputs]
    used = [
        *inputs,
        *encoder.outcome.columns,
        *filter(None, [encoder.weights, encoder.plan.weights]),
    ]
    kept = frame.loc[:, frame.columns.isin(used)].reset_index(drop=True)
    kept.attrs = {}
    for name in kept.select_dtypes("category"):
        # A subset of a table keeps the labels of the rows that it left behind.
        kept[name] = kept[name].cat.remove_unused_categories()
    for name in encoder.plan.labels:
        if name in frame.columns and name not in used:
            codes = group_codes(frame, [name])
            kept[name] = np.where(codes < 0, np.nan, codes)
    ids = _patient_ids(frame, inputs)
    return kept.assign(**{_ANONYMOUS: np.where(ids < 0, np.nan, ids)}) if ids.max() >= 0 else kept


def _patient_ids(frame: pd.DataFrame, predictors: Collection[str]) -> np.ndarray:
    names = (_ANONYMOUS,) if _ANONYMOUS in frame.columns else patient_columns(frame, predictors)
    return group_codes(frame, names) if names else np.full(len(frame), -1)
