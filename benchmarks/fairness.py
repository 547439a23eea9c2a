"""Metrics, comparisons and fairness gaps beside scikit-learn, lifelines and fairlearn.

With the argument `compare`, only `sv.compare` is timed.
"""

import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd
from fairlearn import metrics as fairlearn
from sklearn import metrics as sklearn

import shapleyvic as sv
from benchmarks.timing import PUBLIC_DATA, Timing, measure, show
from shapleyvic import metrics
from shapleyvic.data.sample import Sample

LOOPED_MODELS = 10  # The peers' loops are timed on this many models, and scaled up.
RATES = {"tpr": fairlearn.true_positive_rate, "fpr": fairlearn.false_positive_rate}


def row(task: str, peer: str, ours: Timing, theirs: Timing, scale: float = 1) -> dict[str, Any]:
    """Both calls return the same figures, of which the peer may give only the first."""
    found, expected = (np.ravel(timing.value) for timing in (ours, theirs))
    return {
        "task": task,
        "ours (CPU s)": ours.cpu,
        "peer": peer,
        "peer (CPU s)": theirs.cpu * scale,
        "times faster": theirs.cpu * scale / ours.cpu,
        "largest difference": np.abs(found[: len(expected)] - expected).max(),
    }


def ensemble_gaps(ensemble: sv.Ensemble, test: pd.DataFrame, sensitive: list[str]) -> list[Any]:
    """The peer is handed each model's calls; ours predicts, and with a rule finds thresholds."""
    risks, y = (
        ensemble.predict(test).iloc[:, :LOOPED_MODELS],
        test[ensemble.regression.outcome.name],
    )
    rows = []
    for kind, threshold in (("one", float(y.mean())), ("own", "youden")):
        ours = measure(lambda t=threshold: sv.fairness.gaps(ensemble, test, sensitive, threshold=t))
        calls = (risks >= ours.value.threshold.iloc[:LOOPED_MODELS]).astype(int)

        def loop(calls: pd.DataFrame = calls) -> list[float]:
            common = {"metrics": RATES, "y_true": y, "sensitive_features": test[sensitive]}
            return [
                fairlearn.MetricFrame(y_pred=calls[m], **common).difference().max() for m in calls
            ]

        task = f"gaps of {len(ensemble):,} models, {kind} threshold"
        ours = Timing(ours.cpu, ours.wall, ours.value.equalized_odds)
        theirs = measure(loop, repeats=1, warm_up=False)
        rows.append(row(task, "MetricFrame loop", ours, theirs, len(ensemble) / LOOPED_MODELS))
    return rows


def one_model(model: sv.Regression, test: pd.DataFrame, sensitive: list[str]) -> list[Any]:
    """Ours adds intervals; the peers give point estimates alone."""
    y, risks = test[model.outcome.name], model.predict(test)
    threshold = float(y.mean())
    calls = (risks >= threshold).astype(int)
    rates = {**RATES, "ppv": sklearn.precision_score, "selection_rate": fairlearn.selection_rate}

    def metric_frames() -> list[float]:
        common = {"y_true": y, "sensitive_features": test[sensitive]}
        frames = [
            fairlearn.MetricFrame(metrics={"auc": sklearn.roc_auc_score}, y_pred=risks, **common),
            fairlearn.MetricFrame(metrics=rates, y_pred=calls, **common),
        ]
        return [gap for frame in frames for gap in frame.difference()]

    audit = measure(
        lambda: sv.fairness.audit(model, test, sensitive, threshold=threshold).gaps.gap[-6:]
    )
    return [row("audit", "MetricFrame", audit, measure(metric_frames, repeats=1))]


def compared(model: sv.Regression, test: pd.DataFrame) -> dict[str, Any]:
    y, risks = test[model.outcome.name], model.predict(test)
    threshold = float(y.mean())
    calls = (risks >= threshold).astype(int)

    def scores() -> list[float]:
        return [
            sklearn.roc_auc_score(y, risks),
            sklearn.brier_score_loss(y, risks),
            sklearn.recall_score(y, calls),
            sklearn.recall_score(y, calls, pos_label=0),
            sklearn.precision_score(y, calls),
            sklearn.precision_score(y, calls, pos_label=0),
            sklearn.accuracy_score(y, calls),
            sklearn.cohen_kappa_score(y, calls),
        ]

    names = ["auc", "brier", "sensitivity", "specificity", "ppv", "npv", "accuracy", "kappa"]
    ours = measure(lambda: sv.compare(model, test, threshold=threshold).summary()[names], 11)
    return row("compare", "scikit-learn metrics", ours, measure(scores, 11))


