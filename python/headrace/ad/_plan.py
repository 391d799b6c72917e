"""Schemes that are recorded once, and then run as fused passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace import _arrays, _config, _core
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike
from headrace._errors import naming
from headrace._memory import recycled
from headrace.ad import _arguments, _plain, _traced
from headrace.ad._dual import Dual, core_of
from headrace.ad._functions import variables
from headrace.ad._shortcut import shortcut

_MOST_TRACED = 256


@dataclass
class _Version:
    """A recording, and the arguments that it holds for."""

    structure: list[Any]
    traced: dict[int, str]  # The type of each leaf that it follows.
    marks: list[Any] = field(default_factory=list)
    kept: dict[int, Any] = field(default_factory=dict)  # The others.
    read: list[tuple[int, int]] = field(default_factory=list)  # Those that a result depends on, after their places.
    core: _core.Plan | None = None  # None if the scheme is called afresh each time.
    why_not_fused: str | None = None
    gives_tuple: bool = False
    pattern: dict[str, AnyArray] = field(default_factory=dict)
    shortcut: _core.Shortcut | None = None

    def holds_for(self, leaves: list[Any], structure: list[Any]) -> bool:
        if structure != self.structure or [_arguments.mark(leaves[k]) for k in self.traced] != self.marks:
            return False
        for k, kept in self.kept.items():
            if kept is not leaves[k] and not _arguments.is_unchanged(kept, leaves[k]):
                return False
        return True


def _parts(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _shapes(values: list[Any]) -> dict[int, tuple[int, ...]]:
    return {k: tuple(value.shape) for k, value in enumerate(values) if _arguments.is_array(value)}


class Plan:
    """What `compile` gives. ``plan(u, *args)`` is the scheme's value, and the entries of its Jacobian, as new arrays.

    Attributes
    ----------
    shape : tuple of int
        The Jacobian's: the equations, and the unknowns.
    indptr, indices
        Its compressed rows, with sorted and unique columns. They are the union over all branches, and zeros stay
        stored. Where stencils move with the data, they describe the latest call.
    fused : bool
        Whether it runs as fused passes. Otherwise it works operation by operation.
    why_not_fused : str or None

    Examples
    --------
    >>> import numpy as np
    >>> import headrace as hr
    >>> hr.ad.compile(lambda u: u - u.sum(), np.zeros(100))
    Plan(shape=(100, 100), why_not_fused='it has a long sum, a sparse product or a scatter_add')
    """

    def __init__(self, F: Callable[..., Any], u0: AnyArray, args: tuple[Any, ...], device: DeviceLike) -> None:
        if not callable(F):
            raise TypeError(f"ad.compile: F is {type(F).__name__}; it must be callable.")
        self._function, self._has_tuple = F, isinstance(u0, tuple)
        given = list(u0) if self._has_tuple else [u0]
        if not given:
            raise ValueError("ad.compile: u0 is an empty tuple.")
        with naming("ad.compile"):
            u = [_arrays.floats("u0", part) for part in given]
        self._like, self._count = _plain.stand_in(given[0]), len(args)
        self._device = variables(*(part.reshape(-1)[:0] for part in u), device=device)[0].device
        self._types = [(tuple(part.shape), _arguments.traced_type(part)) for part in u]
        leaves: list[Any] = []
        self._structure: list[Any] = []
        _arguments.flatten(args, leaves, self._structure)
        self._shapes = _shapes(leaves)
        self._version = self._record(u, args, leaves, self._structure)
        if self._version.core is None:
            self._afresh(self._version, given, args)
        else:
            self.shape: tuple[int, int] = self._version.core.shape

    @property
    def fused(self) -> bool:
        return self.why_not_fused is None

    @property
    def why_not_fused(self) -> str | None:
        return self._version.why_not_fused

    @property
    def indptr(self) -> AnyArray:
        return self._pattern("indptr")

    @property
    def indices(self) -> AnyArray:
        return self._pattern("indices")

    def __repr__(self) -> str:
        return f"Plan(shape={self.shape}, {'fused=True' if self.fused else f'why_not_fused={self.why_not_fused!r}'})"

    def __call__(self, u: AnyArray, *args: Any) -> tuple[Any, AnyArray]:
        version = self._version
        results = version.shortcut((u, args), _config.current().threads) if version.shortcut else None
        if results is None:
            return self._checked(u, args)
        return tuple(results[:-1]) if version.gives_tuple else results[0], results[-1]

    def _checked(self, u: AnyArray, args: tuple[Any, ...]) -> tuple[Any, AnyArray]:
        given = list(u) if self._has_tuple and isinstance(u, tuple | list) else [u]
        if len(given) != len(self._types) or len(args) != self._count:
            raise TypeError(
                f"the plan takes {len(self._types)} arrays of unknowns and {self._count} arguments, "
                f"but was given {len(given)} and {len(args)}."
            )
        arrays = [_arrays.floats("u", part) for part in given]
        leaves: list[Any] = []
        structure: list[Any] = []
        _arguments.flatten(args, leaves, structure)
        version = self._version
        if version.core is None or not version.holds_for(leaves, structure):
            self._require_shapes(arrays, leaves, structure)
            if version.core is not None:
                version = self._record(arrays, args, leaves, structure)
            if version.core is None:
                return self._afresh(version, given, args)
            self._version, self.shape = version, version.core.shape

        call, inputs = self._inputs(given[0], arrays, version, leaves)
        version.core(call.arguments[: len(arrays)], inputs, call.context)
        if not version.core.is_fixed:
            version.pattern.clear()
        elif version.shortcut is None and all(kept is leaves[k] for k, kept in version.kept.items()):
            is_read = dict.fromkeys(version.traced, False) | {k: True for _, k in version.read}
            version.shortcut = shortcut(version.core, (u, args), given, leaves, is_read, call.raw_results)
        *values, data = map(call.for_caller, call.raw_results)
        return tuple(values) if version.gives_tuple else values[0], data

    def _pattern(self, name: str) -> AnyArray:
        version = self._version
        if name not in version.pattern:
            version.pattern[name] = _plain.results(self._like, getattr(version.core, name))[0]
        return version.pattern[name]

    def _require_shapes(self, u: list[AnyArray], leaves: list[Any], structure: list[Any]) -> None:
        for part, (shape, dtype) in zip(u, self._types, strict=True):
            if (own := (tuple(part.shape), _arguments.traced_type(part))) != (shape, dtype):
                raise ValueError(f"u is {own[1]} of shape {own[0]}, but the plan is for {dtype} of shape {shape}.")
        for k, shape in self._shapes.items() if structure == self._structure else ():
            if (found := tuple(np.shape(leaves[k]))) != shape:
                raise ValueError(f"an argument has shape {found}, but the plan is for {shape}; compile another.")

    def _inputs(
        self, like: AnyArray, u: list[AnyArray], version: _Version, leaves: list[Any]
    ) -> tuple[Call, list[Any]]:
        arrays = list(u)
        inputs: list[Any] = [0.0] * len(version.traced)
        places = []
        for place, k in version.read:
            if version.traced[k] == "number":
                inputs[place] = float(leaves[k])
            else:
                places.append(place)
                arrays.append(_arrays.floats("an argument", leaves[k]))
        call = Call(like, arrays, None if version.core else self._device, None, recycled)
        for place, exported in zip(places, call.arguments[len(u) :], strict=True):
            inputs[place] = exported
        return call, inputs

    def _record(self, u: list[AnyArray], args: tuple[Any, ...], leaves: list[Any], structure: list[Any]) -> _Version:
        """An argument whose values the scheme turns out to need is kept, and the recording starts again."""
        traced = {k: kind for k, leaf in enumerate(leaves) if (kind := _arguments.traced_type(leaf))}
        follows = len(traced) <= _MOST_TRACED and not _arguments.holds_function(args, leaves)
        version = _Version(structure, traced if follows else {})
        if strange := [leaf for leaf in leaves if not _arguments.is_watchable(leaf)]:
            version.why_not_fused = f"changes to an argument of type {type(strange[0]).__name__} cannot be seen"
        while version.core is None and version.why_not_fused is None:
            version.read = list(enumerate(version.traced))
            try:
                version.core = self._compiled(u, args, version, leaves)
                version.why_not_fused = version.core.why_not_fused
                version.marks = [_arguments.mark(leaves[k]) for k in version.traced]
                version.read = [(place, k) for place, k in version.read if version.core.reads(place)]
                version.kept = {
                    k: _arguments.snapshot(leaf) for k, leaf in enumerate(leaves) if k not in version.traced
                }
            except Exception as error:  # An error of the scheme's own comes again when it is called with values.
                if isinstance(error, _traced.NeedsValues) and error.is_branch:
                    raise TypeError(f"ad.compile: {error}") from error
                numbers = {k for k, kind in version.traced.items() if kind == "number"}
                needed = error.sources if isinstance(error, _traced.NeedsValues) else numbers or set(version.traced)
                if not needed or not needed <= set(version.traced):
                    version.why_not_fused = str(error).removesuffix(".")
                version.traced = {k: kind for k, kind in version.traced.items() if k not in needed}
        return version

    def _compiled(self, u: list[AnyArray], args: tuple[Any, ...], version: _Version, leaves: list[Any]) -> _core.Plan:
        def scheme(unknowns: Sequence[_core.Dual], inputs: Sequence[_core.Dual]) -> list[_core.Dual]:
            stand_ins = list(leaves)
            for (k, kind), core in zip(version.traced.items(), inputs, strict=True):
                stand_ins[k] = _traced.traced(
                    core, self._like, "number" if kind == "number" else "array", frozenset({k})
                )
            with _traced.recording():
                result = self._apply(
                    [Dual(core, self._like) for core in unknowns], _arguments.rebuilt(args, iter(stand_ins))
                )
            version.gives_tuple = isinstance(result, tuple | list)
            return [core_of(part, "the function's result") for part in _parts(result)]

        call, inputs = self._inputs(self._like, u, version, leaves)
        return _core.ad_compile(scheme, call.arguments[: len(u)], inputs, call.context)

    def _apply(self, u: list[Dual], args: tuple[Any, ...]) -> Any:
        return self._function(tuple(u) if self._has_tuple else u[0], *args)

    def _afresh(self, version: _Version, given: list[AnyArray], args: tuple[Any, ...]) -> tuple[Any, AnyArray]:
        u = list(variables(*given, device=self._device))
        result = self._apply(u, args)
        if not any(isinstance(part, Dual) for part in _parts(result)):
            raise ValueError(
                "ad.compile: F gave no array with derivatives; compute it from its argument, not from .value."
            )
        parts = [Dual(core_of(part, "the function's result"), u[0]._like) for part in _parts(result)]
        whole: Any = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=None)
        data, indices, indptr = _plain.results(whole._like, whole._core.to_csr)
        version.pattern = {"indptr": indptr, "indices": indices}
        self._version, self.shape = version, (whole.size, whole.n_vars)
        values = [part.astype(whole.dtype).value for part in parts]
        return tuple(values) if isinstance(result, tuple | list) else values[0], data


def compile(F: Callable[..., Any], u0: AnyArray, *args: Any, device: DeviceLike = None) -> Plan:
    """Record ``F(u, *args)``, and fuse it into passes that write its value and its Jacobian.

    Parameters
    ----------
    F
        Array code, as for `newton`. The constants that it uses are copied. A Python branch or a boolean index on values
        of the unknowns raises TypeError.
    u0
        An array, or a tuple of them, with the shape and type of every later u.
    args
        They may change from call to call, but for their shapes. Floats and arrays of them cost nothing to change, in
        tuples, lists, dicts and dataclasses too. A change to any other makes a new recording.
    device
        Where the plan runs. Default: where u0 lies.

    Examples
    --------
    >>> import numpy as np
    >>> import headrace as hr
    >>> plan = hr.ad.compile(lambda u, c: np.maximum(u[1:], c * u[:-1]), np.zeros(3), 1.0)
    >>> plan(np.array([1.0, 3.0, 4.0]), 2.0)
    (array([3., 6.]), array([0., 1., 2., 0.]))
    >>> plan.indptr, plan.indices
    (array([0, 2, 4], dtype=int32), array([0, 1, 1, 2], dtype=int32))
    """
    return Plan(F, u0, args, device)
