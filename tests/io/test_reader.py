"""Files as people save them give the clean file's values, or a message that names the cause."""

import bz2
import datetime
import decimal
import gzip
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.io import read_table

CLEAN = "mass,town,price\n1.5,Zürich,1200.25\n-0.25,New York,30\n1500,Zürich,7.5\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without mark": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200,", "1.200,"),
    "thousands spaces": SEMICOLONS.replace("1200,", "1\u00a0200,").replace("1500", "1\u202f500"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "title": "Prices, as of May\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "export details": "Exported:,today\nBy:,someone\n\n" + CLEAN,
    "empty rows": CLEAN.replace("30\n", "30\n\n,,\n   \n") + ",,\n\n",
    "names retyped": CLEAN.replace("mass,town,price", " MASS ,Town, Price "),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces before quotes": re.sub(r"[^,\n]+", r' "\g<0>"', CLEAN),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows only": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "fortran": CLEAN.replace("1500", "1.5D+03").replace("-0.25", "-2.5d-1"),
    "signs": CLEAN.replace("-0.25", "\u22120.25").replace("1.5", "+1.5"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def texts(column):
    return [None if np.isnan(code) else column.labels[int(code)] for code in column.values]


def one_column(*cells, separator=","):
    return f"x{separator}n\n" + "".join(f'"{cell}"{separator}1\n' for cell in cells)


@pytest.mark.parametrize("expected", [(), ("price",)])
@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_values(read, form, expected):
    table = read(SAVED[form], expected=expected)
    assert table.column("mass").values.tolist() == [1.5, -0.25, 1500]
    assert table.column("price").values.tolist() == [1200.25, 30, 7.5]
    assert texts(table.column("town")) == ["Zürich", "New York", "Zürich"]


def test_expected_names_find_the_header_below_group_names(read):
    table = read("in,in,out\n" + CLEAN, expected=["price"])
    assert table.names == ["mass", "town", "price"]
    assert table.notes == ["skipped 1 row above the header"]


def test_a_guessed_character_set_is_noted(read):
    assert "Windows-1252" in read(SAVED["windows-1252"]).notes[0]


def test_quoted_cells_keep_separators_quotes_and_line_breaks(read):
    table = read('"a\nb",n\n"x, y",1\n"say ""hi""",2\n"two\nlines",3\n5" nail,4\n')
    assert texts(table.column("a b")) == ["x, y", 'say "hi"', "two\nlines", '5" nail']
    assert table.column("n").values.tolist() == [1, 2, 3, 4]


def test_a_single_column_keeps_decimal_commas_and_gaps(read):
    np.testing.assert_array_equal(read("x\n1,5\n\n2,25\n\n").column("x").values, [1.5, np.nan, 2.25])


def test_an_index_without_a_name_does_not_hide_the_header(read):
    table = read(",x\n0,5\n1,6\n")
    assert (table.names, table.unnamed(), len(table)) == (["", "x"], [1], 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        (b"PK\x03\x04rest", "xlsx"),
        (b"\x7fELF\x02\x01\x01\x00\x00\x00\x00", "binary"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut short"),
        (CLEAN.encode() + b"2,Z\xfcrich,3\n", "line 5 is not valid UTF-8"),
        (b"PAR1\x15\x00cut short", "damaged"),
        (CLEAN + "4,Oslo\n", "row 4 has 2 cells and the header 3"),
        (CLEAN + "4,5,Oslo,6\n", "row 4 has 4 cells and the header 3"),
        ('n,x\n1,a\n2,"b\n3,c\n', "row 2 has a quote"),
        ('n,x\n1,a\n2,"b\n3,"c\n4,d\n', "row 2 has a quote"),
    ],
)
def test_what_is_not_a_table_is_refused(read, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize("typo", ["1.2.3", "12x", "1O", "1,5", "1,234", "#DIV/0!", "0x10", "inf", "1e999", "(3.5)"])
@pytest.mark.parametrize("others", [[0.5, 1.5] * 2, [0.5, 1.5] * 50, np.arange(100) / 8])
def test_one_typo_names_its_cell(read, typo, others):
    with pytest.raises(ValueError, match=re.escape(f"row 3, column 'x': '{typo}'")):
        read(one_column(*others[:2], typo, *others[2:])).column("x")


def test_row_numbers_count_empty_rows(read):
    with pytest.raises(ValueError, match="row 4, column 'x'"):
        read("Title\nx,n\n1,1\n\n2,1\noops,1\n").column("x")


@pytest.mark.parametrize("form", ["{} kg", "${}", "{}%", "({})"])
@pytest.mark.parametrize("rows", [8, 90])
def test_numbers_with_units_are_never_categories(read, form, rows):
    with pytest.raises(ValueError, match=r"row 1, column 'x'.*not a number"):
        read(one_column(*[form.format(value % 30) for value in range(rows)])).column("x")


def test_grades_that_are_mostly_digits_are_text(read):
    assert read(one_column(*["2", "3", "4", "5+"] * 10)).column("x").labels == ("2", "3", "4", "5+")


def test_text_stays_text_on_request(read):
    assert texts(read(one_column("007", "7", "1.50")).column("x", "text")) == ["007", "7", "1.50"]


@pytest.mark.parametrize(
    ("separator", "cell", "point", "comma"), [(",", "1,234", 1234, 1.234), (";", "1.234", 1.234, 1234)]
)
def test_an_ambiguous_number_needs_the_decimal_mark(read, separator, cell, point, comma):
    content = one_column("12", cell, separator=separator)
    with pytest.raises(ValueError, match=r"row 2.*ambiguous.*--decimal"):
        read(content).column("x")
    assert read(content, decimal="point").column("x").values[1] == point
    assert read(content, decimal="comma").column("x").values[1] == comma


def test_other_columns_show_the_decimal_mark(read):
    assert read('x,y\n"1,234",0.5\n12,1.5\n').column("x").values.tolist() == [1234, 12]
    assert read('x,y\n"1,234","0,5"\n12,"1,5"\n').column("x").values.tolist() == [1.234, 12]


def test_a_column_may_have_its_own_decimal_mark(read):
    table = read("a;b;lat\n0,5;1,5;52.52\n0,5;1,5;48.137\n0,5;1,5;9.9\n")
    assert table.column("lat").values.tolist() == [52.52, 48.137, 9.9]


@pytest.mark.parametrize("mark", ["", "NA", "n/a", "NaN", "null", "#N/A", "?", "-", "None"])
def test_missing_numbers(read, mark):
    np.testing.assert_array_equal(read(one_column(1, mark, 3)).column("x").values, [1, np.nan, 3])


def test_missing_text(read):
    assert texts(read(one_column("male", "NA", "", "None", "-")).column("x")) == ["male", None, None, "None", "-"]
    assert texts(read(one_column("EU", "NA", "APAC")).column("x")) == ["EU", "NA", "APAC"]
    assert texts(read(one_column("NA")).column("x", "text", labels=["EU", "NA"])) == ["NA"]


def test_true_and_false_are_two_categories_in_any_case(read):
    assert texts(read(one_column("True", "FALSE", "true", "false")).column("x")) == ["True", "FALSE"] * 2


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["1970-01-02", "1969-12-31"], [1, -1]),
        (["1970/1/2", "1970-01-02 12:00", ""], [1, 1.5, np.nan]),
        (["1970-01-02T06:00:00+06:00", "1970-01-02T06:00:00Z"], [1, 1.25]),
    ],
)
def test_dates_are_days(read, cells, days):
    column = read(one_column(*cells)).column("x")
    assert column.kind == "date"
    np.testing.assert_array_equal(column.values, days)


