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
from headrace._estimator import ConvergenceWarning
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
    for stack in stacks:
        a = converted("a", stack.a)
        arguments += (a, converted("basis", stack.basis, a), converted("grad_x", stack.grad_x, a))
    call = Call(stacks[0].a, arguments, device, memory)
    settings = _core.EighOptions(*options)
    reported = 4 if options.report else 1
    results: list[list[AnyArray]] = []

    def run(index: int, context: _core.Context) -> int:
        a, basis, grad_x = call.arguments[3 * index : 3 * index + 3]
        first = len(call.raw_results)
        if operation.name in ("eigh", "eigvalsh"):
            unconverged = _core.eigh(a, basis, operation.name == "eigh", settings, context)
        else:
            routine: Any = getattr(_core, operation.name)
            unconverged = routine(a, basis, grad_x, *operation.arguments, settings, context)
        made = [call.for_caller(array) for array in call.raw_results[first : first + reported + operation.outputs]]
        results.append(made[reported:] + made[:reported])
        return unconverged

    if len(stacks) == 1:
        warn_unconverged(operation.name, run(0, call.context), options, stacklevel=6)
    elif _arrays.fills_new_arrays(arguments[0]):  # On the caller's stream, which the others do not wait for.
        for index in range(len(stacks)):
            run(index, call.context)
    else:
        runs: list[Any] = [functools.partial(run, index) for index in range(len(stacks))]
        _core.concurrently(_arrays.export(arguments[0], _arrays.current_stream(arguments[0])), runs, call.context)
    return results
