"""The benchmark of `headrace.moments`: inversion, flow and population balances, beside ceilings and array code."""

from collections.abc import Callable, Iterator

from headrace.bench import _moments_balance_cases as balance_cases
from headrace.bench import _moments_flow_cases as flow_cases
from headrace.bench import _moments_inversion_cases as inversion_cases
from headrace.bench._cases import Cases
from headrace.bench._measurement import Measurement
from headrace.bench._moments_trial import Trial

__all__ = ["run"]

_Case = Callable[[Trial], Iterator[Measurement]]


def _neighbors(trial: Trial) -> Iterator[Measurement]:
    yield from inversion_cases.neighbors(trial)
    yield flow_cases.neighbor(trial)


_CASES: dict[str, _Case] = {
    "inversion": inversion_cases.inversion,
    "sizes": inversion_cases.sizes,
    "flow": flow_cases.flow,
    "host": inversion_cases.host,
    "qmom": inversion_cases.qmom,
    "ode": balance_cases.bubbles,
    "neighbors": _neighbors,
}
_CPU_CASES: dict[str, _Case] = {"cpu-inversion": inversion_cases.one_thread, "cpu-ode": balance_cases.one_thread}
CASES = Cases("moments", Trial, _CASES, _CPU_CASES, list(_CASES))


def run(
    shapes: list[str] | None = None,
    *,
    device: str = "auto",
    memory: str | None = None,
    repeats: int = 5,
    baseline: bool = True,
) -> Iterator[Measurement]:
    """Time moment inversion, kinetic flow and population balances, yielding each measurement.

    Cells are random, skewed and correlated unless the row says otherwise. The error is the largest against a float64
    oracle, over a sample of the cells: of a weight against the mass, of an abscissa against the cell's largest, and of
    a moment against its natural size. A short call on a GPU is timed in a queue of ten with ``errors="flag"``, and the
    row also gives the time of one call that is waited for.

    Parameters
    ----------
    shapes : list of str, optional
        The cases to run. By default the last two on a CPU, and all the others on a GPU. In those others a CPU takes a
        tenth of the cells, and a hundredth for flow and for whole integrations.

        - ``inversion``: 1e7 cells on the device with 4, 9 and 27 nodes, in both precisions and forms; then one
          Gaussian cell repeated. The baseline is array code without thresholds or status: in float32 compiled by JAX if
          that has the GPU, and else on torch or CuPy.
        - ``sizes``: 9 nodes for 10 to 1e6 cells.
        - ``flow``: a stage of 27 nodes, for each 1e6 cells, on 1e6 and 1e7 cells with no vacuum and on the jets. The
          error is that after all 100 steps, and the baseline's that after one stage.
        - ``host``: 1e7 cells from host arrays into host arrays that exist: pinned ones against the link's time for the
          nodes, and ordinary ones against the time to fill them.
        - ``qmom``: 3 and 5 nodes for 1e7 gamma distributions, against a batched ``eigh``.
        - ``ode``: 1e5 populations of Rayleigh-Plesset bubbles on 4 nodes: one right-hand side, and RK23 to t = 6.
        - ``neighbors``: inversion and flow on rows that are not aligned, against our own time on the usual ones.
        - ``cpu-inversion``: 9 nodes for 1e7 cells on one thread, against NumPy.
        - ``cpu-ode``: ``ode`` on one thread, against NumPy.
    device : str
        "auto" is the GPU if there is one; several have commas between them. GPU cases need torch or CuPy.
    memory : str, optional
        The budget of our calls.
    repeats : int
        Each time is the median of this many, after a warm-up.
    baseline : bool
        Whether to time the array code too. Ceilings are always measured.

    Examples
    --------
    >>> from headrace.bench import moments
    >>> row = next(moments.run(["sizes"], device="cpu", repeats=1, baseline=False))
    >>> row.operation, row.error < 1e-4
    ('9 nodes, float32, 10 cells, host data', True)
    """
    return CASES.run(shapes, device, memory, repeats, baseline)
