"""The elastic net's solver, for standardised terms."""

import warnings

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from shapleyvic.families.family import Family, Loss
from shapleyvic.models.learner_losses import RISK_FLOOR, targets

LASSO_SHARE = 0.5
_MOST_NEWTON_STEPS = 8
_MOST_CLASS_CYCLES = 10
_SETTLED = 0.02  # the mean change in a linear predictor at which a fit stops
_MOST_LOG_RATIO = 10.0  # of a rate to the mean rate; an outlier's would otherwise overflow


def net_means(family: Family, linear: np.ndarray) -> np.ndarray:
    """The predictions that go with linear predictors."""
    if family.loss is Loss.SOFTMAX:
        return softmax(linear, axis=-1)
    if family.loss is Loss.POISSON:
        return _relative_rates(linear)
    return expit(linear) if family.gives_risk else linear


def _relative_rates(linear: np.ndarray) -> np.ndarray:
    return np.exp(linear.clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO))


def fit_net(
    z: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    family: Family,
    penalty: float,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Any family's elastic net. Classes have a column each, and take turns, as in glmnet."""
    if family.loss is not Loss.SOFTMAX:
        is_rate = family.loss is Loss.POISSON
        return _elastic_net(z, y, weights, family.gives_risk, penalty, start, is_rate)
    marks = targets(family, y)
    params = np.zeros((z.shape[1] + 1, marks.shape[1])) if start is None else start.copy()
    if start is None:
        params[0] = np.log(np.average(marks, 0, weights).clip(RISK_FLOOR))
    linear = params[0] + z @ params[1:]
    for _ in range(_MOST_CLASS_CYCLES):
        before = linear.copy()
        for at, own in enumerate(marks.T):
            offset = -logsumexp(np.delete(linear, at, axis=1), axis=1)
            params[:, at] = _elastic_net(
                z, own, weights, True, penalty, params[:, at], offset=offset
            )
            linear[:, at] = params[0, at] + z @ params[1:, at]
        if np.abs(linear - before).mean() < _SETTLED:
            break
    return params


def _elastic_net(
    z: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    is_risk: bool,
    penalty: float,
    start: np.ndarray | None = None,
    is_rate: bool = False,
    offset: np.ndarray | float = 0.0,
) -> np.ndarray:
    """The intercept and slopes, by coordinate descent within Newton's steps, as in glmnet.

    scikit-learn's own logistic solver for this penalty is far slower on wide tables.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import enet_path

    shares = weights / weights.sum()
    params = np.zeros(z.shape[1] + 1) if start is None else start
    if start is None and is_risk:
        params[0] = logit(np.clip(shares @ y, RISK_FLOOR, 1 - RISK_FLOOR))
    for _ in range(_MOST_NEWTON_STEPS if is_risk or is_rate else 1):
        linear, target, curvature = params[0] + z @ params[1:], y, shares
        if is_risk:
            risks = expit(linear + offset)
            variance = np.maximum(risks * (1 - risks), 1e-3)  # A floor only shortens the steps.
            target, curvature = linear + (y - risks) / variance, shares * variance
        elif is_rate:
            rates = _relative_rates(linear)
            variance = np.maximum(rates, (rates + y) / 2)  # No step raises a log rate by over 2.
            target, curvature = linear + (y - rates) / variance, shares * variance
        centre, level = curvature @ z / curvature.sum(), curvature @ target / curvature.sum()
        root = np.sqrt(len(y) * curvature)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            slopes = enet_path(
                np.asfortranarray((z - centre) * root[:, None]),
                (target - level) * root,
                l1_ratio=LASSO_SHARE,
                alphas=np.array([penalty]),
                precompute=False,
                coef_init=params[1:].copy(),
                check_input=False,
                tol=1e-3,
            )[1][:, 0]
        params = np.append(level - centre @ slopes, slopes)
        if np.abs(params[0] + z @ slopes - linear).mean() < _SETTLED:
            break
    return params
