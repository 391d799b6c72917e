"""The sparse problem of the kernel benchmark, with its float64 oracle and its baselines."""

import functools
import importlib
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import Array, Processor
from headrace.bench._kernel_data import Shape
from headrace.bench._kernel_oracle import CPU_BLOCK_ENTRIES, GPU_BLOCK_ENTRIES
from headrace.bench._threads import library_threads

ROW_ENTRIES = 100
ENTRY = 0.1
DENSE_FEATURES = 512  # The oracle's dense part. The other features meet in only a tenth of the pairs.
GPU_BLOCK_ROWS = (2000, 250)  # cuSPARSE keeps every partial product of a block, and refuses when they are too many.
CPU_BLOCK_ROWS = (8, 32, 128)  # From one core's L2 cache to the shared L3.


@dataclass(frozen=True)
class SparseProblem:
    """SciPy's CSR rows and a right-hand side, on the host. The centres are the first m rows."""

    shape: Shape
    x: Any
    centers: Any
    v: Array


def make_sparse_problem(shape: Shape) -> SparseProblem:
    """Draw rows whose columns follow Zipf's law, as the words of documents do."""
    generator, count = np.random.default_rng(0), shape.n * ROW_ENTRIES
    columns = (shape.d ** generator.random(count)).astype(np.int32) - 1
    parts = np.full(count, ENTRY, shape.dtype), columns, np.arange(0, count + 1, ROW_ENTRIES, dtype=np.int32)
    x = importlib.import_module("scipy.sparse").csr_array(parts, shape=(shape.n, shape.d))
    x.sum_duplicates()  # cuSPARSE needs sorted, distinct columns.
    return SparseProblem(shape, x, x[: shape.m], generator.standard_normal((shape.m, shape.t)).astype(shape.dtype))


def exact_sparse_dmmv(problem: SparseProblem, processor: Processor) -> Array:
    """Evaluate K'(K v) in float64: the commonest features by a dense product, and the others by SciPy's sparse one."""
    put, x = processor.put, problem.x.astype(np.float64) / problem.shape.sigma
    common, rare, half_norms = put(x[:, :DENSE_FEATURES].toarray()), x[:, DENSE_FEATURES:], put(_half_norms(x))
    m, v = problem.shape.m, put(problem.v.astype(np.float64))
    rare_centers = rare[:m].T.tocsr()
    step = max(1, (GPU_BLOCK_ENTRIES if processor.on_gpu else CPU_BLOCK_ENTRIES) // m)
    total = processor.xp.zeros_like(v)
    for first in range(0, problem.shape.n, step):
        rows = slice(first, first + step)
        block, rest = common[rows] @ common[:m].T, (rare[rows] @ rare_centers).tocoo()
        block[put(rest.row.astype(np.int64)), put(rest.col.astype(np.int64))] += put(rest.data)
        total += _finish(processor.xp, block, half_norms[rows], half_norms[:m], v)
    return total


def blockwise_sparse_dmmv(problem: SparseProblem, processor: Processor) -> tuple[str, Callable[[], Array]] | None:
    """Return the name and a call of sparse products followed by element-wise passes, or None if the library has none.

    Scaling, norms, the transposed centres and the cutting into blocks are not timed, as a fit would do them once.
    """
    if not processor.on_gpu:
        sample = max(CPU_BLOCK_ROWS) * hr.info().threads
        rows = min(CPU_BLOCK_ROWS, key=lambda rows: processor.time(_prepare(problem, processor, rows, sample), 1)[0])
        return "blockwise SciPy", _prepare(problem, processor, rows, problem.shape.n)
    for rows in GPU_BLOCK_ROWS:
        try:
            call = _prepare(problem, processor, rows, problem.shape.n)
            call()
        except (RuntimeError, MemoryError) as error:
            refusal = str(error)
        else:
            return f"blockwise SpGEMM in {processor.library}", call
    warnings.warn(f"bench.kernel: csr has no baseline, since {processor.library} failed: {refusal}", stacklevel=2)
    return None


def _prepare(problem: SparseProblem, processor: Processor, step: int, n: int) -> Callable[[], Array]:
    """Return the product over the first `n` rows, in blocks of `step`."""
    x, centers = problem.x[:n] / problem.shape.sigma, problem.centers / problem.shape.sigma
    x, centers = x.astype(problem.shape.dtype), centers.astype(problem.shape.dtype)
    right, v = processor.put_sparse(centers.T.tocsr()), processor.put(problem.v)
    row_terms, center_terms = processor.put(_half_norms(x)), processor.put(_half_norms(centers))
    blocks = [(processor.put_sparse(x[i : i + step]), row_terms[i : i + step]) for i in range(0, x.shape[0], step)]

    def product(block: tuple[Any, Array]) -> Array:
        return _finish(processor.xp, processor.to_dense(block[0] @ right), block[1], center_terms, v)

    def on_all_cores(threads: int) -> Array:
        # SciPy's sparse product uses one core and releases the GIL.
        with library_threads(np, 1), ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(product, blocks))

    if processor.on_gpu:
        return lambda: sum(map(product, blocks))
    return functools.partial(on_all_cores, hr.info().threads)


def _half_norms(x: Any) -> Array:
    return 0.5 * np.asarray(x.multiply(x).sum(axis=1)).ravel()


def _finish(xp: ModuleType, block: Array, row_terms: Array, center_terms: Array, v: Array) -> Array:
    """Turn a block of dot products into K, in place, and return its share of K'(K v)."""
    block -= center_terms
    block -= row_terms[:, None]
    xp.exp(block, out=block)
    return block.T @ (block @ v)
