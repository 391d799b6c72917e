"""A search's options as the core takes them, and one call of it."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _config, _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._errors import named
from headrace.period._batch import Batch
from headrace.period._grids import Grid, TransitGrid, bounds
from headrace.period._numbers import DAYS, PER_DAY, Floats, maybe, on_host, vector

Axis: TypeAlias = Grid | Floats

_GRIDS = frozenset({"frequency", "period"})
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


@dataclass(slots=True)
class Request:
    name: str
    options: Callable[[], Any]
    """Makes the core's options for this method, which themselves do not pickle."""
    label: str
    lower_is_better: bool
    normalization: int | None
    """Where false alarms have a closed form."""

    axes: list[Axis]
    is_per_curve: bool
    limits: tuple[float | None, float | None] = (None, None)
    fdot: Floats = field(default_factory=lambda: _STEADY)
    t_ref: Sequence[float] = ()
    is_double: bool = False
    peaks: int | None = None
    separation: float | None = None
    masks: tuple[NDArray[np.uint8] | None, Sequence[tuple[float, float]]] = (None, ())
    omits: bool = False
    raises: bool = True
    device: _config.DeviceLike = None
    memory: _config.MemoryLike = None

    def for_curve(self, index: int) -> Request:
        """With only that curve's share of the options."""
        axes = [self.axes[index]] if self.is_per_curve else self.axes
        return replace(
            self, axes=axes, is_per_curve=False, t_ref=[self.t_ref[index]] if len(self.t_ref) > 1 else self.t_ref
        )

    def search_options(self) -> _core.SearchOptions:
        grids: list[Any] = [(axis.f0, axis.df, axis.n) if isinstance(axis, Grid) else axis for axis in self.axes]
        return _core.SearchOptions(
            grids,
            *self.limits,
            self.fdot.ravel().tolist(),
            self.t_ref,
            self.is_double,
            self.peaks,
            self.separation,
            *self.masks,
            self.omits,
            self.raises,
        )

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
        return search(
            t, y, dy, out, batch.offsets, self.options(), self.search_options(), call.context
        ), call.raw_results


def request_for(
    name: str,
    options: Callable[[], Any],
    label: str,
    common: Common,
    *,
    lower_is_better: bool = False,
    normalization: int | None = None,
) -> Request:
    if not common.keys() <= Common.__optional_keys__:
        raise TypeError(
            f"{name}() got an unexpected keyword argument {min(common.keys() - Common.__optional_keys__)!r}"
        )
    axes, is_per_curve = _axes(common.get("frequency"), common.get("period"))
    request = Request(name, options, label, lower_is_better, normalization, axes, is_per_curve)
    if common.keys() <= _GRIDS:
        return request
    if common.get("fdot") is not None:
        request.fdot = on_host("fdot", common["fdot"], "1/day2")
        if request.fdot.ndim > 1:
            raise ValueError(f"fdot has shape {request.fdot.shape}; it must be a number or a vector.")
        request.normalization = normalization if request.fdot.size == 1 else None
    if common.get("t_ref") is not None:
        request.t_ref = vector("t_ref", common["t_ref"], DAYS).tolist()
    request.limits = bounds(common.get("minimum_frequency"), common.get("maximum_frequency"))
    request.is_double = _values.choice("precision", common.get("precision", "single"), ("single", "double")) == "double"
    request.peaks = _values.optional_integer("peaks", common.get("peaks"))
    request.separation = maybe("separation", common.get("separation"), PER_DAY)
    request.masks = _masks(common.get("mask"))
    request.omits = _values.choice("nan_policy", common.get("nan_policy", "raise"), ("raise", "omit")) == "omit"
    request.raises = _values.raises(common.get("errors", "raise"))
    request.device, request.memory = common.get("device"), common.get("memory")
    return request
