"""ANFIS with a few short rules, each of which multiplies the odds as far as it fires."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from shapleyvic.classifiers.conditions import Conditions
from shapleyvic.classifiers.grades import GradeLikelihood, GradeLink
from shapleyvic.classifiers.hybrid import Evolution
from shapleyvic.classifiers.memberships import FuzzyInputs
from shapleyvic.classifiers.rule_search import EFFECT_SD, RuleCost, evolve_rules, polish
from shapleyvic.classifiers.shrunk import PRIOR_SDS, Logistic
from shapleyvic.classifiers.training import TrainingSet, evenly_spaced

_MOST_SEARCHED_ROWS = 4096  # Beyond it a sample chooses the rules, and all rows their effects.
_OFFSET_SD = 0.5  # of the prior on a border's shift, in SDs, and on the log of a width's stretch
_GREEDY_ROUNDS = 2
# In deviance. A smaller gain is no evidence, and would let the seed choose among equal rule sets.
_LEAST_IMPROVEMENT = 2.0
_LEAST_WEIGHT = 0.005  # Below it, one surprising row would outweigh the rest.
_STEPS_AN_EPOCH = 5
_NUDGE = 1e-5


@dataclass(frozen=True)
class ShortRules:
    """`rules` is rules × places of conditions, and `effects` are their log odds ratios."""

    conditions: Conditions
    rules: np.ndarray
    effects: np.ndarray
    link: GradeLink

    def firing(self, rows: FuzzyInputs) -> np.ndarray:
        """Rules × rows: the product of the degrees to which a rule's conditions hold."""
        return self.conditions.degrees(rows)[self.rules].prod(axis=1)

    def probabilities(self, rows: FuzzyInputs) -> np.ndarray:
        return self.link.probabilities(self.effects @ self.firing(rows))

    def levels(self, rows: FuzzyInputs) -> np.ndarray:
        """Each row's expected grade."""
        return self.probabilities(rows) @ np.arange(len(self.link.cuts) + 1)

    def trimmed(self) -> "ShortRules":
        """The same model, reading only the inputs that its rules name."""
        owners = self.conditions.owners()
        used = np.setdiff1d(owners[self.rules], -1)
        renumbered = np.cumsum(np.isin(owners, [-1, *used])) - 1
        return replace(self, conditions=self.conditions.take(used), rules=renumbered[self.rules])

    def curves(self, n_points: int) -> tuple[np.ndarray, np.ndarray]:
        """Standardised values along each number, and the memberships there."""
        sets = self.conditions
        low, high = np.sort(np.hstack([sets.ranges, sets.borders]), axis=1)[:, [0, -1]].T
        points = np.linspace(low, high, n_points).T
        return points, sets.memberships(points)

    def table(self, rows: FuzzyInputs) -> pd.DataFrame:
        """The rules in words, those that move the rows' risks most on top."""
        firing, texts = self.firing(rows), self.conditions.texts()
        shares = firing / firing.sum(axis=1, keepdims=True)
        table = pd.DataFrame(
            {
                "if": [" and ".join(texts[at] for at in sorted(x) if at) for x in self.rules],
                "strength": firing.sum(axis=1) / firing.sum(),
                "level": shares @ self.levels(rows),
                "risk": shares @ (1 - self.probabilities(rows)[:, 0]),
                "then": [
                    f"odds {'×÷'[int(x < 0)]} up to {np.exp(abs(x)):.3g}" for x in self.effects
                ],
                "odds_ratio": np.exp(self.effects),
                "patients": firing.mean(axis=1),
            }
        )
        table = table.iloc[np.argsort(-np.abs(self.effects) * firing.std(axis=1), kind="stable")]
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rule"))


def learn_short_rules(
    training: TrainingSet,
    rows: FuzzyInputs,
    conditions: Conditions,
    shape: tuple[int, int],
    epochs: int,
    evolution: Evolution,
    rng: np.random.Generator,
) -> tuple[ShortRules, list[tuple[str, int, float]], bool]:
    """The rules, the RMSE by stage and step, and whether evolution improved on the first rules."""
    searched = evenly_spaced(training.grades, _MOST_SEARCHED_ROWS)
    some, sample = rows[searched], training.rows(searched)
    # Greedy choices show where the sets' borders lie. The genetic search then has them in place.
    start = np.zeros(shape, dtype=np.int64)
    cost = _cost(conditions, some, sample, *_ridge(some, sample))
    for _ in range(_GREEDY_ROUNDS):
        start = polish(start, cost)
        tuned = _fit(start, conditions, some, sample, epochs)
        cost = _cost(tuned.conditions, some, sample, tuned.link, tuned.effects @ tuned.firing(some))
    start = polish(start, cost)
    leaders = {0: start, **evolve_rules(start, cost, evolution, rng)}

    def judged(model: ShortRules) -> float:
        """The search's cost, but with the exact deviance."""
        chances = model.probabilities(some)[np.arange(len(some)), sample.grades]
        penalty = ((model.effects / EFFECT_SD) ** 2).sum() + cost.price(model.rules[None])[0]
        return penalty - 2 * np.log(chances).sum()

    def error(model: ShortRules) -> float:
        return float(np.sqrt(np.mean((model.levels(some) - sample.grades) ** 2)))

    fits = {at: _fit(rules, conditions, some, sample, epochs) for at, rules in leaders.items()}
    best = min(fits, key=lambda at: judged(fits[at]) + (_LEAST_IMPROVEMENT if at else 0))
    history = [("genetic" if at else "hybrid", at, error(fit)) for at, fit in fits.items()]
    final = _fit(_plainest(fits[best], some), fits[best].conditions, rows, training, 0)
    return final, history, best > 0


