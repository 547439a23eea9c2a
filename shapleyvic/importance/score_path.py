"""A smooth stand-in for the best model's values, whose sampling error can be worked out.

On the straight path from the model without predictors to the best one, the gain is the slopes
times their mean score. A variable's part of that (Aumann and Shapley 1974) is its Shapley value
under squared error, and close to it under the other losses.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapleyvic.families.likelihood import Likelihood

# Gauss's two points, which weigh the same and integrate a cubic exactly.
PLACES = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
_ABSENT_CUT = 8.0  # stands in for the infinite cut point of a level that held-out rows lack


@dataclass(frozen=True, eq=False)
class Profile:
    """The slopes' `score` and `information` at `params`, with the leading terms at their best."""

    params: np.ndarray
    score: np.ndarray
    information: np.ndarray
    projection: np.ndarray
    derivatives: tuple[np.ndarray, np.ndarray]  # of all the parameters

    @classmethod
    def at(cls, likelihood: Likelihood, params: np.ndarray) -> "Profile":
        """Take out of the slopes' score what one Newton step of the leading terms would."""
        n = likelihood.n_leading
        score, information = both = likelihood.derivatives(params)
        coupling = np.linalg.pinv(information[:n, :n]) @ information[:n, n:]
        projection = np.vstack([-coupling, np.eye(len(params) - n)])
        return cls(params, score @ projection, information[n:] @ projection, projection, both)

    def row_scores(self, rows: Likelihood) -> np.ndarray:
        """(rows, slopes): each row's part of `score`, before its weight."""
        scores, n = rows.row_scores(self.params), rows.n_leading
        # Below the leading terms' rows, the projection is the identity.
        scores[:, n:] += (self.projection[:n].T @ scores[:, :n].T).T
        return scores[:, n:]


class ScorePath:
    """A likelihood on the way from no predictors to `params`."""

    def __init__(self, likelihood: Likelihood, params: np.ndarray) -> None:
        self.likelihood, self.params = likelihood, params

    @cached_property
    def profiles(self) -> list[Profile]:
        """The profile at each of the `PLACES`."""
        n, null = self.likelihood.n_leading, np.zeros(len(self.params))
        with np.errstate(divide="ignore"):
            leading = self.likelihood.null_leading()
        leading = np.nan_to_num(leading, posinf=_ABSENT_CUT, neginf=-_ABSENT_CUT)
        null[:n] = np.pad(leading, (0, n - len(leading)), constant_values=_ABSENT_CUT)
        return [Profile.at(self.likelihood, null + at * (self.params - null)) for at in PLACES]

    @cached_property
    def end(self) -> Profile:
        return Profile.at(self.likelihood, self.params)

    @property
    def score(self) -> np.ndarray:
        """The slopes' mean score."""
        return np.mean([each.score for each in self.profiles], axis=0)

    @property
    def response(self) -> np.ndarray:
        """How the mean score falls as the slopes at the end rise."""
        pairs = zip(PLACES, self.profiles, strict=True)
        return np.mean([at * each.information for at, each in pairs], axis=0)

    def row_scores(self, rows: Likelihood) -> np.ndarray:
        """(rows, slopes): each row's part of `score`, before its weight."""
        first, second = (each.row_scores(rows) for each in self.profiles)
        first += second
        first /= 2
        return first

    def smooth_values(self, params: np.ndarray) -> np.ndarray:
        """(models, variables): the parts of the gain in log loss, for models near the end."""
        n, design = self.likelihood.n_leading, self.likelihood.design
        scores = self.score - (params - self.params)[:, n:] @ self.response
        by_term = params[:, n:] * scores / design.weights.sum()
        return np.add.reduceat(by_term, design.slope_starts[:-1], axis=1)
