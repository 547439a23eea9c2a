"""A study's finding, plot and table, as HTML."""

import math
from collections.abc import Sequence
from typing import Any

from shiny import ui

import shapleyvic as sv
from shapleyvic.app import widgets as w
from shapleyvic.app import wording
from shapleyvic.app.fields import as_text
from shapleyvic.app.study import Study

PLOTS = {
    "bars": "importance",
    "effects": "each variable's effect",
    "violins": "importance in each model",
    "ranks": "ranks",
    "losses": "the models' losses",
}


def plot(study: Study, name: str) -> ui.Tag:
    """Draws it, so call it in a job."""
    labelled = {} if name == "losses" else {"labels": study.labels}
    return w.image(getattr(study.result, f"plot_{name}")(**labelled), f"Plot of {PLOTS[name]}")


def history(studies: Sequence[Study], shown: Study | None) -> ui.TagChild:
    if shown is None or len(studies) < 2:
        return None
    options = {
        str(at): f"{at + 1}. {study.title}, {len(study.result.values.columns)} variables, "
        f"ε {as_text(study.epsilon)}" + "".join(f", {name}" for name in study.parts)
        for at, study in enumerate(studies)
    }
    chooser = w.choice("analysis", options, str(studies.index(shown)))
    return w.form("analyses", w.field("Your analyses, each with its parts", chooser), live=True)


def heading(study: Study, is_current: bool) -> ui.Tag:
    lines = study.result.describe()
    outcome = next(at for at, line in enumerate(lines) if line.startswith("Outcome: "))
    details = " ".join(f"{line.removesuffix('.')}." for line in lines[outcome + 1 :])
    warnings = lines[:outcome]
    for name, omitted in study.settings.omitted.items():
        label = study.labels.get(name, name)
        details += f" Rows whose {label} is {' or '.join(omitted)} were left out."
    if study.table is None and study.regression.family.gives_risk:
        details += " To use it for a patient, choose its table under Data, then this file again."
    elif not (is_current or study.saved_as):
        warnings.append(
            "The table or the settings under Data have changed since this analysis. Run it again "
            "to use them."
        )
    return ui.div(ui.h2(f"Outcome: {study.title}"), *map(w.warning, warnings), w.hint(details))


def finding(study: Study) -> ui.Tag:
    *main, small_print = map(str, sv.report.finding(study.result, study.labels))
    return ui.div(*map(ui.p, main), w.hint(small_print), class_="reply")


def summary(study: Study) -> ui.TagList:
    result, table = study.result, study.result.summary()
    decimals = max(0, 2 - math.floor(math.log10(table["importance"].abs().max() or 1)))

    def interval(lower: float, upper: float) -> str:
        return "" if math.isnan(lower) else f"{lower:z.{decimals}f} to {upper:z.{decimals}f}"

    verdicts = table.fillna({"verdict": "not significant"}).iterrows()
    rows = [
        [
            label,
            "<1%" if 0 < row["share"] <= 0.005 else f"{row['share']:.0%}",
            row["verdict"] + (", borderline" if name in result.borderline else ""),
            _why(row),
            f"{row['importance']:z.{decimals}f}",
            interval(row["ci_lower"], row["ci_upper"]),
            interval(row["lower"], row["upper"]),
        ]
        for label, (name, row) in zip(result.summary(study.labels).index, verdicts, strict=True)
    ]
    head = ["Variable", "Share", "Verdict", "Why", "Importance", "95% CI", "Range over models"]
    notes = (*study.left_out, *result.notes)
    return ui.TagList(
        w.table(head, rows),
        w.notes(line[0].upper() + line[1:] for line in result.legend(study.labels)),
        ui.h2("Notes on the data") if notes else None,
        wording.notes(notes, study.labels),
    )


def _why(row: Any) -> str:
    """The two facts that a verdict rests on."""
    helps = f"helps in {math.floor(100 * row['share_positive'])}% of models"
    if math.isnan(p_value := row["p_value"]):
        return helps
    return f"{helps}; " + ("p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}")
