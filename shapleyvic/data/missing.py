"""Predicting missing values from the other columns, under a joint normal model of the design."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shapleyvic.data.blocks import Block, Part
from shapleyvic.data.design import is_two_valued
from shapleyvic.data.identifiers import name_order
from shapleyvic.data.joint_normal import most_probable
from shapleyvic.data.patterns import Gaps, condensed
from shapleyvic.data.symmetric import inverse
from shapleyvic.data.tiles import weighted_gram
from shapleyvic.parallel import serial_blas

_FILL_SHARE = 0.1
_FLAG_ROWS = 20
_FLAG_SHARE = 0.01
_SAME_ROWS = 0.9  # Jaccard index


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
                Gaps(absent).fill(z, inverse(self.covariance), np.ones(len(z)), rng)
            x[rows] = np.where(absent, z * self.scale + self.mean, x[rows])


def learn_imputer(
    x: np.ndarray, weights: np.ndarray, block_of: np.ndarray | None = None, to_draw: bool = False
) -> Imputer:
    """Fit by the likelihood of every value, which is unbiased if data are missing at random.

    Columns that code one thing, as a factor's dummies do, have the same number in `block_of`.

    A little noise hardly moves an expectation. But in values that are drawn it is an error of
    measurement, which hands a column's effect to its near repeats. So a model `to_draw` from allows
    it only in two-valued columns, among which rules hold by chance.
    """
    mean, scale = np.zeros(x.shape[1]), np.ones(x.shape[1])
    incomplete, is_noisy = np.zeros(len(x), dtype=bool), np.ones(x.shape[1], dtype=bool)
    for at, column in enumerate(x.T):
        seen = ~np.isnan(column)
        incomplete |= ~seen
        values, share = (column, weights) if seen.all() else (column[seen], weights[seen])
        if share.sum() > 0:
            mean[at] = share @ values / share.sum()
            scale[at] = np.sqrt(share @ (values - mean[at]) ** 2 / share.sum()) or 1.0
            if to_draw:
                is_noisy[at] = is_two_valued(values)
    whole = x.T.compress(~incomplete, axis=1).T if incomplete.any() else x
    units = np.append(1, scale)
    products = weighted_gram(whole, weights[~incomplete], mean) / units / units[:, None]
    rows = condensed((x[incomplete] - mean) / scale, weights[incomplete])
    block_of = np.arange(x.shape[1]) if block_of is None else block_of
    shares_noise = (block_of == block_of[:, None]) & is_noisy & is_noisy[:, None]
    shift, covariance = most_probable(rows, products, shares_noise)
    return Imputer(mean + shift * scale, scale, covariance)


def moments(
    x: np.ndarray, weights: np.ndarray, mean: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted sums and cross-products of the standardised columns."""
    gram = weighted_gram(x, weights, mean)
    return gram[0, 1:] / scale, gram[1:, 1:] / scale / scale[:, None]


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
