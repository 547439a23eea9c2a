"""What the user may say about real life: the keywords that every search takes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from shapleyvic.data.columns import ColumnNames, as_list, as_names
from shapleyvic.data.outcome import Label
from shapleyvic.errors import DataError, listing, unknown_name

End = float | str | None
Bound = str | Sequence[End] | np.ndarray
Moves = Mapping[Any, Label | Sequence[Label]]  # From a level, of whichever type, to others.


class Rules(TypedDict, total=False):
    """`find` describes each."""

    change: ColumnNames | None
    fixed: ColumnNames | None
    bounds: Mapping[str, Bound] | None
    directions: Mapping[str, str | Moves] | None
    either_way: ColumnNames | bool | None
    order: Mapping[str, Sequence[Label]] | None
    costs: Mapping[str, float] | None
    together: Sequence[str] | Sequence[Sequence[str]] | None


def by_column(rules: Rules, keyword: str) -> dict:
    """One of the rules that are dictionaries, with its columns' names as text."""
    rule = rules.get(keyword)
    if rule is not None and not isinstance(rule, Mapping):
        raise DataError(f"{keyword} must be a dictionary with column names as its keys.")
    return {str(name): value for name, value in (rule or {}).items()}


def either_way(rules: Rules, variables: Sequence[str]) -> list[str]:
    """The columns whose direction the user leaves to the model."""
    given = rules.get("either_way")
    return (list(variables) if given else []) if isinstance(given, bool) else as_names(given)


def groups(rules: Rules) -> list[list[str]]:
    """The lists of columns that move together. A single list may be given as it is."""
    given = as_list(rules.get("together") or [])
    lists = [given] if any(isinstance(each, str) for each in given) else given
    found = [as_names(each) for each in lists]
    names = [name for group in found for name in group]
    if any(len(group) < 2 for group in found) or len(set(names)) < len(names):
        raise DataError(
            "together must list two or more columns, such as ['weight', 'bmi'], or several such "
            "lists with no column in common."
        )
    return found


def check_names(rules: Rules, variables: Sequence[str], known: Collection[str]) -> None:
    """Refuse rules that say nothing of what can change, or that name what is not there."""
    for keyword in rules.keys() - Rules.__annotations__:
        raise TypeError(str(unknown_name(keyword, Rules.__annotations__, "keyword")))
    if rules.get("change") is None and rules.get("fixed") is None:
        raise DataError(
            "Say what the patient can change, or an answer may alter age, sex or a past illness. "
            "Set change to the columns that can, or set fixed to those that cannot. The model "
            f"reads {listing(variables, len(variables))}."
        )
    lists = [as_names(rules.get("change")), as_names(rules.get("fixed")), *groups(rules)]
    lists.append(either_way(rules, []))
    keyed = [by_column(rules, keyword) for keyword in ("bounds", "directions", "order", "costs")]
    for name in (name for names in (*lists, *keyed) for name in names):
        if name not in known:
            raise unknown_name(name, sorted(known))
