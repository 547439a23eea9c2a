"""Finding columns that repeat what others already say."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapleyvic.compiled import jit
from shapleyvic.data.columns import Column
from shapleyvic.data.limits import MAX_LEVELS
from shapleyvic.data.precedence import by_name, count_values

_MOST_CODES = 12
_SCREEN_ROWS = 256
_MOST_LEADS = 20
_FEWEST_BANDED = 20  # rows outside the largest band; fewer could line up by luck
_FEWEST_SPARE = 10  # rows, beyond two for each column of a rule
_LUCK = np.log(1e-10)  # small enough for a search of a million triples
# Shares of a column's variance that the others leave unexplained.
_EXACT = 1e-10
_ROUNDING = 1e-4
_BLURRED = 0.1  # by filled values, which keep to a rule only roughly
_MOST_LOST = 0.2  # of a repeat's variance, in the rows where it is the only record


def find_functions(
    columns: Sequence[Column], weights: np.ndarray, as_listed: bool = False
) -> dict[str, list[str]]:
    """Map each coded column that others determine, alone or as a pair, to those others.

    The coarser column is the repeat. Of two that say the same, it is the later if they are
    `as_listed` by the user, and otherwise a number before a factor. Candidates are screened on a
    few rows and confirmed on all, and a match that a small table could show by luck does not count.
    """
    place = [column.name for column in columns].index
    if not as_listed:
        columns = sorted(columns, key=lambda x: (x.levels is None, by_name(x.name)))
    coded = {column.name: codes for column in columns if (codes := _codes(column)) is not None}
    numbers = {column.name: column.values for column in columns if column.levels is None}
    if not coded:
        return {}
    names, table = list(coded), np.array(list(coded.values()))
    measurements = {name: values for name, values in numbers.items() if name not in coded}
    shuffled = np.random.default_rng(0).permutation(len(weights))
    alive = np.ones(len(names), dtype=bool)
    alone: dict[str, list[str]] = {}
    found: dict[str, list[str]] = {}
    sizes = table.max(axis=1)
    for child in sorted(range(len(names)), key=lambda at: (sizes[at], -at)):
        rows = _screening_rows(table[child], shuffled)
        alive[child] = False
        few, others = table.take(rows, axis=1), np.flatnonzero(alive)
        leads = _leads(table, few, child, others, int(sizes.max()) + 1)
        holds = partial(_is_beyond_luck, table, child, weights)
        parents = [
            names[first] for first, second in leads if first == second and holds(first, first)
        ]
        if factors := [name for name in parents if name not in numbers]:
            alone[names[child]] = factors[:1]
        elif parents := parents + _banded(measurements, table[child], rows, weights):
            alone[names[child]] = parents
        elif pair := next(([names[a], names[b]] for a, b in leads if holds(a, b)), None):
            found[names[child]] = pair
        else:
            alive[child] = True
    # Parents are finer, and so were judged later.
    origins: dict[str, list[str]] = {}
    for name, parents in reversed(alone.items()):
        origins[name] = _origins(parents, origins, numbers)
    found |= origins
    return {name: sorted(found[name], key=place) for name in sorted(found, key=place)}


def _origins(
    parents: list[str], origins: dict[str, list[str]], numbers: dict[str, np.ndarray]
) -> list[str]:
    """Of columns that each determine another: a factor, or else each measurement once.

    A number that recodes another gives way to that one. Of a measurement's forms, such as age and
    its square, the fullest and finest stands for all.
    """
    roots = [x for name in parents for x in (name in numbers and origins.get(name)) or [name]]
    if factors := [name for name in roots if name not in numbers]:
        return factors[:1]
    if len(distinct := [name for name in numbers if name in roots]) == 1:
        return distinct
    distinct.sort(key=lambda x: (np.isnan(numbers[x]).sum(), -count_values(numbers[x])))
    kept: list[str] = []
    for name in distinct:
        if not any(_rank_alike(numbers[name], numbers[other]) for other in kept):
            kept.append(name)
    return kept


def _rank_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether one number never falls, or never rises, as the other rises."""
    seen = ~np.isnan(first + second)
    first, second = first[seen], second[seen]
    return any((np.diff(x[np.lexsort([x, first])]) >= 0).all() for x in (second, -second))


