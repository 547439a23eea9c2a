"""Writing the output folder of the reference ShapleyVIC package, whose R half pools it."""

import shutil
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from shapleyvic.data.blocks import Part
from shapleyvic.data.columns import TableLike
from shapleyvic.data.design import Design
from shapleyvic.data.encoder import Encoder, read_input
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.errors import DataError, listing, warn
from shapleyvic.files.writing import csv_text, write_files
from shapleyvic.findings.protocol import HIGH_GVIF, Findings
from shapleyvic.importance.flattening import Flat, flatten
from shapleyvic.importance.measuring import Measuring, measure_values
from shapleyvic.importance.pooling import above_zero, pool_random_effects, reference_gvif
from shapleyvic.importance.reference_noise import with_noise, with_verdicts
from shapleyvic.notes import Names, Note

VALUES_FILE, MODELS_FILE, X_FILE, Y_FILE = _FILES = (
    "df_svic.csv",
    "models_near_optim.csv",
    "x.csv",
    "y.csv",
)
FILLED_FILE = "filled.csv"  # Ours alone: which cells of x.csv were missing.
LONG_COLUMNS = ("model_id", "var_names", "sage_value_unadjusted", "sage_sd")
NOISE_FREE = "sage_value_noise_free"  # Ours alone: the values before R's noise was added.
POOLING = "pooling"  # Ours alone: the method by which those values are to be pooled.
P_VALUE = "p_value"  # Ours alone: the tests, where x.csv hides that shapes were chosen.


class Exportable(Findings, Protocol):
    """What the folder needs of a result."""

    @property
    def ensemble(self) -> Ensemble: ...
    @property
    def se(self) -> pd.DataFrame | None: ...
    @property
    def rows(self) -> pd.DataFrame | None: ...


