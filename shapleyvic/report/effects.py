"""The section on each variable's effect, and how the shapes were chosen."""

from functools import partial

from shapleyvic.data.encoder import Encoder
from shapleyvic.findings.protocol import Findings
from shapleyvic.labels import Labels, display_all
from shapleyvic.models.regression import Regression
from shapleyvic.report.blocks import Figure, Section


def effects_sections(result: Findings, regression: Regression, labels: Labels) -> list[Section]:
    """The plot of effects. A file of release 0.1.0 without rows lacks the ranges to draw."""
    if not regression.spreads:
        return []
    text = (
        "This is the model with all variables. "
        "Each panel shows how the prediction changes with one variable, against the reference "
        "named above it, with all else held fixed. It shows association, not what changing the "
        "variable would do."
    )
    if pairs := regression.encoder.pairs:
        text += (
            f" In a pair ({display_all(pairs, labels)}), each column's effect depends on the "
            "other, and a column's own panel holds its partner at the reference."
        )
    caption = "The best model's effects, in a band that holds 95% of the near-optimal models."
    figure = Figure("shapes", caption, partial(result.plot_effects, labels=labels))
    return [Section("Effects", [text, figure])]


def shape_methods(encoder: Encoder, labels: Labels) -> list[str]:
    """The sentences of a methods paragraph on curves, pairs and directions."""
    shaping, sentences = encoder.shaping, []
    if shaping.shapes != "linear":
        sentences.append(
            "A number entered as a straight line, unless a natural cubic spline lowered the "
            "deviance by over 7 for each further coefficient, or a logarithm by half as much."
        )
        sentences.append(_chosen_forms(encoder, labels))
    if encoder.curves:
        sentences.append(
            "A spline could also be added, or given more knots, where another predictor followed "
            "its curvature and would otherwise have been credited with it."
        )
    for name, step in encoder.steps.items():
        sentences.append(
            f"The effect of {display_all([name], labels)} was allowed a step at {step:.12g}, the "
            "value at which another predictor changed abruptly."
        )
    if shaping.shapes == "auto":
        sentences.append(
            "Interactions of two columns were added by the same rule, with a further penalty for "
            f"the number of candidates; this added {display_all(encoder.pairs, labels)}."
        )
    if shaping.monotone:
        sentences.append(
            f"The effect of {display_all(shaping.monotone, labels)} was held to a direction that "
            "we specified, with a monotone piecewise linear function in place of any spline."
        )
    if encoder.curves or encoder.pairs:
        sentences.append(
            "The p-values of these shapes were adjusted for their selection. Where one was then "
            "0.05 or more, its confidence limits were extended to reach no effect."
        )
    return sentences


def _chosen_forms(encoder: Encoder, labels: Labels) -> str:
    """Which numbers left the straight line, and for what."""
    by_form: dict[str, list[str]] = {}
    for name, state in encoder.curve_states.items():
        if name in encoder.shaping.monotone:
            continue
        has_bends, is_skewed = len(state["knots"]) > 2, "origin" in state
        if has_bends:
            form = "a spline of a shifted logarithm" if is_skewed else "a spline"
        else:
            form = "a shifted logarithm" if is_skewed else "a line"
        if "spike" in state:
            form += " with a separate level at one end"
        by_form.setdefault(form + " with a step" * ("step" in state), []).append(name)
    chosen = [f"{form} for {display_all(names, labels)}" for form, names in by_form.items()]
    return f"We used {'; '.join(chosen)}." if chosen else "No curve was chosen."
