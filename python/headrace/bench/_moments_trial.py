"""The settings of a run of the moments benchmark, and the measurements that its cases are made of."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from headrace._processor import Array
from headrace.bench._cases import Conditions, installed_jax
from headrace.bench._ceilings import Floor
from headrace.bench._measurement import Measurement, with_floor
from headrace.bench._moments_oracle import Values

_QUEUED_CALLS = 10
_SAMPLED_CELLS = 200


@dataclass(frozen=True)
class Figure:
    name: str
    seconds: float
    error: float | None = None
    floor: Floor | None = None


def sample(cells: int, size: int = _SAMPLED_CELLS) -> slice:
    """About `size` cells, the last among them."""
    step = max(cells // size, 1) | 1
    return slice((cells - 1) % step, None, step)


def _jax_on_gpu() -> Any:
    jax = installed_jax()
    return jax if jax and jax.default_backend() == "gpu" else None


class Trial(Conditions):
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

    def short_call(self, call: Callable[..., object]) -> tuple[float, str]:
        """On a GPU, the time of a call in a queue, with that of a lone one as a note."""
        alone = self.seconds(call)
        if not self.processor.on_gpu:
            return alone, ""
        return self.seconds(functools.partial(call, errors="flag"), _QUEUED_CALLS), f"{alone * 1e3:#.3g} ms alone"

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

    def row(self, ours: Figure, other: Figure | None, *details: str, note: str = "") -> Measurement:
        assert ours.error is not None
        operation = ", ".join([ours.name, *details])
        row = Measurement("", operation, self.processor.hardware, ours.seconds, ours.error, "largest", note=note)
        row = with_floor(row, ours.floor)
        if other is None:
            return row
        return replace(row, baseline=other.name, baseline_seconds=other.seconds, baseline_error=other.error)
