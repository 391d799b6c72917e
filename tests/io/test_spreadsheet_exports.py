"""What spreadsheets and data frames leave in a CSV file is read right or refused."""

import numpy as np
import pytest

import headrace as hr
from headrace.io import StoredArray, read_table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return saved


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n0.5\n", "may number the columns"),
        ("0,1\n0.5,2\n", "may number the columns"),
        ("1,2,3\n0.5,2,3\n", "may number the columns"),
        ("0,1,2\n1,0,2\n", "may number the columns"),
        ("drag\n2,5\n8,25\n", "'2,5' may be one number or several"),
        ("2,008\n8,163\n", "'2,008' may be one number or several"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "'a,b' has fewer cells"),
        ("nan\n2.5\n", "row 1.*missing value"),
        ("1.5x\n2.5\n", "row 1.*not a number"),
        ("a;b\n#NV;2\n1,5;2\n", "row 1.*missing value"),
        ("a,b\n########,2\n1.5,2\n", "row 1.*spreadsheet's error"),
        ("#REF!,#REF!\n1.5,2\n", "spreadsheet's error"),
    ],
)
def test_arrays_in_doubt_are_refused(saved, text, message):
    with pytest.raises(ValueError, match=message):
        StoredArray(saved(text)).read()


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("a,b,c\n0,1,2\n1,0,2\n", [[0, 1, 2], [1, 0, 2]]),
        ("0.0,1.0\n5,6\n", [[0, 1], [5, 6]]),
        ("3,101\n4,102\n", [[3, 101], [4, 102]]),
        ("drag\n0\n1\n", [0, 1]),
        ("########\n# drag\n########\n1.5\n2.5\n", [1.5, 2.5]),
    ],
)
def test_arrays_that_resemble_them_are_read(saved, text, runs):
    assert StoredArray(saved(text)).read().tolist() == runs


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Runs of May\n1.5,2.5\n3.5,4.5\n", "skipped 1 row above"),
        ("1.O,2.x\n1.5,2.5\n3.5,4.5\n", "for the header"),
        ("a,b\n#XY,2\n1.5,2.5\n3.5,4.5\n", "left out 1 row"),
        ("2theta\n0\n1\n", "for the header"),
        ("5\n#6\n7\n", "skipped 1 row starting with #"),
        (",0\n0,1.5\n1,2.5\n", "no name in the header"),
    ],
)
def test_what_an_array_leaves_out_is_said(saved, text, note):
    with pytest.warns(UserWarning, match=note):
        assert len(StoredArray(saved(text)).read()) == 2


@pytest.mark.parametrize("error", ["#VALUE!", "#DIV/0!", "#NAME?", "#BEZUG!", "#¡VALOR!", "#ЗНАЧ!", "Err:502"])
def test_an_error_is_never_a_category(saved, error):
    table = read_table(saved("class,x\n" + f"0,1\n1,2\n{error},3\n" * 10))
    for read in table.column, table.keys, lambda name: table.column(name, "text"):
        with pytest.raises(ValueError, match=r"row 3, column 'class'.* is a spreadsheet's error"):
            read("class")
    assert table.column("x").values.sum() == 60


def test_not_available_is_missing_and_other_hashes_are_text(saved):
    column = read_table(saved("tag\n#FF0000\n#N/A\n#NV\n#1\n")).column("tag")
    assert column.labels == ("#1", "#FF0000")
    np.testing.assert_array_equal(column.values, [1, np.nan, np.nan, 0])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("id", {}, "names 2 stars"), ("id", {"group": "id"}, "fill in every row"), ("band", {"band": "g"}, "fill in")],
)
def test_names_on_the_first_row_of_each_block_are_refused(saved, name, options, message):
    rows = "".join(f"{label},{day}.5,15\n" for day, label in enumerate(["g", "", "", "r", "", ""]))
    with pytest.raises(ValueError, match=message):
        hr.period.read(saved(f"{name},time,mag\n{rows}"), **options)
