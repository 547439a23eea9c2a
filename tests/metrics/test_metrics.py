import numpy as np
import oracle
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit, logit
from scipy.stats import rankdata
from sklearn import metrics as peer
from threadpoolctl import threadpool_limits

from shapleyvic import DataError, metrics
from shapleyvic.data.sample import Sample
from shapleyvic.metrics.in_sample import calibration_bins

ROC = oracle.load("roc")


def cohort(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    risks = expit(rng.normal(-1, 1.5, rows).round(1))
    return rng.random(rows) < risks, risks, rng.integers(0, 4, rows)


@pytest.mark.parametrize("score", ["score_a", "score_b"])
def test_roc_agrees_with_proc(score):
    y, scores, expected = ROC["data"]["y"], ROC["data"][score], ROC["results"][score]
    assert metrics.auc(y, scores) == approx(expected["auc"])
    assert metrics.auc_interval(y, scores) == approx([expected["auc"], *expected["delong_ci"]])
    for rule, name in [("youden", "youden"), ("topleft", "closest_topleft")]:
        best = expected[name][0]
        threshold = metrics.best_threshold(y, scores, rule=rule)
        assert threshold == approx(best["threshold"])
        counts = metrics.confusion(y, np.array(scores) >= threshold)
        assert counts._asdict() == {cell: best[cell] for cell in counts._fields}
        for rate, interval in counts.rates().items():
            assert interval.estimate == approx(best[rate])


def test_paired_delong_agrees_with_proc():
    first, second = (metrics.delong(ROC["data"]["y"], ROC["data"][f"score_{s}"]) for s in "ab")
    difference, p_value = metrics.paired_test(first, second)
    expected = ROC["paired_delong"]
    assert difference == approx([expected["auc_difference"], *expected["ci"]])
    assert p_value == approx(expected["pvalue"])
    assert metrics.paired_test(first, first) == ((0, 0, 0), 1)


SCORES = st.integers(-3, 3) | st.floats(-5, 5) | st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(st.booleans(), SCORES, st.integers(0, 3)), max_size=40))
def test_areas_agree_with_scikit_learn_on_any_scores(rows):
    y, scores, weights = np.array([(0, 1, 1), (1, 0.5, 2), *rows], float).T
    models = np.stack([scores, -scores])
    for ours, theirs in [
        (metrics.auc, peer.roc_auc_score),
        (metrics.average_precision, peer.average_precision_score),
    ]:
        expected = [theirs(y, rankdata(model), sample_weight=weights) for model in models]
        assert ours(y, models, weights) == approx(expected)


@given(st.lists(st.tuples(st.booleans(), st.integers(-4, 4)), max_size=30))
def test_thresholds_are_the_best_of_all_cuts(rows):
    y, scores = np.array([(0, 1), (1, 0), *rows]).T
    models = np.stack([scores, -scores])
    for rule, power in [("youden", 1), ("topleft", 2)]:
        for model, found in zip(models, metrics.best_threshold(y, models, rule=rule), strict=True):
            levels = np.unique(model)
            cuts = np.append(levels[0], (levels[1:] + levels[:-1]) / 2)
            calls = model >= cuts[:, None]
            costs = (~calls[:, y == 1]).mean(1) ** power + calls[:, y == 0].mean(1) ** power
            assert found == cuts[np.argmin(costs.round(12))]


def test_many_models_span_blocks():
    rng = np.random.default_rng(1)
    y = rng.random(5000) < 0.2
    scores = np.exp(3 * (rng.normal(size=(30, 5000)) + y))
    assert metrics.auc(y, scores) == approx([peer.roc_auc_score(y, s) for s in scores], abs=1e-12)


@pytest.mark.parametrize(
    "metric",
    [
        metrics.auc_interval,
        metrics.average_precision_interval,
        metrics.best_threshold,
        metrics.calibration_slope,
        metrics.observed_over_expected,
        lambda *arrays: metrics.brier(*arrays).interval(),
        lambda *arrays: metrics.r_squared(*arrays).interval(),
        lambda *arrays: metrics.concordance(*arrays).interval(),
    ],
)
def test_weights_equal_repeated_rows(metric):
    y, risks, weights = cohort()
    assert metric(y, risks, weights) == approx(metric(y.repeat(weights), risks.repeat(weights)))


def test_precision_interval_covers_the_truth():
    truth = metrics.average_precision(*cohort(400_000)[:2])
    intervals = [metrics.average_precision_interval(*cohort(500, s)[:2]) for s in range(300)]
    assert 0.92 < np.mean([lower < truth < upper for _, lower, upper in intervals]) < 0.995


