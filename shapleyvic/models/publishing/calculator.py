"""An equation as one HTML page that works offline. The page reads the tree as data."""

import math
from os import PathLike
from pathlib import Path

from shapleyvic.files.pages import templates, write_page
from shapleyvic.labels import display
from shapleyvic.models.publishing.equation import Equation, Output
from shapleyvic.models.publishing.tree import Call, Field, Node, Sum, stages


def write_calculator(equation: Equation, path: str | PathLike[str], title: str | None) -> Path:
    """Write the page."""
    return write_page(path, "calculator", lambda: _render(equation, title))


def _render(equation: Equation, title: str | None) -> str:
    outputs = list(equation.outputs)
    if equation.points is not None:
        outputs.append(Output("points", equation.points))
    steps = [node for group in stages(each.value for each in outputs) for node in group]
    known: list[Node] = [*equation.fields, *steps]
    places = {node: at for at, node in enumerate(known)}
    template = templates("models/publishing").get_template("calculator.html")
    return template.render(
        title=title or f"Calculator for {display(equation.outcome, equation.labels)}",
        equation=equation,
        fields=[(x, display(x.name, equation.labels), _usual(x)) for x in equation.fields],
        outputs=outputs,
        model={
            "steps": [_data(step.value, places) for step in steps],
            "outputs": [_data(each.value, places) for each in outputs],
        },
    )


def _usual(field: Field) -> list[str] | None:
    """The range, rounded to a hundredth of itself."""
    if field.usual is None or field.is_binary:
        return None
    decimals = 2 - math.floor(math.log10(field.usual[1] - field.usual[0]))
    return [f"{round(end, decimals):.12g}" for end in field.usual]


def _data(node: Node, places: dict[Node, int]) -> object:
    match node:
        case float():
            return None if math.isnan(node) else node
        case Sum(constant, terms):
            return ["+", constant, *(["*", weight, _data(x, places)] for weight, x in terms)]
        case Call(operation, arguments):
            return [operation, *(_data(each, places) for each in arguments)]
    return ["at", places[node]]