def to_reference(
    result: Exportable,
    folder: str | PathLike[str],
    *,
    data: TableLike | None = None,
    explain_on: TableLike | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the four files that the reference's R functions read. Two hold patient rows.

    A result saved without rows takes its training rows as `data`, and any held-out ones as
    `explain_on`. A folder that already holds a run is replaced only with `overwrite`, and then
    whole or not at all. R's pooling of it gives the result's verdicts.

    Returns:
        The folder.
    """
    folder, ensemble = Path(folder).expanduser(), result.ensemble
    if ensemble.regression.outcome.time is not None:
        raise DataError("The reference has no time-to-event models. Use result.save.")
    if ensemble.regression.outcome.link not in ("logit", "probit"):
        kind = ensemble.regression.family.regression_name
        raise DataError(f"The reference has no {kind}. Use result.save.")
    if ensemble.regression.encoder.plan.columns:
        raise DataError("The reference has no clusters or survey designs. Use result.save.")
    if not overwrite and (
        taken := [name for name in (*_FILES, FILLED_FILE) if (folder / name).exists()]
    ):
        raise DataError(
            f"{str(folder)!r} already holds {listing(taken)}. Choose another folder, or pass "
            "overwrite=True."
        )
    frame, design = ensemble.regression.training(data)
    encoder = ensemble.regression.encoder
    flat = flatten(ensemble, frame, design)
    names = _column_names(encoder, flat)
    training = _training_tables(encoder, frame, flat.design, names)
    if is_shaped := bool(encoder.curves or encoder.pairs):
        x = flat.design.x
        design = replace(flat.design, x=(x - x.mean(axis=0)) / x.std(axis=0))
    n_models, n_variables = result.values.shape
    se = above_zero(_standard_errors(result, data, explain_on).to_numpy())
    for_r, se, rescaled = _as_r_expects(result, se, design)
    long = {
        "model_id": np.repeat(np.arange(n_models), n_variables),
        "var_names": np.tile([names[name] for name in result.values.columns], n_models),
        "sage_value_unadjusted": for_r.ravel(),
        "sage_sd": se.ravel(),
        "perf_metric": np.repeat(ensemble.loss_ratio.to_numpy(), n_variables),
    }
    if not result.noisy:
        long[NOISE_FREE] = result.values.to_numpy().ravel()
        long[POOLING] = np.full(se.size, result.method)
    if is_shaped:
        long[P_VALUE] = np.tile(result.summary()["p_value"][result.values.columns], n_models)
    training[X_FILE] = training[X_FILE][[names[name] for name in result.values.columns]]
    tables = {
        **training,
        MODELS_FILE: _models_table(ensemble, flat),
        VALUES_FILE: pd.DataFrame(long),
    }
    template = (
        "x.csv and y.csv in {folder!r} hold patient rows. Share them only as you would those."
    )
    notes = [Note("patient rows", template, folder=str(folder))]
    if is_shaped:
        template = "In x.csv, a curve or a pair is one column: its effect in the best model."
        notes.append(Note("shapes flattened", template))
    if rescaled:
        template = (
            "R has no Wald test and only symmetric intervals, so the spread of {names} is rescaled "
            "for it to reach this result's verdicts. Quote the intervals of this result."
        )
        notes.append(Note("spread rescaled", template, names=Names.of(rescaled)))
    _replace_run(folder, tables)
    warn(notes)
    return folder


def _as_r_expects(
    result: Exportable, se: np.ndarray, design: Design
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Values and errors that R pools to the result's verdicts, and the variables rescaled."""
    values, variables, rescaled = result.values.to_numpy(), result.values.columns, []
    if result.noisy:
        return values, se, []
    if (gvif := reference_gvif(design)) is None:
        gvif = result.ensemble.regression.gvif()
    absolute = gvif.reindex(variables).to_numpy() > HIGH_GVIF
    pool_random_effects(values, se, noisy=False)  # Refuses too few models to pool.
    if result.method == "calibrated":
        # R weighs models by their errors, and this method weighs them alike.
        se = np.tile(se.mean(axis=0), (len(se), 1))
        agreeing = with_verdicts(values, se, absolute, variables.isin(result.significant))
        values, rescaled = agreeing, list(variables[(agreeing != values).any(axis=0)])
    return with_noise(values, se, absolute), se, rescaled


def _replace_run(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    """Set the earlier run aside, write the new one, and put the earlier back if that fails.

    No reader opens a folder without the values' file, which leaves first and arrives last. So not
    even a killed process leaves a mix of two runs that can be read.
    """
    contents = {
        folder / name: csv_text(table.reset_index(drop=True).rename_axis("")).encode()
        for name, table in tables.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    aside = {folder / name: folder / f"{name}.replaced" for name in (*_FILES, FILLED_FILE)}
    earlier = [path for path in aside if path.is_file()]
    moved: list[Path] = []
    try:
        for path in earlier:
            path.replace(aside[path])
            moved.append(path)
        write_files(contents)
        for path in contents.keys() & moved:
            shutil.copymode(aside[path], path)
    except BaseException:
        for path in reversed(contents):
            if path.is_file() and (path in moved or path not in earlier):
                path.unlink()
        for path in reversed(moved):
            aside[path].replace(path)
        raise
    for path in aside.values():
        path.unlink(missing_ok=True)


def _standard_errors(
    result: Exportable, data: TableLike | None, explain_on: TableLike | None
) -> pd.DataFrame:
    """R weighs the values by the published rule's errors, which the default method skips."""
    measured, se = result.measurement, result.se
    if se is None and measured is not None:
        rows = result.rows if explain_on is None else explain_on
        if measured.held_out and rows is None:
            raise DataError("This was saved without its held-out rows. Pass them as explain_on.")
        asked = Measuring("published", measured.tolerance, measured.threshold, measured.seed, rows)
        se = measure_values(result.ensemble, asked, data).se
    if se is None:
        raise DataError("These values have no standard errors. Run sv.explain on their models.")
    return se


def _column_names(encoder: Encoder, flat: Flat) -> dict[str, str]:
    """Each variable's name in the folder: that of what its column holds, such as "log(age)"."""
    names = {}
    for variable in encoder.variables:
        terms = [flat.terms[at] for at in flat.design.columns_of([variable])]
        factor = _whole_factor(encoder, variable)
        if factor is None and len(terms) > 1:
            raise DataError(
                f"The reference needs one column for each variable, and {variable!r} spans "
                "several. Analyse without that group or formula term, or use result.save."
            )
        names[variable] = terms[0] if factor is None else factor.text
    return names


def _whole_factor(encoder: Encoder, variable: str) -> Part | None:
    block, *others = (block for block in encoder.blocks if block.variable == variable)
    part = block.parts[0]
    is_whole = not (others or block.dropped) and len(block.parts) == part.skipped == 1
    return part if is_whole and part.levels is not None else None


def _training_tables(
    encoder: Encoder, frame: pd.DataFrame, design: Design, names: dict[str, str]
) -> dict[str, pd.DataFrame]:
    """One column for each variable. R refits these rows, so they are filled and repeated."""
    frame = frame.iloc[design.positions]
    columns = {}
    for variable, name in names.items():
        terms = design.x[:, design.columns_of([variable])]
        if factor := _whole_factor(encoder, variable):
            likeliest = np.column_stack([1 - terms.sum(axis=1), terms]).argmax(axis=1)
            columns[name] = np.array(factor.levels, dtype=object)[likeliest]
        else:
            columns[name] = terms[:, 0]
    y = design.y if encoder.outcome.is_number else design.y.astype(int)
    tables = {X_FILE: pd.DataFrame(columns), Y_FILE: pd.DataFrame({encoder.outcome.name: y})}
    missing = pd.DataFrame({s.name: np.isnan(read_input(frame, s, [])[1]) for s in encoder.inputs})
    valued = [name for variable, name in names.items() if variable not in encoder.flags]
    if missing.any(axis=None) and set(missing) == set(valued):
        tables[FILLED_FILE] = missing[valued].astype(int)
    rows = design.sample.repeats("Use result.save.")
    return {name: table.iloc[rows] for name, table in tables.items()}


def _models_table(ensemble: Ensemble, flat: Flat) -> pd.DataFrame:
    regression = ensemble.regression
    leading, slopes = flat.leading, flat.slopes
    dummies = {
        f"{part.text}[{level}]": f"{part.text}_{level}"
        for block in regression.encoder.blocks
        for part in block.parts
        for level in part.levels or ()
    }
    terms = [dummies.get(term, term) for term in flat.terms]
    if regression.outcome.is_graded:
        # As statsmodels has them: after the slopes, the first cut and the logs of the steps.
        cuts = [f"{a}/{b}" for a, b in pairwise(range(len(regression.outcome.levels)))]
        steps = np.log(np.diff(leading))
        table = pd.DataFrame(np.hstack([slopes, leading[:, :1], steps]), columns=terms + cuts)
    else:
        table = pd.DataFrame(np.hstack([leading, slopes]), columns=["const", *terms])
    return table.assign(perf_metric=ensemble.loss_ratio.to_numpy())
