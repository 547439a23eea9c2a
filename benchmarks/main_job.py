"""The main job beside `sage-importance`, set up as the reference package sets it up."""

import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from functools import partial

import dask
import numpy as np
import pandas as pd

import shapleyvic as sv
from benchmarks.timing import measure, show
from shapleyvic.importance.game import GridGames

N_MODELS, N_TRAINING = 250, 4494
COMPILE = """
import time, shapleyvic as sv
rows = sv.examples.paper_cohort(500)
sv.analyze
times = []
for _ in range(2):
    start = time.perf_counter()
    sv.analyze(rows, "y", n_models=50, quiet=True)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""


def peer_values(model, rows):
    """All rows as background, cross entropy, batches of 512 and a threshold of 0.05."""
    import sage

    intercept, slopes = model.iloc[0], model.iloc[1:].to_numpy()
    x = rows.drop(columns="y").to_numpy()
    with warnings.catch_warnings(action="ignore"):  # it advises against so large a background
        imputer = sage.MarginalImputer(lambda z: 1 / (1 + np.exp(-intercept - z @ slopes)), x)
    estimator = sage.PermutationEstimator(imputer, "cross entropy", random_state=0)
    return estimator(x, rows.y.to_numpy(), batch_size=512, thresh=0.05, bar=False).values


def worst_error(values, exact):
    """The worst variable's error over each model's range, as a root mean square over models."""
    return np.sqrt((((values - exact) / np.ptp(exact, axis=1)[:, None]) ** 2).mean(axis=0)).max()


def against_the_peer(training, test):
    """The paper's job: its set of models, straight lines, and no confidence interval."""
    ensemble = sv.sample_models(training, "y", n_models=N_MODELS, epsilon=0.05, shapes="linear")
    table = pd.concat([ensemble.optimum.to_frame().T, ensemble.coefficients[:10]])
    some = sv.Ensemble.from_coefficients(table, training, "y")
    exact = sv.explain(some, test, tolerance=0, quiet=True).values.to_numpy()
    timings = {}
    for threads in (1, 2):
        with dask.config.set(num_workers=threads):
            timings[threads] = measure(
                lambda: sv.explain(ensemble, test, confidence=False, quiet=True), 15
            )
    # The peer stops at a threshold, so its time depends on the model. The ratio uses the quicker.
    models = {"the optimum": ensemble.optimum, "the first draw": ensemble.coefficients.iloc[0]}
    peers = {k: measure(lambda m=m: peer_values(m, test), 1, False) for k, m in models.items()}
    quickest = min(peer.cpu for peer in peers.values())
    rows = [
        {
            "explainer": f"sv.explain, {threads} thread(s)",
            "CPU s": timing.cpu,
            "times less CPU": f"{N_MODELS * quickest / timing.cpu:,.0f}",
            "error against exact": f"{worst_error(timing.value.values[:10], exact[1:]):.2%}",
            "error reported": f"{timing.value.error:.2%}",
        }
        for threads, timing in timings.items()
    ]
    rows += [
        {
            "explainer": f"sage-importance, {name} x {N_MODELS}",
            "CPU s": N_MODELS * peer.cpu,
            "error against exact": f"{worst_error(peer.value[None], exact[[at]]):.2%}",
        }
        for at, (name, peer) in enumerate(peers.items())
    ]
    show(f"{N_MODELS} models, 20 variables, {len(test):,} explanation rows", rows)


def parts(training, test):
    rows = []
    for n_models in (N_MODELS, 1000):
        ensemble = sv.sample_models(training, "y", n_models=n_models)
        calls = {
            "sample_models": lambda n=n_models: sv.sample_models(training, "y", n_models=n),
            "explain": lambda e=ensemble: sv.explain(e, test).summary(),
            "explain, published": lambda e=ensemble: sv.explain(
                e, test, method="published"
            ).summary(),
            "analyze": lambda n=n_models: sv.analyze(training, "y", explain_on=test, n_models=n),
        }
        for name, call in calls.items():
            walls = []
            for threads in (1, 2):
                with dask.config.set(num_workers=threads):
                    walls.append(measure(call, 9).wall)
            figures = {"1 thread s": walls[0], "2 threads s": walls[1], "gain": walls[0] / walls[1]}
            rows.append({"models": n_models, "call": name, **figures})
    show("Wall time of each part", rows)


