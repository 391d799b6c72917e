"""NumPy's functions on arrays with derivatives. Each has NumPy's signature, less the options that it lacks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace.ad import _plain, _subscripts
from headrace.ad._dual import Dual, applied, compared, core_of, like_of, plain
from headrace.ad._traced import Traced

Function = TypeVar("Function", bound=Callable[..., Any])


def _stands_for(*originals: Callable[..., Any]) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        function.__qualname__ = f"hr.ad's {originals[0].__name__}"  # For Python's own messages.
        Dual._functions.update(dict.fromkeys(originals, function))
        return function

    return register


def _of(x: Dual, function: Callable[..., _core.Dual], *arguments: Any) -> Dual:
    if not isinstance(x, Dual):
        raise TypeError("an hr.ad array was given where a plain one belongs; use .value.")
    return Dual(function(x._core, *arguments), x._like)


def _plain_of(function: Callable[..., None], x: Dual, *arguments: Any) -> AnyArray:
    return x._result(lambda context: function(x._core, *arguments, context))


def _register_ufuncs() -> None:
    def each(names: str, wrap: Callable[..., Any]) -> None:
        for name in names.split():
            Dual._ufuncs[name, "__call__"] = functools.partial(wrap, getattr(_core, f"ad_{name}"))

    each("add subtract multiply divide power hypot arctan2 maximum minimum matmul negative absolute square", applied)
    each("reciprocal sqrt cbrt exp expm1 log log1p sin cos tan sinh cosh tanh erf", applied)
    each("arcsin arccos arctan arcsinh arccosh arctanh", applied)
    each("less less_equal equal not_equal isnan isinf isfinite", compared)
    each("sign floor ceil trunc rint", lambda function, x: plain(function(x._core), x._like))
    Dual._ufuncs["greater", "__call__"] = lambda a, b: compared(_core.ad_less, b, a)
    Dual._ufuncs["greater_equal", "__call__"] = lambda a, b: compared(_core.ad_less_equal, b, a)
    Dual._ufuncs["fabs", "__call__"] = abs
    Dual._ufuncs["positive", "__call__"] = Dual.copy
    for name, whole in {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}.items():
        Dual._ufuncs[name, "reduce"] = functools.partial(getattr(np, whole), axis=0)
    Dual._ufuncs["add", "accumulate"] = functools.partial(np.cumsum, axis=0)


def _register_reductions() -> None:
    def total(function: Callable[..., _core.Dual]) -> Callable[..., Dual]:
        def reduce(a: Dual, axis: Any = None, *, keepdims: bool = False) -> Dual:
            return _of(a, function, _subscripts.some_axes(axis), bool(keepdims))

        return reduce

    def place(function: Callable[..., None]) -> Callable[..., AnyArray]:
        def find(a: Dual, axis: Any = None, *, keepdims: bool = False) -> AnyArray:
            return _plain_of(function, a, None if axis is None else _subscripts.axis(axis), bool(keepdims))

        return find

    _stands_for(np.sum)(total(_core.ad_sum))
    _stands_for(np.mean)(total(_core.ad_mean))
    _stands_for(np.prod)(total(_core.ad_prod))
    _stands_for(np.min, np.amin)(total(_core.ad_min))
    _stands_for(np.max, np.amax)(total(_core.ad_max))
    _stands_for(np.argmin)(place(_core.ad_argmin))
    _stands_for(np.argmax)(place(_core.ad_argmax))


_register_ufuncs()
_register_reductions()
Dual._functions.update({np.shape: lambda a: a.shape, np.ndim: lambda a: a.ndim, np.copy: Dual.copy})


def _along(a: Dual, axis: Any) -> tuple[Dual, int]:
    """No axis is that of the flattened array."""
    return (_ravel(a), 0) if axis is None else (a, _subscripts.axis(axis))


@_stands_for(np.size)
def _size(a: Dual, axis: int | None = None) -> int:
    return a.size if axis is None else a.shape[axis]


@_stands_for(np.where)
def _where(condition: Any, x: Any, y: Any) -> Any:
    if isinstance(condition, Dual):
        return np.where(condition != 0, x, y)
    if isinstance(condition, Traced):
        return applied(_core.ad_choose, condition if condition._kind == "mask" else condition != 0, x, y)
    return applied(functools.partial(_core.ad_where, _plain.mask("condition", condition)), x, y)


@_stands_for(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Dual:
    low, high = a_min if min is None else min, a_max if max is None else max
    core = core_of(a)
    core = core if low is None else _core.ad_maximum(core, core_of(low))
    return Dual(core if high is None else _core.ad_minimum(core, core_of(high)), like_of((a, low, high)))


@_stands_for(np.cumsum)
def _cumsum(a: Dual, axis: Any = None) -> Dual:
    a, axis = _along(a, axis)
    return _of(a, _core.ad_cumsum, axis)


@_stands_for(np.diff)
def _diff(a: Dual, n: int = 1, axis: int = -1) -> Dual:
    return _of(a, _core.ad_diff, _subscripts.whole("n", n, 2**30), _subscripts.axis(axis))


@_stands_for(np.linalg.norm)
def _norm(x: Dual, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Dual:
    listed = _subscripts.some_axes(axis)
    count = x.ndim if listed is None else len(listed)
    if ord is not None and (count != 2 if isinstance(ord, str) and ord == "fro" else count != 1):
        raise TypeError(f"hr.ad has no derivative for the norm ord={ord!r} over {count} axes.")
    p = 2.0 if ord is None or count == 2 else _values.number("ord", ord)
    return _of(x, _core.ad_norm, listed, bool(keepdims), p)


@_stands_for(np.dot)
def _dot(a: Any, b: Any) -> Dual:
    if np.ndim(b) > 2:
        raise TypeError("numpy.dot on an hr.ad array takes a second operand of up to two axes; use @.")
    return applied(_core.ad_matmul if np.ndim(a) and np.ndim(b) else _core.ad_multiply, a, b)


@_stands_for(np.reshape)
def _reshape(a: Dual, shape: Any, order: str = "C") -> Dual:
    _values.choice("order", order, ("C",))
    return a.reshape(shape)


@_stands_for(np.ravel)
def _ravel(a: Dual, order: str = "C") -> Dual:
    return _reshape(a, a.size, order)


@_stands_for(np.transpose)
def _transpose(a: Dual, axes: Any = None) -> Dual:
    return a.transpose(axes)


@_stands_for(np.moveaxis)
def _moveaxis(a: Dual, source: Any, destination: Any) -> Dual:
    return _of(a, _core.ad_moveaxis, _subscripts.axes(source), _subscripts.axes(destination))


@_stands_for(np.swapaxes)
def _swapaxes(a: Dual, axis1: int, axis2: int) -> Dual:
    if axis1 - axis2 in (0, a.ndim, -a.ndim):
        return _moveaxis(a, axis1, axis2)
    return _moveaxis(a, (axis1, axis2), (axis2, axis1))


@_stands_for(np.squeeze)
def _squeeze(a: Dual, axis: Any = None) -> Dual:
    return _of(a, _core.ad_squeeze, _subscripts.some_axes(axis))


@_stands_for(np.expand_dims)
def _expand_dims(a: Dual, axis: Any) -> Dual:
    return _of(a, _core.ad_expand_dims, _subscripts.axes(axis))


@_stands_for(np.broadcast_to)
def _broadcast_to(array: Dual, shape: Any) -> Dual:
    return _of(array, _core.ad_broadcast_to, _subscripts.wholes("shape", shape))


@_stands_for(np.flip)
def _flip(m: Dual, axis: Any = None) -> Dual:
    return _of(m, _core.ad_flip, _subscripts.some_axes(axis))


@_stands_for(np.roll)
def _roll(a: Dual, shift: Any, axis: Any = None) -> Dual:
    shifts = _subscripts.wholes("shift", shift)
    if axis is None:
        return _of(a, _core.ad_roll, sum(shifts), None)
    for step, own in np.broadcast(shifts, _subscripts.axes(axis)):
        a = _of(a, _core.ad_roll, int(step), int(own))
    return a.copy()


def _pairs(name: str, values: AnyArray, ndim: int) -> list[Any]:
    try:
        return list(np.broadcast_to(values, (ndim, 2)).tolist())
    except ValueError:
        raise ValueError(f"{name} has shape {values.shape}; it must broadcast to ({ndim}, 2).") from None


@_stands_for(np.pad)
def _pad(array: Dual, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Dual:
    kind = _values.member("mode", mode, _core.PadMode)
    if constant_values is not None and mode != "constant":
        raise ValueError(f"constant_values is given, but mode is {mode!r}.")
    fills = _arrays.floats("constant_values", 0.0 if constant_values is None else constant_values)
    widths = _pairs("pad_width", _plain.integers("pad_width", pad_width), array.ndim)
    return _of(array, _core.ad_pad, widths, kind, _pairs("constant_values", fills, array.ndim))


@_stands_for(np.take)
def _take(a: Dual, indices: Any, axis: Any = None) -> Dual:
    a, axis = _along(a, axis)
    if not -a.ndim <= axis < a.ndim:
        raise ValueError(f"axis {axis} is out of range for an array of {a.ndim} axes.")
    return a[(slice(None),) * (axis % a.ndim) + (_plain.integers("indices", indices, IndexError),)]


@_stands_for(np.take_along_axis)
def _take_along_axis(arr: Dual, indices: Any, axis: Any = -1) -> Dual:
    arr, axis = _along(arr, axis)
    return _of(arr, _core.ad_take_along_axis, _plain.lent(_plain.integers("indices", indices, IndexError)), axis)


def _joined(function: Callable[..., _core.Dual], arrays: Sequence[Any], axis: int) -> Dual:
    parts = list(arrays)
    return Dual(function([core_of(part) for part in parts], axis), like_of(parts))


@_stands_for(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: Any = 0) -> Dual:
    if axis is None:
        return _joined(lambda parts, _: _core.ad_concatenate([_core.ad_reshape(x, [-1]) for x in parts], 0), arrays, 0)
    return _joined(_core.ad_concatenate, arrays, _subscripts.axis(axis))


@_stands_for(np.stack)
def _stack(arrays: Sequence[Any], axis: int = 0) -> Dual:
    return _joined(_core.ad_stack, arrays, _subscripts.axis(axis))


def _at_least(ndim: int, parts: list[_core.Dual]) -> list[_core.Dual]:
    return [_core.ad_reshape(part, [1] * (ndim - len(part.shape)) + part.shape) for part in parts]


@_stands_for(np.hstack)
def _hstack(tup: Sequence[Any]) -> Dual:
    return _joined(lambda parts, _: _core.ad_concatenate(_at_least(1, parts), int(len(parts[0].shape) > 1)), tup, 0)


@_stands_for(np.vstack)
def _vstack(tup: Sequence[Any]) -> Dual:
    return _joined(lambda parts, axis: _core.ad_concatenate(_at_least(2, parts), axis), tup, 0)


@_stands_for(np.sort)
def _sort(a: Dual, axis: Any = -1, kind: str | None = None, *, stable: bool | None = None) -> Dual:
    a, axis = _along(a, axis)
    return _of(a, _core.ad_sort, axis)


@_stands_for(np.argsort)
def _argsort(a: Dual, axis: Any = -1, kind: str | None = None, *, stable: bool | None = None) -> AnyArray:
    return _plain_of(_core.ad_argsort, *_along(a, axis))


@_stands_for(np.full_like)
def _full_like(a: Dual, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Dual:
    extents = _subscripts.wholes("shape", a.shape if shape is None else shape)
    return _of(a if dtype is None else a.astype(dtype), _core.ad_full_like, core_of(fill_value, "fill_value"), extents)


@_stands_for(np.zeros_like, np.empty_like)
def _zeros_like(a: Dual, dtype: Any = None, *, shape: Any = None) -> Dual:
    return _full_like(a, 0.0, dtype, shape=shape)


@_stands_for(np.ones_like)
def _ones_like(a: Dual, dtype: Any = None, *, shape: Any = None) -> Dual:
    return _full_like(a, 1.0, dtype, shape=shape)
