"""Functions of matrices agree with their definitions, and say where an eigenvalue lies outside the domain."""

import math

import numpy as np
import pytest
from spectra import (
    FINE,
    OUTSIDE_DOMAIN,
    OVERFLOW,
    adjoint,
    assert_same,
    diagonal_matrices,
    distance,
    each_format,
    function_of,
    gaussian,
    orders_on,
    positive,
    real_type,
    root_of,
    spacing,
    wide,
    with_spectra,
)

import headrace as hr


def check(x, expected, dtype, note=""):
    """The functions here are well conditioned, so they are as good as the decomposition."""
    assert x.dtype == dtype
    assert np.array_equal(x, adjoint(x)), note
    assert distance(x, expected) <= 50 * max(x.shape[-1], 10) ** 0.5 * spacing(dtype), note


@each_format
def test_each_function_at_each_order(device, dtype):
    """The orders are also those of the products: below, at and past their tiles."""
    for n in (1, 2, 16, 32, 64, 129, *orders_on(device)):
        a = positive(3, n, dtype)
        w, v = np.linalg.eigh(wide(a))
        for f, values in [("sqrt", w**0.5), ("log", np.log(w)), ("exp", np.exp(w)), (-1.5, w**-1.5)]:
            check(hr.linalg.matrix_function(a, f, device=device), (v * values[:, None]) @ adjoint(v), dtype, (n, f))
        x = hr.linalg.inverse_root(a, 4, method="jacobi", device=device)
        check(x, (v * w[:, None] ** -0.25) @ adjoint(v), dtype, n)


@each_format
def test_indefinite_matrices_against_plain_products(main_device, dtype):
    a = with_spectra([[-2, -1, -1, 1, 1.5, 3]], dtype)[0]
    series = sum(np.linalg.matrix_power(wide(a), k) / float(math.factorial(k)) for k in range(40))
    check(hr.linalg.matrix_function(a, "exp", device=main_device), series, dtype)
    for power in (-2, -1, 0, 1, 3):
        x = hr.linalg.matrix_function(a, power, device=main_device)
        check(x, np.linalg.matrix_power(wide(a), power), dtype, power)


@each_format
def test_the_options_of_an_inverse_root(main_device, dtype):
    a = with_spectra([[-0.5, -0.25, 0.125, 1, 1, 4], [0.25, 0.5, 1, 2, 3, 4], [-1, 0, 0, 0, 1, 2]], dtype)
    for p, options in [
        (2, {"eps": 0.5}),
        (4, {"eps": 0.5, "negative": "shift"}),
        (0.75, {"rcond": 0.1}),
        (1, {"rcond": 0.1, "eps": 0.25, "negative": "shift"}),
    ]:
        x = hr.linalg.inverse_root(a, p, device=main_device, **options)
        check(x, function_of(a, root_of(p, **options)), dtype, options)


def test_rcond_cuts_at_the_threshold_too(main_device, dtype):
    a = diagonal_matrices(np.array([[1, 2, 4, 16], [0, 0, 0, 0]], dtype))
    x = hr.linalg.inverse_root(a, 2, rcond=0.125, device=main_device)
    assert_same(x, diagonal_matrices(np.array([[0, 0, 0.5, 0.25], [0, 0, 0, 0]], dtype)))


@each_format
def test_the_root_of_a_singular_matrix_survives_rounding(main_device, dtype):
    for n in orders_on(main_device):
        a = np.concatenate([with_spectra(np.arange(n) > n // 2, dtype), np.ones((1, n, n), dtype)])
        x = wide(hr.linalg.matrix_function(a, "sqrt", device=main_device))
        assert distance(x @ x, wide(a)) <= 10 * n * spacing(dtype), n


def test_only_what_rounding_can_have_made_negative_counts_as_zero(main_device, dtype):
    limit = 8 * 4**0.5 * spacing(dtype) * 16
    a = diagonal_matrices(np.array([[-0.99 * limit, 1, 4, 16], [-1.01 * limit, 1, 4, 16]], dtype))
    for f, values in [("sqrt", [0, 1, 2, 4]), (1.5, [0, 1, 8, 64])]:
        x, report = hr.linalg.matrix_function(a, f, errors="flag", report=True, device=main_device)
        assert list(report.status) == [FINE, OUTSIDE_DOMAIN]
        np.testing.assert_allclose(x[0], np.diag(values), rtol=4 * spacing(dtype))


@pytest.mark.parametrize(
    ("name", "f", "options", "least"),
    [
        ("matrix_function", "sqrt", {}, -1),
        ("matrix_function", "log", {}, 0),
        ("matrix_function", "log", {}, -1e-30),
        ("matrix_function", -0.5, {}, 0),
        ("matrix_function", -1, {}, 0),
        ("inverse_root", 2, {}, 0),
        ("inverse_root", 2, {}, -1),
        ("inverse_root", 4, {"negative": "shift"}, -1),
    ],
)
def test_a_matrix_outside_the_domain_spoils_no_other(main_device, name, f, options, least):
    a, options = positive(3, 9, np.float32), options | {"device": main_device}
    for function, arguments in [(name, (f,)), (f"{name}_backward", (f, gaussian(3, 9, np.float32)))]:
        call, spoiled = getattr(hr.linalg, function), a.copy()
        spoiled[1] = np.diag([least, *range(1, 9)])
        x, report = call(spoiled, *arguments, errors="flag", report=True, **options)
        assert list(report.status) == [FINE, OUTSIDE_DOMAIN, FINE] and np.isnan(x[1]).all()
        assert_same(x[::2], call(a, *arguments, **options)[::2])
        with pytest.raises(np.linalg.LinAlgError, match=r"1 of 3 .*domain: a\[1\]"):
            call(spoiled, *arguments, **options)


@each_format
def test_functions_at_the_ends_of_the_range(main_device, dtype):
    limits, a = np.finfo(dtype), positive(1, 9, dtype)
    factors = np.array([2.0 ** (limits.maxexp - 4), 2.0 ** (limits.minexp + 30)])[:, None, None]
    scaled = a * factors.astype(real_type(dtype))
    for power in (1, 0.5, -0.25):
        expected = function_of(a, lambda w, power=power: w**power) * factors**power
        check(hr.linalg.matrix_function(scaled, power, device=main_device), expected, dtype, power)
    for f in ("exp", 2):
        _, report = hr.linalg.matrix_function(scaled, f, errors="flag", report=True, device=main_device)
        assert list(report.status) == [OVERFLOW, FINE]
