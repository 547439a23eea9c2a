"""Draws that are judged on a few rows, against their deviance on all."""

import numpy as np
import pandas as pd

import shapleyvic as sv
from shapleyvic.ensembles.sampling import Sampler, Settings
from shapleyvic.families import likelihood_of
from shapleyvic.families.binary import LogisticLikelihood
from shapleyvic.parallel import serial_blas


def test_firths_penalty_on_a_few_rows_judges_draws_as_all_rows_do():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(6000, 45))).add_prefix("x")
    table["y"] = table.x0 + rng.logistic(size=6000) > 1
    table["rare"] = table.index.isin(table.index[table.y][:4])
    model = sv.fit_regression(table, "y", quiet=True)
    likelihood = likelihood_of(model.design)
    sampler = Sampler(likelihood, model.fit, Settings())
    every_row = sampler.problem
    sampler.screen(likelihood)
    assert sampler.problem is not every_row
    draws = sampler.draw(60, rng, sampler.tune())

    x, y = np.column_stack([np.ones(6000), model.design.x]), model.design.y

    def deviance(params):
        risk = 1 / (1 + np.exp(-x @ params))
        penalty = np.linalg.slogdet((x.T * risk * (1 - risk)) @ x)[1]
        return -2 * np.log(np.where(y == 1, risk, 1 - risk)).sum() - penalty

    excess = np.array([deviance(params) for params in draws.params]) - deviance(model.fit.params)
    np.testing.assert_allclose((draws.loss_ratio - 1) * model.fit.residual_deviance, excess, 0.01)


@serial_blas()
def test_fixed_leverages_judge_the_draws_of_many_levels_as_firths_penalty_does():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({x: rng.integers(0, 110, 3000) for x in ("ward", "doctor")})
    table["y"] = (rng.random(3000) < 0.4) & (table.ward > 2)
    model = sv.fit_regression(table, "y", formula="C(ward) + C(doctor)", cluster=False, quiet=True)
    likelihood = likelihood_of(model.design)
    sampler = Sampler(likelihood, model.fit, Settings())
    firth = sampler.problem
    sampler.screen(likelihood)
    assert isinstance(sampler.problem.few, LogisticLikelihood)
    draws = sampler.draw(30, rng, sampler.tune())
    excess = firth.deviances(draws.params) - model.fit.deviance
    misses = (draws.loss_ratio - 1) * model.fit.residual_deviance - excess
    assert np.sqrt(np.mean(misses**2)) < 0.01 * sampler.radius
