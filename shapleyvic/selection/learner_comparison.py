"""A regression's result beside a learner's: which predicts better, and what does each use?"""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapleyvic.ensembles.estimator_set import Learned
from shapleyvic.errors import DataError, DataNote
from shapleyvic.families import family_of
from shapleyvic.findings.printing import MOST_SHOWN, importance_texts
from shapleyvic.importance.result import Result
from shapleyvic.labels import Labels, display_all, label_rows
from shapleyvic.metrics.means import margins, standard_errors
from shapleyvic.models.adapting import as_predictor, shared_outcome
from shapleyvic.models.learner_losses import sample_losses
from shapleyvic.models.learner_recipe import held_out_scores
from shapleyvic.models.predictor import Predictor
from shapleyvic.models.training_signs import training_sign
from shapleyvic.notes import Names, Note, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIDES = ("regression", "learner")
_USED_BY = np.array(["neither", "regression", "learner", "both"])


@dataclass(frozen=True, eq=False, repr=False)
class LearnerComparison:
    """`table` has a row for each variable, and `performance` one for each model.

    `gain` is the regression's loss less the learner's, with its 95% confidence limits.
    """

    table: pd.DataFrame
    performance: pd.DataFrame
    gain: tuple[float, float, float]
    loss_name: str
    notes: tuple[Note, ...] = ()

    def summary(self, labels: Labels = None) -> pd.DataFrame:
        """Each side's importance and confidence limits, and for which it is `significant_in`."""
        return label_rows(self.table.copy(), labels)

    def describe(self) -> list[str]:
        """The answers, in words."""
        gain, lower, upper = self.gain
        verdict = "Neither model is shown to predict better"
        if lower > 0 or upper < 0:
            verdict = f"The {SIDES[lower > 0]} predicts better"
        lines = [
            f"{verdict}: the regression's {self.loss_name} less the learner's is {gain:.3g} "
            f"(95% CI {lower:.3g} to {upper:.3g})."
        ]
        for side in SIDES[::-1]:
            names = list(self.table.index[self.table["significant_in"] == side])
            lines.append(f"Significant in the {side} only: {display_all(names)}.")
        return lines

    def plot(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """Both importances of the leading variables, with their confidence intervals."""
        from shapleyvic.plots.learners import side_by_side

        return side_by_side(self.table[:MOST_SHOWN], self.loss_name, ax, labels)

    def __repr__(self) -> str:
        table = self.table[:MOST_SHOWN]
        text = importance_texts(table[list(SIDES)]).mask(table[list(SIDES)].isna(), "")
        parts = [
            "\n".join(self.describe()),
            self.performance.to_string(float_format="{:.4g}".format),
            text.join(table["significant_in"]).to_string(index_names=False),
        ]
        return with_notes(parts, self.notes)


def compare_learner(regression: Result, learner: Result) -> LearnerComparison:
    """Put a regression's result beside a learner's, and score both on rows they have not seen.

    The regression is refitted in the learner's own folds. Beside estimators that came fitted, it
    is scored as it is, on the rows that they were explained on.

    Args:
        regression: From `sv.analyze`.
        learner: From `sv.analyze` with `model`, or from `sv.explain` with fitted estimators.

    Returns:
        Which predicts better, and each variable's importance in both.

    Example:
        >>> data, predictors = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> result = sv.analyze(data, "death", predictors, n_models=100)
        >>> net = sv.analyze(data, "death", predictors, model="elastic-net", n_models=5)
        >>> sv.compare_learner(result, net).summary().loc["age", "significant_in"]
        'both'
    """
    are_results = isinstance(regression, Result) and isinstance(learner, Result)
    if not are_results or regression.models is None or learner.learner is None:
        raise DataError("compare_learner takes a regression's result, and then a learner's.")
    learned, frame = learner.learner, pd.DataFrame(learner.rows)
    family = family_of(shared_outcome([learner, regression], frame, None, None))
    sample, seed, notes = learned.sample, regression.ensemble.settings.seed, []
    assert sample is not None and learned.scores is not None
    model = as_predictor(regression)
    _check_columns(model, learned)
    if learned.n_folds:
        with warnings.catch_warnings(action="ignore", category=DataNote):  # of single folds
            scores = held_out_scores(model, frame, sample, list(learned.folds), seed)
    else:
        scores = model.judged_scores(frame)
        if training_sign(model, scores, sample):
            text = "These look like the regression's training rows, which would flatter it."
            notes.append(Note("training rows", text))
    if flags := [
        x for x in regression.significant if x in regression.models.regression.encoder.flags
    ]:
        text = (
            "The regression gives being missing a row of its own, as in {names}, and the learner "
            "counts it in the variable's row. So the two may agree more than they seem to."
        )
        notes.append(Note("flags apart", text, names=Names.of(flags)))
    both = np.stack([scores, learned.scores], axis=1)
    losses = sample_losses(family, sample, both)
    means = np.average(losses, 0, sample.weights)
    if family.outcome.is_graded:
        both = both @ np.arange(both.shape[2])
    performance = {
        "loss": means,
        family.metric: [family.estimate(sample, each).value for each in both.swapaxes(0, 1)],
    }
    gain = float(means[0] - means[1])
    margin = float(margins(standard_errors(losses[:, :1] - losses[:, 1:], sample), sample)[0])
    return LearnerComparison(
        _side_by_side(regression.summary(), learner.summary()),
        pd.DataFrame(performance, SIDES),
        (gain, gain - margin, gain + margin),
        family.loss_name,
        tuple(notes),
    )


def _check_columns(model: Predictor, learned: Learned) -> None:
    if absent := [name for name in model.columns if name not in learned.recipe.columns]:
        raise DataError(
            f"The regression reads {display_all(absent)}, which the learner does not. Give the "
            "learner all of the regression's predictors."
        )


def _side_by_side(regression: pd.DataFrame, learner: pd.DataFrame) -> pd.DataFrame:
    variables, columns = learner.index.union(regression.index, sort=False), {}
    found = np.zeros(len(variables), int)
    for bit, side, summary in zip((1, 2), SIDES, (regression, learner), strict=True):
        columns[side] = summary["importance"]
        columns |= {f"{side}_{end}": summary[f"ci_{end}"] for end in ("lower", "upper")}
        found += bit * summary["significant"].reindex(variables, fill_value=False).to_numpy()
    table = pd.DataFrame(columns, variables).assign(significant_in=_USED_BY[found])
    return table.iloc[np.argsort(-table[list(SIDES)].max(axis=1).to_numpy(), kind="stable")]
