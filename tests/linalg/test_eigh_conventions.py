"""What is read, in which layouts and types, and how the results are ordered and signed."""

import itertools

import numpy as np
import pytest
from spectra import (
    CONTRACT,
    FORMATS,
    METHODS,
    assert_same,
    breaches,
    diagonal_matrices,
    each_format,
    each_method,
    gaussian,
    has_the_phase_rule,
    is_complex,
    mixed_batch,
    noise,
    orders_on,
    orthogonality,
    positive,
    real_type,
    spacing,
    torch_for,
    two_formats,
    value_error,
    wide,
)

import headrace as hr
from support import assert_none


@each_format
def test_only_one_triangle_and_the_real_diagonal_are_read(device, dtype):
    for n, method, UPLO in itertools.product(orders_on(device), METHODS, "LU"):
        a, options = gaussian(3, n, dtype), {"method": method, "device": device}
        expected = hr.linalg.eigh(a, UPLO, **options)
        assert_none(breaches(a, *expected))
        junk = np.array([np.nan, -np.inf, np.finfo(dtype).max], real_type(dtype))[:, None]
        spoiled = np.where(np.tri(n, dtype=bool) if UPLO == "L" else np.tri(n, dtype=bool).T, a, junk[..., None])
        if is_complex(dtype):
            spoiled.imag[:, range(n), range(n)] = junk
        assert_same(hr.linalg.eigh(spoiled, UPLO, **options), expected, f"n={n} {method} {UPLO}")


@two_formats
def test_every_call_reads_the_triangle_that_it_is_told_to(main_device, dtype):
    a, g = positive(2, 9, dtype), noise(1, (2, 9, 9), dtype)
    upper, basis = np.where(np.tri(9, k=-1), np.nan, a), np.linalg.eigh(a).eigenvectors
    for call in [
        lambda a, **options: hr.linalg.eigvalsh(a, **options),
        lambda a, **options: hr.linalg.eigh(a, basis=basis, **options)[1],
        lambda a, **options: hr.linalg.inverse_root(a, 4, **options),
        lambda a, **options: hr.linalg.matrix_function(a, "log", **options),
        lambda a, **options: hr.linalg.inverse_root_backward(a, 4, g, **options),
        lambda a, **options: hr.linalg.matrix_function_backward(a, "log", g, **options),
    ]:
        found, expected = call(upper, UPLO="U", device=main_device), call(a, device=main_device)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1000 * spacing(dtype))


@each_method
def test_the_first_of_equal_entries_is_the_positive_one(device, dtype, method):
    v = hr.linalg.eigh(np.array([[[0, 1], [1, 0]], [[0, -1], [-1, 0]]], dtype), method=method, device=device)[1]
    np.testing.assert_allclose(np.abs(v), 0.5**0.5, rtol=4 * spacing(dtype))
    assert has_the_phase_rule(v).all()


@each_format
def test_diagonal_input_is_returned_exactly(device, dtype):
    for n, method in itertools.product((1, 2, *orders_on(device)), METHODS):
        spread = noise(1, (n,), real_type(dtype)) * np.logspace(-15, 15, n)
        entries = np.array([np.zeros(n), np.ones(n), np.arange(n) % 3 - 0.1, spread], real_type(dtype))
        a, options = diagonal_matrices(entries).astype(dtype), {"method": method, "device": device}
        w, v = hr.linalg.eigh(a, **options)
        assert_same([w, hr.linalg.eigvalsh(a, **options)], [np.sort(entries)] * 2, f"n={n} {method}")
        assert np.isin(v, [0, 1]).all() and (v.sum(1) == 1).all() and (v.sum(2) == 1).all(), (n, method)
        assert_same(np.take_along_axis(entries, v.real.argmax(1), 1), w, f"n={n} {method}")


@two_formats
def test_a_power_of_two_changes_only_the_exponents(device, dtype):
    for n, method in itertools.product(orders_on(device), METHODS):
        factors = 2.0 ** np.array([0, np.finfo(dtype).maxexp - 12, np.finfo(dtype).minexp + 40])
        factors = factors.astype(real_type(dtype))[:, None]
        w, v = hr.linalg.eigh(gaussian(1, n, dtype) * factors[..., None], method=method, device=device)
        assert_same((w, v), (w[0] * factors, v[[0, 0, 0]]), f"n={n} {method}")


# Each takes a view of (2, 3, n, n) from an array of (4, 6, 2 n, 2 n).
LAYOUTS = {
    "padded": lambda frame, n: frame[:2, :3, :n, :n],
    "gapped": lambda frame, n: frame[1::2, ::2, 1::2, ::2],
    "transposed": lambda frame, n: frame[:1, :, :n, 1 : n + 1].reshape(2, 3, n, n).swapaxes(2, 3),
    "off alignment": lambda frame, n: frame.reshape(-1)[1 : 6 * n * n + 1].reshape(2, 3, n, n),
    "batch axes exchanged": lambda frame, n: frame[:3, :2, :n, :n].swapaxes(0, 1),
    "batch axes last": lambda frame, n: (
        frame.reshape(-1)[: 6 * n * n].reshape(n, n, 2, 3).swapaxes(0, 2).swapaxes(1, 3)
    ),
    "one matrix broadcast": lambda frame, n: broadcast(frame[0, 0, :n, :n], n),
    "one axis broadcast": lambda frame, n: broadcast(frame[:2, :1, :n, :n], n),
    "rows broadcast": lambda frame, n: broadcast(frame[:2, :3, :1, :n], n),
    "reversed": lambda frame, n: frame[::-2, ::-2, ::-2, ::-2],
    "reversed batch": lambda frame, n: frame.reshape(-1)[: 6 * n * n].reshape(2, 3, n, n)[::-1, ::-1],
}


