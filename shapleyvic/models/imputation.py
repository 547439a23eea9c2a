"""Multiple imputation: several completed designs, and Rubin's rules for their fits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.encoder import Encoder
from shapleyvic.data.missing import Imputer, learn_imputer
from shapleyvic.data.risk_sets import nelson_aalen
from shapleyvic.models.covariance import Sandwich
from shapleyvic.models.fitting import Fit

N_IMPUTATIONS = 20


def learn_imputers(design: Design, seed: int) -> tuple[Imputer, ...]:
    """One imputer for each bootstrap sample, so that their own uncertainty counts too.

    The outcome is among the columns: without it, imputation would weaken every association.
    """
    if design.unfilled is None:
        return ()
    design = _repeated(design)
    joint, units = _with_outcome(design), design.sample.units
    block_of = np.arange(joint.shape[1])
    for factor in design.factors:
        first = design.starts[design.variables.index(factor.variable)] + factor.first
        block_of[first : first + len(factor.steps)] = first
    rng = np.random.default_rng([seed, 1])
    # The Bayesian bootstrap leaves no row or cluster out, so a rare level is in every sample.
    return tuple(
        learn_imputer(joint, units.random_weights(rng) * design.weights, block_of, to_draw=True)
        for _ in range(N_IMPUTATIONS)
    )


def completed(
    encoder: Encoder, design: Design, imputers: Sequence[Imputer], seed: int
) -> Iterator[Design]:
    """The design with its missing values drawn anew from each imputer."""
    design = _repeated(design)
    joint = _with_outcome(design)
    for number, imputer in enumerate(imputers):
        drawn = joint.copy()
        imputer.fill(drawn, np.random.default_rng([seed, 2, number]))
        x = np.array(drawn[:, : len(encoder.terms)], order="F")
        yield replace(design, x=encoder.to_working(x), unfilled=None)


def pool_fits(fits: Sequence[Fit]) -> Fit:
    """Rubin's rules."""
    params = np.array([fit.params for fit in fits])
    between = (1 + 1 / len(fits)) * np.atleast_2d(np.cov(params.T))
    sandwiches = [fit.sandwich for fit in fits if fit.sandwich]
    return Fit(
        params.mean(axis=0),
        np.mean([fit.covariance for fit in fits], axis=0) + between,
        float(np.mean([fit.deviance for fit in fits])),
        float(np.mean([fit.residual_deviance for fit in fits])),
        float(np.mean([fit.dispersion for fit in fits])),
        tuple(dict.fromkeys(name for fit in fits for name in fit.separated)),
        next((fit.penalty for fit in fits if fit.penalty), None),
        between,
        float(np.mean([fit.gain or 0.0 for fit in fits])),
        Sandwich.mean(sandwiches) if sandwiches else None,
    )


def _repeated(design: Design) -> Design:
    """Each repeat of a weighted row needs draws of its own."""
    return design.expanded("Set missing to 'fill'.")


def _with_outcome(design: Design) -> np.ndarray:
    """The design with its missing values, and then the outcome."""
    assert design.unfilled is not None
    outcome = [design.y_columns]
    if design.sample.exposure is not None:
        outcome.append(design.sample.exposure)
    if design.time is not None:
        # White and Royston (2009): the event flag and the Nelson-Aalen cumulative hazard.
        outcome.append(nelson_aalen(design.sample))
    if design.sample.competing is not None and design.sample.competing.any():
        outcome.append(design.sample.competing > 0)
    return np.column_stack([design.unfilled, *outcome])
