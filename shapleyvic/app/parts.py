"""The further analyses of a study. Each gives its value, its line of the script, and its HTML."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shiny import ui

import shapleyvic as sv
from shapleyvic.app import widgets as w
from shapleyvic.app import wording
from shapleyvic.app.fields import Form, first, whole_number
from shapleyvic.app.study import Part, Study
from shapleyvic.app.tables import spelt

_LEARNERS = {"boosting": "boosted trees", "forest": "random forest", "elastic-net": "elastic net"}
_SUBJECTS = {"": "the whole model", "selection": "the selection", "card": "the score card"}
_REGRESSION_ONLY = ("method", "epsilon", "n_models", "shapes")
_ANALYSED_ROWS = "data.iloc[result.ensemble.regression.training()[1].sample.positions]"


def selection(study: Study, _: Form) -> Part:
    sensitive = list(study.sensitive)
    chosen = sv.select(study.result, sensitive=sensitive, quiet=True)
    return _reported(study, "selection", chosen, f"sv.select(result, sensitive={sensitive!r})")


def card(study: Study, form: Form) -> Part:
    keywords: dict[str, Any] = {"exclude": [x for x in study.sensitive if x in study.columns]}
    if size := first(form, "size").strip():
        keywords["variables"] = whole_number(size, "The number of variables")
    made = sv.score_card(study.result, **keywords, quiet=True)
    return _reported(study, "card", made, _call("sv.score_card", ["result"], keywords))


def validation(study: Study, form: Form) -> Part:
    model, source = study.result, "result"
    if subject := first(form, "subject"):
        if subject not in study.parts:
            raise sv.DataError(f"Make {_SUBJECTS[subject]} first, under its own tab.")
        model, source = study.parts[subject].value, study.parts[subject].source
    keywords = {"repeats": _samples(form), **study.by_horizon}
    checked = sv.validate(model, **keywords, quiet=True)
    return _reported(study, "validation", checked, _call("sv.validate", [source], keywords))


def learner(study: Study, form: Form) -> Part:
    keywords = {k: v for k, v in study.keywords.items() if k not in _REGRESSION_ONLY}
    keywords["model"] = first(form, "model")
    learnt = sv.analyze(study.data, **keywords, quiet=True)
    compared = sv.compare_learner(study.result, learnt)
    html = ui.TagList(
        *map(ui.p, compared.describe()),
        w.image(compared.plot(labels=study.labels), "Each variable's importance in both models"),
        wording.notes(compared.notes, study.labels),
    )
    source = f"sv.compare_learner(result, {_call('sv.analyze', ['data'], keywords)})"
    return Part(compared, source, str(html), in_report=False)


def fairness(study: Study, _: Form) -> Part:
    if not (sensitive := list(study.sensitive)):
        raise sv.DataError("Tick a sensitive column under Data.")
    values: list[Any] = [sv.fairness.check(study.result, sensitive)]
    calls = [f"sv.fairness.check(result, {sensitive!r})"]
    if study.gives_risks:
        rows, source = study.data, "data"
        if study.keywords.get("missing") == "drop":
            frame, design = study.regression.training()
            rows, source = frame.iloc[design.sample.positions], _ANALYSED_ROWS
        by = study.by_horizon
        values.append(sv.fairness.audit(study.result, rows, sensitive, **by, quiet=True))
        calls.append(_call("sv.fairness.audit", ["result", source, repr(sensitive)], by))
    return _reported(study, "fairness", values, f"[{', '.join(calls)}]")


def stability(study: Study, form: Form) -> Part:
    keywords: dict[str, Any] = {"repeats": _samples(form), "sensitive": list(study.sensitive)}
    resampled = sv.simulation.bootstrap(study.result, **keywords, quiet=True)
    source = _call("sv.simulation.bootstrap", ["result"], keywords)
    return _reported(study, "stability", resampled, source)


@dataclass(frozen=True)
class Kind:
    """A tab of the Results page."""

    title: str
    about: str
    run: Callable[[Study, Form], Part]
    fields: tuple[ui.Tag, ...] = ()


KINDS = {
    "selection": Kind(
        "Selection",
        "Drops the variables that are not significant, then selects a small model.",
        selection,
    ),
    "card": Kind(
        "Score card",
        "Whole points that can be added up by hand. Sensitive columns stay off the card.",
        card,
        (w.field("Variables", w.text("size", placeholder="as few as will do", size=14)),),
    ),
    "validation": Kind(
        "Validation",
        "Estimates how well a model will predict for new patients, by making it again on "
        "resamples of these.",
        validation,
        (
            w.field("Model", w.choice("subject", _SUBJECTS)),
            w.field("Resamples", w.text("repeats", "200", size=5)),
        ),
    ),
    "learner": Kind(
        "Learner",
        "Asks whether machine learning predicts better, and whether it needs the same variables.",
        learner,
        (w.field("Kind of learner", w.choice("model", _LEARNERS)),),
    ),
    "fairness": Kind(
        "Fairness",
        "Asks whether the model needs the sensitive columns and, if it gives risks, whether it "
        "treats their groups alike.",
        fairness,
    ),
    "stability": Kind(
        "Stability",
        "Repeats the analysis on bootstrap samples of the patients.",
        stability,
        (w.field("Samples", w.text("repeats", "100", size=5)),),
    ),
}


def _reported(study: Study, name: str, value: Any, source: str) -> Part:
    options = {name: value, "labels": study.labels, **study.by_horizon}
    html = sv.report.render_section(study.result, **options)
    return Part(value, source, wording.section(html))


def _call(function: str, arguments: list[str], keywords: dict[str, Any]) -> str:
    return f"{function}({', '.join([*arguments, *spelt(keywords)])})"


def _samples(form: Form) -> int:
    return whole_number(first(form, "repeats"), "The number of samples")
