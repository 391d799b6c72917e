"""The benchmark of `headrace.ad`: merging rows, Jacobians, and whole Newton solves."""

from collections.abc import Callable, Iterator
from functools import partial

from headrace.bench import _ad_cases as cases
from headrace.bench._cases import Cases
from headrace.bench._measurement import Measurement

__all__ = ["run"]

_Case = Callable[[cases.Trial], Iterator[Measurement]]
_WIDTHS = (8, 16, 32, 64, 256, 1024)
_CASES: dict[str, _Case] = {
    "simplify": partial(cases.simplify, widths=_WIDTHS, dtype="float32"),
    "simplify64": partial(cases.simplify, widths=_WIDTHS, dtype="float64"),
    "neighbors": partial(cases.simplify, widths=(7, 18, 31, 33, 100, 1000, 2000, 8000, 30000), dtype="float32"),
    "jacobian": cases.jacobians,
    "compile": cases.compilations,
    "plan": cases.plans,
    "solve": partial(cases.solves, names=("bratu", "minimal_surface"), sizes=2),
}
_CPU_CASES: dict[str, _Case] = {
    "cpu-simplify": partial(cases.simplify, widths=_WIDTHS[:4], dtype="float32"),
    "cpu-simplify64": partial(cases.simplify, widths=_WIDTHS[:4], dtype="float64"),
    "cpu-plan": cases.plans,
    "cpu-solve": partial(cases.solves, names=("minimal_surface",), sizes=1),
}
CASES = Cases("ad", cases.Trial, _CASES, _CPU_CASES, list(_CASES))


def run(
    shapes: list[str] | None = None,
    *,
    device: str = "auto",
    memory: str | None = None,
    repeats: int = 5,
    baseline: bool = True,
) -> Iterator[Measurement]:
    """Time `simplify`, Jacobians and Newton solves, yielding each measurement.

    Parameters
    ----------
    shapes : list of str, optional
        The cases to run. By default the last four on a CPU, and the others on a GPU.

        - ``simplify``, ``simplify64``: 2^26 entries in rows of K = 8 to 1024, in float32 and float64, of which about
          half remain. The baseline is torch's sort, scan and scatter. A CPU takes 2^22 entries on one thread, against
          SciPy. The error is the largest among the last rows, against sums in float64.
        - ``neighbors``: the same at widths that are no power of two, and at some that are too long for a warp.
        - ``jacobian``: the residual and CSR Jacobian of three schemes on 2048 x 2048 nodes, operation by operation. The
          error is the median miss of J h against a centred difference, over its largest value.
        - ``compile``: making their plans once the kernels are in the cache, with the time of the first call.
        - ``plan``, ``cpu-plan``: the same from a compiled plan, against coloured JAX if that is installed.
        - ``solve``: whole Newton solves on 511 and 2047 nodes a side. The error is against the exact solution.
        - ``cpu-simplify``, ``cpu-simplify64``: K = 8 to 64 on the CPU.
        - ``cpu-solve``: the minimal surface at 511 on the CPU, against agd if that is installed.
    device : str
        "auto" is the GPU if there is one. GPU cases need torch or CuPy.
    memory : str, optional
        The budget of our calls.
    repeats : int
        Each time is the median of this many, after a warm-up. On a GPU, merges and Jacobians take at least 21,
        and 201 if they are shorter than 2 ms.
    baseline : bool
        Whether to run the baselines too.

    Examples
    --------
    >>> from headrace.bench import ad
    >>> rows = ad.run(["cpu-solve"], repeats=1)  # nothing is measured until a row is asked for
    >>> ad.run(repeats=0)
    Traceback (most recent call last):
    ValueError: bench.ad: repeats is 0; it must be at least 1.
    """
    return CASES.run(shapes, device, memory, repeats, baseline)
