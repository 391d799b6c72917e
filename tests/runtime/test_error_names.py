"""An argument that Python cannot convert is refused in the call's name, as the core refuses the rest."""

import pickle
import re

import numpy as np
import pytest

import headrace as hr

X, T = np.eye(3), np.arange(3.0)
NIGHTS = np.linspace(0, 10, 300)


def periodogram():
    return hr.period.lomb_scargle(NIGHTS, np.sin(NIGHTS))


MISTYPED = {
    "ad.compile: F": lambda: hr.ad.compile(None, T),
    "ad.matmul: A": lambda: hr.ad.matmul("a", hr.ad.variable(T)),
    "ad.scatter_add: size": lambda: hr.ad.scatter_add(T, [0, 1, 2], 3.0),
    "ad.compose: partials": lambda: hr.ad.compose(T, 1.0, [hr.ad.variable(T)]),
    "ad.newton: admissible": lambda: hr.ad.newton(np.sin, T, admissible=1),
    "period.read: path": lambda: hr.period.read(["a.csv", "b.csv"]),
}
REFUSED = {
    "kernel.mmv: sigma": lambda: hr.kernel.Gaussian("a").mmv(X, X, T),
    "kernel.matrix: out": lambda: hr.kernel.Linear()(X, X, out=[]),
    "kernel.Matern: nu": lambda: hr.kernel.Matern(1.0, nu=1)(X, X),
    "kernel.tune: max_iter": lambda: hr.kernel.tune(hr.kernel.KernelRidge(), X, T, max_iter="a"),
    "KernelRidge.fit: tol": lambda: hr.kernel.KernelRidge(tol="a").fit(X, T),
    "KernelLogistic.fit: tol": lambda: hr.kernel.KernelLogistic(tol="a").fit(X, T),
    "KernelRidge.predict: X": lambda: hr.kernel.KernelRidge().fit(X, T).predict(None),
    "KernelOperator.fit: radius": lambda: hr.operators.KernelOperator(radius="a").fit(X, X),
    "DivergenceFree: degree": lambda: hr.operators.DivergenceFree(X, degree="a"),
    "linalg.eigh: tol": lambda: hr.linalg.eigh(X, tol="a"),
    "linalg.eigvalsh: a[1]": lambda: hr.linalg.eigvalsh([X, "a"]),
    "linalg.inverse_root_backward: grad_x": lambda: hr.linalg.inverse_root_backward(X, 2, "a"),
    "linalg.cholesky: upper": lambda: hr.linalg.cholesky(X, upper="a"),
    "period.pdm: nbins": lambda: hr.period.pdm(T, T, nbins="a"),
    "period.bls: y": lambda: hr.period.bls(T, "a"),
    "period.lomb_scargle: memory": lambda: hr.period.lomb_scargle(T, T, memory=-1),
    "moments.evolve: t_start": lambda: hr.moments.evolve("-x", T, [1], method="hyqmom", t_start="a"),
    "ad.newton: atol": lambda: hr.ad.newton(np.sin, T, atol="a"),
    "ad.variable: x": lambda: hr.ad.variable("a"),
    "ad.compile: u0": lambda: hr.ad.compile(np.sin, "a"),
    "ad.matmul: x": lambda: hr.ad.matmul(X, "a"),
    "ad.scatter_add: target": lambda: hr.ad.scatter_add(T, T, 3),
    "ad.erf: x": lambda: hr.ad.erf("a"),
    "KernelRidge.score: y": lambda: hr.kernel.KernelRidge().fit(X, T).score(X, "a"),
    "KernelLogistic.score: sample_weight": lambda: hr.kernel.KernelLogistic().fit(X, T).score(X, T, "a"),
    "period.nufft: eps": lambda: hr.period.nufft(T, T, hr.period.Grid(1, 1, 2), eps="a"),
    "period.find_peaks: score": lambda: hr.period.find_peaks(T, "a", peaks=1),
    "period.refine: y": lambda: hr.period.refine(hr.period.bls(NIGHTS, np.sin(NIGHTS), peaks=1), NIGHTS, "a"),
    "period.Grid: df": lambda: hr.period.Grid(1, "a", 2),
    "period.Curves: offsets": lambda: hr.period.Curves(T, T, None, []),
    "period.autofrequency: t": lambda: hr.period.autofrequency("a"),
    "period.autoperiod: duration": lambda: hr.period.autoperiod(T, "a"),
    "period.transit_grid: rho": lambda: hr.period.transit_grid(T, rho="a"),
    "period.false_alarm_probability: z": lambda: periodogram().false_alarm_probability("a"),
    "period.log10_fap: n_bootstraps": lambda: periodogram().log10_fap(method="bootstrap", n_bootstraps="a"),
    "period.false_alarm_level: method": lambda: periodogram().false_alarm_level(0.1, method="a"),
    "period.read: missing": lambda: hr.period.read("star.csv", missing="a"),
    "linalg.matrix_function: f is a function;": lambda: hr.linalg.matrix_function(X, np.sqrt),
    "moments.evolve: breakage is a function;": lambda: hr.moments.evolve(None, T, [1], method="qmom", breakage=abs),
    "ad.diff2: h": lambda: hr.ad.diff2(T, [1], "a"),
}


@pytest.mark.parametrize("start", REFUSED)
def test_the_call_is_named_once(start):
    with pytest.raises(ValueError, match=f"^{re.escape(start)} "):
        REFUSED[start]()


def test_an_integer_beyond_float64_is_named():
    with pytest.raises(ValueError, match="sigma is beyond the range"):
        hr.kernel.Gaussian(10**400).mmv(X, X, T)
    with pytest.raises(ValueError, match=r"^period\.pdm: y .* too large"):
        hr.period.pdm(T, [1, 2, 10**400])


@pytest.mark.parametrize("start", MISTYPED)
def test_a_type_error_is_named_and_stays_one(start):
    with pytest.raises(TypeError, match=f"^{re.escape(start)} "):
        MISTYPED[start]()


@pytest.mark.parametrize("estimator", [hr.kernel.KernelRidge, hr.operators.KernelOperator])
def test_an_unfitted_estimator_raises_our_error_and_scikit_learns(estimator):
    exceptions = pytest.importorskip("sklearn.exceptions")
    with pytest.raises(hr.NotFittedError, match=estimator.__name__) as caught:
        estimator().predict(X)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(error, hr.NotFittedError) and isinstance(error, exceptions.NotFittedError)
