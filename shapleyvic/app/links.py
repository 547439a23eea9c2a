"""Which columns of different tables are the same thing about a patient."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
from shiny import ui

from shapleyvic.app import widgets as w
from shapleyvic.app.fields import Form, first
from shapleyvic.app.study import Study

# The user's choices: from a file and its column to the patient's variable.
Links = Mapping[tuple[str, str], str]
_UNIT = re.compile(r"[(\[]([^()\[\]]+)[)\]]\s*$")  # As in "Weight (kg)".


@dataclass(frozen=True, eq=False)
class _Column:
    values: pd.Series
    label: str

    def plainly_differs(self, other: "_Column") -> bool:
        """Whether they may be in other units. Parting two columns wrongly only costs a field."""
        units = [_UNIT.search(column.label) for column in (self, other)]
        if len({"".join(unit[1].casefold().split()) for unit in units if unit}) > 1:
            return True
        first, second = (column.values.dropna() for column in (self, other))
        are_numbers = [values.dtype.kind in "iufb" for values in (first, second)]
        if not all(are_numbers):
            return any(are_numbers)
        first, second = first.astype(float), second.astype(float)
        if min(first.nunique(), second.nunique()) <= 2:
            return set(first.unique()) != set(second.unique())
        # In kilograms and in pounds the extremes overlap, but the middle halves do not.
        (low, high), (other_low, other_high) = (x.quantile([0.25, 0.75]) for x in (first, second))
        return bool(low > other_high or other_low > high)


def _columns(studies: Mapping[str, Study]) -> dict[str, dict[str, _Column]]:
    """The columns that the models read, by file."""
    files: dict[str, dict[str, _Column]] = {}
    for study in studies.values():
        assert study.data is not None
        columns = {x: _Column(study.data[x], study.labels.get(x, "")) for x in study.columns}
        files.setdefault(study.file, {}).update(columns)
    return files


def names_for(studies: Mapping[str, Study], links: Links) -> dict[str, dict[str, str]]:
    """For each file, the patient's name for each column: by default that of its namesake in an
    earlier file, unless their units plainly differ."""
    earlier: dict[str, tuple[str, _Column]] = {}
    names: dict[str, dict[str, str]] = {}
    for file, columns in _columns(studies).items():
        folded, names[file] = [name.casefold() for name in columns], {}
        for name, column in columns.items():
            spelling, namesake = earlier.get(name.casefold(), (name, None))
            if namesake and column.plainly_differs(namesake):
                spelling = _apart(name, file)
            elif folded.count(name.casefold()) > 1:
                spelling = name
            names[file][name] = links.get((file, name)) or spelling
        earlier = {y.casefold(): (y, columns[x]) for x, y in names[file].items()} | earlier
    return names


def _apart(column: str, file: str) -> str:
    return f"{column} ({file})"


def _choices(studies: Mapping[str, Study], links: Links) -> dict[tuple[str, str], list[str]]:
    """What each column of a later file may be: a variable of its own, or an earlier file's."""
    choices, earlier = {}, list[str]()
    for file, names in names_for(studies, links).items():
        taken = {name.casefold() for name in earlier}
        for x in names if earlier else ():
            choices[file, x] = [_apart(x, file) if x.casefold() in taken else x, *earlier]
        earlier = list(dict.fromkeys([*earlier, *names.values()]))
    return choices


def draw(studies: Mapping[str, Study], links: Links) -> ui.TagChild:
    if not (choices := _choices(studies, links)):
        return None
    now, fields = names_for(studies, links), []
    for at, ((file, column), names) in enumerate(choices.items()):
        options = {str(i): name if i else "a variable of its own" for i, name in enumerate(names)}
        chosen = str(names.index(now[file][column])) if now[file][column] in names else "0"
        fields.append(w.field(f"{column} in {file} is", w.choice(f"link-{at}", options, chosen)))
    hint = "Linked columns are one variable, so they must have the same units and labels."
    parted = [
        x for file, x in choices if (file, x) not in links and now[file][x] == _apart(x, file)
    ]
    if parted:
        hint += f" Kept apart, as their values or units differ between files: {', '.join(parted)}."
    return w.tags.details(
        w.tags.summary("Link columns"),
        w.hint(hint),
        w.form("links", w.row(*fields), w.button("Use these links")),
        open=bool(parted),
    )


def read(studies: Mapping[str, Study], links: Links, form: Form) -> Links:
    choices = enumerate(_choices(studies, links).items())
    return {key: names[int(first(form, f"link-{at}") or 0)] for at, (key, names) in choices}
