"""A flow learned from its inflow: a street of vortices in a sheared stream."""

import time

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace._durations import duration
from headrace.cli.demo.shared import Outcome

Array = NDArray[np.float64]

_RUNS, _TEST_RUNS = 800, 100
_NODES = 2000
_SIZE = 2.0, 1.0
_PICTURE = 120, 60
_VORTICES = 4
_CORE = 0.2


def _velocity(speed: Array, shear: Array, points: Array) -> Array:
    """(runs, points, 2): the curl of a stream function. The inflow moves the vortices and sets their strength."""
    x, y = points.T
    speed, shear = speed[:, None], shear[:, None]
    u, v = speed + shear * (y - 0.5), np.zeros((len(speed), len(x)))
    for k in range(_VORTICES):
        side = (-1) ** k
        dx, dy = x - 0.35 - 0.42 * k * np.sqrt(speed), y - 0.5 - 0.16 * side - 0.1 * shear * np.sin(k * speed)
        swirl = side * (22 * speed + 3 * side * shear) * np.exp(-(dx**2 + dy**2) / _CORE**2)
        u, v = u + swirl * dy, v - swirl * dx
    return np.stack([u, v], axis=-1)


def learn_flow() -> Outcome:
    """Learn the field at scattered nodes from the inflow, and draw a new run's on a grid between them."""
    from headrace.plot import truth_prediction_error

    random = np.random.default_rng(0)
    nodes = random.uniform(-0.05, np.add(_SIZE, 0.05), (_NODES, 2))
    speed, shear = random.uniform([0.5, -1], [1.5, 1], (_RUNS + _TEST_RUNS, 2)).T
    inflow = speed[:, None] + shear[:, None] * np.linspace(-0.5, 0.5, 32)
    fields = _velocity(speed, shear, nodes)

    start = time.perf_counter()
    geometry = hr.operators.DivergenceFree(nodes)
    model = hr.operators.KernelOperator(shape="fixed").fit(inflow[:_RUNS], fields[:_RUNS], nodes=geometry)
    seconds = time.perf_counter() - start
    error = model.error(inflow[_RUNS:], fields[_RUNS:])

    x, y = (np.linspace(0, length, count) for length, count in zip(_SIZE, _PICTURE, strict=True))
    grid = np.stack(np.meshgrid(x, y), axis=-1)
    points = grid.reshape(-1, 2)
    between, at_nodes = geometry.at(points), model.predict(inflow[-1:])[0]
    predicted, gradient = between(at_nodes), between.jacobian(at_nodes)
    truth = _velocity(speed[-1:], shear[-1:], points)[0]
    between_error = float(np.linalg.norm(predicted - truth) / np.linalg.norm(truth))
    divergence = float(np.abs(np.trace(gradient, axis1=1, axis2=2)).max() / np.abs(gradient).max())

    title = f"The flow for a new inflow, learned from {_RUNS:,} generated runs on {_NODES:,} nodes"
    return Outcome(
        problem=f"a vortex street from its inflow, learned from {_RUNS:,} generated runs on {_NODES:,} nodes",
        time=f"{duration(seconds)} to search and fit",
        check=f"{error:.1e} relative on {_TEST_RUNS} new runs; "
        f"{between_error:.1e} between the nodes, with divergence {divergence:.1e}",
        numbers={"seconds": seconds, "error": error, "error_between_nodes": between_error, "divergence": divergence},
        figure=truth_prediction_error(x, y, truth.reshape(grid.shape), predicted.reshape(grid.shape), title=title),
    )
