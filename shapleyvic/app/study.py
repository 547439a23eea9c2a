"""A table, the analysis of it, and the script that repeats that analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import shapleyvic as sv
from shapleyvic.app.tables import Levels, UploadedTable, as_file, spelt
from shapleyvic.notes import Note


@dataclass(frozen=True)
class Settings:
    """What the Data page asks for.

    `keywords` are those of `sv.analyze`. The `insisted` columns are predictors whatever they look
    like, rows with an `omitted` level are left out, risks are those by the `horizon`, and `orders`
    gives predictors' levels from the lowest.
    """

    keywords: Mapping[str, Any]
    insisted: tuple[str, ...] = ()
    omitted: Levels = field(default_factory=dict)
    horizon: float | None = None
    orders: Levels = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Part:
    """A further analysis of a result, the Python that makes it, and its HTML."""

    value: Any
    source: str
    html: str
    in_report: bool = True


@dataclass(frozen=True, eq=False)
class Study:
    """One run of `sv.analyze` with these `keywords`, on the rows `data` of a table.

    A result that was opened from the file `saved_as` has no settings, and has a table only if the
    one on show is its own. `parts` holds what was added, by the report's keywords.
    """

    result: sv.Result
    table: UploadedTable | None
    data: pd.DataFrame | None
    settings: Settings = field(default_factory=lambda: Settings({}))
    keywords: Mapping[str, Any] = field(default_factory=dict)
    sensitive: tuple[str, ...] = ()
    left_out: tuple[Note, ...] = ()
    saved_as: str = ""
    parts: Mapping[str, Part] = field(default_factory=dict)

    @classmethod
    def run(
        cls,
        table: UploadedTable,
        settings: Settings,
        sensitive: tuple[str, ...] = (),
        epsilon: float | str = "auto",
    ) -> "Study":
        data, _ = table.arranged(settings.omitted, settings.orders)
        keywords, left_out = _with_insisted(data, settings)
        keywords["epsilon"] = epsilon
        result = sv.analyze(data, **keywords, quiet=True)
        if settings.horizon is not None:
            result.ensemble.regression.outcome.require_event("A risk")
            result.ensemble.regression.checked_horizon(settings.horizon)
        return cls(result, table, data, settings, keywords, sensitive, left_out)

    @classmethod
    def open(cls, name: str, content: bytes, table: UploadedTable | None) -> "Study":
        result = sv.storage.read(as_file(name, content))
        if not isinstance(result, sv.Result) or result.models is None:
            raise sv.DataError(
                f"{name!r} is not the analysis of a regression. Open it in Python instead."
            )
        if table is None or not _was_fitted_on(result.ensemble.regression, table.data):
            return cls(result, None, None, saved_as=name)
        return cls(result, table, table.data, saved_as=name)

    @property
    def regression(self) -> sv.Regression:
        return self.result.ensemble.regression

    @property
    def columns(self) -> list[str]:
        """The columns that the model reads."""
        return [source.name for source in self.regression.encoder.inputs]

    @property
    def epsilon(self) -> float | str:
        return self.result.ensemble.settings.epsilon

    @property
    def file(self) -> str:
        return self.saved_as if self.table is None else self.table.name

    @property
    def labels(self) -> Mapping[str, str]:
        return {} if self.table is None else self.table.labels

    @property
    def outcome_label(self) -> str:
        return self.labels.get(name := self.regression.outcome.name, name)

    @property
    def title(self) -> str:
        """The outcome, its event, any horizon, and the file."""
        by = "" if self.settings.horizon is None else f" by {self.settings.horizon:g}"
        outcome = self.regression.outcome
        described = self.outcome_label + outcome.describe().removeprefix(outcome.name)
        return f"{described}{by} in {self.saved_as or self.file}"

    @property
    def gives_risks(self) -> bool:
        has_risk = self.regression.family.gives_risk or self.settings.horizon is not None
        return has_risk and self.regression.outcome.event_known and self.data is not None

    @property
    def by_horizon(self) -> dict[str, Any]:
        """The keyword for a call that judges risks, if they need a time."""
        return {} if self.settings.horizon is None else {"horizon": self.settings.horizon}

    @property
    def report_options(self) -> dict[str, Any]:
        parts = {name: part.value for name, part in self.parts.items() if part.in_report}
        return {"labels": self.labels or None, **self.by_horizon, **parts}

    def script(self) -> str:
        """Python that repeats the analysis and its parts. Every name enters as a literal."""
        lines = [
            f"# Repeats an analysis made in the app of shapleyvic {sv.__version__}.",
            *(["import pandas as pd"] if self.settings.orders else []),
            "import shapleyvic as sv",
            "",
            *self._making(),
            "print(result)",
            "",
        ]
        for name, part in self.parts.items():
            lines += [f"{name} = {part.source}", f"print({name})"]
        options = [f"{name}={name}" for name, part in self.parts.items() if part.in_report]
        options += spelt(self.by_horizon)
        if self.labels:
            lines.append(f"labels = {dict(self.labels)!r}")
            options.append("labels=labels")
        lines.append(f"result.report({', '.join([repr('report.html'), *options])})")
        return "\n".join(lines) + "\n"

    def _making(self) -> list[str]:
        if self.saved_as or self.table is None:
            return [f"result = sv.load({self.saved_as!r})"]
        _, arranging = self.table.arranged(self.settings.omitted, self.settings.orders)
        lines = [f"data = {self.table.source}", *arranging]
        arguments = (f"    {argument}," for argument in spelt(self.keywords))
        saving = 'result.save("result.svic")'
        return [*lines, "result = sv.analyze(", "    data,", *arguments, ")", saving]


def _with_insisted(
    data: pd.DataFrame, settings: Settings
) -> tuple[dict[str, Any], tuple[Note, ...]]:
    """The keywords that add the insisted columns to the default predictors, and add no other.

    The library doubts no column once predictors are named, so it first judges the rest.
    """
    keywords = dict(settings.keywords)
    if not settings.insisted:
        return keywords, ()
    named = keywords.pop("predictors")
    others = [name for name in named if name not in settings.insisted]
    left_out: tuple[Note, ...] = ()
    if others:
        roles = {k: v for k, v in keywords.items() if k not in ("method", "n_models", "seed")}
        roles |= {"exclude": [x for x in data.columns if x not in others], "shapes": "linear"}
        notes = sv.fit_regression(data, **roles, quiet=True).notes
        left_out = tuple(note for note in notes if note.kind == "left out")
        if coded := [note.columns[0] for note in notes if note.kind == "codes"]:
            keywords["categorical"] = [*keywords.get("categorical", ()), *coded]
        if banded := {x.columns[0]: list(x.columns) for x in notes if x.kind == "bands"}:
            keywords["groups"] = banded
    dropped = {note.columns[0] for note in left_out}
    return keywords | {"predictors": [name for name in named if name not in dropped]}, left_out


def _was_fitted_on(regression: sv.Regression, data: pd.DataFrame) -> bool:
    """Whether these rows give the model's own coefficients."""
    try:
        again = regression.with_rows(data).refit(regression.p_values().index)
    except sv.DataError:
        return False
    own, refitted = regression.coefficients, again.coefficients
    return own.index.equals(refitted.index) and np.allclose(own, refitted, rtol=1e-4, atol=1e-7)
