"""What the kernels accept and return: defaults, shapes, precisions, empty operands and ``out``."""

import numpy as np
import pytest

import headrace as hr
from oracle import DOT_KERNELS, KERNELS, Formula, relative_error, typical
from support import RELATIVE, Products, assert_none, kernel_of, normal, random_products

X, Z = normal(1, 53, 4), normal(2, 19, 4)
GAUSSIAN = hr.kernel.Gaussian(2.0)


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (hr.kernel.Linear(), Formula("linear", gamma=1, beta=0)),
        (hr.kernel.Polynomial(), Formula("polynomial", gamma=1, beta=1, degree=3)),
        (hr.kernel.Sigmoid(), Formula("sigmoid", gamma=1, beta=0)),
        (hr.kernel.Matern(2.0), Formula("matern32", 2.0)),
        (hr.kernel.Matern(2.0, nu=0.5), Formula("laplacian", 2.0)),
        (hr.kernel.Matern(2.0, nu=np.inf), Formula("gaussian", 2.0)),
        (hr.kernel.Gaussian(2), Formula("gaussian", 2.0)),
        (hr.kernel.Gaussian([1, 2, 3, 4]), Formula("gaussian", [1, 2, 3, 4])),
        (hr.kernel.Gaussian(np.diag([1, 4, 9, 16])), Formula("gaussian", [1, 2, 3, 4])),
    ],
)
def test_defaults_and_special_cases(main_device, kernel, formula):
    assert relative_error(kernel(X, Z, device=main_device), formula(X, Z)) <= RELATIVE[np.float32]


@pytest.mark.parametrize("degree", [1, 2, 4, 5, 7])
def test_integer_degrees_take_negative_bases(device, dtype, degree):
    case = Products(Formula("polynomial", gamma=0.3, beta=-0.5, degree=degree), X, Z)
    assert_none(case.faults(dtype, device=device))


@pytest.mark.parametrize("degree", [0.5, 2.5])
@pytest.mark.parametrize("beta", [-0.5, 0.5])
def test_fractional_degrees_take_positive_bases(device, dtype, degree, beta):
    """With a negative beta, padding of zeros would have a negative base though no real pair has."""
    case = Products(Formula("polynomial", gamma=0.3, beta=beta, degree=degree), np.abs(X) + 1, np.abs(Z) + 1)
    assert_none(case.faults(dtype, device=device))


def test_the_sigmoid_keeps_its_relative_accuracy_near_zero_and_saturates(device, dtype):
    for gamma in (1e-6, 1e3):
        formula, rows, centers = Formula("sigmoid", gamma=gamma), np.abs(X).astype(dtype), np.abs(Z).astype(dtype)
        for sign in (1, -1):
            K = kernel_of(formula)(sign * rows, centers, device=device)
            assert relative_error(K, formula(sign * rows, centers)) <= RELATIVE[dtype]


@pytest.mark.parametrize("name", DOT_KERNELS)
def test_a_dot_product_matrix_of_points_with_themselves_is_symmetric(device, dtype, name):
    points, formula = normal(1, 301, 14).astype(dtype), typical(name, 14)
    K = kernel_of(formula)(points, points, device=device)
    np.testing.assert_array_equal(K, K.T)
    assert relative_error(K, formula(points, points)) <= RELATIVE[dtype]


@pytest.mark.parametrize("name", KERNELS)
def test_diag_of_many_pairs(device, dtype, name):
    formula, rows, centers = typical(name, 5), normal(1, 211, 5).astype(dtype), normal(2, 211, 5).astype(dtype)
    result = kernel_of(formula).diag(np.tile(rows, (100, 1)), np.tile(centers, (100, 1)), device=device)
    assert relative_error(result, np.tile(formula(rows, centers).diagonal(), 100)) <= RELATIVE[dtype]


def test_a_vector_gives_a_vector(main_device):
    v, w = normal(3, len(Z)), normal(4, len(X))
    for vectors, product in [({"v": v}, GAUSSIAN.mmv), *((o, GAUSSIAN.dmmv) for o in ({"v": v}, {"w": w}))]:
        columns = product(X, Z, **{key: value[:, None] for key, value in vectors.items()}, device=main_device)
        result = product(X, Z, **vectors, device=main_device)
        assert columns.shape == (*result.shape, 1)
        np.testing.assert_array_equal(result, columns[:, 0])


def test_weights_multiply_only_the_term_in_v(main_device):
    case = random_products("gaussian", 53, 19, 4, 2)
    result = case.kernel.dmmv(case.X, case.Z, w=case.w, weight=case.weight, device=main_device)
    assert case.fault("dmmv of w", result, np.float32) is None


def test_results_have_the_precision_of_x(main_device, dtype):
    case = random_products("gaussian", 53, 19, 4, 2)
    other = np.float64 if dtype == np.float32 else np.float32
    operands = case.operands(other) | {"X": case.X.astype(dtype)}
    for product in case.expected:
        assert case.fault(product, case.apply(product, operands, device=main_device), dtype) is None


def test_double_precision_operands_are_not_rounded(device):
    rows, centers, v = (np.random.default_rng(0).standard_normal(shape) for shape in [(53, 4), (19, 4), (19, 2)])
    K = Formula("gaussian", 2.0)(rows, centers)
    assert relative_error(GAUSSIAN.dmmv(rows, centers, v, device=device), K.T @ (K @ v)) <= RELATIVE[np.float64]


@pytest.mark.parametrize(("n", "m"), [(0, 19), (53, 0), (0, 0)])
def test_empty_operands(device, dtype, n, m):
    rows, centers, v, w = X[:n].astype(dtype), Z[:m].astype(dtype), np.ones((m, 2), dtype), np.ones((n, 2), dtype)
    same = np.testing.assert_array_equal
    same(GAUSSIAN(rows, centers, device=device), np.zeros((n, m), dtype), strict=True)
    same(GAUSSIAN.diag(rows[:0], centers[:0], device=device), np.zeros(0, dtype), strict=True)
    same(GAUSSIAN.mmv(rows, centers, v, device=device), np.zeros((n, 2), dtype), strict=True)
    same(GAUSSIAN.dmmv(rows, centers, v, w, device=device), np.zeros((m, 2), dtype), strict=True)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("margin", [0, 3], ids=["whole", "window"])
def test_out_is_filled_and_returned(device, dtype, order, margin):
    case = random_products("gaussian", 259, 131, 5, 1)
    frame = np.full((259 + 2 * margin, 131 + 2 * margin), -7, dtype, order=order)
    out = frame[margin : margin + 259, margin : margin + 131]
    assert case.kernel(case.X.astype(dtype), case.Z.astype(dtype), out=out, device=device) is out
    assert case.fault("matrix", out, dtype) is None
    assert np.count_nonzero(frame == -7) == frame.size - out.size
