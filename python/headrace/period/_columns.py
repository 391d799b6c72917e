"""Which columns of a table are the times, the values and the rest, by the names that surveys give them."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from headrace.io import Table

#: In place of a column's name: the table has no such column, whatever its header suggests.
NONE = "none"

_TIMES = ("t", "time", "jd", "hjd", "mjd", "hmjd", "bjd", "bjd_tdb", "btjd", "bkjd", "rjd", "midpointMjdTai")
_DATES = ("date", "date_obs", "obs_date", "ut_date", "utc_date", "night", "obs_night")
_VALUES = ("mag", "magnitude", "magpsf", "flux", "pdcsap_flux", "sap_flux", "psfFlux", "rv", "y", "value")
_ERRORS = ("err", "error", "dy", "sigma", "uncertainty", "magerr", "mag_err", "dmag", "e_mag", "sigmapsf", "flux_err")
_BANDS = ("band", "filter", "filtercode", "filterid", "fid", "passband")
_STARS = ("oid", "id", "source_id", "objectid", "object_id", "diaObjectId", "object", "star", "star_id", "name")
_QUALITIES = ("quality", "sap_quality", "catflags")

# Where a table has both, the first is the second with a correction applied.
_PREFERRED = (("hjd", "mjd"), ("pdcsapflux", "sapflux"))
# These may be a detector's coordinate or anything else, so they count only where no other name does.
_VAGUE = ("y", "value")
_ERROR_FORMS = ("{}err", "{}error", "{}unc", "{}sigma", "{}uncertainty", "e{}", "d{}", "err{}", "sig{}", "sigma{}")

_NAMES_SHOWN = 20


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read`. Columns are names, numbers from 1, or `NONE`; None leaves them to the header."""

    time: str | None = None
    value: str | None = None
    error: str | None = None
    group: str | None = None
    band: str | None = None
    band_column: str | None = None
    quality: str | None = None
    missing: tuple[float, ...] = ()
    decimal: Literal["point", "comma"] | None = None
    command_line: bool = False
    plain_times: bool = False

    def spell(self, option: str, value: str | None = None) -> str:
        """An option as this caller would write it, for advice."""
        if self.command_line:
            return f"--{option.replace('_', '-')} {value or ''}".rstrip()
        return f"{option}={'' if value is None else repr(value)}"

    @property
    def expected(self) -> list[str]:
        """Names that tell a header from other lines."""
        given = (self.time, self.value, self.error, self.group, self.band_column, self.quality)
        named = [name for name in given if name and name != NONE and not name.isdecimal()]
        return [*named, *_TIMES, *_VALUES, *_ERRORS, *_BANDS, *_STARS, *_QUALITIES]


@dataclass(frozen=True)
class Roles:
    """The columns in use, as the header spells them. `stars` may tell stars apart though none is the `group`."""

    time: str
    value: str
    error: str | None
    group: str | None
    bands: list[str]
    qualities: list[str]
    stars: list[str]
    unused: list[str]


def find_roles(table: Table, request: ReadOptions, cautions: list[str]) -> Roles:
    """Give each role its column, or raise `ValueError` with the columns found. Lesser doubts go to `cautions`."""
    options = ("time", "value", "error", "group", "band_column", "quality")
    given = {option: given_column(table, name) for option in options if (name := getattr(request, option)) is not None}
    for option in "time", "value":
        if option in given and given[option] is None:
            raise ValueError(f"{request.spell(option)} must name a column; a light curve has times and values")
    free = [name for name in table.names if name and name not in given.values()]

    if table.has_header:
        time = given.get("time") or _only(table, request, "time", _times(table, free))
        value = given.get("value") or _only(table, request, "value", _values(table, free))
        free = [name for name in free if name not in (time, value)]
        error = given["error"] if "error" in given else _error(table, request, free, value, cautions)
    else:
        time = given.get("time") or _only(table, request, "time", free[:1])
        value = given.get("value") or _only(table, request, "value", _following(time, free))
        error = given.get("error", next(iter(_following(value, free)), None))
    table.find([name for name in (time, value, error, given.get("group")) if name])
    free = [name for name in free if name not in (time, value, error)]

    def chosen(option: str, habits: Collection[str]) -> list[str]:
        return [name for name in [given[option]] if name] if option in given else _named(free, habits)

    stars = [] if "group" in given else star_columns(free)
    bands, qualities = chosen("band_column", _BANDS), chosen("quality", _QUALITIES)
    return Roles(time, value, error, given.get("group"), bands, qualities, stars, free)


