"""Kernel products, fits and tuning, and the dense triangles under them."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import headrace as hr
from gpu_cases.part import BOTH, FLOATS, Cases, Part, joined, largest_within
from headrace.kernel import Gaussian, KernelLogistic, KernelRidge, Laplacian, Matern, Polynomial

# Features and targets: each pair takes another tile, or a stored panel.
SHAPES = (3, 1), (28, 3), (90, 17), (300, 1), (20, 140)
# On Hopper, float32 has a kernel for each profile and each of these, with one target.
FEATURES = 5, 28, 40, 60, 90
PROFILES = Gaussian, Laplacian, partial(Matern, nu=1.5), partial(Matern, nu=2.5)


def operands(dtype: str, d: int, t: int) -> list[Any]:
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(dtype) for shape in ((131, d), (70, d), (70, t))]


def products(kernel: Any, X: Any, Z: Any, v: Any) -> Any:
    return joined(kernel.matrix(X, Z), kernel.diag(X[:70], Z), kernel.mmv(X, Z, v), kernel.dmmv(X, Z, v) / 100)


def fit(kind: Any, X: Any, y: Any, profile: Any = Gaussian, **options: Any) -> Any:
    model = kind(profile(2.0), centers=140, penalty=1e-2, random_state=0, **options).fit(X, y)
    return getattr(model, "decision_function", model.predict)(X)


def gradient(X: Any, y: Any, objective: str) -> Any:
    model = KernelRidge(Gaussian(np.full(X.shape[1], 2.0)), centers=X[:20], penalty=1e-2, random_state=0)
    return hr.kernel.evaluate(model, X, y, objective=objective).grad_centers


def triangles(a: Any) -> Any:
    lower = hr.linalg.cholesky(a)
    solutions = (hr.linalg.solve_triangular(lower, a[:, :9], transpose=transpose) for transpose in (False, True))
    return joined(hr.linalg.lauum(lower), *solutions)


def dense(dtype: str) -> Cases:
    for d, t in SHAPES:
        X, Z, v = operands(dtype, d, t)
        for kernel in Gaussian(d**0.5), Laplacian(d**0.5), Polynomial(gamma=1 / d, degree=2):
            yield f"{kernel} {d} {t}", partial(products, kernel, X, Z, v)
        far = Z * np.where(np.arange(70) % 2, 1, 1e4).astype(dtype)[:, None]
        yield f"far {d} {t}", partial(products, Gaussian(d**0.5), X, far, v)
    for t in 1, 3:
        yield f"differences {t}", partial(products, Laplacian(1.0), *operands(dtype, 2, t))


def sparse() -> Cases:
    for dtype in FLOATS:
        for d, t in SHAPES:
            X, Z, v = operands(dtype, d, t)
            # The first feature is in every row, and so has a dense list.
            rows = (scipy.sparse.csr_array(a * ((a > 0.5) | (np.arange(d) == 0))) for a in (X, Z))
            yield f"{dtype} {d} {t}", partial(products, Gaussian(d**0.5), *rows, v)


def profiles() -> Cases:
    for profile in PROFILES:
        for d in FEATURES:
            kernel = profile(d**0.5)
            yield f"{kernel} {d} 1", partial(kernel.mmv, *operands("float32", d, 1))
        yield f"{kernel} 5 3", partial(products, kernel, *operands("float32", 5, 3))


def sketches() -> Cases:
    X = np.random.default_rng(0).normal(size=(700, 5)).astype("float32")
    for profile in PROFILES[1:]:
        yield f"{profile(2.0)}", partial(fit, KernelRidge, X, np.sin(X[:, 0]), profile, preconditioner="sketch")


def fits(dtype: str) -> Cases:
    X = np.random.default_rng(0).normal(size=(700, 4)).astype(dtype)
    for preconditioner in "centers", "sketch":
        yield preconditioner, partial(fit, KernelRidge, X, np.sin(X[:, :2]), preconditioner=preconditioner)
    yield "stored", partial(fit, KernelRidge, X, np.sin(X[:, 0]), store_kernel=True)


def others(dtype: str) -> Cases:
    X = np.random.default_rng(0).normal(size=(700, 4)).astype(dtype)
    yield "logistic", partial(fit, KernelLogistic, X, X[:, 0] > 0)
    yield "gradient", partial(gradient, X[:200], np.sin(X[:200, 0]), "loocv")
    yield "triangles", partial(triangles, (np.eye(300) + 1 / 300).astype(dtype))


part = partial(Part, agree=largest_within(1e-2))
PARTS = {
    "dense-float32": part(partial(dense, "float32"), settings=BOTH),
    "dense-float64": part(partial(dense, "float64")),
    "fits-float32": part(partial(fits, "float32"), settings=BOTH),
    "fits-float64": part(partial(fits, "float64")),
    **{f"others-{dtype}": part(partial(others, dtype)) for dtype in FLOATS},
    "sketches": part(sketches),
    "profiles": part(profiles),
    "sparse": part(sparse),
}