def test_exact_intervals_and_kappa_agree_with_r():
    expected = oracle.load("binomial_ci")
    for case in expected["exact"]:
        assert metrics.exact_interval(case["x"], case["n"]) == approx(
            [case["estimate"], *case["ci"]]
        )
    assert metrics.exact_interval(0, 10) == approx([0, 0, 1 - 0.025**0.1])
    assert metrics.exact_interval(10, 10) == approx([1, 0.025**0.1, 1])
    kappa = expected["kappa"]
    assert metrics.Confusion(41, 4, 1, 9).kappa() == approx([kappa["kappa"], *kappa["ci"]])


@pytest.mark.parametrize("case", ["embedded", "heart"])
def test_concordance_agrees_with_r(case):
    expected = oracle.load("cox")["cases"][case]
    if case == "heart":
        data = sm.datasets.heart.load_pandas().data
        data = data.rename(columns={"survival": "time", "censors": "event"})
    else:
        data = expected["data"]
    fit = expected["efron"]
    scores = sum(np.array(data[name]) * value for name, value in fit["coefficients"].items())
    found = metrics.concordance(data["event"], scores, time=data["time"])
    assert found.value == approx(fit["concordance"])
    assert found.standard_error == approx(fit["concordance_se"])


def test_ordinal_concordance_counts_pairs():
    y, scores = np.random.default_rng(2).integers(0, 5, (2, 60))
    order = np.sign(np.subtract.outer(scores, scores))[np.greater.outer(y, y)]
    assert metrics.concordance(y, scores).value == approx((order.mean() + 1) / 2)


def test_calibration_and_fit_agree_with_peers():
    y, risks, _ = cohort()
    fit = sm.Logit(y, sm.add_constant(logit(risks))).fit(disp=False)
    assert metrics.calibration_slope(y, risks) == approx([fit.params[1], *fit.conf_int()[1]])
    assert metrics.observed_over_expected(y, risks).estimate == approx(y.sum() / risks.sum())
    assert metrics.brier(y, risks).value == approx(peer.brier_score_loss(y, risks))
    assert metrics.r_squared(y, risks).value == approx(peer.r2_score(y, risks))
    expected = peer.roc_curve(y, risks, drop_intermediate=False)[:2]
    assert np.array(metrics.roc_curve(y, risks)) == approx(np.array(expected))


def test_calibration_bins_are_tenths_of_the_counted_rows():
    y, _, weights = cohort()
    risks = np.linspace(0.01, 0.99, len(y))
    predicted, observed = calibration_bins(Sample.of(y), risks)
    assert predicted == approx(risks.reshape(10, -1).mean(axis=1))
    assert observed.estimate == approx(y.reshape(10, -1).mean(axis=1))
    counted = calibration_bins(Sample.of(y).counted(weights), risks[weights > 0])
    repeated = calibration_bins(Sample.of(y.repeat(weights)), risks.repeat(weights))
    assert counted[1].lower == approx(repeated[1].lower)


def test_r_squared_error_matches_the_spread_over_samples():
    fits = [metrics.r_squared(*cohort(500, seed)[:2]) for seed in range(400)]
    spread = np.std([fit.value for fit in fits])
    assert np.mean([fit.standard_error for fit in fits]) == approx(spread, rel=0.1)


@pytest.mark.filterwarnings("error")
def test_undefined_metrics_are_nan():
    assert np.isnan(metrics.auc([1, 1], [0.2, 0.3]))
    assert np.isnan(metrics.auc_interval([0, 0], [0.2, 0.3])).all()
    assert np.isnan(metrics.exact_interval(0, 0)).all()
    assert np.isnan(metrics.calibration_slope([0, 0, 1], [0.1, 0.2, 0.9])).all()
    assert np.isnan(metrics.concordance([0, 0], [1, 2], time=[1, 2]).value)


@pytest.mark.parametrize(
    ("y", "scores", "message"),
    [([0, 1], [0.1, np.nan], "missing"), ([1, 2], [0, 1], "0 or 1"), ([0, 1], [0.1], "rows")],
)
def test_bad_input_is_refused(y, scores, message):
    with pytest.raises(DataError, match=message):
        metrics.auc(y, scores)


def test_the_number_of_threads_changes_no_digit():
    rng = np.random.default_rng(0)
    risks, weights = rng.random((2, 50_000))
    y = 1 * (rng.random(len(risks)) < risks)
    estimates = ["delong", "brier", "r_squared", "deviance_explained", "concordance"]
    intervals = ["auc_interval", "observed_over_expected", "calibration_slope"]

    def on(threads):
        with threadpool_limits(threads, "blas"):
            found = [getattr(metrics, name)(y, risks, weights).interval() for name in estimates]
            return found + [getattr(metrics, name)(y, risks, weights) for name in intervals]

    assert on(2) == on(1)
