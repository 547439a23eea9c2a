"""Every measure of one model's predictions, as one vector that resampling can work on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shapleyvic import metrics
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.errors import DataError
from shapleyvic.families import family_of
from shapleyvic.families.family import with_exact_ties
from shapleyvic.metrics.benefit import decision_thresholds, gains, net_benefit
from shapleyvic.metrics.calibration import intercept_on, slope_on
from shapleyvic.metrics.horizon import known_by
from shapleyvic.metrics.links import link_at
from shapleyvic.metrics.smoothing import CalibrationCurve
from shapleyvic.models import evaluation
from shapleyvic.models.predictor import Predictor, RegressionPredictor
from shapleyvic.models.rescaling import best_slope

_OF_RISKS = (
    "calibration_intercept", "calibration_slope", "observed_over_expected", "auc", "brier",
    "scaled_brier",
)  # fmt: skip
# The values that a metric can take, where that is not every number.
BOUNDS = {
    "auc": (0.0, 1.0),
    "concordance": (0.0, 1.0),
    "brier": (0.0, 1.0),
    "scaled_brier": (-np.inf, 1.0),
    "r_squared": (-np.inf, 1.0),
    "deviance_explained": (-np.inf, 1.0),
    "rmse": (0.0, np.inf),
    "observed_over_expected": (0.0, np.inf),
}


def bounds_of(metric: str) -> tuple[float, float]:
    """The least and the most that a metric can be, also that of one class."""
    return BOUNDS.get(metric.partition("[")[0], (-np.inf, np.inf))


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model says of each row of a table.

    `values` are risks, means, rates or expected levels; failing those, scores that rank.
    Unordered classes have a column of probabilities each.
    `linear` is the centred linear predictor, where it does not follow from the values alone.
    """

    values: np.ndarray
    linear: np.ndarray | None = None

    @classmethod
    def of(cls, model: Predictor, frame: pd.DataFrame) -> Self:
        outcome = model.outcome
        scores = evaluation.score(model, frame, Sample.of(np.zeros(len(frame))))
        if not isinstance(model, RegressionPredictor):
            logs = model.log_hazards(frame)
            centred = None if logs is None else logs - logs.mean()
            return cls(scores + outcome.is_graded, centred)  # Levels count from 1.
        if outcome.time is None and not outcome.is_graded:
            return cls(scores)
        linear = with_exact_ties(model.regression.linear_predictor(frame).to_numpy())
        values = model.regression.predict(frame).to_numpy() if outcome.is_graded else scores
        return cls(values, linear - linear.mean())

    def take(self, rows: np.ndarray) -> "Predictions":
        return Predictions(self.values[rows], None if self.linear is None else self.linear[rows])

    @classmethod
    def joined(cls, parts: list["Predictions"], places: list[np.ndarray]) -> Self:
        """The predictions for a whole table, from those for each part of its rows."""
        order = np.argsort(np.concatenate(places))
        linear = [part.linear for part in parts if part.linear is not None]
        values = np.concatenate([part.values for part in parts])[order]
        return cls(values, np.concatenate(linear)[order] if linear else None)


