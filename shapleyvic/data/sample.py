"""Which rows of a table are analysed, how much each counts, and how to split and resample them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from shapleyvic.data.limits import MAX_ROWS, check_size
from shapleyvic.data.units import Units
from shapleyvic.errors import DataError, check_seed

_SMALL_STRATUM = 10  # A bootstrap of n units misses 1/n of their variance: half of it, for two.
_MANY_CLUSTERS = 50  # in a fold; their sizes then even out, and need no slow balancing
_MOST_BANDS = 20  # More would hardly even out the folds, and each costs a pass over the rows.


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of a table, with their outcomes. Every field has one value a row.

    Attributes:
        positions: The rows' places in the table.
        y, time: The coded outcome, and the follow-up time if there is one.
        frequencies: How many identical patients a row stands for. They add to the sample's size.
        sampling_weights: How much of the population a patient stands for, with a mean of 1. They
            change estimates, but add no information.
        clusters: Codes that are shared by rows which were sampled together, such as one
            patient's visits.
        strata: Codes of the parts of the population that were sampled apart.
        entry: The time after which a row is at risk, if that is not from the start.
        baselines: Codes of a Cox model's strata, each of which has its own baseline hazard.
        competing: The number of the competing cause that ended follow-up, from 1; otherwise 0.
        exposure: The time, or the number of people, over which a count was taken.
    """

    positions: np.ndarray
    y: np.ndarray
    time: np.ndarray | None
    frequencies: np.ndarray
    sampling_weights: np.ndarray | None = None
    clusters: np.ndarray | None = None
    strata: np.ndarray | None = None
    entry: np.ndarray | None = None
    baselines: np.ndarray | None = None
    competing: np.ndarray | None = None
    exposure: np.ndarray | None = None

    @classmethod
    def of(cls, y: np.ndarray) -> "Sample":
        """Every row of a table, once, with these coded outcomes."""
        return cls(np.arange(len(y)), y, None, np.ones(len(y)))

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def weights(self) -> np.ndarray:
        """What each row counts for in a sum."""
        if self.sampling_weights is None:
            return self.frequencies
        return self.frequencies * self.sampling_weights

    @property
    def exposures(self) -> np.ndarray:
        """Each row's exposure, which is 1 where none was given."""
        return np.ones(len(self)) if self.exposure is None else self.exposure

    @property
    def n_rows(self) -> int:
        """The number of rows, counting their repeats."""
        return round(self.frequencies.sum())

    @property
    def n_events(self) -> int:
        """The number of events, if `y` marks them."""
        return round(self.frequencies @ self.y)

    @property
    def is_simple(self) -> bool:
        """Whether the patients were sampled one by one, all with the same chance."""
        return self.clusters is None and self.sampling_weights is None and self.strata is None

    @cached_property
    def units(self) -> "Units":
        """What was sampled independently: the clusters, or else the rows."""
        return Units.of(self.frequencies, self.sampling_weights, self.clusters, self.strata)

    @property
    def n_units(self) -> int:
        """The number of clusters, or else of rows."""
        return self.n_rows if self.clusters is None else len(self.units.copies)

    @property
    def freedom(self) -> float:
        """The design's degrees of freedom, units less strata; infinite for a simple sample."""
        return (
            np.inf if self.is_simple else float(np.maximum(self.units.stratum_sizes - 1, 1).sum())
        )

    def covariance(self, influence: np.ndarray) -> np.ndarray:
        """The sampling covariance of `weights @ influence`, by Taylor linearisation.

        `influence` is (rows, k) and gives (k, k), or (rows,) and gives a variance.
        """
        columns = influence.reshape(len(self), -1)
        if self.is_simple:
            covariance = (columns.T * self.weights) @ columns
        else:
            covariance = self.units.covariance(columns)
        return covariance if influence.ndim > 1 else covariance[0, 0]

    def columns(self) -> dict[str, np.ndarray]:
        """The fields that are present."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: column for name, column in values.items() if column is not None}

    def take(self, rows: np.ndarray, frequencies: np.ndarray | None = None) -> "Sample":
        """Some rows, by number, with new frequencies if given."""
        taken = {name: column[rows] for name, column in self.columns().items()}
        if frequencies is not None:
            taken["frequencies"] = np.asarray(frequencies, dtype=float)
        return replace(self, **taken)

    def counted(self, frequencies: np.ndarray) -> "Sample":
        """The rows with new frequencies, less those that get none."""
        rows = np.flatnonzero(frequencies)
        return self.take(rows, frequencies[rows])

    def renumbered(self) -> "Sample":
        """The sample of the table `frame.iloc[self.positions]`."""
        return replace(self, positions=np.arange(len(self)))

    def repeats(self, remedy: str = "Use a sample.") -> np.ndarray:
        """Each row's number, as often as its frequency says."""
        check_size(self.n_rows, MAX_ROWS, "weighted rows", remedy)
        return np.repeat(np.arange(len(self)), self.frequencies.astype(int))

    def bootstrap(self, rng: np.random.Generator) -> "Sample":
        """As many patients, or whole clusters, drawn with replacement within each stratum.

        Strata of a few units are pooled, which errs on the side of more variation.
        """
        if self.strata is not None and np.median(self.units.stratum_sizes) < _SMALL_STRATUM:
            return replace(self, strata=None).bootstrap(rng)
        if self.clusters is None:
            counts = np.zeros(len(self))
            for rows in self._by_stratum(np.arange(len(self))):
                total = self.frequencies[rows].sum()
                counts[rows] = rng.multinomial(round(total), self.frequencies[rows] / total)
            return self.counted(counts)
        members = _groups(self.clusters)
        firsts = np.array([rows[0] for rows in members])
        drawn = [
            members[at] for each in self._by_stratum(firsts) for at in rng.choice(each, len(each))
        ]
        # A cluster that is drawn twice is two clusters, or its rows would seem more alike.
        clusters = np.repeat(np.arange(len(drawn)), [len(rows) for rows in drawn])
        return replace(self.take(np.concatenate(drawn)), clusters=clusters)

    def subsample(self, size: int, rng: np.random.Generator) -> "Sample":
        """`size` rows drawn without replacement, or the fewest whole clusters with as many."""
        if self.clusters is None:
            ends = np.cumsum(self.frequencies)
            patients = rng.choice(self.n_rows, size, replace=False)
            rows = ends.searchsorted(patients, "right")
            return self.counted(np.bincount(rows, minlength=len(self)))
        sizes = np.bincount(self.units.of_row, self.frequencies)
        shuffled = rng.permutation(len(sizes))
        enough = sizes[shuffled].cumsum().searchsorted(size)
        return self.take(np.flatnonzero(np.isin(self.units.of_row, shuffled[: enough + 1])))

    def folds(self, count: int, seed: int) -> list[np.ndarray]:
        """Row numbers in random parts, alike in their outcomes. Clusters stay whole."""
        from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

        check_seed(seed)
        units = len(self) if self.clusters is None else len(np.unique(self.clusters))
        if units < count:
            what = "rows" if self.clusters is None else "clusters"
            raise DataError(f"{units} {what} cannot be split into {count} parts. Give more rows.")
        if self.clusters is not None and units > _MANY_CLUSTERS * count:
            of_row = self.units.of_row
            means = np.bincount(of_row, self.y) / np.bincount(of_row)
            parts = Sample.of(means).folds(count, seed)
            return [np.flatnonzero(np.isin(of_row, part)) for part in parts]
        splitter = StratifiedKFold if self.clusters is None else StratifiedGroupKFold
        bands = _outcome_bands(self.y, count)
        split = splitter(count, shuffle=True, random_state=seed % 2**32).split
        return [held_out for _, held_out in split(bands, bands, self.clusters)]

    def _by_stratum(self, rows: np.ndarray) -> list[np.ndarray]:
        """The places in `rows` of each stratum's members."""
        return [np.arange(len(rows))] if self.strata is None else _groups(self.strata[rows])


def _outcome_bands(y: np.ndarray, least: int) -> np.ndarray:
    """Each row's class, or band of ranks for a number. Every band has `least` rows or more.

    A rare class at either end borrows rows from its neighbour, so no two of it share a fold.
    """
    order = np.argsort(y, kind="stable")
    starts = np.unique(y[order], return_index=True)[1]
    if len(starts) > _MOST_BANDS:
        starts = np.arange(_MOST_BANDS) * len(y) // _MOST_BANDS
    edges = [0]
    for start in np.clip(starts[1:], least, len(y) - least):
        if start - edges[-1] >= least:
            edges.append(start)
    return np.digitize(order.argsort(), edges)


def _groups(codes: np.ndarray) -> list[np.ndarray]:
    """The row numbers of each code."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
