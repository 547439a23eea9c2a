"""Which sections a report has, in the order of TRIPOD+AI."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from shapleyvic.data.columns import TableLike
from shapleyvic.errors import DataError, unknown_name
from shapleyvic.findings.protocol import Findings
from shapleyvic.labels import Labels
from shapleyvic.report import importance
from shapleyvic.report.blocks import Block, Section
from shapleyvic.report.card import card_methods, card_section
from shapleyvic.report.checklist import checklist
from shapleyvic.report.effects import effects_sections
from shapleyvic.report.equation import equation_section
from shapleyvic.report.fairness import SPLIT_METHODS, fairness_methods, fairness_section
from shapleyvic.report.learners import learner_cohort
from shapleyvic.report.methods import Citations, importance_methods, methods
from shapleyvic.report.selection import (
    comparison_methods,
    comparison_section,
    selection_finding,
    selection_methods,
    selection_section,
)
from shapleyvic.report.settings import settings
from shapleyvic.report.stability import stability_methods, stability_section
from shapleyvic.report.studies import (
    ComparedModels,
    FairnessStudy,
    PointsScore,
    SelectedModel,
    StabilityStudy,
)
from shapleyvic.report.validation import (
    ValidatedModel,
    validation_finding,
    validation_methods,
    validation_section,
)


class Options(TypedDict, total=False):
    """What a report may hold beyond the result; `write_report` explains each."""

    labels: Labels
    data: TableLike | None
    selection: SelectedModel | None
    card: PointsScore | None
    horizon: float | None
    validation: ValidatedModel | Sequence[ValidatedModel | None] | None
    comparison: ComparedModels | None
    fairness: FairnessStudy | Sequence[FairnessStudy | None] | None
    split: Mapping[str, object] | None
    stability: StabilityStudy | Sequence[StabilityStudy | None] | None


@dataclass(frozen=True)
class Contents:
    """The opening paragraphs, and the sections."""

    finding: list[Block]
    sections: list[Section]


def gather(result: Findings, **options: Unpack[Options]) -> Contents:
    """Everything that the report says. Nothing is drawn yet."""
    _check(result, Findings, "A report starts from what sv.analyze returns.")
    labels, cite = options.get("labels"), Citations()
    if labels is not None:
        _check(labels, Mapping, "labels must be a dict, such as sv.read_labels returns.")
    paragraph = importance_methods(result, labels, cite)
    if (split := options.get("split")) is not None:
        _check(split, Mapping, "split takes the keywords that sv.fairness.split got, as a dict.")
        paragraph = f"{SPLIT_METHODS} {paragraph}"
    further = further_studies(result, cite, **options)
    sections = [methods([paragraph, *(text for _, text in further)], cite)]
    if result.models is not None:
        regression = result.models.regression
        sections.append(importance.cohort(result, regression, options.get("data"), labels))
    if result.learner is not None:
        rows = options.get("data") if result.rows is None else result.rows
        sections.append(learner_cohort(result.learner, rows, labels))
    sections += [importance.notes(result, labels), importance.importance(result, labels)]
    if result.models is not None:
        sections += effects_sections(result, result.models.regression, labels)
    selection, card = options.get("selection"), options.get("card")
    studies = [section for section, _ in further]
    if selection is not None:  # whose section is the first
        is_rare = bool(selection.rare_terms)
        studies.insert(
            1, equation_section(selection.regression, _horizon(options), labels, is_rare)
        )
    elif result.models is not None:
        sections.append(equation_section(result.models.regression, _horizon(options), labels))
    sections += studies
    sections.append(checklist([name for name, given in options.items() if _given_parts(given)]))
    sections.append(settings(result, selection, card, split))
    finding = importance.finding(result, labels)
    if selection is not None:
        finding.append(selection_finding(selection, result, labels))
    finding += [validation_finding(x, labels) for x in _given_parts(options.get("validation"))]
    return Contents(finding, sections)


def further_studies(
    result: Findings, cite: Citations, **options: Unpack[Options]
) -> list[tuple[Section, str]]:
    """The section and the methods paragraph of each study that is given beside the result."""
    for name in options.keys() - Options.__annotations__.keys():
        raise unknown_name(name, Options.__annotations__, "keyword")
    labels, studies = options.get("labels"), []
    if (selection := options.get("selection")) is not None:
        _check(selection, SelectedModel, "selection takes what sv.select or sv.backward returns.")
        section = selection_section(selection, result, labels)
        studies.append((section, selection_methods(selection, labels, cite)))
    if (card := options.get("card")) is not None:
        _check(card, PointsScore, "card takes what sv.score_card returns.")
        section = card_section(card, _horizon(options), result.notes, labels)
        studies.append((section, card_methods(card, labels)))
    for check in _given_parts(options.get("validation")):
        _check(check, ValidatedModel, "validation takes what sv.validate returns, or a list.")
        studies.append((validation_section(check, labels), validation_methods(check, labels, cite)))
    if (comparison := options.get("comparison")) is not None:
        _check(comparison, ComparedModels, "comparison takes what sv.compare returns.")
        studies.append((comparison_section(comparison, labels), comparison_methods(comparison)))
    if parts := _given_parts(options.get("fairness")):
        studies.append((fairness_section(parts, labels), fairness_methods(parts, cite)))
    if parts := _given_parts(options.get("stability")):
        studies.append((stability_section(parts, labels), stability_methods(parts)))
    return studies


def _horizon(options: Options) -> float | None:
    """The time by which risks are shown: the one given, or else that at which they were judged."""
    judged = _given_parts(options.get("validation")) + _given_parts(options.get("comparison"))
    times = [options.get("horizon"), *(getattr(study, "horizon", None) for study in judged)]
    return next((time for time in times if time is not None), None)


def _check(given: object, kind: type, message: str) -> None:
    if not isinstance(given, kind):
        raise DataError(message)


def _given_parts(given: object) -> list[Any]:
    parts = given if isinstance(given, list | tuple) else [given]
    return [part for part in parts if part is not None]
