"""What a user could run instead: blocks of the Gaussian kernel in an array library, and scikit-learn's pipeline."""

import functools
import importlib
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np

import headrace as hr
from headrace._processor import Array, Processor, installed
from headrace.bench._kernel_data import Problem
from headrace.bench._threads import library_threads

GPU_BLOCK_ENTRIES = 2**29  # Larger blocks are no faster.
CPU_BLOCK_ENTRIES = (2**16, 2**18, 2**20, 2**22, 2**24)  # From one core's L2 cache to beyond the shared L3.
TRIAL_ENTRIES = 100_000_000  # Set-ups are compared on at most this much of K.

Product = Callable[[Array], Array]


def blockwise_dmmv(problem: Problem, processor: Processor) -> tuple[str, Callable[[], Array]]:
    """Return the name of the fastest blockwise product on this processor, and a call of it."""
    if processor.on_gpu:
        operands = (problem.x, problem.centers, problem.v, problem.shape.sigma, GPU_BLOCK_ENTRIES)
        return f"blockwise {processor.library}", lambda: _blocks(processor.xp, *operands)
    sample = problem.x[: max(1, TRIAL_ENTRIES // problem.shape.m)]
    name, product = min(_cpu_setups(problem), key=lambda setup: processor.time(lambda: setup[1](sample), 1)[0])
    return f"blockwise {name}", lambda: product(problem.x)


def nystroem_ridge(problem: Problem) -> Callable[[Array], Array]:
    """Fit scikit-learn's ``Nystroem`` and ``Ridge`` with the same centres and penalty, and return their predictor."""
    shape = problem.shape
    nystroem = importlib.import_module("sklearn.kernel_approximation").Nystroem
    ridge = importlib.import_module("sklearn.linear_model").Ridge
    features = nystroem(gamma=0.5 / shape.sigma**2, n_components=shape.m, random_state=0).fit(problem.centers)
    model = ridge(alpha=shape.penalty * shape.n, fit_intercept=False, copy_X=False)
    model.fit(features.transform(problem.x), problem.y)
    return lambda x: model.predict(features.transform(x)).reshape(len(x), shape.t)


def _blocks(xp: ModuleType, x: Array, centers: Array, v: Array, sigma: float, entries: int) -> Array:
    """Evaluate K'(K v) by one matrix product and three passes, in place, for each block of rows."""
    z = centers / sigma
    center_terms, rows = 0.5 * (z * z).sum(1), max(1, entries // len(z))
    total = xp.zeros_like(v)
    for first in range(0, len(x), rows):
        part = x[first : first + rows] / sigma
        block = part @ z.T
        block -= center_terms
        block -= 0.5 * (part * part).sum(1)[:, None]
        xp.exp(block, out=block)
        total += block.T @ (block @ v)
    return total


def _cpu_setups(problem: Problem) -> Iterator[tuple[str, Product]]:
    """Yield each library at each block size, threaded within a block or across the blocks."""
    libraries = {"NumPy": np, "torch": installed("torch")}
    for (name, xp), entries, across in itertools.product(libraries.items(), CPU_BLOCK_ENTRIES, (False, True)):
        if xp is not None:
            yield name, functools.partial(_on_all_cores, xp, problem, entries, across, hr.info().threads)


def _on_all_cores(xp: ModuleType, problem: Problem, entries: int, across: bool, threads: int, x: Array) -> Array:
    # NumPy's element-wise passes use one core, so only a thread for each range of rows gives it all of them.
    def product(rows: Array) -> Array:
        rows, centers, v = (xp.asarray(array) for array in (rows, problem.centers, problem.v))
        return np.asarray(_blocks(xp, rows, centers, v, problem.shape.sigma, entries))

    with library_threads(xp, 1 if across else threads):
        if not across:
            return product(x)
        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(product, np.array_split(x, threads)))
