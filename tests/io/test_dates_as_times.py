"""Dates as the times of a light curve are read or refused, never misread."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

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
    ],
)
def test_other_dates_are_refused(times, layout, message):
    with pytest.raises(ValueError, match=f"row 1, column 'time'.*{message}"):
        times("time", spelled(layout))


@pytest.mark.parametrize(
    ("first", "step"), [(60101.5, 100), (2451901.5, 1), (1801010100, 60), (20240101, 1), (2024.01, 0.01), (0, 20000)]
)
def test_numbers_that_resemble_dates_stay_as_they_are(times, first, step):
    t = (first + step * np.arange(12)).tolist()
    assert times("time", t).tolist() == t


@pytest.mark.parametrize("layouts", [["%Y-%m-%d,%H%M"], ["%d/%m/%Y,%H.%M", "%d/%m/%Y,23.%M"]])
def test_times_of_day_beside_their_dates_are_refused(times, layouts):
    rows = [row for layout in layouts for row in spelled(layout)]
    with pytest.raises(ValueError, match=r"'time' seems to hold times of day.*pass time='time'"):
        times("date,time", rows)
    assert len(times("date,time", rows, time="time")) == len(rows)


@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%d/%m/%Y"])
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), np.random.default_rng(0).permutation(20)])
def test_whole_times_beside_their_dates_are_read(times, layout, order):
    rows = np.array([f"{date},{day!r}" for date, day in zip(spelled(layout), DAYS, strict=True)])
    assert times("date,time", rows[order]).tolist() == np.array(DAYS)[order].tolist()


def test_stored_times_of_day_are_refused(tmp_path):
    pq.write_table(pa.table({"time": [moment.time() for moment in MOMENTS], "mag": DAYS}), tmp_path / "star")
    with pytest.raises(ValueError, match="times of day without their dates"):
        hr.period.read(tmp_path / "star")
