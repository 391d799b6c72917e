"""The light curves and grids of the period benchmark."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace.bench._period_oracle import Vector

_FIRST_JD = 2_458_000.5
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_ORBIT_DAYS, _OBSERVING_SHARE = 13.7, 0.93


@dataclass(frozen=True)
class Batch:
    """Curves one after another, on the host."""

    t: Vector
    y: Vector
    dy: Vector
    offsets: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> tuple[Vector, Vector, Vector]:
        rows = slice(self.offsets[index], self.offsets[index + 1])
        return self.t[rows], self.y[rows], self.dy[rows]

    def __iter__(self) -> Iterator[tuple[Vector, Vector, Vector]]:
        return map(self.__getitem__, range(len(self)))

    def first(self, count: int) -> Batch:
        """The first curves, or all if there are no more."""
        offsets = self.offsets[: count + 1]
        return Batch(self.t[: offsets[-1]], self.y[: offsets[-1]], self.dy[: offsets[-1]], offsets)

    def curves(self, put: Callable[[Vector], Any] = np.asarray) -> hr.period.Curves:
        """The batch as the searches take it, with its points wherever `put` moves them."""
        return hr.period.Curves(put(self.t), put(self.y), put(self.dy), self.offsets)


@dataclass(frozen=True)
class Workload:
    """A survey from the ground, or with a `cadence` in minutes a telescope in space that stares at transits."""

    name: str
    curves: int
    points: tuple[int, int]
    days: float
    steps_per_cycle_per_day: int
    frequencies: int
    cadence: float | None = None

    def grid(self, search: str) -> Any:
        """Even, or for box least squares Keplerian with periods from half a day to at most 100."""
        if search == "bls":
            return _transit_grid(self.days)
        step = 1 / self.steps_per_cycle_per_day
        return hr.period.Grid(step, step, self.frequencies)

    def draw(self, count: int, seed: int = 0) -> Batch:
        """Lengths are spread evenly in their logarithm, over any run of curves."""
        rng, (fewest, most) = np.random.default_rng(seed), self.points
        lengths = (fewest * (most / fewest) ** (np.arange(count) * _GOLDEN_RATIO % 1)).astype(np.int64)
        owner = np.repeat(np.arange(count), lengths)
        if self.cadence is None:
            t, signal, dy = _pulsators(rng, owner, self.days)
        else:
            t, signal, dy = _transits(rng, lengths, self.days, self.cadence)
        return Batch(t + _FIRST_JD, rng.normal(signal, dy), dy, np.append(0, lengths.cumsum()))


@functools.cache
def _transit_grid(days: float) -> Any:
    return hr.period.transit_grid(np.linspace(0, days, 100), minimum_frequency=max(0.01, 2 / days), maximum_frequency=2)


def _pulsators(rng: np.random.Generator, owner: NDArray[np.int64], days: float) -> tuple[Vector, Vector, Vector]:
    """Sawteeth of 0.3 magnitudes, seen at night during eight months of each year."""
    nights = np.flatnonzero(np.arange(days) % 365 < 240)
    t = rng.choice(nights, len(owner)) + rng.uniform(0, 0.35, len(owner))
    t = t[np.argsort(owner * (days + 1) + t)]
    phase = t / rng.uniform(0.1, 2, owner[-1] + 1)[owner] % 1
    return t, 17 + np.interp(phase, [0, 0.8, 1], [0, 0.3, 0]), rng.uniform(0.01, 0.05, len(t))


def _transits(
    rng: np.random.Generator, lengths: NDArray[np.int64], days: float, cadence: float
) -> tuple[Vector, Vector, Vector]:
    """Dips of 1000 ppm at an even cadence, with a gap in each orbit, lost exposures and a barycentric drift."""
    exposures = np.arange(0, days, cadence / 1440)
    exposures = exposures[exposures % _ORBIT_DAYS < _OBSERVING_SHARE * _ORBIT_DAYS]
    t = np.concatenate([exposures[rng.permutation(len(exposures)) < n] for n in lengths])
    season, period = (rng.uniform(*limits, len(lengths)).repeat(lengths) for limits in ((0, 1), (2, 9)))
    t += 0.003 * np.sin(2 * np.pi * (t / 365.25 + season))
    return t, np.where((t - 0.7) % period < 0.11, 0.999, 1.0), rng.uniform(4e-4, 6e-4, len(t))
