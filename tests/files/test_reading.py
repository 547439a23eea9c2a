"""Files as people save them give the clean table, or a message that names the cause."""

import datetime
import gzip
import io
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import shapleyvic as sv
from shapleyvic.data import precision
from shapleyvic.files import limits

pytestmark = pytest.mark.filterwarnings("ignore::shapleyvic.DataNote")


@pytest.fixture(scope="module")
def clean():
    rng = np.random.default_rng(0)
    n = 150
    table = pd.DataFrame(
        {
            "age": rng.integers(20, 90, n),
            "bmi": rng.normal(27, 4, n).round(2),
            "therapy": rng.choice(["None", "Total", "Médical, other"], n),
            "cost": rng.integers(500, 90_000, n),
            "died": rng.integers(0, 2, n),
        }
    )
    table.loc[[3, 120], "bmi"] = np.nan
    return table


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sv.read_table(tmp_path / name, **options)

    return write_and_read


def assert_same(table, clean):
    pd.testing.assert_frame_equal(table, clean, check_dtype=False, check_exact=True)


def csv(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n", **options})


def grouped(table, mark):
    return table.assign(cost=[f"{cost:,}".replace(",", mark) for cost in table["cost"]])


def totals(table, label):
    return f"{label},{table.bmi.sum():.2f},,{table.cost.sum()},{table.died.sum()}\n"


FORMS = {
    "plain": csv,
    "tabs": lambda t: csv(t, sep="\t"),
    "pipes": lambda t: csv(t, sep="|"),
    "decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "thousands commas": lambda t: csv(grouped(t, ",")),
    "thousands points": lambda t: csv(grouped(t, "."), sep=";", decimal=","),
    "thousands points among commas": lambda t: csv(grouped(t, "."), decimal=","),
    "thousands spaces": lambda t: csv(grouped(t, "\u202f"), sep=";", decimal=","),
    "currency": lambda t: csv(t.assign(cost=[f"${cost:,}" for cost in t["cost"]])),
    "byte-order mark": lambda t: "\ufeff" + csv(t, lineterminator="\r\n"),
    "old Mac lines": lambda t: csv(t, lineterminator="\r"),
    "all quoted": lambda t: csv(t, quoting=1),
    "title": lambda t: "Ward 5, 2024\n\n" + csv(t),
    "padded title": lambda t: "Ward 5,,,,\nExported,2024-01-05,,,\n,,,,\n" + csv(t),
    "sep line": lambda t: "sep=;\n" + csv(t, sep=";"),
    "group names": lambda t: "Baseline,,Care,,Result\n" + csv(t),
    "units": lambda t: csv(t).replace("died\n", "died\nyears,kg/m2,,EUR,0/1\n"),
    "empty rows": lambda t: csv(t).replace("\n", "\n\n,,,,\n  \n", 3) + ",,,,\n,,\n",
    "padding": lambda t: csv(t.assign(therapy=" " + t.therapy + "\u00a0").add_suffix(" ")),
    "row numbers": lambda t: csv(t, index=True),
    "R row names": lambda t: csv(t.set_axis(t.index + 1), index=True)[1:],
    "trailing separator": lambda t: csv(t, lineterminator=",\n"),
    "trailing separator in rows": lambda t: csv(t, lineterminator=",\n").replace(",\n", "\n", 1),
    "totals": lambda t: csv(t) + totals(t, "Total"),
    "unlabelled totals": lambda t: csv(t) + totals(t, t.age.sum()),
    "footnote": lambda t: csv(t) + "Source: the ward's records\n",
    "scattered remarks": lambda t: csv(t) + ",,Checked,,\n,against,,the register,\n,,,,May\n",
    "captions": lambda t: csv(t) + ",,Patients:,150,\nChecked on,2024-05-01,,,\n",
    "caption below a gap": lambda t: csv(t) + ",,,,\n,,All patients,150,\n",
    "space after commas": lambda t: csv(t, sep="|", quoting=2).replace("|", ", "),
    "singles as Stata exports them": lambda t: csv(
        t.assign(bmi=t.bmi.astype("float32").astype(float)), float_format="%.8g"
    ),
    "rule below": lambda t: csv(t) + "==========\n",
    "padded footnote": lambda t: csv(t) + "\nSource: the ward's records,,,,\n",
    "spaces, from R": lambda t: csv(t.set_axis(t.index + 1), sep=" ", index=True, na_rep="NA")[1:],
    "two files joined": lambda t: csv(t[:70]) + csv(t[70:]),
    "subtotal": lambda t: csv(t[:70]) + totals(t[:70], "Subtotal") + csv(t[70:], header=False),
    "statistics": lambda t: (
        csv(t)
        + "\n"
        + csv(
            t.describe().iloc[:4].reindex(columns=t.columns).assign(age=["N", "Mean", "SD", "Min"])
        )
    ),
    "unlabelled means": lambda t: (
        csv(t) + ",".join(map(str, t.mean(numeric_only=True).reindex(t.columns).round(2))) + "\n"
    ),
    **{
        f"missing as {word}": lambda t, word=word: csv(t, na_rep=word)
        for word in [
            "NA",
            "n/a",
            " N/a ",
            "nULL",
            "#N/A",
            "?",
            ".",
            "NULL",
            "-",
            "–",
            "#NULL!",
            "\\N",
        ]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, clean, form):
    assert_same(read(FORMS[form](clean)), clean)


def test_a_clean_file_gets_no_note_and_a_dropped_row_gets_one(read, clean):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        read(csv(clean))
    with pytest.warns(sv.DataNote, match="'Total' below the data"):
        read(FORMS["totals"](clean))


def test_no_patient_is_taken_for_a_title_units_or_total(read):
    rows = "".join(f"P{i},{i + 6},{i}.5,partial\n" for i in range(1, 12))
    table = read("id,crp,lactate,repair\nP0,<5,<1,partial\n" + rows + "P12,3,2.5,Total\n")
    assert table["id"].tolist() == [f"P{i}" for i in range(13)]
    rows = "".join(f"Partial,{i},{i % 2}\n" for i in range(9))
    assert read("repair,age,died\n" + rows + "Total,7,1\n")["repair"].iloc[-1] == "Total"


@pytest.mark.parametrize("values", [",", "NA,NA", "<5,<0.1", "unknown,unknown", "haemolysed,"])
@pytest.mark.parametrize("first_name", ["id", ""])
def test_a_first_patient_without_numbers_is_kept(read, values, first_name):
    rows = "".join(f"P{i},{i + 6},{i}.5,no\n" for i in range(12))
    table = read(f"{first_name},crp,lactate,died\nA,{values},yes\n{rows}")
    assert table["died"].tolist() == ["yes"] + 12 * ["no"]


def test_a_summary_is_told_from_a_last_patient(read):
    initials = "".join(f"A{letter},{50 + i},{i % 2}\n" for i, letter in enumerate("BCDEFGHIJK"))
    assert len(read(f"initials,age,died\n{initials}SD,61,1\n")) == 11
    levels = "".join(f"{['Good', 'Poor'][i % 2]},{50 + i},{i % 2}\n" for i in range(10))
    assert len(read(f"health,age,died\n{levels}Average,61,1\n")) == 11
    assert len(read(f"health,age,died\n{levels}Average,54.5,0.5\n")) == 10


def test_gzip_and_upper_case_suffix(read, clean):
    assert_same(read(gzip.compress(csv(clean, sep="\t").encode()), "T.TSV.GZ"), clean)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(read, clean, encoding):
    content = csv(clean).encode(encoding)
    with pytest.raises(sv.DataError, match="--encoding"):
        read(content)
    assert_same(read(content, encoding=encoding), clean)


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("a;b\n1,234;1\n5;0\n", ",", 1.234),
        ("a;b\n1,234;1\n5;0\n", ".", 1234),
        ("a;b\n1.234;1\n5;0\n", ",", 1234),
        ('a,b\n"1,234",1\n5,0\n', ".", 1234),
    ],
)
def test_an_ambiguous_mark_is_never_guessed(read, text, decimal, value):
    with pytest.raises(sv.DataError, match=r"column 'a'.*--decimal"):
        read(text)
    assert read(text, decimal=decimal)["a"].tolist() == [value, 5]


