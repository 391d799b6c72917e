"""A fit whose m x m factors exceed ``memory=`` streams them, keeps to the budget, and gives the same answer."""

import dataclasses
import functools

import numpy as np
import pytest
from scipy.linalg import cholesky, solve, solve_triangular
from scipy.special import expit

import headrace as hr
from oracle import relative_error, wide
from support import PRECONDITIONERS, PREDICTION, SOLVER_TOL, kernel_of, least_budget, must_converge, regression

pytestmark = [must_converge, pytest.mark.parametrize("preconditioner", PRECONDITIONERS)]

# Orders whose squares outweigh all else that a fit needs, cuBLAS's workspace included.
CENTERS = {"cpu": 521, "cuda": 1031}


@functools.cache
def problem(device, more_centers=0, **options):
    """The sketch is a direct solve unless there are several rows to a centre."""
    m = CENTERS[device] + more_centers
    return dataclasses.replace(regression(n=6 * m + 1, m=m, **options), penalty=1e-3)


def beyond_memory(fit, m, workers=1, *, room=0.0):
    """Fits under the least budget plus `room` of what would still leave a worker short of the square."""
    least, square = least_budget(fit), 8 * m * m * workers
    assert least < square
    budget = least + int(room * (square - least))
    with hr.memory_usage() as usage:
        model = fit(budget)
    assert 0 < usage.peak <= budget
    return model


@pytest.mark.parametrize("room", [0, 0.4, 0.99])
def test_ridge(main_device, dtype, preconditioner, room):
    case = problem(main_device)

    def fit(memory):
        return case.fit(dtype, preconditioner=preconditioner, device=main_device, memory=memory)

    model, in_core = beyond_memory(fit, case.m, room=room), fit(None)
    assert model.preconditioner_ == preconditioner
    assert case.error(model, dtype) <= PREDICTION[dtype]
    # A wrong factor would still converge, but in more steps.
    assert model.n_iter_ <= in_core.n_iter_ + 2


@pytest.mark.parametrize("company", ["twice", "thrice", "with-cpu"])
def test_ridge_with_several_workers(main_device, dtype, preconditioner, company):
    case = problem(main_device, t=2, weighted=True)
    devices = {"twice": [main_device] * 2, "thrice": [main_device] * 3, "with-cpu": [main_device, "cpu"]}[company]

    def fit(memory):
        return case.fit(dtype, preconditioner=preconditioner, device=devices, memory=memory)

    model = beyond_memory(fit, case.m, len(devices), room=0.5)
    assert case.error(model, dtype) <= PREDICTION[dtype]
    np.testing.assert_array_equal(fit(model.memory).coef_, model.coef_)


def test_many_targets(main_device, dtype, preconditioner):
    """A GPU leaves the solves for a few targets to the host, but not for so many."""
    case = problem(main_device, more_centers={"cpu": 96, "cuda": 512}[main_device], t=9)

    def fit(memory):
        return case.fit(dtype, preconditioner=preconditioner, device=main_device, memory=memory)

    assert case.error(beyond_memory(fit, case.m, room=0.5), dtype) <= PREDICTION[dtype]


@functools.cache
def path_predictions(case, penalties):
    return [dataclasses.replace(case, penalty=penalty).expected for penalty in penalties]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_penalty_path(main_device, dtype, preconditioner, workers):
    case, penalties = problem(main_device), (1e-2, 1e-3, 1e-1)
    options = {"penalty": penalties, "preconditioner": preconditioner, "device": [main_device] * workers}
    model = beyond_memory(lambda memory: case.fit(dtype, memory=memory, **options), case.m, workers, room=0.5)
    for predicted, expected in zip(
        model.predict(case.X_test.astype(dtype)), path_predictions(case, penalties), strict=True
    ):
        assert relative_error(predicted, expected) <= PREDICTION[dtype]


@functools.cache
def logits(case):
    """On the held-out rows, by Newton's method on Nystrom features, with the signs of y as labels."""
    centers, n, labels = case.X[: case.m], len(case.X), case.y > 0
    Kmm = case.formula(centers, centers)
    lower = cholesky(Kmm + case.jitter * np.trace(Kmm) * np.eye(case.m), lower=True)
    features, held_out = (solve_triangular(lower, case.formula(centers, X), lower=True) for X in (case.X, case.X_test))
    beta = np.zeros(case.m)
    for _ in range(20):
        p = expit(beta @ features)
        gradient = features @ (p - wide(labels)) / n + case.penalty * beta
        if np.linalg.norm(gradient) < 1e-13:
            return beta @ held_out
        scaled = features * np.sqrt(p * (1 - p) / n)
        beta -= solve(scaled @ scaled.T + case.penalty * np.eye(case.m), gradient, assume_a="pos")
    raise AssertionError("the oracle did not converge")


@pytest.mark.parametrize("workers", [1, 2])
def test_logistic(main_device, dtype, preconditioner, workers):
    case = problem(main_device)
    model = hr.kernel.KernelLogistic(
        kernel_of(case.formula),
        penalty=case.penalty,
        jitter=case.jitter,
        centers=np.arange(case.m),
        tol=SOLVER_TOL[dtype],
        preconditioner=preconditioner,
        random_state=0,
        device=[main_device] * workers,
    )

    def fit(memory):
        return model.set_params(memory=memory).fit(case.X.astype(dtype), case.y > 0)

    scores = beyond_memory(fit, case.m, workers, room=0.5).decision_function(case.X_test.astype(dtype))
    assert relative_error(scores, logits(case)) <= (1e-3 if dtype == np.float32 else 1e-6)
