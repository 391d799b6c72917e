"""Measurements as instruments list them, tables that astropy parses, and columns of identifiers."""

import gzip
import io
import re
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.io import read_table

NAMES = ["mjd", "mag", "err"]
VALUES = [[50000.125, 50001.25, 50002.5], [15.5, -6.25, 16], [0.125, 0.25, 0.5]]
ROWS = "50000.125 15.5 0.125\n50001.25 -6.25 0.25\n50002.5 16 0.5\n"
COMMAS = ROWS.replace(" ", ",")

NAMED = {
    "spaces": "mjd mag err\n" + ROWS,
    "aligned": "  mjd    mag \t err \n" + re.sub("(?m)^| |$", "   ", ROWS),
    "tabs and spaces": "mjd mag err\n" + ROWS.replace(" ", "\t", 3),
    "last comment": "#Field Tile Seq\n#1 3444 614\n#mjd mag err\n" + ROWS,
    "comment above units": "# mjd mag err\n# d mag mag\n# ---- ---- ----\n" + ROWS,
    "comment with a label": "# Columns: mjd, mag, err\n" + ROWS,
    "comment below a title": "Star 12\n# mjd mag err\n" + ROWS,
    "comment of a csv": "# mjd,mag,err\n" + COMMAS,
    "quoted comment": '"# mjd","mag","err"\n' + COMMAS,
    "comments around the header": "# a, b\nmjd,mag,err\n# d,mag,mag\n" + COMMAS,
    "comments among the rows": "mjd mag err\n" + ROWS.replace("\n", ' # 5" seeing\n  # 1 2 3\n\n'),
    "further columns": "# mjd mag err\n" + ROWS.replace("\n", " A 7\n"),
    "title": "Light curve of star 12, 2024\n\nmjd mag err\n" + ROWS,
    "units row": "mjd,mag,err\nd,mag,mag\n" + COMMAS,
    "units and a rule": "mjd\tmag\terr\nd\tmag\t\n---\t---\t---\n" + ROWS.replace(" ", "\t"),
    "decimal commas": "mjd mag err\n" + ROWS.replace(".", ","),
    "semicolons": "mjd;mag;err\n" + ROWS.replace(".", ",").replace(" ", ";"),
    "names with spaces": "mjd\tmag\terr\tstar\n" + ROWS.replace(" ", "\t").replace("\n", "\tGaia DR3 123456789\n"),
    "quoted names": "mjd mag err star\n" + ROWS.replace("\n", ' "RR Lyr"\n'),
}

HEADERLESS = {
    "spaces": ROWS,
    "commas": COMMAS,
    "commas and spaces": ROWS.replace(" ", ", "),
    "trailing commas": COMMAS.replace("\n", ",\n"),
    "decimal commas": ROWS.replace(".", ","),
    "semicolons": ROWS.replace(".", ",").replace(" ", ";"),
    "remark": "# Observed at Lowell\n" + ROWS,
    "prose with known names": "# mag versus mjd\n" + ROWS,
    "setting": "# mag = 15.5\n" + ROWS,
    "title": "My star\n" + ROWS,
    "count": "3\n" + ROWS,
}


@pytest.fixture
def read(tmp_path):
    def read(content, listing=True):
        path = tmp_path / "table"
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, expected=NAMES, listing=listing)

    return read


@pytest.fixture
def astropy_table():
    return pytest.importorskip("astropy.table").Table(VALUES, names=NAMES)


def saved(table, format, **options):
    file = io.StringIO() if format == "ascii.ecsv" else io.BytesIO()
    table.write(file, format=format, **options)
    return file.getvalue().encode() if format == "ascii.ecsv" else file.getvalue()


def values(table, names):
    return [table.measurements(name).values.tolist() for name in names]


@pytest.mark.parametrize("form", NAMED)
def test_listings_with_names(read, form):
    table = read(NAMED[form])
    assert table.has_header
    assert values(table, NAMES) == VALUES


@pytest.mark.parametrize("form", HEADERLESS)
def test_listings_without_names(read, form):
    table = read(HEADERLESS[form])
    assert not table.has_header
    assert values(table, "123") == VALUES


def test_comments_among_the_rows_are_noted(read):
    assert read(f"# a\n{ROWS}#50003.5 1 1\n").notes == ["skipped 1 row starting with # among the numbers"]


def test_units_stay_with_their_names(read):
    for mark in "", "# ":
        assert read(f"{mark}mjd (d) mag [mag] err\n{ROWS}").names == ["mjd(d)", "mag[mag]", "err"]


def test_a_data_frames_column_numbers_are_not_a_row(read):
    assert values(read("0,1,2\n" + COMMAS), "012") == VALUES


