"""`mmv_grad` against the reference case, the table of derivatives, and finite differences."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse

import headrace as hr
from oracle import DISTANCE_KERNELS, DOT_KERNELS, KERNELS, Formula, relative_error, typical, wide
from support import RELATIVE, kernel_of, least_budget, normal

every_distance_kernel = pytest.mark.parametrize("name", DISTANCE_KERNELS)


def operands(n=45, m=23, d=5, t=2):
    return normal(1, n, d), normal(2, m, d), normal(3, n, t), normal(4, m, t)


def from_differences(formula, X, Z, w, v):
    """The gradients by log sigma and by Z, through dk / d(r^2)."""
    scaled = (wide(X)[:, None] - wide(Z)) / formula.sigma
    r = np.linalg.norm(scaled, axis=2)
    slope = {
        "gaussian": -np.exp(-r * r / 2) / 2,
        "laplacian": -np.exp(-r) / (2 * np.where(r > 0, r, np.inf)),
        "matern32": -1.5 * np.exp(-(3**0.5) * r),
        "matern52": -5 / 6 * (1 + 5**0.5 * r) * np.exp(-(5**0.5) * r),
    }[formula.name]
    terms = -2 * (slope * (wide(w) @ wide(v).T))[..., None] * scaled
    by_sigma = (terms * scaled).sum((0, 1))
    return by_sigma if np.ndim(formula.sigma) else by_sigma.sum(), terms.sum(0) / formula.sigma


def gradient_of(formula, arrays, dtype, **options):
    return kernel_of(formula).mmv_grad(*(array.astype(dtype) for array in arrays), **options)


def assert_right(gradient, expected, dtype):
    assert gradient.grad_z.dtype == dtype
    assert relative_error(gradient.grad_log_sigma, expected[0]) <= RELATIVE[dtype]
    assert relative_error(gradient.grad_z, expected[1]) <= RELATIVE[dtype]


def check(formula, arrays, dtype, **options):
    assert_right(gradient_of(formula, arrays, dtype, **options), from_differences(formula, *arrays), dtype)


@every_distance_kernel
def test_reference_case(data_dir, device, dtype, name):
    with np.load(data_dir / "kernel" / "kernels.npz") as case:
        gradient = gradient_of(Formula(name, case["sigma"]), [case[key] for key in "XZwv"], dtype, device=device)
        assert_right(gradient, (case[f"dlogsigma_{name}"], case[f"dZ_{name}"]), dtype)


@pytest.mark.parametrize(
    "formula",
    [*(typical(name, 5) for name in KERNELS), *(Formula("polynomial", 1, 0.1, 4, degree) for degree in (1, 2, 2.5))],
    ids=lambda formula: f"{formula.name}-{formula.degree}",
)
def test_finite_differences(device, dtype, formula):
    X, Z, w, v = arrays = operands()
    weights, step = wide(w) @ wide(v).T, 1e-5
    gradient = gradient_of(formula, arrays, dtype, device=device)
    # Each centre meets only its own column of K, so all can move at once.
    by_z = [(weights * (formula(X, Z + move) - formula(X, Z - move))).sum(0) / (2 * step) for move in step * np.eye(5)]
    assert relative_error(gradient.grad_z, np.transpose(by_z)) <= max(1e-8, RELATIVE[dtype])
    if formula.name in DOT_KERNELS:
        assert gradient.grad_log_sigma is None
    else:
        up, down = (dataclasses.replace(formula, sigma=formula.sigma * np.exp(move))(X, Z) for move in (step, -step))
        assert gradient.grad_log_sigma == pytest.approx((weights * (up - down)).sum() / (2 * step), rel=1e-7)


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (3, 257, 2, 1), (1031, 7, 3, 5), (130, 65, 33, 3), (33, 129, 131, 40)], ids=str
)
def test_sizes(device, dtype, shape):
    d = shape[2]
    check(Formula("matern52", np.linspace(0.7, 1.5, d) * d**0.5), operands(*shape), dtype, device=device)


@every_distance_kernel
def test_equal_and_nearly_equal_points(device, dtype, name):
    X, Z, w, v = operands()
    X[:20] = Z[:20] * (1 + np.resize([0, 2e-7, 1e-5, 1e-3], (20, 1)))
    check(Formula(name, np.linspace(1, 3, 5)), (X, Z, w, v), dtype, device=device)


@every_distance_kernel
@pytest.mark.parametrize("shifted", [slice(None), slice(None, None, 2)], ids=["all", "half"])
def test_a_shift_costs_nothing(device, dtype, name, shifted):
    X, Z, w, v = operands()
    X[shifted] += 1e6
    Z[shifted] += 1e6
    check(Formula(name, np.linspace(1, 3, 5)), (X, Z, w, v), dtype, device=device)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_huge_and_tiny_units(main_device, dtype, unit):
    X, Z, w, v = operands()
    check(Formula("laplacian", 2 * unit), (unit * X, unit * Z, w, v), dtype, device=main_device)


@every_distance_kernel
def test_a_row_too_far_to_square_adds_nothing(device, dtype, name):
    X, Z, w, v = (array.astype(dtype) for array in operands())
    X[0, 0] = np.finfo(dtype).max / 4
    formula = Formula(name, np.linspace(1, 3, 5))
    gradient = gradient_of(formula, (X, Z, w, v), dtype, device=device)
    assert_right(gradient, from_differences(formula, X[1:], Z, w[1:], v), dtype)


@pytest.mark.parametrize("rows", [np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("centers", [np.asfortranarray, sparse.csr_array])
def test_layouts_and_vectors(main_device, rows, centers):
    X, Z, w, v = operands()
    X, Z, formula = X.clip(0), Z.clip(0), typical("laplacian", 5)
    gradient = kernel_of(formula).mmv_grad(rows(X), centers(Z), w[:, 0], v[:, 0], device=main_device)
    assert_right(gradient, from_differences(formula, X, Z, w[:, :1], v[:, :1]), np.float32)


@pytest.mark.parametrize("shape", [(1500, 70, 9, 2), (70, 1500, 9, 2)], ids=["rows", "centers"])
def test_the_least_budget(main_device, dtype, shape):
    formula, arrays = Formula("gaussian", np.linspace(2, 3, 9)), operands(*shape)
    least = least_budget(lambda memory: gradient_of(formula, arrays, dtype, device=main_device, memory=memory))
    with hr.memory_usage() as usage:
        check(formula, arrays, dtype, device=main_device, memory=least)
    assert 0 < usage.peak <= least


@pytest.mark.parametrize(("n", "m"), [(0, 23), (45, 0)])
def test_no_rows(main_device, n, m):
    gradient = hr.kernel.Gaussian(1.0).mmv_grad(*operands(n, m), device=main_device)
    assert gradient.grad_log_sigma == 0
    np.testing.assert_array_equal(gradient.grad_z, np.zeros((m, 5), np.float32), strict=True)


@pytest.mark.parametrize("name", ["gaussian", "linear", "sigmoid"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("argument", "XZwv")
def test_a_value_that_is_not_finite_is_named(main_device, argument, value, name):
    arrays = dict(zip("XZwv", operands(), strict=True))
    arrays[argument][7, 1] = value
    with pytest.raises(ValueError, match=rf"{argument}\[7, 1\]"):
        kernel_of(typical(name, 5)).mmv_grad(**arrays, device=main_device)


def test_bad_arguments(main_device):
    X, Z, w, v = operands()
    k = hr.kernel.Gaussian(1.0)
    for kernel, arrays, message in [
        (k, (X, Z, w[1:], v), "w has 44 rows"),
        (k, (X, Z, w, v[1:]), "v has 22 rows"),
        (k, (X, Z, w[:, :1], v), "columns"),
        (k, (X, Z[:, 1:], w, v), "features"),
        (hr.kernel.Gaussian(), (X, Z, w, v), "auto"),
        (hr.kernel.Gaussian(np.eye(5)), (X, Z, w, v), "matrix"),
        (hr.kernel.Polynomial(degree=1.5), (X, Z, w, v), "negative"),
        (hr.kernel.Polynomial(), (1e15 * X, 1e15 * Z, w, v), "overflows"),
    ]:
        with pytest.raises(ValueError, match=message):
            kernel.mmv_grad(*arrays, device=main_device)
