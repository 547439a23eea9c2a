"""The cheapest way to gain enough by taking at most one option from each group.

Group g owns the options `starts[g]:starts[g + 1]` of the arrays `cost` and `gain`.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from shapleyvic.compiled import jit

# Limits on the work, far above what a clinical model needs, that keep contrived ties from hanging.
_MOST_BOUNDS = 20_000_000
_MOST_SUBSETS = 5_000
_TIE = 1e-9


def cheapest(
    cost: np.ndarray, gain: np.ndarray, starts: np.ndarray, need: float, sparse: bool
) -> tuple[np.ndarray | None, bool]:
    """The option taken in each group (-1 for none), and whether that is proved to be optimal.

    If `sparse`, as few groups as possible are used. The choice is None if `need` is out of reach.
    """
    efficient, starts = _efficient(cost, gain, starts)
    cost = np.where(efficient < 0, 0, cost[efficient])
    gain = np.where(efficient < 0, 0, gain[efficient])
    most = gain[starts[1:] - 1]
    if most.sum() < need:
        return None, True
    subsets = list(islice(_smallest(most, need), _MOST_SUBSETS)) if sparse else [range(len(most))]
    best, choice, proved = np.inf, np.full(len(most), -1), len(subsets) < _MOST_SUBSETS
    sizes = starts[1:] - starts[:-1]
    for subset in subsets:
        # The bound is tight for groups with many options, so those are decided last.
        groups = np.array(sorted(subset, key=sizes.__getitem__))
        total, taken, finished = _branch_and_bound(cost, gain, starts, groups, need, best)
        proved &= finished
        if total < best:
            best, choice[:] = total, -1
            choice[groups] = efficient[taken]
    return choice, proved


def _smallest(most: np.ndarray, need: float) -> Iterator[list[int]]:
    """Each set of the fewest groups whose largest gains together reach `need`."""
    order = np.argsort(-most)
    running = np.append(0, np.cumsum(most[order]))

    def extend(first: int, room: int, left: float) -> Iterator[list[int]]:
        if room == 0:
            yield []
            return
        for i in range(first, len(order) - room + 1):
            if running[i + room] - running[i] < left:
                return
            for rest in extend(i + 1, room - 1, left - most[order[i]]):
                yield [order[i], *rest]

    return extend(0, min(int(np.searchsorted(running, need)), len(most)), need)


@jit
def _efficient(
    cost: np.ndarray, gain: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's options that no cheaper one outgains, by cost, after a -1 for taking none."""
    kept = np.full(len(cost) + len(starts), -1)
    kept_starts = np.zeros(len(starts), dtype=np.int64)
    size = 0
    for group in range(len(starts) - 1):
        size += 1
        useful = starts[group] + np.flatnonzero(gain[starts[group] : starts[group + 1]] > 0)
        most = 0.0
        for option in _by_cost(useful, cost):
            if gain[option] > most:
                if most > 0 and cost[option] == cost[kept[size - 1]]:
                    size -= 1
                kept[size], most = option, gain[option]
                size += 1
        kept_starts[group + 1] = size
    return kept[:size], kept_starts


