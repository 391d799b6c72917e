"""Velocity fields between their nodes, with no divergence."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace.operators._queries import warn_if_sensitive


def _periods(period: object) -> list[float | None]:
    if period is None:
        return []
    if not isinstance(period, Sequence | np.ndarray) or isinstance(period, str) or np.ndim(period) != 1:
        raise ValueError(f"period is {period!r}; it must have a length, or None, for each axis.")
    return [_values.optional_number(f"period[{axis}]", length) for axis, length in enumerate(period)]


class Reconstruction:
    """The weights that take values at the nodes to some points. Made by `DivergenceFree.at`.

    The result is divergence-free within each stencil. It jumps, by the size of its error, where the stencil changes.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> nodes = np.random.default_rng(0).uniform(size=(100, 2))
    >>> field = hr.operators.DivergenceFree(nodes).at([[0.5, 0.25]])
    >>> field.jacobian(nodes * [1, -1]).round(9) + 0
    array([[[ 1.,  0.],
            [ 0., -1.]]])
    """

    def __init__(self, core: _core.Reconstruction, device: DeviceLike, memory: MemoryLike) -> None:
        self._core, self._device, self._memory = core, device, memory

    def _apply(self, values: AnyArray, time: float | None, *, jacobian: bool) -> AnyArray:
        try:
            array = _arrays.floats("values", values)
            call = Call(values, [_arrays.contiguous(array)], self._device, self._memory)
            time = _values.optional_number("time", time)
        except ValueError as error:
            raise named("Reconstruction.jacobian" if jacobian else "Reconstruction", error) from None
        self._core.apply(call.arguments[0], time, jacobian, call.context)
        return call.result

    def __call__(self, values: AnyArray, *, time: float | None = None) -> AnyArray:
        """Take (..., nodes, d) to (..., points, d), in float64.

        With the field's `times`, both have an axis of snapshots before the last; `time` interpolates along it.
        """
        return self._apply(values, time, jacobian=False)

    def jacobian(self, values: AnyArray, *, time: float | None = None) -> AnyArray:
        """The same with one more axis: ``[..., i, k]`` is the derivative of component i along axis k."""
        return self._apply(values, time, jacobian=True)

    @functools.cached_property
    def indices(self) -> NDArray[np.int64]:
        """(points, stencil size): each point's nodes, nearest first."""
        return _arrays.read_only(self._core.indices().view(np.int64))

    @functools.cached_property
    def rank(self) -> NDArray[np.int64]:
        """(points,): how many of the `n_polynomials` each stencil can tell apart. Grids lose some."""
        return _arrays.read_only(self._core.rank(Call(None, [], self._device, self._memory).context).view(np.int64))

    @property
    def sensitive(self) -> NDArray[np.int64]:
        """The points at which a weight is above 100, and so magnifies the values' errors. `at` warns of them."""
        return np.array(self._core.sensitive, np.int64)

    @property
    def n_polynomials(self) -> int:
        """The dimension of the divergence-free polynomials of the field's degree."""
        return self._core.n_polynomials

    @property
    def n_rank_deficient(self) -> int:
        """How many points' stencils lost polynomials. A larger `stencil_size` restores them."""
        return int((self.rank < self.n_polynomials).sum())

    def __repr__(self) -> str:
        return f"Reconstruction({len(self.indices):,} points, stencils of {self.indices.shape[1]} nodes)"


