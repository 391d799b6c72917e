"""The time of inversion against the number of cells, with every result verified."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import headrace as hr
from headrace import _arrays, _config, _values
from headrace._arrays import AnyArray
from headrace._config import DeviceLike, MemoryLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from headrace._processor import Processor

_DISTINCT_CELLS = 4099  # They repeat. A prime, so that a chunk in the wrong place does not pass for the right one.
_BLOCK_CELLS = 8 * _DISTINCT_CELLS  # Filled or verified at a time.
_TOLERANCE = 2000  # In roundings of the sum that makes a moment.
_GPU_SHARE = 0.8  # Of its memory, for the arrays that stay on it.


class SweepRow(NamedTuple):
    """One trial of a `Sweep`. The fields are the columns of its CSV file.

    Attributes
    ----------
    method, nodes, dtype, form
        What was inverted.
    device, streams
        The devices, with ``+`` between them, and the chunks in flight to each GPU.
    cells, trial
        The size, and the trial's number from 0.
    kernel_ms
        With the moments and the result on the first device. NaN for a GPU that they do not fit, or without torch or
        CuPy to hold them there. On the CPU there is nothing to copy, and it equals `total_ms`.
    total_ms
        From host memory to host memory, which for a GPU is pinned.

    Examples
    --------
    >>> sweep("hyqmom", 3, sizes=[10], trials=1, device="cpu").rows[0][:8]
    ('hyqmom', 3, 'float32', 'cpu', 3, 'nodes', 10, 0)
    """

    method: str
    nodes: int
    dtype: str
    device: str
    streams: int
    form: str
    cells: int
    trial: int
    kernel_ms: float
    total_ms: float


@dataclass(frozen=True, repr=False)
class Sweep:
    """The result of `sweep`.

    Attributes
    ----------
    rows
        A `SweepRow` for each trial of each size, the sizes ascending.

    Examples
    --------
    >>> table = sweep("chyqmom", 4, sizes=[10, 1000], trials=3, device="cpu")
    >>> table
    Sweep(chyqmom with 4 nodes in float32 on cpu, 6 trials from 10 to 1,000 cells)
    >>> table.plot().savefig("sweep.png")
    """

    rows: tuple[SweepRow, ...]

    @property
    def subject(self) -> str:
        """What was timed, in words."""
        row = self.rows[0]
        form = ", factored," if row.form == "factored" else ""
        return f"{row.method} with {row.nodes} nodes{form} in {row.dtype} on {row.device}"

    def __repr__(self) -> str:
        first, last = self.rows[0].cells, self.rows[-1].cells
        return f"Sweep({self.subject}, {len(self.rows):,} trials from {first:,} to {last:,} cells)"

    def medians(self) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
        """Return the sizes, and the median ``kernel_ms`` and ``total_ms`` of each."""
        cells = np.unique([row.cells for row in self.rows])
        times = np.reshape([(row.kernel_ms, row.total_ms) for row in self.rows], (len(cells), -1, 2))
        kernel_ms, total_ms = np.median(times, axis=1).T
        return cells, kernel_ms, total_ms

    def plot(self) -> Figure:
        """Draw the time of a call, and of one cell, against the number of cells."""
        from headrace.plot.moments import plot_sweep

        return plot_sweep(self)


def sweep(
    method: str,
    nodes: int,
    *,
    sizes: ArrayLike | None = None,
    trials: int = 5,
    path: str | os.PathLike[str] | None = None,
    dtype: DTypeLike = "float32",
    form: str = "nodes",
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> Sweep:
    """Time `invert` on random skewed, correlated cells at each of several sizes.

    Each size has one call that is not timed. The result of its last trial is projected back to moments, and a wrong one
    raises ``numpy.linalg.LinAlgError``. Results go into arrays that exist already.

    Parameters
    ----------
    method, nodes, form
        As for `invert`.
    sizes
        Numbers of cells, which are rounded down and sorted; repeats are dropped. Default: 200 from 10 to 1e7, evenly
        spaced in the logarithm.
    trials
        The timed calls of each size.
    path
        A CSV file with a `SweepRow` on each line. Each size is flushed to it once verified, so an interrupted sweep
        keeps what it has measured.
    dtype
        float32 or float64.
    device
        Here ``"auto"`` is the first GPU, if there is one.

    Examples
    --------
    >>> table = sweep("chyqmom", 9, sizes=[10, 10.5, 99.9], trials=2, path="sweep.csv")
    >>> [(row.cells, row.trial) for row in table.rows]
    [(10, 0), (10, 1), (99, 0), (99, 1)]
    >>> Path("sweep.csv").read_text().splitlines()[0]
    'method,nodes,dtype,device,streams,form,cells,trial,kernel_ms,total_ms'
    """
    from headrace.io import check_output

    counts = _counts(np.logspace(1, 7, 200) if sizes is None else sizes)
    if _values.integer("trials", trials) < 1:
        raise ValueError(f"moments.sweep: trials is {trials}; it must be at least 1.")
    if path is not None:
        check_output(Path(path))
    progress = _config.current().progress or (lambda _stage, _done, _total: None)
    devices = _devices(device)

    rows: list[SweepRow] = []
    with _config.config(device=devices, memory=memory, progress=False), contextlib.ExitStack() as stack:
        try:
            cells = _Cells(method, nodes, _float_type(dtype), form)
        except ValueError as error:  # The calls that it makes know which closures exist.
            raise ValueError(re.sub(r"^moments\.\w+", "moments.sweep", str(error))) from None
        timer = _Timer(cells, devices, counts[-1])
        labels = method, int(nodes), cells.moments.dtype.name, "+".join(devices), _config.current().streams, form
        file = None
        for index, count in enumerate(counts):
            progress("measuring", sum(counts[:index]), sum(counts))
            times = timer.measure(count, trials)
            rows += (SweepRow(*labels, count, trial, *pair) for trial, pair in enumerate(times))
            if path is not None:
                file = file or stack.enter_context(Path(path).open("wb"))  # Until now, an older file was safe.
                _append(file, rows[-trials:])
        progress("measuring", sum(counts), sum(counts))
    return Sweep(tuple(rows))


def _counts(sizes: ArrayLike) -> list[int]:
    values = np.atleast_1d(_arrays.floats("sizes", sizes))
    if values.ndim != 1 or not values.size:
        raise ValueError(f"moments.sweep: sizes has shape {values.shape}; it must be a list with at least one size.")
    if (bad := ~((values >= 1) & (values < np.inf))).any():
        raise ValueError(f"moments.sweep: sizes[{bad.argmax()}] is {values[bad][0]:g}; a size must be 1 or more cells.")
    return [int(value) for value in np.unique(np.floor(values))]


def _float_type(dtype: DTypeLike) -> str:
    with contextlib.suppress(TypeError, ValueError):
        if dtype is not None and (name := np.dtype(dtype).name) in ("float32", "float64"):
            return name
    raise ValueError(f"moments.sweep: dtype is {dtype!r}; it must be float32 or float64.")


def _devices(device: DeviceLike) -> tuple[str, ...]:
    """By name, since the table must say where each time was taken."""
    names = _config.current().with_call(device, None).devices
    if names is None:
        names = _config.current().with_call(os.environ.get("HEADRACE_DEVICE") or "auto", None).devices
    return names or (next((gpu.device for gpu in hr.info().gpus), "cpu"),)


def _append(file: BinaryIO, rows: Sequence[SweepRow]) -> None:
    from headrace.io import append_csv

    append_csv(file, dict(zip(SweepRow._fields, map(np.array, zip(*rows, strict=True)), strict=True)))
    file.flush()


class _Cells:
    """The moments of random quadratures, and the proof that an inversion has them."""

    def __init__(self, method: str, nodes: int, dtype: str, form: str) -> None:
        self.method, self.form = method, form
        self.exponents = np.asarray(hr.moments.indices(method, nodes))
        weights, abscissas = _random_quadratures(nodes, self.exponents.shape[1])
        terms = weights * np.prod(abscissas ** self.exponents[:, :, None, None], axis=1)
        repeats = _BLOCK_CELLS // _DISTINCT_CELLS
        self.moments = np.tile(terms.sum(axis=1), repeats).astype(dtype)
        self._allowed = np.tile(_TOLERANCE * np.finfo(dtype).eps * np.abs(terms).sum(axis=1), repeats).astype(dtype)

        one = hr.moments.invert(self.moments[:, :1], method, form=form)
        out = (one.factored, one.status) if form == "factored" else (one.weights, one.abscissas, one.status)
        #: The type, and the shape of one cell, of the moments and then of each part of the result.
        self.layout = [(array.dtype.name, array.shape[:-1]) for array in (self.moments, *out)]
        self.bytes_per_cell = sum(np.dtype(name).itemsize * math.prod(shape) for name, shape in self.layout)

    def fill(self, m: NDArray[Any]) -> None:
        for first in range(0, m.shape[1], _BLOCK_CELLS):
            m[:, first : first + _BLOCK_CELLS] = self.moments[:, : m.shape[1] - first]

    def verify(self, out: Sequence[AnyArray]) -> None:
        count = out[-1].shape[0]
        for first in range(0, count, _BLOCK_CELLS):
            *parts, status = (_arrays.to_numpy(array[..., first : first + _BLOCK_CELLS]) for array in out)
            weights, abscissas, factored = (None, None, *parts) if self.form == "factored" else (*parts, None)
            q = hr.moments.Quadrature(weights, abscissas, status, factored, None)
            error = np.abs(hr.moments.project(q, self.exponents, device="cpu") - self.moments[:, : len(status)])
            wrong = ~(error <= self._allowed[:, : len(status)])
            # Many nodes in one direction are beyond the precision. The status says so, and mass and mean still hold.
            wrong[2:] &= (status & hr.moments.Status.REDUCED) == 0
            if wrong.any():
                cell = first + int(wrong.any(axis=0).argmax())
                raise np.linalg.LinAlgError(
                    f"moments.sweep: the nodes of cell {cell:,} of {count:,} do not have its moments, so the times of "
                    "this size are not kept. The fault is in headrace or the device; please report it."
                )


def _random_quadratures(nodes: int, dims: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Perturbed Gauss-Hermite rules in independent directions, mixed by a lower triangular matrix and shifted."""
    rng, points, n = np.random.default_rng(0), round(nodes ** (1 / dims)), _DISTINCT_CELLS
    x, w = np.polynomial.hermite_e.hermegauss(points)
    rules = x[:, None] + rng.uniform(-0.2, 0.2, (dims, points, n))
    shares = (w / w.sum())[:, None] * rng.uniform(0.6, 1.4, (dims, points, n))
    picks = np.arange(dims)[:, None], np.indices([points] * dims).reshape(dims, -1)
    mixing = (np.eye(dims) + np.tri(dims, k=-1) / 2)[:, :, None] * rng.uniform(0.5, 1.5, (dims, dims, n))
    abscissas = rng.uniform(-0.5, 0.5, (dims, 1, n)) + np.einsum("ijc,jkc->ikc", mixing, rules[picks])
    return shares[picks].prod(axis=0), abscissas


