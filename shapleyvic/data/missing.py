"""Predicting missing values from the other columns, under a joint normal model of the design."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shapleyvic.data.blocks import Block, Part
from shapleyvic.data.fixed_point import fixed_point
from shapleyvic.data.identifiers import name_order
from shapleyvic.data.symmetric import inverse, log_determinant
from shapleyvic.data.tiles import weighted_gram
from shapleyvic.parallel import serial_blas

_FILL_SHARE = 0.1
_FLAG_ROWS = 20
_FLAG_SHARE = 0.01
_SAME_ROWS = 0.9  # Jaccard index
_BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class Imputer:
    """Each column's mean and scale, and the covariance of the columns so standardised."""

    mean: np.ndarray
    scale: np.ndarray
    covariance: np.ndarray

    def keep(self, columns: np.ndarray) -> "Imputer":
        """The same model for some of the columns."""
        covariance = self.covariance[np.ix_(columns, columns)]
        return Imputer(self.mean[columns], self.scale[columns], covariance)

    def fill(self, x: np.ndarray, rng: np.random.Generator | None = None) -> None:
        """Write each missing value's expectation into `x`, or with `rng` a random draw."""
        rows = np.flatnonzero(np.isnan(x).any(axis=1))
        if len(rows):
            z = np.ascontiguousarray((x[rows] - self.mean) / self.scale)
            absent = np.isnan(z)
            with serial_blas():  # or a loaded model's fills would round otherwise than the fit's
                _expect(z, list(_batches(absent)), self.covariance, np.ones(len(z)), rng)
            x[rows] = np.where(absent, z * self.scale + self.mean, x[rows])


def learn_imputer(x: np.ndarray, weights: np.ndarray) -> Imputer:
    """Fit by EM, which uses every value and is unbiased if data are missing at random."""
    total = weights.sum()
    mean, scale = np.zeros(x.shape[1]), np.ones(x.shape[1])
    incomplete = np.zeros(len(x), dtype=bool)
    for at, column in enumerate(x.T):
        seen = ~np.isnan(column)
        incomplete |= ~seen
        values, share = (column, weights) if seen.all() else (column[seen], weights[seen])
        if share.sum() > 0:
            mean[at] = share @ values / share.sum()
            scale[at] = np.sqrt(share @ (values - mean[at]) ** 2 / share.sum()) or 1.0
    whole = x.T.compress(~incomplete, axis=1).T if incomplete.any() else x
    whole_sum, whole_gram = moments(whole, weights[~incomplete], mean, scale)
    ones, z = _condensed((x[incomplete] - mean) / scale, weights[incomplete])
    shift, covariance = _by_em(ones, z, whole_sum, whole_gram, total)
    return Imputer(mean + shift * scale, scale, covariance)


