"""A workbook gives the values of the same table as CSV, or a message that names the cause."""

import datetime
import gzip
import sys
import zipfile

import numpy as np
import pytest

import headrace as hr
from headrace.io import StoredArray, read_table

openpyxl = pytest.importorskip("openpyxl")

HEADER = ["mass", "town", "price"]
ROWS = [[1.5, "Zürich", 1200.25], [-0.25, "New York", 30], [1500, "Zürich", 7.125]]
CLEAN = [HEADER, *ROWS]
SHEET = "xl/worksheets/sheet1.xml"

SAVED = {
    "clean": {"Data": CLEAN},
    "title": {"Data": [["Prices, as of May"], [], *CLEAN]},
    "margins": {"Data": [[], *([None, None, *row] for row in CLEAN)]},
    "empty rows": {"Data": [HEADER, ROWS[0], [], [" "], *ROWS[1:], [], [""]]},
    "names retyped": {"Data": [[" MASS", "Town ", "Price"], *ROWS]},
    "numbers as text": {"Data": [HEADER, *([str(cell) for cell in row] for row in ROWS)]},
    "note at the side": {"Data": [HEADER, ROWS[0], [*ROWS[1], None, 'a "cheap"\tone\nindeed'], ROWS[2]]},
    "cover sheet": {"About": [["Made in May"], ["by", "someone"]], "Empty": [], "Data": CLEAN},
}


@pytest.fixture
def save(tmp_path):
    def save(sheets, edit=None):
        """`edit` changes the first sheet's XML, for what openpyxl does not write."""
        book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
        book.remove(book.active)
        for title, rows in (sheets if isinstance(sheets, dict) else {"Data": sheets}).items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title == "Hidden" else "visible"
            for row in rows:
                sheet.append(row)
        book.save(path)
        if edit:
            with zipfile.ZipFile(path) as archive:
                parts = {name: archive.read(name) for name in archive.namelist()}
            parts[SHEET] = parts[SHEET].replace(b"<v></v>", b"<v />")  # The first is lxml's, if that is installed.
            assert edit[0] in parts[SHEET]
            with zipfile.ZipFile(path, "w") as archive:
                for name, content in parts.items():
                    archive.writestr(name, content.replace(*edit) if name == SHEET else content)
        return path

    return save


def assert_clean(table):
    assert table.column("mass").values.tolist() == [1.5, -0.25, 1500]
    assert table.column("price").values.tolist() == [1200.25, 30, 7.125]
    town = table.column("town")
    assert (town.labels, town.values.tolist(), table.cautions) == (("New York", "Zürich"), [1, 0, 1], [])


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_values(save, form):
    assert_clean(read_table(save(SAVED[form]), expected=["price"]))


def test_the_declared_size_and_the_suffix_do_not_count(save):
    path = save(CLEAN, (b'ref="A1:C4"', b'ref="A1"'))
    assert_clean(read_table(path))
    path.with_suffix(".csv").write_bytes(gzip.compress(path.read_bytes()))
    assert_clean(read_table(path.with_suffix(".csv")))


def test_a_sheet_that_could_be_meant_too_is_named(save):
    table = read_table(save({"Hidden": [HEADER, ROWS[0]], "May": CLEAN, "June": CLEAN[:3]}), expected=["price"])
    assert (len(table), table.cautions) == (3, ["read only the sheet 'May', and not 'June'"])


def test_cells_keep_their_values(save):
    noon, midnight = datetime.datetime(1970, 1, 2, 12), datetime.date(1970, 1, 4)
    table = read_table(save([["x", "when", "flag", "gap"], [1 / 3, noon, True, 1], [1e-300, midnight, False]]))
    assert table.column("x").values.tolist() == [1 / 3, 1e-300]
    assert table.column("when").values.tolist() == [1.5, 3]
    assert table.column("flag").labels == ("False", "True")
    np.testing.assert_array_equal(table.column("gap").values, [1, np.nan])


def test_the_decimal_mark_applies_to_text_and_never_to_stored_numbers(save):
    path = save([["typed", "stored"], ["1,234", 1.234], ["2,5", 5.678], ["0,5", 9]])
    for decimal in None, "comma":
        table = read_table(path, decimal=decimal)
        assert table.column("typed").values.tolist() == [1.234, 2.5, 0.5]
        assert table.column("stored").values.tolist() == [1.234, 5.678, 9]


@pytest.mark.parametrize(("cell", "shown"), [("1O", "1O"), (datetime.date(2024, 5, 1), "2024-05-01")])
def test_one_typo_names_its_cell(save, cell, shown):
    with pytest.raises(ValueError, match=f"row 4, column 'mass': '{shown}' is not a number"):
        read_table(save([*CLEAN, [cell, "Oslo", 1]])).column("mass")


def test_a_formula_is_its_result(save):
    rows = [HEADER, ROWS[0], [-0.25, "New York", "=5*6"], ROWS[2]]
    assert_clean(read_table(save(rows, (b"<f>5*6</f><v />", b"<f>5*6</f><v>30</v>"))))
    table = read_table(save(rows))
    assert table.column("mass").values.tolist() == [1.5, -0.25, 1500]
    with pytest.raises(ValueError, match=r"row 2, column 'price'.* is a formula that was never computed"):
        table.column("price")


