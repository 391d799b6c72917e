"""Free transport of moments in plain float64 NumPy, with the fluxes summed over explicit nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace.bench._moments_oracle import VACUUM, Nodes, Values, exponents, invert, project, row_of

#: After the first stage, each one is blended with the start of the step, which gets this share.
BLENDS = {"euler": (), "ssprk2": (1 / 2,), "ssprk3": (3 / 4, 1 / 3)}


@dataclass(frozen=True)
class Flow:
    moments: Values
    steps: int
    dt: float
    clipped: float


@dataclass
class _Axis:
    """One direction of a grid. Its methods take moments that `turn` has made it the first direction and axis of."""

    number: int
    dx: float
    boundary: Any
    options: dict[str, float]
    clipped: list[float] = field(default_factory=list)

    def rows(self, count: int) -> list[int]:
        dims = exponents(count).shape[1]
        order = [self.number, *(i for i in range(dims) if i != self.number)]
        return [row_of(count, powers[np.argsort(order)]) for powers in exponents(count)]

    def turn(self, m: Values) -> Values:
        return np.moveaxis(m[self.rows(len(m))], 1 + self.number, 1)

    def turn_back(self, m: Values) -> Values:
        return np.moveaxis(m[np.argsort(self.rows(len(m)))], 1, 1 + self.number)

    def with_ghosts(self, m: Values) -> Values:
        if isinstance(self.boundary, str):
            left, right = (m[:, -1:], m[:, :1]) if self.boundary == "periodic" else (m[:, :1], m[:, -1:])
        else:
            left, right = (
                edge if isinstance(end, str) else (np.ones_like(edge).T * np.asarray(end)[self.rows(len(m))]).T
                for end, edge in zip(self.boundary, (m[:, :1], m[:, -1:]), strict=True)
            )
        return np.concatenate([left, m, right], axis=1)

    def nodes(self, m: Values) -> Nodes:
        return invert(self.with_ghosts(m), **self.options)

    def fastest(self, m: Values) -> float:
        return float(abs(self.nodes(m).abscissas[0]).max())

    def rates(self, m: Values, limit: float) -> tuple[Values, Values]:
        """The moments of the nodes, and dm/dt when no node moves faster than `limit`."""
        nodes, powers = self.nodes(m), exponents(len(m))
        w, v, vacuum = nodes.weights, nodes.abscissas, nodes.status == VACUUM
        rightward = project(w * np.clip(v[0], 0, limit), v, powers)
        leftward = project(w * np.clip(v[0], -limit, 0), v, powers)
        flux = rightward[:, :-1] + leftward[:, 1:]
        whole, held = ((w * speed)[:, 1:-1].sum() for speed in (abs(v[0]), np.maximum(abs(v[0]) - limit, 0)))
        self.clipped.append(held / whole if whole else 0)
        return np.where(vacuum[1:-1], m, project(w, v, powers)[:, 1:-1]), (flux[:, :-1] - flux[:, 1:]) / self.dx

    def step(self, m: Values, dt: float, scheme: str, speed_limit: float, projected: bool) -> Values:
        def euler(state: Values) -> tuple[Values, Values]:
            realized, rate = self.rates(state, min(speed_limit, 0.9 * self.dx / dt))
            start = realized if projected else state
            return start, start + dt * rate

        start, state = euler(m)
        for share in BLENDS[scheme]:
            state = share * start + (1 - share) * euler(state)[1]
        return state


def _axes(m: Values, dx: Any, boundary: Any, max_skewness: float, min_mass: float | None) -> list[_Axis]:
    count = m.ndim - 1
    boundaries = boundary if isinstance(boundary, list) else [boundary] * count
    if min_mass is None:
        inflow = [end[0] for ends in boundaries if isinstance(ends, tuple) for end in ends if not isinstance(end, str)]
        min_mass = 1e-14 * max([m[0].max(), *inflow])
    options = {"max_skewness": max_skewness, "min_mass": min_mass}
    return [_Axis(i, width, boundaries[i], options) for i, width in enumerate(np.broadcast_to(dx, count))]


def flow_rhs(
    m: Values, *, dx: Any, boundary: Any = "periodic", max_skewness: float = math.inf, min_mass: float | None = None
) -> Values:
    m = np.asarray(m, float)
    axes = _axes(m, dx, boundary, max_skewness, min_mass)
    return np.asarray(sum(axis.turn_back(axis.rates(axis.turn(m), math.inf)[1]) for axis in axes))


def flow(
    m: Values,
    *,
    dx: Any,
    times: Sequence[float],
    dt: float | None = None,
    cfl: float = 0.4,
    scheme: str = "ssprk2",
    speed_limit: float = math.inf,
    boundary: Any = "periodic",
    project: bool = True,
    max_skewness: float = math.inf,
    min_mass: float | None = None,
    max_steps: float = math.inf,
) -> Flow:
    m = np.asarray(m, float)
    axes = _axes(m, dx, boundary, max_skewness, min_mass)
    t, steps, full, outputs = 0.0, 0, math.nan, []
    for end in times:
        while t < end and steps < max_steps:
            rate = 0 if dt else max(min(speed_limit, axis.fastest(axis.turn(m))) / axis.dx for axis in axes)
            allowed = dt or (cfl / rate if rate else end - t)
            if end - t < 1e-9 * allowed:
                t = end
                break
            full = allowed
            for axis in axes[:: -1 if steps % 2 else 1]:
                m = axis.turn_back(axis.step(axis.turn(m), min(full, end - t), scheme, speed_limit, project))
            t, steps = min(t + full, end), steps + 1
        outputs.append(m)
    return Flow(np.array(outputs), steps, full, max((share for axis in axes for share in axis.clipped), default=0))
