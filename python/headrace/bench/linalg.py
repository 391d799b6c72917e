"""The benchmark of `headrace.linalg`: Cholesky and LAUUM under a budget, beside a library that has none."""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

import headrace as hr
from headrace._processor import Array
from headrace.bench._cases import Cases, Conditions
from headrace.bench._linalg_matrix import Matrix
from headrace.bench._measurement import Measurement, with_floor

__all__ = ["run"]


@dataclass(frozen=True)
class _Case:
    order: int
    dtype: str
    memory: str


@dataclass(frozen=True)
class _Baseline:
    name: str
    seconds: float
    error: float | None


_CASES = {
    "float32": _Case(60_000, "float32", "4GiB"),
    "float64": _Case(60_000, "float64", "8GiB"),
    "cpu": _Case(8_000, "float64", "128MB"),  # A quarter of the matrix.
}
# The usual case, and then the orders beside it: an odd one, and one whose rows fall in the same cache sets.
_NEIGHBORS = {
    "gpu": (_Case(16_000, "float32", "512MB"), (15_999, 16_384)),
    "cpu": (_Case(4_000, "float32", "32MB"), (3_999, 4_096)),
}
_WARM_UP_SHARE = 8  # Of the order: a five-hundredth of the work loads the same libraries and kernels.


