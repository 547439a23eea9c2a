"""Advice that a patient could act on: supported, large enough to matter, and open to real life."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import shapleyvic as sv
from shapleyvic import counterfactuals as cf
from shapleyvic.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")
HEALTH = ["poor", "fair", "good", "excellent"]
SMOKING = {"current": 1.2, "former": 0.3, "never": 0}


def cohort(n=3000):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "age": rng.integers(40, 80, n),
            "bmi": rng.normal(28, 4, n).round(1),
            "sleep": rng.integers(6, 26, n) / 2,
            "noise": rng.normal(size=n).round(2),
            "hypertension": rng.integers(2, size=n),
            "smoking": rng.choice(list(SMOKING), n),
            "health": rng.choice(HEALTH, n),
        }
    )
    odds = 0.05 * (data.age - 60) + 0.12 * (data.bmi - 28) + 0.05 * (data.sleep - 8.5) ** 2
    odds += (
        0.7 * data.hypertension + data.smoking.map(SMOKING) - 0.5 * data.health.map(HEALTH.index)
    )
    data["weight"] = (data.bmi * rng.normal(1.7, 0.09, n) ** 2).round(1)
    return data.assign(y=1 * (rng.logistic(size=n) < odds - 1.3))


DATA = cohort()
TERMS = "age + bmi + noise + hypertension + smoking + health"
MODELS = sv.sample_models(DATA, formula=f"y ~ {TERMS} + cr(sleep, df=4)", n_models=200)
MODEL = MODELS.regression
PATIENT = {
    "age": 60, "bmi": 34.0, "sleep": 4.0, "noise": 0.0, "hypertension": 1, "smoking": "current",
    "health": "poor", "weight": 102.0,
}  # fmt: skip
NOW = MODEL.predict(PATIENT).item()


def find(target, patient=PATIENT, model=MODEL, **keywords):
    return cf.find(model, patient, DATA, target, either_way=True, **keywords)


def jointly(patient=PATIENT, model=MODEL, **rules):
    diseases = {"y": cf.Disease(model, DATA)}
    return cf.find_jointly(
        diseases, patient, population=60, generations=10, either_way=True, **rules
    )


def kinds(found):
    return {note.kind: note.columns for note in found.notes}


@pytest.mark.parametrize("model", [MODEL, MODELS], ids=["regression", "ensemble"])
@pytest.mark.parametrize("method", ["exact", "descent", "nice", "whatif", "moc"])
def test_noise_stays_unless_its_direction_is_given(model, method):
    way = "down" if MODEL.coefficients["noise"] > 0 else "up"
    keywords = {"target": NOW - 1e-4, "model": model, "method": method, "change": "noise"}
    found = find(**keywords)
    assert found.table.empty and kinds(found)["unsupported"] == ("noise",)
    assert len(find(**keywords, directions={"noise": way}).table)


def test_null_variables_move_as_seldom_as_a_test_at_5_percent_would_find_them():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(2000, 60)).round(2)).add_prefix("x")
    model = sv.fit_regression(data.assign(y=rng.integers(2, size=2000)), "y")
    diseases = {"y": cf.Disease(model, data)}
    front = cf.find_jointly(
        diseases, data[:1] * 0, fixed=[], population=60, generations=5, either_way=True
    )
    p, moved = model.p_values(), set(front.changes.variable)
    assert set(p.index[p < 0.03]) <= moved <= set(p.index[p < 0.08])


def test_a_curve_is_followed_only_while_it_falls():
    front = jointly(change="sleep")
    assert 6 <= front.table.sleep.max() <= 9 and front.table.sleep.min() == 4
    long = jointly({**PATIENT, "sleep": 12.5}, change="sleep")
    assert 8 <= long.table.sleep.min() <= 11


def test_a_slope_made_by_zeros_for_not_measured_gives_no_advice():
    rng = np.random.default_rng(0)
    measured = rng.random(1500) < 0.85
    data = pd.DataFrame({"pressure": rng.normal(75, 10, 1500).round() * measured})
    data["y"] = 1 * (rng.logistic(size=1500) < -2 * measured)
    model = sv.fit_regression(data, "y")
    assert model.p_values()["pressure"] < 1e-9
    assert cf.find(
        model, {"pressure": 72}, data, 0.11, change="pressure", either_way=True
    ).table.empty


@pytest.mark.parametrize("method", ["exact", "descent", "nice", "moc"])
def test_no_change_is_a_trifle_and_answers_differ_in_substance(method):
    patients = DATA[MODEL.predict(DATA).between(0.5, 0.6)][:4]
    least = 0.02 * np.ptp(DATA.bmi.quantile([0.01, 0.99])) - 0.1
    for found in cf.find_each(
        MODEL, patients, DATA, 0.5, 4, method, change=["bmi", "sleep"], either_way=True
    ):
        bmi = found.changes.query("variable == 'bmi'")
        assert len(found.table) and (abs(bmi.after - bmi.before) >= least).all()
        values = found.table[["bmi", "sleep"]] / np.ptp(DATA[["bmi", "sleep"]], axis=0) / 7
        apart = abs(values.to_numpy()[:, None] - values.to_numpy()).sum(axis=2)
        assert (
            apart[np.triu_indices(len(values), 1)].min(initial=1) >= 0.19 * found.scores.distance[0]
        )


def test_without_an_answer_the_reason_gives_the_lowest_risk():
    lowest = MODEL.predict({**PATIENT, "hypertension": 0, "smoking": "never"}).item()
    for method in ("exact", "descent"):
        found = find(0.01, method=method, change=["hypertension", "smoking"])
        assert f"closest is {lowest:.3f}" in found.reason


def test_the_smaller_of_two_risks_is_not_ignored():
    rng = np.random.default_rng(0)
    data = DATA[["bmi", "hypertension"]]
    outcomes = {
        "common": rng.logistic(size=3000) < 0.3 * (data.bmi - 28),
        "rare": rng.logistic(size=3000) < -3 + data.hypertension,
    }
    diseases = {
        name: cf.Disease(sv.fit_regression(data.assign(y=y), "y"), data)
        for name, y in outcomes.items()
    }
    front = cf.find_jointly(
        diseases, PATIENT, change=list(data), population=60, generations=10, either_way=True
    )
    assert front.recommendation.hypertension == 0 and 22 < front.recommendation.bmi < 28
    risks, score = front.risks.to_numpy(), front.scores.score.to_numpy()
    lower = (risks[:, None] <= risks).all(axis=2) & (risks[:, None] < risks - 1e-9).any(axis=2)
    assert lower.any() and (score[:, None] < score)[lower].all()


def test_a_level_changes_only_as_real_life_allows():
    rules = {"change": "smoking", "directions": {"smoking": {"current": "former"}}}
    assert find(NOW - 0.001, change="smoking").table.smoking.tolist() == ["never"]
    assert find(NOW - 0.001, **rules).table.smoking.tolist() == ["former"]
    assert jointly(**rules).table.smoking.tolist() == ["current", "former"]
    assert jointly({**PATIENT, "smoking": "former"}, **rules).table.smoking.tolist() == ["former"]


@pytest.mark.parametrize("method", ["exact", "descent", "moc"])
def test_an_order_gives_a_factor_near_levels_and_directions(method):
    rules = {"change": "health", "order": {"health": HEALTH}, "method": method, "n": 1}
    found = find(NOW - 0.001, **rules)
    assert found.table.health.tolist() == ["fair"]
    assert found.scores.distance[0] == pytest.approx(1 / 3 / 7)
    assert found.scores.risk[0] == pytest.approx(MODEL.predict(found.table).item())
    assert find(NOW - 0.001, directions={"health": "down"}, **rules).table.empty


def test_costs_choose_between_variables():
    def first(**costs):
        return find(NOW - 0.01, n=1, change=["bmi", "hypertension"], costs=costs)

    assert first().changes.variable.tolist() == ["bmi"]
    assert first(bmi=2).scores.distance[0] == pytest.approx(2 * first().scores.distance[0])
    assert first(bmi=50).changes.variable.tolist() == ["hypertension"]


@pytest.mark.parametrize("method", ["auto", "descent", "nice"])
def test_columns_move_together_within_the_bounds_of_each(method):
    model = sv.fit_regression(DATA, "y", ["age", "bmi", "weight"])
    rules = {"change": "weight", "together": ["bmi", "weight"]}
    found = find(0.38, model=model, method=method, **rules)
    assert (found.table.bmi < 33).all() and set(found.changes.variable) == {"bmi", "weight"}
    assert found.table.weight.to_numpy() == pytest.approx(3 * found.table.bmi, abs=0.051)
    assert found.scores.risk.to_numpy() == pytest.approx(model.predict(found.table))
    front = jointly(model=model, bounds={"weight": (90, None)}, **rules)
    assert front.table[["bmi", "weight"]].min().tolist() == [30, 90]
    assert front.risks.y.to_numpy() == pytest.approx(model.predict(front.table))


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"order": {"health": HEALTH[:3]}}, "lacks 'excellent'"),
        ({"order": {"bmi": [1, 2]}}, "takes no order"),
        ({"costs": {"bmi": 0}}, "above 0"),
        ({"costs": {"bim": 2}}, "no column 'bim'"),
        ({"together": ["bmi"]}, "two or more"),
        ({"together": ["bmi", "smoking"]}, "'smoking' is no amount"),
        ({"directions": {"bmi": {30: 25}}}, "'up' or 'down'"),
        ({"directions": {"smoking": {"curent": "former"}}}, "Did you mean 'current'"),
    ],
)
def test_rules_that_cannot_hold_are_named(rules, message):
    with pytest.raises(sv.DataError, match=message):
        find(0.5, fixed="age", **rules)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="Did you mean 'costs'"):
        find(0.5, fixed="age", cost={"bmi": 2})


def test_the_command_takes_the_rules_of_real_life(tmp_path):
    DATA.to_csv(tmp_path / "a.csv", index=False)
    command = ["counterfactual", str(tmp_path / "a.csv"), "--outcome", "y", "--n-models", "100"]
    command += ["--predictors", "age,bmi,weight,smoking,health", "--target", "0.35", "-n", "1"]
    command += [f"--set={name}={value}" for name, value in PATIENT.items()]
    command += ["--fixed", "age", "--become", "smoking=current:former", "--cost", "smoking=0.1"]
    command += ["--order", f"health={','.join(HEALTH)}", "--up", "health", "--cost", "health=9"]
    ran = CliRunner().invoke(
        main, [*command, "--together", "BMI,weight", "--down", "weight", "--format", "csv"]
    )
    (row,) = pd.read_csv(io.StringIO(ran.stdout)).itertuples()
    assert (row.smoking, row.health) == ("former", "poor") and row.risk < 0.35
    assert row.bmi < 30 and row.weight == pytest.approx(3 * row.bmi, abs=0.051)


def test_columns_that_differ_in_case_are_one_variable():
    shouted = DATA.rename(columns={"bmi": "BMI"})
    diseases = {
        "a": cf.Disease(sv.fit_regression(DATA, "y", "bmi"), DATA),
        "b": cf.Disease(sv.fit_regression(shouted, "y", "BMI"), shouted),
    }
    for name in ("bmi", "BMI"):
        front = cf.find_jointly(
            diseases, {name: 34}, change=name, population=20, generations=2, either_way=True
        )
        assert front.recommended and front.risks.a.to_numpy() == pytest.approx(front.risks.b)
        assert kinds(front)["joined"] == ("bmi", "BMI")
    with pytest.raises(sv.DataError, match=r"only in case.*rename"):
        cf.find_jointly(diseases, {"bmi": 34, "BMI": 30}, change="bmi", either_way=True)


def test_fit_disease_keeps_the_regression_unless_another_model_is_clearly_better():
    data = DATA[["age", "bmi", "noise", "y"]][:500]
    assert cf.fit_disease(data, "y").chosen == "logistic regression"
    rng = np.random.default_rng(0)
    spot = np.hypot((data.age - 60) / 12, (data.bmi - 28) / 4) + np.sin(2 * data.noise)
    disease = cf.fit_disease(data.assign(y=1 * (rng.random(500) < expit(4 - 4 * spot))), "y")
    assert disease.candidates[disease.chosen] > disease.candidates["logistic regression"] + 0.1


def test_a_study_takes_a_target_for_each_direction_and_plots_the_sizes():
    columns = ["age", "bmi", "sleep"]
    models = {
        "logistic": LogisticRegression().fit(DATA[columns], DATA.y),
        "forest": RandomForestClassifier(5, max_depth=4, random_state=0).fit(DATA[columns], DATA.y),
    }
    settings = {"methods": ["auto", "nice"], "fixed": []}
    study = cf.study(models, DATA[:12], DATA, 0.4, targets={"down": 0.25, "up": 0.6}, **settings)
    risks = study.rows.groupby("direction").risk
    assert risks.max()["down"] < 0.25 and risks.min()["up"] > 0.6
    ax = study.plot_sizes()
    quartiles = study.rows.groupby(["method", "model"], sort=False).distance.quantile(0.75)
    assert [box.get_path().vertices[:, 0].max() for box in ax.patches] == pytest.approx(
        list(quartiles)
    )
    with pytest.raises(sv.DataError, match="below the threshold"):
        cf.study(models, DATA[:12], DATA, 0.4, targets={"down": 0.7}, **settings)


def test_a_learners_result_is_searched_as_its_fitted_model():
    data = DATA[["age", "bmi", "y"]][:300]
    result = sv.analyze(data, "y", model=LogisticRegression(), n_models=10)
    found = cf.find(result, PATIENT, data, 0.35, change="bmi", either_way=True)
    assert found.scores.risk[0] == pytest.approx(result.predict(found.table).item())
    assert found.scores.risk[0] < 0.35 < found.risk


@pytest.mark.parametrize(
    ("none", "some"), [("no", "yes"), ("Never drank", "Daily"), (0, 1), (0, 7)]
)
@pytest.mark.parametrize("search", ["find", "find_each", "find_jointly"])
def test_nobody_is_told_to_drink_unless_the_direction_is_left_to_the_model(search, none, some):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"drinks": rng.choice([none, some], 800), "bmi": DATA.bmi[:800]})
    odds = 0.2 * (data.bmi - 28) - 2 * (data.drinks == some)
    model = sv.fit_regression(data.assign(y=rng.logistic(size=800) < odds), "y")
    patient = {"drinks": none, "bmi": 34}

    def drinks(**rules):
        if search == "find_jointly":
            diseases = {"y": cf.Disease(model, data)}
            found = cf.find_jointly(diseases, patient, fixed=[], generations=2, **rules)
        else:
            found = getattr(cf, search)(model, patient, data, 0.4, fixed=[], **rules)
        return set((found[0] if search == "find_each" else found).table.drinks)

    lighter = {"bmi": "down"}
    assert drinks(directions=lighter) == drinks(either_way="bmi") == {none}
    assert search == "find_jointly" or drinks() == {none}  # which asks for the way of BMI
    assert "take something up" in str(cf.find(model, patient, data, 0.4, fixed=[]))
    taken_up = {"drinks": {none: some} if isinstance(none, str) else "up"}
    assert some in drinks(directions=lighter | taken_up)
    assert some in drinks(either_way=True)


def frail_cohort(n=3000):
    """The frail are thin, so every good model favours gaining weight."""
    rng = np.random.default_rng(0)
    frailty, sbp = rng.normal(size=n), rng.normal(135, 15, n).round()
    weight = (75 - 8 * frailty + rng.normal(0, 6, n)).round()
    y = 1 * (rng.logistic(size=n) < 1.5 * frailty + 0.04 * (sbp - 135))
    return pd.DataFrame({"weight": weight, "bmi": (weight / 2.9).round(1), "sbp": sbp, "y": y})


FRAIL = frail_cohort()
FRAIL_MODEL = sv.fit_regression(FRAIL, "y", ["weight", "sbp"])
THIN = {"weight": 70, "bmi": 24.1, "sbp": 150}


def chosen_ways(found):
    return [str(note) for note in found.notes if note.kind == "way chosen"]


def test_a_way_that_the_model_chose_is_named_above_the_answers():
    rules = {"change": ["weight", "sbp"], "directions": {"sbp": "down"}}
    found = cf.find(FRAIL_MODEL, THIN, FRAIL, 0.4, **rules)
    assert found.table["weight"].max() > 70
    warning = str(found).splitlines()[1]
    assert warning.startswith("Warning: The model chose which way to change 'weight', and")


def test_a_way_that_the_model_chose_is_not_recommended_unasked():
    diseases = {"y": cf.Disease(FRAIL_MODEL, FRAIL)}
    asked = {"change": ["weight", "sbp"], "population": 20, "generations": 2}
    with pytest.raises(sv.DataError, match="Which way may 'weight' change"):
        cf.find_jointly(diseases, THIN, directions={"sbp": "down"}, **asked)
    free = cf.find_jointly(diseases, THIN, either_way=True, **asked)
    assert free.recommendation["weight"] > 70
    directed = cf.find_jointly(
        diseases, THIN, directions={"sbp": "down", "weight": "down"}, **asked
    )
    assert directed.recommendation["weight"] == 70


@pytest.mark.parametrize(
    ("rules", "is_warned"),
    [
        ({}, True),
        ({"bounds": {"weight": "30%"}}, True),
        ({"bounds": {"weight": (60, None)}}, True),
        ({"together": ["weight", "bmi"]}, True),
        ({"bounds": {"weight": "+30%"}}, False),
        ({"bounds": {"weight": (72, None)}}, False),
        ({"directions": {"weight": "up"}}, False),
        ({"together": ["weight", "bmi"], "directions": {"bmi": "up"}}, False),
        ({"together": ["weight", "bmi"], "bounds": {"bmi": "+30%"}}, False),
        ({"either_way": "weight"}, False),
    ],
)
def test_only_a_rule_that_says_which_way_lifts_the_warning(rules, is_warned):
    model = LogisticRegression(max_iter=1000).fit(FRAIL.drop(columns="y"), FRAIL.y)
    found = cf.find(model, THIN, FRAIL, 0.6, change="weight", **rules)
    assert found.table.at[0, "weight"] > 70
    assert bool(chosen_ways(found)) == is_warned


@pytest.mark.parametrize("bound", [(None, 120), "80%"])
def test_the_end_of_the_ordinary_range_is_no_direction(bound):
    patient = THIN | {"weight": FRAIL.weight.quantile(0.005).round()}
    found = cf.find(FRAIL_MODEL, patient, FRAIL, 0.8, change="weight", bounds={"weight": bound})
    assert chosen_ways(found)


def test_a_patient_who_need_not_change_gets_no_warning():
    patients = pd.DataFrame([THIN, THIN | {"weight": 95}])
    thin, heavy = cf.find_each(FRAIL_MODEL, patients, FRAIL, 0.5, change="weight")
    assert chosen_ways(thin) and not chosen_ways(heavy)
