"""What printing and the report read from a result, so that neither imports the class."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import pandas as pd

from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.ensembles.estimator_set import Learned
from shapleyvic.labels import Labels
from shapleyvic.notes import Note

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

HIGH_GVIF = 2.0  # above it, the method of Ning et al. (2022) pools absolute values
ALPHA = 0.05  # the level of every Wald test, to match the 95% intervals


@dataclass(frozen=True)
class Measurement:
    """How the values were measured.

    `error` is the Monte Carlo error reached: that of the worst variable, as a share of the range
    of a model's values, and as a root mean square over the models.
    """

    n_rows: int
    held_out: bool
    tolerance: float
    threshold: float
    seed: int
    error: float


@runtime_checkable
class Findings(Protocol):
    """Importance across near-optimal models. `sv.Result` explains each part."""

    @property
    def values(self) -> pd.DataFrame: ...
    @property
    def method(self) -> str: ...
    @property
    def models(self) -> Ensemble | None: ...
    @property
    def learner(self) -> Learned | None: ...
    @property
    def rows(self) -> pd.DataFrame | None: ...
    @property
    def measurement(self) -> Measurement | None: ...
    @property
    def notes(self) -> tuple[Note, ...]: ...
    @property
    def noisy(self) -> bool: ...
    @property
    def gvif(self) -> pd.Series: ...
    @property
    def significant(self) -> list[str]: ...
    @property
    def borderline(self) -> list[str]: ...
    @property
    def cancelling(self) -> list[list[str]]: ...
    def summary(self, labels: Labels = None) -> pd.DataFrame: ...
    def plot_bars(self, *, labels: Labels = None) -> "Axes": ...
    def plot_violins(self, *, labels: Labels = None) -> "Axes": ...
    def plot_effects(self, *, labels: Labels = None) -> "Figure": ...
    def plot_ranks(self, *, labels: Labels = None) -> "Axes": ...