class _Timer:
    """Holds host memory for the largest size, of which every size uses the beginning."""

    def __init__(self, cells: _Cells, devices: tuple[str, ...], largest: int) -> None:
        from headrace.io import require_memory

        require_memory(largest * cells.bytes_per_cell, f"moments.sweep: {largest:.4g} cells need", "lower the sizes.")
        self._cells = cells
        self._on_gpu = devices[0] != "cpu"
        self._gpu = _holder(devices[0]) if self._on_gpu else None
        empty: Callable[[int, str], NDArray[Any]] = np.empty if set(devices) == {"cpu"} else hr.pinned_empty
        self._buffers = [empty(largest * math.prod(shape), dtype) for dtype, shape in cells.layout]

    def measure(self, count: int, trials: int) -> list[tuple[float, float]]:
        """The kernel's and the total time of each trial."""
        m, *out = (
            buffer[: count * math.prod(shape)].reshape(*shape, count)
            for buffer, (_, shape) in zip(self._buffers, self._cells.layout, strict=True)
        )
        self._cells.fill(m)
        total = self._time(m, out, trials, None, lambda: None)
        kernel = self._resident(m, trials) if self._on_gpu else total
        return list(zip(kernel, total, strict=True))

    def _resident(self, m: NDArray[Any], trials: int) -> list[float]:
        gpu, count = self._gpu, m.shape[1]
        memory = next((found.memory for found in hr.info().gpus if gpu and found.device == gpu.device), 0)
        if gpu is None or count * self._cells.bytes_per_cell > _GPU_SHARE * memory:
            return [math.nan] * trials
        gpu.release()  # The arrays of the last size are too small to be used again.
        out = [gpu.empty((*shape, count), dtype) for dtype, shape in self._cells.layout[1:]]
        return self._time(gpu.put(m), out, trials, gpu.device, gpu.wait)

    def _time(
        self, m: AnyArray, out: list[AnyArray], trials: int, device: str | None, wait: Callable[[], None]
    ) -> list[float]:
        cells, times = self._cells, []
        invert = functools.partial(hr.moments.invert, form=cells.form, out=tuple(out), errors="flag", device=device)
        out[0][...] = math.nan  # What an earlier size left must not pass for a result.
        for _ in range(trials + 1):
            wait()
            start = time.perf_counter_ns()
            invert(m, cells.method)
            wait()
            times.append((time.perf_counter_ns() - start) / 1e6)
        cells.verify(out)
        return times[1:]


def _holder(device: str) -> Processor | None:
    """The library that keeps arrays on this GPU."""
    from headrace._processor import choose_processor

    try:
        return choose_processor(device)
    except RuntimeError:
        message = "moments.sweep: kernel_ms is NaN, as it needs torch or CuPy to keep the arrays on the GPU."
        warnings.warn(message, stacklevel=4)
        return None
