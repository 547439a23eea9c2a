"""A sample of rows, reweighted to sum as the whole table does (Deville and Särndal 1992).

The sums are the weight and the mean score on the way to a model. Without them, a weak model's
values on the sample would be mostly the sample's chance.
"""

from dataclasses import replace

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.data.tiles import weighted_gram
from shapleyvic.families import likelihood_of
from shapleyvic.importance.score_path import ScorePath

_MOST_REWEIGHTING = 2.0  # a rare level's few rows could otherwise be asked for any weight
FLAT = 1e-9  # of the largest variance; a direction with less has none


def calibrated(few: Design, path: ScorePath) -> Design:
    """The `few`, with nearly the sums that all rows have on the `path`."""
    likelihood = likelihood_of(few)
    few, (first, second) = likelihood.design, path.profiles
    scores = likelihood.row_scores(first.params) + likelihood.row_scores(second.params)
    total_weight = path.likelihood.design.weights.sum()
    wanted = np.append(total_weight, first.derivatives[0] + second.derivatives[0])
    gram = weighted_gram(scores, few.weights)
    pull = np.linalg.lstsq(gram, wanted - gram[0], FLAT)[0]
    factors = (1 + pull[0] + scores @ pull[1:]).clip(1 / _MOST_REWEIGHTING, _MOST_REWEIGHTING)
    weights = factors * few.weights / few.sample.frequencies
    return replace(few, sample=replace(few.sample, sampling_weights=weights))
