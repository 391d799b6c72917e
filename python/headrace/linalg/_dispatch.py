"""The way from a public call to the core: as one stack, as a torch operator, or as a list grouped by size."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace import _arrays
from headrace._arrays import AnyArray
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace.linalg import _stacks
from headrace.linalg._request import EighReport, EighStatus, Operation, Options
from headrace.linalg._stacks import Stack


def _needs_operator(a: AnyArray) -> bool:
    if not hasattr(a, "__torch_function__"):
        return False
    from headrace.linalg import _torch

    return _torch.is_traced(a)


def _is_compiling() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_compiling()


def _is_captured(a: AnyArray) -> bool:
    """Whether work on `a` now goes into a CUDA graph."""
    library = _arrays.library_of(a)
    if library == "torch":
        return bool(a.is_cuda and sys.modules["torch"].cuda.is_current_stream_capturing())
    return library == "cupy" and bool(sys.modules["cupy"].cuda.get_current_stream().is_capturing())


def _solve_one(
    operation: Operation, stack: Stack, options: Options, device: DeviceLike, memory: MemoryLike
) -> list[AnyArray]:
    if stack.grad_x is None and _needs_operator(stack.a):
        from headrace.linalg import _torch

        return _torch.solve(operation, stack, options, device, memory)
    return _stacks.solve(operation, [stack], options, device, memory)[0]


def _is_list(a: object) -> bool:
    return isinstance(a, (list, tuple)) and (len(a) == 0 or any(getattr(item, "ndim", 0) >= 2 for item in a))


def _beside(name: str, value: AnyArray, count: int) -> Sequence[AnyArray]:
    if value is None:
        return [None] * count
    if not isinstance(value, list | tuple) or len(value) != count:
        raise ValueError(f"a is a list of {count} arrays, so {name} must be such a list too.")
    return value


def _kind(value: AnyArray) -> tuple[object, ...]:
    """Arrays of one kind can be stacked. The first two entries say where they lie."""
    if value is None:
        return ()
    return _arrays.library_of(value), str(getattr(value, "device", "cpu")), tuple(value.shape), str(value.dtype)


def _stacked(arrays: Sequence[AnyArray]) -> AnyArray:
    if arrays[0] is None:
        return None
    if len(arrays) == 1:
        return arrays[0][None]
    library = _arrays.library_of(arrays[0])
    module: Any = sys.modules["jax.numpy" if library == "jax" else library]
    return module.stack(list(arrays))


def _solve_items(
    operation: Operation, items: list[Stack], options: Options, device: DeviceLike, memory: MemoryLike
) -> list[list[AnyArray]]:
    places: dict[object, dict[object, list[int]]] = {}
    for index, item in enumerate(items):
        places.setdefault(_kind(item.a)[:2], {}).setdefault(tuple(map(_kind, item)), []).append(index)
    results: list[list[AnyArray]] = [[] for _ in items]
    for groups in places.values():
        stacks = [Stack(*map(_stacked, zip(*(items[k] for k in group), strict=True))) for group in groups.values()]
        if any(_needs_operator(stack.a) for stack in stacks):
            solved = [_solve_one(operation, stack, options, device, memory) for stack in stacks]
        else:
            solved = _stacks.solve(operation, stacks, options, device, memory)
        for group, arrays in zip(groups.values(), solved, strict=True):
            for position, index in enumerate(group):
                results[index] = [array[position, ...] for array in arrays]
    return results


def _items(lists: Stack) -> list[Stack]:
    count = len(lists.a)
    items = []
    for index, parts in enumerate(
        zip(lists.a, _beside("basis", lists.basis, count), _beside("grad_x", lists.grad_x, count), strict=True)
    ):
        if parts[0] is None or (lists.grad_x is not None and parts[2] is None):
            raise ValueError(f"{'a' if parts[0] is None else 'grad_x'}[{index}] is None; it must be an array.")
        arrays = (
            part if part is None or _arrays.library_of(part) != "numpy" else _stacks.converted(f"{name}[{index}]", part)
            for name, part in zip(Stack._fields, parts, strict=True)
        )
        items.append(Stack(*arrays))
    return items


def _solve_list(
    operation: Operation, lists: Stack, options: Options, device: DeviceLike, memory: MemoryLike
) -> list[list[AnyArray]]:
    try:
        items = _items(lists)
    except ValueError as error:
        raise named(_stacks.call_name(operation, lists), error) from None
    if _is_compiling():  # A traced graph cannot read the statuses, so its operators raise for themselves.
        return _solve_items(operation, items, options, device, memory)

    def blame(index: int) -> None:
        """Alone, an item fails in its own terms."""
        try:
            _stacks.solve(operation, [items[index]], options, device, memory)
        except ValueError as error:  # LinAlgError is one.
            raise type(error)(f"item {index} of the list: {error}") from None

    for index, item in enumerate(items):
        # Stacked, vectors would pass for a matrix; and reading the statuses would break a capture.
        if item.a.ndim < 2 or (options.raises and _is_captured(item.a)):
            blame(index)
    try:
        results = _solve_items(operation, items, options._replace(raises=False), device, memory)
    except ValueError:
        for index in range(len(items)):
            blame(index)
        raise
    if options.raises and items:
        statuses = [_arrays.to_numpy(result[operation.outputs]) for result in results]
        for index, status in enumerate(statuses):
            if np.any(status > EighStatus.NOT_CONVERGED):
                blame(index)
        unconverged = sum(int(np.sum(status == EighStatus.NOT_CONVERGED)) for status in statuses)
        _stacks.warn_unconverged(operation.name, unconverged, options, stacklevel=5)
    return results


def solve(operation: Operation, stack: Stack, options: Options, device: DeviceLike, memory: MemoryLike) -> Any:
    """What the public function returns."""
    outputs = operation.outputs
    if _is_list(stack.a):
        each = _solve_list(operation, stack, options, device, memory)
        results: list[Any] = [[item[k] for item in each] for k in range(outputs)]
        if options.report:
            results.append([EighReport(*item[outputs:]) for item in each])
    else:
        arrays = _solve_one(operation, stack, options, device, memory)
        results = arrays[:outputs]
        if options.report:
            results.append(EighReport(*arrays[outputs:]))
    return results[0] if len(results) == 1 else tuple(results)
