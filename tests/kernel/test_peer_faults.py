"""Inputs on which Falkon goes wrong, with the right answers. Its silent stop on diamonds is a reference case."""

import dataclasses

import numpy as np
import pytest

import headrace as hr
from oracle import DISTANCE_KERNELS, Formula, absolute_error, relative_error, typical
from support import (
    ABSOLUTE,
    PRECONDITIONERS,
    PREDICTION,
    RELATIVE,
    Products,
    Regression,
    assert_none,
    kernel_of,
    must_converge,
    normal,
    regression,
    smooth_targets,
)

pytestmark = must_converge

X, Z = normal(1, 300, 7), normal(2, 90, 7)
Y = smooth_targets(X)
every_preconditioner = pytest.mark.parametrize("preconditioner", PRECONDITIONERS)


@every_preconditioner
@pytest.mark.parametrize("scale", [1e-4, 1e-6, 1e6])
def test_scaling_the_targets_scales_the_fit(device, preconditioner, scale):
    case = regression()
    model = dataclasses.replace(case, y=case.y * scale).fit(np.float32, preconditioner=preconditioner, device=device)
    assert relative_error(model.predict(case.X_test), scale * case.expected) <= PREDICTION[np.float32]


@pytest.mark.parametrize("name", DISTANCE_KERNELS)
@pytest.mark.parametrize("shift", [1e3, 1e4])
def test_a_shift_costs_the_products_nothing(device, dtype, name, shift):
    assert_none(Products(typical(name, 7), X + shift, Z + shift).faults(dtype, device=device))


@every_preconditioner
def test_a_shift_costs_the_fit_nothing(device, dtype, preconditioner):
    case = regression()
    case = dataclasses.replace(case, X=case.X + np.float32(1e4), X_test=case.X_test + np.float32(1e4))
    assert case.error(case.fit(dtype, preconditioner=preconditioner, device=device), dtype) <= PREDICTION[dtype]


@pytest.mark.parametrize("columns", [1, len(Z)])
def test_the_laplacian_of_a_point_with_itself_is_one(device, columns):
    K = hr.kernel.Laplacian(2.0).mmv(Z, Z.copy(), np.eye(len(Z), columns, dtype=np.float32), device=device)
    assert absolute_error(K.diagonal(), np.ones(columns)) <= ABSOLUTE[np.float32]


@pytest.mark.parametrize("name", ["laplacian", "matern32", "matern52"])
def test_diag_compares_different_points(device, dtype, name):
    formula, rows, centers = typical(name, 7), X[: len(Z)].astype(dtype), Z.astype(dtype)
    result = kernel_of(formula).diag(rows, centers, device=device)
    assert relative_error(result, formula(rows, centers).diagonal()) <= RELATIVE[dtype]


@every_preconditioner
def test_the_jitter_follows_the_trace_of_a_cubic_kernel(device, preconditioner):
    """These 90 centres span only 35 polynomials, and Kmm has entries of 1e9, of which the penalty is 1e-4."""
    points = normal(1, 1000, 4)
    y = smooth_targets(points)
    case = Regression(Formula("polynomial", beta=1), 10 * points[:900], y[:900], 10 * points[900:], m=90, penalty=1e5)
    model = case.fit(np.float32, preconditioner=preconditioner, device=device)
    assert case.error(model, np.float32) <= PREDICTION[np.float32]


def test_a_new_number_of_centers_takes_effect(main_device):
    model = hr.kernel.KernelRidge(centers=50, random_state=0, device=main_device).fit(X, Y)
    assert model.set_params(centers=200).fit(X, Y).centers_.shape == (200, 7)


def test_a_refit_with_the_same_seed_is_the_same_model(main_device):
    model = hr.kernel.KernelRidge(centers=30, random_state=0, device=main_device).fit(X, Y)
    centers, coef = model.centers_.copy(), model.coef_.copy()
    model.fit(X, Y)
    np.testing.assert_array_equal(model.centers_, centers)
    np.testing.assert_array_equal(model.coef_, coef)


def test_a_vector_of_targets_predicts_a_vector(main_device):
    assert hr.kernel.KernelRidge(centers=30, device=main_device).fit(X, Y).predict(Z).shape == (len(Z),)


def test_a_nan_or_a_zero_sigma_is_an_error(main_device):
    spoiled = X.copy()
    spoiled[57, 0] = np.nan
    with pytest.raises(ValueError, match=r"X\[57, 0\]"):
        hr.kernel.KernelRidge(centers=30, device=main_device).fit(spoiled, Y)
    with pytest.raises(ValueError, match="sigma"):
        hr.kernel.KernelRidge(hr.kernel.Gaussian(0.0), centers=30, device=main_device).fit(X, Y)


def test_dmmv_needs_no_v(device):
    formula = typical("gaussian", 7)
    result = kernel_of(formula).dmmv(X, Z, None, Y, device=device)
    assert relative_error(result, formula(X, Z).T @ Y) <= RELATIVE[np.float32]


@every_preconditioner
def test_a_second_fit_needs_no_more_memory_than_the_first(main_device, preconditioner):
    case, peaks = regression(), []
    model = case.model(np.float32, preconditioner=preconditioner, device=main_device)
    for _ in range(3):
        with hr.memory_usage() as usage:
            model.fit(case.X, case.y)
        peaks.append(usage.peak)
    assert 0 < max(peaks[1:]) <= peaks[0]
