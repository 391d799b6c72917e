"""Light curves from a file: the rows of one band, without the bad ones, star by star."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.period._columns import (
    NONE,
    ReadOptions,
    Roles,
    date_columns,
    find_roles,
    holds_magnitudes,
    is_plain_time,
    listed,
)
from headrace.period._curves import Curves

if TYPE_CHECKING:
    from headrace.io import Table
    from headrace.io.column import Keys

# The first kind is suspect wherever it stands, the second only far from the other values.
_SENTINELS = (-99.99, 99.999)
_NINES = (9.99, 9.999, 29.999, 99.0, 99.9, 99.99, 99.999, 99.9999, 999.0, 999.9, 999.99, 999.999, 9999.0, 99999.0)
_OUTLYING_SENTINELS = (*_NINES, *(-nines for nines in _NINES))

_MOST_BANDS = 20
_LATEST_HOUR = 36  # of a night that is counted on past midnight
_COARSE_TIMES = 1e-3  # days: a hundredth of a cycle at ten cycles a day


class NoGoodRows(ValueError):
    """The file is in order, but nothing of it is left to search."""


class Reading(NamedTuple):
    """A file's curves, what their values are, what the reader assumed, and what may spoil a search."""

    curves: Curves
    quantity: str
    magnitudes: bool
    notes: list[str]
    cautions: list[str]
    #: The band, and the columns in use. Rows of two files make one curve only if these agree.
    layout: dict[str, str | None]