@pytest.mark.parametrize(("formula", "spoiled"), [(b"<f>", "b"), (b'<f t="array" ref="B2:C2">', "bc")])
def test_a_zero_is_no_result_where_the_workbook_asks_to_be_computed(save, formula, spoiled):
    path = save([["a", "b", "c"], [1, "=A2", 0]], (b"<f>A2</f><v />", formula + b"A2</f><v>0</v>"))
    for name in spoiled:
        with pytest.raises(ValueError, match=f"row 1, column '{name}'.*never computed"):
            read_table(path).column(name)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(b'fullCalcOnLoad="1"', b""))
    assert read_table(path).column("b").values.tolist() == [0]


def merging(*ranges):
    cells = "".join(f'<mergeCell ref="{cells}"/>' for cells in ranges)
    return b"</sheetData>", f"</sheetData><mergeCells>{cells}</mergeCells>".encode()


def test_a_merged_cell_counts_in_each_of_its_rows(save):
    rows = [[day + 0.5, 15, {0: "A", 3: "B"}.get(day)] for day in range(6)]
    sheet = [["Stars"], ["time", "mag", "id"], [], *rows]
    path = save(sheet, merging("A1:C1", "A2:A3", "B2:B3", "C2:C3", "C4:C6", "C7:C9"))
    curves = hr.period.read(path, group="id")
    assert (curves.ids.tolist(), curves[1][0].tolist()) == (["A", "B"], [3.5, 4.5, 5.5])
    with pytest.raises(ValueError, match="names 2 stars"):
        hr.period.read(path)


def test_stored_numbers_do_not_settle_what_a_typed_comma_means(save):
    path = save([["typed", "stored"], ["1,000", 0.5], ["1,099", 1.5]])
    with pytest.raises(ValueError, match="'1,000' is ambiguous"):
        read_table(path).column("typed")
    assert read_table(path, decimal="point").column("typed").values.tolist() == [1000, 1099]
    table = read_table(save([["typed", "other", "stored"], ["1,000", "2,5", 1.234], ["1,099", "3,5", 2]]))
    assert [table.column(name).values.tolist() for name in ("typed", "stored")] == [[1, 1.099], [1.234, 2]]


def test_a_sheet_that_describes_the_columns_is_not_the_table(save):
    legend = [[name, "what it means"] for name in ("mjd", "mag", "err", "band")]
    assert hr.period.read(save({"Legend": legend, "Data": [["mjd", "mag"], [1.5, 15]]}))[0][0].tolist() == [1.5]
    with pytest.warns(UserWarning, match="only the sheet 'Data', and not 'Legend'"):
        runs = StoredArray(save({"Legend": legend, "Data": [["a", "b"], [5, 6], [7, 8]]})).read()
    assert runs.tolist() == [[5, 6], [7, 8]]


def test_every_sheet_of_measurements_that_is_passed_over_is_named(save):
    short, full = [["mjd", "mag"], [1.5, 15]], [["mjd", "mag", "err"], [2.5, 15, 0.1]]
    with pytest.warns(UserWarning, match="only the sheet 'B', and not 'A', 'C'"):
        assert hr.period.read(save({"A": short, "B": full, "C": full}))[0][0].tolist() == [2.5]


def test_light_curves_with_and_without_a_header(save):
    rows = [[58000.125 + day, 15.5 + day / 8, 0.025] for day in range(4)]
    for sheet in [["Star 7"], ["MJD", "Mag", "Mag err"], ["d", "mag", "mag"], *rows], [[None, *row] for row in rows]:
        assert np.transpose(hr.period.read(save(sheet))[0]).tolist() == rows


def test_a_space_in_a_light_curve_stays_inside_its_cell(save):
    with pytest.raises(ValueError, match=r"row 2, column 'mjd': 'about 2\.5' is not a number"):
        hr.period.read(save([["mjd", "mag"], [1.5, 15], ["about 2.5", 16], [3.5, 15]]))


def test_an_identifier_that_the_sheet_rounded_is_refused(save):
    with pytest.raises(ValueError, match=r"row 1, column 'id'.*rounded"):
        read_table(save([["id", "x"], [4.2954e18, 1]])).keys("id")


def test_what_cannot_be_read_is_named(save, monkeypatch):
    with pytest.raises(ValueError, match=r"book\.xlsx: the workbook is empty"):
        read_table(save([]))
    with pytest.raises(ValueError, match=r"book\.xlsx: the \.xlsx workbook is damaged"):
        read_table(save(CLEAN, (b"</sheetData>", b"")))
    with pytest.raises(ValueError, match="not csv; leave out --format"):
        read_table(path := save(CLEAN), format="csv")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r"book\.xlsx: .*needs openpyxl; run: pip install 'headrace\[excel\]'"):
        read_table(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("table.csv", "a,b\n1,2\n")
    with pytest.raises(ValueError, match=r"zip archive but no \.xlsx workbook; unpack it"):
        read_table(path)
