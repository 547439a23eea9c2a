"""Paths through the coalitions, cut into dask tasks, and the Shapley estimates that they give.

All estimates use the game `(loss(complement) − loss(S)) / 2`. It has the same Shapley values, and
one permutation of it equals an antithetic pair in the original game: the mean of a permutation and
its reverse, which is exact for all two-way interactions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from scipy.special import comb

from shapleyvic import parallel
from shapleyvic.data.limits import MAX_EXACT_VARIABLES
from shapleyvic.importance.coalitions import Game

# Work is counted in rows × coalitions, of which a core does several hundred million a second.
_LEAST_TASK_WORK = 8_000_000  # 5 to 15 ms, beside which dask's own cost for a task is small
_MOST_TASK_WORK = 60_000_000  # about 0.2 s, so that progress shows and cancelling is prompt
_TASKS = 32  # the aim between those limits: several for each core of a laptop
_SEED_KEY = 3  # sets the permutations apart from the other random numbers of the same seed


@dataclass(frozen=True)
class Scheme:
    """How to sample permutations. Model m takes those of stream `(m + ahead) % n_streams`.

    With `per_row`, a permutation also gives the mean square of single rows' contributions.
    """

    seed: int
    n_streams: int
    per_row: bool = False
    ahead: int = 0


def contributions(game: Game, scheme: Scheme, models: range, count: int) -> np.ndarray:
    """The models' marginal contributions, and the mean squares of single rows' ones.

    The shape is (2, models, permutations, variables), for the first `count` of each stream.
    """
    plan = _plan(game, len(models), range(count), game.n_variables)
    orders = np.stack([_draw(scheme, game.n_variables, place) for place in range(count)], axis=1)
    orders = orders[(np.array(models) + scheme.ahead) % scheme.n_streams]
    cuts = [(run, slice(places.start, places.stop)) for run, places in plan]
    tasks = [(_shifted(run, models.start), scheme, orders[run, places]) for run, places in cuts]
    found = np.empty((2, *orders.shape))
    answers = _run(_walk_permutations, tasks, game, orders.size)
    for (run, places), answer in zip(cuts, answers, strict=True):
        found[:, run, places] = answer
    return found


def _draw(scheme: Scheme, n_variables: int, place: int) -> np.ndarray:
    """Every stream's permutation at one place. Its own seed frees it from how the work is cut."""
    rng = np.random.default_rng([scheme.seed, _SEED_KEY, 0, place])
    return rng.random((scheme.n_streams, n_variables)).argsort(axis=1)


def flips(game: Game, scheme: Scheme, n_models: int, counts: np.ndarray, place: int) -> np.ndarray:
    """(models, samples): `counts` of marginal contributions for each variable in turn.

    A variable that enters or leaves a coalition of any size, all equally likely, contributes as it
    does in a random permutation. So a sample costs one step, and the variables share the coalition.
    """
    rng = np.random.default_rng([scheme.seed, _SEED_KEY, 1, place])
    draws = rng.random((scheme.n_streams, counts.max(), 1 + game.n_variables))
    # Column 0 stands for the coalition itself, which comes before the flips of each round.
    rounds, columns = np.nonzero(np.arange(counts.max())[:, None] < np.append(counts.max(), counts))
    is_flipped = columns[:, None] == 1 + np.arange(game.n_variables)
    members = (draws[..., 1:] < draws[..., :1])[:, rounds] ^ is_flipped
    plan = _plan(game, n_models, range(len(rounds)), 1)
    tasks = [(models, members[:, steps]) for models, steps in plan]
    worth = np.empty((n_models, len(rounds)))
    for (models, steps), answer in zip(plan, _run(_worth, tasks, game, worth.size), strict=True):
        worth[models, steps] = answer
    signs = np.where((members & is_flipped).any(axis=2), 1, -1)[np.arange(n_models) % len(members)]
    changes = signs * (worth - worth[:, columns == 0][:, rounds])
    return changes[:, np.argsort(columns, kind="stable")[counts.max() :]]


def worths(game: Game, runs: list[slice], members: list[np.ndarray]) -> list[np.ndarray]:
    """For each run of models, the (models, coalitions) worth of that run's own coalitions."""
    sizes = [run.stop - run.start for run in runs]
    plans = [
        _plan(game, size, range(len(each)), 1, len(runs))
        for size, each in zip(sizes, members, strict=True)
    ]
    cuts = [(at, models, ids) for at, plan in enumerate(plans) for models, ids in plan]
    tasks = [(_shifted(models, runs[at].start), members[at][None, ids]) for at, models, ids in cuts]
    found = [np.empty((size, len(each))) for size, each in zip(sizes, members, strict=True)]
    answers = _run(_worth, tasks, game, sum(each.size for each in found))
    for (at, models, ids), answer in zip(cuts, answers, strict=True):
        found[at][models, ids] = answer
    return found