def read(
    path: str | os.PathLike[str],
    *,
    time: str | int | None = None,
    value: str | int | None = None,
    error: str | int | None = None,
    group: str | int | None = None,
    band: str | int | None = None,
    band_column: str | int | None = None,
    quality: str | int | None = None,
    missing: float | Sequence[float] = (),
    decimal: Literal["point", "comma"] | None = None,
    plain_times: bool = False,
) -> Curves:
    """Read light curves from CSV, a whitespace table, .xlsx or Parquet, or with astropy FITS, ECSV or VOTable.

    A column is given by its name, in any letter case, or by its number, counted from 1. ``"none"`` says that the file
    has no such column, whatever its header suggests.

    Parameters
    ----------
    path
        The content decides the format. The file may be compressed.
    time, value, error
        The columns of t, y and dy. Default: those with a usual name, such as ``mjd``, ``mag`` and ``magerr``, or
        without a header the first three. Times stay as stored; dates become days since 1970.
    group
        The column that tells stars apart. Without it the file must hold one star.
    band
        The band to keep. Without it the file must hold one band.
    band_column
        Default: one with a usual name, such as ``band`` or ``filtercode``.
    quality
        A column of flags that are zero in good rows. Default: ``quality``, ``sap_quality`` and ``catflags``.
    missing
        Numbers that stand for no measurement, such as -99.99. None is assumed, but a likely one gives a warning.
    decimal
        The decimal mark, where cells such as 1,234 leave it open.
    plain_times
        Take the times as plain numbers, even if they look like dates, such as 20240131, or like times of day.

    Returns
    -------
    Curves
        One curve, or one for each of `ids`, in order of first appearance. The ids are int64 if that spells them as
        the file does, and otherwise text. `n_dropped` counts the rows of the band that are flagged, or whose time,
        value or error is empty, not finite or `missing`.

    Raises
    ------
    ValueError
        If the file is damaged, has no good row, or leaves a column, the band or the star in doubt.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import headrace as hr
    >>> rows = "oid,mjd,mag,band\\n7,1.5,16.1,g\\n3,1.5,14.0,g\\n7,2.5,-99.99,g\\n7,3.5,16.4,g\\n7,3.6,15.9,r\\n"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "stars.csv")
    ...     _ = path.write_text(rows)
    ...     curves = hr.period.read(path, group="oid", band="g", missing=[-99.99])
    >>> curves.ids.tolist(), curves.n_dropped.tolist(), curves[0]
    ([7, 3], [1, 0], (array([1.5, 3.5]), array([16.1, 16.4]), None))
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"period.read: path is {type(path).__name__}; it must name one file.")
    if decimal not in (None, "point", "comma"):
        raise ValueError(f'period.read: decimal is {decimal!r}; it must be "point" or "comma".')
    try:
        sentinels = tuple(np.array(missing, dtype=np.float64).ravel().tolist())
    except (TypeError, ValueError):
        raise ValueError(f"period.read: missing is {missing!r}; it must be numbers, such as [-99.99].") from None
    request = ReadOptions(
        time=_text(time),
        value=_text(value),
        error=_text(error),
        group=_text(group),
        band=_text(band),
        band_column=_text(band_column),
        quality=_text(quality),
        missing=sentinels,
        decimal=decimal,
        plain_times=bool(plain_times),
    )
    reading = read_file(path, request)
    for caution in reading.cautions:
        warnings.warn(f"{os.fspath(path)}: {caution}", stacklevel=2)
    return reading.curves


def read_file(
    path: str | os.PathLike[str], request: ReadOptions, partition: dict[str, str | None] | None = None
) -> Reading:
    """As `read`, but it returns what there is to say and warns of nothing.

    A `partition` of a catalogue has these columns too, and its curves may all be empty.
    """
    from headrace.io import read_table

    table = read_table(path, decimal=request.decimal, expected=request.expected, listing=True)
    for name, text in (partition or {}).items():
        table.add_constant(name, text)
    cautions = list(table.cautions)
    roles = find_roles(table, request, cautions)
    if not len(table):
        raise NoGoodRows(f"{table.path}: the table has no rows")
    names = [name for name in (roles.time, roles.value, roles.error) if name]
    columns = {name: _numbers(table, name, dates=name == roles.time) for name in names}
    if not table.has_header:
        cautions += [table.doubt] if table.doubt else []
        _check_positions(table, request, roles, columns[roles.time], cautions)

    bands = {name: table.keys(name) for name in roles.bands}
    wanted = _band_rows(table, request, roles, bands)
    _refuse_several_stars(table, request, roles, wanted)
    curve, ids = _curve_of_rows(table, roles, wanted, cautions)
    wanted &= curve >= 0
    if not request.plain_times:
        t = np.where(wanted & ~_is_among(columns[roles.time], request.missing), columns[roles.time], np.nan)
        _check_calendar(table, request, roles, t, curve)
    try:
        good = _good_rows(table, request, roles, columns, wanted)
        _check_sentinels(request, [values[good] for values in columns.values()], cautions)
        _check_resolution(columns[roles.time][good], cautions)
    except NoGoodRows as error:
        if partition is None:
            raise
        good = np.zeros_like(wanted)
        cautions.append(str(error).removeprefix(f"{table.path}: "))

    rows = np.flatnonzero(good)
    rows = rows[np.argsort(curve[rows], kind="stable")]
    count = 1 if ids is None else len(ids)
    curves = Curves(
        columns[roles.time][rows],
        columns[roles.value][rows],
        None if roles.error is None else columns[roles.error][rows],
        np.append(0, np.bincount(curve[rows], minlength=count).cumsum()),
        ids=ids,
        n_dropped=np.bincount(curve[wanted & ~good], minlength=count),
    )
    quantity = roles.value if table.has_header else f"column {roles.value}"
    notes = [note for note in table.notes if note not in cautions]
    layout = {"time": roles.time, "value": roles.value, "error": roles.error}
    layout["band"] = request.band or _only_band(roles, bands)
    return Reading(curves, quantity, holds_magnitudes(table, roles.value), notes, cautions, layout)


def _text(option: str | int | None) -> str | None:
    return None if option is None else str(option)


def _numbers(table: Table, name: str, *, dates: bool = False) -> NDArray[np.float64]:
    column = table.measurements(name)
    if column.kind == "date":
        if not dates:
            raise ValueError(f"{table.path}: column {listed([name])} holds dates, not numbers; choose another column")
        table.notes.append(f"read the dates in column {listed([name])} as days since 1970")
    return column.values


def _check_calendar(
    table: Table, request: ReadOptions, roles: Roles, t: NDArray[np.float64], curve: NDArray[np.intp]
) -> None:
    """Refuse dates that are written as one number, and times of day, which would fold all nights into one."""
    from headrace.io.dates import calendar_layout

    known = np.flatnonzero(np.isfinite(t))
    if not len(known) or table.holds_dates(roles.time):
        return
    option = "--plain-times" if request.command_line else "plain_times=True"
    advice = f"like 2024-01-31 14:30 or, if these are plain numbers, pass {option}"
    if layout := calendar_layout(t):
        raise ValueError(
            f"{table.cell(int(known[0]), roles.time)} seems to be a date as {layout}, like the rest of its column; "
            f"write it {advice}"
        )
    hours = bool(np.median(np.abs(t[known])) <= _LATEST_HOUR)
    dated = date_columns(table, roles.unused, vague=hours) if is_plain_time(roles.time) else []
    rows = known[np.lexsort((t[known], curve[known]))] if dated else known
    if table.holds_times_of_day(roles.time) or any(_ignores_dates(table, names, rows, curve) for names in dated):
        raise ValueError(
            f"{table.path}: column {listed([roles.time])} seems to hold times of day without their dates; "
            f"join the two in one column, {advice}"
        )


def _ignores_dates(table: Table, names: list[str], rows: NDArray[np.intp], curve: NDArray[np.intp]) -> bool:
    """Whether times start anew on each date, however these columns spell it. `rows` go by curve, and then by time."""
    from headrace.io.dates import calendar_layout

    try:
        keys = np.array([curve, *(table.keys(name).codes for name in names)])[:, rows]
    except ValueError:  # a column that is not in use may hold anything
        return False
    dated = (keys >= 0).all(axis=0)
    keys, rows = keys[:, dated], rows[dated]
    within = np.diff(keys[0]) == 0
    steps = np.unique(keys, axis=1).shape[1] - len(np.unique(keys[0]))
    # Times that run on keep the rows of a date together, and put the dates in the calendar's order.
    if np.count_nonzero(within & np.diff(keys).any(axis=0)) > 1.5 * (steps + 1):
        return True
    with suppress(ValueError):
        days = np.zeros(len(rows))
        for name in names:
            days = 100 * days + table.measurements(name).values[rows]
        if calendar_layout(days) not in ("DDMMYYYY", "MMDDYYYY"):
            return bool(4 * np.count_nonzero(within & (np.diff(days) <= -1)) > steps + 1)
    return False


def _check_positions(
    table: Table, request: ReadOptions, roles: Roles, t: NDArray[np.float64], cautions: list[str]
) -> None:
    """Without a header only the cells can show that a column is a star's number or a band."""
    if request.time is None and roles.group is None and 2 * len(np.unique(t)) < np.isfinite(t).sum():
        raise ValueError(
            f"{table.path}: there is no header, and column {roles.time} repeats too often to be the times; "
            f"give the columns' numbers with {request.spell('time')} and {request.spell('group')}"
        )
    if request.time is None and roles.error is not None and len(t) > 2 and t[0] in (0, 1) and (np.diff(t) == 1).all():
        cautions.append(
            f"column {roles.time} was taken for the time, but seems to count the rows; "
            f"give the time's number with {request.spell('time')}"
        )
    taken = f"column {roles.time} is the time, {roles.value} the value"
    table.notes.append(f"there is no header, so {taken}" + (f", {roles.error} the error" if roles.error else ""))
    for name in roles.unused if request.band_column is None else ():
        with suppress(ValueError):  # no band looks like a rounded identifier
            labels = table.keys(name).labels
            if 1 < len(labels) <= _MOST_BANDS and all(label[0].isalpha() for label in labels):
                cautions.append(
                    f"column {name} holds {listed(labels)}, and all these rows were kept; if they are bands, pass "
                    f"{request.spell('band_column', name)} and {request.spell('band')}"
                )


