"""What the calls of `headrace.moments` return."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays
from headrace._arrays import AnyArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Status(enum.IntFlag):
    """The bits of a cell's status. `VACUUM` and `INVALID` stand alone.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.moments.Status(int(hr.moments.invert([1, 2, 4], "hyqmom").status))
    <Status.DEGENERATE: 2>
    """

    VACUUM = 1
    DEGENERATE = 2
    """A direction has no spread of its own. This is no fault."""
    COVARIANCE = 4
    """The second moments were repaired."""
    SHAPE = 8
    """A moment of order three or more is not reproduced."""
    CAPPED = 16
    """The skewness was limited."""
    REDUCED = 32
    """Fewer nodes are used than were asked for."""
    INVALID = 128
    """Not finite, of negative mass, or with a result that overflows."""


class Stop(enum.IntEnum):
    """Why `evolve` left a system before the last time.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.moments.Stop(int(hr.moments.evolve("x**2", [1, 1], [2.0], method="qmom", errors="flag").status))
    <Stop.STEP_TOO_SMALL: 2>
    """

    NONE = 0
    MAX_STEPS = 1
    STEP_TOO_SMALL = 2
    NOT_FINITE = 3
    """The rates are not finite, the mass turns negative, or a bubble's radius is not positive."""
    INVALID = 128
    """The initial moments are not finite, or their mass is negative."""


def _described(name: str, array: AnyArray) -> str:
    return f"{name} {tuple(array.shape)} in {_arrays.dtype_name(array)}"


@dataclass(frozen=True, eq=False, repr=False)
class Quadrature:
    """The result of `invert`.

    Attributes
    ----------
    weights, abscissas
        (K, *cells) and (d, K, *cells); None in the factored form.
    status
        (*cells) uint8: bits of `Status`.
    factored
        (M, *cells): mass, means, the covariance's Cholesky factor by rows, skewnesses and excess kurtoses.
    nodes
        (*cells) int32: the number in use, for QMOM and the recurrence.
    """

    weights: AnyArray
    abscissas: AnyArray
    status: AnyArray
    factored: AnyArray = None
    nodes: AnyArray = None

    def __repr__(self) -> str:
        name = "abscissas" if self.factored is None else "factored"
        status = _arrays.to_numpy(self.status)
        cells = {bit.name: np.count_nonzero(status & bit.value) for bit in Status}
        marked = "".join(f", {bit}={count}" for bit, count in cells.items() if count)
        return f"Quadrature({_described(name, getattr(self, name))}{marked})"


@dataclass(frozen=True, eq=False, repr=False)
class Flow:
    """The result of `flow`.

    Attributes
    ----------
    times
        At which the outputs were taken: those asked for, unless `max_steps` ended the run.
    moments
        (len(times), M, *cells).
    clipped
        The largest share of a stage's mass flux that `speed_limit` or the length of the step held back.
    dt
        The last step, before any shortening to meet an output.
    """

    times: NDArray[np.float64]
    moments: AnyArray
    steps: int
    clipped: float
    dt: float

    def __repr__(self) -> str:
        return f"Flow({_described('moments', self.moments)}, steps={self.steps}, clipped={self.clipped:.3g})"

    def plot(self) -> Figure:
        """Draw the density and the mean velocity."""
        from headrace.plot.moments import plot_flow

        return plot_flow(self)


@dataclass(frozen=True, eq=False, repr=False)
class Evolution:
    """The result of `evolve`.

    Attributes
    ----------
    moments
        (len(times), M, *systems); NaN from where a system stopped.
    status, t_end, steps, evaluations
        For each system: a `Stop`, the time reached, the accepted steps and the right-hand sides.
    final, next_step
        The moments at `t_end`, and the `first_step` that continues from there.
    """

    times: NDArray[np.float64]
    moments: AnyArray
    status: AnyArray
    t_end: AnyArray
    steps: AnyArray
    evaluations: AnyArray
    final: AnyArray
    next_step: AnyArray

    def __repr__(self) -> str:
        stopped = np.count_nonzero(_arrays.to_numpy(self.status))
        return f"Evolution({_described('moments', self.moments)}, stopped={stopped})"

    def plot(self) -> Figure:
        """Draw each moment against the time."""
        from headrace.plot.moments import plot_evolution

        return plot_evolution(self)
