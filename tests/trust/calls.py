"""Every kind of call that computes, at any size, so that one test can put them all through a fault."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse

import headrace as hr
from headrace.kernel import Gaussian, KernelLogistic, KernelRidge, KernelRidgeClassifier
from headrace.operators import DivergenceFree, KernelOperator

# The environment in which another interpreter finds this file.
HERE = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])}


@dataclass(frozen=True)
class Call:
    """`run(*inputs(size))` gives one array. At the `long` size, if there is one, it takes seconds or more."""

    inputs: Callable
    run: Callable
    small: int
    long: int | None = None

    def __call__(self):
        return self.run(*self.inputs(self.small))


def uniform(*shape):
    return np.random.default_rng(shape).random(shape)


def rows(n):
    X = uniform(n, 3)
    return X, np.sin(5 * X[:, 0]) + X[:, 1] + uniform(n) / 9


def fitted(kind, X, **options):
    return kind(Gaussian(0.5), centers=min(len(X) // 20, 3000), penalty=1e-5, random_state=0, **options)


def stack(n):
    a = uniform(min(n, 300), min(n, 300))
    return [np.broadcast_to(a @ a.T + np.eye(len(a)), (n, *a.shape))]


def square(n):
    a = np.full((n, n), 0.5, np.float32)
    np.fill_diagonal(a, n)
    return [a]


def curve(n):
    t = np.sort(uniform(n)) * 100
    return t, np.sin(7 * t) + uniform(n, 1)[:, 0], 1 + uniform(n, 2)[:, 0]


def search(function, **options):
    def run(t, y, dy):
        return function(t, y, dy, frequency=hr.period.Grid(0.5, 1e-4, 5 * len(t)), **options).power

    return run


def cells(n):
    return [np.array([1.0, 1, 2, 4])[:, None] * (1 + uniform(n))]


def jets(n):
    return [hr.moments.crossing_jets(n, 2) + hr.moments.crossing_jets(8, 2)[:, :1] / 9]


def runs(n):
    X = uniform(n, 2)
    return X, np.sin(X @ uniform(2, 7))


def grid(n):
    return [uniform(n, n)]


def bratu(u, f):
    return hr.ad.diff2(u, [[1, 0], [0, 1]], 1 / len(f), fill=0.0).sum(0) + np.exp(u) * f


def evolved(m):
    return hr.moments.evolve("sin(t) - x", m, [m.shape[1] / 100], method="qmom", dt=0.01, scheme="ssprk3").moments


def planned(u):
    plan = hr.ad.compile(bratu, u, u)
    plan(u, u)
    return plan(u, u)[1]


def stepping_on(solve, function):
    """For more steps on a larger grid: so large a shift makes each tiny."""
    return lambda f: solve(function, f, args=(f,), max_iter=f.size // 50, shift=1e6, damping=None, errors="flag").x


CALLS = {
    "kernel.matrix": Call(rows, lambda X, y: Gaussian(1.0)(X, X[:50]), 300),
    "kernel.mmv": Call(rows, lambda X, y: Gaussian(1.0).mmv(X, X, y), 700, 10**6),
    "kernel.dmmv": Call(rows, lambda X, y: Gaussian(1.0).dmmv(X, X, y), 700, 10**6),
    "kernel.sparse": Call(rows, lambda X, y: Gaussian(1.0).mmv(*[scipy.sparse.csr_array(X + 0)] * 2, y), 700, 10**6),
    "kernel.ridge": Call(rows, lambda X, y: fitted(KernelRidge, X).fit(X, y).predict(X), 900, 4 * 10**6),
    "kernel.classifier": Call(
        rows, lambda X, y: fitted(KernelRidgeClassifier, X).fit(X, y > 1).decision_function(X), 900, 4 * 10**6
    ),
    "kernel.logistic": Call(rows, lambda X, y: fitted(KernelLogistic, X).fit(X, y > 1).predict_proba(X), 900, 10**6),
    "kernel.tune": Call(
        rows, lambda X, y: hr.kernel.tune(fitted(KernelRidge, X), X, y, max_iter=len(X) // 150).coef_, 400, 200_000
    ),
    "linalg.eigh": Call(stack, lambda a: hr.linalg.eigh(a)[1], 20, 4000),
    "linalg.eigvalsh": Call(stack, hr.linalg.eigvalsh, 5, 10**5),
    "linalg.one_large_eigh": Call(lambda n: [uniform(n, n)], lambda a: hr.linalg.eigh(a)[0], 130, 8000),
    "linalg.inverse_root": Call(stack, lambda a: hr.linalg.inverse_root(a, 2), 20, 4000),
    "linalg.cholesky": Call(square, hr.linalg.cholesky, 300, 14_000),
    "linalg.lauum": Call(square, hr.linalg.lauum, 300, 14_000),
    "linalg.solve_triangular": Call(square, lambda a: hr.linalg.solve_triangular(a, a), 300, 14_000),
    "period.lomb_scargle": Call(curve, search(hr.period.lomb_scargle), 200, 3 * 10**6),
    "period.direct": Call(curve, search(hr.period.lomb_scargle, method="direct"), 200, 300_000),
    "period.bls": Call(curve, search(hr.period.bls), 200, 300_000),
    "period.exact_bls": Call(curve, search(hr.period.bls, search="exact"), 60, 10_000),
    "period.conditional_entropy": Call(curve, search(hr.period.conditional_entropy), 200, 300_000),
    "period.pdm": Call(curve, search(hr.period.pdm), 200, 300_000),
    "period.binless_pdm": Call(curve, search(hr.period.pdm, kind="binless_gauss"), 60, 300_000),
    "period.nufft": Call(curve, lambda t, y, _: hr.period.nufft(t, y, hr.period.Grid(0.5, 1e-3, len(t))), 200, 10**7),
    "moments.invert": Call(cells, lambda m: hr.moments.invert(m, "qmom").abscissas, 3000),
    "moments.realize": Call(cells, lambda m: hr.moments.realize(m, "qmom"), 3000),
    "moments.evolve": Call(cells, evolved, 40, 200_000),
    "moments.flow": Call(jets, lambda m: hr.moments.flow(m, dx=1, times=[m.shape[1] / 9]).moments, 200, 200_000),
    "operators.fit": Call(runs, lambda X, Y: KernelOperator().fit(X, Y).predict(X / 2 + 0.2), 150, 30_000),
    "operators.dense": Call(runs, lambda X, Y: KernelOperator(kernel="matern").fit(X, Y).predict(X), 60, 12_000),
    "operators.field": Call(
        runs, lambda X, Y: DivergenceFree(X, stencil_size=min(len(X) // 5, 400)).at(X / 2)(Y[:, :2]), 150, 30_000
    ),
    "ad.simplify": Call(grid, lambda a: hr.ad.simplify(a, (a * 9).astype(int))[0], 40),
    "ad.jacobian": Call(grid, lambda u: bratu(hr.ad.variable(u), u).to_dense(), 20),
    "ad.compile": Call(grid, planned, 30),
    "ad.newton": Call(grid, stepping_on(hr.ad.newton, lambda u, f: -bratu(u, f)), 20, 700),
    "ad.minimize": Call(grid, stepping_on(hr.ad.minimize, lambda u, f: np.sum(np.cosh(u) + u * f)), 20, 700),
}


def memory_in_use():
    with hr.memory_usage() as usage:
        return usage.peak
