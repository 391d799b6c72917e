"""The array that carries its derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NoReturn

import numpy as np

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray, to_numpy
from headrace.ad import _csr, _options, _plain, _subscripts, _traced


def core_of(value: Any, name: str = "an operand") -> _core.Dual:
    return value._core if isinstance(value, Dual | _traced.Traced) else _plain.constant(name, value)


def like_of(operands: Iterable[Any]) -> AnyArray:
    return next(operand._like for operand in operands if isinstance(operand, Dual))


def applied(function: Callable[..., _core.Dual], *operands: Any) -> Dual:
    """At least one operand has derivatives."""
    return Dual(function(*map(core_of, operands)), like_of(operands))


def plain(core: _core.Dual, like: AnyArray, is_mask: bool = False) -> AnyArray:
    """The values, in the caller's array type."""
    if core.is_recorded:
        return _traced.traced(core, like, "mask" if is_mask else "array")
    values = _plain.results(like, core.truth if is_mask else core.value)[0]
    return _plain.cast(values, "bool") if is_mask else values


def compared(function: Callable[..., _core.Dual], *operands: Any) -> AnyArray:
    return plain(function(*map(core_of, operands)), like_of(operands), is_mask=True)


def _operators(function: Callable[..., _core.Dual]) -> tuple[Callable[[Dual, Any], Dual], ...]:
    def forward(self: Dual, other: Any) -> Dual:
        return Dual(function(self._core, core_of(other)), self._like)

    def reflected(self: Dual, other: Any) -> Dual:
        return Dual(function(core_of(other), self._core), self._like)

    def in_place(self: Dual, other: Any) -> Dual:
        return self._take(forward(self, other))

    return forward, reflected, in_place


def _method(function: Any) -> Callable[..., Any]:
    def method(self: Dual, *arguments: Any, **options: Any) -> Any:
        return function(self, *arguments, **options)

    method.__doc__ = f"As `numpy.{function.__name__}`."
    return method


