"""How the solver gets there: steps, residuals, warnings, callbacks, warm starts and preconditioners."""

import dataclasses
import functools
import re

import numpy as np
import pytest

import headrace as hr
from oracle import DEFINITE_KERNELS, Formula, relative_error, typical, wide
from support import (
    PRECONDITIONERS,
    PREDICTION,
    Regression,
    least_budget,
    must_converge,
    normal,
    regression,
    smooth_targets,
    uneven_weights,
)

pytestmark = must_converge

# A sketch of 4m rows halves the error at each step, so 11 reach half of the default tol; a restart adds a few.
# A faulty sketch still leads to the right answer, so only the number of steps can expose it.
SKETCH_STEPS = 20


def normal_equations(case):
    """H, b and the inverse of the preconditioner "centers", as dense matrices."""
    centers, m = case.X[: case.m], case.m
    weight = np.ones(len(case.X)) if case.weight is None else wide(case.weight)
    K, Kmm, p = case.formula(case.X, centers), case.formula(centers, centers), weight / weight.sum()
    Kj = Kmm + case.jitter * np.trace(Kmm) * np.eye(m)
    D = np.diag(np.maximum(weight[:m] / weight.mean(), 1e-3))
    P = Kj @ D @ Kj / m + case.penalty * Kj
    return (K.T * p) @ K + case.penalty * Kj, (K.T * p) @ case.y, np.linalg.inv(P)


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_iterates_are_those_of_preconditioned_conjugate_gradients(main_device, weighted):
    case, iterates = regression("laplacian", weighted=weighted), []
    options = {"tol": 0, "max_iter": 4, "preconditioner": "centers", "device": main_device}
    case.fit(np.float64, callback=lambda step, coef, residual: iterates.append(np.array(coef)), **options)
    H, g, inverse = normal_equations(case)
    alpha, p = np.zeros(case.m), inverse @ g
    assert len(iterates) == 4
    for iterate in iterates:
        q = H @ p
        length = (p @ g) / (p @ q)
        alpha, g = alpha + length * p, g - length * q
        z = inverse @ g
        p = z - (z @ q) / (p @ q) * p
        assert relative_error(iterate, alpha) <= 1e-8


def true_residual(case, model):
    H, b, inverse = normal_equations(case)
    g = b - H @ model.coef_
    return np.sqrt((g @ inverse @ g) / (b @ inverse @ b))


def test_the_reported_residual_is_the_true_one(main_device, dtype):
    case = regression("laplacian", weighted=True)
    model = case.fit(dtype, tol=1e-3, preconditioner="centers", device=main_device)
    assert model.residual_ <= 1e-3
    assert model.residual_ == pytest.approx(true_residual(case, model), rel=0.05)


@pytest.mark.filterwarnings("ignore::headrace.ConvergenceWarning")
def test_convergence_is_claimed_only_for_the_true_residual(main_device):
    """In float32 the recurrence's residual falls below 1e-9 while the true one is still near 1e-7."""
    case = regression()
    model = case.fit(np.float32, tol=1e-9, preconditioner="centers", device=main_device)
    assert model.converged_ == (true_residual(case, model) <= 1e-9)


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_a_tolerance_below_rounding_stalls_with_a_warning(main_device, dtype, preconditioner):
    case = regression()
    with pytest.warns(hr.ConvergenceWarning):
        model = case.fit(dtype, tol=1e-20, max_iter=5000, preconditioner=preconditioner, device=main_device)
    assert not model.converged_
    assert model.residual_ > 1e-20
    assert model.n_iter_ < 5000
    assert case.error(model, dtype) <= PREDICTION[dtype]


def test_reaching_max_iter_warns_with_the_residual(main_device):
    with pytest.warns(hr.ConvergenceWarning) as caught:
        model = regression().fit(np.float64, max_iter=2, preconditioner="centers", device=main_device)
    assert issubclass(hr.ConvergenceWarning, UserWarning)
    assert (model.converged_, model.n_iter_, len(caught)) == (False, 2, 1)
    numbers = [float(text) for text in re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", str(caught[0].message))]
    assert pytest.approx(model.residual_, rel=0.05) in numbers


@pytest.mark.parametrize("steps", [1, 60])
@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_tol_zero_takes_exactly_max_iter_steps_in_silence(main_device, dtype, preconditioner, steps):
    case = regression()
    model = case.fit(dtype, tol=0, max_iter=steps, preconditioner=preconditioner, device=main_device)
    assert model.n_iter_ == steps
    assert (case.error(model, dtype) <= PREDICTION[dtype]) == (steps > 1)


def test_the_callback_sees_every_step(main_device):
    calls = []
    model = regression(t=2).fit(np.float64, callback=lambda *seen: calls.append(seen), device=main_device)
    steps, coefs, residuals = zip(*calls, strict=True)
    assert steps == tuple(range(1, model.n_iter_ + 1))
    assert residuals[-1] <= model.tol < residuals[0]
    np.testing.assert_array_equal(coefs[-1], model.coef_, strict=True)
    assert not np.array_equal(coefs[0], coefs[-1]), "a kept iterate was overwritten by a later one"


def test_the_callback_stops_the_fit(main_device):
    case, options = regression(), {"preconditioner": "centers", "device": main_device}
    stopped = case.fit(np.float64, callback=lambda step, coef, residual: step == 3, **options)
    assert (stopped.n_iter_, stopped.converged_) == (3, False)
    np.testing.assert_array_equal(stopped.coef_, case.fit(np.float64, tol=0, max_iter=3, **options).coef_)


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS)
def test_a_warm_start_goes_on_from_the_last_fit(main_device, dtype, preconditioner):
    case = regression(t=2)
    X, options = case.X.astype(dtype), {"preconditioner": preconditioner, "device": main_device}
    cold = case.fit(dtype, **options)
    warm = case.fit(dtype, tol=1e-2, warm_start=True, **options).set_params(tol=cold.tol).fit(X, case.y)
    assert 0 < warm.n_iter_ < cold.n_iter_
    assert case.error(warm, dtype) <= PREDICTION[dtype]
    assert warm.fit(X, case.y).n_iter_ <= 1
    assert cold.n_iter_ == cold.fit(X, case.y).n_iter_


