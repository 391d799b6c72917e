"""Working memory, counted, and page-locked arrays."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from headrace import _core


class MemoryUsage:
    """Bytes of working memory on the fullest device, over all threads. See `memory_usage`."""

    def __init__(self) -> None:
        self._watcher = _core.MemoryUsage()
        self._final: tuple[int, int] | None = None

    @property
    def peak(self) -> int:
        """The most that was in use at once inside the block."""
        return self._final[0] if self._final else self._watcher.peak()

    @property
    def held(self) -> int:
        """What the pool still held when the block ended."""
        return self._final[1] if self._final else _core.MemoryUsage.held()

    def _close(self) -> None:
        self._final = (self.peak, self.held)
        del self._watcher

    def __repr__(self) -> str:
        return f"MemoryUsage(peak={self.peak}, held={self.held})"


@contextlib.contextmanager
def memory_usage() -> Iterator[MemoryUsage]:
    """Count the working memory of the calls inside a ``with`` block.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> X = np.random.default_rng(0).normal(size=(5000, 3))
    >>> with hr.memory_usage() as usage:
    ...     _ = hr.kernel.Gaussian(1.0).mmv(X, X, X[:, 0], device="cpu", memory="1MB")
    >>> 0 < usage.peak <= 1_000_000
    True
    """
    usage = MemoryUsage()
    try:
        yield usage
    finally:
        usage._close()


def empty_cache() -> None:
    """Give the memory that the pool keeps for later calls back to the system.

    Examples
    --------
    >>> import headrace as hr
    >>> with hr.memory_usage() as usage:
    ...     hr.empty_cache()
    >>> usage.held
    0
    """
    _core.empty_cache()


def pinned_empty(shape: int | Sequence[int], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return a page-locked array, which a GPU reads without staging; a plain one where there is no GPU.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.pinned_empty((2, 3), "float32").shape
    (2, 3)
    """
    extents = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    element = np.dtype(dtype)
    if element.kind not in "biufc" or any(extent < 0 for extent in extents):
        raise ValueError(f"pinned_empty: {extents} of {element} is not a shape and a type of numbers.")
    size = math.prod(int(extent) for extent in extents) * element.itemsize
    words: NDArray[np.int64] = _core.pinned_words(min(-(-size // 8), 2**62))
    return words.view(np.uint8)[:size].view(element).reshape(extents)


def recycled(shape: Sequence[int], dtype: str) -> NDArray[Any]:
    """As `np.empty`, in memory that a freed result has left: touching fresh pages takes a third of a quick call."""
    if not 2**13 <= (count := math.prod(shape)) < 2**28:
        return np.empty(shape, dtype)
    return _core.recycled_bytes(count * np.dtype(dtype).itemsize).view(dtype).reshape(shape)
