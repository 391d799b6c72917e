"""What accuracy costs: the time and error of Jacobi's method over its two settings, beside the direct method's."""

from __future__ import annotations

import functools
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from headrace import _arrays, _config, _progress, _values
from headrace._arrays import AnyArray
from headrace._config import DeviceLike, MemoryLike
from headrace._errors import named
from headrace.linalg._eigh import eigh
from headrace.linalg._request import EighStatus
from headrace.linalg._stacks import converted

PLOT_NAMES = ("eigendecomp_performance.png", "error_vs_time.png")

_TOLS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9, 1e-11)
_MAX_SWEEPS = (2, 4, 8, 16, 32, 64)
_CHECKED_ENTRIES = 1 << 22  # At a time, which bounds the float64 copies.

# Above this order NumPy's products use threads, which then spin for a tenth of a second on the cores about to be timed.
_LARGEST_SERIAL_ORDER = 64
_SETTLE_SECONDS = 0.15


class EighStudyRow(NamedTuple):
    """One setting of an `EighStudy`. The fields are the columns of its CSV file.

    Attributes
    ----------
    batch_size, n, dtype
        Of the matrices.
    tol, max_sweeps
        None for the direct method.
    mean_time, std_time, median_time
        Of one call on the whole batch, in seconds. The deviation is the population's.
    mean_error, max_error
        Over the whole batch. A matrix's error is the largest entry of |a - v diag(w) v'|, in float64.
    method
        "jacobi" or "direct".
    mean_sweeps, converged_fraction
        Over the whole batch.
    orthogonality
        The worst |I - v'v| / (n u), in the 1-norm, with u the spacing of the format at 1. It is at most 10.

    Examples
    --------
    >>> row = eigh_study([[2.0, 1.0], [1.0, 2.0]], tols=[0.1], max_sweeps=[0], repeats=1).rows[0]
    >>> row.method, row.max_error, row.converged_fraction
    ('jacobi', 1.0, 0.0)
    """

    batch_size: int
    n: int
    dtype: str
    tol: float | None
    max_sweeps: int | None
    mean_time: float
    std_time: float
    median_time: float
    mean_error: float
    max_error: float
    method: str
    mean_sweeps: float
    converged_fraction: float
    orthogonality: float


