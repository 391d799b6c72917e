"""How time and memory grow at ten times a usual size: python tools/scaling.py [NAME...]

Each size runs in a process of its own. Memory is the rise of its peak resident size during the call, results included.
With HEADRACE_DEVICE=cuda it is the peak of `memory_usage`, and the call is the second, since the first starts CUDA.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np

import headrace as hr
from headrace.bench._ad_problems import PROBLEMS

RANDOM = np.random.default_rng(0)
Work = Callable[[], Any]


def ridge(rows: int, centers: int) -> Work:
    X = RANDOM.standard_normal((rows, 10), np.float32)
    model = hr.kernel.KernelRidge(centers=centers, tol=0, max_iter=10, random_state=0)
    return partial(model.fit, X, np.sin(X[:, 0]))


def eigh(count: int, order: int) -> Work:
    return partial(hr.linalg.eigh, RANDOM.standard_normal((count, order, order), np.float32))


def cholesky(order: int) -> Work:
    a = np.full((order, order), 0.5)
    np.fill_diagonal(a, order)
    return partial(hr.linalg.cholesky, a)


def search(method: Any, curves: int, frequencies: int) -> Work:
    t, y = RANDOM.uniform(0, 1000, 300), RANDOM.normal(size=(curves, 300))
    return partial(method, t, y, frequency=hr.period.Grid(0.1, 2e-5, frequencies), peaks=1)


def jets(cells: int) -> Any:
    return hr.moments.crossing_jets(cells, 2) + hr.moments.crossing_jets(8, 2)[:, :1] / 9


def operator(runs: int) -> Work:
    X = RANDOM.random((runs, 1))
    model = hr.operators.KernelOperator(density=100 / runs, nugget=1e-8, shape="fixed")
    return partial(model.fit, X, np.sin(X * np.arange(500) / 50))


def newton(nodes: int) -> Work:
    grid = PROBLEMS["bratu"].grid(round(nodes**0.5))
    return partial(hr.ad.newton, PROBLEMS["bratu"].scheme, grid.start, args=(grid,))


# The call at a size, the usual size, and the algorithm's powers of that for time and for memory.
CASES: dict[str, tuple[Callable[[int], Work], int, str]] = {
    "ridge, rows (1000 centers)": (lambda n: ridge(n, 1000), 200_000, "1, at most 1"),
    "ridge, centers (20,000 rows)": (lambda n: ridge(20_000, n), 600, "1 to 3, 2"),
    "eigh, matrices (order 32)": (lambda n: eigh(n, 32), 10_000, "1, 1"),
    "eigh, order (8 matrices)": (lambda n: eigh(8, n), 150, "3, 2"),
    "cholesky, order": (cholesky, 800, "3, 2"),
    "lomb_scargle, curves": (lambda n: search(hr.period.lomb_scargle, n, 100_000), 200, "1, at most 1"),
    "bls, frequencies (10 curves)": (lambda n: search(hr.period.bls, 10, n), 20_000, "1, at most 1"),
    "invert, cells": (lambda n: partial(hr.moments.invert, jets(n), "chyqmom"), 500_000, "1, 1"),
    "flow, cells (20 steps)": (lambda n: partial(hr.moments.flow, jets(n), dx=1, dt=0.1, times=[2]), 200_000, "1, 1"),
    "operator, runs (100 neighbors)": (operator, 5000, "1, 1"),
    "newton, nodes": (newton, 200_000, "1, 1"),
}


def measure(name: str, factor: int) -> None:
    make, size, _ = CASES[name]
    cost = cost_on_gpu if os.environ.get("HEADRACE_DEVICE", "").startswith("cuda") else cost_on_host
    print(*cost(make(size * factor)))


def cost_on_host(work: Work) -> tuple[float, float]:
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again.
    before = peak_megabytes()
    return timeit(work, number=1), peak_megabytes() - before


def cost_on_gpu(work: Work) -> tuple[float, float]:
    work()
    with hr.memory_usage() as usage:
        return timeit(work, number=1), usage.peak / 1e6


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def main(wanted: list[str]) -> None:
    print("| Case | Size | Powers | Seconds | At 10 times | MB | At 10 times |\n" + "|---" * 7 + "|")
    for name, (_, size, powers) in CASES.items():
        if wanted and not name.startswith(tuple(wanted)):
            continue
        (seconds, memory), (later, more) = (
            map(float, subprocess.check_output([sys.executable, __file__, "--one", name, factor]).split())
            for factor in ("1", "10")
        )
        print(f"| {name} | {size:,} | {powers} | {seconds:.2g} | {later:.2g} | {memory:.0f} | {more:.0f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(sys.argv[2], int(sys.argv[3]))
    else:
        main(sys.argv[1:])
