"""Everything that a question can ask for: a look-up, or a change to the form."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Protocol

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from shapleyvic.app.fields import as_text
from shapleyvic.app.plan import RULES, Plan
from shapleyvic.app.questions.database import select
from shapleyvic.errors import DataError

Names = Annotated[tuple[str, ...], Field(min_length=1)]
Way = Literal["up", "down"]
_VERBS = {"up": "rise", "down": "fall", None: "change"}


class Models(Protocol):
    """What a question may learn from the chosen diseases' models."""

    @property
    def summaries(self) -> Mapping[str, pd.DataFrame]: ...

    def risks(self, plan: Plan) -> Mapping[str, float]: ...


class Action(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)

    @abstractmethod
    def describe(self) -> str:
        """What was understood, to be shown before the answer."""

    def names(self) -> tuple[str, ...]:
        """The variables that it is about."""
        one = getattr(self, "variable", None)
        return getattr(self, "variables", () if one is None else (one,))


class Lookup(Action):
    @abstractmethod
    def table(self, plan: Plan, models: Models) -> pd.DataFrame:
        """The answer."""


class Change(Action):
    @abstractmethod
    def apply(self, plan: Plan) -> Plan:
        """The form after the change; `DataError` if it would not be valid."""

    def amounts(self) -> tuple[float, ...]:
        """Its numbers that are in the variable's unit."""
        return ()


class Undo(Action):
    action: Literal["undo"] = "undo"

    def describe(self) -> str:
        return "Undo the last change."


def _edit(plan: Plan, names: tuple[str, ...], **fields: Any) -> Plan:
    edited = {name: replace(plan.entry(name), **fields) for name in names}
    return replace(plan, entries={**plan.entries, **edited})


def _open(plan: Plan, name: str, way: Way | None = None) -> Plan:
    """Let a variable move one way, or at all, and take away nothing that it could do before."""
    rule = plan.entry(name).rule
    if rule in ("fixed", "free"):
        return _edit(plan, (name,), rule=way or "free")
    return plan if way in (None, rule) else _edit(plan, (name,), rule="either")


class Importance(Lookup):
    action: Literal["importance"] = "importance"
    top: Annotated[int, Field(ge=1, le=1000)] | None = None

    def describe(self) -> str:
        if self.top == 1:
            return "Show the most important variable."
        return (
            f"Show the {self.top} most important variables." if self.top else "Rank the variables."
        )

    def table(self, plan: Plan, models: Models) -> pd.DataFrame:
        sql = "SELECT * FROM importances WHERE rank <= coalesce(?, rank)"
        return select(plan, models.summaries, sql, (self.top,))


class Values(Lookup):
    action: Literal["values"] = "values"
    variable: str

    def describe(self) -> str:
        return f"Show the values that {self.variable} takes in the data."

    def table(self, plan: Plan, models: Models) -> pd.DataFrame:
        sql = "SELECT * FROM variables WHERE variable = ?"
        return select(plan, {}, sql, (self.variable,)).dropna(axis="columns")


class Patient(Lookup):
    action: Literal["patient"] = "patient"
    variable: str | None = None

    def describe(self) -> str:
        return f"Show this patient's {self.variable or 'values'}."

    def table(self, plan: Plan, models: Models) -> pd.DataFrame:
        sql = "SELECT variable, value FROM patient WHERE variable = coalesce(?, variable)"
        return select(plan, {}, sql, (self.variable,)).fillna("unknown")


class Rules(Lookup):
    action: Literal["rules"] = "rules"
    variable: str | None = None

    def describe(self) -> str:
        return f"Show the rules for {self.variable or 'this patient'}."

    def table(self, plan: Plan, models: Models) -> pd.DataFrame:
        names = [self.variable] if self.variable else plan.variables
        rows = [(name, plan.rule_in_words(name)) for name in names]
        if not self.variable:
            rows.append(("the risk", f"must be below {as_text(100 * plan.target)}%"))
        return pd.DataFrame(rows, columns=["variable", "rule"])


class Risk(Lookup):
    action: Literal["risk"] = "risk"

    def describe(self) -> str:
        return "Show this patient's risk, before any change."

    def table(self, plan: Plan, models: Models) -> pd.DataFrame:
        rows = [(disease, f"{risk:.2%}") for disease, risk in models.risks(plan).items()]
        table = pd.DataFrame(rows, columns=["outcome", "risk"])
        unknown = [v.title for name, v in plan.variables.items() if plan.entry(name).value is None]
        return table.assign(**{"estimated without": ", ".join(unknown)}) if unknown else table


class Select(Lookup):
    action: Literal["select"] = "select"
    sql: str

    def describe(self) -> str:
        return f"Run the query {self.sql}"

    def table(self, plan: Plan, models: Models) -> pd.DataFrame:
        return select(plan, models.summaries, self.sql)


class SetValue(Change):
    action: Literal["value"] = "value"
    variable: str
    value: float | str | None

    def describe(self) -> str:
        return f"This patient's {self.variable} is {as_text(self.value) or 'unknown'}."

    def apply(self, plan: Plan) -> Plan:
        # The levels of a factor are text, even if they look like numbers.
        is_level = plan.variable(self.variable).levels is not None and self.value is not None
        return _edit(plan, (self.variable,), value=as_text(self.value) if is_level else self.value)

    def amounts(self) -> tuple[float, ...]:
        return (self.value,) if isinstance(self.value, float) else ()


