"""Sparse derivatives, plans and multigrid."""

from functools import partial
from typing import Any

import numpy as np

import headrace as hr
from gpu_cases.part import FLOATS, Cases, Part, each_within, joined

# Each takes another tile of a warp or, from 1100, of a block; the last is sorted as a list.
WIDTHS = 5, 16, 23, 31, 33, 64, 700, 1100, 3000, 8000, 8200


def merged(width: int, dtype: str, index_type: type, step: int) -> Any:
    random = np.random.default_rng(0)
    coef, index = random.integers(-2, 3, (37, width)), random.integers(0, 7, (37, width)) * step
    return np.hstack(hr.ad.simplify(coef.astype(dtype), index.astype(index_type), atol=0)[:2])


def operations(dtype: str) -> Any:
    x = hr.ad.variable(np.sin(np.arange(9 * 131, dtype=dtype)).reshape(9, 131), order=2)
    y = np.sort(x, axis=1) * np.sort(x, axis=0) + np.roll(np.exp(x), 2, axis=1) - x.max()
    y[[1, 1, 4]] = np.cumsum(x[:, :3], axis=0).sum(axis=0)[:, None]
    y = np.concatenate([np.where(x > 0, y, x**3).ravel(), x.sum()[None]]).simplify(rtol=1e-9)
    return np.hstack([y.value, y.gradient(), y.hessian().diagonal(), hr.ad.gradient(x, 1.0, fill=0).to_csr().data])


def planned(dtype: str, fill: float | None) -> Any:
    def scheme(u: Any) -> Any:
        slopes = hr.ad.gradient(u, 1.0, fill=fill)
        return np.stack([np.maximum(slopes[0], 0) * u, np.sin(slopes[1])], axis=-1), np.hypot(*slopes), u[::-1] * u

    u = np.sin(np.arange(19 * 45, dtype=dtype)).reshape(19, 45)
    values, data = hr.ad.compile(scheme, u)(u)
    return np.hstack([data, *map(np.ravel, values), hr.ad.compile(lambda u: u * u[0].sum(), u)(u)[1]])


def ragged(dtype: str) -> Any:
    """Rows of many lengths, their padded form, and operations on integers and masks."""
    x = hr.ad.variable(np.sin(np.arange(131, dtype=dtype)))
    target = np.arange(131, dtype=np.int32) ** 2 % 17
    sums = hr.ad.scatter_add(x * x, target, 17)
    y = sums[target] * np.where(target > 3, x, 1)
    return joined(y.to_dense(), sums.coef.sum(axis=1), (x * x[::-1]).coef.sum(axis=1), np.cumsum(x).value)


def replayed(dtype: str) -> Any:
    """A plan whose fused pass meets a slope that is not finite starts again, step by step."""
    u = np.linspace(0, 1, 131, dtype=dtype)
    plan = hr.ad.compile(lambda u: np.where(u > 0, np.sqrt(u), 0) + np.sqrt(0 * u) + u[::-1], u + 1)
    with np.errstate(all="ignore"):
        return np.nan_to_num(joined(*plan(u)))


def solved(shape: tuple[int, ...], dtype: str) -> Any:
    axes, start = np.eye(len(shape), dtype=int), np.zeros(shape, dtype)
    root = hr.ad.newton(lambda u: hr.ad.diff2(u, axes, 1.0, fill=0).sum(0) + 1, start, solver="multigrid")
    least = hr.ad.minimize(lambda u: np.diff(u) ** 2 + (u[..., 1:] - 1) ** 2, start, solver="multigrid")
    return np.stack([root.x, least.x])


def rows(dtype: str) -> Cases:
    for width in WIDTHS:
        for kind, step in (np.int32, 1), (np.int32, 2**28), (np.int64, 1):
            yield f"rows of {width} in {kind.__name__} by {step}", partial(merged, width, dtype, kind, step)


def duals(dtype: str) -> Cases:
    for case in operations, ragged, replayed:
        yield case.__name__, partial(case, dtype)
    for fill in 0.0, None:
        yield f"plans with fill={fill}", partial(planned, dtype, fill)


def multigrid(*grids: tuple[tuple[int, ...], str]) -> Cases:
    for shape, dtype in grids:
        yield f"{shape} in {dtype}", partial(solved, shape, dtype)


part = partial(Part, agree=each_within(1e-4, 1e-4))
PARTS = {
    # The levels of so long a line are in float64.
    "line": part(partial(multigrid, ((2600,), "float64"))),
    "grids": part(partial(multigrid, ((17, 20), "float64"), ((8, 9, 10), "float64"), ((5, 6), "float32"))),
    **{f"duals-{dtype}": part(partial(duals, dtype)) for dtype in FLOATS},
    **{f"rows-{dtype}": part(partial(rows, dtype)) for dtype in FLOATS},
}
