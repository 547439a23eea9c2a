"""From what the user frees, fixes, bounds and directs to the region each patient may move in."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from shapleyvic.counterfactuals.region import Region
from shapleyvic.counterfactuals.rules import (
    Bound,
    End,
    Moves,
    Rules,
    by_column,
    check_names,
    either_way,
    groups,
)
from shapleyvic.counterfactuals.space import Space
from shapleyvic.counterfactuals.variable import SeriesVariable, Variable
from shapleyvic.data.columns import as_list, as_names
from shapleyvic.errors import DataError, check_choice, listing
from shapleyvic.notes import Names, Note

_PERCENT = re.compile(r"\s*(±|\+/?-|[+-])?\s*(\d+\.?\d*|\.\d+)\s*%\s*")
_NONE = re.compile(r"(?i)\s*(?:(?:no|non|none|never)\b|(?:n|false|0|0\.0)\s*$)")
_NOT_STARTED = (
    "Left alone, as the patient would have to take something up, such as drink or a drug: {names}. "
    "If that is good for them, give its direction."
)
# However wide its bounds, a change stays within this many ordinary ranges of the ordinary range.
_REACH = 10
# A number moves by at least this share of its ordinary range: about 0.1 SD, or 0.7 of BMI.
_LEAST_CHANGE = 0.02


def regions(
    space: Space, patients: np.ndarray, rules: Rules, other_columns: Iterable[str] = ()
) -> list[Region]:
    """One region for each patient. Rules on `other_columns`, unused by the model, are idle."""
    place = {column: j for j, v in enumerate(space.variables) for column in (v.name, *v.columns)}
    check_names(rules, space.names, {*place, *other_columns})
    bounds, directions = by_column(rules, "bounds"), by_column(rules, "directions")
    for name in (*bounds, *directions, *by_column(rules, "costs")):
        if name in place and name != (factor := space.names[place[name]]):
            raise DataError(f"{name!r} is one level of {factor!r}. Give the rule to {factor!r}.")

    free = ~np.isnan(patients)
    free[:, _held(space, place, rules)] = False
    lower, upper = np.empty_like(patients), np.empty_like(patients)
    lower[:], upper[:] = [v.low for v in space.variables], [v.high for v in space.variables]
    listed, moves = {}, {}
    for j, variable in enumerate(space.variables):
        own, bound = patients[:, j], bounds.get(variable.name)
        if variable.choices is not None:
            listed[j] = variable.choices
        if bound is None:
            for code in variable.missing_codes:
                free[:, j] &= own != code
        elif variable.levels is None:
            lower[:, j], upper[:, j] = _interval(variable, bound, own)
        else:
            listed[j] = _levels(variable, bound)
        if isinstance(direction := directions.get(variable.name), Mapping):
            moves[j] = _moves(variable, direction, None if bound is None else listed.get(j))
        elif variable.name in directions and _is_down(variable, direction):
            upper[:, j] = np.fmin(upper[:, j], own)
        elif variable.name in directions:
            lower[:, j] = np.fmax(lower[:, j], own)
        is_series = isinstance(variable, SeriesVariable)
        if is_series and variable.name in (*as_names(rules.get("change")), *bounds, *directions):
            raise DataError(f"{variable.name!r} is a series, and is held still. Drop its rules.")
        if variable.is_flag or variable.is_stratum or is_series:
            free[:, j] = False
    undirected = _undirected(space, place, rules)
    unstarted = free & _would_start(space, patients) & undirected
    free &= ~unstarted

    directed = np.array([name in directions for name in space.names])
    unguided = free & undirected
    for j, variable in enumerate(space.variables):
        if undirected[j] and (bound := bounds.get(variable.name)) is not None:
            unguided[:, space.leaders.get(j, j)] &= ~_is_one_sided(variable, bound, patients[:, j])
    for j, leader in space.leaders.items():
        # The leader goes no farther than keeps its follower within bounds.
        free[:, leader] &= free[:, j] & (patients[:, j] > 0) & (patients[:, leader] > 0)
        ratio = patients[:, leader] / np.where(patients[:, j] > 0, patients[:, j], np.nan)
        lower[:, leader] = np.fmax(lower[:, leader], lower[:, j] * ratio)
        upper[:, leader] = np.fmin(upper[:, leader], upper[:, j] * ratio)
        free[:, j], directed[leader] = False, directed[leader] | directed[j]
        unguided[:, j] = False

    ordinary = space.to_steps(np.array([v.high - v.low for v in space.variables], float))
    least = np.maximum(np.floor(_LEAST_CHANGE * ordinary), 1)
    least[list(listed)] = 0
    steps = space.to_steps(patients)
    first, above = (
        space.from_steps(np.ceil(x - 1e-9)) for x in (space.to_steps(lower), steps + least)
    )
    last, below = (
        space.from_steps(np.floor(x + 1e-9)) for x in (space.to_steps(upper), steps - least)
    )
    found = []
    for i, own in enumerate(patients):
        choices = listed | {j: to.get(own[j], np.empty(0)) for j, to in moves.items()}
        limits = free[i], first[i], last[i], below[i], above[i]
        notes = checked_values(space.variables, own)
        if names := [space.names[j] for j in np.flatnonzero(unstarted[i])]:
            notes += (Note("not started", _NOT_STARTED, names=Names.of(names)),)
        found.append(Region(space, own, *limits, choices, directed, unguided[i], notes).tidied())
    return found


def checked_values(variables: Sequence[Variable], own: np.ndarray) -> tuple[Note, ...]:
    """Refuse a patient's impossible values, and note those that are far outside the data."""
    pairs = zip(variables, own.tolist(), strict=True)
    return tuple(note for v, value in pairs if v.span for note in v.span.check(v.name, value))


