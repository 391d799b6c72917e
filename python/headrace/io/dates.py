"""Dates as days since 1970. Only year-first dates are read: 01/02/2024 is two different days."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from headrace.io.cells import refuse_first, to_floats, to_mask

_YEAR_FIRST = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([T ]\d.*)?"
# `fromisoformat` would take the fraction of 14.5 hours or 14:30.5 for one of a second.
_TIME = r"[T ](\d\d?(?=:)|\d\d)((?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?) ?(?:Z|UTC?|([-+]\d\d(?::?\d\d)?))?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"

#: Whatever is meant as a date, whether it is read or refused, so that none is taken for a category.
DATE = (
    rf"{_YEAR_FIRST}|(\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})([T, ].*)?"
)


class _Layout(NamedTuple):
    """A date as the digits of one number."""

    #: A column whose numbers all lie below this has another layout.
    least: float
    day_unit: float
    #: The place and the range of the year, the month and the day.
    places: tuple[tuple[float, float], ...]
    #: In fewer, seconds or days since some epoch may spell dates by chance.
    fewest_months: int


_YEAR_MONTH_DAY = (1e4, 1e4), (100, 100), (1, 100)
_LAYOUTS = {
    "YYYYMMDD": _Layout(1e7, 1, _YEAR_MONTH_DAY, 2),  # within a month these differ by the right number of days
    "YYYYMMDDhh": _Layout(1e9, 1e2, _YEAR_MONTH_DAY, 2),
    "YYYYMMDDhhmm": _Layout(1e11, 1e4, _YEAR_MONTH_DAY, 1),
    "YYYYMMDDhhmmss": _Layout(1e13, 1e6, _YEAR_MONTH_DAY, 1),
    "DDMMYYYY": _Layout(1e6, 1, ((1, 1e4), (1e4, 100), (1e6, 100)), 1),
    "MMDDYYYY": _Layout(1e6, 1, ((1, 1e4), (1e6, 100), (1e4, 100)), 1),
    "YYMMDD": _Layout(1e5, 1, _YEAR_MONTH_DAY, 3),  # five digits are modified Julian dates
}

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
        year, month, day, time = parts.groups("T00")
        if clock := re.fullmatch(_TIME, time):
            hour, rest, zone = clock.groups("Z")
            with suppress(ValueError):
                return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}{zone}").timestamp()
    return None


def calendar_layout(numbers: NDArray[np.float64]) -> str | None:
    """The layout, such as YYYYMMDD, if all the finite numbers spell dates. Their differences are then no durations."""
    numbers = numbers[np.isfinite(numbers)]
    largest = numbers.max(initial=0)
    for name, layout in _LAYOUTS.items():
        if layout.least <= largest < 10 ** len(name):
            days = np.unique(numbers // layout.day_unit)
            year, month, day = (days // place % size for place, size in layout.places)
            years = (year >= 1800) & (year < 2200) if "YYYY" in name else days >= 0
            valid = years & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
            if valid.all() and len(np.unique(12 * year + month)) >= layout.fewest_months:
                return name
    return None
