"""The cases of the benchmark of sparse derivatives, and their baselines."""

import importlib
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import SETTLE_SECONDS, Array, installed
from headrace.bench._ad_coloured import coloured_jacobian
from headrace.bench._ad_problems import PROBLEMS, Grid, Problem
from headrace.bench._cases import Conditions
from headrace.bench._measurement import Measurement

GPU_ENTRIES, CPU_ENTRIES = 2**26, 2**22
JACOBIAN_SIDE, SOLVE_SIDES = 2048, (511, 2047)
QUICK_REPEATS = 201  # The median of a few calls of under a millisecond would be noise.
_CHECKED_ENTRIES = 2**16


class Trial(Conditions):
    def row(self, operation: str, seconds: float, error: float, kind: str) -> Measurement:
        place = "device data" if self.processor.on_gpu else "host data"
        return Measurement("", f"{operation}, {place}", self.processor.hardware, seconds, error, kind)

    def quick(self, call: Callable[[], Any]) -> tuple[float, Any]:
        time.sleep(SETTLE_SECONDS)  # The host is slow for a moment after making the data, or compiling.
        return self.processor.time(call, max(self.repeats, QUICK_REPEATS if self.processor.on_gpu else 0))


def _as_csr(coef: Array, index: Array, cols: int) -> Any:
    starts = np.arange(len(coef) + 1, dtype=np.int32) * coef.shape[1]
    return importlib.import_module("scipy.sparse").csr_array((coef.ravel(), index.ravel(), starts), (len(coef), cols))


def _by_scipy(coef: Array, index: Array, cols: int) -> None:
    _as_csr(coef.copy(), index.copy(), cols).sum_duplicates()  # It works in place.


def _by_torch(torch: Any, coef: Array, index: Array) -> None:
    ascending, order = index.sort(dim=1)
    slots = torch.nn.functional.pad((ascending.diff(dim=1) != 0).cumsum(dim=1), (1, 0))
    shape = len(coef), int(slots[:, -1].max()) + 1
    coef.new_zeros(shape).scatter_add_(1, slots, coef.gather(1, order))
    index.new_zeros(shape).scatter_(1, slots, ascending)


def simplify(trial: Trial, widths: tuple[int, ...], dtype: str) -> Iterator[Measurement]:
    processor = trial.processor
    entries = GPU_ENTRIES if processor.on_gpu else CPU_ENTRIES
    random = np.random.default_rng(0)
    values, draws = (
        random.standard_normal(entries, np.float32).astype(dtype),
        random.integers(0, 2**31, entries, np.int32),
    )
    for width in widths:
        rows = entries // width
        coef = values[: rows * width].reshape(rows, width)
        index = (
            draws[: rows * width].reshape(rows, width) % (width // 2) * 37 + np.arange(rows, dtype=np.int32)[:, None]
        )
        given, cols = (processor.put(coef), processor.put(index)), rows + 37 * width
        with hr.config(threads=None if processor.on_gpu else 1):
            seconds, (sums, places, _) = trial.quick(partial(hr.ad.simplify, *given, **trial.settings))
            last = slice(-max(1, _CHECKED_ENTRIES // width), None)
            found = _as_csr(np.array(sums[last].tolist()), np.array(places[last].tolist()), cols)
            error = abs(found - _as_csr(coef[last].astype(np.float64), index[last].copy(), cols)).max()
            row = trial.row(f"K = {width}, {entries:,} {dtype} entries", seconds, float(error), "largest")
        if trial.baseline and processor.library in ("NumPy", "torch"):
            name, merge = (
                ("torch: sort, scan, scatter", partial(_by_torch, processor.xp, *given))
                if processor.on_gpu
                else ("SciPy's sum_duplicates", partial(_by_scipy, coef, index, cols))
            )
            row = replace(row, baseline=name, baseline_seconds=processor.time(merge, min(trial.repeats, 3))[0])
        yield row


def _derivative_error(trial: Trial, problem: Problem, grid: Grid, matrix: Any) -> float:
    """J h against a centred difference of the scheme, along a smooth h, away from the ties of the exact solution."""
    n, step = len(grid.exact), 1e-4
    host = problem.grid(n)
    wave = np.sin(np.pi * np.arange(1, n + 1) / (n + 1)) ** 3
    h = np.outer(wave, wave)
    expected = (problem.scheme(host.exact + step * h, host) - problem.scheme(host.exact - step * h, host)) / (2 * step)
    found = hr.ad.matmul(matrix, trial.processor.put(h.ravel()))
    return float(np.median(abs(trial.processor.get(found) - expected.ravel())) / abs(expected).max())


def jacobians(trial: Trial) -> Iterator[Measurement]:
    for name, problem in PROBLEMS.items():
        grid = problem.grid(JACOBIAN_SIDE, trial.processor.put)

        def assemble(problem: Problem = problem, grid: Grid = grid) -> tuple[Array, Any]:
            residual = problem.scheme(hr.ad.variable(grid.exact, device=trial.processor.workers), grid)
            return residual.value, residual.to_csr()

        seconds, (_, matrix) = trial.quick(assemble)
        error = _derivative_error(trial, problem, grid, matrix)
        yield trial.row(f"residual and CSR Jacobian, {name}, n = {JACOBIAN_SIDE}", seconds, error, "relative")


def plans(trial: Trial) -> Iterator[Measurement]:
    for name, problem in PROBLEMS.items():
        grid = problem.grid(JACOBIAN_SIDE, trial.processor.put)
        plan = hr.ad.compile(problem.scheme, grid.start, grid, device=trial.processor.workers)
        seconds, (_, data) = trial.quick(partial(plan, grid.exact, grid))
        error = _derivative_error(trial, problem, grid, hr.ad.Csr(data, plan.indices, plan.indptr, plan.shape))
        row = trial.row(f"a plan's residual and Jacobian, {name}, n = {JACOBIAN_SIDE}", seconds, error, "relative")
        if trial.baseline and (jax := installed("jax")):
            with jax.enable_x64(True):
                other = trial.quick(coloured_jacobian(jax, problem, JACOBIAN_SIDE, trial.processor.on_gpu))[0]
            row = replace(row, baseline="coloured forward mode under jax.jit", baseline_seconds=other)
        yield row


def _by_agd(ad: Any, problem: Problem, grid: Grid, steps: list[float]) -> Array:
    """Our steps, with agd's Jacobians and its solver, and no line search of its own."""
    u = grid.start
    for share in steps:
        residual = problem.scheme(ad.Sparse.identity(constant=u), grid)
        u = u + share * residual.solve()
    return u


def solves(trial: Trial, names: tuple[str, ...], sizes: int) -> Iterator[Measurement]:
    for name, n in itertools.product(names, SOLVE_SIDES[:sizes]):
        problem = PROBLEMS[name]
        grid = problem.grid(n, trial.processor.put)
        solve = partial(
            hr.ad.newton, problem.scheme, grid.start, args=(grid,), **problem.options(grid), **trial.settings
        )
        seconds, result = trial.processor.time(solve, trial.repeats)
        operation = f"{name}, n = {n}: {result.n_iter} steps, {sum(result.linear_iterations)} iterations"
        row = trial.row(operation, seconds, float(abs(result.x - grid.exact).max()), "largest")
        if trial.baseline and not trial.processor.on_gpu and (ad := installed("agd.AutomaticDifferentiation")):
            other, u = trial.processor.time_once(partial(_by_agd, ad, problem, grid, result.steps))
            error = float(abs(u - grid.exact).max())
            row = replace(row, baseline="agd with SuperLU, one run", baseline_seconds=other, baseline_error=error)
        yield row
