"""Subscripts, axes and shapes, as NumPy takes them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from headrace import _arrays, _values
from headrace.ad._plain import integers, lent, mask, numbers

_LARGEST_AXIS = 2**30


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
