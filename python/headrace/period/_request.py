"""A search's options as the core takes them, and one call of it."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _config, _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._errors import named
from headrace.period._batch import Batch
from headrace.period._grids import Grid, TransitGrid
from headrace.period._numbers import DAYS, PER_DAY, Floats, maybe, on_host, vector

Axis: TypeAlias = Grid | Floats

_STEADY = _arrays.read_only(np.zeros(()))  # The default fdot.


class Common(TypedDict, total=False):
    """The options of all four searches. `lomb_scargle` describes them."""

    frequency: AnyArray
    period: AnyArray
    minimum_frequency: float | None
    maximum_frequency: float | None
    fdot: AnyArray
    t_ref: AnyArray
    precision: Literal["single", "double"]
    peaks: int | None
    separation: float | None
    mask: AnyArray
    nan_policy: Literal["raise", "omit"]
    errors: Literal["raise", "flag"]
    device: _config.DeviceLike
    memory: _config.MemoryLike
    out: AnyArray


def _axis(name: str, value: Any) -> Axis:
    if isinstance(value, Grid):
        return value
    if isinstance(value, TransitGrid):
        return value.frequency
    if name == "frequency":
        return vector(name, value, PER_DAY)
    periods = vector(name, value, DAYS)
    if not (good := (periods > 0) & (periods < np.inf)).all():
        raise ValueError(f"period[{good.argmin()}] is {periods[good.argmin()]}; periods must be positive and finite.")
    return 1 / periods


def _is_per_curve(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return len(value) > 0 and not isinstance(value[0], numbers.Number) and getattr(value[0], "ndim", 1) > 0
    return getattr(value, "ndim", 0) == 2


def _axes(frequency: Any, period: Any) -> tuple[list[Axis], bool]:
    """The grids, and whether each curve has its own."""
    if period is None:
        if type(frequency) is np.ndarray and frequency.ndim == 1:
            return [vector("frequency", frequency)], False
        name, given = "frequency", frequency
    elif frequency is not None:
        raise ValueError("frequency and period are both given; give one.")
    elif isinstance(period, Grid | TransitGrid):
        raise ValueError("period is a grid of frequencies; give it as frequency.")
    else:
        name, given = "period", period
    if _is_per_curve(given):
        return [_axis(name, axis) for axis in given], True
    return [] if given is None else [_axis(name, given)], False


def _masks(mask: Any) -> tuple[NDArray[np.uint8] | None, list[tuple[float, float]]]:
    if mask is None or (isinstance(mask, list | tuple) and not mask):
        return None, []
    if isinstance(mask, list | tuple) and isinstance(mask[0], list | tuple) and hasattr(mask[0][0], "unit"):
        mask = [[maybe("mask", end, PER_DAY) for end in interval] for interval in mask]
    array = on_host("mask", mask, PER_DAY) if hasattr(mask, "unit") else _arrays.to_numpy(mask)
    if array.dtype == bool and array.ndim == 1 and array.size > 0:
        return np.ascontiguousarray(array).view(np.uint8), []
    if array.dtype.kind not in "iuf" or array.ndim != 2 or array.shape[1] != 2:
        raise ValueError("mask must be booleans, one for each frequency, or a list of (low, high) frequencies.")
    return None, [(low, high) for low, high in array.astype(float).tolist()]


def _rates(fdot: Any) -> Floats:
    rates = _STEADY if fdot is None else on_host("fdot", fdot, "1/day2")
    if rates.ndim > 1:
        raise ValueError(f"fdot has shape {rates.shape}; it must be a number or a vector.")
    return rates


_SEARCH_OPTIONS: dict[str, Callable[[str, Any], Any]] = {
    "minimum_frequency": partial(maybe, unit=PER_DAY),
    "maximum_frequency": partial(maybe, unit=PER_DAY),
    "t_ref": lambda name, value: [] if value is None else vector(name, value, DAYS).tolist(),
    "precision": partial(_values.position, choices=("single", "double")),
    "peaks": _values.optional_integer,
    "separation": partial(maybe, unit=PER_DAY),
    "mask": lambda _, value: _masks(value),
    "nan_policy": partial(_values.position, choices=("raise", "omit")),
    "errors": partial(_values.position, choices=("raise", "flag")),
}
"""From a keyword and its value to what `_core.search_options` takes under that keyword."""


class Request:
    """A search without its curves.

    `options` makes the core's options for the method, which themselves do not pickle. `normalization` is given where
    false alarms have a closed form.
    """

    fdot = _STEADY
    device: _config.DeviceLike = None
    memory: _config.MemoryLike = None

    def __init__(
        self,
        name: str,
        options: Callable[[], Any],
        label: str,
        common: Common,
        lower_is_better: bool = False,
        normalization: int | None = None,
    ) -> None:
        self.name, self.options, self.label = name, options, label
        self.lower_is_better, self.normalization = lower_is_better, normalization
        self._given: dict[str, Any] = {}
        for key, value in common.items():
            if key in _SEARCH_OPTIONS:
                self._given[key] = _SEARCH_OPTIONS[key](key, value)
            elif key == "fdot":
                self.fdot = _rates(value)
                self._given[key] = self.fdot.ravel().tolist()
                self.normalization = normalization if self.fdot.size == 1 else None
            elif key in ("device", "memory"):
                setattr(self, key, value)
            elif key not in Common.__optional_keys__:
                raise TypeError(f"{name}() got an unexpected keyword argument {key!r}")
        self.axes, self.is_per_curve = _axes(common.get("frequency"), common.get("period"))
        self.gives_peaks = self._given.get("peaks") is not None

    def search_options(self, curve: int | None = None) -> _core.SearchOptions:
        """For all curves, or with only one's share of them."""
        axes, given = self.axes, self._given
        if curve is not None and self.is_per_curve:
            axes = [axes[curve]]
        if curve is not None and len(given.get("t_ref", ())) > 1:
            given = given | {"t_ref": [given["t_ref"][curve]]}
        return _core.search_options(axes, **given)

    def run(self, batch: Batch, out: AnyArray = None) -> tuple[_core.SearchOutcome, list[AnyArray]]:
        """The outcome, and the spectra that the core has made."""
        if self.is_per_curve and len(self.axes) != len(batch):
            raise ValueError(f"period.{self.name}: frequency has {len(self.axes)} grids, for {len(batch)} curves.")
        try:
            call = Call(batch.model, [batch.t, batch.y, batch.dy, out], self.device, self.memory)
        except ValueError as error:
            raise named(f"period.{self.name}", error) from None
        t, y, dy, out = call.arguments
        search = getattr(_core, self.name)
        outcome = search(t, y, dy, out, batch.offsets, self.options(), self.search_options(), call.context)
        return outcome, call.raw_results
