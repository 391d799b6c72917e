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
from headrace.bench._cases import Conditions, installed_jax
from headrace.bench._ceilings import Ceilings, Floor
from headrace.bench._measurement import Measurement, with_floor

GPU_ENTRIES, CPU_ENTRIES = 2**26, 2**22
JACOBIAN_SIDE, SOLVE_SIDES = 2048, (511, 2047)
QUICK_REPEATS = 201  # The median of a few calls of under a millisecond would be noise.
_SLOWER_REPEATS, _QUICK_SECONDS = 21, 2e-3
_CHECKED_ENTRIES = 2**16


class Trial(Conditions):
    def row(self, operation: str, seconds: float, error: float, kind: str, note: str = "") -> Measurement:
        return Measurement("", f"{operation}, {self.place}", self.processor.hardware, seconds, error, kind, note=note)

    def quick(self, call: Callable[[], Any], *, always: bool = False) -> tuple[float, Any]:
        """With `always`, a slower call on a GPU is repeated as often as a quick one."""
        time.sleep(SETTLE_SECONDS)  # The host is slow for a moment after making the data, or compiling.
        if not self.processor.on_gpu:
            return self.processor.time(call, self.repeats)
        if not always:
            seconds, result = self.processor.time(call, max(self.repeats, min(QUICK_REPEATS, _SLOWER_REPEATS)))
            if seconds > _QUICK_SECONDS:
                return seconds, result
        return self.processor.time(call, max(self.repeats, QUICK_REPEATS))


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
    random, threads = np.random.default_rng(0), None if processor.on_gpu else 1
    values, draws = (
        processor.normal(entries, 1).reshape(-1),
        processor.put(random.integers(0, 2**31, entries, np.int32)),
    )
    values = processor.widen(values) if dtype == "float64" else values
    for width in widths:
        rows = entries // width
        coef, cols = values[: rows * width].reshape(rows, width), rows + 37 * width
        index = draws[: rows * width].reshape(rows, width) % (width // 2) * 37
        index += processor.put(np.arange(rows, dtype=np.int32))[:, None]
        with hr.config(threads=threads):
            seconds, (sums, places, _) = trial.quick(partial(hr.ad.simplify, coef, index, **trial.settings))
        last = slice(-max(1, _CHECKED_ENTRIES // width), None)
        found, given = (
            _as_csr(np.array(numbers[last].tolist()), np.array(columns[last].tolist()), cols)
            for numbers, columns in ((sums, places), (coef, index))
        )
        row = trial.row(
            f"K = {width}, {entries:,} {dtype} entries", seconds, float(abs(found - given).max()), "largest"
        )
        moved = sum(array.nbytes for array in (coef, index, sums, places))
        row = with_floor(row, Ceilings(processor, threads).memory(moved, "the rows in and out"))
        if trial.baseline and processor.library in ("NumPy", "torch"):
            name, merge = (
                ("torch: sort, scan, scatter", partial(_by_torch, processor.xp, coef, index))
                if processor.on_gpu
                else ("SciPy's sum_duplicates", partial(_by_scipy, coef, index, cols))
            )
            row = replace(row, baseline=name, baseline_seconds=processor.time(merge, min(trial.repeats, 3))[0])
        yield row


def _centered_difference(problem: Problem, n: int) -> tuple[Array, Array]:
    """A smooth h, which leads away from the ties of the exact solution, and the scheme's derivative along it."""
    host, step = problem.grid(n), 1e-4
    wave = np.sin(np.pi * np.arange(1, n + 1) / (n + 1)) ** 3
    h = np.outer(wave, wave)
    change = problem.scheme(host.exact + step * h, host) - problem.scheme(host.exact - step * h, host)
    return h.ravel(), change.ravel() / (2 * step)


def _derivative_error(trial: Trial, problem: Problem, matrix: Any) -> float:
    h, expected = trial.once(_centered_difference, problem, JACOBIAN_SIDE)
    found = hr.ad.matmul(matrix, trial.processor.put(h))
    return float(np.median(abs(trial.processor.get(found) - expected)) / abs(expected).max())


def _plan_error(trial: Trial, problem: Problem, plan: Any, data: Array) -> float:
    return _derivative_error(trial, problem, hr.ad.Csr(data, plan.indices, plan.indptr, plan.shape))


def _grid(trial: Trial, problem: Problem) -> Grid:
    grid: Grid = trial.once(problem.grid, JACOBIAN_SIDE, trial.processor.put)
    return grid


def _floor(trial: Trial, grid: Grid, derivatives: Array) -> Floor:
    return trial.ceilings.memory(2 * grid.exact.nbytes + derivatives.nbytes, "u in, and values and derivatives out")


def jacobians(trial: Trial) -> Iterator[Measurement]:
    for name, problem in PROBLEMS.items():
        grid = _grid(trial, problem)

        def assemble(problem: Problem = problem, grid: Grid = grid) -> tuple[Array, Any]:
            residual = problem.scheme(hr.ad.variable(grid.exact, device=trial.processor.workers), grid)
            return residual.value, residual.to_csr()

        seconds, (_, matrix) = trial.quick(assemble)
        error = _derivative_error(trial, problem, matrix)
        row = trial.row(f"residual and CSR Jacobian, {name}, n = {JACOBIAN_SIDE}", seconds, error, "relative")
        yield with_floor(row, _floor(trial, grid, matrix.data))


def compilations(trial: Trial) -> Iterator[Measurement]:
    for name, problem in PROBLEMS.items():
        grid = _grid(trial, problem)
        make = partial(hr.ad.compile, problem.scheme, grid.start, grid, device=trial.processor.workers)
        first, _ = trial.processor.time_once(make)
        seconds, plan = trial.processor.time(make, trial.repeats)
        error = _plan_error(trial, problem, plan, plan(grid.exact, grid)[1])
        yield trial.row(
            f"making a plan, {name}, n = {JACOBIAN_SIDE}", seconds, error, "relative", f"{first:.2g} s at first"
        )


def plans(trial: Trial) -> Iterator[Measurement]:
    for name, problem in PROBLEMS.items():
        grid = _grid(trial, problem)
        plan = hr.ad.compile(problem.scheme, grid.start, grid, device=trial.processor.workers)
        seconds, (_, data) = trial.quick(partial(plan, grid.exact, grid), always=True)
        error = _plan_error(trial, problem, plan, data)
        row = trial.row(f"a plan's residual and Jacobian, {name}, n = {JACOBIAN_SIDE}", seconds, error, "relative")
        row = with_floor(row, _floor(trial, grid, data))
        if trial.baseline and (jax := installed_jax()):
            with jax.enable_x64(True):
                other = trial.quick(
                    coloured_jacobian(jax, problem, JACOBIAN_SIDE, trial.processor.on_gpu), always=True
                )[0]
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
        work = f"{result.n_iter} steps, {sum(result.linear_iterations)} iterations"
        row = trial.row(f"{name}, n = {n}", seconds, float(abs(result.x - grid.exact).max()), "largest", work)
        if trial.baseline and not trial.processor.on_gpu and (ad := installed("agd.AutomaticDifferentiation")):
            other, u = trial.processor.time_once(partial(_by_agd, ad, problem, grid, result.steps))
            error = float(abs(u - grid.exact).max())
            row = replace(row, baseline="agd with SuperLU, one run", baseline_seconds=other, baseline_error=error)
        yield row
