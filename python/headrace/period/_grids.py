"""Grids of frequencies."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from headrace import _core, _values
from headrace._arrays import AnyArray
from headrace._errors import naming
from headrace.period._numbers import DAYS, PER_DAY, Floats, maybe, number, vector


@dataclass(frozen=True)
class Grid:
    """The frequencies ``f0 + k * df`` for ``k < n``, which are not stored.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> np.asarray(hr.period.Grid(1, 0.5, 3))
    array([1. , 1.5, 2. ])
    """

    f0: float
    df: float
    n: int

    def __post_init__(self) -> None:
        with naming("period.Grid"):
            object.__setattr__(self, "f0", number("f0", self.f0, PER_DAY))
            object.__setattr__(self, "df", number("df", self.df, PER_DAY))
            object.__setattr__(self, "n", _values.integer("n", self.n))

    def __len__(self) -> int:
        return max(self.n, 0)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.f0 + np.arange(self.n) * self.df, dtype)


@dataclass(frozen=True, eq=False)
class TransitGrid:
    """Frequencies, with the range of box widths at each. Made by `transit_grid`."""

    frequency: Floats
    qmin: Floats
    qmax: Floats

    def __post_init__(self) -> None:
        with naming("period.TransitGrid"):
            object.__setattr__(self, "frequency", vector("frequency", self.frequency, PER_DAY))
            object.__setattr__(self, "qmin", vector("qmin", self.qmin))
            object.__setattr__(self, "qmax", vector("qmax", self.qmax))

    def __len__(self) -> int:
        return len(self.frequency)

    def __repr__(self) -> str:
        return f"TransitGrid({len(self):,} frequencies from {self.frequency[0]:.6g} to {self.frequency[-1]:.6g})"


def bounds(minimum_frequency: object, maximum_frequency: object) -> tuple[float | None, float | None]:
    return maybe("minimum_frequency", minimum_frequency, PER_DAY), maybe(
        "maximum_frequency", maximum_frequency, PER_DAY
    )


def autofrequency(
    t: AnyArray,
    *,
    samples_per_peak: float = 5,
    nyquist_factor: float = 5,
    minimum_frequency: float | None = None,
    maximum_frequency: float | None = None,
) -> Grid:
    """astropy's grid for Lomb-Scargle: steps of ``1 / (samples_per_peak T)``, up to ``nyquist_factor N / (2 T)``.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.period.autofrequency([0, 1, 3, 10], minimum_frequency=0.1)
    Grid(f0=0.1, df=0.02, n=46)
    """
    with naming("period.autofrequency"):
        factors = number("samples_per_peak", samples_per_peak), number("nyquist_factor", nyquist_factor)
        return Grid(*_core.autofrequency(vector("t", t, DAYS), *factors, *bounds(minimum_frequency, maximum_frequency)))


def autoperiod(
    t: AnyArray,
    duration: AnyArray,
    *,
    minimum_period: float | None = None,
    maximum_period: float | None = None,
    minimum_n_transit: int = 3,
    frequency_factor: float = 1,
) -> Grid:
    """astropy's grid for box least squares, as frequencies: it runs from short periods to long, so `df` is negative.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.period.autoperiod([0, 1, 3, 10], 0.5)
    Grid(f0=1.0, df=-0.005, n=161)
    """
    with naming("period.autoperiod"):
        limits = maybe("minimum_period", minimum_period, DAYS), maybe("maximum_period", maximum_period, DAYS)
        factor = number("frequency_factor", frequency_factor)
        transits = _values.integer("minimum_n_transit", minimum_n_transit)
        return Grid(
            *_core.autoperiod(vector("t", t, DAYS), vector("duration", duration, DAYS), factor, transits, *limits)
        )


def transit_grid(
    t: AnyArray,
    *,
    rho: float = 1,
    samples_per_peak: float = 2,
    qmin_fac: float = 0.5,
    qmax_fac: float = 2,
    min_obs_per_transit: float = 5,
    minimum_frequency: float | None = None,
    maximum_frequency: float | None = None,
) -> TransitGrid:
    """Frequencies and box widths that follow Kepler's third law, for `bls`.

    Parameters
    ----------
    t
        In days.
    rho
        The star's density over the Sun's. It sets q, the share of an orbit that a central transit lasts.
    samples_per_peak
        Steps are ``qmin_fac q / (samples_per_peak T)``.
    qmin_fac, qmax_fac
        The narrowest and the widest box, over q.
    min_obs_per_transit
        By default the grid starts where a transit would hold so many points, or at two orbits if that is higher.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> hr.period.transit_grid(np.linspace(0, 27, 1000), maximum_frequency=2)
    TransitGrid(3,574 frequencies from 0.0740741 to 2.00078)
    """
    with naming("period.transit_grid"):
        options = (
            number("rho", rho),
            number("samples_per_peak", samples_per_peak),
            number("qmin_fac", qmin_fac),
            number("qmax_fac", qmax_fac),
            number("min_obs_per_transit", min_obs_per_transit),
        )
        return TransitGrid(
            *_core.transit_grid(vector("t", t, DAYS), *options, *bounds(minimum_frequency, maximum_frequency))
        )