def test_numbers_typed_by_several_hands(read):
    table = read("a;b\n12,5;45%\n13.25;50 %\n−１;7%\n")
    assert table.to_dict("list") == {"a": [12.5, 13.25, -1], "b": [45, 50, 7]}


def test_lists_of_codes_are_not_decimals(read):
    assert read('a,b\n"1,2",0.5\n3,1.5\n"2,4",2\n')["a"].tolist() == ["1,2", "3", "2,4"]


def test_a_stray_word_is_kept_for_the_analysis_to_name(read):
    assert read("a;b\n1,5;1\n<5;0\n2,5;1\n")["a"].tolist() == ["1.5", "<5", "2.5"]


def test_one_untidy_word_in_a_long_column_is_found(read):
    table = read("a,b,c,d\n" + "No,No,No,1\n" * 500 + "No\u00a0,mIssing,-,1\n")
    assert table.iloc[-1].fillna("hole").tolist() == ["No", "hole", "hole", 1]


def test_odd_headers(read):
    assert read("a,a,b\n1,x,2\n3,y,4\n").to_numpy().tolist() == [[1, "x", 2], [3, "y", 4]]
    assert list(read("0,1,y\n1.5,2,1\n3,4,0\n")) == ["0", "1", "y"]
    assert list(read("a,,b\n1,x,2\n3,y,4\n")) == ["a", "column 2", "b"]
    assert read(",y\n0,1\n1,0\n").to_dict("list") == {"y": [1, 0]}
    assert read("y\n1.5\n2\n").shape == (2, 1)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "empty"),
        ("a,b\n", "t.csv", "no rows"),
        ("a,b\n,\n", "t.csv", "no rows"),
        ("61.5,1,0\n70.5,0,1\n", "t.csv", "row of column names"),
        ("63,1,145,0\n50,0,120,1\n71,1,130,0\n", "t.csv", "row of column names"),
        ("M,50,no\nF,61,yes\nM,72,no\nF,48,no\n", "t.csv", "row of column names"),
        ("a,b,c\n1,2,x\n3,4,y\n5;6;none\n7,8,x\n", "t.csv", "Line 4 has 1 cell,"),
        ("a,b,c\n1,2,3\n4,5,6\n7", "t.csv", "Line 4 has 1 cell,"),
        ("Title\na,b,c\n1,2,3\n\n4,5\n7,8,9\n", "t.csv", "Line 5 has 2 cells"),
        ("a,b,c\r\n1,2,3\r\n4,5,6\r\n4,5,6,7\r\n", "t.csv", "Line 4 has 4 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "t.csv", "quote"),
        ('a,b,c\n1,"x,1\n2,y,0\n3,z",1\n4,w,1\n', "t.csv", "quote"),
        (gzip.compress(b"a,b\n1,2\n" * 99, mtime=0)[:-9], "t.csv.gz", "damaged"),
        ("a,b\n1,2\n", "t.pkl", "Save it as"),
        *[("a,b\n1,2\n", f"t.{s}", "damaged") for s in ["xlsx", "parquet", "dta", "sav", "xpt"]],
    ],
)
def test_what_cannot_be_read_says_why(read, content, name, message):
    with pytest.raises(sv.DataError, match=message):
        read(content, name)


