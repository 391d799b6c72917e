"""Inversion against the oracle: every closure, form and option, at awkward sizes."""

import pickle

import numpy as np
import pytest
from cells import (
    CHYQMOM9,
    HYQMOM3,
    NODE_TOLERANCE,
    assert_same_bits,
    each,
    each_closure,
    each_factored,
    each_family,
    qmom,
    recurrence,
    solved,
)
from reference import assert_within

import headrace as hr
from headrace.bench import _moments_oracle as oracle
from headrace.moments import Status

SIZES = (0, 1, 2, 7, 31, 256, 257, 1031)


def test_the_bits_of_the_status():
    names = ("VACUUM", "DEGENERATE", "COVARIANCE", "SHAPE", "CAPPED", "REDUCED", "INVALID")
    assert {flag.name: flag.value for flag in Status} == {name: getattr(oracle, name) for name in names}


@each_closure
def test_nodes(device, dtype, closure):
    m, expected = solved(closure, max(SIZES), dtype)
    for n in SIZES:
        q = closure.invert(m[:, :n].copy(), nodes=closure.nodes, device=device)
        assert (q.weights.shape, q.abscissas.shape) == ((closure.nodes, n), (closure.dims, closure.nodes, n))
        assert (q.weights.dtype, q.abscissas.dtype, q.factored) == (dtype, dtype, None)
        np.testing.assert_array_equal(q.status, np.zeros(n, np.uint8), strict=True)
        assert_within(q.weights, expected.weights[..., :n], NODE_TOLERANCE[dtype])
        assert_within(q.abscissas, expected.abscissas[..., :n], NODE_TOLERANCE[dtype])
        if closure.has_factors:
            assert q.nodes is None
        else:
            np.testing.assert_array_equal(q.nodes, np.full(n, closure.nodes, np.int32), strict=True)


@each_factored
def test_the_factored_form(device, dtype, closure):
    m, expected = solved(closure, max(SIZES), dtype)
    for n in SIZES:
        q = closure.invert(m[:, :n].copy(), form="factored", device=device)
        assert (q.weights, q.abscissas, q.factored.dtype) == (None, None, dtype)
        np.testing.assert_array_equal(q.status, np.zeros(n, np.uint8), strict=True)
        # A kurtosis is more sensitive than the nodes that it gives.
        assert_within(q.factored, expected.factored[:, :n], 5 * NODE_TOLERANCE[dtype])


@each_factored
@pytest.mark.parametrize("max_skewness", [30, 0.5, np.inf])
def test_repairs(device, closure, max_skewness):
    m = closure.mixed(600)
    expected = closure.exact(m, max_skewness=max_skewness)
    q, factors = (closure.invert(m, form=f, max_skewness=max_skewness, device=device) for f in ("nodes", "factored"))
    seen = Status(int(np.bitwise_or.reduce(expected.status)))
    assert Status.VACUUM | Status.DEGENERATE | Status.COVARIANCE in seen
    assert closure.count in (3, 6) or max_skewness > 1 or Status.SHAPE | Status.CAPPED in seen
    for status, (w, x) in (q.status, (q.weights, q.abscissas)), (factors.status, oracle.expand(factors.factored)):
        np.testing.assert_array_equal(status, expected.status)
        assert_within(w, expected.weights, 1e-9 * m[0])
        assert_within(x, expected.abscissas, 1e-9 * abs(expected.abscissas).max(axis=(0, 1)))


@each(qmom(2), qmom(3), qmom(5), recurrence(2), recurrence(4))
def test_the_recurrence_stops_at_the_first_bad_pivot(device, closure):
    m = closure.mixed(200)
    q, expected = closure.invert(m, device=device), closure.exact(m)
    assert {0, Status.VACUUM, Status.REDUCED, Status.REDUCED | Status.SHAPE} == set(expected.status)
    np.testing.assert_array_equal(q.status, expected.status)
    np.testing.assert_array_equal(q.nodes, expected.used)
    assert_within(q.weights, expected.weights, 1e-8 * m[0])
    assert_within(q.abscissas, expected.abscissas, 1e-8 * abs(expected.abscissas).max(axis=(0, 1)))


@pytest.mark.parametrize("n", range(2, 17))
@pytest.mark.parametrize("family", [qmom, recurrence])
def test_every_number_of_nodes(device, family, n):
    """The nodes are as ill-conditioned as the problem, but the moments that they give back are not."""
    m, expected = solved(family(n), 19, np.float64)
    q = family(n).invert(m, device=device)
    assert not q.status.any() and (q.nodes == n).all() and (np.diff(q.abscissas[0], axis=0) > 0).all()
    assert_within(oracle.project(q.weights, q.abscissas, family(n).exponents), m, 1e-13)
    assert oracle.node_error(q.weights, q.abscissas, expected) < 1e-14 * 6**n


