"""The imputer against EM written out row by row."""

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv
from shapleyvic.data.missing import learn_imputer


def conditional(row, mean, covariance):
    """A row with its expectations filled in, and their covariance."""
    gone = np.isnan(row)
    slopes = np.linalg.solve(covariance[np.ix_(~gone, ~gone)], covariance[~gone])
    filled = np.where(gone, mean + (row - mean)[~gone] @ slopes, row)
    return filled, covariance - covariance[:, ~gone] @ slopes


def raw_covariance(imputer):
    return imputer.covariance * np.outer(imputer.scale, imputer.scale)


@pytest.mark.parametrize("seed", range(3))
def test_common_and_rare_patterns_give_the_limit_of_plain_em(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 5)) + rng.normal(size=(150, 1)) + np.arange(5)
    x[:40, :2] = x[40:60, 4] = x[rng.random(x.shape) < 0.06] = np.nan
    weights = rng.uniform(0.1, 2, size=150)
    imputer, total = learn_imputer(x, weights), weights.sum()
    start = np.ma.average(np.ma.masked_invalid(x), 0, weights).data
    z, mean, covariance, change = (x - start) / imputer.scale, np.zeros(5), np.eye(5), 1
    share = np.append(weights, weights / total) / (total + 1)  # with the prior's one row
    while change >= 1e-8:
        rows = [conditional(row, mean, covariance) for row in z]
        filled, spreads = map(np.array, zip(*rows, strict=True))
        filled = np.vstack([filled, np.nan_to_num(z)])
        mean, before = share @ filled, covariance
        covariance = np.cov(filled.T, aweights=share, ddof=0) + np.eye(5) * 0.5 / (total + 1)
        covariance += np.tensordot(share[:150], spreads, 1)
        change = np.abs(covariance - before).max()
    np.testing.assert_allclose(imputer.covariance, covariance, atol=2e-5)
    np.testing.assert_allclose(imputer.mean, start + mean * imputer.scale, atol=2e-5)
    expected = [conditional(row, imputer.mean, raw_covariance(imputer))[0] for row in x]
    imputer.fill(x)
    np.testing.assert_allclose(x, expected, atol=1e-10)


def test_draws_have_the_conditional_mean_and_covariance():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5))
    imputer, row = learn_imputer(x, np.ones(200)), np.array([np.nan, 1, np.nan, np.nan, -2])
    mean, covariance = conditional(row, imputer.mean, raw_covariance(imputer))
    imputer.fill(drawn := np.tile(row, (100_000, 1)), rng)
    np.testing.assert_allclose(drawn.mean(axis=0), mean, atol=0.02)
    np.testing.assert_allclose(np.cov(drawn.T), covariance, atol=0.02 * covariance.max())


def test_a_level_in_which_a_column_was_never_measured_is_settled_by_the_priors():
    """With one incomplete column that is a ridge regression, towards which EM hardly moves."""
    rng, count = np.random.default_rng(0), 20_000
    level = rng.random(count) < 0.3
    age = rng.normal(size=count) + 2 * level
    x = np.column_stack([level, age, np.where(level, np.nan, age + rng.normal(size=count))])
    mean, scale = np.nanmean(x, axis=0), np.nanstd(x, axis=0)
    rows = np.column_stack([np.ones(count), np.nan_to_num((x - mean) / scale)])
    products = (rows.T * (~level + 1 / count)) @ rows + np.diag([0, 0.5, 0.5, 0])
    expected = rows[:, :3] @ np.linalg.solve(products[:3, :3], products[:3, 3])
    learn_imputer(x, np.ones(count)).fill(x)
    np.testing.assert_allclose(x[level, 2], expected[level] * scale[2] + mean[2], atol=1e-6)


