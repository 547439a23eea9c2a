"""Confidence limits for an inner product of two normal estimates.

Importance is a variable's slopes times its mean score. Far from zero that product is nearly
normal; near zero it is a χ² or a product of normals, and a standard error says little. So each
candidate value is tested against the distribution that the estimate would have there.
"""

import numpy as np

from shapleyvic.data.symmetric import square_root

# Candidates lie this many standard errors along, per unit of the estimate's own distance from zero.
# The range serves any sample size, and neighbours differ by 7%, so a line between them will do.
_STRIDES = np.geomspace(1e-7, 1e7, 480)


def product_limits(
    first: np.ndarray, second: np.ndarray, covariance: np.ndarray, noise: float, critical: float
) -> np.ndarray:
    """How far the lower and the upper limit lie from `first @ second`.

    `covariance` is that of the two vectors, end to end, and `noise` the variance of any further
    error in the product. A candidate is rejected beyond `critical` on the normal scale.
    """
    slopes, curvatures = _canonical(first, second, covariance)
    slopes, curvatures = np.append(slopes, np.sqrt(noise)), np.append(curvatures, 0.0)
    largest, rising, falling = np.abs(curvatures).max(), curvatures.max(), curvatures.min()
    if not largest:
        return np.array([-critical, critical]) * np.linalg.norm(slopes)

    # Lagrange's multipliers give, for each candidate value, the nearest truth that has it.
    downwards = -_STRIDES / (largest - _STRIDES * falling)
    upwards = _STRIDES / (largest + _STRIDES * rising)
    multipliers = np.concatenate([downwards[::-1], upwards])[:, None]
    moves = multipliers * slopes / 2 / (1 - multipliers * curvatures)
    candidates = moves @ slopes + moves**2 @ curvatures
    scores = _normal_scores(-candidates, slopes + 2 * curvatures * moves, curvatures)
    lower = _first_accepted(candidates, scores, critical)
    upper = _first_accepted(candidates[::-1], -scores[::-1], critical)
    # An estimate that chance left unusually small would reject every value, zero included. So the
    # limits are never nearer than they would be for an estimate of exactly zero.
    return np.array([min(lower, critical**2 * falling), max(upper, critical**2 * rising)])


def product_sd(first: np.ndarray, second: np.ndarray, covariance: np.ndarray) -> float:
    """The SD of `first @ second`, with their `covariance` as above."""
    gradient, crossed = np.append(second, first), np.roll(covariance, len(first), axis=0)
    return float(
        np.sqrt(max(gradient @ covariance @ gradient + (crossed * crossed.T).sum() / 2, 0))
    )


def _canonical(
    first: np.ndarray, second: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The product's change as `slopes @ z + curvatures @ z**2`, in independent standard normals."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    root = scale[:, None] * square_root(covariance / np.outer(scale, scale))
    of_first, of_second = np.split(root, 2)
    cross = of_first.T @ of_second
    curvatures, turn = np.linalg.eigh((cross + cross.T) / 2)
    return (second @ of_first + first @ of_second) @ turn, curvatures


def _normal_scores(errors: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """Each error of the estimate on the normal scale, by Wilson and Hilferty's (1931) cube root."""
    variance = (slopes**2).sum(axis=1) + 2 * curvatures @ curvatures
    skewness = (6 * slopes**2 @ curvatures + 8 * (curvatures**3).sum()) / variance**1.5
    standard = (errors - curvatures.sum()) / np.sqrt(variance)
    root = np.cbrt(1 + skewness * standard / 2)
    # This is 6 / skewness × (root − 1), in a form that holds without skewness too.
    return 3 * standard / (root**2 + root + 1) + skewness / 6


def _first_accepted(candidates: np.ndarray, scores: np.ndarray, critical: float) -> float:
    """Where the scores first fall to `critical`."""
    return float(np.interp(-critical, -np.minimum.accumulate(scores), candidates))
