"""An adaptive neuro-fuzzy inference system, whose rules a genetic algorithm chooses."""

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from shapleyvic.classifiers.base import RandomState, ReadableClassifier
from shapleyvic.classifiers.conditions import Conditions
from shapleyvic.classifiers.folds import seed_from
from shapleyvic.classifiers.full_grid import FullGrid, learn_full_grid, top_variables
from shapleyvic.classifiers.hybrid import Evolution
from shapleyvic.classifiers.rules import MOST_RULES, SET_NAMES
from shapleyvic.classifiers.scaling import Scaling
from shapleyvic.classifiers.short_rules import ShortRules, learn_short_rules
from shapleyvic.classifiers.training import Features, TrainingSet
from shapleyvic.data.columns import ColumnNames, Patient, as_names
from shapleyvic.data.doubts import left_out
from shapleyvic.data.outcome import Label
from shapleyvic.errors import DataError, check_choice, check_number, unknown_name
from shapleyvic.labels import Labels
from shapleyvic.notes import Note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_POINTS = 201


class ANFISClassifier(ReadableClassifier):
    """A few short, fuzzy if-then rules, for a binary or graded outcome.

    Parameters
    ----------
    n_sets
        Fuzzy sets for each number, from 2 (low, high) to 5. A factor has one a level.
    rule_base
        "short": a genetic algorithm chooses the rules, and each multiplies the odds. "grid": a
        rule for every combination of sets, each with a linear output. A fitted grid holds
        patients' values.
    max_rules, max_conditions
        The most short rules, and the most conditions in each.
    predictors, exclude
        The columns of X to use or to leave out, as for `sv.analyze`.
    categorical
        Number columns to treat as factors.
    event
        The label of a binary outcome that counts as the event; inferred for 0/1, true/false and
        no/yes.
    order
        The labels of a graded outcome from no risk to the highest. Numbers and ordered categories
        need none.
    max_variables
        Keep this many variables: those that a full grid misses most on the training rows.
    epochs
        The most rounds of gradient steps on the sets. 0 leaves them where they start.
    generations, population, crossover, mutation
        Of the genetic algorithm; `generations=0` skips it. `crossover` is the share of pairs that
        mix, and `mutation` the share of short rules, or of a grid's genes, that change.
    random_state
        Fixes every draw.

    Attributes
    ----------
    kept_
        The variables used.
    n_rules_
        The number of rules.
    evolved_
        Whether the genetic algorithm improved on the greedy choice of short rules or, on rows
        that it did not score, on a grid's sets.
    history_
        The training error, in levels, by stage and step. It is no estimate of performance.

    Examples
    --------
    >>> data = sv.examples.nhefs()
    >>> model = sv.classifiers.ANFISClassifier(generations=0)
    >>> risks = model.fit(data[["age", "sex"]], data["death"]).predict_risk(data)
    """

    def __init__(
        self,
        n_sets: int = 2,
        *,
        rule_base: str = "short",
        max_rules: int = 8,
        max_conditions: int = 3,
        predictors: ColumnNames | None = None,
        exclude: ColumnNames | None = None,
        categorical: ColumnNames | None = None,
        event: Label | None = None,
        order: Sequence[Label] | None = None,
        max_variables: int | None = None,
        epochs: int = 10,
        generations: int = 200,
        population: int = 100,
        crossover: float = 0.9,
        mutation: float = 0.2,
        random_state: RandomState = 0,
    ) -> None:
        self.n_sets = n_sets
        self.rule_base = rule_base
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.predictors = predictors
        self.exclude = exclude
        self.categorical = categorical
        self.event = event
        self.order = order
        self.max_variables = max_variables
        self.epochs = epochs
        self.generations = generations
        self.population = population
        self.crossover = crossover
        self.mutation = mutation
        self.random_state = random_state

    def _learn(self, training: TrainingSet, notes: list[Note]) -> None:
        check_number("n_sets", self.n_sets, min(SET_NAMES), max(SET_NAMES))
        check_choice("rule_base", self.rule_base, ("short", "grid"))
        check_number("max_rules", self.max_rules, 1, 50)
        check_number("max_conditions", self.max_conditions, 1, 10)
        check_number("epochs", self.epochs, 0)
        check_number("generations", self.generations, 0)
        check_number("population", self.population, 2, 10_000)
        check_number("crossover", self.crossover, 0.0, 1.0)
        check_number("mutation", self.mutation, 0.0, 1.0)
        if self.max_variables is not None:
            check_number("max_variables", self.max_variables, 1)
            training = training.columns(top_variables(training, self.max_variables, self.n_sets))
        self._scaling = Scaling.learn(training)
        self._schema = self._scaling.schema
        if not self._schema.inputs:
            raise DataError("No predictor varies between the rows. Give X other columns.")
        unused = [name for name in training.schema.names if name not in self._schema.names]
        notes += [left_out(name, "is constant or empty") for name in unused]

        rows = self._scaling.rows(training.columns(self._schema.names).values)
        evolution = Evolution(self.population, self.generations, self.crossover, self.mutation)
        search = self.epochs, evolution, np.random.default_rng(seed_from(self.random_state))
        self._system: FullGrid | ShortRules
        if self.rule_base == "grid":
            self._system, steps, evolved = learn_full_grid(training, rows, self.n_sets, *search)
            self.n_rules_ = prod(len(x.categories) or self.n_sets for x in self._scaling.inputs)
        else:
            sets = Conditions.over(self._scaling, rows, self.n_sets)
            shape = self.max_rules, self.max_conditions
            self._system, steps, evolved = learn_short_rules(training, rows, sets, shape, *search)
            self._rule_table = self._system.table(rows)
            self.n_rules_ = len(self._rule_table)
            if not self.n_rules_:
                notes.append(Note("no rule", "No rule helps, so every row gets the same risk."))
        self.evolved_, self._prevalence = evolved, float(training.events.mean())
        self.history_ = pd.DataFrame(steps, columns=["stage", "step", "rmse"])
        self._curves = {}
        for scaled, along, sets in zip(
            self._scaling.inputs, *self._system.curves(_CURVE_POINTS), strict=False
        ):
            index = pd.Index(scaled.mean + scaled.scale * along, name=scaled.source.name)
            self._curves[scaled.source.name] = pd.DataFrame(sets.T, index, SET_NAMES[len(sets)])
        if isinstance(self._system, ShortRules) and self.n_rules_:
            self._system = self._system.trimmed()
            self._scaling = self._system.conditions.scaling
            self._schema = self._scaling.schema

    def _probabilities(self, values: np.ndarray) -> np.ndarray:
        return self._system.probabilities(self._scaling.rows(values))

    def predict_level(self, X: Features) -> np.ndarray:
        """A level that need not be whole, with 0 for no risk."""
        self._require_direction()
        return self._system.levels(self._scaling.rows(self._read(X)))

    def rules(self, n: int = 10) -> pd.DataFrame:
        """The rules in words: the short ones that move risk most, or a grid's that fire most.

        `strength` is a rule's share of all firing, and `level` and `risk` are those of the training
        patients who fire it. `then` is what it does to the odds or, in a grid, its equation. Short
        rules also have their `odds_ratio`, and the share of `patients` who fire them.
        """
        self._require_direction()
        check_number("n", n, 1, MOST_RULES)
        if isinstance(self._system, FullGrid):
            return self._system.table(self._scaling, n)
        return self._rule_table.head(n).copy()

    def memberships(self, variables: ColumnNames | None = None) -> dict[str, pd.DataFrame]:
        """For each number, its normalised memberships (values × sets) over the training range."""
        check_is_fitted(self, "kept_")
        curves = self._curves
        if not curves:
            raise DataError("This model has only categories, whose sets are their levels.")
        wanted = as_names(variables) or [x for x in curves if x in self.kept_] or list(curves)
        for name in wanted:
            if name not in curves:
                raise unknown_name(name, curves, "number")
        return {name: curves[name].copy() for name in wanted}

    def profiles(self, X: Features) -> pd.DataFrame:
        """The size, means and level shares of the patients predicted at no, some and high risk.

        A patient's median predicted level decides: the lowest, or the lower or upper half of the
        rest. A binary outcome's groups part at half and at twice the training rows' odds.
        """
        self._require_direction()
        values = self._read(X)
        probabilities = self._probabilities(values)
        if (n_grades := probabilities.shape[1]) > 2:
            names = ["no risk", "some risk", "high risk"]
            medians = (probabilities.cumsum(axis=1) <= 0.5).sum(axis=1)
            groups = np.digitize(medians, [1, n_grades // 2 + 1])
        else:
            low, high = expit(logit(self._prevalence) + np.log([0.5, 2]))
            names = [f"low risk (< {low:.1%})", "some risk", f"high risk (≥ {high:.1%})"]
            groups = np.digitize(probabilities[:, 1], [low, high])
        terms = [s.terms(column) for s, column in zip(self._scaling.inputs, values, strict=True)]
        grouped = pd.DataFrame(np.vstack(terms).T, columns=self._scaling.term_names).groupby(groups)
        table = pd.concat([grouped.size().rename("(patients)"), grouped.mean()], axis=1)
        return table.rename(index=dict(enumerate(names))).T

    def plot_memberships(
        self, variables: ColumnNames | None = None, ax: Any = None, labels: Labels = None
    ) -> np.ndarray:
        """A panel of fuzzy sets for each number. `ax` holds one axes for each."""
        from shapleyvic.plots.classifiers import plot_memberships

        return plot_memberships(self.memberships(variables), ax, labels)

    def plot_profiles(self, X: Features, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """How the patients predicted at no, some and high risk differ from the training mean."""
        from shapleyvic.plots.classifiers import plot_profiles

        profiles = self.profiles(X)
        return plot_profiles(self._standardised(profiles), profiles.iloc[0], ax, labels)

    def plot_patient(
        self, patient: Patient, X: Features, ax: "Axes | None" = None, labels: Labels = None
    ) -> "Axes":
        """One patient against the groups of X that are predicted at no, some and high risk."""
        from shapleyvic.plots.classifiers import plot_profiles

        own, profiles = self.profiles(patient), self.profiles(X)
        if (count := own.iloc[0].sum()) != 1:
            raise DataError(f"This plot is for one patient, not {count:,.0f}. Give one row.")
        name = f"This patient: risk {self.predict_risk(patient)[0]:.1%}"
        marked = self._standardised(own).iloc[:, 0].rename(name)
        return plot_profiles(self._standardised(profiles), profiles.iloc[0], ax, labels, marked)

    def _standardised(self, profiles: pd.DataFrame) -> pd.DataFrame:
        return profiles.iloc[1:].sub(self._scaling.mean, axis=0).div(self._scaling.scale, axis=0)
