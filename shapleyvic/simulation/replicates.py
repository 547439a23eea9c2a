"""What resampling studies share: a replicate's record, and the tables made from the records."""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.findings.protocol import ALPHA
from shapleyvic.importance.result import Result
from shapleyvic.labels import Labels
from shapleyvic.notes import Note, with_notes
from shapleyvic.simulation.checkpoint import Key, Record
from shapleyvic.simulation.job import Job

UNFITTABLE = (DataError, np.linalg.LinAlgError)
_RECORDED = ["importance", "lower", "upper", "p_value", "significant"]
_STYLE: dict[str, Any] = {"float_format": "{:.3g}".format, "na_rep": ""}


def record_of(result: Result, variables: Sequence[str]) -> Record:
    """A result's verdicts as plain lists. A variable that it lacks has NaN."""
    table = result.summary()[_RECORDED].astype(float).reindex(list(variables))
    return {"variable": list(variables)} | table.to_dict(orient="list")


def attempt(
    job: Job,
    sample: Sample,
    rng: np.random.Generator,
    extras: Callable[[Result], Record] | None = None,
) -> Record:
    """The record of one replicate, or why it could not be fitted."""
    try:
        result = job.analyze(sample, seed=int(rng.integers(2**32)))
        return record_of(result, job.variables) | (extras(result) if extras else {})
    except UNFITTABLE as error:
        return {"failure": str(error)}


def split_failures(
    keys: Sequence[Key], records: Sequence[Record], names: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each fitted replicate and variable, and a row for each failure."""
    pairs = list(zip(keys, records, strict=True))
    failed = [(*key, record["failure"]) for key, record in pairs if "failure" in record]
    fitted = [(key, record) for key, record in pairs if "failure" not in record]
    if not fitted:
        raise DataError(f"No replicate could be fitted. The first said: {failed[0][-1]}")
    table = pd.DataFrame([key for key, record in fitted for _ in record["variable"]], columns=names)
    for column in fitted[0][1]:
        table[column] = [value for _, record in fitted for value in record[column]]
    return table, pd.DataFrame(failed, columns=[*names, "reason"])


def tabulate(
    keys: Sequence[Key], records: Sequence[Record], names: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of `split_failures`, with each replicate's Wald verdicts and ranks."""
    table, failures = split_failures(keys, records, names)
    table["significant"] = table["significant"] == 1
    table["wald"] = table["p_value"] < ALPHA
    each = table.groupby(names)
    # A variable that is constant in a replicate ranks last there.
    table["rank"] = each["importance"].rank(ascending=False, na_option="bottom")
    table["wald_rank"] = each["p_value"].rank(na_option="bottom")
    return table, failures


def rank_columns(groups: Any) -> dict[str, pd.Series]:
    """The median rank, and the ranks that hold 95% of the replicates."""
    return {
        "median_rank": groups["rank"].median(),
        "rank_lower": groups["rank"].quantile(0.025, interpolation="lower"),
        "rank_upper": groups["rank"].quantile(0.975, interpolation="higher"),
    }


def failure_notes(replicates: pd.DataFrame, failures: pd.DataFrame) -> list[Note]:
    """Say what the shares leave out."""
    text = "{count:,} replicate{s} could not be fitted, and shares are of the rest. {reason}"
    notes = [
        Note("not_fitted", text, count=count, s="s" * (count > 1), reason=reason)
        for reason, count in failures["reason"].value_counts().head(3).items()
    ]
    if len(notes) < failures["reason"].nunique():
        text = "In all, {count:,} replicates could not be fitted: see failures."
        notes.append(Note("not_fitted", text, count=len(failures)))
    if replicates["importance"].isna().any():
        text = (
            "Some replicates cannot estimate a variable (the share 'absent'). It counts there as "
            "not significant, and ranks last."
        )
        notes.append(Note("absent", text))
    return notes


class Study:
    """A study prints as its title, its main table and its notes."""

    @property
    def notes(self) -> tuple[Note, ...]:
        """What to know before reading the table."""
        return ()

    def describe(self) -> str:
        """One line on what was repeated."""
        raise NotImplementedError

    def _shown(self, labels: Labels) -> list[pd.DataFrame]:
        raise NotImplementedError

    def as_text(self, labels: Labels = None) -> str:
        """The title and the main tables."""
        tables = [table.to_string(**_STYLE) for table in self._shown(labels)]
        return "\n\n".join([self.describe(), *tables])

    def __repr__(self) -> str:
        return with_notes([self.as_text()], self.notes)

    def _repr_html_(self) -> str:
        tables = [table.to_html(**_STYLE) for table in self._shown(None)]
        notes = [f"<p>Note: {escape(note)}</p>" for note in self.notes]
        return "\n".join([f"<p>{escape(self.describe())}</p>", *tables, *notes])
