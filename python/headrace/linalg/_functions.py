"""Functions of symmetric or Hermitian matrices, and their gradients.

`a`, which may be a list, and the options not described here are those of `eigh`.
"""

from __future__ import annotations

from typing import Any

from headrace import _values
from headrace._arrays import AnyArray
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace.linalg import _dispatch
from headrace.linalg._request import Operation, options_from
from headrace.linalg._stacks import Stack

_NAMED = {"sqrt": (0, 0.5), "log": (1, 0.0), "exp": (2, 0.0)}  # The core's kind of function, and its exponent.


def _function(call: str, f: object) -> Operation:
    try:
        if isinstance(f, str):
            return Operation("matrix_function", _NAMED[_values.choice("f", f, tuple(_NAMED))])
        if callable(f):
            raise ValueError(
                f"f is a function; it must be an exponent or one of {', '.join(map(repr, _NAMED))}. "
                "Apply any other to the values of eigh."
            )
        return Operation("matrix_function", (0, _values.number("f", f)))
    except ValueError as error:
        raise named(call, error) from None


def _root(call: str, p: object, eps: object, negative: object, rcond: object) -> Operation:
    try:
        shifts = _values.choice("negative", negative, ("clip", "shift")) == "shift"
        cut = _values.optional_number("rcond", rcond)
        return Operation("inverse_root", (_values.number("p", p), _values.number("eps", eps), shifts, cut))
    except ValueError as error:
        raise named(call, error) from None


def _with_gradient(call: str, a: AnyArray, basis: AnyArray, grad_x: AnyArray) -> Stack:
    if grad_x is None:
        raise ValueError(f"{call}: grad_x is None; it must be an array.")
    return Stack(a, basis, grad_x)


def matrix_function(
    a: AnyArray,
    f: str | float,
    *,
    UPLO: str = "L",
    method: str = "auto",
    tol: float | None = None,
    max_sweeps: int = 100,
    basis: AnyArray = None,
    errors: str = "raise",
    report: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Any:
    """Return v diag(f(w)) v', which is exactly Hermitian. torch tensors get autograd.

    Parameters
    ----------
    f
        "sqrt", "log", "exp", or a real exponent. For a positive fractional one, eigenvalues that rounding has made
        negative count as zero. Any other eigenvalue outside the domain is an error, or `EighStatus.OUTSIDE_DOMAIN`.

    Examples
    --------
    >>> matrix_function([[5.0, 4.0], [4.0, 5.0]], "sqrt").round(12)
    array([[2., 1.],
           [1., 2.]])
    """
    call = "linalg.matrix_function"
    options = options_from(call, UPLO, method, tol, max_sweeps, errors, report)
    return _dispatch.solve(_function(call, f), Stack(a, basis), options, device, memory)


def inverse_root(
    a: AnyArray,
    p: float,
    *,
    eps: float = 0.0,
    negative: str = "clip",
    rcond: float | None = None,
    UPLO: str = "L",
    method: str = "auto",
    tol: float | None = None,
    max_sweeps: int = 100,
    basis: AnyArray = None,
    errors: str = "raise",
    report: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Any:
    """Return `a` to the power -1 / p, as Shampoo (p = 4) and whitening (p = 2) need. torch tensors get autograd.

    Parameters
    ----------
    eps
        Added to every eigenvalue. Those below the format's spacing times the norm of `a` are noise, so a smaller `eps`
        does not regularise.
    negative
        "clip" takes max(w, 0) + eps. "shift" takes w - min(least w, 0) + eps.
    rcond
        Leave out the eigenvalues up to `rcond` times the greatest, as a pseudo-inverse does. Any zero that remains is
        an error, or `EighStatus.OUTSIDE_DOMAIN`.

    Examples
    --------
    >>> inverse_root([[16.0, 0.0], [0.0, 0.0]], 4, rcond=1e-6)
    array([[0.5, 0. ],
           [0. , 0. ]])
    """
    call = "linalg.inverse_root"
    options = options_from(call, UPLO, method, tol, max_sweeps, errors, report)
    return _dispatch.solve(_root(call, p, eps, negative, rcond), Stack(a, basis), options, device, memory)


def matrix_function_backward(
    a: AnyArray,
    f: str | float,
    grad_x: AnyArray,
    *,
    UPLO: str = "L",
    method: str = "auto",
    tol: float | None = None,
    max_sweeps: int = 100,
    basis: AnyArray = None,
    errors: str = "raise",
    report: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Any:
    """Return a loss's Hermitian gradient with respect to `a`, from that with respect to `matrix_function`'s result.

    It is right at repeated eigenvalues too.

    Examples
    --------
    >>> matrix_function_backward([[4.0, 0.0], [0.0, 4.0]], "sqrt", [[1.0, 2.0], [2.0, 1.0]])
    array([[0.25, 0.5 ],
           [0.5 , 0.25]])
    """
    call = "linalg.matrix_function_backward"
    options = options_from(call, UPLO, method, tol, max_sweeps, errors, report)
    return _dispatch.solve(_function(call, f), _with_gradient(call, a, basis, grad_x), options, device, memory)


def inverse_root_backward(
    a: AnyArray,
    p: float,
    grad_x: AnyArray,
    *,
    eps: float = 0.0,
    negative: str = "clip",
    rcond: float | None = None,
    UPLO: str = "L",
    method: str = "auto",
    tol: float | None = None,
    max_sweeps: int = 100,
    basis: AnyArray = None,
    errors: str = "raise",
    report: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Any:
    """Return the Hermitian gradient of a loss with respect to `a`, from that with respect to `inverse_root`'s result.

    Examples
    --------
    >>> inverse_root_backward([[4.0]], 2, [[1.0]])
    array([[-0.0625]])
    """
    call = "linalg.inverse_root_backward"
    options = options_from(call, UPLO, method, tol, max_sweeps, errors, report)
    return _dispatch.solve(
        _root(call, p, eps, negative, rcond), _with_gradient(call, a, basis, grad_x), options, device, memory
    )