def _shifted(models: slice, by: int) -> slice:
    return slice(models.start + by, models.stop + by)


def _worth(game: Game, task: tuple[slice, np.ndarray]) -> np.ndarray:
    """Models take the streams of the (streams, coalitions, variables) members in turn."""
    models, members = task
    streams = np.arange(models.start, models.stop) % len(members)
    losses, _ = game.walk(models, members.take(streams, axis=0))
    return (losses[..., 1] - losses[..., 0]) / 2


def exact_coalitions(n_variables: int) -> float:
    """How many coalitions `enumerate_all` takes; infinite past its limit."""
    return 2 ** (n_variables - 1) if n_variables <= MAX_EXACT_VARIABLES else np.inf


def enumerate_all(game: Game, models: range) -> np.ndarray:
    """Exact values. Coalitions without the last variable, and their complements, are all."""
    plan = _plan(game, len(models), range(2 ** (game.n_variables - 1)), 1)
    tasks = [(_shifted(run, models.start), ids) for run, ids in plan]
    values = np.zeros((len(models), game.n_variables))
    steps = len(models) * 2 ** (game.n_variables - 1)
    parallel.expect(steps * game.step_cost)
    for (run, _), answer in zip(plan, _run(_enumerate, tasks, game, steps), strict=True):
        values[run] += answer
    return values


def _run(
    function: Callable[[Game, Any], np.ndarray], tasks: list[Any], game: Game, steps: int
) -> list[np.ndarray]:
    return parallel.run(function, tasks, game, "Explaining models", work=steps * game.step_cost)


def _plan(
    game: Game, n_models: int, units: range, unit_steps: int, n_plans: int = 1
) -> list[tuple[slice, range]]:
    """Cut models × units of work into tasks, in a way that no number of workers changes."""
    unit_work = unit_steps * game.step_cost
    all_work = n_plans * n_models * len(units) * unit_work
    work = np.clip(all_work / _TASKS, _LEAST_TASK_WORK, _MOST_TASK_WORK)
    per_task = max(1, int(work // unit_work))
    n_units = min(len(units), per_task)
    n_runs = ceil(n_models / max(1, per_task // n_units))
    if n_runs > 1:  # an even number of equal runs of models keeps two cores busy to the end
        n_runs = min(n_models, n_runs + n_runs % 2)
    edges = np.linspace(0, n_models, n_runs + 1).astype(int)
    return [
        (slice(first, stop), units[start : start + n_units])
        for first, stop in pairwise(edges.tolist())
        for start in range(0, len(units), n_units)
    ]


def _gray_code(numbers: range, n_variables: int) -> np.ndarray:
    """Coalitions' members, in an order where one variable changes at a time."""
    counts = np.arange(numbers.start, numbers.stop)
    return ((counts ^ (counts >> 1))[:, None] >> np.arange(n_variables)) & 1 == 1


def _enumerate(game: Game, task: tuple[slice, range]) -> np.ndarray:
    models, numbers = task
    members, n = _gray_code(numbers, game.n_variables), game.n_variables
    # The chance that a variable joins one given coalition of each size; 0 for the full one.
    size, chance = members.sum(axis=1, keepdims=True), np.append(1 / (n * comb(n - 1, range(n))), 0)
    # A coalition counts for its members and against the rest; its complement does the opposite.
    shares = np.where(members, chance[size - 1], -chance[size])
    return 2 * _worth(game, (models, members[None])) @ shares


def _walk_permutations(game: Game, task: tuple[slice, Scheme, np.ndarray]) -> np.ndarray:
    models, scheme, orders = task
    n_models, n_permutations, n = orders.shape
    step_of = orders.argsort(axis=2)
    members = step_of[:, :, None] < np.arange(n + 1)[:, None]
    losses, squares = game.walk(models, members.reshape(n_models, -1, n), scheme.per_row)
    worth = (losses[..., 1] - losses[..., 0]).reshape(n_models, n_permutations, -1) / 2
    found = np.zeros((2, *orders.shape))
    found[0] = np.take_along_axis(np.diff(worth), step_of, axis=2)
    if scheme.per_row:
        # The step from one permutation's end to the next one's start is no variable's.
        by_step = np.insert(squares.mean(axis=2), 0, 0, axis=1).reshape(worth.shape)[..., 1:]
        found[1] = np.take_along_axis(by_step, step_of, axis=2)
    return found
