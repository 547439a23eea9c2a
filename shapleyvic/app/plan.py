"""What the patient form holds: the patient, what may change, and what to search for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from shapleyvic.app.fields import Form, as_text, first, number, whole_number
from shapleyvic.errors import DataError, unknown_name

MOST_OPTIONS = 10
RULES = {
    "fixed": "is fixed",
    "down": "may only fall",
    "up": "may only rise",
    "free": "may change",  # Its limits or ticks must then say which way.
    "either": "may go either way",
}


@dataclass(frozen=True)
class Variable:
    """A factor if it has `levels`; else a number, seen in the data from `minimum` to `maximum`.

    Unless the user says otherwise, it may change within `low` and `high`, or to one of `choices`.
    `label` is a readable name, perhaps with a unit: "Weight (kg)". A number that is `yes_or_no`
    is 0 or 1.
    """

    name: str
    levels: tuple[str, ...] | None = None
    minimum: float | None = None
    maximum: float | None = None
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()
    ordered: bool = True
    label: str = ""
    yes_or_no: bool = False

    @property
    def title(self) -> str:
        return self.label or self.name


@dataclass(frozen=True)
class Entry:
    """One variable's line of the form. None is a missing value, or the default limit."""

    value: float | str | None = None
    rule: str = "free"
    low: float | None = None
    high: float | None = None
    allowed: tuple[str, ...] | None = None

    @property
    def lacks_a_way(self) -> bool:
        if self.rule != "free" or self.value is None or self.allowed is not None:
            return False
        if isinstance(self.value, str):
            return True
        may_fall = self.low is None or self.low < self.value
        return may_fall and (self.high is None or self.high > self.value)


@dataclass(frozen=True)
class Plan:
    """A valid form. Typed input and questions both pass through this one check."""

    variables: Mapping[str, Variable]
    entries: Mapping[str, Entry] = field(default_factory=dict)
    count: int = 3
    target: float = 0.1

    def __post_init__(self) -> None:
        for name, entry in self.entries.items():
            _check(self.variable(name), entry)
        if not 1 <= self.count <= MOST_OPTIONS:
            raise DataError(f"Ask for 1 to {MOST_OPTIONS} options, not {self.count}.")
        if not 0 < self.target < 1:
            raise DataError("The target risk must lie between 0% and 100%.")

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise unknown_name(name, self.variables, "variable")
        return self.variables[name]

    def entry(self, name: str) -> Entry:
        return self.entries.get(self.variable(name).name, Entry())

    def rule_in_words(self, name: str) -> str:
        """What a variable may do, with the limits in force: "may only fall, to at least 22"."""
        variable, entry = self.variable(name), self.entry(name)
        rule = RULES[entry.rule]
        if entry.rule == "fixed":
            if (entry.low, entry.high, entry.allowed) == (None, None, None):
                return rule
            rule += "; once freed, it may change"
        if variable.levels is not None:
            allowed = variable.choices if entry.allowed is None else entry.allowed
            return f"{rule}, to {' or '.join(allowed) or 'no other level'}"
        ends = [
            f"{words} {default:.4g} (the default)" if own is None else f"{words} {as_text(own)}"
            for words, own, default, unused in (
                ("at least", entry.low, variable.low, "up"),
                ("at most", entry.high, variable.high, "down"),
            )
            if own is not None or entry.rule != unused
        ]
        return f"{rule}, to {' and '.join(ends)}"

    def without_a_way(self) -> list[str]:
        """The variables that may change, though nothing says in which direction."""
        return [name for name in self.variables if self.entry(name).lacks_a_way]

    def constraints(self) -> dict[str, Any]:
        """The keywords for `sv.counterfactuals`."""
        entries = self.entries.items()
        ranges = {name: (e.low, e.high) for name, e in entries if (e.low, e.high) != (None, None)}
        return {
            "fixed": [name for name, e in entries if e.rule == "fixed" or e.allowed == ()],
            "bounds": ranges | {name: list(e.allowed) for name, e in entries if e.allowed},
            "directions": {name: e.rule for name, e in entries if e.rule in ("up", "down")},
        }

    def to_form(self) -> dict[str, list[str]]:
        """Each field's values. Fields are numbered, so that no column's name is part of an id."""
        form = {"count": [str(self.count)], "target": [as_text(100 * self.target)]}
        for at, (name, variable) in enumerate(self.variables.items()):
            entry = self.entry(name)
            form |= {f"value-{at}": [as_text(entry.value)], f"rule-{at}": [entry.rule]}
            if variable.levels is None:
                form |= {f"low-{at}": [as_text(entry.low)], f"high-{at}": [as_text(entry.high)]}
            else:
                allowed = variable.choices if entry.allowed is None else entry.allowed
                form[f"allowed-{at}"] = list(allowed)
        return form

    @classmethod
    def from_form(cls, variables: Mapping[str, Variable], form: Form) -> "Plan":
        entries = {}
        for at, (name, variable) in enumerate(variables.items()):
            value, rule = first(form, f"value-{at}"), first(form, f"rule-{at}")
            if variable.levels is None:
                low, high = (
                    number(first(form, f"{end}-{at}"), f"A limit of {name!r}")
                    for end in ("low", "high")
                )
                entries[name] = Entry(number(value, f"The value of {name!r}"), rule, low, high)
            else:
                allowed = tuple(form.get(f"allowed-{at}", ()))
                chosen = None if allowed == variable.choices else allowed
                entries[name] = Entry(value or None, rule, allowed=chosen)
        target = number(first(form, "target"), "The target risk") or 0
        count = whole_number(first(form, "count"), "The number of options")
        return cls(variables, entries, count, target / 100)


def _check(variable: Variable, entry: Entry) -> None:
    name = variable.name
    if entry.rule not in RULES:
        raise unknown_name(entry.rule, RULES, "rule")
    if variable.levels is not None:
        for level in (entry.value, *(entry.allowed or ())):
            if level is not None and level not in variable.levels:
                raise unknown_name(level, variable.levels, f"level of {name!r} called")
        if (entry.low, entry.high) != (None, None):
            raise DataError(f"{name!r} is a category. Tick the levels it may change to instead.")
        if entry.rule in ("up", "down") and not variable.ordered:
            raise DataError(
                f"The levels of {name!r} have no order. Tick those it may change to instead, "
                "or order them under “Levels” on the Data page and run the analysis again."
            )
        return
    if variable.yes_or_no and entry.value not in (None, 0, 1):
        raise DataError(f"{name!r} is 1 for yes or 0 for no, not {as_text(entry.value)}.")
    low = -math.inf if entry.low is None else entry.low
    high = math.inf if entry.high is None else entry.high
    if not low <= high:
        raise DataError(f"The lower limit of {name!r}, {low:g}, is above its upper one, {high:g}.")
    assert variable.minimum is not None and variable.maximum is not None
    if low > variable.maximum or high < variable.minimum:
        raise DataError(
            f"In the data {name!r} runs from {variable.minimum:g} to {variable.maximum:g}, so "
            "these limits leave it no value that the model has seen. Check the units."
        )
