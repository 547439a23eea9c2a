"""Reading tables beside pandas, and saving and loading a result."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import shapleyvic as sv
from benchmarks.timing import PUBLIC_DATA, measure, show

ROUNDS = 5


def cohort(n_rows: int) -> pd.DataFrame:
    """The paper-size cohort's 21 columns, with two of text and some holes."""
    rng = np.random.default_rng(1)
    table = sv.examples.paper_cohort(n_rows).round(3)
    return table.astype({f"x{column}": int for column in range(6, 20)}).assign(
        x0=table["x0"].mask(rng.random(n_rows) < 0.1),
        ward=rng.choice(["surgery", "medicine", "intensive care"], n_rows),
        sex=rng.choice(["female", "male"], n_rows),
    )


def other_shapes(n_rows: int) -> dict[str, pd.DataFrame]:
    """Tables whose cost lies elsewhere than the cohort's: in columns, text, dates or holes."""
    rng, table = np.random.default_rng(2), cohort(n_rows)
    words = ["pain", "chest", "fever", "cough,", "mild", "severe", "left", "right"]
    admitted = pd.Timestamp("2010") + pd.to_timedelta(rng.integers(3 * 10**8, size=n_rows), "s")
    few = table[["x1", "y"]].assign(patient=[f"P{number:07}" for number in range(n_rows)])
    wide = pd.DataFrame(rng.normal(size=(n_rows // 40, 1000))).round(4).add_prefix("gene ")
    return {
        "1,000 columns": wide,
        "quoted text": few.assign(note=list(map(" ".join, rng.choice(words, (n_rows, 6))))),
        "dates": few.assign(admitted=admitted, seen=admitted.strftime("%d/%m/%Y")),
        "30% missing": table.mask(rng.random(table.shape) < 0.3),
    }


def repeated(table: pd.DataFrame, path: Path, index: bool) -> None:
    """Write as many rows, but one tenth of them ten times over, which is quicker."""
    header, _, rows = table[: len(table) // 10].to_csv(index=index).partition("\n")
    path.write_text(f"{header}\n{rows * 10}")


def compare(name: str, path: Path, peer) -> dict:
    """Time both readers. pandas is told the separator and decimal mark; `read_table` is not."""
    # Taking turns, so that other work on the machine slows both alike.
    calls = partial(sv.read_table, path), partial(peer, path)
    rounds = [[measure(call, 1) for call in calls] for _ in range(ROUNDS)]
    ours, theirs = (min(runs, key=lambda run: run.wall) for runs in zip(*rounds, strict=True))
    numbers = theirs.value.select_dtypes("number")
    gaps = ours.value[numbers.columns].fillna(0) - numbers.fillna(0)
    return {
        "file": name,
        "rows": len(ours.value),
        "read_table (s)": round(ours.wall, 3),
        "pandas (s)": round(theirs.wall, 3),
        "times as fast": round(theirs.wall / ours.wall, 2),
        "in CPU time": round(theirs.cpu / ours.cpu, 2),
        "largest difference": gaps.abs().max(axis=None),
    }


def reading(folder: Path) -> None:
    """Seconds to read each format."""
    european = {"sep": ";", "decimal": ","}
    arrow = partial(pd.read_csv, engine="pyarrow")
    cases = [
        ("CSV", 1_000, "csv", pd.DataFrame.to_csv, pd.read_csv),
        ("CSV", 200_000, "csv", pd.DataFrame.to_csv, pd.read_csv),
        ("CSV", 1_000_000, "csv", repeated, pd.read_csv),
        ("CSV (pandas on Arrow)", 200_000, "csv", pd.DataFrame.to_csv, arrow),
        (
            "CSV, decimal commas",
            100_000,
            "csv",
            partial(pd.DataFrame.to_csv, **european),
            partial(pd.read_csv, **european),
        ),
        ("Excel", 5_000, "xlsx", pd.DataFrame.to_excel, partial(pd.read_excel, engine="calamine")),
        ("Parquet", 200_000, "parquet", pd.DataFrame.to_parquet, pd.read_parquet),
        (
            "Stata",
            50_000,
            "dta",
            lambda t, p, index: t.to_stata(p, write_index=index),
            pd.read_stata,
        ),
    ]
    rows = []
    for name, n_rows, suffix, write, peer in cases:
        write(cohort(n_rows), folder / f"table.{suffix}", index=False)
        rows.append(compare(name, folder / f"table.{suffix}", peer))
    for name, table in other_shapes(200_000).items():
        table.to_csv(folder / "table.csv", index=False)
        rows.append(compare(f"CSV, {name}", folder / "table.csv", pd.read_csv))
    for name in ("support2.csv.gz", "brfss_2020_heart.csv.gz"):
        if (PUBLIC_DATA / name).exists():
            rows.append(compare(name, PUBLIC_DATA / name, pd.read_csv))
    show(f"Reading a table beside pandas {pd.__version__}, best wall time of {ROUNDS}", rows)


def keeping(folder: Path) -> None:
    """CPU seconds to save and load 1,000 models, and the size of the file."""
    result, rows = sv.analyze(cohort(7490), "y", quiet=True), []
    for include_rows in (False, True):
        saved = measure(partial(result.save, folder / "run.svic", include_rows))
        loaded = measure(partial(sv.load, saved.value))
        rows.append(
            {
                "patient rows": include_rows,
                "save (s)": saved.cpu,
                "load (s)": loaded.cpu,
                "MB": saved.value.stat().st_size / 1e6,
                "identical": loaded.value.summary().equals(result.summary()),
            }
        )
    show("Saving and loading a result, CPU seconds", rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        reading(Path(folder))
        keeping(Path(folder))


if __name__ == "__main__":
    main()
