"""Runs a small case of every kernel of hr.ad and compares it with the CPU, for compute-sanitizer."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import headrace as hr


def merged(width: int, dtype: type, index_type: type, step: int) -> Any:
    random = np.random.default_rng(0)
    coef, index = random.integers(-2, 3, (37, width)), random.integers(0, 7, (37, width)) * step
    return np.hstack(hr.ad.simplify(coef.astype(dtype), index.astype(index_type), atol=0)[:2])


def operations(dtype: type) -> Any:
    x = hr.ad.variable(np.sin(np.arange(9 * 131, dtype=dtype)).reshape(9, 131), order=2)
    y = np.sort(x, axis=1) * np.sort(x, axis=0) + np.roll(np.exp(x), 2, axis=1) - x.max()
    y[[1, 1, 4]] = np.cumsum(x[:, :3], axis=0).sum(axis=0)[:, None]
    y = np.concatenate([np.where(x > 0, y, x**3).ravel(), x.sum()[None]]).simplify(rtol=1e-9)
    return np.hstack([y.value, y.gradient(), y.hessian().diagonal(), hr.ad.gradient(x, 1.0, fill=0).to_csr().data])


def planned(dtype: type, fill: float | None) -> Any:
    def scheme(u: Any) -> Any:
        slopes = hr.ad.gradient(u, 1.0, fill=fill)
        return np.stack([np.maximum(slopes[0], 0) * u, np.sin(slopes[1])], axis=-1), np.hypot(*slopes), u[::-1] * u

    u = np.sin(np.arange(19 * 45, dtype=dtype)).reshape(19, 45)
    values, data = hr.ad.compile(scheme, u)(u)
    return np.hstack([data, *map(np.ravel, values), hr.ad.compile(lambda u: u * u[0].sum(), u)(u)[1]])


def solved(shape: tuple[int, ...]) -> Any:
    axes = np.eye(len(shape), dtype=int)
    root = hr.ad.newton(lambda u: hr.ad.diff2(u, axes, 1.0, fill=0).sum(0) + 1, np.zeros(shape), solver="multigrid")
    least = hr.ad.minimize(lambda u: np.diff(u) ** 2 + (u[..., 1:] - 1) ** 2, np.zeros(shape), solver="multigrid")
    return np.stack([root.x, least.x])


def cases() -> Iterator[tuple[str, Callable[[], Any]]]:
    indices = (np.int32, 1), (np.int32, 2**28), (np.int64, 1)
    for width, dtype, (kind, step) in itertools.product(
        (5, 16, 23, 31, 33, 64, 700, 1100, 3000, 8000, 8200), (np.float32, np.float64), indices
    ):
        yield f"rows of {width}", functools.partial(merged, width, dtype, kind, step)
    for dtype in np.float32, np.float64:
        yield "operations", functools.partial(operations, dtype)
        for fill in 0.0, None:
            yield "plans", functools.partial(planned, dtype, fill)
    for shape in (2600,), (17, 20), (8, 9, 10):
        yield f"multigrid on {shape}", functools.partial(solved, shape)


def main() -> None:
    for name, call in cases():
        results = []
        for device in "cuda", "cpu":
            with hr.config(device=device):
                results.append(call())
        if not np.allclose(*results, rtol=1e-4, atol=1e-4):
            raise SystemExit(f"{name} is wrong")
        print(name, flush=True)


if __name__ == "__main__":
    main()
