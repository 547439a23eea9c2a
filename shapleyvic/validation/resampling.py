"""Repeating a model's whole recipe on resamples and folds, and the estimates that follow."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from shapleyvic import metrics
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.families import family_of
from shapleyvic.models.diagnostics import without_fit_notes
from shapleyvic.models.evaluation import first_line
from shapleyvic.models.predictor import Predictor
from shapleyvic.notes import Note
from shapleyvic.parallel import run
from shapleyvic.validation.measuring import Measures, Predictions
from shapleyvic.validation.unseen import with_unseen

FOLDS = 10
RESAMPLES = 200
# The spread of train − 1.25 × test gives limits that cover the corrected value's target
# (Harrell's "ABCLOC", as in rms 8.1's predab.resample).
_TEST_WEIGHT = 1.25
_MOST_FOLLOWED = 20_000  # patients whose every resampled prediction is held in memory
_MUCH_WIDER = 2.0  # times; limits that unseen patients widen so much need explaining
_RANKING = {"auc", "concordance"}
_SHARES_EXPLAINED = frozenset({"r_squared", "deviance_explained"})
_UNFITTABLE = (ValueError, np.linalg.LinAlgError)
# Each use of the seed has a stream of its own.
_REFITS, _FOLDS, _FIXED, _PARTS = range(4)

Answer = TypeVar("Answer")


class Estimates(NamedTuple):
    """A vector of measures, with its 95% limits."""

    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, eq=False)
class _Scale:
    """Where measures are averaged and their limits set: for some, the log of the loss left.

    One extreme prediction can make a share explained −1,000. On its own scale, that resample
    would settle the mean, and push the upper limit to a perfect 1.
    """

    is_logged: np.ndarray

    @classmethod
    def of(cls, measures: Measures, logged: Collection[str] = _SHARES_EXPLAINED) -> "_Scale":
        named = [name in logged for name in measures.names]
        return cls(np.pad(named, (0, sum(measures.sizes[1:]))))

    def forward(self, vectors: np.ndarray) -> np.ndarray:
        return np.where(self.is_logged, -np.log((1 - vectors).clip(np.finfo(float).eps)), vectors)

    def back(self, vectors: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.where(self.is_logged, -np.expm1(-vectors), vectors)

    def estimates(self, centre: np.ndarray, below: np.ndarray, above: np.ndarray) -> Estimates:
        """From a centre and its standard errors each way, all on this scale."""
        limits = centre - metrics.Z_95 * below, centre + metrics.Z_95 * above
        return Estimates(*map(self.back, (centre, *limits)))


@dataclass(frozen=True, eq=False)
class Cohort:
    """A model, and a table of which every row is in `rows`, in order."""

    model: Predictor
    frame: pd.DataFrame
    rows: Sample
    seed: int

    @property
    def followed(self) -> slice:
        """The rows whose predictions are kept from every resample."""
        return slice(None, None, -(-len(self.rows) // _MOST_FOLLOWED))

    def refitted(self, rows: Sample, rng: np.random.Generator) -> Predictor:
        with without_fit_notes():
            return self.model.refit(self.frame, rows, int(rng.integers(2**32)))


class Replicate(NamedTuple):
    """A resample's model: its predictions, and its measures there and in the whole table."""

    values: np.ndarray
    train: np.ndarray
    test: np.ndarray


def bootstrap(
    cohort: Cohort, measures: Measures | None, repeats: int, notes: list[Note]
) -> Replicate:
    """Each field has a row for each resample that could be fitted."""
    answers = run(_replicate, range(repeats), (cohort, measures), progress="Resamples")
    fitted = _successes(answers, "resamples", notes)
    return Replicate(*map(np.array, zip(*fitted, strict=True)))


def _replicate(shared: tuple[Cohort, Measures | None], number: int) -> Replicate | str:
    cohort, measures = shared
    rng = np.random.default_rng([cohort.seed, _REFITS, number])
    drawn = cohort.rows.bootstrap(rng)
    try:
        predictions = Predictions.of(cohort.refitted(drawn, rng), cohort.frame)
    except _UNFITTABLE as error:
        return first_line(error)
    values = predictions.values[cohort.followed].astype(np.float32)
    if measures is None:
        return Replicate(values, np.empty(0), np.empty(0))
    return Replicate(values, measures(drawn, predictions), measures(cohort.rows, predictions))


