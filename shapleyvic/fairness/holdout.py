"""Held-out rows, sorted into groups once and then used to measure many models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from shapleyvic import metrics, parallel
from shapleyvic.data.cuts import Cuts
from shapleyvic.data.sample import Sample
from shapleyvic.ensembles.model_set import ModelSet
from shapleyvic.fairness.disparity import Cells, add_positives, make_cells
from shapleyvic.fairness.groups import patients_in, split_rows
from shapleyvic.families.family import with_exact_ties
from shapleyvic.metrics import in_sample
from shapleyvic.metrics.horizon import at_horizon
from shapleyvic.models.evaluation import rows_to_score
from shapleyvic.models.predictor import Predictor
from shapleyvic.notes import Note

_RESAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Holdout:
    """The rows of a table that have an outcome, and their groups."""

    frame: pd.DataFrame
    rows: Sample
    cells: Cells
    cuts: Cuts

    @classmethod
    def of(
        cls,
        model: Predictor,
        frame: pd.DataFrame,
        names: list[str],
        cuts: Cuts,
        min_count: int,
        what: str,
        notes: list[Note],
    ) -> "Holdout":
        """Group the rows by the columns in `names`. Messages call the rows `what`."""
        rows = rows_to_score([model], frame, None, notes)
        patients = patients_in(frame, rows, model, names)
        groupings, cuts = split_rows(frame, rows, patients, names, cuts, notes)
        rows = at_horizon(rows, model.horizon, groupings[-1].codes)
        cells = make_cells(groupings, rows, patients, min_count, what, notes)
        return cls(frame.iloc[rows.positions], rows, cells, cuts)

    @parallel.serial_blas()
    def measure(self, models: ModelSet, threshold: str | float, notes: list[Note]) -> pd.DataFrame:
        """Each model's threshold and gaps."""
        if isinstance(threshold, str):
            thresholds = models.thresholds(threshold)
        else:
            thresholds = np.full(len(models), float(threshold))
        cuts, positives = logit(thresholds), np.zeros((len(self.cells.sizes), len(models)))
        for rows, scores in models.blocks(self.frame, notes, log_odds=True):
            add_positives(scores, cuts, self.cells.of_row[rows], self.rows.weights[rows], positives)
        return pd.DataFrame({"threshold": thresholds, **self.cells.gaps(positives)})

    @parallel.serial_blas()
    def contrast(
        self, pair: Sequence[tuple[ModelSet, float]], seed: int, notes: list[Note]
    ) -> pd.DataFrame:
        """Two sets of one model at their thresholds, and the change with 95% limits."""
        areas, calls = [], []
        for model, threshold in pair:
            blocks = model.blocks(self.frame, notes, log_odds=True)
            risks = expit(with_exact_ties(np.concatenate([block[:, 0] for _, block in blocks])))
            areas.append(in_sample.auc(self.rows, risks))
            calls.append(risks >= threshold)
        table = {"auc": (*(area.value for area in areas), *metrics.paired_test(*areas[::-1])[0])}
        # Rows alike in cell and in both calls are interchangeable, so their counts are resampled.
        kinds = 4 * self.cells.of_row + 2 * calls[0] + calls[1]
        counts = np.bincount(kinds, self.rows.weights, 4 * len(self.cells.sizes))
        rng = np.random.default_rng([seed, 1])
        if self.rows.is_simple:
            resampled = rng.multinomial(round(counts.sum()), counts / counts.sum(), _RESAMPLES)
        else:
            draws = (self.rows.renumbered().bootstrap(rng) for _ in range(_RESAMPLES))
            resampled = np.array(
                [np.bincount(kinds[each.positions], each.weights, len(counts)) for each in draws]
            )
        samples = np.vstack([counts, resampled]).T.reshape(-1, 2, 2, _RESAMPLES + 1)
        sizes = samples.sum(axis=(1, 2))
        first, second = (
            self._rates(positives.sum(axis=1), sizes)
            for positives in (samples[:, 1], samples[:, :, 1])
        )
        for name in first:
            change = second[name] - first[name]
            limits = np.nanquantile(change[1:], [0.025, 0.975])
            table[name] = (first[name][0], second[name][0], change[0], *limits)
        columns = ["optimum", "fairest", "change", "change_lower", "change_upper"]
        return pd.DataFrame(table.values(), pd.Index(table, name="metric"), columns)

    def _rates(self, positives: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
        false, true = (positives[y::2].sum(axis=0) / sizes[y::2].sum(axis=0) for y in (0, 1))
        return {"sensitivity": true, "specificity": 1 - false, **self.cells.gaps(positives, sizes)}
