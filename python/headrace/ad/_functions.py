"""Making arrays with derivatives, and the operations that NumPy has no name for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace import _arrays, _core, _sparse, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike
from headrace._errors import named, naming
from headrace.ad import _csr, _plain, _subscripts
from headrace.ad._dual import Dual, applied, core_of, like_of
from headrace.ad._traced import Traced


def on_any(name: str, x: AnyArray, function: Callable[[_core.Dual], _core.Dual]) -> Any:
    """A plain array gives a plain result."""
    if isinstance(x, Dual):
        return Dual(function(x._core), x._like)
    if isinstance(x, Traced):
        return x.through(function)
    call = Call(x, [_arrays.floats(name, x)], None, None)
    function(_core.ad_constant(call.arguments[0], call.context)).value(call.context)
    return call.result


def variables(*arrays: AnyArray, start: int = 0, order: int = 1, device: DeviceLike = None) -> tuple[Dual, ...]:
    """As `variable`, for several arrays that are numbered one after another.

    Examples
    --------
    >>> import headrace as hr
    >>> x, y = hr.ad.variables([2.0, 3.0], 5.0)
    >>> (x * y).to_dense()
    array([[5., 0., 2.],
           [0., 5., 3.]])
    """
    if not arrays:
        raise TypeError("variables needs at least one array.")
    try:
        call = Call(arrays[0], [_arrays.floats("x", x) for x in arrays], device, None)
        first, degree = _values.integer("start", start), _values.integer("order", order, largest=2**30)
    except ValueError as error:
        raise named("ad.variable", error) from None
    like = _plain.stand_in(arrays[0])
    return tuple(Dual(core, like) for core in _core.ad_variables(call.arguments, first, degree, call.context))


def variable(x: AnyArray, start: int = 0, *, order: int = 1, device: DeviceLike = None) -> Dual:
    """Unknowns with the values x, numbered in C order from `start`.

    Parameters
    ----------
    x
        An array of NumPy, torch, CuPy or JAX. It is copied; integers become float64.
    start
        The number of the first unknown.
    order
        1, or 2 for second derivatives too.
    device
        Where all that follows from it computes. Default: where x lies.

    Examples
    --------
    >>> import headrace as hr
    >>> u = hr.ad.variable([4.0, 9.0], start=1)
    >>> u.n_vars, u.index, (u**0.5).coef.round(3)
    (3, array([[1],
           [2]], dtype=int32), array([[0.25 ],
           [0.167]]))
    """
    return variables(x, start=start, order=order, device=device)[0]


def array(
    value: AnyArray, coef: AnyArray, index: AnyArray, n_vars: int | None = None, *, device: DeviceLike = None
) -> Dual:
    """An array from its values and its rows, which are ``value.shape + (K,)``.

    By default `n_vars` is one more than the largest index.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.array([7.0], [[1.0, 2.0, 3.0]], [[2, 0, 2]]).to_dense()
    array([[2., 0., 4.]])
    """
    try:
        parts = [_arrays.floats("value", value), _arrays.floats("coef", coef), _plain.integers("index", index)]
        call = Call(value, parts, device, None)
        count = _values.optional_integer("n_vars", n_vars)
    except ValueError as error:
        raise named("ad.array", error) from None
    values, coefs, indices = call.arguments
    return Dual(_core.ad_array(values, coefs, indices, count, call.context), _plain.stand_in(value))


def erf(x: AnyArray) -> Any:
    """The error function. SciPy's works too.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.erf(hr.ad.variable(0.0)).coef.round(4)
    array([1.1284])
    """
    with naming("ad.erf"):
        return on_any("x", x, _core.ad_erf)


def compose(
    value: AnyArray,
    partials: Sequence[AnyArray],
    args: Sequence[AnyArray],
    *,
    second: Sequence[Sequence[AnyArray]] | None = None,
) -> Dual:
    """An element-wise function of your own, from its value and its partial derivative by each of `args`.

    These are plain arrays. At order 2, ``second[i][j]`` is the derivative by arguments i and j, for j >= i.

    Examples
    --------
    >>> import numpy as np
    >>> import headrace as hr
    >>> x = hr.ad.variable([1.0, 3.0])
    >>> hr.ad.compose(np.exp2(x.value), [np.log(2) * np.exp2(x.value)], [x]).jvp([1.0, 1.0]).round(3)
    array([1.386, 5.545])
    """
    with naming("ad.compose"):
        for name, given in ("partials", partials), ("args", args):
            if not isinstance(given, Sequence):
                raise TypeError(f"{name} is {type(given).__name__}; it must be a list, with an item for each argument.")
        if not any(isinstance(argument, Dual) for argument in args):
            raise TypeError("args has no hr.ad array, so there is nothing to differentiate by.")
        core = _core.ad_compose(
            core_of(value, "value"),
            [core_of(partial, "partials") for partial in partials],
            [core_of(argument, "args") for argument in args],
            [] if second is None else [[core_of(item, "second") for item in row] for row in second],
        )
    return Dual(core, like_of(args))


def matmul(A: Any, x: AnyArray) -> Any:
    """``A @ x`` for a constant matrix, sparse (SciPy's, torch's, CuPy's or a `Csr`) or dense.

    Examples
    --------
    >>> import scipy.sparse
    >>> import headrace as hr
    >>> A = scipy.sparse.csr_array([[1.0, -1.0]])
    >>> hr.ad.matmul(A, hr.ad.variable([3.0, 2.0]) ** 2).to_dense()
    array([[ 6., -4.]])
    """
    with naming("ad.matmul"):
        if isinstance(A, _csr.Csr):
            parts = _arrays.floats("A.data", A.data), _plain.integers("A.indices", A.indices)
            rows = _sparse.Csr(*parts, _plain.integers("A.indptr", A.indptr), A.shape[1])
        elif _arrays.is_sparse(A):
            if len(A.shape) != 2 or "complex" in str(A.dtype):
                raise ValueError(f"A is {A.dtype} of shape {tuple(A.shape)}; it must be a real matrix.")
            rows = _sparse.points("A", A)
        elif isinstance(A, Dual):
            return applied(_core.ad_matmul, A, x)
        else:
            return on_any("x", x, lambda core: _core.ad_matmul(core_of(A, "A"), core))
        data, indices, indptr = map(_plain.lent, rows[:3])
        return on_any("x", x, lambda core: _core.ad_sparse_matmul((data, indices, indptr, rows.width), core))


def scatter_add(x: AnyArray, target: AnyArray, size: int) -> Any:
    """The vector whose element i is the sum of the elements of x whose `target` is i. The order of additions is fixed.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.scatter_add(hr.ad.variable([1.0, 2.0, 3.0]), [1, 0, 1], 2).to_dense()
    array([[0., 1., 0.],
           [1., 0., 1.]])
    """
    with naming("ad.scatter_add"):
        places, count = _plain.lent(_plain.integers("target", target)), _subscripts.whole("size", size)
        return on_any("x", x, lambda core: _core.ad_scatter_add(core, places, count))
