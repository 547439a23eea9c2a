"""The settings that the form of roles stands for."""

from collections.abc import Sequence

from shapleyvic.app.fields import Form, first, number, whole_number
from shapleyvic.app.study import Settings
from shapleyvic.app.tables import Levels, UploadedTable
from shapleyvic.app.wording import CONTROLS, LEVELS
from shapleyvic.errors import DataError

# What a kind of outcome asks about its labels, unless that is which are the event.
_ASKED = {"continuous": None, "count": None, "nominal": None, "ordinal": "order"}
# The fields that name a column, which is then no predictor. A shared one may have another role too.
_TAKEN = ("outcome", "time", "entry", "strata", "exposure", "survey_weights")
_SHARED = ("cluster", "survey_strata")
TIMED = ("entry", "strata")


def column(table: UploadedTable, form: Form, field: str) -> str | None:
    """The column that a field names."""
    return table.columns.index[int(at)] if (at := first(form, field)).isdecimal() else None


def sensitive(table: UploadedTable, form: Form) -> tuple[str, ...]:
    ticked = (table.columns.index[int(at)] for at in form.get("sensitive", ()))
    outcome = [column(table, form, field) for field in ("outcome", "time")]
    return tuple(name for name in ticked if name not in outcome)


def read(table: UploadedTable, form: Form) -> Settings:
    """The settings that the form shows. What it hides does not count."""
    columns, special = table.columns, _special_columns(table, form)
    roles = {
        name: "ignore" if str(at) in form.get("later", ()) else first(form, f"role-{at}")
        for at, name in enumerate(columns.index)
        if name not in special.values()
    }
    used = [name for name, role in roles.items() if role != "ignore"]
    if not used:
        raise DataError("Every column is left out. Give at least one a role.")
    insisted = [x for x in used if roles[x].startswith("insist") or not columns.at[x, "used"]]
    levels = columns.at[special["outcome"], "values"]
    meanings, omitted = _meanings(levels, form, "time" in special)
    chosen = {
        **special,
        "family": first(form, "family"),
        **meanings,
        "categorical": [
            x for x in used if roles[x].endswith("category") and roles[x] != columns.at[x, "kind"]
        ],
        "predictors": used if insisted else [],
        "exclude": [] if insisted else [name for name in roles if name not in used],
        "shapes": first(form, "shapes"),
    }
    keywords = {
        **{name: value for name, value in chosen.items() if value},
        **({"cluster": False} if first(form, "cluster") == "none" else {}),
        "missing": first(form, "missing"),
        "method": first(form, "method"),
        "n_models": whole_number(first(form, "n_models"), "The number of models"),
        "seed": whole_number(first(form, "seed"), "The seed"),
    }
    horizon = number(first(form, "horizon"), "“Risk by”") if "time" in special else None
    without, orders = _predictor_levels(table, form, used)
    if omitted:
        without = {special["outcome"]: list(omitted), **without}
    return Settings(keywords, tuple(insisted), without, horizon, orders)


def _predictor_levels(table: UploadedTable, form: Form, used: list[str]) -> tuple[Levels, Levels]:
    """The levels whose rows are left out, and the orders that were typed."""
    omitted, orders = {}, {}
    for at, (name, levels) in enumerate(table.columns["values"].items()):
        if name not in used:
            continue
        if ticked := [levels[int(x)] for x in form.get(f"without-{at}", ())]:
            omitted[name] = ticked
        if len(ticked) == len(levels) > 0:
            raise DataError(f"Every level of {name!r} is left out. Keep some under “{LEVELS}”.")
        if order := _order(levels, form.get(f"places-{at}", ()), ticked, repr(name)):
            orders[name] = order
    return omitted, orders


def _special_columns(table: UploadedTable, form: Form) -> dict[str, str]:
    """The outcome and the other columns that a field names, by keyword."""
    named = {x: name for x in (*_TAKEN, *_SHARED) if (name := column(table, form, x)) is not None}
    if "outcome" not in named:
        raise DataError("Choose the outcome.")
    if "time" not in named:
        named = {field: name for field, name in named.items() if field not in TIMED}
    seen: dict[str, str] = {}
    for field in (field for field in _TAKEN if field in named):
        if (other := seen.setdefault(named[field], field)) != field:
            raise DataError(
                f"{named[field]!r} cannot be both “{CONTROLS.get(other, 'Outcome')}” and "
                f"“{CONTROLS[field]}”. Choose another column for one."
            )
    return named


def _meanings(
    levels: list[str], form: Form, timed: bool
) -> tuple[dict[str, list[str]], tuple[str, ...]]:
    """The keywords for the outcome's labels, and the labels whose rows are left out."""
    outcome, asked = first(form, "outcome"), _ASKED.get(first(form, "family"), "event")

    def ticked(field: str) -> list[str]:
        return [x if x == "none" else levels[int(x)] for x in form.get(f"{field}-{outcome}", ())]

    omitted = tuple(ticked("omit"))
    if asked is None:
        return {}, omitted
    if asked == "event":
        return {"event": ticked("event"), "competing": ticked("competing") * timed}, omitted
    order = _order(levels, form.get(f"order-{outcome}", ()), omitted, "the outcome")
    return {"order": order} if order else {}, omitted


def _order(levels: list[str], typed: Sequence[str], omitted: Sequence[str], of: str) -> list[str]:
    """The levels that stay, by the places typed beside them; nothing if none was typed."""
    kept = {x: text for x, text in zip(levels, typed, strict=False) if x not in omitted}
    if not any(kept.values()):
        return []
    places = {x: whole_number(text, f"The place of {x!r} in {of}") for x, text in kept.items()}
    if len(set(places.values())) < len(places):
        raise DataError(f"Two levels of {of} have the same place. Give each its own.")
    return sorted(places, key=places.__getitem__)
