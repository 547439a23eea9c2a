"""From a learner's refits, or from fitted estimators, to a result."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil

import numpy as np

from shapleyvic import parallel
from shapleyvic.data.risk_sets import nelson_aalen
from shapleyvic.errors import DataError
from shapleyvic.families import family_of
from shapleyvic.importance.conditional import DonorFinder
from shapleyvic.importance.folds import SUBSAMPLE, Explained, Fold, Work, draws_of, pooled_result
from shapleyvic.importance.mixing import MixingModel, Table
from shapleyvic.importance.result import Result
from shapleyvic.models.learner_hazards import FollowUp, RiskSets
from shapleyvic.models.learner_losses import per_exposure, targets
from shapleyvic.models.learner_recipe import N_FOLDS, FittedLearner, Learn, LearnerRows
from shapleyvic.models.predictor import Predictor
from shapleyvic.models.training_signs import training_sign
from shapleyvic.notes import Note
from shapleyvic.parallel import serial_blas

TOLERANCE = 0.02  # well under the sampling error of most tables
N_REFITS = 40  # the fewest whose range is a 95% interval
_LEAST_PER_FOLD = 2  # rows of each class
_VARIABLES_PER_TASK = 50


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
    work = Work(rows, table, follow_up, donors, tolerance, confidence, step.seed)
    shared = (work, parts, leaders, per_fold)
    refits = parallel.run(_refit, range(N_FOLDS * per_fold), shared, "Explaining refits")
    folds = []
    for at, part in enumerate(parts):
        explained = [each for _, each in refits[at * per_fold : (at + 1) * per_fold]]
        scores = [each.predictions for each in explained]
        folds.append(Fold(part, explained, draws_of(work, part, scores)))
    models = [model for model, _ in refits]
    optimum = replace(optimum.with_risks(table.inputs, sample), rows=rows.frame)
    return pooled_result(work, step.name, folds, models, optimum, range(len(models)), notes)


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
    work = Work(rows, table, follow_up, _donors(table, rows, seed), tolerance, confidence, seed)
    draws = draws_of(work, everything, [each.predictions for each in mixing])
    names, ratios = np.array(list(models)), draws["loss_ratio"].to_numpy()
    if not (kept := draws["kept"].to_numpy()).all():
        worse = ", ".join(
            f"{name} ({x - 1:+.1%})" for name, x in zip(names[~kept], ratios[~kept], strict=True)
        )
        text = "Left out for clearly more loss than {best} on these rows: {worse}."
        notes.append(Note("not near-optimal", text, best=str(names[ratios.argmin()]), worse=worse))
    chosen = [mixing[at] for at in np.flatnonzero(kept)]
    explained = [work.explain(x, everything, at, len(chosen), 1) for at, x in enumerate(chosen)]
    fold = Fold(everything, explained, draws[kept])
    members = [models[each.name] for each in chosen]
    kinds = ", ".join(dict.fromkeys(model.name for model in members))
    optimum = members[ratios[kept].argmin()]
    result = pooled_result(work, kinds, [fold], members, optimum, names[kept].tolist(), notes)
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
    shared: tuple[Work, list[np.ndarray], list[FittedLearner], int], number: int
) -> tuple[FittedLearner, Explained]:
    """A fold's first model is fitted to all its training rows, and the others to subsamples."""
    work, parts, leaders, per_fold = shared
    (fold, turn), recipe, table = divmod(number, per_fold), work.rows.recipe, work.table
    model, sample = leaders[fold], work.rows.sample
    if turn:
        rng = np.random.default_rng([work.seed, 3, number])
        train = sample.take(np.delete(np.arange(len(sample)), parts[fold]))
        train = train.subsample(round(SUBSAMPLE * train.n_rows), rng)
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
