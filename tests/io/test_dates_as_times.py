"""Dates as the times of a light curve are read or refused, never misread."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace.io.dates import calendar_layout

START = datetime.datetime(2024, 1, 20, 9, 30)
MOMENTS = [START + datetime.timedelta(days=7 * step, minutes=433 * step % 800) for step in range(20)]
DAYS = [(moment - datetime.datetime(1970, 1, 1)) / datetime.timedelta(days=1) for moment in MOMENTS]


@pytest.fixture
def times(tmp_path):
    def times(header, cells, **options):
        (tmp_path / "star.csv").write_text("\n".join([f"{header},mag", *(f"{cell},15.5" for cell in cells)]))
        return hr.period.read(tmp_path / "star.csv", **options)[0][0]

    return times


def spelled(layout):
    return [moment.strftime(layout) for moment in MOMENTS]


@pytest.mark.parametrize(
    "layout", ["%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %-H:%M", "%Y.%m.%d %H:%M UTC", "%Y-%m-%dT%H:%M:00.000000000Z"]
)
def test_dates_with_the_year_first_are_days(times, layout):
    np.testing.assert_allclose(times("time", spelled(layout)), DAYS, rtol=1e-15)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("%d/%m/%Y %H:%M", "year first"),
        ("%Y-%m-%d %I:%M %p", "year first"),
        ("%Y-%m-%d %H.5", "year first"),
        ("%Y-%m-%d %H:%M.5", "year first"),
        ("%Y-%m-%d.25", "not a number"),
        ("%H:%M:%S", "not a number"),
        ("%Y%m%d", "as YYYYMMDD,"),
        ("%Y%m%d.25", "as YYYYMMDD,"),
        ("%Y%m%d%H", "as YYYYMMDDhh,"),
        ("%Y%m%d%H%M", "as YYYYMMDDhhmm,"),
        ("%Y%m%d%H%M%S", "as YYYYMMDDhhmmss,"),
        ("%d%m%Y", "as DDMMYYYY,"),
        ("%m%d%Y", "as MMDDYYYY,"),
        ("%y%m%d", "as YYMMDD,"),
        ("%y%m%d%H%M", "as YYMMDDhhmm,"),
        ("%y%m%d%H%M%S", "as YYMMDDhhmmss,"),
        ("%Y%m%d%H%M%S250", "as YYYYMMDDhhmmssfff,"),
    ],
)
def test_other_dates_are_refused(times, layout, message):
    with pytest.raises(ValueError, match=f"row 1, column 'time'.*{message}"):
        times("time", spelled(layout))


@pytest.mark.parametrize(
    ("first", "step"),
    [(60101.5, 100), (2451901.5, 1), (1801010100, 60), (20240101, 1), (2024.01, 0.01), (0, 20000), (1012000, 2)],
)
def test_numbers_that_resemble_dates_stay_as_they_are(times, first, step):
    t = (first + step * np.arange(12)).tolist()
    assert times("time", t).tolist() == t


@pytest.mark.parametrize("layouts", [["%Y-%m-%d,%H%M"], ["%d/%m/%Y,%H.%M", "%d/%m/%Y,23.%M"]])
def test_times_of_day_beside_their_dates_are_refused(times, layouts):
    rows = [row for layout in layouts for row in spelled(layout)]
    with pytest.raises(ValueError, match=r"'time' seems to hold times of day.*pass plain_times=True"):
        times("date,time", rows)
    with pytest.raises(ValueError, match="times of day"):
        times("date,time", rows, time="time")
    assert len(times("date,time", rows, plain_times=True)) == len(rows)


@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%d/%m/%Y"])
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), np.random.default_rng(0).permutation(20)])
def test_whole_times_beside_their_dates_are_read(times, layout, order):
    rows = np.array([f"{date},{day!r}" for date, day in zip(spelled(layout), DAYS, strict=True)])
    assert times("date,time", rows[order]).tolist() == np.array(DAYS)[order].tolist()


def test_stored_times_of_day_are_refused(tmp_path):
    pq.write_table(pa.table({"time": [moment.time() for moment in MOMENTS], "mag": DAYS}), tmp_path / "star")
    with pytest.raises(ValueError, match="times of day without their dates"):
        hr.period.read(tmp_path / "star")


def nightly(layout, days=30):
    """Three times in each of these days from the 20th of January."""
    return [(START + datetime.timedelta(minutes=487 * step)).strftime(layout) for step in range(3 * days)]


@pytest.mark.parametrize(
    ("cells", "layout"),
    [
        (nightly("%y%m%d.%H"), "YYMMDD"),
        (nightly("%Y%m%d%H", days=9), "YYYYMMDDhh"),
        (nightly("%Y%m%d.%H%M%S", days=9), "YYYYMMDD.hhmmss"),
        ([*nightly("%Y%m%d.%H"), "20240232.5"], "YYYYMMDD"),
        ([*nightly("%Y%m%d.%H"), "202402011.5"], "YYYYMMDD"),
        ([*nightly("%Y%m%d.%H"), *["-99"] * 200], "YYYYMMDD"),
        (["2023364", "2023365", "2024001"], "YYYYDDD"),
    ],
)
def test_short_runs_of_dates_and_dates_with_slips_are_refused(times, cells, layout):
    with pytest.raises(ValueError, match=f"as {layout},.*pass plain_times=True"):
        times("time", cells, missing=-99)
    assert times("time", cells, missing=-99, plain_times=True).tolist() == [float(t) for t in cells if t != "-99"]


@pytest.mark.parametrize(
    ("low", "high", "day"),
    [(2.44e6, 2.47e6, 1), (4e4, 7e4, 1), (1e9, 2.1e9, 86400), (1e12, 2e12, 864e5), (1e8, 9e8, 86400)],
    ids=["JD", "MJD", "Unix and GPS", "milliseconds", "mission"],
)
def test_real_times_are_not_dates(low, high, day):
    rng = np.random.default_rng(0)
    for first in rng.uniform(low, high, 100):
        for days in 0.01, 0.3, 30, 1000:
            assert calendar_layout(first + day * days * rng.random(40)) is None
            assert calendar_layout(first + day * days * np.arange(48) / 48) is None


@pytest.mark.parametrize(
    ("header", "layout"), [("night", "%Y%m%d"), ("Day", "%F"), ("Datum", "%d.%m.%Y"), ("year,month,day", "%Y,%b,%d")]
)
def test_hours_beside_any_kind_of_date_are_refused_and_whole_times_are_read(times, header, layout):
    with pytest.raises(ValueError, match="times of day"):
        times(f"{header},time", nightly(f"{layout},%H.%M"))
    days = (np.arange(180) * 487 / 1440).tolist()
    assert times(f"{header},time", map("{},{}".format, nightly(layout, days=60), days)).tolist() == days


def test_each_star_may_count_from_its_own_start(times):
    days = (np.arange(30) * 487 / 1440).tolist()
    rows = [f"{row // 30},{date},{days[row % 30]}" for row, date in enumerate(nightly("%F"))]
    assert times("id,date,time", rows, group="id").tolist() == days
    with pytest.raises(ValueError, match="times of day"):
        times("id,date,time", [f"{row // 30},{cells}" for row, cells in enumerate(nightly("%F,%H.%M"))], group="id")
