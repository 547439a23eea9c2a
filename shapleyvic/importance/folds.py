"""Estimators explained on folds of the rows, and the result that the folds pool to."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

from shapleyvic.data.sample import Sample
from shapleyvic.ensembles.estimator_set import EstimatorSet, Learned, near_optimal
from shapleyvic.families import family_of
from shapleyvic.findings.protocol import Measurement
from shapleyvic.importance.baseline_gap import gap_notes
from shapleyvic.importance.conditional import N_DONORS, loss_rises
from shapleyvic.importance.mixing import MixingModel, Table
from shapleyvic.importance.result import Result
from shapleyvic.importance.sampled_game import SampledValues
from shapleyvic.metrics.means import margins, p_above_zero, standard_errors
from shapleyvic.models.learner_hazards import FollowUp, hazard_ratios
from shapleyvic.models.learner_losses import per_exposure, sample_losses, targets
from shapleyvic.models.learner_recipe import N_FOLDS, LearnerRows
from shapleyvic.models.learners import LEARNERS
from shapleyvic.models.predictor import Predictor
from shapleyvic.notes import Note

# Of a fold's training rows. A bootstrap's repeats would leak into a learner's own tuning splits.
SUBSAMPLE = 0.8
_SWAPS_PER_VARIABLE = 8000  # With more rows than need this many, each takes fewer donors.
# Two rows in different folds each train the other's model. So in a useless variable's rise in loss
# each pair counts twice, which doubles its variance. A single slope's rise is so skewed that the
# plain t-test keeps its level, but a tree's is not: with 30 clusters, it rejected 9% of nulls.
_FOLD_INFLATION = 2.0
# Subsamples vary by 1 / share − 1 of what new training rows would (Shao and Wu 1989), and all the
# folds together have more rows than one.
_STUDY_OVER_REFITS = (1 - 1 / N_FOLDS) / (1 / SUBSAMPLE - 1)


@dataclass(frozen=True, eq=False)
class Work:
    """What every task shares. `donors` is (variables, rows, donors)."""

    rows: LearnerRows
    table: Table
    follow_up: FollowUp | None
    donors: np.ndarray
    tolerance: float
    confidence: bool
    seed: int

    def explain(
        self, model: MixingModel, part: np.ndarray, number: int, together: int, n_folds: int
    ) -> "Explained":
        """One of the models that are explained `together` on these rows, and share donors."""
        sample = self.rows.sample.take(part)
        seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
        values = model.values(part, sample, self.tolerance, seed, n_folds)
        count = min(N_DONORS, ceil(_SWAPS_PER_VARIABLE / len(self.table) / together))
        if model.terms is not None:
            count = N_DONORS
        turns = (number * count + np.arange(count)) % self.donors.shape[2]
        rises = loss_rises(model, part, sample, self.donors[:, part][:, :, turns])
        return Explained(model.predictions[part], values, rises)


@dataclass(frozen=True, eq=False)
class Explained:
    """One model on its rows: predictions, values, and (rows, variables) rises in loss."""

    predictions: np.ndarray
    values: SampledValues
    rises: np.ndarray


@dataclass(frozen=True, eq=False)
class Fold:
    """Some rows, and the models that were explained on them."""

    rows: np.ndarray
    explained: list[Explained]
    draws: pd.DataFrame

    @property
    def kept(self) -> list[Explained]:
        return [self.explained[at] for at in np.flatnonzero(self.draws["kept"])]


def _losses(work: Work, part: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(rows, models) losses of such scores."""
    if work.follow_up is not None:
        return work.follow_up.losses(part, hazard_ratios(scores))
    return sample_losses(family_of(work.rows.recipe.outcome), work.rows.sample.take(part), scores)


def _null_losses(work: Work, part: np.ndarray) -> np.ndarray:
    if work.follow_up is not None:
        return work.follow_up.risk_sets.losses(np.ones((len(work.table), 1)))[part, 0]
    rates = per_exposure(work.rows.sample)
    mean = np.average(targets(family_of(work.rows.recipe.outcome), rates.y), 0, rates.weights)
    return _losses(work, part, np.array([[mean]]))[:, 0]


def draws_of(work: Work, part: np.ndarray, scores: list[np.ndarray]) -> pd.DataFrame:
    sample = work.rows.sample.take(part)
    null_loss = float(np.average(_null_losses(work, part), weights=sample.weights))
    return near_optimal(_losses(work, part, np.stack(scores, axis=1)), null_loss, sample)


