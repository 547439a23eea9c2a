"""The explanation rows, as the kernels read them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapleyvic.importance.vectors import BLOCK, WIDTH, aligned

# Weights are counted in units of this, so that whole numbers can hold their sums without rounding.
UNIT = 2.0**-30
PATTERNS = 256  # as many as one byte can number
_LEAST_UNITS = 64  # with fewer, whole numbers would blur a row's place on the grid
_LEAST_TERMS_FOR_PATTERNS = 6  # looking a row up costs as much as adding this many columns


class PackedRows(NamedTuple):
    """Centred rows by class, and then the outliers. Rows of no weight pad each to whole vectors.

    A variable with many terms and few distinct patterns of them is also held as one byte a row.
    """

    x: np.ndarray  # (terms, rows), in single or double precision
    starts: np.ndarray  # each variable's first term, and the end
    weights: np.ndarray  # in units
    firsts: np.ndarray  # each class's first row, and the outliers'
    stops: np.ndarray  # where each one's padding begins
    totals: np.ndarray  # each class's share of the weight, without outliers
    units: np.ndarray  # what a unit is worth in each class, and in all of them, after rounding
    outlier_levels: np.ndarray
    n_patterns: np.ndarray  # (variables,): 0 where `x` is to be read
    patterns: np.ndarray  # (terms, PATTERNS)
    codes: np.ndarray  # (variables, rows)


class Layout:
    """`packed` rows, each one's `source` among the given ones, and the terms' statistics."""

    def __init__(
        self,
        x: np.ndarray,
        starts: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
        levels: np.ndarray,
        n_levels: int,
        double: bool,
    ) -> None:
        """A row's group is its level, or `n_levels` for an outlier."""
        counts, shares = np.bincount(groups, minlength=n_levels + 1), weights / weights.sum()
        firsts = np.append(0, np.cumsum(counts[:-1] + -counts[:-1] % WIDTH))
        firsts[-1] += -firsts[-1] % BLOCK
        order = np.argsort(groups.astype(np.uint16), kind="stable")
        places = np.arange(len(order)) + (firsts - np.cumsum(counts) + counts).repeat(counts)
        self.source = np.full(firsts[-1] + counts[-1] + -counts[-1] % BLOCK, order[0])
        self.source[places] = order

        double = double or counts[-1] > 0 or shares.min() < _LEAST_UNITS * UNIT
        kind, in_units = ("f8", shares / UNIT) if double else ("f4", np.rint(shares / UNIT))
        packed_weights = aligned(len(self.source), kind=kind)
        packed_weights[places] = in_units[order]
        totals = np.bincount(groups, shares, n_levels + 1)[:-1]
        rounded = np.bincount(groups, in_units.astype(kind), n_levels + 1)[:-1]
        units = np.append(totals, totals.sum()) / np.append(rounded, rounded.sum()).clip(UNIT)

        terms, usual = aligned(x.shape[1], len(self.source), kind=kind), groups < n_levels
        self.centre = x[usual].mean(axis=0) if counts[-1] else x.mean(axis=0)
        self.variances = np.empty(len(terms))
        for term, (column, centre) in enumerate(zip(x.T, self.centre, strict=True)):
            centred = column - centre
            weighted = centred * shares
            self.variances[term] = max(weighted @ centred - weighted.sum() ** 2, 0)
            # Without "clip", NumPy would buffer the result.
            centred.astype(kind).take(self.source, out=terms[term], mode="clip")
        on_grid = terms[:, : firsts[-1]]
        self.extremes = np.array([on_grid.min(axis=1), on_grid.max(axis=1)], dtype=float)
        starts, outlier_levels = starts.astype(np.int64), levels[~usual].astype(np.int64)
        classes = firsts, firsts + counts, totals, units, outlier_levels
        self.packed = PackedRows(terms, starts, packed_weights, *classes, *_patterns(terms, starts))


def _patterns(x: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each variable's number of patterns, the patterns, and each row's, where that pays."""
    counts, patterns = np.zeros(len(starts) - 1, np.int64), np.zeros((len(x), PATTERNS), x.dtype)
    is_long = np.diff(starts) >= _LEAST_TERMS_FOR_PATTERNS
    codes = np.zeros((len(counts), x.shape[1] * is_long.any()), np.uint8)
    for variable, (first, stop) in enumerate(pairwise(starts)):
        block = x[first:stop]
        if not is_long[variable] or len(np.unique(block[0, : 4 * PATTERNS])) > PATTERNS:
            continue
        code, keys = pd.factorize(np.einsum("tr,t->r", block, np.sqrt(np.arange(len(block)) + 2)))
        if len(keys) <= PATTERNS:
            patterns[first:stop, code] = block
            if np.array_equal(patterns[first:stop].take(code, axis=1), block):
                counts[variable], codes[variable] = len(keys), code
    return counts, patterns, codes
