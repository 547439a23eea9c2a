"""The rulers of a nomogram: where each value, and each prediction, lies in points."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shapleyvic.data.spread import Spread
from shapleyvic.errors import DataError, listing
from shapleyvic.labels import display
from shapleyvic.models.publishing.equation import Equation
from shapleyvic.models.publishing.terms import Banded
from shapleyvic.models.publishing.tree import Field, Named, Node, children, evaluate, weighted
from shapleyvic.plots.nomogram import Ruler, plot_nomogram

_MOST_RULERS = 60  # More cannot be read on a page.
_RISKS = (0.5, 0.1, 0.9, 0.01, 0.99, 0.3, 0.7, 0.05, 0.95, 0.2, 0.8, 0.4, 0.6, 0.02, 0.001, 0.005)
_RATIOS = tuple(digit * 10.0**power for digit in (1, 2, 5, 3) for power in range(-5, 4))


def draw(equation: Equation, slopes: np.ndarray, spreads: Mapping[str, Spread]) -> Figure:
    """The nomogram of an equation in which nothing is blank."""
    if equation.linear is None:
        raise DataError(
            "With competing events or unordered classes, no one total settles the prediction, so "
            "there is no nomogram. Use to_calculator."
        )
    if not equation.terms or not spreads:
        raise DataError("A nomogram needs a predictor, and the ranges of the training rows.")
    if equation.points is not None:
        groups, unit = [[ruler] for ruler in _card_rulers(equation)], 1.0
    else:
        shares = _shares(equation, slopes).items()
        groups = [list(_rulers(equation, *share, spreads)) for share in shares]
    ends = np.array([(min(x.low for x in own), max(x.high for x in own)) for own in groups])
    if equation.points is None:
        unit = np.ptp(ends, axis=1).max() / 100
    else:
        ends[:, 0] = 0
    rulers = [x.scaled(low, unit) for own, (low, _) in zip(groups, ends, strict=True) for x in own]
    totals = np.linspace(0, np.ptp(ends, axis=1).sum() / unit, 2001)
    given: dict[Node, np.ndarray] = {equation.points: totals} if equation.points else {}
    if equation.points is None:
        constant = _intercept(equation, slopes, spreads)
        given[equation.linear] = constant + ends[:, 0].sum() + unit * totals
    outcomes = list(_outcome_rulers(equation, totals, given))
    if len(rulers) + len(outcomes) > _MOST_RULERS:
        raise DataError(
            f"This nomogram would need {len(rulers) + len(outcomes)} lines, and {_MOST_RULERS} can "
            "be read. Select fewer variables, or use to_calculator."
        )
    return plot_nomogram(rulers, outcomes, totals[-1])


def _shares(equation: Equation, slopes: np.ndarray) -> dict[tuple[str, ...], Node]:
    """The linear predictor in parts, of one column or two. A column joins its first pair."""
    terms = [(b, x) for b, x in zip(slopes, equation.terms, strict=True) if not x.block.is_flag]
    keys = list(dict.fromkeys(tuple(sorted(term.block.sources)) for _, term in terms))
    if wide := [key for key in keys if len(key) > 2]:
        raise DataError(
            f"A nomogram cannot show {listing(wide[0])} in one term. Use to_calculator."
        )
    if not keys:
        raise DataError("A nomogram needs a predictor with values, not only missing-value flags.")
    parts: dict[tuple[str, ...], list[tuple[float, Node]]] = {}
    for slope, term in terms:
        own = set(term.block.sources)
        home = max((key for key in keys if own <= set(key)), key=len)
        parts.setdefault(home, []).append((slope, term.value))
    return {key: weighted(own) for key, own in parts.items()}


def _intercept(equation: Equation, slopes: np.ndarray, spreads: Mapping[str, Spread]) -> float:
    """What the linear predictor holds besides its terms."""
    assert equation.linear is not None
    given: dict[Node, float] = {
        x: spreads[x.name].reference for x in equation.fields if x.name in spreads
    }
    terms = weighted(zip(slopes, (term.value for term in equation.terms), strict=True))
    return float(evaluate(equation.linear, given) - evaluate(terms, given))


def _rulers(
    equation: Equation, names: tuple[str, ...], share: Node, spreads: Mapping[str, Spread]
) -> Iterator[Ruler]:
    """A pair has rulers of one column, at each level or at a few values of the other."""
    fields = [field for field in equation.fields if field.name in names]
    field, *others = sorted(fields, key=lambda x: -len(x.choices or range(1000)))
    name = display(field.name, equation.labels)
    if not others:
        yield from _column_rulers(name, field, share, {})
    for other in others:
        values = other.choices or {x: f"{x:g}" for x in _round_values(other, spreads[other.name])}
        for value, text in values.items():
            title = f"{name}, if {display(other.name, equation.labels)} = {text}"
            yield from _column_rulers(title, field, share, {other: float(value)})


def _round_values(field: Field, spread: Spread) -> list[float]:
    """The ends of the usual range and the median, in two digits of that range."""
    low, high = field.usual or (0, 1)
    decimals = 1 - int(np.floor(np.log10(high - low)))
    inside = np.ceil(low * 10.0**decimals), np.floor(high * 10.0**decimals)
    return sorted(
        {inside[0] / 10.0**decimals, round(spread.reference, decimals), inside[1] / 10.0**decimals}
    )


def _column_rulers(
    name: str, field: Field, share: Node, given: dict[Node, float]
) -> Iterator[Ruler]:
    def at(values: np.ndarray) -> np.ndarray:
        return evaluate(share, {**given, field: values}) + 0 * values

    if (choices := field.choices) is not None:
        yield Ruler.of(
            name, at(np.array(list(choices), float)), list(choices.values()), keeps_all=True
        )
        return
    assert field.usual is not None
    low, high = field.usual
    ticks, coarse = _ticks(low, high)
    grid = np.sort(ticks)
    slopes = np.diff(at(grid))
    moving = np.flatnonzero(np.abs(slopes) > 1e-12)
    turns = moving[1:][np.diff(np.sign(slopes[moving])) != 0]
    # A curve that turns back gets a ruler for each stretch, as its values would overlap.
    for first, last in pairwise(grid[[0, *turns, -1]]):
        inner = ticks[(ticks > first) & (ticks < last)]
        values = np.array([first, last, *inner])
        title = f"{name}, {first:g} to {last:g}" if len(turns) else name
        yield Ruler(
            title,
            at(values),
            tuple(f"{value:g}" for value in values),
            values=values,
            n_round=2 + np.isin(inner, coarse).sum(),
        )


def _ticks(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Values to mark, the roundest first, and those of them that any ruler may show."""
    is_whole = not (low % 1 or high % 1)
    widest, coarse, *finer = (
        MaxNLocator(bins, steps=[1, 5, 10], integer=is_whole).tick_values(low, high)
        for bins in (6, 20, 60, 200)
    )
    # A skewed number's curve is steepest near zero.
    small = [x for x in _RATIOS if x >= (1 if is_whole else high / 1e4)]
    ticks = np.round(np.concatenate([widest, coarse, small, *finer]), 12) + 0.0
    inside = dict.fromkeys(ticks[(ticks >= low) & (ticks <= high)])
    return np.array(list(inside)), ticks[: len(widest) + len(coarse)]


