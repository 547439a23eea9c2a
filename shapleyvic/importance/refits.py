"""A check on the width of confidence intervals, by fitting and explaining reweighted rows.

Where large effects cancel, or nearly separate the outcome, the smooth stand-in for a value
(`score_path.py`) can vary ten times as much as the value or, for a count, a third as much. The
Bayesian bootstrap (Rubin 1981) shows that. It drops no row, so every level can still be fitted.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from shapleyvic import parallel
from shapleyvic.data.design import Design
from shapleyvic.data.thinning import Thinning
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.errors import DataError
from shapleyvic.families import family_of, likelihood_of
from shapleyvic.families.family import Loss
from shapleyvic.importance.calibration import calibrated
from shapleyvic.importance.confidence import Factors
from shapleyvic.importance.measuring import model_values
from shapleyvic.importance.precision import DEFAULT_TOLERANCE, Values
from shapleyvic.importance.score_path import ScorePath
from shapleyvic.models.fitting import best_params_near
from shapleyvic.models.imputation import completed

# The signs of a poor stand-in: its distance from the values, as a share of the largest, or an error
# so many times that of their sum. Being too narrow is worse, so a count is checked sooner.
_FAR, _FAR_FOR_COUNTS, _UNSURE = 0.35, 0.04, 3.0
_REFITS = 24, 96  # they give a normal SD to within 15%, or 7%
_WORK = 10_000_000  # of refits × rows × slopes², up to which more than the fewest are quick
_BY_CHANCE = 1.2  # a spread that is no more times the stand-in's changes nothing
_MARGIN = 1.5  # refits know only this table's effects, so they narrow an interval with caution
# All take the same coalitions, so most of their error is the same. Within these limits it may be
# as large as the values' own spread, which falls with the root of the rows.
_TOLERANCES = 0.02, 0.06
_MOST_NOISE = 2  # times its expected variance, which the fewest refits pass once in 300 times
_MOST_ROWS, _THINNED_ROWS = 10_000, 5000
_MOST_HALVINGS = 10
_SEED_KEY = 11  # sets the weights apart from the other random numbers of the same seed


@dataclass(frozen=True, eq=False)
class _Job:
    optimum: Ensemble
    training: Design
    held_out: Design | None
    seed: int


def needs_refits(factors: Factors, rows: Design, values: np.ndarray, errors: np.ndarray) -> bool:
    """Whether the best model's `values`, with these standard `errors`, have a poor stand-in."""
    if family_of(rows.outcome).loss is Loss.SQUARED_ERROR:  # It is the value itself.
        return False
    smooth = np.add.reduceat(np.multiply(*np.split(factors.estimate, 2)), rows.slope_starts[:-1])
    far = (_FAR_FOR_COUNTS if rows.outcome.is_count else _FAR) * np.abs(values).max()
    is_unsure = errors.max() > _UNSURE * np.sqrt(factors.gain_variance)
    return bool(is_unsure or np.abs(smooth - values).max() > far)


def width_ratios(
    optima: Ensemble, training: Design, held_out: Design | None, spreads: np.ndarray, seed: int
) -> np.ndarray:
    """How many times as wide each interval must be, given its `spreads` by the stand-in.

    Refits widen it if they exceed the first spread, which is the whole, and narrow it if they fall
    short of the second, which the rows show. `optima` has the best model, or each imputation's.
    """
    job = _Job(
        replace(optima, imputers=()),
        _few(training, optima),
        held_out and _few(held_out, optima),
        seed,
    )
    n_rows = len(job.training.y) + (len(job.held_out.y) if job.held_out else 0)
    count = int(np.clip(_WORK / (n_rows * training.n_slopes**2), *_REFITS))
    with parallel.part(1 / 2 if optima.imputers else 1):
        parallel.expect(count)
        label = "Checking the intervals"
        found = parallel.run(_refitted_values, range(count), job, label, local=True, work=count)
    variances = np.vstack([each.values for each in found]).var(axis=0, ddof=1)
    noise = np.vstack([each.variances for each in found]).mean(axis=0)
    if optima.imputers:  # Rubin's rules: the refits show only the variance within an imputation.
        each = model_values(optima, held_out or training, training, DEFAULT_TOLERANCE, seed, False)
        inflation = 1 + 1 / len(optima.imputers)
        variances += inflation * each.values.var(axis=0, ddof=1)
        noise += inflation * each.variances.mean(axis=0)
    sds = np.sqrt([(variances - _MOST_NOISE * noise).clip(0), variances])
    least, most = np.divide(sds, spreads, np.ones(sds.shape), where=spreads > 0)
    # A count's value then turns on its few most extreme rows, and other cohorts have worse ones.
    wider = least * (_MARGIN if training.outcome.is_count else 1)
    return np.where(least > _BY_CHANCE, wider, np.minimum(_MARGIN * most, 1))


def _few(rows: Design, optima: Ensemble) -> Design:
    """In an order that the table's has no say in. A thinned row counts as so many patients."""
    if optima.imputers and rows.unfilled is not None:
        rows = next(
            completed(optima.regression.encoder, rows, optima.imputers, optima.settings.seed)
        )
    rows, params = rows.collapse(), optima.params[0]
    # A count's value can hang on its few farthest rows, and a sample would show a third of its SD.
    if rows.sample.is_simple and len(rows.y) > _MOST_ROWS and not rows.outcome.is_count:
        few = Thinning(rows, params[None, -rows.n_slopes :], to_fit=True).to(_THINNED_ROWS)
        # Otherwise a variable without an effect would have one by chance, and vary with it.
        rows = calibrated(few, ScorePath(likelihood_of(rows), params))
        sample = replace(rows.sample, frequencies=rows.weights, sampling_weights=None)
        rows = replace(rows, sample=sample)
    return rows.in_order_of_content()


def _refitted_values(job: _Job, number: int) -> Values:
    rng = np.random.default_rng([job.seed, _SEED_KEY, number])
    training = _reweighted(job.training, rng)
    rows = _reweighted(job.held_out, rng) if job.held_out else training
    best = job.optimum.regression.fit
    move = best_params_near(likelihood_of(training), best) - best.params
    tolerance = float(np.clip(rows.n_rows**-0.5, *_TOLERANCES))

    def values(share: float) -> Values:
        refitted = replace(job.optimum, params=(best.params + share * move)[None])
        return model_values(refitted, rows, training, tolerance, job.seed, False)

    # The weights may all but separate the outcome, with slopes too steep to be explained. Such a
    # refit is drawn back, since to leave it out would hide the farthest.
    for halvings in range(_MOST_HALVINGS):
        with suppress(DataError):
            return values(0.5**halvings)
    return values(0)


def _reweighted(rows: Design, rng: np.random.Generator) -> Design:
    """Each patient, or each cluster, gets a weight with a mean and a variance of 1."""
    weights = rows.sample.units.random_weights(rng) * rows.weights / rows.sample.frequencies
    sample = replace(rows.sample, sampling_weights=weights, clusters=None, strata=None)
    return replace(rows, sample=sample)
