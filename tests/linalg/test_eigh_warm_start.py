"""A basis is polished or ignored, kept if it meets ``tol``, and otherwise a start whose columns keep their places."""

import itertools

import numpy as np
from spectra import (
    BASIS_KEPT,
    CONTRACT,
    FINE,
    METHODS,
    NOT_CONVERGED,
    adjoint,
    assert_same,
    breaches,
    diagonal,
    distance,
    each_format,
    gaussian,
    is_complex,
    mixed_batch,
    noise,
    off_diagonal,
    orders_on,
    orthogonality,
    positive,
    spacing,
    two_formats,
    unitary,
    wide,
)

import headrace as hr
from support import assert_none, must_converge

pytestmark = must_converge


def drifted(count, n, dtype, drift=1e-3):
    """Matrices, and the eigenvectors that they had before a small change, in random order and with random phases."""
    before = positive(count, n, dtype)
    phases = noise(2, (count, 1, n), dtype)
    basis = np.linalg.eigh(wide(before)).eigenvectors * (wide(phases) / np.abs(wide(phases)))
    a = before + drift / n**0.5 * gaussian(count, n, dtype, seed=3)
    return a, basis[..., np.random.default_rng(n).permutation(n)].astype(dtype)


def quotients(a, basis):
    return diagonal(adjoint(wide(basis)) @ wide(a) @ wide(basis)).real


def in_order_of(keys, v):
    return np.take_along_axis(v, keys.argsort()[:, None], 2)


@each_format
def test_a_basis_far_from_unitary_is_ignored(main_device, dtype):
    for n in orders_on(main_device):
        a, basis = drifted(6, n, dtype)
        basis[0] = 0
        basis[1, 0, n - 1], basis[2, n - 1, 0] = np.nan, np.inf
        basis[3] *= np.finfo(dtype).max / 4
        basis[4] *= (1 + 0.52 / n**0.5) ** 0.5  # |Q' Q - I| is just above a half.
        basis[5, :, 0] = basis[5, :, 1]
        w, v, report = hr.linalg.eigh(a, basis=basis, tol=0.1, method="direct", report=True, device=main_device)
        assert_none(breaches(a, w, v))
        assert (report.method != BASIS_KEPT).all() and (report.status == FINE).all(), n


@each_format
def test_a_basis_near_unitary_is_polished(main_device, dtype):
    for n in orders_on(main_device):
        a, exact = drifted(4, n, dtype)
        basis = exact.copy()
        basis[0] *= (1 + 0.48 / n**0.5) ** 0.5
        basis[1, :, 0] *= (1 - 0.48) ** 0.5  # The slowest to mend.
        basis[2] = basis[2].real.astype(np.float16) + (
            1j * basis[2].imag.astype(np.float16) if is_complex(dtype) else 0
        )
        _, v, report = hr.linalg.eigh(a, basis=basis, tol=0.1, sort=None, report=True, device=main_device)
        assert (report.method == BASIS_KEPT).all(), n
        assert orthogonality(v).max() <= CONTRACT, n
        assert distance(v, exact) <= 2e-3, n


def test_a_basis_may_be_stored_in_half_precision(main_device):
    a, basis = drifted(2, 40, np.float32)
    results = hr.linalg.eigh(a, basis=basis.astype(np.float16), device=main_device)
    assert_same(results, hr.linalg.eigh(a, basis=basis.astype(np.float16).astype(np.float32), device=main_device))
    assert_none(breaches(a, *results, phases=False))


@each_format
def test_a_basis_is_kept_only_where_it_meets_tol(main_device, dtype):
    for n, method in itertools.product(orders_on(main_device), METHODS):
        (near, basis), far = drifted(4, n, dtype), drifted(4, n, dtype, drift=0.2)[0]
        kept = np.array([True, False, False, True])
        a, options = np.where(kept[:, None, None], near, far), {"tol": 5e-3, "method": method, "device": main_device}
        w, v, report = hr.linalg.eigh(a, basis=basis, report=True, **options)
        rounding, keys = CONTRACT * max(n, 10) ** 0.5 * spacing(dtype), quotients(a, basis)
        assert list(report.method == BASIS_KEPT) == list(kept), (n, method)
        assert not report.sweeps[kept].any() and (report.status == FINE).all()
        np.testing.assert_allclose(report.residual[kept], off_diagonal(a, basis)[kept], rtol=0, atol=rounding)
        np.testing.assert_allclose(v[kept], in_order_of(keys, basis)[kept], rtol=0, atol=rounding)
        for values in (w, hr.linalg.eigvalsh(a, basis=basis, **options)):
            np.testing.assert_allclose(values[kept], np.sort(keys)[kept], rtol=0, atol=3 * rounding)
        assert off_diagonal(a, v).max() <= 5e-3 + rounding and orthogonality(v).max() <= CONTRACT, (n, method)


