"""One Newton solver for every family, which also finds separation."""

from dataclasses import dataclass, replace

import numpy as np

from shapleyvic.data.secants import Secants
from shapleyvic.data.symmetric import inverse, log_determinant, solver
from shapleyvic.errors import DataError, listing
from shapleyvic.families import likelihood_of
from shapleyvic.families.likelihood import Likelihood, NormalPrior, Penalised
from shapleyvic.models.coasting import coast, pays_to_coast
from shapleyvic.models.covariance import Sandwich, design_based, design_effects
from shapleyvic.models.leaps import Runaway
from shapleyvic.models.saddles import preferred_side, way_off_saddle

_CONVERGED = 1e-10  # the fall in deviance that the next step promises
_NEAR_ENOUGH = 1e-4  # the same, for a deviance that is only compared with a shape's price
_AT_LIMIT = 1e-7  # the same, by when even a flat effect has settled, unless it runs away
_CLOSE = 1e-3  # the same, from where a longer step will hardly lead to another maximum
_ROUGH = 0.01  # the same, a tenth of a standard error, for a refit that only shows a spread
_AS_PROMISED = 0.1  # A fall this near its promise shows a parabola; on a tail it is 26% more.
_RUNNING_AWAY = 0.05  # a last step that still moves some linear predictor this far
_ROUNDING = 1e-12  # of a deviance
_SETTLED = 1e-3  # a last step this short is that of a finite optimum
_LEAN = 1e-10  # in each step: far above the rounding that would otherwise settle a tie
_MOST_STEPS, _MOST_PENALISED_STEPS = 100, 5000
_MOST_SADDLES = 20
_SUSPECT = 1e3  # times a variance at no effect; a finite coefficient's seldom grows so much
_VAGUE = 2.0  # a standard error over a column's range; a level with one event has little over 1
_WELL_CONDITIONED = 1e7  # a sum of inflations of variance, up to which Cholesky's inverse serves
_UNDETERMINED = 1e11  # an inflation of variance that only rounding keeps finite
# A precision that moves no finite optimum, and yet stands well clear of the information's rounding.
FAINT = 1e-8


