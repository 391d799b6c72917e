"""The benchmark's logic, on shapes small enough to take no time."""

import dataclasses

import numpy as np
import pytest

import headrace as hr
from headrace import _processor
from headrace.bench import _kernel_data, _kernel_sparse, _linalg_matrix, linalg
from headrace.bench import kernel as bench
from headrace.bench._kernel_oracle import exact_dmmv
from oracle import Formula, relative_error
from support import normal

# Rows that each case gives, and whether they have baselines.
CASES = {
    **dict.fromkeys(["higgs", "taxi", "msd", "timit", "higgs64", "wide", "streamed", "cpu", "cpu-fit"], (1, True)),
    **dict.fromkeys(["csr", "cpu-csr"], (1, True)),
    "huge-fit": (1, False),
    "higgs-fit": (2, False),
    "kernels": (3, True),
    "neighbors": (5, True),
    "rows": (2, True),
}


@pytest.fixture
def small_shapes(monkeypatch):
    monkeypatch.setattr(_kernel_data, "TEST_ROWS", 500)
    monkeypatch.setattr(_processor, "SETTLE_SECONDS", 0)
    for name, shape in _kernel_data.SHAPES.items():
        monkeypatch.setitem(_kernel_data.SHAPES, name, dataclasses.replace(shape, n=1500, m=100, penalty=1e-4))


def check(case, device):
    rows = list(bench.run([case], device=device, memory=None, repeats=1, baseline=True))
    count, compared = CASES[case]
    assert len({row.operation for row in rows}) == len(rows) == count
    for row in rows:
        assert (row.case, row.baseline is not None) == (case, compared)
        assert row.hardware
        assert row.seconds > 0
        # Predicting zero would have a test MSE of 0.55.
        bound = {"relative": 1e-12 if case == "higgs64" else 1e-5, "test MSE": 0.3}[row.error_kind]
        assert row.error < bound
        if compared:
            assert row.baseline_seconds > 0
            assert row.baseline_error < bound
    return rows


@pytest.mark.usefixtures("small_shapes")
@pytest.mark.parametrize("case", [case for case in CASES if case not in ("streamed", "cpu-fit")])
def test_cases_on_the_host(case):
    assert all(row.operation.endswith("host data") for row in check(case, "cpu"))


@pytest.mark.usefixtures("small_shapes")
def test_scikit_learn_is_given_the_same_problem():
    pytest.importorskip("sklearn")
    (row,) = check("cpu-fit", "cpu")
    assert row.error == pytest.approx(row.baseline_error, rel=0.01)


@pytest.mark.usefixtures("small_shapes")
@pytest.mark.parametrize("case", ["higgs64", "timit", "higgs-fit", "streamed", "kernels", "csr", "huge-fit"])
def test_cases_on_a_gpu(main_gpu, case):
    pytest.importorskip("torch")
    assert all(row.operation.endswith("host data") == (case == "streamed") for row in check(case, main_gpu))


@pytest.mark.usefixtures("small_shapes")
def test_the_default_cases_without_baselines():
    rows = list(bench.run(None, device="cpu", memory="1GB", repeats=1, baseline=False))
    assert {row.case for row in rows} == {"cpu", "cpu-fit", "cpu-csr", "kernels", "neighbors", "rows"}
    assert {(row.baseline, row.baseline_seconds, row.baseline_error) for row in rows} == {(None, None, None)}


@pytest.mark.usefixtures("small_shapes")
@pytest.mark.parametrize("case", ["cpu", "cpu-fit", "cpu-csr", "huge-fit"])
def test_the_budget_reaches_the_calls(case):
    with pytest.raises(MemoryError):
        list(bench.run([case], device="cpu", memory="1KB", baseline=False))


@pytest.mark.parametrize(
    ("label", "name"),
    [("gaussian",) * 2, ("laplacian",) * 2, ("matern 1.5", "matern32"), ("matern 2.5", "matern52")],
)
def test_the_fast_oracle_agrees_with_direct_differences(label, name):
    X, Z, v = normal(1, 2500, 28), normal(2, 500, 28), normal(3, 500, 2)
    K = Formula(name, 5.0)(X, Z)
    assert relative_error(exact_dmmv(_processor.Processor(), label, 5.0, X, Z, v), K.T @ (K @ v)) <= 1e-13


def test_the_data_is_the_same_on_every_run():
    shape = dataclasses.replace(_kernel_data.SHAPES["higgs"], n=100, m=10)
    problem = _kernel_data.make_problem(shape, _processor.Processor())
    np.testing.assert_array_equal(problem.x, np.random.default_rng(0).standard_normal((100, 28), dtype=np.float32))
    assert (problem.y.dtype, problem.y.shape, problem.x_test.shape) == (np.float32, (100, 1), (10_000, 28))


