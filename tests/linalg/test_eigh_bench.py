"""The logic of the eigendecomposition's benchmark, on shapes small enough to take no time."""

import json

import numpy as np
import pytest

import headrace as hr
from headrace import _processor
from headrace.bench import _eigh_cusolver, _eigh_data
from headrace.bench import eigh as bench
from headrace.cli import main

ROWS = {"50x3": 2, "3x70": 2, "jacobi": 1, "mixed": 2, "boundaries": 4, "neighbors": 4}
CONTRACT = 10
PEER_LIMIT = 200  # Far below a wrong layout's ratios, and above those of cuSOLVER's Jacobi.


@pytest.fixture(autouse=True)
def small_shapes(monkeypatch):
    monkeypatch.setattr(_processor, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(bench, "_HEADLINE", (6, 40))
    monkeypatch.setattr(bench, "_NEIGHBORS", ((5, 40), (6, 37)))
    monkeypatch.setattr(bench, "_BOUNDARIES", ((8, 16), (4, 32)))
    monkeypatch.setattr(bench, "_CPU_SHARES", ((20, 3), (1, 70)))


@pytest.mark.filterwarnings("error:bench.eigh")
@pytest.mark.parametrize("case", ROWS)
def test_cases(case, main_device):
    if main_device != "cpu":
        pytest.importorskip("torch")
    rows = list(bench.run([case], device=main_device, repeats=2))
    assert len({row.operation for row in rows}) == len(rows) == ROWS[case]
    peer = "numpy" if main_device == "cpu" else "cuSOLVER"
    for row in rows:
        assert row.case == case
        assert (row.floor_seconds is None) == (case == "jacobi")
        assert row.operation.endswith("host data" if main_device == "cpu" else "device data")
        assert row.baseline.startswith("headrace" if case in ("mixed", "boundaries", "neighbors") else peer)
        assert min(row.seconds, row.baseline_seconds) > 0
        assert 0 < row.error <= CONTRACT and 0 < row.orthogonality <= CONTRACT
        assert row.baseline_error < PEER_LIMIT and row.baseline_orthogonality < PEER_LIMIT


@pytest.mark.parametrize("routine", [_eigh_cusolver.XSYEV, _eigh_cusolver.SYEVJ])
def test_cusolver_in_chunks(routine, main_gpu, dtype, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(_eigh_cusolver, "_SYEVJ_SMALL_BATCH", 3000)
    monkeypatch.setattr(_eigh_cusolver, "_LARGEST_WORKSPACE", 1 << 30)
    processor, name = _processor.choose_processor(main_gpu), np.dtype(dtype).name
    a = _eigh_data.gaussian(processor, 10_001, 3, name)
    with _eigh_cusolver.solver_for(processor, a) as solver:
        _, w, v, failed = solver.time(routine, 2)
    assert failed == 0
    assert max(_eigh_data.ratios(processor, a, w, v, name)) < PEER_LIMIT


def test_the_cpu_runs_its_own_cases_by_default():
    with hr.config(threads=2):
        rows = list(bench.run(device="cpu", repeats=1))
    assert [row.case for row in rows] == ["cpu", "cpu", "cpu-threads", "cpu-threads"]
    assert all("float64" in row.operation and row.error <= CONTRACT for row in rows)
    assert (rows[0].baseline.partition(",")[0], rows[-1].baseline) == ("numpy.linalg.eigh", "headrace, 1 thread")
    assert ("for each further core" in rows[-1].note) == (hr.info().threads > 1)


def test_without_baselines():
    rows = list(bench.run([*ROWS, "cpu", "cpu-threads"], device="cpu", repeats=1, baseline=False))
    assert {(row.baseline, row.baseline_seconds, row.baseline_orthogonality) for row in rows} == {(None, None, None)}


def test_the_ratios_see_the_last_matrix_of_a_sampled_batch(monkeypatch):
    monkeypatch.setattr(_eigh_data, "_SAMPLE_MATRICES", 7)
    a, w, v = np.tile(np.eye(2), (101, 1, 1)), np.ones((101, 2)), np.tile(np.eye(2), (101, 1, 1))
    w[-1, 0], v[-1, 1, 1] = 6, 2
    assert _eigh_data.ratios(_processor.Processor(), a, w, v, "float32") == (5 * 2**22, 3 * 2**22)


def test_the_mixed_batch_has_three_kinds_of_spectra():
    a = _eigh_data.mixed(_processor.Processor(), 3, 32, "float64")
    assert np.array_equal(a, a.swapaxes(1, 2))
    sizes = np.abs(np.linalg.eigvalsh(a))
    assert sizes.max(1) == pytest.approx(1)
    assert (sizes > 2.0**-26).sum(1).tolist() == [1, 16, 4]


def test_the_command(capfd):
    line = ["bench", "eigh", "--shapes", "4x5", "--repeats", "1", "--device", "cpu"]
    assert main(line) == 0
    assert "residual / orthogonality  numpy.linalg.eigh" in capfd.readouterr().out
    assert main([*line, "--json"]) == 0
    rows = list(map(json.loads, capfd.readouterr().out.splitlines()))
    assert [(row["case"], row["ratio"] > 0, row["orthogonality"] > 0) for row in rows] == [("4x5", True, True)] * 2


@pytest.mark.parametrize("name", ["nope", "0x3", "3x", "2x3x4"])
def test_an_unknown_case_is_refused_at_once(name):
    with pytest.raises(ValueError, match=f'no case "{name}".*jacobi.*64x512'):
        bench.run(["4x5", name])
