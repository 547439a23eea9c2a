"""What the importances leave out: the cost of a mean prediction that misses the outcome's mean.

With no variable known, a model predicts its own mean. So its values add up to the gain over that,
which on other rows than its own can be far more than its gain over a model without predictors.
"""

import numpy as np

from shapleyvic.data.sample import Sample
from shapleyvic.families.family import Family
from shapleyvic.findings.protocol import ALPHA
from shapleyvic.metrics.means import p_above_zero
from shapleyvic.models.learner_losses import per_exposure, sample_losses, targets
from shapleyvic.notes import Note

_WORTH_A_NOTE = 0.1  # of the importances' sum


def gap_notes(family: Family, sample: Sample, scores: np.ndarray, total: float) -> list[Note]:
    """A note if that cost is large, and beyond chance. `total` is the sum of the importances."""
    rates = per_exposure(sample)
    means = [np.average(x, 0, rates.weights) for x in (scores, targets(family, rates.y))]
    costs = sample_losses(family, sample, np.array([means])) @ [1, -1]
    cost = np.average(costs, weights=sample.weights)
    if cost <= _WORTH_A_NOTE * abs(total) or p_above_zero(costs[:, None], sample)[0] >= ALPHA:
        return []
    text = (
        "The model is miscalibrated on the explanation rows: it predicts a mean of {predicted}, "
        "and {observed} is observed. The importances add up to {total:.3g}, the gain over that "
        "mean prediction. The gain over the observed mean is {gain:.3g}."
    )
    predicted, observed = (" / ".join(f"{x:.4g}" for x in np.ravel(mean)) for mean in means)
    figures = {"total": float(total), "gain": float(total - cost)}
    return [Note("miscalibrated", text, predicted=predicted, observed=observed, **figures)]
