"""ShapleyVIC beside the usual measures of importance."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapleyvic.data.columns import TableLike, as_frame, pick
from shapleyvic.data.design import Design
from shapleyvic.data.risk_sets import nelson_aalen
from shapleyvic.data.schema import read_input
from shapleyvic.ensembles.model_set import RegressionSet
from shapleyvic.errors import DataError, MissingExtra, check_seed, import_extra, warn
from shapleyvic.families import family_of
from shapleyvic.importance.result import Result
from shapleyvic.labels import Labels, label_rows
from shapleyvic.models.evaluation import with_training_rows
from shapleyvic.models.predictor import Model, regression_of
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Note, with_notes

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from shap import Explanation

_TREES = 200
_ROWS_PER_TREE = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class ImportanceComparison:
    """`table` has a row for each variable, in ShapleyVIC's order.

    `p_value` and `shap` (mean absolute SHAP) are the optimal regression's. `random_forest` (fall
    in impurity) and `xgboost` (total gain) each add up to 1.
    """

    table: pd.DataFrame
    notes: tuple[Note, ...]

    def summary(self, labels: Labels = None) -> pd.DataFrame:
        """A copy of the table. `labels` replace the names."""
        return label_rows(self.table.copy(), labels)

    @property
    def ranks(self) -> pd.DataFrame:
        """Each variable's rank by each measure, 1 for the most important."""
        measures = self.table.drop(columns=["lower", "upper", "significant"])
        measures["p_value"] *= -1
        return measures.rank(ascending=False, method="min").astype(int)

    def plot(self, labels: Labels = None) -> "Figure":
        """A panel for each measure, with the variables in ShapleyVIC's order."""
        from shapleyvic.plots.selection import plot_importances

        return plot_importances(self.table, labels)

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.3g}".format, index_names=False)
        return with_notes([table], self.notes)


def compare_importance(
    result: Result, *, seed: int = 0, train: TableLike | None = None, quiet: bool = False
) -> ImportanceComparison:
    """ShapleyVIC beside p-values, a random forest, XGBoost and SHAP, on the training rows.

    The trees see the regression's own filled terms, and a variable gets the sum of its terms.

    Args:
        result: From `sv.analyze`.
        seed: For the trees.
        train: The training rows, for a result that was saved without them.
        quiet: Do not print the notes. They stay in ``.notes``.

    Returns:
        Each variable's importance and rank by each measure.

    Example:
        >>> result = sv.analyze(sv.examples.nhefs()[:400], "death", ["age", "sex"], n_models=100)
        >>> ranks = sv.compare_importance(result).ranks
    """
    if not isinstance(result, Result):
        raise DataError("compare_importance takes what sv.analyze returns.")
    check_seed(seed)
    regression = with_training_rows(result.ensemble.regression, train)
    regression.outcome.require_one_scale("A comparison with SHAP and trees")
    frame, design = regression.training()
    frame = frame.iloc[design.positions]
    x = regression.encoder.matrix(frame, [])
    # Trees work in single precision, which a far origin would exhaust.
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    notes, by_term = list[Note](), {"random_forest": _forest(x, design, seed)}
    try:
        by_term["xgboost"] = _boosting(x, design, seed)
    except MissingExtra as error:
        notes.append(Note("no xgboost", "XGBoost is left out. {cause}", cause=str(error)))
    others = pd.DataFrame(by_term).groupby(np.array(regression.encoder.owners)).sum()
    mean_shap = np.average(np.abs(_shap_values(regression, frame)), 0, design.weights)
    others["shap"] = pd.Series(mean_shap, list(design.variables))
    ours = result.summary()[["importance", "lower", "upper", "significant", "p_value"]]
    warn(() if quiet else notes)
    table = ours.rename(columns={"importance": "shapleyvic"}).join(others)
    return ImportanceComparison(table, tuple(notes))


