"""The form that gives each column its role.

Columns go by position, as a browser would change the spaces and line ends of a name.
"""

from typing import Any

from shiny import ui

from shapleyvic.app import jobs, wording
from shapleyvic.app import widgets as w
from shapleyvic.app.fields import Form, first
from shapleyvic.app.role_settings import TIMED
from shapleyvic.app.tables import UploadedTable
from shapleyvic.app.wording import CONTROLS, LEAVE_OUT, LEVELS, USE_ANYWAY

_ROLES = {
    "number": "number",
    "category": "category",
    "ignore": LEAVE_OUT,
    "insist": USE_ANYWAY,
    "insist-category": f"{USE_ANYWAY}, as a category",
}
# The labels hold the words that the library's messages use.
_FAMILIES = {
    "": "from the outcome",
    "binary": "binary: yes or no",
    "continuous": "continuous: a measurement",
    "ordinal": "ordinal: ordered levels",
    "cox": "Cox: time to event",
    "count": "count: a number of events",
    "nominal": "nominal: classes in no order",
}
_MISSING = {"fill": "predict them", "drop": "drop those rows", "multiple": "impute many times"}
_SHAPES = {
    "": "as the method has it",
    "auto": "curves and pairs",
    "additive": "curves",
    "linear": "straight lines",
}


def preset(table: UploadedTable, outcome: str, sensitive: list[str]) -> Form:
    """The form with an outcome and sensitive columns chosen."""
    names = list(table.columns.index)
    return {
        "outcome": [str(names.index(outcome))],
        "sensitive": [str(names.index(name)) for name in sensitive],
    }


def draw(table: UploadedTable, stamp: str, given: Form) -> ui.Tag:
    """The form, holding the `given` values."""
    columns = {str(at): name for at, name in enumerate(table.columns.index)}

    def choice(name: str, options: dict[str, str], label: str = "") -> ui.Tag:
        return w.field(label or CONTROLS[name], w.choice(name, options, first(given, name)))

    def text(name: str, default: str = "", **attributes: Any) -> ui.Tag:
        box = w.text(name, first(given, name) or default, inputmode="decimal", **attributes)
        return w.field(CONTROLS[name], box)

    optional = {"": "none", **columns}
    lines = [_line(table, at, about, given) for at, about in enumerate(table.columns.itertuples())]
    return w.form(
        "roles",
        w.hidden("stamp", stamp),
        w.row(
            choice("outcome", {"": "choose…", **columns}, "Outcome"),
            choice("family", _FAMILIES),
            choice("time", optional),
        ),
        ui.output_ui("outcome_levels"),
        ui.div(
            w.row(
                text("horizon", placeholder="a time, such as 1825"),
                *(choice(name, optional) for name in TIMED),
            ),
            w.hint("“Risk by”, in the units of follow-up, is needed for a patient's risk."),
            class_="if-timed",
        ),
        w.tags.details(
            w.tags.summary("Clusters, surveys and rates"),
            w.row(
                choice("cluster", {"": "an identifier that repeats", "none": "none", **columns}),
                *(choice(x, optional) for x in ("survey_weights", "survey_strata", "exposure")),
            ),
        ),
        w.tags.details(
            w.tags.summary("Settings"),
            w.row(
                choice("missing", _MISSING),
                choice("shapes", _SHAPES, "Shapes"),
                choice("method", {m: m for m in ("calibrated", "published")}, "Method"),
                text("n_models", "1000", size=6),
                text("seed", "0", size=6),
            ),
        ),
        ui.h2("Which columns were recorded after baseline?"),
        w.hint(
            "Tick them as “Later”, and they are left out. A relapse or a length of stay gives the "
            "outcome away, and is not known when a prediction is needed."
        ),
        w.table(["Column", "Later", "Sensitive", "Role", "Missing", "Holds"], lines),
        ui.div(jobs.place("run"), w.button("Run the analysis", main=True), class_="run"),
        live=True,
    )


