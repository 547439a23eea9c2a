"""Example tables that need no download."""

from importlib.resources import files

import numpy as np
import pandas as pd

_NHEFS_MISSING_CODES = {"hbp": 2, "diabetes": 2, "alcoholfreq": 5}
_NHEFS_LABELS = {
    "sex": {0: "male", 1: "female"},
    "race": {0: "white", 1: "black or other"},
    "education": {
        1: "8th grade or less",
        2: "some high school",
        3: "high school",
        4: "some college",
        5: "college or more",
    },
    "alcoholfreq": {
        0: "almost daily",
        1: "2-3 times a week",
        2: "1-4 times a month",
        3: "under 12 times a year",
        4: "none last year",
    },
    "exercise": {0: "much", 1: "moderate", 2: "little or none"},
    "active": {0: "very active", 1: "moderately active", 2: "inactive"},
}

PAPER_COEFFICIENTS = pd.Series(
    [-0.5, -0.25, 0.15, 0, 0, 0, 1.7, -1.1, 0.7, -0.6, 0.5, 0.45, 0.35] + [0] * 7,
    index=[f"x{column}" for column in range(20)],
)


def nhefs() -> pd.DataFrame:
    """1,629 smokers from the NHANES I follow-up study: baseline variables, and `death` by 1992.

    The data are the US CDC's, as prepared by Hernán and Robins. They may be used for statistical
    reporting and analysis only; `nhefs.NOTICE`, beside this module, has the credit and terms.

    Example:
        >>> sv.examples.nhefs().shape
        (1629, 20)
    """
    with files("shapleyvic.data").joinpath("nhefs.csv").open("rb") as file:
        table = pd.read_csv(file, dtype=float)
    table = table.replace(_NHEFS_MISSING_CODES, np.nan)
    for column, labels in _NHEFS_LABELS.items():
        table[column] = pd.Categorical(table[column].map(labels), list(labels.values()))
    return table.astype({"death": int})


def paper_cohort(n_rows: int = 7490, seed: int = 0) -> pd.DataFrame:
    """A generated stand-in for the cohort of Ning et al. (2024): `x0` to `x19`, and `y`.

    Six numbers and fourteen flags, correlated in five clusters, with about 15% events. The true
    effects are `PAPER_COEFFICIENTS`. The paper trains on 4,494 rows and explains on 2,996.

    Example:
        >>> sv.examples.paper_cohort(500).shape
        (500, 21)
    """
    rng = np.random.default_rng(seed)
    clusters = rng.standard_normal((n_rows, 5))[:, np.arange(20) % 5]
    x = np.sqrt(0.3) * clusters + np.sqrt(0.7) * rng.standard_normal((n_rows, 20))
    for column, share in enumerate(np.resize([0.3, 0.5, 0.4, 0.25], 14), start=6):
        x[:, column] = x[:, column] > np.quantile(x[:, column], 1 - share)
    risk = 1 / (1 + np.exp(2.85 - x @ PAPER_COEFFICIENTS.to_numpy()))
    table = pd.DataFrame(x, columns=PAPER_COEFFICIENTS.index)
    return table.assign(y=(rng.random(n_rows) < risk).astype(int))


def wearers(n_people: int = 200, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Generated people (`person`, `age`, `sex`, `weight`, `ill`) and their watches' `pulse`.

    Risk rises with age, with weight, and with a pulse that jumps about instead of drifting. Only
    the order of the readings shows that: everyone's have the same mean and SD. A reading comes
    each minute for 5 to 8 hours, but some are lost, and half an hour is spent off the wrist.

    Returns:
        The table of people, and the long table of `person`, `time` and `pulse`.

    Example:
        >>> people, readings = sv.examples.wearers(20)
    """
    from scipy.signal import lfilter

    rng = np.random.default_rng(seed)
    age, weight, jumpiness = rng.standard_normal((3, n_people))
    ill = 0.7 * age + 0.7 * weight + 1.5 * jumpiness + rng.logistic(size=n_people) > 0.7
    people = {
        "person": np.arange(1, n_people + 1),
        "age": np.rint(60 + 10 * age),
        "sex": rng.choice(["female", "male"], n_people),
        "weight": np.rint(80 + 12 * weight),
        "ill": ill.astype(int),
    }
    watches = []
    for person, memory in enumerate(np.tanh(1 - 0.4 * jumpiness), start=1):
        minutes = np.arange(rng.integers(300, 480))
        drift = lfilter([1], [1, -memory], rng.standard_normal(len(minutes)))
        pulse = np.empty(len(minutes))
        pulse[drift.argsort()] = np.sort(rng.normal(70, 8, len(minutes)).round())
        taken_off = rng.integers(250)
        pulse[taken_off : taken_off + 30] = 0
        times = np.datetime64("2025-03-01T08:00:00") + 60 * minutes
        watch = pd.DataFrame({"person": person, "time": times, "pulse": pulse})
        watches.append(watch[rng.random(len(minutes)) > 0.03])
    return pd.DataFrame(people), pd.concat(watches, ignore_index=True)
