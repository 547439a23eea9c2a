"""Running one method for some patients, and checking every row that it finds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from shapleyvic.counterfactuals import descent, exact, moc, neighbours, robust
from shapleyvic.counterfactuals.horizons import horizon_notes
from shapleyvic.counterfactuals.region import Region
from shapleyvic.counterfactuals.results import (
    DISCLAIMER,
    Counterfactuals,
    value_notes,
    way_notes,
    with_changes,
)
from shapleyvic.counterfactuals.risk_model import RiskModel
from shapleyvic.counterfactuals.shortcut import shortcut
from shapleyvic.counterfactuals.stepping import (
    Finding,
    Problem,
    Search,
    Target,
    distinct,
    drive,
    with_risks,
)
from shapleyvic.counterfactuals.support import Probes
from shapleyvic.errors import DataError, check_choice
from shapleyvic.notes import Note

_SEARCHES: dict[str, Callable[[Problem, int], Search[Finding]]] = {
    "auto": partial(exact.search, or_descend=True),
    "exact": exact.search,
    "descent": descent.search,
    "whatif": neighbours.what_if,
    "nice": neighbours.nice,
    "moc": moc.search,
}
METHODS = (*_SEARCHES, "robust")
OBJECTIVES = ("proximity", "sparsity", "plausibility")
PATIENTS_PER_TASK = 32  # Enough to spread the cost of a call to the model.
_ON_TARGET = Note("on target", "The risk is already on target; nothing need change.")
_ROUNDING = 1e-10  # Less than the margin by which an answer clears its target.


class _ShortcutDiffers(Exception):
    """The model gives other risks than its shortcut, so the search must start again."""


@dataclass(frozen=True)
class Question:
    """What is asked for every patient."""

    target: Target
    n: int
    method: str
    objective: str
    seed: int


def choose_method(risk_model: RiskModel, method: str, objective: str) -> str:
    check_choice("method", method, METHODS)
    check_choice("objective", objective, OBJECTIVES)
    if method == "auto" and objective == "plausibility":
        return "nice"
    if method == "auto" and risk_model.models is not None:
        method = "robust"
    if objective == "plausibility" and method in ("exact", "descent", "robust"):
        raise DataError("objective='plausibility' needs method='nice' or method='moc'.")
    if method == "robust":
        robust.check(risk_model)
    return method


def answer(
    risk_model: RiskModel, task: tuple[pd.DataFrame, Sequence[Region]], question: Question
) -> list[Counterfactuals]:
    """Each patient's result. Those who can share calls to the model are searched side by side."""
    if (faster := shortcut(risk_model.predictor, risk_model.space)) is not None:
        with suppress(_ShortcutDiffers):
            return _each_patient(replace(risk_model, shortcut=faster), *task, question)
    return _each_patient(risk_model, *task, question)


def _each_patient(
    risk_model: RiskModel, patients: pd.DataFrame, areas: Sequence[Region], question: Question
) -> list[Counterfactuals]:
    shared = [i for i, region in enumerate(areas) if not risk_model.is_personal(region.own)]
    if len(shared) == len(areas):
        return _side_by_side(risk_model, patients, areas, question)
    results = {}
    if shared:
        found = _side_by_side(
            risk_model, patients.iloc[shared], [areas[i] for i in shared], question
        )
        results = dict(zip(shared, found, strict=True))
    for i, region in enumerate(areas):
        if i not in results:
            personal = risk_model.for_patient(region.own)
            (results[i],) = _side_by_side(personal, patients.iloc[[i]], [region], question)
    return [results[i] for i in range(len(areas))]


def _side_by_side(
    risk_model: RiskModel, patients: pd.DataFrame, areas: Sequence[Region], question: Question
) -> list[Counterfactuals]:
    target, own = question.target, np.array([region.own for region in areas])
    if question.method == "whatif":  # Real rows differ from the patient by trifles too.
        areas = [replace(region, below=region.own, above=region.own) for region in areas]
    if risk_model.why_no_risk:
        risks, findings = (
            np.full(1, np.nan),
            [Finding(question.method, [], reason=risk_model.why_no_risk)],
        )
    else:
        risks = risk_model.risk(own)
        findings = _search(risk_model, areas, risks, question)

    whose, points, scores = _verify(risk_model, areas, findings, question)
    if risk_model.shortcut is not None and not risk_model.why_no_risk:
        _confirm(risk_model, np.vstack([points, own]), np.append(scores["risk"], risks))
    risk_range = None
    if risk_model.unknowns is not None and not risk_model.why_no_risk:
        ranges = risk_model.risk_range(np.vstack([own, points]))
        risk_range = tuple(ranges[0].tolist())
        scores["risk_low"], scores["risk_high"] = ranges[1:].T
    table = with_changes(patients, whose, risk_model.space, points)
    ends = np.searchsorted(whose, np.arange(len(areas) + 1))
    about_time, results = horizon_notes(risk_model.predictor), []
    for i, (region, finding) in enumerate(zip(areas, findings, strict=True)):
        mine = slice(ends[i], ends[i + 1])
        reason = finding.reason or (None if ends[i + 1] > ends[i] else _why_none(finding, target))
        about_values = [] if risk_model.why_no_risk else value_notes(region)
        about_values += way_notes(region, points[mine])
        results.append(
            Counterfactuals(
                table if len(areas) == 1 else table[mine].reset_index(drop=True),
                float(risks[i]),
                risk_range,
                target,
                finding.method,
                reason,
                (*region.notes, *finding.notes, *about_values, *about_time, DISCLAIMER),
                tuple(finding.history),
                region,
                points[mine],
                {name: values[mine] for name, values in scores.items()},
            )
        )
    return results


