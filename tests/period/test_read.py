"""`read` finds the columns by surveys' habits, and never merges, guesses or drops anything unseen."""

import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SURVEY = """oid,hjd,mjd,mag,magerr,catflags,filtercode
9,2458000.5,58000,15.0,0.1,0,zg
4,2458001.5,58001,17.0,0.2,0,zg
9,2458002.5,58002,15.1,0.1,32768,zg
9,2458003.5,58003,14.0,0.1,0,zr
5,2458004.5,58004,12.0,0.1,0,zr
4,2458005.5,58005,,0.2,0,zg
9,2458006.5,58006,15.2,0.3,0,zg
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "star.dat"
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_text(content)
        return hr.period.read(path, **options)

    return read


def numbered(header):
    """Two rows, of which the first holds each column's number and a half."""
    width = header.count(",") + 1
    return "\n".join([header, *(",".join(f"{k + 1}.{row}" for k in range(width)) for row in (5, 6))])


def columns_used(curves):
    return tuple(None if part is None else int(part[0]) for part in curves[0])


@pytest.mark.parametrize(
    ("header", "options", "used"),
    [
        ("t,mag,magerr", {}, (1, 2, 3)),
        ("Err,MAG,Time", {}, (3, 2, 1)),
        ("mjd,hjd,mag,dmag", {}, (2, 3, 4)),
        ("mjd,hjd,mag,dmag", {"time": "MJD"}, (1, 3, 4)),
        ("TIME,SAP_FLUX,SAP_FLUX_ERR,PDCSAP_FLUX,PDCSAP_FLUX_ERR", {}, (1, 4, 5)),
        ("TIME,SAP_FLUX,SAP_FLUX_ERR,PDCSAP_FLUX,PDCSAP_FLUX_ERR", {"value": "sap_flux"}, (1, 2, 3)),
        ("midpointMjdTai,x,y,psfFlux,psfFluxErr", {}, (1, 4, 5)),
        ("BJD_TDB,RV (km/s),e_RV (km/s)", {}, (1, 2, 3)),
        ("HJD-2450000,Vmag,e_Vmag", {}, (1, 2, 3)),
        ("jd,Vmag,magerr", {}, (1, 2, 3)),
        ("t,y,dy", {}, (1, 2, 3)),
        ("btjd,flux", {}, (1, 2, None)),
        ("t,mag,magerr,flux,flux_err", {"value": "flux"}, (1, 4, 5)),
        ("t,mag,magerr", {"error": "none"}, (1, 2, None)),
        ("a,b,c", {"time": "c", "value": 1, "error": "2"}, (3, 1, 2)),
        ("1.4,2.4", {}, (1, 2, None)),
        ("1.4,2.4,3.4,4.4", {}, (1, 2, 3)),
        ("1.4,2.4,3.4,4.4", {"time": 2}, (2, 3, 4)),
        ("1.4,2.4,3.4,4.4", {"value": 4}, (1, 4, None)),
    ],
)
def test_columns(read, header, options, used):
    curves = read(numbered(header), **options)
    assert (columns_used(curves), curves.ids, curves.n_dropped.tolist()) == (used, None, [0])


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("a,mag", {}, "no column is named as the time; the columns are 'a', 'mag'. Choose one with time="),
        ("jd,bjd,mag", {}, "the time could be any of 'jd', 'bjd'"),
        ("t,mag,flux", {}, "the value could be any of 'mag', 'flux'"),
        ("t,gmag,rmag", {}, "the value could be any of 'gmag', 'rmag'"),
        ("t,mag,magerr,e_mag", {}, "the error could be any of"),
        ("t,mag,mag", {}, "the value could be any of"),
        ("t,mag", {"value": "magg"}, "Did you mean 'mag'"),
        ("t,mag", {"time": 0}, "count from 1 to 2"),
        ("t,mag", {"time": "t", "value": "t"}, "each needs a column of its own"),
        ("t,mag", {"time": "none"}, "time= must name a column"),
        ("t,mag", {"band": "g"}, "no column is named as the band"),
        ("t,mag", {"missing": ["x"]}, "missing is ['x']"),
        ("t,mag", {"decimal": ","}, "decimal is ','"),
    ],
)
def test_doubts_are_errors(read, header, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(numbered(header), **options)


@pytest.mark.parametrize("header", ["t,flux,magerr", "t,flux,mag,err"])
def test_another_quantitys_error_is_not_used(read, header):
    with pytest.warns(UserWarning, match="all points weigh the same"):
        assert read(numbered(header), value="flux").dy is None


def test_a_survey(read):
    curves = read(SURVEY, group="OID", band="zg")
    assert (curves.ids.tolist(), curves.offsets.tolist(), curves.n_dropped.tolist()) == ([9, 4], [0, 2, 3], [1, 1])
    assert curves.offsets.dtype == curves.n_dropped.dtype == curves.ids.dtype == np.int64
    assert curves.t.tolist() == [2458000.5, 2458006.5, 2458001.5]
    assert (curves.y.tolist(), curves.dy.tolist()) == ([15.0, 15.2, 17.0], [0.1, 0.3, 0.2])
    assert read(SURVEY, group="oid", band="zg", quality="none").n_dropped.tolist() == [0, 1]


def test_bands_and_stars_are_merged_only_on_request(read):
    with pytest.raises(ValueError, match="column 'filtercode' holds the bands 'zg', 'zr'; choose one with band="):
        read(SURVEY, group="oid")
    with pytest.raises(ValueError, match="no row has the band 'ZG'; column 'filtercode' holds 'zg', 'zr'"):
        read(SURVEY, group="oid", band="ZG")
    with pytest.raises(ValueError, match="column 'oid' names 2 stars; pass group='oid'"):
        read(SURVEY, band="zg")
    assert len(read(SURVEY, group="none", band_column="none").t) == 5
    assert read(SURVEY.replace("oid", "x"), group="filtercode").ids.tolist() == ["zg", "zr"]


def test_numbered_rows_and_bands(read):
    content = "id,t,mag,fid\n1,1.5,10,1\n2,2.5,11,2\n3,3.5,12,2\n"
    assert read(content, band=2).y.tolist() == [11, 12]


@pytest.mark.parametrize(
    "ids", [[2**62 + 1, 2**62 + 2], ["007", "7"], [str(2**64), "1"], ["RR Lyr", "T Tau"], list(range(3000, 0, -1))]
)
def test_ids_are_exact(read, ids):
    content = "id,t,mag\n" + "".join(f"{name},{t}.5,{k}.5\n" for t in range(2) for k, name in enumerate(ids))
    curves = read(content, group="id")
    assert curves.ids.tolist() == ids
    assert curves[-1][1].tolist() == [len(ids) - 0.5] * 2


def test_rows_without_an_id(read):
    with pytest.warns(UserWarning, match="without a value in column 'id': 1, from row 2"):
        assert read("id,t,mag\na,1,1\n,2,2\na,3,3\n", group="id").t.tolist() == [1, 3]


def test_a_star_without_good_rows_keeps_its_place(read):
    curves = read("id,t,mag\na,1,nan\nb,2,2\n", group="id")
    assert (curves.offsets.tolist(), curves.n_dropped.tolist()) == ([0, 0, 1], [1, 0])


def test_bad_rows_are_counted(read):
    curves = read("t,mag,err\n1,1,1\n,2,1\n3,NaN,1\n4,4,inf\n5,-5,1\n6,6,-5\n-5,7,1\n8,8,0\n", missing=-5)
    assert (curves.t.tolist(), curves.n_dropped.tolist()) == ([1, 8], [6])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sentinel", [-99.99, 99.999, 99, -9999])
def test_sentinels_warn_until_they_are_named(read, sentinel, dtype):
    content = {"t": [1, 2, 3], "mag": np.array([15, sentinel, 16], dtype)}
    with pytest.warns(UserWarning, match=re.escape(f"missing=[{float(sentinel)}]")) as caught:
        assert len(read(content).t) == 3
    assert caught[0].filename == __file__
    assert read(content, missing=[sentinel]).t.tolist() == [1, 3]


def test_nines_among_their_like_are_measurements(read):
    assert len(read({"t": np.arange(100), "flux": np.arange(50, 150)}).t) == 100


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("t,mag\n", "has no rows"),
        ("t,mag,err\n1,1,\n2,2,\n", "column 'err' is missing in 2 of 2; to do without it, pass error='none'"),
        ("t,mag,quality\n1,1,1\n2,2,1\n", "column 'quality' is not zero in 2 of 2"),
        ("t,mag,quality\n1,1,A\n2,2,B\n", "keep all rows with quality='none'"),
        ("t,mag\n1,1\n2,>19.5\n", "row 2, column 'mag': '>19.5' is not a number"),
        ("t,mag\n01/02/2024,1\n02/02/2024,2\n", "year first"),
        ("7 1.5 10\n7 2.5 11\n7 3.5 12\n", "column 1 repeats too often to be the times"),
    ],
)
def test_files_without_a_curve(read, content, message):
    with pytest.raises(ValueError, match=rf"star\.dat: .*{re.escape(message)}"):
        read(content)