def test_limits(read, monkeypatch):
    with pytest.raises(sv.DataError, match="20,000 columns"):
        read(",".join(["a"] * 20_001) + "\n")
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(sv.DataError, match="limit of 10,000 bytes"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 9000), "t.csv.gz")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    book.save(path)
    return path


def test_a_workbook_with_a_title_a_margin_text_numbers_and_totals(tmp_path, clean):
    rows = [[None, *row] for row in clean.itertuples(index=False)]
    rows[0][2] = str(rows[0][2]).replace(".", ",")
    rows[3][2] = "n/a"
    rows = [["Ward 5"], [], [None, *clean], *rows, [], [None, "Total", clean.bmi.sum()]]
    assert_same(sv.read_table(workbook(tmp_path / "t.xlsx", data=rows)), clean)


def test_a_workbook_keeps_dates_flags_and_mixed_codes(tmp_path):
    day = pd.Timestamp("2024-03-01")
    rows = [["day", "flag", "stage", "crp"], [day, True, 1, 1.234], [None, False, "3a", "<5"]]
    table = sv.read_table(workbook(tmp_path / "t.xlsx", data=rows))
    assert table.iloc[0].tolist() == [day, True, "1", "1.234"]


def test_a_typed_percentage_is_not_mixed_with_stored_shares(tmp_path):
    rows = [["id", "ef"], [1, 0.55], [2, "45%"], [3, 0.6]]
    table = sv.read_table(workbook(tmp_path / "t.xlsx", data=rows))
    assert table["ef"].tolist() == ["0.55", "45%", "0.6"]


