"""One call into the core."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace import _arrays, _config, _core, _sparse
from headrace._arrays import AnyArray


def _export(value: AnyArray, stream: int, owner: AnyArray) -> AnyArray:
    if isinstance(value, _sparse.Csr):
        return (*(_arrays.export(part, stream, owner) for part in value[:3]), value.width)
    return _arrays.export(value, stream, owner)


class Call:
    """Holds the context, the arguments as the core takes them, and the result once the core has asked for one.

    `original` is the caller's leading array, whose type and device the result takes. `arguments` are converted.
    `empty` makes results on the host. While a CUDA graph is captured, working memory follows them in `raw_results`.
    """

    def __init__(
        self,
        original: AnyArray,
        arguments: list[AnyArray],
        device: _config.DeviceLike,
        memory: _config.MemoryLike,
        empty: Callable[[Any, str], AnyArray] = np.empty,
    ) -> None:
        settings = _config.current().with_call(device, memory)
        original = _sparse.dense_stand_in(original)
        leading = (array.data if isinstance(array, _sparse.Csr) else array for array in arguments)
        on_gpu = list(filter(_arrays.on_gpu, leading))
        first_on_gpu = on_gpu[0] if on_gpu else None
        stream = 0 if first_on_gpu is None else _arrays.current_stream(first_on_gpu)
        # JAX's streams are out of reach, and a second library would reuse its memory without regard to this stream.
        libraries = set(map(_arrays.library_of, on_gpu))
        wait = "jax" in libraries or len(libraries) > 1
        results: list[AnyArray] = []  # The allocator must not refer to `self`: the core would hide the cycle.

        def allocate(shape: Any, dtype: str, is_on_gpu: bool) -> AnyArray:
            results.append(_arrays.empty_like(original, shape, dtype) if is_on_gpu else empty(shape, dtype))
            return _arrays.export(results[-1], stream, first_on_gpu)

        self._original = original
        self.raw_results = results
        self.arguments = [_export(array, stream, first_on_gpu) for array in arguments]
        self.context = _core.Context(
            settings.devices,
            settings.memory,
            settings.threads,
            settings.streams,
            stream,
            wait,
            settings.progress,
            allocate,
        )

    @property
    def raw_result(self) -> AnyArray:
        return self.raw_results[-1]

    @property
    def result(self) -> AnyArray:
        return self.for_caller(self.raw_result)

    def for_caller(self, result: AnyArray) -> AnyArray:
        return _arrays.like(self._original, result) if isinstance(result, np.ndarray) else result
