"""The backward passes agree with central differences of LAPACK's results, at equal eigenvalues too."""

import numpy as np
import pytest
from spectra import (
    adjoint,
    assert_same,
    composed,
    distance,
    each_format,
    function_of,
    gaussian,
    noise,
    orders_on,
    positive,
    real_type,
    root_of,
    spacing,
    two_formats,
    wide,
    with_spectra,
)

import headrace as hr

TOLERANCE = {"float32": 2e-4, "float64": 1e-6}  # In double precision, the differences are what limits it.


def inner(x, y):
    return (wide(x).conj() * y).real.reshape(len(x), -1).sum(1)


def check_gradient(grad, loss, a, note=""):
    """Along random Hermitian directions, whose products with the gradient are about as large as its norm."""
    assert grad.dtype == a.dtype and np.array_equal(grad, adjoint(grad)), note
    step = 1e-5 / a.shape[-1] ** 1.5
    for seed in (11, 12):
        direction = wide(gaussian(*a.shape[:2], a.dtype, seed)) / 2
        slope = (loss(wide(a) + step * direction) - loss(wide(a) - step * direction)) / (2 * step)
        error = np.abs(inner(grad, direction) - slope) / np.linalg.norm(wide(grad), axis=(1, 2))
        assert error.max() <= TOLERANCE[real_type(a.dtype).name], note


def decomposed(a):
    w, v = np.linalg.eigh(wide(a))
    pivots = np.take_along_axis(v, np.abs(v).argmax(1, keepdims=True), 1)
    return w, v * (np.abs(pivots) / pivots)


@each_format
def test_a_loss_that_sees_values_vectors_and_phases(device, dtype):
    for n in (1, 2, *orders_on(device)):
        a, grad_w, grad_v = positive(2, n, dtype), noise(1, (2, n), real_type(dtype)), noise(2, (2, n, n), dtype)
        w, v = decomposed(a)
        grad = hr.linalg.eigh_backward(w.astype(grad_w.dtype), v.astype(dtype), grad_w, grad_v, device=device)

        def loss(a, grad_w=grad_w, grad_v=grad_v):
            w, v = decomposed(a)
            return inner(grad_w, w) + inner(grad_v, v)

        check_gradient(grad, loss, a, n)


@two_formats
def test_either_gradient_may_be_absent(main_device, dtype):
    w, v = hr.linalg.eigh(positive(2, 9, dtype), device=main_device)
    grad_w, grad_v = noise(1, w.shape, w.dtype), noise(2, v.shape, dtype)

    def backward(*gradients):
        return hr.linalg.eigh_backward(w, v, *gradients, device=main_device)

    assert distance(backward(grad_w, None), composed(grad_w, v)) <= 20 * spacing(dtype)
    assert_same(backward(None, grad_v), backward(0 * grad_w, grad_v))
    assert_same(backward(None, None), np.zeros_like(v))


@each_format
def test_a_projector_on_equal_eigenvalues(main_device, dtype):
    for n in orders_on(main_device):
        rank, g = n // 2 + 1, gaussian(2, n, dtype, seed=5)
        a = with_spectra([np.where(np.arange(n) < rank, -1, 2), np.where(np.arange(n) < rank, 0, 1)], dtype)
        w, v = hr.linalg.eigh(a, device=main_device)
        grad = hr.linalg.eigh_backward(w, v, None, 2 * g @ v * (np.arange(n) < rank), device=main_device)
        check_gradient(grad, lambda a, g=g: inner(g, function_of(a, lambda values: values < 0.5)), a, n)


def test_gap_tol_says_which_values_count_as_equal(main_device, dtype):
    default = 8 * 4**0.5 * spacing(dtype)
    v, grad_v = np.eye(4, dtype=dtype), np.zeros((4, 4), dtype)
    grad_v[1, 2] = 1
    for share, gap_tol, is_masked in [
        (0, 0, True),
        (0.9 * default, None, True),
        (1.1 * default, None, False),
        (0.9 * default, 0, False),
        (0.25, 0.25, True),
        (0.26, 0.25, False),
    ]:
        w = np.array([-8, 0, 8 * share, 4], dtype)
        expected = (grad_v + grad_v.T) * (0 if is_masked else 0.5 / w[2])
        grad = hr.linalg.eigh_backward(w, v, None, grad_v, gap_tol=gap_tol, device=main_device)
        np.testing.assert_allclose(grad, expected, rtol=8 * spacing(dtype), err_msg=f"{share} {gap_tol}")