def pooled_result(
    work: Work,
    name: str,
    folds: list[Fold],
    models: Sequence[Predictor],
    optimum: Predictor,
    labels: Sequence[int | str],
    notes: list[Note],
) -> Result:
    rows, sample, recipe = work.rows, work.rows.sample, work.rows.recipe
    variables = pd.Index(recipe.variables, name="variable")
    by_row, rises = np.zeros((2, len(sample), len(variables)))
    gains = np.zeros(len(sample))
    scores = np.zeros((len(sample), *folds[0].explained[0].predictions.shape[1:]))
    for fold in folds:
        by_row[fold.rows] = np.mean([each.values.by_row for each in fold.kept], axis=0)
        # Refits that were left out count too, or the rows would choose the models that they test.
        rises[fold.rows] = np.mean([each.rises for each in fold.explained], axis=0)
        losses = _losses(work, fold.rows, np.stack([x.predictions for x in fold.explained], 1))
        gains[fold.rows] = _null_losses(work, fold.rows) - losses.mean(axis=1)
        leader = 0 if len(folds) > 1 else fold.draws["loss_ratio"].to_numpy().argmin()
        scores[fold.rows] = fold.explained[leader].predictions
    mean = np.average(by_row, 0, sample.weights)
    deviations, variances = zip(*(_spread(fold, sample) for fold in folds), strict=True)
    gain = np.average(gains, weights=sample.weights)
    if len(folds) == 1 and work.follow_up is None:
        # A supplied model's mean may be far off. That is no variable's doing, nor part of its gain.
        gain = mean.sum()
        notes += gap_notes(family_of(recipe.outcome), sample, scores, gain)
    missing = pd.Series([source.missing_share for source in recipe.inputs]).groupby(recipe.owners)
    is_flexible = len(folds) > 1 and (name not in LEARNERS or LEARNERS[name].is_flexible)
    evidence = {
        "p_value": p_above_zero(rises, sample, _FOLD_INFLATION if is_flexible else 1.0),
        # A swap costs twice what a refit without the variable would (Hooker, Mentch and Zhou 2021).
        "unique": np.average(rises, 0, sample.weights).clip(0) / (2 * gain if gain > 0 else np.nan),
        "missing": missing.max().to_numpy(),
    }
    if work.confidence:
        errors = np.sqrt(standard_errors(by_row, sample) ** 2 + np.mean(variances, axis=0))
        margin = margins(errors, sample)
        evidence |= {"ci_lower": mean - margin, "ci_upper": mean + margin}
    draws = pd.concat([fold.draws for fold in folds], ignore_index=True)
    kept = draws["kept"].to_numpy()
    estimators = EstimatorSet(
        optimum, tuple(models), draws["loss_ratio"].to_numpy(), tuple(variables)
    )
    learned = Learned(
        name,
        recipe,
        sample.n_rows,
        sample.n_events if recipe.outcome.event else None,
        sample.n_units,
        len(folds) if len(folds) > 1 else 0,
        draws,
        float(p_above_zero(gains[:, None], sample)[0]),
        estimators.take(kept),
        sample,
        tuple(fold.rows for fold in folds),
        scores,
    )
    error = _error([each.values for fold in folds for each in fold.kept], mean, len(folds))
    if error > work.tolerance:
        text = "The Monte Carlo error stopped at {error:.2%}, above the tolerance."
        notes.append(Note("imprecise", text, error=error))
    index = pd.Index(labels, name="model")[kept]
    return Result(
        pd.DataFrame(np.asfortranarray(mean + np.concatenate(deviations)), index, variables),
        "calibrated",
        measurement=Measurement(sample.n_rows, True, work.tolerance, 0.05, work.seed, error),
        notes=tuple(notes),
        rows=rows.frame,
        evidence=pd.DataFrame(evidence, variables),
        learner=learned,
    )


def _spread(fold: Fold, everyone: Sample) -> tuple[np.ndarray, np.ndarray]:
    """How a fold's models would differ from their mean on all the rows, and a new study's from it.

    Part of their spread is the chance of the fold's few rows, which all the rows would even out.
    The rest shows the variance that other training rows would add to a value.
    """
    sample, values = everyone.take(fold.rows), np.array([x.values.values for x in fold.kept])
    deviations, share = values - values.mean(axis=0), sample.weights.sum() / everyone.weights.sum()
    if len(fold.rows) == len(everyone) or len(values) < 2:
        return deviations, np.zeros(values.shape[1])
    by_row = np.array([each.values.by_row for each in fold.kept])
    noise = np.mean([standard_errors(x, sample) ** 2 for x in by_row - by_row.mean(axis=0)], axis=0)
    total = deviations.var(axis=0)
    noise_share = np.divide(noise, total, out=np.zeros_like(total), where=total > 0).clip(0, 1)
    unbiased = len(values) / (len(values) - 1)
    # Each fold's rows also train the others' models, which adds about the refits' own noise.
    variances = unbiased * (share * noise + _STUDY_OVER_REFITS * total * (1 - noise_share))
    return deviations * np.sqrt(unbiased * (1 - (1 - share) * noise_share)), variances


def _error(found: list[SampledValues], mean: np.ndarray, n_folds: int) -> float:
    """The Monte Carlo error of one model's values on all the rows."""
    squares = np.mean([each.variances / n_folds + each.biases**2 for each in found], axis=0)
    return float(np.sqrt(squares.max() / np.mean([each.scale**2 for each in found])))
