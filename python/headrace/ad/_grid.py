"""Finite differences on a grid, of arrays with or without derivatives."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _core, _values
from headrace._arrays import AnyArray
from headrace._errors import named
from headrace.ad import _plain
from headrace.ad._functions import on_any


class Dirichlet:
    """A curved boundary: the domain ``level(x) < 0``, with the values ``g(x)`` on its edge.

    Give it as ``boundary=`` to a difference of the lowest order. A step that leaves the domain is cut where it first
    crosses the edge. What it finds for an offset it remembers, so `level` and `g` must not change.

    Parameters
    ----------
    level, g
        Functions of points ``(d, ...)``, which come in the array type of the axes. g may also be a number.
    axes
        The d vectors of the grid's coordinates, ascending in steps of h.

    Attributes
    ----------
    inside
        A mask of the nodes. Those within 1e-8 h of the edge are outside.

    Examples
    --------
    >>> import numpy as np
    >>> import headrace as hr
    >>> x = np.linspace(0, 1, 5)
    >>> segment = hr.ad.Dirichlet(lambda p: abs(p[0] - 0.5) - 0.4, lambda p: p[0] ** 2, [x])
    >>> segment
    Dirichlet(3 nodes inside, on a grid of (5,))
    >>> segment.inside, hr.ad.diff2(x**2, [1], 0.25, boundary=segment).round(9)
    (array([False,  True,  True,  True, False]), array([nan,  2.,  2.,  2., nan]))
    """

    def __init__(
        self, level: Callable[[AnyArray], AnyArray], g: Callable[[AnyArray], AnyArray] | float, axes: Sequence[AnyArray]
    ) -> None:
        try:
            vectors = [_arrays.to_numpy(_arrays.floats("axes", axis)) for axis in axes]
            if any(vector.ndim != 1 for vector in vectors):
                raise ValueError("axes must be a list of vectors, one for each axis of the grid.")
            if not callable(level):
                raise TypeError(f"level is {type(level).__name__}; it must be a function of points.")
            like = _plain.stand_in(axes[0]) if vectors else None
            number = None if callable(g) else _values.number("g", g)
        except ValueError as error:
            raise named("ad.Dirichlet", error) from None
        data = g if callable(g) else lambda _: number
        coordinates = [vector.tolist() for vector in vectors]
        # They are kept here, where the garbage collector sees them.
        self._level, self._g = _on_host("level", level, like), _on_host("g", data, like)
        self._core = _core.Dirichlet(weakref.proxy(self._level), weakref.proxy(self._g), coordinates)
        self.inside = _arrays.like(like, self._core.inside().astype(bool))

    def __repr__(self) -> str:
        return f"Dirichlet({int(self.inside.sum()):,} nodes inside, on a grid of {tuple(self.inside.shape)})"


def _on_host(name: str, function: Callable[..., AnyArray], like: AnyArray) -> Callable[..., NDArray[np.float64]]:
    def evaluate(points: NDArray[np.float64]) -> NDArray[np.float64]:
        given = _plain.numbers(f"the result of {name}", function(_arrays.like(like, points)))
        if name == "level" and _arrays.dtype_name(given) == "bool":
            raise ValueError("level gave booleans; it must give numbers that are negative inside the domain.")
        values = _arrays.to_numpy(_arrays.floats(f"the result of {name}", given))
        if values.shape not in ((), points.shape[1:]):
            raise ValueError(
                f"{name} gave shape {values.shape} for points {points.shape}; it must give one number each."
            )
        return np.array(np.broadcast_to(values, points.shape[1:]), np.float64)

    return evaluate


def _options(order: object, fill: object, uniform: object, boundary: object) -> _core.DifferenceOptions:
    if not isinstance(boundary, Dirichlet | None):
        raise TypeError(f"boundary is {type(boundary).__name__}; it must be a Dirichlet.")
    return _core.DifferenceOptions(
        None if order is None else _values.integer("order", order, largest=2**30),
        _values.optional_number("fill", fill),
        _values.flag("uniform", uniform),
        None if boundary is None else boundary._core,
    )


def _difference(
    function: Callable[..., _core.Dual], u: AnyArray, offsets: dict[str, AnyArray], h: object, *options: Any
) -> Any:
    try:
        steps = [_plain.lent(_plain.integers(f"the offset {name}", e)) for name, e in offsets.items()]
        spacing, chosen = _values.number("h", h), _options(*options)
    except ValueError as error:
        raise named(function.__name__.replace("ad_", "ad.", 1), error) from None
    return on_any("u", u, lambda core: function(core, *steps, spacing, chosen))


def shift(u: AnyArray, e: AnyArray, fill: float | None = np.nan, *, uniform: bool = False) -> Any:
    """u at each node plus the offset e.

    Parameters
    ----------
    u
        On a grid of d axes.
    e
        Integers: ``(d,)``, or ``(d, k...)`` for several offsets, or ``(d, k..., *grid)`` for some that vary by node.
        The result is ``(k..., *grid)``.
    fill
        The value outside the grid. NaN exposes a forgotten boundary condition, and None wraps around.
    uniform
        Read e as the same at every node, even if its shape ends as the grid's.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.shift([1.0, 2.0, 3.0], [1]), hr.ad.shift([1.0, 2.0, 3.0], [1], fill=None)
    (array([ 2.,  3., nan]), array([2., 3., 1.]))
    """
    try:
        steps, options = _plain.lent(_plain.integers("the offset e", e)), _options(None, fill, uniform, None)
    except ValueError as error:
        raise named("ad.shift", error) from None
    return on_any("u", u, lambda core: _core.ad_shift(core, steps, options))


def diff_upwind(
    u: AnyArray,
    e: AnyArray,
    h: float,
    *,
    order: int = 1,
    fill: float | None = np.nan,
    uniform: bool = False,
    boundary: Dirichlet | None = None,
) -> Any:
    """The one-sided difference for e . grad u, of order 1, 2 or 3. e is not normalised; see `shift` for the options.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.diff_upwind([0.0, 1.0, 4.0, 9.0], [1], 1.0)
    array([ 1.,  3.,  5., nan])
    """
    return _difference(_core.ad_diff_upwind, u, {"e": e}, h, order, fill, uniform, boundary)


def diff_centered(
    u: AnyArray,
    e: AnyArray,
    h: float,
    *,
    order: int = 2,
    fill: float | None = np.nan,
    uniform: bool = False,
    boundary: Dirichlet | None = None,
) -> Any:
    """The centred difference for e . grad u, of order 2, 4 or 6. See `shift` for the options.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.diff_centered([0.0, 1.0, 4.0, 9.0], [1], 1.0)
    array([nan,  2.,  4., nan])
    """
    return _difference(_core.ad_diff_centered, u, {"e": e}, h, order, fill, uniform, boundary)


def diff2(
    u: AnyArray,
    e: AnyArray,
    h: float,
    *,
    order: int = 2,
    fill: float | None = np.nan,
    uniform: bool = False,
    boundary: Dirichlet | None = None,
) -> Any:
    """The second difference for e' (Hess u) e, of order 2 or 4. See `shift` for the options.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.diff2([0.0, 1.0, 4.0, 9.0], [1], 1.0)
    array([nan,  2.,  2., nan])
    """
    return _difference(_core.ad_diff2, u, {"e": e}, h, order, fill, uniform, boundary)


def diff_cross(
    u: AnyArray,
    e: AnyArray,
    f: AnyArray,
    h: float,
    *,
    order: int = 2,
    fill: float | None = np.nan,
    uniform: bool = False,
    boundary: Dirichlet | None = None,
) -> Any:
    """The difference for e' (Hess u) f, of order 2 or 4: a quarter of `diff2` along e + f, less that along e - f.

    Examples
    --------
    >>> import headrace as hr
    >>> float(hr.ad.diff_cross([[0.0, 0, 0], [0, 1, 2], [0, 2, 4]], [1, 0], [0, 1], 1.0)[1, 1])
    1.0
    """
    return _difference(_core.ad_diff_cross, u, {"e": e, "f": f}, h, order, fill, uniform, boundary)


def gradient(
    u: AnyArray,
    h: float,
    *,
    order: int = 2,
    fill: float | None = np.nan,
    boundary: Dirichlet | None = None,
) -> Any:
    """`diff_centered` along each axis, ``(d, *grid)``.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.gradient([[0.0, 0, 0], [0, 1, 2], [0, 2, 4]], 1.0)[:, 1, 1]
    array([1., 1.])
    """
    return _difference(_core.ad_gradient, u, {}, h, order, fill, False, boundary)


def hessian(
    u: AnyArray,
    h: float,
    *,
    order: int = 2,
    fill: float | None = np.nan,
    boundary: Dirichlet | None = None,
) -> Any:
    """`diff2` on the diagonal and `diff_cross` off it, ``(d, d, *grid)``.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.ad.hessian([[0.0, 0, 0], [0, 1, 2], [0, 2, 4]], 1.0)[:, :, 1, 1].tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    return _difference(_core.ad_hessian, u, {}, h, order, fill, False, boundary)