def shap_explanation(model: Model, data: TableLike | None = None) -> "Explanation":
    """The optimal or selected model's SHAP values as a `shap.Explanation`, for shap's plots.

    They are on the scale of the linear predictor, against the average training row, with one
    feature for each variable.

    Args:
        model: From `sv.analyze` or `sv.select`.
        data: The rows to explain. By default, the training rows.

    Returns:
        Rows × variables of values, which `shap.plots.beeswarm` and its like take.

    Example:
        >>> model = sv.fit_regression(sv.examples.nhefs(), "death", ["age", "sex"])
        >>> values = sv.shap_explanation(model)  # doctest: +SKIP
    """
    shap, regression = import_extra("shap", "peers"), regression_of(model)
    if regression is None:
        raise DataError("shap_explanation takes what sv.analyze or sv.select returns.")
    if data is None:
        frame, design = regression.training()
        data = frame.iloc[design.positions]
    frame, encoder = as_frame(data), regression.encoder
    values = _shap_values(regression, frame)
    # Plots colour by a variable's column or its level's place, else by its only term.
    shown, terms = np.full(values.shape, np.nan), encoder.matrix(frame, [])
    texts, inputs = shown.astype(object), {source.name: source for source in encoder.inputs}
    for at, name in enumerate(encoder.variables):
        if name in inputs:
            shown[:, at], texts[:, at] = read_input(frame, inputs[name], [])[1], pick(frame, name)
        elif encoder.owners.count(name) == 1:
            shown[:, at] = texts[:, at] = terms[:, encoder.owners.index(name)]
    return shap.Explanation(
        values,
        base_values=regression.linear_predictor(frame).to_numpy() - values.sum(axis=1),
        data=shown,
        display_data=texts,
        feature_names=list(encoder.variables),
    )


def _shap_values(regression: Regression, frame: pd.DataFrame) -> np.ndarray:
    return RegressionSet.alone(regression).contributions(frame, [])[:, 0]


def _forest(x: np.ndarray, design: Design, seed: int) -> np.ndarray:
    from sklearn.ensemble import RandomForestRegressor

    y = design.y / design.sample.exposures
    if design.time is not None:  # Martingale residuals stand in for censored times.
        y = y - nelson_aalen(design.sample)
    is_risk = family_of(design.outcome).gives_risk
    # For 0 and 1, the variance is half the Gini impurity, so this is the usual classifier.
    forest = RandomForestRegressor(
        _TREES,
        max_features="sqrt" if is_risk else 1 / 3,
        min_samples_leaf=1 if is_risk else 5,
        max_samples=min(design.n_rows, _ROWS_PER_TREE),
        random_state=seed % 2**32,
        n_jobs=-1,
    )
    weights = None if (design.weights == 1).all() else design.weights
    return forest.fit(x, (y - y.mean()) / y.std(), weights).feature_importances_


def _boosting(x: np.ndarray, design: Design, seed: int) -> np.ndarray:
    xgboost = import_extra("xgboost", "peers")
    objective, y = "binary:logistic", design.y / design.sample.exposures
    if design.outcome.entry or design.outcome.strata:  # Its Cox loss knows neither.
        objective, y = "reg:squarederror", y - nelson_aalen(design.sample)
    elif design.time is not None:
        # It reads a negative time as censored. Ranks keep a time of 0 from losing its sign.
        ranks = np.unique(design.time, return_inverse=True)[1] + 1.0
        objective, y = "survival:cox", np.where(y == 1, ranks, -ranks)
    elif not family_of(design.outcome).gives_risk:
        objective, y = "reg:squarederror", (y - y.mean()) / y.std()
    settings = {"objective": objective, "max_depth": 3, "eta": 0.1, "seed": seed % 2**31}
    booster = xgboost.train(settings, xgboost.DMatrix(x, y, weight=design.weights), 100)
    gains = booster.get_score(importance_type="total_gain")
    by_term = np.array([gains.get(f"f{at}", 0.0) for at in range(x.shape[1])])
    return by_term / (by_term.sum() or 1)
