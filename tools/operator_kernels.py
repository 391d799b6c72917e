"""A small case of every GPU kernel behind operator learning, held to the CPU's answer.

Run it as `compute-sanitizer --tool memcheck python tools/operator_kernels.py`, and with racecheck.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import headrace as hr

operators = hr.operators
RUNS, QUERIES = 197, 19


def fitted(X: Any, Y: Any, device: str, **options: Any) -> Any:
    settings: dict[str, Any] = {"shape": "fixed", "density": 0.2, "nugget": 1e-3} | options
    return operators.KernelOperator(**settings, device=device).fit(X[:RUNS], Y[:RUNS])


def predictions(X: Any, Y: Any, device: str, **options: Any) -> Any:
    return fitted(X, Y, device, **options).predict(X[RUNS:])


def figures(X: Any, Y: Any, device: str) -> Any:
    model, test = fitted(X, Y, device, ordering="amd"), (X[RUNS:], Y[RUNS:])
    (row,) = operators.cost_report(model, *test, rule="default", repetitions=1)
    likelihood, validation = model.objective(Y[:RUNS], density_penalty=1), model.validation_objective(Y[:RUNS], *test)
    return np.hstack([*likelihood, *validation, model.error(*test), row["test_error"], model.weights(test[0]).ravel()])


def velocities(nodes: Any, points: Any, device: str, **options: Any) -> Any:
    """Of quadratic fields, on which a stencil that loses rank does not depend on its pivots."""
    field = operators.DivergenceFree(nodes, times=[0, 1], **options, device=device).at(points)
    values = np.multiply.outer([1.0, 2, 3], np.roll(nodes, 1, axis=1)[:, None] ** [[1], [2]])
    return np.hstack([field(values).ravel(), field.jacobian(values, time=0.3).ravel(), field.rank])


def cases() -> Iterator[tuple[str, Callable[..., Any]]]:
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 2, (RUNS + QUERIES, 35))
    Y, ray = np.sin(X[:, :2] @ rng.standard_normal((2, 131))), np.outer(X[:, 0], X[0])
    predict = functools.partial(functools.partial, predictions)
    yield "band", predict(ray, Y)
    yield "amplitudes", predict(ray, Y[:, :1], amplitude_scaling=True, mean="none")
    yield "float32", predict(X[:, :4:2].astype(np.float32), Y[:, :33].astype(np.float32), ordering="dissection")
    yield "high rank", predict(X, Y[:, :5], mean_dimension=35, evaluation="lagrange")
    yield "compressed", predict(X[:, :3], Y, output_tol=1e-10)
    yield "matern", predict(X[:, :5], Y[:, :5], kernel="matern", density=None, radius=1)
    many = np.vstack([X[:RUNS, :2], rng.uniform(1, 2, (131, 2))])
    yield "many queries", predict(many, Y, density=0.9)
    yield "objectives", functools.partial(figures, X[:, :5], Y[:, :12].reshape(-1, 2, 3, 2))
    for d in 2, 3:
        nodes = rng.uniform(size=(150, d))
        points = np.vstack([rng.uniform(size=(2, d)), nodes[:1]])
        yield f"stencils in {d}D", functools.partial(velocities, nodes, points)
        options: dict[str, Any] = {"degree": 2, "kernel": "multiscale", "center": "nearest", "period": [1] * d}
        yield f"shared stencils in {d}D", functools.partial(velocities, nodes, points, **options)
    yield "a stencil beyond shared memory", functools.partial(velocities, nodes, points[:1], degree=2, stencil_size=80)
    grid = np.stack(np.meshgrid(np.arange(4.0), np.arange(9.0)), axis=-1).reshape(-1, 2)
    yield "rank loss", functools.partial(velocities, grid, [[1.3, 4.1], [0.2, 0.1]])
    yield "a blurred grid", functools.partial(velocities, grid + 1e-6 * np.sin(grid[::-1] @ X[:2, :2]), [[0.2, 0.1]])


def main() -> None:
    warnings.filterwarnings("ignore", ".*unlike the training inputs")
    for name, call in cases():
        if not np.allclose(call(device="cuda"), call(device="cpu"), rtol=1e-7, atol=1e-8):
            raise SystemExit(f"{name} is wrong")
        print(name, flush=True)


if __name__ == "__main__":
    main()