def wide_ranges(training, test):
    names = list(training.columns[:12])
    table = sv.sample_models(training, "y", names, n_models=8).coefficients
    usual = sv.Ensemble.from_coefficients(table, training, "y", names)
    eta = usual.regression.linear_predictor(test)
    wide = sv.Ensemble.from_coefficients(table * 80 / np.ptp(eta), training, "y", names)
    outlier = test.assign(x0=np.append(1000, test.x0[1:]))
    cases = {
        "usual": (usual, test),
        "1,000-SD outlier": (usual, outlier),
        "span of 80": (wide, test),
    }
    times = {
        name: measure(lambda case=case: sv.explain(*case, tolerance=0, quiet=True)).cpu
        for name, case in cases.items()
    }
    rows = [{"case": k, "CPU s": t, "times usual": t / times["usual"]} for k, t in times.items()]
    show("Exact values: 8 models, 12 variables", rows)


def outcomes(rows, seed):
    """The paper's predictors under each kind of outcome, with the keywords that name it."""
    rng = np.random.default_rng(seed)
    signal = rows.drop(columns="y") @ sv.examples.PAPER_COEFFICIENTS
    latent = signal + rng.logistic(size=len(rows))
    event, censor = rng.exponential(np.exp(-signal)), rng.exponential(0.3, len(rows))

    def followed(until):
        return rows.assign(y=event < until, t=np.minimum(event, until)), {"time": "t"}

    graded = rows.assign(y=np.digitize(latent, [-1, 0.3, 1.3, 2.6]))
    return {
        "binary": (rows, {}),
        "binary, AUC criterion": (rows, {"criterion": "auc"}),
        "continuous": (rows.assign(y=latent), {}),
        "count": (rows.assign(y=rng.poisson(np.exp(signal / 3))), {"family": "count"}),
        "ordinal logit": (graded, {"family": "ordinal"}),
        "ordinal probit": (graded, {"family": "ordinal", "link": "probit"}),
        "four classes": (graded.assign(y=graded.y.clip(upper=3)), {"family": "nominal"}),
        "Cox, 15% events": followed(censor / 5),
        "Cox, 38% events": followed(censor),
    }


def families(training, test):
    held_out, rows = outcomes(test, 1), []
    for name, (table, roles) in outcomes(training, 0).items():
        options = {"explain_on": held_out[name][0], "n_models": N_MODELS, "quiet": True, **roles}
        timing = measure(lambda t=table, o=options: sv.analyze(t, "y", **o), 5)
        ratio = timing.cpu / rows[0]["CPU s"] if rows else 1.0
        error = f"{timing.value.error:.2%}"
        rows.append({"family": name, "CPU s": timing.cpu, "times binary": ratio, "error": error})
    show("sv.analyze by family, fitting and sampling included", rows)


def kernel_cost(training, test):
    """Split the time of a step into a part for each row and a fixed part, from two sizes."""
    ensemble = sv.sample_models(training, "y", n_models=N_MODELS, shapes="linear")
    steps = np.random.default_rng(0).random((N_MODELS, 1, 20)).argsort(axis=2)
    members = steps < np.arange(1, 21)[:, None]
    sizes, seconds = [len(test) // 4, len(test)], {"moments": [], "grid": []}
    for size in sizes:
        design = ensemble.regression.encoder.design(test[:size], [])
        game = GridGames(design, ensemble.params, exact=False)(ensemble.params)
        for name, each in {"moments": game, "grid": replace(game, moments=False)}.items():
            walk = partial(each.walk, slice(0, N_MODELS), members)
            seconds[name].append(measure(walk, 15).cpu / steps.size)
    lines = {name: np.polyfit(sizes, each, 1) * 1e9 for name, each in seconds.items()}
    rows = [{"kernel": k, "ns a row": line[0], "fixed ns": line[1]} for k, line in lines.items()]
    show("One step of the kernel: a coalition and its complement", rows)


def compilation():
    with tempfile.TemporaryDirectory() as empty:
        run = subprocess.run(
            [sys.executable, "-c", COMPILE],
            env={**os.environ, "NUMBA_CACHE_DIR": empty},
            capture_output=True,
            check=True,
        )
    show("Compilation, once for each installation", [{"wall s": float(run.stdout)}])


def main():
    warnings.simplefilter("ignore", sv.DataNote)
    cohort = sv.examples.paper_cohort()
    training, test = cohort[:N_TRAINING], cohort[N_TRAINING:]
    for part in (parts, wide_ranges, families, kernel_cost):
        part(training, test)
    compilation()
    if "--no-peer" not in sys.argv:
        against_the_peer(training, test)


if __name__ == "__main__":
    main()