def star_columns(names: list[str]) -> list[str]:
    """Those with a usual name for what tells stars apart."""
    return _named(names, _STARS)


def date_columns(table: Table, names: list[str], *, vague: bool) -> list[list[str]]:
    """Each way in which these columns give a date: one column, or year, month and day. `vague` ones may mean more."""
    found = [[name] for name in _named(names, _DATES)]
    parts = [name for part in ("year", "month", "day") for name in _named(names, [part])[:1]]
    if parts and (vague or len(parts) == 3 or table.holds_dates(parts[-1])):
        found.append(parts)
    return found + [[name] for name in names if vague and names.count(name) == 1 and table.holds_dates(name)]


def is_plain_time(name: str) -> bool:
    """Whether a name, unlike ``mjd``, leaves open from when the time is counted."""
    return "jd" not in _bare(name)


def holds_magnitudes(table: Table, name: str) -> bool:
    """Whether a column's name or descriptor says that smaller is brighter."""
    return "mag" in name.lower() or name in _described(table, [name], "phot.mag")


def listed(names: Collection[str]) -> str:
    """Names from a file as a message shows them."""
    from headrace.io.cells import quote

    shown = ", ".join(map(quote, list(names)[:_NAMES_SHOWN])) or "nothing"
    return shown + (", ..." if len(names) > _NAMES_SHOWN else "")


def given_column(table: Table, name: str) -> str | None:
    """The column that an option means, by its name or number; None for `NONE`."""
    if name not in table.names:
        if name.lower() == NONE:
            return None
        if name.isdecimal():
            if not 1 <= int(name) <= len(table.names):
                raise ValueError(f"{table.path}: there is no column {name}; they count from 1 to {len(table.names)}")
            name = table.names[int(name) - 1]
    return table.find([name])[0]


def _following(name: str, free: list[str]) -> list[str]:
    return [other for other in free if int(other) > int(name)][:1]


def _bare(name: str) -> str:
    from headrace.io.cells import bare

    return bare(name)


def _named(names: list[str], habits: Collection[str]) -> list[str]:
    wanted = set(map(_bare, habits))
    found = [name for name in names if _bare(name) in wanted]
    present = set(map(_bare, found))
    lesser = {second for first, second in _PREFERRED if first in present}
    return [name for name in found if _bare(name) not in lesser]


def _described(table: Table, names: list[str], *words: str) -> list[str]:
    """The columns whose descriptor's first word is one of these."""
    pairs = zip(table.names, table.ucds, strict=True)
    return [name for name, ucd in pairs if ucd.partition(";")[0].strip().lower() in words and name in names]


def _times(table: Table, free: list[str]) -> list[str]:
    return _named(free, _TIMES) or _described(table, free, "time.epoch")


def _values(table: Table, free: list[str]) -> list[str]:
    return (
        _named(free, [name for name in _VALUES if name not in _VAGUE])
        or _described(table, free, "phot.mag", "phot.flux", "phot.flux.density")
        or [name for name in free if re.fullmatch("[ubvrigzyjhk]mag|mag[ubvrigzyjhk]", _bare(name))]
        or _named(free, _VAGUE)
    )


def _error(table: Table, request: ReadOptions, free: list[str], value: str, cautions: list[str]) -> str | None:
    """The value's own uncertainty. One under a general name counts only if no other quantity could own it."""
    found = _named(free, [form.format(_bare(value)) for form in _ERROR_FORMS])
    if not found and not _values(table, [name for name in free if _bare(name) not in _VAGUE]):
        foreign = "flux" if "mag" in value.lower() else "mag" if "flux" in value.lower() else None
        general = _named(free, _ERRORS) or _described(table, free, "stat.error")
        found = [name for name in general if not (foreign and foreign in name.lower())]
    if found:
        return _only(table, request, "error", found)
    if similar := [name for name in free if re.search(r"err|sig|unc|^e_", name.lower())]:
        cautions.append(
            f"no column is named as the uncertainty of {listed([value])}, so all points weigh the same; choose among "
            f"{listed(similar)} with {request.spell('error')}, or pass {request.spell('error', NONE)}"
        )
    return None


def _only(table: Table, request: ReadOptions, role: str, found: list[str]) -> str:
    if len(found) == 1:
        return found[0]
    doubt = f"the {role} could be any of {listed(found)}" if found else f"no column is named as the {role}"
    raise ValueError(
        f"{table.path}: {doubt}; the columns are {listed([name for name in table.names if name])}. "
        f"Choose one with {request.spell(role)}"
    )
