"""From moments to nodes, and back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace._memory import recycled
from headrace.moments._arguments import inversion_options, method_number
from headrace.moments._results import Quadrature


def _writable(out: object, names: Sequence[str]) -> list[AnyArray]:
    if not isinstance(out, tuple | list) or len(out) != len(names):
        raise ValueError(f"out must be a tuple of arrays: ({', '.join(names)}).")
    return [
        _arrays.writable(f"out's {name}", part, ("uint8",) if name == "status" else ("float32", "float64"))
        for name, part in zip(names, out, strict=True)
    ]


def _alike(first: AnyArray, second: AnyArray) -> list[AnyArray]:
    if _arrays.dtype_name(first) == _arrays.dtype_name(second):
        return [first, second]
    return [_arrays.convert(first, "float64"), _arrays.convert(second, "float64")]


def invert(
    m: AnyArray,
    method: str,
    *,
    nodes: int | None = None,
    variant: str | None = None,
    form: str = "nodes",
    out: Sequence[AnyArray] | None = None,
    max_skewness: float = 30.0,
    min_mass: float = 0.0,
    adaptive: bool = False,
    rmin: float = 1e-8,
    eabs: float = 1e-8,
    errors: str = "raise",
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Quadrature:
    """Return weights and abscissas that have each cell's moments. Unrealizable ones are repaired, and flagged.

    Parameters
    ----------
    m
        (M, *cells), in the order of `indices`.
    method
        "qmom", "hyqmom" or "chyqmom". M gives the number of nodes, which `nodes` may confirm.
    variant
        For HyQMOM: "cumulants", the default up to three nodes, or "recurrence".
    form
        "nodes", or "factored" for the M numbers from which they follow.
    out
        (weights, abscissas, status) or (factored, status), to be written.
    max_skewness
        Of each direction's own variable.
    min_mass
        A cell with no more is a vacuum.
    adaptive, rmin, eabs
        For QMOM and the recurrence: drop nodes while the least weight is at most `rmin` times the largest, or the
        least gap at most `eabs` times the largest abscissa.
    errors
        "raise" counts the invalid cells in a `ValueError`. "flag" gives them NaN, and does not wait for a GPU.

    Examples
    --------
    >>> import headrace as hr
    >>> q = hr.moments.invert([2, 4, 10, 28], "qmom")
    >>> q.weights.round(6), q.abscissas.round(6)
    (array([1., 1.]), array([[1., 3.]]))
    """
    try:
        factored = _values.choice("form", form, ("nodes", "factored")) == "factored"
        names = ("factored", "status") if factored else ("weights", "abscissas", "status")
        arrays = [_arrays.floats("m", m), *([] if out is None else _writable(out, names))]
        number = method_number(method)
        options = inversion_options(nodes, variant, max_skewness, min_mass, adaptive, rmin, eabs, errors)
        call = Call(m, arrays, device, memory, recycled)
    except ValueError as error:
        raise named("moments.invert", error) from None
    counts_nodes = _core.invert(call.arguments[0], call.arguments[1:], number, factored, options, call.context)
    parts = [*(out or ()), *map(call.for_caller, call.raw_results)]
    if factored:
        return Quadrature(None, None, parts[1], parts[0])
    return Quadrature(parts[0], parts[1], parts[2], None, parts[3] if counts_nodes else None)


def realize(
    m: AnyArray,
    method: str,
    *,
    nodes: int | None = None,
    variant: str | None = None,
    max_skewness: float = 30.0,
    min_mass: float = 0.0,
    adaptive: bool = False,
    rmin: float = 1e-8,
    eabs: float = 1e-8,
    errors: str = "raise",
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> AnyArray:
    """Return the moments of `invert`'s nodes, without storing those. The options are the same.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.moments.realize([1, 0, 1, 0, 0.5], "hyqmom").round(6)
    array([1., 0., 1., 0., 1.])
    """
    try:
        array, number = _arrays.floats("m", m), method_number(method)
        options = inversion_options(nodes, variant, max_skewness, min_mass, adaptive, rmin, eabs, errors)
        call = Call(m, [array], device, memory)
    except ValueError as error:
        raise named("moments.realize", error) from None
    _core.realize(call.arguments[0], number, options, call.context)
    return call.result


def wave_speeds(
    m: AnyArray, *, min_mass: float = 0.0, errors: str = "raise", device: DeviceLike = None, memory: MemoryLike = None
) -> AnyArray:
    """Return the least and the greatest wave speed, (2, *cells), of the equations that HyQMOM's recurrence closes.

    Examples
    --------
    >>> import headrace as hr
    >>> (hr.moments.wave_speeds([1, 0, 1]) ** 2).round(6)
    array([3., 3.])
    """
    try:
        array, options = _arrays.floats("m", m), inversion_options(min_mass=min_mass, errors=errors)
        call = Call(m, [array], device, memory)
    except ValueError as error:
        raise named("moments.wave_speeds", error) from None
    _core.wave_speeds(call.arguments[0], options, call.context)
    return call.result


def project(
    q: Quadrature | Sequence[AnyArray], exponents: AnyArray, *, device: DeviceLike = None, memory: MemoryLike = None
) -> AnyArray:
    """Return the sums of weight times powers of the abscissas, (E, *cells), for `exponents` (E, d).

    `q` is a `Quadrature` of either form, or (weights, abscissas). Exponents may be negative or fractional.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.moments.project(([1, 1], [[1, 4]]), [[2], [-0.5]])
    array([17. ,  1.5])
    """
    try:
        if isinstance(q, Quadrature) and q.factored is not None:
            original, arrays = q.factored, [None, None, _arrays.floats("q.factored", q.factored)]
        else:
            pair = (q.weights, q.abscissas) if isinstance(q, Quadrature) else q
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError("q must be a Quadrature, or (weights, abscissas).")
            original = pair[0]
            arrays = [*_alike(_arrays.floats("weights", pair[0]), _arrays.floats("abscissas", pair[1])), None]
        powers = _arrays.to_numpy(_arrays.floats("exponents", exponents))
        call = Call(original, arrays, device, memory)
    except ValueError as error:
        raise named("moments.project", error) from None
    _core.project(call.arguments[0], call.arguments[1], call.arguments[2], powers, call.context)
    return call.result


def indices(method: str, nodes: int) -> NDArray[np.int64]:
    """Return the exponents of a method's moments, (M, d), in their order.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.moments.indices("chyqmom", 4).T
    array([[0, 1, 0, 2, 1, 0],
           [0, 0, 1, 0, 1, 2]])
    """
    try:
        number, count = method_number(method), _values.small_integer("nodes", nodes)
    except ValueError as error:
        raise named("moments.indices", error) from None
    return _core.moment_indices(number, count).view(np.int64)  # Not C's long long, which prints its type.


def gaussian_moments(
    mean: AnyArray, sigma: AnyArray, exponents: AnyArray, *, device: DeviceLike = None, memory: MemoryLike = None
) -> AnyArray:
    """Return the moments (E, *cells) of a unit mass with independent normal directions.

    `mean` and `sigma` are (d, *cells), and `exponents` are whole numbers, (E, d).

    Examples
    --------
    >>> import headrace as hr
    >>> hr.moments.gaussian_moments([1], [2], hr.moments.indices("qmom", 2))
    array([ 1.,  1.,  5., 13.])
    """
    try:
        arrays = _alike(_arrays.floats("mean", mean), _arrays.floats("sigma", sigma))
        powers = _arrays.to_numpy(_arrays.floats("exponents", exponents))
        call = Call(mean, arrays, device, memory)
    except ValueError as error:
        raise named("moments.gaussian_moments", error) from None
    _core.gaussian_moments(call.arguments[0], call.arguments[1], powers, call.context)
    return call.result
