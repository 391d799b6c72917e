"""Simulated runs for the operators benchmark. The host draws small factors, and the processor multiplies them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from headrace._processor import Array, Processor

Values: TypeAlias = NDArray[np.float64]

HELD_OUT = 100  # Validation runs, and as many test runs.
SIDE = 2 * np.pi
DECAY_TIMES = (0.7, 0.8, 0.9, 1.0)
_VISCOSITY = 0.1
_MODES = 64
_NOISE = 1e-7


@dataclass(frozen=True)
class Problem:
    #: Gives each run's hidden parameters, and its input, on the processor.
    draw: Callable[["Problem", Values, np.random.Generator, Processor], tuple[Values, Array]]
    width: int
    nodes: int
    dimension: int
    density: float = 0.1
    runs: int = 10_000

    @property
    def all_runs(self) -> int:
        return self.runs + 2 * HELD_OUT


@dataclass(frozen=True, eq=False)
class Runs:
    """Pairs of inputs and outputs, and the true fields of the test runs at as many points as there are nodes."""

    training: tuple[Array, Array]
    validation: tuple[Array, Array]
    test: tuple[Array, Array]
    nodes: Array
    points: Array
    test_at_points: Array


def _split(inputs: Array, outputs: Array) -> tuple[tuple[Array, Array], tuple[Array, Array], tuple[Array, Array]]:
    def part(start: int, stop: int | None) -> tuple[Array, Array]:
        return inputs[start:stop], outputs[start:stop]

    return part(0, -2 * HELD_OUT), part(-2 * HELD_OUT, -HELD_OUT), part(-HELD_OUT, None)


def _inflows(problem: Problem, _: Values, rng: np.random.Generator, processor: Processor) -> tuple[Values, Array]:
    """Sums of fixed profiles: one in 2D, and two in 3D."""
    speeds = rng.uniform(0.5, 1.5, (problem.all_runs, problem.dimension - 1))
    profiles = rng.standard_normal((problem.dimension - 1, problem.width))
    return speeds, processor.put(speeds) @ processor.put(profiles)


def _vortices(problem: Problem, nodes: Values, rng: np.random.Generator, processor: Processor) -> tuple[Values, Array]:
    """Two periodic bumps of one width, at the nodes."""
    widths = rng.uniform(0.6, 1.0, (problem.all_runs, 1))
    x, y = nodes.T
    left, right = (
        processor.xp.exp(processor.put(np.cos(x - center) - np.cos(y) - 2) / processor.put(widths**2))
        for center in (2.4, 3.9)
    )
    return widths, left + right


def _forcings(problem: Problem, nodes: Values, rng: np.random.Generator, processor: Processor) -> tuple[Values, Array]:
    """Each component is a sine along one other axis plus a cosine along the third, of different wavenumbers."""
    runs = problem.all_runs
    pairs = np.array(list(itertools.permutations(range(3), 2)))
    sine, cosine = pairs[rng.integers(0, len(pairs), runs)].T
    strengths = rng.uniform(-0.3, 0.3, (runs, 3))
    amounts = np.zeros((runs, 3, 2, 3))
    amounts[np.arange(runs), :, 0, sine] = amounts[np.arange(runs), :, 1, cosine] = strengths
    waves = np.zeros((3, 2, 3, len(nodes), 3))
    for component, wave in itertools.product(range(3), repeat=2):
        waves[component, 0, wave, :, component] = np.sin((wave + 1) * nodes[:, component - 1])
        waves[component, 1, wave, :, component] = np.cos((wave + 1) * nodes[:, component - 2])
    flat = amounts.reshape(runs, -1)
    return 0.1 * flat, processor.put(flat) @ processor.put(waves.reshape(flat.shape[1], -1))


PROBLEMS = {
    "cavity": Problem(_inflows, 2000, 1000, 2),
    "vortices": Problem(_vortices, 500, 500, 2),
    "mixer": Problem(_inflows, 1388, 7000, 3),
    "turbulence": Problem(_forcings, 21_000, 7000, 3, density=0.9),
    "neighbors": Problem(_inflows, 1999, 997, 2, runs=9973),
    "million": Problem(_inflows, 8, 100, 2, density=1e-3, runs=1_000_000),
}


def simulate(problem: Problem, processor: Processor) -> Runs:
    """Outputs are sums of divergence-free Fourier modes, with phases linear in the hidden parameters, plus noise."""
    rng, put, xp = np.random.default_rng(0), processor.put, processor.xp
    nodes = rng.uniform(0, SIDE, (problem.nodes, problem.dimension))
    hidden, inputs = problem.draw(problem, nodes, rng, processor)

    shape = (_MODES, problem.dimension)
    wavevectors = rng.integers(1, 4, shape) * rng.choice([-1, 1], shape)
    squares = np.sum(wavevectors**2, axis=1, keepdims=True)
    velocities = rng.standard_normal(shape)
    velocities -= wavevectors * np.sum(velocities * wavevectors, axis=1, keepdims=True) / squares
    velocities /= squares
    phases = put(hidden) @ put(3 * rng.standard_normal((hidden.shape[1], _MODES))) + put(rng.uniform(0, 7, _MODES))
    amounts = xp.concatenate([xp.cos(phases), xp.sin(phases)], 1)

    def fields(amounts: Array, places: Values) -> Array:
        angles = put(wavevectors @ places.T)[:, :, None]
        modes = xp.concatenate([wave(angles) * put(velocities)[:, None] for wave in (xp.sin, xp.cos)])
        return amounts @ modes.reshape(2 * _MODES, -1)

    outputs = fields(amounts, nodes)
    noise = processor.normal(*outputs.shape)
    noise *= _NOISE * float(outputs[:HELD_OUT].std())
    outputs += noise
    points = rng.uniform(0, SIDE, nodes.shape)
    at_points = fields(amounts[-HELD_OUT:], points).reshape(-1, *points.shape)
    return Runs(*_split(inputs, outputs.reshape(-1, *nodes.shape)), put(nodes), put(points), at_points)


def taylor_green(runs: int, node_count: int, processor: Processor) -> Runs:
    """From the vortex at time 0 to its exact decay, (runs, nodes, times, 2)."""
    rng, put = np.random.default_rng(0), processor.put
    nodes, points = rng.uniform(0, SIDE, (2, node_count, 2))
    amplitudes = put(rng.uniform(0.5, 1.5, runs + 2 * HELD_OUT))[:, None, None, None]

    def vortex(places: Values, times: tuple[float, ...]) -> Array:
        x, y = places.T
        start = np.stack([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)], axis=1)
        return put(start[:, None] * np.exp(-2 * _VISCOSITY * np.array(times))[:, None])

    inputs = (amplitudes * vortex(nodes, (0.0,))).reshape(len(amplitudes), -1)
    at_points = amplitudes[-HELD_OUT:] * vortex(points, DECAY_TIMES)
    return Runs(*_split(inputs, amplitudes * vortex(nodes, DECAY_TIMES)), put(nodes), put(points), at_points)
