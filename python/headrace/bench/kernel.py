"""The benchmark of `headrace.kernel`: products and fits, each with its error and beside a baseline."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import Array, installed
from headrace.bench._cases import Cases, Conditions
from headrace.bench._ceilings import Floor
from headrace.bench._kernel_baselines import blockwise_dmmv, nystroem_ridge
from headrace.bench._kernel_data import SHAPES, Problem, Shape, draw_problem, make_problem
from headrace.bench._kernel_floor import dmmv_floor
from headrace.bench._kernel_oracle import exact_dmmv
from headrace.bench._kernel_sparse import blockwise_sparse_dmmv, exact_sparse_dmmv, make_sparse_problem
from headrace.bench._measurement import Measurement, with_floor

__all__ = ["run"]

_FALKON_SETTINGS: dict[str, Any] = {"tol": 0, "max_iter": 20, "preconditioner": "centers", "jitter": 1e-5}
_MATERN_NU = {"matern 1.5": 1.5, "matern 2.5": 2.5}
_SLOW_REPEATS = 3  # For baselines that take seconds, and so vary little.


@dataclass(frozen=True)
class _Figure:
    seconds: float
    error: float
    error_kind: str = "relative"
    note: str = ""
    floor: Floor | None = None


class _Trial(Conditions):
    """The measurements that cases are made of."""

    @property
    def headline(self) -> Shape:
        return SHAPES["higgs" if self.processor.on_gpu else "cpu"]

    def dmmv(self, problem: Problem, kernel: str = "gaussian", exact: Array = None) -> _Figure:
        x, centers, v, sigma = problem.x, problem.centers, problem.v, problem.shape.sigma
        if exact is None:
            exact = exact_dmmv(self.processor, kernel, sigma, x, centers, v)
        product, device = _kernel(kernel, sigma).dmmv, self.processor.workers
        figure = self.product(lambda: product(x, centers, v, device=device, memory=self.memory), exact, self.repeats)
        return replace(figure, floor=dmmv_floor(self.ceilings, problem.shape, kernel))

    def product(self, call: Callable[[], Array], exact: Array, repeats: int) -> _Figure:
        seconds, result = self.processor.time(call, repeats)
        expected = self.processor.get(exact)
        actual = result if isinstance(result, np.ndarray) else self.processor.get(result)
        return _Figure(seconds, float(np.linalg.norm(actual - expected) / np.linalg.norm(expected)))

    def fit(self, problem: Problem, *, once: bool = False, **solver: Any) -> _Figure:
        """With `once` there is one call and no warm-up."""
        shape = problem.shape
        model = hr.kernel.KernelRidge(
            hr.kernel.Gaussian(shape.sigma),
            penalty=shape.penalty,
            centers=np.arange(shape.m),
            random_state=0,
            device=self.processor.workers,
            memory=self.memory,
            **solver,
        )
        call = functools.partial(model.fit, problem.x, problem.y)
        seconds, _ = self.processor.time_once(call) if once else self.processor.time(call, self.repeats)
        figure = _scored(seconds, model.predict(problem.x_test), problem)
        return replace(figure, note=f"{model.n_iter_} steps, {model.preconditioner_}")

    def row(
        self, operation: str, ours: _Figure, other: tuple[str, _Figure] | None = None, *, streamed: bool = False
    ) -> Measurement:
        operation += ", device data" if self.processor.on_gpu and not streamed else ", host data"
        row = Measurement("", operation, self.processor.hardware, ours.seconds, ours.error, ours.error_kind)
        row = with_floor(replace(row, note=ours.note), ours.floor)
        if other is None:
            return row
        return replace(row, baseline=other[0], baseline_seconds=other[1].seconds, baseline_error=other[1].error)


def _kernel(name: str, sigma: float) -> Any:
    if name in _MATERN_NU:
        return hr.kernel.Matern(sigma, nu=_MATERN_NU[name])
    return hr.kernel.Gaussian(sigma) if name == "gaussian" else hr.kernel.Laplacian(sigma)


def _scored(seconds: float, predicted: Array, problem: Problem) -> _Figure:
    return _Figure(seconds, float(((predicted - problem.y_test) ** 2).mean()), "test MSE")


def _against_blocks(name: str, trial: _Trial) -> Iterator[Measurement]:
    problem = draw_problem(SHAPES[name], trial.processor)
    exact = exact_dmmv(trial.processor, "gaussian", problem.shape.sigma, problem.x, problem.centers, problem.v)
    ours, other = trial.dmmv(problem, exact=exact), None
    if trial.baseline:
        label, call = blockwise_dmmv(problem, trial.processor)
        repeats = trial.repeats if name == "cpu" else min(trial.repeats, _SLOW_REPEATS)
        other = label, trial.product(call, exact, repeats)
    yield trial.row("dmmv", ours, other)


def _higgs_fit(trial: _Trial) -> Iterator[Measurement]:
    problem = make_problem(SHAPES["higgs"], trial.processor)
    for label, solver in [("Falkon's settings", _FALKON_SETTINGS), ("default settings", {})]:
        yield trial.row(f"fit, {label}", trial.fit(problem, **solver))


def _huge_fit(trial: _Trial) -> Iterator[Measurement]:
    problem, trial = draw_problem(SHAPES["huge-fit"], trial.processor), replace(trial, memory=trial.memory or "100GB")
    with hr.memory_usage() as usage:
        ours = trial.fit(problem, once=True, **_FALKON_SETTINGS)
    note = f"one cold run, {ours.note}, peak {usage.peak / 1e9:.3g} GB"
    yield trial.row(f"fit within {trial.memory}, Falkon's settings", replace(ours, note=note))


def _csr(trial: _Trial) -> Iterator[Measurement]:
    problem, processor = make_sparse_problem(SHAPES["csr"]), trial.processor
    exact = exact_sparse_dmmv(problem, processor)
    x, centers, v = processor.put_sparse(problem.x), processor.put_sparse(problem.centers), processor.put(problem.v)
    dmmv = functools.partial(
        hr.kernel.Gaussian(problem.shape.sigma).dmmv, device=processor.workers, memory=trial.memory
    )
    ours, other = trial.product(lambda: dmmv(x, centers, v), exact, trial.repeats), None
    if trial.baseline and (found := blockwise_sparse_dmmv(problem, processor)):
        other = found[0], trial.product(found[1], exact, min(trial.repeats, _SLOW_REPEATS))
    yield trial.row("dmmv, CSR", ours, other)


def _streamed(trial: _Trial) -> Iterator[Measurement]:
    shape, processor, memory = SHAPES["streamed"], trial.processor, trial.memory or "1GB"
    x = processor.normal(shape.n, shape.d)  # One host core would take a quarter of a minute over these.
    v = processor.put(np.random.default_rng(0).standard_normal((shape.m, shape.t), dtype=np.float32))
    exact = exact_dmmv(processor, "gaussian", shape.sigma, x, x[: shape.m], v)
    dmmv = functools.partial(hr.kernel.Gaussian(shape.sigma).dmmv, device=processor.workers, memory=memory)

    def measure(x: Array, v: Array) -> _Figure:
        return trial.product(lambda: dmmv(x, x[: shape.m], v), exact, trial.repeats)

    resident = ("headrace on device data", measure(x, v)) if trial.baseline else None
    ours = measure(processor.get(x), processor.get(v))
    floor = max(dmmv_floor(trial.ceilings, shape), trial.ceilings.link(4 * shape.n * shape.d, "the rows"))
    yield trial.row(f"dmmv within {memory}", replace(ours, floor=floor), resident, streamed=True)


def _kernels(trial: _Trial) -> Iterator[Measurement]:
    problem = draw_problem(trial.headline, trial.processor)
    gaussian = ("headrace, Gaussian", trial.dmmv(problem)) if trial.baseline else None
    for kernel in ("laplacian", *_MATERN_NU):
        yield trial.row(f"dmmv, {kernel.capitalize()}", trial.dmmv(problem, kernel), gaussian)


def _neighbors(trial: _Trial) -> Iterator[Measurement]:
    shape = trial.headline
    headline = (
        ("headrace, the usual shape", trial.dmmv(draw_problem(shape, trial.processor))) if trial.baseline else None
    )
    neighbors = {
        "d = 29": replace(shape, d=29),
        "d = 32": replace(shape, d=32),
        "odd n and m": replace(shape, n=shape.n + 3, m=shape.m + 11),
        "t = 10": replace(shape, t=10),
        "1% wild rows": replace(shape, wild_every=100),
    }
    for label, neighbor in neighbors.items():
        yield trial.row(f"dmmv, {label}", trial.dmmv(draw_problem(neighbor, trial.processor)), headline)


def _rows(trial: _Trial) -> Iterator[Measurement]:
    shape = SHAPES["rows" if trial.processor.on_gpu else "cpu-rows"]
    many = draw_problem(replace(shape, n=10 * shape.n), trial.processor)
    few = replace(many, shape=shape, x=many.x[: shape.n], y=many.y[: shape.n])
    operations: dict[str, Callable[[Problem], _Figure]] = {
        "dmmv": trial.dmmv,
        "fit of 10 steps": lambda problem: trial.fit(problem, once=False, **(_FALKON_SETTINGS | {"max_iter": 10})),
    }
    for label, measure in operations.items():
        tenth = ("headrace, a tenth of the rows", measure(few)) if trial.baseline else None
        yield trial.row(f"{label}, n = {many.shape.n}", measure(many), tenth)


def _cpu_fit(trial: _Trial) -> Iterator[Measurement]:
    problem = make_problem(SHAPES["cpu"], trial.processor)
    ours, other = trial.fit(problem), None
    if trial.baseline and installed("sklearn"):
        seconds, predict = trial.processor.time(lambda: nystroem_ridge(problem), min(trial.repeats, _SLOW_REPEATS))
        other = "scikit-learn Nystroem + Ridge", _scored(seconds, predict(problem.x_test), problem)
    yield trial.row("fit, default settings", ours, other)


_Case = Callable[[_Trial], Iterator[Measurement]]
_DEFAULT: dict[str, _Case] = {
    **{name: functools.partial(_against_blocks, name) for name in ("higgs", "taxi", "msd", "timit", "higgs64", "wide")},
    "higgs-fit": _higgs_fit,
    "streamed": _streamed,
    "csr": _csr,
    "kernels": _kernels,
    "neighbors": _neighbors,
    "rows": _rows,
}
CASES = Cases(
    "kernel",
    _Trial,
    {**_DEFAULT, "huge-fit": _huge_fit},
    {"cpu": functools.partial(_against_blocks, "cpu"), "cpu-fit": _cpu_fit, "cpu-csr": _csr},
    list(_DEFAULT),
    cpu_default_too=("kernels", "neighbors", "rows"),
    only_on_gpu=("streamed",),
)


def run(
    shapes: list[str] | None = None,
    *,
    device: str = "auto",
    memory: str | None = None,
    repeats: int = 5,
    baseline: bool = True,
) -> Iterator[Measurement]:
    """Time kernel products and fits, yielding each measurement as it is made.

    Parameters
    ----------
    shapes : list of str, optional
        The cases to run. By default the last six on a CPU, and on a GPU all but ``huge-fit`` and the last three.

        - ``higgs``, ``taxi``, ``msd``, ``timit``, ``higgs64``, ``wide``: `dmmv` against blocks in an array library.
        - ``higgs-fit``: a fit with Falkon's settings, whose test MSE is 0.0689, and one with the default settings.
        - ``huge-fit``: one such fit of 1e7 rows with 1e5 centres, without a warm-up, and its peak memory.
        - ``csr``: `dmmv` on sparse rows of a million features, against cuSPARSE's products in blocks.
        - ``streamed``: `dmmv` on 5.6 GB of ordinary host memory, against the same data on the GPU.
        - ``kernels``: the other distance kernels against the Gaussian, on ``higgs`` or, on a CPU, on ``cpu``.
        - ``neighbors``: shapes next to that one, which should be about as fast.
        - ``rows``: `dmmv` and a fit against the same on a tenth of the rows.
        - ``cpu``: `dmmv` on the CPU against the faster of NumPy and torch, each at its best block size.
        - ``cpu-fit``: a fit on the CPU against scikit-learn's ``Nystroem`` and ``Ridge``, if installed.
        - ``cpu-csr``: ``csr`` on the CPU, against SciPy's products in blocks of the best size on all cores.
    device : str
        "auto" is the GPU if there is one; several have commas between them. GPU cases need torch or CuPy.
    memory : str, optional
        The budget of every call. ``streamed`` has "1GB" and ``huge-fit`` "100GB" unless this says otherwise.
    repeats : int
        Each time is the median of this many calls, after one to warm up. Slow baselines get at most three.
    baseline : bool
        Whether to time the baselines too.

    Examples
    --------
    >>> from headrace.bench import kernel
    >>> (row,) = kernel.run(["cpu"], repeats=1, baseline=False)
    >>> row.error < 1e-5
    True
    """
    return CASES.run(shapes, device, memory, repeats, baseline)
