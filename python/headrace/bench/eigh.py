"""The benchmark of `headrace.linalg.eigh`: values and vectors of a batch, beside cuSOLVER's or LAPACK's."""

import contextlib
import functools
import math
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

import headrace as hr
from headrace._processor import Array, Processor, choose_processor, installed
from headrace.bench import _eigh_cusolver as cusolver
from headrace.bench._arguments import check_arguments
from headrace.bench._eigh_data import gaussian, mixed, ratios
from headrace.bench._measurement import Measurement

__all__ = ["run"]

_DTYPES = ("float32", "float64")
_SHAPE = re.compile(r"([1-9][0-9]*)x([1-9][0-9]*)")
_SHAPES = (
    *("64x512", "1000000x3", "262144x8", "16384x32", "20x32", "4096x64"),
    *("1024x128", "256x256", "640x512", "60x1024", "8x2048"),
)

# These are pairs of a batch and an order.
_HEADLINE = (64, 512)
_NEIGHBORS = ((63, 512), (64, 500))
_BOUNDARIES = (
    *((65_536, 12), (65_536, 16), (32_768, 24), (16_384, 32), (8192, 48), (4096, 64)),
    *((4096, 96), (2048, 128), (1024, 256), (256, 512), (60, 1024)),
)
_CPU_SHARES = ((50_000, 3), (8192, 8), (512, 32), (1, 512))  # Each takes LAPACK about a twentieth of a second.

_LEAST_CPU_SHARES = 4
_LARGEST_SYEVJ_ORDER = 64


@dataclass(frozen=True)
class _Figure:
    name: str
    seconds: float
    residual: float
    orthogonality: float


@dataclass(frozen=True)
class _Trial:
    """One case being run: its settings, and the measurements that cases are made of."""

    case: str
    processor: Processor
    memory: str | None
    repeats: int
    baseline: bool

    def ours(self, a: Array, method: str = "auto") -> _Figure:
        call = functools.partial(hr.linalg.eigh, a, method=method, device=self.processor.workers, memory=self.memory)
        seconds, (w, v) = self.processor.time(call, self.repeats)
        return self._figure(f"{len(a)} x {a.shape[1]} {_dtype(a)}", seconds, a, w, v)

    def own_baseline(self, batch: int, n: int, dtype: str) -> _Figure | None:
        if not self.baseline:
            return None
        figure = self.ours(gaussian(self.processor, batch, n, dtype))
        return replace(figure, name=f"headrace, {figure.name}")

    def peer(self, a: Array, routines: tuple[str, ...]) -> _Figure | None:
        """The fastest of these routines of cuSOLVER, or NumPy on the host."""
        if not self.baseline:
            return None
        if not self.processor.on_gpu:
            seconds, (w, v) = self.processor.time(lambda: np.linalg.eigh(a), self.repeats)
            return self._figure("numpy.linalg.eigh", seconds, a, w, v)
        figures = []
        for routine in routines:
            try:
                figures.append(self._cusolver(a, routine))
            except RuntimeError as error:
                warnings.warn(f"bench.eigh: cuSOLVER's {routine} is left out of {self.case}: {error}.", stacklevel=1)
        return min(figures, key=lambda figure: figure.seconds, default=None)

    def row(self, ours: _Figure, other: _Figure | None, *notes: str) -> Measurement:
        operation = ", ".join([ours.name, *notes, "device data" if self.processor.on_gpu else "host data"])
        hardware = self.processor.hardware
        row = Measurement(
            self.case, operation, hardware, ours.seconds, ours.residual, "residual", orthogonality=ours.orthogonality
        )
        if other is None:
            return row
        return replace(
            row,
            baseline=other.name,
            baseline_seconds=other.seconds,
            baseline_error=other.residual,
            baseline_orthogonality=other.orthogonality,
        )

    def _cusolver(self, a: Array, routine: str) -> _Figure:
        with cusolver.solver_for(self.processor, a) as solver:
            seconds, w, v, failed = solver.time(routine, self.repeats)
        return self._figure(f"cuSOLVER {routine}" + (f" ({failed} not converged)" if failed else ""), seconds, a, w, v)

    def _figure(self, name: str, seconds: float, a: Array, w: Array, v: Array) -> _Figure:
        return _Figure(name, seconds, *ratios(self.processor, a, w, v, _dtype(a)))


def _dtype(a: Array) -> str:
    return str(a.dtype).removeprefix("torch.")


def _shape(trial: _Trial) -> Iterator[Measurement]:
    batch, n = map(int, trial.case.split("x"))
    routines = (cusolver.SYEVJ, cusolver.XSYEV) if n <= _LARGEST_SYEVJ_ORDER else (cusolver.XSYEV,)
    for dtype in _DTYPES:
        a = gaussian(trial.processor, batch, n, dtype)
        yield trial.row(trial.ours(a), trial.peer(a, routines))


def _jacobi(trial: _Trial) -> Iterator[Measurement]:
    a = gaussian(trial.processor, *_HEADLINE, "float32")
    yield trial.row(trial.ours(a, "jacobi"), trial.peer(a, (cusolver.SYEVJ,)), "Jacobi")


def _mixed(trial: _Trial) -> Iterator[Measurement]:
    for dtype in _DTYPES:
        ours = trial.ours(mixed(trial.processor, *_HEADLINE, dtype))
        yield trial.row(ours, trial.own_baseline(*_HEADLINE, dtype), "hard spectra")


def _boundaries(trial: _Trial) -> Iterator[Measurement]:
    for dtype in _DTYPES:
        for batch, n in _BOUNDARIES:
            above = trial.ours(gaussian(trial.processor, batch, n + 1, dtype))
            below = trial.own_baseline(batch, n, dtype)
            yield trial.row(_with_cost(above, batch), below and _with_cost(below, batch))


