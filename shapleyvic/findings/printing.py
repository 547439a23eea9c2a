"""A result as text for a terminal and as HTML for a notebook."""

from html import escape

import numpy as np
import pandas as pd

from shapleyvic.data.sampling_plan import SamplingPlan
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.ensembles.estimator_set import Learned
from shapleyvic.findings.protocol import ALPHA, Findings, Measurement
from shapleyvic.findings.statements import (
    FEWEST_FOR_INTERVAL,
    kept_models,
    near_optimal_set,
    no_better_than_none,
)
from shapleyvic.findings.verdicts import (
    IMPORTANT,
    LEARNER_MEANINGS,
    MEANINGS,
    NO_EVIDENCE,
    share_texts,
    verdict_texts,
)
from shapleyvic.labels import Labels, display_all
from shapleyvic.metrics.tables import p_text
from shapleyvic.models.regression import Regression

CONFIDENCE, RANGE = "95% CI", "range over models"
MANY_TESTS = 100  # With more variables, over five would pass at 5% by chance.
MOST_SHOWN = 30  # of those, in print and in plots


def heading(result: Findings) -> list[str]:
    """Any warning about the whole model; then the outcome, rows, method, seed and models."""
    if result.learner is not None and result.measurement is not None:
        lines = _learner_lines(result.learner, result.measurement)
    elif result.models is not None:
        lines = _regression_lines(result, result.models)
    else:
        return [f"{_method(result)}, with values computed elsewhere"]
    return [line for line in (no_better_than_none(result), *lines) if line]


def _regression_lines(result: Findings, ensemble: Ensemble) -> list[str | None]:
    regression, settings, method = ensemble.regression, ensemble.settings, _method(result)
    rows = f"Rows: fitted on {_rows(regression, regression.encoder.plan)}"
    if ensemble.supplied:
        method += " (supplied)"
    elif settings.criterion == "loss":
        method += ", epsilon " + ("auto" if settings.epsilon == "auto" else f"{settings.epsilon:g}")
    else:
        method += f", criterion {settings.criterion}"
    if measured := result.measurement:
        rows += ", explained on "
        rows += f"{measured.n_rows:,} others" if measured.held_out else "the same"
        method += f", seed {settings.seed}"
        if measured.seed != settings.seed:
            method += f" (explained with {measured.seed})"
        method += f", {_precision(measured)}"
    return [f"Outcome: {regression.outcome.describe()}", rows, method, near_optimal_set(ensemble)]


def _learner_lines(learner: Learned, measured: Measurement) -> list[str | None]:
    n_models = len(learner.loss_ratio)
    rows = f"Rows: explained on {_rows(learner, learner.recipe.plan)}"
    models = f"{n_models:,} supplied model{'s' * (n_models > 1)}"
    if learner.n_folds:
        rows += ", each by refits that have not seen it"
        models = f"{n_models:,} refits in {learner.n_folds} folds"
    method = f"Method: {learner.name}, {models}, seed {measured.seed}, {_precision(measured)}"
    return [f"Outcome: {learner.recipe.outcome.describe()}", rows, method, kept_models(learner)]


def _method(result: Findings) -> str:
    return f"Method: {result.method}, {len(result.values):,} models"


def _rows(model: Regression | Learned, plan: SamplingPlan) -> str:
    text = f"{model.n_rows:,}"
    if plan.cluster:
        text += f" from {model.n_units:,} {plan.unit}s"
    if model.n_events is not None:
        text += f" ({model.n_events:,} events)"
    return f"{text}, weighted by {plan.weights}" if plan.weights else text


def _precision(measured: Measurement) -> str:
    return f"Monte Carlo error {measured.error:.2%}" if measured.error else "exact values"


def importance_texts(values: pd.DataFrame) -> pd.DataFrame:
    """Importances as text, with the decimals that give the first column's largest three digits."""
    largest = values.iloc[:, 0].abs().max()
    decimals = int(np.clip(2 - np.floor(np.log10(largest or 1)), 0, 12))
    return values.map(lambda x: f"{x:z.{decimals}f}")


