"""A smooth stand-in for the best model's values, whose sampling error can be worked out.

On the straight path from the model without predictors to the best one, the gain is the slopes
times their mean score. A variable's part of that (Aumann and Shapley 1974) is its Shapley value
under squared error, and close to it under the other losses.
"""

from collections.abc import Iterator
from dataclasses import dataclass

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

    @classmethod
    def at(cls, likelihood: Likelihood, params: np.ndarray) -> "Profile":
        """Take out of the slopes' score what one Newton step of the leading terms would."""
        n = likelihood.n_leading
        score, information = likelihood.derivatives(params)
        coupling = np.linalg.pinv(information[:n, :n]) @ information[:n, n:]
        projection = np.vstack([-coupling, np.eye(len(params) - n)])
        return cls(params, score @ projection, information[n:] @ projection, projection)

    def row_scores(self, rows: Likelihood) -> np.ndarray:
        """(rows, slopes): each row's part of `score`, before its weight."""
        return rows.row_scores(self.params) @ self.projection


def along_path(likelihood: Likelihood, params: np.ndarray) -> Iterator[Profile]:
    """The profile at each of the `PLACES` between no predictors and `params`."""
    n, null = likelihood.n_leading, np.zeros(len(params))
    with np.errstate(divide="ignore"):
        leading = np.nan_to_num(likelihood.null_leading(), posinf=_ABSENT_CUT, neginf=-_ABSENT_CUT)
    null[:n] = np.pad(leading, (0, n - len(leading)), constant_values=_ABSENT_CUT)
    return (Profile.at(likelihood, null + place * (params - null)) for place in PLACES)


def path_gains(likelihood: Likelihood, params: np.ndarray) -> np.ndarray:
    """Each variable's part of the fall in deviance."""
    mean_score = np.mean([profile.score for profile in along_path(likelihood, params)], axis=0)
    by_term = 2 * params[likelihood.n_leading :] * mean_score
    return np.add.reduceat(by_term, likelihood.design.slope_starts[:-1])


def mean_response(path: list[Profile]) -> np.ndarray:
    """How the mean score on the path falls as the slopes at its end rise."""
    return np.mean([at * each.information for at, each in zip(PLACES, path, strict=True)], axis=0)


def smooth_values(likelihood: Likelihood, centre: np.ndarray, params: np.ndarray) -> np.ndarray:
    """(models, variables): the parts of the gain in log loss, for models near the `centre`."""
    path, n, design = list(along_path(likelihood, centre)), likelihood.n_leading, likelihood.design
    scores = np.mean([each.score for each in path], axis=0)
    scores = scores - (params - centre)[:, n:] @ mean_response(path)
    by_term = params[:, n:] * scores / design.weights.sum()
    return np.add.reduceat(by_term, design.slope_starts[:-1], axis=1)
