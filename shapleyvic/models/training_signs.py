"""Signs that a fitted estimator has seen the rows that it is asked to score."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from shapleyvic.data.sample import Sample
from shapleyvic.families import family_of
from shapleyvic.metrics.means import p_above_zero, standard_errors
from shapleyvic.models.learner_hazards import RiskSets, hazard_ratios
from shapleyvic.models.learner_losses import row_losses
from shapleyvic.models.predictor import Predictor

_BALANCED = 0.01  # standard errors; the mean residual of new rows is as small 1% of the time
_NEARLY_BALANCED = 0.3  # A table cut in half has as many new rows, so the count needs support.
_MEMORISED = 0.85  # of the loss that its own risks promise, which a cautious model seldom beats
_STRICT_LEVEL = 0.001
_MORE_RIGHT = "it is right far more often than its own risks say"


def training_sign(model: Predictor, scores: np.ndarray, sample: Sample) -> str | None:
    """Why these look like its training rows, if they do. No sign proves that they are not.

    Of its `judged_scores`, classes count by the first, and rates by the counts that they imply.
    """
    if getattr(model, "is_rescaled", False):  # It was made to suit these very rows.
        return None
    if model.outcome.time is not None:
        return _MORE_RIGHT if _is_too_modest(scores, sample) else None
    if model.outcome.has_classes:
        scores, sample = scores[:, 0], replace(sample, y=1.0 * (sample.y == 0))
    scores = scores * sample.exposures
    residuals = sample.y - scores
    mean = np.average(residuals, weights=sample.weights)
    error = standard_errors(residuals[:, None], sample)[0]
    if abs(mean) <= _BALANCED * error:
        return "its predictions have just their mean outcome"
    is_risk = family_of(model.outcome).gives_risk
    sizes = _training_sizes(getattr(model, "estimator", None), sample.y.var() if is_risk else 1.0)
    if len(sample) in sizes and abs(mean) <= _NEARLY_BALANCED * error:
        return "it was fitted on exactly as many"
    if is_risk:
        losses = row_losses(sample.y, scores, True)
        promised = scores * row_losses(np.ones(1), scores, True)
        promised += (1 - scores) * row_losses(np.zeros(1), scores, True)
        if p_above_zero((_MEMORISED * promised - losses)[:, None], sample)[0] < _STRICT_LEVEL:
            return _MORE_RIGHT
    return None


def _is_too_modest(log_hazards: np.ndarray, sample: Sample) -> bool:
    """Whether its log hazard ratios would fit clearly better if they were much larger."""
    hazards = hazard_ratios(np.outer(log_hazards, [1 / _MEMORISED, 1 / _MEMORISED + 0.01]))
    gains = -np.diff(RiskSets(sample).losses(hazards))
    return bool(p_above_zero(gains, sample)[0] < _STRICT_LEVEL)


def _training_sizes(estimator: Any, variance: float) -> set[int]:
    """The numbers of training rows that an estimator's parts have kept, where libraries keep them.

    `variance` is what one row adds to the cover of XGBoost's first tree.
    """
    parts = [step for _, step in getattr(estimator, "steps", ())]
    parts += [step for _, step, _ in getattr(estimator, "transformers_", ())]
    parts += [estimator.best_estimator_] if hasattr(estimator, "best_estimator_") else []
    names = ("_n_samples", "n_samples_seen_", "n_samples_fit_")
    sizes = [np.max(getattr(estimator, name)) for name in names if hasattr(estimator, name)]
    # These are the libraries' insides. If they change, a hint is lost, and no number.
    with suppress(AttributeError, IndexError, KeyError, TypeError, ValueError):
        if hasattr(estimator, "tree_"):
            sizes.append(estimator.tree_.n_node_samples[0])
        elif hasattr(estimator, "_predictors"):
            sizes.append(estimator._predictors[0][0].nodes["count"][0])
        elif hasattr(estimator, "get_booster"):
            tree = estimator.get_booster()[:1].get_dump(with_stats=True, dump_format="json")[0]
            sizes.append(json.loads(tree)["cover"] / variance)
        elif hasattr(estimator, "booster_"):
            tree = estimator.booster_.dump_model(num_iteration=1)["tree_info"][0]
            sizes.append(tree["tree_structure"]["internal_count"])
    return {round(size) for size in sizes}.union(*(_training_sizes(x, variance) for x in parts))