def _card_rulers(equation: Equation) -> Iterator[Ruler]:
    fields = {field.name: field for field in equation.fields}
    for term in equation.terms:
        item, field = term.block.parts[0], fields[term.name]
        assert isinstance(item, Banded)
        bands = field.choices or {}
        if item.cuts is not None:
            bands = dict(zip([-1e300, *item.cuts], item.bands, strict=False))
        values = np.array(list(bands), float)
        points = evaluate(term.value, {field: values}) + 0 * values
        name = display(field.name, equation.labels)
        yield Ruler.of(name, points, list(bands.values()), keeps_all=True)


def _outcome_rulers(
    equation: Equation, totals: np.ndarray, given: dict[Node, np.ndarray]
) -> Iterator[Ruler]:
    main, *levels = equation.outputs
    lines: dict[str, Node] = {f"{main.name}, {text}": x for text, x in main.strata.items()}
    if levels:  # A level's own probability rises and falls, so show those of exceeding it.
        lines = {str(x.name): x for x in children(main.value) if isinstance(x, Named)}
    for name, node in (lines or {main.name: main.value}).items():
        values = evaluate(node, given) + 0 * totals
        known = np.flatnonzero(np.isfinite(values))
        order = known[np.argsort(values[known])]
        is_risk = main.is_probability or bool(levels)
        is_linear = node is equation.linear
        ticks = _RISKS if is_risk else _RATIOS
        if is_linear or (not is_risk and values.max() < 5 * values.min()):
            ticks = tuple(MaxNLocator(10).tick_values(values.min(), values.max()))
        low, high = values[order[[0, -1]]]
        inside = [x for x in ticks if low <= x <= high]
        texts = [f"{100 * x:g}%" if is_risk else f"{x:g}" for x in inside]
        if not is_risk or len(inside) < 2 or (low > min(_RISKS) and high < max(_RISKS)):
            decimals = max(0, 2 - int(np.floor(np.log10(high - low or 1))))
            inside += [low, high]
            texts += [_end_text(x, is_risk, is_linear, decimals) for x in (low, high)]
        title = f"{name} {display(equation.outcome, equation.labels)}" if is_linear else name
        places = np.interp(inside, values[order], totals[order])
        yield Ruler.of(title[0].upper() + title[1:], places, texts)


def _end_text(value: float, is_risk: bool, is_linear: bool, decimals: int) -> str:
    if is_risk:
        return f"{100 * value:.3g}%"
    return f"{value:.{decimals}f}" if is_linear else f"{value:.3g}"
