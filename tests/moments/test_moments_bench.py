"""The logic of the moments benchmark, on batches small enough to take no time."""

import json

import pytest

import headrace as hr
from headrace import _processor
from headrace.bench import _moments_balance_cases as balance_cases
from headrace.bench import _moments_flow_cases as flow_cases
from headrace.bench import _moments_inversion_cases as inversion_cases
from headrace.bench import _moments_trial
from headrace.bench import moments as bench
from headrace.cli import main


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(_processor, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(_moments_trial, "_jax_on_gpu", lambda: None)  # It takes seconds to start and to compile.
    for module, sizes in {
        inversion_cases: {"CELLS": 5000, "BLOCK": 101, "QMOM_BASELINE_CELLS": 300},
        flow_cases: {"CELLS": (200, 400), "STEPS": 5, "PERIOD": 20, "_CPU_SHARE": 1},
        balance_cases: {"SYSTEMS": 300, "END": 0.3},
    }.items():
        for name, size in sizes.items():
            monkeypatch.setattr(module, name, size)


def test_every_case(main_device):
    if main_device != "cpu":
        pytest.importorskip("torch")
    counts = {"inversion": 15, "sizes": 3, "flow": 7, "host": 2 if main_device == "cpu" else 8, "qmom": 2, "ode": 2}
    counts["neighbors"] = 3
    rows = list(bench.run(list(counts), device=main_device, repeats=1))
    assert [row.case for row in rows] == [case for case, count in counts.items() for _ in range(count)]
    assert {row.case for row in rows if row.baseline} == set(counts)
    for row in rows:
        limit = 1e-3 if "float32" in row.operation else 1e-4 if "RK23" in row.operation else 1e-8
        assert row.seconds > 0 and row.error < limit, row
        assert row.baseline is None or row.baseline_seconds > 0, row
        assert (row.floor_seconds is None) == (row.case in ("sizes", "ode")), row
        assert row.baseline_error is None or row.baseline_error < limit, row


def test_the_cpu_runs_its_own_cases_by_default():
    rows = list(bench.run(device="cpu", repeats=1))
    assert [row.case for row in rows] == ["cpu-inversion", "cpu-ode", "cpu-ode"]
    assert all("1 thread" in row.operation and row.baseline.startswith("NumPy") for row in rows)


def test_without_baselines():
    rows = bench.run(["sizes", "flow", "qmom", "cpu-ode"], device="cpu", repeats=1, baseline=False)
    assert {(row.baseline, row.baseline_seconds) for row in rows} == {(None, None)}


@pytest.mark.parametrize(
    ("case", "function", "change"),
    [
        ("sizes", "invert", {"max_skewness": 0.1}),
        ("host", "invert", {"out": None}),
        ("flow", "flow", {"scheme": "euler"}),
    ],
)
def test_the_error_sees_a_wrong_answer(monkeypatch, case, function, change):
    right = getattr(hr.moments, function)
    monkeypatch.setattr(hr.moments, function, lambda *data, **options: right(*data, **options | change))
    assert not any(row.error < 1e-3 for row in bench.run([case], device="cpu", repeats=1, baseline=False))


def test_the_command(capfd):
    line = ["bench", "moments", "--shapes", "cpu-inversion", "--repeats", "1", "--device", "cpu"]
    assert main(line) == 0
    assert "9 nodes, float32, 5,000 cells, 1 thread" in capfd.readouterr().out
    assert main([*line, "--json"]) == 0
    row = json.loads(capfd.readouterr().out)
    assert (row["case"], row["baseline"], row["ratio"] > 0) == ("cpu-inversion", "NumPy", True)


def test_an_unknown_case_is_refused_at_once():
    with pytest.raises(ValueError, match=r'no case "jets".*inversion'):
        bench.run(["flow", "jets"])
