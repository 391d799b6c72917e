"""Bad arguments are refused by name, and a bad matrix gets a status and spoils no other."""

import itertools
import re

import numpy as np
import pytest
from spectra import (
    CONTRACT,
    FINE,
    METHODS,
    NOT_FINITE,
    OVERFLOW,
    arrays_of,
    assert_same,
    breaches,
    each_format,
    gaussian,
    is_complex,
    orders_on,
    orthogonality,
    positive,
    real_type,
    resident,
    spacing,
    two_formats,
)

import headrace as hr
from support import assert_none

A = np.tile(np.eye(3), (2, 1, 1))
CALLS = {
    "eigh": hr.linalg.eigh,
    "eigvalsh": hr.linalg.eigvalsh,
    "inverse_root": lambda a, p=2, **options: hr.linalg.inverse_root(a, p, **options),
    "matrix_function": lambda a, f="exp", **options: hr.linalg.matrix_function(a, f, **options),
    "inverse_root_backward": lambda a, p=2, **options: hr.linalg.inverse_root_backward(a, p, **with_ones(a, options)),
    "matrix_function_backward": lambda a, f="exp", **options: hr.linalg.matrix_function_backward(
        a, f, **with_ones(a, options)
    ),
}


def with_ones(a, options):
    return {"grad_x": np.ones(np.shape(a))} | options


def refusals(prefixes, **values):
    """The calls whose names start so, each argument, and each of its bad values."""
    names = [name for name in CALLS if name.startswith(prefixes)]
    return [pytest.param(names, argument, bad, id=argument) for argument, bad in values.items()]


@pytest.mark.parametrize(
    ("names", "argument", "values"),
    [
        *refusals(
            "",
            a=[1.0, np.ones(3), np.ones((2, 3)), np.ones((3, 3, 2)), np.ones((0, 2, 3)), None, np.full((2, 2), "x")],
            UPLO=["X", "", None, 1],
            method=["qr", None],
            tol=[-1e-3, np.nan, "small"],
            max_sweeps=[-1, 2.5, None],
            basis=[np.eye(3), np.ones((2, 3, 2)), np.ones((3, 3, 3)), 1j * A],
            errors=["ignore", None],
            report=["yes"],
        ),
        *refusals(
            "eig",
            sort=["up", True],
            subset_by_index=[(-1, 2), (1, 1), (2, 1), (0, 4), (0,), (0, 1, 2), 2, (0.5, 2), (0, 2**70)],
        ),
        *refusals(
            "inverse_root",
            p=[0, -2, np.nan, np.inf, "4", None],
            eps=[-1e-9, np.nan, np.inf],
            negative=["abs", None],
            rcond=[-0.1, np.nan],
        ),
        *refusals("matrix_function", f=["sin", np.nan, np.inf, None, np.sqrt]),
        *refusals(("inverse_root_backward", "matrix_function_backward"), grad_x=[None, np.eye(3), 1j * A]),
    ],
)
def test_a_bad_argument_is_named_before_any_work(names, argument, values):
    reports = []
    for name, value in itertools.product(names, values):
        with hr.config(progress=lambda *report: reports.append(report)), pytest.raises(ValueError) as caught:
            CALLS[name](**{"a": A, argument: value})
        assert re.search(rf"(^|: ){argument}\b", str(caught.value)), (name, value, caught.value)
    assert not reports


def test_the_direct_method_cannot_promise_a_tol_of_zero():
    for call in CALLS.values():
        with pytest.raises(ValueError, match="tol is 0"):
            call(A, tol=0, method="direct")


@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("w", [None, np.ones(3), np.ones((2, 2)), 1j * np.ones((2, 3))]),
        ("v", [None, np.ones(3), np.ones((2, 3, 2))]),
        ("grad_w", [np.ones(3), 1j * np.ones((2, 3))]),
        ("grad_v", [np.eye(3), 1j * A]),
        ("gap_tol", [-1, np.nan, "tiny"]),
    ],
)
def test_a_bad_argument_of_the_backward_pass_is_named(argument, values):
    for value in values:
        with pytest.raises(ValueError, match=rf"(^|: ){argument}\b"):
            hr.linalg.eigh_backward(**{"w": A[:, 0], "v": A, "grad_w": A[:, 0], "grad_v": A, argument: value})


def test_a_basis_on_another_device_is_refused(main_gpu):
    for a, basis in [(resident(A, main_gpu), A), (A, resident(A, main_gpu))]:
        with pytest.raises(ValueError, match="basis is on"):
            hr.linalg.eigh(a, basis=basis)


@two_formats
def test_empty_batches_and_matrices(main_device, dtype):
    for shape, method in itertools.product([(0, 3, 3), (2, 0, 70, 70), (0, 0), (4, 0, 0), (0, 0, 0)], METHODS):
        a, options = resident(np.ones(shape, dtype), main_device), {"method": method, "device": main_device}
        w, v, report = hr.linalg.eigh(a, basis=a, report=True, **options)
        assert_same((w, v), (np.ones(shape[:-1], real_type(dtype)), a))
        assert_same(report[:3], [np.zeros(shape[:-2], part) for part in (np.int32, np.int32, real_type(dtype))])
        assert_same(hr.linalg.eigvalsh(a, **options), w)
        assert_same(hr.linalg.inverse_root(a, 2, **options), a)
        assert_same(hr.linalg.matrix_function_backward(a, "log", a, **options), a)
        assert_same(hr.linalg.eigh_backward(w, v, w, v, device=main_device), a)


