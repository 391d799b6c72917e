"""The logic of the operators benchmark, on problems small enough to take no time."""

import json
from dataclasses import replace

import pytest

import headrace as hr
from headrace import _processor
from headrace.bench import _operators_cases as cases
from headrace.bench import _operators_data as data
from headrace.bench import _operators_trial
from headrace.bench import operators as bench
from headrace.cli import main

ROWS = {
    **dict.fromkeys(["cavity", "vortices", "mixer", "turbulence", "compressed", "neighbors", "cpu"], 2),
    **{"lagrange": 1, "stencils": 2, "selection": 2, "stored": 1, "taylor-green": 2, "million": 1},
}
WITHOUT_BASELINE = {"selection", "stored", "taylor-green", "million"}


@pytest.fixture(autouse=True)
def small_problems(monkeypatch):
    monkeypatch.setattr(_processor, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(_operators_trial, "QUERY_REPEATS", 1)
    for name, problem in data.PROBLEMS.items():
        small = replace(problem, width=20, nodes=101, runs=300, density=max(problem.density, 0.1))
        monkeypatch.setitem(data.PROBLEMS, name, small)


@pytest.mark.parametrize("case", ROWS)
def test_every_case(main_device, case):
    if main_device != "cpu":
        pytest.importorskip("torch")
    rows = list(bench.run([case], device=main_device, repeats=1))
    assert [row.case for row in rows] == [case] * ROWS[case]
    for row in rows:
        assert row.seconds > 0 and ("compressed" in row.note) == (case == "compressed"), row
        if case in WITHOUT_BASELINE:
            assert (row.baseline, row.error_kind) == (None, "test") and row.error < 0.05, row
        else:
            assert row.baseline_seconds > 0 and row.error_kind == "relative", row
            assert row.error < (1e-5 if case == "compressed" else 1e-7), row


def test_the_cpu_runs_its_own_case_by_default():
    assert [row.case for row in bench.run(device="cpu", repeats=1)] == ["cpu", "cpu"]


def test_without_baselines_no_dense_code_runs(monkeypatch):
    monkeypatch.delattr(cases, "DenseOperator")
    monkeypatch.delattr(cases, "DenseStencils")
    rows = bench.run(["cavity", "lagrange", "stencils"], device="cpu", repeats=1, baseline=False)
    assert {(row.baseline, row.baseline_seconds, row.error_kind) for row in rows} == {(None, None, "test")}


@pytest.mark.parametrize("baseline", [True, False])
def test_the_error_sees_a_wrong_answer(monkeypatch, baseline):
    right = hr.operators.KernelOperator.predict
    monkeypatch.setattr(hr.operators.KernelOperator, "predict", lambda model, X: 1.1 * right(model, X))
    for row in bench.run(["cavity"], device="cpu", repeats=1, baseline=baseline):
        assert row.error == pytest.approx(0.1, rel=0.01)


@pytest.mark.parametrize(("name", "rank"), [("cavity", 1), ("mixer", 2), ("turbulence", 15)])
def test_the_inputs_have_their_stated_rank(name, rank):
    runs = data.simulate(data.PROBLEMS[name], _processor.Processor())
    assert hr.operators.KernelOperator(shape="fixed", density=0.1, nugget=1e-6).fit(*runs.training).rank_ == rank


def test_a_long_call_says_when_it_was_cut_short(monkeypatch):
    monkeypatch.setattr(_operators_trial, "PATIENCE_SECONDS", 0)
    (row,) = bench.run(["million"], device="cpu", repeats=5)
    assert "1 of 5 repeats" in row.note


def test_the_command(capfd):
    line = ["bench", "operators", "--shapes", "cpu", "--repeats", "1", "--device", "cpu"]
    assert main(line) == 0
    assert "100 queries, host data" in capfd.readouterr().out
    assert main([*line, "--json"]) == 0
    queries, fit = map(json.loads, capfd.readouterr().out.splitlines())
    assert queries["floor_seconds"] > 0 and fit["baseline"].startswith("NumPy") and fit["ratio"] > 0


def test_an_unknown_case_is_refused_at_once():
    with pytest.raises(ValueError, match=r'no case "pipe".*cavity'):
        bench.run(["cavity", "pipe"])
