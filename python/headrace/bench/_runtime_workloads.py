"""A call of each solver on host arrays, at any size and at a tiny one. `hr.config` chooses the device and threads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import Array
from headrace.bench._ad_problems import PROBLEMS

Call = Callable[[], Any]


@dataclass(frozen=True)
class Workload:
    """`values` picks a small part of a result, for comparison."""

    name: str
    unit: str
    prepare: Callable[[int], Call]
    values: Callable[[Any], Array]
    #: From a millisecond to some tenths of a second, on 16 cores.
    ladder: tuple[int, ...]
    #: A size that takes one core about 0.4 s.
    threaded: int


def _uniform(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).random(shape, np.float32)


def _dmmv(rows: int) -> Call:
    centers = _uniform(4000, 28, seed=1)
    return partial(hr.kernel.Gaussian(2.0).dmmv, _uniform(rows, 28), centers, centers[:, 0].copy())


def _cholesky(order: int) -> Call:
    a = _uniform(order, order)
    np.fill_diagonal(a, order)
    return partial(hr.linalg.cholesky, a)


def _eigh(count: int) -> Call:
    return partial(hr.linalg.eigh, _uniform(count, 256, 256) - 0.5)


def _lomb_scargle(curves: int) -> Call:
    random = np.random.default_rng(0)
    t, y = np.sort(random.uniform(0, 1000, 300)), random.normal(size=(curves, 300))
    return partial(hr.period.lomb_scargle, t, y, frequency=hr.period.Grid(0.1, 2e-5, 100_000), peaks=1)


def _flow(cells: int) -> Call:
    m = hr.moments.crossing_jets(cells, 2) + hr.moments.crossing_jets(8, 2)[:, :1] / 9  # No cell is a vacuum.
    return partial(hr.moments.flow, m, dx=1, dt=0.1, times=[2])


def _operator_fit(runs: int) -> Call:
    x = np.random.default_rng(0).random((runs, 1))
    y = np.sin(x * np.arange(500) / 50)
    return lambda: hr.operators.KernelOperator(density=100 / runs, nugget=1e-6, shape="fixed").fit(x, y)


def _newton(side: int) -> Call:
    grid = PROBLEMS["bratu"].grid(side)
    return partial(hr.ad.newton, PROBLEMS["bratu"].scheme, grid.start, args=(grid,))


WORKLOADS = [
    Workload("dmmv", "rows", _dmmv, lambda v: v, (1000, 10_000, 100_000, 1_000_000), 80_000),
    Workload("cholesky", "rows", _cholesky, lambda factor: factor[-1], (500, 1500, 4000, 11_000), 4000),
    Workload("eigh", "matrices", _eigh, lambda result: result[0], (1, 8, 80, 800), 96),
    Workload("lomb_scargle", "curves", _lomb_scargle, lambda top: top.value, (2, 20, 200, 2000), 256),
    Workload("flow", "cells", _flow, lambda run: run.moments[0][:, -100:], (1500, 15_000, 150_000, 1_500_000), 200_000),
    Workload(
        "operator fit",
        "runs",
        _operator_fit,
        lambda model: model.predict(np.array([[0.3], [0.7]])),
        (500, 2000, 10_000, 50_000),
        30_000,
    ),
    Workload("newton", "nodes a side", _newton, lambda result: result.x, (100, 200, 400, 800), 450),
]


def tiny_calls() -> dict[str, Call]:
    """Their arithmetic takes a few microseconds at most."""
    random = np.random.default_rng(0)
    x, v, t = random.normal(size=(8, 3)), random.normal(size=8), np.sort(random.uniform(0, 10, 20))
    gaussian, a, y, frequency = hr.kernel.Gaussian(1.0), x.T @ x, np.sin(t), np.linspace(0.1, 1, 16)
    ridge = hr.kernel.KernelRidge(centers=4, random_state=0).fit(x, v)
    cell = np.array([1.0, 0, 0, 1, 0, 1, 0, 0, 3, 3])[:, None]
    speeds = np.linspace(1, 2, 30)[:, None]
    operator = hr.operators.KernelOperator().fit(speeds, np.sin(speeds * t))
    u = random.normal(size=(4, 4))
    dual = hr.ad.variable(u)
    plan = hr.ad.compile(lambda u: hr.ad.diff2(u, [[1, 0], [0, 1]], 0.1, fill=0.0).sum(0) + np.exp(u), u)
    return {
        "mmv, 8 x 8": partial(gaussian.mmv, x, x, v),
        "KernelRidge.predict, 8 rows": partial(ridge.predict, x),
        "cholesky, order 3": partial(hr.linalg.cholesky, a),
        "eigh, order 3": partial(hr.linalg.eigh, a),
        "lomb_scargle, 20 points and 16 frequencies": partial(hr.period.lomb_scargle, t, y, frequency=frequency),
        "invert, a cell of 9 nodes": partial(hr.moments.invert, cell, "chyqmom"),
        "KernelOperator.predict, a query of 30 runs": partial(operator.predict, np.array([[1.5]])),
        "a product of duals, 4 x 4": lambda: dual * dual,
        "a plan, 4 x 4": partial(plan, u),
    }
