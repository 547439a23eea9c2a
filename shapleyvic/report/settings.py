"""The call and the versions that repeat a run. Names here are the columns' own, never labels."""

import keyword
import platform
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version

from shapleyvic import __version__
from shapleyvic.data.blocks import Part
from shapleyvic.data.encoder import Encoder
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sampling_plan import SamplingPlan
from shapleyvic.ensembles.estimator_set import Learned
from shapleyvic.findings.protocol import Findings, Measurement
from shapleyvic.labels import display_all
from shapleyvic.models.learners import LEARNERS
from shapleyvic.models.shapes.choosing import as_lines
from shapleyvic.report.blocks import Block, Code, Section
from shapleyvic.report.studies import PointsScore, SelectedModel

_CALLS = {"Select": "select", "Backward": "backward", "Card": "score_card"}
_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn")


def settings(
    result: Findings,
    selection: SelectedModel | None,
    card: PointsScore | None,
    split: Mapping[str, object] | None,
) -> Section:
    """The call, where the values were computed here, and the versions."""
    versions = {"shapleyvic": __version__, "Python": platform.python_version()}
    versions |= {library: version(library) for library in _LIBRARIES}
    blocks: list[Block] = []
    if call := repeating_call(result, "data" if split is None else "train"):
        calls = [call, *_later_calls(result, selection, card)]
        if split is not None:
            calls.insert(0, _call("train, validation, test = sv.fairness.split", ["data"], split))
        blocks = ["With the same table as data, this repeats the analysis:", Code("\n".join(calls))]
    blocks.append(f"This report was written with {display_all(map(' '.join, versions.items()))}.")
    return Section("Settings and versions", blocks)


def repeating_call(result: Findings, table: str = "data") -> str | None:
    """Python that gives this result again, with every default spelled out."""
    if result.learner is not None and result.measurement is not None:
        return _learner_call(result.learner, result.measurement, table)
    if result.models is None or result.measurement is None:
        return None
    drawn, measured = result.models.settings, result.measurement
    roles = _roles(result.models.regression.encoder)
    explaining: dict[str, object] = {"tolerance": measured.tolerance}
    if result.method == "published":
        explaining["threshold"] = measured.threshold
    rows = ["explain_on=held_out_rows"] if measured.held_out else []
    if result.models.supplied:
        first = _call("ensemble = sv.Ensemble.from_coefficients", ["coefficients", table], roles)
    elif (drawn.method, drawn.seed) != (result.method, measured.seed):
        first = _call("ensemble = sv.sample_models", [table], roles | vars(drawn))
    else:
        return _call("result = sv.analyze", [table, *rows], roles | vars(drawn) | explaining)
    explaining |= {"method": result.method, "seed": measured.seed}
    return f"{first}\n{_call('result = sv.explain', ['ensemble', *rows], explaining)}"


def _later_calls(
    result: Findings, selection: SelectedModel | None, card: PointsScore | None
) -> list[str]:
    """The calls that made the selection and the card, if they started from this result's model."""
    if result.models is None:
        return []
    encoder, calls = result.models.regression.encoder, []
    made = {}  # the steps behind each name in the code
    for name, model in {"selection": selection, "card": card}.items():
        if model is None:
            continue
        recipe = model.regression.recipe
        steps = [step for step in recipe.steps if type(step).__name__ in _CALLS]
        source = "result" if len(steps) == 1 else "selection"
        made[name] = steps
        if (
            steps
            and [each.name for each in recipe.inputs] == [x.name for x in encoder.inputs]
            and recipe.shaping == encoder.shaping
            and steps[:-1] in ([], made.get("selection"))
            and recipe.steps[-1] is steps[-1]
        ):
            given = {key: x for key, x in vars(steps[-1]).items() if x not in (None, (), {})}
            calls.append(_call(f"{name} = sv.{_CALLS[type(steps[-1]).__name__]}", [source], given))
        else:
            break
    return calls


def _learner_call(learner: Learned, measured: Measurement, table: str) -> str:
    recipe = learner.recipe
    groups: dict[str, list[str]] = {}
    for block in recipe.blocks:
        groups.setdefault(block.variable, []).extend(block.sources)
    roles: dict[str, object] = {
        **_outcome_roles(recipe.outcome),
        "predictors": recipe.columns,
        "groups": {name: members for name, members in groups.items() if members != [name]},
        **_sampling_roles(recipe.weights, recipe.plan),
    }
    start, leading = "result = sv.explain", ["fitted", table]
    if learner.n_folds:
        model = repr(learner.name) if learner.name in LEARNERS else "estimator"
        start, leading = "result = sv.analyze", [table, f"model={model}"]
        factors = [source.name for source in recipe.inputs if source.levels]
        roles |= {"categorical": factors}
        roles["n_models"] = len(learner.draws)
    given = {name: value for name, value in roles.items() if value}
    return _call(start, leading, given | {"tolerance": measured.tolerance, "seed": measured.seed})


def _call(start: str, leading: list[str], keywords: Mapping[str, object]) -> str:
    arguments = [*leading, *(f"{name}={value!r}" for name, value in keywords.items())]
    return "\n".join([f"{start}(", *(f"    {argument}," for argument in arguments), ")"])


def _outcome_roles(outcome: Outcome) -> dict[str, object]:
    roles: dict[str, object] = {"outcome": outcome.name, "family": outcome.family}
    if outcome.is_graded:
        roles |= {"order": list(outcome.levels), "link": outcome.link}
    elif outcome.is_unordered:
        roles["order"] = list(outcome.levels)
    elif outcome.exposure:
        roles["exposure"] = outcome.exposure
    elif outcome.event:
        roles |= {"event": list(outcome.event), "time": outcome.time}
        roles |= {"entry": outcome.entry, "strata": list(outcome.strata)}
        if outcome.competing is not None:
            roles["competing"] = list(outcome.competing) or "none"
    return roles


def _sampling_roles(weights: str | None, plan: SamplingPlan) -> dict[str, object]:
    survey = {"survey_weights": plan.weights, "survey_strata": plan.strata}
    return {"weights": weights, "cluster": list(plan.cluster), **survey}


def _roles(encoder: Encoder) -> dict[str, object]:
    roles = _outcome_roles(encoder.outcome)
    lines = replace(encoder, blocks=as_lines(encoder.blocks))
    blocks = [block for block in lines.blocks if not block.is_flag]
    if lines.is_plain:
        roles["predictors"] = names = [source.name for source in encoder.inputs]
        held = {name: way for name, way in encoder.shaping.monotone.items() if name in names}
        roles |= {"shapes": encoder.shaping.shapes, "monotone": held}
    else:
        roles["formula"] = "~ " + " + ".join(":".join(map(_term, b.parts)) for b in blocks)
    groups: dict[str, list[str]] = {}
    for block in lines.blocks:
        own_name = ":".join(part.variable for part in block.parts)
        groups.setdefault(block.variable, []).append(own_name)
    roles |= {
        "categorical": [source.name for source in encoder.inputs if source.levels is not None],
        "groups": {name: members for name, members in groups.items() if set(members) != {name}},
        **_sampling_roles(encoder.weights, encoder.plan),
        "missing": encoder.missing,
    }
    return {name: value for name, value in roles.items() if value}


def _term(part: Part) -> str:
    is_name = part.text.isidentifier() and not keyword.iskeyword(part.text)
    return f"`{part.text}`" if part.tree[0] == "column" and not is_name else part.text
