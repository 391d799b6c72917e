"""Plain arrays and numbers inside a recording: arguments, masks, and the values of the unknowns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NoReturn

import numpy as np

from headrace import _arrays, _core
from headrace._arrays import AnyArray
from headrace.ad import _dual

Kind = Literal["number", "flag", "array", "mask"]
"""A Python float or bool, or an array of either."""

UNKNOWNS = frozenset({-1})
"""Among the sources of a traced array, whose others are the numbers of arguments."""


class NeedsValues(TypeError):
    """What was done to a traced array cannot be recorded."""

    def __init__(self, message: str, sources: frozenset[int], is_branch: bool) -> None:
        super().__init__(message)
        self.sources = sources
        self.is_branch = is_branch and sources >= UNKNOWNS


_refusals: ContextVar[list[NeedsValues]] = ContextVar("refusals")


@contextmanager
def recording() -> Iterator[None]:
    """Raises the first refusal within it, even one that was caught: the scheme went on as it would not have."""
    refusals: list[NeedsValues] = []
    token = _refusals.set(refusals)
    try:
        yield
    except Exception:
        if not refusals:
            raise
    finally:
        _refusals.reset(token)
    if refusals:
        raise refusals[0]


def _flat(values: Any) -> list[Any]:
    return [leaf for value in values for leaf in (_flat(value) if isinstance(value, tuple | list) else (value,))]


def _is_mask(value: Any) -> bool:
    if isinstance(value, Traced):
        return value._kind in ("mask", "flag")
    return isinstance(value, bool) or (hasattr(value, "dtype") and _arrays.dtype_name(value) == "bool")


def _is_number(value: Any) -> bool:
    return value._kind in ("number", "flag") if isinstance(value, Traced) else type(value) in (float, int, bool)


def _sets_type(value: Any) -> bool:
    return not _is_number(value) and hasattr(value, "dtype") and "float" in _arrays.dtype_name(value)


_LOGIC: dict[str, Any] = {
    name: function
    for names, function in {
        "bitwise_and logical_and multiply minimum": _core.ad_both,
        "bitwise_or logical_or add maximum": _core.ad_either,
        "bitwise_xor logical_xor not_equal": _core.ad_not_equal,
        "equal": _core.ad_equal,
        "invert logical_not": lambda mask: _core.ad_equal(mask, _core.Dual(0.0)),
    }.items()
    for name in names.split()
}
_REARRANGEMENTS = {np.reshape, np.ravel, np.transpose, np.moveaxis, np.swapaxes, np.squeeze, np.expand_dims, np.flip}
_REARRANGEMENTS |= {np.roll, np.broadcast_to, np.copy, np.shape, np.ndim, np.size}


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def operate(self: Traced, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if any(isinstance(other, _dual.Dual) for other in others):
            return NotImplemented
        return self._ufunc(name, operands, is_operator=True)

    return operate


def _operators(name: str) -> tuple[Callable[..., Any], ...]:
    def in_place(self: Traced, other: Any) -> Any:
        return NotImplemented if _is_number(self) else self.refuse("a change in place")

    return _operator(name), _operator(name, reflected=True), in_place


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *arguments, **options: function(self, *arguments, **options)


class Traced:
    """It records what `Dual` can, by NumPy's rules for plain arrays, and raises `NeedsValues` at anything else."""

    __slots__ = ("_core", "_kind", "_like", "_sources")

    def __init__(self, core: _core.Dual, like: AnyArray, kind: Kind, sources: frozenset[int]) -> None:
        self._core, self._like, self._kind, self._sources = core, like, kind, sources

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that a scheme that asks goes the way that it would with values."""
        if _is_number(self):
            return float if self._kind == "number" else bool
        return type(self) if self._like is not None else np.ndarray if self._core.shape else self.dtype.type

    def refuse(self, what: str, *others: Any, is_branch: bool = False) -> NoReturn:
        sources = self._sources_with(others)
        whose = "values of the unknowns" if sources >= UNKNOWNS else "an argument"
        advice = "; choose by np.where, np.maximum or np.minimum" if is_branch else ""
        refusal = NeedsValues(f"{what} on {whose} cannot be recorded{advice}.", sources, is_branch)
        _refusals.get([]).append(refusal)
        raise refusal

    def _sources_with(self, others: Any) -> frozenset[int]:
        return self._sources.union(*(other._sources for other in _flat(others) if isinstance(other, Traced)))

    def _wrapped(self, result: Any, kind: Kind, operands: Any = ()) -> Any:
        if isinstance(result, Traced):
            return traced(
                result._core, self._like, "flag" if kind == "number" else result._kind, self._sources_with(operands)
            )
        if not isinstance(result, _dual.Dual):
            return result
        if not result._core.is_recorded:
            return result.value
        return traced(result._core, self._like, kind, self._sources_with(operands))

    def _as_dual(self, value: Any, widens: bool = False) -> _dual.Dual:
        core = _dual.core_of(value)
        return _dual.Dual(core.astype("float64") if widens else core, self._like)

    def through(self, function: Callable[[_core.Dual], _core.Dual]) -> Any:
        """A function of the core, of this array as floats."""
        return self._wrapped(
            _dual.Dual(function(self._as_dual(self, self._kind != "array")._core), self._like), "array"
        )

    def _ufunc(self, name: str, operands: tuple[Any, ...], is_operator: bool = False) -> Any:
        stays_number = is_operator and all(map(_is_number, operands))
        if all(map(_is_mask, operands)) and not stays_number:
            if name not in _LOGIC:
                self.refuse(f"{name} of masks", *operands)
            return traced(_LOGIC[name](*map(_dual.core_of, operands)), self._like, "mask", self._sources_with(operands))
        function = _dual.Dual._ufuncs.get((name, "__call__")) or self.refuse(name, *operands)
        widens = not stays_number and not any(map(_sets_type, operands))
        result = function(*(self._as_dual(operand, widens) for operand in operands))
        return self._wrapped(result, "number" if stays_number else "array", operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(operand, _dual.Dual) for operand in inputs):
            return NotImplemented
        if method != "__call__" or options:
            self.refuse(f"{ufunc.__name__} with options", *inputs)
        return self._ufunc(ufunc.__name__, inputs)

    def __array_function__(self, func: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        if _dual.Dual in types:
            return NotImplemented
        given = _flat([args, list(kwargs.values())])
        if func is np.where and len(args) == 3:
            if _is_mask(args[1]) and _is_mask(args[2]):
                self.refuse("where among masks", given)
            widens = not any(map(_sets_type, args[1:]))
            return self._wrapped(np.where(args[0], *(self._as_dual(x, widens) for x in args[1:])), "array", given)
        has_mask = any(isinstance(value, Traced) and _is_mask(value) for value in given)
        if has_mask and func in (np.any, np.all):
            func = np.max if func is np.any else np.min
        elif func not in _dual.Dual._functions or (has_mask and func not in _REARRANGEMENTS):
            self.refuse(f"numpy.{func.__name__}", given)
        elif (
            any(isinstance(value, Traced) for value in _flat([args[1:], list(kwargs.values())])) and func is not np.clip
        ):
            self.refuse(f"an option of numpy.{func.__name__}", given)

        def converted(value: Any) -> Any:
            return self._as_dual(value, _is_number(value)) if isinstance(value, Traced) else value

        first = [converted(part) for part in args[0]] if isinstance(args[0], tuple | list) else converted(args[0])
        first = first if func is not np.clip else self._as_dual(first, not any(map(_sets_type, given)))
        return self._wrapped(
            _dual.Dual._functions[func](first, *args[1:], **kwargs), "mask" if has_mask else "array", given
        )

    def __repr__(self) -> str:
        return f"<recorded {self._kind} of shape {tuple(self._core.shape)}>"

    def _branch(self) -> NoReturn:
        self.refuse("a Python branch", is_branch=True)

    def _read(self, *arguments: object, **options: object) -> NoReturn:
        self.refuse("code outside hr.ad")

    __bool__ = _branch
    __array__ = __float__ = __int__ = __index__ = __complex__ = __hash__ = _read

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self.refuse(f".{name}")

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __neg__, __pos__, __abs__, __invert__ = map(_operator, ("negative", "positive", "absolute", "invert"))
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("less", "less_equal", "greater", "greater_equal"))
    __eq__, __ne__ = map(_operator, ("equal", "not_equal"))


class _TracedArray(Traced):
    """What a number lacks, so that a scheme can tell the two apart."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._core.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._as_dual(self).size

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool if self._kind == "mask" else self._core.dtype)

    @property
    def T(self) -> Any:
        return np.transpose(self)

    def astype(self, dtype: Any) -> Any:
        if np.dtype(dtype).name not in ("float32", "float64"):
            self.refuse(f"a conversion to {np.dtype(dtype).name}")
        return self._wrapped(self._as_dual(self).astype(dtype), "array")

    def reshape(self, *shape: Any) -> Any:
        return self._wrapped(self._as_dual(self).reshape(*shape), self._kind)

    def __getitem__(self, keys: Any) -> Any:
        return self._wrapped(self._as_dual(self)[keys], self._kind)

    def __len__(self) -> int:
        return len(self._as_dual(self))

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    __setitem__ = __dlpack__ = Traced._read
    sum, mean, prod, min, max, any, all = map(_method, (np.sum, np.mean, np.prod, np.min, np.max, np.any, np.all))
    ravel, flatten, squeeze, clip, copy = map(_method, (np.ravel, np.ravel, np.squeeze, np.clip, np.copy))


def traced(core: _core.Dual, like: AnyArray, kind: Kind, sources: frozenset[int] = UNKNOWNS) -> Traced:
    return (Traced if kind in ("number", "flag") else _TracedArray)(core, like, kind, sources)
