"""Reading the output folder of the reference ShapleyVIC package."""

import re
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shapleyvic.data.columns import TableLike, as_frame, pick, read_column
from shapleyvic.data.spellings import match_labels
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.errors import DataError, listing, warn
from shapleyvic.importance.exporting import (
    FILLED_FILE,
    LONG_COLUMNS,
    MODELS_FILE,
    NOISE_FREE,
    P_VALUE,
    POOLING,
    VALUES_FILE,
    X_FILE,
    Y_FILE,
)
from shapleyvic.importance.given_values import pool
from shapleyvic.importance.pooling import reference_gvif
from shapleyvic.importance.result import Result
from shapleyvic.notes import Note


def read_reference(
    folder: str | PathLike[str],
    *,
    data: TableLike | None = None,
    outcome: str | None = None,
    link: str = "logit",
) -> Result:
    """Open a folder that the reference wrote, and pool it by the published method.

    A folder that `to_reference` wrote is pooled as its result was.

    Args:
        folder: The run's folder.
        data: The training rows, if the run did not save `x.csv` and `y.csv`. They tell which
            variables are collinear, and let the models predict.
        outcome: The outcome's column in `data`.
        link: An ordinal model's link, which the folder does not record.

    Returns:
        The pooled result.

    Example:
        >>> result = sv.analyze(sv.examples.nhefs(), "death", ["age", "sex"], n_models=100)
        >>> pooled = sv.read_reference(result.to_reference("reference_run"))
    """
    folder = Path(folder).expanduser()
    long = _read(folder / VALUES_FILE, dtype={"var_names": str})
    values, se, noise_free, method = _read_values(long)
    tests = long.groupby("var_names")[[P_VALUE]].first() if P_VALUE in long.columns else None
    if data is None and (folder / X_FILE).exists():
        x, y = _read(folder / X_FILE), _read(folder / Y_FILE)
        if len(x) != len(y) or y.shape[1] != 1:
            raise DataError(f"{Y_FILE} must have one column, and as many rows as {X_FILE}.")
        if (folder / FILLED_FILE).exists():
            x = _unfilled(x, _read(folder / FILLED_FILE))
        outcome = y.columns[0] + (" (outcome)" if y.columns[0] in x else "")
        data = x.assign(**{outcome: y.iloc[:, 0].to_numpy()})
    result = replace(pool(values, se, method=method), noise_free=noise_free, evidence=tests)
    if data is None:
        note = Note(
            "no rows",
            "The folder has no x.csv, so collinear variables are unknown, and keep the signs that "
            "the published method would drop. Pass `data` and `outcome` to match it.",
        )
        warn([note])
        return replace(result, notes=(note,))
    models = _read(folder / MODELS_FILE)
    if not values.index.isin(models.index).all() or not models.index.is_unique:
        raise DataError(
            f"{VALUES_FILE} has models that {MODELS_FILE} lacks. Use the files of one run."
        )
    models, frame = models.loc[values.index], as_frame(data)
    # A flag that is no column of the rows is made from their missing values, as in the run.
    variables = [name for name in values if name in frame or not name.endswith(" (missing)")]
    ensemble = _ensemble(models, frame, outcome, variables, link)
    if ensemble.regression.outcome.is_graded and not _same_losses(ensemble, models):
        other = "probit" if link == "logit" else "logit"
        if _same_losses(_ensemble(models, frame, outcome, variables, other), models):
            raise DataError(f"These models have a {other} link. Pass link={other!r}.")
    values, se = values.set_axis(ensemble.index), se.set_axis(ensemble.index)
    return replace(
        pool(values, se, method=method),
        models=ensemble,
        notes=ensemble.notes,
        given_gvif=reference_gvif(ensemble.regression.training()[1]),
        noise_free=noise_free,
        evidence=tests,
    )


def _same_losses(ensemble: Ensemble, models: pd.DataFrame) -> bool:
    return np.allclose(ensemble.loss_ratio, models.get("perf_metric", np.nan), rtol=1e-3)


def _read(path: Path, **options: Any) -> pd.DataFrame:
    """A program wrote these files, so "NA" is a level and nothing needs tidying."""
    try:
        table = pd.read_csv(path, index_col=0, keep_default_na=False, na_values=[""], **options)
    except FileNotFoundError:
        raise DataError(
            f"{str(path.parent)!r} has no {path.name}. Name the run's folder."
        ) from None
    except ValueError as error:
        raise DataError(f"{path.name} is damaged ({error}). Copy it again.") from error
    for name in table.columns[[not pd.api.types.is_numeric_dtype(t) for t in table.dtypes]]:
        table[name] = table[name].map(_unguarded)
    return table.rename(columns=_unguarded)


