"""The ready-made learners. They take numbers and levels' codes, with NaN where missing."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from shapleyvic.data import limits
from shapleyvic.data.sample import Sample
from shapleyvic.data.schema import Input
from shapleyvic.families.family import Family, Loss
from shapleyvic.models.learner_losses import classifier_scores, family_losses, per_exposure, targets
from shapleyvic.models.learner_net import LASSO_SHARE, fit_net, net_means

_ROWS_FOR_ONE_SPLIT = 1500  # A third of these tunes one setting well enough.
_FIRST_TREES, _MOST_TREES = 40, 640
_FOREST_TREES = 60
_PENALTIES = np.geomspace(1, 0.002, 19)  # as shares of the least that leaves out every term
_LEAST_MISSING_FOR_FLAG = 10  # Scaled up, a rarer flag would only fit noise.


@dataclass(frozen=True, eq=False)
class Terms:
    """Columns as numbers for a learner: a factor of three levels or more gets a dummy for each.

    Term t reads column `sources[t]`, and marks its level `levels[t]` unless that is NaN.
    """

    sources: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, inputs: tuple[Input, ...], x: np.ndarray) -> Self:
        """Columns that these rows leave empty get no term."""
        pairs = [
            (at, level)
            for at, source in enumerate(inputs)
            if not np.isnan(x[:, at]).all()
            for level in (range(len(source.levels)) if len(source.levels or ()) > 2 else [np.nan])  # type: ignore[arg-type]
        ]
        limits.check_size(len(pairs) * len(x), limits.MAX_CELLS, "design cells", "Use fewer rows.")
        return cls(
            np.array([at for at, _ in pairs]), np.array([level for _, level in pairs], float)
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        dummies = ~np.isnan(self.levels)
        if len(self.sources) == x.shape[1] and not dummies.any():
            return x
        terms = x[:, self.sources]
        terms[:, dummies] = terms[:, dummies] == self.levels[dummies]
        return terms


@dataclass(frozen=True, eq=False)
class ReadyMade(ABC):
    """A fitted learner. `setting` is what was tuned, which a refit on similar rows may reuse."""

    description: ClassVar[str]
    most_variables: ClassVar[int] = limits.MAX_VARIABLES
    is_flexible: ClassVar[bool] = True  # whether it can give a number more than one slope

    terms: Terms
    family: Family
    setting: float
    fitted: Any

    @classmethod
    def fit(
        cls,
        inputs: tuple[Input, ...],
        x: np.ndarray,
        sample: Sample,
        family: Family,
        seed: int,
        setting: float | None = None,
    ) -> Self:
        """Fit to the sample's rows `x`, tuning on splits of them unless given the `setting`."""
        terms = Terms.of(inputs, x)
        if setting is None:
            setting = cls._tune(terms(x), sample, family, seed)
        return cls(terms, family, setting, cls._fit(terms(x), sample, family, seed, setting))

    @classmethod
    @abstractmethod
    def _tune(cls, x: np.ndarray, sample: Sample, family: Family, seed: int) -> float: ...

    @classmethod
    @abstractmethod
    def _fit(
        cls, x: np.ndarray, sample: Sample, family: Family, seed: int, setting: float
    ) -> Any: ...

    @abstractmethod
    def predict(self, x: np.ndarray) -> np.ndarray:
        """Each row's risk, mean, rate or classes' probabilities."""

    def additive_parts(self, x: np.ndarray) -> np.ndarray | None:
        """(rows, columns) that add up to the log odds, log rate or mean, if it is additive."""
        return None


