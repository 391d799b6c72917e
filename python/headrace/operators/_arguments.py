"""Arrays and options, as the core takes them."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray

_CHOICES: dict[str, type[enum.Enum]] = {
    "kernel": _core.KernelKind,
    "shape": _core.KernelShape,
    "mean": _core.Mean,
    "search": _core.Search,
    "policy": _core.Policy,
    "scaling": _core.Scaling,
    "evaluation": _core.OperatorEvaluation,
    "ordering": _core.Ordering,
}
_COUNTS = ("mean_dimension", "principal_dimension")
_OPTIONAL_NUMBERS = ("radius", "density", "nugget", "residual_ratio", "target_error", "rank_tol")
_OTHERS = ("max_density", "amplitude_scaling", "log_scales", "output_tol")


def runs(name: str, value: AnyArray) -> AnyArray:
    """As floats, with each run's axes in C order."""
    array = _arrays.floats(name, value)
    if array.ndim <= 2 or 0 in array.shape:
        return array
    return array.reshape(len(array), -1).reshape(array.shape)


def to_core(params: Mapping[str, Any]) -> _core.OperatorOptions:
    options = _core.OperatorOptions()
    for name, choices in _CHOICES.items():
        setattr(options, name, _values.member(name, params[name], choices))
    for name in _COUNTS:
        setattr(options, name, _values.integer(name, params[name]))
    for name in _OPTIONAL_NUMBERS:
        if params[name] is not None:
            setattr(options, name, _values.number(name, params[name]))
    options.max_density = _values.number("max_density", params["max_density"])
    options.amplitude_scaling = _values.flag("amplitude_scaling", params["amplitude_scaling"])
    if params["log_scales"] is not None:
        options.log_scales = _values.numbers("log_scales", params["log_scales"])
    tolerance = params["output_tol"]
    if isinstance(tolerance, str) and tolerance != "auto":
        raise ValueError(f'output_tol is {tolerance!r}; it must be a number, or "auto".')
    options.output_tol = None if isinstance(tolerance, str) else _values.number("output_tol", tolerance)
    return options


def from_core(options: _core.OperatorOptions) -> dict[str, Any]:
    params = {name: getattr(options, name) for name in (*_COUNTS, *_OPTIONAL_NUMBERS, *_OTHERS)}
    params |= {name: getattr(options, name).name for name in _CHOICES}
    return params | {"output_tol": "auto" if options.output_tol is None else options.output_tol}
