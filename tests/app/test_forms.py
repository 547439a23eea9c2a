import runpy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import shapleyvic as sv
from shapleyvic.app import parts, role_settings, roles, tables, wording
from shapleyvic.app.advising import RiskModels
from shapleyvic.app.patient import Patient
from shapleyvic.app.study import Settings, Study
from shapleyvic.app.tables import UploadedTable

SETTINGS = {"missing": ["fill"], "method": ["calibrated"], "n_models": ["50"], "seed": ["0"]}


def table_of(data):
    return UploadedTable("cohort.csv", "data", data, sv.describe_columns(data))


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 300
    age, ward = rng.integers(30, 90, n), rng.integers(0, 3, n)
    return pd.DataFrame(
        {
            "id": range(n),
            "age": age,
            "site": rng.integers(1, 4, n),
            "sex": rng.choice(["male", "Male ", "female", "NA"], n, p=[0.45, 0.05, 0.48, 0.02]),
            "ward_a": (ward == 0).astype(int),
            "ward_b": (ward == 1).astype(int),
            "days": rng.exponential(100, n).round(1),
            "status": np.where(rng.random(n) < (age - 25) / 90, "dead", "alive"),
            "ill": (rng.random(n) < (age - 25) / 120).astype(int),
        }
    )


def test_columns_are_described_as_the_analysis_reads_them(data):
    columns = sv.describe_columns(data)
    inputs = sv.fit_regression(data, "ill").encoder.inputs
    assert [source.name for source in inputs] == list(columns.index[columns["used"]].drop("ill"))
    for source in inputs:
        about = columns.loc[source.name]
        assert (about["kind"] == "category") == (source.levels is not None)
        assert source.levels is None or tuple(about["values"]) == source.levels
        assert about["missing"] == pytest.approx(source.missing_share)
    unreadable = pd.DataFrame({"dose": [*map(str, range(30)), "<5"]})
    idle = sv.describe_columns(data.assign(empty=np.nan, constant="a")).tail(2)
    assert list(idle["note"]) == ["It is empty.", "It has only one value."]
    assert not idle["used"].any()
    assert "'<5'" in sv.describe_columns(unreadable).at["dose", "note"]


def test_roles_become_keywords(data):
    chosen = ["ignore", "number", "category", "category", "ignore", "ignore", "number", "category"]
    form = {f"role-{at}": [role] for at, role in enumerate([*chosen, "ignore"])} | SETTINGS
    form |= {"outcome": ["7"], "time": ["6"], "event-7": ["1"], "sensitive": ["3"]}
    # A tick left from the outcome that was chosen before must not count.
    settings = role_settings.read(table_of(data), form | {"event-8": ["0"]})
    expected = sv.analyze(
        data, "status", ["age", "site", "sex"], time="days", event="dead", categorical="site",
        n_models=50,
    )  # fmt: skip
    study = Study.run(table_of(data), settings)
    pd.testing.assert_frame_equal(study.result.values, expected.values)
    assert role_settings.sensitive(study.table, form) == ("sex",) and not study.gives_risks
    assert role_settings.read(table_of(data), form | {"role-0": ["number"]}).insisted == ("id",)
    assert "site" in role_settings.read(table_of(data), form | {"later": ["2"]}).keywords["exclude"]
    with pytest.raises(sv.DataError, match="cannot be both “Outcome” and “Follow-up time”"):
        role_settings.read(table_of(data), form | {"time": ["7"]})


def form_for(table, outcome, **fields):
    usual = table.columns["kind"].where(table.columns["used"], "ignore")
    form = {f"role-{at}": [role] for at, role in enumerate(usual)}
    return form | roles.preset(table, outcome, []) | SETTINGS | fields


def test_switching_one_column_on_brings_in_no_other(data):
    sparse = pd.Series(np.nan, data.index).mask(data.index < 6, data["days"])
    table = table_of(data[["id", "age", "ill"]].assign(rare_test=sparse))
    usual = Study.run(table, role_settings.read(table, form_for(table, "ill")))
    more = Study.run(
        table, role_settings.read(table, form_for(table, "ill", **{"role-0": ["number"]}))
    )
    assert (usual.columns, more.columns) == (["age"], ["id", "age"])
    assert "rare_test" in more.left_out[0]


