"""The settings of a run of the moments benchmark, and the measurements that its cases are made of."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import Array, Processor, installed
from headrace.bench._measurement import Measurement
from headrace.bench._moments_oracle import Values

_QUEUED_CALLS = 10
_SAMPLED_CELLS = 200


@dataclass(frozen=True)
class Figure:
    name: str
    seconds: float
    error: float | None = None


def sample(cells: int, size: int = _SAMPLED_CELLS) -> slice:
    """About `size` cells, the last among them."""
    step = max(cells // size, 1) | 1
    return slice((cells - 1) % step, None, step)


def in_threads(work: Callable[[slice], object], cells: int) -> None:
    """Shares a range of cells among as many threads as the library uses."""
    threads = hr.info().threads
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, [slice(cells * i // threads, cells * (i + 1) // threads) for i in range(threads)]))


def _jax_on_gpu() -> Any:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or it takes three quarters of the GPU.
    jax = installed("jax")
    return jax if jax and jax.default_backend() == "gpu" else None


@dataclass(frozen=True, eq=False)
class Trial:
    processor: Processor
    memory: str | None
    repeats: int
    baseline: bool
    #: What several rows share: blocks of random cells, and the oracle's answers.
    known: dict[object, Any] = field(default_factory=dict)

    @property
    def place(self) -> str:
        return "device data" if self.processor.on_gpu else "host data"

    @property
    def settings(self) -> dict[str, Any]:
        return {"device": self.processor.workers, "memory": self.memory}

    def once(self, function: Callable[..., Any], *arguments: object) -> Any:
        if (function, arguments) not in self.known:
            self.known[function, arguments] = function(*arguments)
        return self.known[function, arguments]

    def tile(self, block: Values, cells: int, dtype: str) -> Array:
        """Repeats a block of cells, on the processor."""
        whole, done = self.processor.empty((len(block), cells), dtype), min(block.shape[1], cells)
        whole[:, :done] = self.processor.put(np.ascontiguousarray(block[:, :done], dtype))
        while done < cells:
            whole[:, done : 2 * done] = whole[:, : min(done, cells - done)]
            done *= 2
        return whole

    def on_host(self, array: Array) -> Values:
        return self.processor.get(array) if type(array).__module__.startswith(("torch", "cupy")) else np.asarray(array)

    def seconds(self, call: Callable[[], object], calls: int = 1) -> float:
        """For one of `calls` calls in a row, with one wait after them all. No result is kept."""

        def several() -> None:
            for _ in range(calls):
                call()

        return self.processor.time(several, self.repeats)[0] / calls

    def queued_seconds(self, call: Callable[[], object]) -> float:
        return self.seconds(call, _QUEUED_CALLS if self.processor.on_gpu else 1)

    def short_call(self, call: Callable[..., object]) -> tuple[float, list[str]]:
        """On a GPU, the time of a call in a queue, with that of a lone one as a note."""
        alone = self.seconds(call)
        if not self.processor.on_gpu:
            return alone, []
        queued = self.queued_seconds(functools.partial(call, errors="flag"))
        return queued, [f"queue of {_QUEUED_CALLS} (one call and its wait: {alone * 1e3:#.3g} ms)"]

    def copy_bandwidth(self, words: int) -> float:
        """Bytes read and written in a second."""
        source, target = (self.processor.empty((words,), "float32") for _ in range(2))
        source[:] = 1

        def copy(part: slice = slice(None)) -> None:
            target[part] = source[part]

        return 8 * words / self.queued_seconds(copy if self.processor.on_gpu else lambda: in_threads(copy, words))

    def in_arrays(
        self, function: Callable[..., Any], m: Array, error: Callable[[Any], float], *, compiled: bool = False
    ) -> Figure | None:
        """Times `function(xp, m)`. With `compiled`, JAX takes it on a GPU if it can, which is several times as fast."""
        if not self.baseline:
            return None
        if compiled and self.processor.on_gpu and (jax := self.once(_jax_on_gpu)):
            self.processor.wait()
            given, kernel = jax.numpy.from_dlpack(m), jax.jit(functools.partial(function, jax.numpy))
            return Figure("JAX, jit", self.seconds(lambda: jax.block_until_ready(kernel(given))), error(kernel(given)))
        call = functools.partial(function, self.processor.xp, m)
        return Figure(self.processor.library, self.seconds(call), error(call()))

    def row(self, ours: Figure, other: Figure | None, *notes: str, per: str | None = None) -> Measurement:
        assert ours.error is not None
        operation = ", ".join([ours.name, *notes])
        row = Measurement("", operation, self.processor.hardware, ours.seconds, ours.error, "largest", per=per)
        if other is None:
            return row
        return replace(row, baseline=other.name, baseline_seconds=other.seconds, baseline_error=other.error)
