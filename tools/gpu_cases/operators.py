"""Operator learning, the sparse tiles under it, and stencils."""

from functools import partial
from typing import Any

import numpy as np

from gpu_cases.part import BOTH, Cases, Part, each_within
from headrace import operators

RUNS, QUERIES = 197, 19


def fitted(X: Any, Y: Any, **options: Any) -> Any:
    settings: dict[str, Any] = {"shape": "fixed", "density": 0.2, "nugget": 1e-3} | options
    return operators.KernelOperator(**settings).fit(X[:RUNS], Y[:RUNS])


def predictions(X: Any, Y: Any, **options: Any) -> Any:
    return fitted(X, Y, **options).predict(X[RUNS:])


def figures(X: Any, Y: Any) -> Any:
    model, test = fitted(X, Y, ordering="amd"), (X[RUNS:], Y[RUNS:])
    (row,) = operators.cost_report(model, *test, rule="default", repetitions=1)
    likelihood, validation = model.objective(Y[:RUNS], density_penalty=1), model.validation_objective(Y[:RUNS], *test)
    return np.hstack([*likelihood, *validation, model.error(*test), row["test_error"], model.weights(test[0]).ravel()])


def velocities(nodes: Any, points: Any, **options: Any) -> Any:
    """Of quadratic fields, on which a stencil that loses rank does not depend on its pivots."""
    field = operators.DivergenceFree(nodes, times=[0, 1], **options).at(points)
    values = np.multiply.outer([1.0, 2, 3], np.roll(nodes, 1, axis=1)[:, None] ** [[1], [2]])
    return np.hstack([field(values).ravel(), field.jacobian(values, time=0.3).ravel(), field.rank])


def runs() -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 2, (RUNS + QUERIES, 35))
    return X, np.sin(X[:, :2] @ rng.standard_normal((2, 131)))


def predicting() -> Cases:
    """With the kernels that differ without Hopper."""
    X, Y = runs()
    yield "band", partial(predictions, np.outer(X[:, 0], X[0]), Y)
    yield "matern", partial(predictions, X[:, :5], Y[:, :5], kernel="matern", density=None, radius=1)
    many = np.vstack([X[:RUNS, :2], np.random.default_rng(1).uniform(1, 2, (131, 2))])
    yield "many queries", partial(predictions, many, Y, density=0.9)


def fitting() -> Cases:
    X, Y = runs()
    yield "amplitudes", partial(predictions, np.outer(X[:, 0], X[0]), Y[:, :1], amplitude_scaling=True, mean="none")
    narrow = X[:, :4:2].astype(np.float32), Y[:, :33].astype(np.float32)
    yield "float32", partial(predictions, *narrow, ordering="dissection")
    yield "compressed", partial(predictions, X[:, :3], Y, output_tol=1e-10)


def high_ranks() -> Cases:
    X, Y = runs()
    for evaluation in "lagrange", "coefficients":
        yield evaluation, partial(predictions, X, Y[:, :5], mean_dimension=35, evaluation=evaluation)


def objectives() -> Cases:
    X, Y = runs()
    yield "objectives", partial(figures, X[:, :5], Y[:, :12].reshape(-1, 2, 3, 2))


def strips(outputs: int) -> Cases:
    """Two rows of tiles. Strips widen as each multiprocessor's share of a row grows; these suit up to 132."""
    X = runs()[0][:72, :2]
    Y = np.sin(np.outer(X[:, 0], np.linspace(1, 2, outputs)))
    model = operators.KernelOperator(shape="fixed", density=0.9, nugget=1e-3)
    yield f"{outputs} outputs", lambda: model.fit(X[:70], Y[:70]).predict(X[70:])


def stencils() -> Cases:
    rng = np.random.default_rng(0)
    for d in 2, 3:
        nodes = rng.uniform(size=(150, d))
        points = np.vstack([rng.uniform(size=(2, d)), nodes[:1]])
        yield f"stencils in {d}D", partial(velocities, nodes, points)
        options: dict[str, Any] = {"degree": 2, "kernel": "multiscale", "center": "nearest", "period": [1] * d}
        yield f"shared stencils in {d}D", partial(velocities, nodes, points, **options)
    yield "a stencil beyond shared memory", partial(velocities, nodes, points[:1], degree=2, stencil_size=80)
    grid = np.stack(np.meshgrid(np.arange(4.0), np.arange(9.0)), axis=-1).reshape(-1, 2)
    yield "rank loss", partial(velocities, grid, [[1.3, 4.1], [0.2, 0.1]])
    yield "a blurred grid", partial(velocities, grid + 1e-6 * np.sin(grid[::-1] @ runs()[0][:2, :2]), [[0.2, 0.1]])


part = partial(Part, agree=each_within(1e-7, 1e-8))
PARTS = {
    "strips-128": part(partial(strips, 45_101), raced="sweep_strips"),
    "strips-64": part(partial(strips, 5701), raced="sweep_strips"),
    "stencils": part(stencils),
    "objectives": part(objectives),
    "high-ranks": part(high_ranks),
    "fitting": part(fitting),
    "predicting": part(predicting, settings=BOTH),
}
