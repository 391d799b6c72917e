"""Stacks of matrices, into the core and back."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace import _arrays, _core
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import ConvergenceWarning, named
from headrace.linalg._request import Operation, Options


class Stack(NamedTuple):
    a: AnyArray
    basis: AnyArray = None
    grad_x: AnyArray = None


def converted(name: str, value: AnyArray, like: AnyArray = None) -> AnyArray:
    """In one of the core's four types: that of `like`, unless an imaginary part would be lost."""
    if value is None and like is not None:
        return None
    value = _arrays.floats(name, value, complex_too=True)
    if like is None:
        return value
    wanted = _arrays.dtype_name(like)
    if "complex" in _arrays.dtype_name(value) and "complex" not in wanted:
        return value
    return _arrays.convert(value, wanted)


def call_name(operation: Operation, stack: Stack) -> str:
    return f"linalg.{operation.name}{'' if stack.grad_x is None else '_backward'}"


def warn_unconverged(name: str, count: int, options: Options, stacklevel: int) -> None:
    if count > 0:
        warnings.warn(
            f"linalg.{name}: {count} {'matrix has' if count == 1 else 'matrices have'} not converged within "
            f"max_sweeps={options.max_sweeps}. Raise that or tol; report=True gives each residual.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )


def solve(
    operation: Operation, stacks: Sequence[Stack], options: Options, device: DeviceLike, memory: MemoryLike
) -> list[list[AnyArray]]:
    """For each stack its outputs, and then the report's arrays or the status alone.

    The stacks are of one library and on one device. On a GPU they run beside each other, if `options` does not raise.
    """
    arguments: list[AnyArray] = []
    try:
        for a, basis, grad_x in stacks:
            a = converted("a", a)
            arguments += (a, converted("basis", basis, a), converted("grad_x", grad_x, a))
        call = Call(stacks[0].a, arguments, device, memory)
    except ValueError as error:
        raise named(call_name(operation, stacks[0]), error) from None
    results: list[list[AnyArray]] = []
    if len(stacks) == 1:
        warn_unconverged(operation.name, _run(operation, options, call, results, call.context), options, stacklevel=6)
    elif _arrays.fills_new_arrays(arguments[0]):  # On the caller's stream, which the others do not wait for.
        for _ in stacks:
            _run(operation, options, call, results, call.context)
    else:
        runs: list[Any] = [functools.partial(_run, operation, options, call, results)] * len(stacks)
        _core.concurrently(_arrays.export(arguments[0], _arrays.current_stream(arguments[0])), runs, call.context)
    return results


@functools.lru_cache(maxsize=64)
def _for_core(options: Options) -> _core.EighOptions:
    return _core.EighOptions(*options)


def _run(
    operation: Operation, options: Options, call: Call, results: list[list[AnyArray]], context: _core.Context
) -> int:
    """Add the next stack's results, and return how many of its matrices have not converged."""
    first = 3 * len(results)
    a, basis, grad_x = call.arguments[first : first + 3]
    earlier = len(call.raw_results)
    if operation.name in ("eigh", "eigvalsh"):
        unconverged = _core.eigh(a, basis, operation.name == "eigh", _for_core(options), context)
    else:
        routine: Any = getattr(_core, operation.name)
        unconverged = routine(a, basis, grad_x, *operation.arguments, _for_core(options), context)
    made = [call.for_caller(array) for array in call.raw_results[earlier:]]
    outputs = operation.outputs  # The core makes them last.
    results.append(made[-outputs:] + made[:-outputs])
    return unconverged
