"""The patient form and the findings, as HTML."""

from collections.abc import Mapping
from typing import Any

from shiny import ui

from shapleyvic.app import front, jobs, wording
from shapleyvic.app import widgets as w
from shapleyvic.app.advising import Findings, Option, RiskModels
from shapleyvic.app.fields import Form, as_text, first
from shapleyvic.app.patient import EFFORTS, Patient
from shapleyvic.app.plan import RULES
from shapleyvic.app.study import Study

Labels = Mapping[str, str]
_YES_OR_NO = {"": "not known", "0": "0 (no)", "1": "1 (yes)"}  # Sex may be coded so too.
# The kinds of note that put the risk itself in doubt.
_DOUBTS = ("far outside", "unknown", "coded as missing", "joined")


def patient_form(risk_models: RiskModels, patient: Patient) -> ui.TagList:
    values = patient.plan(risk_models.variables).to_form()
    tables = {id(s.table): (str(at), s.file) for at, s in enumerate(risk_models.studies.values())}
    picker = w.form(
        "pick",
        w.hidden("stamp", risk_models.stamp),
        w.row(
            w.field("Row", w.text("row", inputmode="numeric", size=5)),
            w.field("of", w.choice("table", dict(tables.values()))),
            w.button("Pick this patient"),
        ),
    )
    holding = "Only options that hold in 95% of the near-optimal models"
    robust = w.tick("robust", "yes", holding, patient.robust)
    together = [
        w.tick("together", str(at), risk_models.labels.get(x, x), x in patient.together)
        for at, (x, variable) in enumerate(risk_models.variables.items())
        if variable.levels is None and not risk_models.is_yes_or_no(x)
    ]
    form = w.form(
        "patient",
        w.hidden("stamp", risk_models.stamp),
        ui.div(ui.span(), ui.span("Value"), ui.span("Could it change?"), class_="line head"),
        *(
            _line(at, risk_models, name, values, patient.efforts.get(name, ""))
            for at, name in enumerate(risk_models.variables)
        ),
        w.hint("An empty value is not known. An empty limit is the default, shown in grey."),
        w.row(
            w.field("Target risk (%)", w.text("target", first(values, "target"), size=5)),
            w.field("Options", w.text("count", first(values, "count"), size=3)),
            w.button("Find changes", main=True),
        ),
        ui.div(robust, hidden=len(risk_models.studies) > 1),
        w.tags.details(
            w.tags.summary("Numbers that change together, such as weight and BMI"),
            w.row(*together),
            open=bool(patient.together),
        ),
        live=True,
    )
    return ui.TagList(ui.h2("The patient"), picker, jobs.place("pick"), form)


def _line(at: int, risk_models: RiskModels, name: str, values: Form, effort: str) -> ui.Tag:
    variable, label = risk_models.variables[name], risk_models.labels.get(name, name)
    rules = {k: v for k, v in RULES.items() if variable.ordered or k not in ("up", "down")}
    field, given, named = f"value-{at}", first(values, f"value-{at}"), f"Value of {name}"
    within: list[ui.TagChild]
    if variable.levels is None:
        value = w.text(field, given, inputmode="decimal", aria_label=named)
        if risk_models.is_yes_or_no(name):
            value = w.choice(field, _YES_OR_NO, given, aria_label=named)
        low, high = (
            w.text(
                f"{end}-{at}",
                first(values, f"{end}-{at}"),
                placeholder=f"{default:.4g}",
                aria_label=f"{words} limit of {name}",
            )
            for end, words, default in (
                ("low", "Lower", variable.low),
                ("high", "Upper", variable.high),
            )
        )
        within = ["from", low, "to", high]
    else:
        levels = {"": "not known"} | {level: level for level in variable.levels}
        value = w.choice(field, levels, given, aria_label=named)
        allowed = values[f"allowed-{at}"]
        within = ["to", *(w.tick(f"allowed-{at}", x, x, x in allowed) for x in variable.levels)]
    rule = w.choice(f"rule-{at}", rules, first(values, f"rule-{at}"), aria_label=f"Rule for {name}")
    within.append(w.choice(f"effort-{at}", EFFORTS, effort, aria_label=f"Effort for {name}"))
    cells = ui.span(label), value, rule, ui.div(*within, class_="within")
    return ui.div(*cells, class_="line", role="group", aria_label=name)


def risk(found: Findings, studies: Mapping[str, Study]) -> ui.Tag:
    risks, ranges = [], found.front.risk_range
    for name, now in found.on_front(0).risks.items():
        horizon, time = studies[name].settings.horizon, studies[name].regression.outcome.time
        by = "" if horizon is None else f" (by {time} = {horizon:g})"
        ends = ""
        if name in ranges.index:
            low, high = ranges.loc[name]
            ends = f" ({low:.1%} to {high:.1%}, depending on what is not known)"
        risks.append(ui.span(f"{name}{by} ", ui.strong(f"{now:.2%}"), ends))
    # The risk stays in view as the page scrolls, and the full warning does not.
    if any(note.kind == "far outside" for note in found.notes):
        risks.append(ui.span("A value is far outside the data: check its units.", class_="marked"))
    return ui.p("Risk now: ", *risks)


def doubts(found: Findings, labels: Labels) -> ui.TagList:
    notes = (note for note in found.notes if note.kind in _DOUBTS)
    return ui.TagList(*(w.warning(wording.worded(note, labels)) for note in notes))


def findings(found: Findings, labels: Labels) -> ui.TagList:
    cards = (card(f"Option {at}", x, found, labels) for at, x in enumerate(found.options, 1))
    return ui.TagList(
        ui.h2(f"Options for a risk below {as_text(100 * found.target)}%"),
        ui.p(wording.worded(found.reason, labels)) if found.reason else None,
        ui.div(*cards, class_="cards"),
        front.draw(found),
        wording.notes((note for note in found.notes if note.kind not in _DOUBTS), labels),
    )


def card(title: str, option: Option, found: Findings, labels: Labels) -> ui.Tag:
    now, target = found.on_front(0).risks, found.target

    def after(risk: float) -> str:
        rounds_to_target = risk < target and f"{risk:.2%}" == f"{target:.2%}"
        return f"just under {as_text(100 * target)}%" if rounds_to_target else f"{risk:.2%}"

    changes = [
        f"{labels.get(name, name)}: {_shown(old)} → {_shown(new)}"
        for name, old, new in option.changes
    ]
    return ui.div(
        ui.h3(title),
        w.tags.ul(*(w.tags.li(change) for change in changes or ["No change"])),
        *(
            ui.p(f"Risk of {name}: {now[name]:.2%} → ", ui.strong(after(risk)))
            for name, risk in option.risks.items()
        ),
        None if option.share is None else w.hint(f"On target in {option.share:.1%} of good models"),
        class_="option",
    )


def _shown(value: Any) -> str:
    return as_text(value) if isinstance(value, float) else str(value)
