"""The options that methods share with functions."""

from __future__ import annotations

import numpy as np

from headrace import _core, _values


def simplify_options(atol: object, rtol: object, drop_zeros: object, width: object) -> _core.SimplifyOptions:
    def tolerance(name: str, value: object) -> bool | float:
        return bool(value) if value is None or isinstance(value, bool | np.bool_) else _values.number(name, value)

    return _core.SimplifyOptions(
        tolerance("atol", atol),
        tolerance("rtol", rtol),
        _values.flag("drop_zeros", drop_zeros),
        _values.optional_integer("width", width),
    )


def solver(value: object) -> _core.LinearSolver:
    return _core.LinearSolver[_values.choice("solver", value, ("auto", "multigrid", "direct"))]
