"""The section on fairness."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from shapleyvic.errors import DataError
from shapleyvic.labels import Labels, display, display_all, label_rows
from shapleyvic.metrics.tables import interval_text, with_interval_text
from shapleyvic.report.blocks import Block, Figure, Section, Table, count, note_items, titled
from shapleyvic.report.design import DESIGN_BASED
from shapleyvic.report.methods import Citations
from shapleyvic.report.studies import FairnessStudy, FairSearch, GroupAudit

SPLIT_METHODS = (
    "We split the patients at random, by outcome, into a half for fitting, a quarter for "
    "validation and a quarter for testing."
)


def fairness_section(parts: Sequence[FairnessStudy], labels: Labels) -> Section:
    """The outputs of `sv.fairness.check`, `audit` and `search`, in the order given."""
    blocks: list[Block] = []
    for part in parts:
        if isinstance(part, GroupAudit):
            blocks += _audit(part, labels)
        elif isinstance(part, FairSearch):
            blocks += _search(part, labels)
        elif isinstance(part, pd.DataFrame) and "proxy_score" in part:
            blocks += _check(part, labels)
        else:
            raise DataError(
                "fairness takes what sv.fairness.check, audit or search returns, or a list of them."
            )
    return Section("Fairness", blocks)


def fairness_methods(parts: Sequence[FairnessStudy], cite: Citations) -> str:
    """What was done about fairness, in the words of a paper."""
    sentences = []
    if any(isinstance(part, pd.DataFrame) for part in parts):
        sentences.append(
            "For each sensitive variable we refitted the model without it, and measured by "
            "cross-validation how well the other variables predicted it."
        )
    if audits := [part for part in parts if isinstance(part, GroupAudit)]:
        kinds = dict.fromkeys("exact" if audit.is_simple else DESIGN_BASED for audit in audits)
        sentences.append(
            "We measured discrimination, error rates and calibration in each sensitive group, with "
            "Newcombe's intervals for the largest differences. Intervals for rates were "
            f"{' or, in another audit, '.join(kinds)}."
        )
    if any(isinstance(part, FairSearch) for part in parts):
        sentences.append(
            f"Following FAIM {cite('faim')}, we chose the near-optimal model with the smallest "
            "gaps between groups in a validation set, and evaluated it in a separate test set."
        )
    if any(isinstance(part, FairSearch) and not part.models["eligible"].all() for part in parts):
        sentences.append(
            "Unlike FAIM, we passed over models that reversed the effect of a sensitive variable."
        )
    return " ".join(sentences)


def _check(table: pd.DataFrame, labels: Labels) -> list[Block]:
    scores = zip(table["proxy_metric"], table["proxy_score"], strict=True)
    shown = pd.DataFrame(
        {
            "In the model": table["in_model"].map({True: "yes", False: "no"}),
            "Extra loss without it": (table["loss_ratio"] - 1).map("{:z.2%}".format),
            "Still near-optimal": table["near_optimal"].map({True: "yes", False: "no"}),
            "Predicted by the rest": [
                "-" if pd.isna(score) else f"{'AUC' if metric == 'auc' else 'R²'} {score:z.2f}"
                for metric, score in scores
            ],
            "Best proxies": [display(names, labels) or "-" for names in table["proxies"]],
        }
    )
    caption = (
        "The cost of dropping each sensitive variable, and how well other variables stand in for "
        "it. An AUC of 0.5, or an R² of 0, means that they do not."
    )
    return [Table("sensitive", caption, label_rows(shown, labels), label_rows(table, labels))]


def _audit(audit: GroupAudit, labels: Labels) -> list[Block]:
    gaps = audit.gaps.dropna(subset="gap")
    attributes = gaps[gaps["lower"] > 0].index.unique("attribute")
    verdict = (
        "No gap between groups has an interval above zero, which does not show that they fare "
        "alike: read the upper limits."
    )
    if len(attributes):
        verdict = f"Some gaps by {display_all(attributes, labels)} have an interval above zero."
    shown = pd.DataFrame(
        {
            "Gap": list(map(interval_text, *(audit.gaps[k] for k in ("gap", "lower", "upper")))),
            "Highest": audit.gaps["highest"].fillna("-"),
            "Lowest": audit.gaps["lowest"].fillna("-"),
        }
    )
    groups = audit.table(labels)
    metrics = [name for name in groups.columns if f"{name}_lower" in audit.groups]
    groups["flag"] = groups["flag"].str.replace("_", " ")
    return [
        f"Patients with a score of {audit.threshold:.3g} or more were called positive. {verdict}",
        Table(
            "groups",
            "Discrimination and errors in each group, with 95% intervals.",
            groups[["size", "events", *metrics[:3]]].rename(columns=titled),
            label_rows(audit.groups, labels),
        ),
        Table(
            "group_calibration",
            "Positive calls and calibration in each group, with 95% intervals. A flagged group "
            "does not count towards those gaps.",
            groups[[*metrics[3:], "flag"]].rename(columns=titled),
            label_rows(audit.groups.loc[:, metrics[3] :], labels),
        ),
        Figure(
            "groups",
            "The share of events that the model finds, in each group.",
            partial(audit.plot, "tpr", labels=labels),
        ),
        Table(
            "gaps",
            "The largest difference between groups, with its 95% interval.",
            label_rows(shown.rename(index=titled, level="metric"), labels),
            label_rows(audit.gaps, labels),
        ),
        *note_items(audit.notes, labels),
    ]


def _search(search: FairSearch, labels: Labels) -> list[Block]:
    fairest, summary = search.fairest, search.summary()
    lacks = f"does without {display_all(fairest.without, labels)} and " if fairest.without else ""
    shown = summary.iloc[:, :2].map("{:z.3f}".format).join(with_interval_text(summary)["change"])
    return [
        f"Of {count(len(search.models), 'near-optimal model')}, the fairest on the validation rows "
        f"{lacks}has {fairest.loss_ratio - 1:.1%} more training loss than the best-fitting one.",
        Table(
            "fairest",
            "The best-fitting and the fairest model on the test rows, and the change with its 95% "
            "interval. A smaller gap is fairer.",
            shown.rename(columns={"optimum": "best-fitting"}).rename(index=titled, columns=titled),
            summary,
        ),
        Figure(
            "tradeoff",
            "Each near-optimal model's loss against its gap between groups.",
            partial(search.plot, labels=labels),
        ),
        *note_items(search.notes, labels),
    ]