def _by_em(
    ones: np.ndarray, z: np.ndarray, whole_sum: np.ndarray, whole_gram: np.ndarray, total: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance, from incomplete rows of `[ones, z]` and the moments of the others.

    Most columns are full. Their moments never change, so each step only regresses the rest on them.
    """
    has_gaps = np.isnan(z).any(axis=0)
    full, gappy = np.flatnonzero(~has_gaps), np.flatnonzero(has_gaps)
    known, filled = np.ascontiguousarray(z[:, full]), np.ascontiguousarray(z[:, gappy])
    # Half a row's worth of prior keeps the covariance invertible when columns repeat.
    prior = np.eye(len(has_gaps)) * 0.5 / total

    def covariances(first: np.ndarray, second: np.ndarray, products: np.ndarray) -> np.ndarray:
        block = np.ix_(first, second)
        means = (whole_gram[block] + products) / total
        return np.asarray(means - np.outer(shift[first], shift[second]) + prior[block])

    shift, covariance = np.zeros(len(has_gaps)), np.eye(len(has_gaps))
    shift[full] = (whole_sum[full] + ones @ known) / total
    covariance[np.ix_(full, full)] = among_full = covariances(full, full, known.T @ known)
    if not len(gappy):
        return shift, covariance
    precision = inverse(among_full) if len(full) else among_full
    batches = list(_batches(np.isnan(filled)))

    def parts(estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gappy columns' means, and their covariances with the full ones and each other."""
        return estimate[0], estimate[1 : 1 + len(full)], estimate[1 + len(full) :]

    def step(estimate: np.ndarray) -> np.ndarray:
        means, across, within = parts(estimate)
        slopes = precision @ across
        expected = known @ slopes + np.outer(ones, means - shift[full] @ slopes)
        rows = filled - expected
        uncertainty = _expect(rows, batches, within - across.T @ slopes, ones**2)
        rows += expected
        shift[gappy] = (whole_sum[gappy] + ones @ rows) / total
        across = covariances(full, gappy, known.T @ rows)
        within = covariances(gappy, gappy, rows.T @ rows + uncertainty)
        return np.vstack([shift[gappy], across, within])

    def is_possible(estimate: np.ndarray) -> bool:
        _, across, within = parts(estimate)
        return bool(np.isfinite(log_determinant(within - across.T @ precision @ across)))

    start = np.vstack([np.zeros((1 + len(full), len(gappy))), np.eye(len(gappy))])
    shift[gappy], across, within = parts(fixed_point(step, start, is_possible))
    covariance[np.ix_(full, gappy)], covariance[np.ix_(gappy, full)] = across, across.T
    covariance[np.ix_(gappy, gappy)] = within
    return shift, covariance


def moments(
    x: np.ndarray, weights: np.ndarray, mean: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted sums and cross-products of the standardised columns."""
    gram = weighted_gram(x, weights, mean)
    return gram[0, 1:] / scale, gram[1:, 1:] / scale / scale[:, None]


def _condensed(z: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fewer unweighted rows of `[1, z]`, with the same cross-products in each pattern of NaN.

    EM sees no more of the rows than that, so a pattern needs only as many rows as it has columns.
    """
    rows = np.column_stack([np.ones(len(z)), z]) * np.sqrt(weights)[:, None]
    pattern_of = _patterns(np.isnan(z))[1]
    sizes = np.bincount(pattern_of)
    is_common = sizes > rows.shape[1]
    kept = [rows[~is_common[pattern_of]]]
    order, ends = np.argsort(pattern_of, kind="stable"), np.cumsum(sizes)
    for size, end in zip(sizes[is_common], ends[is_common], strict=True):
        own = rows[order[end - size : end]]
        seen = ~np.isnan(own[0])
        kept.append(np.full((seen.sum(), len(seen)), np.nan))
        kept[-1][:, seen] = np.linalg.qr(own[:, seen], mode="r")
    rows = np.vstack(kept)
    return rows[:, 0].copy(), np.ascontiguousarray(rows[:, 1:])


def _patterns(absent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each pattern of missing values, and each row's pattern."""
    bits = np.ascontiguousarray(np.packbits(absent, axis=1))
    keys = bits.view(f"V{bits.shape[1]}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


class _Batch(NamedTuple):
    """Rows with equally many values missing."""

    rows: np.ndarray
    cells: np.ndarray  # (rows, count): the missing values' places in the flattened table
    patterns: np.ndarray  # (patterns, count): their columns
    pattern_of: np.ndarray


def _batches(absent: np.ndarray) -> Iterator[_Batch]:
    counts = absent.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // _BATCH_CELLS):
            columns = np.nonzero(absent[rows])[1].reshape(len(rows), count)
            firsts, pattern_of = _patterns(absent[rows])
            cells = rows[:, None] * absent.shape[1] + columns
            yield _Batch(rows, cells, columns[firsts], pattern_of)


def _expect(
    z: np.ndarray,
    batches: list[_Batch],
    covariance: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator | None = None,
) -> np.ndarray:
    """Fill centred, row-major `z` in place. Return the fills' summed conditional covariance."""
    precision, flat = inverse(covariance), z.reshape(-1)
    for batch in batches:
        flat[batch.cells] = 0
    pull = z @ precision
    uncertainty = np.zeros(covariance.size)
    for rows, cells, patterns, pattern_of in batches:
        pairs = patterns[:, :, None] * len(covariance) + patterns[:, None, :]
        spread = np.linalg.inv(precision.take(pairs))
        flat[cells] = -np.einsum("rij,rj->ri", spread.take(pattern_of, axis=0), pull.take(cells))
        if rng is not None:
            noise = rng.standard_normal(cells.shape)
            flat[cells] += np.einsum("rij,rj->ri", np.linalg.cholesky(spread)[pattern_of], noise)
        summed = spread * np.bincount(pattern_of, weights[rows])[:, None, None]
        uncertainty += np.bincount(pairs.ravel(), summed.ravel(), covariance.size)
    return uncertainty.reshape(covariance.shape)


def nearly_empty(columns: Mapping[str, np.ndarray], weights: np.ndarray) -> dict[str, float]:
    """The columns with too few values to fill, and how many they have.

    Filled, such a column is all but a combination of the others, and so hides their effects.
    """
    total = weights.sum()
    fewest = max(_FILL_SHARE * total, min(2 * len(columns) + 10, total / 2))
    seen = {name: float(weights @ ~np.isnan(values)) for name, values in columns.items()}
    return {name: count for name, count in seen.items() if count < fewest}


def flag_blocks(columns: Mapping[str, np.ndarray], weights: np.ndarray) -> list[Block]:
    """One flag for each set of columns whose missing values are many and fall in the same rows."""
    fewest = max(_FLAG_ROWS, _FLAG_SHARE * weights.sum())
    groups: list[tuple[np.ndarray, list[str]]] = []
    for name in sorted(columns, key=name_order):
        absent = np.isnan(columns[name])
        if min(weights[absent].sum(), weights[~absent].sum()) < fewest:
            continue
        for first, names in groups:
            if weights[absent & first].sum() >= _SAME_ROWS * weights[absent | first].sum():
                names.append(name)
                break
        else:
            groups.append((absent, [name]))
    place = list(columns).index
    shared = sorted((sorted(names, key=place) for _, names in groups), key=lambda x: place(x[0]))
    flags = [(f"{', '.join(names)} (missing)", ["missing", *names]) for names in shared]
    return [Block(name, (Part(name, tree),)) for name, tree in flags]
