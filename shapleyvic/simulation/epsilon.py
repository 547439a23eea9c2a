"""How each verdict depends on what counts as near-optimal."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapleyvic.data.columns import ColumnNames, TableLike, as_list
from shapleyvic.ensembles.sampling import Epsilon, confidence_radius
from shapleyvic.errors import DataError, warn
from shapleyvic.importance.result import Result
from shapleyvic.labels import Labels, label_rows
from shapleyvic.notes import Note
from shapleyvic.simulation.checkpoint import Checkpoint, Record, run_replicates
from shapleyvic.simulation.job import Job, start
from shapleyvic.simulation.replicates import UNFITTABLE, Study, failure_notes, record_of, tabulate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from shapleyvic.plots.simulation import Panels

_EPSILONS = (0, 0.0025, 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3)


@dataclass(frozen=True, eq=False, repr=False)
class EpsilonPath(Study):
    """`path` has a row for each ε and variable.

    Under the calibrated method every ε up to `floor` gives the same models: those of the 95%
    confidence region.
    """

    full: Result
    path: pd.DataFrame
    failures: pd.DataFrame
    floor: float

    @property
    def analysed(self) -> float:
        """The ε of the full analysis, with "auto" as the share of the loss that it came to."""
        ensemble = self.full.ensemble
        return ensemble.settings.loss_share(ensemble.regression.fit)

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(failure_notes(self.path, self.failures))

    def summary(self, labels: Labels = None) -> pd.DataFrame:
        """Each variable's importance and verdict as analysed, and its `epsilon_limit`.

        That is the ε at which its interval first reaches zero, interpolated between those tried.
        It is NaN if the variable is not significant at the smallest, and infinite if it still is
        at the largest.
        """
        limits = {name: self._limit(rows) for name, rows in self.path.groupby("variable")}
        table = self.full.summary()[["importance", "significant"]]
        return label_rows(table.assign(epsilon_limit=pd.Series(limits)), labels)

    def describe(self) -> str:
        epsilons = self.path["epsilon"]
        floor = f"; sampling error alone is ε = {self.floor:.2g}" if self.floor else ""
        return (
            f"ε from {epsilons.min():g} to {epsilons.max():g}; outcome "
            f"{self.full.ensemble.regression.outcome.describe()}, {self.full.method} method{floor}"
        )

    def plot_limits(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """The range of ε over which each variable is significant."""
        from shapleyvic.plots.simulation import epsilon_limits

        limits, largest = self.summary()["epsilon_limit"], self.path["epsilon"].max()
        return epsilon_limits(limits, largest, self.analysed, self.floor, ax, labels)

    def plot_intervals(
        self, axes: "Panels | None" = None, labels: Labels = None, most: int = 12
    ) -> "Panels":
        """A panel for each of the `most` important variables: its interval as ε grows."""
        from shapleyvic.plots.simulation import epsilon_intervals

        limits = self.summary()["epsilon_limit"].iloc[: max(1, most)]
        return epsilon_intervals(self.path, limits, self.analysed, self.floor, axes, labels)

    def _shown(self, labels: Labels) -> list[pd.DataFrame]:
        return [self.summary(labels)]

    def _limit(self, rows: pd.DataFrame) -> float:
        significant = rows["significant"].to_numpy()
        if significant.all() or not significant[0]:
            return np.inf if significant[0] else np.nan
        pair = rows.iloc[[significant.argmin(), significant.argmin() - 1]]
        # Coefficients stray in proportion to the root of ε, so the bound is straighter in that.
        roots = np.sqrt(np.maximum(pair["epsilon"], self.floor))
        return float(np.interp(0, pair["lower"], roots) ** 2)


def epsilon_path(
    data: TableLike | Result,
    outcome: str | int | None = None,
    predictors: ColumnNames | None = None,
    *,
    epsilons: Iterable[float] | None = None,
    checkpoint: Checkpoint = None,
    **keywords: Any,
) -> EpsilonPath:
    """Repeat the analysis for each of `epsilons`: by default 0 to 0.3, and the ε analysed.

    The other arguments are those of `subsample`. Every ε uses the same seed, so the path passes
    through the result of `sv.analyze`.

    Returns:
        An `EpsilonPath`, whose ``summary()`` gives the ε up to which each variable is significant.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> result = sv.analyze(data, "death", predictors, n_models=100)
        >>> study = sv.simulation.epsilon_path(result, epsilons=[0, 0.05])
        >>> len(study.path)
        6
    """
    full, job = start(data, outcome, predictors, keywords)
    settings, fit = job.settings, full.ensemble.regression.fit_for_losses
    if settings.criterion != "loss":
        raise DataError("ε applies to the loss criterion only. Leave criterion out.")
    calibrated = settings.method == "calibrated"
    if epsilons is None:
        epsilons = [*_EPSILONS[not calibrated :], settings.loss_share(fit)]
    if any(isinstance(epsilon, str) for epsilon in as_list(epsilons)):
        raise DataError("epsilons must be numbers from 0 to 1, such as [0, 0.05, 0.1].")
    grid = sorted({replace(settings, epsilon=each).loss_share(fit) for each in as_list(epsilons)})
    if not grid:
        raise DataError("epsilons is empty. Give values from 0 to 1, such as [0, 0.05, 0.1].")
    floor = calibrated * confidence_radius(fit) / fit.residual_deviance
    if fit.sandwich is not None:  # Wald's region holds no whole set of equal loss.
        floor = 0.0
    # Each imputation has a floor of its own, so there every ε is run.
    runs: list[Epsilon] = [0.0 if e <= floor and not full.ensemble.imputers else e for e in grid]
    if settings.epsilon == "auto":  # Likewise, each imputation has a gain of its own.
        runs = ["auto" if run == settings.loss_share(fit) else run for run in runs]
    keys = [(epsilon,) for epsilon in dict.fromkeys(runs)]
    records = run_replicates(
        _replicate, keys, job, "Values of ε", checkpoint, lambda: job.fingerprint("epsilon")
    )
    tables = tabulate(
        [(epsilon,) for epsilon in grid],
        [records[keys.index((epsilon,))] for epsilon in runs],
        ["epsilon"],
    )
    study = EpsilonPath(full, tables[0].drop(columns=["wald", "wald_rank"]), tables[1], floor)
    warn(() if keywords.get("quiet") else study.notes)
    return study


def _replicate(job: Job, key: tuple[Epsilon]) -> Record:
    try:
        return record_of(job.analyze(epsilon=key[0]), job.variables)
    except UNFITTABLE as error:
        return {"failure": str(error)}