class DivergenceFree:
    """Local interpolation of velocities in 2D or 3D, by a divergence-free kernel and polynomials.

    Parameters
    ----------
    nodes
        (m, 2) or (m, 3). Nodes that coincide count once.
    degree
        Of the polynomials that are reproduced, from 1 to 7.
    stencil_size
        Default: 21 nodes in 2D and 59 in 3D at degree 4. All m give the global interpolant.
    kernel
        "phs" is polyharmonic; "multiscale" is for turbulence.
    period
        A length, or None, for each axis. It is never guessed.
    center
        "nearest" gives a point the stencil of its nearest node, so that m factorisations serve any number of points.
    times
        Of the snapshots, if values are (..., m, T, d).
    time_interpolation
        Default: "polynomial" through up to four snapshots, and the natural cubic "spline" through more.
    device, memory
        As in `headrace.config`.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> x, y = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 2000))
    >>> velocity = np.stack([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)], axis=1)
    >>> field = hr.operators.DivergenceFree(np.stack([x, y], axis=1), period=(2 * np.pi, 2 * np.pi))
    >>> field.at([[np.pi / 3, np.pi / 3]])(velocity).round(3)
    array([[ 0.433, -0.433]])
    """

    def __init__(
        self,
        nodes: AnyArray,
        *,
        degree: int = 4,
        stencil_size: int | None = None,
        kernel: Literal["phs", "multiscale"] = "phs",
        period: Sequence[float | None] | None = None,
        center: Literal["point", "nearest"] = "point",
        times: AnyArray = None,
        time_interpolation: Literal["polynomial", "spline"] | None = None,
        device: DeviceLike = None,
        memory: MemoryLike = None,
    ) -> None:
        try:
            snapshots = [] if times is None else _values.numbers("times", times, or_one=True)
            if times is not None and not snapshots:
                raise ValueError("times is empty; give the time of each snapshot, or leave it out.")
            between = time_interpolation
            options = _core.FieldOptions(
                _values.integer("degree", degree),
                _values.optional_integer("stencil_size", stencil_size),
                _values.member("kernel", kernel, _core.FieldKernel),
                _periods(period),
                _values.member("center", center, _core.Center),
                snapshots,
                None if between is None else _values.member("time_interpolation", between, _core.TimeInterpolation),
            )
            call = Call(nodes, [_arrays.floats("nodes", nodes)], device, memory)
        except ValueError as error:
            raise named("DivergenceFree", error) from None
        self._core = _core.DivergenceFree.make(call.arguments[0], options, call.context)
        self.device, self.memory = device, memory

    @classmethod
    def _from_core(cls, core: _core.DivergenceFree, device: DeviceLike, memory: MemoryLike) -> Self:
        field = cls.__new__(cls)
        field._core, field.device, field.memory = core, device, memory
        return field

    def at(self, points: AnyArray, *, indices: AnyArray = None) -> Reconstruction:
        """Find the weights for (points, d). `indices`, (points, n), gives your own stencils, as beside a thin wall."""
        try:
            stencils = None if indices is None else np.ascontiguousarray(_values.integers("indices", indices), np.int64)
            call = Call(points, [_arrays.floats("points", points), stencils], self.device, self.memory)
        except ValueError as error:
            raise named("DivergenceFree.at", error) from None
        core = self._core.at(call.arguments[0], call.arguments[1], call.context)
        warn_if_sensitive("DivergenceFree.at", core.sensitive)
        return Reconstruction(core, self.device, self.memory)

    def time_weights(self, time: float) -> NDArray[np.float64]:
        """Each snapshot's share in the field at a time from the first to the last."""
        try:
            time = _values.number("time", time)
        except ValueError as error:
            raise named("DivergenceFree.time_weights", error) from None
        return np.array(self._core.time_weights(time))

    @property
    def nodes(self) -> NDArray[np.floating]:
        return _arrays.read_only(self._core.nodes())

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that make this field from its nodes."""
        own = self._core.options
        return {
            "degree": own.degree,
            "stencil_size": own.stencil_size,
            "kernel": own.kernel.name,
            "period": tuple(own.period) or None,
            "center": own.center.name,
            "times": own.times or None,
            "time_interpolation": None if own.time_interpolation is None else own.time_interpolation.name,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self.options, device=self.device, memory=self.memory), (self.nodes,)

    def __repr__(self) -> str:
        count, dims = self.nodes.shape
        return f"DivergenceFree({count:,} nodes in {dims}D, degree={self.options['degree']})"