def _unguarded(cell: Any) -> Any:
    """Undo the apostrophe that keeps a label from being a spreadsheet formula."""
    return re.sub(r"^'(?=\s*[=+\-@])", "", cell) if isinstance(cell, str) else cell


def _unfilled(x: pd.DataFrame, filled: pd.DataFrame) -> pd.DataFrame:
    """The rows before they were filled. Missing-value flags follow from them, so they go."""
    if not filled.index.equals(x.index) or not filled.columns.isin(x.columns).all():
        raise DataError(f"{FILLED_FILE} does not match {X_FILE}. Use the files of one run.")
    return x[filled.columns].mask(filled == 1)


def _read_values(long: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, bool, str]:
    """The values, their standard errors, whether they are free of that noise, and their pooling."""
    if absent := [name for name in LONG_COLUMNS if name not in long.columns]:
        raise DataError(f"{VALUES_FILE} lacks {listing(absent)}, after its unnamed first column.")
    model, variable, value, se = LONG_COLUMNS
    if long.duplicated([model, variable]).any():
        raise DataError(
            f"{VALUES_FILE} has a variable twice for one model. Use the file of one run."
        )
    wide, order = long.pivot(index=model, columns=variable), long[variable].unique()
    noise_free = NOISE_FREE in long.columns
    method = str(long[POOLING].iloc[0]) if POOLING in long.columns else "published"
    return wide[NOISE_FREE if noise_free else value][order], wide[se][order], noise_free, method


def _ensemble(
    models: pd.DataFrame, frame: pd.DataFrame, outcome: str | None, variables: list[str], link: str
) -> Ensemble:
    if outcome is None:
        raise DataError("Name the outcome: the column of data that the run predicted.")
    models = models.drop(columns="perf_metric", errors="ignore")
    columns, names = {}, {}
    for variable in variables:
        if variable in models.columns:
            columns[variable] = read_column(pick(frame, variable), categorical=False).values
        else:
            columns[variable], dummies = _factor(pick(frame, variable), list(models.columns))
            names.update(dummies)
    y = pick(frame, str(outcome))
    table, models = pd.DataFrame({**columns, str(outcome): y.array}), models.rename(columns=names)
    levels = read_column(y, categorical=True).levels or ()
    roles: dict[str, Any] = {"family": "binary" if len(levels) == 2 else "continuous"}
    if "const" not in models.columns:
        first = models.shape[1] - len(levels) + 1
        cuts = list(models.columns[first:])
        # Each cut is named "lower/upper", which gives the order of the levels.
        ends = [cuts[0].partition("/")[0], *(cut.partition("/")[2] for cut in cuts)]
        if sorted(positions := match_labels(ends, levels)) != list(range(len(levels))):
            raise DataError(
                f"{MODELS_FILE} has neither 'const' nor cut points for {listing(levels)}. "
                "Use the files of one run."
            )
        order = [levels[at] for at in positions]
        steps = np.column_stack([models.iloc[:, first], np.exp(models.iloc[:, first + 1 :])])
        named = dict(zip(map("|".join, pairwise(order)), steps.cumsum(axis=1).T, strict=True))
        models = models.iloc[:, :first].assign(**named)
        roles = {"family": "ordinal", "order": order, "link": link}
    return Ensemble.from_coefficients(models, table, outcome, variables, **roles)


def _factor(column: pd.Series, terms: list[str]) -> tuple[pd.Categorical, dict[str, str]]:
    """The column with its reference level, the one that has no dummy, first; and our term names."""
    read, prefix = read_column(column, categorical=True), f"{column.name}_"
    levels = read.levels or ()
    own = [term for term in terms if term.startswith(prefix)]
    positions = match_labels([term.removeprefix(prefix) for term in own], levels)
    names = {
        t: f"{column.name}[{levels[at]}]" for t, at in zip(own, positions, strict=True) if at >= 0
    }
    factor = pd.Categorical.from_codes(np.nan_to_num(read.values, nan=-1).astype(int), levels)
    order = sorted(range(len(levels)), key=lambda at: at in positions)
    return factor.reorder_categories([levels[at] for at in order]), names