def readable_table(result: Findings) -> pd.DataFrame:
    """The summary as text: share and verdict first, and no column that is unknown."""
    summary = result.summary()
    text = importance_texts(summary[["importance", "lower", "upper", "ci_lower", "ci_upper"]])
    table = pd.DataFrame(
        {
            "share": share_texts(summary),
            "verdict": verdict_texts(summary, result.borderline),
            "importance": text["importance"],
        }
    )
    if summary["ci_lower"].notna().any():
        table[CONFIDENCE] = "(" + text["ci_lower"] + " to " + text["ci_upper"] + ")"
    if result.learner is None or len(result.values) > 1:
        table[RANGE] = text["lower"] + " to " + text["upper"]
    if len(summary) > MANY_TESTS and summary["q_value"].notna().any():
        table.insert(0, "q", summary["q_value"].map(p_text))
    if summary["p_value"].notna().any():
        table["p"] = summary["p_value"].map(p_text)
    return table.rename_axis(None)


def legend(result: Findings, labels: Labels = None) -> list[str]:
    """What the verdicts in the table mean, and then its intervals."""
    summary = result.summary()
    given = set(summary["verdict"].dropna())
    meanings = MEANINGS if result.learner is None else LEARNER_MEANINGS
    lines = [f"{name}: {meaning}." for name, meaning in meanings.items() if name in given]
    lines += _seeming_conflicts(summary)
    if result.cancelling:
        sets = "; ".join(display_all(names, labels) for names in result.cancelling)
        lines.append(
            "share: net of what cancels between variables that nearly repeat one another "
            f"({sets}). Read them together, or analyse them as a group."
        )
    if summary["ci_lower"].notna().any():
        lines.append(
            f"{CONFIDENCE}: the confidence interval, for patients like these. This is the one to "
            "quote."
        )
    if len(summary) > MANY_TESTS and summary["q_value"].notna().any():
        found = (summary["significant"] & (summary["q_value"] < ALPHA)).sum()
        lines.insert(
            0,
            f"q: read this first. Of {len(summary):,} variables, up to {ALPHA * len(summary):,.0f} "
            f"could reach p < 0.05 by chance; {found} are important with q < 0.05.",
        )
    if result.learner is not None and (n_models := len(result.values)) < FEWEST_FOR_INTERVAL:
        few = f"{RANGE}: of these {n_models} only, which are too few for a 95% interval."
        return [*lines, few] if n_models > 1 else lines
    return [*lines, f"{RANGE}: holds 95% of the near-optimal models, on these patients only."]


def _seeming_conflicts(summary: pd.DataFrame) -> list[str]:
    """How to read a verdict beside a confidence interval that seems to say otherwise."""
    lower, is_unproven = summary["ci_lower"], summary["verdict"] == NO_EVIDENCE
    readings = {
        f"{IMPORTANT}, yet a {CONFIDENCE} that includes 0: it adds to what the other variables "
        "say, but the size of its own part is uncertain.": summary["significant"] & (lower <= 0),
        f"{NO_EVIDENCE}, yet a {CONFIDENCE} above 0: it shares in the gain, but is not shown "
        "to add to what the other variables say.": is_unproven & (lower > 0),
        f"{NO_EVIDENCE}, with a {CONFIDENCE} from exactly 0: it was extended to 0 because p is "
        "0.05 or more. The share may be chance, or borrowed from related variables.": (
            is_unproven & (lower == 0) & (summary["importance"] > 0)
        ),
    }
    return [text for text, applies in readings.items() if applies.any()]


def footing(result: Findings) -> list[str]:
    """How to read the table."""
    lines = legend(result)
    if result.borderline:
        lines.append(
            f"? Borderline ({', '.join(result.borderline)}): the range ends within its Monte "
            "Carlo error of zero. More models may settle it."
        )
    if result.notes:
        lines.append(f"Notes on the data: {len(result.notes)}, in .notes.")
    return lines


def printed_table(result: Findings) -> pd.DataFrame:
    """The readable table; of very many variables, only those with the least q."""
    table = readable_table(result)
    if "q" not in table:
        return table
    least = result.summary()["q_value"].sort_values(kind="stable").index[:MOST_SHOWN]
    rest = f"({len(table) - len(least):,} more)"
    return table.reindex([*least, rest], fill_value="")


def as_text(result: Findings) -> str:
    """For a terminal."""
    table = printed_table(result).to_string()
    return "\n".join([*heading(result), "", table, "", *footing(result)])


def as_html(result: Findings) -> str:
    """For a notebook."""
    top, bottom = ("<br>".join(map(escape, lines(result))) for lines in (heading, footing))
    return f"<p>{top}</p>{printed_table(result).to_html(border=0)}<p>{bottom}</p>"
