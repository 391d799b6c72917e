"""A sweep: its arguments, its sizes in turn, and its file."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from headrace import _arrays, _config, _progress, _values
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace._info import default_device, info
from headrace.moments._sweep.cells import Cells
from headrace.moments._sweep.table import Sweep, SweepRow
from headrace.moments._sweep.timer import Timer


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

    try:
        counts = _counts(np.logspace(1, 7, 200) if sizes is None else sizes)
        if _values.integer("trials", trials) < 1:
            raise ValueError(f"moments.sweep: trials is {trials}; it must be at least 1.")
    except ValueError as error:
        raise named("moments.sweep", error) from None
    if path is not None:
        check_output(Path(path))
    progress = _progress.current()
    devices = _devices(device)

    rows: list[SweepRow] = []
    with _config.config(device=devices, memory=memory, progress=False), contextlib.ExitStack() as stack:
        try:
            cells = Cells(method, nodes, _float_type(dtype), form)
        except ValueError as error:  # The calls that it makes know which closures exist.
            raise ValueError(re.sub(r"^moments\.\w+", "moments.sweep", str(error))) from None
        timer = Timer(cells, devices, counts[-1])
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
        names = _config.current().with_call(default_device(), None).devices
    return names or (next((gpu.device for gpu in info().gpus), "cpu"),)


def _append(file: BinaryIO, rows: Sequence[SweepRow]) -> None:
    from headrace.io import append_csv

    append_csv(file, dict(zip(SweepRow._fields, map(np.array, zip(*rows, strict=True)), strict=True)))
    file.flush()
