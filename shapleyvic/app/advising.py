"""The chosen diseases' models, as the patient form sees them, and the search for changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

import shapleyvic as sv
from shapleyvic.app.fields import as_text
from shapleyvic.app.patient import Patient
from shapleyvic.app.plan import Plan, Variable
from shapleyvic.app.state import new_stamp
from shapleyvic.app.study import Study
from shapleyvic.notes import Note


@dataclass(frozen=True)
class Option:
    """Changes as (variable, before, after), the risks after them, and the models that agree."""

    changes: list[tuple[str, Any, Any]]
    risks: Mapping[str, float]
    share: float | None = None


@dataclass(frozen=True, eq=False)
class Findings:
    """The options that reach the target or the `reason` for none, and the front."""

    target: float
    options: list[Option]
    reason: str | None
    front: Any
    notes: tuple[Note, ...]

    def on_front(self, row: int) -> Option:
        return _on_front(self.front, row)

    @property
    def first_shown(self) -> int:
        """The front's smallest change that is on target or, failing that, its star."""
        return int(next(iter(_on_target(self.front, self.target)), self.front.recommended))


@dataclass(frozen=True, eq=False)
class RiskModels:
    """The ticked diseases. Variables go by the patient's names, and may have display `labels`."""

    studies: Mapping[str, Study]
    diseases: Mapping[str, Any]
    about: pd.DataFrame
    variables: Mapping[str, Variable]
    labels: Mapping[str, str]
    stamp: str = field(default_factory=new_stamp)

    @classmethod
    def of(
        cls, studies: Mapping[str, Study], names: Mapping[str, Mapping[str, str]] | None = None
    ) -> "RiskModels":
        """`names` gives, for each file, the patient's name for its columns."""
        diseases, labels = {}, dict[str, str]()
        for name, study in studies.items():
            rename = {x: y for x, y in (names or {}).get(study.file, {}).items() if x != y}
            diseases[name] = sv.counterfactuals.Disease(
                study.regression, study.data, rename, horizon=study.settings.horizon
            )
            for column, label in study.labels.items():
                variable = rename.get(column, column)
                # Namesakes that are kept apart must not look alike.
                if variable not in labels and label in labels.values():
                    label = f"{label} in {study.file}"
                labels.setdefault(variable, label)
        about = sv.counterfactuals.variables(diseases)
        variables = {
            v.Index: replace(_variable(v), label=labels.get(v.Index, ""))
            for v in about.itertuples()
        }
        return cls(studies, diseases, about, variables, labels)

    def is_yes_or_no(self, name: str) -> bool:
        return self.variables[name].yes_or_no

    @property
    def summaries(self) -> dict[str, pd.DataFrame]:
        return {
            name: study.result.summary().rename(index=self.diseases[name].rename)
            for name, study in self.studies.items()
        }

    def pick(self, disease: str, row: int) -> dict[str, list[str]]:
        """The form's value fields for a row, counted from 1, of one disease's table."""
        table, rename = self.studies[disease].table, self.diseases[disease].rename
        assert table is not None
        data = table.data
        if not 1 <= row <= len(data):
            raise sv.DataError(f"Choose a row from 1 to {len(data):,}.")
        # A column that no model of this table reads may bear a variable's name by chance.
        clashing = [name for name in rename.values() if name in data and name not in rename]
        patient = data.iloc[[row - 1]].drop(columns=clashing).rename(columns=rename)
        values = sv.counterfactuals.variables(self.diseases, patient)["value"]
        return {
            f"value-{at}": ["" if pd.isna(x) else str(x) if v.levels else as_text(float(x))]
            for at, (x, v) in enumerate(zip(values, self.variables.values(), strict=True))
        }

    def risks(self, plan: Plan) -> dict[str, float]:
        """The patient's risk of each disease."""
        return dict(self._still(plan).risks.loc[0])

    def _still(self, plan: Plan) -> Any:
        """The front when nothing may change."""
        return sv.counterfactuals.find_jointly(
            self.diseases, self._row(plan), fixed=list(plan.variables), generations=1
        )

    def search(self, patient: Patient) -> Findings:
        plan = patient.plan(self.variables)
        row, rules = self._row(plan), _rules(plan, patient)
        if unsaid := [self.variables[name].title for name in plan.without_a_way()]:
            reason = (
                f"Which way may {', '.join(unsaid)} change? Choose “may only fall” or “may only "
                "rise”, or untick the levels that are no goal. “May go either way” lets the model "
                "choose, and a model may favour drinking or gaining weight."
            )
            still = self._still(plan)
            return Findings(plan.target, [], reason, still, still.notes)
        front = sv.counterfactuals.find_jointly(self.diseases, row, either_way=True, **rules)
        notes = front.notes
        if len(rules["fixed"]) == len(plan.variables) and 0 not in _on_target(front, plan.target):
            reason = "Every variable is fixed. Say in the form what this patient could change."
            return Findings(plan.target, [], reason, front, notes)
        if len(self.studies) > 1:
            return Findings(plan.target, *_nearest_on_target(front, plan), front, notes)
        ((name, study),) = self.studies.items()
        rename = self.diseases[name].rename
        columns = {variable: column for column, variable in rename.items()}
        rules = {key: _renamed(rule, columns) for key, rule in rules.items()}
        rules |= {"horizon": study.settings.horizon, "either_way": True}
        asked = study.result, _renamed(row, columns), study.data, plan.target, plan.count
        method = "robust" if patient.robust else "exact"
        try:
            found = sv.counterfactuals.find(*asked, method, **rules)
        except sv.counterfactuals.NotAdditiveError:
            found = sv.counterfactuals.find(*asked, "descent", **rules)
        options = [
            Option([(rename.get(x, x), *step) for x, *step in changes], {name: s.risk}, s.share)
            for s in found.scores.itertuples()
            if (changes := _changes(found, s.Index))
        ]
        # Both searches remark on the same things, each under its own names.
        notes = (*notes, *(x for x in found.notes if x.kind not in {y.kind for y in notes}))
        return Findings(plan.target, options, found.reason, front, notes)

    def _row(self, plan: Plan) -> dict[str, Any]:
        if all(plan.entry(name).value is None for name in plan.variables):
            raise sv.DataError("Enter the patient's values, or pick a row of the table.")
        row: dict[str, Any] = {}
        for name, columns in self.about["columns"].items():
            value, levels = plan.entry(name).value, self.variables[name].levels or ()
            if columns == [name]:
                row[name] = float("nan") if value is None else value
            elif value is None:
                raise sv.DataError(f"Choose the patient's {name!r}.")
            else:
                row |= {c: int(x == value) for c, x in zip(columns, levels, strict=False)}
        return row


