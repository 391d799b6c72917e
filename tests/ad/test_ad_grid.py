"""Shifts and differences against loops and polynomials."""

import gc
import weakref

import numpy as np
import pytest
from jets import assert_close, assert_matches, jets

import headrace as hr

pytestmark = pytest.mark.usefixtures("here")
RANDOM = np.random.default_rng(0)


def shifted(u, field, fill):
    out = np.empty(field.shape[1:], object)
    for place in np.ndindex(out.shape):
        node = np.array(place[-u.ndim :]) + field[(slice(None), *place)]
        is_inside = ((node >= 0) & (node < u.shape)).all()
        out[place] = u[tuple(node % u.shape)] if is_inside or fill is None else fill
    return out


@pytest.mark.parametrize("fill", [0.5, None])
@pytest.mark.parametrize("batch", [(), (3,), (2, 1), (0,)])
@pytest.mark.parametrize("grid", [(6,), (4, 5), (2, 3, 4)])
def test_shift(grid, batch, fill):
    values, d = RANDOM.random(grid), len(grid)
    u, expected = hr.ad.variable(values, order=2) ** 2, jets(values)[0] ** 2
    for reach in 2, 14:
        e, field = (RANDOM.integers(-reach, reach + 1, (d, *batch, *tail)) for tail in ((), grid))
        everywhere = np.broadcast_to(e.reshape(e.shape + (1,) * d), field.shape)
        assert_matches(hr.ad.shift(u, e, fill=fill), shifted(expected, everywhere, fill))
        assert_matches(hr.ad.shift(u, field, fill=fill), shifted(expected, field, fill))


def test_offsets_that_could_be_a_field():
    u, e = [1.0, 2.0, 3.0], [[1, 0, -1]]
    assert hr.ad.shift(u, e).tolist() == [2, 2, 2]
    assert hr.ad.shift(u, e, fill=0, uniform=True).tolist() == [[2, 3, 0], [1, 2, 3], [0, 1, 2]]


@pytest.mark.parametrize(
    ("function", "q", "order"),
    [(hr.ad.diff_upwind, 1, k) for k in (1, 2, 3)]
    + [(hr.ad.diff_centered, 1, k) for k in (2, 4, 6)]
    + [(hr.ad.diff2, 2, k) for k in (2, 4)],
)
def test_each_order_is_exact_for_its_polynomials(function, q, order):
    x, y = np.meshgrid(*[0.1 * np.arange(15)] * 2, indexing="ij")
    p = np.polynomial.Polynomial(np.ones(order + q))
    found = function(p(x - y), [2, -1], 0.1, order=order)
    assert np.isfinite(found[7, 7]) and np.isnan(found[-1]).all()
    assert_close(found[7, 7], 3**q * p.deriv(q)(0), 1e-10)


@pytest.mark.parametrize("order", [2, 4])
def test_gradient_and_hessian(order):
    H, points = np.array([[2, 1, -3], [1, 4, 0.5], [-3, 0.5, 6]]), 0.5 * np.indices((5, 5, 5))
    u = np.einsum("i...,ij,j...", points, H, points) / 2
    assert_close(hr.ad.gradient(u, 0.5, order=order)[:, 2, 2, 2], H @ np.ones(3))
    second = hr.ad.hessian(hr.ad.variable(u), 0.5, order=order)[:, :, 2, 2, 2]
    assert_close(second.value, H)
    assert_close(second.jvp(u.ravel()), H)
    field = np.broadcast_to(np.array([0, 0, 1]).reshape(3, 1, 1, 1), (3, 5, 5, 5))
    assert_close(hr.ad.diff_cross(u, np.eye(3, 2, dtype=int), field, 0.5, order=order)[:, 2, 2, 2], H[:2, 2])


def test_a_curved_boundary_is_exact_for_quadratics():
    axis = np.linspace(-1, 1, 21)
    points = np.stack(np.meshgrid(axis, axis, indexing="ij"))

    def g(p):
        return p[0] ** 2 + 3 * p[0] * p[1]

    ring = hr.ad.Dirichlet(lambda p: abs(np.hypot(*p) - 0.65) - 0.35, g, [axis, axis])
    assert not ring.inside[0, 10] and not ring.inside[13, 10] and ring.inside[14, 10]  # On the edge is outside.
    u = np.where(ring.inside, g(points), np.nan)
    assert_close(
        hr.ad.hessian(u, 0.1, boundary=ring)[..., ring.inside].T, [[[2, 3], [3, 0]]] * ring.inside.sum(), 1e-10
    )
    field = RANDOM.integers(-2, 3, (2, 21, 21))
    expected = np.where(ring.inside, 2 * field[0] ** 2 + 6 * field[0] * field[1], 7)
    assert_close(hr.ad.diff2(u, field, 0.1, boundary=ring, fill=7), expected, 1e-10)


def test_is_elliptic():
    u = hr.ad.variable(RANDOM.random((6, 6)))
    laplacian = hr.ad.diff2(u, np.eye(2, dtype=int), 0.5, fill=0.0).sum(axis=0)
    assert (-laplacian).is_elliptic() and not laplacian.is_elliptic() and not (np.nan * u).is_elliptic()
    assert not (-laplacian - u).is_elliptic(0.9) and (-laplacian - u).is_elliptic(1.0)
    assert not (-hr.ad.diff2(u, [1, 0], 0.5, order=4, fill=0.0)).is_elliptic(0.1)
    for h in 1 / 5.3, 0.1, 0.37:
        assert (-hr.ad.diff2(hr.ad.variable(np.zeros((5, 5, 5))), np.eye(3, dtype=int), h, fill=0).sum(0)).is_elliptic()


def test_a_boundary_in_a_cycle_is_freed():
    class Model:
        def level(self, p):
            return abs(p[0]) - 0.5

    model = Model()
    model.domain = hr.ad.Dirichlet(model.level, 0.0, [[-1.0, 0, 1]])
    gc.collect()
    assert hr.ad.diff2([0.0, 1, 0], [1], 1, boundary=model.domain)[1] == pytest.approx(-8)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None
