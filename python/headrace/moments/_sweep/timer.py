"""The times of one size: from host to host, and with the arrays on a GPU."""

from __future__ import annotations

import functools
import math
import time
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from headrace._arrays import AnyArray
from headrace._info import info
from headrace._memory import pinned_empty
from headrace.moments._inversion import invert
from headrace.moments._sweep.cells import Cells

if TYPE_CHECKING:
    from headrace._processor import Processor

_GPU_SHARE = 0.8  # Of its memory, for the arrays that stay on it.


class Timer:
    """Holds host memory for the largest size, of which every size uses the beginning."""

    def __init__(self, cells: Cells, devices: tuple[str, ...], largest: int) -> None:
        from headrace.io import require_memory

        require_memory(largest * cells.bytes_per_cell, f"moments.sweep: {largest:.4g} cells need", "lower the sizes.")
        self._cells = cells
        self._on_gpu = devices[0] != "cpu"
        self._gpu = _holder(devices[0]) if self._on_gpu else None
        empty: Callable[[int, str], NDArray[Any]] = np.empty if set(devices) == {"cpu"} else pinned_empty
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
        memory = next((found.memory for found in info().gpus if gpu and found.device == gpu.device), 0)
        if gpu is None or count * self._cells.bytes_per_cell > _GPU_SHARE * memory:
            return [math.nan] * trials
        gpu.release()  # The arrays of the last size are too small to be used again.
        out = [gpu.empty((*shape, count), dtype) for dtype, shape in self._cells.layout[1:]]
        return self._time(gpu.put(m), out, trials, gpu.device, gpu.wait)

    def _time(
        self, m: AnyArray, out: list[AnyArray], trials: int, device: str | None, wait: Callable[[], None]
    ) -> list[float]:
        cells, times = self._cells, []
        call = functools.partial(invert, form=cells.form, out=tuple(out), errors="flag", device=device)
        out[0][...] = math.nan  # What an earlier size left must not pass for a result.
        for _ in range(trials + 1):
            wait()
            start = time.perf_counter_ns()
            call(m, cells.method)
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
