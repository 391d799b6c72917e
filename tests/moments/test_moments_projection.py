"""From nodes, or from a Gaussian, back to moments."""

import numpy as np
import pytest
from cells import CHYQMOM9, each_closure, each_factored, qmom
from reference import assert_within

import headrace as hr
from headrace.bench import _moments_oracle as oracle

EXPONENTS = np.array([[0, 0, 0], [3, 0, 1], [2, 1, 0], [-1, 2, -3], [-1.2, 0, 0.5], [0.5, 1.5, 2], [11, 0, 7]])


def assert_sums(found, w, x, exponents, dtype):
    assert found.dtype == dtype
    bound = 64 * np.finfo(dtype).eps * oracle.project(w, abs(x), exponents)
    assert_within(found, oracle.project(w, x, exponents), bound)


@pytest.mark.parametrize(("dims", "nodes"), [(1, 1), (1, 16), (2, 9), (3, 5), (3, 27), (2, 100)])
def test_any_exponents(device, dtype, dims, nodes):
    rng = np.random.default_rng(nodes)
    for cells in (), (0,), (1,), (257,), (3, 5):
        w, x = (
            rng.uniform(0, 1, (nodes, *cells)).astype(dtype),
            rng.uniform(0.5, 2, (dims, nodes, *cells)).astype(dtype),
        )
        assert_sums(hr.moments.project((w, x), EXPONENTS[:, :dims], device=device), w, x, EXPONENTS[:, :dims], dtype)


def test_many_exponents_or_none(device):
    q, exponents = CHYQMOM9.invert(CHYQMOM9.cells(33), device=device), np.indices((17, 19)).reshape(2, -1).T
    assert_sums(hr.moments.project(q, exponents, device=device), q.weights, q.abscissas, exponents, np.float64)
    assert hr.moments.project(q, exponents[:0], device=device).shape == (0, 33)


def test_whole_powers_are_products(device, dtype):
    w, x = np.array([1, 2], dtype), np.array([[-3, 0.5]], dtype)
    found = hr.moments.project((w, x), [[0], [1], [2], [3], [7.0]], device=device)
    assert found.tolist() == [3, -2, 9.5, -26.75, -2187 + 2**-6]
    assert hr.moments.project((w, x), [[-1]], device=device)[0] == pytest.approx(4 - 1 / 3, rel=1e-6)
    assert np.isnan(hr.moments.project((w, x), [[0.5]], device=device)).all()


def test_zeros(device, dtype):
    """0**0 is 1, and a node without weight adds nothing, wherever it is."""
    w, x = np.array([2, 0, 0, 0, 0], dtype), np.array([[4, 0, -1, np.inf, np.nan], [0, 0, 0, 0, 0]], dtype)
    found = hr.moments.project((w, x), [[0, 0], [-1, 0], [0.5, 0], [2, 0], [1, 1], [0, 0.5]], device=device)
    np.testing.assert_allclose(found, [2, 0.5, 4, 32, 0, 0], rtol=4 * np.finfo(dtype).eps)


def test_unused_slots_keep_negative_powers_finite(device):
    q = qmom(3).invert(2.0 ** np.arange(6), device=device)
    assert q.abscissas.tolist() == [[2, 2, 2]] and hr.moments.project(q, [[-1]], device=device).tolist() == [0.5]


@each_factored
def test_the_factored_form_projects_as_its_nodes(device, dtype, closure):
    m, exponents = closure.mixed(263, dtype), np.array([[0, 0, 0], [1, 2, 0], [5, 0, 1], [2, 2, 2]])[:, : closure.dims]
    q, factors = closure.invert(m, device=device), closure.invert(m, form="factored", device=device)
    assert_sums(hr.moments.project(factors, exponents, device=device), q.weights, q.abscissas, exponents, dtype)


@each_closure
@pytest.mark.parametrize("options", [{}, {"max_skewness": 0.3, "min_mass": 0.9, "rmin": 0.7}], ids=["plain", "options"])
def test_realize_is_the_projection_of_the_inversion(device, dtype, closure, options):
    options = options | {"adaptive": bool(options) and not closure.has_factors, "device": device}
    for n in 0, 1, 263:
        m = closure.mixed(n, dtype)
        q = closure.invert(m, **options)
        scale = oracle.project(q.weights, abs(q.abscissas).max(axis=0) + 0 * q.abscissas, closure.exponents)
        found = closure.realize(m, **options)
        assert found.dtype == dtype
        expected = oracle.project(q.weights, q.abscissas, closure.exponents)
        assert_within(found, expected, 64 * np.finfo(dtype).eps * scale)


@each_closure
def test_indices(closure):
    np.testing.assert_array_equal(hr.moments.indices(closure.method, closure.nodes), closure.exponents, strict=True)


def test_gaussian_moments(main_device, dtype):
    rng, exponents = np.random.default_rng(0), np.array([[0, 0], [1, 0], [0, 2], [3, 1], [4, 4], [9, 0]])
    z, chances = np.polynomial.hermite_e.hermegauss(5)
    for cells in (), (0,), (257,), (3, 5):
        mean, sigma = rng.uniform(-2, 2, (2, *cells)).astype(dtype), rng.uniform(0, 1, (2, *cells)).astype(dtype)
        points = mean[..., None] + sigma[..., None] * np.array([np.repeat(z, 5), np.tile(z, 5)]).reshape(
            2, *[1] * len(cells), 25
        )
        w = np.broadcast_to(np.outer(chances, chances).ravel() / (2 * np.pi), (*cells, 25))
        found = hr.moments.gaussian_moments(mean, sigma, exponents, device=main_device)
        assert_sums(found, np.moveaxis(w, -1, 0), np.moveaxis(points, -1, 1), exponents, dtype)


def test_a_gaussian_without_spread(main_device):
    found = hr.moments.gaussian_moments([-2, 0], [0, 0], [[0, 0], [3, 0], [4, 0], [1, 1]], device=main_device)
    np.testing.assert_array_equal(found, np.array([1.0, -8, 16, 0]), strict=True)
