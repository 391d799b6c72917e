"""Kernels and ridge regression from their definitions, in float64. Nothing here calls headrace."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve, solve_triangular
from scipy.spatial.distance import cdist

DISTANCE_KERNELS = ("gaussian", "laplacian", "matern32", "matern52")
DOT_KERNELS = ("linear", "polynomial", "sigmoid")
KERNELS = DISTANCE_KERNELS + DOT_KERNELS
DEFINITE_KERNELS = tuple(name for name in KERNELS if name != "sigmoid")

BLOCK_ENTRIES = 500_000  # Enough work for a thread, and temporaries that stay in cache.


def wide(array):
    return np.asarray(array, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Formula:
    """A kernel and its settings. ``sigma`` is a number, one number per feature, or the matrix S."""

    name: str
    sigma: object = 1.0
    gamma: float = 1.0
    beta: float = 0.0
    degree: float = 3

    def __call__(self, X, Z):
        X, Z = wide(X), wide(Z)
        rows = max(1, BLOCK_ENTRIES // max(1, len(Z)))
        if len(X) <= rows:
            return self._block(X, Z)
        K = np.empty((len(X), len(Z)))

        def fill(first):
            K[first : first + rows] = self._block(X[first : first + rows], Z)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(fill, range(0, len(X), rows)))
        return K

    def diag(self, X, Z):
        return np.array([self(x[None], z[None])[0, 0] for x, z in zip(X, Z, strict=True)])

    def _block(self, X, Z):
        if self.name in DOT_KERNELS:
            s = self.gamma * np.einsum("if,jf->ij", X, Z) + self.beta
            if self.name == "polynomial":
                return math.prod([s] * self.degree) if isinstance(self.degree, int) else s**self.degree
            return s if self.name == "linear" else np.tanh(s)
        r = self._distances(X, Z)
        if self.name == "gaussian":
            return np.exp(-0.5 * r * r)
        if self.name == "laplacian":
            return np.exp(-r)
        if self.name == "matern32":
            a = np.sqrt(3) * r
            return (1 + a) * np.exp(-a)
        a = np.sqrt(5) * r
        return (1 + a + a * a / 3) * np.exp(-a)

    def _distances(self, X, Z):
        # SciPy subtracts before it scales, so nothing cancels however far out the points lie.
        sigma = wide(self.sigma)
        if sigma.ndim == 2:
            return cdist(X, Z, "mahalanobis", VI=np.linalg.inv(sigma))
        if sigma.ndim == 1:
            return cdist(X, Z, "seuclidean", V=sigma**2)
        return cdist(X, Z) / sigma


def typical(name, d):
    """Settings under which standard normal points in ``d`` dimensions give values of order one."""
    return Formula(name, sigma=0.8 * d**0.5, gamma=0.5 / d**0.5, beta=0.75)


def ridge(formula, X, y, centers, *, penalty, jitter, weight=None):
    """The minimiser's coefficients, by a direct solve on Nystrom features: better conditioned than H itself."""
    p = np.full(len(X), 1 / len(X)) if weight is None else wide(weight) / wide(weight).sum()
    Kmm = formula(centers, centers)
    lower = cholesky(Kmm + jitter * np.trace(Kmm) * np.eye(len(Kmm)), lower=True)
    features = solve_triangular(lower, formula(X, centers).T, lower=True)
    weighted = features * p
    beta = solve(weighted @ features.T + penalty * np.eye(len(Kmm)), weighted @ wide(y), assume_a="pos")
    return solve_triangular(lower.T, beta)


def relative_error(actual, expected):
    """The Frobenius norm of the error over that of ``expected``. Shapes must agree: nothing is broadcast."""
    assert np.shape(actual) == np.shape(expected)
    return np.linalg.norm(wide(actual) - wide(expected)) / np.linalg.norm(wide(expected))


def absolute_error(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    return np.abs(wide(actual) - wide(expected)).max()