def _ridge(rows: FuzzyInputs, training: TrainingSet) -> tuple[GradeLink, np.ndarray]:
    """The link and outputs of a ridge regression, from which the search sets out."""
    terms, events = rows.linear[:, 1:], training.events.astype(float)
    fits = [Logistic.fit(terms, events, np.full(terms.shape[1], sd)) for sd in PRIOR_SDS]
    outputs = terms @ max(fits, key=lambda fit: fit.evidence).coefficients[1:]
    return GradeLink.learn(outputs, training.grades, training.n_grades), outputs


def _cost(
    sets: Conditions, rows: FuzzyInputs, training: TrainingSet, link: GradeLink, outputs: np.ndarray
) -> RuleCost:
    """The deviance one step of Fisher scoring away from a model, so a rule set needs one solve."""
    chances = link.probabilities(outputs)
    roots = np.sqrt(np.maximum((1 - (chances**3).sum(axis=1)) / 3, _LEAST_WEIGHT))
    ranks = chances.cumsum(axis=1) - chances / 2
    scores = 2 * ranks[np.arange(len(rows)), training.grades] - 1
    target = roots * link.slope * outputs + scores / roots
    degrees, roots, target = (
        x.astype(np.float32, order="C") for x in (sets.degrees(rows), roots, target)
    )
    return RuleCost(degrees, roots, target, sets.owners())


def _fit(
    rules: np.ndarray, start: Conditions, rows: FuzzyInputs, training: TrainingSet, epochs: int
) -> ShortRules:
    """The rules' effects by penalised likelihood and, given `epochs`, the sets' places too."""
    rules = rules[rules.any(axis=1)]
    likelihood = GradeLikelihood(training.grades, training.n_grades)
    n_numbers, n_sets = len(start.borders), start.n_sets
    n_offsets = n_numbers * n_sets if epochs else 0
    sds = np.repeat([EFFECT_SD, _OFFSET_SD, np.inf], [len(rules), n_offsets, len(likelihood.start)])
    parts = [len(rules), len(rules) + n_offsets]
    fixed = start.degrees(rows)[rules]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        effects, offsets, cuts = np.split(point, parts)
        offsets = offsets.reshape(-1, n_sets)
        held = start.moved(offsets).degrees(rows)[rules] if n_offsets else fixed
        firing = held.prod(axis=1)
        value, by_row, by_cut = likelihood.loss(effects @ firing, cuts)
        by_offset = np.zeros(offsets.shape)
        if n_offsets:
            # A condition depends on one number, so one nudge of every number gives all slopes.
            others = firing[:, None] / np.maximum(held, 1e-300) * effects[:, None, None]
            owners = start.owners()[rules].ravel() + 1
            for at, nudge in enumerate(_NUDGE * np.eye(n_sets)):
                change = start.moved(offsets + nudge).degrees(rows)[rules] - held
                slopes = ((others * change) @ by_row).ravel() / _NUDGE
                by_offset[:, at] = np.bincount(owners, slopes, n_numbers + 1)[1 : n_numbers + 1]
        gradient = np.concatenate([firing @ by_row, by_offset.ravel(), by_cut]) + point / sds**2
        return value + ((point / sds) ** 2).sum() / 2, gradient

    point = minimize(
        loss,
        np.append(np.zeros(parts[1]), likelihood.start),
        jac=True,
        bounds=[*[(None, None)] * len(rules), *[(-3, 3)] * n_offsets, *likelihood.bounds],
        options={"maxiter": _STEPS_AN_EPOCH * epochs} if n_offsets else {"ftol": 1e-12},
    ).x
    effects, offsets, cuts = np.split(point, parts)
    conditions = start.moved(offsets.reshape(-1, n_sets)) if n_offsets else start
    return ShortRules(conditions, rules, effects, GradeLink(1.0, likelihood.cuts(cuts)))


def _plainest(model: ShortRules, rows: FuzzyInputs) -> np.ndarray:
    """The rules, each lone condition being swapped for its opposite if that reads better.

    Of two sets, the one that raises the risk is named; of a level and the rest, the smaller.
    """
    rules, owners = np.sort(model.rules, axis=1), model.conditions.owners()
    for rule, effect, firing in zip(rules, model.effects, model.firing(rows), strict=True):
        sets = np.flatnonzero(owners == owners[rule[-1]])
        is_category = owners[rule[-1]] >= len(model.conditions.borders)
        swap = effect < 0 if len(sets) == 2 else is_category and firing.mean() > 0.5
        if swap and np.count_nonzero(rule) == 1:
            rule[-1] = sets[(rule[-1] - sets[0] + len(sets) // 2) % len(sets)]
    return rules
