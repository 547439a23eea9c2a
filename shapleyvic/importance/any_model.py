"""From a learner's refits, or from fitted estimators, to a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import pandas as pd

from shapleyvic import parallel
from shapleyvic.data.risk_sets import nelson_aalen
from shapleyvic.data.sample import Sample
from shapleyvic.ensembles.estimator_set import EstimatorSet, Learned, near_optimal
from shapleyvic.errors import DataError
from shapleyvic.families import family_of
from shapleyvic.findings.protocol import Measurement
from shapleyvic.importance.conditional import N_DONORS, DonorFinder, loss_rises
from shapleyvic.importance.mixing import MixingModel, Table
from shapleyvic.importance.result import Result
from shapleyvic.importance.sampled_game import SampledValues
from shapleyvic.metrics.means import margins, p_above_zero, standard_errors
from shapleyvic.models.learner_hazards import FollowUp, RiskSets, hazard_ratios
from shapleyvic.models.learner_losses import per_exposure, sample_losses, targets
from shapleyvic.models.learner_recipe import N_FOLDS, FittedLearner, Learn, LearnerRows
from shapleyvic.models.learners import LEARNERS
from shapleyvic.models.predictor import Predictor
from shapleyvic.models.training_signs import training_sign
from shapleyvic.notes import Note
from shapleyvic.parallel import serial_blas

TOLERANCE = 0.02  # well under the sampling error of most tables
N_REFITS = 40  # the fewest whose range is a 95% interval
# Of a fold's training rows. A bootstrap's repeats would leak into a learner's own tuning splits.
_SUBSAMPLE = 0.8
# Subsamples vary by 1 / share − 1 of what new training rows would (Shao and Wu 1989), and all the
# folds together have more rows than one.
_STUDY_OVER_REFITS = (1 - 1 / N_FOLDS) / (1 / _SUBSAMPLE - 1)
_LEAST_PER_FOLD = 2  # rows of each class
_SWAPS_PER_VARIABLE = 8000  # With more rows than need this many, each takes fewer donors.
_VARIABLES_PER_TASK = 50
# Two rows in different folds each train the other's model. So in a useless variable's rise in loss
# each pair counts twice, which doubles its variance. A single slope's rise is so skewed that the
# plain t-test keeps its level, but a tree's is not: with 30 clusters, it rejected 9% of nulls.
_FOLD_INFLATION = 2.0


@dataclass(frozen=True, eq=False)
class _Work:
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
    ) -> "_Explained":
        """One of the models that are explained `together` on these rows, and share donors."""
        sample = self.rows.sample.take(part)
        seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
        values = model.values(part, sample, self.tolerance, seed, n_folds)
        count = min(N_DONORS, ceil(_SWAPS_PER_VARIABLE / len(self.table) / together))
        if model.terms is not None:
            count = N_DONORS
        turns = (number * count + np.arange(count)) % self.donors.shape[2]
        rises = loss_rises(model, part, sample, self.donors[:, part][:, :, turns])
        return _Explained(model.predictions[part], values, rises)


@dataclass(frozen=True, eq=False)
class _Explained:
    """One model on its rows: predictions, values, and (rows, variables) rises in loss."""

    predictions: np.ndarray
    values: SampledValues
    rises: np.ndarray


@dataclass(frozen=True, eq=False)
class _Fold:
    """Some rows, and the models that were explained on them."""

    rows: np.ndarray
    explained: list[_Explained]
    draws: pd.DataFrame

    @property
    def kept(self) -> list[_Explained]:
        return [self.explained[at] for at in np.flatnonzero(self.draws["kept"])]


@serial_blas()
def explain_refits(
    rows: LearnerRows,
    step: Learn,
    n_models: int,
    tolerance: float,
    confidence: bool,
    notes: list[Note],
) -> Result:
    """Refit a learner without each fold of the rows, and explain the refits on that fold."""
    sample, recipe = rows.sample, rows.recipe
    _check_enough(rows)
    parts, per_fold = sample.folds(N_FOLDS, step.seed), ceil(n_models / N_FOLDS)
    table = Table.of(step.read(recipe, rows.frame), recipe)
    everything = np.arange(len(sample))
    training = [*(np.delete(everything, part) for part in parts), everything]
    *leaders, optimum = parallel.run(_fit, training, (step, rows, table), "Fitting")
    follow_up = None
    if recipe.outcome.time is not None:
        unseen = np.empty(len(sample))
        for part, leader in zip(parts, leaders, strict=True):
            unseen[part] = leader.predict(table.take(part).inputs)
        follow_up = FollowUp(RiskSets(sample), unseen)
    donors = _donors(table, rows, step.seed)
    work = _Work(rows, table, follow_up, donors, tolerance, confidence, step.seed)
    shared = (work, parts, leaders, per_fold)
    refits = parallel.run(_refit, range(N_FOLDS * per_fold), shared, "Explaining refits")
    folds = []
    for at, part in enumerate(parts):
        explained = [each for _, each in refits[at * per_fold : (at + 1) * per_fold]]
        scores = [each.predictions for each in explained]
        folds.append(_Fold(part, explained, _draws(work, part, scores)))
    models = [model for model, _ in refits]
    optimum = replace(optimum.with_risks(table.inputs, sample), rows=rows.frame)
    return _result(work, step.name, folds, models, optimum, range(len(models)), notes)


@serial_blas()
def explain_supplied(
    rows: LearnerRows,
    models: Mapping[str, Predictor],
    tolerance: float,
    confidence: bool,
    seed: int,
    notes: list[Note],
) -> Result:
    """Explain those of some fitted estimators that are near-optimal on the rows."""
    sample, recipe = rows.sample, rows.recipe
    table, everything = Table.of(rows.frame[recipe.columns], recipe), np.arange(len(sample))
    # Each model scores all the rows, and so has a baseline hazard of its own.
    follow_up = FollowUp(RiskSets(sample), np.zeros(len(sample))) if recipe.outcome.time else None
    mixing = [
        MixingModel(
            name, x.judged_scores, recipe.outcome, table, None, getattr(x, "cuts", None), follow_up
        )
        for name, x in models.items()
    ]
    for each, model in zip(mixing, models.values(), strict=True):
        if sign := training_sign(model, each.predictions, sample):
            text = (
                "These look like the training rows of {model}: {sign}. If so, what it has "
                "memorised counts as importance, and the p-values are far too small. Explain it "
                "on other rows, or give it to sv.analyze as `model`."
            )
            notes.append(Note("training rows", text, model=each.name, sign=sign))
    work = _Work(rows, table, follow_up, _donors(table, rows, seed), tolerance, confidence, seed)
    draws = _draws(work, everything, [each.predictions for each in mixing])
    names, ratios = np.array(list(models)), draws["loss_ratio"].to_numpy()
    if not (kept := draws["kept"].to_numpy()).all():
        worse = ", ".join(
            f"{name} ({x - 1:+.1%})" for name, x in zip(names[~kept], ratios[~kept], strict=True)
        )
        text = "Left out for clearly more loss than {best} on these rows: {worse}."
        notes.append(Note("not near-optimal", text, best=str(names[ratios.argmin()]), worse=worse))
    chosen = [mixing[at] for at in np.flatnonzero(kept)]
    explained = [work.explain(x, everything, at, len(chosen), 1) for at, x in enumerate(chosen)]
    fold = _Fold(everything, explained, draws[kept])
    members = [models[each.name] for each in chosen]
    kinds = ", ".join(dict.fromkeys(model.name for model in members))
    optimum = members[ratios[kept].argmin()]
    result = _result(work, kinds, [fold], members, optimum, names[kept].tolist(), notes)
    assert result.learner is not None
    return replace(result, learner=replace(result.learner, draws=draws.set_axis(names.tolist())))


def _check_enough(rows: LearnerRows) -> None:
    sample, outcome = rows.sample, rows.recipe.outcome
    least = _LEAST_PER_FOLD * N_FOLDS
    needed, is_enough = f"{least} in each class of", family_of(outcome).most_folds(sample) >= least
    if outcome.is_graded:
        # No two rows of a rare grade share a fold, so each fit still has the grade.
        needed = f"{_LEAST_PER_FOLD} at each grade of"
        is_enough = (
            len(sample) >= 2 * least and np.bincount(sample.y.astype(int)).min() >= _LEAST_PER_FOLD
        )
    elif outcome.is_count or outcome.time:
        needed = f"{least} with a count above 0 in" if outcome.is_count else f"{least} events in"
    if not is_enough:
        raise DataError(
            f"A learner is explained on rows that it has not seen, which takes {2 * least} "
            f"rows, and {needed} {outcome.name!r}. Leave model out to fit a regression"
            + (", or merge the rare labels." if outcome.has_classes else ".")
        )


def _fit(shared: tuple[Learn, LearnerRows, Table], train: np.ndarray) -> FittedLearner:
    step, rows, table = shared
    return step.fit(rows.recipe, table.take(train).inputs, rows.sample.take(train))


def _refit(
    shared: tuple[_Work, list[np.ndarray], list[FittedLearner], int], number: int
) -> tuple[FittedLearner, _Explained]:
    """A fold's first model is fitted to all its training rows, and the others to subsamples."""
    work, parts, leaders, per_fold = shared
    (fold, turn), recipe, table = divmod(number, per_fold), work.rows.recipe, work.table
    model, sample = leaders[fold], work.rows.sample
    if turn:
        rng = np.random.default_rng([work.seed, 3, number])
        train = sample.take(np.delete(np.arange(len(sample)), parts[fold]))
        train = train.subsample(round(_SUBSAMPLE * train.n_rows), rng)
        step = replace(model.step, seed=int(rng.integers(2**31)))
        model = step.fit(recipe, table.take(train.positions).inputs, train, like=model)
    terms = model.additive_parts(table.inputs)
    terms = None if terms is None else table.by_variable(terms)
    mixing = MixingModel(
        model.name, model.predict, recipe.outcome, table, terms, model.cuts, work.follow_up
    )
    return model, work.explain(mixing, parts[fold], number, per_fold, N_FOLDS)