@pytest.mark.parametrize("date", ["01/02/2024", "1/31/24", "31.01.2024", "31 Jan 2024", "Jan 31, 2024", "2024-02-30"])
def test_other_dates_are_refused(read, date):
    with pytest.raises(ValueError, match=r"row 1, column 'x'.*year first"):
        read(one_column(date, date)).column("x")


def test_names(read):
    table = read("x,X,twice,twice,Sale Price\n1,2,3,4,5\n")
    assert [table.column(name).values[0] for name in ("x", "X", "sale_price")] == [1, 2, 5]
    with pytest.raises(ValueError, match="columns 3 and 4 are both named 'twice'"):
        table.column("twice")
    with pytest.raises(ValueError, match=r"no column 'Sale Prise'.*Did you mean 'Sale Price'"):
        table.column("Sale Prise")
    with pytest.raises(ValueError, match="both mean column 1"):
        read("x\n1\n").find(["x", "X"])


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (pa.array([1, None], pa.int8()), "number", [1, np.nan]),
        (pa.array([2**62 + 1, 0]), "number", [2.0**62, 0]),
        (pa.array([decimal.Decimal("1.25"), None]), "number", [1.25, np.nan]),
        (pa.array([5, 7]).dictionary_encode(), "number", [5, 7]),
        (pa.array([datetime.timedelta(minutes=1), None]), "number", [60, np.nan]),
        (pa.array([datetime.time(0, 2), None]), "number", [120, np.nan]),
        (pa.array([None, None]), "number", [np.nan, np.nan]),
        (pa.array([datetime.date(1970, 1, 3), None]), "date", [2, np.nan]),
        (pa.array([43_200 * 10**9, 0], pa.timestamp("ns", "Europe/Oslo")), "date", [0.5, 0]),
        (pa.array(["1970-01-03", None]), "date", [2, np.nan]),
        (pa.array([True, False]), "text", ["true", "false"]),
        (pa.array(["b", None, "a"]).dictionary_encode(), "text", ["b", None, "a"]),
        (pa.array(["01", "2", "NA"]), "text", ["01", "2", "NA"]),
        (pa.array([b"a", b"b"]), "text", ["a", "b"]),
    ],
)
def test_parquet_types(read, cells, kind, values):
    column = read(pa.table({"x": cells}), "table.data").column("x")
    assert column.kind == kind
    np.testing.assert_array_equal(texts(column) if kind == "text" else column.values, values)


@pytest.mark.parametrize("cells", [[[1], [2]], [{"a": 1}, {"a": 2}], [b"\xff", b"\xfe"]])
def test_nested_parquet_columns_are_refused_only_when_used(read, cells):
    table = read(pa.table({"x": cells, "n": [1, 2]}), "table.parquet")
    assert table.column("n").values.tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"column 'x' holds .*--features"):
        table.column("x")


def test_parquet_numbers_as_known_text(read):
    table = read(pa.table({"x": [7.0, float("nan")]}), "table.parquet")
    assert texts(table.column("x", "text")) == ["7", None]


def test_format_overrides_the_suffix(read):
    assert read("a,b\n1,2\n", "table.parquet", format="csv").names == ["a", "b"]
    assert read("a,b\tc\n1,5\t2\n", format="tsv").names == ["a,b", "c"]
    with pytest.raises(ValueError, match="is Parquet"):
        read(pa.table({"x": [1]}), format="csv")