def test_a_warm_start_follows_a_new_penalty(main_device, dtype):
    first, second = regression(penalty=1e-2), regression()
    model = first.fit(dtype, warm_start=True, device=main_device).set_params(penalty=second.penalty)
    assert second.error(model.fit(second.X.astype(dtype), second.y), dtype) <= PREDICTION[dtype]


@functools.cache
def heavy_tailed(name, weighted, d=5, far=False):
    """Far more rows than buckets, spread so unevenly that the centres alone make a poor preconditioner."""
    n, m = 8009, 101
    points = normal(1, n + 500, d) * np.exp(0.4 * normal(2, n + 500, 1))
    y = smooth_targets(points[:n])
    if far:
        points[::3] += 300
    formula = dataclasses.replace(typical(name, d), gamma=0.5 / d)
    return Regression(formula, points[:n], y, points[n:], m, uneven_weights(n) if weighted else None, penalty=1e-6)


def check_sketch(case, dtype, **options):
    model = case.fit(dtype, tol=1e-3, preconditioner="sketch", **options)
    assert model.n_iter_ <= SKETCH_STEPS
    assert case.error(model, dtype) <= 2e-3


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", DEFINITE_KERNELS)
def test_the_sketch_converges_in_few_steps(device, dtype, name, weighted):
    check_sketch(heavy_tailed(name, weighted), dtype, store_kernel=False, device=device)


@pytest.mark.parametrize("store_kernel", [False, True], ids=["recomputed", "stored"])
@pytest.mark.parametrize(("d", "far"), [(5, True), (31, False), (90, True), (127, False)])
def test_the_sketch_of_wide_or_far_rows(device, dtype, d, far, store_kernel):
    check_sketch(heavy_tailed("gaussian", True, d, far), dtype, store_kernel=store_kernel, device=device)


@pytest.mark.parametrize("slack", [1, 3])
def test_the_sketch_under_a_tight_budget(device, dtype, slack):
    case = heavy_tailed("gaussian", True)
    least = least_budget(lambda memory: case.fit(dtype, preconditioner="sketch", device=device, memory=memory))
    check_sketch(case, dtype, device=device, memory=slack * least)


def test_the_default_preconditioner_copes_where_the_centers_are_slow(main_device, dtype):
    case = heavy_tailed("gaussian", True)
    automatic = case.fit(dtype, tol=1e-3, device=main_device)
    assert automatic.preconditioner_ == "sketch"
    assert case.fit(dtype, tol=1e-3, preconditioner="centers", device=main_device).n_iter_ > 2 * SKETCH_STEPS


def test_a_sketch_of_few_rows_is_a_direct_solve(main_device):
    case = regression(n=200, m=70, weighted=True)
    model = case.fit(np.float64, tol=1e-6, preconditioner="sketch", device=main_device)
    assert model.n_iter_ <= 2


def test_the_sketch_keeps_the_centers_own_rows_apart(main_device):
    """Under a narrow kernel they carry all of K, and two that shared a bucket would make the sketch singular."""
    X = normal(1, 5000, 10)
    case = Regression(Formula("gaussian", 0.15), X, smooth_targets(X), X[::16], m=300, penalty=1e-8)
    model = case.fit(np.float64, tol=1e-3, centers=np.arange(0, 4800, 16), preconditioner="sketch", device=main_device)
    assert model.n_iter_ <= 3


def test_a_failed_factorisation_is_shifted_and_reported(main_device):
    case = dataclasses.replace(regression("laplacian"), jitter=1e-18)
    options = {"tol": 1e-4, "preconditioner": "centers", "device": main_device}
    assert case.fit(np.float64, **options).shift_ == 0
    singular = case.fit(np.float64, centers=np.tile(np.arange(case.m), 2), **options)
    assert singular.shift_ > 0
    assert case.error(singular, np.float64) <= 1e-3
