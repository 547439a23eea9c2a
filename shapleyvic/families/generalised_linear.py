"""Likelihoods in which a row counts through one linear predictor: linear, logistic and Poisson."""

from abc import abstractmethod

import numpy as np

from shapleyvic.data.tiles import with_intercept
from shapleyvic.families.likelihood import Likelihood


class GeneralisedLinear(Likelihood):
    """A row's score is `[1, x]` times its residual, and its information is weighted alike."""

    @abstractmethod
    def residuals(self, params: np.ndarray) -> np.ndarray:
        """Each row's outcome less its mean."""

    @abstractmethod
    def variances(self, params: np.ndarray) -> np.ndarray:
        """Each row's variance, over the dispersion."""

    def row_scores(self, params: np.ndarray) -> np.ndarray:
        return with_intercept(self.design.x, self.residuals(params))

    def information_root(self, params: np.ndarray) -> np.ndarray:
        return with_intercept(self.design.x, np.sqrt(self.variances(params)))
