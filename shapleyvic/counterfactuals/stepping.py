"""Searches as generators, so that one call to the model serves many patients.

A search yields the rows that it wants scored, is sent their risks, and returns its finding.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from shapleyvic.counterfactuals.region import Region
from shapleyvic.counterfactuals.unknowns import Unknowns
from shapleyvic.errors import DataError
from shapleyvic.notes import Note

Found = TypeVar("Found")
Search = Generator[np.ndarray, np.ndarray, Found]
Risk = Callable[[np.ndarray], np.ndarray]

# Keeps answers off the ends of the target, where rounding would decide whether they count.
_MARGIN = 1e-9
# Two answers count as one if they differ by less than this share of the change.
_APART = 0.2
_SAMPLE = 1_000  # Searches measure each candidate's distance to this many rows.


@dataclass(frozen=True)
class Target:
    """Risks strictly between `low` and `high`. An end at 0 or 1 sets no limit."""

    low: float
    high: float

    @classmethod
    def parse(cls, target: Any) -> "Target":
        try:
            low, high = (0, target) if np.ndim(target) == 0 else target
            if 0 <= low < high <= 1:
                return cls(float(low), float(high))
        except (TypeError, ValueError):
            pass
        raise DataError(
            f"target must be a range of risks between 0 and 1, such as (0, 0.3); not {target!r}."
        )

    def gap(self, risk: float | np.ndarray) -> np.ndarray:
        """How far each risk is from the target; negative inside it."""
        above = risk - (self.high - _MARGIN if self.high < 1 else 2)
        below = (self.low + _MARGIN if self.low > 0 else -1) - risk
        return np.maximum(above, below)

    def sign(self, risk: float) -> int:
        """-1 if a risk must fall to reach the target, or to lie deeper inside it; else 1."""
        is_high = self.high < 1 and risk > (self.low + self.high) / 2
        return -1 if self.low == 0 or is_high else 1

    def narrowed(self, margin: float) -> "Target":
        """The target with each end that sets a limit moved inwards."""
        return Target(self.low + margin * (self.low > 0), self.high - margin * (self.high < 1))

    def show(self, risk: float) -> str:
        """A risk with enough decimals to tell it from the ends of the target."""
        digits = next((d for d in range(3, 10) if round(risk, d) not in (self.low, self.high)), 3)
        return f"{risk:.{digits}f}"

    def __str__(self) -> str:
        if self.low == 0:
            return f"below {self.high:g}"
        return f"above {self.low:g}" + (f" and below {self.high:g}" if self.high < 1 else "")


@dataclass(frozen=True, eq=False)
class Problem:
    """One patient's question. `rows` are the data's points."""

    region: Region
    risk: float
    target: Target
    objective: str
    rows: np.ndarray
    rng: np.random.Generator
    unknowns: Unknowns | None
    adds_hazards: bool = False

    @property
    def sparse(self) -> bool:
        return self.objective == "sparsity"

    @cached_property
    def sample(self) -> np.ndarray:
        """A few of the rows, the same for every patient."""
        if len(self.rows) <= _SAMPLE:
            return self.rows
        return self.rows[np.random.default_rng(0).choice(len(self.rows), _SAMPLE, replace=False)]

    def linear(self, risk: np.ndarray | float) -> np.ndarray:
        """Risks on the scale on which an additive model's changes add up."""
        risk = np.minimum(np.maximum(risk, 1e-300), 1 - 1e-16)
        if self.adds_hazards and self.unknowns is None:
            return np.log(-np.log1p(-risk))
        log_odds = np.log(risk / (1 - risk))
        return log_odds if self.unknowns is None else self.unknowns.shift_for(log_odds)


@dataclass(frozen=True)
class Finding:
    """A method's answers, best first, its convergence record, and why it has no answer."""

    method: str
    answers: Sequence[np.ndarray]
    notes: Sequence[Note] = ()
    history: Sequence[float] = field(default_factory=list)
    reason: Note | None = None
    risks: Sequence[float] | None = None  # Of the answers, where the model has already given them.
    closest: float = np.nan  # Of all the risks that it saw, the nearest to the target.


def drive(searches: Sequence[Search[Found]], risk: Risk) -> list[Found]:
    """Run searches side by side, scoring all that they ask for at each step in one call."""
    found: dict[int, Found] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for number, reply in replies.items():
            try:
                asked[number] = searches[number].send(reply)
            except StopIteration as finished:
                found[number] = finished.value
        if not asked:
            return [found[number] for number in range(len(searches))]
        rows = np.concatenate(list(asked.values()))
        risks = risk(rows) if len(rows) else np.empty(0)
        edges = pairwise(accumulate(map(len, asked.values()), initial=0))
        replies = {number: risks[slice(*edge)] for number, edge in zip(asked, edges, strict=True)}


def with_risks(search: Search[Finding], problem: Problem) -> Search[Finding]:
    """The same search, which also tells its answers' risks, and how close it came to the target."""
    target, closest = problem.target, problem.risk
    hits, reply = [(np.empty((0, len(problem.region.own))), np.empty(0))], None
    while True:
        try:
            points = search.send(reply)  # type: ignore[arg-type]
        except StopIteration as finished:
            finding = finished.value
            break
        reply = yield points
        gaps = target.gap(reply)
        hits.append((points[gaps <= 0], reply[gaps <= 0]))
        if gaps.min(initial=np.inf) < target.gap(closest):
            closest = reply[gaps.argmin()]
    points, risks = map(np.concatenate, zip(*hits, strict=True))
    # An answer that the model never put on target keeps NaN, and so fails the last check.
    same = [~(np.abs(points - answer) > 0).any(axis=1) for answer in finding.answers]
    found = [risks[rows][0] if rows.any() else np.nan for rows in same]
    return replace(finding, risks=found, closest=closest)


def distinct(region: Region, answers: Sequence[np.ndarray] | np.ndarray) -> list[int]:
    """The answers that differ in substance from every earlier one that is kept."""
    kept = [0] if len(answers) else []
    for i in range(1, len(answers)):
        apart = min(region.space.effort(answers[i], answers[at]).sum() for at in kept)
        if apart >= _APART * region.distance(answers[i]):
            kept.append(i)
    return kept


def alternatives(
    solve: Callable[[Region], Search[np.ndarray | None]], problem: Problem, n: int
) -> Search[list[np.ndarray]]:
    """Up to `n` answers that change different sets of variables, the cheapest first.

    The next best answer would only be the best plus a trifle. So each further answer is the best
    that leaves alone a variable which an earlier one changed, its largest change if possible.
    """
    region = problem.region
    answers: dict[bytes, np.ndarray] = {}
    waiting: list[tuple[int, list[int]]] = [(0, [])]
    for _ in range(4 * n):
        if not waiting or len(answers) == n:
            break
        waiting.sort(key=lambda entry: entry[0])
        held = waiting.pop(0)[1]
        answer = yield from solve(region.fixing(held) if held else region)
        if answer is not None:
            changed = region.changed(answer)
            if len(answers) in distinct(region, [*answers.values(), answer]):
                answers.setdefault(changed.tobytes(), answer)
            largest = np.argsort(-region.space.effort(answer, region.own))[: changed.sum()]
            waiting += [(rank, [*held, j]) for rank, j in enumerate(largest)]
    if len(answers) < 2:
        return list(answers.values())
    return sorted(answers.values(), key=lambda answer: float(region.cost(answer, problem.sparse)))
