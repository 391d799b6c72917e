"""Free transport of moments on a uniform grid."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace._call import Call
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace._ranks import Comm, ranks_of
from headrace.moments._arguments import scheme_number
from headrace.moments._results import Flow

Boundary: TypeAlias = str | tuple[AnyArray, AnyArray]

TOLERATED_CLIPPING = 1e-6
_TOLERATED_INFLATION = 10


class ClippingWarning(UserWarning):
    """A step was so long that nodes would have crossed more than 0.9 of a cell, and they were held back."""


def _outside(end: object) -> list[float]:
    """The moments beyond one end of an axis; none for an outflow."""
    if isinstance(end, str):
        if end != "outflow":
            raise ValueError(
                f"boundary has the end {end!r:.40}; a tuple has the two ends of one axis, each 'outflow' or an inflow "
                "state. Give a list for several axes."
            )
        return []
    if state := _values.numbers("boundary's inflow state", end, or_one=True):
        return state
    raise ValueError("boundary has an empty inflow state.")


def _ends(boundary: object) -> tuple[list[float], list[float]] | None:
    if isinstance(boundary, tuple) and len(boundary) == 2:
        return _outside(boundary[0]), _outside(boundary[1])
    if not isinstance(boundary, str) or boundary not in ("periodic", "outflow"):
        raise ValueError(
            f"boundary is {boundary!r:.80}; it must be 'periodic', 'outflow', a tuple (left, right) of 'outflow' or "
            "an inflow state, or a list of these with one for each axis."
        )
    return None if boundary == "periodic" else ([], [])


def _grid(dx: object, boundary: object, max_skewness: object, min_mass: object, errors: object) -> _core.GridOptions:
    ends: Any = [_ends(one) for one in (boundary if isinstance(boundary, list) else [boundary])]
    limits = _values.number("max_skewness", max_skewness), _values.optional_number("min_mass", min_mass)
    return _core.GridOptions(_values.numbers("dx", dx, or_one=True), ends, *limits, _values.raises(errors))


def flow_rhs(
    m: AnyArray,
    *,
    dx: float | Sequence[float],
    boundary: Boundary | list[Boundary] = "periodic",
    max_skewness: float = math.inf,
    min_mass: float | None = None,
    errors: str = "raise",
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> AnyArray:
    """Return dm/dt under first-order kinetic upwinding, summed over the axes. The arguments are those of `flow`.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.moments.flow_rhs([[1, 0, 0], [2, 0, 0], [4, 0, 0]], dx=1)[0]
    array([-2.,  2.,  0.])
    """
    try:
        array, grid = _arrays.floats("m", m), _grid(dx, boundary, max_skewness, min_mass, errors)
        call = Call(m, [array], device, memory)
    except ValueError as error:
        raise named("moments.flow_rhs", error) from None
    _core.flow_rhs(call.arguments[0], grid, call.context)
    return call.result


def flow(
    m: AnyArray,
    *,
    dx: float | Sequence[float],
    times: AnyArray,
    dt: float | None = None,
    cfl: float = 0.4,
    scheme: str = "ssprk2",
    speed_limit: float = math.inf,
    boundary: Boundary | list[Boundary] = "periodic",
    project: bool = True,
    max_skewness: float = math.inf,
    min_mass: float | None = None,
    max_steps: int | None = None,
    errors: str = "raise",
    comm: Comm = None,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Flow:
    """Transport the moments from t = 0, and return them at each of `times`.

    Parameters
    ----------
    m
        (M, *cells), without ghost cells. M is 3, 5, 6, 10 or 16, and cell axis i runs along direction i.
    dx
        The width of a cell: a number, or one for each axis.
    dt, cfl
        A fixed step; or by default `cfl` times the time in which the fastest node crosses a cell.
    scheme
        "euler", "ssprk2" or "ssprk3".
    speed_limit
        No node moves mass faster. Next to a vacuum the closure makes light, fast nodes, so giving the largest physical
        speed saves many steps.
    boundary
        "periodic", "outflow", or a tuple (left, right) of "outflow" or an inflow state (M,). A list has one for each
        axis.
    project
        Whether each stage starts from `realize` of its moments.
    min_mass
        Of a vacuum. Default: 1e-14 times the largest density on the grid or flowing in.
    max_steps
        Ends the run early. The outputs that it does not reach hold the last state.
    errors
        With "flag" an invalid cell gets NaN, which each stage passes on to its neighbors.
    comm
        An mpi4py communicator, whose ranks share the first axis of cells in their order. Each gives its own planes of
        m, perhaps none, and gets those back.
    device
        Several share the first axis.

    Examples
    --------
    >>> import headrace as hr
    >>> run = hr.moments.flow(hr.moments.crossing_jets(200, 2), dx=1 / 200, times=[0.1], speed_limit=1)
    >>> run.steps, float(run.moments[0, 0].sum().round(9))
    (50, 37.5)
    """
    with ranks_of(comm) as ranks:
        with ranks.together():
            try:
                array, grid = _arrays.floats("m", m), _grid(dx, boundary, max_skewness, min_mass, errors)
                options = (
                    _values.optional_number("dt", dt),
                    _values.number("cfl", cfl),
                    scheme_number(scheme),
                    _values.number("speed_limit", speed_limit),
                    _values.flag("project", project),
                    _values.optional_integer("max_steps", max_steps),
                )
                wanted = _values.numbers("times", times, or_one=True)
                call = Call(m, [array], device, memory)
            except ValueError as error:
                raise named("moments.flow", error) from None
        reached, steps, last_step, clipped, by_step, inflation = _core.flow(
            call.arguments[0], wanted, grid, *options, ranks.for_core(), call.context
        )
    if by_step > TOLERATED_CLIPPING:
        advice = "lower dt" if dt is not None else "lower cfl, or set speed_limit"
        message = f"moments.flow: too long a step held back {by_step:.2g} of a stage's mass flux; {advice}."
        warnings.warn(message, ClippingWarning, stacklevel=2)
    if inflation > _TOLERATED_INFLATION:
        message = (
            f"moments.flow: repairs raised the fourth moments about {inflation:.2g} times, so the result is "
            "unreliable; pass project=False or max_skewness=30, or use float64."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Flow(np.array(reached, float), call.result, steps, clipped, last_step)


def crossing_jets(n: int, dims: int, *, width: int | None = None, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return two jets on the periodic [0, 1], of which the fast one overtakes the slow: (M, n), for 3**dims nodes.

    Each fills `width` cells, by default n // 8.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.moments.crossing_jets(8, 1)[0]
    array([1. , 0. , 0. , 0. , 0. , 0. , 0. , 0.5])
    """
    try:
        try:
            name = np.dtype(dtype).name
        except TypeError:
            name = str(dtype)
        single = _values.choice("dtype", name, ("float32", "float64")) == "float32"
        sizes = _values.integer("n", n), _values.small_integer("dims", dims)
        filled = _values.optional_integer("width", width)
    except ValueError as error:
        raise named("moments.crossing_jets", error) from None
    return np.asarray(_core.crossing_jets(*sizes, filled, single))
