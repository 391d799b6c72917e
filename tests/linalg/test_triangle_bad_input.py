"""A triangle that cannot be worked on is refused with its cause and place, by one worker or several."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from triangles import FILLER, each_team, each_triangle, least_for, triangles

import headrace as hr
from support import run_python

each_change = pytest.mark.parametrize("function", [hr.linalg.cholesky, hr.linalg.lauum])


@each_team
@each_triangle
@pytest.mark.parametrize("tight", [False, True], ids=["roomy", "least-budget"])
def test_the_first_failing_minor_is_named(main_device, dtype, workers, upper, tight):
    case, devices, operation = triangles(263), [main_device] * workers, ("cholesky", False)
    for minor in (1, 2, 32, 33, 64, 129, 256, 257, 263):
        A = case.operand("cholesky", dtype, upper, FILLER)
        # The entry stays positive after the first row, so only the factorisation can tell. The last row fails too.
        A[-1, -1] = -1
        A[minor - 1, minor - 1] = 0.9 * np.sum(case.factor[minor - 1, : minor - 1] ** 2)
        assert scipy.linalg.lapack.dpotrf(A, lower=not upper)[1] == minor
        memory, before = least_for(case, operation, A, upper, devices) if tight else None, A.copy()
        for overwrite in (False, True):
            np.testing.assert_array_equal(A, before)
            with pytest.raises(np.linalg.LinAlgError, match=rf"order {minor}\b"):
                case.apply(operation, A, upper, overwrite=overwrite, device=devices, memory=memory)
        assert ((A.T if upper else A)[~case.inside] == FILLER).all()


@each_team
def test_a_late_minor_of_a_large_matrix(main_device, dtype, workers):
    A = triangles(1093).operand("cholesky", dtype, False)
    A[1030, 1030] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"order 1031\b"):
        hr.linalg.cholesky(A, device=[main_device] * workers)


@each_team
def test_a_semidefinite_matrix_fails(main_device, dtype, workers):
    for A, minor in [(np.zeros((70, 70), dtype), 1), (np.ones((70, 70), dtype), 2)]:
        with pytest.raises(np.linalg.LinAlgError, match=rf"order {minor}\b"):
            hr.linalg.cholesky(A, device=[main_device] * workers)


@each_team
def test_a_factor_that_overflows_is_a_failing_minor(main_device, dtype, workers):
    A = np.eye(131, dtype=dtype)
    A[3, 3], A[100, 3] = 1e-10, np.finfo(dtype).max / 2
    with pytest.raises(np.linalg.LinAlgError, match=r"order 101\b"):
        hr.linalg.cholesky(A, device=[main_device] * workers)


@each_triangle
@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("name", ["cholesky", "lauum", "solve_triangular"])
def test_a_value_that_is_not_finite_is_named_before_anything_is_written(main_device, dtype, upper, workers, name):
    case, devices, operation = triangles(131), [main_device] * workers, (name, True)
    places = [((0, 0), np.nan), ((130, 0), np.inf), ((64, 63), -np.inf), ((97, 97), np.nan), ((130, 130), np.inf)]
    for (place, value), order, tight in itertools.product(places, "CF", (False, True)):
        A = np.asarray(case.operand(name, dtype, upper), order=order)
        i, j = place[::-1] if upper else place
        options = {} if name == "solve_triangular" else {"overwrite": True}
        memory = least_for(case, operation, A, upper, devices) if tight else None
        A[i, j] = value
        before = A.tobytes()
        with pytest.raises(ValueError, match=rf"A\[{i}, {j}\] is {'NaN' if np.isnan(value) else 'infinite'}"):
            case.apply(operation, A, upper, device=devices, memory=memory, **options)
        assert A.tobytes() == before


@each_change
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_first_of_several_bad_values_is_named(main_device, function, order):
    A = np.eye(131, order=order)
    A[[57, 57, 90], [40, 50, 2]] = np.nan
    with pytest.raises(ValueError, match=r"A\[57, 40\]"):
        function(A, device=main_device)


@each_team
def test_a_bad_right_hand_side_is_named(main_device, dtype, workers):
    B = np.ones((70, 5), dtype)
    B[57, 4] = np.nan
    for side, place in [(B, r"B\[57, 4\]"), (B[:, 4], r"B\[57\]")]:
        with pytest.raises(ValueError, match=place):
            hr.linalg.solve_triangular(np.eye(70, dtype=dtype), side, device=[main_device] * workers)


@each_team
@each_triangle
def test_a_singular_triangle_is_named(main_device, dtype, workers, upper):
    case = triangles(131)
    A = case.operand("solve_triangular", dtype, upper)
    A[97, 97], A[120, 120] = -0.0, 0.0
    with pytest.raises(np.linalg.LinAlgError, match=r"A\[97, 97\] is zero"):
        case.apply(("solve_triangular", False), A, upper, device=[main_device] * workers)


@each_team
def test_an_overflow_is_an_error(main_device, dtype, workers):
    devices, large = [main_device] * workers, np.finfo(dtype).max ** 0.75
    for row in (0, 40, 70, 130):
        A = np.eye(131, dtype=dtype)
        A[row, row] = large
        with pytest.raises(ValueError, match="overflows"):
            hr.linalg.lauum(A, device=devices)
    A[130, 130] = 1 / large
    for column in range(3):
        B = np.ones((131, 3), dtype)
        B[130, column] = large
        with pytest.raises(np.linalg.LinAlgError, match="overflows"):
            hr.linalg.solve_triangular(A, B, device=devices)


@pytest.mark.parametrize("shape", [(), (4,), (3, 4), (0, 3), (2, 3, 3)])
def test_a_must_be_square(main_device, shape):
    for function in (hr.linalg.cholesky, hr.linalg.lauum, lambda A, **o: hr.linalg.solve_triangular(A, [1.0] * 3, **o)):
        with pytest.raises(ValueError, match=r"\bA\b.*shape"):
            function(np.ones(shape), device=main_device)


@pytest.mark.parametrize("shape", [(), (4,), (2, 3), (0, 3), (3, 1, 1)])
def test_b_must_match(main_device, shape):
    with pytest.raises(ValueError, match=r"\bB\b"):
        hr.linalg.solve_triangular(np.eye(3), np.ones(shape), device=main_device)


@each_change
@pytest.mark.parametrize("kind", ["read-only", "list", "integers", "float16", "swapped", "broadcast", "overlapping"])
def test_overwrite_refuses_what_it_cannot_work_in(main_device, function, kind):
    frozen = 4 * np.eye(3)
    frozen.flags.writeable = False
    A = {
        "read-only": frozen,
        "list": frozen.tolist(),
        "integers": frozen.astype(np.int64),
        "float16": frozen.astype(np.float16),
        "swapped": frozen.astype(frozen.dtype.newbyteorder()),
        "broadcast": np.lib.stride_tricks.as_strided(np.array([4.0, 1, 1]), (3, 3), (0, 8)),
        "overlapping": np.lib.stride_tricks.as_strided(np.array([4.0, 1, 5, 1, 6]), (3, 3), (8, 8)),
    }[kind]
    before = np.array(A)
    with pytest.raises((TypeError, ValueError), match=r"\bA\b"):
        function(A, overwrite=True, device=main_device)
    np.testing.assert_array_equal(A, before)


@each_change
def test_complex_numbers_and_text_for_a_flag_are_refused(main_device, function):
    with pytest.raises((TypeError, ValueError), match=r"\bA\b"):
        function(np.eye(3, dtype=complex), device=main_device)
    with pytest.raises((TypeError, ValueError), match="upper"):
        function(np.eye(3), upper="L", device=main_device)


@each_change
@each_team
def test_too_small_a_budget_is_refused_before_anything_is_written(main_device, function, workers):
    A = triangles(131).spd.copy()
    with pytest.raises(MemoryError, match=r"at least \d+ bytes"):
        function(A, overwrite=True, device=[main_device] * workers, memory=1000)
    np.testing.assert_array_equal(A, triangles(131).spd)


def test_a_failure_at_any_stage_stops_every_worker(main_device):
    """The workers wait for each other's tiles, so one that leaves silently would hang the rest."""
    script = """
        import sys
        import numpy as np
        import headrace as hr

        spd, error = np.eye(400) + 0.5, KeyError("enough")

        def fail(stage, done, total):
            raise error

        for devices in ([sys.argv[1]] * 2, [sys.argv[1]] * 5, [sys.argv[1], "cpu", "cpu"]):
            for row in range(5, 400, 32):
                A = spd.copy()
                A[row, row] = 0
                try:
                    hr.linalg.cholesky(A, device=devices)
                except np.linalg.LinAlgError as failure:
                    assert f"order {row + 1} " in str(failure), failure
                else:
                    raise AssertionError(row)
            for function in (hr.linalg.cholesky, hr.linalg.lauum):
                try:
                    with hr.config(progress=fail):
                        function(spd, device=devices)
                except KeyError as failure:
                    print(failure is error)
            assert np.allclose(hr.linalg.cholesky(spd, device=devices), np.linalg.cholesky(spd), rtol=0, atol=1e-12)
    """
    assert run_python(script, main_device).split() == ["True"] * 6
