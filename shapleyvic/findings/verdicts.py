"""From pooled importance and the rows' evidence to each variable's share and verdict."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from shapleyvic.findings.protocol import ALPHA

IMPORTANT, MASKED, MINOR, NO_EVIDENCE = "important", "masked", "minor", "no evidence"
UNKNOWN = "not significant"  # shown where the rest of the verdict cannot be known
MEANINGS = {
    IMPORTANT: "helps in nearly all the near-optimal models",
    MASKED: "adds to the model (p < 0.05), but related variables hide it",
    MINOR: "adds to the model (p < 0.05), but some good models gain nothing from it",
    NO_EVIDENCE: "these rows do not show that it helps, though it may",
}
# A learner's verdict rests on its test, and it may be a single model.
LEARNER_MEANINGS = MEANINGS | {
    IMPORTANT: "improves the predictions beyond chance, given the other variables",
    MASKED: "adds to the model (p < 0.05), but related variables or overfitting hide it",
}
# An unrelated variable's unique part is about its share, so twice that is no accident of rounding.
_MASKING_RATIO = 2


def verdict_texts(summary: pd.DataFrame, borderline: Collection[str]) -> pd.Series:
    """Each variable's verdict for display, with a question mark if it is borderline."""
    texts = summary["verdict"].fillna(UNKNOWN)
    return texts.mask(summary.index.isin(borderline), texts + "?")


def share_texts(summary: pd.DataFrame) -> pd.Series:
    """Each variable's share for display. Only one that has none shows as 0%."""
    share = summary["share"]
    return share.map("{:.0%}".format).mask((share > 0) & (share <= 0.005), "<1%")


def shares(importance: pd.Series) -> pd.Series:
    """Each variable's part of all the importance above zero.

    Negative values count as 0. In the total they could cancel the rest, and blow up every share.
    """
    helping = importance.to_numpy(float).clip(0)
    return pd.Series(helping / (np.nansum(helping) or 1), importance.index, name=importance.name)


def q_values(p_values: pd.Series) -> pd.Series:
    """Benjamini and Hochberg's (1995) adjustment, over the p-values that are known."""
    known = p_values.dropna().sort_values(ascending=False)
    adjusted = known * len(known) / np.arange(len(known), 0, -1)
    return adjusted.cummin().reindex(p_values.index)


def verdicts(table: pd.DataFrame, optimum_share: pd.Series) -> pd.Series:
    """Each row's verdict; missing where it turns on a `p_value` or `unique` that is unknown.

    Pooling lowers every weak variable's share, whether or not another hides it. So a masked one
    must also have too small a share in the best model, if `optimum_share` is known.
    """
    credited = np.fmax(table["share"], optimum_share)
    verdict = pd.Series(np.nan, table.index, dtype=str)
    verdict[table["p_value"] >= ALPHA] = NO_EVIDENCE
    has_effect = table["p_value"] < ALPHA
    verdict[has_effect & (table["unique"] <= _MASKING_RATIO * credited)] = MINOR
    verdict[has_effect & (table["unique"] > _MASKING_RATIO * credited)] = MASKED
    verdict[table["significant"]] = IMPORTANT
    return verdict
