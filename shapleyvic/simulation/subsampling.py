"""What the analysis would have found with fewer rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_list
from shapleyvic.errors import DataError, warn
from shapleyvic.findings.protocol import ALPHA
from shapleyvic.importance.result import Result
from shapleyvic.labels import Labels, display, label_rows
from shapleyvic.notes import Note
from shapleyvic.simulation.checkpoint import Checkpoint, Record, run_replicates
from shapleyvic.simulation.job import Job, check_repeats, start
from shapleyvic.simulation.replicates import Study, attempt, failure_notes, rank_columns, tabulate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from shapleyvic.plots.simulation import Panels

_PAPER_SIZES = (2500, 500, 250, 150)
_MOST_MODELS = 250
_LOOSEST_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Subsamples(Study):
    """`replicates` has a row for each size, repeat and variable; `failures` those not fitted.

    Each replicate drew `n_models`, and `tolerance` is that of the smallest size.
    """

    full: Result
    replicates: pd.DataFrame
    failures: pd.DataFrame
    sizes: tuple[int, ...]
    repeats: int
    n_models: int
    tolerance: float

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(failure_notes(self.replicates, self.failures))

    def summary(self, labels: Labels = None) -> pd.DataFrame:
        """For each size and variable, shares of the fitted replicates, and ranks.

        `significant` and `wald` (p < 0.05) are how often each rule finds the variable, and the
        two agreements how often it repeats its own verdict on all the rows.
        """
        groups = self._compared().groupby(["size", "variable"])
        table = groups[["significant", "wald", "agreement", "wald_agreement"]].mean()
        table = table.assign(
            **rank_columns(groups),
            wald_median_rank=groups["wald_rank"].median(),
            absent=groups["absent"].mean(),
        )
        order = [self.sizes, self.full.summary().index]
        table = table.reindex(pd.MultiIndex.from_product(order, names=["size", "variable"]))
        return table.rename(index=lambda name: display(name, labels), level="variable")

    def by_size(self) -> pd.DataFrame:
        """For each size: replicates fitted and failed, and means over the fitted ones.

        The rank correlations are Spearman's, with the same rule's ranks on all the rows.
        """
        table = self._compared()
        each = table.groupby(["size", "repeat"])
        means = pd.DataFrame(
            {
                "n_significant": each["significant"].sum(),
                "wald_n_significant": each["wald"].sum(),
                "agreement": each["agreement"].mean(),
                "wald_agreement": each["wald_agreement"].mean(),
                "rank_correlation": _correlations(table, "rank", "full_rank"),
                "wald_rank_correlation": _correlations(table, "wald_rank", "full_wald_rank"),
            }
        ).groupby("size")
        fitted = means.size().reindex(self.sizes, fill_value=0)
        return pd.DataFrame({"fitted": fitted, "failed": self.repeats - fitted}).join(means.mean())

    def describe(self) -> str:
        regression = self.full.ensemble.regression
        return (
            f"{self.repeats:,} subsamples of each size from {regression.n_rows:,} rows; outcome "
            f"{regression.outcome.describe()}, {self.full.method} method"
        )

    def plot_heatmap(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """How often each variable is significant at each size, beside the Wald test."""
        from shapleyvic.plots.simulation import subsample_heatmap

        tables = self.full.summary(), self.summary(), self.by_size()
        n_rows = self.full.ensemble.regression.n_rows
        return subsample_heatmap(*tables, n_rows, self.full.method, ax, labels)

    def plot_panels(
        self, axes: "Panels | None" = None, labels: Labels = None, repeat: int = 0
    ) -> "Panels":
        """Importance with its interval on all the rows, and in one subsample of each size."""
        from shapleyvic.plots.simulation import subsample_panels

        if repeat not in range(self.repeats):
            raise DataError(f"repeat must be from 0 to {self.repeats - 1}, not {repeat!r}.")
        full, chosen = self.full.summary(), self.replicates[self.replicates["repeat"] == repeat]
        panels = {f"All {self.full.ensemble.regression.n_rows:,} rows": full} | {
            f"{n:,} rows": chosen[chosen["size"] == n].set_index("variable").reindex(full.index)
            for n in self.sizes
        }
        return subsample_panels(panels, axes, labels)

    def _shown(self, labels: Labels) -> list[pd.DataFrame]:
        shares = self.summary()[["significant", "wald"]].unstack("size", sort=False)
        return [label_rows(shares.loc[self.full.summary().index], labels), self.by_size().T]

    def _compared(self) -> pd.DataFrame:
        table, full = self.replicates, self.full.summary()
        of = table["variable"].map
        return table.assign(
            agreement=table["significant"] == of(full["significant"]),
            wald_agreement=table["wald"] == of(full["p_value"] < ALPHA),
            full_rank=of(full["importance"].rank(ascending=False)),
            full_wald_rank=of(full["p_value"].rank()),
            absent=table["importance"].isna(),
        )


def _correlations(table: pd.DataFrame, first: str, second: str) -> pd.Series:
    keys = [table["size"], table["repeat"]]
    a, b = (table[name] - table[name].groupby(keys).transform("mean") for name in (first, second))
    return (a * b).groupby(keys).sum() / np.sqrt(
        (a**2).groupby(keys).sum() * (b**2).groupby(keys).sum()
    )


def subsample(
    data: TableLike | Result,
    outcome: str | int | None = None,
    predictors: ColumnNames | None = None,
    *,
    sizes: Iterable[int] | None = None,
    repeats: int = 50,
    checkpoint: Checkpoint = None,
    **keywords: Any,
) -> Subsamples:
    """Repeat the whole analysis on random subsets of the training rows.

    Args:
        data: A table, or the `Result` of analysing one.
        outcome: The outcome's column.
        predictors: Column names; by default every other usable column.
        sizes: Rows in a subsample. By default those of 2,500, 500, 250 and 150 that are below
            the table's size, or else three quarters and half of it.
        repeats: Subsamples of each size.
        checkpoint: A file that gets each replicate as it ends. The same call resumes from it.
        **keywords: Those of `sv.analyze`; with a result, only `n_models`, `tolerance` and `seed`.
            Rows in `explain_on` are the same for every replicate. Unless you set them, replicates
            draw at most 250 models, and below 2,500 rows their tolerance grows, up to 0.02.

    Returns:
        `Subsamples`, whose ``summary()`` has a row for each size and variable.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> result = sv.analyze(data, "death", predictors, n_models=100)
        >>> study = sv.simulation.subsample(result, sizes=[500], repeats=2)
        >>> len(study.summary())
        3
    """
    check_repeats(repeats)
    full, job = start(data, outcome, predictors, keywords)
    chosen = _checked_sizes(sizes, full)
    keys = [(size, repeat) for repeat in range(repeats) for size in chosen]
    if "n_models" not in keywords:
        job = job.adjusted(n_models=min(job.settings.n_models, _MOST_MODELS))
    loosen = "tolerance" not in keywords
    identity = partial(job.fingerprint, "subsample", loosen)
    records = run_replicates(_replicate, keys, (job, loosen), "Subsamples", checkpoint, identity)
    tables = tabulate(keys, records, ["size", "repeat"])
    tolerance = _loosened(job.tolerance, chosen[-1]) if loosen else job.tolerance
    study = Subsamples(full, *tables, chosen, int(repeats), job.settings.n_models, tolerance)
    warn(() if keywords.get("quiet") else study.notes)
    return study


def _checked_sizes(sizes: Any, full: Result) -> tuple[int, ...]:
    n_rows = full.ensemble.regression.n_rows
    if sizes is None:
        return tuple(n for n in _PAPER_SIZES if n < n_rows) or (n_rows * 3 // 4, n_rows // 2)
    sizes = as_list(sizes)
    if not sizes or not all(isinstance(n, Integral) and 2 <= int(n) <= n_rows for n in sizes):
        raise DataError(
            f"sizes must be whole numbers from 2 to the {n_rows:,} usable rows, not {sizes}."
        )
    return tuple(sorted({int(size) for size in sizes}, reverse=True))


def _loosened(tolerance: float, size: int) -> float:
    """Models spread wider as rows get fewer, so precision costs more and shows less."""
    scaled = tolerance * float(np.sqrt(_PAPER_SIZES[0] / size))
    return max(tolerance, min(scaled, _LOOSEST_TOLERANCE))


def _replicate(shared: tuple[Job, bool], key: tuple[int, int]) -> Record:
    job, loosen = shared
    if loosen:
        job = job.adjusted(tolerance=_loosened(job.tolerance, key[0]))
    rng = np.random.default_rng([job.settings.seed, 4, *key])
    return attempt(job, job.sample.subsample(key[0], rng), rng)
