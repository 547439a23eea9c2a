"""Notes: what was adjusted or is worth knowing, held as facts that each interface words."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any, Self

from shapleyvic.errors import listing

RARE = "(rare)"  # stands for a label that too few patients have


@dataclass(frozen=True)
class Names:
    """Columns, variables or terms in a note. They are quoted, unless the field is `{x:bare}`."""

    names: tuple[str, ...]

    @classmethod
    def of(cls, names: str | Iterable[object]) -> Self:
        return cls((names,) if isinstance(names, str) else tuple(map(str, names)))


@dataclass(frozen=True)
class Levels:
    """Labels of one column in a note. They are patients' values, so rare ones can be masked."""

    column: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Counts:
    """Columns with a number each, worded as "bmi (201), age (3)"."""

    counts: Mapping[str, float]


@dataclass(frozen=True)
class Wording:
    """How an interface spells a column's name, and a keyword with or without a value."""

    name: Callable[[str], str] = str
    keyword: Callable[[str], str] = str


class Note(str):
    """A sentence in the words of the Python interface, which remembers what it was made from.

    Args:
        kind: What the note is about, in a word or two. Code tests this, never the sentence.
        template: Our own words, never a user's, with `{fields}` for the parts. A keyword of the
            interface stands in backticks, as in "Set `missing` to 'fill'" or "`quiet=True`".
        parts: `Names`, `Levels`, `Counts`, other notes, figures and plain text.
    """

    kind: str
    template: str
    parts: dict[str, Any]

    def __new__(cls, kind: str, template: str, /, **parts: Any) -> Self:
        note = super().__new__(cls, _fill(template, parts, Wording()))
        note.kind, note.template, note.parts = kind, template, parts
        return note

    def __getnewargs_ex__(self) -> tuple[tuple[str, str], dict[str, Any]]:
        return (self.kind, self.template), self.parts

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns and variables that it names, in order."""
        found: list[str] = []
        for part in self.parts.values():
            match part:
                case Names(names) | Note(columns=names):
                    found += names
                case Levels(column):
                    found.append(column)
                case Counts(counts):
                    found += counts
        return tuple(dict.fromkeys(found))

    def worded(self, wording: Wording) -> str:
        """The sentence for an interface with its own labels, options or controls."""
        return _fill(self.template, self.parts, wording)


def with_notes(paragraphs: Iterable[str], notes: Iterable[str]) -> str:
    """A printed result: its paragraphs, and then each note as one more."""
    return "\n\n".join([*paragraphs, *(f"Note: {note}" for note in notes)])


def _fill(template: str, parts: Mapping[str, Any], wording: Wording) -> str:
    pieces = []
    for text, field, style, conversion in Formatter().parse(template):
        # Every second piece between backticks is a keyword.
        pieces += [wording.keyword(x) if at % 2 else x for at, x in enumerate(text.split("`"))]
        if field is not None:
            part = Formatter().convert_field(parts[field], conversion)
            pieces.append(_word(part, style or "", wording))
    return "".join(pieces)


def _word(part: object, style: str, wording: Wording) -> str:
    """A number as the style of `Names` or `Levels` is how many of them to list."""
    most = [int(style)] if style.isdecimal() else []
    match part:
        case Names(names) if style == "bare":
            return ", ".join(map(wording.name, names))
        case Names(names):
            return listing(map(wording.name, names), *most)
        case Levels(_, labels):
            return listing(labels, *most).replace(repr(RARE), RARE)
        case Counts(counts):
            return ", ".join(f"{wording.name(name)} ({n:,.0f})" for name, n in counts.items())
        case Note():
            return part.worded(wording)
    return format(part, style)
