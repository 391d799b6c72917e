"""Tolerances, random problems and small checks that several test files share."""

import functools
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest

import headrace as hr
import oracle

# The tolerances of the reference cases, applied to every test.
RELATIVE = {np.float32: 1e-5, np.float64: 1e-12}  # Products, in norm.
ABSOLUTE = {np.float32: 2e-5, np.float64: 1e-10}  # Single entries, and products on points placed to cancel.
SOLVER_TOL = {np.float32: 1e-4, np.float64: 1e-10}
PREDICTION = {np.float32: 1e-3, np.float64: 1e-7}  # After a fit to SOLVER_TOL.

PRECONDITIONERS = ("centers", "sketch")
PRODUCTS = ("matrix", "diag", "mmv", "dmmv")

must_converge = pytest.mark.filterwarnings("error::headrace.ConvergenceWarning")


def kernel_of(formula):
    """The library's kernel with the settings of an oracle's."""
    match formula.name:
        case "gaussian":
            return hr.kernel.Gaussian(formula.sigma)
        case "laplacian":
            return hr.kernel.Laplacian(formula.sigma)
        case "matern32" | "matern52":
            return hr.kernel.Matern(formula.sigma, nu=1.5 if formula.name == "matern32" else 2.5)
        case "linear":
            return hr.kernel.Linear(gamma=formula.gamma, beta=formula.beta)
        case "polynomial":
            return hr.kernel.Polynomial(gamma=formula.gamma, beta=formula.beta, degree=formula.degree)
    return hr.kernel.Sigmoid(gamma=formula.gamma, beta=formula.beta)


