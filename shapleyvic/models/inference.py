"""What a fit says of its coefficients: their values in the data's units, limits and tests."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from shapleyvic.data.encoder import Encoder
from shapleyvic.data.outcome import Outcome
from shapleyvic.families import family_of
from shapleyvic.families.family import Family, Loss
from shapleyvic.models.covariance import hotelling, rao_scott
from shapleyvic.models.fitting import Fit
from shapleyvic.models.imputation import N_IMPUTATIONS
from shapleyvic.models.shapes.allowance import allow_for_all_choices, allow_for_choice


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """An encoder and a fit. Nothing here needs the rows."""

    encoder: Encoder
    fit: Fit
    n_rows: int
    n_events: int | None

    @property
    def outcome(self) -> Outcome:
        return self.encoder.outcome

    @property
    def family(self) -> Family:
        return family_of(self.outcome)

    @property
    def has_uneven_scatter(self) -> bool:
        """Whether the covariance is a jackknife's only for a measurement's uneven scatter."""
        is_measured = self.family.loss is Loss.SQUARED_ERROR
        return is_measured and self.fit.sandwich is not None and not self.encoder.plan.columns

    @property
    def fit_for_losses(self) -> Fit:
        """The fit that near-optimal models and AIC go by. Uneven scatter alters only the tests."""
        if not self.has_uneven_scatter:
            return self.fit
        between = 0 if self.fit.between is None else self.fit.between
        return replace(self.fit, covariance=self.fit.inverse_information + between, sandwich=None)

    @property
    def residual_freedom(self) -> float:
        """The degrees of freedom of its tests and intervals; infinite for the normal ones."""
        if self.fit.sandwich is not None:
            return self.fit.sandwich.design_freedom
        return self.family.residual_freedom(self.n_rows, len(self.fit.params))

    @property
    def freedom(self) -> np.ndarray:
        """Each parameter's degrees of freedom: fewer where few clusters or rows inform it."""
        if self.fit.sandwich is not None:
            return self.fit.sandwich.freedom
        return np.full(len(self.fit.params), self.residual_freedom)

    @property
    def n_units(self) -> int:
        """The number of clusters, or else of rows."""
        return self.n_rows if self.fit.sandwich is None else self.fit.sandwich.n_units

    @property
    def size(self) -> str:
        """The training rows in words, with their clusters if they have any."""
        rows, plan = f"{self.n_rows:,} rows", self.encoder.plan
        return f"{rows} of {self.n_units:,} {plan.unit}s" if plan.cluster else rows

    @property
    def n_leading(self) -> int:
        """How many parameters come before the slopes."""
        return len(self.fit.params) - len(self.encoder.terms) * self.outcome.n_linear

    @property
    def terms(self) -> list[str]:
        """The name of every parameter."""
        return [*self.family.leading_terms, *self.family.slope_names(self.encoder.terms)]

    @cached_property
    def to_units(self) -> np.ndarray:
        """The matrix that turns working parameters into coefficients: `params @ to_units`."""
        n, basis = self.n_leading, self.encoder.basis
        matrix = np.eye(len(self.fit.params))
        matrix[n:, n:] = self.family.for_slopes(basis.T)
        shifts = self.family.for_slopes((self.encoder.centre @ basis)[:, None])
        matrix[n:, :n] = -self.family.leading_sign * shifts
        return matrix

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients, in the data's units."""
        return pd.Series(self.fit.params @ self.to_units, self.terms, name="coefficient")

    @property
    def covariance(self) -> pd.DataFrame:
        """The coefficients' covariance."""
        covariance = self.to_units.T @ self.fit.covariance @ self.to_units
        return pd.DataFrame(covariance, self.terms, self.terms)

    @property
    def linearised_covariance(self) -> pd.DataFrame:
        """The covariance without its correction for few clusters or uneven weights, as in R."""
        if self.fit.sandwich is None:
            return self.covariance
        covariance = self.fit.sandwich.linearised
        if self.fit.between is not None:
            covariance = covariance + self.fit.between
        return pd.DataFrame(self.to_units.T @ covariance @ self.to_units, self.terms, self.terms)

    def _estimates(self, weights: np.ndarray, name: str | None = None) -> pd.DataFrame:
        """Weighted sums of the slopes, with their limits and tests."""
        name = name or self.family.effect
        to_sums = self.to_units[:, self.n_leading :] @ weights.T
        estimate = self.fit.params @ to_sums
        variance = ((self.fit.covariance @ to_sums) * to_sums).sum(axis=0).clip(1e-300)
        each = np.where(weights != 0, self.freedom[self.n_leading :], self.residual_freedom)
        freedom = each.astype(float).min(axis=1, initial=np.inf)
        if self.fit.between is not None:  # Rubin's degrees of freedom
            between = ((self.fit.between @ to_sums) * to_sums).sum(axis=0)
            share = np.maximum(between / variance, 1e-9)
            freedom = np.minimum(freedom, (N_IMPUTATIONS - 1) / share**2)
        se = np.sqrt(variance)
        limits = estimate + np.outer([0, -1, 1], stdtrit(freedom, 0.975) * se)
        with np.errstate(over="ignore"):
            effect, lower, upper = limits if name == "coefficient" else np.exp(limits)
        columns = {name: effect, "lower": lower, "upper": upper}
        columns |= {"p_value": 2 * stdtr(freedom, -np.abs(estimate / se))}
        columns |= {"coefficient": estimate, "se": se}
        return pd.DataFrame(columns)

    def _spans(self) -> list[np.ndarray]:
        owners = np.array(self.encoder.owners)
        return [np.flatnonzero(owners == variable) for variable in self.encoder.variables]

    def p_values(self) -> pd.Series:
        """The Wald test of each whole variable, which allows for the choice of its shape."""
        tests = [self._test(span) for span in self._spans()]
        return pd.Series(tests, list(self.encoder.variables), name="p_value", dtype=float)

    def overall_p_value(self) -> float:
        """The test of all the predictors together, against a model without any.

        It is the likelihood-ratio test, or the F test for a continuous outcome. Imputed fits, and
        those saved without their gain, have Wald's. Under a design it is Rao and Scott's.
        """
        n_slopes = len(self.fit.params) - self.n_leading
        if not n_slopes:
            return 1.0
        if self.fit.sandwich is not None and self.fit.gain is not None:
            slopes = self.fit.take(np.arange(n_slopes) + self.n_leading)
            assert slopes.sandwich is not None
            spans = list(map(self.family.slopes_of, self._spans()))
            p_value = rao_scott(
                self.fit.gain, slopes.params, slopes.covariance, slopes.sandwich, spans
            )
        elif (
            self.fit.gain is None
            or self.fit.between is not None
            or np.isfinite(self.residual_freedom)
        ):
            p_value = self._wald(np.arange(n_slopes) + self.n_leading)
        else:
            p_value = chdtrc(n_slopes, self.fit.gain)
        return allow_for_all_choices(float(p_value), self.encoder)

    def _test(self, terms: np.ndarray) -> float:
        p_value = self._wald(self.family.slopes_of(terms) + self.n_leading)
        return allow_for_choice(p_value, self.encoder, terms)

    def _wald(self, span: np.ndarray) -> float:
        block, size = np.ix_(span, span), len(span)
        slopes, within = self.fit.params[span], self.fit.covariance[block]
        freedom, designed = self.freedom[span].min(), self.fit.sandwich is not None
        if designed and freedom <= size - 1:
            return 1.0  # too few clusters to estimate that many variances
        inflation = 0.0
        if self.fit.between is not None:
            # The test for multiple imputation of Li, Raghunathan and Rubin (1991).
            within = within - self.fit.between[block]
            inflation = max(np.trace(np.linalg.solve(within, self.fit.between[block])) / size, 1e-9)
            t = size * (N_IMPUTATIONS - 1)
            freedom = min(freedom, 4 + (t - 4) * (1 + (1 - 2 / t) / inflation) ** 2)
        statistic = max(slopes @ np.linalg.solve(within, slopes) / (1 + inflation), 0)
        if designed:
            return hotelling(statistic, size, freedom)
        return chdtrc(size, statistic) if freedom > 1e8 else fdtrc(size, freedom, statistic / size)

    def gvif(self) -> pd.Series:
        """Generalised variance inflation factors, from the slopes' covariance as in `car::vif`."""
        covariance = self.fit.inverse_information[self.n_leading :, self.n_leading :]
        scale = np.sqrt(np.diag(covariance))
        correlation = covariance / np.outer(scale, scale)
        precision = np.linalg.inv(correlation)
        blocks = [np.ix_(span, span) for span in map(self.family.slopes_of, self._spans())]
        factors = [np.linalg.det(correlation[block] @ precision[block]) for block in blocks]
        each = np.power(factors, 1 / self.outcome.n_linear)  # that of one linear predictor
        return pd.Series(each, list(self.encoder.variables), name="gvif", dtype=float)