def _search(
    risk_model: RiskModel, areas: Sequence[Region], risks: np.ndarray, question: Question
) -> list[Finding]:
    target, method = question.target, question.method
    agreement = robust.Agreement(risk_model, target)
    settled = target.gap(risks) <= 0
    if method == "robust":
        settled &= agreement.confirms(np.array([region.own for region in areas]))
    findings = {
        i: Finding(method, [areas[i].own], reason=_ON_TARGET, risks=[risks[i]])
        for i in np.flatnonzero(settled).tolist()
    }

    unsettled = np.flatnonzero(~settled).tolist()
    signs = [target.sign(risk) for risk in risks[unsettled]]
    supported = _supported(risk_model, [areas[i] for i in unsettled], signs)
    problems, notes = {}, {}
    for i, (region, notes[i]) in zip(unsettled, supported, strict=True):
        if region.free.any():
            rng = np.random.default_rng(question.seed)
            asked = region, risks[i], target, question.objective
            problems[i] = Problem(
                *asked, risk_model.rows, rng, risk_model.unknowns, risk_model.adds_hazards
            )
        else:
            findings[i] = Finding(method, [], reason=_nothing_to_change(areas[i]))
    if method == "robust":
        solved = robust.solve(agreement, list(problems.values()), question.n)
    else:
        searches = [with_risks(_SEARCHES[method](x, question.n), x) for x in problems.values()]
        solved = drive(searches, risk_model.risk)
    findings |= zip(problems, solved, strict=True)
    return [
        replace(findings[i], notes=[*notes.get(i, ()), *findings[i].notes])
        for i in range(len(areas))
    ]


def _supported(
    risk_model: RiskModel, areas: list[Region], signs: list[int]
) -> list[tuple[Region, list[Note]]]:
    """Each region without the moves that the rows do not support. A sign of -1 asks for a fall."""
    if not (risk_model.witnesses and areas):
        return [(region, []) for region in areas]

    def judge(region: Region, sign: int) -> Search[tuple[Region, list[Note]]]:
        probes = Probes.around(region)
        risks = np.split(-sign * (yield probes.points), ends[:-1], axis=1)
        return probes.supported(np.min([probes.agreement(each) for each in risks], axis=0))

    def under_witnesses(points: np.ndarray) -> np.ndarray:
        return np.hstack([risk_model.risks(models, points) for models in risk_model.witnesses])

    ends = np.cumsum([len(models) for models in risk_model.witnesses])
    return drive(list(map(judge, areas, signs)), under_witnesses)


def _verify(
    risk_model: RiskModel, areas: Sequence[Region], findings: Sequence[Finding], question: Question
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """The answers that meet the constraints and the target: whose they are, points and scores."""
    space, allowed, known = risk_model.space, [], []
    for region, finding in zip(areas, findings, strict=True):
        answers = np.reshape(finding.answers, (-1, len(space.names)))
        kept = np.flatnonzero(region.allows(answers))
        if question.method != "whatif":
            kept = kept[distinct(region, answers[kept])]
        allowed.append(space.with_followers(answers[kept], region.own))
        known.append(np.array(finding.risks)[kept] if finding.risks else np.empty(0))
    whose = np.repeat(np.arange(len(areas)), [len(answers) for answers in allowed])
    points, risks = np.concatenate(allowed), np.concatenate(known)
    if len(risks) < len(points):  # The robust search goes by other risks than the optimum's.
        risks = risk_model.risk(points)
    valid = question.target.gap(risks) <= 0
    whose, points = whose[valid], points[valid]
    effort = space.effort(points, np.array([region.own for region in areas])[whose])
    scores = {
        "risk": risks[valid],
        "distance": effort.sum(axis=1),
        "changes": np.count_nonzero(effort, axis=1),
        "plausibility": space.distance_to(risk_model.rows, points),
    }
    if risk_model.models is not None:
        share = robust.Agreement(risk_model, question.target).share
        scores["share"] = share(points, question.method == "robust") if len(points) else np.empty(0)
    return whose, points, scores


def _confirm(risk_model: RiskModel, points: np.ndarray, risks: np.ndarray) -> None:
    """Have the model itself score the rows that will be shown."""
    if not np.abs(risk_model.confirmed_risk(points) - risks).max() < _ROUNDING:
        raise _ShortcutDiffers


def _nothing_to_change(region: Region) -> Note:
    if region.free.any():
        return Note("no answer", "The data support no change that the constraints allow.")
    return Note(
        "no answer",
        "The constraints leave nothing that can change. Let more columns change, or widen the "
        "bounds.",
    )


def _why_none(finding: Finding, target: Target) -> Note:
    remedy = (
        "; the closest is {closest}. Let more columns change, widen the bounds or relax the target."
    )
    if finding.method in ("whatif", "nice"):
        template = "No real row has a risk {target} under the constraints. Try `method='auto'`."
    elif finding.method == "exact":
        template = "No change within the constraints brings the risk {target}" + remedy
    else:
        template = "The search found no change that brings the risk {target}" + remedy
    return Note("no answer", template, target=str(target), closest=target.show(finding.closest))
