"""Rows by their pattern of missing values, and what a normal model expects of those values."""

import numpy as np

from shapleyvic.compiled import jit_in_place


class Gaps:
    """Where a table's values are `absent`."""

    def __init__(self, absent: np.ndarray) -> None:
        self.absent = np.ascontiguousarray(absent)
        self._order, self._ends = _by_pattern(self.absent)

    def fill(
        self,
        z: np.ndarray,
        precision: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator | None = None,
    ) -> tuple[np.ndarray, float]:
        """Fill centred, row-major `z` in place, with expectations or with `rng` random draws.

        Return the weighted sums of the rows' conditional covariances and their log determinants.
        """
        np.putmask(z, self.absent, 0)
        pull, size = z @ precision, len(precision)
        if rng is not None:
            order = np.argsort(self.absent.sum(axis=1), kind="stable")
            rows, columns = np.nonzero(self.absent[order])
            z[order[rows], columns] = rng.standard_normal(len(rows))
        spreads, room = np.zeros((size, size)), (np.empty((2, size, size)), np.empty(size, int))
        gaps = self.absent, self._order, self._ends
        matrix, is_drawn = np.ascontiguousarray(precision), rng is not None
        log_spread = _fill(z, pull, matrix, weights, *gaps, is_drawn, spreads, *room)
        return spreads, log_spread


def condensed(z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fewer unweighted rows of `[1, z]`, with the same cross-products in each pattern of NaN.

    A normal likelihood sees no more than those, so a pattern needs only as many rows as columns.
    """
    rows = np.column_stack([np.ones(len(z)), z]) * np.sqrt(weights)[:, None]
    order, ends = _by_pattern(np.isnan(z))
    sizes = np.diff(ends, prepend=0)
    is_common = sizes > rows.shape[1]
    kept = [rows[order[~is_common.repeat(sizes)]]]
    for size, end in zip(sizes[is_common], ends[is_common], strict=True):
        own = rows[order[end - size : end]]
        seen = ~np.isnan(own[0])
        kept.append(np.full((seen.sum(), len(seen)), np.nan))
        kept[-1][:, seen] = np.linalg.qr(own[:, seen], mode="r")
    return np.vstack(kept)


def _by_pattern(absent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows, pattern by pattern, and where each pattern ends."""
    bits = np.ascontiguousarray(np.packbits(absent, axis=1))
    pattern_of = np.unique(bits.view(f"V{bits.shape[1]}")[:, 0], return_inverse=True)[1]
    return np.argsort(pattern_of, kind="stable"), np.cumsum(np.bincount(pattern_of))


@jit_in_place
def _fill(
    z: np.ndarray,
    pull: np.ndarray,
    precision: np.ndarray,
    weights: np.ndarray,
    absent: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    is_drawn: bool,
    spreads: np.ndarray,
    room: np.ndarray,
    columns: np.ndarray,
) -> float:
    """If the values are drawn, `z` comes with standard normals in their places."""
    spread, root, first, log_spread = room[0], room[1], 0, 0.0
    for end in ends:
        count = 0
        for column in range(len(precision)):
            if absent[order[first], column]:
                columns[count] = column
                count += 1
        for i in range(count):
            for j in range(count):
                spread[i, j] = precision[columns[i], columns[j]]
        log_determinant, weight = _invert(spread, root, count), 0.0
        for row in order[first:end]:
            weight += weights[row]
            for i in range(count):  # side by side, so that the sums below vectorise
                pull[row, i] = pull[row, columns[i]]
            for i in range(count - 1, -1, -1):
                value = 0.0
                for j in range(count):
                    value -= spread[i, j] * pull[row, j]
                for j in range(i + 1 if is_drawn else 0):
                    value += root[j, i] * z[row, columns[j]]
                z[row, columns[i]] = value
        for i in range(count):
            for j in range(count):
                spreads[columns[i], columns[j]] += weight * spread[i, j]
        first, log_spread = end, log_spread + weight * log_determinant
    return log_spread


@jit_in_place
def _invert(matrix: np.ndarray, root: np.ndarray, size: int) -> float:
    """Invert a corner in place by Gauss and Jordan, and return the inverse's log determinant.

    Going from the last column, the inverse's Cholesky factor appears on the way. It goes to the
    upper triangle of `root`.
    """
    log_determinant = 0.0
    for k in range(size - 1, -1, -1):
        variance, pivot = 1 / matrix[k, k], root[k]
        matrix[k, k] = 1.0
        for j in range(size):
            pivot[j] = matrix[k, j] = matrix[k, j] * variance
        for i in range(size):
            if i != k:
                share, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= share * pivot[j]
        for j in range(k, size):
            pivot[j] /= np.sqrt(variance)
        log_determinant += np.log(variance)
    return log_determinant
