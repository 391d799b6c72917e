"""A small case of every GPU kernel behind kernel products, fits, tuning and triangles, held to the CPU's answer.

Run it as `compute-sanitizer --tool memcheck python tools/kernel_kernels.py`, and with racecheck.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import headrace as hr
from headrace.kernel import Gaussian, KernelLogistic, KernelRidge, Laplacian, Polynomial

RANDOM = np.random.default_rng(0)
# Features and targets: each pair takes another tile, or a stored panel.
SHAPES = (3, 1), (28, 3), (90, 17), (300, 1), (20, 140)


def products(kernel: Any, X: Any, Z: Any, v: Any) -> Any:
    parts = kernel.matrix(X, Z), kernel.diag(X[:70], Z), kernel.mmv(X, Z, v), kernel.dmmv(X, Z, v) / 100
    return np.concatenate(parts, axis=None)


def fit(kind: Any, X: Any, y: Any, **options: Any) -> Any:
    model = kind(Gaussian(2.0), centers=140, penalty=1e-2, random_state=0, **options).fit(X, y)
    return getattr(model, "decision_function", model.predict)(X)


def gradient(X: Any, y: Any, objective: str) -> Any:
    model = KernelRidge(Gaussian(np.full(X.shape[1], 2.0)), centers=X[:20], penalty=1e-2, random_state=0)
    return hr.kernel.evaluate(model, X, y, objective=objective).grad_centers


def triangles(a: Any) -> Any:
    lower = hr.linalg.cholesky(a)
    return np.concatenate([hr.linalg.lauum(lower), hr.linalg.solve_triangular(lower, a[:, :9])], axis=None)


def cases() -> Iterator[tuple[str, Callable[[], Any]]]:
    for dtype, (d, t) in itertools.product(("float32", "float64"), SHAPES):
        X, Z, v = (RANDOM.normal(size=shape).astype(dtype) for shape in ((131, d), (70, d), (70, t)))
        for kernel in Gaussian(d**0.5), Laplacian(d**0.5), Polynomial(gamma=1 / d, degree=2):
            yield f"{kernel} {dtype} {d} {t}", partial(products, kernel, X, Z, v)
        far = Z * np.where(np.arange(70) % 2, 1, 1e4).astype(dtype)[:, None]
        yield f"far {dtype} {d} {t}", partial(products, Gaussian(d**0.5), X, far, v)
        sparse = (scipy.sparse.csr_array(rows * (rows > 0.5)) for rows in (X, Z))
        yield f"sparse {dtype} {d} {t}", partial(products, Gaussian(d**0.5), *sparse, v)
    for dtype in "float32", "float64":
        X = RANDOM.normal(size=(700, 4)).astype(dtype)
        for preconditioner in "centers", "sketch":
            yield f"ridge {dtype}", partial(fit, KernelRidge, X, np.sin(X[:, :2]), preconditioner=preconditioner)
        yield f"stored {dtype}", partial(fit, KernelRidge, X, np.sin(X[:, 0]), store_kernel=True)
        yield f"logistic {dtype}", partial(fit, KernelLogistic, X, X[:, 0] > 0)
        yield f"gradient {dtype}", partial(gradient, X[:200], np.sin(X[:200, 0]), "loocv")
        yield f"triangles {dtype}", partial(triangles, (np.eye(300) + 1 / 300).astype(dtype))


def main() -> None:
    warnings.simplefilter("ignore", hr.ConvergenceWarning)
    for name, case in cases():
        with hr.config(device="cpu"):
            expected = case()
        with hr.config(device="cuda"):
            if not np.abs(case() - expected).max() <= 1e-2 * np.abs(expected).max():
                raise SystemExit(f"{name} is wrong")
        print(name, flush=True)


if __name__ == "__main__":
    main()
