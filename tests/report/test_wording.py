"""The report and the score card say what was done, and no more."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import shapleyvic as sv
from shapleyvic.data.identifiers import patient_column
from shapleyvic.plots.style import offscreen, render
from shapleyvic.report.blocks import Figure
from shapleyvic.report.contents import gather
from shapleyvic.report.fairness import fairness_methods
from shapleyvic.report.methods import Citations
from shapleyvic.report.selection import comparison_methods
from shapleyvic.report.validation import validation_finding

QUICK = {"n_models": 40, "confidence": False, "quiet": True}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    return table.assign(
        y=(table.a + rng.logistic(size=600) > 0).astype(int),
        days=rng.exponential(100, 600),
        site=np.resize(list("pqrst"), 600),
        family=np.arange(600) // 2,
        w=rng.uniform(1, 3, 600),
    )


@pytest.mark.parametrize("design", [{}, {"cluster": "family"}, {"survey_weights": "w"}])
def test_intervals_are_named_as_they_were_made(data, design):
    model = sv.fit_regression(data, "y", ["a"], **design)
    compared = comparison_methods(sv.compare(model, data, quiet=True))
    audited = fairness_methods([sv.fairness.audit(model, data, "site", quiet=True)], Citations())
    assert ("DeLong" in compared) == ("exact" in audited) == (not design)
    assert ("design-based" in compared) == ("design-based" in audited) == bool(design)


def test_events_are_counted_by_the_horizon(data):
    model = sv.fit_regression(data, "y", ["a"], time="days")
    check = sv.validate(model, data, horizon=50, repeats=20, quiet=True)
    assert f"with {data.y[data.days <= 50].sum()} events by then" in validation_finding(check, None)


def test_pooled_figures_come_with_their_range_over_centres(data):
    model = sv.fit_regression(data, "y", ["a"])
    check = sv.validate(model, data, by="site", repeats=20, quiet=True)
    ratios = data.y.groupby(data.site).sum() / model.predict(data).groupby(data.site).sum()
    text = validation_finding(check, None)
    assert f"ranged from {ratios.min():.2f} to {ratios.max():.2f}." in text
    assert text.count("pooled over centres") == 3


def test_one_fitted_model_has_no_variation_among_models(data):
    fitted = LogisticRegression().fit(data[["a", "b"]], data.y)
    sections = gather(sv.explain(fitted, data[["a", "b", "y"]], outcome="y")).sections
    blocks = [block for section in sections for block in section.blocks]
    assert [x.name for x in blocks if isinstance(x, Figure)] == ["bars"]
    with offscreen():
        drawn = render(next(x for x in blocks if isinstance(x, Figure)).draw(), "svg")
    assert b"confidence interval" in drawn and b"over models" not in drawn
    text = " ".join(str(getattr(x, "caption", x)) for x in blocks)
    assert not any(x in text for x in ("the models", "of models", "each model", "Mean rank"))


def test_every_stratum_reaches_the_one_usual_horizon(data):
    rows = data.assign(days=data.days.where(data.site != "p", data.days.clip(upper=45)))
    result = sv.analyze(rows, "y", ["a", "b"], time="days", strata="site", **QUICK)
    card = sv.score_card(result, 2, quiet=True)
    assert card.usual_horizon == 20
    assert card.risk_table(20).filter(like="risk_by_").shape[1] == 5
    sections = {x.title: str(x.blocks) for x in gather(result, card=card).sections}
    assert "by 20" in sections["Equation"] and "by 20" in sections["Score card"]
    assert "before 100 in 1 of the strata" in str(gather(result, card=card, horizon=100).sections)


@pytest.mark.parametrize("bands", ["curve", "quantiles"])
def test_under_multiple_imputation_a_missing_value_earns_no_points_of_its_own(data, bands):
    holes = (data.y == 1) & (data.index % 2 == 0)
    rows = data.assign(a=data.a.mask(holes), site=data.site.mask(holes & (data.index % 3 == 0)))
    result = sv.analyze(rows, "y", ["a", "site"], missing="multiple", **QUICK)
    for source in (result, sv.select(result, keep=["a", "site"], quiet=True)):
        card = sv.score_card(source, 2, bands=bands, quiet=True)
        assert "missing" not in card.table().index.get_level_values("band")
        points = card.table().points["a"]
        assert points.index.str.endswith(", or missing").sum() == 1
        assert points.iloc[0] < points.filter(like="missing").iloc[0] < points.iloc[-1]


def test_a_hospital_is_guessed_only_under_a_short_name():
    codes = np.repeat(np.arange(30), 10)
    table = pd.DataFrame({"hosp": [f"H{k}" for k in codes], "teaching": codes % 2})
    assert patient_column(table) == "hosp"
    assert patient_column(table.rename(columns={"hosp": "hospital"})) is None


def test_the_usual_horizon_is_not_past_the_median_time(data):
    """The median is 69 days, and follow-up runs to over 500."""
    model = sv.fit_regression(data.assign(y=np.arange(600) > 5), "y", "a", time="days")
    assert model.baseline.usual_horizon == 50


def test_a_predictor_called_risk_is_not_the_equations_result(data):
    model = sv.fit_regression(data.rename(columns={"a": "risk"}), "y", "risk")
    assert "\npredicted risk = 1 / " in str(model.equation())


@pytest.mark.parametrize("no, yes", [("0_no", "1_yes"), ("2. No", "1. Yes"), ("1=no", "2=yes")])
def test_a_code_before_yes_and_no_leaves_the_event_plain(data, no, yes):
    table = data.assign(y=np.where(data.a + data.days / 50 > 0, yes, no))  # yes is the commoner
    outcome = sv.fit_regression(table, "y", "a").outcome
    assert outcome.event == (yes,) and "assumed" not in outcome.describe()


def test_each_centre_is_printed_and_an_unknown_apparent_value_is_not(data):
    model = LogisticRegression().fit(data[["a"]][:200], data.y[:200])
    check = sv.validate(model, data[200:], outcome="y", by="site", repeats=10, quiet=True)
    auc = check.centres.loc[("q", "auc"), "estimate"]
    (line,) = (x for x in str(check).splitlines() if x.startswith("q "))
    assert f"{auc:.3f} (" in line and "apparent" not in str(check)


def test_a_flag_that_the_learner_has_no_row_for_is_explained(data):
    table = data.assign(b=data.b.mask((data.y == 1) & (data.index % 2 == 0)))
    trees = HistGradientBoostingClassifier(max_iter=5).fit(table[["a", "b"]][:400], table.y[:400])
    learner = sv.explain(trees, table[400:], outcome="y", quiet=True)
    regression = sv.analyze(table[:400], "y", ["a", "b"], n_models=40, quiet=True)
    assert "'b (missing)'" in sv.compare_learner(regression, learner).notes[-1]


def test_flips_names_both_outcomes_that_it_takes(data):
    models = sv.sample_models(data, "y", "a", family="count", n_models=5)
    with pytest.raises(sv.DataError, match="binary outcome, or a time to event with a horizon"):
        sv.flips(models)