def test_bad_arguments_are_refused_at_the_call():
    with pytest.raises(ValueError, match=r"mnist.*higgs.*cpu-fit"):
        bench.run(["cpu", "mnist"])
    with pytest.raises(ValueError, match="repeats"):
        bench.run(["cpu"], repeats=0)
    with pytest.raises(ValueError, match="streamed"):
        bench.run(["streamed"], device="cpu")
    with pytest.raises(ValueError, match="device"):
        bench.run(["higgs"], device="tpu")
    with pytest.raises(RuntimeError, match="cuda:63"):
        bench.run(["higgs"], device="cuda:63")


def test_a_gpu_without_an_array_library_is_a_clear_error(main_gpu, monkeypatch):
    monkeypatch.setattr(_processor, "installed", lambda name: None)
    with pytest.raises(RuntimeError, match="torch or CuPy"):
        bench.run(["higgs"], device=main_gpu)


def test_the_sparse_oracle_agrees_with_direct_differences(monkeypatch):
    monkeypatch.setattr(_kernel_sparse, "CPU_BLOCK_ENTRIES", 1000)
    problem = _kernel_sparse.make_sparse_problem(_kernel_data.Shape(90, 40, 2000, t=2, sigma=1.5))
    K = Formula("gaussian", 1.5)(problem.x.toarray(), problem.centers.toarray())
    exact = _kernel_sparse.exact_sparse_dmmv(problem, _processor.Processor())
    assert relative_error(exact, K.T @ (K @ problem.v)) <= 1e-13


@pytest.fixture
def small_orders(monkeypatch):
    monkeypatch.setattr(_processor, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(_linalg_matrix, "BLOCK_ROWS", 128)
    for name, case in linalg._CASES.items():
        monkeypatch.setitem(linalg._CASES, name, dataclasses.replace(case, order=701))


def check_triangles(case, device, repeats):
    rows = list(linalg.run([case], device=device, repeats=repeats))
    assert [row.operation.split(",")[0] for row in rows] == ["Cholesky", "LAUUM"]
    bound = 1e-5 if case == "float32" else 1e-13
    for row in rows:
        assert row.note == f"{701**3 / 3e12 / row.seconds:.3g} TFLOP/s" and row.floor_seconds > 0
        assert 0 < row.error < bound
    assert 0 < rows[0].baseline_error < bound
    return rows


@pytest.mark.usefixtures("small_orders")
@pytest.mark.parametrize(
    ("case", "device", "repeats"), [("float32", "cpu", 1), ("float64", "cpu,cpu", 2), ("cpu", "auto", 3)]
)
def test_triangles_on_the_host(case, device, repeats):
    assert check_triangles(case, device, repeats)[1].baseline_error < (1e-5 if case == "float32" else 1e-13)


@pytest.mark.usefixtures("small_orders")
@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize("case", ["float32", "float64"])
def test_triangles_on_a_gpu(main_gpu, monkeypatch, library, case):
    module = pytest.importorskip(library)
    monkeypatch.setattr(_processor, "installed", {library: module}.get)
    assert all("cuSOLVER" in row.baseline for row in check_triangles(case, main_gpu, 2))


@pytest.mark.usefixtures("small_orders")
@pytest.mark.parametrize("routine", ["cholesky", "lauum"])
def test_one_wrong_entry_shows_in_the_error(monkeypatch, routine):
    right, orders = getattr(hr.linalg, routine), []

    def wrong(A, **options):
        orders.append(len(A))
        right(A, **options)[-1, 3] += 1e-3

    monkeypatch.setattr(hr.linalg, routine, wrong)
    rows = list(linalg.run(["cpu"], repeats=1, baseline=False))
    assert [row.error > 1e-8 for row in rows] == [routine == "cholesky", routine == "lauum"]
    assert orders == [87, 701]


@pytest.mark.usefixtures("small_orders")
def test_neighboring_orders(main_device, monkeypatch):
    if main_device != "cpu":
        pytest.importorskip("torch")
    for kind, (case, _) in linalg._NEIGHBORS.items():
        monkeypatch.setitem(linalg._NEIGHBORS, kind, (dataclasses.replace(case, order=300), (299, 600)))
    rows = list(linalg.run(["neighbors"], device=main_device, repeats=1))
    assert [row.operation.split()[2] for row in rows] == ["299", "299", "600", "600"]
    assert all(row.error < 1e-5 for row in rows)
    assert rows[2].baseline_seconds / rows[0].baseline_seconds == pytest.approx((600 / 299) ** 3)
