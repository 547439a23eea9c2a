"""The in-memory database that questions read, and the limits on reading it."""

import sqlite3
import time
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import pandas as pd

from shapleyvic.app.plan import Plan
from shapleyvic.errors import DataError

SCHEMA = """\
CREATE TABLE variables (variable TEXT, kind TEXT, minimum REAL, maximum REAL, levels TEXT);
-- kind is 'number' or 'category'
CREATE TABLE importances (disease TEXT, rank INTEGER, variable TEXT, importance REAL, lower REAL,
  upper REAL, significant TEXT);
-- rank 1 is the most important; significant is 'yes' or 'no'
CREATE TABLE patient (variable TEXT, value, rule TEXT, low REAL, high REAL);
-- rule is 'free', 'either', 'fixed', 'up' or 'down'; low and high are the user's limits"""
MOST_ROWS = 1000
MOST_SECONDS = 0.5
_MOST_BYTES = 20_000
_TABLES = ("variables", "importances", "patient")
_FUNCTIONS = frozenset(
    {"abs", "avg", "coalesce", "count", "dense_rank", "group_concat", "ifnull", "iif", "instr",
     "length", "like", "lower", "max", "min", "nullif", "rank", "round", "row_number", "substr",
     "sum", "total", "trim", "typeof", "upper"}
)  # fmt: skip


def select(
    plan: Plan, summaries: Mapping[str, pd.DataFrame], sql: str, parameters: tuple[Any, ...] = ()
) -> pd.DataFrame:
    """Answer one SELECT, which may be hostile, from the form and each disease's summary."""
    tables_read = set()

    def authorize(operation: int, table: str | None, function: str | None, *_: object) -> int:
        if operation == sqlite3.SQLITE_READ and table in _TABLES:
            tables_read.add(table)
            return sqlite3.SQLITE_OK
        known = operation == sqlite3.SQLITE_FUNCTION and function in _FUNCTIONS
        allowed = known or operation == sqlite3.SQLITE_SELECT
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    with closing(_build(plan, summaries)) as database:
        database.set_authorizer(authorize)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MOST_BYTES)
        database.setlimit(sqlite3.SQLITE_LIMIT_COLUMN, 30)
        deadline = time.monotonic() + MOST_SECONDS
        database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            cursor = database.execute(sql, parameters)
            rows = cursor.fetchmany(MOST_ROWS + 1)
        except (sqlite3.Error, ValueError) as error:
            why = "it took too long" if time.monotonic() > deadline else error
            raise DataError(f"The query was refused: {why}.") from None
        if not tables_read:
            raise DataError("The query was refused: it reads none of the tables.")
        if len(rows) > MOST_ROWS:
            raise DataError(f"The query was refused: it gives more than {MOST_ROWS:,} rows.")
        return pd.DataFrame(rows, columns=[about[0] for about in cursor.description], dtype=object)


def _build(plan: Plan, summaries: Mapping[str, pd.DataFrame]) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", isolation_level=None)
    # A large sort would otherwise spill to a temporary file.
    database.executescript(f"PRAGMA temp_store = MEMORY;\n{SCHEMA}")
    for name, variable in plan.variables.items():
        entry, levels = plan.entry(name), variable.levels
        kind, labels = ("number", None) if levels is None else ("category", ", ".join(levels))
        about = (name, kind, variable.minimum, variable.maximum, labels)
        database.execute("INSERT INTO variables VALUES (?, ?, ?, ?, ?)", about)
        line = (name, entry.value, entry.rule, entry.low, entry.high)
        database.execute("INSERT INTO patient VALUES (?, ?, ?, ?, ?)", line)
    database.executemany(
        "INSERT INTO importances VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (
                disease,
                rank,
                r.Index,
                r.importance,
                r.lower,
                r.upper,
                "yes" if r.significant else "no",
            )
            for disease, summary in summaries.items()
            for rank, r in enumerate(summary.itertuples(), start=1)
        ],
    )
    return database