def test_a_rule_among_the_recorded_rows_is_not_kept_at_any_price():
    """Two flags never meet where a rare third is recorded, and often do elsewhere."""
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 10_000, p=[0.5, 0.499, 0.001])
    x = np.column_stack([kind == 0, kind == 1, kind == 2]).astype(float)
    x[:5], x[5:10, :2] = [1, 1, np.nan], np.nan
    learn_imputer(x, np.ones(len(x))).fill(x)
    assert np.abs(x).max() <= 1 and x.min() > -0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_mostly_missing_column_reaches_the_maximum_that_plain_em_stops_short_of(seed):
    """With one incomplete column, that is its regression in the complete rows (Anderson 1957)."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(20_000, 3)) + rng.normal(size=(20_000, 1))
    seen = x[:, 0] > np.quantile(x[:, 0], 0.8)
    known = np.column_stack([np.ones(len(x)), x[:, :2]])
    expected = known @ np.linalg.lstsq(known[seen], x[seen, 2])[0]
    x[~seen, 2] = np.nan
    learn_imputer(x, np.ones(len(x))).fill(x)
    np.testing.assert_allclose(x[~seen, 2], expected[~seen], atol=0.02)


@pytest.mark.parametrize("count", [150, 3000])
def test_a_total_of_incomplete_items_is_a_repeat_and_a_near_total_is_not(count):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.normal(size=(count, 12)) + rng.normal(size=(count, 1)) / 2)
    table = items.mask(rng.random(items.shape) < 0.07).add_prefix("item")
    table["y"] = items[0] + rng.normal(size=count)
    for noise, n_kept in [(0, 12), (0.1, 13)]:
        table["total"] = items.sum(axis=1) + rng.normal(0, noise, count)
        assert len(sv.fit_regression(table, "y", quiet=True).encoder.valued) == n_kept


def test_multiple_imputation_hands_no_effect_to_a_near_repeat():
    rng, count = np.random.default_rng(0), 20_000
    before = rng.normal(size=count)
    after = before + rng.normal(0, 0.1, count)
    table = pd.DataFrame({"before": before, "after": after, "y": rng.normal(after - before, 0.1)})
    table.loc[: count // 2, "after"] = np.nan
    fitted = sv.fit_regression(table, "y", missing="multiple", shapes="linear", quiet=True)
    np.testing.assert_allclose(fitted.summary()["coefficient"], [-1, 1], atol=0.03)


@pytest.mark.parametrize(("share", "n_left_out"), [(0.03, 1), (0.45, 0)])
def test_a_repeat_stays_if_it_is_the_only_record_of_many_rows(share, n_left_out):
    rng, count = np.random.default_rng(0), 3000
    kg, place = rng.normal(80, 12, count), rng.random(count)
    kind = pd.Series(rng.choice(["never", "light", "heavy"], count, p=[0.6, 0.2, 0.2]))
    weighed = {
        "kg": np.where(place > share, kg.round(1), np.nan),
        "lb": np.where(place < 1 - share, (kg * 2.2046).round(1), np.nan),
    }
    asked = {"kind": kind.mask(place < share), "smoker": kind != "never"}
    for columns, truth in [(weighed, kg / 12), (asked, 2.0 * asked["smoker"])]:
        table = pd.DataFrame(columns).assign(y=rng.normal(truth))
        fitted = sv.fit_regression(table, "y", shapes="linear", quiet=True)
        assert len(fitted.encoder.valued) == 2 - n_left_out
        assert np.var(fitted.predict(table) - truth) < 0.05


@pytest.mark.parametrize("missing", ["fill", "multiple"])
def test_a_rare_reference_level_keeps_its_effect(missing):
    rng, count = np.random.default_rng(0), 20_000
    ward = pd.Series(rng.choice(list("abc"), count, p=[0.005, 0.5, 0.495]))
    test = pd.Series(rng.normal(5.0 * (ward == "a")))
    table = pd.DataFrame({"test": test, "y": rng.normal(test + 3 * (ward == "a"))})
    table["test"], ward = (x.mask(rng.random(count) < 0.3) for x in (test, ward))
    predictions = []
    for levels in ("abc", "bca"):
        table["ward"] = pd.Categorical(ward, list(levels))
        fitted = sv.fit_regression(table, "y", missing=missing, shapes="linear", quiet=True)
        predictions.append(fitted.predict(table))
    np.testing.assert_allclose(*predictions, atol=0.2)