def _donors(table: Table, rows: LearnerRows, seed: int) -> np.ndarray:
    variables = np.arange(table.n_variables)
    tasks = np.array_split(variables, ceil(len(variables) / _VARIABLES_PER_TASK))
    marks = targets(family_of(rows.recipe.outcome), per_exposure(rows.sample).y)
    if rows.sample.time is not None:
        marks = marks - nelson_aalen(rows.sample)
    finder = DonorFinder(table, rows.sample, seed, marks)
    return np.concatenate(parallel.run(_find_donors, tasks, finder, "Matching rows", local=True))


def _find_donors(finder: DonorFinder, variables: np.ndarray) -> np.ndarray:
    return np.array([finder.donors(variable) for variable in variables])


def _losses(work: _Work, part: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(rows, models) losses of such scores."""
    if work.follow_up is not None:
        return work.follow_up.losses(part, hazard_ratios(scores))
    return sample_losses(family_of(work.rows.recipe.outcome), work.rows.sample.take(part), scores)


def _null_losses(work: _Work, part: np.ndarray) -> np.ndarray:
    if work.follow_up is not None:
        return work.follow_up.risk_sets.losses(np.ones((len(work.table), 1)))[part, 0]
    rates = per_exposure(work.rows.sample)
    mean = np.average(targets(family_of(work.rows.recipe.outcome), rates.y), 0, rates.weights)
    return _losses(work, part, np.array([[mean]]))[:, 0]


def _draws(work: _Work, part: np.ndarray, scores: list[np.ndarray]) -> pd.DataFrame:
    sample = work.rows.sample.take(part)
    null_loss = float(np.average(_null_losses(work, part), weights=sample.weights))
    return near_optimal(_losses(work, part, np.stack(scores, axis=1)), null_loss, sample)


def _result(
    work: _Work,
    name: str,
    folds: list[_Fold],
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


def _spread(fold: _Fold, everyone: Sample) -> tuple[np.ndarray, np.ndarray]:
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