def _band_rows(table: Table, request: ReadOptions, roles: Roles, bands: dict[str, Keys]) -> NDArray[np.bool_]:
    if request.band is None:
        for name, (_, labels) in bands.items():
            if len(labels) > 1 and name != roles.group:
                raise ValueError(
                    f"{table.path}: column {listed([name])} holds the bands {listed(labels)}; choose one with "
                    f"{request.spell('band')}, or pass {request.spell('band_column', NONE)} to take them as one"
                )
        return np.ones(len(table), dtype=bool)

    for name, (codes, labels) in bands.items():
        if request.band in labels:  # letter case counts: r and R are different filters
            _refuse_headings(table, name, codes)
            return np.equal(codes, labels.index(request.band))
    if not bands:
        raise ValueError(
            f"{table.path}: no column is named as the band; the columns are {listed(table.names)}. "
            f"Choose one with {request.spell('band_column')}, or leave out {request.spell('band')}"
        )
    present = "; ".join(f"column {listed([name])} holds {listed(keys.labels)}" for name, keys in bands.items())
    raise NoGoodRows(f"{table.path}: no row has the band {listed([request.band])}; {present}")


def _only_band(roles: Roles, bands: dict[str, Keys]) -> str | None:
    return ", ".join(label for name, keys in bands.items() if name != roles.group for label in keys.labels) or None


def _refuse_several_stars(table: Table, request: ReadOptions, roles: Roles, wanted: NDArray[np.bool_]) -> None:
    for name in roles.stars:
        codes = table.keys(name).codes[wanted]
        count = np.count_nonzero(np.bincount(codes[codes >= 0]))
        if count > 1 and 2 * count <= len(codes):  # with more, it numbers the rows
            raise ValueError(
                f"{table.path}: column {listed([name])} names {count:,} stars; pass {request.spell('group', name)} "
                f"for a curve each, or {request.spell('group', NONE)} to take them as one"
            )