def _line(table: UploadedTable, at: int, about: Any, given: Form) -> list[ui.TagChild]:
    name = about.Index
    roles = {key: v for key, v in _ROLES.items() if key != "number" or about.kind == "number"}
    role = first(given, f"role-{at}") or (about.kind if about.used else "ignore")
    holds = ", ".join(about.values[:6]) + (", …" if len(about.values) > 6 else "")

    def tick(field: str, words: str) -> ui.Tag:
        ticked = str(at) in given.get(field, ())
        return w.tick(field, str(at), "", ticked, aria_label=f"{name} {words}")

    return [
        ui.TagList(name, w.hint(table.labels[name]) if name in table.labels else None),
        tick("later", "was recorded later"),
        tick("sensitive", "is sensitive"),
        w.choice(f"role-{at}", roles, role, aria_label=f"Role of {name}"),
        f"{about.missing:.1%}" if about.missing else "",
        ui.TagList(
            wording.worded(about.note) or holds or "many values",
            _draw_predictor_levels(at, name, about.values, given)
            if about.kind == "category" and len(about.values) > 2
            else None,
        ),
    ]


def _draw_predictor_levels(at: int, name: str, levels: list[str], given: Form) -> ui.Tag:
    places = given.get(f"places-{at}") or [""] * len(levels)
    lines: list[list[ui.TagChild]] = [
        [
            level,
            w.text(f"places-{at}", place, size=3, aria_label=f"Place of {level} in {name}"),
            w.tick(
                f"without-{at}",
                str(i),
                "",
                str(i) in given.get(f"without-{at}", ()),
                aria_label=f"Leave out rows whose {name} is {level}",
            ),
        ]
        for i, (level, place) in enumerate(zip(levels, places, strict=True))
    ]
    return w.tags.details(
        w.tags.summary(LEVELS, aria_label=f"{LEVELS} of {name}"),
        w.hint("If they have an order, number them from the lowest, 1."),
        w.table(["Level", "Place", "Leave its rows out"], lines),
        class_="levels",
        data_column=repr(name),
        open=any(places) or f"without-{at}" in given,
    )


def draw_levels(table: UploadedTable, outcome: str, given: Form) -> ui.TagChild:
    """What each of the outcome's labels means. The style sheet hides what its kind does not ask."""
    levels, at = table.columns.at[outcome, "values"], table.columns.index.get_loc(outcome)
    if not levels:
        return None

    def ticks(field: str, legend: str, look: str, **more: str) -> ui.Tag:
        name, options = f"{field}-{at}", {str(i): x for i, x in enumerate(levels)} | more
        boxes = [w.tick(name, key, x, key in given.get(name, ())) for key, x in options.items()]
        return w.tags.fieldset(w.tags.legend(legend), w.row(*boxes), class_=look)

    event = ticks("event", "The event (0/1 and yes/no need no tick)", "if-event")
    places = given.get(f"order-{at}") or [""] * len(levels)
    order = w.tags.fieldset(
        w.tags.legend("Order of levels: number them from the lowest, 1 (numbers need no order)"),
        w.row(
            *(
                w.field(level, w.text(f"order-{at}", place, inputmode="numeric", size=4))
                for level, place in zip(levels, places, strict=True)
            )
        ),
        class_="if-ordinal",
    )
    if len(levels) <= 2:
        return ui.TagList(event, order)
    competing = "Competing events, which rule the event out"
    return ui.TagList(
        event,
        ticks("competing", competing, "if-timed", none="none: the rest only end follow-up"),
        order,
        w.tags.details(
            w.tags.summary("Leave a level out"),
            ticks("omit", "Leave out the rows whose outcome is", ""),
        ),
    )


def problem(table: UploadedTable, message: str) -> ui.TagChild:
    """An error, with buttons that give the column that it doubts another role."""
    shown = wording.problem(message)
    doubted = [at for at, name in enumerate(table.columns.index) if message.startswith(repr(name))]
    if not doubted or USE_ANYWAY not in (text := wording.worded(message)):
        return shown
    name, field = table.columns.index[doubted[0]], f"role-{doubted[0]}"
    role = "insist" if f"“{USE_ANYWAY}”" in text else "insist-category"
    buttons = (
        w.shortcut(f"Leave {name} out", field, "ignore"),
        w.shortcut(f"Use {name} anyway", field, role),
    )
    return ui.TagList(shown, w.row(*buttons))