def _held(space: Space, place: Mapping[str, int], rules: Rules) -> list[int]:
    """The variables that cannot change. To name one column of a group is to name them all."""

    def named(names: list[str]) -> set[int]:
        mates = [name for group in groups(rules) if set(group) & set(names) for name in group]
        return {place[name] for name in (*names, *mates) if name in place}

    held = named(as_names(rules.get("fixed")))
    if rules.get("change") is None:
        return sorted(held)
    freed = named(as_names(rules.get("change")))
    if both := [space.names[j] for j in sorted(freed & held)]:
        raise DataError(f"{listing(both)}: listed under change and under fixed. Choose one.")
    unnamed = set(range(len(space.names))) - freed - held
    ruled = by_column(rules, "bounds") | by_column(rules, "directions")
    if idle := [name for name in ruled if place.get(name) in unnamed]:
        raise DataError(
            f"{listing(idle)}: given bounds or a direction, but not free to change. List each "
            "under change too, or drop its rule."
        )
    return sorted(held | unnamed)


def _undirected(space: Space, place: Mapping[str, int], rules: Rules) -> np.ndarray:
    """For each variable, whether nothing was said of the way in which it may move."""
    said = [*by_column(rules, "directions"), *either_way(rules, space.names)]
    for name, bound in by_column(rules, "bounds").items():
        if name in place and bound is not None and space.variables[place[name]].levels is not None:
            said.append(name)
    settled = {space.leaders.get(place[x], place[x]) for x in said if x in place}
    return np.array([space.leaders.get(j, j) not in settled for j in range(len(space.names))])


def _would_start(space: Space, patients: np.ndarray) -> np.ndarray:
    """(patients, variables): where a patient has none of something, so any change takes it up.

    No table tells whether that is good. The ill give up drink, so a model can favour drinking.
    """
    has_none = (patients == 0) & [variable.low >= 0 for variable in space.variables]
    for j, variable in enumerate(space.variables):
        if variable.levels is not None:
            nones = [at for at, label in enumerate(variable.levels) if _NONE.match(str(label))]
            has_none[:, j] = np.isin(patients[:, j], nones)
    return has_none