def test_stars_and_bands_without_a_header(read):
    content = "7 1.5 10 0.1 g\n7 2.5 11 0.1 r\n8 3.5 12 0.1 g\n"
    with pytest.warns(UserWarning, match="column 5 holds 'g', 'r'"):
        read(content, group=1)
    curves = read(content, group=1, band_column=5, band="g")
    assert (curves.ids.tolist(), curves.t.tolist(), curves.dy.tolist()) == ([7, 8], [1.5, 3.5], [0.1, 0.1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1.5,10\n1,2.5,11\n2,4.5,12\n", "seems to count the rows"),
        ("# mag err time x\n1.5 2.5 3.5\n", "does not fit"),
    ],
)
def test_doubtful_positions_warn(read, content, message):
    with pytest.warns(UserWarning, match=message):
        read(content)


def test_dates_are_days(read):
    assert read("time,mag\n1970-01-02T12:00,1.5\n1970-01-03,2.5\n").t.tolist() == [1.5, 2]


def test_times_in_float32_warn(read):
    t = np.linspace(58000, 58100, 30)
    with pytest.warns(UserWarning, match="float32, in steps of 0.0039"):
        read({"mjd": t.astype(np.float32), "mag": t})
    read({"mjd": t.round(), "mag": t})


def test_an_ambiguous_decimal_mark(read):
    content = "t mag\n1,250 15,125\n2,500 15,250\n"
    with pytest.raises(ValueError, match="ambiguous"):
        read(content)
    assert read(content, decimal="comma").t.tolist() == [1.25, 2.5]


def test_descriptors_name_a_votables_columns(tmp_path):
    table = pytest.importorskip("astropy.table").Table([[3.5], [2.5], [1.5]], names=["c", "b", "a"])
    for name, ucd in zip("abc", ["time.epoch", "phot.mag;em.opt.V", "stat.error;phot.mag"], strict=True):
        table[name].meta["ucd"] = ucd
    table.write(tmp_path / "star.xml", format="votable")
    assert columns_used(hr.period.read(tmp_path / "star.xml")) == (1, 2, 3)


def test_the_readers_are_imported_late():
    code = "import sys, headrace.period; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow", "astropy", "matplotlib"}.intersection(loaded)
