"""Near-optimal models that were refitted or supplied, and not drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logit

from shapleyvic.data.sample import Sample
from shapleyvic.ensembles.model_set import Blocks, ModelSet
from shapleyvic.ensembles.sampling import AUTO_SHARE
from shapleyvic.errors import DataError
from shapleyvic.metrics.means import p_above_zero
from shapleyvic.models.learner_losses import RISK_FLOOR
from shapleyvic.models.learner_recipe import LearnerRecipe
from shapleyvic.models.predictor import Predictor
from shapleyvic.notes import Note

_LEVEL = 0.05  # the chance that one of some equally good models is called worse


@dataclass(frozen=True, eq=False)
class EstimatorSet(ModelSet):
    """Fitted estimators. Their `loss_ratios` come from the rows that they were explained on."""

    optimum: Predictor
    members: tuple[Predictor, ...]
    loss_ratios: np.ndarray
    names: tuple[str, ...]

    @property
    def variables(self) -> list[str]:
        return list(self.names)

    def member(self, at: int) -> Predictor:
        return self.members[at]

    def take(self, members: Sequence[int] | np.ndarray) -> Self:
        chosen = np.arange(len(self))[members]
        taken = tuple(self.members[at] for at in chosen)
        return replace(self, members=taken, loss_ratios=self.loss_ratios[chosen])

    def with_optimum(self) -> Self:
        members = (self.optimum, *self.members)
        return replace(self, members=members, loss_ratios=np.append(1, self.loss_ratios))

    def blocks(self, frame: pd.DataFrame, notes: list[Note], log_odds: bool = False) -> Blocks:
        self.optimum.outcome.require_one_scale("This study")
        scores = np.column_stack([member.scores(frame) for member in self.members])
        yield slice(None), logit(scores.clip(RISK_FLOOR, 1 - RISK_FLOOR)) if log_odds else scores

    def thresholds(self, rule: str) -> np.ndarray:
        raise needs_regressions()

    def contributions(self, frame: pd.DataFrame, notes: list[Note]) -> np.ndarray:
        raise needs_regressions()

    def group_contributions(self, groups: np.ndarray) -> np.ndarray:
        raise needs_regressions()


@dataclass(frozen=True, eq=False)
class Learned:
    """What a result keeps of the estimators that it explains. A file holds none of them.

    Attributes:
        name: The ready-made learner's name, or the estimators' classes.
        n_folds: Into how many parts the rows were cut for refitting; 0 for supplied estimators.
        draws: The `loss_ratio` of each estimator to the best on its rows, and if it was `kept`.
        p_value: Of the test that they predict these rows better than no predictors do.
        sample, folds, scores: The rows, their parts, and their scores by the best supplied
            estimator, or by the learner fitted to the other parts.
    """

    name: str
    recipe: LearnerRecipe
    n_rows: int
    n_events: int | None
    n_units: int
    n_folds: int
    draws: pd.DataFrame
    p_value: float
    estimators: EstimatorSet | None = None
    sample: Sample | None = None
    folds: tuple[np.ndarray, ...] = ()
    scores: np.ndarray | None = None

    @property
    def models(self) -> EstimatorSet:
        """The estimators that were kept."""
        if self.estimators is None:
            raise DataError(
                f"A saved result holds no fitted {self.name} model, since opening one would run "
                "code from the file. Run the analysis again."
            )
        return self.estimators

    @property
    def loss_ratio(self) -> pd.Series:
        return self.draws["loss_ratio"][self.draws["kept"]]


def near_optimal(losses: np.ndarray, null_loss: float, sample: Sample) -> pd.DataFrame:
    """From (rows, models) losses: which keep 95% of the best one's gain, or are within chance."""
    means = np.average(losses, 0, sample.weights)
    best = means.argmin()
    is_close = means - means[best] <= AUTO_SHARE * min(means[best], null_loss - means[best])
    # The best is the luckiest too, so each pair of models counts as a test.
    level = _LEVEL / max(1, len(means) * (len(means) - 1))
    is_tied = p_above_zero(losses - losses[:, [best]], sample) >= level
    return pd.DataFrame({"loss_ratio": means / (means[best] or 1), "kept": is_close | is_tied})


def needs_regressions() -> DataError:
    """The error for a study that reads coefficients."""
    return DataError(
        "This needs a regression's result, not a learner's. Get one from sv.analyze, without model."
    )
