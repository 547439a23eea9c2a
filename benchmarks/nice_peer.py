"""NICEx on tables that benchmarks.counterfactuals writes. It runs in its own environment.

Arguments: the folder of tables, the classifier's name, and whether it is fitted on a "table" or an
"array". Each line of input asks for one round, so that the two tools can take turns.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from nice import NICE

from benchmarks.peer_models import classifier


def main(folder: Path, kind: str, fitted_on: str) -> None:
    train, patients = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "patients.csv")
    y = train.pop("y").to_numpy()
    levels = {name: pd.Index(train[name].unique()) for name in train.select_dtypes(object)}
    factors = [train.columns.get_loc(name) for name in levels]

    def encode(table: pd.DataFrame) -> np.ndarray:
        codes = {name: index.get_indexer(table[name]) for name, index in levels.items()}
        return (table.assign(**codes) if codes else table).to_numpy(float)

    def decode(rows: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(rows, columns=train.columns)
        labels = {name: index[table[name].astype(int)] for name, index in levels.items()}
        return table.assign(**labels) if labels else table

    takes_table = fitted_on == "table"
    model = classifier(kind, list(levels)).fit(train if takes_table else encode(train), y)

    def predict(rows: np.ndarray) -> np.ndarray:
        return model.predict_proba(decode(rows) if takes_table else rows)

    def explained(some: pd.DataFrame) -> pd.DataFrame:
        explainer = NICE(predict, encode(train), factors, y_train=y, optimization="proximity")
        return decode(np.vstack([explainer.explain(row[None]) for row in encode(some)]))

    explained(patients).to_csv(folder / "answers.csv", index=False)
    singles = [patients[i : i + 1] for i in range(len(patients))]
    for _ in sys.stdin:
        start = time.process_time()
        explained(patients)
        middle = time.process_time()
        for patient in singles:
            explained(patient)
        print(json.dumps([middle - start, time.process_time() - middle]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
