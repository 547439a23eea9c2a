"""A few weighted points that stand in for all the rows, as the values of unknown variables."""

import heapq
from collections.abc import Iterator

import numpy as np

Points = tuple[np.ndarray, np.ndarray]


def stand_ins(x: np.ndarray, weights: np.ndarray, slopes: np.ndarray) -> Iterator[Points]:
    """16, 32, 64… (points, terms) with their weights, and at last the rows themselves.

    The rows are cut into cells, each time where the (terms, classes) `slopes` make them differ
    most. A cell gives a typical row and its mirror image, which together keep the cell's mean.
    """
    effects = np.hstack([x * np.linalg.norm(slopes, axis=1), x @ slopes])
    cells = [_cell(x, weights, effects, np.arange(len(x)))]
    size = 16
    while size < len(x):
        while 2 * len(cells) < size and cells[0][0] < 0:
            _, _, rows, is_above, _ = heapq.heappop(cells)
            for part in (rows[is_above], rows[~is_above]):
                heapq.heappush(cells, _cell(x, weights, effects, part))
        shares = [weights[cell[2]].sum() / 2 for cell in cells]
        yield np.vstack([cell[4] for cell in cells]), np.repeat(shares, 2)
        size *= 2
    yield x, weights


def _cell(
    x: np.ndarray, weights: np.ndarray, effects: np.ndarray, rows: np.ndarray
) -> tuple[float, int, np.ndarray, np.ndarray, np.ndarray]:
    """Minus its spread, its first row to settle ties, its rows, their halves, and its points."""
    own = weights[rows]
    centred = effects[rows] - own @ effects[rows] / own.sum()
    spreads = own @ centred**2
    is_above = centred[:, spreads.argmax()] > 0
    spread = float(spreads.sum()) if 0 < is_above.sum() < len(rows) else 0.0
    distances = np.einsum("ij,ij->i", centred, centred)
    typical = x[rows[np.abs(distances - spreads.sum() / own.sum()).argmin()]]
    mirrored = 2 * own @ x[rows] / own.sum() - typical
    return -spread, int(rows[0]), rows, is_above, np.array([typical, mirrored])
