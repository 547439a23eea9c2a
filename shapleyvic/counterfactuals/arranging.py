"""The rules that are the same for every patient: levels' order, costs, and what moves together."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from shapleyvic.counterfactuals.rules import Rules, by_column, groups
from shapleyvic.counterfactuals.space import Space
from shapleyvic.counterfactuals.variable import Variable
from shapleyvic.data.columns import as_list
from shapleyvic.errors import DataError, listing


def arranged(
    variables: Sequence[Variable], columns: Sequence[str] | pd.Index, rules: Rules
) -> Space:
    """The space of some variables under the user's rules. Rules on other columns are idle."""
    order, costs = by_column(rules, "order"), by_column(rules, "costs")
    for name, cost in costs.items():
        if not (isinstance(cost, Real) and 0 < float(cost) < np.inf):
            raise DataError(
                f"The cost of {name!r} must be a number above 0, such as 2 for twice the usual "
                f"effort; not {cost!r}."
            )
    variables = [_in_order(v, order[v.name]) if v.name in order else v for v in variables]
    place = {variable.name: j for j, variable in enumerate(variables)}
    leaders: dict[int, int] = {}
    for group in groups(rules):
        members = [place[name] for name in group if name in place]
        for variable in (variables[j] for j in members):
            if (
                variable.levels is not None
                or variable.minimum < 0
                or variable.extent == variable.step
            ):
                raise DataError(
                    f"{variable.name!r} is no amount, so it cannot move in proportion to another "
                    "column. Remove it from together."
                )
        leaders |= dict.fromkeys(members[1:], members[0]) if members else {}
        if members and (given := [costs[name] for name in group if name in costs]):
            costs[variables[members[0]].name] = max(given)
    return Space(variables, columns, [costs.get(name, 1) for name in place], leaders)


def _in_order(variable: Variable, labels: object) -> Variable:
    """A factor with its levels from the lowest to the highest, and then those for "not known"."""
    levels = variable.levels
    if levels is None or variable.choices is None or variable.indicators:
        raise DataError(
            f"{variable.name!r} is not one column of labels, so it takes no order. Give it "
            "directions or bounds."
        )
    ranked = list(dict.fromkeys(variable.positions_of(as_list(labels)).astype(int)))
    rest = [at for at in range(len(levels)) if at not in ranked]
    if absent := [levels[at] for at in rest if at not in variable.missing_codes]:
        raise DataError(
            f"The order of {variable.name!r} lacks {listing(absent)}. List all its levels, from "
            "the lowest to the highest."
        )
    old = np.array(ranked + rest)
    return replace(
        variable,
        levels=pd.Index(levels[old]),
        choices=np.flatnonzero(np.isin(old, variable.choices)).astype(float),
        missing_codes=tuple(np.flatnonzero(np.isin(old, variable.missing_codes)).tolist()),
        extent=max(len(ranked) - 1, 1),
        ordered=True,
        is_graded=True,
    )
