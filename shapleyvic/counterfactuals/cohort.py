"""Counterfactuals for a whole cohort, compared across methods, classifiers and directions."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from shapleyvic import parallel
from shapleyvic.counterfactuals.answering import PATIENTS_PER_TASK, Question, answer, choose_method
from shapleyvic.counterfactuals.constraints import regions
from shapleyvic.counterfactuals.region import Region
from shapleyvic.counterfactuals.results import DISCLAIMER
from shapleyvic.counterfactuals.risk_model import RiskModel
from shapleyvic.counterfactuals.rules import Rules
from shapleyvic.counterfactuals.stepping import Target
from shapleyvic.data.columns import ColumnNames, TableLike, as_frame, as_names
from shapleyvic.errors import DataError, check_choice, check_number
from shapleyvic.models.predictor import Event, Model
from shapleyvic.notes import Note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from shapleyvic.plots.style import Labels

_FACTORS = ("method", "model", "direction")
_MEASURES = ("valid", "distance", "changes", "plausibility")


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """`rows` scores the best answer for each patient (by position), model and method.

    Its `direction` is "down" for a patient at or above the threshold, else "up". `changed` has the
    same index and says which variables that answer changes.
    """

    rows: pd.DataFrame
    changed: pd.DataFrame
    notes: tuple[Note, ...] = (DISCLAIMER,)

    def summary(self, by: str | Sequence[str] = "method") -> pd.DataFrame:
        """The share with an answer, the answers' mean scores, and CPU seconds per patient."""
        return self.rows.groupby(_factors(by), sort=False)[[*_MEASURES, "seconds"]].mean()

    def change_frequency(self, by: str = "method") -> pd.DataFrame:
        """The share of answers that change each variable, as variables × groups."""
        valid = self.rows["valid"]
        groups = self.rows.loc[valid, _factors(by)[0]]
        shares = self.changed[valid].groupby(groups, sort=False).mean().T
        return shares.loc[shares.mean(axis=1).sort_values(ascending=False, kind="stable").index]

    def tests(self, by: str = "method", measure: str = "distance") -> pd.DataFrame:
        """ANOVA over all groups, and Mann-Whitney for each pair with Holm's adjustment.

        A patient counts once in a group, with the mean of their answers there. `difference` is the
        first group's mean minus the second's.
        """
        from scipy import stats
        from statsmodels.stats.multitest import multipletests

        check_choice("measure", measure, _MEASURES)
        means = self.rows.groupby([_factors(by)[0], "patient"], sort=False)[measure].mean().dropna()
        groups = {name: part.to_numpy(float) for name, part in means.groupby(level=0, sort=False)}
        groups = {name: values for name, values in groups.items() if len(values) > 1}
        if len(groups) < 2:
            raise DataError(f"A test by {by} needs two groups, each with two patients or more.")
        pairs = pd.DataFrame(
            [
                ("Mann-Whitney", f"{a} vs {b}", x.mean() - y.mean(), *stats.mannwhitneyu(x, y))
                for (a, x), (b, y) in combinations(groups.items(), 2)
            ],
            columns=["test", "groups", "difference", "statistic", "p_value"],
        )
        pairs["p_adjusted"] = multipletests(pairs["p_value"].fillna(1), method="holm")[1]
        varies = np.ptp(np.concatenate(list(groups.values()))) > 0
        statistic, p_value = stats.f_oneway(*groups.values()) if varies else (np.nan, np.nan)
        overall = [["ANOVA", "all", np.nan, statistic, p_value, p_value]]
        return pd.concat([pd.DataFrame(overall, columns=pairs.columns), pairs], ignore_index=True)

    def plot_frequency(
        self, by: str = "method", ax: "Axes | None" = None, labels: "Labels" = None
    ) -> "Axes":
        """How often each variable changes."""
        from shapleyvic.plots.counterfactuals import plot_frequency

        return plot_frequency(self.change_frequency(by), ax, labels)

    def plot_sizes(self, measure: str = "distance", ax: "Axes | None" = None) -> "Axes":
        """The size of the answers by method and model: their "distance" or number of "changes"."""
        from shapleyvic.plots.counterfactuals import plot_sizes

        check_choice("measure", measure, _MEASURES[1:])
        return plot_sizes(self.rows, measure, ax)

    def __repr__(self) -> str:
        return self.summary(["model", "method"]).to_string(float_format="{:.3g}".format)


