"""Assisted selection as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from shapleyvic.data.columns import ColumnNames, as_frame, as_names
from shapleyvic.data.outcome import Label
from shapleyvic.ensembles.sampling import Epsilon
from shapleyvic.errors import DataError, listing
from shapleyvic.families import learn_outcome
from shapleyvic.selection.selecting import select


class ShapleyVICSelector(SelectorMixin, BaseEstimator):
    """Keeps the columns that `sv.select` keeps; the parameters are its keywords.

    A table may hold text and missing values, and comes out as a table. An array's columns are named
    x0, x1, …. With `time`, `y` is a table of that column, the event, and any `entry` and `strata`.
    With `exposure`, it is a table of that column and the count.
    After `fit`, `selection_` is what `sv.select` returned, without its patient rows.
    """

    def __init__(
        self,
        *,
        sensitive: ColumnNames | None = None,
        keep: ColumnNames | None = None,
        criterion: str = "aic",
        add_back: bool = True,
        categorical: ColumnNames | None = None,
        groups: Mapping[str, ColumnNames] | None = None,
        family: str | None = None,
        event: Label | Sequence[Label] | None = None,
        time: str | None = None,
        entry: str | None = None,
        strata: ColumnNames | None = None,
        competing: Label | Sequence[Label] | None = None,
        exposure: str | None = None,
        order: Sequence[Label] | None = None,
        method: str = "calibrated",
        epsilon: Epsilon = "auto",
        n_models: int = 1000,
        seed: int = 0,
    ) -> None:
        self.sensitive = sensitive
        self.keep = keep
        self.criterion = criterion
        self.add_back = add_back
        self.categorical = categorical
        self.groups = groups
        self.family = family
        self.event = event
        self.time = time
        self.entry = entry
        self.strata = strata
        self.competing = competing
        self.exposure = exposure
        self.order = order
        self.method = method
        self.epsilon = epsilon
        self.n_models = n_models
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        """Select on these rows alone."""
        if y is None:
            raise DataError("ShapleyVICSelector requires y to be passed, but the target y is None.")
        is_table = hasattr(X, "columns")
        X = validate_data(
            self, X, skip_check_array=is_table, ensure_all_finite="allow-nan", ensure_min_samples=2
        )
        frame = as_frame(X if is_table else pd.DataFrame(X).add_prefix("x")).reset_index(drop=True)
        target = self._target(y)
        if len(target) != len(frame):
            raise DataError(f"X has {len(frame):,} rows and y {len(target):,}. Give one y a row.")
        keywords = self.get_params() | {
            "time": self.time and f"({self.time})",
            "entry": self.entry and f"({self.entry})",
            "exposure": self.exposure and f"({self.exposure})",
            "strata": [f"({name})" for name in as_names(self.strata)],
        }
        if self.time is None and self.exposure is None:
            outcome = learn_outcome(target, "(y)", self.family, self.event, order=self.order)
            if not outcome.event_known:  # Importance and the AIC treat both labels alike.
                keywords["event"] = outcome.event
        self.selection_ = select(frame.join(target), "(y)", quiet=True, **keywords).without_rows()
        self.support_ = frame.columns.isin(self.selection_.columns)
        return self

    def _target(self, y: Any) -> pd.DataFrame:
        if self.time is None and self.exposure is None:
            column = y if isinstance(y, pd.Series) else pd.Series(column_or_1d(y, warn=True))
            return column.reset_index(drop=True).to_frame("(y)")
        table = pd.DataFrame(y).reset_index(drop=True)
        names = as_names(table.columns)
        given = (self.time, self.entry, self.strata, self.exposure)
        roles = [name for each in given for name in as_names(each)]
        if len(names) != len(roles) + 1 or not set(roles) < set(names):
            count = "two" if len(roles) == 1 else len(roles) + 1
            role, last = ("time", "event") if self.time else ("exposure", "count")
            raise DataError(
                f"With {role}, y needs {count} columns: {listing(roles)} and the {last}."
            )
        return table.set_axis([f"({name})" if name in roles else "(y)" for name in names], axis=1)

    def transform(self, X: Any) -> Any:
        """The kept columns, unchanged."""
        if not hasattr(X, "columns"):
            return super().transform(X)
        support = self.get_support(indices=True)
        return _safe_indexing(
            validate_data(self, X, reset=False, skip_check_array=True), support, axis=1
        )

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        # More than two classes need an order, which is never guessed.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