def _codes(column: Column) -> np.ndarray | None:
    """Codes from 0, with -1 for missing values, of a factor or of a number with few values."""
    if column.levels is not None:
        return np.nan_to_num(column.values, nan=-1).astype(np.int16)
    if len(pd.unique(column.values[:100])) > _MOST_CODES + 1:
        return None
    # A few passes over the rows are quicker than a hash table.
    values, codes = column.values, np.full(len(column.values), -1, np.int16)
    left = ~np.isnan(values)
    for code in range(_MOST_CODES):
        if not left.any():
            break
        is_same = values == values[left.argmax()]
        codes += is_same * np.int16(code + 1)
        left &= ~is_same
    return None if left.any() else codes


@jit
def _screening_rows(child: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    """A few rows that take the child's levels in turn, so that a contradiction comes early."""
    levels = max(child.max() + 1, 1)
    chosen = np.full(max(_SCREEN_ROWS, 2 * levels), -1)
    taken = np.zeros(levels, np.int64)
    for row in shuffled:
        level = child[row]
        if level >= 0 and taken[level] * levels + level < len(chosen):
            chosen[taken[level] * levels + level] = row
            taken[level] += 1
    return chosen[chosen >= 0]


@jit
def _leads(
    table: np.ndarray, few: np.ndarray, child: int, others: np.ndarray, size: int
) -> np.ndarray:
    """Single parents, as (a, a), and then pairs that no row contradicts.

    Codes are below `size`. The `few` rows only save time: if they chose the leads, false ones
    could crowd out a true one.
    """
    leads = np.empty((_MOST_LEADS, 2), np.int64)
    seen_in_trial = np.zeros((size, size), np.int64)
    answer = np.empty((size, size), np.int16)
    count = trial = 0
    for gap in range(len(others)):
        for at in range(len(others) - gap):
            first, second = others[at], others[at + gap]
            trial += 1
            if not _agree(few, first, second, child, answer, seen_in_trial, trial):
                continue
            if _agree(table, first, second, child, answer, seen_in_trial, trial):
                leads[count, 0], leads[count, 1] = first, second
                count += 1
                if count == _MOST_LEADS:
                    return leads
    return leads[:count]


@jit
def _agree(
    codes: np.ndarray,
    first: int,
    second: int,
    child: int,
    answer: np.ndarray,
    seen_in_trial: np.ndarray,
    trial: int,
) -> bool:
    """Whether each pair of the parents' codes has one `answer`, wherever the child is known."""
    for row in range(codes.shape[1]):
        a, b, own = codes[first, row], codes[second, row], codes[child, row]
        if own < 0:
            continue
        if a < 0 or b < 0 or (seen_in_trial[a, b] == trial and answer[a, b] != own):
            return False
        seen_in_trial[a, b], answer[a, b] = trial, own
    return True


def _is_beyond_luck(
    table: np.ndarray, child: int, weights: np.ndarray, first: int, second: int
) -> bool:
    seen = table[child] >= 0
    own, weights = table[child, seen], weights[seen]
    cells = table[first, seen].astype(np.intp) * (MAX_LEVELS + 1) + table[second, seen]
    log_shares = np.log(np.maximum(np.bincount(own, weights), 1e-300) / weights.sum())
    sizes = np.bincount(cells, weights)
    luck = np.logaddexp.reduce(np.outer(sizes[sizes > 0], log_shares), axis=1).sum()
    return bool(luck < _LUCK)


def _banded(
    numbers: dict[str, np.ndarray], child: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> list[str]:
    """The numbers of which the child is a banding, as age group is of age."""
    counts = np.bincount(child + 1, weights)[1:]
    if not numbers or counts.sum() - counts.max(initial=0) < _FEWEST_BANDED:
        return []
    screen = np.array([values[rows] for values in numbers.values()])
    leads, seen = compress(numbers, _in_bands(screen, child[rows])), child >= 0
    return [name for name in leads if _in_bands(numbers[name][None, seen], child[seen])[0]]


def _in_bands(values: np.ndarray, child: np.ndarray) -> np.ndarray:
    groups = [values[:, child == level] for level in np.unique(child)]
    lows = np.sort([group.min(axis=1) for group in groups], axis=0)
    highs = np.sort([group.max(axis=1) for group in groups], axis=0)
    return (highs[:-1] < lows[1:]).all(axis=0) & ~np.isnan(highs[-1])


class Recorded(NamedTuple):
    """Which of a design's values are `absent`, and how often each row counts."""

    absent: np.ndarray
    frequencies: np.ndarray

    def stands_alone(self, at: int, parents: list[int], values: np.ndarray) -> bool:
        """Whether much of a centred column lies in rows that record it and none of its parents.

        Their filled values repeat it there only because they were filled from it.
        """
        alone = ~self.absent[:, at] & self.absent[:, parents].all(axis=1)
        squares = self.frequencies * values**2
        return bool(squares @ alone > _MOST_LOST * squares.sum())

    def parents(
        self,
        at: int,
        suspects: list[int],
        left: float,
        may_be_rounded: Callable[[int, int], bool],
        column: Callable[[int], np.ndarray],
    ) -> list[int]:
        """Those that a column repeats wherever all are recorded, as a total does its items.

        `left` is its own share of variance when filled, which the incomplete rows must account for.
        """
        places = [*suspects, at]
        rows = ~self.absent[:, places].any(axis=1)
        count = self.frequencies @ rows
        if 1 - count / self.frequencies.sum() < left or count < 2 * len(places) + _FEWEST_SPARE:
            return []
        x = np.array([column(place)[rows] for place in places])
        x -= np.average(x, 1, self.frequencies[rows])[:, None]
        found = find_combinations(
            np.cov(x, aweights=self.frequencies[rows], ddof=0),
            range(len(places)),
            lambda one, other: may_be_rounded(places[one], places[other]),
            x.__getitem__,
        )
        parents = [places[own] for own in found.get(len(suspects), [])]
        if len(parents) in (0, len(suspects)):
            return parents
        # Fewer columns are recorded together in more rows, where the rule must hold too.
        return self.parents(at, parents, left, may_be_rounded, column)


def find_combinations(
    covariance: np.ndarray,
    order: Sequence[int],
    may_be_rounded: Callable[[int, int], bool],
    column: Callable[[int], np.ndarray],
    recorded: Recorded | None = None,
) -> dict[int, list[int]]:
    """Map each design column that is a linear combination of earlier ones in `order` to those.

    `covariance` is that of the standardised columns, which `column` returns. Where a column
    and its parents `may_be_rounded`, a near match counts too, as of pounds and kilograms. If
    some values were filled, so does a match in the rows where they were `recorded`.
    """
    residual = covariance.copy()
    kept: list[int] = []
    found: dict[int, list[int]] = {}
    for at in order:
        if covariance[at, at] < _EXACT:
            found[at] = []
            continue
        left = residual[at, at] / covariance[at, at]
        if left < (_BLURRED if recorded else _ROUNDING):
            slopes = np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[kept, at])
            parents = [
                kept[i] for i in np.flatnonzero(np.abs(slopes) > 0.01 * np.abs(slopes).max())
            ]
            is_repeat = left < _EXACT or (
                left < _ROUNDING
                and all(may_be_rounded(at, parent) for parent in parents)
                and len(pd.unique(column(at))) > 2  # a flag is no rounded copy of a number
                and _holds_for_most(column(at), sum(map(lambda i, b: column(i) * b, kept, slopes)))
            )
            if recorded and left >= _EXACT:
                if not is_repeat:
                    parents = recorded.parents(at, parents, left, may_be_rounded, column)
                is_repeat = bool(parents) and not recorded.stands_alone(at, parents, column(at))
            if is_repeat:
                found[at] = sorted(parents)
                continue
        residual -= np.outer(residual[at], residual[at] / residual[at, at])
        kept.append(at)
    return found


def _holds_for_most(values: np.ndarray, fitted: np.ndarray) -> bool:
    """One shared outlier can make two unrelated columns correlate almost perfectly."""

    def spread(x: np.ndarray) -> float:
        return float(np.median(np.abs(x - np.median(x))))

    return spread(values) == 0 or spread(values - fitted) < 0.05 * spread(values)
