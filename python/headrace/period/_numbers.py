"""From astronomers' arrays to plain numbers: astropy's times and units, by duck typing, and masks."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _values
from headrace._arrays import AnyArray

Floats: TypeAlias = NDArray[np.float64]

_FLOAT64 = np.dtype(np.float64)

DAYS = "day"
PER_DAY = "1/day"


def _bare(name: str, value: Any, unit: Any) -> Any:
    """Without its unit, in `unit` if that is given."""
    if isinstance(value, list | tuple) and value and (hasattr(value[0], "jd1") or hasattr(value[0], "to_value")):
        return [_bare(name, item, unit or getattr(value[0], "unit", None)) for item in value]
    if hasattr(value, "jd1"):
        return value.jd
    if getattr(value, "unit", None) is None or not hasattr(value, "to"):
        return value
    if not hasattr(value, "to_value"):  # A table's column, whose unit may be any text.
        if unit is None or not value.unit.is_equivalent(unit):
            return value
        return np.ma.array(value.data, dtype=np.float64) * value.unit.to(unit)
    try:
        return value.value if unit is None or value.unit == unit else value.astype(np.float64).to_value(unit)
    except (ValueError, TypeError):
        raise ValueError(f"{name} is in {value.unit!s:s}, which cannot be converted to {unit!s:s}.") from None


def floats(name: str, value: Any, unit: Any = None, *, complex_too: bool = False) -> AnyArray:
    """As float32 or float64, where it lies, with NaN for what is masked."""
    if type(value) is not np.ndarray and _arrays.library_of(value) == "numpy":
        value = _bare(name, value, unit)
        if hasattr(value, "unmasked"):
            value = np.ma.array(np.asarray(value.unmasked), mask=value.mask)
        if isinstance(value, np.ma.MaskedArray):
            data = _arrays.floats(name, np.asarray(np.ma.getdata(value)), complex_too=complex_too)
            return np.where(np.ma.getmaskarray(value), data.dtype.type(np.nan), data)
    return _arrays.floats(name, value, complex_too=complex_too)


def uncertainties(name: str, dy: Any, y: Any) -> AnyArray:
    """In the unit of `y`; one number serves for all. A magnitude's are plain magnitudes, whatever its zero point."""
    if dy is None:
        return None
    unit = getattr(y, "unit", None)
    errors = floats(name, dy, getattr(unit, "function_unit", unit))
    return errors if errors.ndim else np.full(np.shape(y)[-1:], float(errors))


def on_host(name: str, value: Any, unit: Any = None) -> Floats:
    """As float64 in C order."""
    return np.asarray(_arrays.to_numpy(floats(name, value, unit)), np.float64, order="C")


def vector(name: str, value: Any, unit: Any = None) -> Floats:
    """A number counts as a vector of one."""
    is_ready = type(value) is np.ndarray and value.dtype is _FLOAT64 and value.flags.carray
    array = value if is_ready else on_host(name, value, unit)
    if array.ndim > 1:
        raise ValueError(f"{name} has shape {array.shape}; it must be a number or a vector.")
    return array if array.ndim else array.reshape(1)


def number(name: str, value: Any, unit: Any = None) -> float:
    if hasattr(value, "unit") or hasattr(value, "jd1") or _arrays.library_of(value) != "numpy":
        value = on_host(name, value, unit)
    return _values.number(name, value)


def maybe(name: str, value: Any, unit: Any = None) -> float | None:
    return None if value is None else number(name, value, unit)


def series(t: Any, y: Any, dy: Any) -> tuple[Floats, Floats, Floats | None]:
    """One curve on the host."""
    return vector("t", t, DAYS), vector("y", y), None if dy is None else vector("dy", uncertainties("dy", dy, y))
