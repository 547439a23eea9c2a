"""Cutting the rows into a few clusters, each within one class of the outcome."""

import numpy as np

_PASSES = 5  # of Lloyd's algorithm; more change little


def clusters_of(
    effects: np.ndarray, weights: np.ndarray, levels: np.ndarray, count: int
) -> np.ndarray:
    """Each row's cluster, of at most `count`. `effects` are centred (rows, terms).

    k-means starts from cuts of the classes, so that no cluster mixes them and no seed is needed.
    """
    # Half-way to equal weight, for the directions and for the classes: the weak and rare count too.
    variances, axes = np.linalg.eigh((effects.T * weights) @ effects)
    points = effects @ (axes / variances.clip(1e-12 * variances[-1] or 1) ** 0.25)
    weights = weights / np.sqrt(np.bincount(levels, weights)[levels])
    labels = np.unique(levels, return_inverse=True)[1]
    cuts = [_best_cut(points, weights, labels == each) for each in range(labels.max() + 1)]
    while len(cuts) < count and max(gains := [gain for gain, _ in cuts]) > 0:
        widest, new = int(np.argmax(gains)), len(cuts)
        labels[cuts[widest][1]] = new
        cuts[widest] = _best_cut(points, weights, labels == widest)
        cuts.append(_best_cut(points, weights, labels == new))
    for _ in range(_PASSES):
        _, firsts, labels = np.unique(labels, return_index=True, return_inverse=True)
        members = (labels == np.arange(len(firsts))[:, None]) * weights
        centres = members @ points / members.sum(axis=1, keepdims=True)
        distances = (centres**2).sum(axis=1) - 2 * points @ centres.T
        labels = np.where(levels[:, None] == levels[firsts], distances, np.inf).argmin(axis=1)
    return labels


def _best_cut(
    points: np.ndarray, weights: np.ndarray, inside: np.ndarray
) -> tuple[float, np.ndarray]:
    """The sum of squares that a cut across a cluster's longest axis saves, and the rows beyond."""
    rows = np.flatnonzero(inside)
    if len(rows) < 2:
        return 0.0, rows
    weights = weights[rows]
    centred = points[rows] - np.average(points[rows], axis=0, weights=weights)
    along = centred @ np.linalg.eigh((centred.T * weights) @ centred)[1][:, -1]
    order = np.argsort(along, kind="stable")
    below, above = np.cumsum(weights[order])[:-1], np.cumsum(weights[order][::-1])[-2::-1]
    gains = np.cumsum((weights * along)[order])[:-1] ** 2 * (1 / below + 1 / above)
    return float(gains.max()), rows[order[gains.argmax() + 1 :]]
