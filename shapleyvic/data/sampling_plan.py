"""How a table's rows were sampled: in clusters, within strata, and with unequal chances."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, as_names, pick, read_column
from shapleyvic.data.identifiers import group_codes, patient_columns, surely_patients
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError, listing, rows_text
from shapleyvic.notes import Names, Note

Cluster = ColumnNames | Literal[False] | None
_FEW_CLUSTERS = 20  # docs/designs.md measures the false positives from here up


@dataclass(frozen=True)
class SamplingPlan:
    """The columns that say how rows were sampled. It holds their names, and none of their values.

    Attributes:
        cluster: The columns that together label a cluster.
        weights, strata: The columns of survey weights and of survey strata.
        of_patients: Whether each cluster is known to be one patient.
    """

    cluster: tuple[str, ...] = ()
    weights: str | None = None
    strata: str | None = None
    of_patients: bool = False

    @classmethod
    def named(
        cls, frame: pd.DataFrame, cluster: Cluster, weights: str | None, strata: str | None
    ) -> "SamplingPlan":
        """The plan that the user's keywords state, once the table is seen to allow it."""
        if cluster is True or any(isinstance(x, pd.Series | np.ndarray) for x in (cluster, strata)):
            raise DataError("cluster and survey_strata take columns' names. Add them to the table.")
        names = () if cluster is False else tuple(as_names(cluster))
        of_patients = any(surely_patients(pick(frame, name)) for name in names)
        plan = cls(names, weights, None if strata is None else str(strata), of_patients)
        for name in plan.labels:
            if blanks := int((group_codes(frame, [name]) < 0).sum()):
                raise DataError(
                    f"{name!r} is missing in {rows_text(blanks)}, so it is not known how they were "
                    "sampled. Fill it in, or remove those rows."
                )
        if weights is not None:
            pick(frame, weights)
        return plan

    @property
    def labels(self) -> list[str]:
        """The columns that label strata and clusters."""
        return [*filter(None, [self.strata]), *self.cluster]

    @property
    def columns(self) -> list[str]:
        return [*self.labels, *filter(None, [self.weights])]

    @property
    def unit(self) -> str:
        """What a cluster is called."""
        return "patient" if self.of_patients else "cluster"

    def non_predictors(self, frame: pd.DataFrame) -> list[str]:
        """The columns that are no predictors by default. A centre that numbers its patients is."""
        finest = sorted(self.cluster, key=lambda name: pick(frame, name).nunique())[-1:]
        return [*finest, *filter(None, [self.weights, self.strata])]

    def with_repeated_patients(
        self, frame: pd.DataFrame, in_model: Collection[str]
    ) -> "SamplingPlan":
        """The plan with the table's identifier as its cluster, if one repeats.

        Rows that were independent after all keep valid tests and the same coefficients, and the
        guess takes no column from the model.
        """
        names = patient_columns(frame, in_model)
        if self.cluster or not names or names[-1] in (*in_model, *self.columns):
            return self
        return replace(self, cluster=names, of_patients=surely_patients(pick(frame, names[-1])))

    def within(self, frame: pd.DataFrame, notes: list[Note]) -> "SamplingPlan":
        """As much of the plan as other rows have the columns for."""
        absent = [name for name in self.columns if name not in frame.columns]
        if not absent:
            return self
        text = "These rows lack {names}, so they count as sampled without it."
        notes.append(Note("no sampling plan", text, names=Names.of(absent)))
        return replace(
            self,
            cluster=self.cluster if set(absent).isdisjoint(self.cluster) else (),
            weights=None if self.weights in absent else self.weights,
            strata=None if self.strata in absent else self.strata,
        )

    def grouped(self, frame: pd.DataFrame, rows: Sample) -> Sample:
        """A sample of the table with its strata and clusters. An unlabelled row is a cluster."""
        if self.strata is not None:
            rows = replace(rows, strata=group_codes(frame, [self.strata])[rows.positions])
        if self.cluster:
            # Surveys number their sampling units anew in each stratum.
            codes = group_codes(frame, self.labels)[rows.positions]
            alone = codes.max() + 1 + np.arange(len(codes))
            rows = replace(rows, clusters=np.where(codes < 0, alone, codes))
        return rows

    def applied(self, frame: pd.DataFrame, rows: Sample, notes: list[Note]) -> Sample:
        """A sample of the table with its clusters, strata and weights, less rows of weight 0."""
        rows = self.grouped(frame, rows)
        if self.weights is None:
            return rows
        weights = read_column(pick(frame, self.weights), categorical=False).values[rows.positions]
        _check_weights(self.weights, weights)
        if unsampled := rows.frequencies[weights == 0].sum():
            text = "Left out {rows} with a survey weight of 0."
            notes.append(Note("no weight", text, rows=rows_text(unsampled)))
        kept = np.flatnonzero(weights)
        rows, weights = rows.take(kept), weights[kept] / weights.max()
        mean = np.average(weights, weights=rows.frequencies)
        return replace(rows, sampling_weights=weights / mean)

    def check_roles(
        self, outcome: Collection[str], predictors: Collection[str], frequencies: str | None
    ) -> None:
        """Refuse a column that is given two roles which exclude each other."""
        for name in self.columns:
            if name in outcome or name == frequencies:
                role = "weights" if name == frequencies else "part of the outcome"
                raise DataError(f"{name!r} is {role}, so it cannot also say how rows were sampled.")
        if self.cluster and all(name in predictors for name in self.cluster):
            raise DataError(
                f"{listing(self.cluster)} labels the clusters, so its effect cannot be told from "
                "their chance differences. Remove it from the predictors, or from cluster."
            )

    def check(self, frame: pd.DataFrame, rows: Sample) -> None:
        """Refuse training rows whose sampling error cannot be estimated."""
        if self.cluster and rows.n_units < 2:
            raise DataError(
                f"All the rows are in one cluster of {listing(self.cluster)}, and sampling error "
                "is estimated from how clusters differ. Name the column that tells them apart."
            )
        if self.strata is None:
            return
        # The whole table, since a unit was sampled even if none of its rows has an outcome.
        strata = group_codes(frame, [self.strata])
        units = group_codes(frame, self.labels) if self.cluster else np.arange(len(frame))
        counts = np.ones(len(frame))
        if not self.cluster:
            counts[rows.positions] = rows.frequencies
        firsts = np.unique(units, return_index=True)[1]
        lonely = np.bincount(strata[firsts], counts[firsts])[strata] < 2
        if lonely.any():
            labels = sorted(map(str, pick(frame, self.strata)[lonely].unique()))
            raise DataError(
                f"{self.strata!r} has only one sampling unit in {listing(labels)}, so sampling "
                "error cannot be estimated there. Merge each such stratum with a similar one."
            )

    def notes(self, rows: Sample, guessed: bool) -> list[Note]:
        """What an analyst should hear of the clusters."""
        if not self.cluster:
            return []
        notes, units = [], f"{rows.n_units:,} {self.unit}s"
        if guessed:
            text = (
                "Rows with the same {names} are taken as one cluster: {rows} of {units}. If they "
                "are unrelated, set `cluster=False`."
            )
            names, count = Names(self.cluster), rows_text(rows.n_rows)
            notes.append(Note("clustered", text, names=names, rows=count, units=units))
        if rows.n_units < _FEW_CLUSTERS:
            text = "With only {units}, tests and intervals are rough. They need about {least}."
            notes.append(Note("few clusters", text, units=units, least=_FEW_CLUSTERS))
        return notes


SIMPLE = SamplingPlan()


def _check_weights(name: str, weights: np.ndarray) -> None:
    for wrong, what in ((weights < 0, "negative"), (~np.isfinite(weights), "missing")):
        if wrong.any():
            raise DataError(
                f"The survey weight {name!r} is {what} in {rows_text(wrong.sum())}. Give each row "
                "a weight from 0 up; 0 leaves it out."
            )
    if not weights.any():
        raise DataError(f"The survey weight {name!r} is 0 in every row. Check the column.")
