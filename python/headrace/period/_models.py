"""One curve at one period. These work on the host, and return NumPy arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from headrace import _core
from headrace._arrays import AnyArray
from headrace._errors import named
from headrace.period._numbers import DAYS, Floats, number, on_host, series


@dataclass(frozen=True, eq=False)
class Harmonics:
    """``c + sum(a_h sin(2 pi h phase) + b_h cos(2 pi h phase))``, whose `coefficients` are c, a_1, b_1, a_2 and on."""

    frequency: float
    fdot: float
    t_ref: float
    coefficients: Floats

    def predict(self, t: AnyArray) -> Floats:
        times = on_host("t", t, DAYS)
        values = _core.predict_harmonics(
            self.frequency, self.fdot, self.t_ref, self.coefficients.tolist(), times.ravel()
        )
        return np.reshape(values, times.shape)


@dataclass(frozen=True, eq=False)
class BoxStats:
    """The keys of astropy's ``compute_stats``. Each depth is a value and its uncertainty."""

    transit_times: Floats
    per_transit_count: NDArray[np.int64]
    per_transit_log_likelihood: Floats
    depth: tuple[float, float]
    depth_phased: tuple[float, float]
    depth_half: tuple[float, float]
    depth_odd: tuple[float, float]
    depth_even: tuple[float, float]
    harmonic_amplitude: float
    harmonic_delta_log_likelihood: float


def _transit(period: float, duration: float, transit_time: float) -> tuple[float, float, float]:
    return (
        number("period", period, DAYS),
        number("duration", duration, DAYS),
        number("transit_time", transit_time, DAYS),
    )


def fold(t: AnyArray, period: float, t0: float = 0.0) -> Floats:
    """The phase of each time, in [0, 1), with 0 at `t0`.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.period.fold([0.0, 3.0, 5.5], 2.0, 1.0)
    array([0.5 , 0.  , 0.25])
    """
    try:
        times = on_host("t", t, DAYS)
        period, t0 = number("period", period, DAYS), number("t0", t0, DAYS)
    except ValueError as error:
        raise named("period.fold", error) from None
    return np.reshape(_core.fold(times.ravel(), period, t0), times.shape)


def box_stats(
    t: AnyArray, y: AnyArray, dy: AnyArray = None, *, period: float, duration: float, transit_time: float
) -> BoxStats:
    """What tells a planet from a binary or a sinusoid: odd and even depths, a secondary eclipse, each transit's share.

    Examples
    --------
    >>> import numpy as np, headrace as hr
    >>> t = np.arange(12.0)
    >>> hr.period.box_stats(t, 1 - 0.5 * (t % 4 == 1), period=4, duration=1, transit_time=1).transit_times
    array([1., 5., 9.])
    """
    try:
        curve, transit = series(t, y, dy), _transit(period, duration, transit_time)
    except ValueError as error:
        raise named("period.box_stats", error) from None
    times, counts, gains, depths, amplitude, gain = _core.box_stats(curve, transit)
    depth, phased, half, odd, even = ((value, spread) for value, spread in depths)
    return BoxStats(times, counts.view(np.int64), gains, depth, phased, half, odd, even, amplitude, gain)


def transit_mask(t: AnyArray, *, period: float, duration: float, transit_time: float) -> NDArray[np.bool_]:
    """Which times are in transit.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.period.transit_mask([1, 2, 5], period=4, duration=1, transit_time=1)
    array([ True, False,  True])
    """
    try:
        times, transit = on_host("t", t, DAYS), _transit(period, duration, transit_time)
    except ValueError as error:
        raise named("period.transit_mask", error) from None
    return np.reshape(_core.transit_mask(times.ravel(), transit), times.shape).view(bool)


def box_model(
    t: AnyArray,
    y: AnyArray,
    dy: AnyArray = None,
    *,
    period: float,
    duration: float,
    transit_time: float,
    at: AnyArray = None,
) -> Floats:
    """The curve's mean in or out of transit, at its own times or `at` others.

    Examples
    --------
    >>> import headrace as hr
    >>> hr.period.box_model([0, 1, 2], [3, 1, 5], period=4, duration=1, transit_time=1, at=[5, 6])
    array([1., 4.])
    """
    try:
        curve, transit = series(t, y, dy), _transit(period, duration, transit_time)
        times = curve[0] if at is None else on_host("at", at, DAYS)
    except ValueError as error:
        raise named("period.box_model", error) from None
    return np.reshape(_core.box_model(curve, transit, times.ravel()), times.shape)