def corrected(measures: Measures, apparent: np.ndarray, drawn: Replicate) -> Estimates:
    """The apparent measures less their optimism (Efron 1983; Harrell, Lee and Mark 1996)."""
    scale = _Scale.of(measures, _SHARES_EXPLAINED - {"r_squared"})  # R² is corrected as in rms.
    train, test = scale.forward(drawn.train), scale.forward(drawn.test)
    estimate = scale.forward(apparent) - _mean(train - test)
    below, above = _spreads(train - _TEST_WEIGHT * test)
    return scale.estimates(estimate, above, below)


def held_out(cohort: Cohort, parts: Sequence[np.ndarray], label: str) -> list[Predictions | str]:
    """Each part's predictions by a model of all the other rows, or why there are none."""
    return run(_predict_part, list(enumerate(parts)), cohort, progress=label)


def _predict_part(cohort: Cohort, task: tuple[int, np.ndarray]) -> Predictions | str:
    number, part = task
    others = cohort.rows.take(np.delete(np.arange(len(cohort.rows)), part))
    try:
        model = cohort.refitted(others, np.random.default_rng([cohort.seed, _PARTS, number]))
        # All rows are predicted, so that every part's linear predictors have the same centre.
        return Predictions.of(model, cohort.frame).take(part)
    except _UNFITTABLE as error:
        return first_line(error)


class Round(NamedTuple):
    """One split into folds: the `rows` of those that could be fitted, and their predictions."""

    rows: Sample
    predictions: Predictions
    folds: list[Sample]


def split_patients(rows: Sample) -> Sample:
    """A row for each patient, or a row of many would be all in one fold."""
    if rows.clusters is not None or (rows.frequencies == 1).all():
        return rows
    repeats = rows.repeats("Set method to 'bootstrap'.")
    return rows.take(repeats, np.ones(len(repeats)))


