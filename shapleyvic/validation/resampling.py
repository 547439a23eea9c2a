"""Repeating a model's whole recipe on resamples and folds, and the estimates that follow."""

from collections.abc import Sequence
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
from shapleyvic.validation.limits import (
    RANKING,
    SHARES_EXPLAINED,
    Estimates,
    Scale,
    defined_mean,
    margins,
)
from shapleyvic.validation.measuring import Measures, Predictions
from shapleyvic.validation.unseen import Patient, allow_for_unseen

FOLDS = 10
RESAMPLES = 200
# The spread of train − 1.25 × test gives limits that cover the corrected value's target
# (Harrell's "ABCLOC", as in rms 8.1's predab.resample).
_TEST_WEIGHT = 1.25
_MOST_FOLLOWED = 20_000  # patients whose every resampled prediction is held in memory
_UNFITTABLE = (ValueError, np.linalg.LinAlgError)
# Each use of the seed has a stream of its own.
_REFITS, _FOLDS, _FIXED, _PARTS = range(4)

Answer = TypeVar("Answer")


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
    plain = {"r_squared"}  # It is corrected as in rms, and its log would only widen its limits.
    averaged = Scale.of(measures, SHARES_EXPLAINED - plain)
    optimism = defined_mean(averaged.forward(drawn.train) - averaged.forward(drawn.test))
    estimate = averaged.back(averaged.forward(apparent) - optimism)
    scale = Scale.for_limits(measures, plain)
    with np.errstate(invalid="ignore"):
        errors = _TEST_WEIGHT * scale.forward(drawn.test) - scale.forward(drawn.train)
    return scale.around(estimate, *margins(errors))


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
    averaged, scale = Scale.of(measures, SHARES_EXPLAINED), Scale.for_limits(measures)
    each_round = np.array([measures(each.rows, each.predictions) for each in rounds])
    estimate = averaged.back(defined_mean(averaged.forward(each_round)))
    # Pairs from different folds would favour the model that saw the other's outcome, which pulls a
    # weak model below chance. So ranks are compared within folds.
    within = run(_ranked_within, rounds, measures)
    for name in RANKING.intersection(measures.names):
        estimate[measures.names.index(name)] = defined_mean(
            np.array([fold[name] for folds in within for fold in folds])
        )
    drawn = _resampled(measures, [(each.rows, each.predictions) for each in rounds], seed)
    # A patient also sways the other folds' models, which resampling the predictions misses. Of pure
    # noise, each pair of patients then counts twice, and the variance doubles.
    widening = np.sqrt(1 + _overfitting(measures, apparent, estimate))
    return scale.around(estimate, *margins(widening * scale.forward(drawn)))


def _overfitting(measures: Measures, apparent: np.ndarray, estimate: np.ndarray) -> float:
    """The share of the apparent gain over chance that is not real (Efron and Tibshirani 1997)."""
    name = "auc" if "auc" in measures.names else family_of(measures.outcome).metric
    at = measures.names.index(name)
    gain = apparent[at] - (0.5 if name in RANKING else 0.0)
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
    beyond: Sequence[Patient],
    seed: int,
    repeats: int,
    notes: list[Note],
) -> tuple[Estimates, np.ndarray]:
    """The measures of fixed predictions, and their values in resamples of the rows."""
    drawn = _resampled(measures, [(rows, predictions)], seed, repeats)
    scale = Scale.for_limits(measures)
    found = scale.around(measures(rows, predictions), *margins(scale.forward(drawn)))
    return allow_for_unseen(found, measures, rows, predictions, beyond, notes), drawn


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