class Dual:
    """An array whose element p stands for ``value[p] + sum(coef[p] * delta[index[p]])``. `variable` makes one.

    It works with operators, subscripts and NumPy's functions, and behaves as a value: no operation changes another
    array, and a slice keeps its contents when its source is assigned to. Whatever would drop the derivatives raises
    TypeError. Plain results come in the array type, and on the device, of the variables.

    Examples
    --------
    >>> import numpy as np
    >>> import headrace as hr
    >>> x = hr.ad.variable([0.0, 2.0], order=2)
    >>> energy = np.sum(np.exp(x[0]) * x[1] ** 2)
    >>> energy
    Dual(4., n_vars=2, order=2)
    >>> energy.gradient(), energy.hessian().toarray()
    (array([4., 4.]), array([[4., 4.],
           [4., 2.]]))
    """

    __slots__ = ("_core", "_like")
    _ufuncs: ClassVar[dict[tuple[str, str], Callable[..., Any]]] = {}
    _functions: ClassVar[dict[Callable[..., Any], Callable[..., Any]]] = {}

    def __init__(self, core: _core.Dual, like: AnyArray) -> None:
        if not isinstance(core, _core.Dual):
            raise TypeError("a Dual comes from hr.ad.variable or hr.ad.array.")
        self._core = core
        self._like = like

    def _result(self, make: Callable[[_core.Context], object]) -> AnyArray:
        return _plain.results(self._like, make)[0]

    def _take(self, other: Dual) -> Dual:
        """New contents of the same shape and type."""
        if other.shape != self.shape:
            raise ValueError(f"a result of shape {other.shape} cannot replace an array of shape {self.shape}.")
        self._core = other._core.astype(self._core.dtype)
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._core.shape)

    @property
    def ndim(self) -> int:
        return len(self._core.shape)

    @property
    def size(self) -> int:
        return math.prod(self._core.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._core.dtype)

    @property
    def device(self) -> str:
        """Where it computes."""
        return self._core.device

    @property
    def n_vars(self) -> int:
        return self._core.n_vars

    @property
    def order(self) -> int:
        return self._core.order

    @property
    def value(self) -> AnyArray:
        """A copy of the values."""
        return plain(self._core.detached(), self._like)

    @property
    def coef(self) -> AnyArray:
        """``shape + (K,)``. Repeats add up, and only `simplify` fixes the layout."""
        rows = self._result(self._core.coef)
        return rows.reshape((*self.shape, rows.shape[1]))

    @property
    def index(self) -> AnyArray:
        """The unknown of each coefficient."""
        rows = self._result(self._core.index)
        return rows.reshape((*self.shape, rows.shape[1]))

    def simplify(
        self,
        *,
        atol: float | bool | None = None,
        rtol: float | bool | None = None,
        drop_zeros: bool = True,
        width: int | None = None,
    ) -> Dual:
        """A new array whose rows are sorted and merged, as by `headrace.ad.simplify`."""
        return Dual(self._core.simplify(_options.simplify_options(atol, rtol, drop_zeros, width)), self._like)

    def to_csr(self) -> Any:
        """The Jacobian, ``(size, n_vars)``, without exact zeros: a SciPy array for NumPy's users, and else a `Csr`."""
        return _csr.sparse(_plain.results(self._like, self._core.to_csr), self.n_vars)

    def to_dense(self) -> AnyArray:
        """The Jacobian, ``(size, n_vars)``."""
        return self._result(self._core.to_dense)

    def triplets(self) -> tuple[AnyArray, AnyArray, AnyArray]:
        """The Jacobian's entries, with their rows and columns."""
        data, row, col = _plain.results(self._like, self._core.triplets)
        return data, row, col

    def jvp(self, h: AnyArray) -> AnyArray:
        """J h, shaped as this array, for h of shape ``(n_vars,)``."""
        given = _plain.lent(_arrays.floats("h", h))
        return self._result(lambda context: self._core.jvp(given, context))

    def vjp(self, w: AnyArray) -> AnyArray:
        """J' w, of shape ``(n_vars,)``, for w shaped as this array."""
        given = _plain.lent(_arrays.floats("w", w))
        return self._result(lambda context: self._core.vjp(given, context))

    def is_elliptic(self, atol: float = 0.0) -> bool:
        """Whether no row of J sums to less than ``-atol``, and no entry off its diagonal is above ``atol``.

        A sum may miss by its own rounding.
        """
        return self._core.is_elliptic(_values.number("atol", atol))

    def solve(self, *, solver: str = "auto") -> AnyArray:
        """The d, shaped as this array, with J d = -value. A singular J raises LinAlgError."""
        return self._result(lambda context: self._core.solve(_options.solver(solver), context))

    def gradient(self) -> AnyArray:
        """Of the sum of all elements, ``(n_vars,)``."""
        return self._result(self._core.gradient)

    def hessian(self) -> Any:
        """Of the sum of all elements, as `to_csr` gives the Jacobian. The variables need ``order=2``."""
        return _csr.sparse(_plain.results(self._like, self._core.hessian), self.n_vars)

    def solve_stationary(self) -> AnyArray:
        """-inverse(H) g: the step to the stationary point of the quadratic model."""
        return self._result(self._core.solve_stationary)

    def solve_weak_form(self) -> AnyArray:
        """For a form in (u, v) of n unknowns each that is linear in v: the d with ``H[n:, :n] d = -g[n:]``."""
        return self._result(self._core.solve_weak_form)

    def astype(self, dtype: Any) -> Dual:
        """As float32 or float64."""
        name = _values.choice("dtype", np.dtype(dtype).name, ("float32", "float64"))
        return Dual(self._core.astype(name), self._like)

    def copy(self) -> Dual:
        """An array that assignments to this one do not reach. It costs nothing."""
        return Dual(self._core, self._like)

    def reshape(self, *shape: Any) -> Dual:
        """As `numpy.reshape`."""
        return Dual(
            _core.ad_reshape(self._core, _subscripts.wholes("shape", shape[0] if len(shape) == 1 else shape)),
            self._like,
        )

    def transpose(self, *axes: Any) -> Dual:
        """As `numpy.transpose`."""
        order = _subscripts.some_axes(axes[0] if len(axes) == 1 else axes or None)
        return Dual(_core.ad_transpose(self._core, order), self._like)

    @property
    def T(self) -> Dual:
        return self.transpose()

    sum, mean, prod, min, max, cumsum = map(_method, (np.sum, np.mean, np.prod, np.min, np.max, np.cumsum))
    argmin, argmax, argsort, clip, dot = map(_method, (np.argmin, np.argmax, np.argsort, np.clip, np.dot))
    ravel, flatten, squeeze, swapaxes, take = map(_method, (np.ravel, np.ravel, np.squeeze, np.swapaxes, np.take))

    __add__, __radd__, __iadd__ = _operators(_core.ad_add)
    __sub__, __rsub__, __isub__ = _operators(_core.ad_subtract)
    __mul__, __rmul__, __imul__ = _operators(_core.ad_multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(_core.ad_divide)
    __pow__, __rpow__, __ipow__ = _operators(_core.ad_power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(_core.ad_matmul)
    __pos__ = __copy__ = copy

    def __deepcopy__(self, memo: object) -> Dual:
        return self.copy()

    def __neg__(self) -> Dual:
        return applied(_core.ad_negative, self)

    def __abs__(self) -> Dual:
        return applied(_core.ad_absolute, self)

    def __lt__(self, other: Any) -> AnyArray:
        return compared(_core.ad_less, self, other)

    def __le__(self, other: Any) -> AnyArray:
        return compared(_core.ad_less_equal, self, other)

    def __gt__(self, other: Any) -> AnyArray:
        return compared(_core.ad_less, other, self)

    def __ge__(self, other: Any) -> AnyArray:
        return compared(_core.ad_less_equal, other, self)

    def __eq__(self, other: Any) -> AnyArray:
        return NotImplemented if other is None else compared(_core.ad_equal, self, other)

    def __ne__(self, other: Any) -> AnyArray:
        return NotImplemented if other is None else compared(_core.ad_not_equal, self, other)

    def __getitem__(self, keys: Any) -> Dual:
        return Dual(self._core.get(_subscripts.subscripts(keys)), self._like)

    def __setitem__(self, keys: Any, values: Any) -> None:
        self._core = self._core.with_set(_subscripts.subscripts(keys), core_of(values, "the value"))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Dual]:
        source = self.copy()
        return (source[k] for k in range(len(self)))

    def __repr__(self) -> str:
        values = (
            repr(self.value)
            if self._core.is_recorded
            else np.array2string(to_numpy(self.value), separator=", ", prefix="Dual(")
        )
        return f"Dual({values}, n_vars={self.n_vars}, order={self.order})"

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError(
            "this would drop the derivatives of an hr.ad array. Use .value for its values, np.stack for a list, "
            "np.zeros_like(u) for an array to assign into, or hr.ad.matmul(A, u) for a sparse product."
        )

    __array__ = __float__ = __int__ = __complex__ = __bool__ = _refuse

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        function = self._ufuncs.get((ufunc.__name__, method))
        name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        if function is None:
            raise TypeError(f"hr.ad has no derivative for {name}. Use .value for plain values, or hr.ad.compose.")
        if out is not None and not isinstance(out[0], Dual):
            self._refuse()
        if options and method == "__call__":
            raise TypeError(f"{name} on an hr.ad array takes no {next(iter(options))}=.")
        if not any(isinstance(operand, Dual) for operand in inputs):
            result = getattr(ufunc, method)(*inputs, **options)
        else:
            result = function(*inputs, **options)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, func: Callable[..., Any], types: object, args: Any, kwargs: Any) -> Any:
        if (function := self._functions.get(func)) is None:
            raise TypeError(f"hr.ad has no derivative for numpy.{func.__name__}. Use .value for plain values.")
        return function(*args, **kwargs)
