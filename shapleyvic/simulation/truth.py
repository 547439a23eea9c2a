"""False positives, power and coverage, measured where the truth is known."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapleyvic.analysis import analyze
from shapleyvic.ensembles.ensemble import draw_ensemble
from shapleyvic.ensembles.sampling import METHODS, Settings
from shapleyvic.errors import DataError
from shapleyvic.findings.protocol import ALPHA
from shapleyvic.findings.verdicts import MASKED
from shapleyvic.importance.evidence import with_evidence
from shapleyvic.importance.explaining import Explain
from shapleyvic.importance.precision import DEFAULT_TOLERANCE
from shapleyvic.importance.result import Result
from shapleyvic.labels import Labels
from shapleyvic.models.prepare import prepare
from shapleyvic.models.recipe import Prepared
from shapleyvic.models.shapes.choosing import default_shapes
from shapleyvic.notes import Note
from shapleyvic.simulation.checkpoint import Checkpoint, Record, fingerprint, run_replicates
from shapleyvic.simulation.cohorts import EFFECTS, SCENARIOS, Scenario
from shapleyvic.simulation.job import check_repeats
from shapleyvic.simulation.population import population_values
from shapleyvic.simulation.replicates import UNFITTABLE, Study, split_failures

if TYPE_CHECKING:
    from shapleyvic.plots.simulation import Panels

RULES = (*METHODS, "wald")
_NUMBERS = ["p_value", "share_positive", "importance", "ci_lower", "ci_upper", "unique"]
_RECORDED = [*RULES, "masked", *_NUMBERS, "calibrated_coverage", "published_coverage"]
_FRESH_MODELS = 64
# Coverage hardly varies between cohorts, and the published method's rates need no fine measure.
_THOROUGH_EVERY = 5
_THRESHOLD = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class KnownTruth(Study):
    """`replicates` has a row for each scenario, repeat and variable, `failures` the rest.

    Its `population` is the value that the confidence interval should hold.
    """

    scenarios: tuple[Scenario, ...]
    replicates: pd.DataFrame
    failures: pd.DataFrame
    repeats: int

    @property
    def notes(self) -> tuple[Note, ...]:
        failed = self.failures.groupby("scenario")["reason"].agg(["size", "first"])
        text = "{scenario}: {count:,} not fitted. {reason}"
        return tuple(
            Note("not_fitted", text, scenario=name, count=count, reason=reason)
            for name, count, reason in failed.itertuples()
        )

    def summary(self) -> pd.DataFrame:
        """For each scenario and rule: `false_positives`, `power` and `coverage`.

        Each has its Monte Carlo standard error (`_se`), from the spread between cohorts. Coverage
        is the share of freshly drawn models whose value falls inside the range over models.
        `ci_coverage` and `ci_null_coverage` say how often the confidence interval holds the
        population's value, for real effects and for nulls. `twist_power` is the power for the
        variable that a twist adds, and `false_pairs` the share of cohorts in which a pair without
        an effect is significant.
        """
        rows = {}
        for scenario in self.scenarios:
            table = self.replicates[self.replicates["scenario"] == scenario.name]
            nulls = table[table["variable"].isin(scenario.watched)]
            effects = table[table["variable"].isin(list(EFFECTS))]
            real = table[table["variable"].isin(scenario.effects)]
            added = table[table["variable"] == scenario.added.variable]
            for rule in RULES:
                rows[scenario.name, rule] = {
                    **_mean("false_positives", nulls, rule),
                    **_mean("power", effects, rule),
                    **(_mean("coverage", table, f"{rule}_coverage") if rule in METHODS else {}),
                    "events_per_coefficient": table["events_per_coefficient"].mean(),
                    "failed": self.repeats - table["repeat"].nunique(),
                    **_mean("twist_power", added, rule),
                }
            rows[scenario.name, "calibrated"] |= {
                **_mean("ci_coverage", real, "covered"),
                **_mean("ci_null_coverage", nulls, "covered"),
                **_mean("false_pairs", table, "false_pair"),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["scenario", "rule"])

    def describe(self) -> str:
        return f"{self.repeats:,} generated cohorts for each of {len(self.scenarios)} scenarios"

    def plot_rates(self, axes: "Panels | None" = None) -> "Panels":
        """Four panels: false positives, power and both coverages, with 95% Monte Carlo margins."""
        from shapleyvic.plots.simulation import known_truth_rates

        return known_truth_rates(self.summary(), axes)

    def _shown(self, labels: Labels) -> list[pd.DataFrame]:
        return [self.summary()]


def _mean(name: str, table: pd.DataFrame, column: str) -> dict[str, float]:
    # The variables of one cohort are not independent, so the cohort is the unit.
    cohorts = table.groupby("repeat")[column].mean()
    return {name: cohorts.mean(), f"{name}_se": cohorts.sem()}


def known_truth(
    scenarios: Iterable[Scenario] = SCENARIOS,
    *,
    repeats: int = 200,
    n_models: int = 250,
    seed: int = 0,
    checkpoint: Checkpoint = None,
) -> KnownTruth:
    """Analyse `repeats` generated cohorts of each scenario by both methods and the Wald test.

    Settings are the defaults, but for `n_models`: the 250 of Ning et al. (2024) cost a quarter.
    Coverage and the published method are measured on every fifth cohort. For a learner, the row
    "wald" holds its conditional permutation test.
    `checkpoint` is a file that gets each cohort's verdicts as it ends. The same call resumes.

    Returns:
        A `KnownTruth`, whose ``summary()`` has a row for each scenario and rule.

    Example:
        >>> small = sv.simulation.Scenario("small", n_rows=300, n_null=3)
        >>> study = sv.simulation.known_truth([small], repeats=1, n_models=100)
        >>> list(study.summary().loc["small"].index)
        ['calibrated', 'published', 'wald']
    """
    check_repeats(repeats)
    given = [scenarios] if isinstance(scenarios, Scenario) else list(scenarios)
    named = {each.name: each for each in given if isinstance(each, Scenario)}
    if not given or len(named) < len(given):
        raise DataError("scenarios must be sv.simulation.Scenario objects with different names.")
    settings = Settings(n_models=n_models, seed=seed)
    # A key holds its scenario's digest, so one checkpoint serves as scenarios come and go.
    keys = [
        (name, repeat, fingerprint(named[name])[:12]) for repeat in range(repeats) for name in named
    ]
    records = run_replicates(
        _replicate, keys, (named, settings), "Cohorts", checkpoint, lambda: fingerprint(settings)
    )
    table, failures = split_failures([key[:2] for key in keys], records, ["scenario", "repeat"])
    # A learner's interval is for the models that it fitted, so no one value is its truth.
    unknown = pd.Series(dtype=float)
    truths = pd.concat({k: unknown if x.model else population_values(x) for k, x in named.items()})
    places = pd.MultiIndex.from_frame(table[["scenario", "variable"]])
    table["population"] = truths.reindex(places, fill_value=0.0).to_numpy()
    table["covered"] = table["population"].between(table["ci_lower"], table["ci_upper"])
    if learners := [name for name, each in named.items() if each.model]:
        table["covered"] = table["covered"].astype(float)
        table.loc[table["scenario"].isin(learners), ["population", "covered"]] = np.nan
    return KnownTruth(tuple(given), table, failures, int(repeats))


def _learner_replicate(
    scenario: Scenario, cohort: pd.DataFrame, keywords: dict[str, Any], seed: int
) -> Record:
    """With a learner's defaults. Its conditional permutation test stands in Wald's place."""
    try:
        table = analyze(cohort, model=scenario.model, seed=seed, quiet=True, **keywords).summary()
    except UNFITTABLE as error:
        return {"failure": str(error)}
    variables = keywords["predictors"]
    table = table.assign(
        calibrated=table["significant"],
        wald=table["p_value"] < ALPHA,
        masked=table["verdict"] == MASKED,
    )
    record = table.reindex(index=variables, columns=_RECORDED).astype(float)
    record = record.assign(events_per_coefficient=np.nan, false_pair=np.nan)
    return {"variable": variables} | record.to_dict(orient="list")


def _replicate(shared: tuple[dict[str, Scenario], Settings], key: tuple[str, int, str]) -> Record:
    scenario, common = shared[0][key[0]], shared[1]
    rng = np.random.default_rng([common.seed, zlib.crc32(key[0].encode()), key[1]])
    keywords = scenario.keywords
    criterion, epsilon = keywords.pop("criterion"), keywords.pop("epsilon")
    cohort = scenario.generate(rng)
    held_out = scenario.generate(rng) if scenario.held_out else None
    variables = list(dict.fromkeys([*keywords["predictors"], *scenario.effects]))

    if scenario.model:
        return _learner_replicate(scenario, cohort, keywords, int(rng.integers(2**31)))

    def analysis(prepared: Prepared, method: str, n_models: int) -> Result:
        seed = int(rng.integers(2**32))
        settings = Settings(method, epsilon, criterion, n_models, seed)
        ensemble = draw_ensemble(prepared, settings)
        return Explain(method, DEFAULT_TOLERANCE, _THRESHOLD, seed, held_out)(ensemble)

    def coverage(prepared: Prepared, method: str, table: pd.DataFrame) -> pd.Series:
        fresh = analysis(prepared, method, _FRESH_MODELS).pooled_values[table.index]
        return ((fresh >= table["lower"]) & (fresh <= table["upper"])).mean()

    try:
        prepared = prepare(cohort, usual_shapes=default_shapes("calibrated"), **keywords)
        result = analysis(prepared, "calibrated", common.n_models)
        table = with_evidence(result, None, confidence=True).summary()
        verdicts = {"calibrated": table["significant"], "wald": table["p_value"] < ALPHA}
        verdicts["masked"] = table["verdict"] == MASKED
        numbers = {name: table[name] for name in _NUMBERS}
        if key[1] % _THOROUGH_EVERY == 0:
            lines = prepare(cohort, usual_shapes=default_shapes("published"), **keywords)
            published = analysis(lines, "published", common.n_models).summary()
            verdicts["published"] = published["significant"]
            numbers["calibrated_coverage"] = coverage(prepared, "calibrated", table)
            numbers["published_coverage"] = coverage(lines, "published", published)
    except UNFITTABLE as error:
        return {"failure": str(error)}
    design = prepared.design
    events = design.n_rows if design.n_events is None else design.n_events
    record = (
        pd.DataFrame(verdicts | numbers).astype(float).reindex(index=variables, columns=_RECORDED)
    )
    record = record.fillna(dict.fromkeys(verdicts, 0))
    others = set(result.significant) - {*variables, *prepared.encoder.flags}
    record = record.assign(
        events_per_coefficient=events / design.x.shape[1], false_pair=float(bool(others))
    )
    return {"variable": variables} | record.to_dict(orient="list")
