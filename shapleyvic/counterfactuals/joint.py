"""Changes weighed across several diseases at once, after IMPACT (PeerJ Computer Science 2025)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Unpack

import moocore
import numpy as np
import pandas as pd

from shapleyvic.counterfactuals.constraints import regions
from shapleyvic.counterfactuals.diseases import Disease, JointModel
from shapleyvic.counterfactuals.recommending import Preference, modest_changes
from shapleyvic.counterfactuals.region import Region
from shapleyvic.counterfactuals.results import (
    DISCLAIMER,
    in_words,
    list_changes,
    notes_in_words,
    range_in_words,
    value_notes,
    way_notes,
    ways_chosen,
    with_changes,
)
from shapleyvic.counterfactuals.rules import Rules
from shapleyvic.counterfactuals.space import one_row
from shapleyvic.counterfactuals.stepping import distinct
from shapleyvic.data.columns import Patient
from shapleyvic.errors import DataError, check_number, listing, unknown_name
from shapleyvic.evolution import Generation
from shapleyvic.notes import Note
from shapleyvic.parallel import serial_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RECORDED_GENERATIONS = 50


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoffs:
    """The front of the diseases' risks against the size of the change, the smallest change first.

    `table` has the patient's columns, `risks` one column per disease, and `scores` has `distance`,
    `changes`, `score`, `raises_a_risk` and `benefit`, the share of the greatest fall in score. They
    share their index, and row 0 is the patient as they are. Their rows are the front, the
    `recommended` change and the `smaller` ones; `greatest` is the row with the most benefit.
    `comparison` gives the risks now, as recommended, and under each disease's own best answer.
    `risk_range` has the `low` and `high` risk now of each disease that reads an unknown value.
    `history` is the hypervolume by generation.
    """

    table: pd.DataFrame
    risks: pd.DataFrame
    scores: pd.DataFrame
    recommended: int
    smaller: list[int]
    greatest: int
    risk_range: pd.DataFrame
    comparison: pd.DataFrame
    history: pd.Series
    notes: tuple[Note, ...]
    _region: Region = field(repr=False)
    _points: np.ndarray = field(repr=False)

    @property
    def recommendation(self) -> pd.Series:
        """The recommended row of `table`."""
        return self.table.astype(object).loc[self.recommended]

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row per change: `answer` (a row of `table`), `variable`, `before` and `after`."""
        return list_changes(self._region, self._points)

    def summary(self) -> pd.DataFrame:
        """The risks and scores of the patient, the smaller changes and the recommendation."""
        rows = sorted({0, *self.smaller, self.recommended})
        scores = self.scores[["distance", "changes", "benefit"]]
        return pd.concat([self.risks, scores], axis=1).loc[rows].rename_axis("row")

    def plot_front(self, ax: "Axes | None" = None) -> "Axes":
        """The front, with the patient and the recommendation marked."""
        from shapleyvic.plots.counterfactuals import plot_front

        marked = [0, self.recommended, *self.smaller]
        return plot_front(self.risks, self.scores["distance"].to_numpy(), marked, DISCLAIMER, ax)

    def plot_convergence(self, ax: "Axes | None" = None) -> "Axes":
        """The hypervolume by generation."""
        from shapleyvic.plots.counterfactuals import plot_convergence

        return plot_convergence(self.history, ax)

    def _in_words(self, row: int) -> str:
        return in_words(list_changes(self._region, self._points[[row]]))

    def __repr__(self) -> str:
        warnings, notes = notes_in_words(self.notes)
        lines = ["Recommended: no change improves on the present risks"]
        if self.recommended:
            benefit = self.scores.at[self.recommended, "benefit"]
            changes = self._in_words(self.recommended)
            lines = [f"Recommended: {changes} ({benefit:.0%} of the greatest benefit)"]
        lines += [self.comparison.to_string(float_format="{:.3f}".format), *warnings]
        for name, *ends in self.risk_range.itertuples():
            lines.append(f"Risk of {name} now: {range_in_words(*ends)}.")
        if self.smaller:
            lines.append("Smaller changes, by their row in table:")
        for row in self.smaller:
            risks = ", ".join(f"{name} {risk:.3f}" for name, risk in self.risks.loc[row].items())
            benefit = self.scores.at[row, "benefit"]
            lines.append(f"{row}. {self._in_words(row)}\n   {risks}; {benefit:.0%} of the benefit")
        return "\n".join([*lines, *notes])