@pytest.mark.parametrize("first", ["nan,nan,nan\n", "#N/A,1,1\n"])
def test_a_first_row_of_missing_values_is_a_row(read, first):
    assert len(read(first + COMMAS)) == len(read("mjd,mag,err\n" + first + COMMAS)) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROWS + "50003.5 15\n", "row 4 has 2 cells"),
        ("50003.5 15\n" + ROWS, "row 1 has 2 cells"),
        ("5000x 15 1\n" + ROWS, "row 1, column '1'"),
        (ROWS + "mjd mag err\n" + ROWS, "row 4, column '1'"),
        ("# only a comment\n", "empty"),
    ],
)
def test_bad_rows_are_never_taken_for_titles(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content).measurements("1")


def test_other_tables_have_no_comments(read):
    table = read("#,color\n#1,#ff0000\n#2,#00ff00\n", listing=False)
    assert (table.names, len(table)) == (["#", "color"], 2)


def test_identifiers_are_exact_and_unlimited(read):
    ids = [2**62 + 5000 - index for index in range(5000)]
    text = "id,x\n" + "".join(f"{number},1\n" for number in ids * 2)
    for content in text, pa.table({"id": ids * 2}):
        codes, labels = read(content).keys("id")
        assert labels == list(map(str, ids))
        assert codes.tolist() == list(range(5000)) * 2


def test_identifiers_keep_their_spelling(read):
    codes, labels = read("id,x\n007,1\n7,1\n,1\nNaN,1\n007,1\n").keys("id")
    assert (codes.tolist(), labels) == ([0, 1, -1, -1, 0], ["007", "7"])
    assert read(pa.table({"id": [686103400067717.0, np.nan]})).keys("id").labels == ["686103400067717"]


@pytest.mark.parametrize("content", ["id,x\n6.86103E+14,1\n", pa.table({"id": [2.0**60]})])
def test_rounded_identifiers_are_refused(read, content):
    with pytest.raises(ValueError, match=r"row 1, column 'id'.*rounded"):
        read(content).keys("id")


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("fits", {}),
        ("ascii.ecsv", {}),
        ("ascii.ecsv", {"delimiter": ","}),
        ("votable", {}),
        ("votable", {"tabledata_format": "binary2"}),
    ],
)
def test_astropys_formats(read, astropy_table, format, options):
    from astropy.table import MaskedColumn

    astropy_table["id"] = [2**62 + 1, 2**62 + 2, 2**62 + 1]
    astropy_table["band"] = ["g", "Ks", "g"]
    astropy_table["flag"] = MaskedColumn([1, 2, 3], mask=[False, True, False])
    astropy_table["image"] = np.ones((3, 2))
    content = saved(astropy_table, format, **options)
    for table in read(content), read(gzip.compress(content), listing=False):
        assert values(table, NAMES) == VALUES
        assert table.keys("id").labels == [str(2**62 + 1), str(2**62 + 2)]
        assert table.column("band").labels == ("Ks", "g")
        np.testing.assert_array_equal(table.column("flag").values, [1, np.nan, 3])
        with pytest.raises(ValueError, match="column 'image' holds list"):
            table.measurements("image")


@pytest.mark.parametrize(("format", "days"), [("mjd", 40588.5), ("isot", 1.5)])
def test_astropys_times_stay_in_their_format(read, astropy_table, format, days):
    from astropy.time import Time

    astropy_table["time"] = Time(Time([40588.5] * 3, format="mjd", scale="tai"), format=format)
    assert read(saved(astropy_table, "ascii.ecsv")).measurements("time").values[0] == days


@pytest.mark.parametrize(("format", "cut"), [("fits", 2850), ("fits", 5000), ("votable", 100), ("ascii.ecsv", 9)])
def test_files_that_are_cut_short(read, astropy_table, format, cut):
    with pytest.raises(ValueError, match="cut short"):
        read(saved(astropy_table, format)[:-cut])


def test_the_table_with_the_expected_names_is_read(read, astropy_table):
    from astropy.io import fits

    file, ours = io.BytesIO(), fits.table_to_hdu(astropy_table)
    other = fits.BinTableHDU.from_columns([fits.Column("x", "D", array=[1.0])])
    fits.HDUList([fits.PrimaryHDU(), other, ours, ours.copy()]).writeto(file, checksum=True)
    assert read(file.getvalue()).cautions == ["read only table 2 of 3"]
    changed = file.getvalue().replace(np.array(15.5, ">f8").tobytes(), bytes(8))
    assert "checksum" in read(changed).cautions[0]


def test_a_votable_cannot_open_other_files(read, astropy_table, tmp_path):
    content = saved(astropy_table, "votable", tabledata_format="binary2")
    with pytest.raises(ValueError, match="refers to data outside it"):
        read(content.replace(b"<STREAM", f'<STREAM href="{(tmp_path / "rows").as_uri()}"'.encode()))


@pytest.mark.parametrize("start", ["SIMPLE  = T", "# %ECSV 1.0\n", '<?xml version="1.0"?>\n<VOTABLE>'])
def test_without_astropy(read, monkeypatch, start):
    monkeypatch.setitem(sys.modules, "astropy.table", None)
    with pytest.raises(ImportError, match=r"table: reading \w+ needs astropy; run: pip install 'headrace\[astro\]'"):
        read(start)
