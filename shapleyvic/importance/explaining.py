"""From an ensemble and explanation rows to a result."""

from dataclasses import dataclass, replace

import numpy as np

from shapleyvic.data.columns import TableLike
from shapleyvic.data.design import Design
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.families.family import Loss
from shapleyvic.findings.protocol import HIGH_GVIF
from shapleyvic.importance.baseline_gap import gap_notes
from shapleyvic.importance.measuring import Measuring, measure_values
from shapleyvic.importance.pooling import reference_gvif
from shapleyvic.importance.result import Result
from shapleyvic.models.recipe import Recipe, Step
from shapleyvic.notes import Names, Note
from shapleyvic.parallel import serial_blas


@dataclass(frozen=True)
class Explain(Measuring, Step):
    """The step that measures importance and pools it."""

    @serial_blas()
    def __call__(self, previous: Ensemble, data: TableLike | None = None) -> Result:
        """`data` can supply the training rows."""
        regression, found = previous.regression, measure_values(previous, self, data)
        result = Result(
            found.values, self.method, found.se, previous, found.measurement, rows=found.rows
        )
        has_training_rows = data is not None or regression.data is not None
        if self.method == "published" and regression.outcome.is_graded and has_training_rows:
            result = replace(result, given_gvif=reference_gvif(regression.training(data)[1]))
        notes = *found.notes, *_held_out_notes(result, found.design), *_reading_notes(result)
        return replace(result, notes=(*previous.notes, *notes))


def recipe_of(result: Result) -> Recipe:
    """All that was done to reach a result. It holds no rows, so none that were held out."""
    recipe, measured = result.ensemble.recipe, result.measurement
    if measured is None:
        return recipe
    step = Explain(result.method, measured.tolerance, measured.threshold, measured.seed)
    return recipe.then(step)


def _held_out_notes(result: Result, rows: Design) -> list[Note]:
    regression = result.ensemble.regression
    if result.rows is None or regression.outcome.time is not None:
        return []
    family = regression.family
    if regression.outcome.has_classes:
        leading, slopes = np.split(regression.fit.params, [regression.n_leading])
        scores = family.probabilities(leading, family.sums(rows.x, slopes))
    else:
        scores = regression.predict_with(regression.fit.params[None], rows.x)[:, 0]
    return gap_notes(family, rows.sample, scores, result.values.sum(axis=1).mean())


def _reading_notes(result: Result) -> list[Note]:
    notes = []
    if correlated := [name for name, gvif in result.gvif.items() if gvif > HIGH_GVIF]:
        text = "{names}: correlated with other predictors (GVIF over 2), so "
        if result.method == "calibrated":
            text += "importance may be shared or hidden. To explain several as one, put them in "
            text += "`groups`."
        else:
            text += "their absolute values are pooled."
        notes.append(Note("correlated", text, names=Names.of(correlated)))
    if result.method == "calibrated" and len(result.values) < 40:
        text = "Fewer than 40 models cannot give a 95% interval; this is their range."
        notes.append(Note("few_models", text))
    if result.method == "calibrated" and result.ensemble.settings.method == "published":
        text = "The models were drawn by the published rule, so intervals may be too narrow."
        notes.append(Note("published_models", text))
    ensemble = result.ensemble
    is_linear = ensemble.regression.family.loss is Loss.SQUARED_ERROR
    if ensemble.settings.method == "published" and is_linear:
        text = (
            "`epsilon` is a share of the residual sum of squares. The authors' package takes a "
            "share of the log-likelihood, which depends on the outcome's units, so its intervals "
            "differ."
        )
        notes.append(Note("published_epsilon", text))
    return notes
