"""What the rows say of a regression's variables, beyond the values of its near-optimal models."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from shapleyvic.data.columns import TableLike
from shapleyvic.data.design import Design
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.families import likelihood_of
from shapleyvic.findings.protocol import ALPHA
from shapleyvic.findings.verdicts import shares
from shapleyvic.importance.confidence import (
    Factors,
    distances_and_spreads,
    factors_of,
    pool_factors,
    with_baseline_gain,
)
from shapleyvic.importance.measuring import model_values
from shapleyvic.importance.refits import needs_refits, width_ratios
from shapleyvic.importance.result import Result
from shapleyvic.importance.score_path import ScorePath
from shapleyvic.importance.unique import gain_and_rises
from shapleyvic.importance.unseen import count_errors, shares_lost
from shapleyvic.models.fitting import fit
from shapleyvic.models.imputation import completed
from shapleyvic.notes import Note
from shapleyvic.parallel import part, serial_blas

_OPTIMUM_PART = 0.2  # of the progress bar that is left; refits may need the rest


@serial_blas()
def with_evidence(result: Result, data: TableLike | None, confidence: bool) -> Result:
    """The result with each variable's unique part and, with `confidence`, its confidence limits.

    The unique part needs the training rows, which `data` can supply. Studies' replicates report
    neither, and so never come here.
    """
    ensemble, regression = result.ensemble, result.ensemble.regression
    evidence, training = dict[str, ArrayLike](), None
    parts, factors, optima, notes = [], [], [], list[Note]()
    if data is not None or regression.data is not None:
        training = regression.training(data)[1]
        for path in _paths(ensemble, training, held_out=False):
            parts.append(_parts_of_gain(path, bool(regression.fit.penalty)))
            optima.append(path.params)
            if confidence and result.rows is None:
                factors.append(_factors(ensemble, path, held_out=False))
        total, rises, gains = map(sum, zip(*parts, strict=True))
        evidence["unique"] = rises / (total or np.inf)
        evidence["optimum_share"] = shares(pd.Series(gains)).to_numpy()
    if confidence:
        rows = training
        if result.rows is not None:
            rows = regression.encoder.design(result.rows, [])
            paths = _paths(ensemble, rows, held_out=True)
            factors = [_factors(ensemble, path, held_out=True) for path in paths]
        assert rows is not None
        limits = _limits(result, rows, training, optima, pool_factors(factors), notes)
        evidence["ci_lower"], evidence["ci_upper"] = limits.T
    found = pd.DataFrame(evidence, result.values.columns) if evidence else None
    return replace(result, evidence=found, notes=(*result.notes, *notes))


def _paths(ensemble: Ensemble, rows: Design, held_out: bool) -> Iterator[ScorePath]:
    """The path to the best model, on the rows or on each of their imputations."""
    regression = ensemble.regression
    params = regression.fit.params
    if not ensemble.imputers or rows.unfilled is None:
        yield ScorePath(likelihood_of(rows.collapse()), params)
        return
    for each in completed(regression.encoder, rows, ensemble.imputers, ensemble.settings.seed):
        likelihood = likelihood_of(each)
        yield ScorePath(likelihood, params if held_out else fit(likelihood, params).params)


def _parts_of_gain(path: ScorePath, penalised: bool) -> tuple[float, np.ndarray, np.ndarray]:
    """The best model's gain, the part that is unique to each variable, and each one's own part."""
    rows = path.likelihood.design
    if not rows.sample.is_simple:
        path = ScorePath(likelihood_of(rows.summed()), path.params)
    return *gain_and_rises(path, penalised), path.smooth_values(path.params[None])[0]


def _factors(ensemble: Ensemble, path: ScorePath, held_out: bool) -> Factors:
    regression = ensemble.regression
    return factors_of(path, regression.fit, regression.encoder.flags, held_out)


def _limits(
    result: Result,
    rows: Design,
    training: Design | None,
    optima: list[np.ndarray],
    factors: Factors,
    notes: list[Note],
) -> np.ndarray:
    """(variables, 2). `optima` are the parameters that fit `training`, or each imputation of it."""
    ensemble, measured, regression = result.ensemble, result.measurement, result.ensemble.regression
    assert measured is not None
    copies = np.tile(regression.fit.params, (len(ensemble.imputers) or 1, 1))
    optimum = replace(ensemble, params=copies)
    with part(_OPTIMUM_PART):
        found = model_values(optimum, rows, training, measured.tolerance, measured.seed, False)
    values, noise = found.values.mean(axis=0), found.variances.mean(axis=0) / len(copies)
    freedom = regression.freedom[regression.n_leading + rows.slope_starts[:-1]]
    critical = stdtrit(freedom.clip(max=rows.sample.freedom).clip(min=1), 1 - ALPHA / 2)
    if rows.time is not None and result.rows is None:
        factors = with_baseline_gain(factors, values)
    distances, spreads = distances_and_spreads(factors, rows.slope_starts, values, noise, critical)
    errors = np.ptp(distances, axis=1) / 2 / critical
    slopes = regression.fit.params[regression.n_leading :]
    if needs_refits(factors, rows, values, errors):
        if training is None:
            text = (
                "The confidence intervals may be several times too wide or too narrow, as where "
                "large effects cancel. Checking them needs the training rows."
            )
            notes.append(Note("unchecked_intervals", text))
        else:
            fitted = replace(ensemble, params=np.broadcast_to(optima, copies.shape).copy())
            held_out = None if result.rows is None else rows
            distances *= width_ratios(fitted, training, held_out, spreads, measured.seed)[:, None]
        if rows.outcome.is_count:
            least = critical * count_errors(rows, slopes)
            distances = np.maximum(np.abs(distances), least[:, None]) * [-1, 1]
    limits = values[:, None] + distances
    # Flattening takes a share of a value, so it cannot bring a limit down to 0.
    limits[:, 0] -= limits[:, 0].clip(min=0) * shares_lost(rows, slopes, values)
    # A variable without an effect has no value. So 0 stays inside unless the variable's test, which
    # allows for the choice of its shape, rules it out.
    in_doubt = (regression.p_values()[list(rows.variables)] >= ALPHA).to_numpy()
    limits[in_doubt, 0] = limits[in_doubt, 0].clip(max=0)
    return limits
