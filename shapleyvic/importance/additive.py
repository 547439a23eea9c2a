"""The scale on which a model's terms add up, and the values of such a sum, from the kernel."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from shapleyvic.data.design import Design
from shapleyvic.data.outcome import Outcome
from shapleyvic.data.sample import Sample
from shapleyvic.families import family_of
from shapleyvic.families.cox import PartialLikelihood
from shapleyvic.importance.closed_form import linear_values
from shapleyvic.importance.game import GridGames
from shapleyvic.importance.precision import Values
from shapleyvic.importance.sampled_game import SampledValues
from shapleyvic.importance.score_path import PLACES
from shapleyvic.importance.shapley import shapley_values
from shapleyvic.models.learner_hazards import hazard_ratios
from shapleyvic.models.learner_losses import RISK_FLOOR, has_kernel


@dataclass(frozen=True, eq=False)
class Scale:
    """The terms add up to a mean. Other outcomes' scales follow; `scale_of` chooses one."""

    outcome: Outcome

    def link(self, predictions: np.ndarray, floor: float = RISK_FLOOR) -> np.ndarray:
        """The sums that give these predictions. No probability counts as under the `floor`."""
        return predictions

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        return linear

    def values(
        self, sample: Sample, terms: np.ndarray, tolerance: float, seed: int
    ) -> SampledValues:
        """The values of (rows, variables) terms, which are a regression with slopes of 1."""
        shares, spans = sample.weights / sample.weights.sum(), np.ptp(terms, axis=0)
        used = np.flatnonzero(spans > 1e-9 * spans.max() + 1e-12 * (not self.outcome.is_number))
        values, variances, by_row = *np.zeros((2, terms.shape[1])), np.zeros(terms.shape)
        if len(used):
            level, x = (shares @ terms).sum(), terms[:, used] - shares @ terms[:, used]
            design = _design(self.outcome, sample, x)
            found = self._regression_values(design, level, tolerance, seed)
            values[used], variances[used] = found.values[0], found.variances[0]
            # A row's gain is shared in proportion to its terms. That is exact for squared error;
            # otherwise it serves to measure how the rows differ. Simpson's rule gives the slope.
            slopes = [self._slopes(sample, level + part * x.sum(axis=1)) for part in (0, 0.5, 1)]
            by_row[:, used] = x * (np.array([1, 4, 1]) / 6 @ slopes)[:, None]
        return SampledValues(values, variances, 0 * values, by_row + values - shares @ by_row)

    def _regression_values(self, rows: Design, level: float, tolerance: float, seed: int) -> Values:
        return linear_values(rows, _params(rows, [level]))

    def _slopes(self, sample: Sample, linear: np.ndarray) -> np.ndarray:
        """How fast each row's loss falls as its sum rises."""
        return 2 * (sample.y - linear)


class LogOdds(Scale):
    def link(self, predictions: np.ndarray, floor: float = RISK_FLOOR) -> np.ndarray:
        return logit(predictions.clip(floor, 1 - floor))

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        return expit(linear)

    def _regression_values(self, rows: Design, level: float, tolerance: float, seed: int) -> Values:
        return _kernel_values(rows, [level], tolerance, seed)

    def _slopes(self, sample: Sample, linear: np.ndarray) -> np.ndarray:
        return sample.y - expit(linear)


@dataclass(frozen=True, eq=False)
class ProportionalOdds(Scale):
    """The predictions are each grade's probability, along their last axis."""

    cuts: np.ndarray

    def link(self, predictions: np.ndarray, floor: float = RISK_FLOOR) -> np.ndarray:
        at = np.abs(self.cuts).argmin()  # Any cut gives the same; this one keeps the most digits.
        return self.cuts[at] + logit(predictions[..., at + 1 :].sum(axis=-1).clip(floor, 1 - floor))

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        shares = family_of(self.outcome).probabilities(self.cuts, linear.ravel())
        return shares.reshape(*linear.shape, -1)

    def _regression_values(self, rows: Design, level: float, tolerance: float, seed: int) -> Values:
        return _kernel_values(rows, list(self.cuts - level), tolerance, seed)

    def _slopes(self, sample: Sample, linear: np.ndarray) -> np.ndarray:
        cuts, grade = np.array([-np.inf, *self.cuts, np.inf]), sample.y.astype(int)
        return expit(cuts[grade] - linear) + expit(cuts[grade + 1] - linear) - 1


class LogHazard(Scale):
    """The predictions are log hazard ratios. A row's exposure is its sum of the baseline hazard."""

    def _regression_values(self, rows: Design, level: float, tolerance: float, seed: int) -> Values:
        sample = replace(rows.sample, exposure=rows.sample.exposures * np.exp(level))
        rows = replace(rows, sample=replace(sample, baselines=None))
        return _kernel_values(rows, [], tolerance, seed, _KnownBaseline())

    def _slopes(self, sample: Sample, linear: np.ndarray) -> np.ndarray:
        """A row's gain also depends on the others, so `partial_gains` tells how the rows differ."""
        return np.zeros(len(linear))


def partial_gains(outcome: Outcome, sample: Sample, terms: np.ndarray) -> np.ndarray:
    """(rows, variables): each row's influence on each term's gain in log partial likelihood.

    These are score residuals along `score_path.py`'s path. The baseline must move with the path:
    if it is held still, those who live longest seem to cost hundreds of events at its start.
    """
    gains, used = np.zeros(terms.shape), np.flatnonzero(np.ptp(terms, axis=0))
    if len(used):
        x = np.log(hazard_ratios(terms[:, used] - terms[:, used].mean(axis=0)))
        likelihood = PartialLikelihood(_design(outcome, sample.renumbered(), x))
        scores = [likelihood.row_scores(np.full(len(used), place)) for place in PLACES]
        gains[np.ix_(likelihood.design.sample.positions, used)] = np.mean(scores, axis=0)
    return gains


class _KnownBaseline(PartialLikelihood):
    """What the kernel asks of a Cox model's training rows, read from each row's exposure."""

    def __init__(self) -> None:
        pass

    def exposed(self, sample: Sample) -> np.ndarray:
        return sample.exposures > 0

    def has_events(self, sample: Sample) -> np.ndarray:
        return self.exposed(sample)

    def log_exposure(self, params: np.ndarray, sample: Sample) -> np.ndarray:
        logs = np.log(np.where(self.exposed(sample), sample.exposures, 1))
        return np.tile(logs, (len(params), 1))


def scale_of(outcome: Outcome, cuts: np.ndarray | None) -> Scale | None:
    """None where the kernel has no such regression, as for a classifier of grades."""
    if outcome.is_graded:
        return None if cuts is None else ProportionalOdds(outcome, cuts)
    if outcome.time is not None:
        return LogHazard(outcome)
    if not has_kernel(family := family_of(outcome)):
        return None
    return LogOdds(outcome) if family.gives_risk else Scale(outcome)


def _design(outcome: Outcome, sample: Sample, terms: np.ndarray) -> Design:
    places = np.arange(terms.shape[1] + 1)
    return Design(np.asfortranarray(terms), sample, outcome, tuple(map(str, places[:-1])), places)


def _params(rows: Design, leading: list[float]) -> np.ndarray:
    return np.append(leading, np.ones(rows.x.shape[1]))[None]


def _kernel_values(
    rows: Design,
    leading: list[float],
    tolerance: float,
    seed: int,
    baseline: PartialLikelihood | None = None,
) -> Values:
    params = _params(rows, leading)
    lay_out = GridGames(rows, params, tolerance < 1e-3, baseline)
    return shapley_values(lay_out, params, tolerance, seed)
