"""Net benefit: the true positives that acting on a model finds, less the harm of false ones."""

import numpy as np

from shapleyvic.metrics.horizon import weight_from

_STEPS = 100


def decision_thresholds(risks: np.ndarray) -> np.ndarray:
    """1% to 99%, or a tenth or a hundredth of these for an event that is rare in everyone."""
    high = np.quantile(risks, 0.99)
    return np.arange(1, _STEPS) / (_STEPS * (1 if high > 0.1 else 10 if high > 0.01 else 100))


def gains(y: np.ndarray | float, thresholds: np.ndarray | float) -> np.ndarray:
    """What treating a patient gains: 1 with the event, and minus the threshold's odds without."""
    return np.asarray((y - thresholds) / (1 - thresholds))


def net_benefit(
    y: np.ndarray, risks: np.ndarray, weights: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Per patient, of treating from each of some rising thresholds (Vickers and Elkin 2006)."""
    treated, found = (weight_from(risks, counts, thresholds) for counts in (weights, weights * y))
    return (found - thresholds * treated) / (1 - thresholds) / weights.sum()
