"""A scheme's arguments as a flat list of leaves: those that a recording can follow, and those that it is made for."""

from __future__ import annotations

import copy
import enum
import functools
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace import _arrays
from headrace.ad._grid import Dirichlet

_VALUES = (int, float, complex, str, bytes, slice, range, np.generic, np.dtype, enum.Enum, types.NoneType)
_FIXTURES = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.EllipsisType,
    np.ufunc,
    Dirichlet,
)
_LIBRARIES = ("builtins", "math", "numpy", "scipy", "torch", "cupy", "jax", "headrace")  # Which hold no parameters.


@functools.lru_cache(maxsize=256)
def _is_container(kind: Any) -> bool:
    is_record = hasattr(kind, "__dataclass_fields__") or (issubclass(kind, tuple) and hasattr(kind, "_make"))
    return is_record or kind in (tuple, list, dict, types.SimpleNamespace)


def _items(container: Any) -> dict[Any, Any]:
    if isinstance(container, tuple | list):
        return dict(enumerate(container))
    if isinstance(container, dict):
        return container
    items = dict(getattr(container, "__dict__", ()))
    for name in getattr(container, "__dataclass_fields__", ()):  # Some may lie in slots, or in the class.
        if name not in items and hasattr(container, name):
            items[name] = getattr(container, name)
    return items


def items_of(value: Any) -> dict[Any, Any] | None:
    """None for a leaf."""
    kind: Any = type(value)
    return _items(value) if _is_container(kind) else None


def flatten(container: Any, leaves: list[Any], structure: list[Any], above: tuple[int, ...] = ()) -> None:
    """Adds to both lists. A container within itself is a leaf."""
    above = (*above, id(container))
    items = _items(container)
    structure.append((len(leaves), type(container), *items))
    for item in items.values():
        kind: Any = type(item)
        if _is_container(kind) and id(item) not in above:
            flatten(item, leaves, structure, above)
        else:
            leaves.append(item)


def rebuilt(value: Any, leaves: Iterator[Any]) -> Any:
    """A copy with other leaves."""
    kind: Any = type(value)
    if not _is_container(kind):
        return next(leaves)
    items = {key: rebuilt(item, leaves) for key, item in _items(value).items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", kind)(items.values())
    if isinstance(value, dict):
        return items
    value = copy.copy(value)
    for name, item in items.items():
        object.__setattr__(value, name, item)
    return value


def is_array(leaf: Any) -> bool:
    return (type(leaf) is np.ndarray and leaf.dtype.kind in "biufc") or _arrays.library_of(leaf) != "numpy"


def traced_type(leaf: Any) -> str | None:
    """ "number", or an array's type; None for what a recording cannot follow."""
    if type(leaf) is float:
        return "number"
    if not (is_array(leaf) or isinstance(leaf, np.floating)) or _arrays.is_sparse(leaf):
        return None
    dtype = _arrays.dtype_name(leaf)
    return dtype if dtype in ("float32", "float64") else None


def mark(leaf: Any) -> Any:
    """What must stay the same of a leaf that a recording follows. An int may stand for a float."""
    if type(leaf) is float or type(leaf) is int:
        return float
    return type(leaf), getattr(leaf, "dtype", None), getattr(leaf, "shape", None)


def is_watchable(leaf: Any) -> bool:
    """Whether `is_unchanged` can tell."""
    if _arrays.is_sparse(leaf):
        return type(leaf).__module__.startswith("scipy.")
    if isinstance(leaf, type | types.ModuleType):
        return (leaf.__module__ if isinstance(leaf, type) else leaf.__name__).partition(".")[0] in _LIBRARIES
    return is_array(leaf) or isinstance(leaf, _VALUES + _FIXTURES)


def holds_function(args: tuple[Any, ...], leaves: list[Any]) -> bool:
    """Within a container, whose other leaves it may read behind a recording's back."""
    in_all, outside = (sum(type(item) is types.FunctionType for item in items) for items in (leaves, args))
    return in_all > outside


def snapshot(leaf: Any) -> Any:
    if isinstance(leaf, _VALUES + _FIXTURES):
        return leaf
    return leaf.detach().clone() if _arrays.library_of(leaf) == "torch" else leaf.copy()


def is_unchanged(kept: Any, leaf: Any) -> bool:
    if type(kept) is not type(leaf) or isinstance(leaf, _FIXTURES):
        return kept is leaf
    if isinstance(leaf, _VALUES):
        return kept is leaf or (repr(kept) == repr(leaf) if isinstance(leaf, float | complex) else bool(kept == leaf))
    if (kept.shape, kept.dtype, getattr(kept, "device", None)) != (
        leaf.shape,
        leaf.dtype,
        getattr(leaf, "device", None),
    ):
        return False
    if _arrays.is_sparse(leaf):
        return bool((kept != leaf).nnz == 0)
    if isinstance(leaf, np.ndarray):
        return bool(kept.tobytes() == leaf.tobytes())
    return bool(((kept == leaf) | ((kept != kept) & (leaf != leaf))).all())  # noqa: PLR0124 (NaN)