def find_jointly(
    diseases: Mapping[str, Disease],
    patient: Patient,
    *,
    weights: Mapping[str, float] | None = None,
    imbalance: float = 0.5,
    population: int = 300,
    generations: int = 40,
    seed: int = 0,
    **rules: Unpack[Rules],
) -> Tradeoffs:
    """The trade-offs between several diseases' risks for one patient, by NSGA-II.

    The greatest benefit is the lowest `Σ weight·risk + imbalance·(highest risk)` that raises no
    risk. The recommendation is a modest change that gives three quarters of it, for every disease.
    The rules are those of `find`, under the patient's column names. A column that it would
    recommend changing needs a direction, or `either_way`.

    Args:
        diseases: A `Disease` under each disease's name.
        patient: One row, over the union of the diseases' columns.
        weights: How much each disease counts: 1 where not given, then scaled to sum to 1.
        imbalance: How much more the highest risk counts.
        population: The rows in each generation of the search.

    Returns:
        The front of the risks against the size of the change, and the row that it recommends.

    Example:
        >>> cf, data = sv.counterfactuals, sv.examples.nhefs()
        >>> predictors = ["age", "smokeintensity"]
        >>> models = {y: sv.fit_regression(data, y, predictors) for y in ("death", "bronch")}
        >>> diseases = {name: cf.Disease(model, data) for name, model in models.items()}
        >>> rules = {"change": "smokeintensity", "directions": {"smokeintensity": "down"}}
        >>> tradeoffs = cf.find_jointly(diseases, data.iloc[0], **rules)
    """
    check_number("population", population, 10, 20_000)
    check_number("generations", generations, 1, 1_000)
    check_number("seed", seed, 0, 2**63)
    if not (isinstance(imbalance, Real) and 0 <= imbalance < np.inf):
        raise DataError(f"imbalance must be a number from 0 upwards, not {imbalance!r}.")
    patient = one_row(patient)
    joint_model = JointModel(diseases, list(patient), rules)
    weight = _weights(joint_model.names, weights or {})
    known = [*joint_model.known_columns, *patient.columns]
    (allowed,) = regions(joint_model.space, joint_model.space.encode(patient), rules, known)
    rng = np.random.default_rng(seed)
    with serial_blas():
        joint_model = joint_model.for_patient(allowed.own)
        region, unsupported = joint_model.supported(allowed)
        preference = Preference(joint_model.risks(region.own[None])[0], weight, imbalance)
        points, history = _evolve(joint_model, region, preference, population, generations, rng)
        points, risks = _front(joint_model, region, points)
        offered = points[:1]
        if greatest := preference.best(risks):
            # The recommendation first, so that a smaller change must differ from it.
            offered = modest_changes(joint_model.risks, region, preference, points[greatest], rng)[
                ::-1
            ]
            offered = offered[distinct(region, offered)]
        _check_ways(allowed, offered)
        points, (recommended, *smaller) = _with_rows(region, points, offered)
        risks = joint_model.risks(points)

    greatest = preference.best(risks)
    scores = {
        "distance": region.distance(points),
        "changes": region.changed(points).sum(axis=1),
        "score": preference.score(risks),
        "raises_a_risk": preference.raises(risks),
        "benefit": preference.benefit(risks, risks[greatest]),
    }
    own_best = [
        _own_part(region, points[risks[:, k].argmin()], u) for k, u in enumerate(joint_model.levers)
    ]
    comparison = pd.DataFrame(
        np.vstack([risks[[0, recommended]], joint_model.risks(np.array(own_best))]),
        ["now", "recommended", *(f"best for {name}" for name in joint_model.names)],
        joint_model.names,
    )
    points = region.space.with_followers(points, region.own)
    about_values = value_notes(allowed) + way_notes(allowed, points)
    return Tradeoffs(
        with_changes(patient, np.zeros(len(points), dtype=int), joint_model.space, points),
        pd.DataFrame(risks, columns=joint_model.names),
        pd.DataFrame(scores),
        recommended,
        sorted(smaller),
        greatest,
        joint_model.risk_range(),
        comparison,
        history,
        (*joint_model.notes, *unsupported, *about_values, DISCLAIMER),
        region,
        points,
    )