def cross_validate(cohort: Cohort, repeats: int, notes: list[Note]) -> list[Round]:
    """Rounds of cross-validation, with at least `repeats` fits in all."""
    rows = split_patients(cohort.rows)
    cohort = Cohort(cohort.model, cohort.frame.iloc[rows.positions], rows.renumbered(), cohort.seed)
    rows = cohort.rows
    units = len(rows) if rows.clusters is None else len(np.unique(rows.clusters))
    count = min(FOLDS, units, family_of(cohort.model.outcome).most_folds(rows))
    if count < 2:
        raise DataError("These rows are too few to cross-validate. Set method to 'bootstrap'.")
    seeds = np.random.default_rng([cohort.seed, _FOLDS]).integers(2**32, size=-(-repeats // count))
    parts = [part for seed in seeds for part in rows.folds(count, int(seed))]
    answers = held_out(cohort, parts, "Folds")
    _successes(answers, "folds", notes)
    rounds = []
    for start in range(0, len(parts), count):
        pairs = zip(answers[start : start + count], parts[start : start + count], strict=True)
        done = [(answer, part) for answer, part in pairs if not isinstance(answer, str)]
        if done:
            found, places = [answer for answer, _ in done], [part for _, part in done]
            scored = np.sort(np.concatenate(places))
            kept = rows.take(scored).renumbered()
            folds = [kept.take(scored.searchsorted(part)) for part in places]
            rounds.append(Round(kept, Predictions.joined(found, places), folds))
    return rounds


def across_rounds(
    measures: Measures, rounds: list[Round], apparent: np.ndarray, seed: int
) -> Estimates:
    """The mean over rounds, with limits from resampling the patients and their predictions."""
    scale = _Scale.of(measures)
    each_round = np.array([measures(each.rows, each.predictions) for each in rounds])
    estimate = _mean(scale.forward(each_round))
    # Pairs from different folds would favour the model that saw the other's outcome, which pulls a
    # weak model below chance. So ranks are compared within folds.
    within = run(_ranked_within, rounds, measures)
    for name in _RANKING.intersection(measures.names):
        estimate[measures.names.index(name)] = _mean(
            np.array([fold[name] for folds in within for fold in folds])
        )
    drawn = _resampled(measures, [(each.rows, each.predictions) for each in rounds], seed)
    # A patient also sways the other folds' models, which resampling the predictions misses. Of pure
    # noise, each pair of patients then counts twice, and the variance doubles.
    widening = np.sqrt(1 + _overfitting(measures, apparent, scale.back(estimate)))
    return scale.estimates(estimate, *_spreads(widening * scale.forward(drawn)))


def _overfitting(measures: Measures, apparent: np.ndarray, estimate: np.ndarray) -> float:
    """The share of the apparent gain over chance that is not real (Efron and Tibshirani 1997)."""
    name = "auc" if "auc" in measures.names else family_of(measures.outcome).metric
    at = measures.names.index(name)
    gain = apparent[at] - (0.5 if name in _RANKING else 0.0)
    return float(np.clip((apparent[at] - estimate[at]) / gain, 0, 1)) if gain > 0 else 1.0


def _ranked_within(measures: Measures, split: Round) -> list[dict[str, float]]:
    found = [measures.discrimination(fold, split.predictions) for fold in split.folds]
    if measures.horizon is not None:
        y, weights = measures.events(split.rows)
        for each, fold in zip(found, split.folds, strict=True):
            at = fold.positions
            each["auc"] = float(metrics.auc(y[at], split.predictions.values[at], weights[at]))
    return found


def as_they_are(
    measures: Measures,
    rows: Sample,
    predictions: Predictions,
    seed: int,
    repeats: int,
    notes: list[Note],
) -> tuple[Estimates, np.ndarray]:
    """The measures of fixed predictions, and their values in resamples of the rows."""
    drawn = _resampled(measures, [(rows, predictions)], seed, repeats)
    scale = _Scale.of(measures)
    estimate = scale.forward(measures(rows, predictions))
    found = scale.estimates(estimate, *_spreads(scale.forward(drawn)))
    return allow_for_unseen(found, measures, rows, predictions, notes), drawn


def allow_for_unseen(
    found: Estimates, measures: Measures, rows: Sample, predictions: Predictions, notes: list[Note]
) -> Estimates:
    """Each metric's limits, with what a patient from farther out in a heavy tail would change."""
    others = [measures(*each) for each in with_unseen(measures.outcome, rows, predictions)]
    if not others:
        return found
    scale = _Scale.of(measures)
    changes = scale.forward(np.array(others)) - scale.forward(measures(rows, predictions))
    changes[:, len(measures.names) :] = 0  # The curve ends short of that patient.
    changes[~np.isfinite(changes)] = 0
    centre, lower, upper = map(scale.forward, found)
    below = np.hypot(centre - lower, changes.min(axis=0, initial=0))
    above = np.hypot(upper - centre, changes.max(axis=0, initial=0))
    if (below + above > _MUCH_WIDER * (upper - lower))[: len(measures.names)].any():
        text = (
            "A few patients have extreme predictions or errors, and the limits allow for a new one "
            "who is more extreme still. Taking the logarithm of skewed variables may narrow them."
        )
        notes.append(Note("heavy tail", text))
    return found._replace(lower=scale.back(centre - below), upper=scale.back(centre + above))


def _resampled(
    measures: Measures,
    choices: list[tuple[Sample, Predictions]],
    seed: int,
    repeats: int = RESAMPLES,
) -> np.ndarray:
    return np.array(run(_measure_resample, range(repeats), (measures, choices, seed), "Intervals"))


def _measure_resample(
    shared: tuple[Measures, list[tuple[Sample, Predictions]], int], number: int
) -> np.ndarray:
    measures, choices, seed = shared
    rows, predictions = choices[number % len(choices)]
    return measures(rows.bootstrap(np.random.default_rng([seed, _FIXED, number])), predictions)


def _mean(values: np.ndarray) -> np.ndarray:
    """Down the rows, of the values that are defined."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.nanmean(np.where(np.isfinite(values), values, np.nan), axis=0))


def _spreads(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's standard deviation below its mean, and above it, which follow any skew."""
    with np.errstate(all="ignore"):
        errors = np.where(np.isfinite(values), values, np.nan) - _mean(values)
        below, above = (
            np.sqrt(np.where(side, errors**2, 0).sum(axis=0) / np.maximum(side.sum(axis=0) - 1, 1))
            for side in (errors <= 0, errors >= 0)
        )
    mostly_defined = np.isfinite(values).mean(axis=0) >= 0.5
    return np.where(mostly_defined, below, np.nan), np.where(mostly_defined, above, np.nan)


def _successes(answers: Sequence[Answer | str], what: str, notes: list[Note]) -> list[Answer]:
    reasons = [answer for answer in answers if isinstance(answer, str)]
    if reasons:
        problem = Note(
            "not fitted",
            "The model failed in {failed} of {total} {what} ({cause}).",
            failed=len(reasons),
            total=len(answers),
            what=what,
            cause=max(reasons, key=reasons.count),
        )
        if len(reasons) > len(answers) / 2:
            raise DataError(f"{problem} Simplify it, or validate it on other rows as test.")
        text = "{problem} The figures come from the others, and may flatter it."
        notes.append(Note(problem.kind, text, problem=problem))
    return [answer for answer in answers if not isinstance(answer, str)]
