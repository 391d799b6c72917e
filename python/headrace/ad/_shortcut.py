"""What the core needs in order to repeat a plan's call by itself, for other arguments of the same kinds."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

from headrace import _arrays, _core
from headrace._arrays import AnyArray
from headrace._memory import recycled
from headrace.ad import _arguments, _plain

_ADDRESSES = {"numpy": None, "torch": methodcaller("data_ptr"), "cupy": attrgetter("data.ptr")}


def _from_numpy(array: AnyArray) -> AnyArray:
    return array if _arrays.is_regular(array) else None


def _from_cupy(array: AnyArray) -> AnyArray:
    return _arrays.export(array, _arrays.current_stream(array))


def _exporter(library: str) -> Callable[[AnyArray], AnyArray]:
    if library != "torch":
        return _from_numpy if library == "numpy" else _from_cupy
    to_dlpack = sys.modules["torch"].utils.dlpack.to_dlpack
    return lambda array: None if array.is_neg() else to_dlpack(array)


def _maker(result: AnyArray) -> Callable[[], AnyArray]:
    library, shape, dtype = _arrays.library_of(result), list(result.shape), _arrays.dtype_name(result)
    if library == "numpy":
        return partial(recycled, shape, dtype)
    tiny = _arrays.empty_like(result, [0], dtype)
    return partial(tiny.new_empty, shape) if library == "torch" else partial(_arrays.empty_like, tiny, shape, dtype)


def _like_leaf(leaf: Any, is_read: bool) -> _core.Likeness:
    placed = ("device", "layout") if is_read and _arrays.library_of(leaf) != "numpy" else ()
    names = [name for name in ("dtype", "shape", *placed) if hasattr(leaf, name)]
    return _core.Likeness.leaf(type(leaf), names, [getattr(leaf, name) for name in names])


def _like(value: Any, leaves: Iterator[_core.Likeness]) -> _core.Likeness:
    items = _arguments.items_of(value)
    if items is None:
        return next(leaves)
    return _core.Likeness.container(type(value), list(items), [_like(item, leaves) for item in items.values()])


def shortcut(
    plan: _core.Plan, given: Any, u: list[AnyArray], leaves: list[Any], inputs: dict[int, bool], results: list[AnyArray]
) -> _core.Shortcut | None:
    """After a call with `given`, whose leaves are `u` and `leaves`. `inputs` says of each that is traced if it is read.

    None unless all arrays that are read are of one library and device, and need no conversion.
    """
    if given[0] is not u[0] and _arguments.items_of(given[0]) is None:  # A subclass of tuple.
        return None
    library = _arrays.library_of(u[0])
    read = [leaves[k] for k, is_read in inputs.items() if is_read and type(leaves[k]) is not float]
    for array in u + read:
        if not (_arrays.is_ready(array) and _arrays.library_of(array) == library):
            return None
        if library != "numpy" and array.device != u[0].device:
            return None
    likenesses = [_like_leaf(part, True) for part in u] + [
        _like_leaf(leaf, inputs[k]) if k in inputs else _core.Likeness.same(leaf) for k, leaf in enumerate(leaves)
    ]
    return _core.Shortcut(
        plan,
        _like(given, iter(likenesses)),
        len(u),
        [len(u) + k if is_read else None for k, is_read in inputs.items()],
        _exporter(library),
        partial(_arrays.current_stream, _plain.stand_in(u[0])),
        [_maker(result) for result in results],
        _ADDRESSES[library],
    )