class Fix(Change):
    action: Literal["fix"] = "fix"
    variables: Names

    def describe(self) -> str:
        return f"Keep {', '.join(self.variables)} fixed."

    def apply(self, plan: Plan) -> Plan:
        return _edit(plan, self.variables, rule="fixed")


class Free(Change):
    action: Literal["free"] = "free"
    variables: Names

    def describe(self) -> str:
        return f"Let {', '.join(self.variables)} change."

    def apply(self, plan: Plan) -> Plan:
        for name in self.variables:
            plan = _open(plan, name)
        return plan


class Bounds(Change):
    action: Literal["bounds"] = "bounds"
    variable: str
    low: float | None = None
    high: float | None = None

    def describe(self) -> str:
        ends = {"at least": self.low, "at most": self.high}
        limits = [f"{words} {as_text(end)}" for words, end in ends.items() if end is not None]
        return f"Let {self.variable} change to {' and '.join(limits) or 'within its limits'}."

    def apply(self, plan: Plan) -> Plan:
        # An end that goes unsaid stays, so that two requests can set one end each.
        ends = self.model_dump(include={"low", "high"}, exclude_none=True)
        if not ends:
            raise DataError(f"That gives {self.variable!r} no limit.")
        return _edit(_open(plan, self.variable), (self.variable,), **ends)

    def amounts(self) -> tuple[float, ...]:
        return tuple(end for end in (self.low, self.high) if end is not None)


class Step(Change):
    """Limits counted from the patient's value. One that only forbids `grants` no new direction."""

    action: Literal["step"] = "step"
    variable: str
    size: float
    percent: bool = False
    direction: Way | None = None
    grants: bool = True

    def describe(self) -> str:
        size = as_text(self.size) + ("% of this patient's value" if self.percent else "")
        return f"Let {self.variable} {_VERBS[self.direction]} by at most {size}."

    def apply(self, plan: Plan) -> Plan:
        name, variable = self.variable, plan.variable(self.variable)
        value = plan.entry(name).value
        if variable.low is None or variable.high is None or isinstance(value, str):
            raise DataError(f"{name!r} is a category. Tick the levels it may change to instead.")
        if value is None:
            raise DataError(f"That limit is counted from the patient's {name!r}. Enter it first.")
        size = abs(value) * self.size / 100 if self.percent else self.size
        # As in `sv.counterfactuals`, a relative limit only narrows the default range.
        ends = {}
        if self.direction != "up":
            ends["low"] = max(value - size, min(variable.low, value))
        if self.direction != "down":
            ends["high"] = min(value + size, max(variable.high, value))
        if self.grants or plan.entry(name).rule == "fixed":
            plan = _open(plan, name, self.direction)
        return _edit(plan, (name,), **{end: float(as_text(x)) for end, x in ends.items()})

    def amounts(self) -> tuple[float, ...]:
        return () if self.percent else (self.size,)


class Levels(Change):
    action: Literal["levels"] = "levels"
    variable: str
    allowed: Names

    def describe(self) -> str:
        return f"Let {self.variable} change to {' or '.join(self.allowed)}."

    def apply(self, plan: Plan) -> Plan:
        return _edit(_open(plan, self.variable), (self.variable,), allowed=self.allowed)


class NoLimit(Change):
    """With no `variables`, it is about them all."""

    action: Literal["no limit"] = "no limit"
    variables: tuple[str, ...]
    low: bool = True
    high: bool = True

    def describe(self) -> str:
        ends = "limits" if self.low and self.high else "lower limit" if self.low else "upper limit"
        return f"Remove your {ends} on {', '.join(self.variables) or 'every variable'}."

    def apply(self, plan: Plan) -> Plan:
        removed = {"low": self.low, "high": self.high, "allowed": self.low and self.high}
        fields = {field: None for field, remove in removed.items() if remove}
        return _edit(plan, self.variables or tuple(plan.variables), **fields)


class Direction(Change):
    action: Literal["direction"] = "direction"
    variable: str
    direction: Literal["up", "down", "either"]

    def describe(self) -> str:
        return f"Note that {self.variable} {RULES[self.direction]}."

    def apply(self, plan: Plan) -> Plan:
        return _edit(plan, (self.variable,), rule=self.direction)


class Allow(Change):
    action: Literal["allow"] = "allow"
    variable: str
    direction: Way

    def describe(self) -> str:
        return f"Let {self.variable} {_VERBS[self.direction]}."

    def apply(self, plan: Plan) -> Plan:
        return _open(plan, self.variable, self.direction)


class Forbid(Change):
    """Refusing one direction never opens the other: "I can't lose weight" offers no gain."""

    action: Literal["forbid"] = "forbid"
    variable: str
    direction: Way

    def describe(self) -> str:
        return f"Do not let {self.variable} {_VERBS[self.direction]}."

    def apply(self, plan: Plan) -> Plan:
        other = "down" if self.direction == "up" else "up"
        may_go_the_other_way = plan.entry(self.variable).rule in ("free", "either", other)
        return _edit(plan, (self.variable,), rule=other if may_go_the_other_way else "fixed")


class Count(Change):
    action: Literal["count"] = "count"
    n: int

    def describe(self) -> str:
        return f"Find up to {self.n} options." if self.n != 1 else "Find one option."

    def apply(self, plan: Plan) -> Plan:
        return replace(plan, count=self.n)


class Target(Change):
    action: Literal["target"] = "target"
    risk: float

    def describe(self) -> str:
        return f"Aim for a risk below {as_text(100 * self.risk)}%."

    def apply(self, plan: Plan) -> Plan:
        return replace(plan, target=self.risk)