class Boosting(ReadyMade):
    description = "gradient-boosted trees of depth 3, their number chosen by cross-validation"

    @staticmethod
    def _unfitted(n_rows: int, family: Family, seed: int, n_trees: int) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        is_number = family.outcome.is_number
        kind = HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier
        return kind(
            **({"loss": "poisson"} if family.loss is Loss.POISSON else {}),
            learning_rate=0.15,
            max_iter=n_trees,
            max_depth=3,
            min_samples_leaf=int(np.clip(n_rows // 20, 2, 20)),
            l2_regularization=5.0,
            max_features=0.5,  # so that correlated variables take turns
            max_bins=63,
            early_stopping=False,  # Its own split would cut through clusters.
            warm_start=True,
            random_state=seed % 2**32,
        )

    @classmethod
    def _tune(cls, x: np.ndarray, sample: Sample, family: Family, seed: int) -> float:
        splits, n_trees = _tuning_splits(sample, seed), _FIRST_TREES
        models = [cls._unfitted(len(x), family, seed, n_trees) for _ in splits]
        while True:
            losses = np.zeros(n_trees)
            for model, (train, test) in zip(models, splits, strict=True):
                _fit_weighted(model.set_params(max_iter=n_trees), x[train], sample.take(train))
                if family.outcome.is_number:
                    stages = list(model.staged_predict(x[test]))
                else:
                    shares = model.staged_predict_proba(x[test])
                    stages = [classifier_scores(family, model.classes_, each) for each in shares]
                held = per_exposure(sample.take(test))
                losses += family_losses(family, held.y[None], np.array(stages)) @ held.weights
            if losses.argmin() < 0.75 * n_trees or n_trees >= _MOST_TREES:
                return float(losses.argmin() + 1)
            n_trees *= 2

    @classmethod
    def _fit(cls, x: np.ndarray, sample: Sample, family: Family, seed: int, setting: float) -> Any:
        return _fit_weighted(cls._unfitted(len(x), family, seed, int(setting)), x, sample)

    def predict(self, x: np.ndarray) -> np.ndarray:
        terms = self.terms(x)
        if self.family.outcome.is_number:
            return self.fitted.predict(terms)
        return classifier_scores(
            self.family, self.fitted.classes_, self.fitted.predict_proba(terms)
        )


class Forest(ReadyMade):
    description = f"a random forest of {_FOREST_TREES} trees"

    @classmethod
    def _tune(cls, x: np.ndarray, sample: Sample, family: Family, seed: int) -> float:
        """The rows in a leaf. Risks need larger leaves than votes do."""
        return float(max(2, round(np.sqrt(len(x)) / 3)))

    @classmethod
    def _fit(cls, x: np.ndarray, sample: Sample, family: Family, seed: int, setting: float) -> Any:
        """scikit-learn's own forest resets the warning filters, which is unsafe on threads.

        It also draws rows by their weights, and would seldom meet an event after a short exposure.
        """
        from sklearn.tree import DecisionTreeRegressor

        # For 0 and 1, the variance is half the Gini impurity, so these are the usual classifiers.
        # Poisson's criterion leaves no leaf a rate of 0.
        criterion = "poisson" if family.loss is Loss.POISSON else "squared_error"
        rng, rates, trees = np.random.default_rng(seed), per_exposure(sample), []
        x, y = _with_values(x), targets(family, rates.y)
        # A tree makes no split on a difference under 1e-7, or of a variance under 2e-16.
        units, unit = _binary_units(x), _binary_units(y.ravel())
        x, y = (x / units).astype(np.float32), y / unit
        for _ in range(_FOREST_TREES):
            tree = DecisionTreeRegressor(
                criterion=criterion,
                min_samples_leaf=int(setting),
                max_features=1 / 3,
                random_state=int(rng.integers(2**31)),
            )
            draws = np.bincount(rng.integers(len(x), size=len(x)), minlength=len(x))
            trees.append(tree.fit(x, y, draws * rates.weights))
        return trees, units, unit

    def predict(self, x: np.ndarray) -> np.ndarray:
        trees, units, unit = self.fitted
        terms = np.ascontiguousarray(self.terms(x) / units, np.float32)
        return np.asarray(unit * sum(tree.predict(terms, False) for tree in trees) / _FOREST_TREES)


@dataclass(frozen=True, eq=False)
class _Standardiser:
    """Standardised terms with means in place of missing values, and flags for those."""

    sources: np.ndarray
    n_values: int
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray) -> Self:
        flagged = np.flatnonzero(np.isnan(x).sum(axis=0) >= _LEAST_MISSING_FOR_FLAG)
        values = np.hstack([x, np.isnan(x[:, flagged])])
        mean = weights @ np.nan_to_num(values) / np.maximum(weights @ ~np.isnan(values), 1e-300)
        scale = np.sqrt(weights @ np.nan_to_num(values - mean) ** 2 / weights.sum())
        scale[scale <= 1e-12 * np.abs(mean)] = np.inf
        return cls(np.append(np.arange(x.shape[1]), flagged), x.shape[1], mean, scale)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = np.hstack([x, np.isnan(x[:, self.sources[self.n_values :]])])
        return np.nan_to_num((values - self.mean) / self.scale)


class ElasticNet(ReadyMade):
    description = "an elastic net (half lasso, half ridge), its penalty chosen by cross-validation"
    most_variables = limits.MAX_WIDE_VARIABLES
    is_flexible = False

    @classmethod
    def _tune(cls, x: np.ndarray, sample: Sample, family: Family, seed: int) -> float:
        z, splits = _Standardiser.of(x, sample.weights)(x), _tuning_splits(sample, seed)
        y, shares = _standard_outcome(sample, family)[0], per_exposure(sample).weights
        shares, marks = shares / shares.sum(), targets(family, y)
        largest = np.abs((shares * (marks - shares @ marks).T) @ z).max() / LASSO_SHARE or 1.0
        fits, losses = [None] * len(splits), []
        for penalty in largest * _PENALTIES:
            losses.append(0.0)
            for at, (train, test) in enumerate(splits):
                fit = fit_net(z[train], y[train], shares[train], family, penalty, fits[at])
                linear, fits[at] = fit[0] + z[test] @ fit[1:], fit  # type: ignore[call-overload]
                losses[-1] += shares[test] @ family_losses(
                    family, y[test], net_means(family, linear)
                )
            if np.argmin(losses) < len(losses) - 3:
                break
        return float(largest * _PENALTIES[np.argmin(losses)])

    @classmethod
    def _fit(cls, x: np.ndarray, sample: Sample, family: Family, seed: int, setting: float) -> Any:
        standardiser, weights = _Standardiser.of(x, sample.weights), per_exposure(sample).weights
        y, unit = _standard_outcome(sample, family)
        return standardiser, fit_net(standardiser(x), y, weights, family, setting), unit

    def predict(self, x: np.ndarray) -> np.ndarray:
        standardiser, params, unit = self.fitted
        linear = params[0] + standardiser(self.terms(x)) @ params[1:]
        return unit * net_means(self.family, linear)

    def additive_parts(self, x: np.ndarray) -> np.ndarray | None:
        if self.family.loss is Loss.SOFTMAX:
            return None
        standardiser, params, unit = self.fitted
        is_rate = self.family.loss is Loss.POISSON
        params = np.append(params[0] + np.log(unit), params[1:]) if is_rate else params * unit
        parts, by_term = np.zeros(x.shape[::-1]), standardiser(self.terms(x)) * params[1:]
        np.add.at(parts, self.terms.sources[standardiser.sources], by_term.T)
        parts[0] += params[0]
        return parts.T


LEARNERS: dict[str, type[ReadyMade]] = {
    "boosting": Boosting,
    "forest": Forest,
    "elastic-net": ElasticNet,
}


def _fit_weighted(estimator: Any, x: np.ndarray, sample: Sample) -> Any:
    """Weights slow the trees down, so equal ones are left out."""
    x, sample = _with_values(x), per_exposure(sample)
    return estimator.fit(x, sample.y, sample.weights if np.ptp(sample.weights) else None)


def _with_values(x: np.ndarray) -> np.ndarray:
    """Trees refuse a column with no value, so it becomes a constant."""
    return np.where(np.isnan(x).all(axis=0), 0, x)


def _binary_units(values: np.ndarray) -> np.ndarray:
    """A power of two near each column's typical size. Dividing by it rounds nothing."""
    sizes = np.ma.masked_equal(np.abs(np.nan_to_num(values)), 0)
    return np.exp2(np.round(np.ma.filled(np.ma.log2(sizes).mean(axis=0), 0)))


def _tuning_splits(sample: Sample, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    folds = sample.folds(3, seed)[: 1 if len(sample) >= _ROWS_FOR_ONE_SPLIT else 3]
    return [(np.delete(np.arange(len(sample)), fold), fold) for fold in folds]


def _standard_outcome(sample: Sample, family: Family) -> tuple[np.ndarray, float]:
    """The outcome and its unit. The ridge part of the penalty would depend on a number's units."""
    sample, unit = per_exposure(sample), 1.0
    if family.loss is Loss.POISSON:
        unit = float(np.average(sample.y, weights=sample.weights))
    elif family.outcome.is_number:
        unit = float(sample.y.std()) or 1.0
    return sample.y / unit, unit