def normal(seed, *shape):
    """Float32 values, so that one oracle serves both precisions."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


class Products:
    """Operands for every product, with the oracle's answers."""

    def __init__(self, formula, X, Z, t=1, *, column_scales=1.0):
        self.formula, self.kernel = formula, kernel_of(formula)
        self.X, self.Z = X.astype(np.float32), Z.astype(np.float32)
        self.v = (normal(3, len(Z), t) * column_scales).astype(np.float32)
        self.w = (normal(4, len(X), t) * column_scales).astype(np.float32)
        self.weight = np.abs(normal(5, len(X)))
        K = formula(self.X, self.Z)
        v, w, weight = oracle.wide(self.v), oracle.wide(self.w), oracle.wide(self.weight)[:, None]
        Kv, pairs = K @ v, min(len(X), len(Z), 300)
        # Of a large matrix only every few rows are kept, the last among them, so that cases can be cached.
        self.kept_rows = slice(len(X) - 1, None, -max(1, K.size // 300_000))
        self.expected = {
            "matrix": K[self.kept_rows].copy(),
            "diag": K.diagonal()[:pairs].copy(),
            "mmv": Kv,
            "dmmv": K.T @ (weight * Kv + w),
            "dmmv of v": K.T @ Kv,
            "dmmv of w": K.T @ w,
        }
        # A short sum may cancel by chance, so errors count against at least the size that random signs would give it.
        K *= K
        Kv = K @ v**2
        self._least_squares = {
            "mmv": Kv,
            "dmmv": K.T @ (weight**2 * Kv + w**2),
            "dmmv of v": K.T @ Kv,
            "dmmv of w": K.T @ w**2,
        }

    def operands(self, dtype):
        return {name: getattr(self, name).astype(dtype) for name in ("X", "Z", "v", "w", "weight")}

    def apply(self, product, operands, **options):
        X, Z, v, w, weight = (operands[name] for name in ("X", "Z", "v", "w", "weight"))
        match product:
            case "matrix":
                return self.kernel.matrix(X, Z, **options)
            case "diag":
                pairs = len(self.expected["diag"])
                return self.kernel.diag(X[:pairs], Z[:pairs], **options)
            case "mmv":
                return self.kernel.mmv(X, Z, v, **options)
            case "dmmv of v":
                return self.kernel.dmmv(X, Z, v, **options)
            case "dmmv of w":
                return self.kernel.dmmv(X, Z, w=w, **options)
        return self.kernel.dmmv(X, Z, v, w, weight=weight, **options)

    def fault(self, product, result, dtype, tolerance=RELATIVE):
        """What is wrong with a result, or None."""
        expected = self.expected[product]
        shape = (len(self.X), len(self.Z)) if product == "matrix" else expected.shape
        if (result.shape, result.dtype) != (shape, dtype):
            return f"is {result.dtype} {result.shape}"
        if product in ("matrix", "diag"):
            difference = (result[self.kept_rows] if product == "matrix" else result) - expected
            worst = np.abs(difference).max() / max(1, np.abs(expected).max())
            if not worst <= ABSOLUTE[dtype]:
                return f"has an entry off by {worst:.1e}"
            error = np.linalg.norm(difference) / max(1, np.linalg.norm(expected))
        else:
            squares = np.maximum((expected**2).sum(0), self._least_squares[product].sum(0))
            error = np.max(np.linalg.norm(result - expected, axis=0) / np.sqrt(squares + 1e-300))
        return None if error <= tolerance[dtype] else f"is off by {error:.1e}"

    def faults(self, dtype, *, products=None, tolerance=RELATIVE, **options):
        """One line for each product that misses the oracle, so that a failure shows a fault's whole extent."""
        operands = self.operands(dtype)
        where = f"n={len(self.X)} m={len(self.Z)} d={self.X.shape[1]} t={self.v.shape[1]}"
        found = {
            product: self.fault(product, self.apply(product, operands, **options), dtype, tolerance)
            for product in products or self.expected
        }
        return [f"{where}: {product} {fault}" for product, fault in found.items() if fault]


@functools.cache
def random_products(name, n, m, d, t):
    return Products(oracle.typical(name, d), normal(1, n, d), normal(2, m, d), t)


def assert_none(faults):
    assert not faults, "\n".join(["", *faults])


@dataclass(frozen=True, eq=False)
class Regression:
    """A ridge problem whose centres are its first ``m`` rows, and the oracle's predictions on held-out rows."""

    formula: oracle.Formula
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    m: int
    weight: np.ndarray | None = None
    penalty: float = 1e-4
    jitter: float = 1e-6

    @functools.cached_property
    def expected(self):
        centers = self.X[: self.m]
        settings = {"penalty": self.penalty, "jitter": self.jitter, "weight": self.weight}
        return self.formula(self.X_test, centers) @ oracle.ridge(self.formula, self.X, self.y, centers, **settings)

    def model(self, dtype, **options):
        settings = {"penalty": self.penalty, "jitter": self.jitter, "centers": np.arange(self.m)}
        solver = {"tol": SOLVER_TOL[dtype], "max_iter": 500, "random_state": 0}
        return hr.kernel.KernelRidge(kernel_of(self.formula), **(settings | solver | options))

    def fit(self, dtype, **options):
        return self.model(dtype, **options).fit(self.X.astype(dtype), self.y.astype(dtype), sample_weight=self.weight)

    def error(self, model, dtype):
        return oracle.relative_error(model.predict(self.X_test.astype(dtype)), self.expected)


def smooth_targets(X, t=None):
    """Noisy waves across the rows of ``X``: ``t`` columns, or a vector."""
    phases = X @ normal(6, X.shape[1], t or 1) / X.shape[1] ** 0.5
    y = (np.sin(phases) + 0.5 * np.cos(2 * phases) + 0.1 * normal(7, *phases.shape)).astype(np.float32)
    return y if t else y[:, 0]


def uneven_weights(n):
    """Weights over two orders of magnitude, every seventh of them zero."""
    return np.exp(normal(8, n)) * (np.arange(n) % 7 != 3)


@functools.cache
def regression(name="gaussian", n=900, m=70, d=6, t=None, *, weighted=False, penalty=1e-4):
    X, weight = normal(1, n, d), uneven_weights(n) if weighted else None
    return Regression(oracle.typical(name, d), X, smooth_targets(X, t), normal(2, 80, d), m, weight, penalty)


def least_budget(call):
    """The number of bytes that ``call(memory)`` asks for when it is given one."""
    with pytest.raises(MemoryError, match=r"at least \d+ bytes") as caught:
        call(1)
    return int(re.search(r"at least (\d+) bytes", str(caught.value))[1])


def run_python(script, *arguments, timeout=60, **environment):
    """Runs a script in a fresh interpreter and gives what it printed. The time limit turns a hang into a failure."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
