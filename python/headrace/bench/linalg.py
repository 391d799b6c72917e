"""The benchmark of `headrace.linalg`: Cholesky and LAUUM under a budget, beside a library that has none."""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

import headrace as hr
from headrace._processor import Array, Processor, choose_processor
from headrace.bench._arguments import check_arguments
from headrace.bench._linalg_matrix import Matrix
from headrace.bench._measurement import Measurement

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
_WARM_UP_SHARE = 8  # Of the order: a five-hundredth of the work loads the same libraries and kernels.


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
        The cases to run. By default all of them on a GPU, and on a CPU the last.

        - ``float32``, ``float64``: order 60000 within 4 GiB and 8 GiB, against cuSOLVER's Cholesky in core.
          The GPU must have room for the matrix too, which is made and checked there.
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
    ValueError: bench.linalg: there is no case "float16". The cases are float32, float64, cpu.
    """
    check_arguments("linalg", shapes, repeats, lambda name: name in _CASES, ", ".join(_CASES))
    processor = choose_processor(device) if shapes is None or set(shapes) - {"cpu"} else Processor()
    if shapes is None:
        shapes = list(_CASES) if processor.on_gpu else ["cpu"]

    def measure(names: list[str]) -> Iterator[Measurement]:
        for name in names:
            case = replace(_CASES[name], memory=memory or _CASES[name].memory)
            chosen = Processor() if name == "cpu" else processor
            list(_measure(name, replace(case, order=case.order // _WARM_UP_SHARE), chosen, 1, baseline))
            yield from _measure(name, case, chosen, repeats, baseline)
            chosen.release()

    return measure(shapes)


def _measure(name: str, case: _Case, processor: Processor, repeats: int, baseline: bool) -> Iterator[Measurement]:
    matrix = Matrix(processor, case.order, case.dtype)
    host, resident, probes = matrix.host, matrix.resident, matrix.probes
    cholesky = functools.partial(hr.linalg.cholesky, clean=False, overwrite=True)
    lauum = functools.partial(hr.linalg.lauum, overwrite=True)

    def row(operation: str, seconds: float, error: float, other: _Baseline | None) -> Measurement:
        text = f"{operation}, order {case.order} within {case.memory} ({_rate(case, seconds)}), host data"
        ours = Measurement(name, text, processor.hardware, seconds, error, "relative")
        if other is None:
            return ours
        label = f"{other.name} ({_rate(case, other.seconds)})"
        return replace(ours, baseline=label, baseline_seconds=other.seconds, baseline_error=other.error)

    matrix.fill()
    exact = matrix.symmetric_times_probes(resident)
    matrix.download()
    seconds, _ = processor.time_in_place(
        lambda: cholesky(host, device=processor.workers, memory=case.memory), matrix.download, repeats
    )
    other = _cholesky_in_core(matrix, exact, repeats) if baseline else None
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
