"""Population balances in plain float64 NumPy: sums over explicit nodes, and integrators for them."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from headrace.bench._moments_flow_oracle import BLENDS
from headrace.bench._moments_oracle import Values, error_scale, exponents, invert, project, wheeler

Law: TypeAlias = Callable[..., Any]
Rate: TypeAlias = Callable[[Values, float], Values]


def bubble(
    model: str,
    pressure: Law,
    pressure_rate: Law = lambda t: 0,
    *,
    r0: Any = 1.0,
    gamma: Any = 1.4,
    ca: Any = 1.0,
    inv_re: Any = 0.0,
    inv_we: Any = 0.0,
    sound_speed: Any = np.inf,
) -> Law:
    """The acceleration of the wall. Rayleigh and Plesset's is Keller and Miksis's with an infinite speed of sound."""
    at_rest, c = ca + 2 * inv_we / r0, sound_speed

    def linear(R: Values, V: Values, t: float) -> Any:
        stiffness = 3 * gamma * at_rest - 2 * inv_we / r0
        return -(pressure(t) - 1) / r0 - stiffness * (R - r0) / r0**2 - 4 * V * inv_re / r0**2

    def full(R: Values, V: Values, t: float) -> Any:
        gas, loss = at_rest * (r0 / R) ** (3 * gamma), (2 * inv_we + 4 * inv_re * V) / R
        wall, wall_rate = gas + 1 - ca - loss, (loss - 3 * gamma * gas) * V / R
        force = (1 + V / c) * (wall - pressure(t)) + R / c * (wall_rate - pressure_rate(t))
        return (force - 1.5 * (1 - V / (3 * c)) * V**2) / (R * (1 - V / c) + 4 * inv_re / c)

    return linear if model == "LinearBubble" else full


def rate(
    method: str, g: Law | None, *, aggregation: Law | None = None, breakage: Law | None = None, **options: Any
) -> Rate:
    """dm/dt as a function of m and t, for `g(x, t)` or `g(x, xdot, t)`."""
    recurrence = options.pop("variant", None) == "recurrence"

    def evaluate(m: Values, t: float) -> Values:
        by_recurrence = method == "qmom" or (method == "hyqmom" and (recurrence or len(m) > 5))
        nodes = (wheeler if by_recurrence else invert)(m, **options)
        w, v = nodes.weights, nodes.abscissas
        powers = np.arange(len(m))[:, None] if by_recurrence else exponents(len(m))
        result = np.zeros(m.shape)
        if g is not None:
            with np.errstate(all="ignore"):
                velocities = [*v[1:], g(*v, t)]
            for i, velocity in enumerate(velocities):
                rows = powers[:, i] > 0
                sums = project(np.where(w == 0, 0, w * velocity), v, powers[rows] - np.eye(len(v), dtype=int)[i])
                result[rows] += (powers[rows, i] * sums.T).T
        x, y = v[0][:, None], v[0][None]
        for n in range(len(m)):
            if aggregation is not None:
                meetings = w[:, None] * w[None] * aggregation(x, y)
                result[n] += (meetings * ((x + y) ** n - x**n - y**n)).sum(axis=(0, 1)) / 2
            if breakage is not None:
                result[n] += (w * breakage(v[0]) * v[0] ** n).sum(axis=0) * (2 / (n + 1) - 1)
        return result

    return evaluate


def tolerance_scale(m: Values, method: str) -> Values:
    """What the error of a step counts against, for each moment."""
    if method == "chyqmom":
        return np.asarray(np.maximum(abs(m), error_scale(m, 2)))
    if len(m) == 2:
        return abs(m)
    return np.asarray(np.maximum(abs(m), [m[0] * abs(m[2] / m[0]) ** (n / 2) for n in range(len(m))]))


def fixed_steps(f: Rate, m: Values, times: Sequence[float], *, dt: float, scheme: str, start: float = 0) -> Values:
    t, outputs = start, []
    for end in times:
        while end - t >= 1e-9 * dt:
            step = min(dt, end - t)
            state = m + step * f(m, t)
            for share, later in zip(BLENDS[scheme], (1, 0.5), strict=False):
                state = share * m + (1 - share) * (state + step * f(state, t + later * step))
            m, t = state, t + step
        t = end
        outputs.append(m)
    return np.array(outputs)


def adaptive_steps(
    f: Rate, y: Values, method: str, count: int, *, rtol: float = 1e-6, atol: float = 1e-12, first_step: float = 1e-5
) -> tuple[Values, float, float, int]:
    """One system after `count` accepted steps of RK23: its moments, its time, the next step, and the rejections."""
    t, step, rejected = 0.0, first_step, 0
    while count:
        y1 = y + step * f(y, t)
        z = y1 + step * f(y1, t + step)
        y2 = 0.75 * y + 0.25 * z
        low, high = (y + z) / 2, (y + 2 * (y2 + step * f(y2, t + step / 2))) / 3
        scale = np.maximum(tolerance_scale(y, method), tolerance_scale(high, method))
        error = float((abs(high - low) / (rtol * scale + atol * y[0])).max())
        if error <= 1:
            y, t, count = high, t + step, count - 1
        else:
            rejected += 1
        step *= min(max(0.9 * error ** (-1 / 3), 0.3), 2) if error else 2
    return y, t, step, rejected


def solve(f: Rate, m: Values, times: Sequence[float], *, rtol: float = 1e-9) -> Values:
    """All systems at once, by SciPy's DOP853."""
    solution = importlib.import_module("scipy.integrate").solve_ivp(
        lambda t, y: f(y.reshape(m.shape), t).ravel(),
        (0, times[-1]),
        m.ravel(),
        "DOP853",
        times,
        rtol=rtol,
        atol=rtol / 1000,
    )
    return np.asarray(solution.y.T).reshape(len(times), *m.shape)
