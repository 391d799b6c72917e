"""What a sweep returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
    >>> import headrace as hr
    >>> hr.moments.sweep("hyqmom", 3, sizes=[10], trials=1, device="cpu").rows[0][:8]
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
    >>> import headrace as hr
    >>> table = hr.moments.sweep("chyqmom", 4, sizes=[10, 1000], trials=3, device="cpu")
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
