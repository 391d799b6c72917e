"""A search's options as the core takes them, and one call of it."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _config, _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace.period._batch import Batch
from headrace.period._grids import Grid, TransitGrid, bounds
from headrace.period._numbers import DAYS, PER_DAY, Floats, maybe, on_host, vector

Axis: TypeAlias = Grid | Floats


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


def position(name: str, value: object, choices: tuple[str, ...]) -> int:
    """In the core's enumeration."""
    return choices.index(_values.choice(name, value, choices))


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
    if isinstance(value, list | tuple):
        return len(value) > 0 and not isinstance(value[0], numbers.Number) and getattr(value[0], "ndim", 1) > 0
    return getattr(value, "ndim", 0) == 2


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


@dataclass
class Request:
    name: str
    options: Callable[[], Any]
    """Makes the core's options for this method, which themselves do not pickle."""
    label: str
    lower_is_better: bool = False
    normalization: int | None = None
    """Where false alarms have a closed form."""

    axes: list[Axis] = field(default_factory=list)
    is_per_curve: bool = False
    limits: tuple[float | None, float | None] = (None, None)
    fdot: Floats = field(default_factory=lambda: np.zeros(()))
    t_ref: list[float] = field(default_factory=list)
    is_double: bool = False
    peaks: int | None = None
    separation: float | None = None
    masks: tuple[NDArray[np.uint8] | None, list[tuple[float, float]]] = field(default_factory=lambda: (None, []))
    omits: bool = False
    raises: bool = True
    device: _config.DeviceLike = None
    memory: _config.MemoryLike = None

    def with_common(self, common: Common) -> Request:
        if unknown := sorted(common.keys() - Common.__annotations__.keys()):
            raise TypeError(f"{self.name}() got an unexpected keyword argument {unknown[0]!r}")
        frequency, period = common.get("frequency"), common.get("period")
        if frequency is not None and period is not None:
            raise ValueError(f"period.{self.name}: frequency and period are both given; give one.")
        if isinstance(period, Grid | TransitGrid):
            raise ValueError(f"period.{self.name}: period is a grid of frequencies; give it as frequency.")
        name, given = ("frequency", frequency) if period is None else ("period", period)
        is_per_curve = _is_per_curve(given)
        fdot = np.zeros(()) if common.get("fdot") is None else on_host("fdot", common["fdot"], "1/day2")
        if fdot.ndim > 1:
            raise ValueError(f"fdot has shape {fdot.shape}; it must be a number or a vector.")
        peaks, t_ref = common.get("peaks"), common.get("t_ref")
        return Request(
            self.name,
            self.options,
            self.label,
            self.lower_is_better,
            self.normalization if fdot.size == 1 else None,
            axes=[] if given is None else [_axis(name, axis) for axis in (given if is_per_curve else [given])],
            is_per_curve=is_per_curve,
            limits=bounds(common.get("minimum_frequency"), common.get("maximum_frequency")),
            fdot=fdot,
            t_ref=[] if t_ref is None else vector("t_ref", t_ref, DAYS).tolist(),
            is_double=position("precision", common.get("precision", "single"), ("single", "double")) == 1,
            peaks=None if peaks is None else _values.integer("peaks", peaks),
            separation=maybe("separation", common.get("separation"), PER_DAY),
            masks=_masks(common.get("mask")),
            omits=position("nan_policy", common.get("nan_policy", "raise"), ("raise", "omit")) == 1,
            raises=position("errors", common.get("errors", "raise"), ("raise", "flag")) == 0,
            device=common.get("device"),
            memory=common.get("memory"),
        )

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
        call = Call(batch.model, [batch.t, batch.y, batch.dy, out], self.device, self.memory)
        search = getattr(_core, self.name)
        return search(
            *call.arguments, batch.offsets, self.options(), self.search_options(), call.context
        ), call.raw_results