@each_format
def test_functions_at_distinct_close_and_equal_eigenvalues(main_device, dtype):
    functions = {"sqrt": np.sqrt, "log": np.log, "exp": np.exp, -2: lambda w: w**-2}
    for n in (1, *orders_on(main_device)):
        steps = 0.5 + np.arange(n) % 3
        a = with_spectra([np.geomspace(0.2, 3, n), steps, steps + 30 * spacing(dtype) * np.arange(n)], dtype)
        a, g = np.concatenate([a, 2 * np.eye(n, dtype=dtype)[None]]), noise(1, (4, n, n), dtype)
        for name, f in functions.items() if n < 50 else [("log", np.log)]:
            grad = hr.linalg.matrix_function_backward(a, name, g, device=main_device)
            check_gradient(grad, lambda a, f=f, g=g: inner(g, function_of(a, f)), a, (n, name))


@two_formats
@pytest.mark.parametrize("power", [1, 2, 3, -1])
def test_whole_powers_of_indefinite_matrices(main_device, dtype, power):
    spectra = [[-2, -2, -1, 1, 2, 2], [-3, -1, 0.5, 0.5, 1, 3], *[[-1, 0, 0, 0, 1, 2]] * (power > 0)]
    a, g = with_spectra(spectra, dtype), noise(1, (len(spectra), 6, 6), dtype)
    grad = hr.linalg.matrix_function_backward(a, power, g, device=main_device)
    check_gradient(grad, lambda a: inner(g, np.linalg.matrix_power(a, power)), a)


@each_format
def test_inverse_roots_with_clipped_cut_and_shifted_values(main_device, dtype):
    spectra = [[-1, -0.5, -0.5, 0.125, 1, 1, 4], [0.125, 0.25, 0.25, 1, 2, 3, 4], [-2, -1, 0.25, 0.5, 2, 2, 2]]
    a, g = with_spectra(spectra, dtype), noise(1, (3, 7, 7), dtype)
    for p, options in [
        (4, {"eps": 0.25}),
        (2, {"eps": 0.25, "negative": "shift"}),
        (2, {"rcond": 0.1}),
        (0.75, {"rcond": 0.1, "eps": 0.25, "negative": "shift"}),
    ]:
        grad, f = hr.linalg.inverse_root_backward(a, p, g, device=main_device, **options), root_of(p, **options)
        check_gradient(grad, lambda a, f=f: inner(g, function_of(a, f)), a, options)


def test_the_root_of_a_singular_matrix_has_a_gradient_along_its_range(main_device, dtype):
    """With A = X X' and X = U S W', the root is U S U', which is smooth in X. Noise in w costs half the digits."""
    x, g, step = (wide(noise(seed, (200, 8, width), dtype)) for seed, width in [(0, 4), (1, 8), (2, 4)])

    def loss(x):
        u, s, _ = np.linalg.svd(x, full_matrices=False)
        return inner(g, composed(s, u))

    grad_a = hr.linalg.matrix_function_backward((x @ adjoint(x)).astype(dtype), "sqrt", g, device=main_device)
    expected = (loss(x + 1e-6 * step) - loss(x - 1e-6 * step)) / 2e-6
    assert np.abs(inner(2 * grad_a @ x, step) - expected).max() <= 30 * spacing(dtype) ** 0.5 * np.abs(expected).max()
    corner = np.diag([1, 0]).astype(dtype)
    assert_same(hr.linalg.matrix_function_backward(corner, "sqrt", corner, device=main_device), corner / 2)


@pytest.mark.parametrize("exponent", [-3, -2, -1, -0.25, 0.5, 1, 2, 3, "log"])
def test_slopes_beyond_the_format_where_the_gradient_is_within_it(main_device, dtype, exponent):
    """The gradient is homogeneous in the matrix, and linear in the incoming gradient."""
    power = 0 if exponent == "log" else exponent
    w = [[0.5, 0.7, 0.7, 4], [-3, -0.5, 0.6, 3]][: 2 if isinstance(exponent, int) else 1]
    a, g = with_spectra(w, dtype), noise(1, (len(w), 4, 4), dtype)
    plain = hr.linalg.matrix_function_backward(a, exponent, g, device=main_device)
    step = g + adjoint(g)
    f = np.log if exponent == "log" else lambda w: w**exponent
    ahead, behind = (inner(g, function_of(wide(a) + size * wide(step), f)) for size in (1e-6, -1e-6))
    np.testing.assert_allclose(inner(plain, step), (ahead - behind) / 2e-6, rtol=TOLERANCE[np.dtype(dtype).name])
    limit = np.finfo(dtype).maxexp
    for sign in (1, -1):
        shift = sign * 4 * int(min(0.9, 1.3 / max(abs(power - 1), 1)) * limit / 4)
        slope_shift = round(shift * (power - 1))
        grad = hr.linalg.matrix_function_backward(
            np.ldexp(a, shift), exponent, np.ldexp(g, -slope_shift // 2), device=main_device
        )
        assert distance(np.ldexp(grad, -slope_shift - -slope_shift // 2), plain) <= 50 * spacing(dtype)
