"""Dates as days since 1970. Only year-first dates are read: 01/02/2024 is two different days."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from headrace.io.cells import refuse_first, to_floats, to_mask

_YEAR_FIRST = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([T ]\d.*)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"

#: Whatever is meant as a date, whether it is read or refused, so that none is taken for a category.
DATE = (
    rf"{_YEAR_FIRST}|(\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})([T, ].*)?"
)

_SECONDS_A_DAY = 86_400
_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def to_seconds(times: pa.Array) -> NDArray[np.float64]:
    """Arrow's timestamps, durations or times of day, in seconds."""
    ticks = times.view(pa.int64() if times.type.bit_width == 64 else pa.int32())
    return to_floats(ticks) / _TICKS_A_SECOND[times.type.unit]


def to_days(dates: pa.Array) -> NDArray[np.float64]:
    """Arrow's dates or timestamps, in days since 1970."""
    return to_seconds(dates if pa.types.is_timestamp(dates.type) else dates.cast(pa.timestamp("ms"))) / _SECONDS_A_DAY


def parse_dates(cells: pa.Array) -> NDArray[np.float64]:
    """The cells in days since 1970, with NaN for null. A time without a zone counts as UTC."""
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            return to_days(cells.cast(pa.timestamp("us", zone)))
    distinct = pc.unique(cells).drop_null()
    seconds = pa.array([_seconds(text) for text in distinct.to_pylist()], pa.float64())
    days = to_floats(seconds.take(pc.index_in(cells, distinct))) / _SECONDS_A_DAY
    refuse_first(
        np.isnan(days) & to_mask(cells.is_valid()),
        "is not a date with the year first; write it like 2024-01-31 or 2024-01-31 14:30",
    )
    return days


def _seconds(text: str) -> float | None:
    if parts := re.fullmatch(_YEAR_FIRST, text):
        year, month, day, time = parts.groups("")
        with suppress(ValueError):
            moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{time}")
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