@dataclass(frozen=True, eq=False)
class Measures:
    """What is measured: the metrics in `names`, a calibration `curve`, and net benefit."""

    outcome: Outcome
    horizon: float | None
    names: tuple[str, ...]
    curve: CalibrationCurve | None = None
    thresholds: np.ndarray | None = None

    @classmethod
    def suited_to(cls, model: Predictor, rows: Sample, predictions: Predictions) -> Self:
        """The measures that a model allows, across the range of these predictions."""
        outcome, family, values = model.outcome, family_of(model.outcome), predictions.values
        has_slope, timed = predictions.linear is not None, outcome.time is not None
        if model.horizon is not None or (family.gives_risk and model.gives_risks):
            y = rows.y if model.horizon is None else known_by(rows, model.horizon)[0]
            rarer = min(rows.frequencies @ y, rows.frequencies @ (1 - y))
            names = _OF_RISKS + ("concordance", "hazard_slope") * (timed and has_slope)
            curve = CalibrationCurve.over(values, rarer, link_at(model.horizon))
            return cls(outcome, model.horizon, names, curve, decision_thresholds(values))
        if outcome.is_unordered:
            return cls(outcome, None, ("calibration_slope", family.metric, *_ratio_names(outcome)))
        if timed or family.gives_risk:
            return cls(outcome, None, ("calibration_slope",) * has_slope + (family.metric,))
        names = ("calibration_intercept", "calibration_slope", family.metric, "rmse")
        if outcome.is_count:
            names = (*names[:2], "observed_over_expected", family.metric)
        return cls(outcome, None, names, CalibrationCurve.over(values, rows.n_rows, None))

    @property
    def slope_name(self) -> str:
        """The metric by which the coefficients are too large."""
        return "hazard_slope" if "hazard_slope" in self.names else "calibration_slope"

    @property
    def sizes(self) -> tuple[int, int, int]:
        """How many entries of the vector are metrics, the curve and net benefits."""
        points = 0 if self.curve is None else len(self.curve.predicted)
        return len(self.names), points, 0 if self.thresholds is None else len(self.thresholds)

    def split(self, vectors: np.ndarray) -> list[np.ndarray]:
        """The metrics, the curve and the net benefits, along the last axis."""
        return np.split(vectors, np.cumsum(self.sizes)[:-1], axis=-1)

    def clip(self, vectors: np.ndarray) -> np.ndarray:
        """Corrections and limits can overshoot what is possible."""
        free, (_, points, benefits) = (-np.inf, np.inf), self.sizes
        bounds = [bounds_of(name) for name in self.names]
        bounds += [(0.0, 1.0) if benefits else free] * points + [free] * benefits
        return np.clip(vectors, *np.transpose(bounds))

    def __call__(self, rows: Sample, predictions: Predictions) -> np.ndarray:
        """The vector, in a sample of the predicted table. What it leaves undefined is NaN."""
        own, vector = predictions.take(rows.positions), np.full(sum(self.sizes), np.nan)
        scalars, curve, benefit = self.split(vector)
        found: dict[str, float] = {}
        with np.errstate(all="ignore"):
            if self.thresholds is not None:
                found = self._of_risks(rows, own.values, curve, benefit)
            elif self.outcome.is_unordered:
                found = _of_classes(self.outcome, rows, own.values)
            elif self.curve is not None and self.outcome.is_count:
                found = _of_rates(self.outcome, rows, own.values)
                exposed = rows.weights * rows.exposures
                curve[:] = self.curve.observed(rows.y / rows.exposures, own.values, exposed)
            elif self.curve is not None:
                found = _of_means(rows.y + self.outcome.is_graded, own.values, rows.weights)
                curve[:] = self.curve.observed(
                    rows.y + self.outcome.is_graded, own.values, rows.weights
                )
            if (main := family_of(self.outcome).metric) not in found:
                found[main] = self.discrimination(rows, predictions)[main]
            if own.linear is not None:
                found[self.slope_name] = best_slope(self.outcome, rows, own.linear)
        scalars[:] = [found.get(name, np.nan) for name in self.names]
        return vector

    def discrimination(self, rows: Sample, predictions: Predictions) -> dict[str, float]:
        """The family's own metric."""
        family, own = family_of(self.outcome), predictions.take(rows.positions)
        with np.errstate(all="ignore"):
            estimate = family.estimate(rows, own.values if own.linear is None else own.linear)
        return {family.metric: estimate.value}

    def events(self, rows: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Each row's yes or no, and its weight."""
        if self.horizon is None:
            return rows.y, rows.weights
        y, factors = known_by(rows, self.horizon)
        return y, factors * rows.weights

    def treat_all(self, rows: Sample) -> np.ndarray:
        """The net benefit of treating everyone."""
        assert self.thresholds is not None
        y, weights = self.events(rows)
        return gains(float(np.average(y, weights=weights)), self.thresholds)

    def _of_risks(
        self, rows: Sample, risks: np.ndarray, curve: np.ndarray, benefit: np.ndarray
    ) -> dict[str, float]:
        """The metrics of risks. It fills in the `curve` and the `benefit`."""
        assert self.curve is not None and self.thresholds is not None
        try:
            y, weights = self.events(rows)
        except DataError:  # A resample or a centre may not be followed for long enough.
            return {}
        expected = np.average(risks, weights=rows.weights)
        if not weights.all():
            y, risks, weights = (each[weights > 0] for each in (y, risks, weights))
        link = link_at(self.horizon)
        events, linear, total = y > 0, link.scaled(risks), weights.sum()
        rate, brier = weights @ y / total, weights @ (y - risks) ** 2 / total
        if 0 < rate < 1:
            curve[:] = self.curve.observed(y, linear, weights)
        benefit[:] = net_benefit(y, risks, weights, self.thresholds)
        return {
            "calibration_intercept": intercept_on(link, events, linear, weights).estimate,
            "calibration_slope": slope_on(link, events, linear, weights).estimate,
            "observed_over_expected": rate / expected,
            "auc": float(metrics.auc(y, risks, weights)),
            "brier": brier,
            "scaled_brier": 1 - brier / (rate * (1 - rate)) if 0 < rate < 1 else np.nan,
        }


def _ratio_names(outcome: Outcome) -> list[str]:
    return [f"observed_over_expected[{level}]" for level in outcome.levels]


def _of_classes(outcome: Outcome, rows: Sample, shares: np.ndarray) -> dict[str, float]:
    """The slope is one factor on every class's log odds."""
    observed = np.bincount(rows.y.astype(int), rows.weights, len(outcome.levels))
    logs = np.log(shares.clip(np.finfo(float).tiny))
    ratios = dict(zip(_ratio_names(outcome), observed / (rows.weights @ shares), strict=True))
    return ratios | {"calibration_slope": best_slope(outcome, rows, logs[:, 1:] - logs[:, :1])}


def _of_rates(outcome: Outcome, rows: Sample, rates: np.ndarray) -> dict[str, float]:
    """The intercept and the slope are on the log scale."""
    ratio = rows.weights @ rows.y / (rows.weights @ (rates * rows.exposures))
    return {
        "calibration_intercept": np.log(ratio) if ratio else np.nan,
        "calibration_slope": best_slope(outcome, rows, np.log(rates)),
        "observed_over_expected": ratio,
    }


def _of_means(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    shares = weights / weights.sum()
    centred = predicted - shares @ predicted
    slope = shares @ (centred * y) / (shares @ centred**2) if np.ptp(predicted) else np.nan
    return {
        "calibration_intercept": shares @ (y - predicted),
        "calibration_slope": slope,
        "rmse": np.sqrt(shares @ (y - predicted) ** 2),
    }