def array_metrics() -> list[Any]:
    from lifelines.utils import concordance_index

    rng = np.random.default_rng(0)
    y = rng.random(4500) < 0.15
    scores = rng.normal(size=(1000, len(y))) + y
    risk = rng.normal(size=40_000)
    time, event = np.ceil(100 * rng.exponential(np.exp(-risk))), rng.random(len(risk)) < 0.6
    return [
        row(
            "AUC of 1,000 models, 4,500 rows",
            "scikit-learn loop",
            measure(lambda: metrics.auc(y, scores)),
            measure(lambda: [sklearn.roc_auc_score(y, model) for model in scores[:50]]),
            scale=20,
        ),
        row(
            "concordance, 40,000 rows",
            "lifelines",
            measure(lambda: metrics.concordance(event, risk, time=time).value),
            measure(lambda: concordance_index(time, -risk, event), repeats=1, warm_up=False),
        ),
    ]


def held_out_gain(
    name: str, table: pd.DataFrame, outcome: str, sensitive: list[str], allow_reversal: bool
) -> Any:
    """Means over 10 random splits of the gap that the search promises, and delivers."""
    figures = []
    for seed in range(10):
        parts = Sample.of(table[outcome].to_numpy()).folds(4, seed)
        ensemble = sv.sample_models(table.iloc[np.union1d(*parts[:2])], outcome, seed=seed)
        found = sv.fairness.search(
            ensemble, *(table.iloc[p] for p in parts[2:]), sensitive, allow_reversal=allow_reversal
        )
        test = found.summary()
        figures.append(
            {
                "optimum, test": test.optimum["equalized_odds"],
                "fairest, validation": found.models.equalized_odds[found.chosen],
                "fairest, test": test.fairest["equalized_odds"],
                "change in AUC": test.change["auc"],
            }
        )
    return {
        "table": name,
        "sensitive": ", ".join(sensitive),
        "allow_reversal": allow_reversal,
        **pd.DataFrame(figures).mean(),
    }


def comparing() -> None:
    """`sv.compare` alone. It predicts too, while the peer is handed the risks."""
    tables = {
        "NHEFS": (sv.examples.nhefs(), "death"),
        "Paper-size": (sv.examples.paper_cohort(), "y"),
    }
    if (PUBLIC_DATA / "gusto.csv.gz").exists():
        tables["GUSTO-I"] = gusto(), "day30"
    rows = []
    for name, (table, outcome) in tables.items():
        train, test = table.iloc[: len(table) * 3 // 5], table.iloc[len(table) * 3 // 5 :]
        model = sv.sample_models(train, outcome, n_models=20).regression
        rows.append({"table": name, "test rows": len(test), **compared(model, test)})
    show("`compare` beside scikit-learn's metrics", rows)


def gusto() -> pd.DataFrame:
    columns = ["day30", "age", "sex", "Killip", "sysbp", "pulse", "miloc", "dia", "weight"]
    return pd.read_csv(PUBLIC_DATA / "gusto.csv.gz")[columns].sample(frac=1, random_state=0)


def main() -> None:
    show("Metrics", array_metrics())
    cohort = sv.examples.paper_cohort()
    tables = [("Paper-size cohort", cohort, "y", ["x7", "x8"])]
    if (PUBLIC_DATA / "gusto.csv.gz").exists():
        tables.append(("GUSTO-I", gusto(), "day30", ["sex", "dia"]))
    for name, table, outcome, sensitive in tables:
        train, test = table.iloc[: len(table) * 3 // 5], table.iloc[len(table) * 3 // 5 :]
        ensemble = sv.sample_models(train, outcome)
        rows = ensemble_gaps(ensemble, test, sensitive)
        rows += one_model(ensemble.regression, test, sensitive)
        show(f"{name}: {len(train):,} training and {len(test):,} test rows", rows)
    gains = [("NHEFS", sv.examples.nhefs(), "death", ["sex"])]
    if (PUBLIC_DATA / "compas.csv").exists():
        compas = pd.read_csv(PUBLIC_DATA / "compas.csv").drop(columns="train_test")
        gains.append(("COMPAS", compas, "y", ["race", "gender"]))
    rows = [held_out_gain(*each, allowed) for each in gains for allowed in (False, True)]
    show("The fairest model's equalized odds gap", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sv.DataNote)
    comparing()
    if sys.argv[1:] != ["compare"]:
        main()