def _check_ways(region: Region, offered: np.ndarray) -> None:
    """A recommendation reads as advice, so no model may choose its direction unasked."""
    if names := ways_chosen(region, offered):
        raise DataError(
            f"Which way may {listing(names, len(names))} change? A model can favour harm, such as "
            "gaining weight or drinking more. Give directions or, to let the model choose, set "
            "either_way."
        )


def _weights(names: list[str], weights: Mapping[str, float]) -> np.ndarray:
    for name, weight in weights.items():
        if name not in names:
            raise unknown_name(name, names, "disease")
        if not (isinstance(weight, Real) and 0 <= weight < np.inf):
            raise DataError(f"The weight of {name!r} must be 0 or more, not {weight!r}.")
    values = np.array([weights.get(name, 1) for name in names], dtype=float)
    if not values.any():
        raise DataError("Every weight is 0. Give at least one disease a positive weight.")
    return values / values.sum()


def _evolve(
    joint_model: JointModel,
    region: Region,
    preference: Preference,
    population: int,
    generations: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, pd.Series]:
    """The last generation and each generation's best row, and the hypervolume on the way."""
    # Crowding spreads the population over the front, and may drop the row with the most benefit.
    best_rows = []

    def evaluate(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        risks = joint_model.risks(points)
        best_rows.append(points[preference.best(risks)])
        return np.column_stack([risks, region.distance(points)]), np.zeros(len(points))

    points = region.snap(region.thin(region.draw(population, rng), rng))
    points[0] = region.own
    generation = Generation.of(points, *evaluate(points), population)
    history = {0: _hypervolume(generation.objectives)}
    for number in range(1, generations + 1):
        children = generation.offspring(partial(region.breed, rng=rng), rng)
        generation = generation.next(children, *evaluate(children))
        if number % -(-generations // _RECORDED_GENERATIONS) == 0:
            history[number] = _hypervolume(generation.objectives)
    points = np.vstack([generation.genes, *best_rows])
    return points, pd.Series(history, name="hypervolume").rename_axis("generation")


def _hypervolume(objectives: np.ndarray) -> float:
    # The exact figure takes time that is exponential in the number of objectives.
    if objectives.shape[1] <= 4:
        return moocore.hypervolume(objectives, ref=1)
    return moocore.hv_approx(objectives, ref=1, nsamples=2_000)


def _front(
    joint_model: JointModel, region: Region, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The allowed rows that no other beats, and their risks, with the patient first."""
    points = np.vstack([region.own, points[region.allows(points)]])
    points = points[np.argsort(region.distance(points), kind="stable")]
    risks = joint_model.risks(points)
    objectives = np.column_stack([risks.round(12), region.distance(points)])
    kept = moocore.is_nondominated(objectives)
    return points[kept], risks[kept]


def _with_rows(
    region: Region, front: np.ndarray, offered: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """The front and some more points, each once and the nearest first; and those points' rows."""
    points = {point.tobytes(): point for point in (*front, *offered)}
    keys = list(points)
    order = np.argsort(region.distance(np.array([*points.values()])), kind="stable")
    row = {keys[at]: row for row, at in enumerate(order)}
    return np.array([points[key] for key in row]), [row[point.tobytes()] for point in offered]


def _own_part(region: Region, answer: np.ndarray, used: list[int]) -> np.ndarray:
    """An answer without the changes that one disease's model does not read."""
    part = region.own.copy()
    part[used] = answer[used]
    return part
