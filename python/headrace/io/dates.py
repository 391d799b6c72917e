"""Dates as days since 1970. Only year-first dates are read: 01/02/2024 is two different days."""

import math
import re
from contextlib import suppress
from datetime import datetime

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


# Dates as the digits of one number: the least that their median can be, and the bits of evidence that they need.
# Within a month, YYYYMMDD differ by the right number of days. Ten digits may be Unix or GPS seconds.
_LAYOUTS = {
    "YYYYMMDD": (1e7, 1),
    "YYYYMMDD.hhmmss": (1e7, 8),
    "YYYYMMDDhh": (1e9, 8),
    "YYYYMMDDhhmm": (1e11, 0),
    "YYYYMMDDhhmmss": (1e13, 0),
    "YYYYMMDDhhmmssfff": (1e16, 0),
    "YYYYDDD": (1e6, 4),
    "DDMMYYYY": (1e6, 1),
    "MMDDYYYY": (1e6, 1),
    "YYMMDD": (1e5, 1),  # five digits are modified Julian dates
    "YYMMDD.hhmmss": (1e5, 16),
    "YYMMDDhhmm": (1e8, 8),
    "YYMMDDhhmmss": (1e10, 8),
}
_FIELDS = {
    "YYYY": range(1800, 2200),
    "YY": range(100),
    "MM": range(1, 13),
    "DDD": range(1, 367),
    "DD": range(1, 32),
    "hh": range(24),
    "mm": range(60),
    "ss": range(60),
    "fff": range(1000),
}
_SAMPLE_NUMBERS = 100_000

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
    """The layout, such as YYYYMMDD, if the numbers spell dates. Their differences are then no durations."""
    numbers = numbers[np.isfinite(numbers)]
    numbers = np.unique(numbers[:: len(numbers) // _SAMPLE_NUMBERS + 1])
    for name, (least, needed) in _LAYOUTS.items() if len(numbers) else ():
        whole, _, fraction = name.partition(".")
        if least <= numbers[len(numbers) // 2] < 10 ** len(whole):
            bounded = numbers.clip(-1, 10.0 ** len(whole))
            digits = np.round(bounded * 10 ** len(fraction)) if fraction else bounded
            if _evidence(digits.astype(np.int64), whole + fraction) >= needed:
                return name
    return None


def _evidence(numbers: NDArray[np.int64], layout: str) -> float:
    """How unlikely it is, in bits, that plain numbers keep to the layout as these do. Negative if they do not."""
    fields = []
    valid = (numbers >= 0) & (numbers < 10 ** len(layout))
    for field in re.finditer("|".join(_FIELDS), layout):
        size, allowed = 10 ** len(field[0]), _FIELDS[field[0]]
        leading, values = np.divmod(numbers // 10 ** (len(layout) - field.end()), size)
        valid &= (values >= allowed.start) & (values < allowed.stop)
        fields.append((leading, values, math.log2(size / len(allowed))))
    slips = len(numbers) // 10 or len(numbers) > 4  # typos, and marks of missing values
    if np.count_nonzero(~valid) > slips:
        return -1
    # Where the digits before a field change, plain numbers would have run through the values that it cannot have.
    return sum(bits * len(np.unique(values[valid])) for leading, values, bits in fields if np.ptp(leading[valid]))