@dataclass(frozen=True)
class EighStudy:
    """The result of `eigh_study`. It prints as a table.

    Attributes
    ----------
    rows
        An `EighStudyRow` for each `tol` with each `max_sweeps`, and last that of the direct method.

    Examples
    --------
    >>> table = eigh_study([[2.0, 1.0], [1.0, 2.0]], tols=[0.1], max_sweeps=[1], repeats=1)
    >>> table.to_csv("study.csv")
    >>> [path.name for path in table.plot("plots")]
    ['eigendecomp_performance.png', 'error_vs_time.png']
    """

    rows: tuple[EighStudyRow, ...]

    @property
    def subject(self) -> str:
        """The matrices, in words."""
        batch, n, dtype = self.rows[0][:3]
        return f"{batch:,} {dtype} {'matrix' if batch == 1 else 'matrices'} of order {n}"

    def __repr__(self) -> str:
        header = ("method", "tol", "max_sweeps", "sweeps", "converged", "mean ms", "std ms", "mean error", "max error")
        cells = [(*header, "orthogonality"), *map(_cells, self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ("  ".join(map(str.rjust, line, widths)) for line in cells)
        return "\n".join([f"Eigendecomposition of {self.subject}", *lines])

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the rows with all their digits, whole or not at all."""
        from headrace.io import write_csv

        columns = (["" if cell is None else cell for cell in column] for column in zip(*self.rows, strict=True))
        arrays = (np.array(column, dtype=object) for column in columns)
        write_csv(Path(path), dict(zip(EighStudyRow._fields, arrays, strict=True)))

    def plot(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Draw the time over the settings, and the error against the time, into a folder. Return the two paths."""
        from headrace.plot import error_against_time, save_png, time_over_settings

        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = [Path(folder, name) for name in PLOT_NAMES]
        for path, figure in zip(paths, (time_over_settings(self), error_against_time(self)), strict=True):
            save_png(figure, path)
        return paths


def _cells(row: EighStudyRow) -> tuple[str, ...]:
    settings = ("", "", "") if row.tol is None else (f"{row.tol:g}", str(row.max_sweeps), f"{row.mean_sweeps:.1f}")
    times = (f"{seconds * 1e3:.3f}" for seconds in (row.mean_time, row.std_time))
    errors = f"{row.mean_error:.2e}", f"{row.max_error:.2e}", f"{row.orthogonality:.2f}"
    return row.method, *settings, f"{row.converged_fraction:.0%}", *times, *errors


def eigh_study(
    a: AnyArray,
    *,
    tols: Sequence[float] | None = None,
    max_sweeps: Sequence[int] | None = None,
    repeats: int = 10,
    device: DeviceLike = None,
    memory: MemoryLike = None,
) -> EighStudy:
    """Time `eigh` by Jacobi's method at each `tol` with each `max_sweeps`, and by the direct method, with the errors.

    Parameters
    ----------
    a
        (..., n, n), real or complex. The lower triangle is read. The times include the copies if `a` is not on the
        device that solves it.
    tols
        Default: 1e-1, 1e-3, ..., 1e-11.
    max_sweeps
        Default: 2, 4, ..., 64. Stopping short gives no warning here: it shows in ``converged_fraction``.
    repeats
        The synchronised calls that are timed for each row, after one that is not.

    Examples
    --------
    >>> x = np.random.default_rng(0).standard_normal((5, 12, 12))
    >>> table = eigh_study(x + x.swapaxes(1, 2), tols=[1e-14], max_sweeps=[2, 20], repeats=2)
    >>> [(row.method, row.converged_fraction, row.max_error < 1e-10) for row in table.rows]
    [('jacobi', 0.0, False), ('jacobi', 1.0, True), ('direct', 1.0, True)]
    """
    try:
        tolerances = _settings("tols", _TOLS if tols is None else tols, _values.number)
        limits = _settings("max_sweeps", _MAX_SWEEPS if max_sweeps is None else max_sweeps, _values.integer)
        if _values.integer("repeats", repeats) < 1:
            raise ValueError(f"repeats is {repeats}; it must be at least 1.")
        a = converted("a", a)
        if a.ndim < 2 or a.shape[-1] != a.shape[-2] or 0 in a.shape:
            raise ValueError(f"a has shape {tuple(a.shape)}; it must be square matrices, (..., n, n), and not empty.")
    except ValueError as error:
        raise named("linalg.eigh_study", error) from None

    progress = _progress.current()
    total = len(tolerances) * len(limits) + 1
    with _config.config(device=device, memory=memory, progress=False):
        progress("measuring", 0, total)
        try:
            direct, rows = _measure(a, None, None, repeats), list[EighStudyRow]()
        except np.linalg.LinAlgError as error:  # Its advice is for `eigh`'s own caller.
            raise type(error)(f"{str(error).partition(', or pass errors=')[0]}.") from None
        for tol in tolerances:
            for limit in limits:
                progress("measuring", len(rows) + 1, total)
                rows.append(_measure(a, tol, limit, repeats))
        progress("measuring", total, total)
    return EighStudy((*rows, direct))


def _settings(name: str, values: object, convert: Callable[[str, object], Any]) -> list[Any]:
    settings = [convert(f"{name}[{index}]", value) for index, value in enumerate(_values.listed(name, values))]
    if not settings:
        raise ValueError(f"{name} is empty; give at least one value, or None for the default.")
    for index, value in enumerate(settings):
        if not 0 <= value < math.inf:
            raise ValueError(f"{name}[{index}] is {value}; it must be finite, and zero or more.")
    return list(dict.fromkeys(settings))


def _measure(a: AnyArray, tol: float | None, max_sweeps: int | None, repeats: int) -> EighStudyRow:
    method, n = "direct" if max_sweeps is None else "jacobi", a.shape[-1]
    settings: dict[str, Any] = {} if max_sweeps is None else {"tol": tol, "max_sweeps": max_sweeps}
    solve = functools.partial(eigh, a, method=method, report=True, **settings)
    if n > _LARGEST_SERIAL_ORDER and not _arrays.on_gpu(a):
        time.sleep(_SETTLE_SECONDS)
    # The direct method runs first, and names any bad matrix. Jacobi's would also warn of each row that stops short.
    result = solve(errors="raise" if method == "direct" else "flag")
    times = []
    for _ in range(repeats):
        del result  # Or the first timed call would be the only one to need new memory.
        _wait(a)
        start = time.perf_counter()
        result = solve(errors="flag")
        _wait(a)
        times.append(time.perf_counter() - start)
    w, v, report = result
    errors, orthogonality = _errors(a, w, v)
    return EighStudyRow(
        batch_size=len(errors),
        n=n,
        dtype=_arrays.dtype_name(a),
        tol=tol,
        max_sweeps=max_sweeps,
        mean_time=float(np.mean(times)),
        std_time=float(np.std(times)),
        median_time=float(np.median(times)),
        mean_error=float(errors.mean()),
        max_error=float(errors.max()),
        method=method,
        mean_sweeps=float(_arrays.to_numpy(report.sweeps).mean()),
        converged_fraction=float(np.mean(_arrays.to_numpy(report.status) == EighStatus.OK)),
        orthogonality=float(orthogonality.max()) / (n * float(np.finfo(_arrays.dtype_name(w)).eps)),
    )


def _wait(a: AnyArray) -> None:
    """Calls on JAX's arrays, as on the host's, wait by themselves."""
    library = _arrays.library_of(a)
    if library == "torch":
        sys.modules["torch"].cuda.synchronize(a.device)
    elif library == "cupy":
        a.device.synchronize()


def _errors(a: AnyArray, w: AnyArray, v: AnyArray) -> tuple[AnyArray, AnyArray]:
    """On the host, each matrix's largest error in an entry and its |I - v'v|. They are worked out where `a` lies."""
    if _arrays.library_of(a) == "jax":  # It may have no float64.
        a, w, v = map(_arrays.to_numpy, (a, w, v))
    xp: Any = sys.modules[_arrays.library_of(a)]
    n, is_complex = a.shape[-1], "complex" in _arrays.dtype_name(a)
    a, w, v = a.reshape(-1, n, n), w.reshape(-1, 1, n), v.reshape(-1, n, n)
    identity, step = _arrays.like(a, np.eye(n)), max(1, _CHECKED_ENTRIES // n**2)
    errors, orthogonality = [], []
    for first in range(0, len(a), step):
        matrices, values, vectors = (
            _arrays.convert(array[first : first + step], "complex128" if is_complex else "float64")
            for array in (a, w, v)
        )
        adjoint = vectors.conj().swapaxes(1, 2)
        # Only what the solver reads counts: the lower triangle, and the real part of the diagonal.
        below = xp.tril(matrices, -1) + xp.tril(matrices.real) * identity
        difference = abs(xp.tril(below - (vectors * values) @ adjoint))
        errors.append(_arrays.to_numpy(xp.amax(difference.reshape(-1, n * n), 1)))
        orthogonality.append(_arrays.to_numpy(xp.amax(abs(identity - adjoint @ vectors).sum(1), 1)))
    return np.concatenate(errors), np.concatenate(orthogonality)
