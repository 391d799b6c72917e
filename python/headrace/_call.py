"""One call into the core."""

from __future__ import annotations

import numpy as np

from headrace import _arrays, _config, _core, _sparse
from headrace._arrays import AnyArray


def _export(value: AnyArray, stream: int, owner: AnyArray) -> AnyArray:
    if isinstance(value, _sparse.Csr):
        return (*(_arrays.export(part, stream, owner) for part in value[:3]), value.width)
    return _arrays.export(value, stream, owner)


class Call:
    """Holds the context, the arguments as the core takes them, and the results once the core has asked for them.

    `original` is the caller's leading array, whose type and device the results take. `arguments` are converted.
    `empty` makes results on the host.
    """

    __slots__ = ("_original", "arguments", "context", "raw_results")

    def __init__(
        self,
        original: AnyArray,
        arguments: list[AnyArray],
        device: _config.DeviceLike,
        memory: _config.MemoryLike,
        empty: _arrays.Allocator = np.empty,
    ) -> None:
        self._original = original if type(original) is np.ndarray else _sparse.dense_stand_in(original)
        self.arguments = arguments
        self.raw_results: list[AnyArray] = []
        stream, wait, on_gpu = 0, False, None
        for array in arguments:
            if array is not None and type(array) is not np.ndarray:
                stream, wait, on_gpu = self._lend()
                break
        settings = _config.current()
        if device is not None or memory is not None:
            settings = settings.with_call(device, memory)
        devices, budget, threads, streams, progress = settings
        self.context = _core.make_context(
            devices, budget, threads, streams, progress, stream, wait, empty, on_gpu, self.raw_results
        )

    def _lend(self) -> tuple[int, bool, _arrays.Allocator | None]:
        """Exports the arguments. Returns the stream, whether to wait for it, and what makes results on its GPU."""
        owner, libraries = None, set()
        for array in self.arguments:
            array = array.data if isinstance(array, _sparse.Csr) else array
            if _arrays.on_gpu(array):
                owner = array if owner is None else owner
                libraries.add(_arrays.library_of(array))
        stream = 0 if owner is None else _arrays.current_stream(owner)
        self.arguments = [_export(array, stream, owner) for array in self.arguments]
        # JAX's streams are out of reach, and a second library would reuse its memory without regard to this stream.
        wait = "jax" in libraries or len(libraries) > 1
        return stream, wait, None if owner is None else _arrays.gpu_allocator(self._original, stream, owner)

    @property
    def raw_result(self) -> AnyArray:
        return self.raw_results[-1]

    @property
    def result(self) -> AnyArray:
        return self.for_caller(self.raw_results[-1])

    def for_caller(self, result: AnyArray) -> AnyArray:
        is_as_given = type(result) is type(self._original) or not isinstance(result, np.ndarray)
        return result if is_as_given else _arrays.like(self._original, result)
