"""What the importances leave out: the cost of a mean prediction that misses the outcome's mean.

With no variable known, a model predicts its own mean. So its values add up to the gain over that,
which on other rows than its own can be far more than its gain over a model without predictors.
"""

import numpy as np
from scipy.special import chdtri, ndtr

from shapleyvic.data.sample import Sample
from shapleyvic.families.family import Family
from shapleyvic.metrics.means import p_above_zero
from shapleyvic.models.learner_losses import per_exposure, sample_losses, targets
from shapleyvic.notes import Note

_WORTH_A_NOTE = 0.1  # of the importances' sum
_BY_CHANCE = 0.001  # how often a model with the right mean may seem to miss it


def gap_notes(family: Family, sample: Sample, scores: np.ndarray, total: float) -> list[Note]:
    """A note if that cost is large, and beyond chance. `total` is the sum of the importances."""
    rates = per_exposure(sample)
    means = [np.average(x, 0, rates.weights) for x in (scores, targets(family, rates.y))]
    costs = sample_losses(family, sample, np.array([means])) @ [1, -1]
    cost = np.average(costs, weights=sample.weights)
    # The observed mean is fitted to these rows. So by chance the cost's z is half the root of a χ²,
    # with a degree of freedom for each class but one.
    level = ndtr(-np.sqrt(chdtri(max(np.size(means[0]) - 1, 1), _BY_CHANCE)) / 2)
    if cost <= _WORTH_A_NOTE * abs(total) or p_above_zero(costs[:, None], sample)[0] >= level:
        return []
    text = (
        "The model is miscalibrated on the explanation rows. It predicts a {predicted}, "
        "against an observed {observed}. The importances leave out the cost of that: they add up "
        "to {total:.3g}, but the model gains {gain:.3g} over giving everyone the observed average."
    )
    predicted, observed = (_worded(family, mean) for mean in means)
    figures = {"total": float(total), "gain": float(total - cost)}
    return [Note("miscalibrated", text, predicted=predicted, observed=observed, **figures)]


def _worded(family: Family, mean: np.ndarray) -> str:
    if family.outcome.has_classes:
        return "mix of classes of " + " / ".join(f"{share:.1%}" for share in mean)
    return f"mean risk of {mean:.3g}" if family.gives_risk else f"mean of {mean:.4g}"
