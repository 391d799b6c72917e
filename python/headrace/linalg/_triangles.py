"""Triangular matrices of any size: in a device's memory, or streamed from the host's or from a memory map.

Each function reads only one triangle of A, and its result has A's precision.
"""

from __future__ import annotations

from collections.abc import Callable

from headrace import _arrays, _core
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace._values import flag


def _change(
    routine: Callable[..., bool], A: AnyArray, device: DeviceLike, memory: MemoryLike, **options: object
) -> AnyArray:
    try:
        flags = {name: flag(name, value) for name, value in options.items()}
        a = _arrays.writable("A, under overwrite=True,", A) if flags["overwrite"] else _arrays.floats("A", A)
        call = Call(A, [a], device, memory)
    except ValueError as error:
        raise named(f"linalg.{routine.__name__}", error) from None
    transposed = routine(call.arguments[0], **flags, context=call.context)
    if flags["overwrite"]:
        return A
    return call.result.T if transposed else call.result


def cholesky(
    A: AnyArray,
    *,
    upper: bool = False,
    clean: bool = True,
    overwrite: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> AnyArray:
    """Return L with A = L L', or with `upper` U with A = U' U.

    Parameters
    ----------
    clean
        Zero the other triangle. Otherwise it keeps A's values.
    overwrite
        Work in A itself, and return it. If A is not positive definite, its triangle is then left partly factored.

    Raises
    ------
    numpy.linalg.LinAlgError
        With the order of the first leading minor that is not positive definite.

    Examples
    --------
    >>> cholesky([[4.0, 2.0], [2.0, 10.0]], memory="1MB")
    array([[2., 0.],
           [1., 3.]])
    """
    return _change(_core.cholesky, A, device, memory, upper=upper, clean=clean, overwrite=overwrite)


def lauum(
    A: AnyArray,
    *,
    upper: bool = False,
    write_opposite: bool = False,
    overwrite: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> AnyArray:
    """Return A with its lower triangle L replaced by that of L' L, or with `upper` its U by that of U U'.

    Parameters
    ----------
    write_opposite
        Put the result into the other triangle and the diagonal. The factor's other entries then survive.
    overwrite
        Work in A itself, and return it. If the product overflows, the error comes after it has been written.

    Examples
    --------
    >>> lauum([[2.0, 0.0], [1.0, 3.0]], write_opposite=True)
    array([[5., 3.],
           [1., 9.]])
    """
    return _change(_core.lauum, A, device, memory, upper=upper, write_opposite=write_opposite, overwrite=overwrite)


def solve_triangular(
    A: AnyArray,
    B: AnyArray,
    *,
    upper: bool = False,
    transpose: bool = False,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> AnyArray:
    """Return X with A X = B, or with `transpose` A' X = B. B is (n,) or (n, t), and X has its type and device.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the diagonal has a zero, or X overflows.

    Examples
    --------
    >>> solve_triangular([[2.0, 0.0], [1.0, 3.0]], [2.0, 7.0])
    array([1., 2.])
    """
    try:
        call = Call(B, [_arrays.floats("A", A), _arrays.floats("B", B)], device, memory)
        flags = flag("upper", upper), flag("transpose", transpose)
    except ValueError as error:
        raise named("linalg.solve_triangular", error) from None
    a, b = call.arguments
    _core.solve_triangular(a, b, *flags, call.context)
    return call.result