def test_the_default_variant(main_device):
    for closure in HYQMOM3, recurrence(4):
        m = closure.cells(9)
        assert_same_bits(hr.moments.invert(m, "hyqmom", device=main_device), closure.invert(m, device=main_device))
    m = HYQMOM3.cells(9)
    named = hr.moments.invert(m, "hyqmom", variant="cumulants", device=main_device)
    assert_same_bits(named, HYQMOM3.invert(m, device=main_device))


def test_the_two_closures_of_the_fifth_moment(device):
    q, eta = 0.7, 3.4
    for closure, fifth in (HYQMOM3, q * (2 * eta - q**2)), (recurrence(3), q * (5 * eta - 3 * q**2 - 1) / 2):
        nodes = closure.invert([1, 0, 1, q, eta], device=device)
        assert nodes.weights @ nodes.abscissas[0] ** 5 == pytest.approx(fifth, rel=1e-13)


@each(qmom(4), recurrence(4))
@pytest.mark.parametrize("limits", [{"rmin": 0.4}, {"eabs": 0.58}, {"rmin": 0.9, "eabs": 0}], ids=str)
def test_adaptive_dropping(device, closure, limits):
    m = closure.cells(100)
    q, expected = closure.invert(m, adaptive=True, device=device, **limits), closure.exact(m, adaptive=True, **limits)
    assert len(set(expected.used)) > 1 or expected.used[0] < 4
    np.testing.assert_array_equal(q.nodes, expected.used)
    np.testing.assert_array_equal(q.status, expected.status)
    assert_within(q.weights, expected.weights, 1e-11)
    assert_within(q.abscissas, expected.abscissas, 1e-11)
    assert (closure.invert(m, device=device, **limits).nodes == 4).all()


def test_the_round_off_of_a_pivot_is_that_of_the_input(device, dtype):
    rng = np.random.default_rng(0)
    x = np.array([[1.0], [2.5]]) + rng.uniform(0, 0.5, (2, 100))
    m = oracle.project(rng.uniform(0.5, 1, (2, 100)), x[None], qmom(4).exponents).astype(dtype)
    q = qmom(4).invert(m, device=device)
    assert (q.nodes == 2).all() and (q.status == Status.REDUCED).all() and not q.weights[2:].any()
    assert_within(q.abscissas[0], x[[0, 1, 1, 1]], NODE_TOLERANCE[dtype])


@pytest.mark.parametrize("n", [2, 3, 4, 7])
def test_wave_speeds(device, n):
    m = recurrence(n).cells(37)
    speeds, x = hr.moments.wave_speeds(m, device=device), recurrence(n).invert(m, device=device).abscissas[0]
    assert_within(speeds, np.transpose([oracle.wave_speeds(cell) for cell in m.T]), 1e-10)
    assert (speeds[0] < x[0]).all() and (x[-1] < speeds[1]).all()


@each_closure
def test_the_vacuum_threshold(device, dtype, closure):
    cell, floor = closure.cells(1) / closure.cells(1)[0], np.finfo(dtype).tiny / np.finfo(dtype).eps
    for min_mass, edge in (0.25, 0.25), (0, float(floor)):
        m = (cell * edge * np.array([2, 1, 0.5, 0, -0.5, -1, -2])).astype(dtype)
        q = closure.invert(m, min_mass=min_mass, errors="flag", device=device)
        assert q.status.tolist() == [0, *[Status.VACUUM] * 5, Status.INVALID]
        np.testing.assert_array_equal(q.weights[:, 1:6], closure.exact(m, min_mass=min_mass).weights[:, 1:6])
        assert not q.abscissas[..., 1:6].any()
        assert closure.has_factors or q.nodes.tolist() == [closure.nodes, 1, 1, 1, 1, 1, 0]


def test_the_check_value(device, dtype):
    m = np.array([1, 1, 1, 1.01, 1, 1.01, 1.03, 1.03, 1.0603, 1.0603], dtype)
    q, points = CHYQMOM9.invert(m, device=device), 1 + 0.1 * np.sqrt(3) * np.array([-1, 0, 1])
    assert q.status == 0 and q.status.shape == ()
    assert_within(q.weights, np.array([1, 4, 1, 4, 16, 4, 1, 4, 1]) / 36, 4 * np.finfo(dtype).eps)
    assert_within(q.abscissas, np.array([np.repeat(points, 3), np.tile(points, 3)]), 32 * np.finfo(dtype).eps)


@each_family
def test_a_result_has_a_short_repr_and_can_be_pickled(closure):
    q = closure.invert(closure.cells(5000), device="cpu")
    assert repr(q).startswith("Quadrature(") and len(repr(q)) < 400
    assert_same_bits(pickle.loads(pickle.dumps(q)), q)
