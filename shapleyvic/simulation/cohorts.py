"""Generated cohorts in which the variables that matter are known."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from shapleyvic.ensembles.sampling import Epsilon
from shapleyvic.errors import DataError, check_choice
from shapleyvic.families import FAMILIES
from shapleyvic.families.binary import risks_with_mean
from shapleyvic.models.learners import LEARNERS
from shapleyvic.simulation.follow_up import FOLLOW_UPS
from shapleyvic.simulation.twists import TWISTS, Twist

# Log odds or hazard ratios, for one SD of a number or for a flag.
EFFECTS = {"strong": 0.8, "moderate": 0.4, "weak": 0.2, "flag": 0.7}
_FLAG_SHARE = 0.3
_FACTORS = {
    "many levels": np.full(20, 1 / 20),
    "rare levels": np.array([0.01, 0.02, 0.03, 0.24, 0.7]),
    # At 500 rows the first level has about 3, which often share one outcome.
    "separation": np.array([0.006, 0.394, 0.6]),
}
_N_FACTORS = 3
_POPULATION = 10  # rows for each that is sampled, where the weights are informative
_EVEN = 4  # the sizes of clusters vary by half of their mean
_HOLED = ("strong", "null 1")
_HOLES_FOLLOW = ("moderate", "null 3")


@dataclass(frozen=True)
class Scenario:
    """A way to generate a cohort and to analyse it.

    Four variables have the `EFFECTS`, and `n_null` (numbers and flags in turn) have none. All come
    from normals with a common `correlation`. `factors` turns three of the nulls into factors with
    "many levels" or "rare levels", or with one so rare that it causes "separation". With
    `missing_by`, 30% of two columns are missing, one of them the strongest, with a chance that
    depends on other "predictors" or on the "outcome" too. `held_out` explains on as many new rows.
    A Cox model's `follow_up` may have "strata", "late entry", "start-stop" rows or "competing"
    events, with its own event rate.

    With `clusters`, the rows fall into that many of unequal size. Each shares a risk of its own and
    half of each variable's variance, and the first two nulls are the same throughout it. With
    `informative_weights`, a row's chance of being sampled depends on its outcome and on the nulls.

    `twist` adds a variable with a "U-shape" or a "threshold", a pure "interaction", a "suppressor",
    "skewed nulls", or a "null beside a curve", which correlates with a U-shaped effect.

    `model` names a ready-made learner to take the regression's place.
    """

    name: str
    n_rows: int = 500
    correlation: float = 0.3
    event_rate: float = 0.35
    n_null: int = 5
    family: str = "binary"
    factors: str | None = None
    missing_by: str | None = None
    missing: str = "fill"
    criterion: str = "loss"
    epsilon: Epsilon = "auto"
    held_out: bool = False
    clusters: int | None = None
    informative_weights: bool = False
    follow_up: str | None = None
    twist: str | None = None
    model: str | None = None

    def __post_init__(self) -> None:
        check_choice("family", self.family, FAMILIES)
        check_choice("factors", self.factors or "separation", _FACTORS)
        check_choice("missing_by", self.missing_by or "outcome", ("predictors", "outcome"))
        check_choice("follow_up", self.follow_up or "strata", FOLLOW_UPS)
        if self.follow_up and (
            self.missing_by
            or self.factors
            or self.twist
            or "time" not in FAMILIES[self.family].keywords
        ):
            raise DataError("follow_up needs family='cox', and no missing_by, factors or twist.")
        check_choice("model", self.model or "forest", LEARNERS)
        check_choice("twist", self.twist or "U-shape", TWISTS)
        counts = isinstance(self.n_rows, Integral) and isinstance(self.n_null, Integral)
        if not (counts and self.n_rows >= 20 and self.n_null >= _N_FACTORS):
            raise DataError("A scenario needs whole numbers: n_rows from 20, and n_null from 3.")
        if self.clusters is not None and not 2 <= self.clusters <= self.n_rows / 2:
            raise DataError("clusters must be from 2 to half of n_rows.")
        if self.informative_weights and self.factors and self.n_null < _N_FACTORS + 2:
            raise DataError("informative_weights with factors needs an n_null of 5 or more.")
        if not (0 <= self.correlation < 1 and 0 < self.event_rate < 1):
            raise DataError("correlation must be from 0 to below 1, and event_rate between them.")

    @property
    def added(self) -> Twist:
        """What the `twist` adds to the cohort."""
        return TWISTS[self.twist] if self.twist else Twist()

    @property
    def effects(self) -> list[str]:
        """The variables with an effect. A pair is a variable of its own."""
        return [*EFFECTS, *filter(None, [self.added.variable])]

    @property
    def nulls(self) -> list[str]:
        """The variables without an effect."""
        return [f"null {number}" for number in range(1, self.n_null + 1)]

    @property
    def watched(self) -> list[str]:
        """The nulls that false positives are counted on: those that the scenario puts at risk."""
        if self.follow_up:
            return self.nulls[::2]
        if self.missing_by and not self.factors:
            return [_HOLED[1], _HOLES_FOLLOW[1]]
        if self.factors:
            return self.nulls[-_N_FACTORS:]
        return [name for name in self.nulls if name in self.added.at_risk] or self.nulls

    @property
    def keywords(self) -> dict[str, Any]:
        """What `sv.analyze` needs besides the table."""
        return {
            "outcome": "y",
            "predictors": [*EFFECTS, *self.nulls, *self.added.columns],
            "family": self.family,
            "time": "time" if "time" in FAMILIES[self.family].keywords else None,
            "exposure": "exposure" if "exposure" in FAMILIES[self.family].keywords else None,
            "missing": self.missing,
            "cluster": "cluster" if self.clusters else None,
            "survey_weights": "weight" if self.informative_weights else None,
            "criterion": self.criterion,
            "epsilon": self.epsilon,
            **(FOLLOW_UPS[self.follow_up][1] if self.follow_up else {}),
        }

    def generate(self, seed: int | np.random.Generator = 0) -> pd.DataFrame:
        """One cohort, from a seed or a generator."""
        rng = np.random.default_rng(seed)
        if not self.informative_weights:
            return self._population(self.n_rows, rng)
        table = self._population(_POPULATION * self.n_rows, rng)
        # Unweighted, the nulls would seem to have effects.
        high = table["y"] > table["y"].mean()
        odds = np.exp((high - 0.5) * (1 + table["null 1"].fillna(0).clip(-2, 2) + table["null 2"]))
        chance = (odds / odds.mean() / _POPULATION).clip(upper=1)
        return table.assign(weight=1 / chance)[rng.random(len(table)) < chance]

    def _population(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        names = [*EFFECTS, *self.nulls, *self.added.columns]
        normals = np.sqrt(1 - self.correlation) * rng.standard_normal((len(names), n))
        normals += np.sqrt(self.correlation) * rng.standard_normal(n)
        if self.clusters:
            cluster = rng.choice(self.clusters, n, p=rng.dirichlet(np.full(self.clusters, _EVEN)))
            shared = rng.standard_normal((len(names) + 1, self.clusters))[:, cluster]
            part = np.where(np.isin(names, self.nulls[:2]), 1, 0.5)[:, None]
            normals = np.sqrt(1 - part) * normals + np.sqrt(part) * shared[:-1]
        latent = dict(zip(names, normals, strict=True))
        table: dict[str, Any] = dict(latent)
        for name in ("flag", *self.nulls[1::2]):
            table[name] = (ndtr(latent[name]) > 1 - _FLAG_SHARE).astype(float)
        for name in self.watched if self.factors else ():
            edges = np.cumsum(_FACTORS[str(self.factors)])[:-1]
            table[name] = pd.Categorical(edges.searchsorted(ndtr(latent[name])))
        table |= self.added.reshape(table)
        score = sum((effect * table[name] for name, effect in EFFECTS.items()), np.zeros(n))
        score -= EFFECTS["flag"] * _FLAG_SHARE
        score += self.added.effect * self.added.term(table)
        if self.follow_up:
            return FOLLOW_UPS[self.follow_up][0](pd.DataFrame(table), score, self.watched, rng)
        if self.clusters:
            table["cluster"], score = cluster, score + shared[-1]
        table |= FAMILIES[self.family].simulate(score, self.event_rate, rng)
        if self.missing_by:
            pull = 0.7 * np.sum([latent[name] for name in _HOLES_FOLLOW], axis=0)
            if self.missing_by == "outcome":
                pull += 0.7 * (table["y"] - table["y"].mean()) / (table["y"].std() or 1)
            for name in _HOLED:
                table[name] = np.where(
                    rng.random(n) < risks_with_mean(pull, 0.3), np.nan, table[name]
                )
        return pd.DataFrame(table)


SCENARIOS = (
    *(Scenario(f"{n:,} rows", n) for n in (150, 250, 500, 2500, 10_000)),
    Scenario("150 rows, held out", 150, held_out=True),
    Scenario("500 rows, held out", held_out=True),
    Scenario("correlation 0", correlation=0),
    Scenario("correlation 0.8", correlation=0.8),
    Scenario("correlation 0.8, 150 rows", 150, 0.8),
    Scenario("correlation 0.8, 2,500 rows", 2500, 0.8),
    Scenario("the same, ε = 0.05", 2500, 0.8, epsilon=0.05),
    Scenario("30 variables", n_null=26),
    Scenario("20-level factors", 1000, factors="many levels"),
    Scenario("rare levels", factors="rare levels"),
    Scenario("separation", factors="separation"),
    Scenario("2% events", 2500, event_rate=0.02),
    Scenario("5% events", event_rate=0.05),
    Scenario("missing, fill", correlation=0.5, missing_by="predictors"),
    Scenario("missing, fill, 2,500 rows", 2500, 0.5, missing_by="predictors"),
    Scenario("missing by outcome, fill", correlation=0.5, missing_by="outcome"),
    Scenario("missing, multiple", correlation=0.5, missing_by="predictors", missing="multiple"),
    Scenario(
        "missing by outcome, multiple", correlation=0.5, missing_by="outcome", missing="multiple"
    ),
    Scenario("continuous", 250, family="continuous"),
    Scenario("ordinal", 250, family="ordinal"),
    Scenario("overdispersed counts", family="count"),
    Scenario("four classes", family="nominal"),
    Scenario("Cox", 250, family="cox"),
    *(Scenario(f"Cox, {each}", family="cox", follow_up=each) for each in FOLLOW_UPS),
    Scenario("AUC criterion", criterion="auc"),
    Scenario("20 clusters", 1000, clusters=20),
    Scenario("20 clusters, continuous", 1000, family="continuous", clusters=20),
    Scenario("20 clusters, ordinal", 1000, family="ordinal", clusters=20),
    Scenario("20 clusters, Cox", 1000, family="cox", clusters=20),
    Scenario("20 clusters, counts", 1000, family="count", clusters=20),
    Scenario("20 clusters, four classes", 1000, family="nominal", clusters=20),
    Scenario("125 clusters", clusters=125),
    Scenario("informative weights", informative_weights=True),
    Scenario("informative weights, Cox", family="cox", informative_weights=True),
    Scenario("informative weights, counts", family="count", informative_weights=True),
    Scenario("informative weights, four classes", family="nominal", informative_weights=True),
    Scenario("informative weights, 20 clusters", 1000, clusters=20, informative_weights=True),
    *(Scenario(twist, 800, twist=twist) for twist in TWISTS),
    *(Scenario(name, correlation=0.5, n_null=10, model=name) for name in LEARNERS),
    Scenario("400 markers, elastic-net", 250, n_null=396, model="elastic-net"),
)
