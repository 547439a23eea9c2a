"""Building a points score, and choosing its length."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd

from shapleyvic.data.blocks import Block
from shapleyvic.data.columns import ColumnNames, TableLike, as_names
from shapleyvic.data.cuts import Cuts, checked_cuts
from shapleyvic.data.design import Design
from shapleyvic.data.disclosure import MIN_PATIENTS, Patients
from shapleyvic.data.encoder import Encoder, Input, read_input
from shapleyvic.data.missing import Imputer
from shapleyvic.errors import DataError, check_choice, check_seed, listing, unknown_name, warn
from shapleyvic.families import family_of, likelihood_of
from shapleyvic.importance.explaining import recipe_of
from shapleyvic.importance.result import Result
from shapleyvic.models.diagnostics import fit_notes
from shapleyvic.models.evaluation import with_training_rows
from shapleyvic.models.fitting import fit
from shapleyvic.models.recipe import Step
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Names, Note
from shapleyvic.parallel import run, serial_blas
from shapleyvic.selection.bands import Item, learn_item
from shapleyvic.selection.card import CardEncoder, Parsimony, ScoreCard
from shapleyvic.selection.points import Banded, growing, scored
from shapleyvic.selection.selected import Selection
from shapleyvic.selection.selecting import full_regression

_LONGEST = 20
_DIRECTIONS = {"up": 1, "down": -1, None: 0}


@dataclass(frozen=True)
class _Candidates:
    """The columns that a card may use, their values in the training `rows`, and their order.

    `curves` is the encoder whose shapes the bands follow, or None for bands at quantiles.
    `scores_missing` is whether a missing value may have points of its own.
    """

    inputs: dict[str, Input]
    values: dict[str, np.ndarray]
    rows: Design
    cuts: dict[str, list[float]]
    ranked: list[str]
    patients: Patients
    curves: Encoder | None
    scores_missing: bool

    def take(self, rows: np.ndarray, weights: np.ndarray | None = None) -> "_Candidates":
        values = {name: column[rows] for name, column in self.values.items()}
        patients = self.patients.take(rows, weights)
        return replace(self, values=values, rows=self.rows.take(rows, weights), patients=patients)

    def banded(self, name: str) -> Banded:
        values, given = self.values[name], self.cuts.get(name)
        item = learn_item(self.inputs[name], values, self.patients, given, self.curves is not None)
        column = Banded.of(item, values, self.rows)
        if self.curves is None or given is not None or len(item.cuts or ()) < 2:
            return column
        own = [x for x in self.curves.blocks if x.sources == [name] and not x.is_flag]
        terms = [term for block in own for term in block.evaluate({name: values})[1]]
        direction = _DIRECTIONS[self.curves.shaping.monotone.get(name)]
        return column.following(terms or [values], self.rows, direction)

    def totals(self, items: Sequence[Item]) -> Design:
        """The rows, with their total points as the only variable."""
        points = np.sum([item.evaluate(self.values)[1][0] for item in items], axis=0)
        return self.rows.with_columns(points[:, None], ["points"], [1])


@dataclass(frozen=True)
class Card(Step):
    """The step that builds a score card. The fields are the arguments of `score_card`."""

    variables: int | tuple[str, ...] | None
    exclude: tuple[str, ...]
    cuts: dict[str, list[float]]
    bands: str

    def __call__(self, previous: Result | Selection) -> ScoreCard:
        model = (
            previous.regression if isinstance(previous, Selection) else previous.ensemble.regression
        )
        # On other rows, a selection may have kept other columns.
        known = {source.name for source in model.encoder.inputs}
        variables = self.variables
        if isinstance(variables, tuple):
            variables = tuple(name for name in variables if name in known)
        elif variables is not None:
            variables = min(variables, len(known.difference(self.exclude)))
        exclude = [name for name in self.exclude if name in {*known, *model.encoder.variables}]
        cuts = {name: at for name, at in self.cuts.items() if name in known}
        return score_card(
            previous, variables, exclude=exclude, cuts=cuts, bands=self.bands, quiet=True
        )


def parsimony(
    source: Result | Selection,
    *,
    exclude: ColumnNames | None = None,
    cuts: Cuts = None,
    bands: str = "curve",
    folds: int = 5,
    seed: int = 0,
    train: TableLike | None = None,
) -> Parsimony:
    """The cross-validated performance of the score cards of the best 1, 2, … 20 columns.

    Cuts and points are learnt inside each fold. The order, and which numbers bend, come from all
    the training rows, so the curve flatters a little.
    The other arguments are those of `score_card`.

    Returns:
        The metric for each length of card, and the `suggested` length.

    Example:
        >>> data, columns = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> length = sv.parsimony(sv.backward(data, "death", columns)).suggested
    """
    check_seed(seed)
    return _parsimony(_candidates(source, exclude, cuts, bands, train)[1], folds, seed)


def score_card(
    source: Result | Selection,
    variables: ColumnNames | None = None,
    *,
    exclude: ColumnNames | None = None,
    cuts: Cuts = None,
    bands: str = "curve",
    train: TableLike | None = None,
    quiet: bool = False,
) -> ScoreCard:
    """A score of whole points out of 100, which can be added up by hand.

    Args:
        source: A result, whose columns are taken in order of mean rank, or a selection, of which
            only the kept columns are used.
        variables: How many columns to use, or their names. By default all of a selection's, or as
            many of a result's as `parsimony` suggests.
        exclude: Columns to keep off the card, such as sensitive ones.
        cuts: Where to cut numbers, such as ``{"age": [40, 65]}``.
        bands: How other numbers are cut. ``"curve"`` takes round values, with points that follow
            the fitted curve. ``"quantiles"`` takes AutoScore's: 5%, 20%, 80% and 95%.
        train: The training rows of a source that was saved without them.
        quiet: Do not print the notes. They stay in ``.notes``.

    Returns:
        The card, with its `table()`, `risk_table()` and each patient's `points`.

    Example:
        >>> data, columns = sv.examples.nhefs(), ["age", "sex", "smokeyrs"]
        >>> points = sv.score_card(sv.backward(data, "death", columns)).points(data)
    """
    full, candidates = _candidates(source, exclude, cuts, bands, train)
    names = _chosen(candidates, variables, isinstance(source, Result))
    columns = [candidates.banded(name) for name in names]
    items = [column.item for column in columns]
    merged = [x.text for x in items if len(candidates.cuts.get(x.text, ())) > len(x.cuts or ())]
    for name in merged:
        values, given = candidates.values[name], np.sort(candidates.cuts[name])
        if len(np.unique(np.searchsorted(given, values[~np.isnan(values)], "right"))) <= len(given):
            raise DataError(
                f"The cuts of {name!r} leave a band with no training row: it runs from "
                f"{np.nanmin(values):g} to {np.nanmax(values):g}. Move or remove a cut."
            )
    with serial_blas():
        items, fitted = scored(columns, candidates.rows, candidates.scores_missing)
        notes = fit_notes(fitted.design, fitted.optimum)
        if not any(any(item.points) for item in items):
            raise DataError(f"The bands of {listing(names)} all have the same risk. Add a column.")
        regression = _as_regression(full, candidates, items)
    if merged:
        template = "Bands of {names} with under {fewest} patients join the next."
        notes.append(Note("bands merged", template, names=Names.of(merged), fewest=MIN_PATIENTS))
    if any(len(block.sources) > 1 and not block.is_flag for block in full.encoder.blocks):
        template = "A score card adds up single columns, so it lacks the model's interactions."
        notes.append(Note("no interactions", template))
    warn(() if quiet else notes)
    asked: int | tuple[str, ...] | None = None
    if variables is not None:
        asked = len(names) if isinstance(variables, Integral) else tuple(names)
    step = Card(asked, tuple(as_names(exclude)), candidates.cuts, bands)
    origin = (recipe_of(source) if isinstance(source, Result) else full.recipe).then(step)
    return ScoreCard.of(replace(regression, origin=origin), items, notes)


def _candidates(
    source: Result | Selection,
    exclude: ColumnNames | None,
    cuts: Cuts,
    bands: str,
    train: TableLike | None,
) -> tuple[Regression, _Candidates]:
    check_choice("bands", bands, ("curve", "quantiles"))
    if isinstance(source, Selection):
        full, result = with_training_rows(source.regression, train), source.result
    elif isinstance(source, Result):
        full, result = full_regression(source, train), source
    else:
        raise DataError("A score card starts from what sv.analyze or sv.select returns.")
    full.outcome.require_one_scale("A score card")
    frame, design = full.training()
    excluded = as_names(exclude)
    for name in set(excluded) - {*frame.columns, *full.encoder.variables}:
        raise unknown_name(name, frame.columns)
    excluded += [column for name in excluded for column in full.encoder.sources(name)]
    strength = full.p_values() if result is None else result.summary()["mean_rank"]
    rank = strength.rank(method="first")
    names: list[str] = []
    for block in sorted(full.encoder.blocks, key=lambda block: rank[block.variable]):
        new = [name for name in block.sources if name not in (*names, *excluded)]
        if block.is_flag:  # It is the "missing" band of any one of its columns.
            new = new[:1] if set(names).isdisjoint(block.sources) else []
        names += new
    if not names:
        raise DataError("No column is left to score. Keep at least one.")
    known = {each.name: each for each in full.encoder.inputs}
    inputs = {name: each for name, each in known.items() if name not in excluded}
    rows = frame.iloc[design.positions]
    values = {name: read_input(rows, each, [])[1] for name, each in inputs.items()}
    given = checked_cuts(cuts, known, "predictor")
    if factors := [name for name in given if known[name].levels is not None]:
        raise DataError(f"cuts is for a column of numbers. Leave out {listing(factors)}.")
    patients = Patients.of(frame, design.positions, design.sample.frequencies, known)
    curves = full.encoder if bands == "curve" else None
    scores_missing = full.encoder.missing != "multiple"  # whose model has no flags, on purpose
    return full, _Candidates(
        inputs, values, design.keep(()), given, names, patients, curves, scores_missing
    )


def _chosen(
    candidates: _Candidates, variables: ColumnNames | None, by_parsimony: bool
) -> list[str]:
    ranked = candidates.ranked
    if variables is None:
        return ranked[: _parsimony(candidates, 5, 0).suggested] if by_parsimony else ranked
    if isinstance(variables, Integral):
        if not 1 <= int(variables) <= len(ranked):
            raise DataError(f"variables must be from 1 to {len(ranked)}, not {variables}.")
        return ranked[: int(variables)]
    for name in as_names(variables) or [""]:
        if name not in candidates.inputs:
            raise unknown_name(name, candidates.inputs, "predictor")
    return as_names(variables)


def _parsimony(candidates: _Candidates, folds: int, seed: int) -> Parsimony:
    repeats = candidates.rows.sample.repeats()
    candidates = candidates.take(repeats, np.ones(len(repeats)))
    family = family_of(candidates.rows.outcome)
    most = family.most_folds(candidates.rows.sample)
    if not isinstance(folds, Integral) or not 2 <= folds <= most:
        raise DataError(
            f"These rows allow from 2 to {most} folds, not {folds!r}. Use fewer folds, or name the "
            "card's variables."
        )
    parts = candidates.rows.sample.folds(folds, seed)
    scores = np.array(run(_score_fold, list(parts), candidates, progress="Folds"))
    metric = family.metric
    columns = {"added": candidates.ranked[:_LONGEST], metric: np.nanmean(scores, axis=0)}
    columns["se"] = np.nanstd(scores, axis=0, ddof=1) / np.sqrt(folds)
    return Parsimony(pd.DataFrame(columns, pd.RangeIndex(1, scores.shape[1] + 1, name="variables")))


def _score_fold(candidates: _Candidates, held_out: np.ndarray) -> list[float]:
    training = candidates.take(np.delete(np.arange(len(candidates.rows.y)), held_out))
    test = candidates.take(held_out)
    columns = [training.banded(name) for name in candidates.ranked[:_LONGEST]]
    scores, outcome = [], candidates.rows.outcome
    for items in growing(columns, training.rows, training.scores_missing):
        linear = test.totals(items).x[:, 0]
        if outcome.is_number:  # The other metrics only rank the totals.
            linear = _calibrated(training.totals(items), linear)
        scores.append(family_of(outcome).performance(test.rows.sample, linear))
    return scores


def _calibrated(totals: Design, others: np.ndarray) -> np.ndarray:
    """The linear predictors of other totals, by the line that fits the training rows' totals."""
    centre = np.average(totals.x[:, 0], weights=totals.weights)
    likelihood = likelihood_of(replace(totals, x=totals.x - centre))
    if not np.ptp(totals.x):
        return np.full(len(others), likelihood.null_leading()[0])
    intercept, slope = fit(likelihood, penalise=False).params
    return intercept + slope * (others - centre)


def _as_regression(full: Regression, candidates: _Candidates, items: list[Item]) -> Regression:
    """The card as a regression whose terms are the items' points, and share one slope."""
    names, size = tuple(item.text for item in items), len(items)
    rows, n = candidates.rows, full.n_leading
    points = np.array([item.evaluate(candidates.values)[1][0] for item in items]).T
    centre = rows.weights @ points / rows.weights.sum()
    totals = candidates.totals(items)
    line = fit(likelihood_of(replace(totals, x=totals.x - centre.sum()).collapse()))
    spread = np.append(np.arange(n), np.full(size, n))
    inputs = tuple(candidates.inputs[name] for name in names)
    encoder = CardEncoder(
        full.outcome,
        inputs,
        tuple(Block(item.text, (item,)) for item in items),
        names,
        names,
        Imputer(centre, np.ones(size), np.eye(size)),
        centre,
        np.eye(size),
        {each.name: each.missing_share for each in inputs},
        weights=full.encoder.weights,
        plan=full.encoder.plan,
    )
    design = rows.with_columns(points - centre, names, [1] * size)
    return Regression(encoder, line.take(spread), full.n_rows, full.n_events, (), full.data, design)
