"""Eigendecompositions of batches of symmetric or Hermitian matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace import _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace.linalg import _dispatch
from headrace.linalg._request import Operation, options_from
from headrace.linalg._stacks import Stack, converted

_EIGH, _EIGVALSH = Operation("eigh"), Operation("eigvalsh")


def eigh(
    a: AnyArray,
    UPLO: str = "L",
    *,
    sort: str | None = "ascending",
    subset_by_index: Sequence[int] | None = None,
    method: str = "auto",
    tol: float | None = None,
    max_sweeps: int = 100,
    basis: AnyArray = None,
    errors: str = "raise",
    report: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Any:
    """Return ``(w, v)`` with a = v diag(w) v' for each matrix of a batch. torch tensors get autograd.

    Parameters
    ----------
    a
        (..., n, n), real or complex; or a list of such arrays of any sizes, which gives a list for each result.
    UPLO
        "L" or "U": the triangle that is read.
    sort
        "ascending", "descending", or None for no promised order. With None and a `basis`, each column stays in the
        place of the one that it matches.
    subset_by_index
        (lo, hi): only the pairs of ascending ranks lo <= j < hi.
    method
        "auto", "direct" or "jacobi".
    tol
        Stop when the off-diagonal norm is below `tol` times the matrix norm. Default: working precision. Zero selects
        Jacobi, and gives graded positive definite matrices small relative errors. A loose `tol` says nothing about
        the small eigenvalues.
    max_sweeps
        Binds Jacobi only.
    basis
        Approximate eigenvectors, like `a`. They are kept if they meet `tol`, and ignored if far from orthonormal.
    errors
        "raise" names bad matrices in a `LinAlgError`. "flag" gives them NaN and a status, and does not wait for a GPU.
    report
        Also return an `EighReport`.

    Returns
    -------
    w
        (..., n), real.
    v
        (..., n, n). Its columns are the unit eigenvectors, each with its largest entry real and positive.

    Examples
    --------
    >>> w, v = eigh([[[2.0, 0.0], [0.0, 1.0]], [[5.0, 2.0], [2.0, 2.0]]])
    >>> w.round(12)
    array([[1., 2.],
           [1., 6.]])
    >>> v[1, :, 1].round(3)
    array([0.894, 0.447])
    """
    options = options_from("linalg.eigh", UPLO, method, tol, max_sweeps, errors, report, sort, subset_by_index)
    return _dispatch.solve(_EIGH, Stack(a, basis), options, device, memory)


def eigvalsh(
    a: AnyArray,
    UPLO: str = "L",
    *,
    sort: str | None = "ascending",
    subset_by_index: Sequence[int] | None = None,
    method: str = "auto",
    tol: float | None = None,
    max_sweeps: int = 100,
    basis: AnyArray = None,
    errors: str = "raise",
    report: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Any:
    """Return the eigenvalues alone. The options are those of `eigh`.

    Examples
    --------
    >>> eigvalsh([[0.0, -1j], [1j, 0.0]], sort="descending").round(12)
    array([ 1., -1.])
    """
    options = options_from("linalg.eigvalsh", UPLO, method, tol, max_sweeps, errors, report, sort, subset_by_index)
    return _dispatch.solve(_EIGVALSH, Stack(a, basis), options, device, memory)


def eigh_backward(
    w: AnyArray,
    v: AnyArray,
    grad_w: AnyArray,
    grad_v: AnyArray,
    *,
    gap_tol: float | None = None,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> AnyArray:
    """Return the Hermitian gradient of a loss with respect to `a`, from those with respect to `eigh`'s results.

    Parameters
    ----------
    grad_w, grad_v
        Either may be None.
    gap_tol
        Values closer than this share of the largest count as equal. Default: 8 sqrt(n) times the format's spacing. The
        result is then exact for a loss that sees such a group only through its projector; for a matrix function, use
        `matrix_function` and its own gradient.

    Examples
    --------
    >>> w, v = eigh([[5.0, 2.0], [2.0, 2.0]])
    >>> eigh_backward(w, v, [0.0, 1.0], None).round(12)
    array([[0.8, 0.4],
           [0.4, 0.2]])
    """
    try:
        vectors, values = converted("v", v), converted("w", w)
        real = vectors.real
        arguments = [
            converted("w", values, real),
            vectors,
            converted("grad_w", grad_w, real),
            converted("grad_v", grad_v, vectors),
        ]
        call = Call(v, arguments, device, memory)
        gap_tol = _values.optional_number("gap_tol", gap_tol)
    except ValueError as error:
        raise named("linalg.eigh_backward", error) from None
    w, v, grad_w, grad_v = call.arguments
    _core.eigh_backward(w, v, grad_w, grad_v, gap_tol, call.context)
    return call.result
