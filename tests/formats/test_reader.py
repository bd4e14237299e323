import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from adatap.formats.tables.reader import read_table

CLEAN = "dose,site,label\n1.5,north,yes\n-2.25,south,no\n1000,north,no\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(text, required=("label",), **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, required, **options)

    return read


def assert_clean(table):
    assert len(table.columns) == 3
    assert_array_equal(table["dose"], [1.5, -2.25, 1000])
    assert list(table["site"]) == ["north", "south", "north"]
    assert list(table["label"]) == ["yes", "no", "no"]


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
    "thousands": SEMICOLONS.replace(".", ",").replace("1000", "1.000,0"),
    "spaced thousands": CLEAN.replace("1000", "1\u202f000").replace("-", "\u2212"),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "title": "Trial 7, second arm\n\n" + CLEAN,
    "title that is the target": "label\n" + CLEAN,
    "title that holds the target": "label,outcome,\n" + CLEAN,
    "empty rows": CLEAN.replace("yes\n", "yes\n\n  \n,,\n"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "leading column": "".join("," + line for line in CLEAN.splitlines(True)),
    "padding": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("dose,site,label", "Dose,SITE,Label"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_ordinary_spellings_give_the_clean_table(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;label\n1.234;a\n2;b\n", r"line 2, column 'x'.*--decimal"),
        ('x,label\n"1,234",a\n2,b\n', r"line 2, column 'x'.*--decimal"),
        ("x;z;label\n1,5;2.5;a\n", r"line 2, column 'z'.*--decimal"),
        (CLEAN.replace("1000", "about 3"), r"line 4, column 'dose': 'about 3'.*--drop"),
        (CLEAN.replace("1000", "-Inf"), "line 4, column 'dose'.*infinite"),
        (CLEAN.replace("1000", "1e999"), "line 4, column 'dose'.*infinite"),
        (CLEAN.replace("1000", "1_000"), "line 4, column 'dose'"),
        (CLEAN.replace("1.5", "1,5"), "line 2, column 4"),
        ("label,x,z\na,1,2\nb,1,5,\na,3,4\n", "line 3.*4 field"),
        (CLEAN + "7,north\n", "line 5.*2 field"),
        (CLEAN + CLEAN, "line 5 repeats the header"),
        (CLEAN + "Total,,\n", "line 5 is a row of totals"),
        (CLEAN.replace("yes", '"yes'), "line 2.*quote"),
        (CLEAN.replace("site", "dose"), "columns 1 and 2 are both named 'dose'"),
        (CLEAN.replace("dose", ""), "--drop 'column 1'"),
        (CLEAN.replace("label", "y"), "no header with the column 'label'.*'dose'"),
        ("a,b,c\n" + CLEAN, "--skip-rows 1"),
        ("a,label,b;label;c\nu,v,w;4;5\n", "more than one way.*--separator"),
        ("x,label\n5%,a\n7%,b\n", "column 'x'.*plain numbers"),
        ("x,label\n$5.50,a\n$7,b\n", "column 'x'.*plain numbers"),
        ("x,label\n5 kg,a\n7 kg,b\n", "column 'x'.*plain numbers"),
        ("x,label\n2024-01-02,a\n2024-01-02,b\n", "column 'x'.*dates"),
        ("x,label\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_the_file_cannot(read):
    assert read("x;label\n1.234;a\n", decimal=",")["x"] == 1234
    assert read("x;label\n1.234;a\n", decimal=".")["x"] == 1.234
    assert read("a,label,b;label;c\nu,v,w;4;5\n", separator=";")["label"] == 4
    assert_clean(read("a,b,c\n" + CLEAN, skip_rows=1))
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))


def test_a_label_that_equals_the_column_name_is_no_header(read):
    text = "x,spam\n1,ham\n2,spam\n3,ham\n"
    assert list(read(text, ["spam"])["x"]) == [1, 2, 3]
    with pytest.raises(ValueError, match="line 2, column 3"):
        read(text.replace("1,ham", "1,ham,9"), ["spam"])
    with pytest.raises(ValueError, match="line 1 also looks like a header"):
        read(text, ["ham"])


def test_markers_are_missing_among_numbers_and_labels_among_words(read):
    table = read("x,region,label\nNA,NA,1st\n2,EU,2nd\n\n,,3rd\n")
    assert_array_equal(table["x"], [np.nan, 2, np.nan])
    assert list(table["region"]) == ["NA", "EU", ""]
    rows, counts = table.complete()
    assert list(rows.lines) == [3]
    assert counts == {"x": 2, "region": 1}


def test_unused_columns_may_hold_anything(read):
    text = "id,x,label\n1,1.5,a\nb7,2.5,b\n"
    assert read(text, drop=["ID"]).dropped == ("id",)
    assert list(read(text, ["X"], only_required=True).columns) == ["x"]


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("data")
    for row in [["Trial"], [], ["x", "z", "label"], [1.234, "1,5", True], [None, 2.125, False]]:
        sheet.append(row)
    book.save(path := tmp_path / "table.XLSX")
    table = read_table(path, ["label"])
    assert_array_equal(table["x"], [1.234, np.nan])
    assert_array_equal(table["z"], [1.5, 2.125])
    assert list(table.lines) == [4, 5]
    book.copy_worksheet(sheet).append([1, 2, True])
    book.save(path)
    with pytest.raises(ValueError, match="sheets 'data', 'data Copy'"):
        read_table(path, ["label"])
    path.write_text(CLEAN)
    with pytest.raises(ValueError, match="not a readable xlsx"):
        read_table(path, ["label"])


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=8),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
)
def test_numbers_survive_every_dialect(tmp_path_factory, values, dialect):
    separator, mark = dialect
    values = [*values, 0.5]
    rows = [f"{value!r}{separator}a".replace(".", mark) for value in values]
    path = tmp_path_factory.mktemp("dialect") / "table.txt"
    path.write_text("\n".join([f"x{separator}label", *rows]))
    assert_array_equal(read_table(path, ["label"])["x"], values)
