"""The calls as ``torch.library`` operators, with autograd. Imported when the first tensor is seen.

Each forward operator takes `a`, its own arguments, and then those of `_COMMON`. It returns its outputs and the report.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from headrace._arrays import AnyArray
from headrace._config import DeviceLike, MemoryLike
from headrace.linalg import _stacks
from headrace.linalg._eigh import eigh_backward
from headrace.linalg._request import Operation, Options
from headrace.linalg._stacks import Stack

_COMMON = (
    "Tensor? basis, bool upper, int sort, int[]? subset, int? method, float? tol, int max_sweeps, bool raises, "
    "str? device, str? memory"
)
_COMMON_COUNT = _COMMON.count(",") + 1
_OWN = {
    "eigh": "",
    "eigvalsh": "",
    "matrix_function": "int kind, float exponent, ",
    "inverse_root": "float p, float eps, bool shifts, float? rcond, ",
}
_CORE_TYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)


def is_traced(a: AnyArray) -> bool:
    """Whether torch must see the call. Otherwise the core is called directly, which is quicker."""
    if not isinstance(a, torch.Tensor):
        return False
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    if torch.autograd.forward_ad.unpack_dual(a).tangent is not None:
        raise ValueError("a carries a forward-mode tangent; only backward differentiation is offered.")
    is_plain = type(a) in (torch.Tensor, torch.nn.Parameter) and not a.is_meta
    return not is_plain or (a.requires_grad and torch.is_grad_enabled())


def solve(operation: Operation, stack: Stack, options: Options, device: DeviceLike, memory: MemoryLike) -> list[Any]:
    a = stack.a
    if a.dtype not in _CORE_TYPES:
        a = a.to(torch.complex64 if a.is_complex() else torch.float32 if a.is_floating_point() else torch.float64)
    basis = stack.basis
    if basis is not None and not isinstance(basis, torch.Tensor):
        basis = torch.as_tensor(_stacks.converted("basis", basis).copy())
    devices = None if device is None else ",".join(map(str, device if isinstance(device, list | tuple) else [device]))
    budget = memory if memory is None or isinstance(memory, str) else str(int(memory))
    outputs = operation.outputs
    # The gradient of a decomposition needs all its vectors.
    whole = operation.name in ("eigh", "eigvalsh") and a.requires_grad and torch.is_grad_enabled()
    wanted = slice(None)
    if (
        whole
        and options.subset is not None
        and a.ndim >= 2
        and 0 <= options.subset[0] < options.subset[1] <= a.shape[-1]
    ):
        lo, hi = options.subset
        descending = options.sort == 1
        wanted = slice(a.shape[-1] - hi, a.shape[-1] - lo) if descending else slice(lo, hi)
        sort = options.sort if descending or hi - lo == a.shape[-1] else 0
        options = Options(options.upper, sort, None, *options[3:])
    operator = getattr(torch.ops.headrace, "eigh" if whole else operation.name)
    arrays = operator(
        a, *operation.arguments, None if basis is None else basis.detach(), *options[:-1], devices, budget
    )
    return [*(array[..., wanted] for array in arrays[:outputs]), *arrays[-4:]]


def _place(device: str | None) -> DeviceLike:
    return device.split(",") if device is not None and "," in device else device


def _run(name: str, a: Any, grad_x: Any, arguments: Sequence[Any]) -> list[Any]:
    own = tuple(arguments[:-_COMMON_COUNT])
    basis, upper, sort, subset, method, tol, max_sweeps, raises, device, memory = arguments[-_COMMON_COUNT:]
    options = Options(upper, sort, subset and tuple(subset), method, tol, max_sweeps, raises, grad_x is None)
    return _stacks.solve(Operation(name, own), [Stack(a, basis, grad_x)], options, _place(device), memory)[0]


def _shapes(name: str, a: Any, arguments: Sequence[Any]) -> tuple[Any, ...]:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"linalg.{name}: a has shape {tuple(a.shape)}; it must be square matrices, (..., n, n).")
    batch, n, real = a.shape[:-2], a.shape[-1], a.dtype.to_real()
    subset = arguments[3 - _COMMON_COUNT]
    wanted = n if subset is None else subset[1] - subset[0]
    w, v = a.new_empty((*batch, wanted), dtype=real), a.new_empty((*batch, n, wanted))
    outputs = {"eigh": (w, v), "eigvalsh": (w,)}.get(name, (v,))
    return (*outputs, *(a.new_empty(batch, dtype=dtype) for dtype in (torch.int32, torch.int32, real, torch.int32)))


def _define(name: str, schema: str, function: Any, fake: Any) -> Any:
    operator = torch.library.custom_op(f"headrace::{name}", function, mutates_args=(), schema=schema)
    operator.register_fake(fake)
    return operator


def _define_forward(name: str) -> Any:
    results = ", ".join(["Tensor"] * (Operation(name).outputs + 4))
    return _define(
        name,
        f"(Tensor a, {_OWN[name]}{_COMMON}) -> ({results})",
        lambda a, *arguments: tuple(_run(name, a, None, arguments)),
        lambda a, *arguments: _shapes(name, a, arguments),
    )


def _define_function(name: str) -> None:
    differentiate = _define(
        f"{name}_backward",
        f"(Tensor a, Tensor grad_x, {_OWN[name]}{_COMMON}) -> Tensor",
        lambda a, grad_x, *arguments: _run(name, a, grad_x, arguments)[0],
        lambda a, *_: a.new_empty(a.shape),
    )

    def keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.save_for_backward(inputs[0], inputs[-_COMMON_COUNT])
        ctx.mark_non_differentiable(*output[1:])
        ctx.own, ctx.options, ctx.place = inputs[1:-_COMMON_COUNT], inputs[1 - _COMMON_COUNT : -3], inputs[-2:]

    def backward(ctx: Any, grad_x: Any, *_: Any) -> tuple[Any, ...]:
        a, basis = ctx.saved_tensors
        grad_a = differentiate(a, grad_x, *ctx.own, basis, *ctx.options, False, *ctx.place)
        return (grad_a, *[None] * (len(ctx.own) + _COMMON_COUNT))

    _define_forward(name).register_autograd(backward, setup_context=keep)


def _define_eigh() -> None:
    differentiate = _define(
        "eigh_backward",
        "(Tensor w, Tensor v, Tensor? grad_w, Tensor? grad_v, str? device, str? memory) -> Tensor",
        lambda w, v, grad_w, grad_v, device, memory: eigh_backward(
            w, v, grad_w, grad_v, device=_place(device), memory=memory
        ),
        lambda _, v, *__: v.new_empty(v.shape),
    )

    def keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.save_for_backward(*output[:2])
        ctx.mark_non_differentiable(*output[2:])
        ctx.set_materialize_grads(False)
        ctx.place = inputs[-2:]

    def backward(ctx: Any, grad_w: Any, grad_v: Any, *_: Any) -> tuple[Any, ...]:
        return (differentiate(*ctx.saved_tensors, grad_w, grad_v, *ctx.place), *[None] * _COMMON_COUNT)

    _define_forward("eigh").register_autograd(backward, setup_context=keep)
    _define_forward("eigvalsh")


_define_eigh()
_define_function("matrix_function")
_define_function("inverse_root")