def _with_cost(figure: _Figure, batch: int) -> _Figure:
    return replace(figure, name=f"{figure.name} ({figure.seconds / batch * 1e6:.4g} us each)")


def _neighbors(trial: _Trial) -> Iterator[Measurement]:
    for dtype in _DTYPES:
        headline = trial.own_baseline(*_HEADLINE, dtype)
        for batch, n in _NEIGHBORS:
            yield trial.row(trial.ours(gaussian(trial.processor, batch, n, dtype)), headline)


def _one_thread(trial: _Trial) -> Iterator[Measurement]:
    pools = installed("threadpoolctl")
    threads = "1 thread" if pools else "all threads (threadpoolctl is not installed)"
    for share, n in _CPU_SHARES:
        a = gaussian(trial.processor, _LEAST_CPU_SHARES * share, n, "float64")
        with hr.config(threads=1):
            ours = trial.ours(a)
        with pools.threadpool_limits(1, user_api="blas") if pools else contextlib.nullcontext():
            other = trial.peer(a, ())
        yield trial.row(ours, other and replace(other, name=f"{other.name}, {threads}"), "1 thread")


def _all_threads(trial: _Trial) -> Iterator[Measurement]:
    threads = hr.info().threads
    for share, n in _CPU_SHARES:
        batch = math.ceil(_LEAST_CPU_SHARES / threads) * threads * share
        with hr.config(threads=threads):
            ours = trial.ours(gaussian(trial.processor, batch, n, "float64"))
        with hr.config(threads=1):
            alone = trial.own_baseline(batch, n, "float64")
        note = "1 thread" if threads == 1 else f"{threads} threads"
        if alone and threads > 1:
            note += f" ({(alone.seconds / ours.seconds - 1) / (threads - 1):.0%} for each further core)"
        yield trial.row(ours, alone and replace(alone, name="headrace, 1 thread"), note)


_Case = Callable[[_Trial], Iterator[Measurement]]
_GPU_CASES: dict[str, _Case] = {
    **dict.fromkeys(_SHAPES, _shape),
    "jacobi": _jacobi,
    "mixed": _mixed,
    "boundaries": _boundaries,
    "neighbors": _neighbors,
}
_CPU_CASES: dict[str, _Case] = {"cpu": _one_thread, "cpu-threads": _all_threads}


def run(
    shapes: list[str] | None = None,
    *,
    device: str = "auto",
    memory: str | None = None,
    repeats: int = 5,
    baseline: bool = True,
) -> Iterator[Measurement]:
    """Time values and vectors of X + X', X standard normal, at default options, yielding each measurement.

    The errors are LAPACK's two test ratios, in float64 and 1-norms, with u the spacing of the format at 1: the residual
    |A - V diag(w) V'| / (n u |A|) and the orthogonality |I - V'V| / (n u). A large batch is sampled for them.

    Parameters
    ----------
    shapes : list of str, optional
        The cases to run. By default the last two on a CPU, and all the others on a GPU.

        - ``64x512``, ``1000000x3``, ``262144x8``, ``16384x32``, ``20x32``, ``4096x64``, ``1024x128``, ``256x256``,
          ``640x512``, ``60x1024``, ``8x2048``, or any other batch and order: float32 and float64, against the faster
          of cuSOLVER's XsyevBatched and syevjBatched. The latter is not run above order 64, where an H200 takes 3 to
          12 times as long over it. Their times leave out the workspace and the copy of the input; ours leaves out
          nothing. On a CPU the baseline is NumPy.
        - ``jacobi``: 64 x 512 in float32 by Jacobi's method, against syevjBatched, each at its default tolerance.
        - ``mixed``: 64 x 512 with clustered, geometric and low-rank spectra, against our own time on X + X'.
        - ``boundaries``: order n + 1 against our own time at each n where the kernel changes, in equal batches.
        - ``neighbors``: 63 x 512 and 64 x 500, against our own time on 64 x 512.
        - ``cpu``: orders 3, 8, 32 and 512 in float64 on one thread, against `numpy.linalg.eigh` on one thread.
        - ``cpu-threads``: those orders on all threads, against our own time on one.
    device : str
        "auto" is the GPU if there is one; several have commas between them. GPU cases need torch or CuPy, and
        cuSOLVER's times need torch.
    memory : str, optional
        The budget of our calls.
    repeats : int
        Each time is the median of this many calls, after a warm-up.
    baseline : bool
        Whether to time the baselines too.

    Examples
    --------
    >>> from headrace.bench import eigh
    >>> for row in eigh.run(["100x4"], device="cpu", repeats=1, baseline=False):
    ...     print(row.operation, row.error < 10, row.orthogonality < 10)
    100 x 4 float32, host data True True
    100 x 4 float64, host data True True
    """
    cases = _GPU_CASES | _CPU_CASES
    listed = ", ".join(case for case in cases if case not in _SHAPES) + ", and shapes such as 64x512"
    check_arguments("eigh", shapes, repeats, lambda name: name in cases or _SHAPE.fullmatch(name), listed)
    processor = choose_processor(device) if shapes is None or set(shapes) - set(_CPU_CASES) else Processor()
    if shapes is None:
        shapes = list(_GPU_CASES if processor.on_gpu else _CPU_CASES)

    def measure(names: list[str]) -> Iterator[Measurement]:
        for name in names:
            chosen = Processor() if name in _CPU_CASES else processor
            yield from cases.get(name, _shape)(_Trial(name, chosen, memory, repeats, baseline))
            chosen.release()

    return measure(shapes)