@each_format
def test_order_one(main_device, dtype):
    limits = np.finfo(dtype)
    w = np.array([[0], [-3], [0.1], [limits.max], [-limits.smallest_subnormal]], real_type(dtype))
    a = (w + (2j if is_complex(dtype) else 0))[..., None].astype(dtype)
    for method in METHODS:
        assert_same(hr.linalg.eigh(a, method=method, device=main_device), (w, np.ones_like(a)))


@each_format
def test_a_matrix_that_is_not_finite_spoils_no_other(device, dtype):
    for n, method in itertools.product((1, 2, *orders_on(device)), METHODS):
        clean, options = gaussian(9, n, dtype), {"method": method, "errors": "flag", "report": True, "device": device}
        a, is_bad = clean.copy(), np.isin(np.arange(9), [0, 2, 3, 5, 6, 8])
        a[0, 0, 0], a[2, -1, 0], a[3, -1, -1], a[5, n // 2, n // 3], a[6] = np.nan, np.inf, -np.inf, np.nan, np.nan
        a[8] = np.eye(n)
        a[8, -1, max(n - 2, 0)] = complex(0, np.nan) if is_complex(dtype) and n > 1 else np.nan
        for function in (hr.linalg.eigh, hr.linalg.eigvalsh):
            *results, report = function(a, **options)
            assert list(report.status) == list(is_bad * NOT_FINITE), (n, method)
            assert all(np.isnan(part[is_bad]).all() for part in results), (n, method)
            expected = function(clean[~is_bad], **options)
            assert_same([part[~is_bad] for part in (*results, *report)], expected, f"n={n} {method}")


@pytest.mark.parametrize("name", CALLS)
def test_every_call_flags_or_raises(main_device, name):
    for n, is_warm in itertools.product((2, 70), (False, True)):
        a = positive(3, n, np.float32)
        options = {"basis": np.linalg.eigh(a).eigenvectors if is_warm else None, "tol": 0.1, "device": main_device}
        expected = arrays_of(CALLS[name](a, **options))
        a[1, 0, 0] = np.nan
        *results, report = CALLS[name](a, errors="flag", report=True, **options)
        assert list(report.status) == [FINE, NOT_FINITE, FINE]
        assert all(np.isnan(part[1]).all() for part in results)
        assert_same([part[::2] for part in results], [part[::2] for part in expected])
        with pytest.raises(np.linalg.LinAlgError, match=rf"{name}: 1 of 3 .*NaN.*a\[1\]"):
            CALLS[name](a, **options)


def test_the_error_counts_the_bad_matrices_and_names_the_first(main_device):
    a = np.ones((3, 40000, 2, 2), np.float32)
    a[1, [7, 39999], 1, 0], a[2, 100:200, 0, 0], a[0, 5] = np.nan, np.inf, 3e38
    message = r"102 of 120000 .*a\[1, 7\], a\[1, 39999\], a\[2, 100\].*; 1 of 120000 .*range.*a\[0, 5\]"
    with pytest.raises(np.linalg.LinAlgError, match=message):
        hr.linalg.eigh(resident(a, main_device), device=main_device)


@pytest.mark.parametrize("place", [0, 33332, 33333, 66666, 66667, 100000])
def test_one_bad_matrix_is_found_in_any_threads_share(place):
    a = np.ones((100001, 2, 2), np.float32)
    a[place, 1, 0] = np.nan
    with hr.config(threads=3), pytest.raises(np.linalg.LinAlgError, match=rf"1 of 100001 .*a\[{place}\]"):
        hr.linalg.eigvalsh(a, device="cpu")


@each_format
def test_entries_at_the_ends_of_the_range(device, dtype):
    limits, found = np.finfo(dtype), []
    for n, method in itertools.product((2, *orders_on(device)), METHODS):
        x = gaussian(1, n, dtype)[0]
        x /= np.linalg.norm(x, 2)
        steps = np.round(50 * n * x)
        a = np.array([x * (limits.max / 1.01), x * limits.smallest_normal * 4, steps * limits.smallest_subnormal])
        w, v = hr.linalg.eigh(a, method=method, device=device)
        found += [f"{method} {line}" for line in breaches(a, w, v)]
        # Subnormal values are rounded, but their vectors are not.
        found += [f"{method} {line}" for line in breaches(steps, hr.linalg.eigvalsh(steps, device=device), v[2])]
    assert_none(found)


@two_formats
def test_an_eigenvalue_beyond_the_format_is_infinite(device, dtype):
    half = np.finfo(dtype).max / 2
    for n, method in itertools.product(orders_on(device), METHODS):
        a = np.ones((3, n, n), dtype) * np.array([half, 1, -half], real_type(dtype))[:, None, None]
        options = {"method": method, "errors": "flag", "report": True, "device": device}
        w, v, report = hr.linalg.eigh(a, **options)
        for values, outcome in [(w, report), hr.linalg.eigvalsh(a, **options)]:
            assert list(outcome.status) == [OVERFLOW, FINE, OVERFLOW], (n, method)
            assert (values[0, -1], values[2, 0]) == (np.inf, -np.inf)
            assert np.abs([values[0, :-1], values[2, 1:]]).max() / half <= CONTRACT * n**1.5 * spacing(dtype)
        assert orthogonality(v).max() <= CONTRACT