@pytest.mark.parametrize("suffix", ["xls", "ods", "sas7bdat"])
def test_formats_that_other_programs_wrote(suffix):
    """Written by xlwt, odfpy and the readstat command."""
    expected = {
        "age": [61, 70, 45, 58],
        "bmi": [27.5, np.nan, 31.25, 22],
        "therapy": ["None", "Médical", "None", np.nan],
        "died": [0, 1, 0, 1],
    }
    table = sv.read_table(Path(__file__).parents[1] / "saved" / f"ward.{suffix}")
    assert_same(table, pd.DataFrame(expected))


def test_the_sheet_is_never_guessed(tmp_path):
    path = workbook(tmp_path / "t.xlsx", train=[["a", "b"], [1, 2]], test=[["a", "b"], [3, 4]])
    with pytest.raises(sv.DataError, match=r"'train', 'test'.*--sheet"):
        sv.read_table(path)
    with pytest.raises(sv.DataError, match="Did you mean 'test'"):
        sv.read_table(path, sheet="tset")
    assert sv.read_table(path, sheet="test")["a"].tolist() == [3]


def test_a_stray_far_off_cell_is_refused_at_once(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "a", 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(sv.DataError, match="1,000,000 rows and 16,384 columns"):
        sv.read_table(tmp_path / "t.xlsx")


def test_parquet(tmp_path, clean):
    clean.set_index("age").to_parquet(tmp_path / "t.parquet")
    assert_same(sv.read_table(tmp_path / "t.parquet"), clean)


def test_parquet_times_and_a_far_date(tmp_path):
    seen = pa.array([0, 4_000_000], pa.date32())
    parquet.write_table(pa.table({"seen": seen, "at": [datetime.time(6), None]}), tmp_path / "t.pq")
    table = sv.read_table(tmp_path / "t.pq")
    assert table.iloc[0].tolist() == [pd.Timestamp("1970-01-01"), pd.Timedelta(hours=6)]


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_statistical_formats(tmp_path, clean, suffix):
    write = getattr(pyreadstat, "write_" + suffix.replace("xpt", "xport"))
    write(clean, tmp_path / f"t.{suffix}")
    assert_same(sv.read_table(tmp_path / f"t.{suffix}"), clean)
    upload = io.BytesIO((tmp_path / f"t.{suffix}").read_bytes())
    upload.name = f"upload.{suffix}"
    assert_same(sv.read_table(upload), clean)


def test_value_labels(tmp_path):
    codes = pd.DataFrame({"pain": [3.0, 1, 2, 9], "age": [61.0, 999, 70, 45]})
    labels = {"pain": {1: "None", 2: "Mild", 3: "Bad", 9: "Missing"}, "age": {999: "Refused"}}
    pyreadstat.write_sav(
        codes,
        tmp_path / "t.sav",
        variable_value_labels=labels,
        variable_measure={"pain": "ordinal"},
    )
    with pytest.warns(sv.DataNote, match="999.*Refused"):
        table = sv.read_table(tmp_path / "t.sav")
    pain = pd.Categorical(["Bad", "None", "Mild", None], ["None", "Mild", "Bad"], ordered=True)
    pd.testing.assert_frame_equal(table, pd.DataFrame({"pain": pain, "age": [61, None, 70, 45]}))


@pytest.mark.parametrize("version", [114, 118])
def test_stata_types_labels_and_dates(tmp_path, version):
    table = pd.DataFrame(
        {
            "ward": ["Médical", "", "None"],
            "sex": pd.Categorical(["male", None, "female"]),
            "seen": pd.to_datetime(["2024-03-01", None, "2020-01-31"]).as_unit("s"),
            "trend": np.array([1, 2, 3], np.int8),
            "dose": np.array([0.5, np.nan, 2], np.float32),
        }
    )
    table.to_stata(
        tmp_path / "t.dta",
        write_index=False,
        version=version,
        convert_dates={"seen": "td"},
        value_labels={"trend": {1: "Declining", 3: "Improving"}},
    )
    found = sv.read_table(tmp_path / "t.dta").astype({"seen": table["seen"].dtype})
    assert_same(found, table.replace({"ward": {"": np.nan}}))


def saved(tmp_path, table, suffix, **options):
    write = getattr(pyreadstat, "write_" + suffix.replace("xpt", "xport"))
    write(pd.DataFrame(table), tmp_path / f"t.{suffix}", **options)
    return sv.read_table(tmp_path / f"t.{suffix}")


def test_singles_are_read_as_they_were_typed(tmp_path):
    typed = pd.DataFrame({"a1c": [*np.arange(1, 2000) / 10, 0.00123, 27.34568, np.nan, 2.0**27]})
    singles = typed.astype("float32")
    singles.to_stata(tmp_path / "t.dta", write_index=False)
    singles.to_parquet(tmp_path / "t.parquet")
    assert_same(sv.read_table(tmp_path / "t.dta"), typed)
    assert_same(sv.read_table(tmp_path / "t.parquet"), typed)
    assert_same(saved(tmp_path, singles.astype(float), "sav"), typed)


def test_doubles_keep_every_digit(read):
    steps = np.arange(50)
    table = pd.DataFrame({"a": np.sqrt(steps), "b": 1.7e9 + steps / 2, "c": 5.7 + steps * 1e-9})
    assert_same(read(csv(table)), table)


@pytest.mark.parametrize("n_bytes", [4, 5, 7])
def test_numbers_that_sas_shortened(n_bytes):
    typed = np.array([*np.arange(-2000, 2000) / 100, np.nan])
    dropped = 8 * (8 - n_bytes)
    stored = (typed.view(np.uint64) >> dropped << dropped).view(float)
    np.testing.assert_array_equal(precision.restore_truncated(stored, n_bytes), typed)


@pytest.mark.parametrize("code", ["0389", '"0389"', " 0389", "038.9", "01"])
@pytest.mark.parametrize("n_before", [0, 30_000])
def test_a_code_keeps_its_leading_zero(read, code, n_before):
    table = read("icd,dose,dose\n" + "389,0.5,0\n" * n_before + f"{code},1,1\n389,0.25,0\n")
    assert table["icd"].tolist()[-2:] == [code.strip(' "'), "389"]
    assert table["dose"].dtypes.tolist() == [float, int]


def test_a_workbook_keeps_leading_zeros(tmp_path):
    rows = [["icd", "y"], ["0389", 1], [389, 0], ["4280", 1]]
    table = sv.read_table(workbook(tmp_path / "t.xlsx", data=rows))
    assert table["icd"].tolist() == ["0389", "389", "4280"]


def test_an_analysis_asks_before_it_merges_codes(read):
    codes = ["0389", "389", *map(str, range(4280, 4290))]
    table = read("icd,y\n" + "".join(f"{code},{y}\n" for code in codes for y in [0, 1] * 15))
    with pytest.raises(sv.DataError, match=r"'0389' and '389'.*categorical"):
        sv.fit_regression(table, "y")
    assert len(sv.fit_regression(table, "y", categorical="icd").coefficients) == len(codes)


def test_clock_times_that_pass_midnight_are_not_sorted(read):
    night = read("at,pulse\n23:58:00,60\n23:59:00,61\n00:00:00,58\n")
    with pytest.raises(sv.DataError, match="midnight"):
        sv.counterfactuals.summarize_series(night, time="at")


def test_padded_amounts_give_the_same_model(read, clean):
    columns = clean[["age", "died"]]
    padded = read(csv(columns.map("{:03}".format).assign(died=clean.died)))
    expected = sv.fit_regression(columns, "died").coefficients
    pd.testing.assert_series_equal(sv.fit_regression(padded, "died").coefficients, expected)


def test_spaces_are_skipped_only_outside_quotes(read):
    table = read('id, site, n\n1, "Leeds, ""north"", A" , 63\n2,"a, ""b""", 5\n3, 5" tall, 8\n')
    assert table["site"].tolist() == ['Leeds, "north", A', 'a, "b"', '5" tall']


HOURS = [1.5, 24, 25, np.nan, 1700]


@pytest.mark.parametrize(
    ("suffix", "display", "an_hour"),
    [
        ("sav", "TIME8", 3600),
        ("sav", "DTIME11", 3600),
        ("xpt", "HHMM5.", 3600),
        ("dta", "%tcHH:MM:SS", 3.6e6),
    ],
)
def test_stored_durations_keep_their_length(tmp_path, suffix, display, an_hour):
    stays = {"stay": np.array(HOURS) * an_hour}
    table = saved(tmp_path, stays, suffix, variable_format={"stay": display})
    np.testing.assert_array_equal(table["stay"] / pd.Timedelta(hours=1), HOURS)


@pytest.mark.parametrize("display", ["[h]:mm:ss", "h:mm"])
def test_durations_in_a_workbook(tmp_path, display):
    book = openpyxl.Workbook()
    book.active.append(["stay", "id"])
    for number, hours in enumerate(HOURS):
        book.active.append([None if np.isnan(hours) else hours / 24, number])
        book.active.cell(number + 2, 1).number_format = display
    book.save(tmp_path / "t.xlsx")
    stay = sv.read_table(tmp_path / "t.xlsx")["stay"]
    np.testing.assert_array_equal(stay / pd.Timedelta(hours=1), HOURS)


def test_durations_in_text(read):
    table = read(
        "a,b,c,titre\n01:30:00,25:00:00,1 days 01:00:00,1:40\n,-0:30:00,-1 days +23:30:00,1:20\n"
    )
    hours = table[["a", "b", "c"]] / pd.Timedelta(hours=1)
    np.testing.assert_array_equal(hours, [[1.5, 25, 25], [np.nan, -0.5, -0.5]])
    assert table["titre"].tolist() == ["1:40", "1:20"]


@pytest.mark.parametrize(
    ("suffix", "display", "stored"),
    [
        ("sav", "EDATE10", (datetime.date(2020, 1, 1) - datetime.date(1582, 10, 14)).days * 86400),
        ("xpt", "DATE9.", 21915),
        ("xpt", "DATETIME20.", 21915 * 86400),
        ("dta", "%td", 21915),
        ("dta", "%tc", 21915 * 86400_000),
        *[("dta", f"%t{period}", 60 * n) for period, n in {"w": 52, "m": 12, "q": 4}.items()],
        ("dta", "%ty", 2020),
    ],
)
def test_an_impossible_date_is_only_missing(tmp_path, suffix, display, stored):
    with pytest.warns(sv.DataNote, match="'seen'.*missing: 2"):
        dates = {"seen": [stored, 1e15, -1e30, np.nan]}
        table = saved(tmp_path, dates, suffix, variable_format={"seen": display})
    assert table["seen"].tolist() == [pd.Timestamp("2020-01-01"), pd.NaT, pd.NaT, pd.NaT]


@pytest.mark.parametrize("period", "whqm")
def test_stata_periods_equal_pandas(tmp_path, period):
    table = saved(
        tmp_path, {"t": np.arange(-60.0, 60)}, "dta", variable_format={"t": f"%t{period}"}
    )
    assert table["t"].tolist() == pd.read_stata(tmp_path / "t.dta")["t"].tolist()


@pytest.mark.parametrize(
    ("codes", "labels", "first"),
    [
        ([1, 2, 3, 5], {1: "Declined a lot", 5: "Improved a lot"}, 1),
        ([-2, -1, 0, 2], {-2: "Declined", 2: "Improved"}, -2),
        ([0, 1, 2, 3], {0: "No response", 3: "Complete response"}, 0),
        ([4, 1, 2, 3], {4: "Missing all teeth", 1: "Intact"}, 4),
        ([9, 1, 2, 5], {9: "No response", 1: "Low", 5: "High"}, None),
        ([-1, 0, 1, 5], {-1: "Declined", 0: "No pain"}, None),
        ([999, 50, 61], {999: "Refused by the patient"}, None),
        ([3, 1, 2, 5], {3: "Don't know / refused"}, None),
        ([0, 50, 61], {0: "No response"}, "No response"),
    ],
)
def test_an_answer_is_told_from_a_refusal(tmp_path, codes, labels, first):
    column = saved(tmp_path, {"x": codes}, "sav", variable_value_labels={"x": labels})["x"]
    assert pd.isna(column[0]) if first is None else column[0] == first
    assert column[1:].astype(float).tolist() == codes[1:]


def test_a_grade_of_no_response_keeps_its_order(tmp_path):
    labels = {"x": {0: "No response", 1: "Partial", 2: "Complete"}}
    options = {"variable_value_labels": labels, "variable_measure": {"x": "ordinal"}}
    assert saved(tmp_path, {"x": [2, 0, 1]}, "sav", **options)["x"].min() == "No response"


def test_remarks_under_a_sheet_leave_the_columns_as_they_were(tmp_path):
    day = datetime.datetime(2024, 3, 1)
    rows = [["ward", "seen", "age", "died"], *[["A", day, 50 + i, i > 8] for i in range(12)]]
    remarks = [["Checked"], [None, "against", "the register"], [None, None, None, "in May"]]
    with pytest.warns(sv.DataNote, match="remarks.*: 3"):
        table = sv.read_table(workbook(tmp_path / "t.xlsx", data=rows + remarks))
    assert_same(table, pd.DataFrame(rows[1:], columns=rows[0]))


@pytest.mark.parametrize("last", ["P12,clotted,", "Jones,clotted,no", "Jones,<5,", "SD,61,yes"])
def test_a_last_patient_is_no_remark(read, last):
    rows = "".join(f"P{i},{i + 6},no\n" for i in range(12))
    assert len(read(f"id,crp,died\n{rows}{last}\n,see notes,\n")) == 13


@pytest.mark.parametrize("name", ["stroke.csv", "support2.csv.gz", "cleveland_heart.csv"])
def test_public_tables_equal_pandas(public_file, name):
    expected = pd.read_csv(public_file(name))
    assert_same(sv.read_table(public_file(name)), expected.replace("missing", np.nan))


def random_table(seed):
    """Patients only, but few or sparse, sorted, and with levels that sound like summaries."""
    rng = np.random.default_rng(seed)
    n = rng.choice([8, 30, 150])
    kinds = [
        lambda: rng.normal(50, 10, n).round(1),
        lambda: rng.lognormal(0, 2, n).round(),
        lambda: (rng.random(n) < 0.1) * 1,
        lambda: rng.choice(["Good", "Poor", "Average"], n, p=[0.5, 0.45, 0.05]),
        lambda: rng.choice(["CR", "not yet seen", "SD", "N"], n, p=[0.8, 0.1, 0.05, 0.05]),
        lambda: [f"P{number}" for number in range(n)],
    ]
    table = pd.DataFrame({f"v{at}": kinds[rng.integers(6)]() for at in range(rng.integers(1, 8))})
    table = table.mask(rng.random(table.shape) < rng.choice([0, 0.2, 0.7]))
    table["died"] = rng.choice([["no", "yes"], [0, 1]][rng.integers(2)], n)
    return table.sort_values(rng.choice(table.columns), ignore_index=True)


def test_a_table_of_patients_loses_none(read):
    for seed in [*range(200), 409, 1164]:
        table = random_table(seed)
        found = read(csv(table))
        assert found.shape == table.shape and list(found) == list(table), seed


@settings(max_examples=150)
@given(st.text('ab01.,;"\n\r\t -%\x00é', max_size=60))
def test_any_text_gives_a_table_or_a_reason(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    try:
        assert not sv.read_table(path).empty
    except sv.DataError as error:
        assert "damaged" not in str(error)


LABELS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "{=1+1}", "http://x.org"]


def test_labels_in_csv_cannot_be_formulas(tmp_path):
    sv.write_table(pd.DataFrame({"=h": -1.5, "b": LABELS}, index=LABELS), tmp_path / "t.csv")
    written = pd.read_csv(tmp_path / "t.csv")
    assert written["'=h"].eq(-1.5).all()
    expected = ["'" + label for label in LABELS[:6]] + LABELS[6:]
    assert written["index"].tolist() == written["b"].tolist() == expected


def test_labels_in_excel_are_text(tmp_path):
    sv.write_table(pd.DataFrame({"=h": LABELS}), tmp_path / "t.xlsx")
    column = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in column] == [(x, "s") for x in ["=h", *LABELS]]


