"""No table, plot, note or pickle gives away a few patients."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space

import shapleyvic as sv
from shapleyvic.data.disclosure import Patients, cells_to_withhold, pool_rare

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.errors.DataNote")


def cohort(visits=1, **sizes):
    """400 patients, in units of the given sizes and a main one."""
    rng = np.random.default_rng(0)
    unit = np.repeat([*sizes, "main"], [*sizes.values(), 400 - sum(sizes.values())])
    data = pd.DataFrame({"MRN": [f"R{i:05}" for i in range(400)], "unit": unit})
    data = data.assign(age=rng.normal(60, 9, 400), sex=np.resize(["F", "M"], 400))
    data["y"] = (rng.logistic(size=400) < (data.age - 60) / 9).astype(int)
    return data.loc[data.index.repeat(visits)].reset_index(drop=True)


def analyze(data, predictors=("age", "unit")):
    return sv.analyze(data, "y", list(predictors), n_models=30, tolerance=0.05, quiet=True)


@pytest.mark.parametrize("visits", [1, 6])
@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"a": 5, "b": 50}, {"a": 5, "b": 50, "main": 345}),
        ({"a": 3, "b": 3, "c": 50}, {"(rare)": 6, "c": 50, "main": 344}),
        ({"a": 1, "b": 50}, {"b": 50, "main or rare": 350}),
    ],
)
def test_the_cohort_table_and_the_audit_pool_the_same_patients(sizes, expected, visits):
    data = cohort(visits, **sizes)
    result, rows = analyze(data), {name: n * visits for name, n in expected.items()}
    table = sv.report.cohort_table(result)["All"]
    assert table["Patients", "n"] == "400"
    shown = {line.removesuffix(", n (%)"): x.split()[0] for line, x in table["unit"].items()}
    assert shown == {name: f"{n:,}" for name, n in rows.items()}
    groups = sv.fairness.audit(result, data, "unit").groups.loc["unit"]
    assert groups["size"].to_dict() == rows and groups.events.sum() == data.y.sum()


def test_a_rare_flag_and_a_few_holes_are_not_split_by_outcome():
    data = cohort(b=50).assign(flag=lambda d: (d.index % 150 == 0) * 1)
    data.loc[7, "age"], data.loc[99, "unit"] = np.nan, None
    table = sv.report.cohort_table(analyze(data, ["age", "unit", "flag"]))
    assert table.loc["flag"].to_numpy().tolist() == [["<5 patients differ", "-", "-"]]
    assert table.loc["age", "missing, n (%)"].tolist()[1:] == ["-", "-"]
    assert list(table.loc["unit"].index) == ["b, n (%)", "main or missing, n (%)"]


def test_a_small_intersection_is_withheld_with_those_that_would_reveal_it():
    data = cohort(a=8, b=40, c=100)
    audit = sv.fairness.audit(analyze(data), data, ["unit", "sex"], min_count=1)
    cells = audit.groups.loc["unit × sex"]
    hidden = cells[cells.flag == "withheld"]
    assert list(hidden.index) == ["a × F", "a × M", "b × F", "b × M"]
    assert hidden.drop(columns=["size", "flag"]).isna().all(axis=None)
    assert cells.events["c × F"] == data.query("unit == 'c' and sex == 'F'").y.sum()
    assert not audit.gaps[["highest", "lowest"]].isin(list(hidden.index)).any(axis=None)
    assert [text.get_text() for text in audit.plot().texts].count("withheld") == 4
    assert "withheld" in str(audit)


@settings(max_examples=60)
@given(st.integers(0, 10_000))
def test_no_small_cell_follows_from_the_cells_and_totals_shown(seed):
    rng = np.random.default_rng(seed)
    ids = rng.integers(0, 120, 200)
    patients = Patients(ids, np.ones(200))
    drawn = (rng.choice(4, 120, p=rng.dirichlet([1] * 4))[ids] for _ in range(rng.integers(2, 4)))
    margins = [pool_rare(values.astype(float), "abcd", patients)[0] for values in drawn]
    assert all(pd.Series(ids).groupby(margin).nunique().min() >= 5 for margin in margins)
    kinds, cells = np.unique(np.transpose(margins), axis=0, return_inverse=True)
    withheld = cells_to_withhold(cells.ravel(), margins, patients)
    totals = [kind == level for kind in kinds.T for level in set(kind)]
    free = null_space(np.vstack([*totals, np.eye(len(kinds))[~withheld]]))
    small = pd.Series(ids).groupby(cells.ravel()).nunique().to_numpy() < 5
    assert (np.linalg.norm(free[small], axis=1) > 1e-6).all()


def test_a_card_gives_no_points_of_their_own_to_a_few_patients():
    data = cohort(12, lone=1, b=50)
    cuts = {"age": [60, data.age.max()]}
    card = sv.score_card(analyze(data), ["age", "unit"], cuts=cuts)
    table = card.table()
    assert list(table.loc["age"].index) == ["< 60", "≥ 60"] and "join the next" in card.notes[-1]
    assert table.loc["unit", "rows"].to_dict() == {"b": 600, "main, or rare": 4200}
    assert card.points(pd.DataFrame({"age": 50, "unit": ["lone", "main"]})).nunique() == 1


@pytest.mark.parametrize(("label", "hidden"), [("zetland", 1), ("Aran", 2)])  # the reference
def test_a_report_neither_names_a_rare_level_nor_gives_its_effect(label, hidden):
    data = cohort(b=50, **{label: 1})
    selection = sv.select(result := analyze(data), keep=["unit", "age"])
    assert len(selection.rare_terms) == hidden
    audit = sv.fairness.audit(result, data, "unit")
    page = sv.report.render_section(result, selection=selection, fairness=audit)
    assert label not in page and ("unit[main]" in page) == (hidden == 1)
    assert len(selection.plot_effects().get_yticklabels()) == 3 - hidden


def test_notes_name_a_label_only_if_enough_patients_have_it():
    data = cohort(6, **{"Ann Lee": 1, "ann lee": 1, "north": 9, "North": 20})
    (note,) = (note for note in analyze(data).notes if "spellings" in note)
    assert "'North'" in note and "(rare)" in note and "Lee" not in note.title()


def test_a_file_with_rows_still_counts_patients_and_not_visits(tmp_path):
    result = analyze(cohort(6, a=1, b=50))
    result.save(file := tmp_path / "a.svic", include_rows=True)
    assert b"R00399" not in file.read_bytes()
    assert sv.report.cohort_table(sv.load(file)).equals(sv.report.cohort_table(result))


def test_a_fitted_selector_holds_no_rows():
    data = cohort(b=50)
    selector = sv.ShapleyVICSelector(n_models=50).fit(data[["MRN", "age", "unit"]], data.y)
    held = pickle.dumps(selector)
    assert b"R00399" not in held and data.age.to_numpy()[:1].tobytes() not in held
    selection = pickle.loads(held).selection_
    assert selection.regression.design is selection.result.ensemble.regression.design is None
    direct = sv.select(data[["MRN", "age", "unit", "y"]], "y", n_models=50)
    assert selection.predict(data).equals(direct.predict(data))
    assert "age" in str(selection) and selection.plot_effects()


def test_a_pickle_holds_only_what_its_model_reads_and_still_works():
    data = cohort(3, b=50)
    data = data.set_axis([f"Visit {i}" for i in data.index]).assign(remark="Confidential")
    result = analyze(data)
    selection, card = sv.select(result), sv.score_card(result, ["age"])
    assert selection.statsmodels is not None  # It is cached, with the rows' index.
    for made in (result, selection, card):
        held = pickle.dumps(made)
        assert not any(text in held for text in (b"R00399", b"Visit 1199", b"Confidential"))
        assert str(pickle.loads(held)) == str(made)
    copy, checked = pickle.loads(pickle.dumps(result)), sv.fairness.check(result, "sex")
    assert sv.report.cohort_table(copy).equals(sv.report.cohort_table(result))
    assert sv.fairness.check(copy, "sex", train=data).equals(checked)
    with pytest.raises(sv.DataError, match="as train"):
        sv.fairness.check(copy, "sex")


def test_held_out_rows_are_guarded_like_the_training_rows():
    held_out = cohort(b=50, zetland=1).set_index("MRN").assign(remark="Confidential")
    result = sv.explain(analyze(cohort(b=50)).ensemble, explain_on=held_out, tolerance=0.05)
    assert any("unit: (rare) never occurs" in note for note in result.notes)
    assert not any(text in pickle.dumps(result) for text in (b"R00399", b"Confidential"))
