"""The stopwatch and the table that every benchmark shares."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Timing:
    """Median seconds of a call, and what its last run returned."""

    cpu: float
    wall: float
    value: Any


def measure(call: Callable[[], Any], repeats: int = 3, warm_up: bool = True) -> Timing:
    """Time a call; the warm-up run keeps imports and compilation out of the figure."""
    cpu, wall = [], []
    # Idle BLAS threads spin, which would double a peer's CPU time and flatter every ratio.
    with threadpool_limits(1, "blas"):
        time.sleep(0.2)  # for those that earlier work has left spinning
        if warm_up:
            call()
        for _ in range(repeats):
            cpu_start, wall_start = time.process_time(), time.perf_counter()
            value = call()
            cpu.append(time.process_time() - cpu_start)
            wall.append(time.perf_counter() - wall_start)
    return Timing(statistics.median(cpu), statistics.median(wall), value)


def show(title: str, rows: list[dict[str, Any]]) -> None:
    """Print one benchmark's rows as a Markdown table."""
    table = pd.DataFrame(rows)
    columns = []
    for name, column in table.items():
        cells = [str(name), *map(_cell, column)]
        width, is_number = max(3, *map(len, cells)), column.dtype.kind in "iuf"
        cells.insert(1, "-" * (width - 1) + (":" if is_number else "-"))
        columns.append([cell.rjust(width) if is_number else cell.ljust(width) for cell in cells])
    lines = [f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True)]
    print("", title, "", *lines, sep="\n", flush=True)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