def test_fairness_scores_only_the_analysed_rows(data):
    table = table_of(data[["age", "sex", "ill"]].assign(age=data["age"].mask(data.index < 100)))
    study = Study.run(
        table, role_settings.read(table, form_for(table, "ill", missing=["drop"])), ("sex",)
    )
    complete = table.data[100:].query("sex != 'NA'")
    expected = sv.fairness.audit(study.result, complete, "sex", quiet=True)
    audit = parts.fairness(study, {}).value[1]
    pd.testing.assert_frame_equal(audit.summary(), expected.summary())


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("n_models must be from 1 to 9", "“Models” must be from 1 to 9"),
        ("Name it with --encoding (in Python, encoding=).", "Name it under “Encoding”."),
        ("'Set time' is odd. Set time to it.", "'Set time' is odd. Set “Follow-up time” to it."),
        ("If so, list it in predictors.", "If so, choose “use anyway”."),
    ],
)
def test_messages_name_controls_and_leave_the_users_words(message, shown):
    assert wording.worded(message) == shown


@pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")
def test_the_script_repeats_every_part_and_names_stay_text(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd, name = "'''\"); raise SystemExit #\\{é}", "it's {x}.xlsx"
    messy = data[["age", "sex", "site"]].assign(y=data["ill"] + 1, **{f"id {odd}": 0})
    messy.rename(columns={"sex": odd}).to_excel(name, sheet_name="it's 2", index=False)
    table = tables.read(name, (tmp_path / name).read_bytes(), {"sheet": "it's 2"})
    chosen = ["number", "category", "category", "number", "ignore"]
    form = {f"role-{at}": [role] for at, role in enumerate(chosen)} | SETTINGS
    form |= {"outcome": ["3"], "event-3": ["1"], "sensitive": ["1"], "seed": ["7"]}
    study = Study.run(table, role_settings.read(table, form), role_settings.sensitive(table, form))
    asked = {"repeats": ["10"], "model": ["elastic-net"], "size": ["2"]}
    study = replace(study, parts={name: x.run(study, asked) for name, x in parts.KINDS.items()})
    assert study.sensitive == (odd,)

    (tmp_path / "analysis.py").write_text(study.script(), encoding="utf-8")
    repeated = runpy.run_path("analysis.py")
    pd.testing.assert_frame_equal(repeated["result"].values, study.result.values, check_exact=True)
    report = sv.report.render_report(study.result, **study.report_options)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == report


def test_every_variable_starts_fixed(data):
    keywords = {"outcome": "ill", "predictors": ["age", "sex"], "n_models": 50}
    plan = Patient().plan(
        RiskModels.of({"ill": Study.run(table_of(data), Settings(keywords))}).variables
    )
    assert plan.constraints()["fixed"] == ["age", "sex"]


@pytest.fixture(scope="module")
def risk_models(data):
    death = {
        "outcome": "status",
        "event": ["dead"],
        "predictors": ["age", "sex", "ward_a", "ward_b"],
    }
    illness = {"outcome": "ill", "predictors": ["age", "site"], "categorical": ["site"]}
    other = table_of(data[["age", "site", "ill"]])
    return RiskModels.of(
        {
            "death": Study.run(table_of(data), Settings(death | {"n_models": 50})),
            "ill": Study.run(other, Settings(illness | {"n_models": 50})),
        }
    )


def picked(risk_models, disease, row, **fields):
    form = (
        Patient().plan(risk_models.variables).to_form()
        | risk_models.pick(disease, row + 1)
        | fields
    )
    return Patient().edited(risk_models.variables, form)


@pytest.mark.parametrize("sex", ["Male ", "female", "NA"])
def test_a_picked_patient_has_the_models_risks(data, risk_models, sex):
    row = data.index[data["sex"] == sex][0]
    risks = risk_models.search(picked(risk_models, "death", row)).on_front(0).risks
    for name, study in risk_models.studies.items():
        own = study.result.ensemble.regression.predict(data.loc[[row]]).item()
        if sex == "NA" and name == "death":  # Not known, so between the risks of the two sexes.
            either = data.loc[[row, row]].assign(sex=["male", "female"])
            low, high = sorted(study.result.ensemble.regression.predict(either))
            assert low < risks[name] < high
        else:
            assert risks[name] == pytest.approx(own)


def test_nothing_stays_from_the_patient_before(risk_models):
    assert picked(risk_models, "ill", 0).plan(risk_models.variables).entry("sex").value is None
    with pytest.raises(sv.DataError, match="row from 1 to 300"):
        risk_models.pick("ill", 0)


def test_options_for_several_diseases_are_on_target_under_each_model(data, risk_models):
    row = data["age"].idxmax()
    assert not risk_models.search(picked(risk_models, "death", row, target=["30"])).options
    unsaid = {f"rule-{at}": ["free"] for at in range(len(risk_models.variables))}
    asked = risk_models.search(picked(risk_models, "death", row, target=["30"], **unsaid))
    assert "Which way may age" in asked.reason and len(asked.front.risks) == 1
    free = {field: ["either"] for field in unsaid}
    found = risk_models.search(
        picked(risk_models, "death", row, target=["30"], count=["2"], **free)
    )
    assert 1 <= len(found.options) <= 2
    assert found.on_front(found.first_shown) == found.options[0]
    for option in found.options:
        new = {name: after for name, _, after in option.changes}
        if "ward" in new:
            new |= {f"ward_{x}": int(new["ward"] == x) for x in "ab"}
        for name, study in risk_models.studies.items():
            risk = study.result.ensemble.regression.predict(data.loc[[row]].assign(**new)).item()
            assert option.risks[name] == pytest.approx(risk) and risk < 0.3


def test_numbers_change_together_or_not_at_all():
    keywords = {"outcome": "death", "predictors": ["age", "smokeyrs"], "n_models": 50}
    models = RiskModels.of({"death": Study.run(tables.demo(), Settings(keywords))})
    form = {"value-0": ["60"], "value-1": ["40"], "rule-0": ["down"], "together": ["0", "1"]}
    form = Patient().plan(models.variables).to_form() | form | {"effort-0": ["3"]}
    with pytest.raises(sv.DataError, match="change together"):
        models.search(Patient().edited(models.variables, form))
    found = models.search(Patient().edited(models.variables, form | {"rule-1": ["down"]}))
    shares = {name: after / before for name, before, after in found.options[0].changes}
    assert shares["age"] == pytest.approx(shares["smokeyrs"], abs=0.02)


def test_a_predictors_levels_are_ordered_and_left_out_as_in_the_script(data, tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    data = data[["age", "ill"]].assign(
        pain=rng.choice(["mild", "Mild ", "severe", "slight", "unsure", "NA"], len(data)),
        gene=rng.choice(["AA", "Aa", "aa"], len(data)),
    )
    monkeypatch.chdir(tmp_path)
    table = tables.read("a.csv", content := data.to_csv(index=False).encode(), {})
    (tmp_path / "a.csv").write_bytes(content)
    pains, genes = table.columns["values"][["pain", "gene"]]
    fields = {"places-2": ["2", "3", "1", ""], "without-2": ["3"]}
    form = form_for(table, "ill", **fields, **{"without-3": [str(genes.index("aa"))]})
    study = Study.run(table, role_settings.read(table, form))
    kept = data[(data["pain"] != "unsure") & (data["gene"] != "aa")]
    assert list(study.data.index) == list(kept.index)
    assert study.data["pain"].isna().sum() == (kept["pain"] == "NA").sum()
    pain = RiskModels.of({"ill": study}).variables["pain"]
    assert pain.ordered and pain.levels == ("slight", pains[0], "severe")
    (tmp_path / "analysis.py").write_text(study.script().rpartition("result.report")[0], "utf-8")
    repeated = runpy.run_path("analysis.py")["result"]
    pd.testing.assert_frame_equal(repeated.values, study.result.values)
    with pytest.raises(sv.DataError, match="place of 'severe' in 'pain'"):
        role_settings.read(table, form | {"places-2": ["2", "", "1", ""]})


def test_the_notes_of_a_part_name_no_keywords(data):
    table = table_of(data[["age", "ill"]].assign(group=["rare"] * 12 + ["usual"] * 288))
    study = Study.run(table, role_settings.read(table, form_for(table, "ill")), ("age", "group"))
    html = parts.fairness(study, {}).html
    assert "That takes more patients" in html and "For other bands" in html
    assert "min_count" not in html and "Set cuts" not in html
    note = "<li>&#x27;&lt;b&gt;&#x27;: Set horizon to judge risks.</li>"
    assert wording.section(note) == note.replace("horizon", "“Risk by”")
