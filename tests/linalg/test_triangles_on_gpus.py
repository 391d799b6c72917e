"""Triangles that lie on the GPU, and orders that only a GPU factors in a test's time."""

import functools
import itertools

import numpy as np
import pytest
from triangles import FILLER, LAYOUTS, OPERATIONS, TOLERANCE, Triangles, least_for, triangles

import headrace as hr
from oracle import wide
from support import normal


def gpu_torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch has no GPU support")
    return torch


@pytest.fixture(params=["torch", "cupy"])
def library(request, main_gpu):
    """A function that copies an array to the GPU, and one that checks that it is there and copies it back."""
    module = gpu_torch() if request.param == "torch" else pytest.importorskip("cupy")

    def put(array):
        return module.tensor(array, device="cuda") if request.param == "torch" else module.asarray(array)

    def get(array):
        if request.param == "cupy":
            assert isinstance(array, module.ndarray)
            return array.get()
        assert array.is_cuda
        return array.cpu().numpy()

    return put, get


@pytest.mark.parametrize("layout", ["leading-dimension", "leading-dimension-F", "gapped"])
@pytest.mark.parametrize("company", [[], ["cuda"], ["cpu"]], ids=["alone", "twice", "with-cpu"])
def test_resident_triangles(main_gpu, dtype, library, layout, company):
    (put, get), case, devices = library, triangles(263), [main_gpu, *company]
    for upper, operation in itertools.product((False, True), OPERATIONS):
        name, flag = operation
        before = np.full((2 * case.n, 2 * case.n), FILLER, dtype)
        LAYOUTS[layout](before, case.n)[...] = case.operand(name, dtype, upper, FILLER)
        frame = put(before)
        A = LAYOUTS[layout](frame, case.n)
        if name == "solve_triangular":
            B = put(case.B.astype(dtype))
            result = hr.linalg.solve_triangular(A, B, upper=upper, transpose=flag, device=devices)
        else:
            result = case.apply(operation, A, upper, device=devices)
        case.check(operation, get(result), dtype, upper, FILLER)
        np.testing.assert_array_equal(get(frame), before)
        if name != "solve_triangular":
            assert case.apply(operation, A, upper, overwrite=True, device=devices) is A
            after = get(frame)
            case.check(operation, LAYOUTS[layout](after, case.n), dtype, upper, FILLER)
            LAYOUTS[layout](after, case.n)[...] = FILLER
            assert (after == FILLER).all()


@pytest.mark.parametrize("name", ["cholesky", "lauum"])
def test_a_resident_triangle_under_the_least_budget(main_gpu, dtype, library, name):
    (put, get), case, operation = library, triangles(1093), (name, False)
    A = put(case.operand(name, dtype, False))
    least = least_for(case, operation, A, False, main_gpu)
    with hr.memory_usage() as usage:
        case.apply(operation, A, False, overwrite=True, device=main_gpu, memory=least)
    assert usage.peak <= least
    case.check(operation, get(A), dtype, False)


def test_a_solution_lies_where_its_right_hand_side_does(main_gpu, dtype, library):
    (put, get), case, operation = library, triangles(263), ("solve_triangular", False)
    A, B = case.operand("solve_triangular", dtype, False), case.B.astype(dtype)
    case.check(operation, get(hr.linalg.solve_triangular(A, put(B))), dtype, False)
    X = hr.linalg.solve_triangular(put(A), B)
    assert isinstance(X, np.ndarray)
    case.check(operation, X, dtype, False)


def test_faults_in_a_resident_triangle_are_named(main_gpu, dtype, library):
    put, A = library[0], triangles(263).operand("cholesky", dtype, False)
    A[200, 200] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"order 201\b"):
        hr.linalg.cholesky(put(A))
    with pytest.raises(np.linalg.LinAlgError, match=r"A\[200, 200\] is zero"):
        hr.linalg.solve_triangular(put(A), put(np.ones(263, dtype)))
    A[157, 3] = np.inf
    with pytest.raises(ValueError, match=r"A\[157, 3\]"):
        hr.linalg.lauum(put(A))


@pytest.fixture(scope="module")
def large_triangles():
    """Built on first use, so that a machine without a GPU never pays for it, and dropped with the module."""
    return functools.cache(lambda: Triangles(5003))


@pytest.mark.parametrize(("workers", "upper"), [(1, False), (2, True)], ids=["alone-lower", "twice-upper"])
@pytest.mark.parametrize("name", ["cholesky", "lauum", "solve_triangular"])
def test_a_large_order_in_several_bands(main_gpu, dtype, large_triangles, workers, upper, name):
    case, operation, devices, reports = large_triangles(), (name, upper), [main_gpu] * workers, []
    A = case.operand(name, dtype, upper)
    budget = least_for(case, operation, A, upper, devices) + workers * A.nbytes // 8
    with hr.memory_usage() as usage, hr.config(progress=lambda *report: reports.append(report)):
        result = case.apply(operation, A, upper, device=devices, memory=budget)
    assert 0 < usage.peak <= budget
    assert len(reports) > 1 or name == "solve_triangular"
    case.check(operation, result, dtype, upper)


def rank_one_triangles(n):
    """I + u u', its factor L, and L' L, in closed form. Each (a, b, d) is diag(d) with a b' below the diagonal."""
    u = 2 * wide(normal(14, n)) / n**0.5
    after = 1 + np.cumsum(u**2)
    before, rest = after - u**2, after[-1] - after
    c, d = u / np.sqrt(before * after), np.sqrt(after / before)
    return (u, u, 1 + u**2), (u, c, d), (d * u + c * rest, c, d**2 + c**2 * rest)


def test_an_order_past_32_bits(main_gpu):
    torch, n, height = gpu_torch(), 46400, 1600

    def blocks(triangle):
        a, b, d = (torch.tensor(vector, device=main_gpu) for vector in triangle)
        for top in range(0, n, height):
            rows = slice(top, top + height)
            block = torch.outer(a[rows], b).tril_(top - 1)
            block.diagonal(top).copy_(d[rows])
            yield rows, block

    spd, factor, square = rank_one_triangles(n)
    A = np.empty((n, n), np.float32)
    for rows, block in blocks(spd):
        torch.from_numpy(A[rows]).copy_(block.float())
    for function, expected in [(hr.linalg.cholesky, factor), (hr.linalg.lauum, square)]:
        with hr.memory_usage() as usage:
            function(A, overwrite=True, device=main_gpu, memory="4GiB")
        assert usage.peak <= 4 * 2**30
        for rows, block in blocks(expected):
            error = (torch.from_numpy(A[rows]).to(main_gpu) - block).norm() / block.norm()
            assert error.item() <= TOLERANCE[np.float32], (function.__name__, rows)
