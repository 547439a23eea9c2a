"""Run every benchmark, or those named, each in a process of its own. Keep the machine quiet."""

import subprocess
import sys

ALL = [
    "main_job", "scale", "corners",
    "features", "workers", "selection", "fairness", "simulation", "counterfactuals",
    "classifiers", "readable_models", "series",
    "confidence", "files", "app", "survival", "shapes", "designs", "outcomes",
    "validation", "validation_truth", "interval_truth",
    "learners",
]  # fmt: skip

for name in sys.argv[1:] or ALL:
    print(f"\n===== {name} =====", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