@two_formats
def test_no_sweeps_only_measure_the_basis(main_device, dtype):
    for n in orders_on(main_device):
        a, basis = drifted(2, n, dtype, drift=0.05)
        options = {"method": "jacobi", "max_sweeps": 0, "sort": None, "errors": "flag", "device": main_device}
        w, v, report = hr.linalg.eigh(a, basis=basis, report=True, **options)
        rounding = CONTRACT * max(n, 10) ** 0.5 * spacing(dtype)
        assert (report.status == NOT_CONVERGED).all() and not report.sweeps.any()
        np.testing.assert_allclose(report.residual, off_diagonal(a, basis), rtol=0, atol=rounding)
        np.testing.assert_allclose(w, quotients(a, basis), rtol=0, atol=3 * rounding)
        np.testing.assert_allclose(v, basis, rtol=0, atol=rounding)


@each_format
def test_any_unitary_start_meets_the_contract(device, dtype):
    found = []
    for n, method in itertools.product(orders_on(device), ("auto", "jacobi")):
        a, expected, names = mixed_batch(n, dtype)
        for basis in (unitary(1, n, dtype), np.linalg.eigh(wide(a)).eigenvectors):
            basis = np.broadcast_to(basis.astype(dtype), a.shape)
            results = hr.linalg.eigh(a, basis=basis, method=method, device=device)
            found += [f"{method} {line}" for line in breaches(a, *results, expected, names, phases=False)]
    assert_none(found)


def test_a_good_start_saves_sweeps(main_device, dtype):
    for n in orders_on(main_device)[1:]:
        (a, basis), options = drifted(3, n, dtype), {"method": "jacobi", "report": True, "device": main_device}
        assert (hr.linalg.eigh(a, basis=basis, **options)[2].sweeps < hr.linalg.eigh(a, **options)[2].sweeps).all(), n


@each_format
def test_columns_keep_their_places_and_phases(main_device, dtype):
    for n, method in itertools.product(orders_on(main_device), METHODS):
        (a, basis), options = drifted(3, n, dtype), {"method": method, "device": main_device}
        keys, (w, v) = quotients(a, basis), hr.linalg.eigh(a, basis=basis, sort=None, **options)
        np.testing.assert_array_equal(w.argsort(), keys.argsort())
        np.testing.assert_array_equal(hr.linalg.eigvalsh(a, basis=basis, sort=None, **options).argsort(), w.argsort())
        overlaps = diagonal(adjoint(wide(basis)) @ v)
        assert overlaps.real.min() > 0.9 and np.abs(overlaps.imag).max() <= CONTRACT * n * spacing(dtype), (n, method)

        w, v = np.sort(w), in_order_of(w, v)
        assert_none(breaches(a, w, v, phases=False))
        assert_same(hr.linalg.eigh(a, basis=basis, **options), (w, v), f"n={n} {method}")
        top = hr.linalg.eigh(a, basis=basis, sort="descending", subset_by_index=(1, n), **options)
        assert_same(top, (w[:, :0:-1], v[..., :0:-1]), f"n={n} {method}")


def test_a_basis_that_is_fed_back_does_not_drift(main_device):
    for n in (3, 20):
        a, basis = drifted(4, n, np.float32)
        for step in range(200):
            a = a + 1e-3 * gaussian(4, n, np.float32, seed=step)
            w, basis = hr.linalg.eigh(a, basis=basis, method="jacobi", device=main_device)
        assert_none(breaches(a, w, basis, phases=False))


@two_formats
def test_a_function_is_taken_in_a_kept_basis(main_device, dtype):
    a, basis = drifted(2, 20, dtype)
    x, report = hr.linalg.inverse_root(a, 2, basis=basis, tol=0.1, report=True, device=main_device)
    assert (report.method == BASIS_KEPT).all()
    assert distance(x, (basis * quotients(a, basis)[:, None] ** -0.5) @ adjoint(wide(basis))) <= 100 * spacing(dtype)
