"""What ``tol`` and ``max_sweeps`` promise, and what the report says of each matrix."""

import warnings

import numpy as np
import pytest
import scipy.linalg
from spectra import (
    CONTRACT,
    DIRECT,
    FINE,
    JACOBI,
    NOT_CONVERGED,
    adjoint,
    assert_same,
    breaches,
    diagonal,
    each_format,
    gaussian,
    is_complex,
    off_diagonal,
    orders_on,
    orthogonality,
    positive,
    real_type,
    spacing,
    two_formats,
    wide,
)

import headrace as hr
from support import assert_none, must_converge

pytestmark = must_converge


def check_early_stop(a, w, v, report):
    """However far the iteration got, v is unitary, and w and the residual are those of V' A V."""
    rounding = CONTRACT * a.shape[-1] ** 0.5 * spacing(a.dtype)
    assert orthogonality(v).max() <= CONTRACT
    np.testing.assert_allclose(report.residual, off_diagonal(a, v), rtol=1e-3, atol=rounding)
    quotients = diagonal(adjoint(wide(v)) @ wide(a) @ wide(v)).real
    np.testing.assert_allclose(w, quotients, rtol=0, atol=4 * rounding * np.abs(quotients).max())
    assert (np.diff(w) >= 0).all() and (report.method == JACOBI).all()


@each_format
def test_tol_bounds_the_relative_residual(device, dtype):
    for n in orders_on(device):
        a, sweeps = gaussian(3, n, dtype) * np.array([1e-6, 1, 1e6], real_type(dtype))[:, None, None], []
        for tol in (0.2, 1e-3, None, 1e-30):
            w, v, report = hr.linalg.eigh(a, method="jacobi", tol=tol, report=True, device=device)
            check_early_stop(a, w, v, report)
            assert (report.status == FINE).all(), (n, tol)
            assert report.residual.max() <= max(tol or spacing(dtype), n**0.5 * spacing(dtype) / 2), (n, tol)
            sweeps.append(report.sweeps)
        assert (np.diff(sweeps, axis=0) >= 0).all() and (sweeps[0] < sweeps[2]).all(), (n, sweeps)
        assert np.max(sweeps) <= 15, (n, sweeps)


@two_formats
def test_max_sweeps_stops_each_matrix_with_a_status(device, dtype):
    for n in orders_on(device)[1:]:
        a, residuals = gaussian(3, n, dtype), []
        for limit in (0, 1, 2):
            options = {"method": "jacobi", "max_sweeps": limit, "errors": "flag", "report": True, "device": device}
            w, v, report = hr.linalg.eigh(a, **options)
            check_early_stop(a, w, v, report)
            assert (report.status == NOT_CONVERGED).all() and (report.sweeps == limit).all(), (n, limit)
            assert (hr.linalg.eigvalsh(a, **options)[1].status == NOT_CONVERGED).all(), (n, limit)
            residuals.append(report.residual)
        assert (np.diff(residuals, axis=0) < 0).all(), n


def test_each_matrix_stops_by_itself(device, dtype):
    for n in orders_on(device):
        steps = np.diag(np.arange(n))
        a = np.array([0 * steps, steps, steps + 1e-4 * gaussian(1, n, dtype)[0], gaussian(1, n, dtype)[0]], dtype)
        options = {"method": "jacobi", "report": True, "device": device}
        w, v, report = hr.linalg.eigh(a, **options)
        assert 0 == report.sweeps[0] == report.sweeps[1] < report.sweeps[2] < report.sweeps[3], (n, report.sweeps)
        assert not report.residual[:2].any()
        # Convergence in the last sweep allowed counts.
        assert_same(hr.linalg.eigh(a, max_sweeps=int(report.sweeps[3]), **options), (w, v, report), f"n={n}")
        short = hr.linalg.eigh(a, max_sweeps=int(report.sweeps[2]), errors="flag", **options)[2]
        assert list(short.status) == [FINE, FINE, FINE, NOT_CONVERGED], n


def test_unconverged_matrices_are_counted_in_one_warning(main_device):
    a = positive(5, 20, np.float64)
    a[1] = np.eye(20)
    for call in (hr.linalg.eigh, hr.linalg.eigvalsh, lambda a, **options: hr.linalg.inverse_root(a, 2, **options)):
        options = {"method": "jacobi", "max_sweeps": 1, "device": main_device}
        with pytest.warns(hr.ConvergenceWarning, match=r"4 matrices .*max_sweeps=1\b") as caught:
            results = call(a, **options)
        assert [warning.filename for warning in caught] == [__file__]
        with warnings.catch_warnings(action="error"):
            assert_same(call(a, errors="flag", **options), results)


def test_the_direct_method_reports_no_sweeps_and_ignores_their_limit(main_device, dtype):
    for n in orders_on(main_device):
        a = gaussian(2, n, dtype)
        w, v, report = hr.linalg.eigh(a, method="direct", tol=0.1, max_sweeps=0, report=True, device=main_device)
        assert_none(breaches(a, w, v))
        zeros = np.zeros(2, np.int32)
        assert_same(report, hr.linalg.EighReport(zeros + FINE, zeros, zeros.astype(dtype), zeros + DIRECT))


def test_the_automatic_choice_keeps_the_promise_of_tol(main_device, dtype):
    for n in orders_on(main_device):
        a = gaussian(2, n, dtype)
        _, v, report = hr.linalg.eigh(a, tol=1e-3, report=True, device=main_device)
        assert off_diagonal(a, v).max() <= 1e-3 + CONTRACT * n**0.5 * spacing(dtype)
        assert not report.sweeps[report.method == DIRECT].any()
        assert (hr.linalg.eigh(a, tol=0, report=True, device=main_device)[2].method == JACOBI).all()


def graded_values(a):
    """With small relative errors: the squared singular values of the Cholesky factor, by LAPACK's own Jacobi."""
    a, copies = wide(a), 2 if is_complex(a.dtype) else 1
    real = np.block([[a.real, -a.imag], [a.imag, a.real]]) if copies == 2 else a
    values, _, _, work, _, info = scipy.linalg.lapack.dgejsv(np.linalg.cholesky(real).T, joba=0, jobu=3, jobv=3)
    assert info == 0
    return np.sort(values * (work[0] / work[1]))[::copies] ** 2


@each_format
def test_graded_matrices_keep_their_small_eigenvalues(device, dtype):
    decades = 6 if real_type(dtype) == np.float32 else 15
    for n in orders_on(device)[:6]:
        scales = np.logspace(0, -decades, n)
        scales = np.array([scales, scales[::-1], np.random.default_rng(n).permutation(scales)])
        a = (wide(positive(3, n, dtype)) * (scales[:, :, None] * scales[:, None, :])).astype(dtype)
        w, v = hr.linalg.eigh(a, tol=0, device=device)
        np.testing.assert_allclose(w, [graded_values(one) for one in a], rtol=50 * spacing(dtype), err_msg=f"n={n}")
        assert_none(breaches(a, w, v))
