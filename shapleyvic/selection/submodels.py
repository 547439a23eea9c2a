"""Fitting and scoring the models that use only some of a regression's variables."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from shapleyvic.data.design import Design
from shapleyvic.errors import check_choice
from shapleyvic.families import likelihood_of
from shapleyvic.models.fitting import Fit, fit
from shapleyvic.models.regression import Regression

CRITERIA = ("aic", "bic")
_SMALLEST_FOR_BIC = 8  # below it, BIC would keep more than AIC
Variables = frozenset[str]


@dataclass(frozen=True, eq=False)
class Submodel:
    """An unpenalised fit. `deviance` is −2 log-likelihood, and `criterion` its AIC or BIC."""

    variables: Variables
    fit: Fit
    deviance: float
    criterion: float


class Submodels:
    """Fits each subset once, on the same rows, filling missing values from that subset alone.

    So a model is scored as it would be used, and a dropped column cannot help it through the fill.

    Under a design, a parameter counts as its design effect (Lumley and Scott 2015). As with
    Mallows' Cp, that is estimated once, in the full model, whose residuals omit no effect.
    """

    def __init__(self, regression: Regression, criterion: str) -> None:
        check_choice("criterion", criterion, CRITERIA)
        frame, design = regression.training()
        self.encoder = encoder = regression.encoder
        self._unfilled = design.unfilled
        if encoder.missing == "fill" and any(source.missing_share for source in encoder.inputs):
            self._unfilled = (
                replace(encoder, missing="multiple").design(frame, [], design.sample).unfilled
            )
        self._design = design.summed() if self._unfilled is None else design
        self.family = regression.family
        size = self.family.effective_size(design.sample)
        self._chance = None
        if (full := regression.fit_for_losses).sandwich is not None and len(full.params):
            information = np.linalg.inv(full.inverse_information)
            self._chance = information, information @ full.covariance @ information
            size = max(round(size / full.design_effects().mean()), _SMALLEST_FOR_BIC)
        self.penalty = 2.0 if criterion == "aic" else float(np.log(size or 1))
        self._null = likelihood_of(self._design.keep(()))
        self._null_deviance = self._null.deviances(self._null.null_leading()[None])[0]
        self._full = regression.fit
        self._known: dict[Variables, Submodel] = {}

    def design(self, variables: Variables) -> Design:
        """The rows as the model of these variables sees them."""
        design = self._design.keep(variables)
        if self._unfilled is None:
            return design
        x = self._unfilled.T[self._design.columns_of(variables)].T
        if not np.isnan(x).any():
            return design
        encoder = self.encoder.keep(variables)
        encoder.imputer.fill(x)
        return replace(design, x=encoder.to_working(x))

    def fit(self, variables: Iterable[str], near: Submodel | None = None) -> Submodel:
        """The model of some variables. A `near` one gives Newton's method its start."""
        wanted = frozenset(variables)
        if wanted not in self._known:
            likelihood, start = likelihood_of(self.design(wanted)), None
            if near is not None and not near.fit.separated:
                start = self._start(wanted, near)
                if not likelihood.deviances(start[None])[0] <= self._null_deviance:
                    start = None
            elif wanted == set(self.encoder.variables) and not self._full.separated:
                start = self._full.params
            optimum = fit(likelihood, start, penalise=False)
            deviance = self._minus_two_log_likelihood(optimum.deviance)
            criterion = deviance + self.charge(wanted)
            self._known[wanted] = Submodel(wanted, optimum, deviance, criterion)
        return self._known[wanted]

    def _minus_two_log_likelihood(self, deviance: float) -> float:
        return self._null.minus_two_log_likelihood(deviance, self._full.dispersion)

    def charge(self, variables: Variables) -> float:
        """What the criterion adds to the deviance of the model of some variables."""
        has = self._has(variables)
        if self._chance is None:
            return self.penalty * int(has.sum())
        information, score_variance = (matrix[np.ix_(has, has)] for matrix in self._chance)
        return self.penalty * float(np.trace(np.linalg.solve(information, score_variance)))

    def _has(self, variables: Variables) -> np.ndarray:
        """Which of the full model's parameters a submodel has."""
        slopes = [owner in variables for owner in self.encoder.owners]
        leading = np.ones(self._null.n_leading, dtype=bool)
        return np.append(leading, np.array(slopes, bool).repeat(self.encoder.outcome.n_linear))

    def _start(self, variables: Variables, near: Submodel) -> np.ndarray:
        """The optimum of the near model's quadratic approximation, with new slopes at zero."""
        had, has = self._has(near.variables), self._has(variables)
        gone, covariance = ~has[had], near.fit.covariance
        pull = np.linalg.solve(covariance[np.ix_(gone, gone)], near.fit.params[gone])
        params = np.zeros(len(has))
        params[had] = near.fit.params - covariance[:, gone] @ pull
        return params[has]

    def floors(self, model: Submodel, variables: Iterable[str]) -> dict[str, float]:
        """For each variable, a value that the criterion cannot fall below if it is dropped.

        The curvature of a logistic or Cox deviance falls at most exponentially with the change in
        a linear predictor (Bach 2010), which turns a Wald statistic into a lower bound on the
        likelihood ratio. Most candidates then need no fit.
        """
        optimum, had = model.fit, self._has(model.variables)
        likelihood = likelihood_of(self.design(model.variables))
        reach = np.inf if optimum.separated else likelihood.reach(optimum.covariance)
        floors = {}
        for variable in variables:
            gone = ~self._has(model.variables - {variable})[had]
            rise = 0.0
            if np.isfinite(reach):
                slopes = optimum.params[gone]
                rise = max(slopes @ np.linalg.solve(optimum.covariance[gone][:, gone], slopes), 0)
                if (move := reach * np.sqrt(rise)) > 1e-6:
                    rise *= 2 * (np.expm1(-move) + move) / move**2
            deviance = optimum.deviance + rise * optimum.dispersion
            charge = self.charge(model.variables - {variable})
            floors[variable] = self._minus_two_log_likelihood(deviance) + charge
        return floors

    def performance(self, model: Submodel) -> float:
        """The family's main metric, on the training rows."""
        design = self.design(model.variables)
        return self.family.performance(design.sample, self.family.linear(design, model.fit.params))

    def gain(self, model: Submodel) -> float:
        """How far the predictors lower −2 log-likelihood."""
        return max(self._minus_two_log_likelihood(self._null_deviance) - model.deviance, 0.0)

    def loss_scale(self, model: Submodel) -> float:
        """The criterion counted from a perfect fit, so that a share of it is free of units.

        For a binary or ordinal outcome that is the criterion itself.
        """
        return model.fit.residual_deviance + self.charge(model.variables)