@pytest.mark.parametrize("ending", ["", "Exported by the ward\n"])
def test_many_blocks_give_the_table_of_one(tmp_path, monkeypatch, ending):
    rows = [f'{n},{n / 8 if n > 150 else n},"a,\n{n % 3}",0{n}\n' for n in range(1, 200)]
    (path := tmp_path / "long.csv").write_text("".join(["id,dose,text,code\n", *rows, ending]))
    whole = sv.read_table(path)
    assert whole.iloc[-1].tolist() == [199, 24.875, "a,\n1", "0199"]
    monkeypatch.setattr("shapleyvic.files.delimited._BLOCK_BYTES", 256)
    pd.testing.assert_frame_equal(sv.read_table(path), whole)


def test_a_type_guessed_from_the_first_rows_changes_nothing(read, monkeypatch):
    rng = np.random.default_rng(0)
    cells = ["1.5", "2", "NA", "", "unknown", "yes", "true", "False", "inf", "<5", "2020-01-02"]
    for _ in range(40):
        first, later = rng.choice(cells, (2, 3))
        rows = [[n, *(first if n < 110 else later)] for n in range(120)]
        content = csv(pd.DataFrame(rows, columns=["id", "a", "b", "c"]))
        monkeypatch.undo()
        guessed = read(content)
        monkeypatch.setattr("shapleyvic.files.delimited._SHORT_COLUMN_BYTES", 0)
        pd.testing.assert_frame_equal(guessed, read(content))
