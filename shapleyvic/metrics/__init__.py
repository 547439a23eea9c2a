"""Performance metrics, on plain arrays.

Throughout, `y` is 1 or True for the event, a higher score means a higher risk, `weights` are
frequency weights, and intervals are at 95%. What the rows leave undefined is NaN.
"""

from shapleyvic.metrics.agreement import Confusion, confusion, exact_interval, kappa
from shapleyvic.metrics.calibration import brier, calibration_slope, observed_over_expected
from shapleyvic.metrics.estimates import Z_95, Estimate, Interval, paired_test
from shapleyvic.metrics.ranking import (
    THRESHOLD_RULES,
    auc,
    average_precision,
    average_precision_interval,
    best_threshold,
)
from shapleyvic.metrics.roc import auc_interval, delong, roc_curve
from shapleyvic.metrics.scales import concordance, deviance_explained, mcfadden, r_squared

METRIC_NAMES = {
    "auc": "AUC",
    "r_squared": "R²",
    "concordance": "concordance",
    "deviance_explained": "share of deviance explained",
}

__all__ = [
    "METRIC_NAMES",
    "THRESHOLD_RULES",
    "Z_95",
    "Confusion",
    "Estimate",
    "Interval",
    "auc",
    "auc_interval",
    "average_precision",
    "average_precision_interval",
    "best_threshold",
    "brier",
    "calibration_slope",
    "concordance",
    "confusion",
    "delong",
    "deviance_explained",
    "exact_interval",
    "kappa",
    "mcfadden",
    "observed_over_expected",
    "paired_test",
    "r_squared",
    "roc_curve",
]
