"""What the rows say of a regression's variables, beyond the values of its near-optimal models."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from shapleyvic.data.columns import TableLike
from shapleyvic.data.design import Design
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.families import likelihood_of
from shapleyvic.findings.protocol import ALPHA
from shapleyvic.findings.verdicts import shares
from shapleyvic.importance.confidence import (
    confidence_limits,
    factors_of,
    pool_factors,
    with_baseline_gain,
)
from shapleyvic.importance.measuring import model_values
from shapleyvic.importance.result import Result
from shapleyvic.importance.score_path import path_gains
from shapleyvic.importance.unique import deviance_gain, deviance_rises
from shapleyvic.models.fitting import fit
from shapleyvic.models.imputation import completed
from shapleyvic.parallel import serial_blas


@serial_blas()
def with_evidence(result: Result, data: TableLike | None, confidence: bool) -> Result:
    """The result with each variable's unique part and, with `confidence`, its confidence limits.

    The unique part needs the training rows, which `data` can supply. Studies' replicates report
    neither, and so never come here.
    """
    regression, training = result.ensemble.regression, None
    evidence = pd.DataFrame(index=result.values.columns)
    if data is not None or regression.data is not None:
        training = regression.training(data)[1]
        evidence["unique"], evidence["optimum_share"] = _parts_of_gain(result.ensemble, training)
    if confidence:
        evidence[["ci_lower", "ci_upper"]] = _limits(result, training)
    return replace(result, evidence=evidence if len(evidence.columns) else None)


def _fitted(
    ensemble: Ensemble, rows: Design, held_out: bool = False
) -> Iterator[tuple[Design, np.ndarray]]:
    """The rows, or each of their imputations, with the parameters of the best model."""
    regression = ensemble.regression
    params = regression.fit.params
    if not ensemble.imputers or rows.unfilled is None:
        yield rows.collapse(), params
        return
    for each in completed(regression.encoder, rows, ensemble.imputers, ensemble.settings.seed):
        yield each, params if held_out else fit(likelihood_of(each), params).params


def _parts_of_gain(ensemble: Ensemble, training: Design) -> tuple[np.ndarray, np.ndarray]:
    """The share of the best model's gain that is unique to each variable, and that is its own."""
    total, rises, gains = 0.0, *np.zeros((2, len(training.variables)))
    for rows, params in _fitted(ensemble, training):
        likelihood = likelihood_of(rows if rows.sample.is_simple else rows.summed())
        gain = deviance_gain(likelihood, params)
        total += gain
        rises += deviance_rises(likelihood, params, gain, bool(ensemble.regression.fit.penalty))
        gains += path_gains(likelihood, params)
    return rises / (total or np.inf), shares(pd.Series(gains)).to_numpy()


def _limits(result: Result, training: Design | None) -> np.ndarray:
    ensemble, measured, held_out = result.ensemble, result.measurement, result.rows is not None
    regression, encoder = ensemble.regression, ensemble.regression.encoder
    rows = training if result.rows is None else encoder.design(result.rows, [])
    assert rows is not None and measured is not None
    imputations = [
        factors_of(each, params, regression.fit.covariance, encoder.flags, held_out)
        for each, params in _fitted(ensemble, rows, held_out)
    ]
    copies = np.tile(regression.fit.params, (len(ensemble.imputers) or 1, 1))
    optimum = replace(ensemble, params=copies)
    found = model_values(optimum, rows, training, measured.tolerance, measured.seed, False)
    values, noise = found.values.mean(axis=0), found.variances.mean(axis=0) / len(copies)
    freedom = regression.freedom[regression.n_leading + rows.slope_starts[:-1]]
    critical = stdtrit(freedom.clip(max=rows.sample.freedom).clip(min=1), 1 - ALPHA / 2)
    factors = pool_factors(imputations)
    if rows.time is not None and not held_out:
        factors = with_baseline_gain(factors, values)
    limits = confidence_limits(factors, rows.slope_starts, values, noise, critical)
    # A variable without an effect has no value. So 0 stays inside unless the variable's test, which
    # allows for the choice of its shape, rules it out.
    in_doubt = (regression.p_values()[list(rows.variables)] >= ALPHA).to_numpy()
    limits[in_doubt, 0] = limits[in_doubt, 0].clip(max=0)
    return limits