def _warm_and_measure(case: _Case, trial: Conditions) -> Iterator[Measurement]:
    case = replace(case, memory=trial.memory or case.memory)
    list(_measure(replace(case, order=case.order // _WARM_UP_SHARE), replace(trial, repeats=1)))
    yield from _measure(case, trial)


def _named(name: str, trial: Conditions) -> Iterator[Measurement]:
    return _warm_and_measure(_CASES[name], trial)


def _neighbors(trial: Conditions) -> Iterator[Measurement]:
    (case, orders), alone = _NEIGHBORS["gpu" if trial.processor.on_gpu else "cpu"], replace(trial, baseline=False)
    usual = list(_warm_and_measure(case, alone)) if trial.baseline else []
    for order in orders:
        for i, row in enumerate(_warm_and_measure(replace(case, order=order), alone)):
            if usual:
                name, seconds = f"headrace, order {case.order}, scaled", usual[i].seconds * (order / case.order) ** 3
                row = replace(row, baseline=name, baseline_seconds=seconds, baseline_error=usual[i].error)
            yield row


def _measure(case: _Case, trial: Conditions) -> Iterator[Measurement]:
    processor, repeats = trial.processor, trial.repeats
    matrix = Matrix(processor, case.order, case.dtype)
    host, resident, probes = matrix.host, matrix.resident, matrix.probes
    cholesky = functools.partial(hr.linalg.cholesky, clean=False, overwrite=True)
    lauum = functools.partial(hr.linalg.lauum, overwrite=True)

    def row(operation: str, seconds: float, error: float, other: _Baseline | None) -> Measurement:
        text = f"{operation}, order {case.order} within {case.memory}, host data"
        ours = Measurement("", text, processor.hardware, seconds, error, "relative", note=_rate(case, seconds))
        floors = [trial.ceilings.products(case.order**3 / 3, case.dtype, "n^3 / 3")]
        if processor.on_gpu:
            floors.append(trial.ceilings.link(host.nbytes / 2, "the triangle"))
        ours = with_floor(ours, max(floors))
        if other is None:
            return ours
        return replace(ours, baseline=other.name, baseline_seconds=other.seconds, baseline_error=other.error)

    matrix.fill()
    exact = matrix.symmetric_times_probes(resident)
    matrix.download()
    seconds, _ = processor.time_in_place(
        lambda: cholesky(host, device=processor.workers, memory=case.memory), matrix.download, repeats
    )
    other = _cholesky_in_core(matrix, exact, repeats) if trial.baseline else None
    matrix.upload()
    yield row("Cholesky", seconds, _factor_error(matrix, resident, exact), other)

    exact = matrix.times(resident, matrix.times(resident, probes), transpose=True)
    seconds, _ = processor.time_in_place(
        lambda: lauum(host, device=processor.workers, memory=case.memory), matrix.download, repeats
    )
    if other is not None:  # Neither torch nor CuPy has a LAUUM, and Cholesky has as many flops.
        other = replace(other, error=None) if processor.on_gpu else _lapack_lauum(matrix, exact, repeats)
    matrix.upload()
    yield row("LAUUM", seconds, _relative(matrix.symmetric_times_probes(resident), exact), other)


def _cholesky_in_core(matrix: Matrix, exact: Array, repeats: int) -> _Baseline | None:
    """Factor the resident copy, which is lost. None if the library needs more memory than there is."""
    processor = matrix.processor
    with contextlib.suppress(MemoryError):
        seconds, factor = processor.time_in_place(lambda: processor.cholesky(matrix.resident), matrix.fill, repeats)
        name = f"cuSOLVER Cholesky in core, {processor.library}" if processor.on_gpu else "SciPy potrf"
        return _Baseline(name, seconds, _factor_error(matrix, factor, exact))
    return None


def _lapack_lauum(matrix: Matrix, exact: Array, repeats: int) -> _Baseline:
    work = matrix.resident.copy()
    lauum = importlib.import_module("scipy.linalg").get_lapack_funcs("lauum", [work])
    seconds, (product, _) = matrix.processor.time_in_place(
        lambda: lauum(work.T, lower=False, overwrite_c=True), lambda: np.copyto(work, matrix.resident), repeats
    )
    return _Baseline("SciPy lauum", seconds, _relative(matrix.symmetric_times_probes(product.T), exact))


def _factor_error(matrix: Matrix, factor: Array, exact: Array) -> float:
    return _relative(matrix.times(factor, matrix.times(factor, matrix.probes, transpose=True)), exact)


def _relative(actual: Array, exact: Array) -> float:
    return float((((actual - exact) ** 2).sum() / (exact**2).sum()) ** 0.5)


def _rate(case: _Case, seconds: float) -> str:
    return f"{case.order**3 / 3 / seconds / 1e12:.3g} TFLOP/s"


CASES = Cases(
    "linalg",
    Conditions,
    {**{name: functools.partial(_named, name) for name in ("float32", "float64")}, "neighbors": _neighbors},
    {"cpu": functools.partial(_named, "cpu")},
    ["float32", "float64", "neighbors"],
)


def run(
    shapes: list[str] | None = None,
    *,
    device: str = "auto",
    memory: str | None = None,
    repeats: int = 5,
    baseline: bool = True,
) -> Iterator[Measurement]:
    """Time Cholesky, and LAUUM on its factor, in place in ordinary host memory, yielding each measurement.

    Both count as n^3 / 3 flops. An error is that of the result's products with a few random vectors, in float64.

    Parameters
    ----------
    shapes : list of str, optional
        The cases to run. By default the last on a CPU, and the others on a GPU.

        - ``float32``, ``float64``: order 60000 within 4 GiB and 8 GiB, against cuSOLVER's Cholesky in core.
          The GPU must have room for the matrix too, which is made and checked there.
        - ``neighbors``: orders 15999 and 16384 in float32 within 512 MB, against our own time at 16000 scaled to as
          many flops. A CPU takes a quarter of each order.
        - ``cpu``: order 8000 in float64 on the CPU, within a quarter of the matrix, against SciPy's LAPACK.
    device : str
        "auto" is the GPU if there is one; several have commas between them. GPU cases need torch or CuPy.
    memory : str, optional
        The budget, in place of each case's own.
    repeats : int
        Each time is the median of this many calls, after a small problem to warm up.
    baseline : bool
        Whether to time the baselines too.

    Examples
    --------
    >>> from headrace.bench import linalg
    >>> rows = linalg.run(["cpu"], repeats=1)  # nothing is measured until a row is asked for
    >>> linalg.run(["float16"])
    Traceback (most recent call last):
    ValueError: bench.linalg: there is no case "float16". The cases are float32, float64, neighbors, cpu.
    """
    return CASES.run(shapes, device, memory, repeats, baseline)
