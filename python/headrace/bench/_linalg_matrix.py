"""The triangular benchmark's matrix: making it, moving its lower triangle, and multiplying by that in float64."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace._processor import Array, Processor

BLOCK_ROWS = 512  # A quarter of a gigabyte at order 60000: large enough to hide the launches.
RANK = 256  # Of the random part: a hundredth of the factorisation's work, and it outweighs the identity.
PROBES = 4
COPY_PARTS = 16  # As many cores as it takes to saturate the memory bus.


class Matrix:
    """A matrix in ordinary host memory, `host`, and a copy in the processor's own, `resident`."""

    def __init__(self, processor: Processor, order: int, dtype: str) -> None:
        self.processor, self.order = processor, order
        self.host = np.zeros((order, order), dtype)
        self.resident = processor.empty((order, order), dtype)
        self.probes = processor.widen(processor.normal(order, PROBES, seed=1))
        roots = processor.normal(order, RANK) / RANK**0.5
        self._roots = processor.widen(roots) if dtype == "float64" else roots
        self._staging = hr.pinned_empty(BLOCK_ROWS * order, dtype)

    def fill(self) -> None:
        """Set all of `resident` to the same random positive definite matrix, G G' + I."""
        identity = self.processor.put(np.eye(BLOCK_ROWS, dtype=self.host.dtype))
        for first, last in self._blocks():
            block = self._roots[first:last] @ self._roots.T
            block[:, first:last] += identity[: last - first, : last - first]
            self.resident[first:last] = block

    def download(self) -> None:
        """Copy the lower triangle of `resident` to `host`."""
        with ThreadPoolExecutor(hr.info().threads) as pool:
            for first, last in self._blocks():
                staged = self._staged(first, last)
                self.processor.get_into(staged, self.resident[first:last, :last])
                _copy(pool, self.host[first:last, :last], staged)

    def upload(self) -> None:
        """Copy the lower triangle of `host` to `resident`."""
        with ThreadPoolExecutor(hr.info().threads) as pool:
            for first, last in self._blocks():
                staged = self._staged(first, last)
                _copy(pool, staged, self.host[first:last, :last])
                self.resident[first:last, :last] = self.processor.put(staged)
                self.processor.wait()  # The next block overwrites the staging buffer.

    def times(self, a: Array, x: Array, *, transpose: bool = False) -> Array:
        """Return L x or L' x in float64, where L is the lower triangle of `a`."""
        xp = self.processor.xp
        result = xp.zeros_like(x)
        for first, last in self._blocks():
            block = xp.tril(self.processor.widen(a[first:last, :last]), first)
            if transpose:
                result[:last] += block.T @ x[first:last]
            else:
                result[first:last] = block @ x[:last]
        return result

    def symmetric_times_probes(self, a: Array) -> Array:
        """Multiply the probes by the symmetric matrix that has the lower triangle of `a`."""
        x, diagonal = self.probes, self.processor.widen(a.diagonal())[:, None]
        return self.times(a, x) + self.times(a, x, transpose=True) - diagonal * x

    def _blocks(self) -> Iterator[tuple[int, int]]:
        return ((first, min(first + BLOCK_ROWS, self.order)) for first in range(0, self.order, BLOCK_ROWS))

    def _staged(self, first: int, last: int) -> NDArray[Any]:
        """Pinned memory for a block: through it, all cores and the link move a triangle several times as fast."""
        return self._staging[: (last - first) * last].reshape(last - first, last)


def _copy(pool: ThreadPoolExecutor, target: NDArray[Any], source: NDArray[Any]) -> None:
    list(pool.map(np.copyto, np.array_split(target, COPY_PARTS), np.array_split(source, COPY_PARTS)))
