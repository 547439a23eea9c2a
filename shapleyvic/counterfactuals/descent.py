"""A search for the least change under any model, in few calls to it.

Cost is known without the model. So once an answer is in hand, only cheaper rows are scored: they
are bred from the best rows so far and scaled to cost a little less than that answer.
"""

from functools import partial

import numpy as np

from shapleyvic.counterfactuals.region import Region
from shapleyvic.counterfactuals.stepping import Finding, Problem, Search, alternatives

_OFFSPRING = 320
# For each round after the first answer: how far below its cost the children may be scaled.
# Each round is a call to the model. Two more would bring a forest's answers 2% nearer.
_UNDERCUT = (0.6, 0.35, 0.15, 0.06)
_ROUNDS_TO_REACH = 10
_SHRINK = np.array([0, 0.2, 0.4, 0.55, 0.7, 0.8, 0.87, 0.92, 0.95, 0.97, 0.985, 0.995])


def search(problem: Problem, n: int) -> Search[Finding]:
    return Finding("descent", (yield from alternatives(partial(descend, problem), problem, n)))


def descend(problem: Problem, region: Region) -> Search[np.ndarray | None]:
    """The cheapest row on target that the search finds in `region`."""
    if not region.free.any():
        return None
    rng = problem.rng
    pool, gap = yield from approach(problem, region)
    if gap.min() > 0:
        return None

    for undercut in _UNDERCUT:
        cost = region.cost(pool, problem.sparse)
        kept = _parents(region, pool, cost, gap)
        best, pool, gap = pool[kept[0]], pool[kept], gap[kept]
        children = _recombine(region, pool, 2 * _OFFSPRING, rng)
        budget = region.distance(best) * (1 - undercut * rng.random(len(children)) ** 2)
        scaled = _rescale(region, children, budget)
        # With fewer changes, a row may be farther and still be better.
        scaled[:: 2 if problem.sparse else 8] = children[:: 2 if problem.sparse else 8]
        children = region.snap(np.concatenate([_shrunk(region, best), scaled]))
        children = _distinct(children[region.cost(children, problem.sparse) < cost[kept[0]]])
        pool = np.concatenate([pool, children[:_OFFSPRING]])
        gap = np.append(gap, problem.target.gap((yield children[:_OFFSPRING])))
    return pool[np.where(gap <= 0, region.cost(pool, problem.sparse), np.inf).argmin()]


def approach(problem: Problem, region: Region) -> Search[tuple[np.ndarray, np.ndarray]]:
    """Rows bred towards the target at any cost, until one is on it, and their gaps."""
    pool = seeds(problem, region, _OFFSPRING)
    gap = problem.target.gap((yield pool))
    for _ in range(_ROUNDS_TO_REACH):
        if gap.min() <= 0:
            break
        closest = np.argsort(gap, kind="stable")[:24]
        children = region.snap(_recombine(region, pool[closest], 2 * _OFFSPRING, problem.rng))
        pool = np.concatenate([pool[closest], children])
        gap = np.append(gap[closest], problem.target.gap((yield children)))
    return pool, gap


def seeds(problem: Problem, region: Region, n: int) -> np.ndarray:
    """About `2 n` rows to start from: single changes, parts of real rows, and random rows."""
    rng, free = problem.rng, np.flatnonzero(region.free)
    singles = np.repeat(region.own[None], n, axis=0)
    moved = np.arange(n), np.resize(free, n)
    singles[moved] = region.draw(n, rng)[moved]
    real = problem.sample[rng.integers(len(problem.sample), size=n // 2)]
    mixed = region.thin(np.concatenate([real, region.draw(n // 2, rng)]), rng)
    return _distinct(region.snap(np.concatenate([singles, mixed])))


def _distinct(points: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(points).view(f"V{points.itemsize * points.shape[1]}").ravel()
    kept = bytearray().join(dict.fromkeys(rows.tolist()))
    return np.frombuffer(kept, points.dtype).reshape(-1, points.shape[1])


def _parents(region: Region, pool: np.ndarray, cost: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """The best answer, good answers that change other variables, and the cheaper near misses."""
    order = np.lexsort((gap, cost))
    answers = order[gap[order] <= 0][:64]
    kinds = region.changed(pool[answers]) @ np.sqrt(np.arange(2, len(region.own) + 2) + np.pi)
    varied = answers[np.sort(np.unique(kinds, return_index=True)[1])][:6]
    misses = order[cost[order] < cost[answers[0]]]
    misses = misses[np.argsort(gap[misses], kind="stable")][:12]
    return np.concatenate([answers[:4], varied, misses])


def _recombine(region: Region, parents: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Children that differ from a parent in about two variables."""
    mothers, fathers = parents[rng.integers(len(parents), size=(2, n))]
    luck = rng.random(mothers.shape) * max(region.free.sum(), 3)
    scale = np.exp(0.4 * ~region.space.nominal * rng.standard_normal(mothers.shape))
    fresh = region.draw(n, rng)
    nudge = np.where(region.space.nominal, 1, rng.random(mothers.shape) ** 2)
    children = np.where(luck < 2.2, region.own + scale * (mothers - region.own), mothers)
    children = np.where(luck < 1.6, region.own, children)
    children = np.where(luck < 1.2, mothers + nudge * (fresh - mothers), children)
    return np.where(luck < 0.6, fathers, children)


def _rescale(region: Region, points: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Stretch or shrink each row's changes of numbers, to put it at the given distance."""
    space = region.space
    effort = space.effort(points, region.own)
    room = np.maximum(distance - effort @ space.nominal, 0)
    scale = room / np.maximum(effort @ ~space.nominal, 1e-12)
    return np.where(space.nominal, points, region.own + scale[:, None] * (points - region.own))


def _shrunk(region: Region, answer: np.ndarray) -> np.ndarray:
    """The answer with one change undone or made smaller."""
    changed = np.flatnonzero(region.changed(answer))
    rows = np.repeat(answer[None], len(changed) * (len(_SHRINK) + 1), axis=0)
    moves = (answer - region.own)[changed, None]
    smaller = np.hstack(
        [moves * _SHRINK, moves - np.sign(moves) * region.space.step[changed, None]]
    )
    smaller[region.space.nominal[changed]] = 0
    at = np.repeat(changed, len(_SHRINK) + 1)
    rows[np.arange(len(rows)), at] = region.own[at] + smaller.ravel()
    return rows
