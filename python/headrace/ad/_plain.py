"""Plain arrays, subscripts and options on their way into the core, and results on their way out."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call

_SINGLE = (
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "float16",
    "bfloat16",
    "float32",
)  # NumPy keeps float32 for these.
_LARGEST_AXIS = 2**30


@dataclass(frozen=True, eq=False)
class Csr:
    """A sparse matrix in compressed rows, in the arrays of torch, CuPy or JAX.

    Attributes
    ----------
    data, indices, indptr
        Row i has the entries from ``indptr[i]`` up to ``indptr[i + 1]``, by ascending column.
    shape : tuple of int

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.Csr([2.0], [1], [0, 1], (1, 3)).shape
    (1, 3)
    """

    data: AnyArray
    indices: AnyArray
    indptr: AnyArray
    shape: tuple[int, int]


def stand_in(array: AnyArray) -> AnyArray:
    """A tiny array of the same library and device, by which results find their way back. None for NumPy."""
    return None if _arrays.library_of(array) == "numpy" else _arrays.like(array, np.zeros(1, np.float32))


def recycled(shape: list[int], dtype: str) -> AnyArray:
    """Touching fresh pages would take a third of a call."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return _core.recycled_bytes(size).view(dtype).reshape(shape) if 0 < size < 2**30 else np.empty(shape, dtype)


def results(like: AnyArray, make: Callable[[_core.Context], object]) -> list[AnyArray]:
    """The arrays that the core makes, in their order."""
    call = Call(like, [like] if _arrays.on_gpu(like) else [], None, None)
    make(call.context)
    return [call.for_caller(result) for result in call.raw_results]


def sparse(parts: list[AnyArray], cols: int) -> Any:
    data, indices, indptr = parts
    shape = (len(indptr) - 1, cols)
    if not isinstance(data, np.ndarray):
        return Csr(data, indices, indptr, shape)
    import scipy.sparse

    matrix = scipy.sparse.csr_array((data, indices, indptr), shape=shape, copy=False)
    matrix.has_canonical_format = True
    return matrix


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


def floats(name: str, value: AnyArray) -> AnyArray:
    if _arrays.is_ready(value):
        return value
    array = numbers(name, value)
    if "complex" in (dtype := _arrays.dtype_name(array)):
        raise ValueError(f"{name} is {dtype}; it must be real.")
    return _arrays.floats(name, array)


def constant(name: str, value: AnyArray) -> _core.Dual:
    """Promoted as NumPy 2 would: a Python number takes the other operand's type."""
    if type(value) in (float, int, bool):
        return _core.Dual(float(value))
    array = numbers(name, value)
    array = floats(name, cast(array, "float32") if _arrays.dtype_name(array) in _SINGLE else array)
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


def subscripts(keys: object) -> list[Any]:
    return [_subscript(key) for key in (keys if isinstance(keys, tuple) else (keys,))]


def _subscript(key: Any) -> Any:
    if isinstance(key, slice):
        start, stop, step = (None if end is None else whole("a slice", end) for end in (key.start, key.stop, key.step))
        return start, stop, 1 if step is None else step
    if key is None or key is Ellipsis:
        return key and "..."
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        return whole("an index", key)
    if getattr(key, "_kind", None) == "mask":  # It is traced.
        key.refuse("a boolean index", is_branch=True)
    try:
        array = numbers("an index", key)
    except TypeError:
        raise IndexError(f"an index is {type(key).__name__}; it must be integers, booleans or a slice.") from None
    is_mask = _arrays.dtype_name(array) == "bool"
    return mask("an index", array) if is_mask else lent(integers("an index", array, IndexError))


def whole(name: str, value: Any, largest: int = 2**62) -> int:
    try:
        return _values.integer(name, operator.index(value), largest=largest)
    except TypeError:
        raise TypeError(f"{name} has {value!r}; it must be an integer.") from None


def wholes(name: str, value: Any, largest: int = 2**62) -> list[int]:
    """One integer, or several."""
    return [whole(name, item, largest) for item in (value if np.iterable(value) else (value,))]


def axis(value: Any) -> int:
    return whole("axis", value, _LARGEST_AXIS)


def axes(value: Any) -> list[int]:
    return wholes("axis", value, _LARGEST_AXIS)


def some_axes(value: Any) -> list[int] | None:
    return None if value is None else axes(value)


def simplify_options(atol: object, rtol: object, drop_zeros: object, width: object) -> _core.SimplifyOptions:
    def tolerance(name: str, value: object) -> bool | float:
        return bool(value) if value is None or isinstance(value, bool | np.bool_) else _values.number(name, value)

    return _core.SimplifyOptions(
        tolerance("atol", atol),
        tolerance("rtol", rtol),
        _values.flag("drop_zeros", drop_zeros),
        None if width is None else _values.integer("width", width),
    )


def solver(value: object) -> _core.LinearSolver:
    return _core.LinearSolver[_values.choice("solver", value, ("auto", "multigrid", "direct"))]