def broadcast(part, n):
    return part.expand(2, 3, n, n) if hasattr(part, "expand") else np.broadcast_to(part, (2, 3, n, n))


def check_layouts(put, layouts, dtype, device):
    for n in orders_on(device):
        before = noise(1, (4, 6, 2 * n, 2 * n), dtype)
        frame = put(before)
        for k, name in enumerate(layouts):
            view, packed = LAYOUTS[name](frame, n), LAYOUTS[name](before, n).copy()
            options = {"UPLO": "LU"[(k + n) % 2], "device": device}
            assert_same(hr.linalg.eigh(view, **options), hr.linalg.eigh(packed, **options), f"n={n} {name}")
            if n == 13:
                for call in (
                    lambda a: hr.linalg.eigh(a, method="jacobi", basis=a, device=device),
                    lambda a: hr.linalg.matrix_function_backward(a, 2, a, device=device),
                    lambda a: hr.linalg.eigh_backward(a[..., 0].real, a, a[..., 1, :].real, a, device=device),
                ):
                    assert_same(call(view), call(packed), name)
        assert_same(frame, before)


@two_formats
def test_any_strides_give_the_same_bits_and_the_input_is_unchanged(main_device, dtype):
    check_layouts(np.copy, LAYOUTS, dtype, main_device)


@two_formats
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_any_strides_on_the_device(main_gpu, dtype, library):
    if library == "cupy":
        check_layouts(pytest.importorskip("cupy").asarray, LAYOUTS, dtype, main_gpu)
    else:
        torch, layouts = torch_for(main_gpu), [name for name in LAYOUTS if "reversed" not in name]
        check_layouts(lambda a: torch.tensor(a, device=main_gpu), layouts, dtype, main_gpu)


def test_any_number_of_batch_axes(main_device):
    for shape in [(), (1,), (2, 1, 3), (1, 2, 1, 2, 1, 2)]:
        a = gaussian(int(np.prod(shape)), 5, np.float64).reshape(*shape, 5, 5)
        w, v, report = hr.linalg.eigh(a, report=True, device=main_device)
        assert_none(breaches(a, w, v))
        assert [part.shape for part in report] == [shape] * 4


def test_other_types_are_converted(main_device):
    a = np.round(3 * np.abs(gaussian(2, 6, np.float64)))
    for given, taken in [(t, np.float64) for t in (bool, np.uint8, np.int32, np.int64, ">f8")] + [(np.float16, "f4")]:
        expected = hr.linalg.eigh(a.astype(given).astype(taken), device=main_device)
        assert_same(hr.linalg.eigh(a.astype(given), device=main_device), expected, given)
    for numbers in (a, a[0], a[0] + 1j * a[1]):
        assert_same(hr.linalg.eigh(numbers.tolist(), device=main_device), hr.linalg.eigh(numbers, device=main_device))


@two_formats
@each_method
def test_sorting(device, dtype, method):
    for n in orders_on(device):
        a, options = gaussian(3, n, dtype), {"method": method, "device": device}
        w, v = hr.linalg.eigh(a, **options)
        assert_same(hr.linalg.eigh(a, sort="descending", **options), (w[:, ::-1], v[..., ::-1]), f"n={n}")
        assert_same(hr.linalg.eigvalsh(a, sort="descending", **options), hr.linalg.eigvalsh(a, **options)[:, ::-1])
        w, v = hr.linalg.eigh(a, sort=None, **options)
        order = w.argsort()
        assert_none(breaches(a, np.sort(w), np.take_along_axis(v, order[:, None], 2)))
        assert_none(breaches(a, np.sort(hr.linalg.eigvalsh(a, sort=None, **options))))


@pytest.mark.parametrize(("dtype", "method"), [*((dtype, "direct") for dtype in FORMATS), (np.float32, "jacobi")])
def test_subsets(device, dtype, method):
    """Among the matrices are some whose equal eigenvalues the subset cuts through."""
    for n in orders_on(device):
        a, expected, _ = mixed_batch(n, dtype)
        for (lo, hi), step in [((0, 1), 1), ((n - 1, n), 1), ((1, n // 2 + 2), 1), ((n // 3, n - 1), -1), ((0, n), -1)]:
            sort = "ascending" if step == 1 else "descending"
            options = {"subset_by_index": (lo, hi), "sort": sort, "method": method, "device": device}
            w, v = hr.linalg.eigh(a, **options)
            assert (w.shape, v.shape) == ((len(a), hi - lo), (len(a), n, hi - lo))
            for values in (w, hr.linalg.eigvalsh(a, **options)):
                assert value_error(values[:, ::step], expected, slice(lo, hi)).max() <= CONTRACT, (n, lo, hi)
            misfit = np.abs(wide(a) @ wide(v) - wide(v) * w[:, None]).sum(1).max(1)
            assert (misfit <= CONTRACT * n * spacing(dtype) * np.abs(wide(a)).sum(1).max(1)).all(), (n, lo, hi)
            assert orthogonality(v).max() <= CONTRACT, (n, lo, hi)
            assert has_the_phase_rule(v).all(), (n, lo, hi)
