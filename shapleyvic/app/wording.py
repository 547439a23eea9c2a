"""The library's notes and errors name Python keywords; on this screen they are controls."""

import html
import re
from collections.abc import Iterable, Mapping

from shiny import ui

from shapleyvic.app import widgets as w
from shapleyvic.notes import Note, Wording

# Each keyword's control on the Data page, whose field has the keyword's name.
CONTROLS = {
    "family": "Kind of outcome",
    "time": "Follow-up time",
    "event": "The event",
    "competing": "Competing events",
    "order": "Order of levels",
    "horizon": "Risk by",
    "entry": "Entry time",
    "strata": "Strata",
    "exposure": "Exposure",
    "cluster": "Cluster",
    "survey_weights": "Survey weights",
    "survey_strata": "Survey strata",
    "missing": "Missing values",
    "n_models": "Models",
    "seed": "Seed",
    "sheet": "Sheet",
    "encoding": "Encoding",
    "decimal": "Decimal mark",
}
LEAVE_OUT, USE_ANYWAY, LEVELS = "leave out", "use anyway", "Levels"
_KEYWORDS = "|".join(CONTROLS)
# Remedies that take more than another name for a keyword.
_PHRASES = {
    r"(?:with|pass) --(\w+).*?\(in Python,[^)]*\)": lambda x: f"under “{CONTROLS[x[1]]}”",
    r"([Ss])et exclude to it": lambda x: f"{'L' if x[1] == 'S' else 'l'}eave out this column",
    r"and to that event's": "and that event's",
    r"set predictors to the columns to use|list it in predictors": f"choose “{USE_ANYWAY}”",
    r"list it in categorical|(?<=or )in categorical": f"choose “{USE_ANYWAY}, as a category”",
    r"set cluster=False": "set “Cluster” to “none”",
    r"[Ss]et missing to 'fill'": "Set “Missing values” to “predict them”",
    r"The method 'exact' or 'descent' answers": "Without the tick for 95% of models, options are",
    r"Sample more with n_models": "Ask for more “Models” under Data",
    r"part them with rename|by giving one another name with rename": "use “Link columns”",
    r"sample the models with epsilon 0": "choose the ε “within sampling error” under Results",
    r"fix fewer columns": "fix fewer variables",
    r"Let more columns change": "Let more variables change",
    r"widen the bounds": "widen the limits",
    r"(risk below|closest is) (0\.\d+)": lambda x: f"{x[1]} {100 * float(x[2]):.4g}%",
    r"exclude one or put them in a group": "leave one out",
    r" To explain several as one, put them in groups\.": "",
    r"To part them, list both in predictors": f"To part them, choose “{USE_ANYWAY}” for both",
    r" (?:Score|Give) more rows, merge groups or lower min_count\.": (
        " That takes more patients, or groups merged in your file."
    ),
    r" Set cuts to choose its bands\.": " For other bands, add a column of them to your file.",
    r" Set method to 'bootstrap'\.| Leave method out\.": "",
    r"Simplify it, or validate it on other rows as test": "Simplify it",
    r"Merge rare levels if there are any": f"Leave out any rare levels under “{LEVELS}”",
    r" Score held-out rows\.": " To score held-out rows, edit the Python script.",
    r"^repeats(?= must)": "The number of samples",
    r", or set model to 'elastic-net', which takes [\d,]+|, or leave model out": "",
    rf"(?:(?<=\b[Ss]et )|(?<=\bCheck )|(?<=can go in )|(?<=Set event and ))({_KEYWORDS})\b"
    rf"|^({_KEYWORDS})(?= (?:must|is empty|does not apply))": (
        lambda x: f"“{CONTROLS[x[1] or x[2]]}”"
    ),
}
_QUOTED = r"""(?P<quoted>(?<!\w)(?:'[^']*'|"[^"]*"))"""


def worded(message: str, labels: Mapping[str, str] | None = None) -> str:
    """A note or an error in the words of the screen. Quoted text is the user's, and stays."""
    if isinstance(message, Note) and labels:
        message = message.worded(Wording(name=lambda name: labels.get(name, name)))
    for pattern, words in _PHRASES.items():

        def replace(found: re.Match[str], words: object = words) -> str:
            return found["quoted"] or (words(found) if callable(words) else str(words))

        message = re.sub(f"{pattern}|{_QUOTED}", replace, message)
    return message


def section(fragment: str) -> str:
    """A section of the report, with its notes in the words of the screen."""
    return re.sub(
        r"(?<=<li>)[^<]*(?=</li>)", lambda x: html.escape(worded(html.unescape(x[0]))), fragment
    )


def notes(lines: Iterable[str], labels: Mapping[str, str] | None = None) -> ui.Tag:
    texts = (worded(line, labels) for line in lines)
    return w.notes(ui.TagList(text, *_links(text)) for text in texts)


def problem(message: str) -> ui.TagChild:
    """An error, with a way to each control that it names."""
    text = worded(message)
    return w.problem(text, *_links(text))


def _links(text: str) -> list[ui.Tag]:
    named = {field: label for field, label in CONTROLS.items() if f"“{label}”" in text}
    links = [w.shortcut(f"Go to “{label}”", field) for field, label in named.items()]
    if f"“{LEVELS}”" in text:
        # The page finds the column among those that the text quotes.
        links.append(w.shortcut(f"Go to “{LEVELS}”", "places"))
        links[-1].attrs["data-about"] = text
    return links