@jit
def _by_cost(options: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The cheapest first. A number that helps one way only has them in order, or in reverse."""
    n_falls = 0
    for i in range(1, len(options)):
        n_falls += cost[options[i]] < cost[options[i - 1]]
    if n_falls == 0:
        return options
    if n_falls == len(options) - 1:
        return options[::-1].copy()
    return options[np.argsort(cost[options], kind="mergesort")]


@jit
def _relaxation(
    cost: np.ndarray, gain: np.ndarray, starts: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least cost of each gain from `groups[depth:]`, if options could be taken in part.

    That is the edges of the groups' convex hulls, cheapest per gain first: their prices, and the
    running gains and costs, as depths × edges.
    """
    hull, depth_of = np.empty(len(cost), dtype=np.int64), np.empty(len(cost), dtype=np.int64)
    price, length = np.empty(len(cost)), np.empty(len(cost))
    edges = 0
    for depth, group in enumerate(groups):
        size = 0
        for option in range(starts[group], starts[group + 1]):
            while size > 1:
                a, b = hull[size - 2], hull[size - 1]
                through = (cost[b] - cost[a]) * (gain[option] - gain[a])
                if through < (cost[option] - cost[a]) * (gain[b] - gain[a]) * (1 - 1e-10):
                    break
                size -= 1
            hull[size] = option
            size += 1
        for i in range(1, size):
            length[edges] = gain[hull[i]] - gain[hull[i - 1]]
            price[edges] = (cost[hull[i]] - cost[hull[i - 1]]) / length[edges]
            depth_of[edges] = depth
            edges += 1
    order = np.argsort(price[:edges], kind="mergesort")
    gains, costs = np.zeros((len(groups) + 1, edges + 1)), np.zeros((len(groups) + 1, edges + 1))
    for depth in range(len(groups)):
        for i, edge in enumerate(order):
            used = length[edge] if depth_of[edge] >= depth else 0.0
            gains[depth, i + 1] = gains[depth, i] + used
            costs[depth, i + 1] = costs[depth, i] + used * price[edge]
    return price[order], gains, costs


@jit
def _narrow(
    cost: np.ndarray,
    gain: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    need: float,
    price: float,
    best: float,
) -> None:
    """Drop options from the ends of each group that, by Lagrange's bound, cannot beat `best`."""
    least = np.full(len(firsts), np.inf)
    for group in range(len(firsts)):
        for option in range(firsts[group], lasts[group]):
            least[group] = min(least[group], cost[option] - price * gain[option])
    slack = max(best - price * need - least.sum(), 0) + 1e-12
    for group in range(len(firsts)):
        while cost[firsts[group]] - price * gain[firsts[group]] > least[group] + slack:
            firsts[group] += 1
        while cost[lasts[group] - 1] - price * gain[lasts[group] - 1] > least[group] + slack:
            lasts[group] -= 1


@jit
def _branch_and_bound(
    cost: np.ndarray,
    gain: np.ndarray,
    starts: np.ndarray,
    groups: np.ndarray,
    need: float,
    best: float,
) -> tuple[float, np.ndarray, bool]:
    """Depth-first search, lowest bound first, for a choice from `groups` that beats `best`."""
    price, gains, costs = _relaxation(cost, gain, starts, groups)
    bound, firsts, lasts = np.empty(len(cost)), starts[groups], starts[groups + 1]
    spent, left = np.zeros(len(groups) + 1), np.full(len(groups) + 1, need)
    taken, best_taken = np.zeros(len(groups), np.int64), np.zeros(len(groups), np.int64)
    depth, entering, work = 0, True, 0
    while depth >= 0 and work < _MOST_BOUNDS:
        first, last = firsts[depth], lasts[depth]
        work += last - first
        if entering:
            edge = len(price)
            for option in range(first, last):
                rest = left[depth] - gain[option]
                bound[option] = spent[depth] + cost[option]
                if rest > gains[depth + 1, -1]:
                    bound[option] = np.inf
                elif rest > 0:
                    while gains[depth + 1, edge] >= rest:
                        edge -= 1
                    bound[option] += costs[depth + 1, edge]
                    bound[option] += (rest - gains[depth + 1, edge]) * price[edge]
        option = first + np.argmin(bound[first:last])
        entering = False
        if bound[option] >= best - _TIE:
            depth -= 1
            continue
        taken[depth], bound[option] = option, np.inf
        spent[depth + 1], left[depth + 1] = spent[depth] + cost[option], left[depth] - gain[option]
        if depth + 1 < len(groups):
            depth, entering = depth + 1, True
        else:
            best, best_taken = spent[depth + 1], taken.copy()
            critical = min(int(np.searchsorted(gains[0], need)), len(price)) - 1
            _narrow(cost, gain, firsts, lasts, need, price[critical], best)
    return best, best_taken, depth < 0
