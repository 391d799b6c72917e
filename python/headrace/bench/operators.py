"""The benchmark of `headrace.operators`: predictions, fits, selection and stencils, beside dense array code."""

from collections.abc import Callable, Iterator
from functools import partial

from headrace.bench import _operators_cases as cases
from headrace.bench._cases import Cases
from headrace.bench._measurement import Measurement
from headrace.bench._operators_trial import Trial

__all__ = ["run"]

_Case = Callable[[Trial], Iterator[Measurement]]
_CASES: dict[str, _Case] = {
    "cavity": partial(cases.queries_and_fit, name="cavity"),
    "vortices": partial(cases.queries_and_fit, name="vortices"),
    "mixer": partial(cases.queries_and_fit, name="mixer"),
    "turbulence": partial(cases.queries_and_fit, name="turbulence"),
    "lagrange": cases.lagrange,
    "selection": cases.selection,
    "stencils": cases.stencils,
    "stored": cases.stored,
    "compressed": partial(cases.queries_and_fit, name="turbulence", output_tol=1e-6),
    "neighbors": partial(cases.queries_and_fit, name="neighbors", count=97),
    "taylor-green": cases.decaying_vortex,
    "million": cases.million,
}
_CPU_CASES: dict[str, _Case] = {"cpu": partial(cases.queries_and_fit, name="cavity")}
CASES = Cases("operators", Trial, _CASES, _CPU_CASES, list(_CASES))


def run(
    shapes: list[str] | None = None,
    *,
    device: str = "auto",
    memory: str | None = None,
    repeats: int = 5,
    baseline: bool = True,
) -> Iterator[Measurement]:
    """Time kernel operators and divergence-free stencils, yielding each measurement.

    Unless a case says otherwise, a model has 10,000 runs, a fixed shape, an affine mean, a nugget of 1e-6 and exact
    outputs. The outputs are sums of 64 divergence-free Fourier modes, with noise of 1e-7. The error is "relative" to
    the float64 baseline's predictions; without a baseline it is the "test" error, the mean relative miss on runs that
    no fit saw.

    Parameters
    ----------
    shapes : list of str, optional
        The cases to run. By default the last on a CPU, and all the others on a GPU.

        - ``cavity``, ``vortices``, ``mixer``, ``turbulence``: 100 queries, and a fit at a given radius, for inputs of
          rank 1, 9, 2 and 15 and outputs of 2,000, 1,000, 21,000 and 21,000 values. The kernel's density is 0.1, or 0.9
          for the last. The baseline has a dense kernel matrix; on a GPU it replays its queries as a CUDA graph.
        - ``lagrange``: ``cavity`` as the paper evaluates it: Lagrange weights, then a reconstruction at as many points
          as there are nodes, from stencil weights made beforehand.
        - ``selection``: a fit of ``cavity`` that chooses radius and nugget by 100 validation runs, for both shapes.
        - ``stencils``: neighbors and weights for 7,000 nodes and points in 3D and 1,000 in 2D, against batched LU.
        - ``stored``: the size of ``cavity``'s file, the time to write it, and the error of the model read from it.
        - ``compressed``: ``turbulence`` with ``output_tol=1e-6``, against the exact baseline.
        - ``neighbors``: ``cavity`` with 9,973 runs, 1,999 input values, 997 nodes and 97 queries.
        - ``taylor-green``: the decaying vortex at 500 nodes and four times, whose exact field is known; at the nodes,
          and between them.
        - ``million``: a fit of 1e6 runs of rank 1, with 1,000 neighbors and 200 output values each.
        - ``cpu``: ``cavity`` on the CPU, against NumPy and SciPy on the same cores.
    device : str
        "auto" is the GPU if there is one. GPU cases need torch or CuPy, and their baselines need torch.
    memory : str, optional
        The budget of our calls.
    repeats : int
        Each time is the median of this many, after a warm-up. Queries take at least 51. ``selection``, ``stored`` and
        ``million`` stop repeating after three seconds, and then say so.
    baseline : bool
        Whether to run the dense code too.

    Examples
    --------
    >>> from headrace.bench import operators
    >>> rows = operators.run(["cpu"], repeats=1)  # nothing is measured until a row is asked for
    >>> operators.run(repeats=0)
    Traceback (most recent call last):
    ValueError: bench.operators: repeats is 0; it must be at least 1.
    """
    return CASES.run(shapes, device, memory, repeats, baseline)
