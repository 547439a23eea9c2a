"""What each sensitive variable adds, and how well other variables stand in for it."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from shapleyvic import metrics
from shapleyvic.data.columns import Column, ColumnNames, TableLike, as_names
from shapleyvic.data.design import Design
from shapleyvic.data.disclosure import Patients, too_few
from shapleyvic.data.tiles import weighted_gram
from shapleyvic.errors import DataError, unknown_name
from shapleyvic.fairness.exclusion import ensemble_of, loss_bound, readers, refit_without
from shapleyvic.fairness.groups import MIN_COUNT, read_sensitive, sensitive_names
from shapleyvic.importance.result import Result
from shapleyvic.models.predictor import Model
from shapleyvic.models.regression import Regression
from shapleyvic.parallel import serial_blas
from shapleyvic.selection.selected import Selection

_IMPORTANCE = ["importance", "lower", "upper", "significant"]
_PROXY = ["proxy_metric", "proxy_score", "proxy_group", "proxies"]
_FOLDS = 5
_MOST_PROXIES = 3
_PROXY_P_VALUE = 0.01


@serial_blas()
def check(
    result: Model,
    sensitive: ColumnNames,
    kept: ColumnNames | Selection | None = None,
    *,
    train: TableLike | None = None,
) -> pd.DataFrame:
    """For each sensitive column: its importance, the cost of dropping it, and its proxies.

    Args:
        result: From `sv.analyze`, or from `sv.select`, which also gives `kept`.
        sensitive: One column of the training table, or several. The model need not use them.
        kept: The variables that stay in the model, or a selection. Default: all but the sensitive.
        train: The training rows, for a result that was saved without them.

    Returns:
        A row for each sensitive column.

    Example:
        >>> result = sv.analyze(sv.examples.nhefs(), "death", ["age", "sex"], n_models=100)
        >>> table = sv.fairness.check(result, "sex")
    """
    if isinstance(result, Selection) and result.result is not None:
        kept = result if kept is None else kept
        result = result.result
    ensemble = ensemble_of(result, train)
    regression = ensemble.regression
    names = sensitive_names(sensitive, regression.outcome.name)
    frame = regression.training()[0]
    for name in set(names) - set(frame.columns):
        hint = "A saved or pickled result keeps only its model's columns: pass the table as train."
        raise DataError(f"{unknown_name(name, frame.columns)} {hint}")
    columns = [read_sensitive(frame, name) for name in names]
    if kept is None:
        dropped = readers(regression, names)
        kept = [name for name in regression.encoder.variables if name not in dropped]
    kept, bound = as_names(getattr(kept, "kept", kept)), loss_bound(ensemble)
    rows = []
    for column in columns:
        own = readers(regression, [column.name])
        ratio = refit_without(regression, [column.name])[1] if own else 1.0
        others = [name for name in kept if name not in own]
        proxies = _proxies(regression, others, column, ensemble.settings.seed)
        rows.append((bool(own), ratio, ratio <= bound, *proxies))
    index = pd.Index(names, name="variable")
    table = pd.DataFrame(rows, index, ["in_model", "loss_ratio", "near_optimal", *_PROXY])
    if isinstance(result, Result):
        table = result.summary()[_IMPORTANCE].reindex(index).join(table)
    return table


def _proxies(
    regression: Regression, variables: list[str], column: Column, seed: int
) -> tuple[str, float, str | None, str]:
    """Predict the column, or each of its groups against the rest, by least squares."""
    metric = "r_squared" if column.levels is None else "auc"
    frame, design = regression.training()
    positions = design.positions[~np.isnan(column.values[design.positions])]
    if not variables or not len(positions):
        return metric, np.nan, None, ""
    # Encoded afresh, so that missing values are not filled from the sensitive column itself.
    design = regression.encoder.keep(variables).design(frame.iloc[positions], [])
    values = column.values[positions]
    labels: list[str | None]
    if column.levels is None:
        labels, targets = [None], ((values - values.mean()) / values.std())[:, None]
    else:
        sizes = np.bincount(values.astype(int), design.sample.frequencies)
        patients = Patients.of(
            frame, positions, design.sample.frequencies, [*variables, column.name]
        )
        enough = np.minimum(sizes, sizes.sum() - sizes) >= MIN_COUNT
        codes = np.flatnonzero(enough & ~too_few(patients.counts(values, len(sizes))))
        if not len(codes):
            return metric, np.nan, None, ""
        codes = codes[-1:] if (sizes > 0).sum() == 2 else codes
        labels, targets = [column.levels[code] for code in codes], values[:, None] == codes
    scores = _cross_validated(design, targets, metric, seed)
    best = int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))
    return (
        metric,
        float(scores[best]),
        labels[best],
        ", ".join(_best_alone(design, targets[:, best])),
    )


def _cross_validated(design: Design, targets: np.ndarray, metric: str, seed: int) -> np.ndarray:
    # Splitting each unit's copies among the folds treats frequencies as repeated rows.
    shares, units = np.full(_FOLDS, 1 / _FOLDS), design.sample.units
    copies = np.random.default_rng(seed).multinomial(units.copies.astype(int), shares)
    counts = copies[units.of_row] * units.row_weights[:, None]
    folds = []
    for weights in counts.T:
        rows = np.flatnonzero(weights)
        folds.append((design.x[rows], targets[rows], weights[rows].astype(float)))
    grams = np.array([weighted_gram(x, weights) for x, _, weights in folds])
    sums = np.array([np.vstack([w @ y, (x.T * w) @ y]) for x, y, w in folds])
    ridge = 1e-3 * np.eye(len(grams[0]))  # for a level that the other folds lack
    scores = []
    for (x, y, weights), gram, total in zip(folds, grams, sums, strict=True):
        if len(weights):
            fitted = np.linalg.solve(grams.sum(axis=0) - gram + ridge, sums.sum(axis=0) - total)
            pairs = zip(y.T, (x @ fitted[1:] + fitted[0]).T.round(10), strict=True)
            if metric == "auc":
                scores.append([metrics.auc(*pair, weights) for pair in pairs])
            else:
                scores.append([metrics.r_squared(*pair, weights).value for pair in pairs])
    return pd.DataFrame(scores).mean().to_numpy()


def _best_alone(design: Design, target: np.ndarray) -> list[str]:
    """The variables with the highest adjusted R² alone, of those that beat chance."""
    total = design.weights.sum()
    centred = target - np.average(target, weights=design.weights)
    spread = design.weights @ centred**2
    explained = {}
    for variable in design.variables:
        x = design.x[:, design.columns_of([variable])]
        sums = np.append(0, (design.weights * centred) @ x)
        share = sums @ np.linalg.lstsq(weighted_gram(x, design.weights), sums)[0] / spread
        effect = 1.0
        if not design.sample.is_simple:
            scores = x * centred[:, None]
            effect = np.trace(design.sample.covariance(scores)) / (design.weights @ scores**2).sum()
        if chdtrc(x.shape[1], total * share / effect) < _PROXY_P_VALUE:
            explained[variable] = share - x.shape[1] / total
    return sorted(explained, key=lambda name: -explained[name])[:_MOST_PROXIES]