@dataclass(frozen=True, eq=False)
class Fit:
    """An optimum in working coordinates.

    `deviance` includes the `penalty`, if there is one. `residual_deviance` does not, and is over
    the dispersion. `between` is the part of the covariance that is due to multiple imputation.
    `gain` is how far the unpenalised deviance lies below that of the model without predictors,
    over the dispersion; files saved by release 0.1.0 lack it. With clusters, survey weights or
    strata, for a count, and for a measurement of uneven scatter, `covariance` is a jackknife's,
    and `sandwich` says more of it.
    """

    params: np.ndarray
    covariance: np.ndarray
    deviance: float
    residual_deviance: float
    dispersion: float = 1.0
    separated: tuple[str, ...] = ()
    penalty: str | None = None
    between: np.ndarray | None = None
    gain: float | None = None
    sandwich: Sandwich | None = None

    @property
    def inverse_information(self) -> np.ndarray:
        """The inverse of the deviance's curvature: the covariance in a simple sample."""
        return self.covariance if self.sandwich is None else self.sandwich.model_based

    def design_effects(self, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How many times the design raises the variance of some parameters, in each direction.

        Their sum is the gain in deviance that those parameters would bring by chance alone.
        """
        within = self.covariance if self.between is None else self.covariance - self.between
        if self.sandwich is None:
            return np.ones(len(self.params[at]))
        return design_effects(within[at][:, at], self.sandwich.model_based[at][:, at])

    def take(self, at: np.ndarray) -> "Fit":
        """The fit with some parameters, by number. One may be taken several times."""
        return replace(
            self,
            params=self.params[at],
            covariance=self.covariance[np.ix_(at, at)],
            sandwich=self.sandwich and self.sandwich.take(at),
        )


def fit(
    likelihood: Likelihood,
    start: np.ndarray | None = None,
    penalise: bool = True,
    penalty: type[Penalised] | None = None,
) -> Fit:
    """Maximise the likelihood, or under separation the penalised likelihood.

    With `penalise=False`, a separated fit keeps the deviance that the likelihood tends to, which
    is what AIC needs, but its coefficients mean nothing and its covariance ignores the design.
    `penalty` takes the place of the family's.
    """
    null = _null(likelihood)
    unit = likelihood.dispersion(null)
    params, deviance, step, information = _plain_maximum(
        likelihood, null if start is None else start, unit
    )
    separated = _running_away(likelihood, step, unit)
    if not separated and _leading_run_away(likelihood, step):
        # The slopes have parted a few rows from the rest so far that only an intercept still gains.
        separated = _running_away(likelihood, params, unit)
    if penalise and not separated and np.isinf(log_determinant(information)):
        # Rounding took over before the deviance stopped falling, so the last step tells nothing.
        separated = limiting_fit(likelihood, None, _CONVERGED).separated
    elif separated and not penalise and np.isinf(log_determinant(information)):
        # Nor does it tell which run away, but those have gone where no information is left.
        sizes, axes = np.linalg.eigh(information)
        lost = axes[:, sizes < _ROUNDING * sizes[-1]]
        separated = _running_away(likelihood, lost @ (lost.T @ params), unit) or separated
    used = None
    if penalise and (vague := separated or _held_by_fills(likelihood, information)):
        penalised = likelihood.penalised() if penalty is None else penalty(likelihood)
        far, (params, deviance) = params, _penalised_maximum(penalised, null, unit)
        separated = (separated and _culprits(likelihood, params, far, unit)) or vague
        information, used = penalised.information(params), penalised.name
    unit = likelihood.dispersion(params)
    unpenalised = likelihood.deviances(params[None])[0] if used else deviance
    gain = float(likelihood.deviances(null[None])[0] - unpenalised) / unit
    covariance, sandwich = unit * _invert(information, likelihood, strict=penalise), None
    if penalise and likelihood.needs_sandwich:
        covariance, sandwich = design_based(likelihood, params, covariance, used is not None)
    return Fit(
        params,
        covariance,
        deviance,
        likelihood.residual_deviance(params) / unit,
        unit,
        separated,
        used,
        gain=max(gain, 0.0),
        sandwich=sandwich,
    )


def best_params(likelihood: Likelihood) -> np.ndarray:
    """An optimum to predict with. An effect that the rows cannot tell is penalised to zero."""
    try:
        return fit(likelihood).params
    except DataError:
        return penalised_params(likelihood)


def best_params_near(likelihood: Likelihood, optimum: Fit) -> np.ndarray:
    """The same kind of optimum for the same rows under other weights, without its errors."""
    problem = objective(likelihood, optimum)
    return _newton(problem, optimum.params, optimum.dispersion, _ROUGH)[0]


def penalised_params(likelihood: Likelihood, start: np.ndarray | None = None) -> np.ndarray:
    """The optimum under the family's penalty, whether or not the rows need one."""
    null = _null(likelihood)
    first, unit = null if start is None else start, likelihood.dispersion(null)
    return _penalised_maximum(likelihood.penalised(), first, unit)[0]


def regular_fit(likelihood: Likelihood, start: np.ndarray | None = None) -> Fit | None:
    """The unpenalised fit of standardised columns; None unless it is finite and unique."""
    if likelihood.is_quadratic:
        information = likelihood.derivatives(_null(likelihood))[1]
        if np.isinf(log_determinant(information)):  # as the fit would find, at many times the cost
            return None
    found = fit(likelihood, start, penalise=False)
    variances = np.diag(found.covariance)[likelihood.n_leading :] / found.dispersion
    is_unique = (variances * likelihood.design.weights.sum() < _UNDETERMINED).all()
    has_moved = (found.gain or 0) > 0  # a start that overflows is never left
    return found if is_unique and has_moved and not found.separated else None


def fit_under(prior: NormalPrior, start: np.ndarray | None, tolerance: float = _NEAR_ENOUGH) -> Fit:
    """The optimum under a prior. It is unique, so the start moves it only within tolerance.

    The covariance is that of a simple sample.
    """
    likelihood, null = prior.plain, _null(prior.plain)
    start = better_start(prior, start, null)
    params, deviance, _, information = _newton(prior, start, likelihood.dispersion(null), tolerance)
    unit = likelihood.dispersion(params)
    at_null, unpenalised = likelihood.deviances(np.array([null, params]))
    return Fit(
        params,
        unit * inverse(information),
        deviance,
        likelihood.residual_deviance(params) / unit,
        unit,
        gain=max(float(at_null - unpenalised) / unit, 0.0),
    )


def limiting_fit(
    likelihood: Likelihood, start: np.ndarray | None, tolerance: float = _AT_LIMIT
) -> Fit:
    """The fit that the likelihood tends to, with the variables that only a prior holds back.

    Without any prior, the rows that are predicted perfectly drop out of the information. Newton's
    method then divides one rounding error by another, and can stop anywhere.
    """
    if likelihood.is_quasi:  # A few zero counts run away alike, however much the others scatter.
        tolerance /= likelihood.dispersion(_null(likelihood))
    found = fit_under(_faint_prior(likelihood), start, tolerance)
    if likelihood.is_quadratic:  # Nothing runs away; repeated columns only drift by rounding.
        return found
    drift = found.covariance @ likelihood.score(found.params) / found.dispersion  # without it
    return replace(found, separated=_running_away(likelihood, drift, found.dispersion))


def still_running(likelihood: Likelihood, limit: Fit) -> tuple[str, ...]:
    """The variables that run away in a limiting fit, once it has gone as far as any fit does."""
    return limiting_fit(likelihood, limit.params, _CONVERGED).separated


def finite_maximum(likelihood: Likelihood, start: np.ndarray) -> np.ndarray | None:
    """The parameters at the maximum, without their errors; None if they run away."""
    params, _, step, _ = _newton(likelihood, start, likelihood.dispersion(start))
    return params if np.abs(step).max() < _RUNNING_AWAY else None


def objective(likelihood: Likelihood, optimum: Fit) -> Likelihood | Penalised:
    """What the optimum is the optimum of."""
    return likelihood.penalised() if optimum.penalty else likelihood


def better_start(
    problem: Likelihood | Penalised, guess: np.ndarray | None, safe: np.ndarray
) -> np.ndarray:
    """A `guess`, if there is one and it fits better than a `safe` start."""
    if guess is None:
        return safe
    at_guess, at_safe = problem.deviances(np.array([guess, safe]))
    return guess if at_guess < at_safe else safe


def _null(likelihood: Likelihood) -> np.ndarray:
    return np.append(likelihood.null_leading(), np.zeros(likelihood.design.n_slopes))


def _faint_prior(likelihood: Likelihood) -> NormalPrior:
    return NormalPrior(likelihood, FAINT * np.eye(likelihood.design.n_slopes))


def _plain_maximum(
    likelihood: Likelihood, start: np.ndarray, unit: float
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """As `_newton`, with a second try if the steps gave out while they still promised much.

    A long step can leave a rare level's rows badly fitted, yet with no information to lead back.
    Under a prior the steps are kept short.
    """
    _, deviance, step, information = first = _newton(likelihood, start, unit)
    with np.errstate(all="ignore"):
        if likelihood.is_quadratic or abs(step @ information @ step) < unit:
            return first
    near = _newton(_faint_prior(likelihood), _null(likelihood), unit, _NEAR_ENOUGH)[0]
    second = _newton(likelihood, near, unit)
    return second if second[1] < deviance - _NEAR_ENOUGH * unit else first


def _penalised_maximum(
    problem: Penalised, params: np.ndarray, unit: float
) -> tuple[np.ndarray, float]:
    """A maximum and its deviance."""
    params, deviance, _, _ = _newton(problem, params, unit)
    for _ in range(_MOST_SADDLES):
        way = way_off_saddle(problem, params)
        if way is None or (moved := _downhill(problem, params, deviance, way)) is None:
            break
        params, deviance, _, _ = _newton(problem, moved[0], unit)
    return params, deviance


def _newton(
    problem: Likelihood | Penalised, params: np.ndarray, unit: float, tolerance: float = _CONVERGED
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """The optimum, its deviance, the last step and the information there."""
    deviance = float(problem.deviances(params[None])[0])
    step = np.zeros(len(params))
    is_concave, lean = True, np.zeros(len(params))
    if isinstance(problem, Penalised) and not problem.is_concave:
        is_concave, lean = False, _LEAN * preferred_side(problem)
    secants, runaway = Secants(), Runaway()
    may_coast = is_concave and pays_to_coast(problem)
    sound = None  # the last point whose derivatives were finite
    for _ in range(_MOST_PENALISED_STEPS if isinstance(problem, Penalised) else _MOST_STEPS):
        with np.errstate(all="ignore"):
            score, information = problem.derivatives(params)
        try:
            proposal = (solve := solver(information))(score)
        except np.linalg.LinAlgError:
            break
        if not np.isfinite(proposal).all():
            params, deviance, information = sound or (params, deviance, information)
            break
        step, sound = proposal, (params, deviance, information)
        # Huge weights leave the deviance no digit that is as small as the tolerance.
        promise, least = score @ step, max(tolerance * unit, np.spacing(abs(deviance)))
        if abs(promise) < least:
            return (
                params + step * (np.abs(step).max(initial=0) < _SETTLED),
                deviance,
                step,
                information,
            )
        may_leap = is_concave and promise < unit  # Larger ones can fall as on a tail by chance.
        if may_leap and (leap := runaway.leap(problem, params, deviance, step, promise, least)):
            params, deviance = leap
            continue
        if not is_concave and promise < _CLOSE * unit:
            # Firth's matrix is not the curvature, so its own steps close in only slowly.
            step = secants.step(params, score, solve)
        if isinstance(problem, Penalised):
            # A penalty can be nearly flat far out, where one long step would strand the search.
            step = step / max(1, np.abs(step).max() / max(5, np.abs(params).max() / 2)) + lean
        if (moved := _downhill(problem, params, deviance, step)) is None:
            break
        if may_coast and abs(deviance - moved[1] - promise) < _AS_PROMISED * promise:
            moved = coast(problem, params, score, solve, *moved, least)
        params, deviance = moved
    return params, deviance, step, information


def _downhill(
    problem: Likelihood | Penalised, params: np.ndarray, deviance: float, step: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """Where a step leads, halved until the deviance falls; None if only rounding is left."""
    rounding = _ROUNDING * abs(deviance)
    # After a step of 1e20, rounding alone can take a deviance far below the least possible.
    plain = problem.plain if isinstance(problem, Penalised) else problem
    terms = 0 if plain.is_quadratic else 4 * plain.weights @ (1 + plain.design.y)
    doubt = np.finfo(float).eps * terms * np.abs(step).sum()
    for halvings in range(40):
        trial = params + step / 2**halvings
        trial_deviance = float(problem.deviances(trial[None])[0])
        if trial_deviance + doubt / 2**halvings <= deviance + rounding:
            is_stuck = halvings > 0 and trial_deviance >= deviance - rounding
            return None if is_stuck else (trial, trial_deviance)
    return None


def _running_away(likelihood: Likelihood, step: np.ndarray, unit: float) -> tuple[str, ...]:
    """The variables that Newton's method still moves though the deviance has stopped falling."""
    design, step = likelihood.design, step / np.sqrt(1 if likelihood.is_quasi else unit)
    if not design.variables or np.abs(step).max() * np.sqrt(design.n_rows) < 1e-3:
        return ()
    slopes = step[likelihood.n_leading :].reshape(design.x.shape[1], -1)
    spans = zip(design.starts, design.starts[1:], strict=False)
    moves = {
        name: np.ptp(design.x[:, a:b] @ slopes[a:b], axis=0).max()
        for name, (a, b) in zip(design.variables, spans, strict=True)
    }
    least = max(_RUNNING_AWAY, 0.2 * max(moves.values()))
    return tuple(name for name, move in moves.items() if move > least)


def _leading_run_away(likelihood: Likelihood, step: np.ndarray) -> bool:
    farthest = np.abs(step[: likelihood.n_leading]).max(initial=0)
    return not likelihood.is_quadratic and farthest > _RUNNING_AWAY


def _held_by_fills(likelihood: Likelihood, information: np.ndarray) -> tuple[str, ...]:
    """The variables that separate the outcome in the rows where they were recorded.

    A rare level's filled values lie a hair to each side of 0. That keeps its coefficient finite,
    though in the hundreds.
    """
    design, found = likelihood.design, []
    if not design.filled or likelihood.is_quadratic:
        return ()
    variances = np.diag(_invert(information, likelihood, strict=False))[likelihood.n_leading :]
    errors = np.sqrt(variances.reshape(design.x.shape[1], -1).max(axis=1))
    n_outcomes = len(design.outcome.levels) if design.outcome.has_classes else 2
    for name, was_missing in design.filled.items():
        own = design.columns_of([name])
        if (errors[own] * np.ptp(design.x[:, own], axis=0)).max(initial=0) < _VAGUE:
            continue
        recorded = design.keep([name]).take(np.flatnonzero(~was_missing)).summed()
        has_every_outcome = len(np.unique(recorded.y)) >= n_outcomes
        if has_every_outcome and fit(likelihood_of(recorded), penalise=False).separated:
            found.append(name)
    return tuple(found)


def _culprits(
    likelihood: Likelihood, penalised: np.ndarray, far: np.ndarray, unit: float
) -> tuple[str, ...]:
    """The variables that separate the outcome alone, and any that do so only together.

    Far out, rounding decides which of them a step moves, and where the steps end. But all have
    lost their information at the one optimum under a faint prior, and the step that leads out from
    the `penalised` optimum is well determined. `far` is where the unpenalised steps ended.
    """
    design, n_leading = likelihood.design, likelihood.n_leading
    first_information = likelihood.derivatives(_null(likelihood))[1]
    faint = _faint_prior(likelihood)
    last_information = _newton(faint, better_start(faint, far, penalised), unit)[3]
    first, last = (_invert(x, likelihood, False) for x in (first_information, last_information))
    is_vague = np.diag(last > _SUSPECT * first)[n_leading:]
    vague = np.flatnonzero(is_vague) // design.outcome.n_linear
    if len(suspects := set(map(design.owner_of, vague))) < 2:
        return tuple(suspects)
    singles = (likelihood_of(design.keep([name]).summed()) for name in suspects)
    named = {name for one in singles for name in fit(one, penalise=False).separated}
    score, information = likelihood.derivatives(penalised)
    drift = _invert(information, likelihood, strict=False) @ score
    drift[n_leading:] *= is_vague
    if named.isdisjoint(running := _running_away(likelihood, drift, unit)):
        named.update(running)
    elif len(others := suspects - named) > 1:
        # Beside a variable that separates the outcome any other can drift, so they are tried apart.
        named.update(fit(likelihood_of(design.keep(others).summed())).separated)
    return tuple(name for name in design.variables if name in named)


def _invert(information: np.ndarray, likelihood: Likelihood, strict: bool) -> np.ndarray:
    if not len(information):
        return information
    scale = np.sqrt(np.maximum(np.nan_to_num(np.diag(information)), 1e-150))
    correlations = np.nan_to_num(information / np.outer(scale, scale))
    if np.isfinite(log_determinant(correlations)):
        inflation = inverse(correlations)
        if 0 < np.trace(inflation) < _WELL_CONDITIONED:
            return inflation / np.outer(scale, scale)
    sizes, directions = np.linalg.eigh(correlations)
    if strict and sizes[0] < 1e-13:
        design = likelihood.design
        weak = np.flatnonzero(np.abs(directions[likelihood.n_leading :, 0]) > 0.1)
        names = dict.fromkeys(map(design.owner_of, weak // design.outcome.n_linear))
        raise DataError(
            f"These rows cannot tell the effect of {listing(names or design.variables)}. "
            "Leave out one of them, or check them for extreme values."
        )
    root = directions / np.sqrt(np.maximum(sizes, 1e-13)) / scale[:, None]
    return root @ root.T
