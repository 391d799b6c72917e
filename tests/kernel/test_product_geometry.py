"""Points placed where distances computed from norms and dot products would cancel or overflow."""

import functools

import numpy as np
import pytest

from oracle import DISTANCE_KERNELS, DOT_KERNELS, Formula, absolute_error, relative_error
from support import ABSOLUTE, RELATIVE, Products, assert_none, kernel_of, normal

N, M = 277, 139
every_distance_kernel = pytest.mark.parametrize("name", DISTANCE_KERNELS)


def cloud(seed, count, d):
    """Points about one sigma from the origin."""
    return normal(seed, count, d) / np.float32(d**0.5)


def directions(seed, count, d):
    points = normal(seed, count, d)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def beside(Z):
    """Rows within reach of each centre in turn: a far centre that no row came near would test only zeros."""
    return Z[np.arange(N) % len(Z)] + 0.7 * cloud(11, N, Z.shape[1])


def none_far(d):
    return cloud(1, N, d), cloud(2, M, d)


def few_far(d):
    Z = cloud(2, M, d)
    Z[[0, 64, M - 1]] += np.array([[9], [300], [1e5]]) * directions(3, 3, d)
    return beside(Z), Z


def only_rows_far(d):
    X, Z = none_far(d)
    X[::9] += np.geomspace(3, 1e7, len(X[::9]))[:, None] * directions(3, len(X[::9]), d)
    return X, Z


def only_centers_far(d):
    X, Z = none_far(d)
    Z[::9] += np.geomspace(3, 1e7, len(Z[::9]))[:, None] * directions(3, len(Z[::9]), d)
    return X, Z


def across_the_border(d):
    """Near and far points that are each other's neighbours, wherever between 2 and 12 sigma the border runs."""
    Z = 0.3 * cloud(2, M, d) + np.linspace(-12, 12, M)[:, None] * directions(3, 1, d)
    return beside(Z), Z


def all_far(d):
    Z = 60 * directions(3, M, d)
    return beside(Z), Z


def two_clusters(d):
    Z = cloud(2, M, d) + np.where(np.arange(M) % 2, 700, -700)[:, None] * directions(3, 1, d)
    return beside(Z), Z


def shifted(d):
    X, Z = none_far(d)
    return X + 1e4, Z + 1e4


def nearly_equal(d):
    """Gaps from nothing to a third of sigma, over which a square root magnifies the rounding of r^2."""
    Z = 3 * cloud(2, M, d)
    gaps = np.resize([0, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3], N)[:, None]
    return Z[np.arange(N) % M] + gaps * directions(3, N, d), Z


def all_equal(d):
    return np.repeat(cloud(1, 1, d), N, axis=0), np.repeat(cloud(1, 1, d), M, axis=0)


LAYOUTS = [
    none_far,
    few_far,
    only_rows_far,
    only_centers_far,
    across_the_border,
    all_far,
    two_clusters,
    shifted,
    nearly_equal,
    all_equal,
]


@functools.cache
def laid_out(name, layout, d, t, sigma_rank=0):
    """The layouts count in sigmas, so they are stretched by a root of whichever sigma is asked for."""
    X, Z = layout(d)
    if sigma_rank == 2:
        root = np.eye(d) + 0.4 * np.triu(normal(12, d, d), 1) / d**0.5
        return Products(Formula(name, root.T @ root), X @ root, Z @ root, t)
    sigma = np.geomspace(1e-3, 1e3, d) if sigma_rank == 1 else 1.7
    return Products(Formula(name, sigma), X * sigma, Z * sigma, t)


def check(cases, dtype, device):
    assert_none([fault for case in cases for fault in case.faults(dtype, tolerance=ABSOLUTE, device=device)])


@every_distance_kernel
@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_sigma(device, dtype, name, layout):
    check([laid_out(name, layout, d, t) for d, t in [(3, 1), (28, 2), (31, 17), (130, 5)]], dtype, device)


@every_distance_kernel
@pytest.mark.parametrize("sigma_rank", [1, 2], ids=["per-feature", "matrix"])
@pytest.mark.parametrize("layout", [none_far, few_far, all_far, shifted, nearly_equal])
def test_anisotropic_sigma(device, dtype, name, layout, sigma_rank):
    check([laid_out(name, layout, d, t, sigma_rank) for d, t in [(4, 1), (15, 6)]], dtype, device)


@every_distance_kernel
@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_units_whose_squares_leave_the_range_of_float32(device, dtype, name, unit):
    X, Z = across_the_border(5)
    check([Products(Formula(name, unit), X * unit, Z * unit)], dtype, device)


@every_distance_kernel
@pytest.mark.parametrize("layout", [none_far, few_far, across_the_border, all_far])
def test_a_matrix_of_points_with_themselves(device, dtype, name, layout):
    X, formula = layout(7)[0].astype(np.float32).astype(dtype), Formula(name)
    K = kernel_of(formula)(X, X, device=device)
    np.testing.assert_array_equal(K, K.T)
    assert absolute_error(K, formula(X, X)) <= ABSOLUTE[dtype]


@pytest.mark.parametrize("name", DOT_KERNELS)
@pytest.mark.parametrize(("x_unit", "z_unit"), [(1e6, 1e6), (1e-8, 1e-8), (1e9, 1e-9)])
def test_dot_products_beyond_the_range_of_half_precision(device, dtype, name, x_unit, z_unit):
    formula = Formula(name, gamma=0.2 / (x_unit * z_unit), beta=0.75)
    case = Products(formula, x_unit * normal(1, N, 7), z_unit * normal(2, M, 7), 2)
    assert_none(case.faults(dtype, device=device))


@pytest.mark.parametrize("name", DOT_KERNELS)
def test_one_huge_point_does_not_blur_the_other_dot_products(device, dtype, name):
    formula, X, Z = Formula(name, gamma=0.2, beta=0.75), normal(1, N, 7).astype(dtype), normal(2, M, 7).astype(dtype)
    X[0] *= 2**17
    Z[0] *= 2**17
    K = kernel_of(formula)(X, Z, device=device)
    assert relative_error(K[1:, 1:], formula(X[1:], Z[1:])) <= RELATIVE[dtype]
