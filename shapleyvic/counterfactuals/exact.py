"""The provably nearest or sparsest answer, where each variable adds its own part to the log-odds.

Then choosing the changes is a knapsack problem. Whether a model is of that kind is measured, not
read from its class, so splines qualify, as do naive Bayes and pipelines around a logistic model.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from shapleyvic.counterfactuals import descent
from shapleyvic.counterfactuals.knapsack import cheapest
from shapleyvic.counterfactuals.region import Region
from shapleyvic.counterfactuals.stepping import Finding, Problem, Search, alternatives
from shapleyvic.errors import DataError
from shapleyvic.notes import Note

_PROBES = 24
_MIXTURES = 48
_THOROUGH_MIXTURES = 512
_TOLERANCE = 1e-6  # In log-odds.
_NEAR_TIES = Note("near ties", "Too many answers nearly tie to prove that none is slightly nearer.")


class NotAdditiveError(DataError):
    """The model is not of the kind that can be solved exactly."""


@dataclass(frozen=True)
class _Effects:
    """Every change of one variable, grouped by variable, and what it adds to the log-odds."""

    variables: np.ndarray
    starts: np.ndarray
    values: np.ndarray
    shifts: np.ndarray


def search(problem: Problem, n: int, or_descend: bool = False) -> Search[Finding]:
    """Solve exactly. With `or_descend`, a model that is not additive is searched instead."""
    effects = yield from _measure(problem)
    if effects is None:
        if or_descend:
            return (yield from descent.search(problem, n))
        raise NotAdditiveError(
            "method='exact' needs a model in which each changeable variable adds its own part to "
            "the log-odds, as in a logistic regression without interactions. Use method='descent'."
        )
    space, own, target = problem.region.space, problem.region.own, problem.target
    sizes = np.diff(effects.starts)

    def by_option(by_variable: np.ndarray) -> np.ndarray:
        return by_variable[effects.variables].repeat(sizes)

    moves = np.abs(effects.values - by_option(own))
    cost = np.minimum(moves, by_option(space.cap)) * by_option(space.weight)
    sign, edge = (-1, target.high - 2e-9) if problem.risk > target.low else (1, target.low + 2e-9)
    need = max(sign * (problem.linear(edge) - problem.linear(problem.risk)), 0) + 1e-9
    method, notes = "exact", set()

    def solve(region: Region) -> Search[np.ndarray | None]:
        nonlocal method
        gain = effects.shifts * by_option(sign * region.free)
        choice, proved = cheapest(cost, gain, effects.starts, need, problem.sparse)
        if not proved:
            notes.add(_NEAR_TIES)
        if choice is None:
            if region is problem.region:
                yield _farthest(own, effects, gain)[None]  # The reason will quote its risk.
            return None
        answer, changed = own.copy(), choice >= 0
        answer[effects.variables[changed]] = effects.values[choice[changed]]
        if target.gap((yield answer[None]))[0] <= 0:
            return answer
        # The cheapest change has jumped over a narrow target.
        method = "descent"
        return (yield from descent.descend(problem, region))

    answers = yield from alternatives(solve, problem, n)
    return Finding(method, answers, list(notes))


def _farthest(own: np.ndarray, effects: _Effects, gain: np.ndarray) -> np.ndarray:
    """The patient with the most helpful value of every variable."""
    point = own.copy()
    for j, (start, end) in zip(effects.variables, pairwise(effects.starts), strict=True):
        if gain[best := start + gain[start:end].argmax()] > 0:
            point[j] = effects.values[best]
    return point


def _measure(problem: Problem) -> Search[_Effects | None]:
    """Probe the model around the patient. None if the effects of changes do not add up."""
    region = problem.region
    variables = np.flatnonzero(region.free)
    options = [region.options(j) for j in variables.tolist()]
    probes = [
        values
        if j in region.choices or len(values) <= _PROBES
        else values[np.arange(_PROBES) * (len(values) - 1) // (_PROBES - 1)]
        for j, values in zip(variables.tolist(), options, strict=True)
    ]
    singles, starts = _one_at_a_time(region.own, variables, probes)
    mixtures, picks = _mix(problem, singles, starts, _MIXTURES)
    risks = yield np.concatenate([singles, mixtures])
    base, single_risks = problem.linear(problem.risk), risks[: len(singles)]
    if not _adds_up(problem, single_risks[picks], risks[len(singles) :]):
        return None
    shifts = problem.linear(single_risks) - base
    # Trees are flat in places, and may show an interaction only in a corner: look harder.
    moved = shifts[region.changed(singles).any(axis=1)]
    stepwise = len({0, *moved.tolist()}) <= len(moved)
    if stepwise:
        mixtures, picks = _mix(problem, singles, starts, _THOROUGH_MIXTURES)
        if not _adds_up(problem, single_risks[picks], (yield mixtures)):
            return None

    parts = [shifts[start:end] for start, end in pairwise(starts)]
    curved = []
    for i, (probed, values, part) in enumerate(zip(probes, options, parts, strict=True)):
        if len(probed) < len(values):
            slope = (part[-1] - part[0]) / (probed[-1] - probed[0])
            parts[i] = part[0] + slope * (values - probed[0])
            if slope == 0 or np.abs(part[0] + slope * (probed - probed[0]) - part).max() > 1e-9:
                curved.append(i)
    if curved:
        rows, ends = _one_at_a_time(region.own, variables[curved], [options[i] for i in curved])
        measured = np.split(problem.linear((yield rows)) - base, ends[1:-1])
        for i, part in zip(curved, measured, strict=True):
            parts[i] = part
    return _Effects(variables, _starts(options), np.concatenate(options), np.concatenate(parts))


def _mix(
    problem: Problem, singles: np.ndarray, starts: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows that take a random single change in every variable, and which ones each took."""
    variables = np.flatnonzero(problem.region.free)
    # Many picks fall on a variable's ends, where an interaction is most likely to show.
    place = np.clip(problem.rng.uniform(-0.2, 1.2, (n, len(variables))), 0, 1 - 1e-9)
    picks = starts[:-1] + (place * np.diff(starts)).astype(int)
    mixtures = np.repeat(problem.region.own[None], n, axis=0)
    mixtures[:, variables] = singles[picks, variables]
    return mixtures, picks


def _adds_up(problem: Problem, alone: np.ndarray, together: np.ndarray) -> bool:
    """Whether changes made together shift the log-odds by the sum of their shifts `alone`."""
    # A risk within 1e-9 of 1 has too few digits left to give its log-odds.
    precise, own = 1 - 1e-9, problem.risk
    if not 0 < own < precise or alone.max() >= precise:
        return False
    base, ceiling = problem.linear(own), problem.linear(precise)
    expected = base + (problem.linear(alone) - base).sum(axis=1)
    error = np.minimum(expected, ceiling) - np.minimum(problem.linear(together), ceiling)
    return bool(np.abs(error).max() < _TOLERANCE)


def _one_at_a_time(
    own: np.ndarray, variables: np.ndarray, values: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The patient with each value put in alone, and where each variable's rows start."""
    starts = _starts(values)
    rows = own[None].repeat(starts[-1], axis=0)
    rows[np.arange(len(rows)), variables.repeat(starts[1:] - starts[:-1])] = np.concatenate(values)
    return rows, starts


def _starts(parts: list[np.ndarray]) -> np.ndarray:
    """Where each part starts once they are joined, and where the last one ends."""
    return np.array([0, *accumulate(map(len, parts))])
