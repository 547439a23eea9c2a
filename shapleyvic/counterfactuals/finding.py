"""The entry points for one model: `find` and `find_each`."""

from dataclasses import replace
from functools import partial
from typing import Unpack

import pandas as pd

from shapleyvic import parallel
from shapleyvic.counterfactuals.answering import PATIENTS_PER_TASK, Question, answer, choose_method
from shapleyvic.counterfactuals.constraints import regions
from shapleyvic.counterfactuals.results import Counterfactuals
from shapleyvic.counterfactuals.risk_model import RiskModel
from shapleyvic.counterfactuals.rules import Rules
from shapleyvic.counterfactuals.space import one_row
from shapleyvic.counterfactuals.stepping import Target
from shapleyvic.data.columns import ColumnNames, Patient, TableLike, as_frame
from shapleyvic.errors import check_number
from shapleyvic.models.predictor import Event, Model

MOST_ANSWERS = 100


def find(
    model: Model,
    patient: Patient,
    data: TableLike,
    target: float | tuple[float, float] = (0, 0.5),
    n: int = 3,
    method: str = "auto",
    *,
    objective: str = "proximity",
    predictors: ColumnNames | None = None,
    event: Event = None,
    horizon: float | None = None,
    seed: int = 0,
    **rules: Unpack[Rules],
) -> Counterfactuals:
    """Up to `n` least changes that bring one patient's risk within `target`.

    Args:
        model: One of this package's binary or Cox models, or a scikit-learn classifier.
        patient: A Series, a dictionary or a table of one row. A blank is a value not known.
        data: The table that the model was fitted on. It sets the scale and the default bounds.
        target: The range of risk to reach; a single number means below it.
        method: "exact", "descent", "robust", "whatif", "nice" or "moc". "auto" is robust for an
            `Ensemble` or a `Result`, else exact if the model allows it, else descent.
        objective: What "least" means: "proximity", "sparsity" or "plausibility".
        change: The only columns that can change. Give this or `fixed`.
        fixed: Columns that cannot change; without `change`, all the others can.
        bounds: What a column may change to: `(low, high)`, with None for the default and "-10%"
            for a relative end; "10%" for either way; or a list of a factor's levels.
        directions: "up" or "down" for a column that can only move that way; or what each level
            may become, such as `{"smoker": "former"}`. Without one, our models move a column
            only where nearly all near-optimal models agree that it helps, and no model takes a
            patient from none of something to some.
        either_way: Columns, or True for all, that the model may also take from none to some.
        order: A factor's levels from the lowest, so that it has directions and near neighbours.
        costs: How hard a column is to change, where 1 is usual.
        together: Columns that change by the same percentage, such as `["weight", "bmi"]`.
        predictors: The columns, in order, of a model that was fitted on an array.
        event: The class whose risk is meant, unless the classes are 0 and 1, or no and yes.
        horizon: For a Cox model, the time by which the risk is meant.

    Returns:
        The changed rows with their risks and distances, or the `reason` why there are none.

    Example:
        >>> data = sv.examples.nhefs()
        >>> model = sv.fit_regression(data, "death", ["age", "sex", "smokeintensity"])
        >>> rules = {"change": "smokeintensity", "directions": {"smokeintensity": "down"}}
        >>> found = sv.counterfactuals.find(model, data.iloc[0], data, 0.1, **rules)
    """
    row, question = one_row(patient), _question(target, n, method, objective, seed)
    risk_model = RiskModel.of(model, data, event, predictors, rules, horizon)
    return _answers(risk_model, row, question, rules)[0]


def find_each(
    model: Model,
    patients: TableLike,
    data: TableLike,
    target: float | tuple[float, float] = (0, 0.5),
    n: int = 3,
    method: str = "auto",
    *,
    objective: str = "proximity",
    predictors: ColumnNames | None = None,
    event: Event = None,
    horizon: float | None = None,
    seed: int = 0,
    **rules: Unpack[Rules],
) -> list[Counterfactuals]:
    """What `find` gives for each row of `patients`, sharing the calls to the model.

    Args:
        patients: A table of patients. The other arguments are those of `find`.

    Returns:
        One result for each patient, in order.

    Example:
        >>> data = sv.examples.nhefs()
        >>> model = sv.fit_regression(data, "death", ["age", "sex", "smokeintensity"])
        >>> rules = {"fixed": ["age", "sex"], "directions": {"smokeintensity": "down"}}
        >>> found = sv.counterfactuals.find_each(model, data[:5], data, 0.1, **rules)
    """
    question = _question(target, n, method, objective, seed)
    risk_model = RiskModel.of(model, data, event, predictors, rules, horizon)
    return _answers(risk_model, as_frame(patients), question, rules)


def _question(
    target: float | tuple[float, float], n: int, method: str, objective: str, seed: int
) -> Question:
    goal = Target.parse(target)
    check_number("n", n, 1, MOST_ANSWERS)
    check_number("seed", seed, 0, 2**63)
    return Question(goal, n, method, objective, seed)


def _answers(
    risk_model: RiskModel, patients: pd.DataFrame, question: Question, rules: Rules
) -> list[Counterfactuals]:
    method = choose_method(risk_model, question.method, question.objective)
    if not len(patients):
        return []
    points = risk_model.space.encode(patients)
    known = [*risk_model.known_columns, *patients.columns.tolist()]
    areas = regions(risk_model.space, points, rules, known)
    size, tasks = PATIENTS_PER_TASK, [(patients, areas)]
    if len(areas) > size:
        starts = range(0, len(areas), size)
        tasks = [(patients[at : at + size], areas[at : at + size]) for at in starts]
    work = partial(answer, question=replace(question, method=method))
    return [found for part in parallel.run(work, tasks, risk_model, "Patients") for found in part]
