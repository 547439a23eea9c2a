"""Does a variable add to the others? Conditional permutation on held-out rows.

A row's value is swapped for that of a *donor*: a row in which the other variables predict the same
value. If the variable adds nothing, the loss stays as it was on average, however much it
correlates with a real effect (Chamma, Engemann and Thirion 2023). Values are only ever moved, so
this works for any kind of column.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from shapleyvic.data.recordings import holds_series
from shapleyvic.data.risk_sets import stratum_means
from shapleyvic.data.sample import Sample
from shapleyvic.families import family_of
from shapleyvic.importance.mixing import MixingModel, Table
from shapleyvic.models.learner_hazards import FollowUp, hazard_ratios
from shapleyvic.models.learner_losses import sample_losses

N_DONORS = 8  # Their noise adds an eighth to the test's variance; more would match less well.
_ROWS_PER_TERM = 8  # Each term that predicts a variable costs the test one row's information.
_MOST_TERMS = 400
_ROUNDS = 12  # in which terms join
_MOST_LEVELS = 30
_COMPONENTS = 3  # of all the variables, for what many of them share
_MATCHED_DIRECTIONS = 3  # of a factor or a group; in more, no row has close neighbours
_MOST_CLUSTER_MATES = 64
_ROUNDING = 1e-9


class DonorFinder:
    """Predicts each variable of a table from the others, and matches rows on that."""

    def __init__(
        self, table: Table, sample: Sample, seed: int, marks: np.ndarray | None = None
    ) -> None:
        """`marks` stand for the outcome, if it is not one number."""
        described = [_describe(table, at) for at in range(len(table.owners))]
        owners = table.owners
        if sample.exposure is not None:
            # A variable that only goes with longer exposure must not seem to raise the loss.
            exposure = sample.exposure[:, None]
            described.append((np.log(exposure), exposure))
            owners = np.append(owners, -1)
        if sample.entry is not None and np.ptp(sample.entry):
            # Nor must one that only goes with the time, which the baseline hazard takes up.
            described.append(_describe_numbers(sample.entry))
            owners = np.append(owners, -1)
        terms = np.hstack([np.hstack(pair) for pair in described])
        widths = [part.shape[1] for pair in described for part in pair]
        varies = np.ptp(terms, axis=0) > 0
        self.owners = owners.repeat(2).repeat(widths)[varies]
        self.is_curve = np.tile([False, True], len(described)).repeat(widths)[varies]
        self.terms = terms[:, varies] - terms[:, varies].mean(axis=0)
        self.terms /= np.linalg.norm(self.terms, axis=0)
        # A variable's prediction is its mean in the stratum, plus what the others add within it.
        self.levels = np.broadcast_to(0.0, self.terms.shape)
        if sample.baselines is not None:
            self.levels = stratum_means(self.terms, sample)
            self.terms -= self.levels
        self.sample, self.seed = sample, seed
        self.room = min(_MOST_TERMS, max(1, len(table) // _ROWS_PER_TERM))
        self.gram = self.loadings = None
        if len(self.owners) <= self.room:
            self.gram = self.terms.T @ self.terms
        else:
            from sklearn.utils.extmath import randomized_svd

            self.loadings = randomized_svd(
                self.terms * ~self.is_curve, _COMPONENTS, random_state=0
            )[2].T
            self.components = self.terms @ self.loadings
            y = (sample.y if marks is None else marks).reshape(len(table), -1)
            y, free = y - y.mean(axis=0), np.ones(len(self.owners), bool)
            self.prognostic = self._stepwise(self.components, y, free, self.room // 2, 0)[1]

    def donors(self, variable: int) -> np.ndarray:
        """(rows, donors): the rows nearest to each in what the others predict of the variable."""
        rng, n_rows = np.random.default_rng([self.seed, 2, variable]), len(self.terms)
        expected = self._expected(variable)
        if expected.shape[1] > _MATCHED_DIRECTIONS:
            directions = np.linalg.eigh(expected.T @ expected)[1][:, -_MATCHED_DIRECTIONS:]
            expected = expected @ directions
        # Ties are broken at random, or all alike rows would share their donors.
        places = expected + 1e-9 * rng.standard_normal(expected.shape)
        clusters = np.arange(n_rows) if self.sample.clusters is None else self.sample.clusters
        mates = min(_MOST_CLUSTER_MATES, np.unique(clusters, return_counts=True)[1].max())
        nearest = KDTree(places).query(places, min(n_rows, N_DONORS + mates))[1]
        # A row of the same cluster may have the same value, and would test nothing.
        order = np.argsort(clusters[nearest] == clusters[:, None], axis=1, kind="stable")
        chosen = np.take_along_axis(nearest, order, axis=1)[:, : min(N_DONORS, n_rows - 1)]
        return rng.permuted(chosen, axis=1).astype(np.int32)

    def _expected(self, variable: int) -> np.ndarray:
        is_own = self.owners == variable
        own, others = np.flatnonzero(is_own & ~self.is_curve), np.flatnonzero(~is_own)
        if not len(own):
            return np.zeros((len(self.terms), 1))
        if not len(others):
            return self.levels[:, own]
        target = self.terms[:, own]
        if self.gram is not None:
            slopes = np.zeros((len(self.owners), len(own)))
            slopes[others] = _solve(
                self.gram[np.ix_(others, others)], self.gram[np.ix_(others, own)]
            )
            return self.levels[:, own] + self.terms @ slopes
        # With too many terms for the rows, a confounder is caught by its tie to the outcome or to
        # the variable (Belloni, Chernozhukov and Hansen 2014). Ties no stronger than chance are
        # left out, as they would explain the variable away.
        assert self.loadings is not None
        components = self.components - self.terms[:, is_own] @ self.loadings[is_own]
        x = np.hstack([components, self.terms[:, self.prognostic[~is_own[self.prognostic]]]])
        chance = 2 * np.log(len(self.owners)) / len(self.terms)
        return self.levels[:, own] + self._stepwise(x, target, ~is_own, self.room, chance)[0]

    def _stepwise(
        self, x: np.ndarray, target: np.ndarray, free: np.ndarray, most: int, least_share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The target's fitted values, and the `free` terms that joined `x` to give them.

        A term joins if it explains `least_share` of what is left of a column of the target.
        """
        joined, step = np.empty(0, int), max(1, most // _ROUNDS)
        while True:
            expected = x @ _solve(x.T @ x, x.T @ target)
            left = (target - expected) / (np.linalg.norm(target - expected, axis=0) + 1e-9)
            shares = np.where(free, ((self.terms.T @ left) ** 2).max(axis=1), 0)
            shares[joined] = 0
            joining = np.argsort(-shares)[:step]
            joining = joining[shares[joining] > least_share]
            if x.shape[1] >= most or not len(joining):
                return expected, joined
            x, joined = np.hstack([x, self.terms[:, joining]]), np.append(joined, joining)


def loss_rises(
    model: MixingModel, rows: np.ndarray, sample: Sample, donors: np.ndarray
) -> np.ndarray:
    """(rows, variables): the mean rise in loss with (variables, rows, donors) donors' values."""
    own, codes = model.predictions[rows], model.table.variable_codes
    variables = np.arange(len(donors))[:, None, None]
    if model.terms is not None and (scale := model.scale):
        leaving = model.terms[rows].T[:, :, None]
        linear = leaving.sum(axis=0)
        own = scale.inverse_link(linear[:, 0])
        scores = scale.inverse_link(linear + (model.terms[donors, variables] - leaving))
    else:
        scores = np.broadcast_to(own[:, None], donors.shape + own.shape[1:]).copy()
        changed = np.nonzero(codes[donors, variables] != codes[rows].T[:, :, None])
        owners = model.table.owners
        scores[changed] = model.swapped(rows[changed[1]], donors[changed], changed[0], owners)
    if model.follow_up is not None:
        return _hazard_rises(model.follow_up, rows, sample, own, scores)
    family = family_of(model.outcome)
    before = sample_losses(family, sample, own[:, None])
    rises = (
        np.array([sample_losses(family, sample, each) - before for each in scores]).mean(axis=2).T
    )
    # Rounding alone must never look like a consistent rise.
    return np.where(np.abs(rises) > _ROUNDING * before.mean(), rises, 0)


def _hazard_rises(
    follow_up: FollowUp, rows: np.ndarray, sample: Sample, own: np.ndarray, swapped: np.ndarray
) -> np.ndarray:
    """From log hazard ratios. A baseline that was fitted to the rows' own would favour them.

    So it is fitted to the mean of a row's own hazard and its swapped ones, which favours neither.
    """
    count, before = swapped.shape[2], hazard_ratios(own)[:, None]
    after = hazard_ratios(swapped).mean(axis=2).T
    exposures = follow_up.exposures(rows, (before + count * after) / (count + 1))
    moves = swapped.mean(axis=2).T - own[:, None]
    rises = exposures * (after - before) - sample.y[:, None] * moves
    return np.where(np.abs(rises) > _ROUNDING, rises, 0)


def _solve(gram: np.ndarray, products: np.ndarray) -> np.ndarray:
    """A trace of ridge copes with dummies that add up to 1."""
    return np.linalg.solve(gram + 1e-8 * np.eye(len(gram)), products)


def _describe(table: Table, at: int) -> tuple[np.ndarray, np.ndarray]:
    """A column as numbers; and curves of those, which only serve to predict other columns."""
    column, codes = table.column(at), table.codes[:, at]
    none = np.empty((len(codes), 0))
    if holds_series(column):
        return _series_summary(column), none
    if column.dtype.kind not in "fiu" or at in table.factors or codes.max() < 3:
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_LEVELS]
        return (codes[:, None] == commonest[int(len(commonest) == 2) :]).astype(float), none
    return _describe_numbers(column.to_numpy(float, na_value=np.nan))


def _describe_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    absent = ~np.isfinite(numbers)
    numbers = np.where(absent, np.median(numbers[~absent]), numbers)
    ranks = pd.Series(numbers).rank().to_numpy() / len(numbers) - 0.5
    lines = np.column_stack([numbers, absent] if absent.any() else [numbers])
    return lines, np.column_stack([ranks, ranks**2, (numbers - numbers.mean()) ** 2])


def _series_summary(column: pd.Series) -> np.ndarray:
    """Each recording's mean and SD."""
    summary = np.full((len(column), 2), np.nan)
    for row, cell in enumerate(column):
        values = np.asarray(getattr(cell, "values", cell), float).ravel()
        if len(values := values[np.isfinite(values)]):
            summary[row] = values.mean(), values.std()
    return pd.DataFrame(summary).pipe(lambda x: x.fillna(x.mean())).fillna(0).to_numpy()
