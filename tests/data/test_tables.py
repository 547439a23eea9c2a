"""The tables that analysts really have."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from brute_force import cohort, contributions, row_losses, sage
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import shapleyvic as sv
from shapleyvic.data.columns import read_column
from shapleyvic.data.doubts import Doubt, leave_out
from shapleyvic.data.identifiers import patient_column
from shapleyvic.data.sample import Sample
from shapleyvic.models.prepare import prepare


def run(data, outcome="y", *args, **options):
    return sv.analyze(data, outcome, *args, n_models=40, **options)


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


def unrelated(data):
    """Every other row of each outcome."""
    return data.groupby("y").cumcount() % 2 == 0


def variables(table, *args, **options):
    return prepare(table, "y", *args, **options).encoder.variables


@pytest.fixture(scope="module")
def data():
    return cohort(300)


@pytest.fixture(scope="module")
def clean(data):
    return run(data)


SAME_TABLE = {
    "1/2 outcome": lambda d: d.assign(y=d.y + 1),
    "bool outcome": lambda d: d.assign(y=d.y == 1),
    "yes/no outcome": lambda d: d.assign(y=np.where(d.y, np.where(d.flag, "Yes", " yes"), "NO")),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow dtypes": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "numbers as text": lambda d: d.assign(a=d.a.map(repr)),
    "unused categories": lambda d: d.assign(group=pd.Categorical(d.group, list("opqrs"))),
    "cased and padded": lambda d: d.assign(group=d.group.mask(d.a > 1, d.group.str.upper() + " ")),
    "duplicated index": lambda d: d.set_axis([0] * len(d)),
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "rows without outcome": lambda d: pd.concat([d, d[:9].assign(y=np.nan, group="z")]),
    "junk": lambda d: d.assign(
        patient_id=np.arange(len(d)) * 17,
        Nr=np.arange(len(d)),
        code=[f"P{i}" for i in range(len(d))],
        seen=pd.date_range("2020-01-01", periods=len(d)),
        born=[f"{1 + i % 28}/03/19{50 + i % 40}" for i in range(len(d))],
        remarks=[f"seen on ward {i}" for i in range(len(d))],
        site="A",
        empty=np.nan,
    ),
    "repeats": lambda d: d.assign(
        pounds=(d.b * 2.2046).round(1),
        total=d.a + d.b,
        is_q=d.group == "q",
    ),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_gives_the_clean_tables_result(name, data, clean):
    np.testing.assert_allclose(run(SAME_TABLE[name](data)).values, clean.values, atol=1e-9)


@pytest.mark.parametrize("name", ["junk", "repeats"])
def test_every_column_left_out_is_named(name, data):
    messy = SAME_TABLE[name](data)
    with pytest.warns(sv.DataNote) as printed:
        result = run(messy)
    assert [str(warning.message) for warning in printed] == list(result.notes)
    for column in messy.columns.difference(data.columns):
        assert noted(result, f"Left out '{column}'")


def test_odd_column_names(data, clean):
    renamed = data.set_axis([0, "d.time x", "größe (cm)", "a[b]", 1], axis=1)
    result = run(renamed, 1, [0, "d.time x", "größe (cm)", "a[b]"])
    np.testing.assert_allclose(result.values, clean.values)


def test_the_callers_table_is_never_changed(data):
    messy = data.assign(b=data.b.mask(data.a > 1), group=data.group + " ").rename(columns={"a": 3})
    before = messy.copy(deep=True)
    run(messy, explain_on=messy, weights=np.ones(300)).ensemble.predict(messy)
    pd.testing.assert_frame_equal(messy, before)


def test_gustos_four_exact_functions(public_table):
    table = public_table("gusto.csv.gz")
    with pytest.raises(sv.DataError, match=r"'grpl' looks like labels.*'grps' looks like labels"):
        sv.fit_regression(table, "day30")  # codes of groups of hospitals, within regions
    model = sv.fit_regression(table, "day30", exclude=["grpl", "grps"])
    repeats = {"sho": "'Killip'", "ant": "'miloc'", "tpa": "'tx'"}
    for name, parents in repeats.items():
        assert noted(model, f"'{name}'", parents)
    assert noted(model, "'hig' is an exact function of 'miloc', 'pmi', so they share")
    assert len(model.encoder.variables) == 23


def test_a_named_threshold_stays(data):
    result = run(data.assign(old=data.b > 55), "y", ["b", "old"])
    assert list(result.values) == ["b", "old"]
    assert noted(result, "'old' is an exact function of 'b'")


def test_a_shared_outlier_does_not_make_columns_repeat(data):
    spoilt = data.copy()
    spoilt.loc[0, ["a", "b"]] = 99999
    assert {"a", "b"} <= set(sv.fit_regression(spoilt, "y").encoder.variables)


def test_none_and_genotypes_are_levels(data):
    for levels in (["Mild", "None", "Unknown"], ["AA", "Aa", "aa"]):
        table = data.assign(group=data.group.map(dict(zip("pqr", levels, strict=True))))
        assert list(sv.fit_regression(table, "y", "group").encoder.inputs[0].levels) == levels


def test_events_from_several_labels(data, clean):
    graded = data.assign(y=data.y * (1 + data.flag))
    np.testing.assert_allclose(run(graded, event=[1, 2]).values, clean.values)


def with_value(column, value):
    return lambda d: d.assign(**{column: [value, *d[column][1:]]})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.assign(y=1), {}, "one class only"),
        (lambda d: d.assign(y=np.nan), {}, "'y' is empty"),
        (lambda d: d.assign(y=d.y + d.flag), {}, "Set family"),
        (lambda d: d.assign(y=d.group), {}, "Set event"),
        (lambda d: d.assign(y=d.group), {"family": "ordinal"}, "order of 'y' is not known"),
        (lambda d: d.assign(y=d.group), {"event": "qq"}, "Did you mean 'q'"),
        (lambda d: d.assign(y=d.y + 1), {"time": "b"}, "Set event"),
        (lambda d: d.assign(y=d.y + 1), {"criterion": "prauc"}, "Set event"),
        (lambda d: d, {"time": "a"}, "negative"),
        (with_value("b", np.inf), {}, "'b' holds infinite"),
        (with_value("b", "<5"), {}, "'b' should hold numbers but has '<5'"),
        (lambda d: d.assign(b=[f"{x:.1f}".replace(".", ",") for x in d.b]), {}, "'b' should hold"),
        (lambda d: pd.concat([d, d.a], axis=1), {}, "2 columns are named 'a'"),
        (lambda d: d[:5], {}, "cannot estimate"),
        (lambda d: d[:0], {}, "empty"),
        (lambda d: d, {"predictors": ["Flags"]}, "Did you mean 'flag'"),
        (lambda d: d, {"predictors": ["a", "y"]}, "part of the outcome"),
        (lambda d: d, {"categorical": "a"}, "levels in 'a'"),
        (lambda d: d, {"weights": "b"}, "whole numbers"),
        (lambda d: d, {"groups": {"g": ["a"], "h": ["a", "b"]}}, "two groups"),
        (lambda d: d[["y"]].assign(site=1), {}, "No predictor is left"),
        (lambda d: d.assign(day=pd.Timestamp("2020")), {"predictors": "day"}, "'day' holds dates"),
        (lambda d: d, {"groups": ["a", "b"]}, "groups must map"),
        (lambda d: d, {"outcome": "y ~ a"}, "set formula"),
        (lambda d: d, {"outcome": ["y"]}, "one column's name"),
        (lambda d: {"a": [1, 2], "y": [1]}, {}, "no table"),
        (lambda d: d.to_numpy(), {}, "not a ndarray"),
    ],
)
def test_refusals_name_the_cause(data, change, options, message):
    with pytest.raises(sv.DataError, match=message):
        run(change(data), **options)


def test_too_many_variables_are_refused():
    with pytest.raises(sv.DataError, match="limit of 500"):
        run(pd.DataFrame(np.eye(600)), 0)


def test_new_rows_with_new_levels_and_holes(data, clean):
    rows = data.copy()
    rows.loc[2:7, "group"], rows.loc[1, "a"] = "new", np.nan  # a rarer label would be masked
    result = sv.explain(clean.ensemble, rows[rows.group != "r"])
    assert noted(result, "'new' never occurs")
    assert noted(result, "Missing values of 'a'")
    assert np.isfinite(result.values).all(axis=None)
    with pytest.raises(sv.DataError, match=r"'group'.*same way"):
        clean.ensemble.predict(data.assign(group=data.flag))
    with pytest.raises(sv.DataError, match=r"'y'.*same way"):
        sv.explain(clean.ensemble, data.assign(y=data.y + 1))


def holed_cohort(seed, n=600):
    """`cause` drives the outcome and is often missing, at random given its harmless `twin`."""
    rng = np.random.default_rng(seed)
    cause = rng.normal(size=n)
    twin = 0.8 * cause + 0.6 * rng.normal(size=n)
    y = (1.2 * cause + rng.logistic(size=n) > 0) * 1
    holes = rng.random(n) < np.where(twin > 0, 0.5, 0.2)
    return pd.DataFrame({"cause": np.where(holes, np.nan, cause), "twin": twin, "y": y})


def test_holes_are_filled_by_regression_on_the_training_rows():
    table = holed_cohort(0)
    encoder = sv.fit_regression(table, "y").encoder
    seen = table.dropna()
    line = np.polyval(np.polyfit(seen.twin, seen.cause, 1), [-1, 2])
    filled = encoder.matrix(pd.DataFrame({"cause": np.nan, "twin": [-1, 2]}), [])
    np.testing.assert_allclose(filled[:, 0], line, atol=0.01)
    assert encoder.variables == ("cause", "twin", "cause (missing)")


def test_filling_does_not_make_a_correlated_null_variable_significant():
    found = [sv.analyze(holed_cohort(seed), "y", n_models=200).significant for seed in range(40)]
    assert sum("twin" in names for names in found) <= 4
    assert sum("cause" in names for names in found) >= 38


def test_multiple_imputation_is_unbiased_and_wider():
    table = holed_cohort(1, 3000)
    multiple, filled = (
        sv.analyze(table, "y", missing=missing, epsilon=0, explain_on=table[:1000], n_models=400)
        for missing in ("multiple", "fill")
    )
    assert multiple.ensemble.optimum["cause"] == pytest.approx(1.2, abs=0.2)
    assert multiple.values["cause"].std() > filled.values["cause"].std()
    assert multiple.significant == ["cause"]


@pytest.mark.parametrize("missing", ["fill", "multiple"])
def test_a_mere_cause_of_holes_is_not_important(missing):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4000, 3)), columns=["holed", "real", "cause"])
    table["y"] = (table.holed + 0.4 * table.real + rng.logistic(size=4000) > 0) * 1
    holes = 2 * table.y + table.real + table.cause + rng.logistic(size=4000) > 2
    result = sv.analyze(
        table.assign(holed=table.holed.mask(holes)), "y", missing=missing, epsilon=0
    )
    assert "real" in result.significant
    assert "cause" not in result.significant
    assert result.summary().p_value["cause"] > 0.05
    assert abs(result.summary().importance["cause"]) < 0.001


@pytest.mark.parametrize(("family", "roles"), [("binary", {}), ("cox", {"time": "time"})])
def test_with_flags_the_values_still_sum_to_the_models_gain(family, roles):
    table = cohort(200, family=family).drop(columns="group")
    table["b"] = table.b.mask(table.a + table.y > 1)
    result = run(table, tolerance=0, shapes="linear", **roles)
    encoder, model = result.ensemble.regression.encoder, result.ensemble.coefficients.iloc[0]
    filled = table.assign(**dict(zip(encoder.terms, encoder.matrix(table, []).T, strict=True)))
    values = sage(contributions(model, filled), row_losses(family, model, filled, filled))[0]
    assert "b (missing)" in values
    assert result.values.iloc[0].sum() == pytest.approx(values.sum(), abs=1e-6)


def test_drop_says_how_many_rows_went():
    table = holed_cohort(2)
    result = run(table, missing="drop")
    assert noted(result, f"Left out {table.cause.isna().sum()} rows of 600")
    np.testing.assert_allclose(result.values, run(table.dropna()).values)


def test_columns_missing_together_share_a_flag(data):
    holes = np.arange(300) < 60
    summary = run(data.assign(b=data.b.mask(holes), group=data.group.mask(holes))).summary()
    assert "b, group (missing)" in summary.index
    assert summary.missing["b"] == pytest.approx(0.2)


def test_in_the_stroke_table_the_hole_predicts_and_bmi_does_not(public_table):
    result = sv.analyze(public_table("stroke.csv"), "stroke", n_models=200)
    assert "bmi (missing)" in result.significant
    assert "bmi" not in result.significant
    assert result.ensemble.regression.n_rows == 5110


COLUMNS = {
    "normal": lambda rng, n, y: rng.normal(size=n),
    "skewed": lambda rng, n, y: np.exp(4 * rng.normal(size=n)),
    "outlier": lambda rng, n, y: np.append(rng.normal(size=n - 1), 1e7),
    "tiny": lambda rng, n, y: rng.normal(size=n) * 1e-30,
    "rare": lambda rng, n, y: (rng.random(n) < 0.03) * 1,
    "factor": lambda rng, n, y: rng.choice(["a", "B ", "b", "None", "NA", "z"], n),
    "levels": lambda rng, n, y: [f"l{k}" for k in rng.geometric(0.3, n)],
    "mixed": lambda rng, n, y: rng.choice(np.array([1, 2.5, "x", None, True], object), n),
    "constant": lambda rng, n, y: np.full(n, 0.1),
    "leak": lambda rng, n, y: y + 0.01 * rng.normal(size=n),
    "copy": lambda rng, n, y: y,
    "index": lambda rng, n, y: np.arange(n),
}


@settings(max_examples=200)
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([3, 8, 20, 50, 150]),
    kinds=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=6),
    holes=st.sampled_from([0, 0, 0.05, 0.4, 0.95]),
    family=st.sampled_from(["binary", "binary", "continuous", "ordinal", "cox"]),
    missing=st.sampled_from(["fill", "fill", "drop", "multiple"]),
    method=st.sampled_from(["calibrated", "published"]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_messy_tables_end_finite_or_in_a_data_error(seed, n, kinds, holes, family, missing, method):
    rng = np.random.default_rng(seed)
    y = rng.binomial({"ordinal": 3, "continuous": 50}.get(family, 1), rng.uniform(0.05, 0.6), n)
    table = pd.DataFrame({f"{k}{at}": COLUMNS[k](rng, n, y) for at, k in enumerate(kinds)})
    table = table.mask(rng.random(table.shape) < holes * rng.random(len(kinds))).assign(y=y)
    options = {"family": family, "missing": missing, "method": method}
    if family == "cox":
        table, options["time"] = table.assign(time=rng.integers(0, 30, n)), "time"
    try:
        result = sv.analyze(table, "y", n_models=20, **options)
    except sv.DataError:
        return
    assert np.isfinite(result.summary().drop(columns="verdict").astype(float)).all(axis=None)
    assert np.isfinite(result.ensemble.predict(table)).all(axis=None)


def levels_of(table, name):
    return sv.fit_regression(table, "y", name).encoder.inputs[0].levels


def test_a_minus_beside_a_plus_is_a_level(data, tmp_path):
    signs = data.assign(flag=np.where(data.flag, "+", "-"), y=np.where(data.y, "+", "-"))
    signs.assign(b=signs.b.astype(object).mask(data.a > 2, "-")).to_csv(tmp_path / "t.csv")
    read = sv.read_table(tmp_path / "t.csv")
    assert read.b.isna().sum() == (data.a > 2).sum() > 0
    expected = sv.fit_regression(data, "y", ["a", "flag"]).predict(data)
    for table in (signs, read):
        model = sv.fit_regression(table, "y", ["a", "flag"], event="+")
        np.testing.assert_allclose(model.predict(table), expected)
        np.testing.assert_allclose(model.predict(table[data.flag == 0]), expected[data.flag == 0])


def test_a_rows_level_does_not_depend_on_the_other_rows(data):
    table = data.assign(group=data.group.map({"p": "AA", "q": "Aa", "r": "aa"}))
    model = sv.fit_regression(table, "y")
    for absent in ("AA", "Aa", "aa"):
        rows = table.group != absent
        np.testing.assert_allclose(model.predict(table[rows]), model.predict(table)[rows])
    assert levels_of(table[table.group != "aa"], "group") == ("AA", "Aa")


@pytest.mark.parametrize(("box", "hole"), [(int, None), (int, pd.NA), (Decimal, None)])
def test_boxed_numbers_with_holes_stay_numbers(data, box, hole):
    counts = np.arange(300) % 5
    boxed = pd.Series([hole, *map(box, counts[1:].tolist())], dtype=object)
    found = sv.fit_regression(data.assign(n=boxed), "y").coefficients
    expected = sv.fit_regression(data.assign(n=[np.nan, *counts[1:]]), "y").coefficients
    pd.testing.assert_series_equal(found, expected)


def test_few_numbers_read_as_labels_are_called_out(data):
    table = data.assign(parity=["unknown", *map(str, np.arange(299) % 5)])
    assert noted(sv.fit_regression(table, "y"), "parity", "count as labels")


@pytest.mark.parametrize("unit", ["kg", "mg/dL", " kg/m2", "y"])
def test_numbers_with_units_are_no_factor(data, unit):
    with pytest.raises(sv.DataError, match="'b' should hold numbers"):
        run(data.assign(b=[f"{x:.0f}{unit}" for x in data.b]))


def test_bytes_are_labels(data):
    table = data.assign(group=[b"", *(label.encode() for label in data.group[1:])])
    assert levels_of(table, "group") == ("p", "q", "r")


@pytest.mark.parametrize(("labels", "event"), [(["No", "Yes"], "Yes"), ([0, 1], None)])
def test_an_unknown_outcome_is_missing_and_not_a_non_event(data, clean, labels, event):
    known = data.assign(y=np.array(labels, dtype=object)[data.y])
    table = pd.concat([known, data[:30].assign(y="Unknown")])
    result = run(table, event=event, explain_on=table)
    assert noted(result, "Left out 30 rows")
    np.testing.assert_allclose(result.values, clean.values, atol=1e-9)


def test_codes_for_unknown_are_called_out(data, clean):
    coded = data.assign(y=[9, *data.y[1:]], b=[999, *data.b[1:]], flag=[-9, *data.flag[1:]])
    model = sv.fit_regression(coded, "y", event=1)
    assert noted(model, "'0', '9' all count as no event")
    assert noted(model, "b: 999 is far")
    assert noted(model, "flag: -9 is far")
    assert not clean.notes


def test_screening_keeps_predictors_and_finds_identifiers(data):
    rng = np.random.default_rng(0)
    predictors = {
        "index": rng.integers(9, size=300),
        "visit_no": rng.integers(1, 6, size=300),
        "drug": rng.choice(["Augmentin 625", "Novolog 70", "Octreotide 100"], 300),
    }
    junk = {
        "Patient": rng.choice(10**6, 300, replace=False),
        "NHS number": rng.choice(10**9, 300, replace=False),
        "line": list(map(str, range(300))),
        "seen": [f"{1 + i % 28} March {1990 + i % 11}" for i in range(300)],
        "bp": [f"{100 + i % 83}/{60 + i % 41}" for i in range(300)],
    }
    model = sv.fit_regression(data.assign(**predictors, **junk), "y")
    assert model.encoder.variables == ("a", "b", "flag", "group", *predictors)
    assert noted(model, "'bp'", "two numbers")


def test_weights_taken_from_a_column_are_no_predictor(data):
    table = data.assign(n=1 + np.arange(300) % 3)
    by_name = run(table, weights="n")
    for weights in (table.n.to_numpy(), table.n.tolist()):
        pd.testing.assert_frame_equal(run(table, weights=weights).values, by_name.values)
    assert noted(sv.explain(by_name.ensemble, data), "counts once", "'n'")


def test_a_column_that_is_left_out_costs_no_rows(data, clean):
    result = run(data.assign(ticked=np.where(unrelated(data), "Yes", None)), missing="drop")
    np.testing.assert_allclose(result.values, clean.values, atol=1e-9)
    assert noted(result, "'ticked'", "blank means no")


def test_recoded_explanation_rows_are_called_out(data, clean):
    recoded = data.assign(flag=data.flag + 1, b=data.b / 18)
    assert noted(sv.explain(clean.ensemble, recoded), "'b', 'flag' differ greatly")
    assert not sv.explain(clean.ensemble, cohort(100, 1)).notes
    assert noted(sv.explain(clean.ensemble, data.assign(a=data.a * 18)), "'a' differ greatly")


def test_a_repeat_costs_no_rows(data, clean):
    table = data.assign(pounds=(data.b * 2.2).mask(data.a > 0.5))
    result = run(table, missing="drop")
    np.testing.assert_allclose(result.values, clean.values, atol=1e-9)
    assert result.notes == ("Left out 'pounds': it repeats 'b'.",)


@pytest.mark.parametrize("missing", ["fill", "multiple"])
def test_a_nearly_empty_column_hides_no_effect(data, clean, missing):
    table = data.assign(lab=pd.Series([0.3, -1.2, 0.8, 2.0]))
    result = run(table, missing=missing)
    np.testing.assert_allclose(result.values, clean.values, atol=1e-9)
    assert noted(result, "Left out 'lab'", "4 rows of 300")
    assert noted(run(table, "y", ["a", "lab"], missing=missing), "'lab'", "may mask")


def test_arrow_decimals_are_numbers(data):
    counts = pa.array(np.arange(300) % 4 * 1.0).cast(pa.decimal128(10, 0))
    assert levels_of(data.assign(n=pd.arrays.ArrowExtensionArray(counts)), "n") is None


@pytest.mark.parametrize("name", ["time", "futime", "Follow-up days", "OS_MONTHS", "d.time"])
def test_follow_up_time_is_no_default_predictor(data, clean, name):
    timed = data.assign(**{name: np.random.default_rng(0).exponential(100, len(data))})
    result = run(timed)
    assert noted(result, name, "follow-up time")
    pd.testing.assert_frame_equal(result.summary(), clean.summary())
    assert name in run(timed, "y", ["a", name]).summary().index


def visits(name, labels, each=3):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: labels, "infected": rng.integers(0, 2, len(labels))})
    table = table.loc[table.index.repeat(each)].reset_index(drop=True)
    table["sbp"] = rng.normal(130, 10, len(table)).round()
    return table.assign(y=3 * table.infected + rng.normal(size=len(table)))


NAMES = [f"{first} {last}" for first in "ABCDEFGHIJ" for last in "KLMNOP"]
PATIENTS = [
    ("Patient Name", NAMES, 3),
    ("MRN", 7919 * np.arange(60), 5),
    ("USUBJID", [f"01-{i}" for i in range(60)], 30),
    ("Subject", pd.Categorical(range(6)), 11),
    ("id", np.arange(60.0), 2),
    ("pt", np.arange(60), 4),
    ("Hospital No.", [f"H{i}" for i in range(60)], 3),
]


@pytest.mark.parametrize(("name", "labels", "each"), [*PATIENTS, ("wer", NAMES, 12)])
def test_the_column_of_repeated_patients_is_found(name, labels, each):
    table = visits(name, labels, each)
    assert patient_column(table.assign(visit_id=range(len(table)))) == name
    assert patient_column(visits(name, labels, 1)) is None


def test_measurements_and_groups_are_no_patients(data):
    rng = np.random.default_rng(0)
    table = data.assign(
        pt=rng.integers(10, 40, 300),
        patient=rng.choice(["inpatient", "outpatient", "day case"], 300),
        site_id=np.arange(300) // 10,
        urban=np.arange(300) < 100,
    )
    assert patient_column(table) is None


@pytest.mark.parametrize(("name", "labels", "each"), PATIENTS)
def test_an_identifier_that_repeats_is_no_predictor(name, labels, each):
    table = visits(name, labels, each)
    assert variables(table) == variables(table, formula="y ~ .") == ("infected", "sbp")


@pytest.mark.parametrize(("labels", "each"), [(NAMES, 3), (NAMES, 15), (range(60), 4)])
def test_patients_under_an_unknown_heading_are_asked_about(labels, each):
    table = visits("wer", labels, each)
    with pytest.raises(sv.DataError, match=r"'wer' looks like.*categorical.*exclude") as refusal:
        variables(table)
    assert NAMES[0] not in str(refusal.value)
    assert variables(table, exclude="wer") == ("infected", "sbp")


def test_patients_are_a_factor_only_on_request():
    table = visits("Patient Name", NAMES)
    with pytest.raises(sv.DataError, match="identifies patients"):
        variables(table, ["Patient Name", "sbp"])
    assert "Patient Name" in variables(table, categorical="Patient Name")


def test_a_function_stays_unless_a_factor_says_it_all(data):
    table = data.assign(ward=np.arange(300) % 3, band=pd.cut(data.b, [0, 45, 55, 200]))
    table = table.assign(surgical=table.ward == 1, either=(data.group == "q") | (data.flag == 1))
    encoder = sv.fit_regression(table, "y", quiet=True).encoder
    assert (encoder.sources("ward"), encoder.sources("b")) == (["ward", "surgical"], ["b", "band"])
    assert "either" in encoder.variables
    assert "surgical" not in variables(table, categorical="ward")


def trial(**columns):
    arm = np.repeat(["drug", "placebo"], 60)
    y = 8 * (arm == "drug") + np.random.default_rng(0).normal(0, 5, 120)
    return pd.DataFrame({**columns, "treatment": arm, "y": y})


@pytest.mark.parametrize("start", [2001, 900001])
def test_a_number_that_fixes_the_treatment_never_replaces_it(start):
    numbers = np.r_[1001:1061, start : start + 60]
    assert variables(trial(screening_no=numbers)) == ("treatment",)
    assert "treatment" in variables(trial(kit=numbers), ["kit", "treatment"])
    for labels in (numbers, numbers // 2, np.repeat(list("abcdef"), 20)):
        with pytest.raises(sv.DataError, match=r"'kit'.*exclude"):
            variables(trial(kit=labels))


def test_times_and_years_of_a_measurement_are_predictors():
    table = trial(Time=np.arange(120) % 24 / 2, year=np.random.default_rng(0).permutation(120))
    assert variables(table.assign(year=table.year + 1900)) == ("Time", "year", "treatment")


# Each makes a column from ranks, which are 0 to 299 in some order.
DOUBTFUL = {
    "time": lambda rank: rank / 3,
    "depth": lambda rank: rank + 7,
    "arm_id": lambda rank: rank // 100,
    "when": lambda rank: 43000 + 3 * rank,
    "bp": lambda rank: [f"{100 + k // 3}/{60 + k % 41}" for k in rank],
    "marker": lambda rank: np.where(rank % 12 == 0, rank / 7, np.nan),
    "ticked": lambda rank: np.where(rank > 150, "Yes", None),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_doubtful_column_goes_only_if_it_says_nothing_of_the_outcome(name):
    rng = np.random.default_rng(0)
    rank = rng.permutation(300)
    table = pd.DataFrame({"a": rng.normal(size=300), name: DOUBTFUL[name](rank)})
    harmless = prepare(table.assign(y=rank // 12 % 2), "y")
    assert harmless.encoder.variables == ("a",)  # and no flag of its missing values
    assert noted(harmless, f"Left out '{name}'")
    with pytest.raises(sv.DataError, match=rf"'{name}'.*related to the outcome.*exclude"):
        variables(table.assign(y=rank > 140))


@pytest.mark.parametrize("is_factor", [False, True])
def test_related_means_what_the_rank_tests_say(is_factor):
    rng = np.random.default_rng(0)
    for _ in range(60):
        x, counts = rng.integers(0, 4, 30) * 1.0, rng.integers(1, 3, 30)
        y = 0.2 * x + rng.normal(size=30)
        each_x, ranks = x.repeat(counts), stats.rankdata(y.repeat(counts))
        test = stats.spearmanr(each_x, ranks)
        if is_factor:
            test = stats.f_oneway(*(ranks[each_x == level] for level in np.unique(x)))
        try:
            leave_out(
                [Doubt("x", "", "", x, is_factor)], Sample(np.arange(30), y, None, counts), []
            )
        except sv.DataError:
            assert test.pvalue < 0.05
        else:
            assert test.pvalue >= 0.05


def test_a_repeat_takes_its_flag_along(data):
    assert variables(data.assign(pounds=(data.b * 2.2).mask(data.a > 0.5))) == variables(data)
    holed = data.assign(group=data.group.mask(data.a > 0.5))
    assert variables(holed.assign(pounds=(data.b * 2.2).mask(data.a > 0.5))) == variables(holed)


def test_a_spreadsheets_day_numbers_are_dates(data):
    days = 43000 + 400 * data.y + np.arange(300) % 97
    dates = {"admitted": days + 0.25, "DOB": days - 25000, "VisitDate": days.astype(str)}
    amounts = {"birth weight": 3700 + data.b**2, "cost": np.arange(300) % 89 * 50 + 40000}
    assert variables(data.assign(**dates, **amounts)) == (*variables(data), *amounts)


@pytest.mark.parametrize("widened", [False, True])
def test_single_precision_numbers_are_read_as_they_were_typed(widened):
    rng = np.random.default_rng(0)
    digits, powers = rng.integers(-999_999, 999_999, 5000), rng.integers(1, 12, 5000)
    typed = np.array([float(f"{x}e-{power}") for x, power in zip(digits, powers, strict=True)])
    stored = pd.Series([*typed, np.nan, 0], dtype="float32")
    read = read_column(stored.astype(float) if widened else stored).values
    np.testing.assert_array_equal(read, [*typed, np.nan, 0])
    doubles = np.append(rng.normal(size=5000), 2.0**30 + 128)
    np.testing.assert_array_equal(read_column(pd.Series(doubles)).values, doubles)


@pytest.mark.parametrize(
    "bands",
    [
        ("<=20", "20-50", ">50", "Unknown"),
        ("Under 5", "5-9", "10-14", "100+"),
        ("under $900", "$900-$1,999", "$2,000-$9,999", ">$10,000"),
        ("(-inf, -2]", "(-2, 5]", "(5,100]", "(100, inf]"),
        ("<1", "1", "2", "≥3"),
    ],
)
def test_bands_start_from_the_lowest(bands):
    assert read_column(pd.Series(bands[::-1])).levels == bands


@pytest.mark.parametrize(("censored", "events"), [(1, 0), (0.4, 0), (0, 0.5)])
def test_times_that_are_missing_by_outcome_are_refused(censored, events):
    table, luck = cohort(300, family="cox"), np.random.default_rng(1).random(300)
    uneven = table.assign(time=table.time.mask(luck < np.where(table.y, events, censored)))
    with pytest.raises(sv.DataError, match=r"'time' is missing in .* censored"):
        variables(uneven, time="time")
    even = prepare(table.assign(time=table.time.mask(luck < 0.2)), "y", time="time")
    assert noted(even, f"Left out {(luck < 0.2).sum()} rows")


def test_huge_weights_are_analysed_or_refused(data):
    assert np.isfinite(run(data.assign(n=3e7), weights="n").summary().importance).all()
    for weight in (1e9, 1e19, 1e99):
        with pytest.raises(sv.DataError, match="'n' add up to"):
            run(data.assign(n=weight), weights="n")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_na_of_r_is_missing_like_any_nan():
    rng = np.random.default_rng(0)
    numbers = {"bmi": rng.normal(27, 4, 300), "age": rng.integers(20, 80, 300) * 1.0}
    numbers |= {"time": rng.exponential(size=300), "y": rng.integers(0, 2, 300) * 1.0}
    plain = pd.DataFrame(numbers).mask(rng.random((300, 4)) < 0.05)
    bits = np.where(plain.isna(), np.uint64(0x7FF00000000007A2), plain.to_numpy().view(np.uint64))
    from_r = pd.DataFrame(bits.view(float).copy(), columns=plain.columns)
    found, expected = (sv.fit_regression(x, "y", time="time") for x in (from_r, plain))
    assert found.coefficients.equals(expected.coefficients)
    assert found.predict(from_r).equals(expected.predict(plain))
    assert np.array_equal(from_r.to_numpy().view(np.uint64), bits)
