"""What inversion promises of any input."""

import numpy as np
import pytest
from cells import FACTORED, assert_same_bits, each, each_closure, each_factored, qmom, recurrence
from reference import assert_within

import headrace as hr
from headrace import _core
from headrace.bench import _moments_oracle as oracle
from headrace.moments import Status


def clouds(closure, n, dtype):
    """Of one to three particles, and so nearly singular."""
    rng = np.random.default_rng(closure.count)
    w = rng.uniform(0.1, 1, (3, n)) * (np.arange(3)[:, None] <= rng.integers(3, size=n))
    return oracle.project(w, rng.normal(size=(closure.dims, 3, n)), closure.exponents).astype(dtype)


def noise(closure, n, dtype, decades):
    """Finite numbers of either sign, a few of them zero. Most masses are positive."""
    rng, limits = np.random.default_rng([closure.count, int(decades)]), np.finfo(dtype)
    exponents = rng.uniform(-decades, decades, (closure.count, n)).clip(None, np.log10(limits.max) - 1e-3)
    m = rng.choice([-1, 0, 1], exponents.shape, p=[0.3, 0.05, 0.65]) * 10**exponents
    m[0, n // 10 :] = abs(m[0, n // 10 :])
    return m.astype(dtype)


@each_factored
def test_sound_cells_come_back_to_rounding(device, dtype, closure):
    m = closure.cells(500, dtype)
    q, bound = closure.invert(m, device=device), 32 * np.finfo(dtype).eps * oracle.error_scale(m)
    assert not q.status.any()
    assert_within(oracle.project(q.weights, q.abscissas, closure.exponents), m, bound)
    assert_within(closure.realize(m, device=device), m, bound)


@each_factored
@pytest.mark.parametrize("kind", ["clouds", "damaged"])
def test_the_status_says_which_moments_come_back(device, dtype, closure, kind):
    m = clouds(closure, 2000, dtype) if kind == "clouds" else closure.damaged(2000, dtype)
    q, eps, powers = closure.invert(m, device=device), float(np.finfo(dtype).eps), closure.exponents
    assert (q.weights >= 0).all()
    order, mixed = powers.sum(axis=1)[:, None], (powers > 0).sum(axis=1)[:, None] > 1
    promised = (order < 2) | ((q.status & Status.COVARIANCE == 0) & ((order == 2) | (q.status & Status.SHAPE == 0)))
    assert promised.all(axis=0).sum() > 200
    # The status is silent below the root of 32 eps for a covariance, and below a few hundred eps for a shape.
    allowed = np.where(mixed, 1.01 * np.sqrt(32 * eps), np.where(order < 2, 16 * eps, 1024 * eps))
    scale = np.maximum(oracle.error_scale(m), oracle.project(q.weights, abs(q.abscissas), powers) * (order < 2))
    assert_within(oracle.project(q.weights, q.abscissas, powers), m, np.where(promised, allowed * scale, np.inf))


@each(qmom(2), qmom(3), qmom(5), recurrence(3), recurrence(5))
def test_the_recurrence_gives_back_two_moments_for_each_node(device, dtype, closure):
    m = closure.damaged(1000, dtype)
    q, powers = closure.invert(m, device=device), closure.exponents
    assert (q.weights >= 0).all() and (q.status == 0).sum() > 200
    np.testing.assert_array_equal(q.status == 0, q.nodes == closure.nodes)
    scale = np.maximum(oracle.project(q.weights, abs(q.abscissas), powers), abs(m))
    bound = np.where(powers < 2 * q.nodes, {np.float32: 1e-5, np.float64: 1e-9}[dtype] * scale, np.inf)
    assert_within(oracle.project(q.weights, q.abscissas, powers), m, bound)


@each_closure
def test_units_scale_out(device, dtype, closure):
    """In float32 the products of two moments would leave the range."""
    m, rng, reach = closure.mixed(500, dtype), np.random.default_rng(0), {np.float32: 21, np.float64: 160}[dtype]
    unit, mass = 2.0 ** rng.integers(-reach, reach + 1, (closure.dims, 1, 500)), 2.0 ** rng.integers(-4, 5, 500)
    mass[::2] = 2.0 ** rng.integers(-3 * reach, 3 * reach, 250)
    unit[..., ::2] = 2.0 ** rng.integers(-2, 3, (closure.dims, 1, 250))
    scaled = (m * oracle.project(mass[None], unit, closure.exponents)).astype(dtype)
    q, expected = closure.invert(scaled, device=device), closure.invert(m, device=device)
    np.testing.assert_array_equal(q.status, expected.status)
    np.testing.assert_array_equal(q.weights / mass, expected.weights)
    np.testing.assert_array_equal(q.abscissas / unit, expected.abscissas)


@each(*FACTORED, qmom(1), qmom(2), qmom(3), qmom(8), recurrence(2), recurrence(4))
@pytest.mark.parametrize("options", [{}, {"max_skewness": np.inf}], ids=["capped", "free"])
def test_finite_input_gives_finite_output_or_invalid(device, dtype, closure, options):
    widest = 1.1 * np.log10(np.finfo(dtype).max)
    m = np.hstack([noise(closure, 2000, dtype, decades) for decades in (1, widest / 8, widest / 3, widest)])
    if options and not closure.has_factors:
        options = {"adaptive": True}
    q = closure.invert(m, errors="flag", device=device, **options)
    invalid, parts = q.status == Status.INVALID, [q.weights, *q.abscissas]
    assert set(q.status[q.status & (Status.INVALID | Status.VACUUM) != 0]) == {Status.INVALID, Status.VACUUM}
    np.testing.assert_array_equal(invalid[:2000], m[0, :2000] < 0)
    assert (q.weights[:, ~invalid] >= 0).all()
    total = (q.weights[:, ~invalid] / np.float64(32)).sum(axis=0)
    mass = np.maximum(m[0, ~invalid], 0) / np.float64(32)
    assert_within(total, mass, 64 * np.finfo(dtype).eps * mass + np.finfo(dtype).tiny)
    for part in parts:
        assert np.isfinite(part[:, ~invalid]).all() and np.isnan(part[:, invalid]).all()
    if closure.has_factors:
        q = closure.invert(m, form="factored", errors="flag", device=device, **options)
        invalid = q.status == Status.INVALID
        assert np.isfinite(q.factored[:, ~invalid]).all() and np.isnan(q.factored[:, invalid]).all()
    realized = closure.realize(m, errors="flag", device=device, **options)
    assert (np.isfinite(realized).all(axis=0) | np.isnan(realized).all(axis=0)).all()


@each_factored
def test_a_repair_needs_no_second_one(device, closure):
    once = closure.realize(closure.damaged(500), device=device)
    assert_within(closure.realize(once, device=device), once, 1e-9 * oracle.error_scale(once))


@each_closure
def test_a_cell_does_not_depend_on_its_neighbors(device, dtype, closure):
    m, order = closure.mixed(300, dtype), np.random.default_rng(0).permutation(300)[:101]
    m[1, 17::19] = np.nan
    whole, part = (closure.invert(cells, errors="flag", device=device) for cells in (m, m[:, order].copy()))
    for name in "weights", "abscissas", "status":
        np.testing.assert_array_equal(getattr(part, name), getattr(whole, name)[..., order])


@each_factored
@pytest.mark.parametrize("form", ["nodes", "factored"])
def test_processors_with_fused_multiplication_agree_to_the_bit(main_device, dtype, closure, form):
    targets = [target for target in hr.info().simd_targets if "avx" in target.lower()]
    if len(targets) < (2 if main_device == "cpu" else 1):
        pytest.skip("there is no second processor to compare with")
    m = np.hstack([closure.mixed(1000, dtype), clouds(closure, 1000, dtype), noise(closure, 1000, dtype, 9)])
    found = closure.invert(m, form=form, errors="flag", device=main_device)
    for target in targets:  # The fixture puts the default back.
        _core.set_simd_target(target)
        assert_same_bits(closure.invert(m, form=form, errors="flag", device="cpu"), found)
