"""The losses by which a learner's predictions are judged."""

from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from shapleyvic.data.sample import Sample
from shapleyvic.families.family import Family, Loss
from shapleyvic.models.learner_hazards import RiskSets, hazard_ratios

RISK_FLOOR = 1e-7  # how near to 0 or 1 a risk counts: what single precision can tell from 1


def row_losses(y: np.ndarray, predictions: np.ndarray, is_risk: bool) -> np.ndarray:
    """Each row's log loss, or squared error."""
    if not is_risk:
        return (y - predictions) ** 2
    risks = np.clip(predictions, RISK_FLOOR, 1 - RISK_FLOOR)
    return -xlogy(1, np.where(y == 1, risks, 1 - risks))


def sample_losses(family: Family, sample: Sample, scores: np.ndarray) -> np.ndarray:
    """(rows, models) losses of such scores, which for classes have a last axis of probabilities.

    For a time to an event they are log hazard ratios, judged within the sample's own risk sets.
    """
    if family.loss is Loss.PROPORTIONAL_HAZARDS:
        return RiskSets(sample).losses(hazard_ratios(scores))
    return (
        family_losses(family, per_exposure(sample).y[:, None], scores) * sample.exposures[:, None]
    )


def family_losses(family: Family, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The loss of each score. A rate's is half its Poisson deviance in one unit of exposure."""
    if family.outcome.has_classes:
        own = np.take_along_axis(scores, y.astype(int)[..., None], axis=-1)[..., 0]
        return -np.log(own.clip(RISK_FLOOR))
    if family.loss is Loss.POISSON:
        return scores - y + xlogy(y, y / scores)
    return row_losses(y, scores, family.gives_risk)


def per_exposure(sample: Sample) -> Sample:
    """Counts as rates that are weighted by their exposure, which have the same Poisson loss."""
    if sample.exposure is None:
        return sample
    weights = sample.exposure * (1 if sample.sampling_weights is None else sample.sampling_weights)
    return replace(sample, y=sample.y / sample.exposure, sampling_weights=weights, exposure=None)


def targets(family: Family, y: np.ndarray) -> np.ndarray:
    """What a score is the mean of: the outcome, or (rows, classes) marks of it."""
    return np.eye(len(family.outcome.levels))[y.astype(int)] if family.outcome.has_classes else y


def classifier_scores(family: Family, classes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """From `predict_proba`: the risk, or each class's probability, which is 0 if it was unseen."""
    return shares[:, 1] if family.gives_risk else shares @ targets(family, np.asarray(classes))


def has_kernel(family: Family) -> bool:
    """Whether an additive learner is explained as a regression is, with nothing to sample."""
    return family.loss not in (Loss.POISSON, Loss.SOFTMAX)
