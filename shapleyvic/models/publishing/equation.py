"""A model's whole equation, and its text."""

import textwrap
from dataclasses import dataclass, field

from shapleyvic.errors import DataError, listing, unknown_name
from shapleyvic.labels import Labels, display, display_all
from shapleyvic.models.publishing.terms import Term
from shapleyvic.models.publishing.tree import COMPARISONS, Call, Field, Named, Node, Sum

_DIGITS = 7  # A spline's terms nearly cancel, so fewer would show in the risk.
_WIDTH = 96
_SIGNS = {"<=": "≤", ">=": "≥", "<>": "≠"}
_GAP = "\0"  # a place where a line may break


@dataclass(frozen=True, eq=False)
class Output:
    """One thing that is predicted: perhaps a `level`'s probability, or a risk in some `strata`."""

    name: str
    value: Node
    is_probability: bool = False
    level: str | None = None
    strata: dict[str, Named] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Equation:
    """All that it takes to compute a model's predictions. Print it to read it.

    `rules` give each blank term from the others. `linear` is the linear predictor, where one
    settles the outputs, and `points` a score card's total.
    """

    title: str
    outcome: str
    fields: tuple[Field, ...]
    outputs: tuple[Output, ...]
    terms: tuple[Term, ...]
    rules: tuple[tuple[Node, Node], ...]
    remarks: tuple[str, ...]
    linear: Named | None
    points: Named | None
    labels: Labels

    def output(self, level: str | None) -> Output:
        """What `predict` gives, or else the probability of one level."""
        choices = {each.level: each for each in self.outputs}
        levels = [each for each in choices if each is not None]
        if level in choices:
            return choices[level]
        if level is None:
            raise DataError(f"Each class has a probability. Set level to one of {listing(levels)}.")
        if not levels:
            raise DataError("Only an ordinal or nominal outcome has levels. Leave level out.")
        raise unknown_name(level, levels, "level")

    def parts(self) -> list[tuple[str, str]]:
        """Pairs of a paragraph and the formulas that follow it. Either may be empty."""
        writer = _Writer(self.labels, {display(x.name, self.labels) for x in self.fields})
        formulas = [writer.equality(writer.unused(x.name), x.value) for x in self.outputs]
        formulas += writer.definitions()
        key = "[…] is 1 if true, and otherwise 0."
        if any("Φ(" in each for each in formulas):
            key += " Φ is the standard normal distribution function."
        parts = [(f"{self.title}.", "\n".join(formulas)), (" ".join([key, *self.remarks]), "")]
        if rare := [each.name for each in self.fields if None in (each.levels or ())]:
            names = display_all(rare, self.labels)
            parts.append((f"It does not cover the levels of {names} with very few patients.", ""))
        if self.rules:
            optional = display_all([x.name for x in self.fields if x.may_be_blank], self.labels)
            text = (
                f"{optional} may be missing. Each term that needs a missing value is then "
                "predicted from the other terms, as below. If several are missing, solve their "
                "equations together."
            )
            rules = [writer.equality(writer.text(x), rule, tall=False) for x, rule in self.rules]
            parts.append((text, "\n".join([*rules, *writer.definitions()])))
        return parts

    def __repr__(self) -> str:
        wrapped = ((textwrap.fill(text, _WIDTH), formulas) for text, formulas in self.parts())
        return "\n\n".join(piece for part in wrapped for piece in part if piece)


def number_text(value: float, digits: int = _DIGITS) -> str:
    """A number with a true minus sign."""
    return f"{value:.{digits}g}".replace("-", "−")


class _Writer:
    """Writes nodes as text, and keeps the names that it has yet to define."""

    def __init__(self, labels: Labels, columns: set[str]) -> None:
        self.labels, self._columns = labels, columns
        self._met: dict[str, Node] = {}
        self._defined = 0

    def unused(self, name: str) -> str:
        """An output's name, told apart from a predictor that is also called "risk"."""
        return self.unused(f"predicted {name}") if name in self._columns else name

    def equality(self, name: str, node: Node, tall: bool = True) -> str:
        """One line if that fits. Otherwise a line for each term or, unless `tall`, full lines."""
        first, *rest = f"{name} = {self.text(node, breaks=True)}".split(_GAP)
        lines, fits = [first], len(" ".join([first, *rest])) <= _WIDTH
        for piece in rest:
            if fits or (not tall and len(lines[-1]) + len(piece) < _WIDTH):
                lines[-1] += f" {piece}"
            else:
                lines.append(f"    {piece}")
        return "\n".join(lines)

    def definitions(self) -> list[str]:
        """Those of the names met since the last call, and of the names that they lead to."""
        lines = []
        while self._defined < len(self._met):
            lines.append(self.equality(*list(self._met.items())[self._defined]))
            self._defined += 1
        return lines

    def text(self, node: Node, tight: bool = False, breaks: bool = False) -> str:
        """If `tight`, in brackets where needed. With `breaks`, the outermost sum may wrap."""
        match node:
            case Field(name):
                return display(name, self.labels)
            case Named(None, value, shown):
                return self.text(value if shown is None else shown, tight, breaks)
            case Named(str(name), value):
                name = self._name(name)
                while name in self._columns or self._met.setdefault(name, value) is not value:
                    name += "′"
                return name
            case Sum():
                text = self._sum(node, _GAP if breaks else " ")
                return f"({text})" if tight else text
            case Call():
                return self._call(node, tight, breaks)
        assert isinstance(node, float)
        return f"({number_text(node)})" if tight and node < 0 else number_text(node)

    def _name(self, name: str) -> str:
        """As in "curve(age)[1]", with the column's label."""
        head, bracket, rest = name.partition("(")
        column, closing, tail = rest.rpartition(")")
        return f"{head}({display(column, self.labels)}){tail}" if bracket and closing else name

    def _sum(self, node: Sum, gap: str) -> str:
        pieces = []
        for weight, term in node.terms:
            factor = "" if abs(weight) == 1 else f"{number_text(abs(weight))} × "
            is_product = isinstance(term, Call) and term.operation == "*"
            pieces.append((weight < 0, factor + self.text(term, tight=not is_product)))
        if node.constant:
            is_shift = len(pieces) == 1 and node.terms[0][0] == 1 and node.constant < 0
            pieces.insert(int(is_shift), (node.constant < 0, number_text(abs(node.constant))))
        (is_negative, first), *rest = pieces
        later = "".join(f"{gap}{'−' if minus else '+'} {text}" for minus, text in rest)
        return f"{'−' * is_negative}{first}{later}"

    def _call(self, node: Call, tight: bool, breaks: bool) -> str:
        match node.operation, node.arguments:
            case "=", (Field(levels=tuple(levels)) as column, float(code)):
                return f"[{self.text(column)} = {levels[int(code)]}]"
            case sign, (left, right) if sign in COMPARISONS:
                return f"[{self.text(left)} {_SIGNS.get(sign, sign)} {self.text(right)}]"
            case "blank", (column,):
                return f"[{self.text(column)} is missing]"
            case "^", (base, power):
                text = self.text(base, tight=True)
                is_power = isinstance(base, Call) and base.operation == "^"
                return f"{f'({text})' if is_power else text}^{self.text(power, tight=True)}"
            case "if", (test, then, other):
                text = f"{self.text(then)} if {self.text(test)}, else "
                text += self.text(other, breaks=breaks)
            case "*" | "/" as sign, arguments:
                joint = " × " if sign == "*" else " / "
                text = joint.join(self.text(each, True, breaks) for each in arguments)
            case function, arguments:
                return f"{function}({', '.join(map(self.text, arguments))})"
        return f"({text})" if tight else text