def _rules(plan: Plan, patient: Patient) -> dict[str, Any]:
    rules = plan.constraints()
    rules["costs"] = {x: float(cost) for x in plan.variables if (cost := patient.efforts.get(x))}
    together = [name for name in plan.variables if name in patient.together]
    if len(together) < 2:
        return rules
    if 0 < len(set(together) & set(rules["fixed"])) < len(together):
        raise sv.DataError(f"{' and '.join(together)} change together. Let each change, or none.")
    return rules | {"together": together}


def _renamed(rule: list[str] | Mapping[str, Any], names: Mapping[str, str]) -> Any:
    if isinstance(rule, list):
        return [names.get(name, name) for name in rule]
    return {names.get(name, name): value for name, value in rule.items()}


def _variable(about: Any) -> Variable:
    if about.levels is None:
        ends = about.minimum, about.maximum, about.low, about.high
        yes_or_no = (about.minimum, about.maximum, about.step) == (0, 1, 1)
        return Variable(about.Index, None, *ends, yes_or_no=yes_or_no)
    levels, choices = (tuple(map(str, labels)) for labels in (about.levels, about.choices))
    return Variable(about.Index, levels, choices=choices, ordered=about.ordered)


def _changes(found: Any, answer: int) -> list[tuple[str, Any, Any]]:
    own = found.changes[found.changes["answer"] == answer]
    return list(zip(own["variable"], own["before"], own["after"], strict=True))


def _on_front(front: Any, row: int) -> Option:
    return Option(_changes(front, row), front.risks.loc[row].to_dict())


def _on_target(front: Any, target: float) -> pd.Index:
    return pd.Index(
        front.risks.index[(front.risks < target).all(axis=1) & ~front.scores["raises_a_risk"]]
    )


def _nearest_on_target(front: Any, plan: Plan) -> tuple[list[Option], str | None]:
    """The front's smallest changes that bring every risk on target, each by other variables."""
    reached = _on_target(front, plan.target)
    if 0 in reached:
        return [], "Every risk is already on target; nothing need change."
    options: dict[frozenset[str], Option] = {}
    for row in reached:
        option = _on_front(front, row)
        options.setdefault(frozenset(name for name, *_ in option.changes), option)
        if len(options) == plan.count:
            break
    none = "The search found no change that brings every risk on target. The plot shows its best."
    return list(options.values()), None if options else none
