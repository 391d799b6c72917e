"""Cholesky, LAUUM and triangular solves equal LAPACK's in every layout, under every budget, with any workers."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from triangles import FILLER, LAYOUTS, OPERATIONS, TOLERANCE, each_team, each_triangle, least_for, triangles

import headrace as hr
from oracle import Formula, relative_error, wide
from support import least_budget, normal


@pytest.mark.parametrize("tight", [False, True], ids=["roomy", "least-budget"])
def test_reference_triangles(device, dtype, data_dir, tight):
    case = np.load(data_dir / "kernel" / "triangular.npz")
    spd, G = case["spd"].astype(dtype), case["G"].astype(dtype)

    def run(function, A, **options):
        memory = least_budget(lambda memory: function(A, device=device, memory=memory)) if tight else None
        return function(A, device=device, memory=memory, **options)

    for result, expected in [
        (run(hr.linalg.cholesky, spd), case["chol_lower"]),
        (run(hr.linalg.cholesky, spd, upper=True), case["chol_lower"].T),
        (np.tril(run(hr.linalg.lauum, G)), np.tril(case["lauum_lower"])),
        (np.triu(run(hr.linalg.lauum, G, upper=True)), np.triu(case["lauum_upper"])),
    ]:
        assert relative_error(result, expected) <= TOLERANCE[dtype]
    with pytest.raises(np.linalg.LinAlgError, match=rf"order {int(case['not_spd_order'])}\b"):
        run(hr.linalg.cholesky, case["not_spd"].astype(dtype))


@each_team
def test_the_reference_preconditioner(main_device, data_dir, workers):
    case = np.load(data_dir / "kernel" / "fit.npz")
    m, v = int(case["m"]), wide(case["precond_in"])
    Kmm = Formula("gaussian", case["sigma"])(case["X"][:m], case["X"][:m])
    options = {"upper": True, "device": [main_device] * workers}
    T = hr.linalg.cholesky(Kmm + case["jitter"] * np.trace(Kmm) * np.eye(m), **options)
    A = hr.linalg.cholesky(hr.linalg.lauum(T, **options) / m + case["penalty"] * np.eye(m), **options)

    def solve(U, B, transpose=False):
        return hr.linalg.solve_triangular(U, B, transpose=transpose, **options)

    assert relative_error(solve(T, solve(A, v)), case["precond_out"]) <= 1e-8
    assert relative_error(solve(A, solve(T, v, True), True), case["precond_t_out"]) <= 1e-8


@each_team
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("tight", [False, True], ids=["roomy", "least-budget"])
def test_orders_that_do_not_divide_into_tiles(main_device, dtype, workers, order, tight):
    devices = [main_device] * workers
    for n, upper, operation in itertools.product((1, 2, 31, 32, 33, 65, 131), (False, True), OPERATIONS):
        case = triangles(n)
        A = np.asarray(case.operand(operation[0], dtype, upper), order=order)
        before, memory = A.tobytes(), least_for(case, operation, A, upper, devices) if tight else None
        case.check(operation, case.apply(operation, A, upper, device=devices, memory=memory), dtype, upper)
        assert A.tobytes() == before


@pytest.mark.parametrize("order", ["C", "F"])
def test_every_code_path(device, dtype, order):
    case = triangles(521)
    for operation in OPERATIONS:
        A = np.asarray(case.operand(operation[0], dtype, False), order=order)
        case.check(operation, case.apply(operation, A, False, device=device), dtype, False)


@each_team
def test_empty_operands(main_device, dtype, workers):
    A, devices = np.empty((0, 0), dtype), [main_device] * workers
    for function in (hr.linalg.cholesky, hr.linalg.lauum):
        result = function(A, device=devices)
        assert (result.shape, result.dtype) == ((0, 0), dtype)
        assert function(A, overwrite=True, device=devices) is A
    for shape in [(0,), (0, 3), (40, 0)]:
        result = hr.linalg.solve_triangular(np.eye(shape[0], dtype=dtype), np.empty(shape, dtype), device=devices)
        assert (result.shape, result.dtype) == (shape, dtype)


@each_team
@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: "{}-{}".format(*operation))
def test_from_the_least_budget_upwards(main_device, dtype, workers, operation):
    case, devices = triangles(419), [main_device] * workers
    for index, share in enumerate((0, 0.1, 0.3, 0.7, 2)):
        upper = index % 2 == 1
        A = case.operand(operation[0], dtype, upper)
        least = least_for(case, operation, A, upper, devices)
        budget = least + int(share * workers * A.nbytes)
        with hr.memory_usage() as usage:
            result = case.apply(operation, A, upper, device=devices, memory=budget)
        assert usage.peak <= budget
        case.check(operation, result, dtype, upper)
    with pytest.raises(MemoryError, match=f"at least {least} bytes"):
        case.apply(operation, A, upper, device=devices, memory=least - 1)


@pytest.mark.parametrize("company", [[], ["cpu"], ["cpu", "cpu"]], ids=["alone", "one-cpu", "two-cpus"])
@pytest.mark.parametrize("name", ["cholesky", "lauum"])
def test_several_bands_repeat_bit_for_bit(main_device, dtype, company, name):
    case, operation, devices, reports = triangles(1093), (name, False), [main_device, *company], []
    A = case.operand(name, dtype, False)
    budget = least_for(case, operation, A, False, devices) + len(devices) * A.nbytes // 8
    with hr.memory_usage() as usage, hr.config(progress=lambda *report: reports.append(report)):
        first = case.apply(operation, A, False, device=devices, memory=budget)
    assert 0 < usage.peak <= budget
    assert len(reports) > 1
    case.check(operation, first, dtype, False)
    assert case.apply(operation, A, False, device=devices, memory=budget).tobytes() == first.tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("workers", "tight"), [(1, False), (1, True), (3, False)], ids=["in-core", "bands", "three"])
def test_strided_matrices(main_device, dtype, layout, workers, tight):
    case, devices = triangles(101), [main_device] * workers
    for upper, operation in itertools.product((False, True), OPERATIONS):
        frame = np.full((2 * case.n, 2 * case.n), np.nan, dtype)
        A = LAYOUTS[layout](frame, case.n)
        A[...] = case.operand(operation[0], dtype, upper)
        options = {"device": devices, "memory": least_for(case, operation, A, upper, devices) if tight else None}
        before = frame.tobytes()
        case.check(operation, case.apply(operation, A, upper, **options), dtype, upper)
        assert frame.tobytes() == before
        if operation[0] == "solve_triangular":
            continue
        frame[np.isnan(frame)] = FILLER
        assert case.apply(operation, A, upper, overwrite=True, **options) is A
        case.check(operation, A, dtype, upper, FILLER)
        A[...] = FILLER
        assert (frame == FILLER).all()


@each_triangle
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("workers", [1, 2])
def test_memory_mapped_files(main_device, dtype, upper, order, workers, tmp_path):
    case, devices = triangles(263), [main_device] * workers
    for name in ("cholesky", "lauum", "solve_triangular"):
        operation, path = (name, True), tmp_path / f"{name}.npy"
        np.save(path, np.asarray(case.operand(name, dtype, upper), order=order))
        A = np.load(path, mmap_mode="r")
        options = {"device": devices, "memory": least_for(case, operation, A, upper, devices) + A.nbytes // 8}
        case.check(operation, case.apply(operation, A, upper, **options), dtype, upper)
        if name != "solve_triangular":
            case.apply(operation, np.load(path, mmap_mode="r+"), upper, overwrite=True, **options).flush()
            case.check(operation, np.load(path), dtype, upper)


@each_team
@pytest.mark.parametrize("tight", [False, True], ids=["roomy", "least-budget"])
def test_right_hand_sides_of_any_shape_and_layout(main_device, dtype, workers, tight):
    case, devices = triangles(101), [main_device] * workers
    A, frame = case.operand("solve_triangular", dtype, False), normal(13, 202, 140).astype(dtype)
    sides = [frame[:101, 0], frame[:101, :1], frame[::-2, 1:4:2], frame.T[:101, :37], frame[:101], frame[:1, :3]]
    for B, transpose in itertools.product(sides, (False, True)):
        B = np.broadcast_to(B, (101, *B.shape[1:]))
        memory = least_for(case, ("solve_triangular", transpose), A, False, devices) if tight else None
        with hr.memory_usage() as usage:
            X = hr.linalg.solve_triangular(A, B, transpose=transpose, device=devices, memory=memory)
        assert not tight or usage.peak <= memory
        expected = scipy.linalg.solve_triangular(case.lower, wide(B), lower=True, trans=int(transpose))
        assert relative_error(X, expected) <= TOLERANCE[dtype]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("reach", [-1, 1], ids=["tiny", "huge"])
def test_scaling_the_matrix_scales_the_result(main_device, dtype, workers, reach):
    case, devices = triangles(263), [main_device] * workers
    scale = dtype(2.0 ** (reach * (45 if dtype == np.float32 else 450)))
    for name, before, after in [("cholesky", scale**2, scale), ("lauum", scale, scale**2)]:
        result = case.apply((name, False), case.operand(name, dtype, False) * before, False, device=devices)
        case.check((name, False), result / after, dtype, False)
    operation = ("solve_triangular", False)
    result = case.apply(operation, case.operand(operation[0], dtype, False) * scale, False, device=devices)
    case.check(operation, result * scale, dtype, False)


@pytest.mark.parametrize("workers", [1, 2])
def test_rows_of_very_different_sizes_keep_their_own_precision(main_device, dtype, workers):
    case = triangles(419)
    scales = 2.0 ** np.random.default_rng(0).integers(-25, 26, (case.n, 1))
    A = (case.operand("cholesky", dtype, False) * scales * scales.T).astype(dtype)
    L = hr.linalg.cholesky(A, device=[main_device] * workers)
    case.check(("cholesky", True), (L / scales).astype(dtype), dtype, False)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_ill_conditioned_matrix_has_a_small_backward_error(main_device, dtype, workers):
    X = normal(1, 419, 2)
    A = (Formula("gaussian", 1.0)(X, X) + 2000 * np.finfo(dtype).eps * np.eye(419)).astype(dtype)
    L = hr.linalg.cholesky(A, device=[main_device] * workers)
    assert relative_error(wide(L) @ wide(L).T, A) <= TOLERANCE[dtype]
    solution = wide(hr.linalg.solve_triangular(L, A, device=[main_device] * workers))
    assert relative_error(wide(L) @ solution, A) <= TOLERANCE[dtype]


def test_the_result_has_the_precision_of_a(main_device, dtype):
    case = triangles(33)
    A = case.operand("solve_triangular", dtype, False)
    for other in (np.float32, np.float64):
        X = hr.linalg.solve_triangular(A, case.B.astype(other), device=main_device)
        case.check(("solve_triangular", False), X, dtype, False)
    L = hr.linalg.cholesky(np.array([[4, 2], [2, 10]]), device=main_device)
    assert relative_error(L, [[2, 0], [1, 3]]) <= TOLERANCE[np.float64]
    assert L.dtype == np.float64
