"""An argument that Python cannot convert is refused in the call's name, as the core refuses the rest."""

import pickle
import re

import numpy as np
import pytest

import headrace as hr

X, T = np.eye(3), np.arange(3.0)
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
    "ad.diff2: h": lambda: hr.ad.diff2(T, [1], "a"),
}


@pytest.mark.parametrize("start", REFUSED)
def test_the_call_is_named_once(start):
    with pytest.raises(ValueError, match=f"^{re.escape(start)} "):
        REFUSED[start]()


@pytest.mark.parametrize("estimator", [hr.kernel.KernelRidge, hr.operators.KernelOperator])
def test_an_unfitted_estimator_raises_our_error_and_scikit_learns(estimator):
    exceptions = pytest.importorskip("sklearn.exceptions")
    with pytest.raises(hr.NotFittedError, match=estimator.__name__) as caught:
        estimator().predict(X)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert isinstance(error, hr.NotFittedError) and isinstance(error, exceptions.NotFittedError)