def _moves(variable: Variable, moves: Moves, within: np.ndarray | None) -> dict[float, np.ndarray]:
    """For each level that may change, the levels that it may become."""
    if variable.levels is None:
        raise DataError(f"{variable.name!r} is a number, so its direction is 'up' or 'down'.")
    ends = [np.unique(variable.positions_of(as_list(labels))) for labels in moves.values()]
    ends = ends if within is None else [np.intersect1d(each, within) for each in ends]
    return dict(zip(variable.positions_of(list(moves)).tolist(), ends, strict=True))


def _levels(variable: Variable, bound: Bound) -> np.ndarray:
    """The positions of the levels listed or, where levels are numbers, of those within a pair."""
    assert variable.levels is not None
    is_pair = isinstance(bound, tuple) and len(bound) == 2
    if is_pair and variable.levels.dtype.kind in "iuf" and not any(type(x) is str for x in bound):
        numbers, (low, high) = variable.levels.to_numpy(float), np.array(bound, dtype=float)
        if low > high:
            raise _reversed(variable)
        return np.flatnonzero(~((numbers < low) | (numbers > high))).astype(float)
    return np.unique(variable.positions_of(as_list(bound)))


def _is_down(variable: Variable, direction: object) -> bool:
    check_choice(f"The direction of {variable.name!r}", direction, ("up", "down"))
    if not variable.ordered:
        raise DataError(
            f"The levels of {variable.name!r} have no order, so no direction. List them from the "
            "lowest under order, or list those it may change to under bounds."
        )
    return direction == "down"


def _pair(variable: Variable, bound: Bound) -> Sequence[End] | np.ndarray:
    """A number's two ends, from a pair of them or a percentage either way."""
    if isinstance(bound, str) and (match := _PERCENT.fullmatch(bound)):
        sign, size = match.groups()
        bound = ("0%" if sign == "+" else f"-{size}%", "0%" if sign == "-" else f"+{size}%")
    if not isinstance(bound, tuple | list | np.ndarray) or len(bound) != 2:
        raise DataError(
            f"The bounds of {variable.name!r} must be a pair such as (18.5, None) or "
            f"('-10%', '+5%'), or a percentage such as '10%'; not {bound!r}."
        )
    return bound


def _is_one_sided(variable: Variable, bound: Bound, own: np.ndarray) -> np.ndarray:
    """For each patient, whether the user's own ends leave one way to go, as "-10%" does."""
    low, high = (_end(variable, end, own) for end in _pair(variable, bound))
    return (own <= (-np.inf if low is None else low)) | (own >= (np.inf if high is None else high))


def _interval(variable: Variable, bound: Bound, own: np.ndarray) -> tuple[Any, Any]:
    """A number's bounds for each patient."""

    def narrowed(end: End) -> Any:
        value = _end(variable, end, own)
        if not isinstance(end, str):
            return value
        # A percentage narrows the ordinary range. It leads no farther outside than the patient is.
        return np.clip(value, np.fmin(variable.low, own), np.fmax(variable.high, own))

    first, second = _pair(variable, bound)
    low, high = narrowed(first), narrowed(second)
    alike = isinstance(first, str) == isinstance(second, str)
    if low is not None and high is not None and alike and np.count_nonzero(low > high):
        raise _reversed(variable)
    if low is None:
        low = variable.low if high is None else np.minimum(variable.low, high)
    if high is None:
        high = np.maximum(variable.high, low)
    reach = _REACH * max(variable.high - variable.low, variable.step)
    return np.maximum(low, variable.low - reach), np.minimum(high, variable.high + reach)


def _reversed(variable: Variable) -> DataError:
    return DataError(f"The bounds of {variable.name!r} are reversed: give the lower one first.")


def _end(variable: Variable, end: End, own: np.ndarray) -> Any:
    if end is None:
        return None
    if isinstance(end, str) and (match := _PERCENT.fullmatch(end)) and match[1] in (None, "+", "-"):
        return own + np.abs(own) * float(match[2]) / (-100 if match[1] == "-" else 100)
    if isinstance(end, int | float | np.number) and not math.isnan(end):
        return float(end)
    raise DataError(
        f"A bound of {variable.name!r} must be a number, None or a change such as '-10%'; "
        f"not {end!r}."
    )