def _refuse_headings(table: Table, name: str, codes: NDArray[np.intp]) -> None:
    """Refuse a column that is filled only where a block of rows starts, as merged cells are once saved as CSV."""
    blank = codes < 0
    if not blank[0] and 2 * blank.sum() > len(codes):
        raise ValueError(
            f"{table.cell(int(blank.argmax()), name)} is a missing value, like most of its column; "
            "fill in every row, also where it repeats the one above"
        )


def _curve_of_rows(
    table: Table, roles: Roles, wanted: NDArray[np.bool_], cautions: list[str]
) -> tuple[NDArray[np.intp], NDArray[Any] | None]:
    """Each row's curve, or -1, and the curves' ids. A star without a row in the band has no curve."""
    if roles.group is None:
        return np.zeros(len(table), np.intp), None
    codes, labels = table.keys(roles.group)
    _refuse_headings(table, roles.group, codes)
    nameless = wanted & (codes < 0)
    if nameless.sum() == wanted.sum():
        raise NoGoodRows(f"{table.path}: column {listed([roles.group])} is empty, so it cannot tell stars apart")
    if nameless.any():
        cautions.append(
            f"left out the rows without a value in column {listed([roles.group])}: "
            f"{nameless.sum():,}, from row {table.row_numbers[nameless.argmax()]}"
        )
    present = np.bincount(codes[wanted & ~nameless], minlength=len(labels)) > 0
    if not present.all():
        table.notes.append(f"{np.sum(~present):,} of {len(labels):,} stars have no row in the band")
    return np.append(np.where(present, present.cumsum() - 1, -1), -1)[codes], _ids(labels)[present]


def _ids(labels: list[str]) -> NDArray[Any]:
    with suppress(ValueError, OverflowError):
        numbers = [int(label) for label in labels]
        if list(map(str, numbers)) == labels:
            return np.array(numbers, dtype=np.int64)
    return np.array(labels, dtype=object)


def _good_rows(
    table: Table, request: ReadOptions, roles: Roles, columns: dict[str, NDArray[np.float64]], wanted: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    bad = {name: ~np.isfinite(values) | _is_among(values, request.missing) for name, values in columns.items()}
    for name in roles.qualities:
        try:
            bad[name] = _numbers(table, name) != 0
        except ValueError as error:
            raise ValueError(f"{error}. Or keep all rows with {request.spell('quality', NONE)}") from None
    good: NDArray[np.bool_] = wanted & ~np.any(list(bad.values()), axis=0)
    if not good.any():
        name = max(bad, key=lambda name: int(bad[name][wanted].sum()))
        option = "quality" if name in roles.qualities else "error" if name == roles.error else None
        raise NoGoodRows(
            f"{table.path}: no good row is left: column {listed([name])} is "
            f"{'not zero' if option == 'quality' else 'missing'} in {bad[name][wanted].sum():,} of {wanted.sum():,}"
            + (f"; to do without it, pass {request.spell(option, NONE)}" if option else "")
        )
    return good


def _is_among(values: NDArray[np.float64], numbers: Iterable[float]) -> NDArray[np.bool_]:
    """Which values are one of the numbers, also as a float32 column stores them."""
    exact = np.array(list(numbers), dtype=np.float64)
    with np.errstate(over="ignore"):
        return np.isin(values, np.append(exact, exact.astype(np.float32)))


def _check_resolution(t: NDArray[np.float64], cautions: list[str]) -> None:
    """Times that were once float32 fit it exactly and use its last bit. As float64 a search could not tell."""
    with np.errstate(over="ignore"):
        narrow = t.astype(np.float32)
    spacing = np.spacing(np.abs(narrow).max())
    if _COARSE_TIMES < spacing < 1 and (narrow == t).all() and (narrow.view(np.uint32) & 1).any():
        cautions.append(f"the times were rounded to float32, in steps of {spacing:.2g}, which blurs short periods")


def _check_sentinels(request: ReadOptions, columns: list[NDArray[np.float64]], cautions: list[str]) -> None:
    if suspects := sorted({number for values in columns for number in _suspects(values)}):
        options = " ".join(f"--missing {number:g}" for number in suspects)
        cautions.append(
            f"{' and '.join(f'{number:g}' for number in suspects)} may stand for no measurement, but such rows were "
            f"kept; to drop them, pass {options if request.command_line else f'missing={suspects}'}"
        )


def _suspects(values: NDArray[np.float64]) -> list[float]:
    """The usual sentinels that seem to be in use."""
    suspect = _is_among(values, _OUTLYING_SENTINELS)
    if not suspect.any():
        return []
    low, high = (np.inf, -np.inf) if suspect.all() else np.percentile(values[~suspect], [1, 99])
    return [
        number
        for number in _OUTLYING_SENTINELS
        if (number in _SENTINELS or not 2 * low - high <= number <= 2 * high - low)
        and _is_among(values[suspect], [number]).any()
    ]
