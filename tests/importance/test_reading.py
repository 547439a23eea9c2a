"""Shares among near repeats, and verdicts beside intervals that seem to contradict them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv
from shapleyvic.importance.cancelling import net_importance


def analyze(data, **keywords):
    return sv.analyze(data, "y", n_models=200, shapes="linear", quiet=True, **keywords)


@pytest.fixture(scope="module")
def twins():
    """Only the small difference of `left` and `right` matters much, and less than `cause`."""
    rng = np.random.default_rng(0)
    cause, left, gap, noise = rng.normal(size=(4, 2000))
    y = cause + 0.5 * gap + 0.5 * left + noise
    return pd.DataFrame({"cause": cause, "left": left, "right": left + 0.1 * gap, "y": y})


def test_near_repeats_have_together_the_share_of_their_group(twins):
    result = analyze(twins)
    table = result.summary()
    grouped = analyze(twins, groups={"both": ["left", "right"]}).summary()
    assert result.cancelling == [["left", "right"]]
    assert table.importance["right"] > table.importance["cause"] > 0 > table.importance["left"]
    assert list(table.index) == ["cause", "right", "left"]
    assert table.share["right"] == pytest.approx(grouped.share["both"], abs=0.01)
    assert table.share["cause"] == pytest.approx(2 / 3, abs=0.04)  # the true one
    assert "one another (Left and right)" in " ".join(result.legend({"left": "Left"}))
    assert "* Net of what cancels" in result.plot_bars().get_xlabel()


def test_four_equal_columns_are_one_set_though_no_two_coefficients_correlate_much():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal(size=(400, 1)) + 0.03 * rng.normal(size=(400, 4))).add_prefix(
        "x"
    )
    rows["cause"] = rng.normal(size=400)
    rows["y"] = rows.cause + rng.logistic(size=400) > 0
    result = sv.analyze(rows, "y", quiet=True)
    table = result.summary()
    assert result.cancelling == [["x0", "x1", "x2", "x3"]]
    assert table.share["cause"] == pytest.approx(table.importance["cause"] / table.importance.sum())


def test_the_published_method_and_a_mere_suppressor_keep_their_shares(twins):
    loose = twins.assign(right=twins.left + 6 * (twins.right - twins.left))
    loose["y"] += 2 * (loose.right - loose.left) + loose.left
    suppressed = analyze(loose)
    assert suppressed.summary().importance["left"] < 0
    for result in suppressed, analyze(twins, method="published"):
        helping = result.summary().importance.clip(lower=0)
        assert not result.cancelling and helping.is_monotonic_decreasing
        np.testing.assert_allclose(result.summary().share, helping / helping.sum())


def test_a_set_that_does_harm_takes_nothing_from_the_others():
    importance = pd.Series({"a": 3.0, "b": -4.0, "c": 6.0, "d": 2.0, "e": -4.0, "f": 1.0})
    net = net_importance(importance, [["a", "b"], ["c", "d", "e"]])
    assert net.clip(lower=0).tolist() == [0, 0, 3, 1, 0, 1]


@pytest.mark.parametrize(
    ("p_value", "ci_lower", "phrase"),
    [(0.01, -0.1, "important, yet"), (0.2, 0.0, "extended to 0"), (0.01, 0.1, None)],
)
def test_the_legend_reads_a_verdict_beside_its_interval(twins, p_value, ci_lower, phrase):
    evidence = pd.DataFrame({"p_value": p_value, "ci_lower": ci_lower, "ci_upper": 2.0}, ["cause"])
    text = str(replace(analyze(twins[["cause", "y"]]), evidence=evidence))
    found = [each for each in ("important, yet", "extended to 0") if each in text]
    assert found == ([phrase] if phrase else [])
