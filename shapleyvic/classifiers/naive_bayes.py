"""A naive Bayes that reads as a table of likelihood ratios."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.utils import Tags

from shapleyvic.classifiers.base import RandomState, ReadableClassifier
from shapleyvic.classifiers.evidence import Evidence, calibrated, select_forward
from shapleyvic.classifiers.folds import rarer_count, seed_from
from shapleyvic.classifiers.training import Classes, Features, TrainingSet
from shapleyvic.data.columns import ColumnNames, Patient
from shapleyvic.data.cuts import Cuts, band_names, checked_cuts
from shapleyvic.data.outcome import Label
from shapleyvic.data.sample import Sample
from shapleyvic.data.spellings import label_of
from shapleyvic.errors import DataError, check_number
from shapleyvic.labels import Labels
from shapleyvic.metrics.estimates import Z_95
from shapleyvic.notes import Names, Note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CALIBRATION_FOLDS = 10  # where there is no selection to share folds with
# Calibration will temper the variables that follow the strongest. Tried at full strength, those
# that overlap with it would be refused, though they add something.
_TEMPERED = 0.5


class ClinicalNaiveBayes(ReadableClassifier):
    """Naive Bayes on categories, with cut points, forward selection and calibrated risks.

    Parameters
    ----------
    cuts
        Clinical cut points by column, such as `{"age": [65, 80], "bnp": 100}`. A value on a cut
        belongs to the category above.
    bands
        How many bands the other numbers get; by default from 2 to 8, as the events allow. Two are
        cut at the ROC point nearest the top left, and more at round quantiles.
    calibrate
        Temper the ratios, so that correlated variables are not counted twice.
    predictors, exclude
        The columns of X to use or to leave out, as for `sv.analyze`.
    categorical
        Number columns to treat as factors.
    event
        The label that counts as the event; inferred for 0/1, true/false and no/yes.
    min_association
        Variables whose Cramér's V with the outcome is lower are dropped. With a rare outcome,
        even a strong predictor has a low one.
    folds
        Of the cross-validated AUC that forward selection maximises. None skips the selection.
    max_variables
        Stop at this many variables.
    smoothing
        Laplace's addition to every count.
    random_state
        Fixes the folds.

    Attributes
    ----------
    kept_
        The variables used, in the order in which they entered.
    variables_
        Every candidate's cuts, Cramér's V and fate.
    selection_
        The cross-validated AUC after each step of the selection.
    prior_
        The share of events in the training rows.

    Examples
    --------
    >>> data = sv.examples.nhefs()
    >>> model = sv.classifiers.ClinicalNaiveBayes({"age": [50, 65]})
    >>> risks = model.fit(data[["age", "sex"]], data["death"]).predict_risk(data)
    """

    def __init__(
        self,
        cuts: Cuts = None,
        *,
        bands: int | None = None,
        calibrate: bool = True,
        predictors: ColumnNames | None = None,
        exclude: ColumnNames | None = None,
        categorical: ColumnNames | None = None,
        event: Label | None = None,
        min_association: float = 0.0,
        folds: int | None = 10,
        max_variables: int | None = None,
        smoothing: float = 1.0,
        random_state: RandomState = 0,
    ) -> None:
        self.cuts = cuts
        self.bands = bands
        self.calibrate = calibrate
        self.predictors = predictors
        self.exclude = exclude
        self.categorical = categorical
        self.event = event
        self.min_association = min_association
        self.folds = folds
        self.max_variables = max_variables
        self.smoothing = smoothing
        self.random_state = random_state

    def _read_training(
        self, X: Features, y: ArrayLike, notes: list[Note]
    ) -> tuple[TrainingSet, Classes]:
        training, classes = super()._read_training(X, y, notes)
        classes.require_two()
        factors = [source.name for source in training.schema.inputs if source.levels]
        for name in checked_cuts(self.cuts, training.schema.names, "column"):
            if name in factors:
                raise DataError(f"{name!r} holds labels, so it has no cuts. Remove it from cuts.")
        return training, classes

    def _weigh_all(self, training: TrainingSet, cuts: dict[str, np.ndarray]) -> list[Evidence]:
        events = training.events
        return [
            Evidence.learn(
                source, values, events, cuts.get(source.name), self.smoothing, self.bands
            )
            for source, values in zip(training.schema.inputs, training.values, strict=True)
        ]

    def _learn(self, training: TrainingSet, notes: list[Note]) -> None:
        check_number("min_association", self.min_association, 0.0, 1.0)
        check_number("smoothing", self.smoothing, 1e-12, 1e6)
        for keyword, count in (("folds", self.folds), ("bands", self.bands)):
            if count is not None:
                check_number(keyword, count, 2, 1000)
        most = len(training.schema.inputs) if self.max_variables is None else self.max_variables
        check_number("max_variables", most, 1)
        cuts = {str(k): np.unique(np.asarray(x, float)) for k, x in (self.cuts or {}).items()}
        evidence = {found.source.name: found for found in self._weigh_all(training, cuts)}
        strength = pd.Series({name: found.cramers_v() for name, found in evidence.items()})
        passed = list(strength.index[strength >= self.min_association])
        kept = list(strength[passed].sort_values(ascending=False, kind="stable").index[:most])
        if not passed:
            notes.append(
                Note(
                    "no association",
                    "No variable has a Cramér's V of {least:g} (the highest is {highest:.3f}), "
                    "so every row gets the prior. Lower `min_association`.",
                    least=self.min_association,
                    highest=float(strength.max()),
                )
            )
        elif weak := [name for name in evidence if name not in passed]:
            template = "Left out {names}, with a Cramér's V under `min_association`."
            notes.append(Note("weak association", template, names=Names.of(weak)))

        events, steps = training.events, dict[str, float]()
        self._evidence = [evidence[name] for name in kept]
        n_folds = min(self.folds or _CALIBRATION_FOLDS, rarer_count(events))
        if passed and n_folds > 1 and (self.folds or self.calibrate):
            folds = Sample.of(training.grades).folds(n_folds, seed_from(self.random_state))
            held_out = self._held_out_weights(training.columns(passed), cuts, folds)
            if self.folds:
                by_fold = [held_out[:, rows] for rows in folds], [events[rows] for rows in folds]
                chosen, areas = select_forward(*by_fold, most, _TEMPERED if self.calibrate else 1)
                kept, steps = [passed[at] for at in chosen], {passed[at]: areas[at] for at in areas}
                self._evidence = [evidence[name] for name in kept]
            if self.calibrate:
                values, own = training.columns(kept).values, list(map(passed.index, kept))
                self._evidence = calibrated(self._evidence, values, held_out[own], events)
        self.selection_ = pd.DataFrame(
            {"auc": list(steps.values()), "kept": [name in kept for name in steps]},
            index=pd.Index(list(steps), name="variable"),
        )
        self._schema = training.columns(kept).schema
        self._categories = [
            _category_names(found, values)
            for found, values in zip(self._evidence, training.columns(kept).values, strict=True)
        ]
        self.prior_ = float(training.events.mean())
        fate = dict.fromkeys(kept, "kept")
        fate |= {name: "not selected" for name in passed if name not in fate}
        fate |= {name: "weak association" for name in evidence if name not in fate}
        self.variables_ = pd.DataFrame(
            [(evidence[name].cuts.tolist(), strength[name], fate[name]) for name in fate],
            index=pd.Index(list(fate), name="variable"),
            columns=["cuts", "cramers_v", "status"],
        )

    def _held_out_weights(
        self, training: TrainingSet, cuts: dict[str, np.ndarray], folds: list[np.ndarray]
    ) -> np.ndarray:
        """Variables × rows: log ratios that were learnt without the row's fold."""
        # Cuts are learnt anew in each fold, or noise cut at its luckiest point would be selected.
        weights, all_rows = np.empty(training.values.shape), np.arange(len(training.grades))
        for rows in folds:
            learnt = self._weigh_all(training.rows(np.delete(all_rows, rows)), cuts)
            weights[:, rows] = list(map(Evidence.weigh, learnt, training.values[:, rows]))
        return weights

    def _probabilities(self, values: np.ndarray) -> np.ndarray:
        log_odds = np.full(values.shape[1], logit(self.prior_))
        for found, column in zip(self._evidence, values, strict=True):
            log_odds += found.weigh(column)
        return expit(np.column_stack([-log_odds, log_odds]))

    def likelihood_ratios(self) -> pd.DataFrame:
        """Each category's counts, and its likelihood ratio with a 95% interval on the log scale.

        `adjusted` is the ratio that the model uses, once calibrated. The intervals ignore that the
        cuts and the variables were chosen on the same rows.
        """
        self._require_direction()
        rows = []
        for found, names in zip(self._evidence, self._categories, strict=True):
            smoothed = found.smoothed()
            with np.errstate(divide="ignore", over="ignore"):
                variances = 1 / smoothed - 1 / np.nansum(smoothed, axis=1, keepdims=True)
                margin = Z_95 * np.sqrt(variances.sum(axis=0))
                ratios = np.exp(
                    found.log_ratios() + np.array([np.zeros_like(margin), -margin, margin])
                )
            by_category = zip(
                names, *found.counts[::-1], *ratios, np.exp(found.adjusted()), strict=True
            )
            rows += [(found.source.name, *row) for row in by_category]
        index, counts = ["variable", "category"], ["events", "non_events"]
        columns = [*index, *counts, "likelihood_ratio", "lower", "upper", "adjusted"]
        return pd.DataFrame(rows, columns=columns).set_index(index)

    def path(self, patient: Patient) -> pd.DataFrame:
        """One patient's risk after each variable, from the prior to the posterior."""
        self._require_direction()
        values = self._read(patient)
        if values.shape[1] != 1:
            raise DataError(f"A path is for one patient, not {values.shape[1]:,}. Give one row.")
        categories, weights = [""], [0.0]
        for found, names, value in zip(self._evidence, self._categories, values, strict=True):
            categories.append([*names, "missing"][found.codes(value)[0]])
            weights.append(found.weigh(value)[0])
        steps = {
            "category": categories,
            "likelihood_ratio": [np.nan, *np.exp(weights[1:])],
            "risk": expit(logit(self.prior_) + np.cumsum(weights)),
        }
        return pd.DataFrame(steps, index=pd.Index(["prior", *self.kept_], name="variable"))

    def plot_likelihood_ratios(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """Each category's likelihood ratio and interval, on a log scale."""
        from shapleyvic.plots.classifiers import plot_likelihood_ratios

        return plot_likelihood_ratios(self.likelihood_ratios(), ax, labels)

    def plot_selection(self, ax: "Axes | None" = None, labels: Labels = None) -> "Axes":
        """The cross-validated AUC as each variable enters."""
        from shapleyvic.plots.classifiers import plot_selection

        self._require_direction()
        if self.selection_.empty:
            raise DataError("This model was fitted without a selection. Set folds, and fit again.")
        return plot_selection(self.selection_, ax, labels)

    def plot_path(
        self, patient: Patient, ax: "Axes | None" = None, labels: Labels = None
    ) -> "Axes":
        """One patient's path from the prior to the posterior."""
        from shapleyvic.plots.classifiers import plot_path

        return plot_path(self.path(patient), ax, labels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _category_names(found: Evidence, values: np.ndarray) -> list[str]:
    if found.source.levels:
        return list(found.source.levels)
    seen = np.unique(values[~np.isnan(values)])
    if len(seen) == 2 and found.cuts.tolist() == [seen.mean()]:
        return [label_of(value) for value in seen]
    cuts = [np.format_float_positional(c, 7, fractional=False, trim="-") for c in found.cuts]
    return list(band_names(cuts))
