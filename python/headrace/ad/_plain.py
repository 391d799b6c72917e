"""Plain arrays on their way into the core, and results on their way out."""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np

from headrace import _arrays, _core
from headrace._arrays import AnyArray
from headrace._call import Call

# NumPy keeps float32 for these.
_SINGLE = ("bool", "int8", "uint8", "int16", "uint16", "float16", "bfloat16", "float32")


def stand_in(array: AnyArray) -> AnyArray:
    """A tiny array of the same library and device, by which results find their way back. None for NumPy."""
    return None if _arrays.library_of(array) == "numpy" else _arrays.like(array, np.zeros(1, np.float32))


def results(like: AnyArray, make: Callable[[_core.Context], object]) -> list[AnyArray]:
    """The arrays that the core makes, in their order."""
    call = Call(like, [like] if _arrays.on_gpu(like) else [], None, None)
    make(call.context)
    return [call.for_caller(result) for result in call.raw_results]


def cast(array: AnyArray, dtype: str) -> AnyArray:
    if _arrays.dtype_name(array) == dtype:
        return array
    return (
        array.to(getattr(sys.modules["torch"], dtype)) if _arrays.library_of(array) == "torch" else array.astype(dtype)
    )


def lent(array: AnyArray) -> AnyArray:
    """For the default stream, on which arrays with derivatives compute."""
    return _arrays.export(array, 0)


def numbers(name: str, value: AnyArray) -> AnyArray:
    """Any real numbers, where they lie and in their own type."""
    if _arrays.is_sparse(value):
        raise ValueError(f"{name} is sparse; it must be a dense array. hr.ad.matmul multiplies by a sparse matrix.")
    if _arrays.on_gpu(value):
        return value
    if _arrays.is_masked(value):
        raise ValueError(f"{name} has masked elements; fill them in.")
    try:
        array = _arrays.to_numpy(value)
    except ValueError as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} is {type(value).__name__} of {array.dtype}; it must hold numbers.")
    return array if _arrays.is_regular(array) else array.astype(array.dtype.newbyteorder("="), order="C")


def constant(name: str, value: AnyArray) -> _core.Dual:
    """Promoted as NumPy 2 would: a Python number takes the other operand's type."""
    if type(value) in (float, int, bool):
        return _core.Dual(float(value))
    array = numbers(name, value)
    array = _arrays.floats(name, cast(array, "float32") if _arrays.dtype_name(array) in _SINGLE else array)
    if isinstance(array, np.ndarray) and array.ndim == 0:
        return _core.Dual.typed(float(array), array.dtype.name)
    return _core.Dual.of(lent(array))


def integers(name: str, value: AnyArray, error: type[Exception] = ValueError) -> AnyArray:
    """As int32 or int64, where they lie."""
    array = numbers(name, value)
    dtype = _arrays.dtype_name(array)
    if dtype in ("int32", "int64"):
        return array
    if "int" not in dtype and 0 not in array.shape:
        raise error(f"{name} is {dtype}; it must hold integers.")
    array = cast(array, "int64" if dtype in ("uint32", "uint64", "float64") else "int32")
    if dtype.startswith("u") and bool((array < 0).any()):
        raise error(f"{name} holds a number that is too large for a signed integer.")
    return array


def mask(name: str, value: AnyArray) -> AnyArray:
    array = numbers(name, value)
    if _arrays.dtype_name(array) != "bool":
        array = numbers(name, array != 0)
    return lent(array.view(np.uint8) if isinstance(array, np.ndarray) else cast(array, "uint8"))
