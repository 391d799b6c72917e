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
from headrace._processor import Array, installed
from headrace.bench import _eigh_cusolver as cusolver
from headrace.bench._cases import Cases, Conditions, Family
from headrace.bench._ceilings import Ceilings, Floor
from headrace.bench._eigh_data import gaussian, mixed, ratios
from headrace.bench._measurement import Measurement, with_floor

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
_CHOOSING_REPEATS = 3  # To find the faster of two routines, which then gets all the repeats.


@dataclass(frozen=True)
class _Figure:
    name: str
    seconds: float
    residual: float
    orthogonality: float
    floor: Floor | None = None


class _Trial(Conditions):
    """The measurements that cases are made of."""

    def ours(self, a: Array, method: str = "auto", threads: int | None = None) -> _Figure:
        call = functools.partial(hr.linalg.eigh, a, method=method, **self.settings)
        with hr.config(threads=threads):
            seconds, (w, v) = self.processor.time(call, self.repeats)
        figure = self._figure(f"{len(a)} x {a.shape[1]} {_dtype(a)}", seconds, a, w, v)
        # Jacobi's work depends on its sweeps.
        return figure if method == "jacobi" else replace(figure, floor=_floor(Ceilings(self.processor, threads), a))

    def own_baseline(self, batch: int, n: int, dtype: str, threads: int | None = None) -> _Figure | None:
        if not self.baseline:
            return None
        figure = self.ours(gaussian(self.processor, batch, n, dtype), threads=threads)
        return replace(figure, name=f"headrace, {figure.name}")

    def peer(self, a: Array, routines: tuple[str, ...]) -> _Figure | None:
        """The fastest of these routines of cuSOLVER, or NumPy on the host."""
        if not self.baseline:
            return None
        if not self.processor.on_gpu:
            seconds, (w, v) = self.processor.time(lambda: np.linalg.eigh(a), self.repeats)
            return self._figure("numpy.linalg.eigh", seconds, a, w, v)
        if len(routines) > 1 and self.repeats > _CHOOSING_REPEATS:
            quick = replace(self, repeats=_CHOOSING_REPEATS)._each_routine(a, routines)
            routines = tuple(sorted(quick, key=lambda routine: quick[routine].seconds)[:1])
        return min(self._each_routine(a, routines).values(), key=lambda figure: figure.seconds, default=None)

    def row(self, ours: _Figure, other: _Figure | None, *details: str, note: str = "") -> Measurement:
        operation = ", ".join([ours.name, *details, self.place])
        row = Measurement("", operation, self.processor.hardware, ours.seconds, ours.residual, "residual", note=note)
        row = with_floor(replace(row, orthogonality=ours.orthogonality), ours.floor)
        if other is None:
            return row
        return replace(
            row,
            baseline=other.name,
            baseline_seconds=other.seconds,
            baseline_error=other.residual,
            baseline_orthogonality=other.orthogonality,
        )

    def _each_routine(self, a: Array, routines: tuple[str, ...]) -> dict[str, _Figure]:
        figures = {}
        for routine in routines:
            try:
                figures[routine] = self._cusolver(a, routine)
            except RuntimeError as error:
                shape = f"{len(a)} x {a.shape[1]}"
                warnings.warn(f"bench.eigh: cuSOLVER's {routine} is left out of {shape}: {error}.", stacklevel=1)
        return figures

    def _cusolver(self, a: Array, routine: str) -> _Figure:
        with cusolver.solver_for(self.processor, a) as solver:
            seconds, w, v, failed = solver.time(routine, self.repeats)
        return self._figure(f"cuSOLVER {routine}" + (f" ({failed} not converged)" if failed else ""), seconds, a, w, v)

    def _figure(self, name: str, seconds: float, a: Array, w: Array, v: Array) -> _Figure:
        return _Figure(name, seconds, *ratios(self.processor, a, w, v, _dtype(a)))


def _dtype(a: Array) -> str:
    return str(a.dtype).removeprefix("torch.")


def _floor(ceilings: Ceilings, a: Array) -> Floor:
    """The tridiagonal problem counts for nothing, since deflation can take away its products."""
    (batch, n, _), dtype = a.shape, _dtype(a)
    memory = ceilings.memory(1.5 * a.nbytes, "a triangle in and the vectors out")
    if not (ceilings.processor.on_gpu and dtype == "float32"):
        return max(memory, ceilings.products(10 / 3 * batch * n**3, dtype, "10/3 n^3 to reduce and to transform back"))
    reduction = ceilings.products(4 / 3 * batch * n**3, dtype, "4/3 n^3 to reduce")
    return max(memory, reduction + ceilings.products(6 * batch * n**3, "float16", "3 x 2 n^3 to transform back"))


def _shape(name: str, trial: _Trial) -> Iterator[Measurement]:
    batch, n = map(int, name.split("x"))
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
            note = f"{above.seconds / batch * 1e6:.4g} us each"
            yield trial.row(above, trial.own_baseline(batch, n, dtype), note=note)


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
        ours = trial.ours(a, threads=1)
        with pools.threadpool_limits(1, user_api="blas") if pools else contextlib.nullcontext():
            other = trial.peer(a, ())
        yield trial.row(ours, other and replace(other, name=f"{other.name}, {threads}"), "1 thread")


def _all_threads(trial: _Trial) -> Iterator[Measurement]:
    threads = hr.info().threads
    for share, n in _CPU_SHARES:
        batch = math.ceil(_LEAST_CPU_SHARES / threads) * threads * share
        ours = trial.ours(gaussian(trial.processor, batch, n, "float64"), threads=threads)
        alone, note = trial.own_baseline(batch, n, "float64", threads=1), ""
        if alone and threads > 1:
            note = f"{(alone.seconds / ours.seconds - 1) / (threads - 1):.0%} for each further core"
        count = "1 thread" if threads == 1 else f"{threads} threads"
        yield trial.row(ours, alone and replace(alone, name="headrace, 1 thread"), count, note=note)


_Case = Callable[[_Trial], Iterator[Measurement]]
_NAMED: dict[str, _Case] = {
    "jacobi": _jacobi,
    "mixed": _mixed,
    "boundaries": _boundaries,
    "neighbors": _neighbors,
}
CASES = Cases(
    "eigh",
    _Trial,
    _NAMED,
    {"cpu": _one_thread, "cpu-threads": _all_threads},
    [*_SHAPES, *_NAMED],
    family=Family(_SHAPE, "shapes such as 64x512", _shape),
)


def run(
    shapes: list[str] | None = None,
    *,
    device: str = "auto",
    memory: str | None = None,
    repeats: int = 11,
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
    return CASES.run(shapes, device, memory, repeats, baseline)