def study(
    models: Model | Mapping[str, Model],
    patients: TableLike,
    data: TableLike,
    threshold: float = 0.5,
    methods: Sequence[str] = ("auto", "whatif", "nice", "moc"),
    *,
    targets: Mapping[str, float | tuple[float, float]] | None = None,
    objective: str = "proximity",
    predictors: ColumnNames | None = None,
    event: Event = None,
    horizon: float | None = None,
    seed: int = 0,
    **rules: Unpack[Rules],
) -> Cohort:
    """Take every patient to the other side of `threshold`, by each method under each model.

    It measures models and gives no patient advice, so a column without a direction goes either way.

    Args:
        models: One model, or a dictionary of them by name.
        patients: A table of patients.
        threshold: Patients at or above this risk go below it, and the others above it.
        methods: The methods to compare.
        targets: How far each direction must go, such as `{"down": 0.3, "up": 0.7}`; by default,
            just across the threshold. A pair is a range. The other arguments are those of `find`.

    Returns:
        The best answer's scores for each patient, model and method, and tests between them.

    Example:
        >>> data = sv.examples.nhefs()
        >>> model = sv.fit_regression(data, "death", ["age", "sex", "smokeintensity"])
        >>> cohort = sv.counterfactuals.study(model, data[:20], data, 0.2, "auto", fixed="sex")
    """
    if not isinstance(threshold, float) or not 0 < threshold < 1:
        raise DataError(f"threshold must be a risk between 0 and 1, not {threshold!r}.")
    goals = _goals(threshold, {} if targets is None else targets)
    check_number("seed", seed, 0, 2**63)
    models = models if isinstance(models, Mapping) else {"model": models}
    patients, methods = as_frame(patients), as_names(methods)
    if not (len(patients) and methods and models):
        raise DataError("A study needs at least one patient, one method and one model.")
    risk_models = {
        name: RiskModel.of(model, data, event, predictors, rules, horizon)
        for name, model in models.items()
    }
    rules.setdefault("either_way", True)
    tasks = []
    for name, risk_model in risk_models.items():
        points = risk_model.space.encode(patients)
        known = [*risk_model.known_columns, *patients.columns]
        areas = regions(risk_model.space, points, rules, known)
        high = risk_model.starting_risks(points) >= threshold
        for direction, who in (("down", np.flatnonzero(high)), ("up", np.flatnonzero(~high))):
            tasks += [
                _Task(
                    {"model": name, "method": method, "direction": direction},
                    Question(
                        goals[direction],
                        1,
                        choose_method(risk_model, method, objective),
                        objective,
                        seed,
                    ),
                    part,
                    [areas[i] for i in part],
                )
                for method in methods
                for part in np.split(who, range(PATIENTS_PER_TASK, len(who), PATIENTS_PER_TASK))
                if len(part)
            ]
    parts = parallel.run(_run, tasks, (risk_models, patients), "Counterfactuals")
    rows, changed = (pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True))
    return Cohort(rows, changed.eq(True))


def _goals(
    threshold: float, targets: Mapping[str, float | tuple[float, float]]
) -> dict[str, Target]:
    if not isinstance(targets, Mapping) or not set(targets) <= {"down", "up"}:
        raise DataError(f"targets must be like {{'down': 0.3, 'up': 0.7}}, not {targets!r}.")
    up = targets.get("up", threshold)
    goals = {
        "down": Target.parse(targets.get("down", threshold)),
        "up": Target.parse((up, 1) if np.ndim(up) == 0 else up),
    }
    if goals["down"].high > threshold or goals["up"].low < threshold:
        raise DataError(
            f"The target for 'down' must lie below the threshold of {threshold:g}, and the one for "
            "'up' above it."
        )
    return goals


@dataclass(frozen=True)
class _Task:
    labels: dict[str, str]
    question: Question
    positions: np.ndarray
    areas: list[Region]


def _run(
    shared: tuple[dict[str, RiskModel], pd.DataFrame], task: _Task
) -> tuple[pd.DataFrame, pd.DataFrame]:
    risk_models, patients = shared
    risk_model, part = (
        risk_models[task.labels["model"]],
        (patients.iloc[task.positions], task.areas),
    )
    start = time.thread_time()
    results = answer(risk_model, part, task.question)
    seconds = (time.thread_time() - start) / len(results)
    scores = pd.concat([found.scores.reindex([0]) for found in results], ignore_index=True)
    rows = pd.DataFrame({"patient": task.positions, **task.labels, "valid": scores["risk"].notna()})
    names = risk_model.space.names
    changed = [np.isin(names, found.changes["variable"].tolist()) for found in results]
    return rows.join(scores).assign(seconds=seconds), pd.DataFrame(changed, columns=names)


def _factors(by: str | Sequence[str]) -> list[str]:
    for name in as_names(by):
        check_choice("by", name, _FACTORS)
    return as_names(by)
