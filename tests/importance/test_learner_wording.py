"""What a learner's result says does not contradict its numbers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import shapleyvic as sv


@pytest.fixture(scope="module")
def explained():
    rng = np.random.default_rng(1)
    cause, blur, noise = rng.normal(size=(3, 600))
    data = pd.DataFrame({"cause": cause, "echo": cause + 0.1 * blur, "y": cause + noise})
    model = Ridge(100).fit(data[:300][["cause", "echo"]], data.y[:300])
    return sv.explain(model, data[300:], outcome="y", quiet=True), data


def test_a_share_without_evidence_is_explained(explained):
    result, _ = explained
    echo = result.summary().loc["echo"]
    assert echo.verdict == "no evidence" and echo.ci_lower > 0
    assert "shares in the gain" in str(result) and "near-optimal" not in str(result)


def test_one_patient_needs_a_regression(explained):
    result, data = explained
    with pytest.raises(sv.DataError, match=r"not a learner's.*sv.counterfactuals.find"):
        sv.explain_patient(result, data.iloc[0])
